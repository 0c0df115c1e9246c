/* A profile's measurements: counts in time buckets, replay's windows and data accesses. */
#include "profiler/model/profile_index.h"

static guint count_hash(gconstpointer key)
{
    const Count *count = key;
    return hash_pair((uint64_t)count->stack << 32 | count->site,
                     (uint64_t)count->entry << 40 ^ (uint64_t)count->thread << 16 ^ count->event);
}

static gboolean count_equal(gconstpointer left, gconstpointer right)
{
    const Count *a = left, *b = right;
    return a->site == b->site && a->stack == b->stack && a->thread == b->thread &&
           a->event == b->event && a->exact == b->exact && a->entry == b->entry &&
           a->entry_cause == b->entry_cause;
}

void profile_init_buckets(Profile *profile)
{
    profile->bucket_ns = PROFILE_FIRST_BUCKET_NS;
    for (size_t i = 0; i < PROFILE_BUCKETS; i++) {
        profile->buckets[i].counts = g_hash_table_new_full(count_hash, count_equal, g_free, NULL);
        profile->buckets[i].wall_times = wall_time_set_new();
    }
}

static void touch(Profile *profile, Bucket *bucket)
{
    bucket->revision = ++profile->index->last_revision;
}

static void touch_all(Profile *profile)
{
    for (Bucket *bucket = profile->buckets; bucket < profile->buckets + PROFILE_BUCKETS; bucket++)
        bucket->wall_revision = bucket->revision = ++profile->index->last_revision;
}

static void bucket_clear(Bucket *bucket)
{
    g_hash_table_remove_all(bucket->counts);
    g_hash_table_remove_all(bucket->wall_times);
}

static void bucket_add(Bucket *bucket, const Count *count)
{
    Count *known = g_hash_table_lookup(bucket->counts, count);
    if (known) {
        known->samples += count->samples;
        known->weight += count->weight;
        known->stack_ns += count->stack_ns;
    } else {
        g_hash_table_add(bucket->counts, g_memdup2(count, sizeof *count));
    }
}

static void bucket_move(Bucket *to, Bucket *from)
{
    GHashTableIter position;
    g_hash_table_iter_init(&position, from->counts);
    for (gpointer count; g_hash_table_iter_next(&position, &count, NULL);)
        bucket_add(to, count);
    g_hash_table_iter_init(&position, from->wall_times);
    for (gpointer time; g_hash_table_iter_next(&position, &time, NULL);)
        wall_time_set_add(to->wall_times, time);
    bucket_clear(from);
}

static void double_bucket_width(Profile *profile)
{
    for (size_t i = 1; i < PROFILE_BUCKETS; i++)
        bucket_move(&profile->buckets[i / 2], &profile->buckets[i]);
    touch_all(profile);
    profile->bucket_ns *= 2;
}

void profile_widen_buckets(Profile *profile, uint64_t bucket_ns)
{
    while (profile->bucket_ns < bucket_ns && profile->bucket_ns <= UINT64_MAX / PROFILE_BUCKETS)
        double_bucket_width(profile);
}

void profile_add_count(Profile *profile, uint64_t time_ns, const Count *count)
{
    profile_widen_buckets(profile, time_ns / PROFILE_BUCKETS + 1);
    Bucket *bucket = &profile->buckets[time_ns / profile->bucket_ns];
    bucket_add(bucket, count);
    touch(profile, bucket);

    Event *event = profile_event_at(profile, count->event);
    event->samples += count->samples;
    event->total += count->weight;
    profile_site_at(profile, count->site)->samples += count->samples;
    if (count->entry)
        profile_site_at(profile, count->entry - 1)->enters_kernel = true;
}

void profile_reweigh_counts(Profile *profile,
                            double (*factor)(const void *context, const Count *count),
                            const void *context)
{
    for (CountIter i = profile_counts(profile); count_next(&i);) {
        Count *count = (Count *)i.count;
        double by = factor(context, count);
        if (by == 1)
            continue;
        uint64_t weight = (uint64_t)((double)count->weight * by);
        profile_event_at(profile, count->event)->total += weight - count->weight;
        count->weight = weight;
        touch(profile, &profile->buckets[i.bucket]);
    }
}

CountIter profile_counts(const Profile *profile)
{
    CountIter iter = {.profile = profile};
    g_hash_table_iter_init(&iter.position, profile->buckets[0].counts);
    return iter;
}

bool count_next(CountIter *iter)
{
    gpointer count;
    while (!g_hash_table_iter_next(&iter->position, &count, NULL)) {
        if (++iter->bucket == PROFILE_BUCKETS)
            return false;
        g_hash_table_iter_init(&iter->position, iter->profile->buckets[iter->bucket].counts);
    }
    iter->count = count;
    return true;
}

/* The window that tells least: the soonest after another of its thread, or else the oldest. */
static guint most_redundant_window(const GPtrArray *windows)
{
    guint choice = 0;
    uint64_t smallest_gap = UINT64_MAX;
    for (guint i = 0; i < windows->len; i++) {
        const Window *window = windows->pdata[i];
        for (guint j = 0; j < i; j++) {
            const Window *other = windows->pdata[j];
            uint64_t gap =
                MAX(window->start_ns, other->start_ns) - MIN(window->start_ns, other->start_ns);
            if (other->thread == window->thread && gap < smallest_gap) {
                smallest_gap = gap;
                choice = i;
            }
        }
    }
    return choice;
}

void profile_add_window(Profile *profile, Window *window)
{
    if (profile->windows->len >= PROFILE_MAX_WINDOWS)
        g_ptr_array_remove_index(profile->windows, most_redundant_window(profile->windows));
    window->serial = ++profile->index->last_serial;
    g_ptr_array_add(profile->windows, window);
}

void profile_remove_window(Profile *profile, guint index)
{
    g_ptr_array_remove_index(profile->windows, index);
}

Access *profile_access(Profile *profile, uint32_t site)
{
    Access *access = g_hash_table_lookup(profile->accesses, GUINT_TO_POINTER(site));
    if (!access) {
        access = g_new0(Access, 1);
        access->site = site;
        g_hash_table_insert(profile->accesses, GUINT_TO_POINTER(site), access);
    }
    return access;
}

static void add_hindrance(Hindrance *sum, const Hindrance *more)
{
    if (more->throttled_periods)
        sum->quota_cpus = more->quota_cpus;
    sum->periods += more->periods;
    sum->throttled_periods += more->throttled_periods;
    sum->wanted_ticks += more->wanted_ticks;
    sum->stolen_ticks += more->stolen_ticks;
}

void profile_add_costs(Profile *profile, const ProfileInfo *info)
{
    ProfileInfo *sum = &profile->info;
    sum->lost += info->lost;
    sum->throttled += info->throttled;
    sum->pause_max_ns = MAX(sum->pause_max_ns, info->pause_max_ns);
    sum->pause_total_ns += info->pause_total_ns;
    sum->pauses += info->pauses;
    sum->pauses_over_1ms += info->pauses_over_1ms;
    sum->pause_overruns += info->pause_overruns;
    sum->pause_share = MAX(sum->pause_share, info->pause_share);
    sum->own_cpu_ns += info->own_cpu_ns;
    sum->windows_tried += info->windows_tried;
    sum->replayed_ns += info->replayed_ns;
    sum->replay_cpu_ns += info->replay_cpu_ns;
    add_hindrance(&sum->hindrance, &info->hindrance);
}

void profile_set_clock(Profile *profile, double ghz, double sample_cost_ns)
{
    profile->info.ghz = ghz;
    profile->info.sample_cost_ns = sample_cost_ns;
}

static void clear_totals(ProfileInfo *info)
{
    info->started = g_get_real_time() / G_USEC_PER_SEC;
    info->wall_ns = info->cpu_ns = info->own_cpu_ns = 0;
    info->clock_ns = info->clock_user_ns = 0;
    info->lost = info->throttled = 0;
    info->pause_max_ns = info->pause_total_ns = 0;
    info->pauses = info->pauses_over_1ms = info->pause_overruns = 0;
    info->pause_share = 0;
    info->windows_tried = info->replayed_ns = info->replay_cpu_ns = 0;
    info->hindrance = (Hindrance){0};
}

void profile_clear(Profile *profile, uint64_t origin_ns)
{
    for (size_t i = 0; i < PROFILE_BUCKETS; i++)
        bucket_clear(&profile->buckets[i]);
    touch_all(profile);
    for (guint i = 0; i < profile->events->len; i++)
        profile_event_at(profile, i)->samples = profile_event_at(profile, i)->total = 0;
    for (guint i = 0; i < profile->sites->len; i++)
        profile_site_at(profile, i)->samples = 0;
    g_ptr_array_set_size(profile->windows, 0);
    g_array_set_size(profile->warm_blocks, 0);
    g_hash_table_remove_all(profile->accesses);
    profile->bucket_ns = PROFILE_FIRST_BUCKET_NS;
    profile->origin_ns = origin_ns;
    clear_totals(&profile->info);
}
