/*
 * PTRACE_INTERRUPT would stop the thread inside system calls too, and cause short writes and
 * EINTRs. So a timer that fires only in user code sends it a signal that it ignores. A traced
 * thread stops even for those, and an untraced one never sees them. Go ignores none,
 * and gets one that it expects at any time.
 */
#include "profiler/replay/pause/pause.h"

#include "base/descriptor.h"
#include "base/error.h"
#include "profiler/host/process/maps.h"
#include "profiler/host/process/thread_entry.h"
#include "profiler/host/system_files.h"
#include "profiler/replay/pause/bystanders.h"
#include "profiler/replay/pause/pause_signal.h"
#include "profiler/replay/pause/tracer.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/perf_event.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <unistd.h>

#define TIMER_PERIOD_NS 200000

/* Taken before a pause begins, so that one tracer of ours does not take another for a debugger. */
G_LOCK_DEFINE_STATIC(turn);

PauseOutcome pause_foresee(pid_t pid, pid_t tid, GError **error)
{
    PauseSignal signal;
    G_LOCK(turn);
    PauseOutcome outcome = pause_signal_choose(pid, tid, false, &signal, error);
    G_UNLOCK(turn);
    return outcome == PAUSE_DONE && !bystanders_are_safe(pid, tid, error) ? PAUSE_REFUSED : outcome;
}

const PauseTrigger pause_user_timer = {
    .attr = {.size = sizeof(struct perf_event_attr),
             .type = PERF_TYPE_SOFTWARE,
             .config = PERF_COUNT_SW_TASK_CLOCK,
             .sample_period = TIMER_PERIOD_NS,
             .disabled = true,
             .exclude_kernel = true,
             .exclude_hv = true},
};

/* Returns a disabled event that will signal the thread when it overflows, or -1. */
static int open_trigger(PauseTrigger trigger, pid_t tid, int signal)
{
    /* As tracer_run() expects it. */
    trigger.attr.sample_type = PERF_SAMPLE_TIME;
    trigger.attr.use_clockid = true;
    trigger.attr.clockid = CLOCK_MONOTONIC;
    trigger.attr.wakeup_events = 1;
    AUTO_CLOSE int event =
        (int)syscall(SYS_perf_event_open, &trigger.attr, tid, -1, -1, PERF_FLAG_FD_CLOEXEC);
    struct f_owner_ex owner = {.type = F_OWNER_TID, .pid = tid};
    if (event < 0 ||
        (*trigger.filter && ioctl(event, PERF_EVENT_IOC_SET_FILTER, trigger.filter) != 0) ||
        fcntl(event, F_SETOWN_EX, &owner) != 0 || fcntl(event, F_SETSIG, signal) != 0 ||
        fcntl(event, F_SETFL, O_ASYNC) != 0)
        return -1;
    return steal_descriptor(&event);
}

static PauseOutcome refuse(pid_t pid, int cause, GError **error)
{
    if (pause_permitted(pid, error))
        fail(error, "it cannot be paused: %s", g_strerror(cause));
    return PAUSE_REFUSED;
}

static PauseOutcome pause_in_turn(const PauseRequest *request, PauseCost *cost, GError **error)
{
    PauseSignal signal;
    PauseOutcome outcome =
        pause_signal_choose(request->pid, request->tid, request->trigger, &signal, error);
    if (outcome != PAUSE_DONE)
        return outcome;
    Bystanders bystanders;
    if (!bystanders_find(request->pid, request->tid, &bystanders, error))
        return PAUSE_REFUSED;
    AUTO_CLOSE int timer = open_trigger(request->trigger ? *request->trigger : pause_user_timer,
                                        request->tid, signal.number);
    if (timer < 0 && (errno == ESRCH || errno == ENOENT))
        return PAUSE_MISSED;
    outcome = timer < 0 ? PAUSE_REFUSED : tracer_run(request, timer, signal, &bystanders, cost);
    return outcome == PAUSE_REFUSED ? refuse(request->pid, errno, error) : outcome;
}

PauseOutcome pause_thread(const PauseRequest *request, PauseCost *cost, GError **error)
{
    *cost = (PauseCost){0};
    /* The tracer inherits the mask. It shares our memory, and must run no handler. */
    sigset_t all, usual;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &usual);
    G_LOCK(turn);
    PauseOutcome outcome = pause_in_turn(request, cost, error);
    G_UNLOCK(turn);
    pthread_sigmask(SIG_SETMASK, &usual, NULL);
    return outcome;
}

/* 0 without Yama. */
static int yama_scope(void)
{
    return (int)system_number(0, "proc/sys/kernel/yama/ptrace_scope");
}

bool pause_needs_ancestor(void)
{
    return yama_scope() == 1;
}

static const char *remedy_for_refusal(void)
{
    if (yama_scope() == 3)
        return "kernel.yama.ptrace_scope is 3, which forbids all tracing until a reboot";
    if (geteuid() == 0)
        return "give ipcprof CAP_SYS_PTRACE (in Docker: --cap-add SYS_PTRACE)";
    if (pause_needs_ancestor())
        return "run as root, let ipcprof start the command, or: "
               "sudo sysctl kernel.yama.ptrace_scope=0";
    return "run as root";
}

bool pause_permitted(pid_t pid, GError **error)
{
    /* Nobody's tracee, so the kernel itself would say ESRCH. */
    if (ptrace(PTRACE_CONT, getpid(), NULL, NULL) != 0 && errno != ESRCH)
        return fail_as(error, ERROR_UNSUPPORTED,
                       "replay needs ptrace, which a seccomp filter forbids here\n"
                       "allow it (in Docker: --cap-add SYS_PTRACE)");
    /* Opening this takes the same leave as attaching. */
    AUTO_CLOSE int memory = thread_entry_open(pid, maps_live_thread(pid), "mem");
    if (memory >= 0 || (errno != EACCES && errno != EPERM))
        return true;
    return fail_as(error, ERROR_UNSUPPORTED, "replay may not trace process %d\n%s", pid,
                   remedy_for_refusal());
}
