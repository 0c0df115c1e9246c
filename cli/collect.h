/* A live collection, as every command that collects runs it. */
#pragma once

#include "cli/options.h"
#include "profiler/host/runtimes/node_launch.h"

typedef struct {
    Target *target;
    Profile *profile;
    Recording *recording;
    NodeFiles *node_files; /* NULL unless it launched Node.js */
    int status;            /* to pass on, once finished */
} Collection;

/* Set once SIGINT, SIGTERM or SIGHUP has arrived during a collection. */
const gint *collection_interrupted(void);

bool collection_has_target(const Options *options);

/* Checks that the options name exactly one target. */
bool collection_check(const Options *options, GError **error);

/* `streams` are as for target_launch(). Both kinds of options must outlive the collection. */
Collection *collection_start(const Options *options, const RecordingOptions *recording,
                             const int streams[3], GError **error);

/* Waits for the end or a signal, with progress on a terminal that no command is using. */
void collection_wait(Collection *collection);

/* Completes the profile and ends a launched command. Fails only if saving did. */
bool collection_finish(Collection *collection, GError **error);

/* Ends a launched command too, but does not wait to complete a profile that nobody will read. */
void collection_abandon(Collection *collection);

void collection_free(Collection *collection);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Collection, collection_free)
