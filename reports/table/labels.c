#include "reports/table/labels.h"

#include "reports/row/short_name.h"
#include "reports/table/frames.h"
#include "symbolize/kallsyms.h"

#include <math.h>

/* Half the width of an interval this lopsided would suggest that the CPI may be negative. */
#define LOPSIDED_FACTOR 2
#define LARGEST_FACTOR 99
/* As for a finding: less time than this hides no loop that matters. */
#define LEAST_UNREAD_SHARE 0.05
#define LEAST_HINDERED_SHARE 0.05
/* Of 10 ms each. Fewer are one hiccup, or rounding. */
#define LEAST_STOLEN_TICKS 10

static const char *base_name(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash && slash[1] ? slash + 1 : path;
}

static char *short_function(const char *name)
{
    return short_name_of(name ? name : FRAME_UNNAMED);
}

static char *source_position(const char *file, uint32_t line, uint32_t last_line)
{
    if (line == 0)
        return g_strdup(base_name(file));
    if (last_line > line)
        return g_strdup_printf("%s:%u-%u", base_name(file), line, last_line);
    return g_strdup_printf("%s:%u", base_name(file), line);
}

static char *thread_label(const Thread *thread)
{
    const char *name = thread->name ? thread->name : FRAME_UNNAMED;
    return thread->tid ? g_strdup_printf("%s (%d)", name, thread->tid) : g_strdup(name);
}

static char *process_label(const Thread *first)
{
    if (!first->pid)
        return g_strdup("[short-lived processes]");
    return g_strdup_printf("%s (%d)", first->name ? first->name : FRAME_UNNAMED, first->pid);
}

/* "lock: queue.c:41", or without a line "lock: take", or "cpu". */
static char *wait_label(const Row *row)
{
    g_autofree char *where = row->file       ? source_position(row->file, row->line, 0)
                             : row->function ? short_function(row->function)
                             : row->module   ? g_strdup(base_name(row->module))
                                             : NULL;
    return g_strconcat(row->wait->idle ? "idle " : "", row->wait_reason, where ? ": " : NULL, where,
                       NULL);
}

static char *wait_place(const Row *row)
{
    if (!row->module)
        return g_strdup(row->wait->reason == WAIT_CPU ? "ready, but not running" : "place unknown");
    return row->file ? short_function(row->function)
                     : g_strdup(row->function ? base_name(row->module) : FRAME_UNNAMED);
}

static char *loop_label(const Row *row)
{
    if (row->file)
        return source_position(row->file, row->line, row->last_line);
    const Flow *flow = row->owner->flow;
    uint32_t first = flow->blocks[flow->loops[row->loop].header].first;
    return g_strdup_printf("loop at %#" G_GINT64_MODIFIER "x", flow->instructions[first].address);
}

static char *data_label(const Row *row)
{
    DataKey key = data_key_of(row->hottest);
    if (key.type && row->data->type->field_count)
        return g_strdup_printf("%s: %s", key.type, key.name ? key.name : "(one of several fields)");
    return data_describe(row->data) ?: g_strdup(key.is_stack ? "(stack)" : "(unnamed)");
}

char *label_name(const Row *row, RowKind by)
{
    if (row->folded && by != BY_MODULE)
        return g_strdup_printf("%u other kernel functions", row->folded);
    switch (by) {
    case BY_LINE:
        return row->file ? source_position(row->file, row->line, 0) : short_function(row->function);
    case BY_LOOP:
        return loop_label(row);
    case BY_INSTRUCTION:
        return row->hottest->address == KERNEL_RETURN_ADDRESS
                   ? g_strdup("-")
                   : g_strdup_printf("%#" G_GINT64_MODIFIER "x", row->hottest->address);
    case BY_MODULE:
        return g_strdup(base_name(row->module));
    case BY_THREAD:
        return thread_label(row->thread);
    case BY_PROCESS:
        return process_label(row->thread);
    case BY_WAIT:
        return wait_label(row);
    case BY_DATA:
        return data_label(row);
    case BY_TIME:
        return g_strdup_printf("%.2f-%.2f s", (double)row->from_ns / (double)NS_PER_SECOND,
                               (double)row->to_ns / (double)NS_PER_SECOND);
    default:
        return short_function(row->function);
    }
}

static char *inline_place(const Row *row)
{
    g_autofree char *holder = short_function(row->function);
    if (!row->frame || !row->frame->caller)
        return g_steal_pointer(&holder);
    const SourceFrame *call = frame_outermost(row->frame);
    g_autofree char *inlined = short_function(row->frame->function);
    g_autofree char *where = call->file ? source_position(call->file, call->line, 0) : NULL;
    return g_strconcat(inlined, " inlined in ", holder, where ? " at " : NULL, where, NULL);
}

static char *instruction_place(const Row *row)
{
    g_autofree char *function = inline_place(row);
    g_autofree char *line = row->file ? source_position(row->file, row->line, 0) : NULL;
    return line ? g_strconcat(line, " ", function, NULL) : g_steal_pointer(&function);
}

/* Where it stalls most: "particles in step, nbody.c:41". */
static char *data_place(const Row *row)
{
    const DataAccess *data = row->data;
    const char *variable = data && data->type && data->type->field_count ? data->variable : NULL;
    g_autofree char *function = short_function(row->function);
    g_autofree char *line =
        row->file ? source_position(row->file, row->line, 0) : g_strdup(base_name(row->module));
    return g_strdup_printf("%s%sin %s, %s", variable ? variable : "", variable ? " " : "", function,
                           line);
}

static char *place_of(const Row *row, RowKind by)
{
    if (row->folded)
        return g_strdup("");
    switch (by) {
    case BY_FUNCTION:
        return row->file ? source_position(row->file, row->line, 0)
                         : g_strdup(row->module ? base_name(row->module) : "");
    case BY_LINE:
        return row->file ? inline_place(row) : g_strdup(base_name(row->module));
    case BY_LOOP:
        return short_function(row->function);
    case BY_INSTRUCTION:
        return instruction_place(row);
    case BY_DATA:
        return data_place(row);
    case BY_WAIT:
        return wait_place(row);
    case BY_MODULE:
        return g_strndup(row->module, (gsize)(base_name(row->module) - row->module));
    case BY_THREAD:
        return row->thread->pid == row->thread->tid ? g_strdup("")
                                                    : g_strdup_printf("pid %d", row->thread->pid);
    default:
        return g_strdup("");
    }
}

char *label_place(const Row *row, RowKind by)
{
    g_autofree char *place = place_of(row, by);
    g_autofree char *callee = row->callee ? short_function(row->callee) : NULL;
    if (callee)
        return g_strdup_printf("%s + %s", place, callee);
    bool is_inlined = by == BY_FUNCTION && row->frame && row->frame->caller;
    return is_inlined ? g_strconcat(place, ", inlined", NULL) : g_steal_pointer(&place);
}

char *label_no_rows(const Table *table)
{
    if (table->by == BY_WAIT)
        return g_strdup(table->analysis->wall.known ? "No thread has waited."
                        : table->analysis->filter.module
                            ? "Waits belong to no one module."
                            : "This profile has no record of waiting.");
    const GPtrArray *functions = table->analysis->functions;
    double unread = 0;
    for (guint i = 0; table->by == BY_LOOP && i < functions->len; i++) {
        const FunctionCost *function = functions->pdata[i];
        unread += function->flow ? 0 : function->cost.cycles / table->total.cost.cycles;
    }
    if (unread >= LEAST_UNREAD_SHARE)
        return g_strdup_printf(
            "No loop is known: %s of the time is in code that could not be read.",
            unit_figure(UNIT_FRACTION, fmin(unread, 1)).text);
    return g_strdup_printf("No %s has samples.", row_kind_name(table->by));
}

char *label_method(const Analysis *analysis)
{
    GString *label = g_string_new(method_name(analysis->info.method));
    const char *separator = " (";
    for (uint32_t i = 0;
         profile_has(&analysis->info, HAS_HARDWARE_COUNTS) && i < analysis->core_type_count; i++) {
        if (!analysis->core_types[i].title)
            continue;
        g_string_append_printf(label, "%s%s", separator, analysis->core_types[i].title);
        separator = " + ";
    }
    if (strchr(label->str, '('))
        g_string_append_c(label, ')');
    if (analysis->info.user_only)
        g_string_append(label, ", user code only");
    return g_string_free(label, FALSE);
}

G_GNUC_PRINTF(2, 3) static void add_text(GPtrArray *texts, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_ptr_array_add(texts, g_strdup_vprintf(format, arguments));
    va_end(arguments);
}

/* A part that is more than nothing never reads as 0%. */
static Figure part_figure(double part)
{
    return part > 0 && part < 0.01 ? (Figure){"<1%"} : unit_figure(UNIT_FRACTION, part);
}

char *label_replayed(const Table *table, bool brief)
{
    const Analysis *analysis = table->analysis;
    const Cost *total = &table->total.cost;
    double covered = total->covered_cycles / cost_countable_cycles(total);
    if (!profile_has(&analysis->info, HAS_WINDOWS) || !(covered > 0))
        return NULL;
    /* A round spans its time, but its instructions are counted only in a sliver of that. */
    if (analysis->stretches)
        return g_strdup_printf(brief ? "%u stretches, extrapolated to %s"
                                     : "instructions counted in %u stretches between system calls, "
                                       "extrapolated to %s of user time",
                               analysis->stretches, part_figure(covered).text);
    double replayed = fmin(analysis->verified_samples / total->covered_samples, 1) * covered;
    return g_strdup_printf(brief ? "%s of user time, extrapolated to %s"
                                 : "instructions counted in %s of user time, extrapolated to %s",
                           part_figure(replayed).text, part_figure(covered).text);
}

bool label_cpi_is_of_user_code(const Analysis *analysis)
{
    return profile_has(&analysis->info, HAS_WINDOWS) ||
           (analysis->info.user_only && analysis->has_instructions);
}

char *label_user_time(const Table *table)
{
    bool is_known = !isnan(table->total.values[METRIC_USER_SHARE]);
    Figure share = row_figure(&table->total, METRIC_USER_SHARE);
    if (!label_cpi_is_of_user_code(table->analysis))
        return is_known ? g_strdup_printf("user code takes %s of the CPU time", share.text) : NULL;
    return is_known
               ? g_strdup_printf("CPI and stalls are for user code, which takes %s of the CPU time",
                                 share.text)
               : g_strdup("CPI and stalls are for user code");
}

char *label_wall_time(const Table *table)
{
    static const char *const names[] = {"user", "kernel", "ready", "waiting"};
    const Row *total = &table->total;
    if (isnan(total->values[METRIC_WALL_WAITING]))
        return NULL;
    GString *text = g_string_new("wall time:");
    for (MetricId part = METRIC_WALL_USER; part <= METRIC_WALL_WAITING; part++)
        if (!isnan(total->values[part]))
            g_string_append_printf(text, " %s %s ", names[part - METRIC_WALL_USER],
                                   row_figure(total, part).text);
    const Analysis *analysis = table->analysis;
    double idle_threads = total->values[METRIC_IDLE_SECONDS] * (double)NS_PER_SECOND /
                          (double)MAX(analysis->to_ns - analysis->from_ns, 1);
    if (idle_threads >= 0.5)
        g_string_append_printf(text, " (%.0f thread%s idle)", idle_threads,
                               idle_threads < 1.5 ? "" : "s");
    return g_strchomp(g_string_free(text, FALSE));
}

GPtrArray *label_run_facts(const Table *table)
{
    const Analysis *analysis = table->analysis;
    const ProfileInfo *info = &analysis->info;
    GPtrArray *facts = g_ptr_array_new_with_free_func(g_free);
    double seconds = (double)(analysis->to_ns - analysis->from_ns) / (double)NS_PER_SECOND;
    if (info->wall_ns > 0)
        add_text(facts, "%.*f s", seconds < 1 ? 2 : 1, seconds);
    if (info->ghz > 0)
        add_text(facts, "%.2f GHz", info->ghz);
    if (profile_has(info, HAS_PAUSES))
        add_text(facts, "pauses %.0f ms, max %.1f ms",
                 (double)info->pause_total_ns / (double)NS_PER_MS,
                 (double)info->pause_max_ns / (double)NS_PER_MS);
    if (info->pause_overruns > 0)
        add_text(facts, "%" G_GUINT64_FORMAT " of %" G_GUINT64_FORMAT " pauses overran",
                 info->pause_overruns, info->pauses);
    if (info->own_cpu_ns > 0 && info->wall_ns > 0)
        add_text(facts, "own CPU %.0f%%", 100 * (double)info->own_cpu_ns / (double)info->wall_ns);
    add_text(facts, "lost %" G_GUINT64_FORMAT, info->lost);
    if (info->throttled > 0)
        add_text(facts, "throttled %" G_GUINT64_FORMAT, info->throttled);
    return facts;
}

static void add_event_notes(GPtrArray *notes, const Analysis *analysis)
{
    double largest_scale = 1;
    for (guint i = 0; i < analysis->events->len; i++) {
        const Event *event = &g_array_index(analysis->events, Event, i);
        if (event->unavailable)
            add_text(notes, "%s is unknown: %s", event->name, event->unavailable);
        else
            largest_scale = fmax(largest_scale, event->scale);
    }
    if (largest_scale > 1.05)
        add_text(notes,
                 "events took turns on the counters, some for %.0f%% of the time; "
                 "their counts are scaled up",
                 100 / largest_scale);
}

double label_throttled_share(const Hindrance *hindrance)
{
    return hindrance->periods ? (double)hindrance->throttled_periods / (double)hindrance->periods
                              : NAN;
}

double label_stolen_share(const Hindrance *hindrance)
{
    return hindrance->wanted_ticks
               ? (double)hindrance->stolen_ticks / (double)hindrance->wanted_ticks
               : NAN;
}

bool label_is_throttled(const Hindrance *hindrance)
{
    return label_throttled_share(hindrance) >= LEAST_HINDERED_SHARE;
}

static double uncovered_share(const Cost *cost)
{
    return 1 - cost->covered_cycles / cost_countable_cycles(cost);
}

/* Where replay has counted nothing at all, it says why itself. */
static bool lacks_coverage(const Analysis *analysis)
{
    const Cost *total = &analysis->total.cost;
    return profile_has(&analysis->info, HAS_WINDOWS) && total->instructions > 0 &&
           cost_countable_cycles(total) > 0 && !cost_knows_instructions(total);
}

GPtrArray *label_warnings(const Analysis *analysis)
{
    const ProfileInfo *info = &analysis->info;
    GPtrArray *notes = g_ptr_array_new_with_free_func(g_free);
    if (label_is_throttled(&info->hindrance))
        add_text(notes,
                 "its cgroup's quota of %.3g CPUs throttled the target in %s of the periods; "
                 "that time counts as ready",
                 info->hindrance.quota_cpus,
                 unit_figure(UNIT_FRACTION, label_throttled_share(&info->hindrance)).text);
    if (info->replay_note)
        add_text(notes, "%s", info->replay_note);
    else if (lacks_coverage(analysis))
        add_text(notes,
                 "no CPI for the whole, since replay has no count for %s of the user time; "
                 "a longer run may reach it",
                 unit_figure(UNIT_FRACTION, uncovered_share(&analysis->total.cost)).text);
    if (info->method_reason && !profile_has(info, HAS_CPI))
        add_text(notes, "%s", info->method_reason);
    if (info->lost > 0)
        add_text(notes,
                 "%" G_GUINT64_FORMAT " records were lost, so shares may be off; "
                 "a lower -F avoids that",
                 info->lost);
    if (info->throttled > 0)
        add_text(notes,
                 "the kernel throttled sampling %" G_GUINT64_FORMAT " times, so counts may "
                 "be low; a lower -F avoids that",
                 info->throttled);
    add_event_notes(notes, analysis);
    for (guint i = 0; i < analysis->warnings->len; i++)
        add_text(notes, "%s", (const char *)analysis->warnings->pdata[i]);
    return notes;
}

GPtrArray *label_notes(const Analysis *analysis)
{
    GPtrArray *notes = label_warnings(analysis);
    const Hindrance *hindrance = &analysis->info.hindrance;
    if (hindrance->stolen_ticks >= LEAST_STOLEN_TICKS &&
        label_stolen_share(hindrance) >= LEAST_HINDERED_SHARE)
        add_text(notes,
                 "the hypervisor stole %s of the CPU time that this machine wanted, so the target "
                 "ran slower through no fault of its code",
                 unit_figure(UNIT_FRACTION, label_stolen_share(hindrance)).text);
    if (analysis->info.method_reason && profile_has(&analysis->info, HAS_CPI))
        add_text(notes, "%s", analysis->info.method_reason);
    return notes;
}

Figure label_cpi_margin(const Row *row)
{
    double margin = (row->values[METRIC_CPI_HIGH] - row->values[METRIC_CPI_LOW]) / 2;
    double factor = row->values[METRIC_CPI_HIGH] / row->values[METRIC_CPI];
    Figure figure = {""};
    if (factor >= LOPSIDED_FACTOR)
        g_snprintf(figure.text, sizeof figure.text, "x%.0f", fmin(factor, LARGEST_FACTOR));
    else if (margin < 0.095)
        g_snprintf(figure.text, sizeof figure.text, ".%02.0f", fmax(100 * margin, 1));
    else if (margin < 0.95)
        g_snprintf(figure.text, sizeof figure.text, ".%.0f", 10 * margin);
    else if (!isnan(margin))
        figure = unit_figure(UNIT_COUNT, margin);
    return figure;
}

const MetricId *label_columns(RowKind by)
{
    static const MetricId common[] = {
        METRIC_SHARE,           METRIC_CPI,          METRIC_MEMORY_BOUND, METRIC_BACKEND_BOUND,
        METRIC_FRONTEND_BOUND,  METRIC_IPC,          METRIC_CACHE_MPKI,   METRIC_BAD_SPECULATION,
        METRIC_BRANCH_MPKI,     METRIC_SAMPLES,      METRIC_LOAD_LATENCY, METRIC_DRAM_LOADS,
        METRIC_CONTENDED_LOADS, METRIC_MISPREDICTED, METRIC_COUNT};
    static const MetricId loop[] = {METRIC_SHARE,
                                    METRIC_CPI,
                                    METRIC_MEMORY_BOUND,
                                    METRIC_CYCLES_PER_ITERATION,
                                    METRIC_BEST_CYCLES,
                                    METRIC_PREDICTED_SPEEDUP,
                                    METRIC_ITERATIONS,
                                    METRIC_GFLOPS,
                                    METRIC_GBYTES_PER_SECOND,
                                    METRIC_VECTOR_BITS,
                                    METRIC_ROOFLINE_SHARE,
                                    METRIC_TRIPS,
                                    METRIC_MISPREDICTED,
                                    METRIC_LOAD_LATENCY,
                                    METRIC_COUNT};
    static const MetricId instruction[] = {
        METRIC_SHARE,   METRIC_CYCLES_PER_EXECUTION, METRIC_EXECUTIONS,   METRIC_MEMORY_BOUND,
        METRIC_SAMPLES, METRIC_RECORDED_RUNS,        METRIC_MISPREDICTED, METRIC_LOAD_LATENCY,
        METRIC_COUNT};
    static const MetricId timed[] = {
        METRIC_SHARE,          METRIC_CPU_USE,      METRIC_CPI,         METRIC_WALL_WAITING,
        METRIC_WALL_READY,     METRIC_MEMORY_BOUND, METRIC_USER_SHARE,  METRIC_BACKEND_BOUND,
        METRIC_FRONTEND_BOUND, METRIC_WALL_USER,    METRIC_WALL_KERNEL, METRIC_IPC,
        METRIC_CACHE_MPKI,     METRIC_SAMPLES,      METRIC_THREADS,     METRIC_COUNT};
    static const MetricId wait[] = {METRIC_SHARE, METRIC_WAIT_SECONDS, METRIC_THREADS,
                                    METRIC_SAMPLES, METRIC_COUNT};
    static const MetricId data[] = {METRIC_SHARE,           METRIC_MEMORY_BOUND,
                                    METRIC_LINE_USE,        METRIC_CYCLES_PER_EXECUTION,
                                    METRIC_EXECUTIONS,      METRIC_SAMPLES,
                                    METRIC_LOAD_LATENCY,    METRIC_DRAM_LOADS,
                                    METRIC_CONTENDED_LOADS, METRIC_COUNT};
    static const MetricId *const columns[BY_COUNT] = {
        [BY_LOOP] = loop, [BY_INSTRUCTION] = instruction, [BY_THREAD] = timed, [BY_TIME] = timed,
        [BY_DATA] = data, [BY_PROCESS] = timed,           [BY_WAIT] = wait};
    return columns[by] ? columns[by] : common;
}

const char *label_cache_level(const Analysis *analysis)
{
    if (profile_has(&analysis->info, HAS_MODELLED_MISSES)) {
        MemoryLevel level = LEVEL_L3;
        while (level > LEVEL_L1 && analysis->info.machine.cache_bytes[level] <= 0)
            level--;
        return memory_level_name(level);
    }
    for (uint32_t i = 0; i < analysis->core_type_count; i++) {
        if (analysis->core_types[i].cache_level)
            return analysis->core_types[i].cache_level;
    }
    return NULL;
}
