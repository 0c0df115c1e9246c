/* The top of the screen: what is profiled and how, its figures as a whole, and what to know. */
#include "reports/table/labels.h"
#include "reports/verdict/kernel.h"
#include "tui/screen.h"

#include <math.h>

#define GAP "  "
/* Enough for a pid and a short command. */
#define LEAST_TARGET_CELLS 20
#define NOTABLE_OFF_CPU_SHARE 0.2

/* Leaves out what does not fit whole. */
static bool begin_piece(Pen *pen, int cells)
{
    const char *gap = pen->x ? GAP : " ";
    if ((int)strlen(gap) + cells > pen_room(pen))
        return false;
    pen_text(pen, STYLE_PLAIN, gap);
    return true;
}

static void draw_piece(Pen *pen, Style style, const char *text)
{
    if (begin_piece(pen, text_cells(text)))
        pen_text(pen, style, text);
}

static const char *thread_name(const Analysis *analysis, pid_t tid)
{
    for (guint i = 0; i < analysis->threads->len; i++) {
        const Thread *thread = &g_array_index(analysis->threads, Thread, i);
        if (thread->tid == tid && thread->name)
            return thread->name;
    }
    return "?";
}

/* Whatever makes the figures be of less than the whole run as it stands. */
static GPtrArray *badges_of(Screen *screen)
{
    const Filter *filter = &screen->filter;
    const Place *place = screen_place(screen);
    GPtrArray *badges = g_ptr_array_new_with_free_func(g_free);
    if (!refresh_is_current(screen))
        g_ptr_array_add(badges, g_strdup(" working "));
    if (screen->paused)
        g_ptr_array_add(badges, g_strdup(" PAUSED "));
    if (screen->recent)
        g_ptr_array_add(badges, g_strdup(" last seconds "));
    if (filter->from_ns || filter->to_ns) {
        uint64_t end = filter->to_ns ? filter->to_ns : screen->page->analysis->to_ns;
        g_autofree char *range =
            label_name(&(Row){.from_ns = filter->from_ns, .to_ns = end}, BY_TIME);
        g_ptr_array_add(badges, g_strdup_printf(" time %s ", range));
    }
    if (filter->pid)
        g_ptr_array_add(badges, g_strdup_printf(" process %s (%d) ",
                                                thread_name(screen->page->analysis, filter->pid),
                                                filter->pid));
    if (filter->tid)
        g_ptr_array_add(badges, g_strdup_printf(" thread %s (%d) ",
                                                thread_name(screen->page->analysis, filter->tid),
                                                filter->tid));
    if (filter->module) {
        g_autofree char *module = label_name(&(Row){.module = filter->module}, BY_MODULE);
        g_ptr_array_add(badges, g_strdup_printf(" module %s ", module));
    }
    if (screen->own_code && (place->view == &functions_view || place->view == &lines_view))
        g_ptr_array_add(badges, g_strdup(" folded "));
    if (*place->search)
        g_ptr_array_add(badges, g_strdup_printf(" /%s ", place->search));
    return badges;
}

/* With what replay's figures rest on, if that fits in `room`. */
static char *method_of(const Table *table, int room)
{
    g_autofree char *method = label_method(table->analysis);
    g_autofree char *replayed = label_replayed(table, true);
    if (!replayed)
        return g_steal_pointer(&method);
    const char *name = method_name(table->analysis->info.method);
    g_autofree char *full = g_strdup_printf("%s (%s)%s", name, replayed, method + strlen(name));
    return text_cells(full) <= room ? g_steal_pointer(&full) : g_steal_pointer(&method);
}

static void draw_title(Screen *screen, Pen pen)
{
    const ProfileInfo *info = &screen->page->analysis->info;
    g_autoptr(GPtrArray) badges = badges_of(screen);
    int reserved = (int)strlen(GAP);
    for (guint i = 0; i < badges->len; i++)
        reserved += (int)strlen(GAP) + text_cells(badges->pdata[i]);

    pen_text(&pen, STYLE_STRONG, " ipcprof");
    g_autofree char *method =
        method_of(screen->page->table, pen_room(&pen) - reserved - LEAST_TARGET_CELLS);
    reserved += text_cells(method);
    g_autofree char *pid = info->pid ? g_strdup_printf("pid %d ", info->pid) : g_strdup("");
    g_autofree char *target = g_strconcat(pid, info->command, NULL);
    pen_text(&pen, STYLE_PLAIN, *target ? GAP : "");
    Pen command = pen_take(&pen, MIN(text_cells(target), pen_room(&pen) - reserved));
    pen_label(&command, STYLE_PLAIN, target);
    if (reserved <= pen_room(&pen))
        draw_piece(&pen, STYLE_ACCENT, method);
    for (guint i = 0; i < badges->len; i++) {
        pen_text(&pen, STYLE_PLAIN, GAP);
        pen_label(&pen, STYLE_BADGE, badges->pdata[i]);
    }
}

static void draw_facts(Screen *screen, Pen pen)
{
    g_autoptr(GPtrArray) facts = label_run_facts(screen->page->table);
    for (guint i = 0; i < facts->len; i++)
        draw_piece(&pen, STYLE_PLAIN, facts->pdata[i]);
}

/* `part` adds the stall bar's glyph, so that the summary is its legend too. */
static void draw_total(Pen *pen, const Row *total, MetricId metric, const StallPart *part)
{
    if (isnan(total->values[metric]))
        return;
    const char *glyph = part ? look_glyph(pen->look, part->unicode, part->ascii) : "";
    g_autofree char *title = g_strdup_printf("%s ", metrics[metric].title);
    Figure figure = row_figure(total, metric);
    if (!begin_piece(pen, text_cells(glyph) + text_cells(title) + text_cells(figure.text)))
        return;
    pen_text(pen, part ? part->style : STYLE_PLAIN, glyph);
    pen_text(pen, STYLE_ACCENT, title);
    pen_text(pen, STYLE_STRONG, figure.text);
}

static void draw_summary(Screen *screen, Pen pen)
{
    const Row *total = &screen->page->table->total;
    if (label_cpi_is_of_user_code(screen->page->analysis))
        pen_text(&pen, STYLE_ACCENT, " user");
    pen_text(&pen, STYLE_ACCENT, " CPI ");
    pen_text(&pen, STYLE_STRONG, row_figure(total, METRIC_CPI).text);
    figure_draw_margin(&pen, total);
    for (const StallPart *part = stall_parts; part->metric != METRIC_COUNT; part++) {
        /* The bar draws memory apart from the rest of the backend, and the legend adds up alike. */
        bool is_split =
            part->metric == METRIC_BACKEND_BOUND && !isnan(total->values[METRIC_CORE_BOUND]);
        draw_total(&pen, total, is_split ? METRIC_CORE_BOUND : part->metric, part);
    }
    const MetricId others[] = {METRIC_IPC, METRIC_CPU_USE, METRIC_USER_SHARE, METRIC_IPS,
                               METRIC_SAMPLES};
    for (size_t i = 0; i < G_N_ELEMENTS(others); i++)
        draw_total(&pen, total, others[i], NULL);
}

static void draw_wall_time(Screen *screen, Pen pen)
{
    const Row *total = &screen->page->table->total;
    g_autofree char *split = label_wall_time(screen->page->table);
    double off_cpu = total->values[METRIC_WALL_WAITING] + fmax(total->values[METRIC_WALL_READY], 0);
    draw_piece(&pen, off_cpu >= NOTABLE_OFF_CPU_SHARE ? STYLE_WARM : STYLE_PLAIN,
               split ? split : "");
    if (off_cpu >= NOTABLE_OFF_CPU_SHARE)
        draw_piece(&pen, STYLE_FAINT, "(W: where)");
}

/* From the start, so that the rows do not move down when the first figures come. */
static bool has_wall_time(const Screen *screen)
{
    const Analysis *analysis = screen->page ? screen->page->analysis : NULL;
    return analysis && (analysis->info.watched || analysis->wall.known);
}

static void draw_kernel(Screen *screen, Pen pen)
{
    const Analysis *analysis = screen->page->analysis;
    g_autofree char *calls = kernel_calls_summary(analysis);
    pen_format(&pen, STYLE_HOT, " kernel %s", analysis->info.user_only ? "~" : "");
    pen_text(&pen, STYLE_HOT, unit_figure(UNIT_FRACTION, analysis->kernel.share).text);
    pen_text(&pen, STYLE_PLAIN, calls ? ": " : " of the CPU time (i: more)");
    pen_label(&pen, STYLE_PLAIN, calls ? calls : "");
}

static bool has_kernel_verdict(const Screen *screen)
{
    return screen->page && kernel_dominates(screen->page->analysis);
}

static void draw_note(Screen *screen, Pen pen)
{
    g_autoptr(GPtrArray) notes = label_notes(screen->page->analysis);
    g_autoptr(GPtrArray) warnings = label_warnings(screen->page->analysis);
    if (!notes->len)
        return;
    pen_text(&pen, STYLE_PLAIN, " ");
    bool whole = notes->len == 1 && text_cells(notes->pdata[0]) <= pen_room(&pen);
    const char *more = whole ? "" : " (i: more)";
    int cells = MIN(text_cells(notes->pdata[0]), pen_room(&pen) - text_cells(more));
    Pen first = pen_take(&pen, cells);
    pen_label(&first, warnings->len ? STYLE_NOTE : STYLE_FAINT, notes->pdata[0]);
    pen_text(&pen, STYLE_FAINT, more);
}

/* From top to bottom, each with the least height of the screen at which it shows. */
static const struct {
    void (*draw)(Screen *screen, Pen pen);
    int least_height;
    bool (*applies)(const Screen *screen); /* NULL for always */
} header_lines[] = {
    {draw_title, 5, NULL},
    {draw_facts, 14, NULL},
    {draw_summary, 9, NULL},
    {draw_wall_time, 17, has_wall_time},
    {draw_kernel, 15, has_kernel_verdict},
    {draw_note, 16, NULL},
};

void header_draw(Screen *screen, Area *area)
{
    int height = area->height;
    for (size_t i = 0; i < G_N_ELEMENTS(header_lines); i++) {
        if (height < header_lines[i].least_height ||
            (header_lines[i].applies && !header_lines[i].applies(screen)))
            continue;
        Area line = area_take_top(area, 1);
        if (screen->page)
            header_lines[i].draw(screen, area_pen(&line, 0));
    }
}
