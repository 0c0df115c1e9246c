/* The kind of module that is a process's generated code. */
#include "symbolize/jit_map.h"
#include "symbolize/module_kind.h"

#include <sys/uio.h>
#include <time.h>
#include <unistd.h>

#define MAX_MAP_BYTES (INT64_C(512) << 20)
#define CHUNK_BYTES 65536
/* Every unnamed address asks for the map again, so a missing one is sought only this often. */
#define RETRY_MICROSECONDS 10000
#define START_TIME_FIELD 19 /* of /proc/PID/stat, counted from the one after the name */
#define CLOCK_SLACK_SECONDS 2

typedef struct {
    Module base;
    pid_t pid;
    bool live;
    char *path;
    time_t started; /* when the process did; 0 if unknown */
    int fd;
    int64_t next_try;
    off_t parsed;
    JitMap *map;
    bool warned;
} JitModule;

static time_t start_time(pid_t pid)
{
    g_autofree char *path = g_strdup_printf("/proc/%d/stat", pid);
    g_autofree char *text = NULL;
    const char *name_end = g_file_get_contents(path, &text, NULL, NULL) ? strrchr(text, ')') : NULL;
    g_auto(GStrv) fields = g_strsplit(name_end ? name_end + 2 : "", " ", -1);
    struct timespec up;
    if (g_strv_length(fields) <= START_TIME_FIELD || clock_gettime(CLOCK_BOOTTIME, &up) != 0)
        return 0;
    return time(NULL) - up.tv_sec +
           g_ascii_strtoll(fields[START_TIME_FIELD], NULL, 10) / sysconf(_SC_CLK_TCK);
}

static void warn_once(JitModule *module, const char *problem)
{
    if (!module->warned)
        module_warn(&module->base, "generated code has no names while %s %s", module->path,
                    problem);
    module->warned = true;
}

/* Anyone can put a file or a link into /tmp, and process ids come round again. NULL if it is fine.
 */
static const char *objection(const JitModule *module, int fd)
{
    struct stat file, entry;
    if (fstat(fd, &file) != 0)
        return "cannot be read";
    /* A recording does not say whose process it was, so no rights stand between us and a link. */
    if (!module->live)
        return lstat(module->path, &entry) == 0 && entry.st_ino == file.st_ino &&
                       entry.st_dev == file.st_dev && file.st_nlink == 1
                   ? NULL
                   : "is a link";
    if (module->started && file.st_uid != 0 && file.st_uid != rights_user(module->base.rights))
        return "belongs to another user";
    if (file.st_mtime + CLOCK_SLACK_SECONDS < module->started)
        return "is left over from an earlier process";
    return NULL;
}

static void open_map(JitModule *module)
{
    if (g_get_monotonic_time() < module->next_try)
        return;
    module->next_try = g_get_monotonic_time() + RETRY_MICROSECONDS;
    AUTO_CLOSE int fd = rights_open(module->base.rights, module->path);
    const char *problem =
        fd >= 0 ? objection(module, fd)
                : "is missing or unreadable: run node with --perf-basic-prof, java with "
                  "-XX:+UnlockDiagnosticVMOptions -XX:+DumpPerfMapAtExit, .NET with "
                  "DOTNET_PerfMapEnabled=1";
    if (problem) {
        warn_once(module, problem);
        return;
    }
    module->fd = fd;
    fd = -1;
    /* A complaint that nobody has seen yet no longer holds. */
    g_free(module_take_warning(&module->base));
    module->warned = false;
}

static void follow_map(JitModule *module)
{
    if (module->fd < 0)
        open_map(module);
    struct stat status;
    if (module->fd < 0 || fstat(module->fd, &status) != 0 || status.st_size == module->parsed)
        return;
    if (status.st_size > MAX_MAP_BYTES) {
        warn_once(module, "is larger than 512 MiB");
        return;
    }
    if (status.st_size < module->parsed) { /* it is being written afresh */
        jit_map_free(module->map);
        module->map = jit_map_new();
        module->parsed = 0;
    }
    g_autofree char *chunk = g_malloc(CHUNK_BYTES);
    for (ssize_t size; module->parsed < status.st_size &&
                       (size = pread(module->fd, chunk, CHUNK_BYTES, module->parsed)) > 0;
         module->parsed += size)
        jit_map_feed(module->map, chunk, (size_t)size);
    if (!module->live) /* a running process may be halfway through the name */
        jit_map_accept_last_line(module->map);
}

static bool find_function(Module *base, uint64_t address, Symbol *symbol)
{
    JitModule *module = (JitModule *)base;
    HOLD(&base->lock);
    follow_map(module);
    return jit_map_find(module->map, address, symbol);
}

static GBytes *read_code(Module *base, uint64_t address, uint64_t size)
{
    const JitModule *module = (JitModule *)base;
    g_autofree void *code = module->live ? g_try_malloc(size) : NULL;
    struct iovec to = {code, size}, from = {(void *)address, size};
    if (!code || process_vm_readv(module->pid, &to, 1, &from, 1, 0) != (ssize_t)size)
        return NULL;
    return g_bytes_new_take(g_steal_pointer(&code), size);
}

static void clear(Module *base)
{
    JitModule *module = (JitModule *)base;
    close_if_open(&module->fd);
    jit_map_free(module->map);
    g_free(module->path);
}

static const ModuleKind jit_kind = {
    .find_function = find_function, .read_code = read_code, .clear = clear};

Module *module_open_jit(pid_t pid, bool live)
{
    Rights *rights = live ? rights_of_process(pid, pid, NULL) : rights_own();
    rights = rights ? rights : rights_of_stranger();
    JitModule *module = module_new(&jit_kind, sizeof *module, ARCH_HOST, rights);
    module->pid = pid;
    module->live = live;
    module->started = rights_inner_pid(rights) ? start_time(pid) : 0;
    module->path = g_strdup_printf("/tmp/perf-%d.map",
                                   rights_inner_pid(rights) ? rights_inner_pid(rights) : pid);
    module->fd = -1;
    module->map = jit_map_new();
    return &module->base;
}
