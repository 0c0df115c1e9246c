#include "reports/analysis/cost.h"

#include <math.h>
#include <stddef.h>

/*
 * What replay does not cover tends to be unlike the rest, or its windows would have verified too.
 * With about half covered, the totals of xz -6 were 12 to 14% low.
 */
#define LEAST_COVERED 0.75
#define ORDINARY_CPI 1.0
/* Counters miss only the time on a type of core that has none. */
#define LEAST_COUNTED 0.5

void jackknife_add(Jackknife *sum, const Jackknife *jackknife, double times)
{
    for (size_t i = 0; i < WINDOW_GROUPS; i++) {
        sum->from[i] += times * jackknife->from[i];
        sum->without[i] += times * jackknife->without[i];
    }
}

void cost_add(Cost *sum, const Cost *cost)
{
    cost_add_part(sum, cost, 1);
}

double cost_unseen_excess(const Cost *cost, double cpi)
{
    if (cost->unseen_cycles <= 0)
        return 0;
    double part = cost->unseen_cycles / cost_countable_cycles(cost);
    return part * fmax(cost->covered_cycles / cost->instructions / cpi - 1, 0);
}

bool cost_knows_instructions(const Cost *cost)
{
    if (cost->instructions <= 0 || (cost->covered_cycles <= 0 && cost->cycles > 0))
        return false;
    double cycles = cost_countable_cycles(cost);
    if (cost->instruction_samples > 0)
        return cost->covered_cycles >= LEAST_COUNTED * cycles;
    return cost->covered_cycles >= LEAST_COVERED * cycles &&
           cost_unseen_excess(cost, ORDINARY_CPI) <= 1;
}

void cost_add_part(Cost *sum, const Cost *cost, double fraction)
{
    sum->samples += fraction * cost->samples;
    sum->cycles += fraction * cost->cycles;
    sum->covered_samples += fraction * cost->covered_samples;
    sum->covered_cycles += fraction * cost->covered_cycles;
    sum->kernel_cycles += fraction * cost->kernel_cycles;
    sum->unreplayable_cycles += fraction * cost->unreplayable_cycles;
    sum->unseen_cycles += fraction * cost->unseen_cycles;
    sum->instructions += fraction * cost->instructions;
    sum->instruction_samples += fraction * cost->instruction_samples;
    sum->cache_misses += fraction * cost->cache_misses;
    sum->branch_misses += fraction * cost->branch_misses;
    sum->cache_judged += fraction * cost->cache_judged;
    sum->branch_judged += fraction * cost->branch_judged;
    sum->apportioned_cycles += fraction * cost->apportioned_cycles;
    sum->recorded_runs += fraction * cost->recorded_runs;
    for (size_t i = 0; i < DETAIL_COUNT; i++)
        sum->details[i] += fraction * cost->details[i];
    jackknife_add(&sum->jackknife, &cost->jackknife, fraction);
    for (size_t i = 0; i < STALL_COUNT; i++) {
        sum->stalls[i] += fraction * cost->stalls[i];
        sum->judged[i] += fraction * cost->judged[i];
    }
}
