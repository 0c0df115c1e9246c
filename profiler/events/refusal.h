/* Finds out why the kernel refused, and what would lift it. Each sets `error` and returns false. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

/* Descriptors that sampling leaves for binaries, debug files, sources and the saved profile. */
#define SPARE_FILES 128U

/* An event on ipcprof itself failed with the errno `cause`. */
bool refuse_events(int cause, GError **error);

/* Events work on ipcprof itself, but failed on this process. */
bool refuse_process(pid_t pid, int cause, GError **error);

/* The same on every process. */
bool refuse_everything(int cause, GError **error);

/* The events need this many descriptors. */
bool refuse_files(uint64_t needed, GError **error);

/* The smallest rings need this many bytes in all. */
bool refuse_locked_memory(uint64_t needed, GError **error);

/* What the hard limit on open files leaves for events. */
uint64_t files_for_events(void);

/* kernel.perf_event_paranoid. */
int paranoid_level(void);

/* Why one hardware event did not open, from the errno. The caller frees it. */
char *refusal_of_event(int cause);
