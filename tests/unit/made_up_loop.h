/* The profile of a function that is one loop, on a 3 GHz core with 32 KiB, 1 MiB and 32 MiB caches.
 */
#pragma once

#include "profiler/model/data.h"

#define MADE_UP_MOST_INSTRUCTIONS 12

/* The arrays go by instruction and hold figures per iteration. Instruction n is line n + 1. */
typedef struct {
    const char *const *code; /* as in listed_code.h; all but the last run in each iteration */
    Arch arch;               /* x86-64 unless it is set */
    double cycles[MADE_UP_MOST_INSTRUCTIONS];
    double mispredictions[MADE_UP_MOST_INSTRUCTIONS];
    double bytes[MADE_UP_MOST_INSTRUCTIONS]; /* that its sampled addresses are spread over */
    bool split;                              /* those are two arrays, far apart */
    bool paced;                              /* the samples show how fast the addresses move */
    unsigned samples;                        /* of a millisecond each; 1,000 unless it is set */
    double
        load_stalls; /* if set, counters give top-down events, with this part waiting for loads */
    double warm_cycles, flushed_cycles; /* if set, what the warm re-run measured */
} MadeUpLoop;

Profile *made_up_profile(const MadeUpLoop *loop, Method method);

/* Names the data of the loop's first `count` instructions. Their offsets are filled in. */
void made_up_names(Profile *profile, const DataAccess *accesses, uint32_t count);
