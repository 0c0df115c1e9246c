/*
 * A fixed job whose speed a neighbour on the core hardly changes: one chain of multiplications.
 * It has a heap the size of a small interpreter's, for replay to copy.
 *
 * Prints its wall time, and what that would have been had nothing interrupted it. A VM's clock
 * wanders by more than a profiler costs, so the job times its own slices: most see no interrupt,
 * and the median of a few neighbours gives the undisturbed speed of that moment.
 */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define SLICE_STEPS 30000
#define NEIGHBOURS 250
#define GROUPS 400

char heap[12 << 20];
static float slices[GROUPS][NEIGHBOURS];

static double seconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static int compare(const void *left, const void *right)
{
    float a = *(const float *)left, b = *(const float *)right;
    return (a > b) - (a < b);
}

static double undisturbed_seconds(void)
{
    double sum = 0;
    for (int group = 0; group < GROUPS; group++) {
        qsort(slices[group], NEIGHBOURS, sizeof(float), compare);
        sum += (double)slices[group][NEIGHBOURS / 2] * NEIGHBOURS;
    }
    return sum;
}

int main(void)
{
    memset(heap, 1, sizeof heap);
    double start = seconds(), last = start;
    uint64_t value = 3;
    for (int slice = 0; slice < GROUPS * NEIGHBOURS; slice++) {
        for (uint64_t step = 0; step < SLICE_STEPS; step++)
            value = value * value + step;
        __asm__ volatile("" : "+r"(value));
        double now = seconds();
        slices[slice / NEIGHBOURS][slice % NEIGHBOURS] = (float)(now - last);
        last = now;
    }
    printf("%f %f\n", last - start, undisturbed_seconds());
    return 0;
}
