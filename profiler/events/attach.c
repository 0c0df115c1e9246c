#include "profiler/events/attach.h"

#include "base/descriptor.h"
#include "base/error.h"
#include "profiler/events/loads.h"
#include "profiler/events/refusal.h"
#include "profiler/host/cgroup.h"
#include "profiler/host/process/lineage.h"
#include "profiler/host/process/process.h"
#include "profiler/host/system_files.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

/* A target that keeps starting threads never settles, but by then their parents are covered. */
#define MAX_SCANS 6
/* With more, few threads are busy enough for bursts, and the further events would slow the attach.
 */
#define MOST_THREADS_FOR_BURSTS 256

struct Attach {
    Probes *probes;
    const Target *target;
    bool by_thread;
    GHashTable *seen; /* the threads that have probes, their own or inherited */
    GArray *others;   /* pid_t */
    unsigned refused;
    uint64_t files; /* that the events are expected to need */
    Lineage *only;  /* where whole CPUs stand in for the target's threads; otherwise NULL */
    Lineage *own;   /* where we may be among the target's processes; otherwise NULL */
};

static bool only_some_threads(const Attach *attach)
{
    return attach->target->tids && attach->target->tids->len > 0;
}

static bool is_sampled(const Attach *attach, pid_t tid)
{
    if (!only_some_threads(attach))
        return true;
    for (guint i = 0; i < attach->target->tids->len; i++)
        if (g_array_index(attach->target->tids, pid_t, i) == tid)
            return true;
    return false;
}

/* Returns 0 or an errno, as do the other functions that open something. */
static int open_thread(const Attach *attach, pid_t tid)
{
    Probes *probes = attach->probes;
    ProbeSubject thread = {SUBJECT_THREAD, tid, .inherit = true,
                           .no_children = attach->target->no_children,
                           .from_exec = attach->target->launched};
    if (!only_some_threads(attach))
        return probes_open(probes, &thread);
    int cause = probes_open_core(probes, &probes->watch, &thread);
    thread.inherit = false;
    return !cause && is_sampled(attach, tid) ? probes_open(probes, &thread) : cause;
}

/* Scans until no thread is new, since one born of a thread not yet covered inherits nothing. */
static int open_process(const Attach *attach, pid_t pid)
{
    bool alive = false, found = true;
    for (int scan = 0; scan < MAX_SCANS && found; scan++) {
        g_autoptr(GPtrArray) names = system_list("proc/%d/task", pid);
        found = false;
        for (guint i = 0; i < names->len; i++) {
            pid_t tid = (pid_t)strtol(names->pdata[i], NULL, 10);
            if (!g_hash_table_add(attach->seen, GINT_TO_POINTER(tid)))
                continue;
            int cause = open_thread(attach, tid);
            if (cause && cause != ESRCH)
                return cause;
            found = true;
            alive |= !cause;
            attach->probes->may_overlap |= scan > 0;
        }
    }
    return alive ? 0 : ESRCH;
}

static uint64_t files_needed(const Attach *attach, uint64_t subjects)
{
    const Plan *plan = attach->probes->plan;
    uint64_t each = plan_files_per_thread(plan), rings = plan->cpus->len;
    if (only_some_threads(attach))
        return rings + subjects * plan->cpus->len + attach->target->tids->len * each;
    return rings + subjects * each;
}

static uint64_t count_threads(const GArray *pids)
{
    uint64_t threads = 0;
    for (guint i = 0; i < pids->len; i++) {
        g_autoptr(GPtrArray) names = system_list("proc/%d/task", g_array_index(pids, pid_t, i));
        threads += names->len;
    }
    return threads;
}

/* Gives up optional channels, the least useful first, until the rest fit the limit. */
static bool fit_file_limit(Attach *attach, uint64_t subjects, GError **error)
{
    uint64_t room = files_for_events();
    Plan *plan = attach->probes->plan;
    if (!plan->options.counters && !plan->options.steady && !plan->whole_cpus &&
        subjects <= MOST_THREADS_FOR_BURSTS &&
        BURST_CHANNELS * files_needed(attach, subjects) <= MIN(room, ATTACH_MOST_THREAD_EVENTS))
        plan_add_bursts(plan);
    uint64_t wanted = attach->files = files_needed(attach, subjects);
    for (uint32_t i = PLAN_MAX_CHANNELS; attach->files > room && i-- > CHANNEL_OPTIONAL;) {
        for (CorePlan *core = plan->cores; core < plan->cores + plan->core_count; core++)
            if (i < core->channel_count && !core->channels[i].unavailable)
                core->channels[i].unavailable =
                    g_strdup_printf("all events need %" PRIu64 " open files, more than ulimit -Hn",
                                    wanted + SPARE_FILES);
        attach->files = files_needed(attach, subjects);
    }
    for (CorePlan *core = plan->cores; core < plan->cores + plan->core_count; core++)
        loads_drop_lone_companion(core);
    return attach->files <= room || refuse_files(attach->files, error);
}

static bool open_target(Attach *attach, GError **error)
{
    const GArray *pids = attach->target->pids;
    guint ended = 0;
    for (guint i = 0; i < pids->len; i++) {
        pid_t pid = g_array_index(pids, pid_t, i);
        int cause = open_process(attach, pid);
        if (cause == EMFILE)
            return refuse_files(attach->files, error);
        if (cause == EINVAL && attach->target->no_children)
            return fail(error, "--no-children needs Linux 5.13 or later");
        if (cause && (cause != ESRCH || ++ended == pids->len))
            return refuse_process(pid, cause, error);
    }
    return true;
}

static GArray *list_others(const Attach *attach)
{
    const Target *target = attach->target;
    if (target->cgroup)
        return cgroup_processes(target->cgroup);
    if (target->launched || target->no_children || only_some_threads(attach))
        return g_array_new(FALSE, FALSE, sizeof(pid_t));
    return process_descendants(target->pids);
}

static bool has_seen(const Attach *attach, pid_t pid)
{
    return g_hash_table_contains(attach->seen, GINT_TO_POINTER(pid));
}

/* Opens those that are new. One that has ended, or is not ours to sample, stops nothing. */
static bool open_processes(Attach *attach, const GArray *pids, GError **error)
{
    for (guint i = 0; i < pids->len; i++) {
        pid_t pid = g_array_index(pids, pid_t, i);
        if (attach->own && lineage_has(attach->own, pid))
            g_hash_table_add(attach->seen, GINT_TO_POINTER(pid));
        if (has_seen(attach, pid))
            continue;
        int cause = open_process(attach, pid);
        if (cause == EMFILE)
            return refuse_files(attach->files, error);
        if (!cause)
            g_array_append_val(attach->others, pid);
        attach->refused += cause && cause != ESRCH;
    }
    return true;
}

/* Scans again for the same reason as open_process(). `listed` is from before any event was open. */
static bool open_others(Attach *attach, const GArray *listed, GError **error)
{
    if (!open_processes(attach, listed, error))
        return false;
    for (int scan = 1; scan < MAX_SCANS; scan++) {
        guint known = attach->others->len;
        g_autoptr(GArray) pids = list_others(attach);
        if (!open_processes(attach, pids, error))
            return false;
        if (attach->others->len == known)
            break;
        attach->probes->may_overlap = true;
    }
    if (attach->target->cgroup && attach->refused && !attach->others->len)
        return fail(error,
                    "cannot attach to the cgroup %s: this user may sample none of its "
                    "processes\nrun as root",
                    attach->target->cgroup);
    return true;
}

static int try_subject(const Attach *attach, const ProbeSubject *subject)
{
    const Plan *plan = attach->probes->plan;
    const Kernel *kernel = plan->kernel;
    struct perf_event_attr attr = plan_attr(plan, PERF_TYPE_SOFTWARE, PERF_COUNT_SW_DUMMY);
    attr.disabled = true;
    int cpu = g_array_index(plan->cpus, int, 0);
    AUTO_CLOSE int fd = subject->kind == SUBJECT_CGROUP
                            ? kernel->open_in_cgroup(kernel, &attr, subject->id, cpu, -1)
                            : kernel->open(kernel, &attr, -1, cpu, -1);
    return fd < 0 ? errno : 0;
}

/* For a subject whose events belong to the CPUs, and so serve any number of threads. */
static bool open_on_cpus(Attach *attach, const ProbeSubject *subject, GError **error)
{
    const Target *target = attach->target;
    if (subject->kind == SUBJECT_ALL)
        plan_cover_whole_cpus(attach->probes->plan);
    if (!fit_file_limit(attach, 1, error))
        return false;
    int cause = probes_open(attach->probes, subject);
    if (cause)
        return cause == EMFILE ? refuse_files(attach->files, error)
                               : refuse_everything(cause, error);
    g_array_unref(attach->others);
    attach->others = list_others(attach);
    if (!target_is_open_ended(target)) {
        attach->only = lineage_new(!target->no_children);
        lineage_add(attach->only, target->pids);
    }
    return true;
}

static bool open_subjects(Attach *attach, GError **error)
{
    const Target *target = attach->target;
    ProbeSubject all = {.kind = SUBJECT_ALL};
    if (target->everything)
        return open_on_cpus(attach, &all, error);
    /* The kernel refuses a group of version 1 that is not perf_event's, and any without root. */
    AUTO_CLOSE int folder = target->cgroup ? open(target->cgroup, O_RDONLY | O_CLOEXEC) : -1;
    ProbeSubject group = {SUBJECT_CGROUP, .id = folder};
    if (folder >= 0 && try_subject(attach, &group) == 0)
        return open_on_cpus(attach, &group, error);

    g_autoptr(GArray) others = list_others(attach);
    uint64_t threads = count_threads(target->pids) + count_threads(others);
    if (files_needed(attach, threads) > ATTACH_MOST_THREAD_EVENTS && !only_some_threads(attach) &&
        !target->cgroup && try_subject(attach, &all) == 0)
        return open_on_cpus(attach, &all, error);
    attach->by_thread = true;
    return fit_file_limit(attach, threads, error) && open_target(attach, error) &&
           open_others(attach, others, error);
}

/* With the sandbox of replay, but not with a command that we have launched. */
static Lineage *own_lineage(const Target *target)
{
    pid_t self = getpid();
    g_autoptr(GArray) roots = g_array_append_val(g_array_new(FALSE, FALSE, sizeof self), self);
    Lineage *own = lineage_new(true);
    lineage_add(own, roots);
    if (target->launched)
        lineage_remove(own, g_array_index(target->pids, pid_t, 0));
    return own;
}

Attach *attach_new(Probes *probes, const Target *target, GError **error)
{
    struct rlimit limit = {0};
    getrlimit(RLIMIT_NOFILE, &limit);
    limit.rlim_cur = limit.rlim_max;
    setrlimit(RLIMIT_NOFILE, &limit);

    Attach *attach = g_new(Attach, 1);
    *attach = (Attach){probes, target, .seen = g_hash_table_new(NULL, NULL),
                       .others = g_array_new(FALSE, FALSE, sizeof(pid_t)),
                       .own = target_is_open_ended(target) ? own_lineage(target) : NULL};
    if (open_subjects(attach, error))
        return attach;
    attach_free(attach);
    return NULL;
}

void attach_free(Attach *attach)
{
    if (!attach)
        return;
    lineage_free(attach->only);
    lineage_free(attach->own);
    g_array_unref(attach->others);
    g_hash_table_unref(attach->seen);
    g_free(attach);
}

const GArray *attach_other_processes(const Attach *attach)
{
    return attach->others;
}

unsigned attach_refusals(const Attach *attach)
{
    return attach->refused;
}

static bool seeks_newcomers(const Attach *attach)
{
    return attach->by_thread && attach->target->cgroup;
}

bool attach_wants(Attach *attach, const Record *record)
{
    if (record->kind == RECORD_FORK && attach->only)
        lineage_note_fork(attach->only, record->pid, record->task.parent_pid);
    if (record->kind == RECORD_FORK && attach->own)
        lineage_note_fork(attach->own, record->pid, record->task.parent_pid);
    if (record->kind == RECORD_FORK && seeks_newcomers(attach))
        g_hash_table_add(attach->seen, GINT_TO_POINTER(record->tid));
    /* 0 is the idle thread, or a process outside our namespace. */
    return attach->only
               ? lineage_has(attach->only, record->pid)
               : !attach->own || (record->pid > 0 && !lineage_has(attach->own, record->pid));
}

bool attach_add_newcomers(Attach *attach)
{
    if (!seeks_newcomers(attach))
        return false;
    Probes *probes = attach->probes;
    guint known = probes->all->len;
    g_autoptr(GArray) pids = list_others(attach);
    guint first_new = 0;
    while (first_new < pids->len && has_seen(attach, g_array_index(pids, pid_t, first_new)))
        first_new++;
    if (first_new == pids->len)
        return false;
    /* Replay's sandbox shares our group, and no record tells of its start. */
    lineage_free(attach->own);
    attach->own = own_lineage(attach->target);
    open_processes(attach, pids, NULL);
    /* The record of a child's birth may still be on its way. */
    probes->may_overlap |= probes->all->len > known;
    return probes->all->len > known;
}
