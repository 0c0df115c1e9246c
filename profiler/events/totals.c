#include "profiler/events/totals.h"

#include "profiler/host/machine.h"

#include <math.h>

/* Reading may take one part in this many of the time. */
#define READING_BUDGET 50
/* By then the kernel has offered every event a counter several times. */
#define PATIENCE_NS 500e6
#define SILENCE_NS 10e6
/* Above this, the sibling thread counts as idle. */
#define ALONE_SHARE 0.97
/* Events are opened and read one after the other, so their times differ a little. */
#define SAME_TIME_SHARE 0.005
#define SAME_TIME_NS 200e3
/* Fewer samples of the clock say too little about the user time. */
#define ENOUGH_CLOCK_SAMPLES 50

typedef struct {
    double value, running_ns;
} Sum;

typedef Sum Sums[PROFILE_MAX_CORE_TYPES][PLAN_MAX_CHANNELS];

struct Totals {
    Probes *probes;
    bool bare_metal;    /* it is certain that no hypervisor stands between us and the counters */
    Sums sums;          /* since the profile's origin */
    uint64_t origin_ns; /* as last seen */
    uint64_t read_ns, next_read_ns;
    uint64_t kernel_lost; /* by the events' own count, which also has what no record reported */
    RingCounts counts;    /* at the last reading */
    /* What the profile has been given. */
    uint64_t lost;
    double cpu_ns;
    double sampled_ns; /* by the clock, since the origin */
};

Totals *totals_new(Probes *probes)
{
    Totals *totals = g_new0(Totals, 1);
    totals->probes = probes;
    totals->bare_metal = probes->plan->options.counters && machine_lacks_cpu_flag("hypervisor");
    totals->read_ns = time_now_ns();
    return totals;
}

void totals_free(Totals *totals)
{
    g_free(totals);
}

/* What an event has counted since it was last read. */
static Reading read_handle(const Kernel *kernel, EventHandle *handle)
{
    Reading now, before = handle->last;
    if (handle->fd < 0 || !kernel_read_event(kernel, handle->fd, &now))
        return (Reading){0};
    /* A total can dip while an ending thread's share moves to the event that it inherited. */
    handle->last = (Reading){MAX(now.value, before.value), MAX(now.running_ns, before.running_ns),
                             MAX(now.lost, before.lost)};
    return (Reading){handle->last.value - before.value, handle->last.running_ns - before.running_ns,
                     handle->last.lost - before.lost};
}

static void steer(const Kernel *kernel, Probe *probe, const Reading *news)
{
    uint64_t period =
        period_steer(&probe->steering, probe->core->channels[CHANNEL_CYCLES].attr.sample_period,
                     news[CHANNEL_CYCLES].value, news[CHANNEL_INSTRUCTIONS].value);
    if (period)
        kernel->control(kernel, probe->handles[CHANNEL_INSTRUCTIONS].fd, PERF_EVENT_IOC_PERIOD,
                        (uintptr_t)&period);
}

/*
 * A pinned group that once found no counter stays off, and unreadable, until it is enabled again.
 * No read shows that of a copy that a thread has inherited, so this is done every time.
 */
static void revive(const Kernel *kernel, const EventHandle *handle)
{
    if (handle->fd >= 0 && handle->channel->attr.pinned)
        kernel->control(kernel, handle->fd, PERF_EVENT_IOC_ENABLE, 0);
}

static void read_probe(Totals *totals, Probe *probe, Sums sums)
{
    const Plan *plan = totals->probes->plan;
    Reading news[PLAN_MAX_CHANNELS] = {0};
    for (uint32_t i = 0; i < probe->core->channel_count; i++) {
        revive(plan->kernel, &probe->handles[i]);
        news[i] = read_handle(plan->kernel, &probe->handles[i]);
        totals->kernel_lost += news[i].lost;
        if (probe->core == &totals->probes->watch || news[CHANNEL_CLOCK].running_ns == 0)
            return;
        Sum *sum = &sums[probe->core - plan->cores][i];
        sum->value += news[i].value;
        sum->running_ns += news[i].running_ns;
    }
    if (plan->options.counters)
        steer(plan->kernel, probe, news);
}

double totals_running_share(double own_ns, double clock_ns)
{
    return clock_ns - own_ns > clock_ns * SAME_TIME_SHARE + SAME_TIME_NS ? own_ns / clock_ns : 1;
}

/*
 * What undoes multiplexing. The event's own enabled time is no use: it also grows while the thread
 * runs on other CPUs.
 */
static double scale_of(const CorePlan *core, const Sum *sums, uint32_t channel)
{
    double all = sums[CHANNEL_CLOCK].running_ns;
    double own = sums[channel - core->channels[channel].grouped].running_ns;
    return own > 0 ? 1 / totals_running_share(own, all) : 1;
}

static double scaled_total(const CorePlan *core, const Sum *sums, uint32_t channel)
{
    return sums[channel].value * scale_of(core, sums, channel);
}

/* Interrupts alone make these count, whatever the code. */
static bool cannot_be_zero(Role role)
{
    return (role >= ROLE_SLOTS && role <= ROLE_BACKEND_SLOTS) || role == ROLE_FRONTEND_CYCLES ||
           role == ROLE_BACKEND_CYCLES || role == ROLE_STALLED_CYCLES;
}

/* A small loop can do without these, but not the kernel's handling of its interrupts. */
static bool kernel_code_causes(Role role)
{
    return role == ROLE_CACHE_MISSES || role == ROLE_BRANCH_MISSES || role == ROLE_MEMORY_SLOTS ||
           role == ROLE_LOAD_CYCLES;
}

/* Why the event's samples say nothing, or NULL. */
static const char *fault_of(const Channel *channel, Sum own, double all_ns, bool bare_metal)
{
    if (own.running_ns == 0 && all_ns >= PATIENCE_NS)
        return "it never got a counter: another profiler or the NMI watchdog holds them";
    if (own.running_ns == 0 && all_ns > 0)
        return "the target ran too briefly for it to get its turn on a counter";
    bool expected = (own.running_ns >= SILENCE_NS && cannot_be_zero(channel->role)) ||
                    (own.running_ns >= PATIENCE_NS && !channel->attr.exclude_kernel &&
                     kernel_code_causes(channel->role));
    if (own.value == 0 && expected)
        return "it counts nothing; a hypervisor may withhold it";
    if (own.value == 0 && own.running_ns > 0 && !bare_metal && kernel_code_causes(channel->role))
        return "it counts nothing: either the code causes none, or a hypervisor withholds it";
    return NULL;
}

/* Two threads of a core share its slots for as long as both are active. */
static void update_width(const CorePlan *core, const Sum *sums, Profile *profile)
{
    double ticks = scaled_total(core, sums, core->smt_channel);
    if (ticks == 0 || sums[core->smt_channel + 1].running_ns == 0)
        return;
    double alone = scaled_total(core, sums, core->smt_channel + 1) / ticks;
    profile->core_types[core->core_type].width =
        core->type.width * (alone > ALONE_SHARE ? 1 : (1 + alone) / 2);
}

static void update_events(const CorePlan *core, const Sum *sums, bool bare_metal, Profile *profile)
{
    double ran_ns = sums[CHANNEL_CLOCK].running_ns;
    for (uint32_t i = 0; i < core->channel_count; i++) {
        const Channel *channel = &core->channels[i];
        if (channel->internal || channel->unavailable)
            continue;
        Event *event = profile_event_at(profile, channel->event);
        event->scale = scale_of(core, sums, i);
        event->unavailable =
            profile_intern(profile, fault_of(channel, sums[i], ran_ns, bare_metal));
    }
    if (core->smt_channel)
        update_width(core, sums, profile);
}

/* Sets the clock and returns the CPU time to which the counted cycles belong. */
static double update_clock(const Totals *totals, double all_ns, Profile *profile)
{
    const Plan *plan = totals->probes->plan;
    double cycles = 0, sampled_cycles = 0;
    for (uint32_t i = 0; i < plan->core_count; i++) {
        cycles += scaled_total(&plan->cores[i], totals->sums[i], CHANNEL_CYCLES);
        sampled_cycles +=
            totals->counts.cycles[i] * scale_of(&plan->cores[i], totals->sums[i], CHANNEL_CYCLES);
    }
    if (cycles == 0 || all_ns == 0)
        return all_ns;
    double ghz = plan->whole_cpus ? 0 : cycles / all_ns;
    /* Both kinds of sample leave out the kernel, and miss the same share of short threads. */
    uint64_t period = plan->cores[0].channels[CHANNEL_CLOCK].attr.sample_period;
    if ((plan->user_only || plan->whole_cpus) &&
        totals->counts.clock_ns >= ENOUGH_CLOCK_SAMPLES * period)
        ghz = MAX(ghz, sampled_cycles / totals->counts.clock_ns);
    profile_set_clock(profile, ghz, 0);
    return plan->whole_cpus ? all_ns : cycles / ghz;
}

/* The part of the news that came after the profile's origin. */
static double share_since_origin(Totals *totals, uint64_t now, uint64_t origin_ns)
{
    double share = 1;
    if (origin_ns != totals->origin_ns) {
        totals->origin_ns = origin_ns;
        memset(totals->sums, 0, sizeof totals->sums);
        totals->cpu_ns = totals->sampled_ns = 0;
        if (origin_ns > totals->read_ns)
            share = origin_ns < now ? (double)(now - origin_ns) / (now - totals->read_ns) : 0;
    }
    return share;
}

/* The part of the news that was not counted twice. */
static double share_counted_once(const Totals *totals, const RingCounts *counts)
{
    double kept = counts->kept - totals->counts.kept;
    double duplicates = counts->duplicates - totals->counts.duplicates;
    return duplicates > 0 ? kept / (kept + duplicates) : 1;
}

/* The clock runs on in the kernel, where it may take no samples. */
static void add_clock_times(const Plan *plan, Sums news, double share, double sampled_ns,
                            ProfileInfo *info)
{
    for (uint32_t core = 0; core < plan->core_count; core++)
        info->clock_ns += (uint64_t)MAX(news[core][CHANNEL_CLOCK].value * share, 0);
    info->clock_user_ns += (uint64_t)sampled_ns;
}

static void update_time(Totals *totals, Sums news, double share, Profile *profile)
{
    const Plan *plan = totals->probes->plan;
    double cpu_ns = 0;
    for (uint32_t core = 0; core < plan->core_count; core++) {
        Sum *sums = totals->sums[core];
        for (uint32_t i = 0; i < plan->cores[core].channel_count; i++) {
            sums[i].value += news[core][i].value * share;
            sums[i].running_ns += news[core][i].running_ns * share;
        }
        cpu_ns += sums[CHANNEL_CLOCK].value;
        if (plan->options.counters)
            update_events(&plan->cores[core], sums, totals->bare_metal, profile);
    }
    if (plan->whole_cpus)
        cpu_ns = totals->sampled_ns;
    if (plan->options.counters)
        cpu_ns = update_clock(totals, cpu_ns, profile);
    profile->info.cpu_ns = (uint64_t)MAX(profile->info.cpu_ns + cpu_ns - totals->cpu_ns, 0);
    totals->cpu_ns = cpu_ns;
}

void totals_update(Totals *totals, const RingCounts *counts, uint64_t dropped, bool last,
                   Profile *profile)
{
    uint64_t now = time_now_ns(), started = time_thread_cpu_ns();
    if (!last && now < totals->next_read_ns)
        return;
    Sums news = {0};
    for (guint i = 0; i < totals->probes->all->len; i++)
        read_probe(totals, totals->probes->all->pdata[i], news);
    totals->next_read_ns = now + (time_thread_cpu_ns() - started) * READING_BUDGET;

    PROFILE_LOCK(profile);
    uint64_t lost = MAX(counts->lost, totals->kernel_lost) + dropped;
    profile_add_costs(profile,
                      &(ProfileInfo){.lost = lost - totals->lost,
                                     .throttled = counts->throttled - totals->counts.throttled});
    double recent = share_since_origin(totals, now, profile->origin_ns);
    double share = recent * share_counted_once(totals, counts);
    double sampled_ns = recent * (double)(counts->clock_ns - totals->counts.clock_ns);
    totals->sampled_ns += sampled_ns;
    if (totals->probes->plan->user_only)
        add_clock_times(totals->probes->plan, news, share, sampled_ns, &profile->info);
    totals->lost = lost;
    totals->counts = *counts;
    totals->read_ns = now;
    update_time(totals, news, share, profile);
}
