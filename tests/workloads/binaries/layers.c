/* Spends its time in inlined code, in another unit and in a section of its own: layers SECONDS */
#include "layers.h"

#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#define ROUNDS 300000

volatile uint64_t global_sink;

__attribute__((cold, noreturn)) NOINLINE static void give_up(uint64_t value)
{
    printf("%lu\n", (unsigned long)value);
    exit(1);
}

static inline __attribute__((always_inline)) uint64_t scramble_twice(uint64_t value)
{
    return scramble(scramble(value) + 1); /* scramble_twice's line */
}

NOINLINE static uint64_t first_unit(uint64_t value)
{
    for (int i = 0; i < ROUNDS; i++)
        value = scramble_twice(value); /* first_unit's line */
    if (global_sink == 1)
        give_up(scramble(value));
    return value;
}

__attribute__((section("other_code"))) NOINLINE static uint64_t own_section(uint64_t value)
{
    for (int i = 0; i < ROUNDS; i++)
        value = scramble(value);
    return value;
}

NOINLINE static void middle(uint64_t seed)
{
    global_sink = second_unit(own_section(first_unit(seed))) << 1;
}

int main(int argc, char **argv)
{
    double seconds = argc > 1 ? atof(argv[1]) : 0;
    for (clock_t now; (double)(now = clock()) < seconds * CLOCKS_PER_SEC;)
        middle((uint64_t)now);
    return 0;
}
