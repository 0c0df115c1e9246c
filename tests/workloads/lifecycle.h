/* Functions that use a known amount of CPU time, nearly all of it in their own code. */
#pragma once

#include <time.h>

#define SPELL_MS 300L

static inline long thread_microseconds(void)
{
    struct timespec used;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
    return used.tv_sec * 1000000 + used.tv_nsec / 1000;
}

/*
 * Each names itself in its assembly, so that the compiler cannot merge them. `x` never repeats, so
 * that replay can follow their progress.
 */
#define BURNER(name)                                            \
    __attribute__((noinline)) void name(long milliseconds)      \
    {                                                           \
        long end = thread_microseconds() + milliseconds * 1000; \
        for (unsigned long x = 1; thread_microseconds() < end;) \
            for (int i = 0; i < 50000; i++, x *= 1000003)       \
                __asm__ volatile("/* " #name " */" : "+r"(x));  \
    }
