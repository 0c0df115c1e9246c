#include "profiler/perfdata/feeder.h"

#include "base/error.h"
#include "profiler/ingest/access_sampler.h"
#include "profiler/ingest/code_files.h"
#include "profiler/ingest/details.h"
#include "profiler/ingest/resolve.h"
#include "profiler/perfdata/deferred.h"
#include "profiler/perfdata/meaning.h"
#include "profiler/perfdata/off_cpu.h"
#include "profiler/perfdata/recorded_kernel.h"

/* A year. Later times can only come from damage, and count as no time. */
#define MAX_RUN_NS (UINT64_C(365) * 24 * 3600 * NS_PER_SECOND)

/* The access sampler keeps only so many samples between two flushes. */
#define SAMPLES_PER_FLUSH 4096

/* The last value that a sample gave for a counter. */
typedef struct {
    uint64_t id;
    pid_t tid; /* 0 unless each thread counts by itself */
    uint64_t value;
} Reading;

struct Feeder {
    Profile *profile;
    const Metadata *metadata;
    const char *symfs;
    Ingest *ingest;          /* made at the first record, when a pipe has described itself */
    AccessSampler *accesses; /* NULL unless samples carry registers or addresses */
    GHashTable *readings;    /* a set of Reading */
    DeferredChains *chains;  /* all records reach `ingest` through it */
    Details details;
    uint64_t timed_samples, samples_with_registers;
    uint64_t lost_records, lost_samples;
    char *kallsyms;
    bool kernel_mapped, read_groups;
    GError *refusal;
};

static guint reading_hash(gconstpointer key)
{
    const Reading *reading = key;
    return hash_pair(reading->id, (uint64_t)reading->tid);
}

static gboolean reading_equal(gconstpointer left, gconstpointer right)
{
    const Reading *a = left, *b = right;
    return a->id == b->id && a->tid == b->tid;
}

static void flush_accesses(Feeder *feeder)
{
    resolve_names(feeder->profile);
    if (feeder->accesses)
        access_sampler_flush(feeder->accesses);
}

static void deliver(void *context, const Record *record)
{
    Feeder *feeder = context;
    ingest_record(feeder->ingest, record);
    if (feeder->accesses)
        access_sampler_observe(feeder->accesses, record);
    if (feeder->accesses && record->kind == RECORD_SAMPLE &&
        ++feeder->samples_with_registers % SAMPLES_PER_FLUSH == 0)
        flush_accesses(feeder);
}

static void pass_on(void *context, const Record *record)
{
    const Feeder *feeder = context;
    deferred_chains_take(feeder->chains, record);
}

Feeder *feeder_new(Profile *profile, const Metadata *metadata, const char *symfs)
{
    Feeder *feeder = g_new(Feeder, 1);
    *feeder = (Feeder){
        .profile = profile,
        .metadata = metadata,
        .symfs = symfs,
        .readings = g_hash_table_new_full(reading_hash, reading_equal, g_free, NULL),
        .chains = deferred_chains_new(deliver, feeder),
    };
    feeder->details = (Details){profile, pass_on, .context = feeder};
    return feeder;
}

void feeder_free(Feeder *feeder)
{
    g_clear_pointer(&feeder->accesses, access_sampler_free);
    ingest_free(feeder->ingest);
    deferred_chains_free(feeder->chains);
    g_hash_table_unref(feeder->readings);
    g_free(feeder->kallsyms);
    g_clear_error(&feeder->refusal);
    g_free(feeder);
}

static uint64_t sample_fields(const Metadata *metadata)
{
    uint64_t fields = 0;
    for (guint i = 0; i < metadata->events->len; i++)
        fields |= metadata_event(metadata, i)->attr.sample_type;
    return fields;
}

static Arch recorded_arch(const Metadata *metadata)
{
    if (g_strcmp0(metadata->arch, "x86_64") == 0)
        return ARCH_X86_64;
    if (g_strcmp0(metadata->arch, "aarch64") == 0 || g_strcmp0(metadata->arch, "arm64") == 0)
        return ARCH_ARM64;
    /* A recording that was cut off does not say, but each architecture has its own registers. */
    for (guint i = 0; !metadata->arch && i < metadata->events->len; i++)
        if (metadata_event(metadata, i)->attr.sample_regs_user == HOST_REGISTER_MASK)
            return ARCH_HOST;
    return ARCH_UNKNOWN;
}

/* The kernel lets only events with the same clock share a ring. */
static bool is_monotonic(const Metadata *metadata)
{
    const struct perf_event_attr *attr = &metadata_event(metadata, 0)->attr;
    return attr->use_clockid && attr->clockid == CLOCK_MONOTONIC;
}

static void start(Feeder *feeder)
{
    Profile *profile = feeder->profile;
    const Metadata *metadata = feeder->metadata;
    uint64_t fields = sample_fields(metadata);
    const char *kernel_id = g_hash_table_lookup(metadata->build_ids, KERNEL_IMAGE_PATH);
    IngestOptions options = {
        .arch = recorded_arch(metadata),
        .symfs = feeder->symfs,
        .same_kernel = recorded_kernel_is_running(metadata, kernel_id),
        .elsewhere = recorded_kernel_is_elsewhere(metadata),
        .monotonic = is_monotonic(metadata),
        .started = metadata->started,
        .ended_ns = metadata->written_ns,
    };
    profile->info.has_stacks = fields & (PERF_SAMPLE_CALLCHAIN | PERF_SAMPLE_STACK_USER);
    feeder->ingest = ingest_new(profile, &options);
    if (fields & (PERF_SAMPLE_REGS_USER | PERF_SAMPLE_ADDR))
        feeder->accesses = access_sampler_new(profile, feeder->ingest, false);
    if (fields & PERF_SAMPLE_STACK_USER && options.arch != ARCH_HOST)
        profile_warn(profile, "stacks that were copied on another architecture are not unwound");
}

/* The profile's first events have the same indexes as the recording's. meaning.c fills them in. */
static void add_new_events(Feeder *feeder)
{
    uint32_t details = feeder->details.event_count;
    if (details && !feeder->refusal &&
        feeder->profile->events->len - details < feeder->metadata->events->len)
        fail(&feeder->refusal, "it adds an event after samples with loads or branch records");
    while (feeder->profile->events->len < feeder->metadata->events->len)
        profile_add_event(feeder->profile, "", ROLE_OTHER, 0);
}

static uint64_t counter_delta(Feeder *feeder, Reading now)
{
    Reading *last = g_hash_table_lookup(feeder->readings, &now);
    if (!last) {
        g_hash_table_add(feeder->readings, g_memdup2(&now, sizeof now));
        return now.value;
    }
    /* A lower value is that of a new thread with an old one's number. */
    uint64_t delta = now.value >= last->value ? now.value - last->value : now.value;
    last->value = now.value;
    return delta;
}

/* Under leader sampling, each member counts here with what it gained since the last sample. */
static void take_counters(Feeder *feeder, Record *record, bool per_thread)
{
    SampleRecord *sample = &record->sample;
    uint32_t leader = sample->event;
    bool exact = sample->exact;
    feeder->read_groups |= sample->counters.count > 1;
    for (uint64_t i = 0; i < sample->counters.count; i++) {
        CounterValue counter = record_counter(&sample->counters, i);
        int event = metadata_find_event(feeder->metadata, counter.id);
        if (event < 0)
            continue;
        sample->event = event;
        sample->exact = exact && sample->event == leader;
        sample->period = counter_delta(
            feeder, (Reading){counter.id, per_thread ? record->tid : 0, counter.value});
        if (sample->period > 0)
            pass_on(feeder, record);
    }
    if (g_hash_table_size(feeder->readings) > METADATA_MAX_IDS)
        fail(&feeder->refusal, "its samples read more than %u counters", METADATA_MAX_IDS);
}

/* A thread that has given up its number has -1, or under old kernels the idle thread's 0. */
static void unify_dead_threads(Record *record)
{
    if (record->tid == -1 || (record->tid == 0 && record->pid != 0))
        record->pid = record->tid = -1;
}

/* The run lasts from its first sample to its last. One with no true time joins the latest. */
static void place_in_time(Feeder *feeder, Record *record)
{
    Profile *profile = feeder->profile;
    bool made_up = record->time >= OFF_CPU_TIMESTAMP;
    if (!made_up && feeder->timed_samples++ == 0)
        profile->origin_ns = record->time;
    uint64_t elapsed = record->time - MIN(record->time, profile->origin_ns);
    if (made_up || elapsed > MAX_RUN_NS)
        elapsed = profile->info.wall_ns;
    record->time = profile->origin_ns + elapsed;
    profile->info.wall_ns = MAX(profile->info.wall_ns, elapsed);
}

static void take_sample(Feeder *feeder, Record *record, uint32_t event)
{
    const RecordedEvent *recorded = metadata_event(feeder->metadata, event);
    const struct perf_event_attr *attr = &recorded->attr;
    record->sample.summed = record->time >= OFF_CPU_TIMESTAMP;
    place_in_time(feeder, record);
    record->sample.period = meaning_of_period(attr, record->sample.period);
    record->sample.off_cpu = off_cpu_is_event(recorded);
    if (record->sample.off_cpu)
        off_cpu_unpack(record, feeder->ingest);
    unify_dead_threads(record);
    record->sample.event = event;
    details_derive(&feeder->details, attr, record);
    if (record->sample.counters.id_offset)
        take_counters(feeder, record, attr->inherit);
    else
        pass_on(feeder, record);
}

/*
 * The kernel's mapping is named "[kernel.kallsyms]" plus a symbol, and has that symbol's address as
 * its offset. Each boot moves the kernel, so its code is addressed as in the list that names it.
 */
static void place_kernel(Feeder *feeder, MmapRecord *mmap)
{
    const char *symbol = mmap->path + strlen(KERNEL_IMAGE_PATH);
    /* perf inject -B leaves out both, and the mapping still starts at _text. */
    uint64_t then = *symbol || mmap->offset ? mmap->offset : mmap->start;
    mmap->path = KERNEL_IMAGE_PATH;
    mmap->offset = mmap->start;
    if (feeder->kernel_mapped || !then)
        return;
    feeder->kernel_mapped = true;
    const char *build_id = *mmap->build_id
                               ? mmap->build_id
                               : g_hash_table_lookup(feeder->metadata->build_ids, mmap->path);
    uint64_t listed;
    feeder->kallsyms =
        recorded_kernel_symbols(feeder->metadata, build_id, *symbol ? symbol : "_text", &listed);
    mmap->kallsyms = feeder->kallsyms;
    if (mmap->kallsyms)
        mmap->offset += listed - then;
}

static void take_mapping(Feeder *feeder, Record *record)
{
    MmapRecord *mmap = &record->mmap;
    if (mmap->kernel && g_str_has_prefix(mmap->path, KERNEL_IMAGE_PATH))
        place_kernel(feeder, mmap);
    const char *build_id = g_hash_table_lookup(feeder->metadata->build_ids, mmap->path);
    if (!*mmap->build_id && build_id)
        g_strlcpy(mmap->build_id, build_id, sizeof mmap->build_id);
    pass_on(feeder, record);
}

static void count_loss(Feeder *feeder, const uint8_t *bytes, uint64_t lost)
{
    Cursor header = cursor_over(bytes, sizeof(struct perf_event_header));
    *(cursor_u32(&header) == PERF_RECORD_LOST ? &feeder->lost_records : &feeder->lost_samples) +=
        lost;
}

void feeder_take(void *context, const uint8_t *bytes, size_t size, uint32_t event)
{
    Feeder *feeder = context;
    Record record;
    if (feeder->refusal ||
        !record_parse(&metadata_event(feeder->metadata, event)->attr, bytes, size, &record))
        return;
    if (!feeder->ingest)
        start(feeder);
    add_new_events(feeder);
    if (feeder->refusal)
        return;
    if (record.kind == RECORD_SAMPLE)
        take_sample(feeder, &record, event);
    else if (record.kind == RECORD_MMAP)
        take_mapping(feeder, &record);
    else if (record.kind == RECORD_LOST)
        count_loss(feeder, bytes, record.lost);
    else if (record.kind == RECORD_THROTTLE)
        profile_add_costs(feeder->profile, &(ProfileInfo){.throttled = 1});
    else
        pass_on(feeder, &record);
    if (!feeder->refusal)
        ingest_check_limits(feeder->ingest, &feeder->refusal);
}

bool feeder_check(const Feeder *feeder, GError **error)
{
    return !feeder->refusal || fail(error, "%s", feeder->refusal->message);
}

void feeder_finish(Feeder *feeder)
{
    Profile *profile = feeder->profile;
    deferred_chains_flush(feeder->chains);
    add_new_events(feeder);
    meaning_describe(profile, feeder->metadata);
    /* Since 6.1, perf ends with lost-sample records that repeat the rings' losses in full. */
    profile->info.lost = MAX(feeder->lost_records, feeder->lost_samples);
    if (feeder->read_groups) {
        profile->info.rough_counts = true;
        profile_warn(profile, "the events were read at their group leader's samples, so ratios are "
                              "estimates: those of short functions drift towards the average");
    }
    resolve_flows(profile);
    flush_accesses(feeder);
}
