#include "reports/row/metric.h"

#include <glib.h>
#include <math.h>

const Metric metrics[METRIC_COUNT] = {
    [METRIC_SAMPLES] = {"samples", "samples", UNIT_COUNT, "Cycle or timer samples."},
    [METRIC_SHARE] =
        {"share", "share", UNIT_FRACTION,
         "The row's own share of all cycles; by wait, of the wall time that is not idle."},
    [METRIC_TOTAL_SHARE] = {"total_share", "total", UNIT_FRACTION,
                            "Its share together with everything that it calls."},
    [METRIC_CPU_SECONDS] = {"cpu_seconds", "CPU s", UNIT_RATIO, "CPU time, in seconds."},
    [METRIC_CPU_USE] = {"cpu_use", "CPU", UNIT_FRACTION,
                        "CPU time over wall time: 100% is one busy core."},
    [METRIC_CYCLES] = {"cycles", "cycles", UNIT_COUNT,
                       "Core cycles; without counters, CPU time times the measured clock."},
    [METRIC_INSTRUCTIONS] = {"instructions", "instrs", UNIT_COUNT, "Instructions executed."},
    [METRIC_COVERAGE] = {"coverage", "covered", UNIT_FRACTION,
                         "The share of the row's time for which instructions are known."},
    [METRIC_CPI] = {"cpi", "CPI", UNIT_RATIO,
                    "Cycles per instruction: near 0.3 the core is full, above 1 it mostly waits."},
    [METRIC_CPI_LOW] = {"cpi_low", "CPI low", UNIT_RATIO, "The low end of the CPI's 95% interval."},
    [METRIC_CPI_HIGH] = {"cpi_high", "CPI high", UNIT_RATIO,
                         "The high end of the CPI's 95% interval."},
    [METRIC_IPC] = {"ipc", "IPC", UNIT_RATIO, "Instructions per cycle, the inverse of CPI."},
    [METRIC_IPS] = {"ips", "instr/s", UNIT_COUNT,
                    "Instructions per CPU second: a measure of activity, not of useful work."},
    [METRIC_RETIRING] = {"retiring", "retire", UNIT_FRACTION,
                         "The share of the core's issue slots that did useful work."},
    [METRIC_BAD_SPECULATION] = {"bad_speculation", "spec", UNIT_FRACTION,
                                "Slots wasted on mispredicted branches and their recovery."},
    [METRIC_FRONTEND_BOUND] = {"frontend_bound", "front", UNIT_FRACTION,
                               "Slots left empty while instructions were fetched and decoded."},
    [METRIC_BACKEND_BOUND] = {"backend_bound", "back", UNIT_FRACTION,
                              "Slots lost waiting for data or for an execution unit."},
    [METRIC_MEMORY_BOUND] = {"memory_bound", "mem", UNIT_FRACTION,
                             "The part of the backend stalls that waits for caches and memory."},
    [METRIC_CORE_BOUND] = {"core_bound", "core", UNIT_FRACTION,
                           "The part of the backend stalls that waits for arithmetic."},
    [METRIC_CACHE_MPKI] = {"cache_mpki", "miss/ki", UNIT_RATIO,
                           "Cache misses per 1,000 instructions."},
    [METRIC_BRANCH_MPKI] = {"branch_mpki", "br/ki", UNIT_RATIO,
                            "Mispredicted branches per 1,000 instructions."},
    [METRIC_EXECUTIONS] = {"executions", "runs", UNIT_COUNT, "How often the instruction ran."},
    [METRIC_CYCLES_PER_EXECUTION] = {"cycles_per_execution", "cyc/run", UNIT_RATIO,
                                     "Cycles blamed on the instruction each time that it runs."},
    [METRIC_ITERATIONS] = {"iterations", "iters", UNIT_COUNT,
                           "Iterations of the loop as it was compiled."},
    [METRIC_CYCLES_PER_ITERATION] = {"cycles_per_iteration", "cyc/it", UNIT_RATIO,
                                     "Cycles per iteration, nested loops included."},
    [METRIC_FLOPS] = {"flops", "FLOPs", UNIT_COUNT,
                      "Floating-point operations: each lane counts, a multiply-add as two."},
    [METRIC_GFLOPS] = {"gflops", "GFLOP/s", UNIT_RATIO,
                       "Billions of floating-point operations per CPU second."},
    [METRIC_GBYTES_PER_SECOND] = {"gbytes_per_second", "GB/s", UNIT_RATIO,
                                  "Billions of bytes loaded and stored per CPU second."},
    [METRIC_VECTOR_BITS] = {"vector_bits", "vector", UNIT_BITS,
                            "The width in bits of the loop's vectors; 0 is scalar."},
    [METRIC_ROOFLINE_SHARE] =
        {"roofline_share", "roof", UNIT_FRACTION,
         "How near it is to the limit that binds it; needs doctor --measure."},
    [METRIC_ELEMENTS] =
        {"elements_per_iteration", "elems", UNIT_COUNT,
         "Elements that one iteration handles: vector lanes times unrolled copies."},
    [METRIC_USER_SHARE] = {"user_share", "user", UNIT_FRACTION,
                           "The part of the row's time that was spent in user code."},
    [METRIC_LINE_USE] = {"line_use", "used", UNIT_FRACTION,
                         "The share of the bytes in the fetched cache lines that the code uses."},
    [METRIC_BEST_CYCLES] = {"best_cycles_per_iteration", "best", UNIT_RATIO,
                            "Cycles per iteration with the data in L1 and the branches predicted."},
    [METRIC_LATENCY] = {"latency", "latency", UNIT_COUNT,
                        "Cycles until the instruction's result can be used, with its data in L1."},
    [METRIC_CHAIN_CYCLES] = {"chain_cycles", "chain", UNIT_COUNT,
                             "Cycles that it adds to the chain from one iteration to the next."},
    [METRIC_PREDICTED_SPEEDUP] =
        {"predicted_speedup", "gain", UNIT_RATIO,
         "How many times faster it would run if its advice were followed."},
    [METRIC_LOAD_LATENCY] = {"load_latency", "latency", UNIT_RATIO,
                             "The mean cycles of the loads that perf mem sampled."},
    [METRIC_L1_LOADS] = {"l1_loads", "L1", UNIT_FRACTION,
                         "The share of those loads that L1 served."},
    [METRIC_L2_LOADS] = {"l2_loads", "L2", UNIT_FRACTION,
                         "The share of those loads that L2 served."},
    [METRIC_L3_LOADS] = {"l3_loads", "L3", UNIT_FRACTION,
                         "The share of those loads that L3 served."},
    [METRIC_DRAM_LOADS] = {"dram_loads", "DRAM", UNIT_FRACTION,
                           "The share of those loads that DRAM served."},
    [METRIC_CONTENDED_LOADS] = {"contended_loads", "HITM", UNIT_FRACTION,
                                "The share of those loads whose line another core had written to."},
    [METRIC_TAKEN_BRANCHES] = {"taken_branches", "taken", UNIT_COUNT,
                               "Taken branches in the records of perf record -b."},
    [METRIC_MISPREDICTED] = {"mispredicted", "mispred", UNIT_FRACTION,
                             "The share of those branches that were mispredicted."},
    [METRIC_RECORDED_RUNS] = {"recorded_runs", "seen", UNIT_COUNT,
                              "How often the branch records show the instruction running."},
    [METRIC_TRIPS] = {"trips", "trips", UNIT_RATIO,
                      "Iterations each time that the loop is entered, by the branch records."},
    [METRIC_WAIT_SECONDS] = {"wait_seconds", "wait s", UNIT_RATIO,
                             "Seconds off the CPU, waiting or ready, summed over the threads."},
    [METRIC_READY_SECONDS] = {"ready_seconds", "ready s", UNIT_RATIO,
                              "The part of that in which a thread could run, but had no CPU."},
    [METRIC_IDLE_SECONDS] = {"idle_seconds", "idle s", UNIT_RATIO,
                             "The part of that in which a thread had nothing to do."},
    [METRIC_WALL_USER] = {"wall_user", "in user", UNIT_FRACTION,
                          "The share of the wall time that was spent in user code."},
    [METRIC_WALL_KERNEL] = {"wall_kernel", "kernel", UNIT_FRACTION,
                            "The share of the wall time that was spent running in the kernel."},
    [METRIC_WALL_READY] = {"wall_ready", "ready", UNIT_FRACTION,
                           "The share of the wall time that was spent ready, but without a CPU."},
    [METRIC_WALL_WAITING] = {"wall_waiting", "waiting", UNIT_FRACTION,
                             "The share of the wall time that was spent waiting."},
    [METRIC_THREADS] = {"threads", "threads", UNIT_COUNT, "How many threads the row sums."},
};

MetricId metric_from_name(const char *name)
{
    g_autofree char *key = g_strdelimit(g_strdup(name), "-", '_');
    MetricId metric = 0;
    while (metric < METRIC_COUNT && g_ascii_strcasecmp(key, metrics[metric].key) != 0 &&
           g_ascii_strcasecmp(name, metrics[metric].title) != 0)
        metric++;
    return metric;
}

double metric_position(MetricId metric)
{
    if (metric == METRIC_PREDICTED_SPEEDUP)
        return METRIC_CYCLES_PER_ITERATION + 0.75;
    return metric == METRIC_BEST_CYCLES ? METRIC_CYCLES_PER_ITERATION + 0.5 : metric;
}

/* For three significant digits, also after rounding. */
static int decimals_for(double value)
{
    return fabs(value) < 9.995 ? 2 : fabs(value) < 99.95 ? 1 : 0;
}

static Figure count_figure(double value)
{
    if (fabs(value) < 9999.5)
        return figure_printf("%.0f", value);
    const char *prefix = "kMGTPE";
    for (value /= 1000; fabs(value) >= 999.5 && prefix[1]; prefix++)
        value /= 1000;
    return figure_printf("%.*f%c", decimals_for(value), value, *prefix);
}

Figure unit_figure(Unit unit, double value)
{
    if (isnan(value))
        return figure_printf("-");
    switch (unit) {
    case UNIT_FRACTION:
        return figure_printf("%.0f%%", 100 * value);
    case UNIT_RATIO:
        return fabs(value) < 9999.5 ? figure_printf("%.*f", decimals_for(value), value)
                                    : count_figure(value);
    case UNIT_BITS:
        return value > 0 ? count_figure(value) : figure_printf("scalar");
    default:
        return count_figure(value);
    }
}

Figure metric_figure(MetricId metric, double value, bool estimated)
{
    bool is_share = metric == METRIC_SHARE || metric == METRIC_TOTAL_SHARE;
    Figure figure = is_share && !isnan(value) ? figure_printf("%.1f%%", 100 * value)
                                              : unit_figure(metrics[metric].unit, value);
    return estimated && !isnan(value) ? figure_printf("~%s", figure.text) : figure;
}
