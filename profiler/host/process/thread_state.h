/* What /proc tells of a thread's time, and of the call in which it waits. None of it stops a
 * thread.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

/*
 * The scheduler's sums since the thread's birth. While it is runnable they lag: by up to a tick
 * while it runs, and by all of its present stay in the queue.
 */
typedef struct {
    uint64_t running_ns, ready_ns;
    uint64_t turns; /* how often it was given a CPU */
} ThreadTimes;

/* Each of these returns false if the thread is gone. */
bool thread_times_read(pid_t pid, pid_t tid, ThreadTimes *times);

typedef struct {
    char state;      /* as ps shows it */
    uint64_t sleeps; /* how often it has given up its CPU */
    pid_t inner_tid; /* as its own namespace numbers it */
} ThreadStatus;

bool thread_status_read(pid_t pid, pid_t tid, ThreadStatus *status);

#define CALL_ARGUMENTS 6

typedef struct {
    int64_t number; /* negative outside a system call, as in a page fault */
    uint64_t arguments[CALL_ARGUMENTS];
    uint64_t sp, ip;
} BlockedCall;

/*
 * False as well if it is not waiting, or with errno EPERM or EACCES if we may not trace it. Copies
 * up to `*stack_size` bytes from its stack pointer, and sets that to how many. It is 0 if the
 * thread has run meanwhile, which may have left a mixture of two stacks.
 */
bool thread_call_read(pid_t pid, pid_t tid, BlockedCall *call, void *stack, size_t *stack_size);

/* Returns how many of the bytes could be copied. */
size_t thread_memory_read(pid_t tid, uint64_t address, void *buffer, size_t size);

/* The S_IFMT bits of one of its descriptors, or 0. Asks no file server. */
mode_t thread_file_type(pid_t pid, pid_t tid, uint64_t descriptor);
