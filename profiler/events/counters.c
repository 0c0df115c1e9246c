#include "profiler/events/counters.h"

#include "base/error.h"
#include "profiler/events/loads.h"
#include "profiler/events/period.h"
#include "profiler/events/pmu.h"
#include "profiler/events/refusal.h"
#include "profiler/events/trial.h"
#include "profiler/host/system_files.h"

#include <errno.h>
#include <unistd.h>

/* The state of one attempt at a plan. */
typedef struct {
    Plan *plan;
    const GArray *pmus;
    bool precise; /* ask for precise samples where the family has them */
    Trial trial;
} Planner;

static struct perf_event_attr attr_of(const Planner *planner, const Pmu *pmu,
                                      const FamilyEvent *event)
{
    const Plan *plan = planner->plan;
    /* Without its PMU's type, a generic event would silently cover the big cores only. */
    uint64_t selector = planner->pmus->len > 1 ? (uint64_t)pmu->type << 32 : 0;
    struct perf_event_attr attr =
        pmu->family->generic ? plan_attr(plan, PERF_TYPE_HARDWARE, selector | event->config)
                             : plan_attr(plan, pmu->type, event->config);
    attr.sample_period = event->role == ROLE_OTHER ? 0 : TRIAL_PERIOD;
    /* The addresses of a virtual machine that the target runs would be misread as the target's. */
    attr.exclude_guest = 1;
    attr.pinned = event->role == ROLE_CYCLES;
    if (event->role == ROLE_CYCLES)
        plan_add_context(plan, &attr);
    return attr;
}

static int try_variant(const Plan *plan, Channel *channel, uint64_t config, unsigned precise,
                       int leader)
{
    struct perf_event_attr attr = channel->attr;
    attr.precise_ip = precise;
    /* Asking for any one of these makes the user registers those of the precise moment. */
    if (precise && attr.sample_regs_user) {
        attr.sample_type |= PERF_SAMPLE_REGS_INTR;
        attr.sample_regs_intr = 1;
    }
    attr.config = config ? config : attr.config;
    int fd = plan->kernel->open(plan->kernel, &attr, 0, -1, leader);
    if (fd >= 0)
        channel->attr = attr;
    return fd;
}

/* Opens the channel on ourselves, as precisely as the PMU allows. Fails like open(). */
static int open_trial(const Planner *planner, Channel *channel, const FamilyEvent *event,
                      int leader)
{
    const Plan *plan = planner->plan;
    /* A precise sample pairs its address with a later moment's stack, which misleads unwinding. */
    unsigned precise = channel->attr.sample_stack_user || !planner->precise ? 0 : event->precise;
    int fd = -1;
    for (; fd < 0 && precise > 0; precise--)
        fd = try_variant(plan, channel, event->precise_config, precise, leader);
    if (fd < 0)
        fd = try_variant(plan, channel, 0, 0, leader);
    if (fd < 0 && event->fallback_config)
        fd = try_variant(plan, channel, event->fallback_config, 0, leader);
    return fd;
}

static void give_up_channel(CorePlan *core, Channel *channel, char *reason)
{
    channel->unavailable = reason;
    if (channel->role == ROLE_CACHE_MISSES)
        core->type.cache_level = NULL;
}

static void add_channel(const Planner *planner, CorePlan *core, const Pmu *pmu,
                        const FamilyEvent *event, int *trial_fds)
{
    uint32_t index = core->channel_count++;
    Channel *channel = &core->channels[index];
    *channel = (Channel){
        .name = event->name,
        .role = event->role,
        .attr = attr_of(planner, pmu, event),
        .grouped = index == CHANNEL_INSTRUCTIONS,
        .internal = event->role == ROLE_OTHER,
    };
    bool exists = pmu_has_event(pmu, event);
    int leader = channel->grouped ? trial_fds[CHANNEL_CYCLES] : -1;
    int fd = exists ? open_trial(planner, channel, event, leader) : -1;
    if (fd < 0)
        give_up_channel(core, channel, refusal_of_event(exists ? errno : ENOENT));

    if (index < CHANNEL_OPTIONAL)
        trial_fds[index] = fd;
    else if (fd >= 0)
        close(fd);
}

static bool add_core(Planner *planner, const Pmu *pmu, GError **error)
{
    bool smt = system_number(0, "sys/devices/system/cpu/smt/active") == 1;
    CorePlan *core = plan_add_core(planner->plan, &pmu->core, g_array_ref(pmu->cpus));
    core->pmu = g_strdup(pmu->name);
    int *trial_fds = planner->trial.fds[planner->trial.core_count++];
    for (const FamilyEvent *event = pmu->family->events; event->name; event++) {
        if (event->role == ROLE_OTHER && !smt)
            continue;
        if (event->role == ROLE_OTHER && !core->smt_channel)
            core->smt_channel = core->channel_count;
        add_channel(planner, core, pmu, event, trial_fds);
    }
    for (int i = CHANNEL_CYCLES; i < CHANNEL_OPTIONAL; i++)
        if (core->channels[i].unavailable)
            return fail_as(error, ERROR_UNSUPPORTED, "no usable hardware counter for %s: %s",
                           role_name(core->channels[i].role), core->channels[i].unavailable);
    return true;
}

/* Virtual machines have as few as two counters, whatever the core has. */
static void count_free_counters(const Planner *planner, uint32_t index)
{
    const Pmu *pmu = &g_array_index(planner->pmus, Pmu, index);
    CorePlan *core = &planner->plan->cores[index];
    const FamilyEvent *instructions = &pmu->family->events[1];
    core->free_counters =
        trial_free_counters(&planner->trial, planner->plan->kernel, index,
                            attr_of(planner, pmu, instructions), pmu->family->free_counters);
    for (uint32_t i = CHANNEL_OPTIONAL; core->free_counters == 0 && i < core->channel_count; i++)
        if (!core->channels[i].unavailable)
            give_up_channel(core, &core->channels[i],
                            g_strdup("no counter is left beside cycles and instructions"));
}

static double crowding_of(const CorePlan *core)
{
    double events = 0;
    for (uint32_t i = CHANNEL_OPTIONAL; i < core->channel_count; i++)
        events += !core->channels[i].unavailable;
    return events / MAX(core->free_counters, 1);
}

static void set_periods(const Plan *plan, CorePlan *core, double trial_ghz)
{
    /* The trial may have caught a core that was still waking up. */
    double top_khz =
        (double)system_number(0, "sys/devices/system/cpu/cpu%d/cpufreq/cpuinfo_max_freq",
                              g_array_index(core->cpus, int, 0));
    double hertz = MAX(trial_ghz * NS_PER_SECOND, top_khz * 1000);
    uint64_t cycles = period_near(hertz / plan->options.frequency);
    core->channels[CHANNEL_CYCLES].attr.sample_period = cycles;
    core->channels[CHANNEL_INSTRUCTIONS].attr.sample_period = period_of_instructions(cycles);
    double crowding = crowding_of(core);
    for (uint32_t i = CHANNEL_OPTIONAL; i < core->channel_count; i++) {
        Channel *channel = &core->channels[i];
        /* A slow load costs about what a miss does, so neither can come much oftener. */
        Role like = channel_samples_loads(channel) ? ROLE_CACHE_MISSES : channel->role;
        if (!channel->internal)
            channel->attr.sample_period = period_of_role(like, cycles, core->type.width, crowding);
    }
}

static bool add_cores(Planner *planner, double *ghz, GError **error)
{
    trial_clear(&planner->trial);
    plan_remove_cores(planner->plan);
    for (guint i = 0; i < planner->pmus->len; i++)
        if (!add_core(planner, &g_array_index(planner->pmus, Pmu, i), error))
            return false;
    return trial_counts(&planner->trial, planner->plan->kernel, ghz, error);
}

static bool try_plan(Planner *planner, GError **error)
{
    Plan *plan = planner->plan;
    double ghz = 0;
    if (!add_cores(planner, &ghz, error))
        return false;
    /* A hypervisor may deliver plain samples, and accept precise events without delivering any. */
    if (!trial_samples(&planner->trial, plan->kernel)) {
        planner->precise = false;
        if (!add_cores(planner, &ghz, error))
            return false;
        if (!trial_samples(&planner->trial, plan->kernel))
            return fail_as(error, ERROR_UNSUPPORTED,
                           "the hardware counters count, but deliver no samples; a hypervisor may "
                           "withhold their interrupts");
    }
    for (uint32_t i = 0; i < plan->core_count; i++) {
        count_free_counters(planner, i);
        if (planner->precise)
            loads_add_channel(plan, &plan->cores[i], &g_array_index(planner->pmus, Pmu, i));
        set_periods(plan, &plan->cores[i], ghz);
    }
    return true;
}

bool counters_plan(Plan *plan, GError **error)
{
    g_autoptr(GArray) pmus = pmus_find(plan->cpus);
    if (pmus->len == 0)
        return fail_as(error, ERROR_UNSUPPORTED,
                       "this machine has no hardware counters, like many virtual machines");
    if (pmus->len > PROFILE_MAX_CORE_TYPES)
        return fail_as(error, ERROR_UNSUPPORTED, "this CPU has more than %d kinds of core",
                       PROFILE_MAX_CORE_TYPES);
    Planner planner = {.plan = plan, .pmus = pmus, .precise = true};
    bool planned = try_plan(&planner, error);
    trial_clear(&planner.trial);
    return planned;
}
