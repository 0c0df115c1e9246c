#include "profiler/model/profile_index.h"

#include <fnmatch.h>

static const struct {
    const char *name;
    const char *calls[16]; /* patterns */
} reasons[WAIT_REASON_COUNT] = {
    [WAIT_OTHER] = {"other", {NULL}},
    [WAIT_LOCK] = {"lock",
                   {"*futex*", "*lll_lock_wait*", "*pthread_mutex_*", "*pthread_cond_*",
                    "*pthread_rwlock_*", "*sem_wait*", "*semop", "*semtimedop", "flock", "lockf*",
                    "fcntl*", "*setlk*", "locks_lock_*"}},
    [WAIT_DISK] = {"disk",
                   {"sync", "syncfs", "sync_file_range*", "fsync", "fdatasync", "msync",
                    "io_*getevents", "*folio_wait*", "*folio_lock*", "*wait_on_page*",
                    "*wait_on_buffer", "jbd2_*", "submit_bio_wait", "balance_dirty_pages*"}},
    [WAIT_NETWORK] = {"network",
                      {"recv*", "send", "sendto", "sendmsg", "sendmmsg", "accept*", "connect",
                       "sk_*wait*", "unix_stream_*", "inet_csk_*", "*skb_wait*"}},
    [WAIT_PIPE] = {"pipe", {"*pipe_read", "*pipe_write", "pipe_wait*", "wait_for_partner"}},
    [WAIT_CHILD] = {"child", {"wait4", "waitid", "waitpid", "do_wait", "vfork", "clone", "clone3"}},
    [WAIT_SLEEP] = {"sleep", {"*nanosleep*", "pause", "timerfd_read*"}},
    [WAIT_POLL] = {"poll",
                   {"*epoll_*wait*", "ep_poll", "poll", "ppoll", "*do_sys_poll", "poll_schedule*",
                    "select", "pselect*", "do_select", "io_uring_enter", "eventfd_read"}},
    [WAIT_CPU] = {"cpu", {NULL}},
};

const char *wait_reason_name(WaitReason reason)
{
    return reasons[reason].name;
}

WaitReason wait_reason_of_call(const char *name)
{
    for (WaitReason reason = 0; name && reason < WAIT_REASON_COUNT; reason++)
        for (const char *const *pattern = reasons[reason].calls; *pattern; pattern++)
            if (fnmatch(*pattern, name, 0) == 0)
                return reason;
    return WAIT_OTHER;
}

guint wall_time_hash(gconstpointer key)
{
    const WallTime *time = key;
    return hash_pair((uint64_t)time->stack << 32 | time->holder,
                     (uint64_t)time->thread << 16 | (uint64_t)time->kind << 8 | time->reason);
}

gboolean wall_time_equal(gconstpointer left, gconstpointer right)
{
    const WallTime *a = left, *b = right;
    return a->thread == b->thread && a->stack == b->stack && a->holder == b->holder &&
           a->kind == b->kind && a->reason == b->reason;
}

GHashTable *wall_time_set_new(void)
{
    return g_hash_table_new_full(wall_time_hash, wall_time_equal, g_free, NULL);
}

void wall_time_set_add(GHashTable *set, const WallTime *time)
{
    WallTime *known = g_hash_table_lookup(set, time);
    if (known) {
        known->ns += time->ns;
        known->looks += time->looks;
    } else {
        g_hash_table_add(set, g_memdup2(time, sizeof *time));
    }
}

void profile_add_wall_time(Profile *profile, uint64_t from_ns, uint64_t to_ns, const WallTime *time)
{
    profile_widen_buckets(profile, to_ns / PROFILE_BUCKETS + 1);
    uint64_t width = profile->bucket_ns, left_ns = time->ns;
    for (uint64_t index = from_ns / width; index <= to_ns / width; index++) {
        uint64_t inside_ns = (index + 1) * width - MAX(from_ns, index * width);
        bool is_last = index == to_ns / width;
        WallTime part = *time;
        part.ns = is_last ? left_ns
                          : MIN(left_ns, (uint64_t)((double)time->ns * (double)inside_ns /
                                                    (double)(to_ns - from_ns)));
        part.looks = is_last ? time->looks : 0;
        left_ns -= part.ns;
        if (!part.ns && !part.looks)
            continue;
        wall_time_set_add(profile->buckets[index].wall_times, &part);
        profile->buckets[index].wall_revision = ++profile->index->last_revision;
    }
}

WallTimeIter profile_wall_times(const Profile *profile)
{
    WallTimeIter iter = {.profile = profile};
    g_hash_table_iter_init(&iter.position, profile->buckets[0].wall_times);
    return iter;
}

bool wall_time_next(WallTimeIter *iter)
{
    gpointer time;
    while (!g_hash_table_iter_next(&iter->position, &time, NULL)) {
        if (++iter->bucket == PROFILE_BUCKETS)
            return false;
        g_hash_table_iter_init(&iter->position, iter->profile->buckets[iter->bucket].wall_times);
    }
    iter->time = time;
    return true;
}
