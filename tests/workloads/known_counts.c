/* For real counters: a loop of a known number of instructions, and one that waits for memory. */
#include <stdint.h>
#include <stdlib.h>

#define TURNS 100000000L
#define NODES ((size_t)1 << 26)
#define HOPS 10000000

/* Four instructions per turn. Each multiplication takes 3 cycles or more, and waits for the last.
 */
__attribute__((noinline)) static void multiply(void)
{
    long turns = TURNS, product = 3;
    __asm__ volatile("1: imul %1, %1; imul %1, %1; dec %0; jnz 1b"
                     : "+r"(turns), "+r"(product)
                     :
                     : "cc");
}

__attribute__((noinline)) static uint64_t chase(const uint64_t *next)
{
    uint64_t at = 0;
    for (int hop = 0; hop < HOPS; hop++)
        at = next[at];
    return at;
}

int main(void)
{
    uint64_t *next = malloc(NODES * sizeof *next);
    /* A generator of full period, so the walk visits every node. */
    for (size_t i = 0; i < NODES; i++)
        next[i] = (i * 1664525 + 1013904223) % NODES;
    multiply();
    uint64_t end = chase(next);
    free(next);
    return end >= NODES;
}
