#include "tests/unit/fake_cpu.h"

#include "tests/unit/vendor_lists.h"

#include <math.h>

#define INTEL "GenuineIntel"
#define AMD "AuthenticAMD"
#define ARM_PMU "armv8_pmuv3_0"
#define SECOND_PMU_TYPE 10
#define CYCLES_PER_TICK 30

/* clang-format off */

#define ALL             {1, 1, 1, 1, 1}
#define RETIRING        {.retiring = 1}
#define FRONTEND        {.frontend = 1}
#define BACKEND         {.memory = 1, .core = 1}
#define MEMORY(part)    {.memory = (part)}
#define CACHE_MISSES    {.memory = 1 / FAKE_CYCLES_PER_CACHE_MISS}
#define BRANCH_MISSES   {.bad = 1 / FAKE_CYCLES_PER_BRANCH_MISS}

/* In every model an instruction is one operation. */
static const FakeEventModel generic[PERF_COUNT_HW_MAX] = {
    [PERF_COUNT_HW_CPU_CYCLES]    = {"cycles",        PER_CYCLE, ALL},
    [PERF_COUNT_HW_INSTRUCTIONS]  = {"instructions",  PER_SLOT,  RETIRING},
    [PERF_COUNT_HW_CACHE_MISSES]  = {"cache-misses",  PER_CYCLE, CACHE_MISSES},
    [PERF_COUNT_HW_BRANCH_MISSES] = {"branch-misses", PER_CYCLE, BRANCH_MISSES},
};

static const FakeEventModel intel[] = {
    {"cpu_clk_unhalted.thread_p",    PER_CYCLE, ALL},
    {"inst_retired.any_p",           PER_SLOT,  RETIRING},
    {"br_misp_retired.all_branches", PER_CYCLE, BRANCH_MISSES},
    {0},
};

static const FakeEventModel four_wide[] = {
    {"inst_retired.prec_dist",                    PER_SLOT,        RETIRING},
    {"idq_uops_not_delivered.core",               PER_SLOT,        FRONTEND},
    {"uops_retired.retire_slots",                 PER_SLOT,        RETIRING},
    {"uops_issued.any",                           PER_SLOT,        {.retiring = 1, .bad = 0.5}},
    {"int_misc.recovery_cycles",                  PER_CYCLE,       {.bad = 0.5}},
    {"cpu_clk_thread_unhalted.ref_xclk",          PER_TICK,        ALL},
    {"cpu_clk_thread_unhalted.one_thread_active", PER_LONELY_TICK, ALL},
    {"br_misp_retired.all_branches_pebs",         PER_CYCLE,       BRANCH_MISSES},
    {0},
};

static const FakeEventModel haswell[] = {
    {"mem_load_uops_retired.l3_miss",     PER_CYCLE, CACHE_MISSES},
    {"cycle_activity.stalls_ldm_pending", PER_CYCLE, MEMORY(0.8)},
    {"resource_stalls.sb",                PER_CYCLE, MEMORY(0.2)},
    {0},
};

#define EXECUTION_STALLS                                                         \
    {"mem_load_retired.l3_miss",      PER_CYCLE, CACHE_MISSES},                  \
    {"cycle_activity.stalls_mem_any", PER_CYCLE, MEMORY(0.8)},                   \
    {"cycle_activity.stalls_total",   PER_CYCLE, {.memory = 0.8, .core = 0.4}},  \
    {"exe_activity.bound_on_stores",  PER_CYCLE, MEMORY(0.2)},                   \
    {"exe_activity.1_ports_util",     PER_CYCLE, {.core = 0.5}},                 \
    {"exe_activity.2_ports_util",     PER_CYCLE, {.core = 0.5}}

static const FakeEventModel skylake[] = {EXECUTION_STALLS, {0}};

static const FakeEventModel with_slots[] = {
    {"topdown.slots",               PER_SLOT, ALL},
    {"topdown.slots_p",             PER_SLOT, ALL},
    {"idq_uops_not_delivered.core", PER_SLOT, {.frontend = 1, .bad = 0.5}},
    {"int_misc.uop_dropping",       PER_SLOT, {.bad = 0.5}},
    {"uops_retired.slots",          PER_SLOT, RETIRING},
    {0},
};

static const FakeEventModel ice_lake[] = {
    EXECUTION_STALLS,
    {"topdown.backend_bound_slots", PER_SLOT,  {.memory = 1, .core = 1, .bad = -0.3}},
    {"int_misc.clears_count",       PER_CYCLE, {.bad = 0.3}},
    {0},
};

static const FakeEventModel golden_cove[] = {
    {"mem_load_retired.l3_miss",    PER_CYCLE, CACHE_MISSES},
    {"topdown.backend_bound_slots", PER_SLOT,  BACKEND},
    {"topdown.memory_bound_slots",  PER_SLOT,  MEMORY(1)},
    {0},
};

static const FakeEventModel lion_cove[] = {
    {"topdown.slots",      PER_SLOT, ALL},
    {"topdown.slots_p",    PER_SLOT, ALL},
    {"idq_bubbles.core",   PER_SLOT, FRONTEND},
    {"uops_retired.slots", PER_SLOT, RETIRING},
    {0},
};

static const FakeEventModel small_core[] = {
    {"topdown_fe_bound.all",        PER_SLOT, FRONTEND},
    {"topdown_be_bound.all",        PER_SLOT, BACKEND},
    {"topdown_bad_speculation.all", PER_SLOT, {.bad = 1}},
    {"topdown_retiring.all",        PER_SLOT, RETIRING},
    {0},
};

static const FakeEventModel gracemont[] = {
    {"mem_bound_stalls.load",          PER_CYCLE, MEMORY(1)},
    {"mem_load_uops_retired.dram_hit", PER_CYCLE, CACHE_MISSES},
    {0},
};

static const FakeEventModel crestmont[] = {
    {"mem_bound_stalls_load.all",             PER_CYCLE, MEMORY(1)},
    {"mem_load_uops_misc_retired.local_dram", PER_CYCLE, CACHE_MISSES},
    {0},
};

static const FakeEventModel sierra_forest[] = {
    {"mem_bound_stalls_load.all",     PER_CYCLE, MEMORY(1)},
    {"mem_load_uops_retired.l2_miss", PER_CYCLE, CACHE_MISSES},
    {0},
};

static const FakeEventModel skymont_slots[] = {
    {"topdown_fe_bound.all_p",        PER_SLOT, FRONTEND},
    {"topdown_be_bound.all_p",        PER_SLOT, BACKEND},
    {"topdown_bad_speculation.all_p", PER_SLOT, {.bad = 1}},
    {"topdown_retiring.all_p",        PER_SLOT, RETIRING},
    {0},
};

static const FakeEventModel skymont[] = {
    {"mem_bound_stalls_load.all",                PER_CYCLE, MEMORY(1)},
    {"mem_load_uops_l3_miss_retired.local_dram", PER_CYCLE, CACHE_MISSES},
    {0},
};

static const FakeEventModel clearwater_forest[] = {
    {"mem_load_uops_l3_miss_retired.all", PER_CYCLE, CACHE_MISSES},
    {0},
};

static const FakeEventModel zen[] = {
    {"ls_not_halted_cyc", PER_CYCLE, ALL},
    {"ex_ret_instr",      PER_SLOT,  RETIRING},
    {"ex_ret_brn_misp",   PER_CYCLE, BRANCH_MISSES},
    {0},
};

static const FakeEventModel zen2[] = {
    {"ex_ret_cops",                PER_SLOT,  RETIRING},
    {"de_dis_uop_queue_empty_di0", PER_CYCLE, FRONTEND},
    {"de_dis_dispatch_token_stalls1.load_queue_token_stall",  PER_CYCLE, MEMORY(0.3)},
    {"de_dis_dispatch_token_stalls1.store_queue_token_stall", PER_CYCLE, MEMORY(0.1)},
    {"ls_refills_from_sys.ls_mabresp_lcl_dram+ls_refills_from_sys.ls_mabresp_rmt_dram",
     PER_CYCLE, CACHE_MISSES},
    {0},
};

static const FakeEventModel zen3[] = {
    {"ex_ret_ops",                 PER_SLOT,  RETIRING},
    {"de_dis_uop_queue_empty_di0", PER_CYCLE, FRONTEND},
    {"de_dis_dispatch_token_stalls1.load_queue_rsrc_stall",  PER_CYCLE, MEMORY(0.3)},
    {"de_dis_dispatch_token_stalls1.store_queue_rsrc_stall", PER_CYCLE, MEMORY(0.1)},
    {"ls_dmnd_fills_from_sys.mem_io_local+ls_dmnd_fills_from_sys.mem_io_remote",
     PER_CYCLE, CACHE_MISSES},
    {0},
};

static const FakeEventModel zen4[] = {
    {"ex_ret_ops",                                   PER_SLOT,         RETIRING},
    {"de_src_op_disp.all",                           PER_SLOT,         {.retiring = 1, .bad = 1}},
    {"de_no_dispatch_per_slot.no_ops_from_frontend", PER_SLOT,         FRONTEND},
    {"de_no_dispatch_per_slot.backend_stalls",       PER_SLOT,         BACKEND},
    {"de_no_dispatch_per_slot.smt_contention",       PER_SIBLING_SLOT, ALL},
    {"ex_no_retire.not_complete",                    PER_CYCLE,        BACKEND},
    {"ex_no_retire.load_not_complete",               PER_CYCLE,        MEMORY(1)},
    {"ls_dmnd_fills_from_sys.dram_io_near+ls_dmnd_fills_from_sys.dram_io_far",
     PER_CYCLE, CACHE_MISSES},
    {0},
};

static const FakeEventModel pmuv3[] = {
    {"cpu_cycles",          PER_CYCLE, ALL},
    {"inst_retired",        PER_SLOT,  RETIRING},
    {"ll_cache_miss_rd",    PER_CYCLE, CACHE_MISSES},
    {"br_mis_pred_retired", PER_CYCLE, BRANCH_MISSES},
    {"stall_frontend",      PER_CYCLE, FRONTEND},
    {"stall_backend",       PER_CYCLE, BACKEND},
    {0},
};

/*
 * Of the badly speculated slots, `front` and `back` show as stalls of either end, after flushes of
 * 4 cycles. An erratum adds `excess` of all slots to the frontend's stalls.
 */
#define ARM_SLOTS(front, back, excess)                                                            \
    {"stall_backend_mem",   PER_CYCLE, MEMORY(1)},                                                \
    {"br_mis_pred",         PER_CYCLE, {.bad = ((front) + (back)) / 4}},                          \
    {"op_retired",          PER_SLOT,  RETIRING},                                                 \
    {"op_spec",             PER_SLOT,  {.retiring = 1, .bad = 1 - (front) - (back)}},             \
    {"stall_slot_backend",  PER_SLOT,  {.memory = 1, .core = 1, .bad = (back)}},                  \
    {"stall_slot_frontend", PER_SLOT, {excess, (excess) + (front), (excess) + 1, excess, excess}}, \
    {"stall_slot",          PER_SLOT,                                                             \
     {excess, (excess) + (front) + (back), (excess) + 1, (excess) + 1, (excess) + 1}}

static const FakeEventModel v1[] = {ARM_SLOTS(0.6, 0.0, 0), {0}};
static const FakeEventModel early_n2[] = {ARM_SLOTS(0.15, 0.45, 1.0 / 5), {0}};
static const FakeEventModel n2_and_v2[] = {ARM_SLOTS(0.15, 0.45, 0), {0}};
static const FakeEventModel plain_slots[] = {ARM_SLOTS(0.0, 0.0, 0), {0}};
static const FakeEventModel n3_and_v3[] = {
    ARM_SLOTS(0.6, 0.0, 0),
    {"stall_frontend_flush",   PER_CYCLE, {.bad = 0.6}},
    {"stall_backend_membound", PER_CYCLE, MEMORY(1)},
    {0},
};

/* Counters are those that the NMI watchdog leaves, the fixed ones included. */
const FakeCpu fake_cpus[] = {
    {"haswell",     INTEL, 6,    0x3f, 4, 4, {intel, four_wide, haswell}},
    {"skylake",     INTEL, 6,    0x55, 4, 4, {intel, four_wide, skylake}},
    {"ice-lake",    INTEL, 6,    0x6a, 5, 9, {intel, with_slots, ice_lake}},
    {"golden-cove", INTEL, 6,    0x8f, 6, 9, {intel, with_slots, golden_cove}},
    {"gracemont",   INTEL, 6,    0xbe, 5, 7, {intel, small_core, gracemont}},
    {"crestmont",   INTEL, 6,    0xaa, 6, 9, {intel, small_core, crestmont}},
    {"sierra-forest", INTEL, 6,  0xaf, 6, 9, {intel, small_core, sierra_forest}},
    {"lion-cove",   INTEL, 6,    0xbd, 8, 11, {intel, lion_cove, golden_cove}},
    {"skymont",     INTEL, 6,    0xcc, 8, 9, {intel, skymont_slots, skymont}},
    {"arrow-lake-skymont", INTEL, 6, 0xc6, 8, 9, {intel, skymont_slots, crestmont}},
    {"clearwater-forest",  INTEL, 6, 0xdd, 8, 9, {intel, skymont_slots, clearwater_forest}},
    {"zen2",        AMD,   0x17, 0x31, 6, 5, {zen, zen2}},
    {"zen3",        AMD,   0x19, 0x01, 6, 5, {zen, zen3}},
    {"zen4",        AMD,   0x19, 0x11, 6, 5, {zen, zen4}},
    {"zen5",        AMD,   0x1a, 0x02, 8, 5, {zen, zen4}},
    {"zen6",        AMD,   0x1a, 0x50, 8, 5, {zen, zen4}},
    {"neoverse-n1",      NULL, 0, 0x413fd0c1, 4, 7, {pmuv3}},
    {"neoverse-v1",      NULL, 0, 0x411fd401, 8, 7, {pmuv3, v1}},
    {"neoverse-n2-r0p2", NULL, 0, 0x410fd490, 5, 7, {pmuv3, early_n2}},
    {"neoverse-n2",      NULL, 0, 0x410fd493, 5, 7, {pmuv3, n2_and_v2}},
    {"neoverse-v2",      NULL, 0, 0x410fd4f1, 8, 7, {pmuv3, n2_and_v2}},
    {"neoverse-v3",      NULL, 0, 0x410fd841, 10, 7, {pmuv3, n3_and_v3}},
    {"neoverse-n3",      NULL, 0, 0x410fd8e0, 5, 7, {pmuv3, n3_and_v3}},
    {"pmuv3-slots",      NULL, 0, 0x410fd810, 5, 7, {pmuv3, plain_slots}},
    {"pmuv3",            NULL, 0, 0x410fd0b0, 4, 7, {pmuv3}},
    {0},
};

/* clang-format on */

static struct {
    const FakeCpu *first, *second; /* by PMU */
    double own_slots;
    GHashTable
        *found[2]; /* code -> FakeEventModel, by PMU; the vendors' lists are slow to search */
} machine;

const FakeCpu *fake_cpu_named(const char *family)
{
    const FakeCpu *cpu = fake_cpus;
    while (!g_str_equal(cpu->family, family))
        cpu++;
    return cpu;
}

static uint64_t code_of(const FakeCpu *cpu, const FakeEventModel *event)
{
    return vendor_event_code(cpu->vendor ? cpu->family : "arm", event->name);
}

const FakeEventModel *fake_cpu_event(const FakeCpu *cpu, uint64_t config)
{
    for (size_t i = 0; i < G_N_ELEMENTS(cpu->events); i++)
        for (const FakeEventModel *event = cpu->events[i]; event && event->name; event++)
            if (code_of(cpu, event) == config)
                return event;
    return NULL;
}

static const FakeEventModel *generic_event(uint32_t config)
{
    return config < G_N_ELEMENTS(generic) && generic[config].name ? &generic[config] : NULL;
}

static void set_machine(const FakeCpu *first, const FakeCpu *second, double own_slots)
{
    machine.first = first;
    machine.second = second;
    machine.own_slots = own_slots;
    for (size_t i = 0; i < G_N_ELEMENTS(machine.found); i++) {
        g_clear_pointer(&machine.found[i], g_hash_table_unref);
        machine.found[i] = g_hash_table_new(NULL, NULL);
    }
}

static const FakeEventModel *raw_event(const FakeCpu *cpu, uint64_t config)
{
    GHashTable *found = machine.found[cpu != machine.first];
    void *key = GSIZE_TO_POINTER(config);
    if (!g_hash_table_contains(found, key))
        g_hash_table_insert(found, key, (void *)fake_cpu_event(cpu, config));
    return g_hash_table_lookup(found, key);
}

static double rate(const void *code, const struct perf_event_attr *attr)
{
    static const Split idle_loop = {.retiring = 0.5, .core = 0.5};
    bool is_generic = attr->type == PERF_TYPE_HARDWARE;
    uint32_t type = is_generic ? attr->config >> 32 : attr->type;
    const FakeCpu *cpu = type == SECOND_PMU_TYPE ? machine.second : machine.first;
    const FakeEventModel *event =
        is_generic ? generic_event((uint32_t)attr->config) : raw_event(cpu, attr->config);
    if (!event && !is_generic)
        g_error("%s has no event %#llx", cpu->family, attr->config);
    if (!event)
        return NAN;

    const double units[] = {
        [PER_CYCLE] = 1,
        [PER_SLOT] = cpu->width * machine.own_slots,
        [PER_TICK] = 1.0 / CYCLES_PER_TICK,
        [PER_LONELY_TICK] = (2 * machine.own_slots - 1) / CYCLES_PER_TICK,
        [PER_SIBLING_SLOT] = cpu->width * (1 - machine.own_slots),
    };
    const Split *split = code ? code : &idle_loop, *weights = &event->weights;
    return units[event->unit] * (split->retiring * weights->retiring + split->bad * weights->bad +
                                 split->frontend * weights->frontend +
                                 split->memory * weights->memory + split->core * weights->core);
}

static void describe_x86(FakeKernel *fake, const char *vendor, unsigned family, unsigned model)
{
    fake_kernel_write(fake, "proc/cpuinfo",
                      "processor\t: 0\nvendor_id\t: %s\ncpu family\t: %u\nmodel\t\t: %u\n"
                      "model name\t: 7 fakes\n",
                      vendor, family, model);
}

static void describe_arm(FakeKernel *fake, const FakeCpu *cpu)
{
    fake_kernel_write(fake, "sys/devices/system/cpu/cpu0/regs/identification/midr_el1", "0x%016x\n",
                      cpu->model);
    fake_kernel_write(fake, "sys/bus/event_source/devices/" ARM_PMU "/caps/slots", "0x%08x\n",
                      cpu->events[1] ? (unsigned)cpu->width : 0);
    for (size_t i = 0; i < G_N_ELEMENTS(cpu->events); i++) {
        for (const FakeEventModel *event = cpu->events[i]; event && event->name; event++) {
            g_autofree char *path =
                g_strconcat("sys/bus/event_source/devices/" ARM_PMU "/events/", event->name, NULL);
            if (code_of(cpu, event) < 0x8000)
                fake_kernel_write(fake, path, "event=0x%04x\n", (unsigned)code_of(cpu, event));
        }
    }
}

/* Some families exist only beside another kind of core, which is then offline. */
static const char *x86_pmu(const FakeCpu *cpu)
{
    static const char *const hybrid[] = {"cpu_core", "cpu_atom"};
    for (size_t i = 0; i < G_N_ELEMENTS(hybrid); i++)
        if (g_strcmp0(vendor_family(cpu->group, cpu->model, hybrid[i]), cpu->family) == 0)
            return hybrid[i];
    return "cpu";
}

static FakeKernel *machine_new(const FakeCpu *cpu, double own_slots, int cpus)
{
    set_machine(cpu, cpu, own_slots);
    FakeKernel *fake = fake_kernel_new(rate);
    fake_kernel_write(fake, "sys/devices/system/cpu/online", "0-%d\n", cpus - 1);
    fake_kernel_write(fake, "sys/devices/system/cpu/smt/active", "%d\n", own_slots < 1);
    if (cpu->vendor)
        describe_x86(fake, cpu->vendor, cpu->group, cpu->model);
    else
        describe_arm(fake, cpu);
    fake_kernel_add_pmu(fake, &(FakePmu){
                                  .name = cpu->vendor ? x86_pmu(cpu) : ARM_PMU,
                                  .type = cpu->vendor ? PERF_TYPE_RAW : SECOND_PMU_TYPE,
                                  .last_cpu = cpus - 1,
                                  .counters = cpu->counters,
                                  .max_precise = g_strcmp0(cpu->vendor, INTEL) == 0 ? 3 : 0,
                              });
    return fake;
}

FakeKernel *fake_machine(const FakeCpu *cpu, double own_slots)
{
    return machine_new(cpu, own_slots, 2);
}

FakeKernel *fake_wide_machine(const FakeCpu *cpu, int cpus)
{
    return machine_new(cpu, 1, cpus);
}

FakeKernel *fake_hybrid_machine(unsigned model, const FakeCpu *big, const FakeCpu *small)
{
    set_machine(big, small, 1);
    FakeKernel *fake = fake_kernel_new(rate);
    describe_x86(fake, INTEL, 6, model);
    /* Without precise events, as in a virtual machine. */
    fake_kernel_add_pmu(fake, &(FakePmu){"cpu_core", PERF_TYPE_RAW, 0, 0, big->counters, 0});
    fake_kernel_add_pmu(fake, &(FakePmu){"cpu_atom", SECOND_PMU_TYPE, 1, 1, small->counters, 0});
    return fake;
}
