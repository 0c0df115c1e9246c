/*
 * A kernel with a PMU, for machines without one. It has its own /proc and /sys, schedules events
 * on a limited number of counters, and writes their samples into real rings.
 */
#pragma once

#include "profiler/events/kernel.h"

typedef struct FakeKernel FakeKernel;

/* How often an event happens per cycle of some code; NAN if the CPU has no such event. */
typedef double (*RateFn)(const void *code, const struct perf_event_attr *attr);

typedef struct {
    const char *name;
    uint32_t type;
    int first_cpu, last_cpu;
    unsigned counters;    /* that events can use at one time */
    unsigned max_precise; /* the highest precise_ip */
} FakePmu;

/* What happens to the event with this code. */
typedef struct {
    uint64_t config;
    int refusal;  /* the errno of opening it */
    bool starved; /* it opens and never gets a counter */
    bool silent;  /* it runs and counts nothing */
    bool mute;    /* it counts, and takes no samples */
    bool mute_if_precise;
    uint64_t counts_as; /* the code of the event that it counts instead; or 0 */
} FakeFault;

/* The fake runs a thread of this process, on CPUs 0 and 1. */
typedef struct {
    const void *code; /* for the RateFn */
    uintptr_t address;
    int cpu;
    unsigned ms;
    pid_t tid; /* 0 for the main thread */
    pid_t pid; /* 0 for this process */
} FakeRun;

/* Code that does nothing but load, one load after the other, from lines that start at `address`. */
typedef struct {
    unsigned latency; /* in cycles */
    uint64_t source;  /* as PERF_SAMPLE_DATA_SRC */
    uint64_t address;
} FakeLoads;

#define FAKE_GHZ 3
#define FAKE_LOADS_CODE 0x01cd
#define FAKE_LOADS_COMPANION_CODE 0x8203
#define FAKE_LOADED_LINES 1000

FakeKernel *fake_kernel_new(RateFn rate);
void fake_kernel_free(FakeKernel *fake);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(FakeKernel, fake_kernel_free)

const Kernel *fake_kernel_interface(const FakeKernel *fake);

/* Writes a file such as "proc/cpuinfo". */
void fake_kernel_write(FakeKernel *fake, const char *path, const char *format, ...)
    G_GNUC_PRINTF(3, 4);

void fake_kernel_add_pmu(FakeKernel *fake, const FakePmu *pmu);
void fake_kernel_set_fault(FakeKernel *fake, const FakeFault *fault);

/* Gives the first PMU Intel's precise loads, as Linux lists them, and says what they show. */
void fake_kernel_list_loads(FakeKernel *fake, bool need_companion);
void fake_kernel_set_loads(FakeKernel *fake, const FakeLoads *loads);

/* Another profiler takes this many of one CPU's counters. */
void fake_kernel_hold_counters(FakeKernel *fake, int cpu, unsigned counters);

/* Gives the process one more thread, before events are opened. */
void fake_kernel_add_thread(FakeKernel *fake, pid_t tid);

/* So many of the target's group leaders move to a new thread before a member can join them. */
void fake_kernel_swap_first_leaders(FakeKernel *fake, unsigned count);

/* Lets events count whatever a CPU runs, as root's may. */
void fake_kernel_allow_whole_cpus(FakeKernel *fake);

/* Makes every open fail with an errno: of events on the caller, and of those on a target. */
void fake_kernel_refuse(FakeKernel *fake, int on_caller, int on_target);

/* Lets that much CPU time pass at once. Waits whenever a ring is full. */
void fake_kernel_run(FakeKernel *fake, const FakeRun *run);

/* The perf_event_attr of each hardware event that is open on the target. The caller frees it. */
GArray *fake_kernel_hardware_events(const FakeKernel *fake);
