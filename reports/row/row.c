#include "reports/row/row.h"

#include "reports/extrapolate/interval.h"
#include "reports/row/slots.h"

#include <math.h>

/* Below this many samples a row shows no ratio, and below the second it is dimmed. */
#define LEAST_SAMPLES 5
#define THIN_SAMPLES 30
/* So is a row whose CPI could be this many times larger. */
#define THIN_INTERVAL 1.4
/* A figure that is known for less than this part of a row is unknown. */
#define LEAST_KNOWN_PART 0.5

G_STATIC_ASSERT(METRIC_COUNT <= 64);

const NoCpiReason no_cpi_reasons[NO_CPI_COUNT] = {
    [NO_CPI_TIMER] = {"timer", NULL,
                      "No CPI: this profile has times, but no counts of instructions."},
    [NO_CPI_NO_CYCLES] =
        {"no-cycles", NULL,
         "No CPI: this profile has no cycles, and no clock to turn time into them."},
    [NO_CPI_KERNEL] = {"kernel", NULL,
                       "No CPI: only hardware counters can count the kernel's instructions."},
    [NO_CPI_FEW_SAMPLES] = {"few-samples", "few samples",
                            "No CPI: it has too few samples. A longer run gives it more."},
    [NO_CPI_NOT_COUNTED] =
        {"not-counted", "not counted",
         "No CPI: its instructions were not counted, as when no window of replay ran it."},
    [NO_CPI_PARTLY_COUNTED] = {"partly-counted", "partly counted",
                               "No CPI: its instructions are known for too little of its time."},
    [NO_CPI_TOO_FAST] =
        {"too-fast", "too fast",
         "No CPI: it would be more than the core can do, so its time is blamed on code nearby."},
    [NO_CPI_NO_CODE] =
        {"no-code", "no code",
         "No CPI: the profile lacks the code that tells how often this instruction ran."},
    [NO_CPI_BY_CALLER] = {"by-caller", "by caller",
                          "No CPI: only hardware counters count instructions for each caller."},
};

void row_set(Row *row, MetricId metric, double value, bool estimated)
{
    uint64_t bit = UINT64_C(1) << metric;
    row->values[metric] = isfinite(value) ? value : NAN;
    row->estimated = estimated && isfinite(value) ? row->estimated | bit : row->estimated & ~bit;
}

bool row_is_estimated(const Row *row, MetricId metric)
{
    return row->estimated >> metric & 1;
}

Figure row_figure(const Row *row, MetricId metric)
{
    return metric_figure(metric, row->values[metric], row_is_estimated(row, metric));
}

static bool is_counted(const Analysis *analysis)
{
    return profile_has(&analysis->info, HAS_HARDWARE_COUNTS);
}

static bool are_estimates(const Analysis *analysis)
{
    return !is_counted(analysis) || analysis->info.rough_counts;
}

static void set_time(Row *row, const Analysis *analysis)
{
    const Cost *cost = &row->cost;
    double seconds = cost->cycles * analysis->seconds_per_cycle;
    double wall_seconds = (double)(analysis->to_ns - analysis->from_ns) / (double)NS_PER_SECOND;
    row_set(row, METRIC_SAMPLES, cost->samples, false);
    row_set(row, METRIC_SHARE, cost->cycles / analysis->total.cost.cycles, false);
    row_set(row, METRIC_CPU_SECONDS, seconds, false);
    row_set(row, METRIC_USER_SHARE, fmax(cost->cycles - cost->kernel_cycles, 0) / cost->cycles,
            false);
    if (analysis->info.wall_ns > 0)
        row_set(row, METRIC_CPU_USE, seconds / wall_seconds, false);
    if (analysis->has_cycles)
        row_set(row, METRIC_CYCLES, cost->cycles, are_estimates(analysis));
    if (analysis->has_cycles &&
        (analysis->has_instructions || profile_has(&analysis->info, HAS_WINDOWS)))
        row_set(row, METRIC_COVERAGE, cost->covered_cycles / cost->cycles, false);
}

/* The part of the user time that is not covered is taken to be like the rest. */
static double all_instructions(const Cost *cost)
{
    if (cost->covered_cycles <= 0)
        return cost->instructions;
    return cost->instructions * cost_countable_cycles(cost) / cost->covered_cycles;
}

/*
 * Instructions overlap, and their cycles go to the one that the core waited for. That can leave a
 * line or a short function fewer cycles than any core would need, which then give no CPI.
 */
static bool outruns_the_core(const Analysis *analysis, const Cost *cost)
{
    return analysis->has_cycles &&
           cost->instructions > slots_most_ipc(analysis) * cost->covered_cycles;
}

static void set_cpi(Row *row, const Analysis *analysis)
{
    const Cost *cost = &row->cost;
    bool estimated = are_estimates(analysis);
    double cpi = cost->covered_cycles / cost->instructions;
    double factor = cpi_interval_factor(analysis, cost);
    row_set(row, METRIC_CPI, cpi, estimated);
    row_set(row, METRIC_CPI_LOW, cpi / factor, estimated);
    row_set(row, METRIC_CPI_HIGH, cpi * factor, estimated);
    row_set(row, METRIC_IPC, 1 / cpi, estimated);
    row_set(row, METRIC_IPS, 1 / (cpi * analysis->seconds_per_cycle), estimated);
    row->thin |= factor > THIN_INTERVAL;
}

static void set_misses(Row *row, MetricId metric, double misses, double judged, bool estimated)
{
    if (judged >= LEAST_KNOWN_PART * row->cost.instructions)
        row_set(row, metric, 1000 * misses / judged, estimated);
}

bool row_supports_cpi(const Row *row, const Analysis *analysis)
{
    const Cost *cost = &row->cost;
    return analysis->has_cycles && cost_knows_instructions(cost) &&
           cost->covered_samples >= LEAST_SAMPLES &&
           (!is_counted(analysis) || cost->instruction_samples >= LEAST_SAMPLES);
}

void row_set_executions(Row *row, const Analysis *analysis)
{
    bool estimated = row_is_estimated(row, METRIC_INSTRUCTIONS);
    row_set(row, METRIC_EXECUTIONS, row->values[METRIC_INSTRUCTIONS], estimated);
    /* Unlike a CPI this is only blame, of which an instruction may have next to none. */
    if (row_supports_cpi(row, analysis))
        row_set(row, METRIC_CYCLES_PER_EXECUTION, row->cost.covered_cycles / row->cost.instructions,
                estimated);
}

void row_mark_skid(Row *row, const Analysis *analysis)
{
    static const MetricId ratios[] = {
        METRIC_CPI, METRIC_CPI_LOW,    METRIC_CPI_HIGH,    METRIC_IPC,
        METRIC_IPS, METRIC_CACHE_MPKI, METRIC_BRANCH_MPKI, METRIC_CYCLES_PER_EXECUTION,
    };
    for (size_t i = 0; analysis->skids && i < G_N_ELEMENTS(ratios); i++)
        row_set(row, ratios[i], row->values[ratios[i]], true);
}

static void set_ratios(Row *row, const Analysis *analysis)
{
    const Cost *cost = &row->cost;
    bool estimated = are_estimates(analysis);
    if (is_counted(analysis) && cost->instruction_samples < LEAST_SAMPLES)
        return;
    if (row_supports_cpi(row, analysis) && !outruns_the_core(analysis, cost))
        set_cpi(row, analysis);
    set_misses(row, METRIC_CACHE_MPKI, cost->cache_misses, cost->cache_judged, estimated);
    set_misses(row, METRIC_BRANCH_MPKI, cost->branch_misses, cost->branch_judged, estimated);
}

static void set_stalls(Row *row, const Analysis *analysis)
{
    TopDown split = slots_split(analysis, &row->cost, row->values[METRIC_IPC]);
    for (Stall stall = 0; stall < STALL_COUNT; stall++)
        row_set(row, METRIC_RETIRING + stall, split.share[stall],
                split.stand_in[stall] || are_estimates(analysis));
}

static bool has_role(const Analysis *analysis, Role role)
{
    for (guint i = 0; i < analysis->events->len; i++) {
        const Event *event = &g_array_index(analysis->events, Event, i);
        if (event->role == role && !event->unavailable)
            return true;
    }
    return false;
}

/* From precise loads and branch records. */
static void set_details(Row *row, const Analysis *analysis)
{
    const Cost *cost = &row->cost;
    row_set(row, METRIC_LOAD_LATENCY,
            cost_detail(cost, ROLE_LOAD_LATENCY) / cost_detail(cost, ROLE_TIMED_LOADS), false);
    double loads = 0;
    for (Role role = ROLE_L1_LOADS; role <= ROLE_OTHER_LOADS; role++)
        loads += cost_detail(cost, role);
    for (Role role = ROLE_L1_LOADS; role < ROLE_OTHER_LOADS; role++)
        row_set(row, METRIC_L1_LOADS + (role - ROLE_L1_LOADS), cost_detail(cost, role) / loads,
                false);

    double taken = cost_detail(cost, ROLE_TAKEN_BRANCHES);
    if (taken == 0)
        return;
    row_set(row, METRIC_TAKEN_BRANCHES, taken, false);
    if (has_role(analysis, ROLE_MISPREDICTED_BRANCHES))
        row_set(row, METRIC_MISPREDICTED, cost_detail(cost, ROLE_MISPREDICTED_BRANCHES) / taken,
                false);
}

static NoCpi why_no_cpi(const Row *row, const Analysis *analysis)
{
    const Cost *cost = &row->cost;
    if (!isnan(row->values[METRIC_CPI]))
        return NO_CPI_NONE;
    if (!analysis->has_instructions && !profile_has(&analysis->info, HAS_WINDOWS))
        return NO_CPI_TIMER;
    if (!analysis->has_cycles)
        return NO_CPI_NO_CYCLES;
    if (cost->cycles > 0 && cost_countable_cycles(cost) <= 0)
        return NO_CPI_KERNEL;
    if (row_supports_cpi(row, analysis))
        return NO_CPI_TOO_FAST;
    if (cost->samples < LEAST_SAMPLES || cost_knows_instructions(cost))
        return NO_CPI_FEW_SAMPLES;
    if (cost->covered_cycles <= 0)
        return NO_CPI_NOT_COUNTED;
    if (cost->instructions <= 0)
        return is_counted(analysis) ? NO_CPI_FEW_SAMPLES : NO_CPI_NOT_COUNTED;
    return NO_CPI_PARTLY_COUNTED;
}

Row *row_new_empty(void)
{
    Row *row = g_new0(Row, 1);
    row->loop = FLOW_NONE;
    for (size_t metric = 0; metric < METRIC_COUNT; metric++)
        row->values[metric] = NAN;
    return row;
}

Row *row_new(const Analysis *analysis, const Cost *cost)
{
    Row *row = row_new_empty();
    row->cost = *cost;
    row->thin = row->sparse = cost->samples < THIN_SAMPLES;
    set_time(row, analysis);
    set_details(row, analysis);
    if (cost_knows_instructions(cost)) {
        row_set(row, METRIC_INSTRUCTIONS, all_instructions(cost), are_estimates(analysis));
        set_ratios(row, analysis);
    }
    if (cost->samples >= LEAST_SAMPLES &&
        !(row_supports_cpi(row, analysis) && outruns_the_core(analysis, cost)))
        set_stalls(row, analysis);
    row->no_cpi = why_no_cpi(row, analysis);
    return row;
}

void row_free(Row *row)
{
    if (!row)
        return;
    g_free(row->advice);
    g_free(row);
}
