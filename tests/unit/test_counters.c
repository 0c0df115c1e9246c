/* The counters method on fake CPUs: from perf_event_open and the rings' bytes to a report's rows.
 */
#include "profiler/events/families/family.h"
#include "profiler/events/sampler.h"
#include "reports/table/labels.h"
#include "tests/unit/fake_cpu.h"
#include "tests/unit/fake_run.h"
#include "tests/unit/unit.h"

#include <errno.h>
#include <math.h>
#include <unistd.h>

#define SHARE_TOLERANCE 0.03

typedef struct {
    const char *name;
    void (*function)(void);
    Split split;
    const char *verdict; /* how it starts */
} Part;

#ifdef __x86_64__
#define LOAD "mov (%rdi), %rax"
#define ADD "add %rdi, %rax"
#else
#define LOAD "ldr x0, [x0]"
#define ADD "add x0, x0, x1"
#endif

/* These never run. Verdicts look at the sampled instruction, so no compiler may choose it. */
#define DEFINE_CODE(name, instruction)                                                 \
    void name(void);                                                                   \
    __asm__(".pushsection .text; .globl " #name "; .type " #name ", %function; " #name \
            ": " instruction "; " instruction "; ret; .size " #name ", . - " #name     \
            "; .popsection")

DEFINE_CODE(waits_for_memory, LOAD);
DEFINE_CODE(starves_the_frontend, ADD);
DEFINE_CODE(runs_well, ADD);

static const Part parts[] = {
    {"waits_for_memory", waits_for_memory, {0.05, 0.01, 0.02, 0.80, 0.12}, "memory"},
    {"starves_the_frontend", starves_the_frontend, {0.16, 0.14, 0.60, 0.03, 0.07}, "frontend"},
    {"runs_well", runs_well, {0.85, 0.02, 0.05, 0.02, 0.06}, "efficient"},
};
static const Part *const memory_part = &parts[0];

static void execute(const Run *run, const Part *part, int cpu, unsigned ms)
{
    fake_kernel_run(run->fake, &(FakeRun){&part->split, (uintptr_t)part->function, cpu, ms, 0, 0});
    sampler_update_profile(run->sampler);
}

/* The fake's samples have no registers, so this stands in for what they would show of the load. */
static void scatter_addresses(const Run *run)
{
    const Machine machine = {.cache_bytes = {32 << 10, 1 << 20, 32 << 20}};
    run->profile->info.machine = machine;
    uint32_t site = ingest_site(run->ingest, getpid(), (uintptr_t)memory_part->function);
    SampledAccess *access = &profile_access(run->profile, site)->sampled;
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    for (access->count = 0; access->count < ACCESS_MAX_ADDRESSES; access->count++)
        access->addresses[access->count].address = (1ULL << 32) + g_rand_int(random);
    access->seen = access->count;
}

/* Three phases of 1.5 s, each of which moves between the CPUs. */
static void profile_all_parts(Run *run)
{
    run_start(run);
    for (size_t i = 0; i < G_N_ELEMENTS(parts); i++)
        for (int turn = 0; turn < 2; turn++)
            execute(run, &parts[i], turn, 750);
    scatter_addresses(run);
    run_finish(run);
}

static const Row *row_of(const Run *run, const Part *part)
{
    for (guint i = 0; i < run->table->rows->len; i++) {
        const Row *row = run->table->rows->pdata[i];
        if (g_strcmp0(row->function, part->name) == 0)
            return row;
    }
    ck_abort_msg("no row for %s", part->name);
}

static void check_value(const Row *row, MetricId metric, double expected, double tolerance)
{
    ck_assert_msg(fabs(row->values[metric] - expected) <= tolerance, "%s of %s is %g, not %g",
                  metrics[metric].key, row->function, row->values[metric], expected);
}

static void check_counts(const Row *row, const Split *split, double width)
{
    double ipc = split->retiring * width;
    double cache_mpki = 1000 * split->memory / FAKE_CYCLES_PER_CACHE_MISS / ipc;
    double branch_mpki = 1000 * split->bad / FAKE_CYCLES_PER_BRANCH_MISS / ipc;
    check_value(row, METRIC_SHARE, 1.0 / G_N_ELEMENTS(parts), 0.01);
    check_value(row, METRIC_CPI, 1 / ipc, 0.02 / ipc);
    check_value(row, METRIC_CACHE_MPKI, cache_mpki, 0.05 * cache_mpki + 0.05);
    check_value(row, METRIC_BRANCH_MPKI, branch_mpki, 0.05 * branch_mpki + 0.1);
}

/* A stand-in that assumes the cost of a miss is up to a third off on these CPUs. */
static void check_assumed_stalls(const Row *row, const Split *split)
{
    double slack = SHARE_TOLERANCE + split->bad / 3;
    check_value(row, METRIC_FRONTEND_BOUND, split->frontend, SHARE_TOLERANCE);
    check_value(row, METRIC_BACKEND_BOUND, split->memory + split->core, slack);
    check_value(row, METRIC_MEMORY_BOUND, split->memory, SHARE_TOLERANCE + split->memory / 3);
}

static void check_stalls(const Row *row, const Split *split)
{
    check_value(row, METRIC_FRONTEND_BOUND, split->frontend, SHARE_TOLERANCE);
    check_value(row, METRIC_BACKEND_BOUND, split->memory + split->core, SHARE_TOLERANCE);
    check_value(row, METRIC_MEMORY_BOUND, split->memory, SHARE_TOLERANCE);
    check_value(row, METRIC_CORE_BOUND, split->core, SHARE_TOLERANCE);
}

static void check_top_down(const Row *row, const Split *split)
{
    check_stalls(row, split);
    check_value(row, METRIC_RETIRING, split->retiring, SHARE_TOLERANCE);
    check_value(row, METRIC_BAD_SPECULATION, split->bad, SHARE_TOLERANCE);
}

static void check_verdict(const Row *row, const Part *part)
{
    ck_assert_msg(row->verdict && g_str_has_prefix(row->verdict, part->verdict),
                  "the verdict on %s is %s", part->name, row->verdict ? row->verdict : "missing");
}

static bool warns_of(const Run *run, const char *text)
{
    g_autoptr(GPtrArray) warnings = label_warnings(run->table->analysis);
    for (guint i = 0; i < warnings->len; i++)
        if (strstr(warnings->pdata[i], text))
            return true;
    return false;
}

static bool is_one_of(const FakeCpu *cpu, const char *families)
{
    g_auto(GStrv) keys = g_strsplit(families, " ", -1);
    return g_strv_contains((const char *const *)keys, cpu->family);
}

static int count_fake_cpus(void)
{
    int count = 0;
    while (fake_cpus[count].family)
        count++;
    return count;
}

START_TEST(each_family_tells_the_three_parts_apart)
{
    const FakeCpu *cpu = &fake_cpus[_i];
    g_auto(Run) run = {.fake = fake_machine(cpu, 1)};
    profile_all_parts(&run);
    ck_assert_str_eq(run.profile->core_types[0].family, cpu->family);
    ck_assert_double_eq_tol(run.profile->info.ghz, FAKE_GHZ, 0.01);
    ck_assert_double_eq_tol(run.table->analysis->cpu_seconds, 4.5, 0.01);
    ck_assert_uint_eq(run.profile->info.lost, 0);

    for (const Part *part = parts; part < parts + G_N_ELEMENTS(parts); part++) {
        const Row *row = row_of(&run, part);
        check_counts(row, &part->split, cpu->width);
        if (is_one_of(cpu, "zen2 zen3 neoverse-n1 pmuv3 clearwater-forest"))
            check_assumed_stalls(row, &part->split);
        else
            check_top_down(row, &part->split);
        ck_assert_int_eq(isnan(row->values[METRIC_BAD_SPECULATION]) != 0,
                         is_one_of(cpu, "neoverse-n1 pmuv3"));
        /* Without a width, nothing says how much more the core could do. */
        if (!is_one_of(cpu, "pmuv3") || part->split.retiring < 0.5)
            check_verdict(row, part);
        ck_assert(!row_is_estimated(row, METRIC_CPI));
        ck_assert_int_eq(
            row_is_estimated(row, METRIC_MEMORY_BOUND),
            !is_one_of(
                cpu,
                "skylake ice-lake golden-cove lion-cove zen4 zen5 zen6 neoverse-v3 neoverse-n3"));
        ck_assert_int_eq(row_is_estimated(row, METRIC_FRONTEND_BOUND),
                         is_one_of(cpu, "zen2 zen3 neoverse-n1 pmuv3"));
    }
}

START_TEST(every_family_with_raw_codes_has_a_model)
{
    int count = 0;
    for (size_t i = 0; family_at(i); i++)
        count += !family_at(i)->generic;
    ck_assert_int_eq(count, count_fake_cpus());
}

START_TEST(slots_that_the_sibling_thread_takes_are_no_stalls)
{
    const FakeCpu *cpu = fake_cpu_named((const char *[]){"skylake", "golden-cove", "zen4"}[_i]);
    g_auto(Run) run = {.fake = fake_machine(cpu, 0.7)};
    profile_all_parts(&run);
    for (const Part *part = parts; part < parts + G_N_ELEMENTS(parts); part++)
        check_top_down(row_of(&run, part), &part->split);
}

START_TEST(phases_keep_their_verdicts_with_any_number_of_counters)
{
    FakeCpu cpu = *fake_cpu_named("zen4");
    cpu.counters = _i ? 3 : 16;
    g_auto(Run) run = {.fake = fake_machine(&cpu, 1)};
    profile_all_parts(&run);
    ck_assert_int_eq(warns_of(&run, "scaled up"), _i);
    for (const Part *part = parts; part < parts + G_N_ELEMENTS(parts); part++) {
        check_stalls(row_of(&run, part), &part->split);
        check_verdict(row_of(&run, part), part);
    }
}

/* Alder Lake, and a model that no table lists. */
START_TEST(both_kinds_of_core_are_counted)
{
    const FakeCpu *big = fake_cpu_named("golden-cove"), *small = fake_cpu_named("gracemont");
    g_auto(Run) run = {.fake = fake_hybrid_machine(_i ? 0xfe : 0x97, big, small)};
    run_start(&run);
    execute(&run, memory_part, 0, 500);
    execute(&run, memory_part, 1, 1500);
    run_finish(&run);

    const Row *row = row_of(&run, memory_part);
    double cycles = 2e9 * FAKE_GHZ;
    double instructions =
        cycles * memory_part->split.retiring * (big->width + 3 * small->width) / 4;
    check_value(row, METRIC_CYCLES, cycles, 0.01 * cycles);
    check_value(row, METRIC_INSTRUCTIONS, instructions, 0.01 * instructions);
    ck_assert_str_eq(run.profile->core_types[1].family, _i ? "generic-intel" : "gracemont");
    if (_i == 0)
        check_top_down(row, &memory_part->split);
}

static const struct {
    FakeFault fault; /* of Golden Cove's memory-bound slots */
    const char *reason;
} faults[] = {
    {{0x10a4, .refusal = EINVAL}, "the kernel refused it: Invalid argument"},
    {{0x10a4, .refusal = EOPNOTSUPP}, "not sample it"},
    {{0x10a4, .starved = true}, "never got a counter"},
    {{0x10a4, .silent = true}, "counts nothing"},
};

START_TEST(a_failed_event_leaves_the_other_figures)
{
    const FakeCpu *cpu = fake_cpu_named("golden-cove");
    g_auto(Run) run = {.fake = fake_machine(cpu, 1)};
    fake_kernel_set_fault(run.fake, &faults[_i].fault);
    profile_all_parts(&run);
    const Row *row = row_of(&run, memory_part);
    const Split *split = &memory_part->split;
    check_counts(row, split, cpu->width);
    check_value(row, METRIC_BACKEND_BOUND, split->memory + split->core, SHARE_TOLERANCE);
    ck_assert(row_is_estimated(row, METRIC_MEMORY_BOUND) &&
              row_is_estimated(row, METRIC_CORE_BOUND));
    ck_assert(!row_is_estimated(row, METRIC_BACKEND_BOUND));
    check_value(row, METRIC_MEMORY_BOUND, split->memory, split->core + SHARE_TOLERANCE);
    check_value(row_of(&run, &parts[2]), METRIC_MEMORY_BOUND, 0, SHARE_TOLERANCE);
    ck_assert(warns_of(&run, faults[_i].reason));
}

/* The run is too short to be sure that the kernel's own code would have missed. */
START_TEST(no_misses_at_all_are_believed_only_on_bare_metal)
{
    const bool virtual = _i;
    const FakeCpu *cpu = fake_cpu_named("golden-cove");
    g_auto(Run) run = {.fake = fake_machine(cpu, 1)};
    fake_kernel_write(run.fake, "proc/cpuinfo",
                      "vendor_id\t: GenuineIntel\ncpu family\t: 6\nmodel\t\t: %u\nflags\t: fpu%s\n",
                      cpu->model, virtual ? " hypervisor" : "");
    fake_kernel_set_fault(run.fake, &(FakeFault){0x20d1, .silent = true});
    run_start(&run);
    execute(&run, memory_part, 0, 300);
    run_finish(&run);
    double misses = row_of(&run, memory_part)->values[METRIC_CACHE_MPKI];
    ck_assert(virtual ? isnan(misses) : misses == 0);
    ck_assert_int_eq(warns_of(&run, "a hypervisor withholds it"), virtual);
}

START_TEST(slots_are_counted_without_their_fixed_counter)
{
    g_auto(Run) run = {.fake = fake_machine(fake_cpu_named("ice-lake"), 0.7)};
    fake_kernel_set_fault(run.fake, &(FakeFault){0x0400, .refusal = EINVAL});
    profile_all_parts(&run);
    check_top_down(row_of(&run, memory_part), &memory_part->split);
}

static const struct {
    FakeFault fault; /* of Zen's cycles or instructions */
    const char *reason;
} fatal_faults[] = {
    {{0x76, .refusal = ENOENT}, "no usable hardware counter for cycles"},
    {{0xc0, .refusal = EINVAL}, "no usable hardware counter for instructions"},
    {{0x76, .starved = true}, "all taken"},
    {{0xc0, .silent = true}, "count nothing"},
    {{0x76, .mute = true}, "deliver no samples"},
    {{0xc0, .mute = true}, "deliver no samples"},
};

START_TEST(there_is_no_method_without_cycles_and_instructions)
{
    g_auto(Run) run = {.fake = fake_machine(fake_cpu_named("zen4"), 1)};
    fake_kernel_set_fault(run.fake, &fatal_faults[_i].fault);
    g_autofree char *message = run_try_start(&run, (SamplerOptions){0});
    ck_assert_msg(message && strstr(message, fatal_faults[_i].reason), "%s", message);
    ck_assert_uint_eq(run.profile->events->len, 0);
}

START_TEST(an_unknown_model_gets_generic_events_only)
{
    FakeCpu cpu = *fake_cpu_named(_i ? "zen5" : "golden-cove");
    cpu.model = 0xfe;
    g_auto(Run) run = {.fake = fake_machine(&cpu, 1)};
    profile_all_parts(&run);
    g_autoptr(GArray) opened = fake_kernel_hardware_events(run.fake);
    ck_assert_uint_gt(opened->len, 0);
    for (guint i = 0; i < opened->len; i++)
        ck_assert_uint_eq(g_array_index(opened, struct perf_event_attr, i).type,
                          PERF_TYPE_HARDWARE);
    check_counts(row_of(&run, memory_part), &memory_part->split, cpu.width);
    ck_assert(!run.table->analysis->has_top_down);
}

START_TEST(cycles_are_precise_unless_all_of_them_have_stacks)
{
    g_auto(Run) run = {.fake = fake_machine(fake_cpu_named("skylake"), 1)};
    g_autofree char *message = run_try_start(&run, (SamplerOptions){.stacks = (Stacks)_i});
    ck_assert_pstr_eq(message, NULL);
    g_autoptr(GArray) opened = fake_kernel_hardware_events(run.fake);
    const struct perf_event_attr *cycles = (void *)opened->data, *instructions = cycles + 1;
    ck_assert_uint_eq(cycles->precise_ip, _i == STACKS_ALL ? 0 : 2);
    ck_assert_uint_eq(instructions->precise_ip, 3);
    ck_assert_uint_eq(instructions->config, 0x01c0);
}

START_TEST(the_clock_takes_stacks_and_adds_no_samples)
{
    g_auto(Run) run = {.fake = fake_machine(fake_cpu_named("skylake"), 1)};
    g_autofree char *message = run_try_start(&run, (SamplerOptions){.stacks = STACKS_SOME});
    ck_assert_pstr_eq(message, NULL);
    execute(&run, memory_part, 0, 1000);
    run_finish(&run);
    uint64_t stack_ns = 0;
    for (CountIter i = profile_counts(run.profile); count_next(&i);)
        stack_ns += i.count->stack_ns;
    ck_assert_double_eq_tol((double)stack_ns / NS_PER_SECOND, 1, 0.01);
    ck_assert_double_eq_tol(run.table->total.cost.cycles / NS_PER_SECOND, FAKE_GHZ, 0.03);
    ck_assert_double_eq_tol(run.table->total.cost.samples, 1000, 100);
}

START_TEST(plain_samples_replace_precise_ones_that_never_come)
{
    const FakeCpu *cpu = fake_cpu_named("golden-cove");
    g_auto(Run) run = {.fake = fake_machine(cpu, 1)};
    fake_kernel_set_fault(run.fake, &(FakeFault){0xc0, .mute_if_precise = true});
    profile_all_parts(&run);
    check_counts(row_of(&run, memory_part), &memory_part->split, cpu->width);
}

START_TEST(a_group_is_begun_again_if_its_thread_starts_another)
{
    const FakeCpu *cpu = fake_cpu_named("golden-cove");
    g_auto(Run) run = {.fake = fake_machine(cpu, 1)};
    fake_kernel_swap_first_leaders(run.fake, 3);
    profile_all_parts(&run);
    check_counts(row_of(&run, memory_part), &memory_part->split, cpu->width);
}

START_TEST(two_counters_give_cpi_and_estimated_stalls)
{
    FakeCpu cpu = *fake_cpu_named("neoverse-v1");
    cpu.counters = 2;
    g_auto(Run) run = {.fake = fake_machine(&cpu, 1)};
    profile_all_parts(&run);
    const Row *row = row_of(&run, memory_part);
    check_value(row, METRIC_CPI, 1 / (memory_part->split.retiring * cpu.width), 0.05);
    ck_assert(row_is_estimated(row, METRIC_MEMORY_BOUND));
    check_verdict(row, memory_part);
    ck_assert(warns_of(&run, "no counter is left"));
}

START_TEST(stalled_cycles_stand_in_for_the_slots_that_kvm_hides)
{
    FakeCpu cpu = *fake_cpu_named("neoverse-v2");
    cpu.events[1] = NULL;
    cpu.counters = 3;
    g_auto(Run) run = {.fake = fake_machine(&cpu, 1)};
    profile_all_parts(&run);
    ck_assert_str_eq(run.profile->core_types[0].title, "Neoverse V2");
    for (const Part *part = parts; part < parts + G_N_ELEMENTS(parts); part++) {
        check_assumed_stalls(row_of(&run, part), &part->split);
        check_value(row_of(&run, part), METRIC_RETIRING, part->split.retiring, SHARE_TOLERANCE);
        check_verdict(row_of(&run, part), part);
    }
}

/* On CPU 1, the other events have one counter instead of three. */
START_TEST(each_thread_is_scaled_by_its_own_turns)
{
    const FakeCpu *cpu = fake_cpu_named("zen4");
    const pid_t tids[] = {getpid(), getpid() + 1};
    g_auto(Run) run = {.fake = fake_machine(cpu, 1)};
    fake_kernel_add_thread(run.fake, tids[1]);
    fake_kernel_hold_counters(run.fake, 1, 2);
    run_start(&run);
    for (int i = 0; i < 2; i++)
        fake_kernel_run(run.fake, &(FakeRun){&parts[i].split, (uintptr_t)parts[i].function, i, 1440,
                                             tids[i], 0});
    run_finish(&run);
    for (int i = 0; i < 2; i++)
        check_top_down(row_of(&run, &parts[i]), &parts[i].split);
}

START_TEST(the_cpi_of_a_line_is_an_estimate_where_samples_skid)
{
    g_auto(Run) run = {.fake = fake_machine(fake_cpu_named(_i ? "zen4" : "golden-cove"), 1)};
    run_start(&run);
    execute(&run, memory_part, 0, 300);
    run_finish(&run);
    g_autoptr(Table) lines = table_new(run.table->analysis, BY_LINE);
    const Row *line = lines->rows->pdata[0];
    ck_assert(!isnan(line->values[METRIC_CPI]));
    ck_assert_int_eq(row_is_estimated(line, METRIC_CPI), _i);
}

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, each_family_tells_the_three_parts_apart, 0, count_fake_cpus());
    tcase_add_test(tests, every_family_with_raw_codes_has_a_model);
    tcase_add_loop_test(tests, slots_that_the_sibling_thread_takes_are_no_stalls, 0, 3);
    tcase_add_loop_test(tests, phases_keep_their_verdicts_with_any_number_of_counters, 0, 2);
    tcase_add_loop_test(tests, both_kinds_of_core_are_counted, 0, 2);
    tcase_add_loop_test(tests, a_failed_event_leaves_the_other_figures, 0, G_N_ELEMENTS(faults));
    tcase_add_loop_test(tests, no_misses_at_all_are_believed_only_on_bare_metal, 0, 2);
    tcase_add_test(tests, slots_are_counted_without_their_fixed_counter);
    tcase_add_loop_test(tests, there_is_no_method_without_cycles_and_instructions, 0,
                        G_N_ELEMENTS(fatal_faults));
    tcase_add_loop_test(tests, an_unknown_model_gets_generic_events_only, 0, 2);
    tcase_add_loop_test(tests, cycles_are_precise_unless_all_of_them_have_stacks, STACKS_NONE,
                        STACKS_ALL + 1);
    tcase_add_test(tests, plain_samples_replace_precise_ones_that_never_come);
    tcase_add_test(tests, a_group_is_begun_again_if_its_thread_starts_another);
    tcase_add_test(tests, two_counters_give_cpi_and_estimated_stalls);
    tcase_add_test(tests, stalled_cycles_stand_in_for_the_slots_that_kvm_hides);
    tcase_add_test(tests, each_thread_is_scaled_by_its_own_turns);
    tcase_add_loop_test(tests, the_cpi_of_a_line_is_an_estimate_where_samples_skid, 0, 2);
    tcase_add_test(tests, the_clock_takes_stacks_and_adds_no_samples);
}
