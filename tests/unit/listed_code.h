/*
 * Machine code as an assembler lists it: a line for each instruction, with its bytes in hex and
 * then its text, which is only for the reader. NULL ends a listing.
 */
#pragma once

#include "symbolize/decode/flow.h"

#define LISTED_ADDRESS 0x401000

GBytes *listed_bytes(const char *const *listing);

/* Its instructions are numbered like the lines. */
Flow *listed_flow(Arch arch, const char *const *listing);
