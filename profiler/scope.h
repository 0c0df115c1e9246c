/*
 * The processes of a live run: makes each known to ingest, has its threads watched, and knows which
 * of them the user has named, since replay may pause no others.
 */
#pragma once

#include "profiler/host/process/target.h"
#include "profiler/ingest/ingest.h"
#include "profiler/waits/watcher.h"

typedef struct Scope Scope;

/*
 * Call it once events are on. `others` has the pid_t that are sampled beside the target's own. It
 * takes `watcher`, which may be NULL. The other arguments must outlive it.
 */
Scope *scope_new(const Target *target, const GArray *others, Watcher *watcher, Profile *profile,
                 Ingest *ingest, GError **error);
void scope_free(Scope *scope);

/* From now on the process counts as named, with its descendants. For any thread. */
void scope_name_process(Scope *scope, pid_t pid);

/* The rest is for the thread that delivers the records. */

/* Ingests the looks that came before the record, and then the record. */
void scope_take_record(Scope *scope, const Record *record);
bool scope_is_named(Scope *scope, pid_t pid);

/* Ingests the looks up to that time, for when no record comes. */
void scope_take_looks(Scope *scope, uint64_t until_ns);

/* Takes a last look at every thread, and none after it. */
void scope_stop(Scope *scope);
