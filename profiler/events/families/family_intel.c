/* Intel's cores. Codes are from intel/perfmon, and formulas from its top-down metrics. */
#include "profiler/events/families/family.h"

#include <glib.h>
#include <math.h>

/* Each flush costs the backend this many slots that its own event leaves out, on Ice Lake. */
#define ICE_LAKE_FLUSH_SLOTS 5

static double or_zero(double correction)
{
    return isnan(correction) ? 0 : correction;
}

static void mark_level_one(TopDown *out)
{
    for (Stall stall = 0; stall <= STALL_BACKEND; stall++)
        out->stand_in[stall] = true;
}

static void bad_speculation_is_the_rest(TopDown *out)
{
    double *share = out->share;
    share[STALL_BAD_SPECULATION] =
        1 - share[STALL_FRONTEND] - share[STALL_BACKEND] - share[STALL_RETIRING];
}

static void split_by_stalled_cycles(const double *sums, TopDown *out)
{
    double memory = sums[ROLE_LOAD_CYCLES] + sums[ROLE_STORE_CYCLES];
    double all = sums[ROLE_STALLED_CYCLES] + sums[ROLE_ONE_PORT_CYCLES] +
                 out->share[STALL_RETIRING] * sums[ROLE_TWO_PORT_CYCLES] + sums[ROLE_STORE_CYCLES];
    out->share[STALL_MEMORY] = out->share[STALL_BACKEND] * part_of(memory, all);
    out->stand_in[STALL_MEMORY] = out->stand_in[STALL_BACKEND];
}

static void level_one_from_cycles(const Family *family, const CoreType *core, const double *sums,
                                  TopDown *out)
{
    double slots = core->width * sums[ROLE_CYCLES];
    double spent = (sums[ROLE_ISSUED_OPS] + core->width * sums[ROLE_RECOVERY_CYCLES]) / slots;
    out->share[STALL_FRONTEND] = sums[ROLE_FRONTEND_SLOTS] / slots;
    out->share[STALL_RETIRING] = sums[ROLE_RETIRED_OPS] / slots;
    out->share[STALL_BAD_SPECULATION] = spent - out->share[STALL_RETIRING];
    out->share[STALL_BACKEND] = 1 - out->share[STALL_FRONTEND] - spent;
    /* The sibling's part of the slots is known only as an average over the run. */
    if (core->width < family->type.width)
        mark_level_one(out);
}

static void haswell(const Family *family, const CoreType *core, const double *sums, TopDown *out)
{
    level_one_from_cycles(family, core, sums, out);
    top_down_stand_in(out, STALL_MEMORY,
                      (sums[ROLE_LOAD_CYCLES] + sums[ROLE_STORE_CYCLES]) / sums[ROLE_CYCLES]);
}

static void skylake(const Family *family, const CoreType *core, const double *sums, TopDown *out)
{
    level_one_from_cycles(family, core, sums, out);
    split_by_stalled_cycles(sums, out);
}

/* Returns the slots. */
static double level_one_from_slots(const CoreType *core, const double *sums, double extra_backend,
                                   TopDown *out)
{
    double slots = sums[ROLE_SLOTS];
    if (isnan(slots)) {
        slots = core->width * sums[ROLE_CYCLES];
        mark_level_one(out);
    }
    out->share[STALL_FRONTEND] =
        (sums[ROLE_FRONTEND_SLOTS] - or_zero(sums[ROLE_DROPPED_SLOTS])) / slots;
    out->share[STALL_RETIRING] = sums[ROLE_RETIRED_OPS] / slots;
    out->share[STALL_BACKEND] = (sums[ROLE_BACKEND_SLOTS] + extra_backend) / slots;
    bad_speculation_is_the_rest(out);
    return slots;
}

static void ice_lake(const Family *family G_GNUC_UNUSED, const CoreType *core, const double *sums,
                     TopDown *out)
{
    level_one_from_slots(core, sums, ICE_LAKE_FLUSH_SLOTS * or_zero(sums[ROLE_FLUSHES]), out);
    split_by_stalled_cycles(sums, out);
}

static void golden_cove(const Family *family G_GNUC_UNUSED, const CoreType *core,
                        const double *sums, TopDown *out)
{
    double slots = level_one_from_slots(core, sums, 0, out);
    out->share[STALL_MEMORY] = sums[ROLE_MEMORY_SLOTS] / slots;
    out->stand_in[STALL_MEMORY] = out->stand_in[STALL_BACKEND];
}

/* Intel defines no memory share for these; the cycles stalled on loads stand in for it. */
static void small_core(const Family *family G_GNUC_UNUSED, const CoreType *core, const double *sums,
                       TopDown *out)
{
    double slots = core->width * sums[ROLE_CYCLES];
    out->share[STALL_FRONTEND] = sums[ROLE_FRONTEND_SLOTS] / slots;
    out->share[STALL_BACKEND] = sums[ROLE_BACKEND_SLOTS] / slots;
    out->share[STALL_RETIRING] = sums[ROLE_RETIRED_OPS] / slots;
    out->share[STALL_BAD_SPECULATION] = sums[ROLE_BAD_SLOTS] / slots;
    if (isnan(sums[ROLE_BAD_SLOTS]))
        bad_speculation_is_the_rest(out);
}

/* clang-format off */

/* Up to Skylake, cycles at level 3 would take the one counter that precise instructions need. */
static const FamilyEvent haswell_events[] = {
    {"cycles",                             ROLE_CYCLES,          .config = 0x003c, .precise = 2},
    {"instructions",                       ROLE_INSTRUCTIONS,    .config = 0x00c0, .precise = 3,
                                                                 .precise_config = 0x01c0},
    {"mem_load_uops_retired.l3_miss",      ROLE_CACHE_MISSES,    .config = 0x20d1, .precise = 2},
    {"br_misp_retired.all_branches",       ROLE_BRANCH_MISSES,   .config = 0x00c5, .precise = 2,
                                                                 .precise_config = 0x04c5},
    {"cycle_activity.stalls_ldm_pending",  ROLE_LOAD_CYCLES,     .config = 0x060006a3},
    {"idq_uops_not_delivered.core",        ROLE_FRONTEND_SLOTS,  .config = 0x019c},
    {"uops_retired.retire_slots",          ROLE_RETIRED_OPS,     .config = 0x02c2},
    {"uops_issued.any",                    ROLE_ISSUED_OPS,      .config = 0x010e},
    {"int_misc.recovery_cycles",           ROLE_RECOVERY_CYCLES, .config = 0x0100030d},
    {"resource_stalls.sb",                 ROLE_STORE_CYCLES,    .config = 0x08a2},
    {"cpu_clk_thread_unhalted.ref_xclk",          ROLE_OTHER,    .config = 0x013c},
    {"cpu_clk_thread_unhalted.one_thread_active", ROLE_OTHER,    .config = 0x023c},
    {0},
};

static const FamilyEvent skylake_events[] = {
    {"cycles",                             ROLE_CYCLES,          .config = 0x003c, .precise = 2},
    {"instructions",                       ROLE_INSTRUCTIONS,    .config = 0x00c0, .precise = 3,
                                                                 .precise_config = 0x01c0},
    {"mem_load_retired.l3_miss",           ROLE_CACHE_MISSES,    .config = 0x20d1, .precise = 2},
    {"br_misp_retired.all_branches",       ROLE_BRANCH_MISSES,   .config = 0x00c5, .precise = 2,
                                                                 .precise_config = 0x04c5},
    {"idq_uops_not_delivered.core",        ROLE_FRONTEND_SLOTS,  .config = 0x019c},
    {"uops_retired.retire_slots",          ROLE_RETIRED_OPS,     .config = 0x02c2},
    {"uops_issued.any",                    ROLE_ISSUED_OPS,      .config = 0x010e},
    {"int_misc.recovery_cycles",           ROLE_RECOVERY_CYCLES, .config = 0x010d},
    {"cycle_activity.stalls_mem_any",      ROLE_LOAD_CYCLES,     .config = 0x140014a3},
    {"cycle_activity.stalls_total",        ROLE_STALLED_CYCLES,  .config = 0x040004a3},
    {"exe_activity.bound_on_stores",       ROLE_STORE_CYCLES,    .config = 0x40a6},
    {"exe_activity.1_ports_util",          ROLE_ONE_PORT_CYCLES, .config = 0x02a6},
    {"exe_activity.2_ports_util",          ROLE_TWO_PORT_CYCLES, .config = 0x04a6},
    {"cpu_clk_thread_unhalted.ref_xclk",          ROLE_OTHER,    .config = 0x013c},
    {"cpu_clk_thread_unhalted.one_thread_active", ROLE_OTHER,    .config = 0x023c},
    {0},
};

static const FamilyEvent ice_lake_events[] = {
    {"cycles",                             ROLE_CYCLES,          .config = 0x003c, .precise = 2},
    {"instructions",                       ROLE_INSTRUCTIONS,    .config = 0x00c0, .precise = 3},
    {"mem_load_retired.l3_miss",           ROLE_CACHE_MISSES,    .config = 0x20d1, .precise = 2},
    {"br_misp_retired.all_branches",       ROLE_BRANCH_MISSES,   .config = 0x00c5, .precise = 2},
    {"topdown.slots",                      ROLE_SLOTS,           .config = 0x0400,
                                                                 .fallback_config = 0x01a4},
    {"topdown.backend_bound_slots",        ROLE_BACKEND_SLOTS,   .config = 0x02a4},
    {"idq_uops_not_delivered.core",        ROLE_FRONTEND_SLOTS,  .config = 0x019c},
    {"uops_retired.slots",                 ROLE_RETIRED_OPS,     .config = 0x02c2},
    {"cycle_activity.stalls_mem_any",      ROLE_LOAD_CYCLES,     .config = 0x140014a3},
    {"cycle_activity.stalls_total",        ROLE_STALLED_CYCLES,  .config = 0x040004a3},
    {"exe_activity.bound_on_stores",       ROLE_STORE_CYCLES,    .config = 0x020040a6},
    {"exe_activity.1_ports_util",          ROLE_ONE_PORT_CYCLES, .config = 0x02a6},
    {"exe_activity.2_ports_util",          ROLE_TWO_PORT_CYCLES, .config = 0x04a6},
    {"int_misc.uop_dropping",              ROLE_DROPPED_SLOTS,   .config = 0x100d},
    {"int_misc.clears_count",              ROLE_FLUSHES,         .config = 0x0104010d},
    {0},
};

static const FamilyEvent golden_cove_events[] = {
    {"cycles",                             ROLE_CYCLES,          .config = 0x003c, .precise = 2},
    {"instructions",                       ROLE_INSTRUCTIONS,    .config = 0x00c0, .precise = 3},
    {"mem_load_retired.l3_miss",           ROLE_CACHE_MISSES,    .config = 0x20d1, .precise = 2},
    {"br_misp_retired.all_branches",       ROLE_BRANCH_MISSES,   .config = 0x00c5, .precise = 2},
    {"topdown.slots",                      ROLE_SLOTS,           .config = 0x0400,
                                                                 .fallback_config = 0x01a4},
    {"topdown.memory_bound_slots",         ROLE_MEMORY_SLOTS,    .config = 0x10a4},
    {"topdown.backend_bound_slots",        ROLE_BACKEND_SLOTS,   .config = 0x02a4},
    {"idq_uops_not_delivered.core",        ROLE_FRONTEND_SLOTS,  .config = 0x019c},
    {"uops_retired.slots",                 ROLE_RETIRED_OPS,     .config = 0x02c2},
    {"int_misc.uop_dropping",              ROLE_DROPPED_SLOTS,   .config = 0x10ad},
    {0},
};

static const FamilyEvent lion_cove_events[] = {
    {"cycles",                             ROLE_CYCLES,          .config = 0x003c, .precise = 2},
    {"instructions",                       ROLE_INSTRUCTIONS,    .config = 0x00c0, .precise = 3},
    {"mem_load_retired.l3_miss",           ROLE_CACHE_MISSES,    .config = 0x20d1, .precise = 2},
    {"br_misp_retired.all_branches",       ROLE_BRANCH_MISSES,   .config = 0x00c5, .precise = 2},
    {"topdown.slots",                      ROLE_SLOTS,           .config = 0x0400,
                                                                 .fallback_config = 0x01a4},
    {"topdown.memory_bound_slots",         ROLE_MEMORY_SLOTS,    .config = 0x10a4},
    {"topdown.backend_bound_slots",        ROLE_BACKEND_SLOTS,   .config = 0x02a4},
    {"idq_bubbles.core",                   ROLE_FRONTEND_SLOTS,  .config = 0x019c},
    {"uops_retired.slots",                 ROLE_RETIRED_OPS,     .config = 0x02c2},
    {0},
};

static const FamilyEvent gracemont_events[] = {
    {"cycles",                             ROLE_CYCLES,          .config = 0x003c, .precise = 2},
    {"instructions",                       ROLE_INSTRUCTIONS,    .config = 0x00c0, .precise = 3},
    {"mem_load_uops_retired.dram_hit",     ROLE_CACHE_MISSES,    .config = 0x80d1, .precise = 2},
    {"br_misp_retired.all_branches",       ROLE_BRANCH_MISSES,   .config = 0x00c5, .precise = 2},
    {"mem_bound_stalls.load",              ROLE_LOAD_CYCLES,     .config = 0x0734},
    {"topdown_be_bound.all",               ROLE_BACKEND_SLOTS,   .config = 0x0074},
    {"topdown_fe_bound.all",               ROLE_FRONTEND_SLOTS,  .config = 0x0071},
    {"topdown_retiring.all",               ROLE_RETIRED_OPS,     .config = 0x00c2},
    {0},
};

/* Beside Meteor Lake's big cores, the misses must be of the same cache as theirs. */
static const FamilyEvent crestmont_events[] = {
    {"cycles",                             ROLE_CYCLES,          .config = 0x003c, .precise = 2},
    {"instructions",                       ROLE_INSTRUCTIONS,    .config = 0x00c0, .precise = 3},
    {"mem_load_uops_misc_retired.local_dram", ROLE_CACHE_MISSES, .config = 0x02d4, .precise = 2},
    {"br_misp_retired.all_branches",       ROLE_BRANCH_MISSES,   .config = 0x00c5, .precise = 2},
    {"mem_bound_stalls_load.all",          ROLE_LOAD_CYCLES,     .config = 0x7f34},
    {"topdown_be_bound.all",               ROLE_BACKEND_SLOTS,   .config = 0x0074},
    {"topdown_fe_bound.all",               ROLE_FRONTEND_SLOTS,  .config = 0x0071},
    {"topdown_retiring.all",               ROLE_RETIRED_OPS,     .config = 0x0072},
    {"topdown_bad_speculation.all",        ROLE_BAD_SLOTS,       .config = 0x0073},
    {0},
};

static const FamilyEvent sierra_forest_events[] = {
    {"cycles",                             ROLE_CYCLES,          .config = 0x003c, .precise = 2},
    {"instructions",                       ROLE_INSTRUCTIONS,    .config = 0x00c0, .precise = 3},
    {"mem_load_uops_retired.l2_miss",      ROLE_CACHE_MISSES,    .config = 0x80d1, .precise = 2},
    {"br_misp_retired.all_branches",       ROLE_BRANCH_MISSES,   .config = 0x00c5, .precise = 2},
    {"mem_bound_stalls_load.all",          ROLE_LOAD_CYCLES,     .config = 0x7f34},
    {"topdown_be_bound.all",               ROLE_BACKEND_SLOTS,   .config = 0x0074},
    {"topdown_fe_bound.all",               ROLE_FRONTEND_SLOTS,  .config = 0x0071},
    {"topdown_retiring.all",               ROLE_RETIRED_OPS,     .config = 0x0072},
    {"topdown_bad_speculation.all",        ROLE_BAD_SLOTS,       .config = 0x0073},
    {0},
};

/* Skymont and Darkmont differ between products only in what they can tell of loads. */
#define SKYMONT_EVENTS(...) {                                                                       \
    {"cycles",                             ROLE_CYCLES,          .config = 0x003c, .precise = 2},   \
    {"instructions",                       ROLE_INSTRUCTIONS,    .config = 0x00c0, .precise = 3},   \
    __VA_ARGS__,                                                                                    \
    {"br_misp_retired.all_branches",       ROLE_BRANCH_MISSES,   .config = 0x00c5, .precise = 2},   \
    {"topdown_be_bound.all_p",             ROLE_BACKEND_SLOTS,   .config = 0x02a4},                 \
    {"topdown_fe_bound.all_p",             ROLE_FRONTEND_SLOTS,  .config = 0x019c},                 \
    {"topdown_retiring.all_p",             ROLE_RETIRED_OPS,     .config = 0x02c2},                 \
    {"topdown_bad_speculation.all_p",      ROLE_BAD_SLOTS,       .config = 0x0073},                 \
    {0}}

static const FamilyEvent skymont_events[] = SKYMONT_EVENTS(
    {"mem_load_uops_l3_miss_retired.local_dram", ROLE_CACHE_MISSES, .config = 0x01d3, .precise = 2},
    {"mem_bound_stalls_load.all",          ROLE_LOAD_CYCLES,     .config = 0x7f34});

static const FamilyEvent arrow_lake_events[] = SKYMONT_EVENTS(
    {"mem_load_uops_misc_retired.local_dram", ROLE_CACHE_MISSES, .config = 0x02d4, .precise = 2},
    {"mem_bound_stalls_load.all",          ROLE_LOAD_CYCLES,     .config = 0x7f34});

static const FamilyEvent clearwater_forest_events[] = SKYMONT_EVENTS(
    {"mem_load_uops_l3_miss_retired.all",  ROLE_CACHE_MISSES,    .config = 0xffd3, .precise = 2});

/* The topdown-* events cannot be sampled, but perf can read them at another event's samples. */
static const FamilyEvent slot_aliases[] = {
    {"inst_retired.prec_dist",             ROLE_INSTRUCTIONS,    .config = 0x0100},
    {"topdown.slots_p",                    ROLE_SLOTS,           .config = 0x01a4},
    {"topdown-retiring",                   ROLE_RETIRED_OPS,     .config = 0x8000},
    {"topdown-fe-bound",                   ROLE_FRONTEND_SLOTS,  .config = 0x8200},
    {"topdown-be-bound",                   ROLE_BACKEND_SLOTS,   .config = 0x8300},
    {"topdown-mem-bound",                  ROLE_MEMORY_SLOTS,    .config = 0x8700},
    {0},
};

#define MODEL(model) {6, model, model, NULL}
#define BIG(model) {6, model, model, "cpu_core"}
#define SMALL(model) {6, model, model, "cpu_atom"}
#define TINY(model) {6, model, model, "cpu_lowpower"}

static const ModelRange haswell_models[] = {
    MODEL(0x3c), MODEL(0x3f), MODEL(0x45), MODEL(0x46),
    MODEL(0x3d), MODEL(0x47), MODEL(0x4f), MODEL(0x56), {0},
};
static const ModelRange skylake_models[] = {
    MODEL(0x4e), MODEL(0x5e), MODEL(0x8e), MODEL(0x9e), MODEL(0xa5), MODEL(0xa6), MODEL(0x55), {0},
};
static const ModelRange ice_lake_models[] = {
    MODEL(0x7d), MODEL(0x7e), MODEL(0x6a), MODEL(0x6c), MODEL(0x8c), MODEL(0x8d), MODEL(0xa7), {0},
};
static const ModelRange golden_cove_models[] = {
    MODEL(0x8f), MODEL(0xcf), MODEL(0xad), MODEL(0xae),
    BIG(0x97), BIG(0x9a), BIG(0xb7), BIG(0xba), BIG(0xbf), BIG(0xaa), BIG(0xac), BIG(0xb5), {0},
};
static const ModelRange gracemont_models[] = {
    SMALL(0x97), SMALL(0x9a), SMALL(0xb7), SMALL(0xba), SMALL(0xbf), MODEL(0xbe), {0},
};
static const ModelRange crestmont_models[] = {
    SMALL(0xaa), SMALL(0xac), SMALL(0xb5), TINY(0xc5), TINY(0xc6), {0},
};
static const ModelRange sierra_forest_models[] = {MODEL(0xaf), MODEL(0xb6), {0}};
static const ModelRange lion_cove_models[] = {
    BIG(0xbd), BIG(0xc5), BIG(0xc6), BIG(0xcc), BIG(0xd5), {0},
};
static const ModelRange skymont_models[] = {SMALL(0xbd), SMALL(0xcc), SMALL(0xd5), {0}};
static const ModelRange arrow_lake_models[] = {SMALL(0xc5), SMALL(0xc6), {0}};
static const ModelRange clearwater_forest_models[] = {MODEL(0xdd), {0}};

/* clang-format on */

const Family intel_families[] = {
    {
        .type = {"haswell", "Haswell", "L3", 4},
        .vendor = VENDOR_INTEL,
        .models = haswell_models,
        .events = haswell_events,
        .free_counters = 2,
        .loads_stand_alone = true,
        .formulas = haswell,
    },
    {
        .type = {"skylake", "Skylake", "L3", 4},
        .vendor = VENDOR_INTEL,
        .models = skylake_models,
        .events = skylake_events,
        .free_counters = 2,
        .loads_stand_alone = true,
        .formulas = skylake,
    },
    {
        .type = {"ice-lake", "Ice Lake", "L3", 5},
        .vendor = VENDOR_INTEL,
        .models = ice_lake_models,
        .events = ice_lake_events,
        .aliases = slot_aliases,
        .free_counters = 7,
        .formulas = ice_lake,
    },
    {
        .type = {"golden-cove", "Golden Cove", "L3", 6},
        .vendor = VENDOR_INTEL,
        .models = golden_cove_models,
        .events = golden_cove_events,
        .aliases = slot_aliases,
        .free_counters = 7,
        .formulas = golden_cove,
    },
    {
        .type = {"gracemont", "Gracemont", "L3", 5},
        .vendor = VENDOR_INTEL,
        .models = gracemont_models,
        .events = gracemont_events,
        .free_counters = 5,
        .formulas = small_core,
    },
    {
        .type = {"crestmont", "Crestmont", "L3", 6},
        .vendor = VENDOR_INTEL,
        .models = crestmont_models,
        .events = crestmont_events,
        .free_counters = 7,
        .formulas = small_core,
    },
    {
        .type = {"sierra-forest", "Crestmont", "L2", 6},
        .vendor = VENDOR_INTEL,
        .models = sierra_forest_models,
        .events = sierra_forest_events,
        .free_counters = 7,
        .formulas = small_core,
    },
    {
        .type = {"lion-cove", "Lion or Cougar Cove", "L3", 8},
        .vendor = VENDOR_INTEL,
        .models = lion_cove_models,
        .events = lion_cove_events,
        .aliases = slot_aliases,
        .free_counters = 9,
        .formulas = golden_cove,
    },
    {
        .type = {"skymont", "Skymont or Darkmont", "L3", 8},
        .vendor = VENDOR_INTEL,
        .models = skymont_models,
        .events = skymont_events,
        .free_counters = 7,
        .formulas = small_core,
    },
    {
        .type = {"arrow-lake-skymont", "Skymont", "L3", 8},
        .vendor = VENDOR_INTEL,
        .models = arrow_lake_models,
        .events = arrow_lake_events,
        .free_counters = 7,
        .formulas = small_core,
    },
    {
        .type = {"clearwater-forest", "Darkmont", "L3", 8},
        .vendor = VENDOR_INTEL,
        .models = clearwater_forest_models,
        .events = clearwater_forest_events,
        .free_counters = 7,
        .formulas = small_core,
    },
    {.vendor = VENDOR_OTHER},
};
