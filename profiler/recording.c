#include "profiler/recording.h"

#include "base/error.h"
#include "base/ticker.h"
#include "profiler/events/sampler.h"
#include "profiler/host/cgroup.h"
#include "profiler/host/clock.h"
#include "profiler/host/hindrance.h"
#include "profiler/host/machine.h"
#include "profiler/host/priority.h"
#include "profiler/ingest/access_sampler.h"
#include "profiler/replay/replayer.h"
#include "profiler/scope.h"
#include "profiler/store/store.h"

#include <unistd.h>

/* Each costs about 100 bytes here and in an analysis. A recursion can add new ones for ever. */
#define USUAL_STACK_NODES 250000U
#define DELIVERY_WAIT_MS 100
/* By then, samples have shown how many CPUs the target wants. */
#define DEMAND_KNOWN_NS (100 * NS_PER_MS)
/* The first come sooner, since they tell whether the target needs bursts. */
#define FIRST_TOTALS_INTERVAL_NS (60 * NS_PER_MS)
#define TOTALS_INTERVAL_NS (250 * NS_PER_MS)
/* By then, the records from before a look at a thread have come. */
#define LOOK_DELAY_NS (100 * NS_PER_MS)
/* Of a waiting thread: as much as a sample has, and under -g as much as a deep stack needs. */
#define USUAL_WAIT_STACK_BYTES ((size_t)16 << 10)
#define WHOLE_WAIT_STACK_BYTES ((size_t)64 << 10)

enum {
    JOB_NAMES,
    JOB_LINES,
    JOB_CLOCK,
    JOB_HINDRANCE,
    JOB_SAVE,
    JOB_COUNT
};

struct Recording {
    Target *target;
    const RecordingOptions *options;
    Profile *profile;
    Sampler *sampler;
    AccessSampler *accesses;
    Ingest *ingest;
    Scope *scope;
    Placement *placement;
    HindranceMeter *hindrances;
    Replayer *replayer;     /* NULL under the other methods */
    Calibrator *calibrator; /* NULL under counters */
    StoreWriter *writer;    /* NULL unless it is saved */
    GError *save_trouble;   /* atomic: the first failure to save, until it is taken */
    bool save_failed;
    GThread *collector;
    Ticker *tickers[JOB_COUNT];
    uint64_t start_ns, deadline_ns, own_cpu_ns;
    double earlier_huge_bytes; /* on huge pages before the target was launched */
    double last_huge_bytes;
    bool saw_end; /* the target ended while it was being sampled */
    gint stopping, ended, closing;
    GAsyncQueue *end; /* gets one item when `ended` is set */
};

static bool open_sampler(Recording *recording, Method method, const char *reason, GError **error)
{
    SamplerOptions options = {
        .counters = method == METHOD_COUNTERS,
        .frequency = recording->options->frequency,
        .steady = recording->options->steady,
        .stacks = recording->options->stacks,
        .top_bytes = recording->replayer ? REPLAY_STACK_BYTES : 0,
    };
    Profile *profile = recording->profile;
    recording->sampler = sampler_open(recording->target, &options, profile, error);
    if (!recording->sampler)
        return false;
    if (recording->replayer)
        replayer_set_sampler(recording->replayer, recording->sampler);
    if (method != METHOD_COUNTERS)
        recording->calibrator =
            calibrator_new(profile, recording->placement, sampler_stack_bytes(recording->sampler));
    PROFILE_LOCK(profile);
    profile->info.method = method;
    profile->info.method_reason = profile_intern_message(profile, reason);
    return true;
}

static bool open_replayer(Recording *recording, GError **error)
{
    recording->replayer =
        replayer_new(recording->target, recording->profile, recording->ingest, recording->placement,
                     recording->options->max_pause_ms, error);
    return recording->replayer != NULL;
}

static bool open_without_counters(Recording *recording, const char *no_counters, GError **error)
{
    const Target *target = recording->target;
    bool names_none = target->everything && target->pids->len == 0;
    g_autoptr(GError) no_replay = NULL;
    if (names_none && !recording->options->on_screen)
        fail(&no_replay, "-a pauses no process\nname those that may be paused with -p");
    else
        open_replayer(recording, &no_replay);
    g_autofree char *reason =
        no_replay    ? g_strdup_printf("%s\nand no CPI, since %s", no_counters, no_replay->message)
        : names_none ? g_strconcat("a process gets a CPI once you select it under Processes\n",
                                   no_counters, NULL)
                     : g_strdup(no_counters);
    return open_sampler(recording, no_replay ? METHOD_TIMER : METHOD_REPLAY, reason, error);
}

static bool insist_on_counters(Recording *recording, GError **error)
{
    g_autoptr(GError) cause = NULL;
    if (open_sampler(recording, METHOD_COUNTERS, NULL, &cause))
        return true;
    bool has_remedy = strchr(cause->message, '\n');
    return fail_as(error, cause->code, "%s%s", cause->message,
                   has_remedy || cause->code != ERROR_UNSUPPORTED
                       ? ""
                       : "\nleave out --method to use what this machine has");
}

/* Takes the first method that works. One that was asked for by name never gives way to another. */
static bool choose_method(Recording *recording, GError **error)
{
    Method wanted = recording->options->method;
    if (wanted == METHOD_COUNTERS)
        return insist_on_counters(recording, error);
    if (wanted == METHOD_TIMER)
        return open_sampler(recording, wanted,
                            "--method timer uses no hardware counters, so there is no CPI", error);
    if (wanted == METHOD_REPLAY)
        return open_replayer(recording, error) && open_sampler(recording, wanted, NULL, error);

    g_autoptr(GError) no_counters = NULL;
    if (open_sampler(recording, METHOD_COUNTERS, NULL, &no_counters))
        return true;
    /* Whatever the cause: counters also need more files. What stops all sampling is met again. */
    return open_without_counters(recording, no_counters->message, error);
}

static void describe_run(Recording *recording)
{
    g_autofree char *cpu_name = machine_cpu_name();
    Profile *profile = recording->profile;
    PROFILE_LOCK(profile);
    ProfileInfo *info = &profile->info;
    info->command = profile_intern(profile, recording->target->command);
    info->host = profile_intern(profile, g_get_host_name());
    info->cpu_name = profile_intern(profile, cpu_name);
    if (!target_is_open_ended(recording->target))
        info->pid = g_array_index(recording->target->pids, pid_t, 0);
    info->started = g_get_real_time() / G_USEC_PER_SEC;
    info->partial = true;
    info->has_stacks = recording->options->stacks != STACKS_NONE;
    machine_describe(&info->machine);
    recording->earlier_huge_bytes = recording->target->launched ? machine_huge_page_bytes() : 0;
    recording->start_ns = profile->origin_ns = time_now_ns();
}

static bool attach_processes(Recording *recording, GError **error)
{
    size_t stack_bytes =
        recording->options->stacks == STACKS_ALL ? WHOLE_WAIT_STACK_BYTES : USUAL_WAIT_STACK_BYTES;
    recording->scope = scope_new(recording->target, sampler_other_processes(recording->sampler),
                                 watcher_new(stack_bytes, recording->placement), recording->profile,
                                 recording->ingest, error);
    return recording->scope != NULL;
}

/* 0 once the process is gone. */
static uint64_t process_cpu_ns(pid_t pid)
{
    clockid_t clock;
    struct timespec used;
    if (clock_getcpuclockid(pid, &clock) != 0 || clock_gettime(clock, &used) != 0)
        return 0;
    return (uint64_t)used.tv_sec * NS_PER_SECOND + (uint64_t)used.tv_nsec;
}

static void update_times(Recording *recording)
{
    uint64_t used = process_cpu_ns(getpid());
    PROFILE_LOCK(recording->profile);
    ProfileInfo *info = &recording->profile->info;
    info->wall_ns = time_now_ns() - recording->profile->origin_ns;
    profile_add_costs(recording->profile,
                      &(ProfileInfo){.own_cpu_ns = used - recording->own_cpu_ns});
    recording->own_cpu_ns = used;
}

static void take_record(void *context, const Record *record)
{
    Recording *recording = context;
    scope_take_record(recording->scope, record);
    if (record->kind == RECORD_SAMPLE)
        placement_note_sample(recording->placement, record->cpu, record->tid, record->time,
                              recording->calibrator ? record->sample.period : 0);
    if (recording->replayer &&
        (record->kind != RECORD_SAMPLE || scope_is_named(recording->scope, record->pid)))
        replayer_observe(recording->replayer, record);
    access_sampler_observe(recording->accesses, record);
}

static bool should_stop(Recording *recording)
{
    return g_atomic_int_get(&recording->stopping) || time_now_ns() >= recording->deadline_ns ||
           target_ended(recording->target);
}

/* Where only some threads are sampled, the others of their processes want CPUs too. */
static uint64_t target_cpu_ns(const Recording *recording)
{
    const Target *target = recording->target;
    uint64_t sum_ns = 0;
    for (guint i = 0; target->tids->len && i < target->pids->len; i++)
        sum_ns += process_cpu_ns(g_array_index(target->pids, pid_t, i));
    PROFILE_LOCK(recording->profile);
    return target->tids->len ? sum_ns : recording->profile->info.cpu_ns;
}

static void update_totals(Recording *recording)
{
    sampler_find_newcomers(recording->sampler);
    sampler_update_profile(recording->sampler);
    placement_note_cpu_time(recording->placement, time_now_ns(), target_cpu_ns(recording));
}

static unsigned delivery_wait_ms(const Recording *recording)
{
    uint64_t left_ns = recording->deadline_ns - MIN(time_now_ns(), recording->deadline_ns);
    return (unsigned)MIN(left_ns / NS_PER_MS + 1, DELIVERY_WAIT_MS);
}

static gpointer collect(gpointer context)
{
    Recording *recording = context;
    uint64_t totals_due = 0, interval_ns = FIRST_TOTALS_INTERVAL_NS;
    while (!should_stop(recording)) {
        sampler_deliver(recording->sampler, delivery_wait_ms(recording), take_record, recording);
        scope_take_looks(recording->scope, time_now_ns() - LOOK_DELAY_NS);
        placement_update(recording->placement, time_now_ns());
        update_times(recording);
        if (time_now_ns() >= totals_due) {
            update_totals(recording);
            totals_due = time_now_ns() + interval_ns;
            interval_ns = MIN(2 * interval_ns, TOTALS_INTERVAL_NS);
        }
    }
    recording->saw_end = !g_atomic_int_get(&recording->stopping) && target_ended(recording->target);
    scope_stop(recording->scope);
    sampler_stop(recording->sampler);
    update_times(recording);
    sampler_deliver(recording->sampler, 0, take_record, recording);
    scope_take_looks(recording->scope, UINT64_MAX);
    sampler_update_profile(recording->sampler);
    g_atomic_int_set(&recording->ended, true);
    g_async_queue_push(recording->end, recording);
    return NULL;
}

static void find_names(void *context)
{
    Recording *recording = context;
    resolve_names(recording->profile);
    access_sampler_flush(recording->accesses);
}

/* Reading debug information can take seconds, so it waits for an idle CPU or for the end. */
static bool lines_can_wait(const Recording *recording)
{
    return !recording->options->on_screen &&
           (time_now_ns() < recording->start_ns + DEMAND_KNOWN_NS ||
            placement_contention(recording->placement) > 0);
}

static void find_lines(void *context)
{
    Recording *recording = context;
    if (lines_can_wait(recording))
        return;
    resolve_lines(recording->profile, &recording->options->resolve, &recording->closing, NULL);
}

static void note_huge_pages(Recording *recording)
{
    double all = machine_huge_page_bytes();
    if (all == recording->last_huge_bytes)
        return;
    recording->last_huge_bytes = all;
    double bytes = machine_others_huge_page_bytes() - recording->earlier_huge_bytes;
    PROFILE_LOCK(recording->profile);
    Machine *machine = &recording->profile->info.machine;
    machine->huge_page_bytes = MAX(machine->huge_page_bytes, bytes);
}

static void calibrate(void *context)
{
    Recording *recording = context;
    if (recording->calibrator && !g_atomic_int_get(&recording->ended))
        calibrator_step(recording->calibrator);
    note_huge_pages(recording);
}

static void note_hindrance(void *context)
{
    Recording *recording = context;
    if (g_atomic_int_get(&recording->ended))
        return;
    g_autoptr(GArray) pids = target_examples(recording->target);
    ProfileInfo news = {.hindrance = hindrance_meter_read(recording->hindrances, pids)};
    PROFILE_LOCK(recording->profile);
    profile_add_costs(recording->profile, &news);
}

static void save(void *context)
{
    Recording *recording = context;
    g_autoptr(GError) error = NULL;
    if (!recording->writer || store_writer_update(recording->writer, recording->profile, &error))
        return;
    if (!recording->save_failed)
        g_atomic_pointer_set(&recording->save_trouble, g_steal_pointer(&error));
    recording->save_failed = true;
}

/* Each in a thread of its own, so that slow DWARF or a slow disk holds nothing else up. */
static const struct {
    const char *name;
    unsigned pause_ms;
    void (*run)(void *context);
} jobs[JOB_COUNT] = {
    [JOB_NAMES] = {"names", 200, find_names}, [JOB_LINES] = {"lines", 500, find_lines},
    [JOB_CLOCK] = {"clock", 100, calibrate},  [JOB_HINDRANCE] = {"hindrance", 500, note_hindrance},
    [JOB_SAVE] = {"save", 1000, save},
};

static void start_threads(Recording *recording)
{
    double seconds = recording->options->seconds;
    recording->deadline_ns =
        seconds > 0 ? time_now_ns() + (uint64_t)(seconds * (double)NS_PER_SECOND) : UINT64_MAX;
    recording->own_cpu_ns = process_cpu_ns(getpid());
    recording->collector = g_thread_new("collect", collect, recording);
    for (size_t i = 0; i < JOB_COUNT; i++)
        recording->tickers[i] = ticker_new(jobs[i].name, jobs[i].pause_ms, jobs[i].run, recording);
}

Recording *recording_start(Target *target, const RecordingOptions *options, Profile *profile,
                           GError **error)
{
    g_autoptr(Recording) recording = g_new(Recording, 1);
    *recording = (Recording){
        .target = target, .options = options, .profile = profile, .end = g_async_queue_new()};
    priority_follow_load();
    if (options->save_path && !(recording->writer = store_writer_new(options->save_path, error)))
        return NULL;
    describe_run(recording);
    recording->placement = placement_new();
    recording->hindrances = hindrance_meter_new();
    g_autoptr(GArray) examples = target_examples(target);
    for (guint i = 0; i < examples->len; i++)
        placement_share_quota(recording->placement,
                              cgroup_shared_quota(g_array_index(examples, pid_t, i)));
    IngestOptions source = {.live = true,
                            .arch = ARCH_HOST,
                            .stack_nodes = options->stacks == STACKS_SOME ? USUAL_STACK_NODES : 0};
    recording->ingest = ingest_new(profile, &source);
    recording->accesses = access_sampler_new(profile, recording->ingest, true);
    if (!choose_method(recording, error) || !attach_processes(recording, error) ||
        !target_release(target, error))
        return NULL;
    /* Cycles must be known from the first row on, and for a command that ends at once. */
    calibrate(recording);
    start_threads(recording);
    return g_steal_pointer(&recording);
}

bool recording_ended(Recording *recording)
{
    return g_atomic_int_get(&recording->ended);
}

void recording_await_end(Recording *recording, unsigned timeout_ms)
{
    if (!recording_ended(recording))
        g_async_queue_timeout_pop(recording->end, timeout_ms * G_TIME_SPAN_MILLISECOND);
}

void recording_name_process(Recording *recording, pid_t pid)
{
    scope_name_process(recording->scope, pid);
}

GError *recording_take_save_trouble(Recording *recording)
{
    return __atomic_exchange_n(&recording->save_trouble, NULL, __ATOMIC_SEQ_CST);
}

static void stop_collecting(Recording *recording)
{
    g_atomic_int_set(&recording->stopping, true);
    g_clear_pointer(&recording->collector, g_thread_join);
}

static void stop_job(Recording *recording, size_t job)
{
    g_atomic_int_set(&recording->closing, true);
    g_clear_pointer(&recording->tickers[job], ticker_free);
}

static void mark_complete(const Recording *recording)
{
    Profile *profile = recording->profile;
    PROFILE_LOCK(profile);
    profile->info.partial = !recording->target->launched || !recording->saw_end ||
                            profile->origin_ns != recording->start_ns;
    profile->info.complete = true;
    CountIter counts = profile_counts(profile);
    if (!count_next(&counts))
        profile_warn(profile, "no samples: the target was idle, or ran for too short a time");
}

bool recording_finish(Recording *recording, ProgressFn progress, GError **error)
{
    bool cut_short = !recording_ended(recording);
    stop_collecting(recording);
    stop_job(recording, JOB_CLOCK);
    stop_job(recording, JOB_HINDRANCE);
    /* A launched command is about to be ended. Any other target still wants what it last did. */
    if (recording->target->launched || target_ended(recording->target))
        placement_release(recording->placement);
    if (recording->replayer)
        replayer_finish(recording->replayer, cut_short, progress);
    stop_job(recording, JOB_NAMES);
    find_names(recording);
    stop_job(recording, JOB_LINES);
    resolve_lines(recording->profile, &recording->options->resolve, NULL, progress);
    stop_job(recording, JOB_SAVE);
    mark_complete(recording);
    return !recording->writer || store_writer_update(recording->writer, recording->profile, error);
}

void recording_free(Recording *recording)
{
    if (!recording)
        return;
    stop_collecting(recording);
    for (size_t i = 0; i < JOB_COUNT; i++)
        stop_job(recording, i);
    g_clear_pointer(&recording->replayer, replayer_free);
    g_clear_pointer(&recording->calibrator, calibrator_free);
    g_clear_pointer(&recording->scope, scope_free);
    g_clear_pointer(&recording->sampler, sampler_free);
    hindrance_meter_free(recording->hindrances);
    g_clear_pointer(&recording->accesses, access_sampler_free);
    g_clear_pointer(&recording->placement, placement_free);
    g_clear_pointer(&recording->ingest, ingest_free);
    g_clear_pointer(&recording->writer, store_writer_free);
    g_clear_error(&recording->save_trouble);
    g_async_queue_unref(recording->end);
    g_free(recording);
}
