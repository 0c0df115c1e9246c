#include "reports/extrapolate/interval.h"

#include <math.h>

#define NORMAL_95 1.96
/* Relative error of cycles that are CPU time times a measured clock, less a measured overhead. */
#define CLOCK_ERROR 0.015
/*
 * A few windows can agree by chance, so their variance is pooled with that of windows in general,
 * which counts as this many degrees of freedom. Both are set so that the corpus's intervals hold.
 */
#define WINDOW_ERROR 0.12
#define PRIOR_DEGREES 3.0
/* Time that is not covered is taken to run up to this many times faster or slower than the rest. */
#define UNCOVERED_FACTOR 2.0
/* And code that no window ran may be as fast as this, as is a loop that fills an array. */
#define FAST_CPI 0.25

/* The 97.5th percentile of Student's t, by Fisher's expansion: within 1% from 3 degrees on. */
static double student_95(double degrees)
{
    return NORMAL_95 + (2.372 + (2.823 + 2.556 / degrees) / degrees) / degrees;
}

/*
 * The relative variance of a count of samples. Sampling is periodic, so the total is exact to one
 * sample, and only the part that falls to this row is left to chance.
 */
static double sampling_variance(double samples, double all_samples)
{
    return fmax(1 - samples / all_samples, 0) / samples + 1 / (samples * samples);
}

/* The 95% margin, as a logarithm, that comes from having seen only some windows. */
static double window_margin(const Jackknife *jackknife)
{
    double sum = 0, squares = 0, changes = 0;
    for (size_t group = 0; group < WINDOW_GROUPS; group++) {
        sum += jackknife->from[group];
        squares += pow(jackknife->from[group], 2);
    }
    for (size_t group = 0; group < WINDOW_GROUPS; group++)
        changes += pow(jackknife->without[group] / sum - 1, 2);
    double groups = sum * sum / squares, degrees = groups - 1;
    double seen = changes * degrees / groups, usual = WINDOW_ERROR * WINDOW_ERROR / groups;
    double variance = (degrees * seen + PRIOR_DEGREES * usual) / (degrees + PRIOR_DEGREES);
    return student_95(degrees + PRIOR_DEGREES) * sqrt(variance);
}

static double uncovered_margin(const Cost *cost)
{
    double uncovered = 1 - cost->covered_cycles / cost_countable_cycles(cost);
    return log1p(fmax(uncovered * (UNCOVERED_FACTOR - 1), cost_unseen_excess(cost, FAST_CPI)));
}

double cpi_interval_factor(const Analysis *analysis, const Cost *cost)
{
    const Cost *total = &analysis->total.cost;
    double variance = sampling_variance(cost->covered_samples, total->covered_samples);
    double margins = pow(uncovered_margin(cost), 2);
    if (cost->instruction_samples > 0) {
        variance += sampling_variance(cost->instruction_samples, total->instruction_samples);
    } else {
        variance += CLOCK_ERROR * CLOCK_ERROR;
        margins += pow(window_margin(&cost->jackknife), 2);
    }
    return exp(sqrt(NORMAL_95 * NORMAL_95 * variance + margins));
}
