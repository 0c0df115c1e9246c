/* Zydis, through the few calls that differ between its versions 3.2, 4 and 5. */
#pragma once

#include <Zydis/Zydis.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Bits of RFLAGS. Zydis's own names are such masks in version 4, but bit numbers in version 3. */
typedef uint32_t CpuFlags;
#define CARRY_FLAG 0x1U
#define STATUS_FLAGS 0x8d5U /* carry, parity, adjust, zero, sign and overflow */

/*
 * Decodes one instruction of 64-bit code; false if there is none. `operands` has room for
 * ZYDIS_MAX_OPERAND_COUNT, of which the unused are zeroed. With NULL it may take less time.
 */
bool zydis_decode(const uint8_t *code, size_t size, ZydisDecodedInstruction *info,
                  ZydisDecodedOperand *operands);

/* How many of the operands are written out in assembly. They come first. */
unsigned zydis_visible_operands(const ZydisDecodedInstruction *info);

/* Whether a memory operand is that of a gather or scatter. */
bool zydis_has_vector_index(const ZydisDecodedOperand *memory);

CpuFlags zydis_flags_read(const ZydisDecodedInstruction *info);

/* Includes those that it leaves undefined. */
CpuFlags zydis_flags_written(const ZydisDecodedInstruction *info);

/* Writes the instruction at `address` into `text`; false if that does not fit. */
bool zydis_format(const ZydisFormatter *formatter, const ZydisDecodedInstruction *info,
                  const ZydisDecodedOperand *operands, uint64_t address, char *text, size_t size);
