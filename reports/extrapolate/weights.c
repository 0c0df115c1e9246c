/*
 * A cell is one thread's time in one bucket. Its samples are explained as a mixture of windows, and
 * each window's weight is the time that it explains over its own length.
 */
#include "reports/extrapolate/weights.h"

#include "reports/extrapolate/peers.h"

#include <math.h>

/*
 * A window stands for as long again as its thread had run, or for this if it is longer. The gaps
 * between windows stay within that for as long as they verify.
 */
#define LEAST_HORIZON_NS 2e9
/* A cell with more of its time in code that no window ran is in a phase that none has seen. */
#define MOST_UNSEEN 0.5
/* Windows within about their own length of a cell are equally near. */
#define NEAR_NS 5e7
/* Windows thin out as a run goes on, and under a lower power the many early ones outvote the rest.
 */
#define DISTANCE_POWER 3
/* A window that is left out still explains the code that only it ran, and nothing else. */
#define LEFT_OUT_PREFERENCE 1e-15
/* A round's count is that of its own time, however fast that ran. So no other window competes. */
#define OWN_ROUND_PREFERENCE 1e6
/* More rounds fit the chance in a cell's few samples: on the corpus, 1 and 32 score worse. */
#define ROUNDS 8

typedef struct {
    uint32_t first, end; /* its UserTimes */
    uint32_t thread, bucket;
    double ns;
    double age_ns; /* the thread's user time up to the middle of the cell */
} Cell;

/* The time of a cell in one row of the rates. */
typedef struct {
    uint32_t row;
    double ns;
    double round_rate; /* the mean of the usable rounds' */
} Point;

typedef struct {
    const Observations *observations;
    const Rates *rates;
    const double *window_age_ns;
    const GArray *usable; /* uint32_t: the windows that may stand for the cell in hand */
    double length_ns[PROFILE_MAX_WINDOWS]; /* by window, of those */
    Weights *result;
} Fit;

static uint32_t usable_at(const Fit *fit, guint index)
{
    return g_array_index(fit->usable, uint32_t, index);
}

static GArray *find_cells(const Observations *observations)
{
    GArray *cells = g_array_new(FALSE, FALSE, sizeof(Cell));
    double thread_ns = 0;
    Cell *cell = NULL;
    for (uint32_t i = 0; i < observations->user_times->len; i++) {
        const UserTime *time = observations_user_time(observations, i);
        if (!cell || cell->thread != time->thread)
            thread_ns = 0;
        if (!cell || cell->thread != time->thread || cell->bucket != time->bucket) {
            Cell added = {.first = i, .thread = time->thread, .bucket = time->bucket};
            cell = &g_array_index(g_array_append_val(cells, added), Cell, cells->len - 1);
        }
        thread_ns += time->ns;
        cell->end = i + 1;
        cell->ns += time->ns;
        cell->age_ns = thread_ns - cell->ns / 2;
    }
    return cells;
}

/* By window: the age of the cell that holds its middle. */
static double *find_window_ages(const Observations *observations, const GArray *cells)
{
    double *ages = g_new0(double, observations->windows->len);
    for (guint w = 0; w < observations->windows->len; w++) {
        const Window *window = observations_window(observations, w);
        uint64_t bucket = (window->start_ns + window->end_ns) / 2 / observations->bucket_ns;
        for (guint c = 0; c < cells->len; c++) {
            const Cell *cell = &g_array_index(cells, Cell, c);
            if (cell->thread == window->thread && cell->bucket <= bucket)
                ages[w] = cell->age_ns;
        }
    }
    return ages;
}

static bool is_near_a_window(const Fit *fit, const Cell *cell)
{
    for (guint i = 0; i < fit->usable->len; i++) {
        double age_ns = fit->window_age_ns[usable_at(fit, i)];
        if (fabs(cell->age_ns - age_ns) <= fmax(age_ns, LEAST_HORIZON_NS))
            return true;
    }
    return false;
}

static bool was_run(const Fit *fit, uint32_t row)
{
    for (guint i = 0; row != RATES_NO_ROW && i < fit->usable->len; i++)
        if (rates_row(fit->rates, row)[usable_at(fit, i)] > 0)
            return true;
    return false;
}

/* A round has samples in code that no stretch ran. Those are explained nowhere, so it has less. */
static void find_lengths(Fit *fit)
{
    for (guint i = 0; i < fit->usable->len; i++) {
        const Window *window = observations_window(fit->observations, usable_at(fit, i));
        double ns = (double)window->user_ns, period_ns = window_period_ns(window);
        for (guint s = 0; window->stretches && s < window->samples->len; s++) {
            const WindowSamples *samples = &g_array_index(window->samples, WindowSamples, s);
            if (!was_run(fit, fit->rates->row_of[samples->site]))
                ns -= period_ns * samples->samples;
        }
        fit->length_ns[usable_at(fit, i)] = fmax(ns, period_ns);
    }
}

static bool is_round(const Fit *fit, guint index)
{
    return observations_window(fit->observations, usable_at(fit, index))->stretches;
}

/*
 * What a round's few stretches met is chance. If that set its weight, one that met a rare long
 * stretch would explain the time of all of them, at its own far too high count. So all rounds
 * have one rate, and keep the proportions that they start with.
 */
static double mean_round_rate(const Fit *fit, uint32_t row)
{
    double sum = 0, ns = 0;
    for (guint i = 0; i < fit->usable->len; i++) {
        double length_ns = is_round(fit, i) ? fit->length_ns[usable_at(fit, i)] : 0;
        sum += length_ns * rates_row(fit->rates, row)[usable_at(fit, i)];
        ns += length_ns;
    }
    return ns > 0 ? sum / ns : 0;
}

/* Appends the time in code that a usable window ran, and returns its sum. */
static double find_points(const Fit *fit, const Cell *cell, GArray *points)
{
    double seen_ns = 0;
    Point *last = NULL;
    for (uint32_t i = cell->first; i < cell->end; i++) {
        const UserTime *time = observations_user_time(fit->observations, i);
        Point point = {.row = fit->rates->row_of[time->site]};
        if (!was_run(fit, point.row))
            continue;
        if (!last || last->row != point.row) {
            point.round_rate = mean_round_rate(fit, point.row);
            last = &g_array_index(g_array_append_val(points, point), Point, points->len - 1);
        }
        last->ns += time->ns;
        seen_ns += time->ns;
    }
    return seen_ns;
}

/* The part of the cell's bucket that lies in the window, if that is a round of the same thread. */
static double share_in_round(const Fit *fit, const Cell *cell, const Window *window)
{
    double bucket_ns = (double)fit->observations->bucket_ns, start_ns = cell->bucket * bucket_ns;
    double shared_ns = fmin((double)window->end_ns, start_ns + bucket_ns) -
                       fmax((double)window->start_ns, start_ns);
    return window->stretches && window->thread == cell->thread ? fmax(shared_ns, 0) / bucket_ns : 0;
}

/* The first guess at the time that a window explains, on any scale. */
static double preference(const Fit *fit, const Cell *cell, uint32_t w)
{
    const Window *window = observations_window(fit->observations, w);
    double distance = 1 + fabs(cell->age_ns - fit->window_age_ns[w]) / NEAR_NS;
    return (double)window->user_ns / pow(distance, DISTANCE_POWER) +
           OWN_ROUND_PREFERENCE * NEAR_NS * share_in_round(fit, cell, window);
}

/* One round of expectation-maximization: each sample is shared among the windows that ran it. */
static void improve(const Fit *fit, const GArray *points, double *explained_ns)
{
    double gain[PROFILE_MAX_WINDOWS] = {0};
    for (guint p = 0; p < points->len; p++) {
        const Point *point = &g_array_index(points, Point, p);
        const float *row = rates_row(fit->rates, point->row);
        double mixed = 0, rates[PROFILE_MAX_WINDOWS];
        for (guint i = 0; i < fit->usable->len; i++) {
            rates[i] = is_round(fit, i) ? point->round_rate : row[usable_at(fit, i)];
            mixed += explained_ns[i] * rates[i];
        }
        double per_rate = point->ns / mixed;
        for (guint i = 0; i < fit->usable->len; i++)
            gain[i] += per_rate * rates[i];
    }
    for (guint i = 0; i < fit->usable->len; i++)
        explained_ns[i] *= gain[i];
}

static void add_weight(const Fit *fit, const Cell *cell, uint32_t w, uint32_t version, double ns)
{
    Weights *result = fit->result;
    Versions **sums[] = {&result->total, &result->by_bucket[cell->bucket],
                         (Versions **)&result->by_thread->pdata[cell->thread]};
    for (size_t i = 0; i < G_N_ELEMENTS(sums); i++) {
        if (!*sums[i])
            *sums[i] = g_new0(Versions, fit->rates->window_count);
        (*sums[i])[w].in[version] += ns / fit->length_ns[w];
    }
}

static void mark_coverage(const Fit *fit, const Cell *cell, Coverage of_seen_code)
{
    for (uint32_t i = cell->first; i < cell->end; i++)
        if (was_run(fit, fit->rates->row_of[observations_user_time(fit->observations, i)->site]))
            fit->result->coverage[i] = of_seen_code;
}

static void fit_cell(const Fit *fit, const Cell *cell)
{
    if (!observations_user_time(fit->observations, cell->first)->selected)
        return;
    g_autoptr(GArray) points = g_array_new(FALSE, FALSE, sizeof(Point));
    bool covered = is_near_a_window(fit, cell) &&
                   find_points(fit, cell, points) >= (1 - MOST_UNSEEN) * cell->ns;
    mark_coverage(fit, cell, covered ? COVERAGE_FULL : COVERAGE_ELSEWHERE);
    if (!covered)
        return;

    for (uint32_t version = 0; version < VERSIONS; version++) {
        double explained_ns[PROFILE_MAX_WINDOWS];
        for (guint i = 0; i < fit->usable->len; i++)
            explained_ns[i] = preference(fit, cell, usable_at(fit, i)) *
                              (group_of(usable_at(fit, i)) == version ? LEFT_OUT_PREFERENCE : 1);
        for (int round = 0; round < ROUNDS; round++)
            improve(fit, points, explained_ns);
        for (guint i = 0; i < fit->usable->len; i++)
            add_weight(fit, cell, usable_at(fit, i), version, explained_ns[i]);
    }
}

Weights *weights_new(const Observations *observations)
{
    Weights *weights = g_new0(Weights, 1);
    weights->total = g_new0(Versions, observations->windows->len);
    weights->by_thread = g_ptr_array_new_with_free_func(g_free);
    g_ptr_array_set_size(weights->by_thread, (gint)observations->threads->len);
    weights->coverage = g_new0(Coverage, observations->user_times->len);

    g_autoptr(Rates) rates = rates_new(observations);
    g_autoptr(Peers) peers = peers_new(observations, rates);
    g_autoptr(GArray) cells = find_cells(observations);
    g_autofree double *window_ages = find_window_ages(observations, cells);
    for (guint c = 0; c < cells->len;) {
        uint32_t thread = g_array_index(cells, Cell, c).thread;
        g_autoptr(GArray) usable = peers_windows_for(peers, thread);
        Fit fit = {observations, rates, window_ages, usable, .result = weights};
        find_lengths(&fit);
        for (; c < cells->len && g_array_index(cells, Cell, c).thread == thread; c++)
            fit_cell(&fit, &g_array_index(cells, Cell, c));
    }
    return weights;
}

void weights_free(Weights *weights)
{
    g_free(weights->total);
    for (size_t i = 0; i < PROFILE_BUCKETS; i++)
        g_free(weights->by_bucket[i]);
    g_ptr_array_unref(weights->by_thread);
    g_free(weights->coverage);
    g_free(weights);
}
