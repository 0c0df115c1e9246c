/*
 * Models of CPUs for the fake kernel. Each says what its events count, by the vendor's names and
 * definitions. Their codes come from the vendors' own lists: see vendor_lists.h.
 */
#pragma once

#include "tests/unit/fake_kernel.h"

/* Where a piece of code's issue slots go. The five add up to 1. */
typedef struct {
    double retiring, bad, frontend, memory, core;
} Split;

typedef enum {
    PER_CYCLE,
    PER_SLOT,        /* of those that this thread gets */
    PER_TICK,        /* of a reference clock */
    PER_LONELY_TICK, /* while the core's other thread is idle */
    PER_SIBLING_SLOT,
} EventUnit;

typedef struct {
    const char *name;
    EventUnit unit;
    Split weights; /* how much of each kind of slot or cycle it counts */
} FakeEventModel;

typedef struct {
    const char *family;    /* the key that ipcprof should choose */
    const char *vendor;    /* NULL for Arm */
    unsigned group, model; /* x86: family and model. Arm: 0 and the MIDR */
    double width;
    unsigned counters;
    /* Lists that end with zeros. */
    const FakeEventModel *events[3];
} FakeCpu;

/* One for each family that has raw events, up to one without a family. */
extern const FakeCpu fake_cpus[];

const FakeCpu *fake_cpu_named(const char *family);

/* NULL if the model has no such raw code. */
const FakeEventModel *fake_cpu_event(const FakeCpu *cpu, uint64_t config);

/*
 * These make a kernel whose FakeRun.code is a Split. Only one may exist at a time. `own_slots` is
 * the share of the core's slots that SMT leaves to the thread.
 */
FakeKernel *fake_machine(const FakeCpu *cpu, double own_slots);

/* Only its first two CPUs can run anything. */
FakeKernel *fake_wide_machine(const FakeCpu *cpu, int cpus);

/* CPU 0 is a `big` core and CPU 1 a `small` one, of an Intel model. */
FakeKernel *fake_hybrid_machine(unsigned model, const FakeCpu *big, const FakeCpu *small);

/*
 * What a miss costs in these models: 100 ns at 3 GHz, and a refill of the pipeline. As on a real
 * core, that is not what ipcprof assumes where it lacks an exact event.
 */
#define FAKE_CYCLES_PER_CACHE_MISS 300.0
#define FAKE_CYCLES_PER_BRANCH_MISS 13.0
