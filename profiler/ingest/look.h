/* What one look at a thread has found out about the time since the look before. */
#pragma once

#include "base/arch.h"
#include "profiler/model/wall_time.h"

#include <stddef.h>
#include <sys/types.h>

typedef enum {
    FOUND_RUNNABLE,
    FOUND_WAITING,
    FOUND_STILL_WAITING, /* it has not woken, so its place is that of the look before */
} Found;

typedef struct {
    uint64_t from_ns, to_ns; /* CLOCK_MONOTONIC; equal if the look only tells where the thread is */
    uint64_t running_ns, ready_ns, waiting_ns;
    uint64_t unseen_ns; /* of which the scheduler's sums tell nothing */
} LookTimes;

typedef struct {
    pid_t pid, tid;
    LookTimes times;
    Found found;
    WaitReason reason;
    /* For a lock: the thread that held it all through from then; 0 if that was sought in vain. */
    pid_t holder;
    uint64_t held_since_ns; /* 0 if it was not sought */
    uint64_t ip, sp;        /* with FOUND_WAITING; 0 if unknown */
    size_t stack_size;
    uint8_t stack[];
} Look;
