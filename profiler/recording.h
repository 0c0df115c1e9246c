/* A live collection: picks the method, and runs the threads that fill, resolve and save a profile.
 */
#pragma once

#include "base/progress.h"
#include "profiler/events/plan.h"
#include "profiler/host/process/target.h"
#include "profiler/ingest/resolve.h"

#define RECORDING_DEFAULT_FREQUENCY 997U /* prime, so that it locks on to no periodic work */

typedef struct Recording Recording;

typedef struct {
    Method method;
    unsigned frequency;
    bool steady; /* the user chose that rate, so it holds for all threads at all times */
    Stacks stacks;
    bool on_screen;        /* somebody watches it grow */
    double max_pause_ms;   /* 0 for the default */
    double seconds;        /* 0 for no limit */
    const char *save_path; /* written as the run goes; may be NULL */
    ResolveOptions resolve;
} RecordingOptions;

/* Starts to fill `profile`, and releases a launched target. The arguments must outlive it. */
Recording *recording_start(Target *target, const RecordingOptions *options, Profile *profile,
                           GError **error);
void recording_free(Recording *recording);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Recording, recording_free)

/* Whether sampling is over: the time ran out, or the target ended. Thread-safe. */
bool recording_ended(Recording *recording);

/* Waits until then, but no longer than `timeout_ms`. */
void recording_await_end(Recording *recording, unsigned timeout_ms);

/* The user has selected this process, so replay may pause it and its descendants. Thread-safe. */
void recording_name_process(Recording *recording, pid_t pid);

/*
 * A save that fails stops nothing, and is tried again until the end. This returns the first such
 * failure, once, for the caller to show and free; otherwise NULL. Thread-safe.
 */
GError *recording_take_save_trouble(Recording *recording);

/*
 * Stops, then completes the profile and its file: pending windows, names and lines. Fails if the
 * file could not be written; the profile is whole even then. Call it once, from any thread.
 */
bool recording_finish(Recording *recording, ProgressFn progress, GError **error);
