/* Seeded random profiles through merging, the call tree, diff and every writer. */
#include "profiler/merge/merge.h"
#include "reports/analyze.h"
#include "reports/diff/diff.h"
#include "reports/diff/match.h"
#include "reports/export/ledger.h"
#include "reports/format.h"
#include "reports/table/calls.h"
#include "tests/unit/random_profile.h"
#include "tests/unit/unit.h"

#include <math.h>

#define SEEDS 8

static Profile *seeded(guint32 seed)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(seed);
    Profile *profile = random_profile_new(random);
    random_profile_step(profile, random);
    return profile;
}

static void assert_near(double found, double expected, double fraction)
{
    ck_assert_double_eq_tol(found, expected, fraction * expected + 1e-9);
}

static double all_samples(const Profile *profile)
{
    double samples = 0;
    for (CountIter i = profile_counts(profile); count_next(&i);)
        samples += (double)i.count->samples;
    return samples;
}

START_TEST(a_merge_keeps_every_sample_or_changes_nothing)
{
    g_autoptr(Profile) into = seeded(_i / SEEDS);
    g_autoptr(Profile) from = seeded(_i % SEEDS);
    g_autofree char *before = profile_describe(into);
    double samples = all_samples(into) + all_samples(from);
    bool adds_up = (into->info.method == METHOD_COUNTERS) == (from->info.method == METHOD_COUNTERS);
    ck_assert(profile_merge(into, from, NULL) == adds_up);
    g_clear_pointer(&from, profile_free); /* so that what still points into it shows */
    g_autofree char *after = profile_describe(into);
    ck_assert(adds_up ? all_samples(into) == samples : g_str_equal(before, after));
}
END_TEST

START_TEST(a_profile_merged_with_itself_has_twice_the_cycles)
{
    g_autoptr(Profile) once = seeded(_i);
    g_autoptr(Profile) twice = seeded(_i);
    ck_assert(profile_merge(twice, once, NULL));
    g_autoptr(Analysis) single = analysis_new(once, NULL);
    g_autoptr(Analysis) both = analysis_new(twice, NULL);
    assert_near(both->total.cost.cycles, 2 * single->total.cost.cycles, 1e-6);
}
END_TEST

static double own_samples(const CallTree *tree)
{
    double samples = 0;
    for (guint i = 0; i < tree->ends->len; i++)
        samples += g_array_index(tree->ends, CallEnd, i).own.cost.samples;
    return samples;
}

START_TEST(the_call_tree_and_the_ledger_hold_the_whole_profile)
{
    g_autoptr(Profile) profile = seeded(_i);
    g_autoptr(Analysis) analysis = analysis_new(profile, NULL);
    const Cost *total = &analysis->total.cost;
    g_autoptr(CallTree) tree = call_tree_new(analysis);
    assert_near(own_samples(tree), total->samples, 1e-9);

    g_autoptr(Table) calls = calls_table_new(tree, CALLS_ALL, NULL);
    double shares = 0;
    for (guint i = 0; i < calls->rows->len; i++) {
        const double *values = ((const Row *)calls->rows->pdata[i])->values;
        ck_assert_double_le(values[METRIC_SHARE], values[METRIC_TOTAL_SHARE] + 1e-9);
        ck_assert_double_le(values[METRIC_TOTAL_SHARE], 1 + 1e-9);
        shares += values[METRIC_SHARE];
    }
    assert_near(shares, 1, 1e-9);

    g_autoptr(Table) table = table_new_empty(analysis, BY_FUNCTION);
    g_autoptr(Ledger) ledger = ledger_new(table);
    double samples = 0;
    for (guint i = 0; i < ledger->entries->len; i++)
        samples += (double)((const LedgerEntry *)ledger->entries->pdata[i])->values[0];
    ck_assert_double_eq(samples, total->samples);
}
END_TEST

START_TEST(every_text_format_is_printable)
{
    g_autoptr(Profile) profile = seeded(_i);
    g_autoptr(Analysis) analysis = analysis_new(profile, NULL);
    g_autoptr(Table) table = table_new(analysis, _i % BY_COUNT);
    for (const Format *format = formats; format->name; format++) {
        g_autofree char *text = NULL;
        size_t size = 0;
        FILE *out = open_memstream(&text, &size);
        format->write(out, table, SIZE_MAX);
        fclose(out);
        ck_assert_uint_gt(size, 0);
        ck_assert_msg(format->binary ||
                          (g_utf8_validate(text, (gssize)size, NULL) && !strchr(text, '\033')),
                      "%s", format->name);
    }
}
END_TEST

START_TEST(a_profile_does_not_differ_from_itself)
{
    g_autoptr(Profile) old = seeded(_i);
    g_autoptr(Profile) new = seeded(_i);
    g_autoptr(Analysis) before = analysis_new(old, NULL);
    g_autoptr(Analysis) after = analysis_new(new, NULL);
    for (RowKind by = 0; by < BY_COUNT; by++) {
        if (!diff_supports(by))
            continue;
        g_autoptr(Diff) diff = diff_new(before, after, by, 0, NULL);
        ck_assert(!diff_exceeds(diff, 0));
        double shares = 0;
        for (guint i = 0; i < diff->rows->len; i++) {
            const DiffRow *row = &g_array_index(diff->rows, DiffRow, i);
            assert_near(row->share[NEW], row->share[OLD], 1e-9);
            shares += row->share[OLD];
        }
        assert_near(shares, 1, 1e-9);
    }
}
END_TEST

START_TEST(names_lose_only_what_a_compiler_added)
{
    static const char *const cases[][2] = {
        {"sum.isra.0", "sum"},
        {"sum.part.0.cold", "sum"},
        {"helper.1234", "helper"},
        {"f(int, ...) [clone .constprop.0]", "f(int, ...)"},
        {"core::fmt::write::h0123456789abcdef", "core::fmt::write"},
        {"ns::hash", "ns::hash"},
        {"main.main", "main.main"},
        {"main.main.func1", "main.main.func1"},
        {"sort.partition", "sort.partition"},
        {"strings.clone", "strings.clone"},
        {"java.lang.Object.clone", "java.lang.Object.clone"},
        {"main.part.run", "main.part.run"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autofree char *plain = match_plain_name(cases[i][0]);
        ck_assert_str_eq(plain, cases[i][1]);
    }
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, a_merge_keeps_every_sample_or_changes_nothing, 0, SEEDS * SEEDS / 2);
    tcase_add_loop_test(tests, a_profile_merged_with_itself_has_twice_the_cycles, 0, SEEDS);
    tcase_add_loop_test(tests, the_call_tree_and_the_ledger_hold_the_whole_profile, 0, SEEDS);
    tcase_add_loop_test(tests, every_text_format_is_printable, 0, SEEDS);
    tcase_add_loop_test(tests, a_profile_does_not_differ_from_itself, 0, SEEDS);
    tcase_add_test(tests, names_lose_only_what_a_compiler_added);
}
