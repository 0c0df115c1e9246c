#include "reports/table/slice_rows.h"

#include "reports/diagnose/ideal.h"
#include "reports/diagnose/top_down.h"
#include "reports/row/slots.h"
#include "reports/row/stalling.h"
#include "reports/row/wall_figures.h"
#include "reports/table/wait_rows.h"

#include <math.h>

/* A thread or a moment has both kinds of time, of which the samples may show only one. */
static void drop_unsampled_share(Row *row, const Analysis *analysis)
{
    if (analysis->info.user_only || analysis->info.kernel_only)
        row_set(row, METRIC_USER_SHARE, NAN, false);
}

/* Modelled stalls belong to code, and hold for a thread or a moment that ran it at the usual speed.
 */
static Row *slice_row(const Analysis *analysis, const Slice *slice)
{
    Cost cost = slice->cost;
    if (!analysis->has_top_down && cost.judged[STALL_RETIRING] > 0) {
        double retiring = cost.stalls[STALL_RETIRING] / cost.judged[STALL_RETIRING];
        slots_disown_stalls(analysis, &cost, retiring * ideal_width(analysis));
    }
    Row *row = row_new(analysis, &cost);
    drop_unsampled_share(row, analysis);
    row_set_stalling_access(row, analysis, slice->stalling.access);
    return row;
}

static const Thread *thread_at(const Analysis *analysis, guint index)
{
    return &g_array_index(analysis->threads, Thread, index);
}

static bool was_seen(const Analysis *analysis, guint thread)
{
    return analysis->by_thread[thread].cost.samples > 0 ||
           wall_split_seconds(&analysis->wall.by_thread[thread]) > 0;
}

/* One that has only waited has a share of the cycles too, also where there are none. */
static Row *add_owner_row(Table *table, const Slice *slice, const Thread *thread)
{
    Row *row = slice_row(table->analysis, slice);
    if (slice->cost.cycles <= 0)
        row_set(row, METRIC_SHARE, 0, false);
    row->thread = thread;
    g_ptr_array_add(table->rows, row);
    return row;
}

void slice_rows_add_threads(Table *table)
{
    const Analysis *analysis = table->analysis;
    g_autofree const char **reasons = wait_reasons_by_thread(analysis);
    for (guint i = 0; i < analysis->threads->len; i++) {
        if (!was_seen(analysis, i))
            continue;
        Row *row = add_owner_row(table, &analysis->by_thread[i], thread_at(analysis, i));
        row_set_wall(row, analysis, &analysis->wall.by_thread[i], true);
        row->wait_reason = reasons[i];
    }
}

typedef struct {
    const Thread *first; /* its main thread, if that was seen */
    Slice slice;
    WallSplit split;
    unsigned threads;
} ProcessSum;

static void process_sum_free(gpointer sum)
{
    slice_clear(&((ProcessSum *)sum)->slice);
    g_free(sum);
}

static void add_thread(ProcessSum *sum, const Analysis *analysis, guint index)
{
    const Thread *thread = thread_at(analysis, index);
    const Slice *slice = &analysis->by_thread[index];
    if (!sum->first || thread->tid == thread->pid)
        sum->first = thread;
    sum->threads++;
    wall_split_add(&sum->split, &analysis->wall.by_thread[index]);
    cost_add(&sum->slice.cost, &slice->cost);
    if (slice->stalling.access)
        stalling_add(&sum->slice.stalling, slice->stalling);
    if (slice->events && !sum->slice.events)
        sum->slice.events = g_new0(double, analysis->events->len);
    for (guint i = 0; slice->events && i < analysis->events->len; i++)
        sum->slice.events[i] += slice->events[i];
}

void slice_rows_add_processes(Table *table)
{
    const Analysis *analysis = table->analysis;
    g_autoptr(GPtrArray) sums = g_ptr_array_new_with_free_func(process_sum_free);
    g_autoptr(GHashTable) by_pid = g_hash_table_new(NULL, NULL);
    for (guint i = 0; i < analysis->threads->len; i++) {
        if (!was_seen(analysis, i))
            continue;
        gpointer pid = GINT_TO_POINTER(thread_at(analysis, i)->pid);
        ProcessSum *sum = g_hash_table_lookup(by_pid, pid);
        if (!sum) {
            g_hash_table_insert(by_pid, pid, sum = g_new0(ProcessSum, 1));
            g_ptr_array_add(sums, sum);
        }
        add_thread(sum, analysis, i);
    }
    for (guint i = 0; i < sums->len; i++) {
        ProcessSum *sum = sums->pdata[i];
        top_down_apply(analysis, &sum->slice);
        Row *row = add_owner_row(table, &sum->slice, sum->first);
        row_set_wall(row, analysis, &sum->split, true);
        row_set(row, METRIC_THREADS, sum->first->tid ? (double)sum->threads : NAN, false);
    }
}

void slice_rows_add_times(Table *table)
{
    const Analysis *analysis = table->analysis;
    uint64_t width = analysis->bucket_ns;
    for (uint64_t i = analysis->from_ns / width; i < PROFILE_BUCKETS; i++) {
        if (i * width >= analysis->to_ns)
            break;
        Row *row = slice_row(analysis, &analysis->by_bucket[i]);
        row->from_ns = i * width;
        row->to_ns = row->from_ns + MIN(width, analysis->to_ns - row->from_ns);
        /* A sliver at the end holds a sample or none, which says nothing of the CPU's use. */
        uint64_t span = row->to_ns - row->from_ns;
        double use = row->values[METRIC_CPU_SECONDS] * (double)NS_PER_SECOND / (double)span;
        row_set(row, METRIC_CPU_USE, span >= width / 4 ? use : NAN, false);
        row_set_wall(row, analysis, &analysis->wall.by_bucket[i], false);
        g_ptr_array_add(table->rows, row);
    }
}

void slice_rows_finish_total(Table *table)
{
    const Analysis *analysis = table->analysis;
    drop_unsampled_share(&table->total, analysis);
    if (analysis->info.user_only)
        row_set(&table->total, METRIC_USER_SHARE, 1 - analysis->kernel.share, true);
    row_set_wall(&table->total, analysis, &analysis->wall.total, false);
}
