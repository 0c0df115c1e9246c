#include "profiler/events/refusal.h"

#include "base/error.h"
#include "profiler/host/system_files.h"

#include <errno.h>
#include <inttypes.h>
#include <linux/seccomp.h>
#include <sys/resource.h>

/* The highest level at which users may profile their own processes. */
#define PARANOID_USER_ONLY 2

int paranoid_level(void)
{
    return (int)system_number(PARANOID_USER_ONLY, "proc/sys/kernel/perf_event_paranoid");
}

uint64_t files_for_events(void)
{
    struct rlimit limit = {0};
    getrlimit(RLIMIT_NOFILE, &limit);
    return limit.rlim_max - MIN(SPARE_FILES, limit.rlim_max / 2);
}

bool refuse_events(int cause, GError **error)
{
    g_autofree char *status = system_text("proc/self/status");
    bool filtered = system_field(status, "Seccomp", 0) == SECCOMP_MODE_FILTER;
    bool root = system_field(status, "Uid", -1) == 0;
    int paranoid = paranoid_level();
    /* The paranoid check answers EACCES, and the filters of container runtimes do not. */
    if (cause == EACCES && paranoid > PARANOID_USER_ONLY)
        return fail(error,
                    "cannot sample: kernel.perf_event_paranoid is %d\n"
                    "%s sudo sysctl kernel.perf_event_paranoid=2",
                    paranoid,
                    root ? "give the container --cap-add SYS_ADMIN, or on its host:"
                         : "run as root, or:");
    if (filtered && (cause == EPERM || cause == EACCES || cause == ENOSYS))
        return fail(error,
                    "cannot sample: a seccomp filter forbids perf_event_open\n"
                    "in a container, allow it with: docker run --cap-add %s ...\n"
                    "or run ipcprof on the host, with the PID that the process has there",
                    paranoid > PARANOID_USER_ONLY ? "SYS_ADMIN" : "PERFMON");
    if (cause == EPERM || cause == EACCES)
        return fail(error,
                    "cannot sample: a security module such as SELinux forbids perf_event_open\n"
                    "run as root, or find the rule with: sudo dmesg | grep -i denied");
    if (cause == ENOSYS || cause == ENODEV || cause == ENOENT)
        return fail(error, "cannot sample: this kernel has no perf_event_open\n"
                           "it needs Linux with CONFIG_PERF_EVENTS, outside sandboxes like gVisor");
    if (cause == EMFILE)
        return refuse_files(1, error);
    return fail(error, "cannot sample: perf_event_open: %s", g_strerror(cause));
}

bool refuse_process(pid_t pid, int cause, GError **error)
{
    if (cause == ESRCH)
        return fail(error, "cannot attach to %d: it has already ended", pid);
    if (cause != EACCES && cause != EPERM)
        return fail(error, "cannot attach to %d: perf_event_open: %s", pid, g_strerror(cause));

    g_autofree char *ours = system_text("proc/self/status");
    g_autofree char *theirs = system_text("proc/%d/status", pid);
    int64_t user = system_field(ours, "Uid", -1), owner = system_field(theirs, "Uid", user);
    g_autofree char *why =
        owner != user ? g_strdup_printf("it belongs to another user (uid %" PRId64 ")", owner)
                      : g_strdup("it has privileges or groups that ipcprof lacks, or has made "
                                 "itself undumpable");
    if (user == 0)
        return fail(error,
                    "cannot attach to %d: %s\nroot lacks CAP_SYS_PTRACE here; in a container: "
                    "docker run --cap-add SYS_PTRACE ...",
                    pid, why);
    return fail(error, "cannot attach to %d: %s\nrun as root: sudo ipcprof -p %d", pid, why, pid);
}

bool refuse_everything(int cause, GError **error)
{
    if (cause != EACCES && cause != EPERM)
        return fail(error, "cannot sample all processes: perf_event_open: %s", g_strerror(cause));
    return fail(error,
                "cannot sample all processes: that needs root or CAP_PERFMON while "
                "kernel.perf_event_paranoid is %d\n"
                "run as root, or name a process of your own with -p",
                paranoid_level());
}

bool refuse_files(uint64_t needed, GError **error)
{
    struct rlimit limit = {0};
    getrlimit(RLIMIT_NOFILE, &limit);
    uint64_t enough = MAX(needed + SPARE_FILES, (uint64_t)limit.rlim_max) * 2;
    return fail(error,
                "cannot sample: the target's threads need %" PRIu64 " open files, and the hard "
                "limit (ulimit -Hn) is %" PRIu64 "\n"
                "run as root, or raise it with: sudo prlimit --nofile=%" PRIu64 " --pid $$",
                needed + SPARE_FILES, (uint64_t)limit.rlim_max, enough);
}

bool refuse_locked_memory(uint64_t needed, GError **error)
{
    struct rlimit limit = {0};
    getrlimit(RLIMIT_MEMLOCK, &limit);
    return fail(error,
                "cannot sample: no locked memory is left for %" PRIu64 " KiB of rings: ulimit -l "
                "is %" PRIu64 " KiB, and all of a user's profilers share "
                "kernel.perf_event_mlock_kb, %" PRId64 " KiB per CPU\n"
                "end other profilers, or: sudo prlimit --memlock=unlimited --pid $$",
                needed / 1024, (uint64_t)limit.rlim_cur / 1024,
                system_number(0, "proc/sys/kernel/perf_event_mlock_kb"));
}

char *refusal_of_event(int cause)
{
    if (cause == ENOENT)
        return g_strdup("this CPU has no such event");
    if (cause == EOPNOTSUPP)
        return g_strdup("the PMU can count it, but not sample it");
    return g_strdup_printf("the kernel refused it: %s", g_strerror(cause));
}
