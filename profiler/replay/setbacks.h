/* Keeps count of why windows fail, and puts it into words once that matters. */
#pragma once

#include "profiler/replay/attempt.h"

/* Beside the ends of a replay. */
enum {
    SETBACK_REFUSED = REPLAY_END_COUNT,
    SETBACK_STALE,
    SETBACK_ENDED,
    SETBACK_COUNT,
};

/* Starts as all zeros. */
typedef struct {
    unsigned captured, missed, verified, failed, failed_in_a_row;
    unsigned counts[SETBACK_COUNT];
    char *reasons[SETBACK_COUNT]; /* the latest of each kind */
} Setbacks;

void setbacks_clear(Setbacks *setbacks);

void setbacks_add_capture(Setbacks *setbacks, const Capture *capture);
void setbacks_add_replay(Setbacks *setbacks, const Attempt *attempt, const ReplayResult *result,
                         const Yield *yield, uint64_t max_pause_ns);

/* The profile's `replay_note`, or NULL while all is well. `final` says that no window will follow.
 */
char *setbacks_note(const Setbacks *setbacks, bool final);
