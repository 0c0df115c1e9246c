#include "profiler/host/process/thread_state.h"

#include "base/descriptor.h"
#include "profiler/host/process/thread_entry.h"

#include <errno.h>
#include <fcntl.h>
#include <glib.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

#define LINE_BYTES 256
/* The masks of CPUs and memory nodes come before the switches, and grow with the machine. */
#define STATUS_BYTES 16384

/* In one read from its start, for which the kernel describes the thread anew. */
static bool read_text(int entry, char *text, size_t size)
{
    ssize_t length = entry < 0 ? -1 : pread(entry, text, size - 1, 0);
    text[MAX(length, 0)] = '\0';
    return length > 0;
}

static ThreadTimes parse_times(char *line)
{
    ThreadTimes times;
    times.running_ns = g_ascii_strtoull(line, &line, 10);
    times.ready_ns = g_ascii_strtoull(line, &line, 10);
    times.turns = g_ascii_strtoull(line, &line, 10);
    return times;
}

bool thread_times_read(pid_t pid, pid_t tid, ThreadTimes *times)
{
    AUTO_CLOSE int entry = thread_entry_open(pid, tid, "schedstat");
    char line[LINE_BYTES];
    bool is_read = read_text(entry, line, sizeof line);
    *times = parse_times(line);
    return is_read;
}

/* The last number on the line that starts with `label`, or 0. */
static uint64_t last_number(const char *text, const char *label)
{
    const char *line = strstr(text, label);
    const char *tab = line ? memrchr(line, '\t', strcspn(line + 1, "\n") + 1) : NULL;
    return tab ? g_ascii_strtoull(tab, NULL, 10) : 0;
}

bool thread_status_read(pid_t pid, pid_t tid, ThreadStatus *status)
{
    static const char label[] = "\nState:\t";
    char text[STATUS_BYTES];
    AUTO_CLOSE int entry = thread_entry_open(pid, tid, "status");
    const char *state = read_text(entry, text, sizeof text) ? strstr(text, label) : NULL;
    if (!state)
        return false;
    *status = (ThreadStatus){state[strlen(label)], last_number(text, "\nvoluntary_ctxt_switches:"),
                             (pid_t)last_number(text, "\nNSpid:") ?: tid};
    return status->state != 'Z' && status->state != 'X';
}

/* The line is "running", or the number, the arguments unless that is -1, and then sp and ip. */
static bool parse_call(char *line, BlockedCall *call)
{
    char *at;
    *call = (BlockedCall){.number = g_ascii_strtoll(line, &at, 10)};
    bool is_blocked = at != line;
    for (size_t i = 0; call->number >= 0 && i < CALL_ARGUMENTS; i++)
        call->arguments[i] = g_ascii_strtoull(at, &at, 16);
    call->sp = g_ascii_strtoull(at, &at, 16);
    call->ip = g_ascii_strtoull(at, &at, 16);
    errno = 0;
    return is_blocked;
}

/* All is opened first, since a wait may last only microseconds. */
bool thread_call_read(pid_t pid, pid_t tid, BlockedCall *call, void *stack, size_t *stack_size)
{
    AUTO_CLOSE int times = thread_entry_open(pid, tid, "schedstat");
    AUTO_CLOSE int entry = thread_entry_open(pid, tid, "syscall");
    char before[LINE_BYTES], line[LINE_BYTES], after[LINE_BYTES];
    if (entry < 0 || !read_text(times, before, sizeof before) ||
        !read_text(entry, line, sizeof line) || !parse_call(line, call))
        return false;
    size_t copied = thread_memory_read(tid, call->sp, stack, *stack_size);
    bool has_stayed = read_text(times, after, sizeof after) &&
                      parse_times(after).turns == parse_times(before).turns;
    *stack_size = has_stayed ? copied : 0;
    return true;
}

size_t thread_memory_read(pid_t tid, uint64_t address, void *buffer, size_t size)
{
    struct iovec here = {buffer, size}, there = {GSIZE_TO_POINTER(address), size};
    ssize_t copied = process_vm_readv(tid, &here, 1, &there, 1, 0);
    return (size_t)MAX(copied, 0);
}

mode_t thread_file_type(pid_t pid, pid_t tid, uint64_t descriptor)
{
    g_autofree char *name = g_strdup_printf("fd/%d", (int)descriptor);
    g_autofree char *path = thread_entry_path(pid, tid, name);
    struct statx file;
    return statx(AT_FDCWD, path, AT_STATX_DONT_SYNC, STATX_TYPE, &file) == 0
               ? file.stx_mode & S_IFMT
               : 0;
}
