#include "tui/columns.h"

#include "reports/table/labels.h"

#include <math.h>

#define BAR_CELLS 10
#define MARGIN_CELLS 5 /* " ±.01" */
#define LEAST_WIDTH_FOR_MARGINS 30
#define NAME_GAP 2
#define VERDICT_CELLS 18 /* "  memory-bandwidth" */
/* The bar comes after this many metrics in importance. */
#define BAR_RANK 3
#define USUAL_WIDTH 80
#define USUAL_NAME_WIDTH 26

const StallPart stall_parts[] = {
    {METRIC_RETIRING, STYLE_RETIRING, "█", "#"},
    {METRIC_FRONTEND_BOUND, STYLE_FRONTEND, "░", "<"},
    {METRIC_BAD_SPECULATION, STYLE_SPECULATION, "▚", "!"},
    {METRIC_BACKEND_BOUND, STYLE_BACKEND, "▒", "="},
    {METRIC_MEMORY_BOUND, STYLE_MEMORY, "▓", "m"},
    {.metric = METRIC_COUNT},
};

/* From where a figure is worth a look, and from where it is alarming. */
static const struct {
    double warm, hot;
} alarms[METRIC_COUNT] = {
    [METRIC_SHARE] = {0.05, 0.2},           [METRIC_CPI] = {1, 2},
    [METRIC_BAD_SPECULATION] = {0.15, 0.3}, [METRIC_FRONTEND_BOUND] = {0.25, 0.5},
    [METRIC_MEMORY_BOUND] = {0.25, 0.5},    [METRIC_CACHE_MPKI] = {2, 10},
    [METRIC_BRANCH_MPKI] = {5, 20},         [METRIC_CYCLES_PER_EXECUTION] = {4, 20},
};

Style figure_style(const Row *row, MetricId metric)
{
    double value = row->values[metric];
    bool rests_on_cpi = metric == METRIC_CPI || metric == METRIC_IPC ||
                        metric == METRIC_CYCLES_PER_EXECUTION ||
                        metric == METRIC_CYCLES_PER_ITERATION;
    if ((rests_on_cpi ? row->thin : row->sparse) || isnan(value))
        return STYLE_FAINT;
    if (alarms[metric].warm == 0 || value < alarms[metric].warm)
        return STYLE_PLAIN;
    return value < alarms[metric].hot ? STYLE_WARM : STYLE_HOT;
}

Style verdict_style(const Row *row)
{
    /* Not the colour of good news: a busy core may be doing needless work. */
    return g_str_equal(row->verdict, "efficient") ? STYLE_ACCENT : STYLE_HOT;
}

/* With the space before it, and room for the sort mark. */
static int figure_width(MetricId metric)
{
    if (metric == COLUMN_STALL_BAR)
        return 1 + BAR_CELLS;
    bool is_short =
        metrics[metric].unit == UNIT_FRACTION || metric == METRIC_CPI || metric == METRIC_IPC;
    bool is_share = metric == METRIC_SHARE || metric == METRIC_TOTAL_SHARE;
    return 1 + MAX(is_short && !is_share ? 5 : 6, (int)strlen(metrics[metric].title));
}

static int column_width(const Columns *columns, MetricId metric)
{
    return figure_width(metric) + (metric == METRIC_CPI && columns->margins ? MARGIN_CELLS : 0);
}

bool columns_have(const Columns *columns, MetricId metric)
{
    for (size_t i = 0; i < columns->count; i++) {
        if (columns->metrics[i] == metric)
            return true;
    }
    return false;
}

/* Columns stand in the order of MetricId, but for these. */
static double position_of(MetricId metric)
{
    if (metric == COLUMN_STALL_BAR)
        return METRIC_RETIRING - 0.5;
    if (metric == METRIC_TOTAL_SHARE)
        return METRIC_SHARE - 0.5;
    if (metric == METRIC_CYCLES_PER_EXECUTION)
        return METRIC_CPI + 0.25;
    if (metric == METRIC_EXECUTIONS)
        return METRIC_CPI + 0.5;
    return metric == METRIC_SAMPLES ? METRIC_COUNT : metric_position(metric);
}

static void offer(Columns *columns, MetricId metric, int *room)
{
    if (columns_have(columns, metric))
        return;
    *room -= column_width(columns, metric);
    if (*room < 0 && columns->count > 0)
        return;
    size_t at = columns->count++;
    for (; at > 0 && position_of(columns->metrics[at - 1]) > position_of(metric); at--)
        columns->metrics[at] = columns->metrics[at - 1];
    columns->metrics[at] = metric;
}

/* A column of dashes is only worth its room while its figures may yet come. */
static bool is_worthwhile(const Page *page, MetricId metric)
{
    bool may_come = page->query.options->recording && profile_has(&page->analysis->info, HAS_CPI);
    return page->known >> metric & 1 || metric == METRIC_SHARE || metric == METRIC_CPI ||
           (may_come && metric != METRIC_ROOFLINE_SHARE && metric != METRIC_THREADS &&
            !metric_is_detail(metric));
}

static bool lists(const MetricId *list, MetricId metric)
{
    while (*list != METRIC_COUNT && *list != metric)
        list++;
    return *list == metric;
}

Columns columns_choose(const Page *page, int width)
{
    const Place *place = &page->query.place;
    const MetricId *wanted =
        place->view->columns ? place->view->columns(page) : label_columns(page->by);
    bool has_bar = lists(wanted, METRIC_BACKEND_BOUND) && is_worthwhile(page, METRIC_BACKEND_BOUND);
    Columns columns = {.margins =
                           width >= LEAST_WIDTH_FOR_MARGINS && is_worthwhile(page, METRIC_CPI_LOW)};
    int room = width - NAME_GAP;
    offer(&columns, wanted[0], &room);
    if (place->view->sortable && place->sort != METRIC_COUNT)
        offer(&columns, place->sort, &room);
    for (size_t rank = 0; wanted[rank] != METRIC_COUNT; rank++) {
        if (rank == BAR_RANK && has_bar)
            offer(&columns, COLUMN_STALL_BAR, &room);
        if (is_worthwhile(page, wanted[rank]))
            offer(&columns, wanted[rank], &room);
    }
    return columns;
}

Columns columns_for_table(const Page *page, int width)
{
    bool verdicts = page->has_verdicts && width >= USUAL_WIDTH;
    int names = USUAL_NAME_WIDTH + (width - USUAL_WIDTH) * 3 / 5;
    /* On a wide screen, names have room to spare. */
    int kept =
        MAX(names, verdicts ? USUAL_NAME_WIDTH + VERDICT_CELLS + (width - USUAL_WIDTH) * 2 / 5 : 0);
    Columns columns = columns_choose(page, width - kept + NAME_GAP);
    columns.verdicts = verdicts;
    return columns;
}

MetricId columns_metric_at(const Columns *columns, int x)
{
    for (size_t i = 0; i < columns->count; i++) {
        x -= column_width(columns, columns->metrics[i]);
        if (x < 0)
            return columns->metrics[i] == COLUMN_STALL_BAR ? METRIC_BACKEND_BOUND
                                                           : columns->metrics[i];
    }
    return METRIC_COUNT;
}

char *column_title(const Place *place, Look look, MetricId metric, const char *title)
{
    bool ascending = place->reversed != (metric == METRIC_COUNT);
    const char *mark = ascending ? look_glyph(look, "▴", "^") : look_glyph(look, "▾", "v");
    return g_strconcat(place->view->sortable && place->sort == metric ? mark : "", title, NULL);
}

static void draw_right(Pen *pen, Style fill, Style style, const char *text, int width)
{
    pen_repeat(pen, fill, " ", width - text_cells(text));
    pen_text(pen, style, text);
}

void columns_draw_titles(const Columns *columns, const Place *place, Pen *pen)
{
    for (size_t i = 0; i < columns->count; i++) {
        MetricId metric = columns->metrics[i];
        Pen cell = pen_take(pen, column_width(columns, metric));
        if (metric == COLUMN_STALL_BAR) {
            pen_text(&cell, STYLE_HEADING, " stalls");
        } else {
            g_autofree char *title = column_title(place, pen->look, metric, metrics[metric].title);
            draw_right(&cell, STYLE_HEADING, STYLE_HEADING, title, figure_width(metric));
        }
        pen_repeat(&cell, STYLE_HEADING, " ", G_MAXINT);
    }
    if (columns->verdicts)
        pen_format(pen, STYLE_HEADING, "%-*s", VERDICT_CELLS, "  verdict");
    pen_repeat(pen, STYLE_HEADING, " ", NAME_GAP);
}

static double stall_part_share(const Row *row, MetricId metric)
{
    double share = row->values[metric];
    if (metric == METRIC_BACKEND_BOUND && !isnan(row->values[METRIC_MEMORY_BOUND]))
        share -= row->values[METRIC_MEMORY_BOUND];
    return fmax(share, 0);
}

static void draw_stall_bar(Pen *pen, const Row *row)
{
    pen_text(pen, STYLE_PLAIN, " ");
    pen->selected = false; /* the colours are the point */
    double sum = 0;
    int drawn = 0;
    for (const StallPart *part = stall_parts; part->metric != METRIC_COUNT; part++) {
        sum += stall_part_share(row, part->metric);
        int cells = (int)lround(sum * BAR_CELLS) - drawn;
        pen_repeat(pen, row->sparse ? STYLE_FAINT : part->style,
                   look_glyph(pen->look, part->unicode, part->ascii), cells);
        drawn += cells;
    }
    pen_repeat(pen, STYLE_FAINT, look_glyph(pen->look, "·", "."), G_MAXINT);
}

void figure_draw_margin(Pen *pen, const Row *row)
{
    Figure margin = label_cpi_margin(row);
    if (*margin.text)
        pen_format(pen, STYLE_FAINT, "%s%s", look_glyph(pen->look, " ±", "+-"), margin.text);
}

static void draw_figure(Pen *cell, const Row *row, MetricId metric)
{
    draw_right(cell, STYLE_PLAIN, figure_style(row, metric), row_figure(row, metric).text,
               figure_width(metric));
    if (metric == METRIC_CPI)
        figure_draw_margin(cell, row);
}

void columns_draw_row(const Columns *columns, const Row *row, Pen *pen)
{
    for (size_t i = 0; i < columns->count; i++) {
        MetricId metric = columns->metrics[i];
        Pen cell = pen_take(pen, column_width(columns, metric));
        if (row && metric == COLUMN_STALL_BAR)
            draw_stall_bar(&cell, row);
        else if (row)
            draw_figure(&cell, row, metric);
        pen_repeat(&cell, STYLE_PLAIN, " ", G_MAXINT);
    }
    if (columns->verdicts) {
        const char *verdict = row ? row->verdict : NULL;
        pen_format(pen, verdict ? verdict_style(row) : STYLE_PLAIN, "  %-*s",
                   VERDICT_CELLS - NAME_GAP, verdict ? verdict : "");
    }
    pen_repeat(pen, STYLE_PLAIN, " ", NAME_GAP);
}
