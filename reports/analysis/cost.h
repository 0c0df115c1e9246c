/* The sums behind a row. Every field adds up, so that each ratio is a ratio of sums. */
#pragma once

#include "profiler/model/role.h"

#include <stdint.h>

/* Replay's windows fall into this many groups. More would cost memory in every row. */
#define WINDOW_GROUPS 8

/* How a count that was extrapolated from windows depends on each group, which gives its interval.
 */
typedef struct {
    double from[WINDOW_GROUPS];    /* the part that the group's windows contribute */
    double without[WINDOW_GROUPS]; /* the whole, estimated again without the group */
} Jackknife;

void jackknife_add(Jackknife *sum, const Jackknife *jackknife, double times);

typedef struct {
    double samples; /* of cycles or the timer */
    double cycles;
    double covered_samples, covered_cycles; /* the part for which instructions are known */
    double kernel_cycles;                   /* under every method */
    double unreplayable_cycles;             /* in the kernel, where replay cannot count */
    double unseen_cycles;                   /* in code that no window of that thread ran */
    double instructions;                    /* of the covered part */
    double instruction_samples;             /* under counters */
    Jackknife jackknife;                    /* of `instructions`, under replay */
    double cache_misses, branch_misses;
    double cache_judged, branch_judged; /* instructions for which those misses are known */
    double stalls[STALL_COUNT];         /* cycles */
    double judged[STALL_COUNT];         /* cycles for which that stall is known, even as none */
    double apportioned_cycles;    /* whose stalls are a part of those counted for their loop */
    double details[DETAIL_COUNT]; /* see cost_detail() */
    double recorded_runs;         /* of instructions, as far as branch records show them */
} Cost;

/* The sum of a role from ROLE_FIRST_DETAIL on. */
static inline double cost_detail(const Cost *cost, Role role)
{
    return cost->details[role - ROLE_FIRST_DETAIL];
}

void cost_add(Cost *sum, const Cost *cost);

/* The time that a CPI and stalls are about: all of it, but under replay only that in user code. */
static inline double cost_countable_cycles(const Cost *cost)
{
    return cost->cycles - cost->unreplayable_cycles;
}

/*
 * By what part of itself the count would grow if the unseen code had this CPI. A little such
 * code can run more instructions than all of a loop that waits for memory.
 */
double cost_unseen_excess(const Cost *cost, double cpi);

/*
 * Whether instructions are known for at least half of the countable time. Where they are
 * extrapolated, it takes three quarters, and unseen code must be unlikely to double them.
 */
bool cost_knows_instructions(const Cost *cost);

/* Adds `fraction` of `cost`. */
void cost_add_part(Cost *sum, const Cost *cost, double fraction);
