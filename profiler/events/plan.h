/* Which events to open on which CPUs, as far as this kernel accepts them. */
#pragma once

#include "profiler/events/kernel.h"
#include "profiler/model/profile.h"

#define PLAN_MAX_CHANNELS 24
#define PLAN_SAMPLE_TYPE                                                            \
    (PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME | \
     PERF_SAMPLE_CPU | PERF_SAMPLE_PERIOD)

/* Which samples get a call stack. */
typedef enum {
    STACKS_NONE,
    STACKS_SOME, /* as many as is cheap. Under counters the clock takes them, and not cycles */
    STACKS_ALL,
} Stacks;

typedef struct {
    bool counters;      /* hardware events; otherwise the task clock */
    unsigned frequency; /* of cycles or the clock, per thread */
    bool steady;        /* never sample in bursts */
    Stacks stacks;
    uint32_t top_bytes; /* of user stack that the timer's samples carry even without a call stack */
    size_t queue_bytes; /* of samples that may wait for delivery; 0 for the usual limit */
    const Kernel *kernel; /* NULL for the real one */
} SamplerOptions;

/* One event of a kind of core. It is opened once per thread and CPU. */
typedef struct {
    const char *name;
    Role role;
    struct perf_event_attr attr;
    bool grouped;      /* in the group of the channel before it */
    bool internal;     /* only its total matters, and it is no event of the profile */
    char *unavailable; /* why it is not opened; NULL if it is */
    uint32_t event;    /* the profile's index, unless internal */
} Channel;

/* Every core has the clock, which always runs. Under counters the other two follow it. */
enum {
    CHANNEL_CLOCK,
    CHANNEL_CYCLES,
    CHANNEL_INSTRUCTIONS,
    CHANNEL_OPTIONAL, /* from here on, most useful first */
};

/* After plan_add_bursts(), the clock only counts, and one of these timers samples. */
enum {
    CHANNEL_STEADY = CHANNEL_CLOCK + 1,
    CHANNEL_BURST,
    BURST_CHANNELS,
};

typedef struct {
    CoreType type;
    char *pmu;    /* NULL for the timer */
    GArray *cpus; /* int */
    Channel channels[PLAN_MAX_CHANNELS];
    uint32_t channel_count;
    unsigned free_counters; /* on which the optional channels take turns */
    uint32_t smt_channel;   /* counts a clock, and the next the part without the sibling; or 0 */
    uint32_t core_type;     /* the profile's index */
} CorePlan;

typedef struct {
    const Kernel *kernel;
    SamplerOptions options;
    bool user_only;
    bool whole_cpus;                 /* see plan_cover_whole_cpus() */
    bool counts_loss, has_build_ids; /* what this kernel can do */
    GArray *cpus;                    /* int: all that are online */
    CorePlan cores[PROFILE_MAX_CORE_TYPES];
    uint32_t core_count;
    uint32_t stack_bytes; /* that the kernel copies for a call stack; without those, `top_bytes` */
    size_t sample_bytes;  /* of the largest sample */
    size_t ring_bytes;    /* what one CPU's ring should hold */
} Plan;

/* Without cores yet. Tries events on ipcprof itself, to learn what this kernel allows. */
Plan *plan_new(const SamplerOptions *options, GError **error);
void plan_free(Plan *plan);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Plan, plan_free)

uint64_t plan_files_per_thread(const Plan *plan);

/* An event that counts, with the settings that all events of one ring must share. */
struct perf_event_attr plan_attr(const Plan *plan, uint32_t type, uint64_t config);

/* Makes the samples of cycles or the timer carry the registers and stacks that the options ask for.
 */
void plan_add_context(const Plan *plan, struct perf_event_attr *attr);

/* Whether stacks come from the clock's samples, while those of cycles have none. */
bool plan_has_stack_clock(const Plan *plan);

/* Under STACKS_SOME, copies less of each stack if rings of this size would otherwise fill too soon.
 */
void plan_fit_stacks(Plan *plan, size_t ring_bytes);

/* Makes an event report mappings, names, forks and exits. */
void plan_add_tracking(const Plan *plan, struct perf_event_attr *attr);

/* Adds one kind of core for all CPUs, sampled by the timer. */
void plan_add_timer(Plan *plan);

/*
 * Fits the plan for events that count whatever a CPU runs. Their totals then tell nothing of the
 * target's own time, so the clock always takes samples.
 */
void plan_cover_whole_cpus(Plan *plan);

/* Lets a plan for the timer sample in bursts too (bursts.h), with BURST_CHANNELS events for one. */
void plan_add_bursts(Plan *plan);
bool core_has_bursts(const CorePlan *core);

/* Adds a kind of core that has only its clock so far. Takes `cpus`. */
CorePlan *plan_add_core(Plan *plan, const CoreType *type, GArray *cpus);
void plan_remove_cores(Plan *plan);
