/* Keeps our own work off the cores that the target is using. It takes no lock. */
#pragma once

#include <sched.h>
#include <stdint.h>

typedef struct {
    cpu_set_t allowed;
    uint64_t used_ns[CPU_SETSIZE]; /* when the target was last seen on each CPU */
    uint16_t core[CPU_SETSIZE];    /* the first of the CPUs that share a core with each */
} Placement;

/* Starts from the CPUs that the calling thread may use. */
void placement_init(Placement *placement);
void placement_note(Placement *placement, uint32_t cpu, uint64_t time_ns);

/* Moves the calling thread to idle cores, failing that to idle CPUs, failing that to any. */
void placement_move(const Placement *placement, uint64_t now_ns);
