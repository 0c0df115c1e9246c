/* How fast a core runs code that waits for no memory, where that differs most between cores. */
#pragma once

/* Zero means unknown. */
typedef struct {
    double width;                     /* instructions that it can start in a cycle */
    double float_add, float_multiply; /* cycles until the result can be used */
} CoreTiming;

/* Measures the calling core, in under a millisecond. */
CoreTiming core_timing_measure(void);
