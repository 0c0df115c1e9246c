#include "reports/table/wait_rows.h"

#include "reports/table/labels.h"

#include <math.h>

/* A holder is named if it was found in this part of the searches, and in most that found any. */
#define LEAST_HOLDER_SHARE 0.2
#define LEAST_HOLDER_LOOKS 3
#define THIN_LOOKS 30
/* The first look at any wait is a glimpse. */
#define MOST_STUCK_WAKING 0.1
#define LEAST_SHARE_OF_RUN 0.05

static const char *const remedies[WAIT_REASON_COUNT] = {
    [WAIT_LOCK] = "It waits until another thread releases a lock or gives a signal. Under a lock, "
                  "do less, and never wait; or give each part of the data a lock of its own.",
    [WAIT_DISK] = "It waits for the disk. Read or sync less often and in larger pieces, or compute "
                  "meanwhile.",
    [WAIT_NETWORK] = "It waits for the other end of a connection. Make fewer round trips, or have "
                     "several under way at once.",
    [WAIT_PIPE] = "It waits for the program at the other end of a pipe, which is the slower one.",
    [WAIT_CHILD] = "It waits for another process or thread to end, whose own rows say why.",
    [WAIT_SLEEP] =
        "It sleeps of its own accord. If it does so to poll, wait for the event instead.",
    [WAIT_POLL] = "It waits for any of several events, as a server does that has time to spare.",
    [WAIT_CPU] = "It could run, but has no CPU: other threads have them, or a quota holds it back. "
                 "Its code is not to blame.",
};

/* Sums by some key, to find the key with the most. */
typedef struct {
    GHashTable *votes;
    const Wait *top; /* one with that key */
    double top_votes;
} Ballot;

static void ballot_add(Ballot *ballot, gconstpointer key, const Wait *wait, double votes)
{
    if (!ballot->votes)
        ballot->votes = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    double *sum = g_hash_table_lookup(ballot->votes, key);
    if (!sum)
        g_hash_table_insert(ballot->votes, (gpointer)key, sum = g_new0(double, 1));
    *sum += votes;
    if (!ballot->top || *sum > ballot->top_votes)
        *ballot = (Ballot){ballot->votes, wait, *sum};
}

static void ballot_clear(Ballot *ballot)
{
    g_clear_pointer(&ballot->votes, g_hash_table_unref);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Ballot, ballot_clear)

static guint row_hash(gconstpointer key)
{
    const Wait *wait = key;
    return wait->reason == WAIT_CPU ? g_direct_hash(place_code(&wait->place))
                                    : wait_place_hash(wait);
}

/* A thread loses its CPU on any line, so that reason has one row for a whole function. */
static gboolean row_equal(gconstpointer left, gconstpointer right)
{
    const Wait *a = left, *b = right;
    return a->reason == b->reason && a->idle == b->idle &&
           (a->reason == WAIT_CPU ? place_code(&a->place) == place_code(&b->place)
                                  : wait_same_place(a, b));
}

bool wait_row_holds(const Row *row, const Wait *wait)
{
    return row_equal(row->wait, wait);
}

/* First the function, since a lock is held over many lines. NULL if none stands out. */
static const Wait *find_holder(const GPtrArray *waits)
{
    g_auto(Ballot) functions = {0}, lines = {0};
    double sought = 0, found = 0;
    for (guint i = 0; i < waits->len; i++) {
        const Wait *wait = waits->pdata[i];
        sought += wait->holder_sought ? wait->looks : 0;
        found += wait->holder.image ? wait->looks : 0;
        if (wait->holder.image)
            ballot_add(&functions, place_code(&wait->holder), wait, wait->looks);
    }
    if (functions.top_votes <
        fmax(fmax(LEAST_HOLDER_SHARE * sought, found / 2), LEAST_HOLDER_LOOKS))
        return NULL;
    for (guint i = 0; i < waits->len; i++) {
        const Wait *wait = waits->pdata[i];
        if (place_code(&wait->holder) == place_code(&functions.top->holder))
            ballot_add(&lines, wait->holder.frame, wait, wait->looks);
    }
    return lines.top;
}

/* The name of an inlined function that holds the line, or else that of the function itself. */
static const char *function_at(const CodePlace *place)
{
    if (place->frame && place->frame->caller)
        return place->frame->function;
    return place->function ? place->function->name : NULL;
}

static const char *remedy_of(const Analysis *analysis, const Wait *wait)
{
    if (wait->reason == WAIT_CPU && label_is_throttled(&analysis->info.hindrance))
        return "It could run, but its cgroup has used up its quota of CPU time. Raise the quota, "
               "or "
               "run fewer threads. Its code is not to blame.";
    if (wait->need == NEED_WORK && wait->reason == WAIT_NETWORK)
        return "It waits for a client to connect, as a server does that has time to spare.";
    if (wait->need == NEED_WORK && wait->reason == WAIT_LOCK)
        return "It waits for a signal from another thread: for work, for a result, or for its turn "
               "at something that they share. Unless it is for work, look at what that thread "
               "does.";
    return remedies[wait->reason];
}

/* `stuck` says that the waiters hardly ever woke. */
static char *advise(const Analysis *analysis, const Row *row, const Wait *holder_wait, bool stuck)
{
    if (row->wait->idle)
        return g_strdup("These threads have nothing to do here, so their time counts in no share.");
    if (!holder_wait)
        return g_strdup(remedy_of(analysis, row->wait));
    Row holder = {row->holder.module, row->holder.function, row->holder.file,
                  .line = row->holder.line};
    g_autofree char *function = label_name(&holder, BY_FUNCTION);
    g_autofree char *line = label_place(&holder, BY_FUNCTION);
    if (stuck && holder_wait->holder_locks)
        return g_strdup_printf("It does not move, and the thread that holds this lock waits for a "
                               "lock too, in %s, %s. That looks like a deadlock: make all threads "
                               "take these locks in the same order.",
                               function, line);
    return g_strdup_printf("The thread that holds this lock is mostly in %s, %s. Move that work "
                           "out from under the lock, or split the lock.",
                           function, line);
}

static void set_names(Row *row, const Wait *wait, const Wait *holder)
{
    const CodePlace *place = &wait->place;
    row->wait = wait;
    row->wait_reason = wait_reason_name(wait->reason);
    row->module = place->image ? place->image->path : NULL;
    row->function = function_at(place);
    row->file = place->frame ? place->frame->file : NULL;
    row->line = place->frame ? place->frame->line : 0;
    row->callee = wait->callee ? wait->callee->name : NULL;
    if (!holder)
        return;
    const SourceFrame *frame = holder->holder.frame;
    row->holder =
        (LockHolder){holder->holder.image->path, function_at(&holder->holder),
                     frame ? frame->file : NULL, frame ? frame->line : 0, holder->holder_stack};
}

static Row *wait_row_new(const Analysis *analysis, const GPtrArray *waits)
{
    g_auto(Ballot) lines = {0}, threads = {0};
    double seconds = 0, sampled = 0, looks = 0;
    for (guint i = 0; i < waits->len; i++) {
        const Wait *wait = waits->pdata[i];
        ballot_add(&lines, wait->place.frame, wait, wait->seconds);
        ballot_add(&threads, GUINT_TO_POINTER(wait->thread), wait, wait->seconds);
        seconds += wait->seconds;
        sampled += wait->sampled ? wait->seconds : 0;
        looks += wait->looks;
    }
    Row *row = row_new_empty();
    const Wait *holder = find_holder(waits);
    set_names(row, lines.top, holder);
    guint thread_count = g_hash_table_size(threads.votes);
    if (thread_count == 1)
        row->thread = &g_array_index(analysis->threads, Thread, threads.top->thread);
    const WallSplit *total = &analysis->wall.total;
    bool idle = row->wait->idle, estimated = sampled > seconds / 2;
    row->thin = row->sparse = idle || (estimated && looks < THIN_LOOKS);
    row_set(row, METRIC_SAMPLES, looks, false);
    row_set(row, METRIC_SHARE, idle ? 0 : seconds / (wall_split_seconds(total) - total->idle),
            estimated && !idle);
    row_set(row, METRIC_WAIT_SECONDS, seconds, estimated);
    row_set(row, METRIC_IDLE_SECONDS, idle ? seconds : 0, estimated && idle);
    row_set(row, METRIC_THREADS, thread_count, false);
    row->advice = advise(analysis, row, holder, sampled < MOST_STUCK_WAKING * seconds);
    return row;
}

static gint compare_seconds(gconstpointer left, gconstpointer right)
{
    double a = (*(Row *const *)left)->values[METRIC_WAIT_SECONDS];
    double b = (*(Row *const *)right)->values[METRIC_WAIT_SECONDS];
    return (a < b) - (a > b);
}

void wait_rows_add(GPtrArray *rows, const Analysis *analysis)
{
    g_autoptr(GPtrArray) groups = g_ptr_array_new_with_free_func((GDestroyNotify)g_ptr_array_unref);
    g_autoptr(GHashTable) known = g_hash_table_new(row_hash, row_equal);
    for (guint i = 0; i < analysis->wall.waits->len; i++) {
        Wait *wait = &g_array_index(analysis->wall.waits, Wait, i);
        if (wait->seconds <= 0)
            continue;
        GPtrArray *group = g_hash_table_lookup(known, wait);
        if (!group) {
            g_hash_table_insert(known, wait, group = g_ptr_array_new());
            g_ptr_array_add(groups, group);
        }
        g_ptr_array_add(group, wait);
    }
    for (guint i = 0; i < groups->len; i++)
        g_ptr_array_add(rows, wait_row_new(analysis, groups->pdata[i]));
    g_ptr_array_sort(rows, compare_seconds);
}

const char **wait_reasons_by_thread(const Analysis *analysis)
{
    typedef double ByReason[WAIT_REASON_COUNT];
    g_autofree ByReason *seconds = g_new0(ByReason, analysis->threads->len);
    g_autofree double *longest = g_new0(double, analysis->threads->len);
    const char **reasons = g_new0(const char *, analysis->threads->len);
    for (guint i = 0; i < analysis->wall.waits->len; i++) {
        const Wait *wait = &g_array_index(analysis->wall.waits, Wait, i);
        double sum = seconds[wait->thread][wait->reason] += wait->seconds;
        if (sum > longest[wait->thread]) {
            longest[wait->thread] = sum;
            reasons[wait->thread] = wait_reason_name(wait->reason);
        }
    }
    return reasons;
}

bool wait_makes_row_matter(const Table *table, const Row *row)
{
    const Analysis *analysis = table->analysis;
    bool idle_counts = table->by == BY_WAIT || table->total.cost.samples == 0;
    double seconds =
        row->values[METRIC_WAIT_SECONDS] - (idle_counts ? 0 : row->values[METRIC_IDLE_SECONDS]);
    return seconds * (double)NS_PER_SECOND >=
           LEAST_SHARE_OF_RUN * (double)(analysis->to_ns - analysis->from_ns);
}
