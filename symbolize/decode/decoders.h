/* What each architecture supplies to decode.c. */
#pragma once

#include "symbolize/decode/decode.h"

#define ARM64_INSTRUCTION_SIZE 4

/* `instruction` arrives as a plain one with its address. Texts are NULL for bad bytes. */
bool x86_decode(const uint8_t *code, size_t size, Instruction *instruction);
char *x86_text(const uint8_t *code, size_t size, uint64_t address);

bool arm64_decode(const uint8_t *code, size_t size, Instruction *instruction);
char *arm64_text(const uint8_t *code, size_t size, uint64_t address);

/* NULL unless Capstone takes all of the bytes as one instruction. */
char *capstone_text(Arch arch, const uint8_t *code, size_t size, uint64_t address);

static inline Formula formula_sum(uint8_t first, int64_t first_factor, uint8_t second,
                                  int64_t second_factor, int64_t constant)
{
    return (Formula){FORMULA_SUM,
                     {(int32_t)first_factor, (int32_t)second_factor},
                     (int32_t)constant,
                     {first, second}};
}

static inline Formula formula_shift(uint8_t term, unsigned bits)
{
    return bits < 31 ? formula_sum(term, 1 << bits, NO_REGISTER, 0, 0) : (Formula){0};
}

static inline Formula formula_product(uint8_t first, uint8_t second, int32_t sign)
{
    return (Formula){FORMULA_PRODUCT, {sign, 1}, 0, {first, second}};
}
