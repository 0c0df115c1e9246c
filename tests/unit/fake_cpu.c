#include "tests/unit/fake_cpu.h"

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
#define EVENT(code, name, per, ...) {.config = (code), .pfm_name = (name), .unit = (per), .weights = __VA_ARGS__}
#define ARM(code, name, per, ...) {.config = (code), .sysfs_name = (name), .unit = (per), .weights = __VA_ARGS__}

/* In every model an instruction is one operation. */
static const FakeEventModel generic[] = {
    EVENT(PERF_COUNT_HW_CPU_CYCLES,    NULL, PER_CYCLE, ALL),
    EVENT(PERF_COUNT_HW_INSTRUCTIONS,  NULL, PER_SLOT,  RETIRING),
    EVENT(PERF_COUNT_HW_CACHE_MISSES,  NULL, PER_CYCLE, CACHE_MISSES),
    EVENT(PERF_COUNT_HW_BRANCH_MISSES, NULL, PER_CYCLE, BRANCH_MISSES),
};

static const FakeEventModel intel[] = {
    EVENT(0x003c, "UNHALTED_CORE_CYCLES",        PER_CYCLE, ALL),
    EVENT(0x00c0, "INSTRUCTION_RETIRED",         PER_SLOT,  RETIRING),
    EVENT(0x00c5, "BR_MISP_RETIRED:ALL_BRANCHES", PER_CYCLE, BRANCH_MISSES),
    {0},
};

static const FakeEventModel four_wide[] = {
    EVENT(0x01c0, "INST_RETIRED:PREC_DIST",      PER_SLOT, RETIRING),
    EVENT(0x019c, "IDQ_UOPS_NOT_DELIVERED:CORE", PER_SLOT, FRONTEND),
    EVENT(0x02c2, "UOPS_RETIRED:RETIRE_SLOTS",   PER_SLOT, RETIRING),
    EVENT(0x010e, "UOPS_ISSUED:ANY",             PER_SLOT, {.retiring = 1, .bad = 0.5}),
    EVENT(0x013c, "CPU_CLK_THREAD_UNHALTED:REF_XCLK",          PER_TICK,        ALL),
    EVENT(0x023c, "CPU_CLK_THREAD_UNHALTED:ONE_THREAD_ACTIVE", PER_LONELY_TICK, ALL),
    EVENT(0x04c5, NULL,                          PER_CYCLE, BRANCH_MISSES),
    {0},
};

static const FakeEventModel haswell[] = {
    EVENT(0x20d1,     "MEM_LOAD_UOPS_RETIRED:L3_MISS",     PER_CYCLE, CACHE_MISSES),
    EVENT(0x0100030d, "INT_MISC:RECOVERY_CYCLES",          PER_CYCLE, {.bad = 0.5}),
    EVENT(0x060006a3, "CYCLE_ACTIVITY:STALLS_LDM_PENDING", PER_CYCLE, MEMORY(0.8)),
    EVENT(0x08a2,     "RESOURCE_STALLS:SB",                PER_CYCLE, MEMORY(0.2)),
    {0},
};

#define EXECUTION_STALLS                                                                        \
    EVENT(0x20d1,     "MEM_LOAD_RETIRED:L3_MISS",      PER_CYCLE, CACHE_MISSES),                \
    EVENT(0x140014a3, "CYCLE_ACTIVITY:STALLS_MEM_ANY", PER_CYCLE, MEMORY(0.8)),                 \
    EVENT(0x040004a3, "CYCLE_ACTIVITY:STALLS_TOTAL",   PER_CYCLE, {.memory = 0.8, .core = 0.4}),\
    EVENT(0x02a6,     "EXE_ACTIVITY:1_PORTS_UTIL",     PER_CYCLE, {.core = 0.5}),               \
    EVENT(0x04a6,     "EXE_ACTIVITY:2_PORTS_UTIL",     PER_CYCLE, {.core = 0.5})

static const FakeEventModel skylake[] = {
    EXECUTION_STALLS,
    EVENT(0x010d, "INT_MISC:RECOVERY_CYCLES",     PER_CYCLE, {.bad = 0.5}),
    EVENT(0x40a6, "EXE_ACTIVITY:BOUND_ON_STORES", PER_CYCLE, MEMORY(0.2)),
    {0},
};

static const FakeEventModel with_slots[] = {
    EVENT(0x0400, NULL,                          PER_SLOT, ALL),
    EVENT(0x01a4, "TOPDOWN:SLOTS_P",             PER_SLOT, ALL),
    EVENT(0x019c, "IDQ_UOPS_NOT_DELIVERED:CORE", PER_SLOT, {.frontend = 1, .bad = 0.5}),
    EVENT(0x02c2, "UOPS_RETIRED:SLOTS",          PER_SLOT, RETIRING),
    {0},
};

static const FakeEventModel ice_lake[] = {
    EXECUTION_STALLS,
    EVENT(0x02a4,     NULL,                           PER_SLOT,  {.memory = 1, .core = 1, .bad = -0.3}),
    EVENT(0x0104010d, "INT_MISC:CLEARS_COUNT",        PER_CYCLE, {.bad = 0.3}),
    EVENT(0x100d,     "INT_MISC:UOP_DROPPING",        PER_SLOT,  {.bad = 0.5}),
    EVENT(0x020040a6, "EXE_ACTIVITY:BOUND_ON_STORES", PER_CYCLE, MEMORY(0.2)),
    {0},
};

static const FakeEventModel golden_cove[] = {
    EVENT(0x20d1, "MEM_LOAD_RETIRED:L3_MISS", PER_CYCLE, CACHE_MISSES),
    EVENT(0x02a4, NULL,                       PER_SLOT,  BACKEND),
    EVENT(0x10a4, NULL,                       PER_SLOT,  MEMORY(1)),
    EVENT(0x10ad, "INT_MISC:UOP_DROPPING",    PER_SLOT,  {.bad = 0.5}),
    {0},
};

static const FakeEventModel small_core[] = {
    EVENT(0x0071, NULL, PER_SLOT,  FRONTEND),
    EVENT(0x0074, NULL, PER_SLOT,  BACKEND),
    EVENT(0x0073, NULL, PER_SLOT,  {.bad = 1}),
    EVENT(0x80d1, NULL, PER_CYCLE, CACHE_MISSES),
    {0},
};

static const FakeEventModel gracemont[] = {
    EVENT(0x00c2, NULL, PER_SLOT,  RETIRING),
    EVENT(0x0734, NULL, PER_CYCLE, MEMORY(1)),
    {0},
};

static const FakeEventModel crestmont[] = {
    EVENT(0x0072, NULL, PER_SLOT,  RETIRING),
    EVENT(0x7f34, NULL, PER_CYCLE, MEMORY(1)),
    EVENT(0x02d4, NULL, PER_CYCLE, CACHE_MISSES),
    {0},
};

static const FakeEventModel zen[] = {
    EVENT(0x76, "CYCLES_NOT_IN_HALT",                       PER_CYCLE, ALL),
    EVENT(0xc0, "RETIRED_INSTRUCTIONS",                     PER_SLOT,  RETIRING),
    EVENT(0xc3, "RETIRED_BRANCH_INSTRUCTIONS_MISPREDICTED", PER_CYCLE, BRANCH_MISSES),
    {0},
};

static const FakeEventModel before_zen4[] = {
    EVENT(0xa9,   "UOPS_QUEUE_EMPTY", PER_CYCLE, FRONTEND),
    EVENT(0x02ae, "DISPATCH_RESOURCE_STALL_CYCLES_1:LOAD_QUEUE_RSRC_STALL",  PER_CYCLE, MEMORY(0.3)),
    EVENT(0x04ae, "DISPATCH_RESOURCE_STALL_CYCLES_1:STORE_QUEUE_RSRC_STALL", PER_CYCLE, MEMORY(0.1)),
    {0},
};

static const FakeEventModel zen2[] = {
    EVENT(0xc1,   "RETIRED_UOPS", PER_SLOT, RETIRING),
    EVENT(0x4843, "DATA_CACHE_REFILLS_FROM_SYSTEM:LS_MABRESP_LCL_DRAM:LS_MABRESP_RMT_DRAM", PER_CYCLE, CACHE_MISSES),
    {0},
};

static const FakeEventModel zen3[] = {
    EVENT(0xc1,   "RETIRED_OPS", PER_SLOT, RETIRING),
    EVENT(0x4843, "DEMAND_DATA_CACHE_FILLS_FROM_SYSTEM:MEM_IO_LCL:MEM_IO_RMT", PER_CYCLE, CACHE_MISSES),
    {0},
};

static const FakeEventModel zen4[] = {
    EVENT(0xc1,        "RETIRED_OPS",                      PER_SLOT,         RETIRING),
    EVENT(0x1000001a0, "DISPATCH_STALLS_1:FE_NO_OPS",      PER_SLOT,         FRONTEND),
    EVENT(0x100001ea0, "DISPATCH_STALLS_1:BE_STALLS",      PER_SLOT,         BACKEND),
    EVENT(0x1000060a0, "DISPATCH_STALLS_1:SMT_CONTENTION", PER_SIBLING_SLOT, ALL),
    EVENT(0x02d6, "CYCLES_NO_RETIRE:NOT_COMPLETE_LOAD_AND_ALU", PER_CYCLE, BACKEND),
    EVENT(0xa2d6, "CYCLES_NO_RETIRE:NOT_COMPLETE_MISSING_LOAD", PER_CYCLE, MEMORY(1)),
    EVENT(0x07aa, "OPS_SOURCE_DISPATCHED_FROM_DECODER:DECODER:OPCACHE:LOOP_BUFFER", PER_SLOT, {.retiring = 1, .bad = 1}),
    EVENT(0x4843, "DEMAND_DATA_CACHE_FILLS_FROM_SYSTEM:DRAM_IO_NEAR:DRAM_IO_FAR", PER_CYCLE, CACHE_MISSES),
    {0},
};

static const FakeEventModel pmuv3[] = {
    ARM(0x11, "cpu_cycles",          PER_CYCLE, ALL),
    ARM(0x08, "inst_retired",        PER_SLOT,  RETIRING),
    ARM(0x37, "ll_cache_miss_rd",    PER_CYCLE, CACHE_MISSES),
    ARM(0x22, "br_mis_pred_retired", PER_CYCLE, BRANCH_MISSES),
    ARM(0x23, "stall_frontend",      PER_CYCLE, FRONTEND),
    ARM(0x24, "stall_backend",       PER_CYCLE, BACKEND),
    {0},
};

/*
 * Of the badly speculated slots, `front` and `back` show as stalls of either end, after flushes of
 * 4 cycles. An erratum adds `excess` of all slots to the frontend's stalls.
 */
#define ARM_SLOTS(front, back, excess)                                                             \
    ARM(0x4005, "stall_backend_mem",   PER_CYCLE, MEMORY(1)),                                      \
    ARM(0x10,   "br_mis_pred",         PER_CYCLE, {.bad = ((front) + (back)) / 4}),                \
    ARM(0x3a,   "op_retired",          PER_SLOT,  RETIRING),                                       \
    ARM(0x3b,   "op_spec",             PER_SLOT,  {.retiring = 1, .bad = 1 - (front) - (back)}),   \
    ARM(0x3d,   "stall_slot_backend",  PER_SLOT,  {.memory = 1, .core = 1, .bad = (back)}),        \
    ARM(0x3e,   "stall_slot_frontend", PER_SLOT,                                                   \
        {excess, (excess) + (front), (excess) + 1, excess, excess}),                               \
    ARM(0x3f,   "stall_slot",          PER_SLOT,                                                   \
        {excess, (excess) + (front) + (back), (excess) + 1, (excess) + 1, (excess) + 1})

static const FakeEventModel v1[] = {ARM_SLOTS(0.6, 0.0, 0), {0}};
static const FakeEventModel early_n2[] = {ARM_SLOTS(0.15, 0.45, 1.0 / 5), {0}};
static const FakeEventModel n2_and_v2[] = {ARM_SLOTS(0.15, 0.45, 0), {0}};
static const FakeEventModel plain_slots[] = {ARM_SLOTS(0.0, 0.0, 0), {0}};

/* Counters are those that the NMI watchdog leaves, the fixed ones included. */
const FakeCpu fake_cpus[] = {
    {"haswell",     INTEL, 6,    0x3f, 4, 4, "hsw", {intel, four_wide, haswell}},
    {"skylake",     INTEL, 6,    0x55, 4, 4, "skx", {intel, four_wide, skylake}},
    {"ice-lake",    INTEL, 6,    0x6a, 5, 9, "icx", {intel, with_slots, ice_lake}},
    {"golden-cove", INTEL, 6,    0x8f, 6, 9, "spr", {intel, with_slots, golden_cove}},
    {"gracemont",   INTEL, 6,    0xbe, 5, 7, NULL,  {intel, small_core, gracemont}},
    {"crestmont",   INTEL, 6,    0xaa, 6, 9, NULL,  {intel, small_core, crestmont}},
    {"sierra-forest", INTEL, 6,  0xaf, 6, 9, NULL,  {intel, small_core, crestmont}},
    {"zen2",        AMD,   0x17, 0x31, 6, 5, "amd64_fam17h_zen2", {zen, before_zen4, zen2}},
    {"zen3",        AMD,   0x19, 0x01, 6, 5, "amd64_fam19h_zen3", {zen, before_zen4, zen3}},
    {"zen4",        AMD,   0x19, 0x11, 6, 5, "amd64_fam19h_zen4", {zen, zen4}},
    {"zen5",        AMD,   0x1a, 0x02, 8, 5, NULL,                {zen, zen4}},
    {"neoverse-n1",      NULL, 0, 0x413fd0c1, 4, 7, NULL, {pmuv3}},
    {"neoverse-v1",      NULL, 0, 0x411fd401, 8, 7, NULL, {pmuv3, v1}},
    {"neoverse-n2-r0p2", NULL, 0, 0x410fd490, 5, 7, NULL, {pmuv3, early_n2}},
    {"neoverse-n2",      NULL, 0, 0x410fd493, 5, 7, NULL, {pmuv3, n2_and_v2}},
    {"neoverse-v2",      NULL, 0, 0x410fd4f1, 8, 7, NULL, {pmuv3, n2_and_v2}},
    {"pmuv3-slots",      NULL, 0, 0x410fd8e0, 5, 7, NULL, {pmuv3, plain_slots}},
    {"pmuv3",            NULL, 0, 0x410fd0b0, 4, 7, NULL, {pmuv3}},
    {0},
};

/* clang-format on */

static struct {
    const FakeCpu *first, *second; /* by PMU */
    double own_slots;
} machine;

const FakeCpu *fake_cpu_named(const char *family)
{
    const FakeCpu *cpu = fake_cpus;
    while (!g_str_equal(cpu->family, family))
        cpu++;
    return cpu;
}

const FakeEventModel *fake_cpu_event(const FakeCpu *cpu, uint64_t config)
{
    for (size_t i = 0; i < G_N_ELEMENTS(cpu->events); i++)
        for (const FakeEventModel *event = cpu->events[i]; event && event->config; event++)
            if (event->config == config)
                return event;
    return NULL;
}

static const FakeEventModel *generic_event(uint32_t config)
{
    for (size_t i = 0; i < G_N_ELEMENTS(generic); i++)
        if (generic[i].config == config)
            return &generic[i];
    return NULL;
}

static double rate(const void *code, const struct perf_event_attr *attr)
{
    static const Split idle_loop = {.retiring = 0.5, .core = 0.5};
    bool is_generic = attr->type == PERF_TYPE_HARDWARE;
    uint32_t type = is_generic ? attr->config >> 32 : attr->type;
    const FakeCpu *cpu = type == SECOND_PMU_TYPE ? machine.second : machine.first;
    const FakeEventModel *event =
        is_generic ? generic_event((uint32_t)attr->config) : fake_cpu_event(cpu, attr->config);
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
        for (const FakeEventModel *event = cpu->events[i]; event && event->config; event++) {
            g_autofree char *path = g_strconcat("sys/bus/event_source/devices/" ARM_PMU "/events/",
                                                event->sysfs_name, NULL);
            fake_kernel_write(fake, path, "event=0x%04x\n", (unsigned)event->config);
        }
    }
}

FakeKernel *fake_machine(const FakeCpu *cpu, double own_slots)
{
    machine.first = machine.second = cpu;
    machine.own_slots = own_slots;
    FakeKernel *fake = fake_kernel_new(rate);
    fake_kernel_write(fake, "sys/devices/system/cpu/smt/active", "%d\n", own_slots < 1);
    if (cpu->vendor)
        describe_x86(fake, cpu->vendor, cpu->group, cpu->model);
    else
        describe_arm(fake, cpu);
    /* This family exists only beside big cores, which are then offline. */
    const char *x86_pmu = g_str_equal(cpu->family, "crestmont") ? "cpu_atom" : "cpu";
    fake_kernel_add_pmu(fake, &(FakePmu){
                                  .name = cpu->vendor ? x86_pmu : ARM_PMU,
                                  .type = cpu->vendor ? PERF_TYPE_RAW : SECOND_PMU_TYPE,
                                  .last_cpu = 1,
                                  .counters = cpu->counters,
                                  .max_precise = g_strcmp0(cpu->vendor, INTEL) == 0 ? 3 : 0,
                              });
    return fake;
}

FakeKernel *fake_hybrid_machine(unsigned model, const FakeCpu *big, const FakeCpu *small)
{
    machine.first = big;
    machine.second = small;
    machine.own_slots = 1;
    FakeKernel *fake = fake_kernel_new(rate);
    describe_x86(fake, INTEL, 6, model);
    /* Without precise events, as in a virtual machine. */
    fake_kernel_add_pmu(fake, &(FakePmu){"cpu_core", PERF_TYPE_RAW, 0, 0, big->counters, 0});
    fake_kernel_add_pmu(fake, &(FakePmu){"cpu_atom", SECOND_PMU_TYPE, 1, 1, small->counters, 0});
    return fake;
}
