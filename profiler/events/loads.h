/* Intel's precise loads (PEBS): for some slow loads, the address, the latency and what served it.
 */
#pragma once

#include "profiler/events/plan.h"
#include "profiler/events/pmu.h"

/*
 * Adds their channel to `core`, as its last, if the kernel lists the event. Where it is refused or
 * does not fit, the channel says why. Needs `core->free_counters`. Periods are left to the caller.
 */
void loads_add_channel(const Plan *plan, CorePlan *core, const Pmu *pmu);

/* If the loads have been given up, so is the event that only goes with them. */
void loads_drop_lone_companion(CorePlan *core);

static inline bool channel_samples_loads(const Channel *channel)
{
    return channel->attr.sample_type & PERF_SAMPLE_DATA_SRC;
}
