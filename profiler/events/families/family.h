/* What is known about each family of cores: how to tell it, its events and its formulas. */
#pragma once

#include "profiler/model/role.h"

#include <stddef.h>
#include <stdint.h>

typedef enum {
    VENDOR_OTHER,
    VENDOR_INTEL,
    VENDOR_AMD,
    VENDOR_ARM, /* any maker's core with the architecture's PMUv3 */
} Vendor;

typedef struct {
    Vendor vendor;
    unsigned group; /* x86: the family. Arm: the implementer */
    unsigned model; /* x86: the model. Arm: part, variant and revision, as in 0xd4903 for r0p3 */
} CpuId;

/* These tables end with an entry of zeros. */

typedef struct {
    unsigned group, first, last;
    const char *pmu; /* on a hybrid CPU, the PMU of this kind of core */
} ModelRange;

typedef struct {
    const char *name; /* the vendor's, in lower case */
    Role role;        /* ROLE_OTHER: one of the two that measure a width shared under SMT */
    uint64_t config;
    unsigned precise;         /* the highest precise_ip to ask for */
    uint64_t precise_config;  /* if another code is needed for that */
    uint64_t fallback_config; /* the same event on a general counter, if `config` is refused */
} FamilyEvent;

typedef struct Family Family;

struct Family {
    CoreType type;
    Vendor vendor;
    const ModelRange *models; /* NULL for the vendor's other models */
    /* Cycles, instructions, then the most useful first. */
    const FamilyEvent *events;
    bool generic;               /* their codes are PERF_COUNT_HW_*, not raw */
    const FamilyEvent *aliases; /* further raw codes that perf may have recorded; or NULL */
    unsigned free_counters;     /* beside cycles, instructions and the NMI watchdog */
    bool loads_stand_alone;     /* the manual allows no other precise event beside precise loads */
    /* Sets the shares that it can. They are clamped and completed afterwards. May be NULL. */
    void (*formulas)(const Family *family, const CoreType *core, const double *sums, TopDown *out);
    /* For Arm's formulas: cycles per flush that belong to bad speculation, and an erratum. */
    double frontend_flush_cycles, backend_flush_cycles, excess_stalls_per_cycle;
};

/* Each vendor's families, up to one without a name. The first that matches is taken. */
extern const Family intel_families[], amd_families[], arm_families[];

/* Counts through all families, and returns NULL after the last. */
const Family *family_at(size_t index);

/* Never NULL: an unknown model gets generic events. `pmu` may be NULL. */
const Family *family_of(CpuId cpu, const char *pmu);
const Family *family_named(const char *key);

CpuId cpu_id_of_midr(uint64_t midr);

/* `text` holds the vendor's name somewhere, like /proc/cpuinfo. */
CpuId cpu_id_of_x86(const char *text, unsigned family, unsigned model);

/* For formulas. */

static inline void top_down_stand_in(TopDown *out, Stall stall, double share)
{
    out->share[stall] = share;
    out->stand_in[stall] = true;
}

/* `part / whole`, but 0 for no part of nothing. */
static inline double part_of(double part, double whole)
{
    return part == 0 && whole == 0 ? 0 : part / whole;
}

/* The cycles that the last level's misses would cost one after the other; NAN if not counted. */
double miss_cycles(const CoreType *core, const double *sums);

/* Formulas for cores that count stalled cycles, but not what they wait for. */
void stalled_cycles_formulas(const Family *family, const CoreType *core, const double *sums,
                             TopDown *out);
