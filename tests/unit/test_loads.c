/* Intel's precise loads, collected live from a fake kernel. */
#include "tests/unit/fake_cpu.h"
#include "tests/unit/fake_run.h"
#include "tests/unit/unit.h"

#include <errno.h>
#include <math.h>

#define PHASE_MS 1500

#ifdef __x86_64__
#define LOAD "mov (%rdi), %rax"
#else
#define LOAD "ldr x0, [x0]"
#endif

#define DEFINE_CODE(name)                                                                        \
    void name(void);                                                                             \
    __asm__(".pushsection .text; .globl " #name "; .type " #name ", %function; " #name ": " LOAD \
            "; ret; .size " #name ", . - " #name "; .popsection")

DEFINE_CODE(loads_from_dram);
DEFINE_CODE(loads_from_l3);
DEFINE_CODE(loads_from_l1);

#define HIT(level) (PERF_MEM_S(OP, LOAD) | PERF_MEM_S(LVL, HIT) | PERF_MEM_S(LVL, level))

static const struct {
    void (*function)(void);
    FakeLoads loads;
} phases[] = {
    {loads_from_dram, {300, HIT(LOC_RAM), UINT64_C(1) << 32}},
    {loads_from_l3, {70, HIT(L3), UINT64_C(2) << 32}},
    {loads_from_l1, {5, HIT(L1), UINT64_C(3) << 32}},
};

static const Split split = {0.05, 0.01, 0.02, 0.80, 0.12};

static void profile_phases(Run *run)
{
    run_start(run);
    for (size_t i = 0; i < G_N_ELEMENTS(phases); i++) {
        fake_kernel_set_loads(run->fake, &phases[i].loads);
        fake_kernel_run(run->fake,
                        &(FakeRun){&split, (uintptr_t)phases[i].function, .ms = PHASE_MS});
        sampler_update_profile(run->sampler);
    }
    run_finish(run);
}

static const Row *row_of(const Run *run, const char *function)
{
    for (guint i = 0; i < run->table->rows->len; i++) {
        const Row *row = run->table->rows->pdata[i];
        if (g_strcmp0(row->function, function) == 0)
            return row;
    }
    ck_abort_msg("no row for %s", function);
}

static const Event *event_named(const Run *run, const char *name)
{
    for (guint i = 0; i < run->profile->events->len; i++)
        if (g_str_equal(profile_event_at(run->profile, i)->name, name))
            return profile_event_at(run->profile, i);
    return NULL;
}

/* Loads take no part in a row's share or CPI. */
static void check_time(const Run *run, const FakeCpu *cpu)
{
    const Row *row = row_of(run, "loads_from_l3");
    ck_assert_double_eq_tol(row->values[METRIC_SHARE], 1.0 / G_N_ELEMENTS(phases), 0.01);
    ck_assert_double_eq_tol(row->values[METRIC_CPI], 1 / (split.retiring * cpu->width), 0.1);
}

START_TEST(slow_loads_give_their_latency_and_source)
{
    const FakeCpu *cpu = fake_cpu_named(_i ? "golden-cove" : "ice-lake");
    g_auto(Run) run = {.fake = fake_machine(cpu, 1)};
    fake_kernel_list_loads(run.fake, _i);
    profile_phases(&run);
    check_time(&run, cpu);
    const Row *dram = row_of(&run, "loads_from_dram"), *l3 = row_of(&run, "loads_from_l3");
    ck_assert_double_eq_tol(dram->values[METRIC_LOAD_LATENCY], 300, 0.01);
    ck_assert_double_eq_tol(dram->values[METRIC_DRAM_LOADS], 1, 0.001);
    ck_assert_double_eq_tol(l3->values[METRIC_LOAD_LATENCY], 70, 0.01);
    ck_assert_double_eq_tol(l3->values[METRIC_L3_LOADS], 1, 0.001);
    ck_assert(isnan(row_of(&run, "loads_from_l1")->values[METRIC_LOAD_LATENCY]));

    /* They ran only in their turns. Scaled, their latencies add up to the two slow phases. */
    const Event *latency = event_named(&run, "load-latency");
    ck_assert_double_gt(latency->scale, 1.2);
    double cycles = 2.0 * PHASE_MS * NS_PER_MS * FAKE_GHZ;
    ck_assert_double_eq_tol((double)latency->total * latency->scale / cycles, 1, 0.05);
}

START_TEST(a_refusal_costs_only_the_loads)
{
    const FakeCpu *cpu = fake_cpu_named("golden-cove");
    g_auto(Run) run = {.fake = fake_machine(cpu, 1)};
    fake_kernel_list_loads(run.fake, true);
    uint64_t code = _i ? FAKE_LOADS_CODE : FAKE_LOADS_COMPANION_CODE;
    fake_kernel_set_fault(run.fake, &(FakeFault){code, .refusal = EINVAL});
    profile_phases(&run);
    check_time(&run, cpu);
    ck_assert_str_eq(event_named(&run, "mem-loads")->unavailable,
                     "the kernel refused it: Invalid argument");
    ck_assert(isnan(row_of(&run, "loads_from_dram")->values[METRIC_LOAD_LATENCY]));
    g_autoptr(GArray) opened = fake_kernel_hardware_events(run.fake);
    for (guint i = 0; i < opened->len; i++)
        ck_assert_uint_ne(g_array_index(opened, struct perf_event_attr, i).config,
                          FAKE_LOADS_COMPANION_CODE);
}

START_TEST(a_pair_that_could_never_run_is_not_opened)
{
    FakeCpu cpu = *fake_cpu_named("golden-cove");
    cpu.counters = 3;
    g_auto(Run) run = {.fake = fake_machine(&cpu, 1)};
    fake_kernel_list_loads(run.fake, true);
    profile_phases(&run);
    check_time(&run, &cpu);
    ck_assert_ptr_nonnull(strstr(event_named(&run, "mem-loads")->unavailable, "too few counters"));
}

START_TEST(none_are_asked_for_where_they_could_not_work)
{
    const FakeCpu *cpu = fake_cpu_named(_i ? "golden-cove" : "skylake");
    g_auto(Run) run = {.fake = fake_machine(cpu, 1)};
    fake_kernel_list_loads(run.fake, true);
    fake_kernel_set_fault(run.fake, &(FakeFault){0xc0, .mute_if_precise = _i});
    profile_phases(&run);
    check_time(&run, cpu);
    ck_assert_ptr_null(event_named(&run, "mem-loads"));
}

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, slow_loads_give_their_latency_and_source, 0, 2);
    tcase_add_loop_test(tests, a_refusal_costs_only_the_loads, 0, 2);
    tcase_add_test(tests, a_pair_that_could_never_run_is_not_opened);
    tcase_add_loop_test(tests, none_are_asked_for_where_they_could_not_work, 0, 2);
}
