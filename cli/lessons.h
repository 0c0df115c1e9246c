/* The pairs of programs that `ipcprof demo` compares, and what each pair teaches. */
#pragma once

#include "reports/table/table.h"

/* What was measured of one program. The profiler's figures are those of its hottest function. */
typedef struct {
    double work_per_second; /* of wall time */
    double work_per_cpu_second;
    double cpu_use;
    double ready_share; /* of its wall time */
    Row figures;        /* without its pointers */
} Outcome;

typedef struct {
    const char *name, *title;
    const char *work; /* its unit, in the plural */
    struct {
        const char *kernel; /* of docs/examples/pairs.c */
        const char *label;
    } sides[2];
    bool (*holds)(const Outcome *first, const Outcome *second);
    const char *moral;  /* told only if the figures bear it out */
    bool by_wall_clock; /* its IPS is per second of wall time, as many monitors show it */
} Lesson;

/* Ended by an entry without a name. */
extern const Lesson lessons[];

/* What the figures say, in a sentence or two. The caller frees it. */
char *lesson_tell(const Lesson *lesson, const Outcome outcomes[2]);
