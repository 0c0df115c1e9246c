#include "reports/waits/unseen.h"

#include <math.h>

/* Threads are alike if they have one name, and both or neither live for less than this. */
#define SHORT_LIFE_SECONDS 0.25
/* Of a kind's places, only so many are lent, which bounds the number of waits. */
#define MOST_LENT_PLACES 8U
/* A smaller one may be that of a thread which only has their name. */
#define LEAST_LENT_SHARE 0.05

/* All threads that are alike. */
typedef struct {
    double ready, waiting;
    GArray *waits; /* Wait, one for each stack and reason */
} Kind;

static void kind_free(gpointer data)
{
    Kind *kind = data;
    g_array_unref(kind->waits);
    g_free(kind);
}

static GHashTable *kinds_new(void)
{
    return g_hash_table_new_full(NULL, NULL, NULL, kind_free);
}

static double waiting_of(const WallSums sums)
{
    return sums[WALL_WAITING] + sums[WALL_WAITING_AT];
}

static Kind *kind_of(GHashTable *kinds, const Analysis *analysis, uint32_t index,
                     const WallSums sums)
{
    const Thread *thread = &g_array_index(analysis->threads, Thread, index);
    double life = sums[WALL_RUNNING] + sums[WALL_READY] + waiting_of(sums) + sums[WALL_UNSEEN];
    gpointer key = GSIZE_TO_POINTER(
        hash_mix(g_str_hash(thread->name ?: ""), life < SHORT_LIFE_SECONDS || thread->tid == 0));
    Kind *kind = g_hash_table_lookup(kinds, key);
    if (!kind) {
        g_hash_table_insert(kinds, key, kind = g_new0(Kind, 1));
        kind->waits = g_array_new(FALSE, FALSE, sizeof(Wait));
    }
    return kind;
}

/* Where the kernel takes no samples, it is given the part that it has in all of the run. */
static double cpu_seconds(const Analysis *analysis, uint32_t thread)
{
    const ProfileInfo *info = &analysis->info;
    double sampled = analysis->by_thread[thread].cost.cycles * analysis->seconds_per_cycle;
    return info->user_only && info->clock_user_ns
               ? sampled * fmax((double)info->clock_ns / (double)info->clock_user_ns, 1)
               : sampled;
}

/* Of its time off the CPU. NAN if nothing tells. */
static double waiting_part(const WallSums own, const Kind *kind)
{
    if (own[WALL_READY] + waiting_of(own) > 0)
        return waiting_of(own) / (own[WALL_READY] + waiting_of(own));
    return own[WALL_GLIMPSE] > 0 ? 1 : kind->waiting / (kind->ready + kind->waiting);
}

UnseenParts *unseen_split(const Analysis *analysis, const WallSums *seen)
{
    guint count = analysis->threads->len;
    g_autoptr(GHashTable) kinds = kinds_new();
    for (uint32_t i = 0; i < count; i++) {
        Kind *kind = kind_of(kinds, analysis, i, seen[i]);
        kind->ready += seen[i][WALL_READY];
        kind->waiting += waiting_of(seen[i]);
    }
    UnseenParts *parts = g_new0(UnseenParts, count);
    for (uint32_t i = 0; i < count; i++) {
        if (seen[i][WALL_UNSEEN] <= 0)
            continue;
        double ran = fmax(cpu_seconds(analysis, i) - seen[i][WALL_RUNNING], 0);
        double running = fmin(ran / seen[i][WALL_UNSEEN], 1);
        double waiting = waiting_part(seen[i], kind_of(kinds, analysis, i, seen[i]));
        parts[i] = isnan(waiting) ? (UnseenParts){.running = running}
                                  : (UnseenParts){running, (1 - running) * (1 - waiting),
                                                  (1 - running) * waiting};
    }
    return parts;
}

static void lend(Kind *kind, const Wait *wait)
{
    Wait *all = (Wait *)kind->waits->data, *least = all;
    for (Wait *known = all; known < all + kind->waits->len; known++) {
        if (known->stack == wait->stack && known->reason == wait->reason) {
            known->seconds += wait->seconds;
            return;
        }
        least = known->seconds < least->seconds ? known : least;
    }
    Wait lent = {.stack = wait->stack, .reason = wait->reason, .seconds = wait->seconds};
    if (kind->waits->len < MOST_LENT_PLACES)
        g_array_append_val(kind->waits, lent);
    else if (lent.seconds > least->seconds)
        *least = lent;
}

static double lent_seconds(const Kind *kind)
{
    double all = 0;
    for (guint i = 0; i < kind->waits->len; i++)
        all += g_array_index(kind->waits, Wait, i).seconds;
    return all;
}

static void drop_small_places(G_GNUC_UNUSED gpointer key, gpointer data,
                              G_GNUC_UNUSED gpointer unused)
{
    Kind *kind = data;
    double least = LEAST_LENT_SHARE * lent_seconds(kind);
    for (guint i = kind->waits->len; i-- > 0;)
        if (g_array_index(kind->waits, Wait, i).seconds < least)
            g_array_remove_index(kind->waits, i);
}

static void borrow(const Kind *kind, uint32_t thread, double seconds, GArray *waits)
{
    double all = lent_seconds(kind);
    if (all <= 0)
        g_array_append_vals(waits, &(Wait){thread, .seconds = seconds}, 1);
    for (guint i = 0; all > 0 && i < kind->waits->len; i++) {
        Wait wait = g_array_index(kind->waits, Wait, i);
        wait.thread = thread;
        wait.seconds *= seconds / all;
        wait.sampled = true;
        g_array_append_val(waits, wait);
    }
}

void unseen_add_waits(const Analysis *analysis, const WallSums *sums, GArray *waits)
{
    g_autoptr(GHashTable) kinds = kinds_new();
    for (guint i = 0; i < waits->len; i++) {
        const Wait *wait = &g_array_index(waits, Wait, i);
        /* A wait that was seen to last says nothing of those that no look found. */
        if (wait->sampled)
            lend(kind_of(kinds, analysis, wait->thread, sums[wait->thread]), wait);
    }
    g_hash_table_foreach(kinds, drop_small_places, NULL);
    for (uint32_t i = 0; i < analysis->threads->len; i++)
        if (sums[i][WALL_WAITING] > 0 && sums[i][WALL_GLIMPSE] == 0)
            borrow(kind_of(kinds, analysis, i, sums[i]), i, sums[i][WALL_WAITING], waits);
}
