/* Groups an analysis's instructions into rows. */
#include "reports/table/table.h"

#include "reports/diagnose/top_down.h"
#include "reports/row/data_rows.h"
#include "reports/row/loops.h"
#include "reports/row/stalling.h"
#include "reports/table/labels.h"
#include "reports/table/slice_rows.h"
#include "reports/table/wait_rows.h"
#include "reports/verdict/kernel.h"
#include "reports/verdict/verdict.h"

#include <math.h>

/* A row in the making. Its instructions must come function by function, in address order. */
typedef struct {
    Slice slice;
    const InstructionCost *hottest;
    /* Instruction samples are pooled, so their precision is that of whole blocks. */
    const FlowBlock *block;
    double block_part, block_samples, variance;
} Group;

static void group_free(gpointer data)
{
    slice_clear(&((Group *)data)->slice);
    g_free(data);
}

static void group_close_block(Group *group)
{
    if (group->block_samples > 0)
        group->variance += group->block_part * group->block_part / group->block_samples;
    group->block_part = 0;
}

static void group_add(Group *group, const Analysis *analysis, const InstructionCost *instruction)
{
    slice_add(&group->slice, analysis, instruction);
    if (!group->hottest || instruction->cost.cycles > group->hottest->cost.cycles)
        group->hottest = instruction;

    const Flow *flow = instruction->owner->flow;
    const FlowBlock *block = flow ? &flow->blocks[flow->block_of[instruction->index]] : NULL;
    if (!block || block != group->block)
        group_close_block(group);
    group->block = block;
    group->block_part += instruction->cost.instruction_samples;
    group->block_samples = instruction->cost.instruction_samples * (block ? block->count : 1);
}

static void group_add_function(Group *group, const Analysis *analysis, const FunctionCost *function)
{
    for (guint i = 0; i < function->instructions->len; i++)
        group_add(group, analysis, function->instructions->pdata[i]);
}

static bool inherits_stalls(RowKind by)
{
    return by == BY_LINE || by == BY_INSTRUCTION;
}

/* Adds the group's row, with the names of its hottest instruction's function. */
static Row *add_row(Table *table, Group *group)
{
    group_close_block(group);
    Cost *cost = &group->slice.cost;
    if (group->variance > 0)
        cost->instruction_samples *= cost->instruction_samples / group->variance;
    if (!inherits_stalls(table->by))
        top_down_apply(table->analysis, &group->slice);
    slice_clear(&group->slice);

    Row *row = row_new(table->analysis, cost);
    const FunctionCost *owner = group->hottest->owner;
    row->hottest = group->hottest;
    row->module = owner->image->path;
    if (table->by != BY_MODULE) {
        row->owner = owner;
        row->function = owner->function ? owner->function->name : NULL;
    }
    g_ptr_array_add(table->rows, row);
    return row;
}

static void set_source(Row *row, const SourceFrame *frame)
{
    row->file = frame ? frame->file : NULL;
    row->line = frame ? frame->line : 0;
}

static void add_function_row(Table *table, const FunctionCost *function)
{
    Group group = {0};
    group_add_function(&group, table->analysis, function);
    if (!group.hottest)
        return;
    Row *row = add_row(table, &group);
    const Function *code = function->function;
    const SourceFrame *entry = code ? function_frame_at(code, code->offset) : NULL;
    set_source(row, frame_outermost(entry ? entry : row->hottest->frame));
}

/* Groups by a key, and keeps them in the order in which they first appeared. */
typedef struct {
    GHashTable *by_key;
    GPtrArray *groups;
} Grouping;

static Grouping grouping_new(GHashFunc hash, GEqualFunc equal)
{
    return (Grouping){g_hash_table_new(hash, equal), g_ptr_array_new_with_free_func(group_free)};
}

static void grouping_clear(Grouping *grouping)
{
    g_hash_table_unref(grouping->by_key);
    g_ptr_array_unref(grouping->groups);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Grouping, grouping_clear)

static Group *grouping_find(Grouping *grouping, gconstpointer key)
{
    Group *group = g_hash_table_lookup(grouping->by_key, key);
    if (!group) {
        group = g_new0(Group, 1);
        g_hash_table_insert(grouping->by_key, (gpointer)key, group);
        g_ptr_array_add(grouping->groups, group);
    }
    return group;
}

static guint line_hash(gconstpointer key)
{
    const SourceFrame *frame = key;
    return hash_pair((uintptr_t)frame->file, frame->line);
}

static gboolean line_equal(gconstpointer left, gconstpointer right)
{
    const SourceFrame *a = left, *b = right;
    return a->file == b->file && a->line == b->line;
}

static void add_line_rows(Table *table, const FunctionCost *function)
{
    static const SourceFrame no_line;
    g_auto(Grouping) lines = grouping_new(line_hash, line_equal);
    for (guint i = 0; i < function->instructions->len; i++) {
        const InstructionCost *instruction = function->instructions->pdata[i];
        const SourceFrame *frame = instruction->frame ? instruction->frame : &no_line;
        group_add(grouping_find(&lines, frame), table->analysis, instruction);
    }
    for (guint i = 0; i < lines.groups->len; i++) {
        Row *row = add_row(table, lines.groups->pdata[i]);
        row->frame = row->hottest->frame;
        set_source(row, row->frame);
        row_mark_skid(row, table->analysis);
    }
}

static void add_loop_rows(Table *table, const FunctionCost *function)
{
    const Flow *flow = function->flow;
    if (!flow)
        return;
    g_autofree Group *groups = g_new0(Group, flow->loop_count);
    for (guint i = 0; i < function->instructions->len; i++) {
        const InstructionCost *instruction = function->instructions->pdata[i];
        for (uint32_t loop = flow_loop_of(flow, instruction->index); loop != FLOW_NONE;
             loop = flow->loops[loop].parent)
            group_add(&groups[loop], table->analysis, instruction);
    }
    for (uint32_t loop = 0; loop < flow->loop_count; loop++) {
        if (groups[loop].slice.cost.samples > 0) {
            Row *row = add_row(table, &groups[loop]);
            row->loop = loop;
            loop_describe(table->analysis, row);
        }
        slice_clear(&groups[loop].slice);
    }
}

/* By block, the sums that say for how much of its time instructions are known. */
static Cost *sum_blocks(const FunctionCost *function)
{
    const Flow *flow = function->flow;
    Cost *sums = g_new0(Cost, flow->block_count);
    for (guint i = 0; i < function->instructions->len; i++) {
        const InstructionCost *instruction = function->instructions->pdata[i];
        cost_add(&sums[flow->block_of[instruction->index]], &instruction->cost);
    }
    return sums;
}

/* A block's instructions run equally often, so all are extrapolated by the coverage of the whole.
 */
static void share_coverage(Cost *cost, const Cost *whole)
{
    if (whole->cycles <= 0)
        return;
    double coverage = whole->covered_cycles / whole->cycles;
    cost->covered_cycles = coverage * cost->cycles;
    cost->unseen_cycles = whole->unseen_cycles / whole->cycles * cost->cycles;
    cost->covered_samples = coverage * cost->samples;
    if (cost->cycles <= 0) /* row_new() has no time to extrapolate by */
        cost->instructions = cost_knows_instructions(whole) ? cost->instructions / coverage : 0;
}

static void add_instruction_rows(Table *table, const FunctionCost *function)
{
    g_autofree Cost *blocks = function->flow ? sum_blocks(function) : NULL;
    for (guint i = 0; i < function->instructions->len; i++) {
        const InstructionCost *instruction = function->instructions->pdata[i];
        /* Without the code, an entry that no sample landed on stands for a whole block. */
        if (!function->flow && instruction->cost.samples == 0)
            continue;
        Group group = {0};
        group_add(&group, table->analysis, instruction);
        if (blocks) {
            const Cost *block = &blocks[function->flow->block_of[instruction->index]];
            share_coverage(&group.slice.cost, block->cycles > 0 ? block : &function->cost);
        } else { /* its instructions are those of its surroundings, if any */
            group.slice.cost.instructions = 0;
        }
        Row *row = add_row(table, &group);
        if (!blocks && row->no_cpi == NO_CPI_NOT_COUNTED && row->cost.covered_cycles > 0)
            row->no_cpi = NO_CPI_NO_CODE;
        row->frame = instruction->frame;
        row->data = instruction_data(instruction);
        loop_describe_instruction(table->analysis, row);
        set_source(row, row->frame);
        row_set_executions(row, table->analysis);
        row_mark_skid(row, table->analysis);
        if (row->cost.recorded_runs > 0)
            row_set(row, METRIC_RECORDED_RUNS, row->cost.recorded_runs, false);
    }
}

static void add_module_rows(Table *table)
{
    const GPtrArray *functions = table->analysis->functions;
    g_auto(Grouping) modules = grouping_new(NULL, NULL);
    for (guint i = 0; i < functions->len; i++) {
        const FunctionCost *function = functions->pdata[i];
        if (function->instructions->len > 0)
            group_add_function(grouping_find(&modules, function->image->path), table->analysis,
                               function);
    }
    for (guint i = 0; i < modules.groups->len; i++) {
        Group *group = modules.groups->pdata[i];
        const InstructionCost *access = group->slice.stalling.access;
        Row *row = add_row(table, group);
        if (row->cost.samples >= LEAST_ACCESS_SAMPLES)
            row_set_stalling_access(row, table->analysis, access);
    }
}

static void add_wait_rows(Table *table)
{
    wait_rows_add(table->rows, table->analysis);
}

static void add_data_rows(Table *table)
{
    data_rows_add(table->rows, table->analysis);
}

/* Each kind of row is made either function by function, or all at once. */
static const struct {
    const char *name;
    void (*add_for_function)(Table *table, const FunctionCost *function);
    void (*add_all)(Table *table);
} row_kinds[BY_COUNT] = {
    [BY_FUNCTION] = {"function", .add_for_function = add_function_row},
    [BY_LINE] = {"line", .add_for_function = add_line_rows},
    [BY_LOOP] = {"loop", .add_for_function = add_loop_rows},
    [BY_INSTRUCTION] = {"instruction", .add_for_function = add_instruction_rows},
    [BY_MODULE] = {"module", .add_all = add_module_rows},
    [BY_THREAD] = {"thread", .add_all = slice_rows_add_threads},
    [BY_TIME] = {"time", .add_all = slice_rows_add_times},
    [BY_DATA] = {"data", .add_all = add_data_rows},
    [BY_PROCESS] = {"process", .add_all = slice_rows_add_processes},
    [BY_WAIT] = {"wait", .add_all = add_wait_rows},
};

const char *row_kind_name(RowKind by)
{
    return row_kinds[by].name;
}

RowKind row_kind_from_name(const char *name)
{
    for (RowKind by = 0; by < BY_COUNT; by++) {
        g_autofree char *plural =
            g_strconcat(row_kinds[by].name, by == BY_PROCESS ? "es" : "s", NULL);
        if (!g_ascii_strcasecmp(name, row_kinds[by].name) || !g_ascii_strcasecmp(name, plural))
            return by;
    }
    return BY_COUNT;
}

Table *table_new_empty(const Analysis *analysis, RowKind by)
{
    g_autoptr(Row) total = row_new(analysis, &analysis->total.cost);
    Table *table = g_new(Table, 1);
    *table = (Table){
        .analysis = analysis_ref(analysis),
        .by = by,
        .total = *total,
        .sorted_by = METRIC_SHARE,
        .rows = g_ptr_array_new_with_free_func((GDestroyNotify)row_free),
    };
    slice_rows_finish_total(table);
    kernel_judge(analysis, &table->total);
    return table;
}

static Table *judge(Table *table)
{
    for (guint i = 0; i < table->rows->len; i++) {
        Row *row = table->rows->pdata[i];
        if (row->owner)
            verdict_judge(table->analysis, table->by, row);
        if (!row->sparse && row->hottest && row->hottest->owner->image->kind == IMAGE_KERNEL)
            kernel_judge(table->analysis, row);
    }
    return table;
}

Table *table_new_unjudged(const Analysis *analysis, RowKind by)
{
    Table *table = table_new_empty(analysis, by);
    if (row_kinds[by].add_all)
        row_kinds[by].add_all(table);
    for (guint i = 0; row_kinds[by].add_for_function && i < analysis->functions->len; i++)
        row_kinds[by].add_for_function(table, analysis->functions->pdata[i]);
    if (by != BY_TIME)
        table_sort(table, METRIC_SHARE);
    return table;
}

Table *table_new(const Analysis *analysis, RowKind by)
{
    return judge(table_new_unjudged(analysis, by));
}

Table *table_new_for_function(const Analysis *analysis, RowKind by, const FunctionCost *function)
{
    Table *table = table_new_empty(analysis, by);
    if (row_kinds[by].add_for_function)
        row_kinds[by].add_for_function(table, function);
    table_sort(table, METRIC_SHARE);
    return judge(table);
}

void table_free(Table *table)
{
    if (!table)
        return;
    g_ptr_array_unref(table->rows);
    g_free(table->total.advice);
    analysis_unref(table->analysis);
    g_free(table);
}

static gint compare_figures(gconstpointer left, gconstpointer right, gpointer metric)
{
    double a = (*(Row *const *)left)->values[GPOINTER_TO_INT(metric)];
    double b = (*(Row *const *)right)->values[GPOINTER_TO_INT(metric)];
    if (isnan(a) || isnan(b))
        return !!isnan(a) - !!isnan(b);
    return (a < b) - (a > b);
}

static gint compare_labels(gconstpointer left, gconstpointer right, gpointer labels)
{
    return strverscmp(g_hash_table_lookup(labels, *(Row *const *)left),
                      g_hash_table_lookup(labels, *(Row *const *)right));
}

static gint compare_addresses(gconstpointer left, gconstpointer right)
{
    const Row *a = *(Row *const *)left, *b = *(Row *const *)right;
    uint64_t first = a->hottest->address, second = b->hottest->address;
    return strcmp(a->module, b->module) ?: (first > second) - (first < second);
}

void table_sort(Table *table, MetricId metric)
{
    table->sorted_by = metric;
    if (metric != METRIC_COUNT) {
        g_ptr_array_sort_with_data(table->rows, compare_figures, GINT_TO_POINTER(metric));
        return;
    }
    if (table->by == BY_INSTRUCTION) { /* hexadecimal labels do not sort as text */
        g_ptr_array_sort(table->rows, compare_addresses);
        return;
    }
    g_autoptr(GHashTable) labels = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    for (guint i = 0; i < table->rows->len; i++) {
        Row *row = table->rows->pdata[i];
        g_hash_table_insert(labels, row, label_name(row, table->by));
    }
    g_ptr_array_sort_with_data(table->rows, compare_labels, labels);
}
