/* Which made-up samples show threads at one cache line, and what is then said of their loop. */
#include "profiler/ingest/contention.h"
#include "reports/analyze.h"
#include "reports/table/table.h"
#include "tests/unit/made_up_loop.h"
#include "tests/unit/unit.h"

#define PERIOD_NS 1000000
#define SAMPLES 1024
#define START (UINT64_C(1) << 30)

/* Sample `n` of all is of thread `n % threads`, unless they take turns. */
typedef struct {
    const char *verdict, *said;
    unsigned threads, apart; /* bytes between their addresses */
    unsigned turn;           /* samples for which one thread runs alone, or 0 */
    unsigned lines;          /* over which each roams, if more than one */
    bool one_cpu, processes, reads, locked;
    bool renewed;  /* the second thread is a new one every few samples */
    bool in_mutex; /* the code is a standard library's lock, inlined */
    double cycles; /* per iteration, if not 40 */
    double warm;   /* the same with the line to itself, if that was measured */
    DataAccess data;
} Case;

static const DataType slot = {"Slot", 8, (DataField[]){{"sum", "long", 0, 8}}, 1};
static const DataType stats = {"Stats", 64, (DataField[]){{"sums", "long[8]", 0, 64}}, 1};

static const Case cases[] = {
    {"false-sharing", "write sum of Slot, in different items", 2, .apart = 8, .data.type = &slot},
    {"false-sharing", "write different elements of sums of Stats.", 2, .apart = 8,
     .data = {.type = &stats, .precision = PRECISION_FIELD}},
    {"false-sharing", "different bytes", 2, .apart = 8, .cycles = 12, .warm = 6},
    {NULL, NULL, 2, .apart = 8, .cycles = 6.5, .warm = 6}, /* its own chain takes as long */
    {"false-sharing", "write different bytes. Keep what each thread writes", 2, .apart = 8},
    {"false-sharing", "and 6 more threads write different bytes", 8, .apart = 8},
    {"false-sharing", "one of several", 2, .apart = 8, .lines = 16},
    {"false-sharing", "cache line of its own", 2, .apart = 8, .locked = true},
    {"true-sharing", "(1) and thread (2) write at byte 0. They use the same bytes", 2, .apart = 0},
    {"true-sharing", "padding will not help", 2, .apart = 0, .locked = true},
    {"true-sharing", "one of several", 2, .apart = 0, .lines = 16, .locked = true},
    {"false-sharing", "more threads write different bytes", 2, .apart = 8, .renewed = true},
    {"lock-contention", "lock", 2, .apart = 0, .locked = true, .in_mutex = true},
    {"atomic", "lock", 2, .apart = 64, .locked = true, .in_mutex = true},
    {"atomic", "No other thread was seen", 2, .apart = 64, .locked = true},
    {NULL, NULL, 2, .apart = 64},
    {NULL, NULL, 2, .apart = 8, .turn = 5},
    {NULL, NULL, 2, .apart = 8, .one_cpu = true},
    {NULL, NULL, 2, .apart = 8, .processes = true},
    {NULL, NULL, 2, .apart = 8, .reads = true},
    {NULL, NULL, 2, .apart = 0, .lines = 32},   /* buffers that are handed on look the same */
    {NULL, NULL, 2, .apart = 8, .cycles = 0.7}, /* the core hides it */
};

static void sample(const Case *given, SampledAccess *sampled)
{
    g_autoptr(ContentionTable) table = contention_table_new();
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    for (uint64_t n = 0; n < SAMPLES; n++) {
        unsigned thread = (given->turn ? n / given->turn : n) % given->threads;
        uint64_t time = 1 + n * PERIOD_NS / (given->turn ? 1 : given->threads);
        Moment moment = {given->processes ? 1 + (pid_t)thread : 1, 1 + (pid_t)thread,
                         given->one_cpu ? 0 : thread, time, 0};
        moment.tid += given->renewed && thread ? (pid_t)(n / 8) : 0;
        uint64_t line = g_rand_int_range(random, 0, MAX((int)given->lines, 1));
        uint64_t address = START + 64 * line + (uint64_t)thread * given->apart;
        contention_note_sample(table, &moment, PERIOD_NS);
        contention_note_use(table, &moment, address, !given->reads, &sampled->contention);
        sampled->addresses[n % ACCESS_MAX_ADDRESSES] =
            (SampledAddress){address, moment.pid, moment.tid, time / PERIOD_NS, 1};
    }
}

START_TEST(only_threads_that_fight_for_a_line_share_it)
{
    static const char *const codes[][5] = {
        {"48ff07 next: incq (%rdi)", "48ffc9 dec %rcx", "75f8 jne next", "c3 ret"},
        {"480307 next: add (%rdi),%rax", "48ffc9 dec %rcx", "75f8 jne next", "c3 ret"},
        {"f048ff07 next: lock incq (%rdi)", "48ffc9 dec %rcx", "75f7 jne next", "c3 ret"},
    };
    const Case *given = &cases[_i];
    MadeUpLoop loop = {codes[given->reads + 2 * given->locked], .cycles = {given->cycles ?: 40},
                       .bytes = {1}, .warm_cycles = given->warm};
    g_autoptr(Profile) profile = made_up_profile(&loop, METHOD_REPLAY);
    made_up_names(profile, &given->data, given->data.type != NULL);
    const Function *function = profile->functions->pdata[0];
    LineSpan *first = &g_array_index(function->spans, LineSpan, 0);
    SourceFrame lock = {"lock", "/rustc/90b3/library/std/src/sync/mutex.rs", 9, first->frame};
    if (given->in_mutex)
        first->frame = profile_intern_frame(profile, &lock);
    sample(given, &profile_access(profile, profile_site(profile, function->image, function->offset))
                       ->sampled);
    g_autoptr(Analysis) analysis = analysis_new(profile, NULL);
    g_autoptr(Table) table = table_new(analysis, BY_LOOP);
    const Row *row = table->rows->pdata[0];
    if (!given->verdict) {
        ck_assert_msg(!row->verdict || !strstr(row->verdict, "sharing"), "%s", row->advice);
        return;
    }
    ck_assert_pstr_eq(row->verdict, given->verdict);
    ck_assert_msg(strstr(row->advice, given->said), "%s", row->advice);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, only_threads_that_fight_for_a_line_share_it, 0, G_N_ELEMENTS(cases));
}
