/* How the kernel and machine of a recording relate to those that we run on. */
#pragma once

#include "profiler/perfdata/metadata.h"

/* Whether the recording was made under the very build of the kernel that is running. */
bool running_kernel_matches(const Metadata *metadata, const char *build_id);

/* Where a symbol is at present, or 0 if that is hidden from us. Each boot moves the kernel. */
uint64_t running_kernel_address(const char *symbol);

/* Whether it was plainly made on another machine. A container or an upgrade is not enough. */
bool running_kernel_is_elsewhere(const Metadata *metadata);
