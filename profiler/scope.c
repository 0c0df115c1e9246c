#include "profiler/scope.h"

#include "profiler/host/process/lineage.h"
#include "profiler/host/process/process.h"

struct Scope {
    const Target *target;
    Profile *profile;
    Ingest *ingest;
    Watcher *watcher; /* NULL if the kernel cannot tell of waits */
    bool warned;
    GMutex lock;    /* of the next */
    Lineage *named; /* NULL if all that is sampled is named */
};

#define SCOPE_LOCK(scope) \
    g_autoptr(GMutexLocker) scope_locker G_GNUC_UNUSED = g_mutex_locker_new(&(scope)->lock)

static bool has_only_some_threads(const Scope *scope)
{
    return scope->target->tids->len > 0;
}

static void watch_named_threads(Scope *scope, pid_t pid)
{
    const GArray *tids = scope->target->tids;
    for (guint i = 0; i < tids->len; i++)
        if (process_of_thread(g_array_index(tids, pid_t, i)) == pid)
            watcher_add_thread(scope->watcher, pid, g_array_index(tids, pid_t, i), 0);
}

static bool attach(Scope *scope, pid_t pid, GError **error)
{
    bool attached = ingest_attach(scope->ingest, pid, error);
    if (scope->watcher && has_only_some_threads(scope))
        watch_named_threads(scope, pid);
    else if (scope->watcher)
        watcher_add_process(scope->watcher, pid);
    return attached;
}

static void note_watching(const Scope *scope)
{
    PROFILE_LOCK(scope->profile);
    scope->profile->info.watched = scope->watcher != NULL;
    if (!scope->watcher)
        profile_warn(scope->profile,
                     "waiting is not recorded: this kernel lacks CONFIG_SCHED_INFO");
}

Scope *scope_new(const Target *target, const GArray *others, Watcher *watcher, Profile *profile,
                 Ingest *ingest, GError **error)
{
    Scope *scope = g_new(Scope, 1);
    *scope = (Scope){target, profile, ingest, .watcher = watcher};
    g_mutex_init(&scope->lock);
    note_watching(scope);
    if (target->everything) {
        scope->named = lineage_new(!target->no_children);
        lineage_add(scope->named, target->pids);
    }
    for (guint i = 0; i < target->pids->len; i++) {
        if (!attach(scope, g_array_index(target->pids, pid_t, i), error)) {
            scope_free(scope);
            return NULL;
        }
    }
    /* One that has ended since is no reason to give up. */
    for (guint i = 0; i < others->len; i++)
        attach(scope, g_array_index(others, pid_t, i), NULL);
    return scope;
}

void scope_free(Scope *scope)
{
    watcher_free(scope->watcher);
    lineage_free(scope->named);
    g_mutex_clear(&scope->lock);
    g_free(scope);
}

void scope_name_process(Scope *scope, pid_t pid)
{
    g_autoptr(GArray) roots = g_array_append_val(g_array_new(FALSE, FALSE, sizeof pid), pid);
    SCOPE_LOCK(scope);
    if (scope->named)
        lineage_add(scope->named, roots);
}

bool scope_is_named(Scope *scope, pid_t pid)
{
    SCOPE_LOCK(scope);
    return !scope->named || lineage_has(scope->named, pid);
}

void scope_take_looks(Scope *scope, uint64_t until_ns)
{
    if (!scope->watcher)
        return;
    for (Look *look; (look = watcher_take(scope->watcher, until_ns)); g_free(look))
        ingest_look(scope->ingest, look);
    if (scope->warned || !watcher_was_refused(scope->watcher))
        return;
    scope->warned = true;
    PROFILE_LOCK(scope->profile);
    profile_warn(scope->profile, "waits have reasons but no lines, since this user may not trace "
                                 "the target; root may");
}

/* A cgroup or a machine gets processes of which no fork has told. */
static void meet_stranger(Scope *scope, const Record *record)
{
    pid_t pid = record->kind == RECORD_FORK ? record->task.parent_pid : record->pid;
    if (target_is_open_ended(scope->target) && pid > 0 && record->kind != RECORD_EXIT &&
        !ingest_knows_process(scope->ingest, pid))
        attach(scope, pid, NULL);
}

static void follow_fork(Scope *scope, const Record *record)
{
    const Target *target = scope->target;
    bool is_left_out = has_only_some_threads(scope) ||
                       (target->no_children && record->pid != record->task.parent_pid);
    if (scope->watcher && (!is_left_out || target_is_open_ended(target)))
        watcher_add_thread(scope->watcher, record->pid, record->tid, record->time);
    SCOPE_LOCK(scope);
    if (scope->named)
        lineage_note_fork(scope->named, record->pid, record->task.parent_pid);
}

void scope_take_record(Scope *scope, const Record *record)
{
    scope_take_looks(scope, record->time);
    meet_stranger(scope, record);
    ingest_record(scope->ingest, record);
    if (record->kind == RECORD_FORK)
        follow_fork(scope, record);
}

void scope_stop(Scope *scope)
{
    if (scope->watcher)
        watcher_stop(scope->watcher);
}
