#include "profiler/host/cgroup.h"

#include "profiler/host/system_files.h"

#include <glib.h>
#include <math.h>
#include <string.h>
#include <unistd.h>

#define MOUNT "sys/fs/cgroup"

/* The number after `label`. The kernel writes "no limit" as max or -1, which give `otherwise`. */
static uint64_t read_number(const char *folder, const char *name, const char *label,
                            uint64_t otherwise)
{
    g_autofree char *text = system_text("%s/%s", folder, name);
    const char *start = text ? strstr(text, label) : NULL;
    if (!start || !g_ascii_isdigit(start[strlen(label)]))
        return otherwise;
    return g_ascii_strtoull(start + strlen(label), NULL, 10);
}

/* Every ancestor's limit holds too. In a container, only the topmost folder may exist. */
static void add_with_ancestors(GPtrArray *folders, const char *mount, char *group)
{
    for (char *end = group + strlen(group); end; end = strrchr(group, '/')) {
        *end = '\0';
        g_ptr_array_add(folders, g_build_filename(mount, group, NULL));
    }
}

/* Of a process's groups in the unified hierarchy, and in that of a version 1 `controller`. */
static GPtrArray *list_folders(const char *process, const char *controller)
{
    GPtrArray *folders = g_ptr_array_new_with_free_func(g_free);
    g_autofree char *text = system_text("proc/%s/cgroup", process);
    g_auto(GStrv) lines = g_strsplit(text ? text : "", "\n", -1);
    for (char **line = lines; *line; line++) {
        g_auto(GStrv) fields = g_strsplit(*line, ":", 3); /* number, controllers, group */
        if (g_strv_length(fields) < 3)
            continue;
        g_auto(GStrv) controllers = g_strsplit(fields[1], ",", -1);
        g_autofree char *mount = g_build_filename(MOUNT, fields[1], NULL);
        if (!*controllers || g_strv_contains((const char *const *)controllers, controller))
            add_with_ancestors(folders, mount, fields[2]);
    }
    return folders;
}

static uint64_t spare_bytes_in(const char *folder)
{
    static const struct {
        const char *limit, *usage;
        const char *droppable; /* in memory.stat: counted as used, but given up on demand */
    } limits[] = {
        {"memory.max", "memory.current", "\ninactive_file "},
        {"memory.high", "memory.current", "\ninactive_file "}, /* the group is slowed above it */
        {"memory.limit_in_bytes", "memory.usage_in_bytes", "\ntotal_inactive_file "},
    };
    uint64_t spare = UINT64_MAX;
    for (size_t i = 0; i < G_N_ELEMENTS(limits); i++) {
        uint64_t limit = read_number(folder, limits[i].limit, "", UINT64_MAX);
        if (limit == UINT64_MAX)
            continue;
        uint64_t used = read_number(folder, limits[i].usage, "", 0);
        uint64_t droppable = read_number(folder, "memory.stat", limits[i].droppable, 0);
        used -= MIN(used, droppable);
        spare = MIN(spare, limit - MIN(limit, used));
    }
    return spare;
}

uint64_t cgroup_spare_bytes(void)
{
    g_autoptr(GPtrArray) folders = list_folders("self", "memory");
    uint64_t spare = UINT64_MAX;
    for (guint i = 0; i < folders->len; i++) {
        uint64_t here = spare_bytes_in(folders->pdata[i]);
        spare = MIN(spare, here);
    }
    return spare;
}

static double quota_in(const char *folder)
{
    uint64_t quota_us = read_number(folder, "cpu.max", "", 0);
    uint64_t period_us = read_number(folder, "cpu.max", " ", 0);
    if (!quota_us) {
        quota_us = read_number(folder, "cpu.cfs_quota_us", "", 0);
        period_us = read_number(folder, "cpu.cfs_period_us", "", 0);
    }
    return quota_us && period_us ? (double)quota_us / (double)period_us : INFINITY;
}

GPtrArray *cgroup_cpu_folders(pid_t pid)
{
    g_autofree char *process = g_strdup_printf("%d", pid);
    return list_folders(process, "cpu");
}

bool cgroup_read_quota(const char *folder, CgroupQuota *quota)
{
    quota->cpus = quota_in(folder);
    if (isinf(quota->cpus))
        return false;
    quota->periods = read_number(folder, "cpu.stat", "nr_periods ", 0);
    quota->throttled_periods = read_number(folder, "cpu.stat", "nr_throttled ", 0);
    return true;
}

double cgroup_shared_quota(pid_t pid)
{
    g_autoptr(GPtrArray) ours = list_folders("self", "cpu");
    g_autoptr(GPtrArray) theirs = cgroup_cpu_folders(pid);
    double quota = INFINITY;
    for (guint i = 0; i < ours->len; i++)
        if (g_ptr_array_find_with_equal_func(theirs, ours->pdata[i], g_str_equal, NULL))
            quota = fmin(quota, quota_in(ours->pdata[i]));
    return quota;
}

static bool is_group(const char *folder)
{
    g_autofree char *list = g_build_filename(folder, "cgroup.procs", NULL);
    return g_file_test(list, G_FILE_TEST_EXISTS);
}

char *cgroup_find(const char *name)
{
    static const char *const hierarchies[] = {"", "perf_event", "unified", "systemd"};
    if (is_group(name))
        return g_canonicalize_filename(name, NULL);
    const char *path = g_str_has_prefix(name, "0::") ? name + strlen("0::") : name;
    for (size_t i = 0; i < G_N_ELEMENTS(hierarchies); i++) {
        g_autofree char *folder = system_path(MOUNT "/%s/%s", hierarchies[i], path);
        if (is_group(folder))
            return g_canonicalize_filename(folder, NULL);
    }
    return NULL;
}

static void add_processes(GArray *pids, const char *folder)
{
    g_autofree char *path = g_build_filename(folder, "cgroup.procs", NULL);
    g_autofree char *text = NULL;
    if (!g_file_get_contents(path, &text, NULL, NULL))
        return;
    g_auto(GStrv) lines = g_strsplit(text, "\n", -1);
    for (char **line = lines; *line; line++) {
        pid_t pid = (pid_t)g_ascii_strtoll(*line, NULL, 10); /* 0 outside our namespace */
        if (pid > 0 && pid != getpid())
            g_array_append_val(pids, pid);
    }
    g_autoptr(GDir) entries = g_dir_open(folder, 0, NULL);
    for (const char *name; entries && (name = g_dir_read_name(entries));) {
        g_autofree char *below = g_build_filename(folder, name, NULL);
        add_processes(pids, below);
    }
}

GArray *cgroup_processes(const char *folder)
{
    GArray *pids = g_array_new(FALSE, FALSE, sizeof(pid_t));
    add_processes(pids, folder);
    return pids;
}
