/* Turns the events' running totals into a profile's CPU time, clock, scales and loss. */
#pragma once

#include "profiler/events/probes.h"

/* What has come through the rings so far. */
typedef struct {
    uint64_t lost, throttled;
    uint64_t kept, duplicates; /* samples, or the timer's time; the second also our own */
    uint64_t clock_ns;         /* the periods of the clock's samples */
    uint64_t cycles[PROFILE_MAX_CORE_TYPES];
} RingCounts;

typedef struct Totals Totals;

Totals *totals_new(Probes *probes);
void totals_free(Totals *totals);

/*
 * Reads every event, steers the periods, and adds to the profile under its lock. Unless this is
 * the `last` time, it does nothing as often as it takes to stay cheap with thousands of threads.
 */
void totals_update(Totals *totals, const RingCounts *counts, uint64_t dropped, bool last,
                   Profile *profile);

/* The part of the clock's time in which an event had a counter: exactly 1 if it always had. */
double totals_running_share(double own_ns, double clock_ns);
