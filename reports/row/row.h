/* A row of a table: what it stands for, and its figures. */
#pragma once

#include "reports/data/data_names.h"
#include "reports/diagnose/accesses.h"
#include "reports/diagnose/best.h"
#include "reports/row/metric.h"

typedef enum {
    BY_FUNCTION,
    BY_LINE,
    BY_LOOP,
    BY_INSTRUCTION,
    BY_MODULE,
    BY_THREAD,
    BY_TIME, /* a row per bucket, idle ones too, in time order */
    BY_DATA, /* a row per field or variable: see DataKey */
    BY_PROCESS,
    BY_WAIT, /* a row per reason and place */
    BY_COUNT,
} RowKind;

/* Why a row has no CPI. */
typedef enum {
    NO_CPI_NONE, /* it has one */
    NO_CPI_TIMER,
    NO_CPI_NO_CYCLES,
    NO_CPI_KERNEL,
    NO_CPI_FEW_SAMPLES,
    NO_CPI_NOT_COUNTED,
    NO_CPI_PARTLY_COUNTED,
    NO_CPI_TOO_FAST,
    NO_CPI_NO_CODE,
    NO_CPI_BY_CALLER,
    NO_CPI_COUNT,
} NoCpi;

typedef struct {
    const char *key;      /* in JSON and CSV; never renamed */
    const char *brief;    /* beside a row; NULL where the header or the row's place says it */
    const char *sentence; /* for the details */
} NoCpiReason;

/* All NULL for NO_CPI_NONE. */
extern const NoCpiReason no_cpi_reasons[NO_CPI_COUNT];

/* Where the thread was that held a lock. */
typedef struct {
    const char *module, *function, *file;
    uint32_t line;
    uint32_t stack; /* one that it had there */
} LockHolder;

/* Its strings and pointers belong to the analysis, except `advice`. What does not apply is zero. */
typedef struct {
    const char *module, *function, *file;
    uint32_t line, last_line;       /* `last_line` ends a loop's source range */
    const SourceFrame *frame;       /* by line or instruction: the inline chain */
    const Thread *thread;           /* by thread; by process, its first; by wait, the only one */
    uint64_t from_ns, to_ns;        /* by time */
    const FunctionCost *owner;      /* by function, line, loop or instruction */
    uint32_t loop;                  /* by loop: in the owner's flow; otherwise FLOW_NONE */
    const InstructionCost *hottest; /* of the row's instructions, the one with most cycles */
    const char *callee; /* see own_code.h: what it calls, if most of its time goes there */
    uint32_t folded;    /* how many rows of the kernel it stands for: see kernel_rows.h */
    const Wait *wait;   /* by wait: one of those that it sums */
    const char *wait_reason;
    LockHolder holder;

    Cost cost;
    double values[METRIC_COUNT]; /* NAN if unknown */
    uint64_t estimated;          /* a bit per MetricId */
    bool sparse;                 /* all of it rests on few samples */
    bool thin;                   /* that, or its CPI has a wide interval */
    NoCpi no_cpi;

    /* The access that waits most for memory; failing that, the one with most cycles. */
    const InstructionCost *stalling_access;
    AccessSummary access;   /* of that */
    const DataAccess *data; /* its names, or NULL */

    const char *verdict; /* as in the JSON report; NULL if the evidence is thin */
    char *advice;
    const char *roofline_limit; /* what METRIC_ROOFLINE_SHARE is a share of */
    BestTime best;              /* by loop: what lies behind METRIC_BEST_CYCLES */
} Row;

/* A row without names, whose figures all follow from `cost`. */
Row *row_new(const Analysis *analysis, const Cost *cost);
Row *row_new_empty(void); /* nor has it any figure */
void row_free(Row *row);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Row, row_free)

/* Whether it has the counts and the samples for a ratio of cycles to instructions. */
bool row_supports_cpi(const Row *row, const Analysis *analysis);

/* For a row of single instructions: how often they ran, and their cycles each time. */
void row_set_executions(Row *row, const Analysis *analysis);

/* For a row of a line or less, whose samples skid can have given to its neighbours. */
void row_mark_skid(Row *row, const Analysis *analysis);

void row_set(Row *row, MetricId metric, double value, bool estimated);
bool row_is_estimated(const Row *row, MetricId metric);
Figure row_figure(const Row *row, MetricId metric);
