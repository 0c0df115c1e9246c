/* The open events: a plan's channels, once for each CPU and each subject. */
#pragma once

#include "profiler/events/drain.h"
#include "profiler/events/period.h"

typedef struct Probe Probe;

/* One open event. */
typedef struct {
    int fd; /* -1 if the channel is not open here */
    uint64_t id;
    const Probe *probe;
    const Channel *channel;
    Reading last;
} EventHandle;

/* The events of one subject on one CPU. */
struct Probe {
    const CorePlan *core;
    int cpu;
    Steering steering;     /* of the instructions' period */
    EventHandle handles[]; /* indexed like the core's channels */
};

typedef struct {
    Plan *plan;
    const Drain *drain;
    GPtrArray *all; /* Probe */
    GHashTable
        *by_id; /* uint64_t -> EventHandle; inherited copies report the id of their original */
    bool may_overlap; /* a thread may have both inherited events and been given its own */
    CorePlan watch;   /* where only some threads are sampled: follows the others' mappings */
} Probes;

/* What events count. */
typedef struct {
    enum {
        SUBJECT_THREAD,
        SUBJECT_CGROUP,
        SUBJECT_ALL,
    } kind;
    int id; /* a thread's, or a descriptor of a cgroup's folder */
    /* Of a thread. */
    bool inherit;     /* what it starts later counts too */
    bool no_children; /* but only threads */
    bool from_exec;
} ProbeSubject;

/* With no event open yet. */
Probes *probes_new(Plan *plan, const Drain *drain);
void probes_free(Probes *probes);

/*
 * These add a probe for each CPU, and return 0 or an errno. What was opened stays if a thread ends
 * meanwhile, since its children may have inherited it.
 */
int probes_open(Probes *probes, const ProbeSubject *subject);
int probes_open_core(Probes *probes, const CorePlan *core, const ProbeSubject *subject);

/* Stops all events. Their totals can still be read. */
void probes_disable(const Probes *probes);
