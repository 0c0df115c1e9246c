/* Where a waiting thread stands, and what it waits for, read while it waits. */
#pragma once

#include "profiler/host/process/thread_state.h"
#include "profiler/ingest/look.h"

typedef struct {
    pid_t pid, tid;
    char state; /* from its status */
    size_t stack_bytes;
    bool refused; /* as an earlier glimpse was. The kernel may log each refusal */
} GlimpseRequest;

typedef struct {
    Look *look;     /* without times; FOUND_RUNNABLE if it has woken. The caller frees it */
    uint64_t mutex; /* the address of what it waits for, if that may be glibc's mutex; or 0 */
    bool refused;   /* we may not see where it stands */
} Glimpse;

Glimpse glimpse_take(const GlimpseRequest *request);

/* The thread that has locked a mutex, as the target's own namespace numbers it; or 0. */
pid_t glimpse_mutex_owner(pid_t tid, uint64_t mutex);
