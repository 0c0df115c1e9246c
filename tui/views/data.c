/* Fields and variables by the time of their accesses, and one type's layout by cache line. */
#include "reports/table/labels.h"
#include "reports/table/layout.h"
#include "tui/screen.h"

#include <math.h>

#define HEAT_CELLS 8
#define LEAST_WIDTH_FOR_COUNTS 100

static const Hint data_hints[] = {
    {ACTION_OPEN, "layout"},   {ACTION_ASSEMBLY, "asm"}, {ACTION_SORT_NEXT, "sort"},
    {ACTION_SEARCH, "filter"}, {ACTION_NONE, NULL},
};

static const Hint layout_hints[] = {
    {ACTION_OPEN, "source"},   {ACTION_ASSEMBLY, "asm"}, {ACTION_BACK, "back"},
    {ACTION_SEARCH, "filter"}, {ACTION_NONE, NULL},
};

/* An entry's key is one more than its index, so that 0 stands for none. */
static const LayoutEntry *entry_of(const Page *page, const Item *item)
{
    const TypeLayout *layout = page->state;
    return item->inert ? NULL : &g_array_index(layout->entries, LayoutEntry, item->key - 1);
}

/* A field's name -> its row, for the fields of the page's type. */
static GHashTable *rows_by_field(Page *page)
{
    const GPtrArray *rows = catalog_rows(page->catalog, BY_DATA)->table->rows;
    GHashTable *by_field = g_hash_table_new(NULL, NULL);
    for (guint i = 0; i < rows->len; i++) {
        const Row *row = rows->pdata[i];
        const DataField *field = data_field(row->data);
        if (field && data_same_type(row->data->type, page->query.place.subject.type))
            g_hash_table_insert(by_field, (gpointer)field->name, (gpointer)row);
    }
    return by_field;
}

static void build_layout(Page *page)
{
    const Place *place = &page->query.place;
    TypeLayout *layout = page->state = type_layout_new(page->analysis, place->subject.type);
    g_autoptr(GHashTable) rows = rows_by_field(page);
    const LayoutEntry *shown = NULL;
    for (guint i = 0; i < layout->entries->len; i++) {
        const LayoutEntry *entry = &g_array_index(layout->entries, LayoutEntry, i);
        const char *name = entry->field ? entry->field->name : NULL;
        if (*place->search && !text_matches(name, place->search))
            continue;
        g_autofree char *line = layout_line_title(shown, entry);
        g_autofree char *text = layout_entry_text(entry);
        if (line)
            page_add(page, (Item){.text = line, .inert = true});
        if (entry->field && entry->field == place->subject.field)
            page->start = page->items->len;
        page_add(page, (Item){.key = i + 1,
                              .row = g_hash_table_lookup(rows, name),
                              .text = text,
                              .style = entry->read || entry->written ? STYLE_PLAIN : STYLE_FAINT});
        shown = entry;
    }
}

static void release_layout(void *state)
{
    type_layout_free(state);
}

static void draw_entry(Screen *screen, guint index, Pen *pen)
{
    const Item *item = page_item(screen->page, index);
    const LayoutEntry *entry = entry_of(screen->page, item);
    const TypeLayout *layout = screen->page->state;
    if (!entry) {
        const char *rule = look_glyph(pen->look, "─", "-");
        pen_format(pen, STYLE_ACCENT, " %s%s %s", rule, rule, item->text);
        return;
    }
    pen_text(pen, STYLE_PLAIN, " ");
    Pen heat = pen_take(pen, HEAT_CELLS);
    int cells = entry->share > 0 ? (int)ceil(HEAT_CELLS * entry->share / layout->share) : 0;
    pen_repeat(&heat, STYLE_HOT, look_glyph(pen->look, "█", "#"), cells);
    pen_repeat(&heat, STYLE_PLAIN, " ", G_MAXINT);
    pen->skip = screen_place(screen)->shift;
    pen_label(pen, item->style, item->text);
}

static void draw_layout(Screen *screen, Area area)
{
    Area top = area_take_top(&area, area.height > 3 ? 2 : 0);
    g_autofree char *title = layout_title(screen->page->state);
    Pen pen = area_pen(&top, 0);
    pen_text(&pen, STYLE_PLAIN, " ");
    pen_label(&pen, STYLE_STRONG, title);
    pen = area_pen(&top, 1);
    pen_format(&pen, STYLE_HEADING, " %-*s", HEAT_CELLS, "heat");
    list_draw_heading(screen, &pen, layout_column_titles, area.height);
    list_draw(screen, area, draw_entry);
}

static const View layout_view = {
    .title = "Layout",
    .by = BY_DATA,
    .sort = METRIC_SHARE,
    .hints = layout_hints,
    .build = build_layout,
    .draw = draw_layout,
    .release = release_layout,
};

static void build_data(Page *page)
{
    RowIndex *index = catalog_rows(page->catalog, BY_DATA);
    page_add_rows(page, index);
    page_hide_slight_rows(page);
    if (!index->table->rows->len)
        page->empty = "No load or store has samples, or the profile holds no code to find them in.";
}

/* A type with its field needs more room than a function's name. */
static const MetricId *data_columns(const Page *page)
{
    static const MetricId few[] = {METRIC_SHARE, METRIC_MEMORY_BOUND, METRIC_LINE_USE,
                                   METRIC_COUNT};
    return page->query.width < LEAST_WIDTH_FOR_COUNTS ? few : label_columns(BY_DATA);
}

/* Data without fields has no layout, and opens its source like any row. */
static bool open_layout(Screen *screen, Action action)
{
    const Item *item = screen_item(screen);
    const DataAccess *data = item ? item->row->data : NULL;
    if (action != ACTION_OPEN || !data || !data->type || !data->type->field_count)
        return false;
    screen_open(screen, &layout_view, (Subject){.type = data->type, .field = data_field(data)});
    return true;
}

const View data_view = {
    .title = "Data",
    .help = "Fields and variables, by the time of their loads and stores. Enter draws the type's "
            "layout by cache line.",
    .by = BY_DATA,
    .sort = METRIC_SHARE,
    .sortable = true,
    .hints = data_hints,
    .build = build_data,
    .draw = table_view_draw,
    .columns = data_columns,
    .act = open_layout,
};
