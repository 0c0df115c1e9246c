/* The views that are a table and no more, and what other views of rows share with them. */
#include "reports/labels.h"
#include "tui/screen.h"

#define NESTING_CELLS 2

const Hint table_hints[] = {
    {ACTION_OPEN, "source"},   {ACTION_ASSEMBLY, "asm"}, {ACTION_SORT_NEXT, "sort"},
    {ACTION_SEARCH, "filter"}, {ACTION_NONE, NULL},
};

static const Hint zoom_hints[] = {
    {ACTION_OPEN, "zoom"},     {ACTION_UNZOOM, "unzoom"}, {ACTION_SORT_NEXT, "sort"},
    {ACTION_SEARCH, "filter"}, {ACTION_NONE, NULL},
};

/* Made of what the profile owns, because that outlives the analysis. */
static uint64_t row_key(const Row *row, RowKind by)
{
    if (by == BY_TIME)
        return row->from_ns;
    if (by == BY_THREAD)
        return key_mix(key_mix(row->thread->pid, row->thread->tid), (uintptr_t)row->thread->name);
    uint64_t key = key_mix((uintptr_t)row->module, (uintptr_t)row->function);
    if (!row->hottest || !row->owner)
        return key;
    key = key_mix(key_mix(key, (uintptr_t)row->owner->function), row->loop);
    if (by == BY_LINE)
        return key_mix(key_mix(key, (uintptr_t)row->file), row->line);
    return by == BY_INSTRUCTION ? key_mix(key, row->hottest->address) : key;
}

static bool row_matches(const Page *page, const Row *row)
{
    const Place *place = &page->query.place;
    if (!*place->search)
        return true;
    g_autofree char *name = label_name(row, page->by);
    g_autofree char *where = label_place(row, page->by);
    const char *slash = row->module ? strrchr(row->module, '/') : NULL;
    return place_matches(place, name) || place_matches(place, where) ||
           place_matches(place, row->function) ||
           place_matches(place, slash ? slash + 1 : row->module);
}

void page_add_row(Page *page, const Row *row, uint32_t depth)
{
    if (row_matches(page, row))
        page_add(page, (Item){.key = row_key(row, page->by), .row = row, .depth = depth});
}

void table_view_build(Page *page)
{
    const Table *table = page_keep_table(page, table_new(page->analysis, page->by));
    for (guint i = 0; i < table->rows->len; i++)
        page_add_row(page, table->rows->pdata[i], 0);
}

static void draw_row(Screen *screen, guint index, Pen *pen)
{
    const Page *page = screen->page;
    const Item *item = page_item(page, index);
    if (!item->row) {
        pen_format(pen, STYLE_ACCENT, " %s", item->text);
        return;
    }
    columns_draw_row(&screen->layout.columns, item->row, pen);
    pen->skip = screen_place(screen)->shift;
    if (item->depth) {
        pen_repeat(pen, STYLE_PLAIN, " ", NESTING_CELLS * (int)(item->depth - 1));
        pen_text(pen, STYLE_FAINT, look_glyph(pen->look, "└ ", "` "));
    }
    g_autofree char *name = label_name(item->row, page->by);
    g_autofree char *place = label_place(item->row, page->by);
    pen_label(pen, item->row->thin ? STYLE_FAINT : item->style, name);
    pen_text(pen, STYLE_PLAIN, "  ");
    pen_label(pen, item->row->thin ? STYLE_FAINT : STYLE_ACCENT, place);
}

void table_view_draw(Screen *screen, Area area)
{
    const Page *page = screen->page;
    list_draw_titles(screen, &area, columns_for_table(page, area.width), row_kind_name(page->by));
    list_draw(screen, area, draw_row);
}

/* Zooms to the thread or module, and shows its functions. */
static bool zoom(Screen *screen, Action action)
{
    const Item *item = screen_item(screen);
    if (action != ACTION_OPEN || !item)
        return false;
    if (item->row->thread && !item->row->thread->tid) {
        screen_say(screen, STYLE_NOTE, "This row sums many threads, which cannot be told apart.");
        return true;
    }
    if (item->row->thread)
        screen->filter.tid = item->row->thread->tid;
    else
        screen->filter.module = item->row->module;
    screen_pick_tab(screen, 0);
    return true;
}

#define TABLE_VIEW(kind)                                                             \
    .by = (kind), .sort = METRIC_SHARE, .sortable = true, .build = table_view_build, \
    .draw = table_view_draw

const View functions_view = {
    TABLE_VIEW(BY_FUNCTION),
    .title = "Functions",
    .help = "Each function's own cycles, with the code that was inlined into it.",
    .hints = table_hints,
};

const View lines_view = {
    TABLE_VIEW(BY_LINE),
    .title = "Lines",
    .help = "Source lines; an inlined one says where it was inlined.",
    .hints = table_hints,
};

const View instructions_view = {
    TABLE_VIEW(BY_INSTRUCTION),
    .title = "Instructions",
    .hints = table_hints,
};

const View threads_view = {
    TABLE_VIEW(BY_THREAD),
    .title = "Threads",
    .help = "Enter zooms every view to the selected thread.",
    .hints = zoom_hints,
    .act = zoom,
};

const View modules_view = {
    TABLE_VIEW(BY_MODULE),
    .title = "Modules",
    .help = "The program, its libraries and the kernel. Enter zooms to one.",
    .hints = zoom_hints,
    .act = zoom,
};
