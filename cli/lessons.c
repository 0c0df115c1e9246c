#include "cli/lessons.h"

#include <math.h>

/* Two figures differ once one is this many times the other. */
#define CLEARLY 1.3

static double ips(const Outcome *outcome)
{
    return outcome->figures.values[METRIC_IPS];
}

static bool does_more(const Outcome *a, const Outcome *b)
{
    return a->work_per_cpu_second > CLEARLY * b->work_per_cpu_second;
}

static bool faster_at_lower_ips(const Outcome *first, const Outcome *second)
{
    return does_more(second, first) && ips(second) < ips(first);
}

static bool slower_at_lower_ips(const Outcome *first, const Outcome *second)
{
    return does_more(first, second) && ips(second) < ips(first);
}

static bool idle_at_higher_ips(const Outcome *first, const Outcome *second)
{
    return second->work_per_second == 0 && ips(second) > ips(first);
}

static bool faster_at_lower_cpi(const Outcome *first, const Outcome *second)
{
    return does_more(second, first) &&
           second->figures.values[METRIC_CPI] < first->figures.values[METRIC_CPI];
}

static bool slower_at_like_ips(const Outcome *first, const Outcome *second)
{
    double work_ratio = first->work_per_second / second->work_per_second;
    return work_ratio > CLEARLY && fabs(log(ips(first) / ips(second))) < log(work_ratio) / 2;
}

static bool held_back_at_like_cpi(const Outcome *first, const Outcome *second)
{
    double cpi_ratio = first->figures.values[METRIC_CPI] / second->figures.values[METRIC_CPI];
    return ips(first) > CLEARLY * ips(second) && fabs(log(cpi_ratio)) < log(CLEARLY) &&
           second->ready_share > first->ready_share + 1 - 1 / CLEARLY;
}

static bool faster(const Outcome *first, const Outcome *second)
{
    return does_more(second, first);
}

const Lesson lessons[] = {
    {"simd",
     "Scalar against SIMD",
     "elements",
     {{"scalar", "the scalar loop"}, {"simd", "the SIMD loop"}},
     faster_at_lower_ips,
     .moral =
         "The faster one has the lower IPS, because each of its instructions does eight elements."},
    {"divide",
     "Additions against divisions",
     "elements",
     {{"add", "the adding loop"}, {"divide", "the dividing loop"}},
     slower_at_lower_ips,
     .moral = "Both run the same number of instructions per element: IPS counts a division and an "
              "addition alike, and the divider does not."},
    {"spin",
     "Work against a spin-wait",
     "additions",
     {{"sum-one", "the sum"}, {"spin", "the spin-wait"}},
     idle_at_higher_ips,
     .moral = "The top IPS belongs to the program that achieves nothing."},
    {"memory",
     "The same loop in L1 and in DRAM",
     "nodes",
     {{"chase-l1", "the list in L1"}, {"chase-dram", "the list in DRAM"}},
     slower_at_lower_ips,
     .moral = "The code and the CPU are the same, so IPS measures where the data is, not the "
              "processor."},
    {"accumulators",
     "One accumulator against eight",
     "additions",
     {{"sum-one", "the single sum"}, {"sum-eight", "the eightfold sum"}},
     faster_at_lower_cpi,
     .moral =
         "With one sum each addition waits for the last: a high CPI can be latency, with no cache "
         "miss in sight."},
    {"sleep",
     "Wall time against CPU time",
     "additions",
     {{"sum-one", "the busy program"}, {"sleep", "the sleeping program"}},
     slower_at_like_ips,
     .moral = "IPS and CPI count CPU time only, so they cannot see that a program waits."},
    {"neighbour",
     "A CPU of its own against one that is shared, by the wall clock",
     "additions",
     {{"sum-one", "the program alone"}, {"crowded", "the crowded program"}},
     held_back_at_like_cpi,
     .moral = "Its CPI is the same, so its code is not to blame: it is ready to run, and waits for "
              "its CPU. "
              "--by wait gives the reason cpu.",
     .by_wall_clock = true},
    {"matrix",
     "A dot product against a matrix product",
     "FLOPs",
     {{"dot", "the dot product"}, {"matrix", "the matrix product"}},
     faster_at_lower_cpi,
     .moral = "The instructions are alike, but the dot product uses each byte once and waits for "
              "memory, "
              "while the matrix product reuses its data and is bound by arithmetic."},
    {"allocation",
     "A new record each time against one that is reused",
     "records",
     {{"allocate", "the allocating loop"}, {"in-place", "the reusing loop"}},
     faster,
     .moral = "IPS counts the allocator's instructions as if they were the work."},
    {"copying",
     "A copy of each record against a pointer to it",
     "records",
     {{"copy", "the copying loop"}, {"in-place", "the loop in place"}},
     faster,
     .moral = "However well a copy runs, it is faster not to make it."},
    {"lock",
     "A lock for each item against one for each batch",
     "items",
     {{"lock-each", "the lock per item"}, {"lock-batch", "the lock per batch"}},
     faster,
     .moral = "Threads that compete for a lock spend their time on the lock, and not on the work."},
    {"false-sharing",
     "Two counters in one cache line against a line for each",
     "items",
     {{"side-by-side", "the adjacent pair"}, {"padded", "the padded pair"}},
     faster,
     .moral = "The instructions are the same, and the threads share no data: only the cache line."},
    {"true-sharing",
     "One counter for two threads against a count for each",
     "items",
     {{"one-counter", "the shared counter"}, {"own-counts", "the count per thread"}},
     faster,
     .moral = "Padding cannot part threads that write the same bytes; writing less often does."},
    {"tlb",
     "A list on small pages against the same on huge pages",
     "nodes",
     {{"small-pages", "the list on 4 KiB pages"}, {"huge-pages", "the list on huge pages"}},
     faster_at_lower_cpi,
     .moral =
         "The caches hold both lists. The first one waits for the translation of its addresses."},
    {"forwarding",
     "Two halves joined in memory against in a register",
     "words",
     {{"join-stored", "the join in memory"}, {"join", "the join in a register"}},
     faster_at_lower_cpi,
     .moral = "A load that needs two recent stores waits for both to reach the cache."},
    {"denormals",
     "Divisions of denormal numbers against ordinary ones",
     "elements",
     {{"denormals", "the denormal division"}, {"divide", "the ordinary division"}},
     faster_at_lower_cpi,
     .moral = "The instructions are the same, so here IPS measures the values."},
    {"conflict",
     "Rows of 4,096 bytes against rows of 4,160",
     "elements",
     {{"bare-rows", "the bare table"}, {"padded-rows", "the padded table"}},
     faster_at_lower_cpi,
     .moral =
         "All of a column of the first table falls in one cache set, however large the cache is."},
    {0},
};

static char *times(double ratio)
{
    if (ratio < 0.5)
        return g_strdup_printf("1/%s of", unit_figure(UNIT_RATIO, 1 / ratio).text);
    return g_strdup_printf("%s times", unit_figure(UNIT_RATIO, ratio).text);
}

char *lesson_tell(const Lesson *lesson, const Outcome outcomes[2])
{
    const Outcome *first = &outcomes[0], *second = &outcomes[1];
    GString *text = g_string_new(NULL);
    g_string_printf(text, "Against %s, %s does ", lesson->sides[0].label, lesson->sides[1].label);
    g_autofree char *work = times(second->work_per_second / first->work_per_second);
    if (second->work_per_second > 0)
        g_string_append_printf(text, "%s the work per second", work);
    else
        g_string_append(text, "no work at all");

    double ips_ratio = ips(second) / ips(first);
    g_autofree char *activity = times(ips_ratio);
    if (isnan(ips_ratio))
        g_string_append(text, ". Instructions could not be counted, so IPS is unknown.");
    else
        g_string_append_printf(text, ", at %s the IPS. %s", activity,
                               lesson->holds(first, second)
                                   ? lesson->moral
                                   : "This run did not show the usual contrast.");
    return g_string_free(text, FALSE);
}
