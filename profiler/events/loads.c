#include "profiler/events/loads.h"

#include "base/descriptor.h"
#include "profiler/events/refusal.h"
#include "profiler/events/trial.h"

#include <errno.h>

#define LOADS "mem-loads"
/*
 * Where the kernel lists this one, it gives a load's source only to a group that has it in front
 * (intel_pmu_hw_config() in Linux).
 */
#define COMPANION "mem-loads-aux"
/* As in `perf mem`. Quicker loads hit the first two caches, and would be nearly all samples. */
#define LEAST_LATENCY_CYCLES 30
#define EXACT_ADDRESS 2 /* as precise_ip */

static Channel *append(const Plan *plan, CorePlan *core, const Pmu *pmu, const char *name)
{
    Channel *channel = &core->channels[core->channel_count++];
    *channel = (Channel){.name = name, .attr = plan_attr(plan, pmu->type, pmu_code(pmu, name))};
    channel->attr.exclude_guest = 1;
    return channel;
}

/* Opens the group on ourselves. Returns why that fails, or NULL. */
static char *try_group(const Kernel *kernel, const Channel *companion, const Channel *loads)
{
    AUTO_CLOSE int leader = companion ? kernel->open(kernel, &companion->attr, 0, -1, -1) : -1;
    AUTO_CLOSE int fd =
        companion && leader < 0 ? -1 : kernel->open(kernel, &loads->attr, 0, -1, leader);
    return fd < 0 ? refusal_of_event(errno) : NULL;
}

void loads_add_channel(const Plan *plan, CorePlan *core, const Pmu *pmu)
{
    if (pmu->family->vendor != VENDOR_INTEL || pmu->family->generic ||
        pmu->family->loads_stand_alone || !pmu_code(pmu, LOADS))
        return;
    Channel *companion = pmu_code(pmu, COMPANION) ? append(plan, core, pmu, COMPANION) : NULL;
    Channel *loads = append(plan, core, pmu, LOADS);
    loads->grouped = companion != NULL;
    loads->attr.config1 = LEAST_LATENCY_CYCLES;
    loads->attr.precise_ip = EXACT_ADDRESS;
    loads->attr.sample_period = TRIAL_PERIOD;
    loads->attr.sample_type |= PERF_SAMPLE_ADDR | PERF_SAMPLE_WEIGHT | PERF_SAMPLE_DATA_SRC;
    loads->unavailable = core->free_counters < 1U + loads->grouped
                             ? g_strdup("too few counters are left beside cycles and instructions")
                             : try_group(plan->kernel, companion, loads);
    if (companion)
        companion->internal = true;
    loads_drop_lone_companion(core);
}

void loads_drop_lone_companion(CorePlan *core)
{
    Channel *last = &core->channels[core->channel_count - 1];
    if (channel_samples_loads(last) && last->grouped && !last[-1].unavailable)
        last[-1].unavailable = g_strdup(last->unavailable);
}
