/* What the two units of the `layers` program share. */
#pragma once

#include <stdint.h>

#define NOINLINE __attribute__((noinline))

static inline __attribute__((always_inline)) uint64_t scramble(uint64_t value)
{
    __asm__("" : "+r"(value));
    return (value * value + 1) * value * value; /* scramble's line */
}

uint64_t second_unit(uint64_t value);
