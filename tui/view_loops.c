/* Loops, each followed by those nested in it. */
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

static void build(Page *page)
{
    const Table *table = page_keep_table(page, table_new(page->analysis, BY_LOOP));
    g_autoptr(GHashTable) children = g_hash_table_new(NULL, NULL); /* loop -> GSList of Row */
    for (guint i = table->rows->len; i-- > 0;) {
        gpointer parent = (gpointer)parent_of(table->rows->pdata[i]);
        GSList *siblings = g_hash_table_lookup(children, parent);
        g_hash_table_insert(children, parent, g_slist_prepend(siblings, table->rows->pdata[i]));
    }
    /* A parent's samples include its children's, so every row is reached. */
    for (GSList *pending = g_hash_table_lookup(children, NULL); pending;) {
        const Row *row = pending->data;
        page_add_row(page, row, *page->query.place.search ? 0 : loop_of(row)->depth);
        pending = g_slist_concat(g_hash_table_lookup(children, loop_of(row)),
                                 g_slist_delete_link(pending, pending));
    }
    if (!table->rows->len)
        page->empty = "No loop has samples, or the profile holds no code to find loops in.";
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
