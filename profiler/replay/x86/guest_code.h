/* The guest's instructions, decoded a block at a time. */
#pragma once

#include "profiler/replay/x86/emit.h"
#include "symbolize/decode/zydis.h"

#define MAX_BLOCK_BYTES 256
#define MAX_BLOCK_INSTRUCTIONS 48

typedef enum {
    ENDS_OPEN, /* too long, or before what cannot be translated */
    ENDS_IN_JUMP,
    ENDS_IN_CONDITIONAL_JUMP,
    ENDS_IN_CALL,
    ENDS_IN_INDIRECT_JUMP,
    ENDS_IN_INDIRECT_CALL,
    ENDS_IN_RETURN,
    ENDS_IN_SYSTEM_CALL,
} BlockEnding;

typedef struct {
    uint64_t address;
    const uint8_t *bytes;
    ZydisDecodedInstruction info;
    ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
    /* The status flags whose values before it may still be read. */
    CpuFlags live_flags;
} GuestInstruction;

typedef struct {
    uint64_t address;
    unsigned size, count;
    BlockEnding ending;
    uint8_t bytes[MAX_BLOCK_BYTES];
    GuestInstruction instructions[MAX_BLOCK_INSTRUCTIONS];
} GuestBlock;

/*
 * Decodes up to the first branch, given the address, the bytes and how many there are in `size`.
 * False if the first instruction is invalid or cannot run in the sandbox.
 */
bool guest_block_decode(GuestBlock *block);

/* Where a block that ends in a direct jump or call goes on, or 0. */
uint64_t guest_block_successor(const GuestBlock *block);

/* Given the code at that successor, works out anew which flags are live. */
void guest_block_look_ahead(GuestBlock *block, const uint8_t *bytes, size_t size);

/* Whether the bytes start with an instruction that a `rep` prefix repeats. */
bool guest_code_repeats(const uint8_t *bytes, size_t size);

/* The general register that holds `reg`, or NO_GPR. */
Gpr gpr_of(ZydisRegister reg);

/* The instruction's explicit memory operand, or NULL. */
const ZydisDecodedOperand *guest_memory_operand(const GuestInstruction *instruction);

/* The target of a direct branch, or the address of a RIP-relative operand. */
uint64_t guest_absolute_address(const GuestInstruction *instruction,
                                const ZydisDecodedOperand *operand);

/* Whether it atomically swaps a word that others can reach, as taking a lock or a ticket does. */
bool guest_is_exchange(const GuestInstruction *instruction);

/* Whether what follows may depend on other threads: it is an exchange, or a `pause`. */
bool guest_may_meet(const GuestInstruction *instruction);

/* Whether a trace holds the address of its load or store. */
bool guest_access_is_traced(const GuestInstruction *instruction);
