#include "profiler/events/sampler.h"

#include "profiler/events/attach.h"
#include "profiler/events/bursts.h"
#include "profiler/events/counters.h"
#include "profiler/events/loads.h"
#include "profiler/events/thread_scales.h"
#include "profiler/events/totals.h"
#include "profiler/ingest/details.h"
#include "profiler/ingest/kernel_entry.h"

#include <stdatomic.h>

struct Sampler {
    Profile *profile;
    Plan *plan;
    Drain *drain;
    Probes *probes;
    Attach *attach;
    Totals *totals;
    Bursts *bursts;
    ThreadScales *scales;
    Details loads[PROFILE_MAX_CORE_TYPES]; /* by the plan's cores */
    atomic_bool stopped;
    GHashTable *sources; /* tid -> (CPU and channel -> the Probe that its samples are taken from) */
    RingCounts counts;
    GMutex lock; /* of the next */
    RingCounts shared_counts;
};

static void add_events(const Plan *plan, CorePlan *core, Profile *profile)
{
    core->core_type = profile_add_core_type(profile, &core->type);
    for (Channel *channel = core->channels; channel < core->channels + core->channel_count;
         channel++) {
        if (channel->internal)
            continue;
        g_autofree char *name = plan->core_count > 1
                                    ? g_strdup_printf("%s/%s/", core->pmu, channel->name)
                                    : g_strdup(channel->name);
        channel->event = profile_add_event(profile, name, channel->role, core->core_type);
        profile_event_at(profile, channel->event)->unavailable =
            profile_intern(profile, channel->unavailable);
    }
}

Plan *sampler_plan(const SamplerOptions *options, GError **error)
{
    g_autoptr(Plan) plan = plan_new(options, error);
    if (!plan)
        return NULL;
    if (!options->counters)
        plan_add_timer(plan);
    else if (!counters_plan(plan, error))
        return NULL;
    return g_steal_pointer(&plan);
}

Sampler *sampler_open(const Target *target, const SamplerOptions *options, Profile *profile,
                      GError **error)
{
    g_autoptr(Sampler) sampler = g_new0(Sampler, 1);
    sampler->profile = profile;
    sampler->sources = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_hash_table_unref);
    sampler->scales = thread_scales_new();
    g_mutex_init(&sampler->lock);
    sampler->plan = sampler_plan(options, error);
    sampler->drain = sampler->plan ? drain_new(sampler->plan, error) : NULL;
    sampler->probes = sampler->drain ? probes_new(sampler->plan, sampler->drain) : NULL;
    sampler->attach = sampler->probes ? attach_new(sampler->probes, target, error) : NULL;
    if (!sampler->attach)
        return NULL;
    sampler->totals = totals_new(sampler->probes);
    sampler->bursts = bursts_new(sampler->probes);

    PROFILE_LOCK(profile);
    profile->info.user_only = sampler->plan->user_only;
    for (uint32_t i = 0; i < sampler->plan->core_count; i++) {
        add_events(sampler->plan, &sampler->plan->cores[i], profile);
        sampler->loads[i] = (Details){profile, .core_type = sampler->plan->cores[i].core_type};
    }
    if (target->cgroup && !attach_refusals(sampler->attach) &&
        !attach_other_processes(sampler->attach)->len)
        profile_warn(profile, "the cgroup had no process when the run began");
    if (attach_refusals(sampler->attach))
        profile_warn(profile,
                     "%u of the target's %s may not be sampled by this user, and are left out; "
                     "root can sample them",
                     attach_refusals(sampler->attach),
                     target->cgroup ? "processes" : "descendants");
    return g_steal_pointer(&sampler);
}

const GArray *sampler_other_processes(const Sampler *sampler)
{
    return attach_other_processes(sampler->attach);
}

uint32_t sampler_stack_bytes(const Sampler *sampler)
{
    return sampler->plan->stack_bytes;
}

void sampler_free(Sampler *sampler)
{
    if (!sampler)
        return;
    bursts_free(sampler->bursts);
    thread_scales_free(sampler->scales);
    totals_free(sampler->totals);
    attach_free(sampler->attach);
    probes_free(sampler->probes);
    drain_free(sampler->drain);
    plan_free(sampler->plan);
    g_hash_table_unref(sampler->sources);
    g_mutex_clear(&sampler->lock);
    g_free(sampler);
}

/* Of the events that sample the same thing in one thread, the first to be heard is kept. */
static bool is_duplicate(Sampler *sampler, const EventHandle *handle, pid_t tid)
{
    if (!sampler->probes->may_overlap)
        return false;
    GHashTable *probes = g_hash_table_lookup(sampler->sources, GINT_TO_POINTER(tid));
    if (!probes) {
        probes = g_hash_table_new(NULL, NULL);
        g_hash_table_insert(sampler->sources, GINT_TO_POINTER(tid), probes);
    }
    size_t slot =
        (size_t)handle->probe->cpu * PLAN_MAX_CHANNELS + (handle - handle->probe->handles);
    const Probe *first = g_hash_table_lookup(probes, GSIZE_TO_POINTER(slot));
    if (!first)
        g_hash_table_insert(probes, GSIZE_TO_POINTER(slot), (void *)handle->probe);
    return first && first != handle->probe;
}

static bool admit_sample(Sampler *sampler, const EventHandle *handle, Record *record)
{
    RingCounts *counts = &sampler->counts;
    const Probe *probe = handle->probe;
    if (!sampler->plan->options.counters && kernel_entry_claim_return(ARCH_HOST, &record->sample) &&
        sampler->plan->user_only)
        return false;
    /* The two timers are one event of the profile. */
    if (core_has_bursts(probe->core)) {
        bursts_take_sample(sampler->bursts, handle, record);
        handle = &probe->handles[CHANNEL_STEADY];
    }
    const Channel *channel = handle->channel;
    uint64_t amount = sampler->plan->options.counters ? 1 : sample_weight(&record->sample);
    if (!attach_wants(sampler->attach, record) || is_duplicate(sampler, handle, record->tid)) {
        counts->duplicates += amount;
        return false;
    }
    counts->kept += amount;
    if (channel->role == ROLE_TIME)
        counts->clock_ns += sample_weight(&record->sample);
    if (channel->role == ROLE_CYCLES) {
        counts->cycles[probe->core - sampler->plan->cores] += record->sample.period;
        thread_scales_note(sampler->scales, record->tid, probe);
    }
    record->sample.event = channel->event;
    if (channel->role != ROLE_TIME || !plan_has_stack_clock(sampler->plan))
        return !channel->internal;
    record->kind = RECORD_STACK;
    record->sample.event = probe->core->channels[CHANNEL_CYCLES].event;
    return true;
}

/* Returns whether the record still has anything to say. */
static bool weigh_stack(Record *record, uint32_t odds)
{
    SampleRecord *sample = &record->sample;
    if (record->kind != RECORD_SAMPLE && record->kind != RECORD_STACK)
        return true;
    sample->stack_dropped = odds == 0;
    if (odds > 0)
        sample->stack_ns = (odds - (record->kind == RECORD_SAMPLE)) * sample_weight(sample);
    return odds > 0 || record->kind == RECORD_SAMPLE;
}

/* Counts the record, and says whether to pass it on. */
static bool admit(Sampler *sampler, const EventHandle *handle, Record *record)
{
    switch (record->kind) {
    case RECORD_SAMPLE:
        return admit_sample(sampler, handle, record);
    case RECORD_EXIT:
        g_hash_table_remove(sampler->sources, GINT_TO_POINTER(record->tid));
        return attach_wants(sampler->attach, record);
    case RECORD_LOST:
        sampler->counts.lost += record->lost;
        return true;
    case RECORD_THROTTLE:
        sampler->counts.throttled++;
        return true;
    default:
        return record->kind != RECORD_IGNORED && attach_wants(sampler->attach, record);
    }
}

static void deliver_load(Sampler *sampler, const EventHandle *handle, const Record *record,
                         RecordFn deliver, void *context)
{
    Details *details = &sampler->loads[handle->probe->core - sampler->plan->cores];
    details->deliver = deliver;
    details->context = context;
    details_derive(details, &handle->channel->attr, record);
}

static void scale_loads(const Sampler *sampler)
{
    PROFILE_LOCK(sampler->profile);
    for (uint32_t i = 0; i < sampler->plan->core_count; i++) {
        const CorePlan *core = &sampler->plan->cores[i];
        const Channel *last = &core->channels[core->channel_count - 1];
        if (channel_samples_loads(last))
            details_set_scale(&sampler->loads[i],
                              profile_event_at(sampler->profile, last->event)->scale);
    }
}

void sampler_deliver(Sampler *sampler, unsigned timeout_ms, RecordFn deliver, void *context)
{
    g_autoptr(GPtrArray) records = drain_take(sampler->drain, sampler->stopped ? 0 : timeout_ms);
    for (guint i = 0; i < records->len; i++) {
        const RawRecord *raw = records->pdata[i];
        const EventHandle *handle =
            g_hash_table_lookup(sampler->probes->by_id, &(uint64_t){raw_record_id(raw)});
        Record record;
        bool is_gap = raw_record_type(raw) == DRAIN_RECORD_GAP;
        if (is_gap || !handle ||
            !record_parse(&handle->channel->attr, raw->words, raw->size, &record))
            record = (Record){.kind = RECORD_LOST, .time = raw_record_time(raw), .lost = !is_gap};
        if (!admit(sampler, handle, &record) || !weigh_stack(&record, raw->stack_odds))
            continue;
        deliver(context, &record);
        if (record.kind == RECORD_SAMPLE && channel_samples_loads(handle->channel))
            deliver_load(sampler, handle, &record, deliver, context);
    }
    g_autoptr(GMutexLocker) locker G_GNUC_UNUSED = g_mutex_locker_new(&sampler->lock);
    sampler->shared_counts = sampler->counts;
}

void sampler_find_newcomers(Sampler *sampler)
{
    if (attach_add_newcomers(sampler->attach))
        bursts_add_probes(sampler->bursts, sampler->probes);
}

static double sample_cost_ns(Profile *profile)
{
    PROFILE_LOCK(profile);
    return profile->info.sample_cost_ns;
}

void sampler_update_profile(Sampler *sampler)
{
    g_mutex_lock(&sampler->lock);
    RingCounts counts = sampler->shared_counts;
    g_mutex_unlock(&sampler->lock);
    totals_update(sampler->totals, &counts, drain_dropped(sampler->drain), sampler->stopped,
                  sampler->profile);
    scale_loads(sampler);
    bursts_review(sampler->bursts, sample_cost_ns(sampler->profile));
    if (!sampler->stopped || !sampler->plan->options.counters)
        return;
    /* Reading has enabled the pinned groups again. */
    probes_disable(sampler->probes);
    thread_scales_apply(sampler->scales, sampler->profile);
}

void sampler_suspend_bursts(Sampler *sampler, bool suspended)
{
    bursts_suspend(sampler->bursts, suspended);
}

void sampler_hurry(Sampler *sampler, bool hurries)
{
    drain_hurry(sampler->drain, hurries);
}

void sampler_stop(Sampler *sampler)
{
    bursts_stop(sampler->bursts);
    probes_disable(sampler->probes);
    drain_stop(sampler->drain);
    sampler->stopped = true;
}
