/* What an analysis copies out of a profile, so that it holds the lock only briefly. */
#pragma once

#include "reports/analysis/analysis.h"
#include "reports/analysis/executions.h"

typedef struct {
    Count count;
    uint32_t bucket;
} Observation;

typedef struct {
    WallTime time;
    uint32_t bucket;
} WallObservation;

#define OBSERVATION_NONE UINT32_MAX

/* A count of time in user mode, which is what replay's windows may stand for. */
typedef struct {
    uint32_t thread, bucket, site;
    uint32_t observation; /* its index in `counts`, or OBSERVATION_NONE if it is filtered out */
    bool selected;        /* the filter lets its thread and its bucket through */
    double ns;
} UserTime;

/* What an event's weight stands for. */
typedef struct {
    bool leads;               /* its samples are the rows' samples */
    bool replayed;            /* replay counts the instructions that go with it */
    double cycles_per_weight; /* of a leading event */
    double cost_per_sample;   /* weight that went into taking a sample */
    bool has_stacks;          /* any of its samples has callers */
    /* What is counted on its type of core. */
    bool has_instructions, has_cache_misses, has_branch_misses;
} EventUse;

typedef struct {
    /* These are described in Analysis, which takes them over. */
    Filter filter;
    ProfileInfo info;
    GPtrArray *warnings, *accesses;
    GArray *events, *threads, *stacks;
    CoreType core_types[PROFILE_MAX_CORE_TYPES];
    uint32_t core_type_count;
    GHashTable *sources;
    uint64_t from_ns, to_ns, bucket_ns;
    double cpu_seconds, seconds_per_cycle;
    bool has_cycles, has_instructions;

    GArray *counts;      /* Observation: those that the filter lets through */
    GArray *lent_stacks; /* Count: the same for those with `stack_ns`, even without samples */
    bool lends_stacks;   /* there are such counts, whatever the filter */
    GArray *wall_times;  /* WallObservation: the same, but none if it asks for one module */
    GArray *sites;       /* Site, indexed as in the profile */
    /* In the second, the unnamed code of each image counts as a function. */
    uint32_t image_count, function_count;
    EventUse *uses; /* by event */
    /* Of the whole run, whatever the filter. Without windows, both are empty. */
    GArray *windows;     /* Window, by thread and time; each has samples and blocks */
    GArray *user_times;  /* UserTime, by thread, bucket and address */
    GArray *warm_blocks; /* WarmBlock */
} Observations;

/* Holds the profile's lock while it copies. `filter` may be NULL. */
Observations *observations_new(Profile *profile, const Filter *filter);
void observations_free(Observations *observations);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Observations, observations_free)

static inline const Observation *observations_count(const Observations *observations,
                                                    uint32_t index)
{
    return &g_array_index(observations->counts, Observation, index);
}

static inline const UserTime *observations_user_time(const Observations *observations,
                                                     uint32_t index)
{
    return &g_array_index(observations->user_times, UserTime, index);
}

static inline const Site *observations_site(const Observations *observations, uint32_t index)
{
    return &g_array_index(observations->sites, Site, index);
}

/* A number below `function_count`. */
static inline uint32_t observations_function_of(const Observations *observations, uint32_t index)
{
    const Site *site = observations_site(observations, index);
    return site->function ? observations->image_count + site->function->index : site->image->index;
}

/* Orders sites by image and address. */
int site_compare(const Site *a, const Site *b);

/* Whether the filter lets it through. */
static inline bool observations_has_site(const Observations *observations, uint32_t index)
{
    return !observations->filter.module ||
           observations_site(observations, index)->image->path == observations->filter.module;
}

static inline const Window *observations_window(const Observations *observations, uint32_t index)
{
    return &g_array_index(observations->windows, Window, index);
}

/* The time that each of its samples stands for. */
static inline double window_period_ns(const Window *window)
{
    return (double)window->user_ns / (double)window_sample_count(window);
}

/* What the observation at `index` adds to a row, before any pooling. `executions` may be NULL. */
Cost observation_cost(const Observations *observations, const Executions *executions,
                      uint32_t index);

/* Adds its scaled weight to an array of sums by event, which it makes if need be. */
void observation_add_event(const Observations *observations, uint32_t index, double **events);
