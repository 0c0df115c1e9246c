/*
 * Finds the frame pointer of x86-64 code where only the stack pointer is known, by following the
 * function from its entry and adding up what happens to the stack pointer on the way.
 */
#pragma once

#include "symbolize/module/module.h"

#define WAY_IN_UNKNOWN INT64_C(-1)

/*
 * By how many bytes rbp is above rsp at the instruction that holds `offset`. WAY_IN_UNKNOWN if the
 * function keeps no frame pointer there, or if its frame has no fixed size.
 */
int64_t way_in_frame_bytes(Module *module, uint64_t offset);
