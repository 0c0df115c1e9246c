/*
 * A fixed job whose speed a neighbour on the core hardly changes: one chain of multiplications.
 * It has a heap the size of a small interpreter's, for replay to copy. Prints its wall time.
 */
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

#define STEPS UINT64_C(3000000000)

char heap[12 << 20];

static double seconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

int main(void)
{
    memset(heap, 1, sizeof heap);
    double start = seconds();
    uint64_t value = 3;
    for (uint64_t step = 0; step < STEPS; step++)
        value = value * value + step;
    printf("%f %d\n", seconds() - start, (int)(value & 1));
    return 0;
}
