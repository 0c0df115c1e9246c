/* Causes and their gains on made-up loops, each beside a loop that looks alike and has neither. */
#include "reports/analyze.h"
#include "tests/unit/unit.h"

#include "profiler/merge/merge.h"
#include "reports/table/findings.h"
#include "tests/unit/made_up_loop.h"

#include <math.h>

#define KIB 1024.0
#define MIB (KIB * KIB)
#define NEXT_FLOAT "4883c004 add $4,%rax"
#define END(jump) "4839c1 cmp %rax,%rcx", jump, "c3 ret", NULL

static const char *const halves[] = {"8907 next: mov %eax,(%rdi)", "894704 mov %eax,4(%rdi)",
                                     "483317 xor (%rdi),%rdx", NEXT_FLOAT, END("75ef jne next")};
static const char *const whole[] = {"488907 next: mov %rax,(%rdi)", "335704 xor 4(%rdi),%edx",
                                    NEXT_FLOAT, END("75f1 jne next")};
static const char *const by_constant[] = {"f20f1007 next: movsd (%rdi),%xmm0",
                                          "f20f5ec1 divsd %xmm1,%xmm0", NEXT_FLOAT,
                                          END("75ef jne next")};
static const char *const by_variable[] = {"f20f100407 next: movsd (%rdi,%rax),%xmm0",
                                          "c5f35ed0 vdivsd %xmm0,%xmm1,%xmm2",
                                          "4883c008 add $8,%rax", END("75ee jne next")};
static const char *const crowded[] = {"031407 next: add (%rdi,%rax),%edx",
                                      "480500100000 add $4096,%rax", END("75f2 jne next")};
static const char *const padded[] = {"031407 next: add (%rdi,%rax),%edx",
                                     "480540100000 add $4160,%rax", END("75f2 jne next")};
static const char *const sum[] = {"f30f580407 next: addss (%rdi,%rax),%xmm0", NEXT_FLOAT,
                                  END("75f2 jne next")};
static const char *const prefix_sum[] = {"f30f580407 next: addss (%rdi,%rax),%xmm0",
                                         "f30f110406 movss %xmm0,(%rsi,%rax)", NEXT_FLOAT,
                                         END("75ed jne next")};
#define TWO_PRODUCTS "660f100407 next: movupd (%rdi,%rax),%xmm0", "660f59c2 mulpd %xmm2,%xmm0"
#define NEXT_PAIR "4883c010 add $16,%rax"
static const char *const lane_sum[] = {TWO_PRODUCTS,
                                       "f20f58c8 addsd %xmm0,%xmm1",
                                       "660f15c0 unpckhpd %xmm0,%xmm0",
                                       "f20f58c8 addsd %xmm0,%xmm1",
                                       NEXT_PAIR,
                                       END("75e2 jne next")};
static const char *const watched_lane_sum[] = {TWO_PRODUCTS,
                                               "f20f58c8 addsd %xmm0,%xmm1",
                                               "660f15c0 unpckhpd %xmm0,%xmm0",
                                               "f20f58c8 addsd %xmm0,%xmm1",
                                               "f20f5fd9 maxsd %xmm1,%xmm3",
                                               NEXT_PAIR,
                                               END("75de jne next")};
static const char *const two_columns[] = {"660f580407 next: addpd (%rdi,%rax),%xmm0",
                                          "480540100000 add $4160,%rax", END("75f0 jne next")};
static const char *const scale[] = {
    "f30f100407 next: movss (%rdi,%rax),%xmm0", "f30f59c1 mulss %xmm1,%xmm0",
    "f30f110406 movss %xmm0,(%rsi,%rax)", NEXT_FLOAT, END("75e9 jne next")};
static const char *const wide_scale[] = {
    "0f100407 next: movups (%rdi,%rax),%xmm0", "0f59c1 mulps %xmm1,%xmm0",
    "0f110406 movups %xmm0,(%rsi,%rax)", "4883c010 add $16,%rax", END("75ec jne next")};
static const char *const multiply[] = {"6b140707 next: imul $7,(%rdi,%rax),%edx",
                                       "891407 mov %edx,(%rdi,%rax)", NEXT_FLOAT,
                                       END("75f0 jne next")};
static const char *const search[] = {NEXT_FLOAT, "391407 cmp %edx,(%rdi,%rax)", "75f7 jne next",
                                     "c3 ret", NULL};
static const char *const unoptimized[] = {"488b45f8 next: mov -8(%rbp),%rax",
                                          "8b1487 mov (%rdi,%rax,4),%edx",
                                          "0155f4 add %edx,-12(%rbp)",
                                          "488345f801 addq $1,-8(%rbp)",
                                          "48394df8 cmp %rcx,-8(%rbp)",
                                          "75eb jne next",
                                          "c3 ret",
                                          NULL};
static const char *const chase[] = {"488b3f next: mov (%rdi),%rdi", "48ffc9 dec %rcx",
                                    "75f8 jne next", "c3 ret", NULL};

/* The gains are worked out from the core of made_up_loop.h, with vectors of 32 bytes. */
static const struct {
    MadeUpLoop loop;
    const char *verdict, *said, *unsaid;
    double speedup; /* 0 if there must be none */
} cases[] = {
    /* Two stores remain, one in each cycle. */
    {{halves, .cycles = {1, 1, 14}},
     "store-forwarding",
     "reads 8 bytes, of which the store at loop.c:2",
     .speedup = 8},
    {{halves, .cycles = {1, 1, 0.5}}, "efficient", .unsaid = "written only some"},
    {{whole, .cycles = {1, 14}}, .verdict = NULL},
    {{by_constant, .cycles = {0, 12}, .warm_cycles = 12, .flushed_cycles = 4},
     "denormals",
     "12.0 cycles with them, and at 4.00",
     .speedup = 3},
    /* The core takes them in its stride, and a multiplication would go once in each cycle. */
    {{by_constant, .cycles = {0, 4.5}, .warm_cycles = 4.5, .flushed_cycles = 4.4},
     "divider",
     "reciprocal",
     "denormal",
     4.5},
    {{by_variable, .cycles = {0, 4.5}, .bytes = {8 * KIB}}, "divider", .unsaid = "stays the same"},
    /* 128 lines then stay in L1, and the first use of each costs 1.5 cycles in 16 iterations. */
    {{crowded, .cycles = {10}, .bytes = {512 * KIB}},
     "memory-latency",
     "all fall in one cache set",
     .speedup = 10},
    {{crowded, .cycles = {1.2}, .bytes = {16 * KIB}}, "efficient", .unsaid = "cache set"},
    /* Along memory, 4 bytes cost a sixteenth of a line's 12 cycles beside a cycle of work. */
    {{padded, .cycles = {30}, .bytes = {512 * MIB}},
     "memory-latency",
     "30 cycles an iteration, where 1.0 are possible",
     "cache set",
     24},
    {{sum, .cycles = {4}, .bytes = {8 * KIB}},
     "dependency-chain",
     "floating-point reduction",
     .speedup = 6},
    /* Three quarters of four lanes. */
    {{lane_sum, .cycles = {0, 0, 4, 0, 4}, .bytes = {8 * KIB}},
     "dependency-chain",
     "floating-point reduction",
     .speedup = 3},
    {{watched_lane_sum, .cycles = {0, 0, 4, 0, 4}, .bytes = {8 * KIB}},
     "dependency-chain",
     .unsaid = "reduction"},
    /* Two chains of 4 cycles, or 2 cycles of work: 4 in the mean, beside 3 for a quarter of a line.
     */
    {{two_columns, .cycles = {30}, .bytes = {512 * MIB}},
     "memory-latency",
     "Swap the loops",
     .speedup = 6},
    {{prefix_sum, .cycles = {4}, .bytes = {8 * KIB, 8 * KIB}},
     "dependency-chain",
     .unsaid = "scalar"},
    {{scale, .cycles = {0.5, 0, 0.7}, .bytes = {8 * KIB, 0, 8 * KIB}},
     "efficient",
     "aliasing",
     .speedup = 6},
    {{wide_scale, .cycles = {0.5, 0, 0.7}, .bytes = {8 * KIB, 0, 8 * KIB}},
     "efficient",
     .unsaid = "scalar"},
    {{scale, .cycles = {4, 0, 4}, .bytes = {512 * MIB, 0, 512 * MIB}}, .unsaid = "scalar"},
    {{multiply, .cycles = {0.5, 0.7}, .bytes = {8 * KIB, 8 * KIB}},
     "efficient",
     "older instruction set",
     .speedup = 6},
    {{search, .cycles = {0, 1.1}, .bytes = {0, 8 * KIB}}, "efficient", .unsaid = "scalar"},
    {{unoptimized, .cycles = {1, 1, 2, 2}, .bytes = {0, 8 * KIB}},
     "dependency-chain",
     .said = "without optimization"},
    {{chase, .cycles = {300}, .bytes = {512 * MIB}}, "memory-latency", .unsaid = "times faster"},
};

static Profile *profile_of(const MadeUpLoop *loop)
{
    Profile *profile = made_up_profile(loop, METHOD_REPLAY);
    profile->info.machine.vector_bytes = 32;
    profile->info.machine.page_bytes = 4096;
    return profile;
}

static Table *tabulate(Profile *profile, RowKind by)
{
    g_autoptr(Analysis) analysis = analysis_new(profile, NULL);
    return table_new(analysis, by);
}

START_TEST(a_cause_has_its_words_and_its_gain)
{
    g_autoptr(Profile) profile = profile_of(&cases[_i].loop);
    g_autoptr(Table) table = tabulate(profile, _i % 2 ? BY_LOOP : BY_FUNCTION);
    const Row *row = table->rows->pdata[0];
    const char *advice = row->advice ?: "";
    if (cases[_i].verdict || !cases[_i].unsaid)
        ck_assert_pstr_eq(row->verdict, cases[_i].verdict);
    ck_assert_msg(!cases[_i].said || strstr(advice, cases[_i].said), "%s", advice);
    ck_assert_msg(!cases[_i].unsaid || !strstr(advice, cases[_i].unsaid), "%s", advice);
    double speedup = row->values[METRIC_PREDICTED_SPEEDUP];
    if (cases[_i].speedup > 0)
        ck_assert_double_eq_tol(speedup, cases[_i].speedup, 0.03 * cases[_i].speedup);
    else
        ck_assert_double_nan(speedup);
    ck_assert_int_eq(strstr(advice, "times faster") != NULL, cases[_i].speedup > 0);
}

static const struct {
    double bytes, cycles, page_misses, cache_misses, huge_bytes;
    const char *verdict;
    bool advises_huge_pages;
} walks[] = {
    {16 * MIB, 150, 1, 0, 0, "tlb", true},
    {64 * MIB, 60, 1, 0, 64 * MIB, "memory-latency", false},
    {64 * MIB, 60, 0.1, 0, 0, "memory-latency", false},
    {64 * MIB, 15, 1, 0, 0, "memory-latency", false},
    {16 * MIB, 60, 0.6, 1, 0, "memory-latency", false},
    {512 * MIB, 400, 1, 1, 0, "memory-latency", true},
    {512 * MIB, 400, 1, 1, 512 * MIB, "memory-latency", false},
};

START_TEST(huge_pages_are_advised_only_where_they_would_help)
{
    g_autoptr(Profile) profile =
        profile_of(&(MadeUpLoop){chase, .cycles = {walks[_i].cycles}, .bytes = {walks[_i].bytes}});
    profile->info.machine.huge_page_bytes = walks[_i].huge_bytes;
    uint64_t runs = 100000, misses = llround(walks[_i].cache_misses * (double)runs);
    profile_access(profile, 0)->traced =
        (TracedAccess){runs, .new_lines = runs, .modelled = runs, .misses = {runs, misses, misses},
                       .page_misses = llround(walks[_i].page_misses * (double)runs)};
    g_autoptr(Table) table = tabulate(profile, BY_LOOP);
    const Row *row = table->rows->pdata[0];
    ck_assert_pstr_eq(row->verdict, walks[_i].verdict);
    ck_assert_int_eq(strstr(row->advice, "huge pages") != NULL, walks[_i].advises_huge_pages);
}

static char *advice_for(const MadeUpLoop *loop, const DataAccess *accesses, uint32_t count)
{
    g_autoptr(Profile) profile = profile_of(loop);
    made_up_names(profile, accesses, count);
    g_autoptr(Table) table = tabulate(profile, BY_LOOP);
    return g_strdup(((const Row *)table->rows->pdata[0])->advice);
}

START_TEST(a_list_of_huge_items_is_not_just_made_an_array)
{
    uint64_t bytes = _i ? 4096 : 56;
    DataField fields[] = {{"next", "Item *", 0, 8}, {"text", "char[]", 8, bytes}};
    DataType item = {"Item", 8 + bytes, fields, 2};
    g_autofree char *advice =
        advice_for(&(MadeUpLoop){chase, .cycles = {300}, .bytes = {512 * MIB}},
                   &(DataAccess){.type = &item}, 1);
    ck_assert_msg(strstr(advice, _i ? "Keep the fields that it uses" : "Keep the items"), "%s",
                  advice);
    ck_assert_int_eq(strstr(advice, "times faster") == NULL, _i);
}

START_TEST(fields_among_which_the_code_chooses_are_not_all_said_to_be_read)
{
    static const char *const descent[] = {"8b4718 next: mov 24(%rdi),%eax",
                                          "488b7cc708 mov 8(%rdi,%rax,8),%rdi",
                                          "4885ff test %rdi,%rdi",
                                          "75f3 jne next",
                                          "c3 ret",
                                          NULL};
    DataField fields[] = {{"up", "Node *", 0, 8},
                          {"left", "Node *", 8, 8},
                          {"right", "Node *", 16, 8},
                          {"side", "int", 24, 4}};
    DataType node = {"Node", 32, fields, 4};
    DataAccess accesses[] = {{.type = &node, .within = 24},
                             {.type = &node, .within = 8, .precision = PRECISION_TYPE}};
    g_autofree char *advice =
        advice_for(&(MadeUpLoop){descent, .cycles = {300, 4}, .bytes = {512 * MIB}}, accesses, 2);
    ck_assert_msg(strstr(advice, "reads side, and some of up, left and right, of Node: at most 28"),
                  "%s", advice);
}

/* The loop of 55% cannot be known to gain anything, and that of 45% would all but go. */
START_TEST(findings_are_ranked_by_what_they_would_save)
{
    g_autoptr(Profile) profile =
        profile_of(&(MadeUpLoop){chase, .cycles = {300}, .bytes = {512 * MIB}, .samples = 550});
    g_autoptr(Profile) other =
        profile_of(&(MadeUpLoop){halves, .cycles = {1, 1, 14}, .samples = 450});
    Image *image = other->images->pdata[0];
    image->path = profile_intern(other, "/bin/other");
    profile->info.cpu_name = profile_intern(profile, "one");
    other->info.cpu_name = profile_intern(other, "one");
    ck_assert(profile_merge(profile, other, NULL));
    g_autoptr(Analysis) analysis = analysis_new(profile, NULL);
    g_autoptr(GArray) findings = findings_new(analysis);
    ck_assert_uint_eq(findings->len, 2);
    const Finding *first = &g_array_index(findings, Finding, 0);
    ck_assert_str_eq(first->verdict, "store-forwarding");
    ck_assert_msg(strstr(first->advice, "would save 39% of the CPU time"), "%s", first->advice);
}

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, a_cause_has_its_words_and_its_gain, 0, G_N_ELEMENTS(cases));
    tcase_add_loop_test(tests, huge_pages_are_advised_only_where_they_would_help, 0,
                        G_N_ELEMENTS(walks));
    tcase_add_loop_test(tests, a_list_of_huge_items_is_not_just_made_an_array, 0, 2);
    tcase_add_test(tests, fields_among_which_the_code_chooses_are_not_all_said_to_be_read);
    tcase_add_test(tests, findings_are_ranked_by_what_they_would_save);
}
