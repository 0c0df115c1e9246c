#include "profiler/waits/account.h"

#include "base/time.h"

#include <glib.h>

/* The longest tick, by which the sum of a running thread may lag. */
#define TICK_NS (10 * NS_PER_MS)

static uint64_t excess(uint64_t value, uint64_t over)
{
    return value - MIN(value, over);
}

bool account_is_unmoved(const Account *account, const ThreadReading *now)
{
    const ThreadReading *last = &account->last;
    return !last->runnable && !now->runnable && now->times.turns == last->times.turns;
}

static uint64_t unexplained_ns(const Account *account, const ThreadReading *now)
{
    return excess(now->time_ns - account->first.time_ns,
                  account->running_ns + account->ready_ns + account->waiting_ns);
}

/*
 * It works on sums since the start, so that what one look gets wrong by the lag, a later one makes
 * good. Time that the sums leave unexplained was spent waiting if the thread has slept. If not, it
 * is still in the queue, or a hypervisor has taken its CPU.
 */
LookTimes account_advance(Account *account, const ThreadReading *now)
{
    Account before = *account;
    const ThreadTimes *first = &account->first.times;
    account->running_ns =
        MAX(account->running_ns, excess(now->times.running_ns, first->running_ns));
    uint64_t new_ready_ns = excess(excess(now->times.ready_ns, first->ready_ns), account->ready_ns);
    account->ready_ns += MIN(new_ready_ns, unexplained_ns(account, now));

    bool has_slept = !account->last.runnable || !now->runnable || now->sleeps != before.last.sleeps;
    *(has_slept ? &account->waiting_ns : &account->ready_ns) +=
        excess(unexplained_ns(account, now), now->runnable ? TICK_NS : 0);
    account->last = *now;

    return (LookTimes){before.last.time_ns,
                       now->time_ns,
                       account->running_ns - before.running_ns,
                       account->ready_ns - before.ready_ns,
                       account->waiting_ns - before.waiting_ns,
                       0};
}
