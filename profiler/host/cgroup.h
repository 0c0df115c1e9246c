/* Control groups of either version: their limits, and their processes. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

/* How much more memory we can take before any of our groups is at its limit; or UINT64_MAX. */
uint64_t cgroup_spare_bytes(void);

/* The tightest CPU quota, in CPUs, among the groups that hold both us and `pid`; or INFINITY. */
double cgroup_shared_quota(pid_t pid);

/* The groups whose CPU quota would hold for `pid`, as paths for system_text(). */
GPtrArray *cgroup_cpu_folders(pid_t pid);

typedef struct {
    double cpus;
    uint64_t periods, throttled_periods; /* so far */
} CgroupQuota;

/* False if that group has no quota of its own. */
bool cgroup_read_quota(const char *folder, CgroupQuota *quota);

/*
 * The folder of a group, given as such or as /proc/PID/cgroup names it; NULL if there is none. The
 * caller frees it.
 */
char *cgroup_find(const char *name);

/* The pid_t of all processes in that folder's group and in those below it, but for this one. */
GArray *cgroup_processes(const char *folder);
