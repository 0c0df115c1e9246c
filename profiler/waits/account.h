/* Splits a thread's time into running, ready and waiting, from the scheduler's lagging sums. */
#pragma once

#include "profiler/host/process/thread_state.h"
#include "profiler/ingest/look.h"

/* One reading of a thread. */
typedef struct {
    uint64_t time_ns;
    ThreadTimes times;
    uint64_t sleeps;
    bool runnable;
} ThreadReading;

typedef struct {
    ThreadReading first, last;
    uint64_t running_ns, ready_ns, waiting_ns; /* handed out since `first` */
} Account;

static inline Account account_new(ThreadReading first)
{
    return (Account){.first = first, .last = first};
}

/* Whether the thread has waited all through since the last reading. */
bool account_is_unmoved(const Account *account, const ThreadReading *now);

/* Takes the next reading, and returns the times since the last. */
LookTimes account_advance(Account *account, const ThreadReading *now);
