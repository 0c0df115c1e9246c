/*
 * Finds out where threads' wall time goes, by looking at them through /proc from a thread of its
 * own. It opens no event and stops no thread, so a context switch costs the target nothing.
 */
#pragma once

#include "profiler/host/placement.h"
#include "profiler/ingest/look.h"

#include <stdbool.h>

typedef struct Watcher Watcher;

/* NULL if this kernel keeps no account of threads' time. It copies `stack_bytes` of a stack. */
Watcher *watcher_new(size_t stack_bytes, Placement *placement);
void watcher_free(Watcher *watcher);

/* The rest is for one thread. Adding a thread twice does nothing. */

/* `born_ns` is 0 for a thread that is older than the run. */
void watcher_add_thread(Watcher *watcher, pid_t pid, pid_t tid, uint64_t born_ns);
void watcher_add_process(Watcher *watcher, pid_t pid);

/* The oldest look, if it is from `until_ns` or before; otherwise NULL. The caller frees it. */
Look *watcher_take(Watcher *watcher, uint64_t until_ns);

/* Whether the kernel has refused to tell where some thread waits. */
bool watcher_was_refused(Watcher *watcher);

/* Looks at every thread one last time. */
void watcher_stop(Watcher *watcher);
