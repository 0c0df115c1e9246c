/* What the screen is to show. */
#pragma once

#include "profiler/host/runtimes/jvm_request.h"
#include "profiler/recording.h"
#include "reports/table/table.h"
#include "tui/terminal/command_output.h"

typedef struct {
    Profile *profile;
    Recording *recording;  /* NULL for a saved profile */
    JvmRequests *jvms;     /* the same */
    CommandOutput *output; /* NULL unless a command was launched */
    RowKind by;            /* the first view */
    MetricId sort;         /* as for table_sort() */
    bool own_code;         /* library code starts out folded */
    Filter filter;
    bool *saved;             /* is set once the user has saved the profile; may be NULL */
    const gint *interrupted; /* set by a signal handler to make the screen quit; or NULL */
} TuiOptions;
