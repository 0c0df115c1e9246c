/* The views that are a table and no more, and what other views of rows share with them. */
#include "reports/table/kernel_rows.h"
#include "reports/table/labels.h"
#include "reports/table/own_code.h"
#include "reports/table/wait_rows.h"
#include "tui/screen.h"

#define NESTING_CELLS 2
/* A smaller share is shown as 0.0%. */
#define LEAST_SHARE 0.0005
/* A type's name keeps this much beside the longest field. */
#define LEAST_TYPE_CELLS 8

const Hint table_hints[] = {
    {ACTION_OPEN, "source"},   {ACTION_ASSEMBLY, "asm"}, {ACTION_SORT_NEXT, "sort"},
    {ACTION_SEARCH, "filter"}, {ACTION_NONE, NULL},
};

static const Hint fold_hints[] = {
    {ACTION_OPEN, "source"},    {ACTION_FOLD, "fold"},     {ACTION_ASSEMBLY, "asm"},
    {ACTION_SORT_NEXT, "sort"}, {ACTION_SEARCH, "filter"}, {ACTION_NONE, NULL},
};

static const Hint zoom_hints[] = {
    {ACTION_OPEN, "zoom"},     {ACTION_UNZOOM, "unzoom"}, {ACTION_SORT_NEXT, "sort"},
    {ACTION_SEARCH, "filter"}, {ACTION_NONE, NULL},
};

GArray *page_choose_rows(Page *page, RowIndex *index)
{
    const Place *place = &page->query.place;
    page->known |= index->known;
    page->has_verdicts |= index->has_verdicts;
    return row_index_choose(
        index, (RowChoice){.sorted = place->view->sortable && place->sort != place->view->sort,
                           .sort = place->sort,
                           .reversed = place->reversed,
                           .search = place->search});
}

void page_add_rows(Page *page, RowIndex *index)
{
    g_autoptr(GArray) rows = page_choose_rows(page, index);
    guint first = page->items->len;
    g_array_set_size(page->items, first + rows->len);
    for (guint i = 0; i < rows->len; i++) {
        KeyedRow keyed = g_array_index(rows, KeyedRow, i);
        *page_item(page, first + i) = (Item){.key = keyed.key, .row = keyed.row};
    }
}

/* For items that are all the table's rows in its own order. */
static void fold_kernel_rows(Page *page, const Table *table)
{
    Row *folded;
    g_autoptr(GPtrArray) rows = kernel_rows_fold(table, &folded);
    if (!folded)
        return;
    g_ptr_array_add(page->table->rows, folded);
    g_autoptr(GArray) all = g_array_copy(page->items);
    g_array_set_size(page->items, 0);
    for (guint i = 0, next = 0; i < rows->len; i++) {
        const Row *row = rows->pdata[i];
        while (row != folded && g_array_index(all, Item, next).row != row)
            next++;
        Item sum = {.key = (uintptr_t)folded->module, .row = folded};
        page_add(page, row == folded ? sum : g_array_index(all, Item, next));
    }
}

static bool has_usual_order(const Place *place)
{
    return place->sort == METRIC_SHARE && !place->reversed && !*place->search;
}

void page_hide_slight_rows(Page *page)
{
    const Place *place = &page->query.place;
    if (!has_usual_order(place))
        return;
    guint kept = 0, count = page->items->len;
    for (guint i = 0; i < count; i++) {
        Item item = *page_item(page, i);
        if (i == 0 || !(item.row->values[METRIC_SHARE] < LEAST_SHARE) ||
            wait_makes_row_matter(page->table, item.row) ||
            (place->anchored && item.key == place->key))
            *page_item(page, kept++) = item;
    }
    if (kept == count)
        return;
    g_array_set_size(page->items, kept);
    g_autofree char *text =
        g_strdup_printf("%u more under %.2f%%, which a filter or another order shows", count - kept,
                        100 * LEAST_SHARE);
    page_add(page, (Item){.text = text, .inert = true});
}

void table_view_build(Page *page)
{
    const Place *place = &page->query.place;
    bool folds = page->query.own_code && own_code_has_kind(page->by);
    RowIndex *index = (folds ? catalog_own_code : catalog_rows)(page->catalog, page->by);
    page_add_rows(page, index);
    if (has_usual_order(place))
        fold_kernel_rows(page, index->table);
    /* An idle thread, module or moment is news, unlike code that hardly runs. */
    if (page->by == BY_FUNCTION || page->by == BY_LINE || page->by == BY_INSTRUCTION)
        page_hide_slight_rows(page);
}

/* The field tells the rows of one type apart, so it is the type that is cut short. */
static void draw_name(Pen *pen, Style style, const char *name, bool has_field)
{
    const char *field = has_field ? g_strrstr(name, ": ") : NULL;
    if (field && !pen->skip && text_cells(name) > pen_room(pen)) {
        g_autofree char *type = g_strndup(name, field - name);
        int room = MAX(pen_room(pen) - text_cells(field), LEAST_TYPE_CELLS);
        Pen part = pen_take(pen, MIN(room, text_cells(type)));
        pen_label(&part, style, type);
        name = field;
    }
    pen_label(pen, style, name);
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
    draw_name(pen, item->row->sparse ? STYLE_FAINT : item->style, name, page->by == BY_DATA);
    pen_text(pen, STYLE_PLAIN, "  ");
    pen_label(pen, item->row->sparse ? STYLE_FAINT : STYLE_ACCENT, place);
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
    .hints = fold_hints,
};

const View lines_view = {
    TABLE_VIEW(BY_LINE),
    .title = "Lines",
    .help = "Source lines; an inlined one says where it was inlined.",
    .hints = fold_hints,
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
