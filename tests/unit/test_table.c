/* From counts to rows, on a function of known machine code. */
#include "reports/analyze.h"
#include "reports/table/labels.h"
#include "tests/unit/tables.h"
#include "tests/unit/unit.h"

#include "reports/row/short_name.h"
#include "tests/unit/random_profile.h"

#include <math.h>

/*
 *  0: mov (%rdi),%rdi   line 11
 *  3: add $1,%rax       line 12
 *  7: cmp %rsi,%rax     line 12
 * 10: jne 0             line 12
 * 12: ret               line 13
 */
static const uint8_t walk_code[] = {0x48, 0x8b, 0x3f, 0x48, 0x83, 0xc0, 0x01,
                                    0x48, 0x39, 0xf0, 0x75, 0xf4, 0xc3};
enum {
    LOAD = 0,
    ADD = 3,
    COMPARE = 7,
    RETURN = 12
};
enum {
    WALK = 0x1000,
    OTHER = 0x2000
};
enum {
    CYCLES,
    INSTRUCTIONS
};

static void add_walk(Profile *profile, Image *image, const char *name, uint64_t offset)
{
    Symbol symbol = {(char *)name, offset, 0x400000 + offset, sizeof walk_code};
    Function *function = profile_add_function(profile, image, &symbol);
    function_set_code(function, g_bytes_new_static(walk_code, sizeof walk_code));
    GArray *spans = g_array_new(FALSE, FALSE, sizeof(LineSpan));
    const uint64_t starts[] = {LOAD, ADD, RETURN};
    for (uint32_t i = 0; i < G_N_ELEMENTS(starts); i++) {
        SourceFrame frame = {name, "list.c", 11 + i, NULL};
        LineSpan span = {offset + starts[i], profile_intern_frame(profile, &frame)};
        g_array_append_val(spans, span);
    }
    function_set_spans(function, spans);
}

static Profile *counted_profile(void)
{
    Profile *profile = profile_new();
    profile->info = (ProfileInfo){.method = METHOD_COUNTERS, .ghz = 2, .wall_ns = NS_PER_SECOND};
    profile_add_core_type(profile, &(CoreType){.family = "generic"});
    profile_add_event(profile, "cycles", ROLE_CYCLES, 0);
    profile_add_event(profile, "instructions", ROLE_INSTRUCTIONS, 0);
    profile_add_thread(profile, 5, 5, "fast");
    profile_add_thread(profile, 5, 6, "slow");
    Image *image = profile_add_image(profile, IMAGE_FILE, ARCH_X86_64, "/bin/list", NULL, NULL);
    add_walk(profile, image, "walk", WALK);
    add_walk(profile, image, "other", OTHER);
    return profile;
}

/* Every sample stands for 1,000 events. */
static void add_at(Profile *profile, uint64_t time_ns, uint64_t offset, Count count)
{
    Image *image = profile->images->pdata[0];
    count.site = profile_site(profile, image, offset);
    count.weight = 1000 * count.samples;
    profile_site_at(profile, count.site)->function = image_find_function(image, offset);
    profile_add_count(profile, time_ns, &count);
}

static void add(Profile *profile, uint16_t event, uint64_t offset, uint64_t samples)
{
    add_at(profile, 0, offset, (Count){.event = event, .samples = samples});
}

#define assert_figure(row, metric, expected) \
    ck_assert_double_eq_tol((row)->values[metric], expected, 1e-9 * (1 + (expected)))

START_TEST(the_load_gets_the_time_and_the_block_shares_the_instructions)
{
    g_autoptr(Profile) profile = counted_profile();
    add(profile, CYCLES, WALK + ADD, 900);
    add(profile, CYCLES, WALK + COMPARE, 100);
    add(profile, INSTRUCTIONS, WALK + ADD, 400);
    g_autoptr(Table) lines = tabulate(profile, BY_LINE, NULL);

    ck_assert_uint_eq(row_at(lines, 0)->line, 11);
    assert_figure(row_at(lines, 0), METRIC_SHARE, 0.9);
    assert_figure(row_at(lines, 0), METRIC_INSTRUCTIONS, 100000);
    assert_figure(row_at(lines, 0), METRIC_CPI, 9);
    ck_assert_uint_eq(row_at(lines, 1)->line, 12);
    assert_figure(row_at(lines, 1), METRIC_CPI, 1.0 / 3);
    assert_figure(&lines->total, METRIC_CPI, 2.5);
    assert_figure(&lines->total, METRIC_IPS, 2e9 / 2.5);
}
END_TEST

START_TEST(an_exact_sample_stays_where_it_is)
{
    g_autoptr(Profile) profile = counted_profile();
    add_at(profile, 0, WALK + ADD, (Count){.event = CYCLES, .exact = true, .samples = 50});
    g_autoptr(Table) table = tabulate(profile, BY_INSTRUCTION, NULL);
    ck_assert_uint_eq(row_at(table, 0)->hottest->address, 0x400000 + WALK + ADD);
}
END_TEST

/* A quarter of the loop's time is on a core that counts no instructions. */
START_TEST(a_block_that_is_partly_covered_runs_equally_often_throughout)
{
    g_autoptr(Profile) profile = counted_profile();
    uint32_t small = profile_add_core_type(profile, &(CoreType){.family = "generic"});
    uint16_t small_cycles = (uint16_t)profile_add_event(profile, "cycles", ROLE_CYCLES, small);
    add(profile, CYCLES, WALK + ADD, 500);
    add(profile, CYCLES, WALK + COMPARE, 100);
    add(profile, small_cycles, WALK + COMPARE, 200);
    add(profile, INSTRUCTIONS, WALK + ADD, 360);
    g_autoptr(Table) table = tabulate(profile, BY_INSTRUCTION, NULL);
    for (guint i = 0; i < 4; i++)
        assert_figure(row_at(table, i), METRIC_EXECUTIONS, 360000 / 0.75 / 4);
    assert_figure(row_at(table, 0), METRIC_CYCLES_PER_EXECUTION, 500.0 / 120);
}
END_TEST

START_TEST(the_total_of_unequal_threads_is_a_ratio_of_sums)
{
    g_autoptr(Profile) profile = counted_profile();
    add_at(profile, 0, WALK + ADD, (Count){.thread = 0, .event = CYCLES, .samples = 600});
    add_at(profile, 0, WALK + ADD, (Count){.thread = 0, .event = INSTRUCTIONS, .samples = 1200});
    add_at(profile, 0, WALK + ADD, (Count){.thread = 1, .event = CYCLES, .samples = 400});
    add_at(profile, 0, WALK + ADD, (Count){.thread = 1, .event = INSTRUCTIONS, .samples = 50});
    g_autoptr(Table) threads = tabulate(profile, BY_THREAD, NULL);
    assert_figure(row_at(threads, 0), METRIC_CPI, 0.5);
    assert_figure(row_at(threads, 1), METRIC_CPI, 8);
    assert_figure(&threads->total, METRIC_CPI, 0.8);

    g_autoptr(Table) slow = tabulate(profile, BY_FUNCTION, &(Filter){.tid = 6});
    assert_figure(row_at(slow, 0), METRIC_SHARE, 1);
    assert_figure(row_at(slow, 0), METRIC_CPI, 8);
}
END_TEST

START_TEST(too_few_samples_give_no_ratio_and_never_zero)
{
    g_autoptr(Profile) profile = counted_profile();
    add(profile, CYCLES, WALK + ADD, 1000);
    add(profile, CYCLES, OTHER + ADD, 2);
    add(profile, INSTRUCTIONS, OTHER + ADD, 100);
    g_autoptr(Table) table = tabulate(profile, BY_FUNCTION, NULL);
    ck_assert_double_nan(row_at(table, 0)->values[METRIC_INSTRUCTIONS]);
    ck_assert_double_nan(row_at(table, 0)->values[METRIC_CPI]);
    ck_assert_double_nan(row_at(table, 0)->values[METRIC_CACHE_MPKI]);
    ck_assert_double_nan(row_at(table, 1)->values[METRIC_CPI]);
    ck_assert(row_at(table, 1)->thin);
}
END_TEST

START_TEST(a_time_range_selects_its_phase)
{
    g_autoptr(Profile) profile = counted_profile();
    add_at(profile, 100 * NS_PER_MS, WALK + ADD, (Count){.samples = 30});
    add_at(profile, 700 * NS_PER_MS, OTHER + ADD, (Count){.samples = 10});
    g_autoptr(Table) late = tabulate(profile, BY_FUNCTION, &(Filter){.from_ns = 500 * NS_PER_MS});
    ck_assert_uint_eq(late->rows->len, 1);
    ck_assert_str_eq(row_at(late, 0)->function, "other");

    g_autoptr(Table) timeline = tabulate(profile, BY_TIME, NULL);
    ck_assert_uint_eq(timeline->rows->len, 100);
    assert_figure(row_at(timeline, 10), METRIC_SAMPLES, 30);
    /* 30,000 cycles at 2 GHz in 10 ms. */
    assert_figure(row_at(timeline, 10), METRIC_CPU_USE, 0.0015);
}
END_TEST

static uint64_t binomial(GRand *random, int trials, double chance)
{
    uint64_t hits = 0;
    while (trials-- > 0)
        hits += g_rand_double(random) < chance;
    return hits;
}

/* The function has 30% of the cycles and 10% of the instructions: a CPI of 3, its load's 12. */
START_TEST(intervals_hold_the_truth_95_times_in_100)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    int held = 0, trials = 600;
    for (int trial = 0; trial < trials; trial++) {
        g_autoptr(Profile) profile = counted_profile();
        uint64_t cycles = binomial(random, 1000, 0.3), instructions = binomial(random, 1000, 0.1);
        add(profile, CYCLES, WALK + ADD, cycles);
        add(profile, CYCLES, OTHER + ADD, 1000 - cycles);
        add(profile, INSTRUCTIONS, WALK + ADD, instructions);
        add(profile, INSTRUCTIONS, OTHER + ADD, 1000 - instructions);
        g_autoptr(Table) table = tabulate(profile, _i ? BY_LINE : BY_FUNCTION, NULL);
        double truth = _i ? 12 : 3;
        const double *values = row_at(table, 1)->values;
        held += values[METRIC_CPI_LOW] <= truth && truth <= values[METRIC_CPI_HIGH];
    }
    ck_assert_double_eq_tol((double)held / trials, 0.95, 0.025);
}
END_TEST

static void assert_adds_up(const Table *table)
{
    Cost sum = {0};
    for (guint i = 0; i < table->rows->len; i++) {
        const Row *row = row_at(table, i);
        cost_add(&sum, &row->cost);
        for (MetricId metric = METRIC_RETIRING; metric <= METRIC_CORE_BOUND; metric++)
            ck_assert(!(row->values[metric] < 0 || row->values[metric] > 1));
        ck_assert(!(row->values[METRIC_CPI_LOW] > row->values[METRIC_CPI]));
        ck_assert(!(row->values[METRIC_CPI_HIGH] < row->values[METRIC_CPI]));
    }
    const Cost *total = &table->total.cost;
    ck_assert_double_eq(sum.samples, total->samples);
    ck_assert_double_eq_tol(sum.cycles, total->cycles, 1e-9 * total->cycles + 1e-9);
    double cpi = table->total.values[METRIC_CPI];
    if (!isnan(cpi) && table->by != BY_INSTRUCTION)
        ck_assert_double_eq_tol(sum.covered_cycles / sum.instructions, cpi, 1e-6 * cpi);
}

START_TEST(however_rows_are_cut_they_add_up_to_the_total)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(_i);
    g_autoptr(Profile) profile = random_profile_new(random);
    for (int step = 0; step < 3; step++)
        random_profile_step(profile, random);
    g_autoptr(Analysis) analysis = analysis_new(profile, NULL);
    for (RowKind by = 0; by < BY_COUNT; by++) {
        g_autoptr(Table) table = table_new(analysis, by);
        if (by != BY_LOOP && by != BY_DATA && by != BY_WAIT) /* these leave code out, or nest */
            assert_adds_up(table);
    }
}
END_TEST

static const char *const short_names[][2] = {
    {"walk", "walk"},
    {"std::vector<int, std::allocator<int> >::push_back(int const&)", "std::vector::push_back"},
    {"ns::Grid<int>::sum(int) const [clone .cold]", "ns::Grid::sum [clone .cold]"},
    {"Big::operator<<(std::pair<int, int>)", "Big::operator<<"},
    {"Less::operator()(int, int) const", "Less::operator()"},
    {"(anonymous namespace)::step(void (*)(int))", "(anonymous namespace)::step"},
    {"<alloc::vec::Vec<T> as core::ops::Drop>::drop", "<alloc::vec::Vec as core::ops::Drop>::drop"},
    {"core::str::<impl str>::find", "core::str::<impl str>::find"},
    {"sort.(*IntSlice).Less", "sort.(*IntSlice).Less"},
    {"py::<module>:run.py", "py::<module>:run.py"},
    {"void Grid.<init>(int)", "void Grid.<init>"},
    {"unclosed<script", "unclosed<script"},
};

START_TEST(long_names_lose_their_lists)
{
    g_autofree char *name = short_name_of(short_names[_i][0]);
    ck_assert_str_eq(name, short_names[_i][1]);
}
END_TEST

START_TEST(measured_estimated_and_unknown_look_different)
{
    ck_assert_str_eq(metric_figure(METRIC_CPI, 1.416, false).text, "1.42");
    ck_assert_str_eq(metric_figure(METRIC_CPI, 1.416, true).text, "~1.42");
    ck_assert_str_eq(metric_figure(METRIC_CPI, NAN, true).text, "-");
    ck_assert_str_eq(metric_figure(METRIC_CPI, 9.999, false).text, "10.0");
    ck_assert_str_eq(metric_figure(METRIC_IPS, 999.6e6, false).text, "1.00G");
    ck_assert_str_eq(bytes_figure(512.0 * 1024 * 1024).text, "512 MiB");
}
END_TEST

/* A million cycles at 2 GHz, in a run of one second. */
START_TEST(cpu_use_is_cpu_time_over_wall_time)
{
    g_autoptr(Profile) profile = counted_profile();
    add(profile, CYCLES, WALK + ADD, 1000);
    g_autoptr(Table) table = tabulate(profile, BY_FUNCTION, NULL);
    assert_figure(&table->total, METRIC_CPU_SECONDS, 0.0005);
    assert_figure(&table->total, METRIC_CPU_USE, 0.0005);
}
END_TEST

START_TEST(instructions_are_extended_to_user_time_only)
{
    g_autoptr(Profile) profile = counted_profile();
    add(profile, CYCLES, WALK + ADD, 1000);
    g_autoptr(Analysis) analysis = analysis_new(profile, NULL);
    Cost cost = {
        .cycles = 1000, .covered_cycles = 600, .unreplayable_cycles = 200, .instructions = 300};
    g_autoptr(Row) row = row_new(analysis, &cost);
    assert_figure(row, METRIC_INSTRUCTIONS, 400);
}
END_TEST

START_TEST(a_row_that_is_less_than_half_counted_has_no_instructions)
{
    g_autoptr(Profile) profile = counted_profile();
    add(profile, CYCLES, WALK + ADD, 1000);
    g_autoptr(Analysis) analysis = analysis_new(profile, NULL);
    Cost cost = {.cycles = 100, .covered_cycles = 55, .instructions = 55, .instruction_samples = 9};
    g_autoptr(Row) most = row_new(analysis, &cost);
    assert_figure(most, METRIC_INSTRUCTIONS, 100);
    cost.covered_cycles = cost.instructions = 45;
    g_autoptr(Row) some = row_new(analysis, &cost);
    ck_assert_double_nan(some->values[METRIC_INSTRUCTIONS]);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, the_load_gets_the_time_and_the_block_shares_the_instructions);
    tcase_add_test(tests, an_exact_sample_stays_where_it_is);
    tcase_add_test(tests, a_block_that_is_partly_covered_runs_equally_often_throughout);
    tcase_add_test(tests, the_total_of_unequal_threads_is_a_ratio_of_sums);
    tcase_add_test(tests, too_few_samples_give_no_ratio_and_never_zero);
    tcase_add_test(tests, a_time_range_selects_its_phase);
    tcase_add_loop_test(tests, intervals_hold_the_truth_95_times_in_100, 0, 2);
    tcase_add_loop_test(tests, however_rows_are_cut_they_add_up_to_the_total, 0, 40);
    tcase_add_loop_test(tests, long_names_lose_their_lists, 0, G_N_ELEMENTS(short_names));
    tcase_add_test(tests, measured_estimated_and_unknown_look_different);
    tcase_add_test(tests, cpu_use_is_cpu_time_over_wall_time);
    tcase_add_test(tests, instructions_are_extended_to_user_time_only);
    tcase_add_test(tests, a_row_that_is_less_than_half_counted_has_no_instructions);
}
