#include "reports/waits/idle.h"

#include <math.h>

/* A quiet thread wants a CPU for less than this part of its time, and of the busiest one's. */
#define QUIET_SHARE 0.01
#define QUIET_SHARE_OF_BUSIEST 0.1
/* In a program that runs for less of its time, the quiet thread may be the one that matters. */
#define BUSY_SHARE 0.05
/* A pool is this many threads that each spend so much of their time at one place. */
#define POOL_THREADS 3
#define POOL_SHARE 0.5

typedef struct {
    double seconds, share;
} Busiest;

static double wanted_seconds(const WallSplit *split)
{
    return split->user + split->kernel + split->ready;
}

static Busiest find_busiest(const Wall *wall, guint thread_count)
{
    Busiest busiest = {0};
    for (const WallSplit *split = wall->by_thread; split < wall->by_thread + thread_count; split++)
        if (wanted_seconds(split) > busiest.seconds)
            busiest =
                (Busiest){wanted_seconds(split), wanted_seconds(split) / wall_split_seconds(split)};
    return busiest;
}

static bool is_quiet(const WallSplit *split, Busiest busiest)
{
    return wanted_seconds(split) <
           fmin(QUIET_SHARE * wall_split_seconds(split), QUIET_SHARE_OF_BUSIEST * busiest.seconds);
}

static gpointer place_key(const Wait *wait)
{
    return wait->place.frame ? (gpointer)wait->place.frame : (gpointer)wait->place.function;
}

/* Returns, for each place, a table from a thread's number to its part of that thread's time. */
static GHashTable *find_stays(const Wall *wall)
{
    GHashTable *places =
        g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_hash_table_unref);
    for (guint i = 0; i < wall->waits->len; i++) {
        const Wait *wait = &g_array_index(wall->waits, Wait, i);
        GHashTable *threads = g_hash_table_lookup(places, place_key(wait));
        if (!threads)
            g_hash_table_insert(places, place_key(wait),
                                threads = g_hash_table_new_full(NULL, NULL, NULL, g_free));
        double *share = g_hash_table_lookup(threads, GUINT_TO_POINTER(wait->thread));
        if (!share)
            g_hash_table_insert(threads, GUINT_TO_POINTER(wait->thread), share = g_new0(double, 1));
        *share += wait->seconds / wall_split_seconds(&wall->by_thread[wait->thread]);
    }
    return places;
}

static gboolean is_visitor(G_GNUC_UNUSED gpointer thread, gpointer share,
                           G_GNUC_UNUSED gpointer unused)
{
    return !(*(double *)share >= POOL_SHARE);
}

static void keep_residents(G_GNUC_UNUSED gpointer place, gpointer threads,
                           G_GNUC_UNUSED gpointer unused)
{
    g_hash_table_foreach_remove(threads, is_visitor, NULL);
}

void idle_mark(Wall *wall, const Need *needs, guint thread_count)
{
    Busiest busiest = find_busiest(wall, thread_count);
    g_autoptr(GHashTable) residents = find_stays(wall);
    g_hash_table_foreach(residents, keep_residents, NULL);
    for (guint i = 0; i < wall->waits->len; i++) {
        Wait *wait = &g_array_index(wall->waits, Wait, i);
        bool quiet = is_quiet(&wall->by_thread[wait->thread], busiest);
        bool in_pool =
            g_hash_table_size(g_hash_table_lookup(residents, place_key(wait))) >= POOL_THREADS;
        wait->idle = needs[i] == NEED_THREADS || (needs[i] == NEED_WORK && (quiet || in_pool)) ||
                     (needs[i] == NEED_PLAIN && quiet && (in_pool || busiest.share >= BUSY_SHARE));
    }
}
