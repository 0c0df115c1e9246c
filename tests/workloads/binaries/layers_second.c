/* The second unit of `layers`, which the tests also build with another compiler or as a library. */
#include "layers.h"

#ifndef WORKER
#define WORKER second_worker
#endif

NOINLINE static uint64_t WORKER(uint64_t value)
{
    for (int i = 0; i < 300000; i++)
        value = scramble(value); /* second_worker's line */
    return value;
}

NOINLINE uint64_t second_unit(uint64_t value)
{
    return WORKER(value) + 1;
}
