/* What this machine knows of the kernel under which a recording was made. */
#pragma once

#include "profiler/perfdata/metadata.h"

/* Whether that very build of the kernel is running. `build_id` may be NULL. */
bool recorded_kernel_is_running(const Metadata *metadata, const char *build_id);

/* Whether it plainly ran on another machine. A container or an upgrade is not enough. */
bool recorded_kernel_is_elsewhere(const Metadata *metadata);

/*
 * The path of a list of its symbols, the running kernel's or perf's cached copy, and the `address`
 * that `symbol` has there. NULL if there is none that shows addresses. The caller frees it.
 */
char *recorded_kernel_symbols(const Metadata *metadata, const char *build_id, const char *symbol,
                              uint64_t *address);
