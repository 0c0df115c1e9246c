/*
 * The kernel stops and starts a thread's timer at each context switch, which is slow on a VM. Where
 * that costs too much, this turns the timer off, and samples in short bursts at random times.
 * docs/internals/bursts.md tells more.
 */
#pragma once

#include "profiler/events/probes.h"
#include "profiler/ingest/record.h"

typedef struct Bursts Bursts;

/* It does nothing for probes that have no CHANNEL_BURST. All else here is thread-safe. */
Bursts *bursts_new(const Probes *probes);
void bursts_free(Bursts *bursts);

/* Takes in those that were opened since. */
void bursts_add_probes(Bursts *bursts, const Probes *probes);

/* Decides which probes need bursts. Call it on the thread that has just read their events. */
void bursts_review(Bursts *bursts, double sample_cost_ns);

/* Shows it each sample of a probe with bursts. One from CHANNEL_BURST gets its `unsampled_ns`. */
void bursts_take_sample(Bursts *bursts, const EventHandle *handle, Record *record);

/* From the return of this call, all probes sample without a break; or they need not any more. */
void bursts_suspend(Bursts *bursts, bool suspended);

/* Leaves the events alone from now on. */
void bursts_stop(Bursts *bursts);
