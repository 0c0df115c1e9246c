/* Extrapolation and its intervals, on simulated runs whose true counts are known. */
#include "reports/analyze.h"
#include "tests/unit/unit.h"

#include "reports/diff/diff.h"
#include "reports/table/table.h"

#include <math.h>

#define ROUTINES 4
#define ROUTINE_BYTES 0x100
#define BLOCK_INSTRUCTIONS 10
#define GHZ 2.0
#define WINDOW_MS 25

/* What a thread does for a while: each function's share of the time, and its CPI. */
typedef struct {
    double share[ROUTINES], cpi[ROUTINES];
} Behaviour;

static const Behaviour only_first = {{1}, {0.5}};
static const Behaviour only_second = {{0, 1}, {0, 4}};
static const Behaviour flat = {{0.6, 0.25, 0.1, 0.05}, {0.5, 1, 2, 4}};
/* The last function is a helper of both, and much slower for one of them. */
static const Behaviour first_with_helper = {{0.7, 0, 0, 0.3}, {0.5, 0, 0, 0.5}};
static const Behaviour second_with_helper = {{0, 0.7, 0, 0.3}, {0, 1, 0, 5}};

typedef struct {
    Profile *profile;
    GRand *random;
    uint32_t sites[ROUTINES], thread;
    uint64_t now_ms;
    double speed; /* 1, or less while a neighbour slows the machine down */
    double instructions[ROUTINES], cycles[ROUTINES];
    Window *window;
    unsigned window_left_ms;
    Analysis *analysis;
} Run;

static void run_clear(Run *run)
{
    analysis_unref(run->analysis);
    window_free(run->window);
    profile_free(run->profile);
    g_rand_free(run->random);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Run, run_clear)

static Run run_new(uint32_t seed)
{
    Run run = {.profile = profile_new(), .random = g_rand_new_with_seed(seed), .speed = 1};
    Profile *profile = run.profile;
    profile->info = (ProfileInfo){.method = METHOD_REPLAY, .ghz = GHZ};
    profile_add_core_type(profile, &(CoreType){.family = "generic"});
    profile_add_event(profile, "task-clock", ROLE_TIME, 0);
    profile_add_thread(profile, 5, 5, "one");
    profile_add_thread(profile, 5, 6, "two");
    Image *image = profile_add_image(profile, IMAGE_FILE, ARCH_X86_64, "/bin/work", NULL, NULL);
    for (uint64_t i = 0; i < ROUTINES; i++) {
        Symbol symbol = {(char *)"work", i * ROUTINE_BYTES, i * ROUTINE_BYTES, ROUTINE_BYTES};
        run.sites[i] = profile_site(profile, image, symbol.offset);
        profile_site_at(profile, run.sites[i])->function =
            profile_add_function(profile, image, &symbol);
    }
    return run;
}

static void start_window(Run *run)
{
    if (run->window)
        return;
    run->window = window_new();
    run->window->thread = run->thread;
    run->window->start_ns = run->now_ms * NS_PER_MS;
    run->window_left_ms = WINDOW_MS;
    for (size_t i = 0; i < ROUTINES; i++) {
        WindowBlock block = {.site = run->sites[i], .size = 32, .instructions = BLOCK_INSTRUCTIONS};
        g_array_append_val(run->window->blocks, block);
    }
}

static void advance_window(Run *run, const double *instructions, uint32_t sampled_site)
{
    Window *window = run->window;
    for (size_t i = 0; i < ROUTINES; i++)
        g_array_index(window->blocks, WindowBlock, i).runs += instructions[i] / BLOCK_INSTRUCTIONS;
    g_array_append_vals(window->samples, &(WindowSamples){sampled_site, 1}, 1);
    window->user_ns += NS_PER_MS;
    if (--run->window_left_ms)
        return;
    for (size_t i = ROUTINES; i-- > 0;)
        if (!g_array_index(window->blocks, WindowBlock, i).runs)
            g_array_remove_index(window->blocks, i);
    window->end_ns = run->now_ms * NS_PER_MS;
    profile_add_window(run->profile, g_steal_pointer(&run->window));
}

static void run_millisecond(Run *run, const Behaviour *behaviour)
{
    double instructions[ROUTINES] = {0}, dart = g_rand_double(run->random);
    double own_ns = NS_PER_MS - run->profile->info.sample_cost_ns;
    uint32_t site = 0;
    for (size_t i = 0; i < ROUTINES; i++) {
        if (behaviour->share[i] == 0)
            continue;
        double cycles = behaviour->share[i] * own_ns * GHZ;
        run->cycles[i] += cycles;
        run->instructions[i] += instructions[i] = run->speed * cycles / behaviour->cpi[i];
        site = dart >= 0 ? run->sites[i] : site;
        dart -= behaviour->share[i];
    }
    Count count = {.thread = run->thread, .site = site, .samples = 1, .weight = NS_PER_MS};
    profile_add_count(run->profile, run->now_ms++ * NS_PER_MS, &count);
    if (run->window)
        advance_window(run, instructions, site);
}

/* Starts a window every `gap_ms`, or none if that is 0. */
static void behave(Run *run, const Behaviour *behaviour, unsigned length_ms, unsigned gap_ms)
{
    for (unsigned ms = 0; ms < length_ms; ms++) {
        if (gap_ms && ms % gap_ms == 0)
            start_window(run);
        run_millisecond(run, behaviour);
    }
}

static const Analysis *analyse(Run *run)
{
    if (!run->analysis)
        run->analysis = analysis_new(run->profile, NULL);
    return run->analysis;
}

static double figure_of(const Analysis *analysis, const Cost *cost, MetricId metric)
{
    Row *row = row_new(analysis, cost);
    double value = row->values[metric];
    row_free(row);
    return value;
}

static double figure(Run *run, size_t routine, MetricId metric)
{
    const Analysis *analysis = analyse(run);
    for (guint i = 0; i < analysis->functions->len; i++) {
        const FunctionCost *function = analysis->functions->pdata[i];
        if (function->function->index == routine)
            return figure_of(analysis, &function->cost, metric);
    }
    return NAN;
}

static double total_figure(Run *run, MetricId metric)
{
    return figure_of(analyse(run), &analyse(run)->total.cost, metric);
}

static void expect_instructions(Run *run, size_t routine, double tolerance)
{
    ck_assert_double_eq_tol(figure(run, routine, METRIC_INSTRUCTIONS) / run->instructions[routine],
                            1, tolerance);
}

/* Its own few samples inside the windows would give the smallest function an error near 20%. */
START_TEST(small_functions_of_a_steady_run_are_exact)
{
    g_auto(Run) run = run_new(_i);
    behave(&run, &flat, 10000, 500);
    for (size_t i = 0; i < ROUTINES; i++)
        expect_instructions(&run, i, 0.01);
    ck_assert_double_gt(total_figure(&run, METRIC_COVERAGE), 0.99);
}
END_TEST

START_TEST(samples_that_fall_into_step_inside_windows_change_no_count)
{
    g_auto(Run) run = run_new(1);
    behave(&run, &flat, 10000, 500);
    for (guint w = 0; w < run.profile->windows->len; w += 3) {
        GArray *samples = ((Window *)run.profile->windows->pdata[w])->samples;
        for (guint i = 0; i < samples->len; i++)
            g_array_index(samples, WindowSamples, i).site = run.sites[1];
    }
    expect_instructions(&run, 0, 0.01);
    expect_instructions(&run, 1, 0.01);
}
END_TEST

START_TEST(a_lone_window_across_two_phases_does_not_set_their_weights)
{
    g_auto(Run) run = run_new(1);
    behave(&run, &only_first, 900, 0);
    behave(&run, &only_first, 5, 5);
    behave(&run, &only_second, 100, 0);
    expect_instructions(&run, 0, 0.3);
    expect_instructions(&run, 1, 0.3);
}
END_TEST

START_TEST(a_phase_with_most_of_the_windows_does_not_speak_for_the_rest)
{
    g_auto(Run) run = run_new(_i);
    behave(&run, &first_with_helper, 2000, 50);
    behave(&run, &second_with_helper, 8000, 2500);
    expect_instructions(&run, 0, 0.03);
    expect_instructions(&run, 1, 0.03);
    expect_instructions(&run, 3, 0.03);
}
END_TEST

START_TEST(the_same_code_may_slow_down_as_windows_thin_out)
{
    g_auto(Run) run = run_new(_i);
    behave(&run, &flat, 2000, 50);
    run.speed = 0.5;
    behave(&run, &flat, 8000, 1000);
    expect_instructions(&run, 0, 0.06); /* a plain average would be 40% too high */
}
END_TEST

START_TEST(windows_that_straddle_short_phases_add_up)
{
    g_auto(Run) run = run_new(_i);
    for (int cycle = 0; cycle < 100; cycle++) {
        behave(&run, &only_first, 70, 0);
        if (cycle % 5 == 0)
            start_window(&run);
        behave(&run, &only_second, 10, 0);
        behave(&run, &only_first, 20, 0);
    }
    expect_instructions(&run, 0, 0.05);
    expect_instructions(&run, 1, 0.10);
}
END_TEST

/* Like a compressor's stages. No window has a short one without its neighbours. */
START_TEST(stages_that_are_shorter_than_a_window_add_up)
{
    static const Behaviour stages[] = {
        {{0, 1}, {0, 4}}, {{1}, {0.5}}, {{0, 0, 1}, {0, 0, 1}}, {{0, 0, 0, 1}, {0, 0, 0, 0.3}}};
    static const unsigned stage_ms[] = {5, 75, 14, 6};
    const unsigned seeds = 10;
    double squares = 0;
    for (uint32_t seed = 0; seed < seeds; seed++) {
        g_auto(Run) run = run_new(seed);
        for (size_t turn = 0; run.now_ms < 10000; turn++)
            for (unsigned ms = 0; ms < stage_ms[turn % ROUTINES]; ms++)
                behave(&run, &stages[turn % ROUTINES], 1,
                       g_rand_int_range(run.random, 0, 300) == 0);
        for (size_t i = 0; i < ROUTINES; i++)
            squares += pow(figure(&run, i, METRIC_INSTRUCTIONS) / run.instructions[i] - 1, 2);
    }
    ck_assert_double_lt(sqrt(squares / seeds / ROUTINES), 0.05);
}
END_TEST

START_TEST(code_that_no_window_ran_has_no_count)
{
    g_auto(Run) run = run_new(_i);
    behave(&run, &first_with_helper, 1000, 100);
    behave(&run, &second_with_helper, 3000, 0);
    behave(&run, &first_with_helper, 1000, 100);
    expect_instructions(&run, 0, 0.05);
    ck_assert_double_nan(figure(&run, 1, METRIC_INSTRUCTIONS));
    ck_assert_double_nan(figure(&run, 3, METRIC_CPI));
    ck_assert_double_eq_tol(total_figure(&run, METRIC_COVERAGE), 0.4, 0.03);
}
END_TEST

START_TEST(early_windows_do_not_cover_a_long_run_without_any)
{
    g_auto(Run) run = run_new(1);
    behave(&run, &flat, 500, 50);
    run.speed = 0.5;
    behave(&run, &flat, 9500, 0);
    ck_assert_double_lt(total_figure(&run, METRIC_COVERAGE), 0.4);
    ck_assert_double_nan(total_figure(&run, METRIC_CPI));
}
END_TEST

START_TEST(each_thread_keeps_its_own_speed)
{
    g_auto(Run) run = run_new(1);
    behave(&run, &only_first, 2000, 100);
    run.thread = 1;
    run.now_ms = 0;
    run.speed = 0.25;
    behave(&run, &only_first, 2000, 1000);
    const Analysis *analysis = analyse(&run);
    ck_assert_double_eq_tol(figure_of(analysis, &analysis->by_thread[0].cost, METRIC_CPI), 0.5,
                            0.01);
    ck_assert_double_eq_tol(figure_of(analysis, &analysis->by_thread[1].cost, METRIC_CPI), 2, 0.04);
    ck_assert_double_eq_tol(total_figure(&run, METRIC_CPI), 0.8, 0.02);
}
END_TEST

static double thread_figure(Run *run, uint32_t thread, MetricId metric)
{
    return figure_of(analyse(run), &analyse(run)->by_thread[thread].cost, metric);
}

/* Runs a new thread from the start of the run, and returns its index. */
static uint32_t run_thread(Run *run, const char *name, double speed, unsigned length_ms,
                           unsigned gap_ms)
{
    run->thread = run->profile->threads->len;
    profile_add_thread(run->profile, 5, 5 + (pid_t)run->thread, name);
    run->now_ms = 0;
    run->speed = speed;
    behave(run, &only_first, length_ms, gap_ms);
    return run->thread;
}

START_TEST(a_thread_gets_no_count_from_one_other_that_runs_the_same_code)
{
    static const unsigned lengths_ms[] = {10, 100, 2000};
    g_auto(Run) run = run_new(1);
    uint32_t parent = run_thread(&run, "job", 0.01, 2000, 100);
    uint32_t child = run_thread(&run, "job", 1, lengths_ms[_i], 0);
    ck_assert_double_eq_tol(thread_figure(&run, parent, METRIC_CPI), 50, 0.01);
    ck_assert_double_eq(thread_figure(&run, child, METRIC_COVERAGE), 0);
    ck_assert_double_nan(thread_figure(&run, child, METRIC_INSTRUCTIONS));
}
END_TEST

START_TEST(workers_that_agree_stand_only_for_one_like_them)
{
    g_auto(Run) run = run_new(1);
    for (int i = 0; i < 3; i++)
        run_thread(&run, "worker", 1, 500, 100);
    uint32_t alike = run_thread(&run, "worker", 1, 500, 0);
    uint32_t brief = run_thread(&run, "worker", 1, 50, 0);
    uint32_t other = run_thread(&run, "logger", 1, 500, 0);
    ck_assert_double_eq_tol(thread_figure(&run, alike, METRIC_CPI), 0.5, 1e-6);
    ck_assert_double_nan(thread_figure(&run, brief, METRIC_CPI));
    ck_assert_double_nan(thread_figure(&run, other, METRIC_CPI));
}
END_TEST

START_TEST(short_runs_of_one_program_stand_for_those_of_like_length)
{
    g_auto(Run) run = run_new(1);
    for (int i = 0; i < 4; i++)
        run_thread(&run, "cc1", 1, 100 + 60 * i, 50);
    uint32_t within = run_thread(&run, "cc1", 1, 350, 0);
    uint32_t shorter = run_thread(&run, "cc1", 3, 30, 0);
    ck_assert_double_eq_tol(thread_figure(&run, within, METRIC_CPI), 0.5, 1e-6);
    ck_assert_double_nan(thread_figure(&run, shorter, METRIC_CPI));
}
END_TEST

START_TEST(workers_that_disagree_stand_for_no_other)
{
    g_auto(Run) run = run_new(1);
    for (int i = 0; i < 4; i++)
        run_thread(&run, "worker", i % 2 ? 1 : 0.5, 500, 100);
    uint32_t unmeasured = run_thread(&run, "worker", 1, 500, 0);
    ck_assert_double_nan(thread_figure(&run, unmeasured, METRIC_CPI));
}
END_TEST

START_TEST(one_slow_worker_among_many_keeps_its_own_cpi)
{
    g_auto(Run) run = run_new(1);
    for (int i = 0; i < 30; i++)
        run_thread(&run, "worker", 1, 200, 100);
    uint32_t slow = run_thread(&run, "worker", 0.5, 200, 200);
    ck_assert_double_eq_tol(thread_figure(&run, slow, METRIC_CPI), 1, 1e-6);
}
END_TEST

START_TEST(the_row_of_many_short_lived_threads_gets_no_count)
{
    g_auto(Run) run = run_new(1);
    uint32_t shared = run_thread(&run, "[short-lived threads]", 1, 500, 500);
    profile_thread_at(run.profile, shared)->tid = 0;
    ck_assert_double_nan(thread_figure(&run, shared, METRIC_CPI));
}
END_TEST

/* The part without windows runs twice as fast as the rest. */
START_TEST(a_partly_covered_total_is_unknown_or_its_interval_holds)
{
    static const Behaviour unseen = {{0, 1}, {0, 0.25}};
    unsigned unseen_ms = _i ? 800 : 400;
    g_auto(Run) run = run_new(1);
    behave(&run, &only_first, 2000 - unseen_ms, 50);
    behave(&run, &unseen, unseen_ms, 0);
    ck_assert_double_eq_tol(figure(&run, 0, METRIC_CPI), 0.5, 1e-6);
    if (_i) {
        ck_assert_double_nan(total_figure(&run, METRIC_INSTRUCTIONS));
        ck_assert_double_nan(total_figure(&run, METRIC_CPI));
    } else {
        ck_assert_double_lt(total_figure(&run, METRIC_CPI_LOW), 1 / (0.8 / 0.5 + 0.2 / 0.25));
    }
}
END_TEST

/* At a CPI of 1, the 2% or 10% of the time that no window saw runs 38% or 190% more than is
 * assumed. */
START_TEST(unseen_code_may_outweigh_a_loop_that_waits)
{
    static const Behaviour waiting = {{1}, {20}}, unseen = {{0, 1}, {0, 1}};
    g_auto(Run) run = run_new(1);
    behave(&run, &waiting, _i ? 1800 : 1960, 70);
    behave(&run, &unseen, _i ? 200 : 40, 0);
    ck_assert_double_eq_tol(figure(&run, 0, METRIC_CPI), 20, 1e-3);
    if (_i)
        ck_assert_double_nan(total_figure(&run, METRIC_CPI));
    else
        ck_assert_double_lt(total_figure(&run, METRIC_CPI_LOW), 1 / (0.98 / 20 + 0.02));
}
END_TEST

/* With no spread, the margin is t * 0.12 * sqrt(3 / (n * (n + 2))); t is from a printed table. */
START_TEST(a_few_windows_that_agree_still_give_a_wide_interval)
{
    static const double student[] = {3.182, 2.776, 2.571};
    unsigned windows = _i + 1;
    g_auto(Run) run = run_new(1);
    for (unsigned i = 0; i < windows; i++) {
        behave(&run, &only_first, 250, 0);
        behave(&run, &only_first, 250, 250);
    }
    double margin = student[_i] * 0.12 * sqrt(3.0 / (windows * (windows + 2)));
    double found = log(total_figure(&run, METRIC_CPI_HIGH) / total_figure(&run, METRIC_CPI));
    ck_assert_double_eq_tol(found / hypot(margin, 1.96 * 0.015), 1, 0.02);
}
END_TEST

/* The new run is faster and has a higher CPI. With one window each, chance explains the latter. */
START_TEST(a_diff_names_a_cause_only_if_it_is_significant)
{
    g_auto(Run) old = run_new(1);
    g_auto(Run) new = run_new(2);
    new.speed = 0.6;
    behave(&old, &only_first, 2000, _i ? 50 : 2000);
    behave(&new, &only_first, 1000, _i ? 50 : 2000);
    Diff *diff = diff_new(analyse(&old), analyse(&new), BY_FUNCTION, 0.05, NULL);
    ck_assert(diff->total.deltas[QUANTITY_TIME].significant);
    if (_i)
        ck_assert_ptr_nonnull(strstr(diff->total.remark, "it runs fewer instructions"));
    else
        ck_assert_ptr_null(diff->total.remark);
    diff_free(diff);
}
END_TEST

START_TEST(a_phase_with_one_window_has_a_wide_interval)
{
    g_auto(Run) run = run_new(1);
    behave(&run, &only_first, 2000, 100);
    behave(&run, &only_second, 1000, 1000);
    ck_assert_double_lt(figure(&run, 0, METRIC_CPI_HIGH) / figure(&run, 0, METRIC_CPI), 1.1);
    ck_assert_double_gt(figure(&run, 1, METRIC_CPI_HIGH) / figure(&run, 1, METRIC_CPI), 1.3);
}
END_TEST

START_TEST(the_cost_of_sampling_is_not_the_programs)
{
    g_auto(Run) run = run_new(1);
    run.profile->info.sample_cost_ns = 0.1 * NS_PER_MS;
    behave(&run, &only_second, 1000, 100);
    ck_assert_double_eq_tol(figure(&run, 1, METRIC_CPI), 4, 0.01);
    expect_instructions(&run, 1, 0.01);
}
END_TEST

/* Phases of random length on a machine whose speed wanders, with windows at random times. */
static void behave_erratically(Run *run, unsigned length_ms)
{
    const Behaviour *kinds[] = {&flat, &flat, &first_with_helper, &second_with_helper};
    const Behaviour *behaviour = &flat;
    for (unsigned ms = 0; ms < length_ms; ms++) {
        if (g_rand_int_range(run->random, 0, 150) == 0)
            behaviour = kinds[g_rand_int_range(run->random, 0, G_N_ELEMENTS(kinds))];
        if (g_rand_int_range(run->random, 0, 300) == 0)
            run->speed = g_rand_double_range(run->random, 0.7, 1);
        behave(run, behaviour, 1, g_rand_int_range(run->random, 0, 250) == 0);
    }
}

START_TEST(intervals_hold_the_truth_and_are_not_idly_wide)
{
    unsigned held = 0, judged = 0;
    double width = 0;
    for (uint32_t seed = 0; seed < 60; seed++) {
        g_auto(Run) run = run_new(seed);
        behave_erratically(&run, _i ? 10000 : 2000);
        for (size_t i = 0; i < ROUTINES; i++) {
            double truth = run.cycles[i] / run.instructions[i];
            double low = figure(&run, i, METRIC_CPI_LOW), high = figure(&run, i, METRIC_CPI_HIGH);
            if (isnan(low))
                continue;
            judged++;
            held += low <= truth && truth <= high;
            width += log(high / low) / 2;
        }
    }
    ck_assert_uint_ge(judged, 200);
    /* A short run can have a phase that no window saw, and no spread tells of that. */
    ck_assert_uint_ge(held, judged * (_i ? 0.92 : 0.8));
    ck_assert_double_lt(width / judged, _i ? 0.15 : 0.6);
}
END_TEST

/* Rounds follow each other, and the machine's speed changes by up to three times between them. */
START_TEST(a_round_stands_for_its_own_time_however_fast_it_ran)
{
    g_auto(Run) run = run_new(_i);
    for (unsigned length_ms = 200; length_ms < 3000; length_ms *= 2) {
        run.speed = g_rand_double_range(run.random, 0.33, 1);
        start_window(&run);
        run.window->stretches = 10;
        run.window_left_ms = length_ms;
        behave(&run, &flat, length_ms, 0);
    }
    double truth = 0;
    for (size_t i = 0; i < ROUTINES; i++)
        truth += run.instructions[i];
    ck_assert_double_eq_tol(analyse(&run)->total.cost.instructions / truth, 1, 0.005);
}
END_TEST

/*
 * One request in a hundred, or in ten, calls the second function, which takes half of the time.
 * Each round has five stretches, and multiplies what those met by its calls.
 */
START_TEST(a_rare_long_stretch_counts_by_how_often_it_was_met)
{
    const Behaviour mixed = {{0.5, 0.5}, {1, 1}};
    const unsigned rounds = 40, stretches = 5, one_in = _i ? 10 : 100;
    g_auto(Run) run = run_new(1);
    for (unsigned round = 0; round < rounds; round++) {
        start_window(&run);
        run.window->stretches = stretches;
        run.window_left_ms = 200;
        Window *window = run.window;
        behave(&run, &mixed, 200, 0);
        if (round % (one_in / stretches) == 1)
            g_array_index(window->blocks, WindowBlock, 1).runs *= one_in / stretches;
        else
            g_array_remove_index(window->blocks, 1);
    }
    if (_i)
        ck_assert_double_eq_tol(figure(&run, 1, METRIC_INSTRUCTIONS) / run.instructions[1], 1,
                                0.05);
    else
        ck_assert(isnan(figure(&run, 1, METRIC_CPI)));
    ck_assert_int_eq(cost_knows_instructions(&analyse(&run)->total.cost), _i);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, a_rare_long_stretch_counts_by_how_often_it_was_met, 0, 2);
    tcase_add_loop_test(tests, a_round_stands_for_its_own_time_however_fast_it_ran, 0, 4);
    const int seeds = 3;
    tcase_add_loop_test(tests, small_functions_of_a_steady_run_are_exact, 0, seeds);
    tcase_add_loop_test(tests, a_phase_with_most_of_the_windows_does_not_speak_for_the_rest, 0,
                        seeds);
    tcase_add_loop_test(tests, the_same_code_may_slow_down_as_windows_thin_out, 0, seeds);
    tcase_add_loop_test(tests, windows_that_straddle_short_phases_add_up, 0, seeds);
    tcase_add_loop_test(tests, code_that_no_window_ran_has_no_count, 0, seeds);
    tcase_add_test(tests, stages_that_are_shorter_than_a_window_add_up);
    tcase_add_test(tests, early_windows_do_not_cover_a_long_run_without_any);
    tcase_add_test(tests, samples_that_fall_into_step_inside_windows_change_no_count);
    tcase_add_test(tests, a_lone_window_across_two_phases_does_not_set_their_weights);
    tcase_add_loop_test(tests, a_thread_gets_no_count_from_one_other_that_runs_the_same_code, 0, 3);
    tcase_add_test(tests, workers_that_agree_stand_only_for_one_like_them);
    tcase_add_test(tests, short_runs_of_one_program_stand_for_those_of_like_length);
    tcase_add_test(tests, workers_that_disagree_stand_for_no_other);
    tcase_add_test(tests, one_slow_worker_among_many_keeps_its_own_cpi);
    tcase_add_test(tests, the_row_of_many_short_lived_threads_gets_no_count);
    tcase_add_loop_test(tests, a_partly_covered_total_is_unknown_or_its_interval_holds, 0, 2);
    tcase_add_loop_test(tests, unseen_code_may_outweigh_a_loop_that_waits, 0, 2);
    tcase_add_loop_test(tests, a_few_windows_that_agree_still_give_a_wide_interval, 0, 3);
    tcase_add_loop_test(tests, a_diff_names_a_cause_only_if_it_is_significant, 0, 2);
    tcase_add_test(tests, a_phase_with_one_window_has_a_wide_interval);
    tcase_add_test(tests, each_thread_keeps_its_own_speed);
    tcase_add_test(tests, the_cost_of_sampling_is_not_the_programs);
    tcase_add_loop_test(tests, intervals_hold_the_truth_and_are_not_idly_wide, 0, 2);
}
