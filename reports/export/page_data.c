#include "reports/export/page_data.h"

#include "reports/listing/listing.h"
#include "reports/table/calls.h"
#include "reports/table/flame.h"
#include "reports/table/flame_tree.h"
#include "reports/table/kernel_rows.h"
#include "reports/table/labels.h"
#include "reports/table/layout.h"
#include "reports/table/own_code.h"
#include "reports/table/wait_findings.h"

#include <math.h>

/* These keep the page of a large program small enough to send. docs/reference/exports.md states
 * them. */
#define MOST_LISTINGS 60
#define LEAST_LISTED_SHARE 0.001
#define LEAST_FLAME_SHARE 0.0002
#define MOST_LAYOUTS 60
#define MOST_FLAME_BOXES 10000

typedef struct {
    const Analysis *analysis;
    size_t top;
    GPtrArray *sources, *assemblies; /* Listing, for the same functions */
    const Table *data;
    GPtrArray *layouts; /* TypeLayout, of the heaviest types in `data` */
} Page;

static const MetricId summary_metrics[] = {METRIC_CPU_SECONDS,
                                           METRIC_USER_SHARE,
                                           METRIC_SAMPLES,
                                           METRIC_CPI,
                                           METRIC_IPC,
                                           METRIC_IPS,
                                           METRIC_RETIRING,
                                           METRIC_BAD_SPECULATION,
                                           METRIC_FRONTEND_BOUND,
                                           METRIC_BACKEND_BOUND,
                                           METRIC_MEMORY_BOUND,
                                           METRIC_COUNT};
static const MetricId call_metrics[] = {METRIC_TOTAL_SHARE,  METRIC_SHARE,   METRIC_CPI,
                                        METRIC_MEMORY_BOUND, METRIC_SAMPLES, METRIC_COUNT};
static const MetricId flame_metrics[] = {METRIC_SHARE, METRIC_SAMPLES, METRIC_CPI,
                                         METRIC_MEMORY_BOUND, METRIC_COUNT};
static const MetricId stall_metrics[] = {METRIC_RETIRING,       METRIC_BAD_SPECULATION,
                                         METRIC_FRONTEND_BOUND, METRIC_BACKEND_BOUND,
                                         METRIC_MEMORY_BOUND,   METRIC_COUNT};

/* What is unknown or empty is left out. */
static void set_text(json_t *object, const char *key, const char *text)
{
    if (text && *text)
        json_object_set_new(object, key, json_string(text));
}

static void take_text(json_t *object, const char *key, char *text)
{
    set_text(object, key, text);
    g_free(text);
}

static json_t *key_list(const MetricId *ids)
{
    json_t *list = json_array();
    for (; *ids != METRIC_COUNT; ids++)
        json_array_append_new(list, json_string(metrics[*ids].key));
    return list;
}

/* Each known figure becomes `key: [value, text]`. */
static json_t *add_figures(json_t *object, const Row *row, const MetricId *ids)
{
    for (; *ids != METRIC_COUNT; ids++) {
        if (isnan(row->values[*ids]))
            continue;
        json_object_set_new(object, metrics[*ids].key,
                            json_pack("[fs]", row->values[*ids], row_figure(row, *ids).text));
        if (*ids == METRIC_CPI)
            set_text(object, "margin", label_cpi_margin(row).text);
    }
    if (row->thin)
        json_object_set_new(object, "thin", json_true());
    return object;
}

/* A link is the index of a function's listings, and the id of the entry to go to in each. */
static void set_link(json_t *object, const Page *page, const FunctionCost *owner,
                     const SourceFrame *frame, uint64_t address)
{
    for (guint i = 0; owner && i < page->sources->len; i++) {
        const Listing *source = page->sources->pdata[i], *assembly = page->assemblies->pdata[i];
        if (source->function != owner)
            continue;
        uint32_t line = frame ? listing_find(source, frame, 0) : LISTING_NONE;
        uint32_t instruction =
            address || frame ? listing_find(assembly, frame, address) : LISTING_NONE;
        json_object_set_new(object, "link",
                            json_pack("[iii]", (int)i, (int)line, (int)instruction));
    }
}

static void set_loop(json_t *object, const char *key, const FunctionCost *owner, uint32_t loop)
{
    if (loop != FLOW_NONE)
        take_text(object, key, g_strdup_printf("%u.%u", owner->function->index, loop));
}

static bool is_listed(const Row *row, RowKind by)
{
    return by == BY_TIME || row->cost.samples > 0 || row->values[METRIC_TOTAL_SHARE] > 0 ||
           row->values[METRIC_WAIT_SECONDS] > 0;
}

/* The index of the type's layout, and that of the field's entry in it or -1. */
static void set_layout(json_t *object, const Page *page, const DataAccess *data)
{
    for (guint i = 0; data && i < page->layouts->len; i++) {
        const TypeLayout *layout = page->layouts->pdata[i];
        if (data_same_type(layout->type, data->type))
            json_object_set_new(object, "layout",
                                json_pack("[ii]", (int)i, layout_find(layout, data)));
    }
}

static json_t *row_data(const Page *page, const Row *row, RowKind by, const MetricId *columns)
{
    json_t *data = add_figures(add_figures(json_object(), row, columns), row, stall_metrics);
    take_text(data, "name", label_name(row, by));
    take_text(data, "place", label_place(row, by));
    set_text(data, "function", row->function);
    set_text(data, "verdict", row->verdict);
    set_text(data, "advice", row->advice);
    set_text(data, "no_cpi", no_cpi_reasons[row->no_cpi].sentence);
    set_text(data, "limit", row->roofline_limit);
    set_link(data, page, row->owner, listing_frame_for(row, by),
             row->hottest ? row->hottest->address : 0);
    if (by == BY_LOOP) {
        set_loop(data, "loop", row->owner, row->loop);
        set_loop(data, "outer", row->owner, row->owner->flow->loops[row->loop].parent);
    }
    if (by == BY_DATA)
        set_layout(data, page, row->data);
    if (by == BY_TIME)
        json_object_set_new(data, "seconds",
                            json_pack("[ff]", (double)row->from_ns / (double)NS_PER_SECOND,
                                      (double)row->to_ns / (double)NS_PER_SECOND));
    return data;
}

static json_t *rows_data(const Page *page, const GPtrArray *shown, RowKind by,
                         const MetricId *columns)
{
    bool is_timeline = by == BY_TIME;
    json_t *rows = json_array();
    for (guint i = 0; i < shown->len && (is_timeline || json_array_size(rows) < page->top); i++) {
        const Row *row = shown->pdata[i];
        if (is_listed(row, by))
            json_array_append_new(rows, row_data(page, row, by, columns));
    }
    return rows;
}

static json_t *table_data(const Page *page, const Table *table, const MetricId *columns)
{
    int count = 0;
    for (guint i = 0; i < table->rows->len; i++)
        count += is_listed(table->rows->pdata[i], table->by);
    json_t *data = json_pack("{so si so}", "columns", key_list(columns), "count", count, "rows",
                             rows_data(page, table->rows, table->by, columns));
    take_text(data, "empty", count ? NULL : label_no_rows(table));
    return data;
}

/* `folded` is what the page shows at first instead of `rows`, where the kernel crowds those. */
static json_t *foldable_table_data(const Page *page, const Table *table)
{
    const MetricId *columns = label_columns(table->by);
    json_t *data = table_data(page, table, columns);
    g_autoptr(Row) folded = NULL;
    g_autoptr(GPtrArray) fewer = kernel_rows_fold(table, &folded);
    if (folded)
        json_object_set_new(data, "folded", rows_data(page, fewer, table->by, columns));
    return data;
}

/* `own` is the same table with library code folded, where that makes a difference. */
static void add_own_code(json_t *data, const Page *page, const Table *plain)
{
    if (!own_code_has_kind(plain->by))
        return;
    g_autoptr(Table) own = table_new_own_code(page->analysis, plain->by);
    if (own->rows->len != plain->rows->len)
        json_object_set_new(data, "own", table_data(page, own, label_columns(own->by)));
}

static json_t *tables_data(const Page *page, const Table *first, const CallTree *tree)
{
    json_t *tables = json_object();
    for (RowKind by = 0; by < BY_COUNT; by++) {
        if (by == BY_INSTRUCTION && by != first->by)
            continue;
        bool is_first = by == first->by && by != BY_TIME && !first->own_code;
        const Table *given = is_first ? first : by == BY_DATA ? page->data : NULL;
        g_autoptr(Table) made = given ? NULL : table_new(page->analysis, by);
        json_t *data = foldable_table_data(page, given ?: made);
        add_own_code(data, page, given ?: made);
        json_object_set_new(tables, row_kind_name(by), data);
    }
    if (page->analysis->info.has_stacks) {
        g_autoptr(Table) calls = calls_table_new(tree, CALLS_ALL, NULL);
        json_t *data = table_data(page, calls, call_metrics);
        set_text(
            data, "hint",
            "The total includes all that a function calls. Inlined code has rows of its own "
            "here, so a function's share can be lower than under Functions, which includes it.");
        json_object_set_new(tables, "calls", data);
    }
    return tables;
}

static json_t *field_data(const Page *page, const LayoutEntry *before, const LayoutEntry *entry)
{
    json_t *data = json_pack("{sI sI sf}", "offset", (json_int_t)entry->offset, "size",
                             (json_int_t)entry->size, "heat", entry->share);
    take_text(data, "line", layout_line_title(before, entry));
    set_text(data, "name", entry->field ? entry->field->name : NULL);
    set_text(data, "type", entry->field ? entry->field->type : NULL);
    set_text(data, "share", layout_share_figure(entry).text);
    set_text(data, "reads", layout_use_figure(entry->read, entry->reads).text);
    set_text(data, "writes", layout_use_figure(entry->written, entry->writes).text);
    const InstructionCost *hottest = entry->hottest;
    if (hottest)
        set_link(data, page, hottest->owner, listing_frame_for(&(Row){.hottest = hottest}, BY_DATA),
                 hottest->address);
    return data;
}

static json_t *types_data(const Page *page)
{
    json_t *types = json_array();
    for (guint i = 0; i < page->layouts->len; i++) {
        const TypeLayout *layout = page->layouts->pdata[i];
        const LayoutEntry *all = (const LayoutEntry *)layout->entries->data;
        json_t *entries = json_array();
        for (guint k = 0; k < layout->entries->len; k++)
            json_array_append_new(entries, field_data(page, k ? &all[k - 1] : NULL, &all[k]));
        json_t *type = json_pack("{sf so}", "share", layout->share, "entries", entries);
        take_text(type, "title", layout_title(layout));
        json_array_append_new(types, type);
    }
    return types;
}

static json_t *entry_data(const Listing *listing, uint32_t index)
{
    const ListingEntry *entry = listing_at(listing, index);
    static const char *const kinds[] = {[ENTRY_HEADING] = "heading",
                                        [ENTRY_SOURCE] = "source",
                                        [ENTRY_INSTRUCTION] = "instruction",
                                        [ENTRY_GAP] = "gap"};
    g_autofree char *arrows = listing_arrows(listing, entry, true);
    g_autofree char *margin = listing_margin(listing, entry);
    json_t *data = json_pack("{si ss ss+}", "id", (int)index, "kind", kinds[entry->kind], "lead",
                             arrows, margin);
    set_text(data, "text", entry->text);
    set_text(data, "remark", entry->remark);
    return entry->row ? add_figures(data, entry->row, listing_columns(listing->mode)) : data;
}

static json_t *omission_data(uint32_t count)
{
    return json_pack("{ss so}", "kind", "gap", "text",
                     json_sprintf("... %u without samples", count));
}

static json_t *listing_data(const Listing *listing)
{
    json_t *entries = json_array();
    for (uint32_t i = 0; i < listing->entries->len;) {
        uint32_t first = i;
        while (i < listing->entries->len && !listing_is_essential(listing, i))
            i++;
        json_array_append_new(entries,
                              i > first ? omission_data(i - first) : entry_data(listing, i++));
    }
    return json_pack("{so so si so}", "columns", key_list(listing_columns(listing->mode)), "notes",
                     field_texts(listing->notes), "hottest", (int)listing->hottest, "rows",
                     entries);
}

static void make_listings(const Page *page)
{
    const Analysis *analysis = page->analysis;
    for (guint i = 0; i < MIN(analysis->functions->len, MOST_LISTINGS); i++) {
        const FunctionCost *function = analysis->functions->pdata[i];
        if (function->cost.cycles <= LEAST_LISTED_SHARE * analysis->total.cost.cycles)
            break;
        g_ptr_array_add(page->sources, listing_new(analysis, function, LISTING_SOURCE));
        g_ptr_array_add(page->assemblies, listing_new(analysis, function, LISTING_ASSEMBLY));
    }
}

static json_t *code_data(const Page *page)
{
    json_t *list = json_array();
    for (guint i = 0; i < page->sources->len; i++) {
        const Listing *source = page->sources->pdata[i];
        json_t *data = row_data(page, source->total, BY_FUNCTION, label_columns(BY_FUNCTION));
        if (source->mode == LISTING_SOURCE)
            json_object_set_new(data, "source", listing_data(source));
        json_object_set_new(data, "assembly", listing_data(page->assemblies->pdata[i]));
        json_array_append_new(list, data);
    }
    return list;
}

static json_t *box_data(const Page *page, const CallTree *tree, const FlameBox *box)
{
    const CallFrame *frame = box->frame;
    g_autoptr(Row) row = call_row_new(tree, frame, &box->total);
    json_int_t parent = box->parent == FLAME_NONE ? -1 : (json_int_t)box->parent;
    json_t *data = add_figures(json_pack("{sI}", "parent", parent), row, flame_metrics);
    take_text(data, "name", flame_label(box));
    take_text(data, "place", frame->image ? g_path_get_basename(frame->image->path) : NULL);
    if (frame->inlined)
        json_object_set_new(data, "inlined", json_true());
    set_link(data, page, row->owner, row->frame, 0);
    return data;
}

/* A flat list, so that no stack is too deep for a reader. */
static json_t *flame_data(const Page *page, const CallTree *whole)
{
    g_autoptr(CallTree) tree = flame_tree_new(whole);
    FlameChoice choice = {.least_share = LEAST_FLAME_SHARE, .most_boxes = MOST_FLAME_BOXES};
    g_autoptr(GArray) boxes = flame_boxes(tree, choice);
    json_t *list = json_array();
    for (guint i = 0; i < boxes->len; i++)
        json_array_append_new(list, box_data(page, tree, &g_array_index(boxes, FlameBox, i)));
    return list;
}

static void add_findings(json_t *list, const Page *page, const GArray *findings, const char *whole)
{
    for (guint i = 0; i < findings->len; i++) {
        const Finding *finding = &g_array_index(findings, Finding, i);
        json_t *data = json_pack("{ss ss ss}", "verdict", finding->verdict, "name", finding->name,
                                 "share", unit_figure(UNIT_FRACTION, finding->share).text);
        set_text(data, "advice", finding->advice);
        set_text(data, "whole", whole);
        set_link(data, page, finding->owner, finding->frame, 0);
        json_array_append_new(list, data);
    }
}

static json_t *findings_data(const Page *page)
{
    json_t *list = json_array();
    g_autoptr(GArray) waits = wait_findings_new(page->analysis);
    g_autoptr(GArray) findings = findings_new(page->analysis);
    add_findings(list, page, waits, "wall time");
    add_findings(list, page, findings, "time");
    return list;
}

static json_t *machine_data(const Machine *machine)
{
    json_t *levels = json_array();
    for (MemoryLevel level = 0; level < LEVEL_COUNT; level++)
        if (machine->gbytes_per_second[level] > 0)
            json_array_append_new(levels, json_pack("[sf]", memory_level_name(level),
                                                    machine->gbytes_per_second[level]));
    return json_pack("{sf so}", "gflops", machine->peak_gflops, "bandwidths", levels);
}

static json_t *metrics_data(void)
{
    json_t *data = json_object();
    for (const Metric *metric = metrics; metric < metrics + METRIC_COUNT; metric++)
        json_object_set_new(data, metric->key,
                            json_pack("{ss ss}", "title", metric->title, "help", metric->help));
    return data;
}

static json_t *run_data(const Table *table)
{
    const ProfileInfo *info = &table->analysis->info;
    g_autoptr(GPtrArray) facts = label_run_facts(table);
    g_ptr_array_insert(facts, 0, label_method(table->analysis));
    char *replayed = label_replayed(table, false);
    if (replayed)
        g_ptr_array_insert(facts, 1, replayed);
    char *user_time = label_user_time(table);
    if (user_time)
        g_ptr_array_insert(facts, 1, user_time);
    char *wall_time = label_wall_time(table);
    if (wall_time)
        g_ptr_array_add(facts, wall_time);
    if (info->cpu_name)
        g_ptr_array_add(facts, g_strdup(info->cpu_name));
    g_autoptr(GPtrArray) notes = label_notes(table->analysis);
    json_t *run = json_pack("{so so sb sb so}", "facts", field_texts(facts), "notes",
                            field_texts(notes), "stacks", info->has_stacks, "own_code",
                            table->own_code, "columns", key_list(summary_metrics));
    set_text(run, "command", info->command);
    set_text(run, "cache", label_cache_level(table->analysis));
    set_text(run, "by", row_kind_name(table->by));
    return add_figures(run, &table->total, summary_metrics);
}

json_t *page_data_new(const Table *table, size_t top)
{
    g_autoptr(GPtrArray) sources = g_ptr_array_new_with_free_func((GDestroyNotify)listing_free);
    g_autoptr(GPtrArray) assemblies = g_ptr_array_new_with_free_func((GDestroyNotify)listing_free);
    g_autoptr(Table) data = table_new(table->analysis, BY_DATA);
    g_autoptr(GPtrArray) layouts = type_layouts_of(data, top);
    g_ptr_array_set_size(layouts, (gint)MIN(layouts->len, MOST_LAYOUTS));
    Page page = {table->analysis, top, sources, assemblies, data, layouts};
    make_listings(&page);
    g_autoptr(CallTree) tree = call_tree_new(table->analysis);
    return json_pack("{so so so so so so so so}", "types", types_data(&page), "metrics",
                     metrics_data(), "run", run_data(table), "findings", findings_data(&page),
                     "tables", tables_data(&page, table, tree), "code", code_data(&page), "flame",
                     flame_data(&page, tree), "machine",
                     machine_data(&table->analysis->info.machine));
}
