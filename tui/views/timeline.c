/* CPU use, CPI and the split of wall time: charts above the table that they are drawn from. */
#include "tui/screen.h"

#include <math.h>

#define LABEL_CELLS 11
#define EIGHTHS 8
#define TALLEST_CHART 6
#define LEAST_HEIGHT_FOR_WALL 10
#define LEAST_CHARTED_OFF_CPU 0.05

static const Hint hints[] = {
    {ACTION_MARK, "start range"},
    {ACTION_OPEN, "zoom to it"},
    {ACTION_UNZOOM, "unzoom"},
    {ACTION_NONE, NULL},
};

static const MetricId charted[] = {METRIC_CPU_USE, METRIC_CPI};

static const char *const bar_glyphs[EIGHTHS + 1][2] = {
    {" ", " "}, {"_", "▁"}, {"_", "▂"}, {".", "▃"}, {".", "▄"},
    {":", "▅"}, {":", "▆"}, {"#", "▇"}, {"#", "█"},
};

/* From the bottom up. */
static const struct {
    MetricId metric;
    Style style;
    const char *name, *unicode, *ascii;
} wall_parts[] = {
    {METRIC_WALL_USER, STYLE_GOOD, "user", "█", "#"},
    {METRIC_WALL_KERNEL, STYLE_WARM, "kernel", "▓", "k"},
    {METRIC_WALL_READY, STYLE_HOT, "ready", "▒", "r"},
    {METRIC_WALL_WAITING, STYLE_FAINT, "waiting", "░", "."},
};

typedef struct {
    guint first, last;
} Span;

/* Buckets merge as the run grows, so a key is a time: this finds the bucket that holds it. */
static guint find(const Page *page, uint64_t time_ns)
{
    guint index = 0;
    while (index + 1 < page->items->len && page_item(page, index + 1)->key <= time_ns)
        index++;
    return index;
}

static Span selection(Screen *screen)
{
    const Place *place = screen_place(screen);
    guint other = place->marked ? find(screen->page, place->mark) : place->cursor;
    return (Span){MIN(other, place->cursor), MAX(other, place->cursor)};
}

/* The buckets that one column of a chart stands for. */
static Span span_at(const Page *page, int column, int columns)
{
    guint first = column * page->items->len / columns;
    return (Span){first, MAX((column + 1) * page->items->len / columns, first + 1) - 1};
}

static double value_of(const Page *page, Span span, MetricId metric)
{
    double sum = 0, weights = 0;
    for (guint i = span.first; i <= span.last; i++) {
        const Row *row = page_item(page, i)->row;
        double weight = metric == METRIC_CPI ? row->cost.instructions : 1;
        if (!isnan(row->values[metric])) {
            sum += weight * row->values[metric];
            weights += weight;
        }
    }
    return weights > 0 ? sum / weights : NAN;
}

static bool overlap(Span a, Span b)
{
    return a.first <= b.last && b.first <= a.last;
}

static Style column_style(Screen *screen, Span span, MetricId metric)
{
    const Filter *filter = &screen->filter;
    if (overlap(span, selection(screen)))
        return STYLE_ACCENT;
    if (page_item(screen->page, span.last)->row->to_ns <= filter->from_ns ||
        (filter->to_ns && page_item(screen->page, span.first)->row->from_ns >= filter->to_ns))
        return STYLE_FAINT;
    return metric == METRIC_CPI ? STYLE_WARM : STYLE_GOOD;
}

static void draw_chart(Screen *screen, Area area, MetricId metric)
{
    const Page *page = screen->page;
    int columns = area.width - LABEL_CELLS;
    double highest = 1;
    for (int column = 0; column < columns; column++)
        highest = fmax(highest, value_of(page, span_at(page, column, columns), metric));
    for (int line = 0; line < area.height; line++) {
        Pen pen = area_pen(&area, line);
        Pen label = pen_take(&pen, LABEL_CELLS);
        pen_format(&label, STYLE_ACCENT, " %-3s", line ? "" : metrics[metric].title);
        pen_format(&label, STYLE_FAINT, "%6s%s",
                   line ? "" : unit_figure(metrics[metric].unit, highest).text,
                   look_glyph(pen.look, line ? "│" : "┐", "|"));
        for (int column = 0; column < columns; column++) {
            Span span = span_at(page, column, columns);
            double level = fmax(value_of(page, span, metric), 0) / highest * area.height;
            long eighths = lround(ceil((level - (area.height - 1 - line)) * EIGHTHS));
            pen_text(&pen, column_style(screen, span, metric),
                     bar_glyphs[CLAMP(eighths, 0, EIGHTHS)][pen.look.unicode]);
        }
    }
}

static void draw_wall_cell(Pen *pen, const Page *page, Span span, double level)
{
    for (size_t i = 0; i < G_N_ELEMENTS(wall_parts); i++) {
        level -= fmax(value_of(page, span, wall_parts[i].metric), 0);
        if (level < 0) {
            pen_text(pen, wall_parts[i].style,
                     look_glyph(pen->look, wall_parts[i].unicode, wall_parts[i].ascii));
            return;
        }
    }
    pen_text(pen, STYLE_PLAIN, " ");
}

/* It has a line for each part, whose label is the legend. */
static void draw_wall_chart(const Page *page, Area area)
{
    int columns = area.width - LABEL_CELLS;
    for (int line = 0; line < area.height; line++) {
        Pen pen = area_pen(&area, line);
        Pen label = pen_take(&pen, LABEL_CELLS - 1);
        size_t from_bottom = (size_t)(area.height - 1 - line);
        pen_format(
            &label, wall_parts[from_bottom].style, " %s%s",
            look_glyph(pen.look, wall_parts[from_bottom].unicode, wall_parts[from_bottom].ascii),
            wall_parts[from_bottom].name);
        pen_text(&pen, STYLE_FAINT, look_glyph(pen.look, "│", "|"));
        for (int column = 0; column < columns; column++)
            draw_wall_cell(&pen, page, span_at(page, column, columns),
                           ((double)from_bottom + 0.5) / area.height);
    }
}

static bool has_wall_chart(const Page *page, Area area)
{
    const double *total = page->table->total.values;
    return area.height >= LEAST_HEIGHT_FOR_WALL &&
           total[METRIC_WALL_WAITING] + fmax(total[METRIC_WALL_READY], 0) >= LEAST_CHARTED_OFF_CPU;
}

/* Marks the selection, and says at the far end how long the run is. */
static void draw_axis(Screen *screen, Pen pen)
{
    const Page *page = screen->page;
    uint64_t end_ns = page_item(page, page->items->len - 1)->row->to_ns;
    g_autofree char *end = g_strdup_printf(" %.1f s", (double)end_ns / (double)NS_PER_SECOND);
    pen_format(&pen, STYLE_FAINT, "%*s", LABEL_CELLS, "0 s ");
    int columns = pen_room(&pen), cells = text_cells(end);
    Span chosen = selection(screen);
    bool covered = chosen.last >= span_at(page, columns - cells, columns).first;
    for (int column = 0; column < columns - (covered ? 0 : cells); column++) {
        if (overlap(span_at(page, column, columns), chosen))
            pen_text(&pen, STYLE_ACCENT, look_glyph(pen.look, "▲", "^"));
        else
            pen_text(&pen, STYLE_FAINT, look_glyph(pen.look, "─", "-"));
    }
    pen_text(&pen, STYLE_FAINT, end);
}

static void draw(Screen *screen, Area area)
{
    int wall_height = has_wall_chart(screen->page, area) ? (int)G_N_ELEMENTS(wall_parts) : 0;
    int height = MIN((area.height - wall_height) / 4, TALLEST_CHART);
    screen->layout.body.height = 0;
    if (height > 0 && area.width > 2 * LABEL_CELLS) {
        for (size_t i = 0; i < G_N_ELEMENTS(charted); i++) {
            if (screen->page->known >> charted[i] & 1)
                draw_chart(screen, area_take_top(&area, height), charted[i]);
        }
        draw_wall_chart(screen->page, area_take_top(&area, wall_height));
        Area axis = area_take_top(&area, 1);
        draw_axis(screen, area_pen(&axis, 0));
        screen->layout.body.height = area.top - screen->layout.body.top;
    }
    table_view_draw(screen, area);
}

static guint item_at(Screen *screen, int y, int x)
{
    const Area *charts = &screen->layout.body;
    if (y < charts->top || y >= charts->top + charts->height || x < LABEL_CELLS)
        return NO_ITEM;
    return span_at(screen->page, x - LABEL_CELLS, charts->width - LABEL_CELLS).first;
}

static void zoom(Screen *screen)
{
    Span span = selection(screen);
    screen->filter.from_ns = page_item(screen->page, span.first)->row->from_ns;
    screen->filter.to_ns = page_item(screen->page, span.last)->row->to_ns;
    screen->recent = false;
    screen_place(screen)->marked = false;
    screen_pick_tab(screen, 0);
}

static bool act(Screen *screen, Action action)
{
    const Item *item = screen_item(screen);
    Place *place = screen_place(screen);
    if (!item)
        return false;
    if (action == ACTION_LEFT || action == ACTION_RIGHT) {
        screen_move(screen, action == ACTION_LEFT ? -1 : 1);
    } else if (action == ACTION_MARK) {
        place->marked = !place->marked;
        place->mark = item->key;
        screen_select(screen, place->cursor);
    } else if (action == ACTION_OPEN) {
        zoom(screen);
    } else {
        return action == ACTION_SEARCH; /* which would tear holes in the charts */
    }
    return true;
}

const View timeline_view = {
    .title = "Timeline",
    .help = "CPU use, CPI and waiting over time. Space starts a range, and Enter zooms every view "
            "to it.",
    .by = BY_TIME,
    .whole_run = true,
    .hints = hints,
    .build = table_view_build,
    .draw = draw,
    .act = act,
    .find = find,
    .item_at = item_at,
};
