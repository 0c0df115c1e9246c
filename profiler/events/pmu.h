/* Finds this machine's core PMUs in sysfs. */
#pragma once

#include "profiler/events/families/family.h"

#include <glib.h>

typedef struct {
    char *name;
    uint32_t type;
    GArray *cpus; /* int: those of its CPUs that are online; never empty */
    const Family *family;
    CoreType core;
} Pmu;

/* An array of Pmu, by their first CPU, which frees their contents. A hybrid CPU has several. */
GArray *pmus_find(const GArray *online);

/* False if the core says that it lacks the event, which would then open and count nothing. */
bool pmu_has_event(const Pmu *pmu, const FamilyEvent *event);

/* The raw code of an event that the kernel lists for an Intel core; 0 if it lists none. */
uint64_t pmu_code(const Pmu *pmu, const char *name);
