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

/* The threads that wait at one place. */
typedef struct {
    GHashTable *shares; /* a thread's number -> its part of that thread's time, for residents */
    bool is_pool;
    WallSplit mean;       /* of a pool's threads */
    double rival_seconds; /* the most CPU time that a thread outside the pool wanted */
} Place;

static void place_free(gpointer data)
{
    Place *place = data;
    g_hash_table_unref(place->shares);
    g_free(place);
}

static double wanted_seconds(const WallSplit *split)
{
    return split->user + split->kernel + split->ready;
}

static bool is_quiet(const WallSplit *split, const WallSplit *busiest)
{
    return wanted_seconds(split) < fmin(QUIET_SHARE * wall_split_seconds(split),
                                        QUIET_SHARE_OF_BUSIEST * wanted_seconds(busiest));
}

static guint hash_place(gconstpointer wait)
{
    return wait_place_hash(wait);
}

static gboolean is_same_place(gconstpointer left, gconstpointer right)
{
    return wait_same_place(left, right);
}

/* Returns a table from a Wait to its Place. */
static GHashTable *find_places(const Wall *wall)
{
    GHashTable *places = g_hash_table_new_full(hash_place, is_same_place, NULL, place_free);
    for (guint i = 0; i < wall->waits->len; i++) {
        Wait *wait = &g_array_index(wall->waits, Wait, i);
        Place *place = g_hash_table_lookup(places, wait);
        if (!place) {
            g_hash_table_insert(places, wait, place = g_new0(Place, 1));
            place->shares = g_hash_table_new_full(NULL, NULL, NULL, g_free);
        }
        double *share = g_hash_table_lookup(place->shares, GUINT_TO_POINTER(wait->thread));
        if (!share)
            g_hash_table_insert(place->shares, GUINT_TO_POINTER(wait->thread),
                                share = g_new0(double, 1));
        *share += wait->seconds / wall_split_seconds(&wall->by_thread[wait->thread]);
    }
    return places;
}

static gboolean is_visitor(G_GNUC_UNUSED gpointer thread, gpointer share,
                           G_GNUC_UNUSED gpointer unused)
{
    return !(*(double *)share >= POOL_SHARE);
}

static bool resides(const Place *place, uint32_t thread)
{
    return g_hash_table_contains(place->shares, GUINT_TO_POINTER(thread));
}

static void find_pool(Place *place, const Wall *wall, guint thread_count)
{
    g_hash_table_foreach_remove(place->shares, is_visitor, NULL);
    double size = g_hash_table_size(place->shares);
    place->is_pool = size >= POOL_THREADS;
    for (uint32_t thread = 0; place->is_pool && thread < thread_count; thread++) {
        const WallSplit *split = &wall->by_thread[thread];
        if (!resides(place, thread)) {
            place->rival_seconds = fmax(place->rival_seconds, wanted_seconds(split));
            continue;
        }
        place->mean.user += wanted_seconds(split) / size;
        place->mean.waiting += split->waiting / size;
    }
}

/* A pool's threads are judged together, so that chance does not split them. */
static bool is_idle(const Wait *wait, const Place *place, const Wall *wall,
                    const WallSplit *busiest)
{
    bool in_pool = place->is_pool && resides(place, wait->thread);
    bool quiet = is_quiet(in_pool ? &place->mean : &wall->by_thread[wait->thread], busiest);
    switch (wait->need) {
    case NEED_WORK:
        /* If every other thread does less, it is the pool that matters, and so does what it lacks.
         */
        return quiet || (place->is_pool && place->rival_seconds >= wanted_seconds(&place->mean));
    case NEED_PLAIN:
        return quiet && (place->is_pool ||
                         wanted_seconds(busiest) >= BUSY_SHARE * wall_split_seconds(busiest));
    default:
        return wait->need == NEED_NOTHING;
    }
}

void idle_mark(Wall *wall, guint thread_count)
{
    const WallSplit *busiest = wall->by_thread;
    for (const WallSplit *split = busiest; split < wall->by_thread + thread_count; split++)
        busiest = wanted_seconds(split) > wanted_seconds(busiest) ? split : busiest;
    g_autoptr(GHashTable) places = find_places(wall);
    GHashTableIter position;
    g_hash_table_iter_init(&position, places);
    for (gpointer place; g_hash_table_iter_next(&position, NULL, &place);)
        find_pool(place, wall, thread_count);
    for (guint i = 0; i < wall->waits->len; i++) {
        Wait *wait = &g_array_index(wall->waits, Wait, i);
        wait->idle = is_idle(wait, g_hash_table_lookup(places, wait), wall, busiest);
    }
}
