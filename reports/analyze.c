/* The steps take what is known as const and return what they find. Only this file stores it. */
#include "reports/analyze.h"

#include "reports/analysis/attribution.h"
#include "reports/diagnose/addresses.h"
#include "reports/diagnose/estimate.h"
#include "reports/diagnose/footprints.h"
#include "reports/diagnose/kernel_work.h"
#include "reports/diagnose/loop_model.h"
#include "reports/diagnose/sharing.h"
#include "reports/diagnose/top_down.h"
#include "reports/extrapolate/extrapolate.h"
#include "reports/library/charges.h"
#include "reports/sums.h"
#include "reports/waits/wall.h"

static void detect_top_down(Analysis *analysis, const Observations *observations)
{
    if (!profile_has(&analysis->info, HAS_HARDWARE_COUNTS))
        return;
    for (guint i = 0; i < observations->counts->len; i++)
        observation_add_event(observations, i, &analysis->total.events);
    TopDownSources sources = top_down_detect(analysis);
    analysis->has_top_down = sources.any;
    analysis->estimates_memory = sources.any && !sources.has_memory;
    memcpy(analysis->stand_in, sources.stand_in, sizeof analysis->stand_in);
    analysis->stand_in[STALL_MEMORY] |= analysis->estimates_memory;
    analysis->stand_in[STALL_CORE] |= analysis->estimates_memory;
}

/* Even a precise event has some samples that are not. */
static bool mostly_skids(const Observations *observations)
{
    int64_t balance = 0;
    for (guint i = 0; i < observations->counts->len; i++) {
        const Count *count = &observations_count(observations, i)->count;
        if (observations->uses[count->event].leads)
            balance += count->exact ? -(int64_t)count->samples : (int64_t)count->samples;
    }
    return profile_has(&observations->info, HAS_HARDWARE_COUNTS) && balance > 0;
}

static void attach_accesses(const Analysis *analysis, const Observations *observations)
{
    g_autoptr(GHashTable) costs = g_hash_table_new(NULL, NULL);
    for (guint i = 0; i < analysis->functions->len; i++) {
        FunctionCost *function = analysis->functions->pdata[i];
        if (function->flow)
            g_hash_table_insert(costs, (gpointer)function->function, function);
    }
    for (guint i = 0; i < analysis->accesses->len; i++) {
        const Access *access = analysis->accesses->pdata[i];
        const Site *site = observations_site(observations, access->site);
        FunctionCost *owner = g_hash_table_lookup(costs, site->function);
        if (!owner)
            continue;
        uint64_t address = site->function->address + (site->offset - site->function->offset);
        uint32_t index = flow_find(owner->flow, address);
        if (index == FLOW_NONE)
            continue;
        if (!owner->accesses)
            owner->accesses = g_new0(const Access *, owner->flow->instruction_count);
        owner->accesses[index] = access;
        if (owner->by_index[index])
            owner->by_index[index]->access = access;
    }
}

/* This needs the addresses of all threads, so it comes before they are filtered. */
static void add_sharing(const Analysis *analysis)
{
    g_autoptr(SharingFinder) finder = sharing_finder_new(analysis);
    for (guint f = 0; f < analysis->functions->len; f++) {
        const FunctionCost *function = analysis->functions->pdata[f];
        for (guint i = 0; function->accesses && i < function->instructions->len; i++) {
            InstructionCost *instruction = function->instructions->pdata[i];
            if (instruction->access)
                instruction->sharing = sharing_find(finder, instruction, &instruction->shared_line);
        }
    }
}

static void filter_accesses(const Analysis *analysis)
{
    for (guint i = 0; i < analysis->accesses->len; i++) {
        Access *access = analysis->accesses->pdata[i];
        *access = addresses_filter(access, analysis);
    }
}

static void add_loop_models(const Analysis *analysis, FunctionCost *function, GHashTable *warm)
{
    LoopModels models =
        loop_models_find(analysis, function, g_hash_table_lookup(warm, function->function));
    function->loops = models.loops;
    function->parts = models.parts;
    for (guint i = 0; models.parts && i < function->instructions->len; i++) {
        InstructionCost *instruction = function->instructions->pdata[i];
        instruction_set_part(instruction, &models.parts[instruction->index]);
    }
}

static void add_footprints(const Analysis *analysis, FunctionCost *function)
{
    g_autofree Footprint *footprints = footprints_find(analysis, function);
    for (guint i = 0; footprints && i < function->instructions->len; i++) {
        InstructionCost *instruction = function->instructions->pdata[i];
        instruction->footprint = footprints[instruction->index];
    }
}

/* Takes `costs`. */
static void set_costs(FunctionCost *function, Cost *costs)
{
    for (guint i = 0; i < function->instructions->len; i++)
        ((InstructionCost *)function->instructions->pdata[i])->cost = costs[i];
    g_free(costs);
}

static void add_stalls(const Analysis *analysis, FunctionCost *function)
{
    if (!analysis->has_top_down || analysis->estimates_memory)
        set_costs(function, estimate_stalls(analysis, function));
    if (analysis->has_top_down)
        set_costs(function, top_down_inherit(analysis, function));
}

/* Each step builds on the one before. */
static void judge_function(Analysis *analysis, FunctionCost *function, GHashTable *warm)
{
    add_loop_models(analysis, function, warm);
    add_footprints(analysis, function);
    add_stalls(analysis, function);

    g_auto(Slice) sum = {0};
    for (guint i = 0; i < function->instructions->len; i++)
        slice_add(&sum, analysis, function->instructions->pdata[i]);
    top_down_apply(analysis, &sum);
    function->cost = sum.cost;
    cost_add(&analysis->total.cost, &sum.cost);
}

static void add_charges(const Analysis *analysis)
{
    g_autofree Charge *charges = charges_find(analysis);
    for (guint i = 0; i < analysis->traces->len; i++)
        g_array_index(analysis->traces, Trace, i).charge = charges[i];
}

/* Equal ones are ordered too, so that a report is the same every time. */
static gint compare_functions(gconstpointer left, gconstpointer right)
{
    const FunctionCost *a = *(FunctionCost *const *)left, *b = *(FunctionCost *const *)right;
    if (a->cost.cycles != b->cost.cycles)
        return a->cost.cycles < b->cost.cycles ? 1 : -1;
    if (a->image != b->image)
        return a->image->index < b->image->index ? -1 : 1;
    uint64_t first = a->function ? a->function->offset : UINT64_MAX;
    uint64_t second = b->function ? b->function->offset : UINT64_MAX;
    return (first > second) - (first < second);
}

static uint32_t count_stretches(const Observations *observations)
{
    uint32_t stretches = 0;
    for (guint i = 0; i < observations->windows->len; i++)
        stretches += observations_window(observations, i)->stretches;
    return stretches;
}

static bool counts_by_stack(const Observations *observations)
{
    for (guint i = 0; i < observations->events->len; i++) {
        if (g_array_index(observations->events, Event, i).role == ROLE_INSTRUCTIONS &&
            observations->uses[i].has_stacks)
            return true;
    }
    return false;
}

static void take_facts(Analysis *analysis, const Observations *observations)
{
    analysis->filter = observations->filter;
    analysis->info = observations->info;
    analysis->warnings = g_ptr_array_ref(observations->warnings);
    analysis->events = g_array_ref(observations->events);
    memcpy(analysis->core_types, observations->core_types, sizeof analysis->core_types);
    analysis->core_type_count = observations->core_type_count;
    analysis->threads = g_array_ref(observations->threads);
    analysis->sources = g_hash_table_ref(observations->sources);
    analysis->from_ns = observations->from_ns;
    analysis->to_ns = observations->to_ns;
    analysis->bucket_ns = observations->bucket_ns;
    analysis->cpu_seconds = observations->cpu_seconds;
    analysis->has_cycles = observations->has_cycles;
    analysis->has_instructions = observations->has_instructions;
    analysis->lends_stacks = observations->lends_stacks;
    analysis->skids = mostly_skids(observations);
    analysis->counts_by_stack = counts_by_stack(observations);
    analysis->seconds_per_cycle = observations->seconds_per_cycle;
    analysis->accesses = g_ptr_array_ref(observations->accesses);
    analysis->stacks = g_array_ref(observations->stacks);
}

Analysis *analysis_new(Profile *profile, const Filter *filter)
{
    g_autoptr(Observations) observations = observations_new(profile, filter);
    g_autoptr(Executions) executions = extrapolate(observations);
    g_autoptr(Attribution) attribution = attribute(observations, executions);

    Analysis *analysis = g_atomic_rc_box_new0(Analysis);
    take_facts(analysis, observations);
    analysis->functions = g_ptr_array_ref(attribution->functions);
    if (executions) {
        analysis->has_instructions |= executions->blocks->len > 0;
        analysis->verified_samples = executions->verified_samples;
        analysis->stretches = count_stretches(observations);
    }
    attach_accesses(analysis, observations);
    add_sharing(analysis);
    filter_accesses(analysis);
    detect_top_down(analysis, observations);
    g_autoptr(GHashTable) warm = warm_cycles_find(observations);
    for (guint i = 0; i < analysis->functions->len; i++)
        judge_function(analysis, analysis->functions->pdata[i], warm);
    g_ptr_array_sort(analysis->functions, compare_functions);

    sums_fill_slices(analysis, observations, executions, attribution->blamed);
    analysis->traces = sums_by_trace(observations, attribution->blamed);
    add_charges(analysis);
    analysis->kernel = kernel_work_find(analysis);
    analysis->wall = wall_find(analysis, observations);
    if (analysis->info.cpu_ns == 0)
        analysis->cpu_seconds = analysis->total.cost.cycles * analysis->seconds_per_cycle;
    return analysis;
}
