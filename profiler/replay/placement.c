#include "profiler/replay/placement.h"

#include "profiler/events/kernel.h"
#include "profiler/profile.h"

#define RECENT_NS (50 * NS_PER_MS)

void placement_init(Placement *placement)
{
    *placement = (Placement){0};
    sched_getaffinity(0, sizeof placement->allowed, &placement->allowed);
    g_autoptr(GArray) online = kernel_cpus(&real_kernel, "sys/devices/system/cpu/online");
    for (guint i = 0; i < online->len && g_array_index(online, int, i) < CPU_SETSIZE; i++) {
        int cpu = g_array_index(online, int, i);
        g_autoptr(GArray) siblings = kernel_cpus(
            &real_kernel, "sys/devices/system/cpu/cpu%d/topology/thread_siblings_list", cpu);
        placement->core[cpu] = siblings->len ? MIN(g_array_index(siblings, int, 0), cpu) : cpu;
    }
}

void placement_note(Placement *placement, uint32_t cpu, uint64_t time_ns)
{
    if (cpu < CPU_SETSIZE)
        placement->used_ns[cpu] = time_ns;
}

bool placement_move(const Placement *placement, uint64_t now_ns)
{
    cpu_set_t idle_cpus = placement->allowed, busy_cores = {0};
    for (int cpu = 0; cpu < CPU_SETSIZE; cpu++) {
        if (placement->used_ns[cpu] + RECENT_NS > now_ns) {
            CPU_CLR(cpu, &idle_cpus);
            CPU_SET(placement->core[cpu], &busy_cores);
        }
    }
    cpu_set_t idle_cores = idle_cpus;
    for (int cpu = 0; cpu < CPU_SETSIZE; cpu++)
        if (CPU_ISSET(placement->core[cpu], &busy_cores))
            CPU_CLR(cpu, &idle_cores);
    const cpu_set_t *best = CPU_COUNT(&idle_cores)  ? &idle_cores
                            : CPU_COUNT(&idle_cpus) ? &idle_cpus
                                                    : &placement->allowed;
    sched_setaffinity(0, sizeof *best, best);
    return CPU_COUNT(&idle_cpus) > 0;
}

void placement_stay(void)
{
    cpu_set_t here = {0};
    CPU_SET(sched_getcpu(), &here);
    sched_setaffinity(0, sizeof here, &here);
}
