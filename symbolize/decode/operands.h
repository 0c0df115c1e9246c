/* Which data addresses the registers of a sample give away. */
#pragma once

#include "symbolize/decode/flow.h"

/*
 * Whether register `number`, in a thread that is about to run instruction `at`, holds a value that
 * instruction `access` has just used or is about to use. In a loop, that of the next or the last
 * iteration will do.
 */
bool register_serves(const Flow *flow, uint32_t access, uint32_t at, uint8_t number);

/* The operand's address; `bias` is what loading added to the code's. False if it cannot be told. */
bool operand_address(const MemoryOperand *memory, const Registers *registers, uint64_t bias,
                     uint64_t *address);
