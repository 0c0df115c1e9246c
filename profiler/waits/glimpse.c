#include "profiler/waits/glimpse.h"

#include "profiler/host/process/thread_entry.h"

#include <errno.h>
#include <fnmatch.h>
#include <glib.h>
#include <linux/futex.h>
#include <seccomp.h>
#include <sys/stat.h>

/* The first fields of glibc's mutex. */
typedef struct {
    int32_t word, recursions, owner;
} MutexHead;

#define MUTEX_CONTENDED 2

static bool matches_any(const char *name, const char *const *patterns)
{
    while (*patterns && fnmatch(*patterns, name, 0) != 0)
        patterns++;
    return *patterns != NULL;
}

static WaitReason reason_of_file(mode_t type)
{
    return type == S_IFSOCK                     ? WAIT_NETWORK
           : type == S_IFIFO                    ? WAIT_PIPE
           : type == S_IFREG || type == S_IFBLK ? WAIT_DISK
                                                : WAIT_OTHER;
}

/* The way to sleep of programs that are older than nanosleep(). */
static bool polls_nothing(const char *name, const BlockedCall *call)
{
    return (matches_any(name, (const char *[]){"select", "pselect6", NULL}) &&
            (int)call->arguments[0] == 0) ||
           (matches_any(name, (const char *[]){"poll", "ppoll", NULL}) && call->arguments[1] == 0);
}

static WaitReason reason_of_call(const GlimpseRequest *request, const char *name,
                                 const BlockedCall *call)
{
    static const char *const transfers[] = {"read",     "readv",           "pread*",    "write",
                                            "writev",   "pwrite*",         "sendfile*", "splice",
                                            "vmsplice", "copy_file_range", NULL};
    static const char *const file_calls[] = {
        "open*",     "creat",   "close",    "*stat",     "*statat",   "statx",
        "getdents*", "rename*", "*link*",   "*truncate", "fallocate", "readahead",
        "mkdir*",    "rmdir",   "*access*", "fadvise*",  NULL};
    if (matches_any(name, transfers))
        return reason_of_file(thread_file_type(request->pid, request->tid, call->arguments[0]));
    if (request->state == 'D' && matches_any(name, file_calls))
        return WAIT_DISK;
    return polls_nothing(name, call) ? WAIT_SLEEP : wait_reason_of_call(name);
}

/* By the kernel's function in which it waits. Unlike the call, Yama lets its own user see that. */
static WaitReason reason_in_kernel(const GlimpseRequest *request)
{
    g_autofree char *function = thread_entry_read(request->pid, request->tid, "wchan");
    return wait_reason_of_call(function ? g_strdelimit(function, ".", '\0') : NULL);
}

static bool waits_for_mutex(const char *name, const BlockedCall *call)
{
    int operation = (int)call->arguments[1] & FUTEX_CMD_MASK;
    return g_str_equal(name, "futex") && (int)call->arguments[2] == MUTEX_CONTENDED &&
           (operation == FUTEX_WAIT || operation == FUTEX_WAIT_BITSET);
}

/* `call` becomes zero if the thread is not found in one. */
static Glimpse find_call(const GlimpseRequest *request, BlockedCall *call)
{
    Look *look = g_malloc(sizeof *look + request->stack_bytes);
    size_t size = request->stack_bytes;
    bool has_call =
        !request->refused && thread_call_read(request->pid, request->tid, call, look->stack, &size);
    bool refused = request->refused || (!has_call && (errno == EPERM || errno == EACCES));
    /* A 32-bit program has other numbers and frames, and a thread of the kernel has none. */
    if (!has_call || call->sp <= UINT32_MAX) {
        *call = (BlockedCall){0};
        size = 0;
    }
    bool waits = has_call || (refused && request->state != 'R');
    *look = (Look){request->pid,   request->tid,   .found = waits ? FOUND_WAITING : FOUND_RUNNABLE,
                   .ip = call->ip, .sp = call->sp, .stack_size = size};
    return (Glimpse){g_realloc(look, sizeof *look + size), .refused = refused};
}

Glimpse glimpse_take(const GlimpseRequest *request)
{
    /* Where a signal or a tracer has stopped a thread says nothing of its code. */
    if (request->state == 'T' || request->state == 't') {
        Look stopped = {request->pid, request->tid, .found = FOUND_WAITING};
        return (Glimpse){g_memdup2(&stopped, sizeof stopped), .refused = request->refused};
    }
    BlockedCall call;
    Glimpse glimpse = find_call(request, &call);
    Look *look = glimpse.look;
    g_autofree char *name =
        call.sp && call.number >= 0
            ? seccomp_syscall_resolve_num_arch(SCMP_ARCH_NATIVE, (int)call.number)
            : NULL;
    look->reason = name ? reason_of_call(request, name, &call) : WAIT_OTHER;
    if (look->reason == WAIT_OTHER && look->found == FOUND_WAITING)
        look->reason = reason_in_kernel(request);
    glimpse.mutex = name && waits_for_mutex(name, &call) ? call.arguments[0] : 0;
    return glimpse;
}

pid_t glimpse_mutex_owner(pid_t tid, uint64_t mutex)
{
    MutexHead head;
    bool is_read = thread_memory_read(tid, mutex, &head, sizeof head) == sizeof head;
    return is_read && head.word != 0 && head.owner > 0 ? head.owner : 0;
}
