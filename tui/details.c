/* Below the view: the selected row's full name, its verdict, and the figures without a column. */
#include "reports/diagnose/ideal.h"
#include "reports/table/labels.h"
#include "tui/screen.h"

#include <math.h>

#define LEAST_BODY_HEIGHT 9

static const MetricId extra_metrics[] = {
    METRIC_CPI,
    METRIC_CYCLES_PER_ITERATION,
    METRIC_BEST_CYCLES,
    METRIC_PREDICTED_SPEEDUP,
    METRIC_ITERATIONS,
    METRIC_GFLOPS,
    METRIC_GBYTES_PER_SECOND,
    METRIC_VECTOR_BITS,
    METRIC_ELEMENTS,
    METRIC_ROOFLINE_SHARE,
    METRIC_MEMORY_BOUND,
    METRIC_BACKEND_BOUND,
    METRIC_FRONTEND_BOUND,
    METRIC_BAD_SPECULATION,
    METRIC_CACHE_MPKI,
    METRIC_BRANCH_MPKI,
    METRIC_IPC,
    METRIC_SAMPLES,
    METRIC_INSTRUCTIONS,
    METRIC_CPU_SECONDS,
    METRIC_COVERAGE,
    METRIC_USER_SHARE,
    METRIC_LINE_USE,
    METRIC_WALL_USER,
    METRIC_WALL_KERNEL,
    METRIC_WALL_READY,
    METRIC_WALL_WAITING,
    METRIC_WAIT_SECONDS,
    METRIC_THREADS,
};

static void draw_title(Pen pen, const Row *row, RowKind by)
{
    const char *rule = look_glyph(pen.look, "─", "-");
    g_autofree char *name = label_name(row, by);
    Row innermost = *row; /* where it was inlined gets lines of its own */
    if (row->frame && row->frame->caller) {
        innermost.function = row->frame->function;
        innermost.frame = NULL;
    }
    g_autofree char *place = label_place(&innermost, by);
    g_autofree char *module = row->owner && by != BY_MODULE ? label_name(row, BY_MODULE) : NULL;
    pen_repeat(&pen, STYLE_FAINT, rule, 1);
    if (row->verdict)
        pen_format(&pen, verdict_style(row), " %s:", row->verdict);
    pen_text(&pen, STYLE_PLAIN, " ");
    pen_label(&pen, STYLE_STRONG, by == BY_FUNCTION && row->function ? row->function : name);
    const char *const others[] = {place, g_strcmp0(module, place) ? module : NULL};
    for (size_t i = 0; i < G_N_ELEMENTS(others); i++) {
        if (others[i] && *others[i]) {
            pen_text(&pen, STYLE_PLAIN, "  ");
            pen_label(&pen, i ? STYLE_FAINT : STYLE_PLAIN, others[i]);
        }
    }
    pen_text(&pen, STYLE_PLAIN, " ");
    pen_repeat(&pen, STYLE_FAINT, rule, G_MAXINT);
}

static char *inlining_of(const SourceFrame *frame)
{
    if (!frame || !frame->caller)
        return NULL;
    GString *chain = g_string_new("Inlined in");
    for (frame = frame->caller; frame; frame = frame->caller) {
        Row call = {.function = frame->function, .file = frame->file, .line = frame->line};
        g_autofree char *name = label_name(&call, BY_FUNCTION);
        g_autofree char *place = label_place(&call, BY_FUNCTION);
        g_string_append_printf(chain, " %s (%s)%s", name, place, frame->caller ? ", in" : ".");
    }
    return g_string_free(chain, FALSE);
}

static const char *explanation_of(const Item *item)
{
    return item->row->advice ? item->row->advice : item->remark;
}

/* NULL where no row has a CPI, of which the header speaks. */
static const char *missing_cpi_of(const Screen *screen, const Row *row)
{
    return screen->page->analysis->has_instructions ? no_cpi_reasons[row->no_cpi].sentence : NULL;
}

static int paragraph_height(const char *text, int width)
{
    g_autoptr(GPtrArray) lines = text_wrap(text ? text : "", width - 2);
    return (int)lines->len;
}

/* It never shrinks, so that the list above does not jump about as the cursor moves. */
int details_height(Screen *screen, const Area *body)
{
    const Item *item = screen_item(screen);
    int lines = 2; /* the title and the figures */
    if (item && item->row) {
        g_autofree char *inlining = inlining_of(item->row->frame);
        lines += paragraph_height(explanation_of(item), body->width) +
                 paragraph_height(inlining, body->width) +
                 paragraph_height(missing_cpi_of(screen, item->row), body->width);
    }
    screen->details_lines = MAX(screen->details_lines, lines);
    return body->height < LEAST_BODY_HEIGHT ? 0 : MIN(screen->details_lines, body->height * 2 / 5);
}

static void draw_figures(Area area, const Row *row, const Columns *shown)
{
    int line = 0;
    Pen pen = area_pen(&area, line);
    if (row->best.bottleneck != LIMIT_UNKNOWN) {
        pen_text(&pen, STYLE_ACCENT, " bottleneck ");
        pen_format(&pen, STYLE_PLAIN, "%s ", limit_name(row->best.bottleneck));
    }
    for (size_t i = 0; i < G_N_ELEMENTS(extra_metrics); i++) {
        MetricId metric = extra_metrics[i];
        if (isnan(row->values[metric]) ||
            (columns_have(shown, metric) && (metric != METRIC_CPI || shown->margins)))
            continue;
        Figure figure = row_figure(row, metric);
        if (pen_room(&pen) < 2 + text_cells(metrics[metric].title) + text_cells(figure.text))
            pen = area_pen(&area, ++line);
        pen_format(&pen, STYLE_ACCENT, " %s ", metrics[metric].title);
        pen_format(&pen, figure_style(row, metric), "%s", figure.text);
        if (metric == METRIC_CPI)
            figure_draw_margin(&pen, row);
        pen_text(&pen, STYLE_PLAIN, " ");
    }
}

void details_draw(Screen *screen, Area area)
{
    const Item *item = screen_item(screen);
    Area title = area_take_top(&area, 1);
    Pen pen = area_pen(&title, 0);
    if (!item || !item->row) {
        pen_repeat(&pen, STYLE_FAINT, look_glyph(pen.look, "─", "-"), G_MAXINT);
        return;
    }
    draw_title(pen, item->row, screen->page->by);
    g_autofree char *inlining = inlining_of(item->row->frame);
    if (explanation_of(item))
        area_write_paragraph(&area, STYLE_PLAIN, explanation_of(item));
    if (inlining)
        area_write_paragraph(&area, STYLE_PLAIN, inlining);
    if (missing_cpi_of(screen, item->row))
        area_write_paragraph(&area, STYLE_FAINT, missing_cpi_of(screen, item->row));
    draw_figures(area, item->row, &screen->layout.columns);
}
