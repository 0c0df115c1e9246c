/* Which data addresses the registers of a sample give away. */
#pragma once

#include "symbolize/decode/flow.h"

/* The registers that a loop sets in one place at most. Each always holds some iteration's value. */
RegisterSet steady_registers(const Flow *flow, uint32_t loop);

/*
 * Whether register `number`, in a thread that is about to run instruction `at`, holds the value
 * that instruction `access` of the same block has just used or is about to use.
 */
bool register_serves(const Flow *flow, uint32_t access, uint32_t at, uint8_t number);

/* The operand's address; `bias` is what loading added to the code's. False if it cannot be told. */
bool operand_address(const MemoryOperand *memory, const Registers *registers, uint64_t bias,
                     uint64_t *address);
