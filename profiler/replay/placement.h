/* Keeps our own work off the cores that the target is using. It takes no lock. */
#pragma once

#include <sched.h>
#include <stdbool.h>
#include <stdint.h>

typedef struct {
    cpu_set_t allowed;
    uint64_t used_ns[CPU_SETSIZE]; /* when the target was last seen on each CPU */
    uint16_t core[CPU_SETSIZE];    /* the first of the CPUs that share a core with each */
} Placement;

/* Starts from the CPUs that the calling thread may use. */
void placement_init(Placement *placement);
void placement_note(Placement *placement, uint32_t cpu, uint64_t time_ns);

/*
 * Moves the calling thread to idle cores, failing that to idle CPUs. Failing that too, it may run
 * anywhere, and the result is false.
 */
bool placement_move(const Placement *placement, uint64_t now_ns);

/*
 * Keeps the calling thread on its present CPU. The sandbox follows it there: the two take turns
 * many times in a window, and on a VM waking another CPU for each turn doubles the cost.
 */
void placement_stay(void);
