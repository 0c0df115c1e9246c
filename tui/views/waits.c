/* Where threads wait, and for one such place its source and its stacks. */
#include "reports/listing/source_lines.h"
#include "reports/table/frames.h"
#include "reports/table/labels.h"
#include "reports/table/wait_rows.h"
#include "tui/screen.h"

#define CONTEXT_LINES 2U
#define MOST_STACKS 5U

static const Hint hints[] = {
    {ACTION_OPEN, "source and stacks"},
    {ACTION_SORT_NEXT, "sort"},
    {ACTION_SEARCH, "filter"},
    {ACTION_NONE, NULL},
};

static void build(Page *page)
{
    RowIndex *waits = catalog_rows(page->catalog, BY_WAIT);
    page_add_rows(page, waits);
    g_autofree char *sentence = waits->table->rows->len ? NULL : label_no_rows(waits->table);
    if (sentence)
        page->empty = g_string_chunk_insert(page->texts, sentence);
}

static bool act(Screen *screen, Action action)
{
    const Item *item = screen_item(screen);
    const Wait *wait = item ? item->row->wait : NULL;
    if (wait && action == ACTION_OPEN)
        screen_open(screen, &wait_view,
                    (Subject){.function = wait->place.function,
                              .stack = wait->stack,
                              .reason = wait->reason});
    return action == ACTION_OPEN || action == ACTION_ASSEMBLY || action == ACTION_CALLERS ||
           action == ACTION_ZOOM_MODULE;
}

static void add_source(Page *page, const char *lead, const Row *place)
{
    g_autofree char *function = label_name(place, BY_FUNCTION);
    g_autofree char *line = label_place(place, BY_FUNCTION);
    g_autofree char *heading = g_strdup_printf(" %s %s, %s", lead, function, line);
    page_add_heading(page, heading);
    g_autoptr(SourceLines) lines = source_lines_new(page->analysis);
    uint32_t count = place->line ? source_lines_count(lines, place->file) : 0;
    for (uint32_t number = MAX(place->line, CONTEXT_LINES + 1) - CONTEXT_LINES;
         number <= MIN(place->line + CONTEXT_LINES, count); number++) {
        g_autofree char *text = source_lines_text(lines, place->file, number);
        g_autofree char *numbered =
            g_strdup_printf(" %c%5u  %s", number == place->line ? '>' : ' ', number, text);
        page_add(page, (Item){.key = page->items->len,
                              .text = numbered,
                              .style = number == place->line ? STYLE_HOT : STYLE_PLAIN});
    }
}

typedef struct {
    uint32_t stack;
    double seconds;
} StackTime;

static gint compare_stacks(gconstpointer left, gconstpointer right)
{
    double a = ((const StackTime *)left)->seconds, b = ((const StackTime *)right)->seconds;
    return (a < b) - (a > b);
}

/* Longest first. */
static GArray *stacks_of(const Analysis *analysis, const Row *row)
{
    g_autofree double *seconds = g_new0(double, analysis->stacks->len);
    for (guint i = 0; i < analysis->wall.waits->len; i++) {
        const Wait *wait = &g_array_index(analysis->wall.waits, Wait, i);
        seconds[wait->stack] += wait_row_holds(row, wait) ? wait->seconds : 0;
    }
    GArray *stacks = g_array_new(FALSE, FALSE, sizeof(StackTime));
    for (uint32_t stack = STACK_CUT + 1; stack < analysis->stacks->len; stack++)
        if (seconds[stack] > 0)
            g_array_append_vals(stacks, &(StackTime){stack, seconds[stack]}, 1);
    g_array_sort(stacks, compare_stacks);
    return stacks;
}

static void add_stack(Page *page, const char *heading, uint32_t stack)
{
    page_add_heading(page, heading);
    g_autoptr(GArray) frames = frames_of_stack(page->analysis, stack);
    for (guint i = frames->len; i-- > 0;) {
        const Frame *frame = &g_array_index(frames, Frame, i);
        Row call = {frame->image ? frame->image->path : NULL, frame->name, frame->file,
                    .line = frame->line};
        g_autofree char *name = label_name(&call, BY_FUNCTION);
        g_autofree char *place = label_place(&call, BY_FUNCTION);
        g_autofree char *text = g_strconcat(name, "  ", place, NULL);
        page_add_paragraph(page, STYLE_PLAIN, NULL, text);
    }
}

static const Row *find_row(const Table *table, const Subject *subject)
{
    const GArray *waits = table->analysis->wall.waits;
    for (guint i = 0; i < table->rows->len; i++) {
        const Row *row = table->rows->pdata[i];
        if (row->wait->reason != subject->reason || row->wait->place.function != subject->function)
            continue;
        for (guint j = 0; j < waits->len; j++) {
            const Wait *wait = &g_array_index(waits, Wait, j);
            if (wait->stack == subject->stack && wait_row_holds(row, wait))
                return row;
        }
    }
    return NULL;
}

static void build_one(Page *page)
{
    const Row *row =
        find_row(catalog_rows(page->catalog, BY_WAIT)->table, &page->query.place.subject);
    page->empty = "Nothing waits there in this part of the profile.";
    if (!row)
        return;
    if (row->advice)
        page_add_paragraph(page, STYLE_NOTE, NULL, row->advice);
    if (row->module)
        add_source(page, "Waits in", row);
    const LockHolder *holder = &row->holder;
    if (holder->module) {
        add_source(page, "The lock is held in",
                   &(Row){holder->module, holder->function, holder->file, .line = holder->line});
        add_stack(page, " The holder's stack", holder->stack);
    }
    g_autoptr(GArray) stacks = stacks_of(page->analysis, row);
    for (guint i = 0; i < MIN(stacks->len, MOST_STACKS); i++) {
        const StackTime *time = &g_array_index(stacks, StackTime, i);
        g_autofree char *heading = g_strdup_printf(" Waits for %s s with this stack",
                                                   unit_figure(UNIT_RATIO, time->seconds).text);
        add_stack(page, heading, time->stack);
    }
}

const View waits_view = {
    .title = "Waits",
    .help = "Where threads wait, and for what. Enter shows the source, a lock's holder and the "
            "stacks.",
    .by = BY_WAIT,
    .sort = METRIC_SHARE,
    .sortable = true,
    .hints = hints,
    .build = build,
    .draw = table_view_draw,
    .act = act,
};

const View wait_view = {
    .title = "One wait",
    .is_text = true,
    .hints = text_hints,
    .build = build_one,
    .draw = text_view_draw,
};
