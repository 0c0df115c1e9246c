/* Loops, each followed by those nested in it. */
#include "reports/table/labels.h"
#include "tui/screen.h"

/* The tables are keyed by the loops' own addresses in their flows. */
static const FlowLoop *loop_of(const Row *row)
{
    return &row->owner->flow->loops[row->loop];
}

static const FlowLoop *parent_of(const Row *row)
{
    uint32_t parent = loop_of(row)->parent;
    return parent == FLOW_NONE ? NULL : &row->owner->flow->loops[parent];
}

static void add_nested(Page *page, RowIndex *loops)
{
    g_autoptr(GArray) rows = page_choose_rows(page, loops);
    g_autoptr(GHashTable) children = g_hash_table_new(NULL, NULL); /* loop -> GSList of KeyedRow */
    for (guint i = rows->len; i-- > 0;) {
        KeyedRow *keyed = &g_array_index(rows, KeyedRow, i);
        gpointer parent = (gpointer)parent_of(keyed->row);
        GSList *siblings = g_hash_table_lookup(children, parent);
        g_hash_table_insert(children, parent, g_slist_prepend(siblings, keyed));
    }
    /* A parent's samples include its children's, so every row is reached. */
    for (GSList *pending = g_hash_table_lookup(children, NULL); pending;) {
        const KeyedRow *keyed = pending->data;
        const FlowLoop *loop = loop_of(keyed->row);
        page_add(page, (Item){.key = keyed->key, .row = keyed->row, .depth = loop->depth});
        pending = g_slist_concat(g_hash_table_lookup(children, loop),
                                 g_slist_delete_link(pending, pending));
    }
}

static void build(Page *page)
{
    RowIndex *loops = catalog_rows(page->catalog, BY_LOOP);
    if (*page->query.place.search)
        page_add_rows(page, loops);
    else
        add_nested(page, loops);
    page_hide_slight_rows(page);
    g_autofree char *sentence = loops->table->rows->len ? NULL : label_no_rows(loops->table);
    if (sentence)
        page->empty = g_string_chunk_insert(page->texts, sentence);
}

const View loops_view = {
    .title = "Loops",
    .help = "Loops in the machine code. Each includes the loops nested below it.",
    .by = BY_LOOP,
    .sort = METRIC_SHARE,
    .sortable = true,
    .hints = table_hints,
    .build = build,
    .draw = table_view_draw,
};
