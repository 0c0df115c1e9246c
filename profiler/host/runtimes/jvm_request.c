#include "profiler/host/runtimes/jvm_request.h"

#include "profiler/host/process/process_rights.h"
#include "profiler/host/runtimes/runtime.h"
#include "symbolize/jit/jit_module.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#define POLL_MS 50
#define MAX_ANSWER_BYTES 200

/* A map that is there because of us. */
typedef struct {
    int folder; /* the JVM's /tmp */
    char *name;
} OwnMap;

struct JvmRequests {
    Profile *profile;
    GThread *thread; /* NULL before the first request */
    GArray *pids;    /* the thread's, like the maps */
    GArray *maps;    /* OwnMap */
    gint busy, cancelled;
};

static void remove_map(void *data)
{
    OwnMap *map = data;
    unlinkat(map->folder, map->name, 0);
    close(map->folder);
    g_free(map->name);
}

JvmRequests *jvm_requests_new(Profile *profile)
{
    JvmRequests *requests = g_new0(JvmRequests, 1);
    requests->profile = profile;
    requests->pids = g_array_new(FALSE, FALSE, sizeof(pid_t));
    requests->maps = g_array_new(FALSE, FALSE, sizeof(OwnMap));
    g_array_set_clear_func(requests->maps, remove_map);
    return requests;
}

void jvm_requests_free(JvmRequests *requests)
{
    g_atomic_int_set(&requests->cancelled, true);
    g_clear_pointer(&requests->thread, g_thread_join);
    g_array_unref(requests->pids);
    g_array_unref(requests->maps);
    g_free(requests);
}

/* The start of what comes through the pipe until it is closed. A stopped JVM never answers. */
static char *read_answer(JvmRequests *requests, int pipe)
{
    GString *answer = g_string_new(NULL);
    for (ssize_t size = 1; size > 0 && !g_atomic_int_get(&requests->cancelled);) {
        char part[MAX_ANSWER_BYTES];
        if (poll(&(struct pollfd){.fd = pipe, .events = POLLIN}, 1, POLL_MS) > 0 &&
            (size = read(pipe, part, sizeof part)) > 0)
            g_string_truncate(g_string_append_len(answer, part, size), MAX_ANSWER_BYTES);
    }
    return g_strstrip(g_string_free(answer, FALSE));
}

/* Returns what it printed. This is the user's jcmd, as the JVM's own is not ours to trust. */
static char *run_jcmd(JvmRequests *requests, pid_t pid)
{
    g_autofree char *id = g_strdup_printf("%d", pid);
    const char *command[] = {"jcmd", id, "Compiler.perfmap", NULL};
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return g_strdup(g_strerror(errno));
    AUTO_CLOSE int output = ends[0];
    g_autoptr(GError) error = NULL;
    GPid child;
    bool started = g_spawn_async_with_fds(NULL, (char **)command, NULL,
                                          G_SPAWN_SEARCH_PATH | G_SPAWN_DO_NOT_REAP_CHILD, NULL,
                                          NULL, &child, -1, ends[1], ends[1], &error);
    close(ends[1]);
    if (!started)
        return g_strdup(error->message);
    char *answer = read_answer(requests, output);
    if (g_atomic_int_get(&requests->cancelled))
        kill(child, SIGTERM);
    waitpid(child, NULL, 0);
    return answer;
}

static bool exists(int folder, const char *name)
{
    struct stat status;
    return fstatat(folder, name, &status, AT_SYMLINK_NOFOLLOW) == 0;
}

static void ask(JvmRequests *requests, pid_t pid)
{
    g_autoptr(Rights) rights = rights_of_process(pid, pid, NULL);
    AUTO_CLOSE int folder = rights ? rights_find(rights, "/tmp") : -1;
    g_autofree char *name = g_strdup_printf("perf-%d.map", rights ? rights_inner_pid(rights) : pid);
    bool existed = exists(folder, name);
    g_autofree char *answer = run_jcmd(requests, pid);
    if (!exists(folder, name)) {
        PROFILE_LOCK(requests->profile);
        if (!g_atomic_int_get(&requests->cancelled))
            profile_warn(requests->profile, "jcmd %d Compiler.perfmap wrote no map: %s", pid,
                         answer);
    } else if (!existed) {
        OwnMap map = {steal_descriptor(&folder), g_steal_pointer(&name)};
        g_array_append_val(requests->maps, map);
    }
}

static gpointer ask_all(gpointer context)
{
    JvmRequests *requests = context;
    for (guint i = 0; i < requests->pids->len && !g_atomic_int_get(&requests->cancelled); i++)
        ask(requests, g_array_index(requests->pids, pid_t, i));
    g_atomic_int_set(&requests->busy, false);
    return NULL;
}

static GArray *map_writers(Profile *profile)
{
    GArray *pids = g_array_new(FALSE, FALSE, sizeof(pid_t));
    PROFILE_LOCK(profile);
    for (guint i = 0; i < profile->images->len; i++) {
        const Image *image = profile->images->pdata[i];
        pid_t pid =
            image->kind == IMAGE_JIT && image->module ? module_jit_map_writer(image->module) : 0;
        if (pid)
            g_array_append_val(pids, pid);
    }
    return pids;
}

/* jcmd announces itself with SIGQUIT, which would end any other program. */
static void list_jvms(JvmRequests *requests)
{
    g_autoptr(GArray) writers = map_writers(requests->profile);
    g_array_set_size(requests->pids, 0);
    for (guint i = 0; i < writers->len; i++)
        if (runtime_is_jvm(g_array_index(writers, pid_t, i)))
            g_array_append_val(requests->pids, g_array_index(writers, pid_t, i));
}

const char *jvm_requests_send(JvmRequests *requests)
{
    if (!requests)
        return "That key is for a live recording; this profile is saved.";
    if (g_atomic_int_get(&requests->busy))
        return "The JVM has not answered yet.";
    g_clear_pointer(&requests->thread, g_thread_join);
    list_jvms(requests);
    if (requests->pids->len == 0)
        return "No running JVM here needs to be asked for its names.";
    g_autofree char *jcmd = g_find_program_in_path("jcmd");
    if (!jcmd)
        return "That needs jcmd, which comes with a JDK and is not in the PATH.";
    g_atomic_int_set(&requests->busy, true);
    requests->thread = g_thread_new("jcmd", ask_all, requests);
    return "Asking the JVM for its names. Press J again for what it compiles later.";
}
