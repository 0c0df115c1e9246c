#include "profiler/events/bursts.h"

#include "profiler/events/burst_weights.h"

#include <math.h>

/*
 * A burst is long enough to be worth its interrupts, and a gap is shorter than the 50 ms after
 * which placement takes a CPU for idle. Gaps vary, so as not to fall into step with the target.
 */
#define BURST_US 3000.0
#define MEAN_GAP_US 24000.0
#define GAP_SPREAD 0.5
#define DUTY (BURST_US / (BURST_US + MEAN_GAP_US))

/* Of timer_switch_share(). The target loses twice as much, and bursts cost it about 1% anyway. */
#define DEAR_SHARE 0.02
#define CHEAP_SHARE 0.005
/* Bursts measure a short phase only roughly, so the timer must be dear this often in a row. */
#define DEAR_REVIEWS 4
/* A share from less CPU time than this is left to chance. */
#define LEAST_JUDGED_NS (20 * NS_PER_MS)
/* A probe that needs this long for that much is not worth turning on and off. */
#define QUIET_NS NS_PER_SECOND

/*
 * Turning a timer on or off visits each thread that has inherited it. With many, bursts and gaps
 * grow, to hold that work to this share of a CPU.
 */
#define TURNING_SHARE 0.01

/*
 * Threads that share a probe share its weights, which is right only if bursts slow them alike. A
 * server lost a quarter of its time to a computing thread that way. Such a pair shows in their
 * shares of user code, which chance seldom sets this far apart in this many samples.
 */
#define UNLIKE_USER_SHARE 0.35
#define LEAST_COMPARED_SAMPLES 20
/* Threads move between CPUs, so those that met on one will soon meet again. */
#define UNLIKE_MEMORY_NS (2 * NS_PER_SECOND)

typedef struct {
    double user, all;
} SampleCounts;

typedef enum {
    TIMER_OFF,
    TIMER_STEADY,
    TIMER_BURST,
} Timer;

typedef struct {
    const Probe *probe;
    TimerReadings judged, weighed; /* as they stood when each was last done */
    uint64_t judged_ns;
    GHashTable *threads; /* tid -> SampleCounts, since then */
    SampleCounts samples;
    uint64_t steady_until_ns;
    unsigned dear_reviews; /* in a row */
    bool in_bursts;
    bool just_left; /* see bursts_review() */
    Timer running;
    BurstWeights weights;
} ProbeState;

struct Bursts {
    const Plan *plan;
    GHashTable *all; /* Probe -> ProbeState */
    GMutex lock;     /* for those, and all that follows */
    GCond changed;
    GThread *thread;   /* NULL until a probe needs it */
    GPtrArray *chosen; /* the ProbeState that are `in_bursts` */
    double sample_cost_ns;
    bool suspended, stopped;
};

#define BURSTS_LOCK(bursts) \
    g_autoptr(GMutexLocker) bursts_locker G_GNUC_UNUSED = g_mutex_locker_new(&(bursts)->lock)

static ProbeState *state_new(const Probe *probe)
{
    ProbeState *state = g_new(ProbeState, 1);
    *state = (ProbeState){.probe = probe,
                          .judged_ns = time_now_ns(),
                          .threads = g_hash_table_new_full(NULL, NULL, NULL, g_free),
                          .running = TIMER_STEADY};
    return state;
}

static void state_free(void *data)
{
    ProbeState *state = data;
    g_hash_table_unref(state->threads);
    g_free(state);
}

void bursts_add_probes(Bursts *bursts, const Probes *probes)
{
    BURSTS_LOCK(bursts);
    for (guint i = 0; i < probes->all->len; i++) {
        Probe *probe = probes->all->pdata[i];
        if (core_has_bursts(probe->core) && !g_hash_table_contains(bursts->all, probe))
            g_hash_table_insert(bursts->all, probe, state_new(probe));
    }
}

Bursts *bursts_new(const Probes *probes)
{
    Bursts *bursts = g_new0(Bursts, 1);
    bursts->plan = probes->plan;
    bursts->all = g_hash_table_new_full(NULL, NULL, NULL, state_free);
    bursts->chosen = g_ptr_array_new();
    g_mutex_init(&bursts->lock);
    g_cond_init(&bursts->changed);
    bursts_add_probes(bursts, probes);
    return bursts;
}

void bursts_stop(Bursts *bursts)
{
    g_mutex_lock(&bursts->lock);
    bursts->stopped = true;
    g_cond_signal(&bursts->changed);
    g_mutex_unlock(&bursts->lock);
    g_clear_pointer(&bursts->thread, g_thread_join);
}

void bursts_free(Bursts *bursts)
{
    if (!bursts)
        return;
    bursts_stop(bursts);
    g_ptr_array_unref(bursts->chosen);
    g_hash_table_unref(bursts->all);
    g_cond_clear(&bursts->changed);
    g_mutex_clear(&bursts->lock);
    g_free(bursts);
}

static void control(const Bursts *bursts, const ProbeState *state, Timer timer,
                    unsigned long request)
{
    size_t channel = timer == TIMER_BURST ? CHANNEL_BURST : CHANNEL_STEADY;
    const Kernel *kernel = bursts->plan->kernel;
    if (timer != TIMER_OFF && !bursts->stopped && state->probe->handles[channel].fd >= 0)
        kernel->control(kernel, state->probe->handles[channel].fd, request, 0);
}

static void run_timer(const Bursts *bursts, ProbeState *state, Timer timer)
{
    if (state->running == timer)
        return;
    control(bursts, state, state->running, PERF_EVENT_IOC_DISABLE);
    control(bursts, state, timer, PERF_EVENT_IOC_ENABLE);
    state->running = timer;
}

static void run_timers(const Bursts *bursts, Timer timer)
{
    for (guint i = 0; i < bursts->chosen->len; i++)
        run_timer(bursts, bursts->chosen->pdata[i], bursts->suspended ? TIMER_STEADY : timer);
}

static void run_timers_for(Bursts *bursts, Timer timer, double microseconds)
{
    gint64 end_us = g_get_monotonic_time() + (gint64)microseconds;
    run_timers(bursts, timer);
    while (!bursts->stopped && g_cond_wait_until(&bursts->changed, &bursts->lock, end_us))
        continue;
}

static void *take_turns(void *data)
{
    Bursts *bursts = data;
    BURSTS_LOCK(bursts);
    for (double turning_us = 0; !bursts->stopped;) {
        if (!bursts->chosen->len) {
            g_cond_wait(&bursts->changed, &bursts->lock);
            continue;
        }
        uint64_t start_ns = time_thread_cpu_ns();
        double scale = fmax(1, turning_us / TURNING_SHARE / (BURST_US + MEAN_GAP_US));
        double gap_us = MEAN_GAP_US * g_random_double_range(1 - GAP_SPREAD, 1 + GAP_SPREAD);
        run_timers_for(bursts, TIMER_OFF, scale * gap_us);
        run_timers_for(bursts, TIMER_BURST, scale * BURST_US);
        turning_us += ((double)(time_thread_cpu_ns() - start_ns) / 1000 - turning_us) / 8;
    }
    return NULL;
}

static TimerReadings readings_of(const Probe *probe)
{
    return (TimerReadings){probe->handles[CHANNEL_CLOCK].last.running_ns,
                           probe->handles[CHANNEL_STEADY].last, probe->handles[CHANNEL_BURST].last};
}

static Reading reading_since(Reading now, Reading before)
{
    return (Reading){now.value - before.value, now.running_ns - before.running_ns, 0};
}

static TimerReadings readings_since(const Probe *probe, const TimerReadings *before)
{
    TimerReadings now = readings_of(probe);
    return (TimerReadings){now.cpu_ns - before->cpu_ns, reading_since(now.steady, before->steady),
                           reading_since(now.burst, before->burst)};
}

static void enter_bursts(Bursts *bursts, ProbeState *state, double switch_share)
{
    state->in_bursts = true;
    state->weights = burst_weights_new(DUTY, switch_share);
    g_ptr_array_add(bursts->chosen, state);
    if (!bursts->thread && !bursts->stopped)
        bursts->thread = g_thread_new("bursts", take_turns, bursts);
    g_cond_signal(&bursts->changed);
}

static void leave_bursts(Bursts *bursts, ProbeState *state)
{
    state->in_bursts = false;
    state->just_left = true;
    g_ptr_array_remove_fast(bursts->chosen, state);
    run_timer(bursts, state, TIMER_STEADY);
}

/* Without samples of the kernel, any two threads may be unlike. */
static bool has_unlike_threads(const ProbeState *state, bool user_only)
{
    GHashTableIter position;
    g_hash_table_iter_init(&position, state->threads);
    for (void *value; g_hash_table_iter_next(&position, NULL, &value);) {
        const SampleCounts *own = value;
        SampleCounts rest = {state->samples.user - own->user, state->samples.all - own->all};
        if (user_only ? own->all >= LEAST_COMPARED_SAMPLES && rest.all > 0
                      : fmin(own->all, rest.all) >= LEAST_COMPARED_SAMPLES &&
                            own->user / own->all - rest.user / rest.all > UNLIKE_USER_SHARE)
            return true;
    }
    return false;
}

static void judge(Bursts *bursts, ProbeState *state, uint64_t now_ns)
{
    TimerReadings news = readings_since(state->probe, &state->judged);
    bool quiet = news.cpu_ns < LEAST_JUDGED_NS;
    if (quiet && now_ns < state->judged_ns + QUIET_NS)
        return;
    if (has_unlike_threads(state, bursts->plan->user_only))
        state->steady_until_ns = now_ns + UNLIKE_MEMORY_NS;
    double share = quiet || now_ns < state->steady_until_ns ? 0 : timer_switch_share(&news);
    state->dear_reviews = share > DEAR_SHARE ? state->dear_reviews + 1 : 0;
    if (!state->in_bursts && state->dear_reviews >= DEAR_REVIEWS)
        enter_bursts(bursts, state, share);
    else if (state->in_bursts && share < CHEAP_SHARE)
        leave_bursts(bursts, state);
    state->judged = readings_of(state->probe);
    state->judged_ns = now_ns;
    state->samples = (SampleCounts){0};
    g_hash_table_remove_all(state->threads);
}

void bursts_review(Bursts *bursts, double sample_cost_ns)
{
    uint64_t now_ns = time_now_ns();
    BURSTS_LOCK(bursts);
    bursts->sample_cost_ns = sample_cost_ns;
    GHashTableIter position;
    g_hash_table_iter_init(&position, bursts->all);
    for (void *value; g_hash_table_iter_next(&position, NULL, &value);) {
        ProbeState *state = value;
        /* A thread that was being born just as the timers changed may have the older state. */
        if (state->just_left) {
            control(bursts, state, TIMER_BURST, PERF_EVENT_IOC_DISABLE);
            control(bursts, state, TIMER_STEADY, PERF_EVENT_IOC_ENABLE);
            state->just_left = false;
        }
        TimerReadings news = readings_since(state->probe, &state->weighed);
        if (state->in_bursts)
            burst_weights_add(&state->weights, &news);
        state->weighed = readings_of(state->probe);
        judge(bursts, state, now_ns);
    }
}

static void count_sample(SampleCounts *counts, const SampleRecord *sample)
{
    counts->all++;
    counts->user += !sample->kernel;
}

void bursts_take_sample(Bursts *bursts, const EventHandle *handle, Record *record)
{
    BURSTS_LOCK(bursts);
    SampleRecord *sample = &record->sample;
    ProbeState *state = g_hash_table_lookup(bursts->all, handle->probe);
    SampleCounts *own = g_hash_table_lookup(state->threads, GINT_TO_POINTER(record->tid));
    if (!own) {
        own = g_new0(SampleCounts, 1);
        g_hash_table_insert(state->threads, GINT_TO_POINTER(record->tid), own);
    }
    count_sample(own, sample);
    count_sample(&state->samples, sample);
    if (handle == &handle->probe->handles[CHANNEL_BURST])
        sample->unsampled_ns = burst_weights_take(&state->weights, sample->period,
                                                  bursts->sample_cost_ns, sample->kernel);
}

void bursts_suspend(Bursts *bursts, bool suspended)
{
    BURSTS_LOCK(bursts);
    bursts->suspended = suspended;
    if (suspended)
        run_timers(bursts, TIMER_STEADY);
}
