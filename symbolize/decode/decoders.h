/* What each architecture supplies to decode.c. */
#pragma once

#include "symbolize/decode/decode.h"

#define ARM64_INSTRUCTION_SIZE 4

/* `instruction` arrives as a plain one with its address. Texts are NULL for bad bytes. */
bool x86_decode(const uint8_t *code, size_t size, Instruction *instruction);
char *x86_text(const uint8_t *code, size_t size, uint64_t address);

bool arm64_decode(const uint8_t *code, size_t size, Instruction *instruction);
char *arm64_text(const uint8_t *code, size_t size, uint64_t address);
