/*
 * Samples a target through perf_event_open. A thread of its own drains the rings into a bounded
 * queue and waits for nothing else. It takes the profile's lock itself.
 */
#pragma once

#include "profiler/events/plan.h"
#include "profiler/host/process/target.h"
#include "profiler/ingest/record.h"
#include "profiler/model/profile.h"

typedef struct Sampler Sampler;

/* The events that sampler_open() would open. Fails as it does. */
Plan *sampler_plan(const SamplerOptions *options, GError **error);

/*
 * Starts sampling, for a launched target at its exec, and adds events and core types to the
 * profile. Without a usable PMU, `counters` fails with ERROR_UNSUPPORTED and adds nothing. Other
 * errors name the cause and the command that lifts it.
 */
Sampler *sampler_open(const Target *target, const SamplerOptions *options, Profile *profile,
                      GError **error);
void sampler_free(Sampler *sampler);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Sampler, sampler_free)

/* The pid_t of the descendants, or of the cgroup's processes, that were there at the attach. */
const GArray *sampler_other_processes(const Sampler *sampler);

/*
 * Samples what has joined the target's cgroup, where the kernel does not see to that. Call it a few
 * times a second, on the thread that delivers and updates.
 */
void sampler_find_newcomers(Sampler *sampler);

/* How much of the stack the kernel copies for each sample of the timer. */
uint32_t sampler_stack_bytes(const Sampler *sampler);

/*
 * Waits up to `timeout_ms` for records, and passes on those that are ready, in time order and no
 * later than about 35 ms after they happened. It may give up sooner. Times are CLOCK_MONOTONIC. For
 * one thread at a time. The sampler itself counts the records of loss and throttling among them.
 */
void sampler_deliver(Sampler *sampler, unsigned timeout_ms, RecordFn deliver, void *context);

/*
 * Brings the CPU time, the events' scales and the loss up to date; under counters, the clock too.
 * Call it a few times a second from any one thread. After sampler_stop(), call it only after the
 * last delivery: it then scales each thread's counts by that thread's own turns on the counters.
 */
void sampler_update_profile(Sampler *sampler);

/*
 * Threads that switch often are sampled in bursts. From the return of a call that suspends those,
 * no thread's samples have gaps. For any thread.
 */
void sampler_suspend_bursts(Sampler *sampler, bool suspended);

/* Makes records come within a few milliseconds, at the price of more wake-ups. For any thread. */
void sampler_hurry(Sampler *sampler, bool hurries);

/* Stops sampling. The next sampler_deliver() passes on all that is left. */
void sampler_stop(Sampler *sampler);
