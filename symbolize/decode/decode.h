/* Bytes to instructions, the same for every architecture. */
#pragma once

#include "symbolize/arch.h"

#include <stdbool.h>
#include <stddef.h>

typedef enum {
    BRANCH_NONE,
    BRANCH_CONDITIONAL,
    BRANCH_JUMP,
    BRANCH_INDIRECT, /* a jump through a register or memory */
    BRANCH_CALL,
    BRANCH_RETURN, /* or anything else that does not go on */
} BranchKind;

typedef struct {
    uint64_t address;
    uint64_t target; /* of a direct branch or call, otherwise 0 */
    uint8_t size;
    BranchKind branch;
    bool loads, stores;
} Instruction;

/* Returns false if the bytes are no instruction. */
bool decode_instruction(Arch arch, const uint8_t *code, size_t size, uint64_t address,
                        Instruction *instruction);

/* The assembly text of the first instruction, or "(bad)". The caller frees it. */
char *decode_text(Arch arch, const uint8_t *code, size_t size, uint64_t address);
