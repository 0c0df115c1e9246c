/* What gets profiled: running processes, some of their threads, a cgroup, or a command that we
 * start. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <sys/types.h>

typedef struct {
    GArray *pids;              /* pid_t: the processes */
    GArray *tids;              /* pid_t: only these threads; empty for all, present and future */
    bool launched;             /* a child that waits before its exec until target_release() */
    bool no_children;          /* leave out other processes, however they descend from these */
    bool everything;           /* sample all other processes too; `pids` may then be empty */
    char *cgroup;              /* the folder of a group to sample instead of `pids`, or NULL */
    char *command;             /* for display */
    struct TargetState *state; /* private */
} Target;

/* Each is a comma-separated list, or NULL. A process may also be given by name. */
Target *target_attach(const char *processes, const char *threads, GError **error);

/* A group's path is as for cgroup_find(). */
Target *target_cgroup(const char *path, GError **error);

/* Names no process, and is only of use with `everything` set. */
Target *target_nameless(void);

/* Whether it takes in processes that descend from none of its own. */
static inline bool target_is_open_ended(const Target *target)
{
    return target->everything || target->cgroup;
}

/* A few of its present pid_t, by which to find its cgroups. The caller frees the array. */
GArray *target_examples(const Target *target);

/* `streams` become the command's standard input, output and error; -1 leaves ours. */
Target *target_launch(char *const *command, const int streams[3], GError **error);

/* Lets a launched command exec, and fails if it cannot. */
bool target_release(Target *target, GError **error);

bool target_ended(Target *target);

/*
 * Ends a launched command that still runs; an attached process runs on. Returns the status to pass
 * on, as a shell gives it, or 0 unless the command ended by itself.
 */
int target_finish(Target *target);

void target_free(Target *target);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Target, target_free)
