/* From a thread's calls and a few of its stretches to all that it ran. */
#include "tests/unit/unit.h"

#include "profiler/replay/stretch/gaps.h"
#include "profiler/replay/stretch/strata.h"

enum {
    READ = 0,
    WRITE = 1,
    POLL = 7
};

static Strata *strata;

static void begin(unsigned reads, unsigned writes, unsigned polls)
{
    if (!strata)
        strata = strata_new();
    strata_begin_round(strata);
    for (unsigned i = 0; i < reads + writes + polls; i++)
        strata_add_calls(strata, i < reads ? READ : i < reads + writes ? WRITE : POLL, 1, 1);
}

/* A stretch is a block of 10 instructions, whose address tells its two calls. */
static uint64_t address_of(CallKind call, CallKind next)
{
    return 100 * call + next;
}

static void add_stretch(CallKind call, CallKind next, uint64_t runs, ReplayEnd end, bool warm_up)
{
    g_auto(CountedStretch) stretch = {
        .outcome = PAUSE_DONE, .call = call, .end = end, .next_call = next};
    stretch.blocks = g_array_new(FALSE, FALSE, sizeof(ReplayBlock));
    ReplayBlock block = {address_of(call, next), 40, 10, .runs = runs};
    g_array_append_val(stretch.blocks, block);
    strata_add_stretch(strata, &(Wanted){.start = {call, .warm_up = warm_up}}, &stretch);
}

static void add(CallKind call, uint64_t runs, ReplayEnd end, bool warm_up)
{
    add_stretch(call, call, runs, end, warm_up);
}

static void count(CallKind call, uint64_t runs)
{
    add(call, runs, REPLAY_COMPLETE, false);
}

static void see(CallKind call, CallKind next, unsigned times)
{
    while (times--)
        add_stretch(call, next, 1, REPLAY_COMPLETE, false);
}

static uint64_t runs_between(CallKind call, CallKind next, double calls)
{
    g_autoptr(GArray) blocks = g_array_new(FALSE, FALSE, sizeof(ReplayBlock));
    strata_list_blocks(strata, calls, blocks);
    uint64_t runs = 0;
    for (guint i = 0; i < blocks->len; i++)
        if (g_array_index(blocks, ReplayBlock, i).address == address_of(call, next))
            runs += g_array_index(blocks, ReplayBlock, i).runs;
    return runs;
}

static uint64_t runs_after(CallKind call, double calls)
{
    return runs_between(call, call, calls);
}

START_TEST(each_call_counts_by_its_number_however_many_stretches_it_got)
{
    begin(30, 70, 0);
    count(READ, 100);
    count(READ, 200);
    count(READ, 600);
    ck_assert(!strata_are_known(strata));
    count(WRITE, 2);
    ck_assert(strata_are_fresh(strata));
    ck_assert_uint_eq(runs_after(READ, 1000), 90000);
    ck_assert_uint_eq(runs_after(WRITE, 1000), 1400);
}
END_TEST

START_TEST(an_earlier_stretch_stands_in_until_there_is_a_new_one)
{
    begin(50, 50, 0);
    count(READ, 100);
    count(WRITE, 2);
    begin(50, 50, 0);
    count(WRITE, 4);
    ck_assert(strata_are_known(strata) && !strata_are_fresh(strata));
    ck_assert_uint_eq(runs_after(READ, 20), 1000);
    count(READ, 300);
    ck_assert(strata_are_fresh(strata));
    ck_assert_uint_eq(runs_after(READ, 20), 3000);
    ck_assert_uint_eq(runs_after(WRITE, 20), 40);
}
END_TEST

START_TEST(the_lucky_few_of_stretches_that_mostly_fail_do_not_count)
{
    begin(50, 50, 0);
    count(WRITE, 2);
    count(READ, 1);
    add(READ, 0, _i ? REPLAY_DIVERGED : REPLAY_CPU_LIMIT, false);
    ck_assert(!strata_are_known(strata));
    ck_assert_uint_eq(runs_after(READ, 100), 0);
}
END_TEST

START_TEST(a_call_is_warmed_up_first_and_that_does_not_count)
{
    begin(10, 0, 0);
    Wanted wanted;
    ck_assert(strata_want(strata, &wanted) && wanted.start.warm_up);
    add(READ, 5, REPLAY_COMPLETE, true);
    ck_assert(!strata_are_known(strata));
    ck_assert(strata_want(strata, &wanted) && !wanted.start.warm_up);
}
END_TEST

START_TEST(stretches_go_where_the_instructions_are)
{
    begin(450, 450, 100);
    unsigned turns[POLL + 1] = {0};
    for (int i = 0; i < 200; i++) {
        Wanted wanted;
        ck_assert(strata_want(strata, &wanted));
        turns[wanted.start.call]++;
        count(wanted.start.call, wanted.start.call == POLL ? 1000 : 1);
    }
    ck_assert_uint_gt(turns[POLL], 150);
    ck_assert(turns[READ] > 2 && turns[WRITE] > 2);
}
END_TEST

START_TEST(a_call_that_was_seen_once_is_not_waited_for)
{
    begin(99, 0, 1);
    for (int i = 0; i < 50; i++) {
        Wanted wanted;
        ck_assert(strata_want(strata, &wanted));
        ck_assert_uint_eq(wanted.start.call, READ);
        count(READ, 1);
    }
    ck_assert(strata_are_known(strata));
}
END_TEST

/* Each of 1,000 batches is a poll, 20 reads and 20 writes. The pauses saw batches of about two. */
START_TEST(the_counted_calls_decide_how_often_a_batch_ends)
{
    begin(200, 200, 10);
    see(POLL, READ, 1);
    see(READ, READ, 5);
    see(READ, WRITE, 5);
    see(WRITE, WRITE, 1);
    see(WRITE, POLL, 9);
    ck_assert(strata_are_known(strata));
    ck_assert_double_eq_tol((double)runs_between(WRITE, POLL, 41000), 1000, 30);
    ck_assert_double_eq_tol((double)runs_between(READ, WRITE, 41000), 1000, 30);
    ck_assert_double_eq_tol((double)runs_between(WRITE, WRITE, 41000), 19000, 30);
}
END_TEST

START_TEST(nothing_is_known_while_no_stretch_leads_to_many_of_the_calls)
{
    begin(200, 200, 10);
    see(POLL, READ, 1);
    see(READ, READ, 5);
    see(WRITE, POLL, 9);
    ck_assert(!strata_are_known(strata));
}
END_TEST

/* Batches of ten: the polls are under a twentieth of the calls, and no stretch has ended at one. */
START_TEST(nothing_is_known_until_the_end_of_a_batch_is_seen)
{
    begin(100, 100, 10);
    see(POLL, READ, 1);
    see(READ, READ, 9);
    see(READ, WRITE, 1);
    see(WRITE, WRITE, 9);
    ck_assert(!strata_are_known(strata));
    see(WRITE, POLL, 1);
    ck_assert(strata_are_known(strata));
    ck_assert_double_eq_tol((double)runs_between(WRITE, POLL, 21000), 1000, 30);
}
END_TEST

/* Few calls are left over, but without the way from a write to a read, much work is. */
START_TEST(nothing_is_known_while_an_unseen_ending_could_hold_much_work)
{
    begin(88, 8, 4);
    see(READ, READ, 8);
    see(READ, POLL, 1);
    add_stretch(POLL, WRITE, 1000, REPLAY_COMPLETE, false);
    add_stretch(WRITE, WRITE, 1000, REPLAY_COMPLETE, false);
    ck_assert(!strata_are_known(strata));
    see(WRITE, READ, 1);
    ck_assert(strata_are_known(strata));
    ck_assert_double_eq_tol(runs_between(POLL, WRITE, 100) + runs_between(WRITE, WRITE, 100), 8000,
                            100);
}
END_TEST

START_TEST(a_thread_borrows_only_what_another_has_counted_itself)
{
    begin(10, 0, 0);
    count(READ, 7);
    for (int borrower = 0; borrower < 2; borrower++) {
        g_autoptr(Strata) lender = g_steal_pointer(&strata);
        begin(10, 0, 0);
        strata_borrow(strata, lender);
        ck_assert_uint_eq(runs_after(READ, 10), borrower ? 0 : 70);
    }
}
END_TEST

static bool is_left_out(Gaps *gaps, uint64_t cpu_us)
{
    return gaps_add(gaps, (Gap){.calls = 20, .cpu_ns = 1000 * cpu_us}, 3);
}

START_TEST(a_rare_long_stretch_is_left_out_but_a_slow_phase_is_not)
{
    Gaps gaps = {0};
    for (int i = 0; i < 200; i++)
        ck_assert(!is_left_out(&gaps, 400 + i % 2 * 300));
    ck_assert(is_left_out(&gaps, 30000));
    ck_assert(!is_left_out(&gaps, 500));
    ck_assert(is_left_out(&gaps, 5000));
    for (int i = 0; i < 200; i++)
        ck_assert(!is_left_out(&gaps, 5000));
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, each_call_counts_by_its_number_however_many_stretches_it_got);
    tcase_add_test(tests, an_earlier_stretch_stands_in_until_there_is_a_new_one);
    tcase_add_loop_test(tests, the_lucky_few_of_stretches_that_mostly_fail_do_not_count, 0, 2);
    tcase_add_test(tests, a_call_is_warmed_up_first_and_that_does_not_count);
    tcase_add_test(tests, the_counted_calls_decide_how_often_a_batch_ends);
    tcase_add_test(tests, nothing_is_known_while_no_stretch_leads_to_many_of_the_calls);
    tcase_add_test(tests, nothing_is_known_until_the_end_of_a_batch_is_seen);
    tcase_add_test(tests, nothing_is_known_while_an_unseen_ending_could_hold_much_work);
    tcase_add_test(tests, a_thread_borrows_only_what_another_has_counted_itself);
    tcase_add_test(tests, a_rare_long_stretch_is_left_out_but_a_slow_phase_is_not);
    tcase_add_test(tests, stretches_go_where_the_instructions_are);
    tcase_add_test(tests, a_call_that_was_seen_once_is_not_waited_for);
}
