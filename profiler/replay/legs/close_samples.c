#include "profiler/replay/legs/close_samples.h"

#include "base/descriptor.h"
#include "base/time.h"
#include "profiler/events/ring.h"
#include "profiler/host/clock.h"
#include "profiler/ingest/record.h"

#include <poll.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

/*
 * On a VM a sample costs the thread 7 to 11 µs, which is known to about 2 µs. With a shorter period
 * that would be the largest error.
 */
#define PERIOD_NS UINT64_C(100000)
/* Past this share of the period, the cost is too much of a guess, and no sample is used. */
#define LARGEST_COST_SHARE 4
/* Each run delays the thread by about half a millisecond. */
#define RUN_SAMPLES 60
/* For a thread that has to share its core. */
#define RUN_PATIENCE_MS 50
#define PAGE_BYTES ((size_t)4096)
/* Holds one run, of 1.25 KiB a sample. */
#define RING_BYTES (32 * PAGE_BYTES)

struct CloseSamples {
    int event;
    Ring ring;
    uint64_t give_up_ns; /* on the present run */
};

static const struct perf_event_attr timer = {
    .size = sizeof timer,
    .type = PERF_TYPE_SOFTWARE,
    .config = PERF_COUNT_SW_TASK_CLOCK,
    .sample_period = PERIOD_NS,
    .sample_type = PERF_SAMPLE_TIME | PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER,
    .sample_regs_user = HOST_REGISTER_MASK,
    .sample_stack_user = REPLAY_STACK_BYTES,
    .disabled = true,
    .exclude_kernel = true,
    .exclude_hv = true,
    .use_clockid = true,
    .clockid = CLOCK_MONOTONIC,
    .wakeup_events = RUN_SAMPLES,
};

CloseSamples *close_samples_open(pid_t tid)
{
    struct perf_event_attr attr = timer;
    AUTO_CLOSE int event =
        (int)syscall(SYS_perf_event_open, &attr, tid, -1, -1, PERF_FLAG_FD_CLOEXEC);
    uint8_t *ring =
        mmap(NULL, PAGE_BYTES + RING_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, event, 0);
    if (ring == MAP_FAILED)
        return NULL;
    CloseSamples *samples = g_new(CloseSamples, 1);
    *samples =
        (CloseSamples){steal_descriptor(&event), {(void *)ring, ring + PAGE_BYTES, RING_BYTES}, 0};
    return samples;
}

void close_samples_free(CloseSamples *samples)
{
    if (!samples)
        return;
    munmap(samples->ring.control, PAGE_BYTES + RING_BYTES);
    close(samples->event);
    g_free(samples);
}

/* The kernel ends the run by itself, so a thread is never left with this rate. */
void close_samples_start(void *samples)
{
    ioctl(((CloseSamples *)samples)->event, PERF_EVENT_IOC_REFRESH, RUN_SAMPLES);
}

/* The kernel wakes us at the run's end, and also whenever half of the ring has been written. */
static RawRecord *await_record(CloseSamples *samples)
{
    bool damaged = false;
    RawRecord *raw;
    while (!(raw = ring_take(&samples->ring, &damaged)) && !damaged &&
           time_now_ns() < samples->give_up_ns) {
        struct pollfd ready = {.fd = samples->event, .events = POLLIN};
        if (poll(&ready, 1, RUN_PATIENCE_MS) < 0 || ready.revents & POLLHUP)
            samples->give_up_ns = 0;
    }
    return raw;
}

/* False if the run is not whole. Any record but a sample tells of a gap, and ends the run. */
static bool collect_run(CloseSamples *samples, GArray *checkpoints)
{
    samples->give_up_ns = time_now_ns() + RUN_PATIENCE_MS * NS_PER_MS;
    for (unsigned count = 0; count < RUN_SAMPLES; count++) {
        g_autofree RawRecord *raw = await_record(samples);
        Record record;
        if (!raw || raw_record_type(raw) != PERF_RECORD_SAMPLE ||
            !record_parse(&timer, raw->words, raw->size, &record))
            return false;
        Checkpoint checkpoint = {
            .time_ns = record.time,
            .registers = record.sample.registers,
            .stack = g_memdup2(record.sample.stack, record.sample.stack_size),
            .stack_size = record.sample.stack_size,
        };
        g_array_append_val(checkpoints, checkpoint);
    }
    return true;
}

size_t close_samples_collect(CloseSamples *samples, uint64_t settled_ns, GArray *checkpoints,
                             uint64_t *cost_ns)
{
    bool whole = collect_run(samples, checkpoints);
    size_t second = checkpoints->len;
    if (whole) {
        g_usleep((settled_ns - MIN(settled_ns, time_now_ns())) / 1000);
        close_samples_start(samples);
        collect_run(samples, checkpoints);
    }
    /* The profile's own figure is for samples that hold more and find colder caches. */
    uint64_t each_ns = (uint64_t)clock_measure_sample_cost_ns(PERIOD_NS, REPLAY_STACK_BYTES);
    *cost_ns = each_ns * checkpoints->len;
    for (guint i = 0; i < checkpoints->len; i++) {
        Checkpoint *checkpoint = &g_array_index(checkpoints, Checkpoint, i);
        checkpoint->kernel = !each_ns || each_ns > PERIOD_NS / LARGEST_COST_SHARE;
        checkpoint->period_ns = PERIOD_NS - MIN(each_ns, PERIOD_NS);
    }
    return second;
}
