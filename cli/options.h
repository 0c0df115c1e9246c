/* The options that commands share, parsed and checked. */
#pragma once

#include "profiler/load.h"
#include "profiler/recording.h"
#include "reports/format.h"

typedef enum {
    OPTIONS_COLLECT = 1 << 0, /* -p -t -d -F -g --method and the like, -- COMMAND */
    OPTIONS_SAVE = 1 << 1,    /* --save */
    OPTIONS_LOAD = 1 << 2,    /* --symfs */
    OPTIONS_SOURCE = 1 << 3,  /* --source-dir */
    OPTIONS_FILTER = 1 << 4,  /* --from --to */
    OPTIONS_ROWS = 1 << 5,    /* --by --sort */
    OPTIONS_FORMAT = 1 << 6,  /* --format --top */
    OPTIONS_OUTPUT = 1 << 7,  /* -o */
    OPTIONS_FOLD = 1 << 8,    /* --fold */
} OptionGroups;

typedef struct {
    char *processes, *threads;
    const char *cgroup;
    bool no_children, everything;
    char **command; /* to launch, or NULL */
    RecordingOptions recording;
    LoadOptions load;
    Filter filter;
    RowKind by;
    MetricId sort;
    bool fold;
    const Format *format; /* text unless given */
    bool format_given;
    size_t top;
    char *output;
    char **arguments;          /* the words that are no options; NULL-terminated, never NULL */
    struct OptionTexts *texts; /* private */
} Options;

typedef struct {
    const char *name;      /* "" for the command without a name */
    const char *arguments; /* for the usage line */
    const char *summary;
    OptionGroups groups;
    const GOptionEntry *own_options; /* or NULL */
    /* Returns the exit status. If it sets `error`, that decides the status instead. */
    int (*run)(const Options *options, GError **error);
} Command;

/* `words` starts with the program's name. `--help` prints and exits. Errors are ERROR_USAGE. */
Options *options_parse(const Command *command, char *const *words, const char *epilogue,
                       GError **error);
void options_free(Options *options);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Options, options_free)
