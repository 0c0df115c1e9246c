#include "reports/extrapolate/extrapolate.h"

#include "reports/extrapolate/calibration.h"
#include "reports/extrapolate/scant.h"

#include <math.h>

/* Adds a window's `count`, which has a value for each version, at the window's weight. */
static void add_weighted(double *sum, Jackknife *jackknife, const Versions *count,
                         const Versions *weights, uint32_t window)
{
    for (uint32_t group = 0; group < WINDOW_GROUPS; group++)
        jackknife->without[group] += weights[window].in[group] * count->in[group];
    double full = weights[window].in[VERSION_FULL] * count->in[VERSION_FULL];
    jackknife->from[group_of(window)] += full;
    *sum += full;
}

/* `latest`, by site, holds one more than the index of the last block added there. */
static ScaledBlock *find_block(GArray *blocks, uint32_t *latest, const WindowBlock *block)
{
    if (latest[block->site]) {
        ScaledBlock *known = &g_array_index(blocks, ScaledBlock, latest[block->site] - 1);
        if (known->size == block->size && known->instructions == block->instructions)
            return known;
    }
    ScaledBlock added = {
        .site = block->site, .size = block->size, .instructions = block->instructions};
    g_array_append_val(blocks, added);
    latest[block->site] = blocks->len;
    return &g_array_index(blocks, ScaledBlock, blocks->len - 1);
}

/* Fills `blocks`, and returns each window's instructions before weighting. */
static Versions *scale_blocks(const Observations *observations, const Weights *weights,
                              GArray *blocks)
{
    g_autofree Versions *factors = calibrate(observations, weights);
    g_autofree uint32_t *latest = g_new0(uint32_t, observations->sites->len);
    Versions *instructions = g_new0(Versions, observations->windows->len);
    for (guint w = 0; w < observations->windows->len; w++) {
        const GArray *counted = observations_window(observations, w)->blocks;
        for (guint i = 0; weights->total[w].in[VERSION_FULL] > 0 && i < counted->len; i++) {
            const WindowBlock *block = &g_array_index(counted, WindowBlock, i);
            if (!observations_has_site(observations, block->site))
                continue;
            Versions runs = {0};
            versions_add(&runs, &factors[observations_function_of(observations, block->site)],
                         (double)block->runs);
            versions_add(&instructions[w], &runs, block->instructions);
            ScaledBlock *scaled = find_block(blocks, latest, block);
            add_weighted(&scaled->runs, &scaled->jackknife, &runs, weights->total, w);
            scaled->predicted += block->predicted;
            scaled->mispredicted += block->mispredicted;
        }
    }
    return instructions;
}

static Cost sum_windows(const Versions *instructions, const Versions *weights, uint32_t count)
{
    Cost sum = {0};
    for (uint32_t w = 0; weights && w < count; w++)
        add_weighted(&sum.instructions, &sum.jackknife, &instructions[w], weights, w);
    return sum;
}

static Coverage *find_coverage(const Observations *observations, const Weights *weights)
{
    Coverage *coverage = g_new0(Coverage, observations->counts->len);
    for (guint i = 0; i < observations->user_times->len; i++) {
        uint32_t observation = observations_user_time(observations, i)->observation;
        if (observation != OBSERVATION_NONE)
            coverage[observation] = weights->coverage[i];
    }
    return coverage;
}

/* A window outside the filter counts for as much as is borrowed from it. */
static double count_verified_samples(const Observations *observations, const Weights *weights)
{
    double samples = 0;
    for (guint w = 0; w < observations->windows->len; w++)
        samples += (double)window_sample_count(observations_window(observations, w)) *
                   fmin(weights->total[w].in[VERSION_FULL], 1);
    return samples;
}

static Executions *weigh_windows(const Observations *observations)
{
    uint32_t window_count = observations->windows->len;
    g_autoptr(Weights) weights = weights_new(observations);
    Executions *result = g_new(Executions, 1);
    *result = (Executions){.blocks = g_array_new(FALSE, FALSE, sizeof(ScaledBlock)),
                           .by_thread = g_new(Cost, observations->threads->len),
                           .by_bucket = g_new(Cost, PROFILE_BUCKETS),
                           .verified_samples = count_verified_samples(observations, weights),
                           .coverage = find_coverage(observations, weights)};
    g_autofree Versions *instructions = scale_blocks(observations, weights, result->blocks);
    for (guint t = 0; t < observations->threads->len; t++)
        result->by_thread[t] =
            sum_windows(instructions, weights->by_thread->pdata[t], window_count);
    for (size_t b = 0; b < PROFILE_BUCKETS; b++)
        result->by_bucket[b] = sum_windows(instructions, weights->by_bucket[b], window_count);
    return result;
}

Executions *extrapolate(const Observations *observations)
{
    if (!observations->windows->len)
        return NULL;
    g_autoptr(GArray) windows = windows_without_scant_code(observations);
    Observations trusted = *observations;
    trusted.windows = windows;
    return weigh_windows(&trusted);
}

void executions_free(Executions *executions)
{
    g_array_unref(executions->blocks);
    g_free(executions->by_thread);
    g_free(executions->by_bucket);
    g_free(executions->coverage);
    g_free(executions);
}
