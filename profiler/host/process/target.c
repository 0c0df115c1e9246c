#include "profiler/host/process/target.h"

#include "base/error.h"
#include "profiler/host/cgroup.h"
#include "profiler/host/process/process.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

/* How long a launched command gets to act on SIGTERM before we leave it to itself. */
#define TERMINATION_WAIT_MS 3000
#define SHELL_SIGNAL_BASE 128
#define EXIT_NEVER_RAN 127
#define MOST_EXAMPLES 8U

struct TargetState {
    GArray *pidfds; /* int, one for each of the pids */
    int channel;    /* to the launched child until it is released, otherwise -1 */
    char *program;
    bool reaped;
};

static Target *target_new(void)
{
    Target *target = g_new0(Target, 1);
    target->pids = g_array_new(FALSE, FALSE, sizeof(pid_t));
    target->tids = g_array_new(FALSE, FALSE, sizeof(pid_t));
    target->state = g_new0(struct TargetState, 1);
    target->state->pidfds = g_array_new(FALSE, FALSE, sizeof(int));
    target->state->channel = -1;
    return target;
}

static bool has_id(const GArray *ids, pid_t id)
{
    for (guint i = 0; i < ids->len; i++) {
        if (g_array_index(ids, pid_t, i) == id)
            return true;
    }
    return false;
}

static bool process_ended(const Target *target, guint index, int timeout_ms)
{
    struct pollfd end = {.fd = g_array_index(target->state->pidfds, int, index), .events = POLLIN};
    return TEMP_FAILURE_RETRY(poll(&end, 1, timeout_ms)) > 0;
}

/* A pidfd tells of the end of the whole process, and is safe from the reuse of its number. */
static bool add_process(Target *target, pid_t pid, GError **error)
{
    if (has_id(target->pids, pid))
        return true;
    int pidfd = (int)syscall(SYS_pidfd_open, pid, 0);
    if (pidfd < 0)
        return fail(error, "cannot attach to %d: %s", pid, g_strerror(errno));
    g_array_append_val(target->pids, pid);
    g_array_append_val(target->state->pidfds, pidfd);
    if (process_ended(target, target->pids->len - 1, 0))
        return fail(error, "cannot attach to %d: the process has already exited (a zombie)", pid);
    return true;
}

static bool add_named(Target *target, const char *word, bool is_thread, GError **error)
{
    pid_t tid = process_find(word, is_thread, error);
    pid_t pid = tid ? process_of_thread(tid) : 0;
    if (tid && !pid)
        return fail(error, "cannot attach to %d: no such %s", tid,
                    is_thread ? "thread" : "process");
    if (pid == getpid())
        return fail(error, "cannot attach to %d: that is this ipcprof itself", tid);
    if (tid && is_thread && !has_id(target->tids, tid))
        g_array_append_val(target->tids, tid);
    return tid && add_process(target, pid, error);
}

/* `pgrep` prints its numbers one to a line and `pidof` with spaces; a name may hold spaces too. */
static char **split_list(const char *list)
{
    bool only_numbers = list[strspn(list, "0123456789, \t\r\n")] == '\0';
    return g_strsplit_set(list, only_numbers ? ", \t\r\n" : ",", -1);
}

Target *target_attach(const char *processes, const char *threads, GError **error)
{
    g_autoptr(Target) target = target_new();
    g_auto(GStrv) words = split_list(threads ? threads : processes);
    for (char **word = words; *word; word++) {
        if (*g_strstrip(*word) && !add_named(target, *word, threads != NULL, error))
            return NULL;
    }
    if (target->pids->len == 0) {
        fail_as(error, ERROR_USAGE, "%s is empty", threads ? "--tid" : "--pid");
        return NULL;
    }
    target->command = process_command_line(g_array_index(target->pids, pid_t, 0));
    return g_steal_pointer(&target);
}

Target *target_cgroup(const char *path, GError **error)
{
    char *folder = *path ? cgroup_find(path) : NULL;
    if (!folder) {
        fail(error,
             "cannot attach to the cgroup %s: there is no such group\n"
             "/proc/PID/cgroup names the group of a process",
             path);
        return NULL;
    }
    Target *target = target_new();
    target->cgroup = folder;
    target->command = g_strconcat("cgroup ", folder, NULL);
    return target;
}

Target *target_nameless(void)
{
    Target *target = target_new();
    target->command = g_strdup("all processes");
    return target;
}

GArray *target_examples(const Target *target)
{
    GArray *pids = target->cgroup ? cgroup_processes(target->cgroup) : g_array_copy(target->pids);
    return g_array_set_size(pids, MIN(pids->len, MOST_EXAMPLES));
}

G_GNUC_NORETURN static void run_child(char *const *command, const int streams[3], int channel)
{
    /* Yama lets only ancestors trace, unless the process names another. Fails without Yama. */
    prctl(PR_SET_PTRACER, getppid());
    for (int stream = 0; stream < 3; stream++) {
        if (streams[stream] >= 0)
            dup2(streams[stream], stream);
    }
    char go;
    if (TEMP_FAILURE_RETRY(read(channel, &go, 1)) == 1) {
        execvp(command[0], command);
        int cause = errno;
        send(channel, &cause, sizeof cause, MSG_NOSIGNAL);
    }
    _exit(EXIT_NEVER_RAN);
}

Target *target_launch(char *const *command, const int streams[3], GError **error)
{
    int channel[2] = {-1, -1};
    bool connected = socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, channel) == 0;
    pid_t child = connected ? fork() : -1;
    if (child == 0) {
        close(channel[0]);
        run_child(command, streams, channel[1]);
    }
    int cause = errno;
    g_autoptr(Target) target = target_new();
    target->state->channel = channel[0];
    close(channel[1]);
    if (child < 0) {
        fail(error, "cannot start %s: %s", command[0], g_strerror(cause));
        return NULL;
    }
    signal(SIGCHLD, SIG_DFL); /* if it came to us ignored, the exit status would be thrown away */
    target->launched = true;
    target->command = g_strjoinv(" ", (char **)command);
    target->state->program = g_strdup(command[0]);
    return add_process(target, child, error) ? g_steal_pointer(&target) : NULL;
}

static void close_channel(Target *target)
{
    if (target->state->channel >= 0)
        close(target->state->channel);
    target->state->channel = -1;
}

bool target_release(Target *target, GError **error)
{
    if (!target->launched)
        return true;
    int channel = target->state->channel, cause = 0;
    send(channel, "", 1, MSG_NOSIGNAL);
    /* A successful exec closes the other end without a word. */
    ssize_t answer = TEMP_FAILURE_RETRY(read(channel, &cause, sizeof cause));
    close_channel(target);
    if (answer != sizeof cause)
        return true;
    return fail_as(error, cause == ENOENT ? ERROR_COMMAND_NOT_FOUND : ERROR_COMMAND_NOT_RUNNABLE,
                   "cannot run %s: %s", target->state->program, g_strerror(cause));
}

static bool threads_ended(const Target *target)
{
    for (guint i = 0; i < target->tids->len; i++) {
        if (process_thread_lives(g_array_index(target->tids, pid_t, i)))
            return false;
    }
    return target->tids->len > 0;
}

bool target_ended(Target *target)
{
    /* A group may stand empty while its service restarts. */
    if (target->pids->len == 0)
        return target->cgroup && !g_file_test(target->cgroup, G_FILE_TEST_IS_DIR);
    for (guint i = 0; i < target->pids->len; i++) {
        if (!process_ended(target, i, 0))
            return threads_ended(target);
    }
    return true;
}

int target_finish(Target *target)
{
    if (!target->launched || target->state->reaped || target->pids->len == 0)
        return 0;
    target->state->reaped = true;
    close_channel(target);
    pid_t child = g_array_index(target->pids, pid_t, 0);
    bool by_itself = process_ended(target, 0, 0);
    if (!by_itself) {
        kill(child, SIGTERM);
        kill(child, SIGCONT); /* a stopped process would not see it */
    }
    /* Only once it has ended: an earlier wait could take a ptrace stop away from replay. */
    int status;
    if (!process_ended(target, 0, TERMINATION_WAIT_MS) || waitpid(child, &status, 0) < 0 ||
        !by_itself)
        return 0;
    return WIFSIGNALED(status) ? SHELL_SIGNAL_BASE + WTERMSIG(status) : WEXITSTATUS(status);
}

void target_free(Target *target)
{
    if (!target)
        return;
    target_finish(target);
    close_channel(target);
    for (guint i = 0; i < target->state->pidfds->len; i++)
        close(g_array_index(target->state->pidfds, int, i));
    g_array_unref(target->state->pidfds);
    g_free(target->state->program);
    g_free(target->state);
    g_array_unref(target->pids);
    g_array_unref(target->tids);
    g_free(target->cgroup);
    g_free(target->command);
    g_free(target);
}
