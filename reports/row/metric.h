/* Every figure that a row can carry, with its name, unit and help, defined once. */
#pragma once

#include "base/figure.h"

#include <stdbool.h>
#include <stddef.h>

typedef enum {
    METRIC_SAMPLES,
    METRIC_SHARE,
    METRIC_TOTAL_SHARE,
    METRIC_CPU_SECONDS,
    METRIC_CPU_USE,
    METRIC_CYCLES,
    METRIC_INSTRUCTIONS,
    METRIC_COVERAGE,
    METRIC_CPI,
    METRIC_CPI_LOW,
    METRIC_CPI_HIGH,
    METRIC_IPC,
    METRIC_IPS,
    METRIC_RETIRING, /* these six are in the order of Stall */
    METRIC_BAD_SPECULATION,
    METRIC_FRONTEND_BOUND,
    METRIC_BACKEND_BOUND,
    METRIC_MEMORY_BOUND,
    METRIC_CORE_BOUND,
    METRIC_CACHE_MPKI,
    METRIC_BRANCH_MPKI,
    METRIC_EXECUTIONS,
    METRIC_CYCLES_PER_EXECUTION,
    METRIC_ITERATIONS,
    METRIC_CYCLES_PER_ITERATION,
    METRIC_FLOPS,
    METRIC_GFLOPS,
    METRIC_GBYTES_PER_SECOND,
    METRIC_VECTOR_BITS,
    METRIC_ROOFLINE_SHARE,
    METRIC_ELEMENTS,
    METRIC_USER_SHARE,
    METRIC_LINE_USE,
    METRIC_BEST_CYCLES,
    METRIC_LATENCY,
    METRIC_CHAIN_CYCLES,
    METRIC_PREDICTED_SPEEDUP,
    METRIC_LOAD_LATENCY,
    METRIC_L1_LOADS, /* these five are in the order of their roles */
    METRIC_L2_LOADS,
    METRIC_L3_LOADS,
    METRIC_DRAM_LOADS,
    METRIC_CONTENDED_LOADS,
    METRIC_TAKEN_BRANCHES,
    METRIC_MISPREDICTED,
    METRIC_RECORDED_RUNS,
    METRIC_TRIPS,
    METRIC_WAIT_SECONDS,
    METRIC_READY_SECONDS,
    METRIC_IDLE_SECONDS,
    METRIC_WALL_USER, /* these four add up to 1 */
    METRIC_WALL_KERNEL,
    METRIC_WALL_READY,
    METRIC_WALL_WAITING,
    METRIC_THREADS,
    METRIC_COUNT,
} MetricId;

/* From this one on, CSV columns follow those of the first release, whose places are fixed. */
#define METRIC_FIRST_ADDED METRIC_USER_SHARE

/* These come from precise loads or branch records, which most profiles lack. */
static inline bool metric_is_detail(MetricId metric)
{
    return metric >= METRIC_LOAD_LATENCY && metric <= METRIC_TRIPS;
}

typedef enum {
    UNIT_COUNT,    /* whole things: 1.2G */
    UNIT_FRACTION, /* 0 to 1, shown as a percentage */
    UNIT_RATIO,    /* three significant digits */
    UNIT_BITS,     /* 0 is shown as "scalar" */
} Unit;

typedef struct {
    const char *key;   /* in JSON, CSV and --sort; never renamed */
    const char *title; /* a column's heading */
    Unit unit;
    const char *help; /* one sentence */
} Metric;

extern const Metric metrics[METRIC_COUNT];

/* By key or title, in any case; METRIC_COUNT if there is none. */
MetricId metric_from_name(const char *name);

/* Columns for people go in the order of these numbers. */
double metric_position(MetricId metric);

/* ASCII: "1.42" if measured, "~1.42" if estimated, "-" for NAN. At most 7 characters as a rule. */
Figure metric_figure(MetricId metric, double value, bool estimated);
Figure unit_figure(Unit unit, double value);
