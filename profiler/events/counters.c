#include "profiler/events/counters.h"

#include "profiler/events/period.h"
#include "profiler/events/pmu.h"
#include "symbolize/error.h"

#include <errno.h>
#include <unistd.h>

#define TRIAL_NS NS_PER_MS
#define TRIAL_PERIOD UINT64_C(1000000000)
#define SLOWEST_GHZ 0.5
#define FASTEST_GHZ 6.0

static struct perf_event_attr attr_of(const Plan *plan, const Pmu *pmu, bool hybrid,
                                      const FamilyEvent *event)
{
    /* Without its PMU's type, a generic event would silently cover the big cores only. */
    uint64_t selector = hybrid ? (uint64_t)pmu->type << 32 : 0;
    struct perf_event_attr attr =
        pmu->family->generic ? plan_attr(plan, PERF_TYPE_HARDWARE, selector | event->config)
                             : plan_attr(plan, pmu->type, event->config);
    attr.sample_period = event->role == ROLE_OTHER ? 0 : TRIAL_PERIOD;
    attr.pinned = event->role == ROLE_CYCLES;
    if (event->role == ROLE_CYCLES)
        plan_add_context(plan, &attr);
    return attr;
}

/* Opens the channel on ourselves, as precisely as the PMU allows, or notes why it cannot. */
static int open_trial(const Plan *plan, Channel *channel, const FamilyEvent *event, int leader)
{
    for (unsigned precise = event->precise;; precise--) {
        struct perf_event_attr attr = channel->attr;
        attr.precise_ip = precise;
        if (precise && event->precise_config)
            attr.config = event->precise_config;
        int fd = plan->kernel->open(plan->kernel, &attr, 0, -1, leader);
        if (fd >= 0) {
            channel->attr = attr;
            return fd;
        }
        if (precise == 0) {
            channel->unavailable =
                errno == ENOENT ? g_strdup("this CPU has no such event")
                : errno == EOPNOTSUPP
                    ? g_strdup("the PMU can count it, but not sample it")
                    : g_strdup_printf("the kernel refused it: %s", g_strerror(errno));
            return -1;
        }
    }
}

/* Cycles and instructions, open on ourselves. */
typedef struct {
    int fds[PROFILE_MAX_CORE_TYPES][CHANNEL_OPTIONAL];
    uint32_t core_count;
} Trial;

static void trial_clear(Trial *trial)
{
    for (uint32_t core = 0; core < trial->core_count; core++)
        for (int i = CHANNEL_CYCLES; i < CHANNEL_OPTIONAL; i++)
            if (trial->fds[core][i] >= 0)
                close(trial->fds[core][i]);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Trial, trial_clear)

static void add_channel(const Plan *plan, CorePlan *core, const Pmu *pmu, bool hybrid,
                        const FamilyEvent *event, int *trial_fds)
{
    uint32_t index = core->channel_count++;
    Channel *channel = &core->channels[index];
    *channel = (Channel){
        .name = event->name,
        .role = event->role,
        .attr = attr_of(plan, pmu, hybrid, event),
        .grouped = index == CHANNEL_INSTRUCTIONS,
        .internal = event->role == ROLE_OTHER,
    };
    int fd = -1;
    if (pmu_has_event(plan->kernel, pmu, event))
        fd = open_trial(plan, channel, event, channel->grouped ? trial_fds[CHANNEL_CYCLES] : -1);
    else
        channel->unavailable = g_strdup("this CPU has no such event");

    if (index < CHANNEL_OPTIONAL)
        trial_fds[index] = fd;
    else if (fd >= 0)
        close(fd);
    if (channel->unavailable && channel->role == ROLE_CACHE_MISSES)
        core->type.cache_level = NULL;
}

static bool add_core(Plan *plan, const Pmu *pmu, bool hybrid, Trial *trial, GError **error)
{
    bool smt = kernel_number(plan->kernel, 0, "sys/devices/system/cpu/smt/active") == 1;
    CorePlan *core = plan_add_core(plan, &pmu->core, g_array_ref(pmu->cpus));
    core->pmu = g_strdup(pmu->name);
    int *trial_fds = trial->fds[trial->core_count++];
    for (const FamilyEvent *event = pmu->family->events; event->name; event++) {
        if (event->role == ROLE_OTHER && !smt)
            continue;
        if (event->role == ROLE_OTHER && !core->smt_channel)
            core->smt_channel = core->channel_count;
        add_channel(plan, core, pmu, hybrid, event, trial_fds);
    }
    for (int i = CHANNEL_CYCLES; i < CHANNEL_OPTIONAL; i++)
        if (core->channels[i].unavailable)
            return fail_as(error, ERROR_UNSUPPORTED, "no usable hardware counter for %s: %s",
                           role_name(core->channels[i].role), core->channels[i].unavailable);
    return true;
}

/* Counters can open and never run, or run and count nothing. On a hybrid CPU one kind runs. */
static bool run_trial(const Plan *plan, const Trial *trial, double *ghz, GError **error)
{
    for (uint64_t end = profile_now_ns() + TRIAL_NS; profile_now_ns() < end;)
        continue;
    uint64_t ran_ns = 0, counts[CHANNEL_OPTIONAL] = {0};
    for (uint32_t core = 0; core < trial->core_count; core++) {
        for (int i = CHANNEL_CYCLES; i < CHANNEL_OPTIONAL; i++) {
            Reading reading;
            kernel_read_event(plan->kernel, trial->fds[core][i], &reading);
            counts[i] += reading.value;
            ran_ns += i == CHANNEL_CYCLES ? reading.running_ns : 0;
        }
    }
    if (ran_ns == 0)
        return fail_as(error, ERROR_UNSUPPORTED,
                       "the hardware counters are all taken\nend other profilers, or free one "
                       "with: sudo sysctl kernel.nmi_watchdog=0");
    if (counts[CHANNEL_CYCLES] == 0 || counts[CHANNEL_INSTRUCTIONS] == 0)
        return fail_as(error, ERROR_UNSUPPORTED,
                       "the hardware counters count nothing; a hypervisor may withhold them");
    *ghz = CLAMP((double)counts[CHANNEL_CYCLES] / ran_ns, SLOWEST_GHZ, FASTEST_GHZ);
    return true;
}

static void set_periods(CorePlan *core, const Family *family, double cycle_period)
{
    uint64_t cycles = period_near(cycle_period);
    core->channels[CHANNEL_CYCLES].attr.sample_period = cycles;
    core->channels[CHANNEL_INSTRUCTIONS].attr.sample_period = period_of_instructions(cycles);
    double crowding = (double)(core->channel_count - CHANNEL_OPTIONAL) / family->free_counters;
    for (uint32_t i = CHANNEL_OPTIONAL; i < core->channel_count; i++) {
        Channel *channel = &core->channels[i];
        if (!channel->internal)
            channel->attr.sample_period =
                period_of_role(channel->role, cycles, core->type.width, crowding);
    }
}

bool counters_plan(Plan *plan, GError **error)
{
    g_autoptr(GArray) pmus = pmus_find(plan->kernel, plan->cpus);
    if (pmus->len == 0)
        return fail_as(error, ERROR_UNSUPPORTED,
                       "this machine has no hardware counters, like many virtual machines");
    if (pmus->len > PROFILE_MAX_CORE_TYPES)
        return fail_as(error, ERROR_UNSUPPORTED, "this CPU has more than %d kinds of core",
                       PROFILE_MAX_CORE_TYPES);
    g_auto(Trial) trial = {0};
    for (guint i = 0; i < pmus->len; i++)
        if (!add_core(plan, &g_array_index(pmus, Pmu, i), pmus->len > 1, &trial, error))
            return false;
    double ghz = 0;
    if (!run_trial(plan, &trial, &ghz, error))
        return false;
    for (guint i = 0; i < pmus->len; i++)
        set_periods(&plan->cores[i], g_array_index(pmus, Pmu, i).family,
                    ghz * NS_PER_SECOND / plan->options.frequency);
    return true;
}
