#include "reports/extrapolate/scant.h"

/*
 * A function that one request in fifty calls is met by a stretch now and then, and how often is
 * chance. From this many rounds on, the jackknife shows how much.
 */
#define ENOUGH_ROUNDS 5U
/* With fewer, it must belong to a phase: this much of its time lies in the rounds that met it. */
#define LEAST_MET_SHARE 0.5

typedef struct {
    uint32_t rounds, latest; /* that met it; one more than the index of the last of them */
    double samples, met_samples;
} Meetings;

static Meetings *meetings_at(Meetings *all, const Observations *observations, uint32_t site)
{
    return &all[observations_function_of(observations, site)];
}

static void add_round(Meetings *all, const Observations *observations, uint32_t index)
{
    const Window *round = observations_window(observations, index);
    for (guint i = 0; i < round->blocks->len; i++) {
        Meetings *function =
            meetings_at(all, observations, g_array_index(round->blocks, WindowBlock, i).site);
        function->rounds += function->latest != index + 1;
        function->latest = index + 1;
    }
    for (guint i = 0; i < round->samples->len; i++) {
        const WindowSamples *samples = &g_array_index(round->samples, WindowSamples, i);
        Meetings *function = meetings_at(all, observations, samples->site);
        function->samples += samples->samples;
        function->met_samples += function->latest == index + 1 ? samples->samples : 0;
    }
}

static GArray *trusted_blocks(Meetings *all, const Observations *observations, const Window *round)
{
    GArray *kept = g_array_sized_new(FALSE, FALSE, sizeof(WindowBlock), round->blocks->len);
    for (guint i = 0; i < round->blocks->len; i++) {
        const WindowBlock *block = &g_array_index(round->blocks, WindowBlock, i);
        const Meetings *function = meetings_at(all, observations, block->site);
        if (function->rounds >= ENOUGH_ROUNDS ||
            function->met_samples >= LEAST_MET_SHARE * function->samples)
            g_array_append_vals(kept, block, 1);
    }
    return kept;
}

static void release_blocks(void *window)
{
    g_array_unref(((Window *)window)->blocks);
}

GArray *windows_without_scant_code(const Observations *observations)
{
    g_autofree Meetings *all = g_new0(Meetings, observations->function_count);
    for (guint w = 0; w < observations->windows->len; w++)
        if (observations_window(observations, w)->stretches)
            add_round(all, observations, w);
    GArray *windows = g_array_new(FALSE, FALSE, sizeof(Window));
    g_array_set_clear_func(windows, release_blocks);
    for (guint w = 0; w < observations->windows->len; w++) {
        Window window = *observations_window(observations, w);
        window.blocks = window.stretches ? trusted_blocks(all, observations, &window)
                                         : g_array_ref(window.blocks);
        g_array_append_val(windows, window);
    }
    return windows;
}
