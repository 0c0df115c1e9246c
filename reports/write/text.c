/* The report for people: the run, its verdicts, then the table. */
#include "reports/write/text.h"

#include "reports/table/findings.h"
#include "reports/table/kernel_rows.h"
#include "reports/table/labels.h"
#include "reports/table/wait_findings.h"
#include "reports/table/wait_rows.h"
#include "reports/write/layouts.h"

#include <math.h>

#define PAGE_WIDTH 80
#define MARGIN_WIDTH 6 /* of the interval after a CPI */
#define MOST_COLUMNS 7 /* more would push the names off a page */
#define LONGEST_COMMAND 120
#define LEAST_SHARE 0.0005 /* less is printed as 0.0% */

void text_write_paragraph(FILE *out, const char *lead, const char *text)
{
    g_auto(GStrv) words = g_strsplit(text, " ", -1);
    glong indent = g_utf8_strlen(lead, -1), column = indent;
    fputs(lead, out);
    for (char **word = words; *word; word++) {
        glong width = g_utf8_strlen(*word, -1);
        if (column > indent && column + 1 + width > PAGE_WIDTH) {
            fprintf(out, "\n%*s", (int)indent, "");
            column = indent;
        }
        fprintf(out, "%s%s", column > indent ? " " : "", *word);
        column += (column > indent) + width;
    }
    fputc('\n', out);
}

/* Short strings side by side, none split between lines, and the last never alone on one. */
static void write_items(FILE *out, const GPtrArray *items)
{
    size_t column = 0;
    for (guint i = 0; i < items->len; i++) {
        const char *item = items->pdata[i];
        size_t needed = strlen(item);
        if (i + 2 == items->len)
            needed += 2 + strlen(items->pdata[i + 1]);
        bool wraps = column > 0 && column + 2 + needed > PAGE_WIDTH;
        fprintf(out, "%s%s", wraps ? "\n" : column > 0 ? "  " : "", item);
        column = (wraps || column == 0 ? 0 : column + 2) + strlen(item);
    }
    if (items->len > 0)
        fputc('\n', out);
}

void text_write_figures(FILE *out, const Row *row, const MetricId *shown)
{
    g_autoptr(GPtrArray) items = g_ptr_array_new_with_free_func(g_free);
    for (const MetricId *metric = shown; *metric != METRIC_COUNT; metric++) {
        Figure margin = *metric == METRIC_CPI ? label_cpi_margin(row) : (Figure){""};
        if (!isnan(row->values[*metric]))
            g_ptr_array_add(items,
                            g_strconcat(metrics[*metric].title, " ", row_figure(row, *metric).text,
                                        *margin.text ? " +-" : "", margin.text, NULL));
    }
    write_items(out, items);
}

static const MetricId header_metrics[] = {METRIC_SAMPLES, METRIC_CPI, METRIC_IPC, METRIC_IPS,
                                          METRIC_COUNT};
static const MetricId whole_stalls[] = {METRIC_RETIRING, METRIC_FRONTEND_BOUND,
                                        METRIC_BAD_SPECULATION, METRIC_BACKEND_BOUND, METRIC_COUNT};

static void write_stalls(FILE *out, const Row *total)
{
    const char *gap = "";
    for (const MetricId *metric = whole_stalls; *metric != METRIC_COUNT; metric++) {
        if (isnan(total->values[*metric]))
            continue;
        fprintf(out, "%s%s %s", gap, metrics[*metric].title, row_figure(total, *metric).text);
        gap = "  ";
    }
    if (!isnan(total->values[METRIC_MEMORY_BOUND])) {
        fprintf(out, "%s%s %s", isnan(total->values[METRIC_BACKEND_BOUND]) ? gap : ", of which ",
                metrics[METRIC_MEMORY_BOUND].title, row_figure(total, METRIC_MEMORY_BOUND).text);
        gap = "  ";
    }
    if (*gap)
        fputc('\n', out);
}

static void write_header(FILE *out, const Table *table)
{
    const ProfileInfo *info = &table->analysis->info;
    const char *command = info->command ? info->command : "";
    g_autofree char *start =
        g_utf8_substring(command, 0, MIN(g_utf8_strlen(command, -1), LONGEST_COMMAND));
    fputs("ipcprof", out);
    if (info->pid)
        fprintf(out, "  pid %d", info->pid);
    fprintf(out, "%s%s%s\n", *start ? "  " : "", start, strcmp(start, command) ? "..." : "");

    g_autoptr(GPtrArray) facts = label_run_facts(table);
    g_ptr_array_insert(facts, 0, label_method(table->analysis));
    write_items(out, facts);
    g_autofree char *replayed = label_replayed(table, false);
    if (replayed)
        fprintf(out, "%s\n", replayed);
    g_autofree char *user_time = label_user_time(table);
    if (user_time)
        fprintf(out, "%s\n", user_time);
    g_autofree char *wall_time = label_wall_time(table);
    if (wall_time)
        fprintf(out, "%s\n", wall_time);
    text_write_figures(out, &table->total, header_metrics);
    write_stalls(out, &table->total);
}

/* Code that was inlined or copied has the same advice in each place, which is given once. */
static void write_findings(FILE *out, const GArray *findings, const char *whole)
{
    g_autoptr(GHashTable) given = g_hash_table_new(g_str_hash, g_str_equal);
    for (guint i = 0; i < findings->len; i++) {
        char *advice = g_array_index(findings, Finding, i).advice;
        if (!g_hash_table_add(given, advice))
            continue;
        fputc('\n', out);
        for (guint j = i; j < findings->len; j++) {
            const Finding *finding = &g_array_index(findings, Finding, j);
            if (g_str_equal(finding->advice, advice))
                fprintf(out, "%s: %s, %s of the %s\n", finding->verdict, finding->name,
                        unit_figure(UNIT_FRACTION, finding->share).text, whole);
        }
        text_write_paragraph(out, "  ", advice);
    }
}

void text_write_findings(FILE *out, const Analysis *analysis)
{
    g_autoptr(GArray) waits = wait_findings_new(analysis), findings = findings_new(analysis);
    write_findings(out, waits, "wall time");
    write_findings(out, findings, "time");
}

typedef struct {
    MetricId metric;
    int width;
} Column;

/* 0 if the metric is unknown in all of these rows. */
static int column_width(const GPtrArray *rows, MetricId metric)
{
    size_t width = 0;
    for (guint i = 0; i < rows->len; i++) {
        const Row *row = rows->pdata[i];
        if (!isnan(row->values[metric]) || metric == METRIC_SHARE)
            width = MAX(width,
                        MAX(strlen(metrics[metric].title), strlen(row_figure(row, metric).text)));
    }
    return (int)width;
}

static gint compare_columns(gconstpointer left, gconstpointer right)
{
    double a = metric_position(((const Column *)left)->metric);
    double b = metric_position(((const Column *)right)->metric);
    return (a > b) - (a < b);
}

static GArray *choose_columns(const Table *table, const GPtrArray *rows)
{
    GArray *columns = g_array_new(FALSE, FALSE, sizeof(Column));
    bool has_sorted = table->sorted_by == METRIC_COUNT;
    for (const MetricId *id = label_columns(table->by); *id != METRIC_COUNT; id++) {
        Column column = {*id, column_width(rows, *id)};
        if (column.width == 0 || columns->len >= MOST_COLUMNS + 2 * (table->by == BY_LOOP))
            continue;
        g_array_append_val(columns, column);
        has_sorted |= *id == table->sorted_by;
    }
    Column sorted = {table->sorted_by, has_sorted ? 0 : column_width(rows, table->sorted_by)};
    if (sorted.width > 0)
        g_array_append_val(columns, sorted);
    g_array_sort(columns, compare_columns);
    return columns;
}

/* With the gap after it; 0 if no row has one. */
static int verdict_width(const GPtrArray *rows)
{
    size_t width = 0;
    for (guint i = 0; i < rows->len; i++) {
        const Row *row = rows->pdata[i];
        if (row->verdict)
            width = MAX(width, MAX(strlen(row->verdict), strlen("verdict")) + 2);
    }
    return (int)width;
}

static void write_heading(FILE *out, const Table *table, const GArray *columns, int verdicts)
{
    for (guint i = 0; i < columns->len; i++) {
        Column column = g_array_index(columns, Column, i);
        fprintf(out, "%*s%*s  ", column.width, metrics[column.metric].title,
                column.metric == METRIC_CPI ? MARGIN_WIDTH : 0, "");
    }
    fprintf(out, "%-*s%s\n", verdicts, verdicts ? "verdict" : "", row_kind_name(table->by));
}

static bool has_column(const GArray *columns, MetricId metric)
{
    for (guint i = 0; i < columns->len; i++) {
        if (g_array_index(columns, Column, i).metric == metric)
            return true;
    }
    return false;
}

static void write_row(FILE *out, const Row *row, RowKind by, const GArray *columns, int verdicts)
{
    for (guint i = 0; i < columns->len; i++) {
        Column column = g_array_index(columns, Column, i);
        fprintf(out, "%*s", column.width, row_figure(row, column.metric).text);
        Figure margin = label_cpi_margin(row);
        if (column.metric == METRIC_CPI)
            fprintf(out, " %2s%-*s", *margin.text ? "+-" : "", MARGIN_WIDTH - 3, margin.text);
        fputs("  ", out);
    }
    fprintf(out, "%-*s", verdicts, row->verdict ? row->verdict : "");
    g_autofree char *name = label_name(row, by);
    g_autofree char *place = label_place(row, by);
    int depth = by == BY_LOOP ? (int)row->owner->flow->loops[row->loop].depth : 0;
    fprintf(out, "%*s%s%s%s", MIN(depth, MOST_COLUMNS), "", name, *place ? "  " : "", place);
    const char *reason = no_cpi_reasons[row->no_cpi].brief;
    if (reason && has_column(columns, METRIC_CPI))
        fprintf(out, "  (%s)", reason);
    fputc('\n', out);
}

static void write_legend(FILE *out, const Table *table, const GPtrArray *rows,
                         const GArray *columns)
{
    size_t count = 0;
    bool has_kernel = false;
    for (guint i = 0; i < rows->len; i++) {
        const Row *row = rows->pdata[i];
        count += !row->folded;
        has_kernel |= row->no_cpi == NO_CPI_KERNEL;
    }
    g_autoptr(GString) legend = g_string_new(NULL);
    if (count < table->rows->len)
        g_string_append_printf(legend, "%zu more rows: --top 0 shows all. ",
                               table->rows->len - count);
    g_string_append(legend, "~ marks an estimate, - the unknown");
    for (guint i = 0; i < columns->len; i++) {
        MetricId metric = g_array_index(columns, Column, i).metric;
        const char *level = label_cache_level(table->analysis);
        if (metric == METRIC_CPI)
            g_string_append(legend, ", +- the 95% interval (x3: a factor of 3)");
        if (metric == METRIC_MEMORY_BOUND && i > 0 &&
            g_array_index(columns, Column, i - 1).metric == METRIC_BACKEND_BOUND)
            g_string_append(legend, "; mem is a part of back");
        if (metric == METRIC_LINE_USE)
            g_string_append(legend, "; used is the part of the fetched bytes that the code uses");
        if (metric == METRIC_CACHE_MPKI && level)
            g_string_append_printf(legend, "; %s counts %s misses", metrics[metric].title, level);
    }
    if (table->by == BY_WAIT)
        g_string_append(legend, "; share is of the wall time that is not idle");
    g_string_append(legend, has_kernel ? ". Kernel code has no CPI without counters." : ".");
    text_write_paragraph(out, "", legend->str);
}

static bool is_visible(const Table *table, const Row *row)
{
    MetricId share = table->sorted_by == METRIC_TOTAL_SHARE ? METRIC_TOTAL_SHARE : METRIC_SHARE;
    return row->values[share] >= LEAST_SHARE || wait_makes_row_matter(table, row);
}

/*
 * Unless the user has asked for a long table, the kernel's lesser rows are folded, and rows of 0.0%
 * are left out if there are others.
 */
static GPtrArray *choose_rows(const Table *table, size_t top, Row **folded)
{
    GPtrArray *rows = g_ptr_array_new();
    bool is_short = top <= TEXT_DEFAULT_ROWS && table->by != BY_TIME;
    g_autoptr(GPtrArray) fewer = is_short ? kernel_rows_fold(table, folded) : NULL;
    for (guint i = 0; fewer && i < fewer->len && rows->len < top; i++) {
        if (is_visible(table, fewer->pdata[i]))
            g_ptr_array_add(rows, fewer->pdata[i]);
    }
    size_t plain_count = rows->len > 0 ? 0 : MIN(table->rows->len, top);
    for (size_t i = 0; i < plain_count; i++)
        g_ptr_array_add(rows, table->rows->pdata[i]);
    return rows;
}

static void write_table(FILE *out, const Table *table, size_t top)
{
    g_autoptr(Row) folded = NULL;
    g_autoptr(GPtrArray) rows = choose_rows(table, top, &folded);
    if (rows->len == 0) {
        g_autofree char *sentence = label_no_rows(table);
        fprintf(out, "%s\n", sentence);
        return;
    }
    g_autoptr(GArray) columns = choose_columns(table, rows);
    int verdicts = verdict_width(rows);
    write_heading(out, table, columns, verdicts);
    for (guint i = 0; i < rows->len; i++)
        write_row(out, rows->pdata[i], table->by, columns, verdicts);
    if (table->by == BY_DATA)
        layouts_write_text(out, table);
    fputc('\n', out);
    write_legend(out, table, rows, columns);
}

void write_text(FILE *out, const Table *table, size_t top)
{
    write_header(out, table);
    text_write_findings(out, table->analysis);
    fputc('\n', out);
    write_table(out, table, top);
    g_autoptr(GPtrArray) notes = label_notes(table->analysis);
    for (guint i = 0; i < notes->len; i++)
        text_write_paragraph(out, "note: ", notes->pdata[i]);
}
