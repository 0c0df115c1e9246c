/*
 * Chooses the subjects that cover a target, and opens their probes: each thread, or where that may
 * not or cannot be, a cgroup or whole CPUs.
 */
#pragma once

#include "profiler/events/probes.h"
#include "profiler/host/process/target.h"
#include "profiler/ingest/record.h"

/* Beyond this, threads share the events of whole CPUs, if the kernel allows us those. */
#define ATTACH_MOST_THREAD_EVENTS 16384U

typedef struct Attach Attach;

/*
 * Raises the limit on open files as far as it goes. Where that is not enough for all the optional
 * channels, it marks the last of them unavailable in the plan. Where there is room, it adds bursts
 * to a plan for the timer. The arguments must outlive it.
 */
Attach *attach_new(Probes *probes, const Target *target, GError **error);
void attach_free(Attach *attach);

/* As sampler_other_processes(). */
const GArray *attach_other_processes(const Attach *attach);

/* How many more there were that may not be sampled. */
unsigned attach_refusals(const Attach *attach);

/* Whether a record is one of the target's. Show it those of all processes, in time order. */
bool attach_wants(Attach *attach, const Record *record);

/* As sampler_find_newcomers(). Returns whether it has opened probes. */
bool attach_add_newcomers(Attach *attach);
