#include "reports/waits/wall.h"

#include "reports/waits/idle.h"
#include "reports/waits/places.h"
#include "reports/waits/unseen.h"

#include <math.h>

/* Less of a thread's time in the queue is not worth a row for each place. */
#define LEAST_PLACED_READY_SHARE 0.02
/* A thread that waits for longer than this part of that may be in the queue as it has just woken.
 */
#define MOST_WAITING_PER_READY 0.5

/* A thread that is idle for this part of its time is not missed while it queues either. */
#define ALL_IDLE_SHARE 0.99

typedef struct {
    const Analysis *analysis;
    const GArray *times; /* WallObservation */
    WallSums *by_thread;
    WallSums by_bucket[PROFILE_BUCKETS];
    const UnseenParts *unseen; /* by thread */
    uint32_t *wait_of;         /* by index in `times`, for those with a place */
    Wall wall;
} Finder;

static const WallObservation *time_at(const Finder *finder, guint index)
{
    return &g_array_index(finder->times, WallObservation, index);
}

static double seconds_of(const WallTime *time)
{
    return (double)time->ns / (double)NS_PER_SECOND;
}

static Wait *wait_at(const Finder *finder, guint index)
{
    return &g_array_index(finder->wall.waits, Wait, index);
}

static void add_up(Finder *finder)
{
    for (guint i = 0; i < finder->times->len; i++) {
        const WallTime *time = &time_at(finder, i)->time;
        finder->by_thread[time->thread][time->kind] += seconds_of(time);
        finder->by_bucket[time_at(finder, i)->bucket][time->kind] += seconds_of(time);
    }
}

static void split_unseen(WallSums sums, double seconds, const UnseenParts *parts)
{
    sums[WALL_UNSEEN] = 0;
    sums[WALL_RUNNING] += seconds * parts->running;
    sums[WALL_READY] += seconds * parts->ready;
    sums[WALL_WAITING] += seconds * parts->waiting;
}

static void split_unseen_times(Finder *finder)
{
    for (guint i = 0; i < finder->times->len; i++) {
        const WallTime *time = &time_at(finder, i)->time;
        if (time->kind != WALL_UNSEEN)
            continue;
        const UnseenParts *parts = &finder->unseen[time->thread];
        split_unseen(finder->by_thread[time->thread], seconds_of(time), parts);
        split_unseen(finder->by_bucket[time_at(finder, i)->bucket], seconds_of(time), parts);
    }
}

/* The scheduler knows how long it ran, and the samples how much of that was user code. */
static WallSplit split_of(const Analysis *analysis, const WallSums sums, const Cost *cost)
{
    double sampled = cost->cycles * analysis->seconds_per_cycle;
    /* The sums lag, and a thread's end is guessed. */
    double running = fmax(sums[WALL_RUNNING], sampled - sums[WALL_READY]);
    const Cost *example = cost->cycles > 0 ? cost : &analysis->total.cost;
    double user_share = example->cycles > 0 ? 1 - example->kernel_cycles / example->cycles : 0;
    double user = analysis->info.user_only ? fmin(sampled, running) : user_share * running;
    return (WallSplit){user, running - user, sums[WALL_READY],
                       .waiting = sums[WALL_WAITING] + sums[WALL_WAITING_AT]};
}

static bool has_place(const WallTime *time)
{
    return time->kind == WALL_WAITING_AT || time->kind == WALL_GLIMPSE;
}

/* A thread's glimpses share the waiting that the scheduler's sums leave to them. */
static double weight_of(const Finder *finder, const WallTime *time)
{
    const double *sums = finder->by_thread[time->thread];
    if (time->kind != WALL_GLIMPSE || !time->ns)
        return seconds_of(time);
    return seconds_of(time) * sums[WALL_WAITING] / sums[WALL_GLIMPSE];
}

static void add_placed_waits(Finder *finder)
{
    g_autoptr(GHashTable) known = g_hash_table_new(wall_time_hash, wall_time_equal);
    for (guint i = 0; i < finder->times->len; i++) {
        const WallTime *time = &time_at(finder, i)->time;
        if (!has_place(time))
            continue;
        gpointer index;
        if (!g_hash_table_lookup_extended(known, time, NULL, &index)) {
            index = GUINT_TO_POINTER(finder->wall.waits->len);
            Wait wait = {time->thread,
                         time->stack,
                         .reason = time->reason,
                         .holder_sought = time->holder != STACK_ROOT,
                         .holder_stack = time->holder,
                         .sampled = time->kind == WALL_GLIMPSE};
            g_array_append_val(finder->wall.waits, wait);
            g_hash_table_insert(known, (gpointer)time, index);
        }
        finder->wait_of[i] = GPOINTER_TO_UINT(index);
        wait_at(finder, finder->wait_of[i])->seconds += weight_of(finder, time);
        wait_at(finder, finder->wait_of[i])->looks += (double)time->looks;
    }
}

static void describe_waits(Finder *finder)
{
    Wall *wall = &finder->wall;
    for (guint i = 0; i < wall->waits->len; i++)
        wait_describe(finder->analysis, !wall->knows_ready, wait_at(finder, i));
    waits_lend_stacks(finder->analysis, wall->waits);
    idle_mark(wall, finder->analysis->threads->len);
}

static void add_idle_times(Finder *finder)
{
    Wall *wall = &finder->wall;
    /* By thread: the idle part of its WALL_WAITING. */
    g_autofree double *parts = g_new0(double, finder->analysis->threads->len);
    for (guint i = 0; i < wall->waits->len; i++) {
        const Wait *wait = wait_at(finder, i);
        const double *sums = finder->by_thread[wait->thread];
        wall->by_thread[wait->thread].idle += wait->idle ? wait->seconds : 0;
        if (wait->idle && wait->seconds > 0 && (wait->sampled || !wait->looks))
            parts[wait->thread] += sums[WALL_WAITING] > 0 ? wait->seconds / sums[WALL_WAITING] : 0;
    }
    for (guint i = 0; i < finder->times->len; i++) {
        const WallTime *time = &time_at(finder, i)->time;
        double idle = fmin(parts[time->thread], 1);
        double part = time->kind == WALL_WAITING      ? idle
                      : time->kind == WALL_UNSEEN     ? idle * finder->unseen[time->thread].waiting
                      : time->kind == WALL_WAITING_AT ? wait_at(finder, finder->wait_of[i])->idle
                                                      : 0;
        wall->by_bucket[time_at(finder, i)->bucket].idle += part * seconds_of(time);
    }
}

static void add_idle_ready_times(Finder *finder)
{
    Wall *wall = &finder->wall;
    for (WallSplit *split = wall->by_thread;
         split < wall->by_thread + finder->analysis->threads->len; split++)
        if (split->idle >= ALL_IDLE_SHARE * wall_split_seconds(split))
            split->idle += split->idle_ready = split->ready;
    for (guint i = 0; i < finder->times->len; i++) {
        const WallTime *time = &time_at(finder, i)->time;
        double part = wall->by_thread[time->thread].idle_ready == 0 ? 0
                      : time->kind == WALL_UNSEEN ? finder->unseen[time->thread].ready
                                                  : time->kind == WALL_READY;
        WallSplit *bucket = &wall->by_bucket[time_at(finder, i)->bucket];
        bucket->idle += part * seconds_of(time);
        bucket->idle_ready += part * seconds_of(time);
    }
}

/* A thread loses its CPU where it computes, but one that has just woken still stands in its wait.
 */
static bool is_preempted(const Finder *finder, uint32_t thread)
{
    const WallSplit *split = &finder->wall.by_thread[thread];
    return split->ready >= LEAST_PLACED_READY_SHARE * wall_split_seconds(split) &&
           split->waiting < MOST_WAITING_PER_READY * split->ready &&
           finder->analysis->by_thread[thread].cost.cycles > 0;
}

static void add_ready_waits(Finder *finder)
{
    const Analysis *analysis = finder->analysis;
    const Wall *wall = &finder->wall;
    for (guint i = 0; i < analysis->traces->len; i++) {
        const Trace *trace = &g_array_index(analysis->traces, Trace, i);
        if (trace->cycles <= 0 || !is_preempted(finder, trace->thread))
            continue;
        double part = trace->cycles / analysis->by_thread[trace->thread].cost.cycles;
        Wait wait = {trace->thread,
                     trace->stack,
                     trace->instruction,
                     WAIT_CPU,
                     .place = place_of_trace(analysis, trace),
                     .seconds = part * wall->by_thread[trace->thread].ready,
                     .looks = trace->samples,
                     .sampled = true};
        g_array_append_val(wall->waits, wait);
    }
    for (uint32_t thread = 0; thread < analysis->threads->len; thread++) {
        Wait wait = {thread, .reason = WAIT_CPU, .seconds = wall->by_thread[thread].ready,
                     .idle = wall->by_thread[thread].idle_ready > 0};
        if (wait.seconds > 0 && !is_preempted(finder, thread))
            g_array_append_val(wall->waits, wait);
    }
}

Wall wall_find(const Analysis *analysis, const Observations *observations)
{
    guint thread_count = analysis->threads->len;
    g_autofree WallSums *by_thread = g_new0(WallSums, thread_count);
    g_autofree uint32_t *wait_of = g_new(uint32_t, observations->wall_times->len);
    Finder finder = {analysis, observations->wall_times, by_thread, .wait_of = wait_of};
    Wall *wall = &finder.wall;
    *wall = (Wall){observations->wall_times->len > 0, analysis->info.watched,
                   g_array_new(FALSE, FALSE, sizeof(Wait)),
                   .by_thread = g_new0(WallSplit, thread_count)};
    if (!wall->known)
        return *wall;
    add_up(&finder);
    g_autofree UnseenParts *unseen = unseen_split(analysis, by_thread);
    finder.unseen = unseen;
    split_unseen_times(&finder);
    for (guint i = 0; i < thread_count; i++)
        wall->by_thread[i] = split_of(analysis, by_thread[i], &analysis->by_thread[i].cost);
    for (size_t i = 0; i < PROFILE_BUCKETS; i++)
        wall->by_bucket[i] = split_of(analysis, finder.by_bucket[i], &analysis->by_bucket[i].cost);
    add_placed_waits(&finder);
    unseen_add_waits(analysis, by_thread, wall->waits);
    describe_waits(&finder);
    add_idle_times(&finder);
    add_idle_ready_times(&finder);
    add_ready_waits(&finder);
    for (guint i = 0; i < thread_count; i++)
        wall_split_add(&wall->total, &wall->by_thread[i]);
    return *wall;
}
