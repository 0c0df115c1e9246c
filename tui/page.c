#include "tui/view.h"

#include <math.h>

#define RECENT_NS (5 * NS_PER_SECOND)
#define TEXT_CHUNK_BYTES 4096

const View *const tab_views[] = {
    &functions_view, &lines_view, &loops_view,    &threads_view, &modules_view,
    &callers_view,   &flame_view, &timeline_view, &output_view,  NULL,
};

static uint64_t run_length_ns(Profile *profile)
{
    PROFILE_LOCK(profile);
    return profile->info.wall_ns;
}

static const Analysis *analyse(const Query *query)
{
    Profile *profile = query->options->profile;
    Filter filter = query->filter;
    if (query->recent) {
        uint64_t end = query->until_ns ? query->until_ns : run_length_ns(profile);
        filter.from_ns = end - MIN(end, RECENT_NS);
    }
    if (!filter.to_ns)
        filter.to_ns = query->until_ns;
    return analysis_new(profile, &filter);
}

bool query_same_scope(const Query *a, const Query *b)
{
    return a->filter.from_ns == b->filter.from_ns && a->filter.to_ns == b->filter.to_ns &&
           a->filter.tid == b->filter.tid && a->filter.module == b->filter.module &&
           a->recent == b->recent && a->zeroed == b->zeroed;
}

Page *page_new(const Query *query, const Analysis *analysis)
{
    Page *page = g_new(Page, 1);
    *page = (Page){
        .query = *query,
        .analysis = analysis ? analysis_ref(analysis) : analyse(query),
        .by = query->place.view->by,
        .items = g_array_new(FALSE, FALSE, sizeof(Item)),
        .tables = g_ptr_array_new_with_free_func((GDestroyNotify)table_free),
        .texts = g_string_chunk_new(TEXT_CHUNK_BYTES),
    };
    query->place.view->build(page);
    if (!page->table)
        page_keep_table(page, table_new_empty(page->analysis, page->by));
    return page;
}

void page_free(Page *page)
{
    if (page->state)
        page->query.place.view->release(page->state);
    g_array_unref(page->items);
    g_ptr_array_unref(page->tables);
    g_string_chunk_free(page->texts);
    analysis_unref(page->analysis);
    g_free(page);
}

void page_add(Page *page, Item item)
{
    if (item.text)
        item.text = g_string_chunk_insert(page->texts, item.text);
    for (MetricId metric = 0; item.row && metric < METRIC_COUNT; metric++)
        page->known |= (uint64_t)!isnan(item.row->values[metric]) << metric;
    g_array_append_val(page->items, item);
}

/* Rows whose figure is unknown stay last. */
static void reverse_rows(GPtrArray *rows, MetricId metric)
{
    guint end = rows->len;
    while (metric != METRIC_COUNT && end && isnan(((Row *)rows->pdata[end - 1])->values[metric]))
        end--;
    for (guint i = 0; i < end / 2; i++) {
        gpointer row = rows->pdata[i];
        rows->pdata[i] = rows->pdata[end - 1 - i];
        rows->pdata[end - 1 - i] = row;
    }
}

Table *page_keep_table(Page *page, Table *table)
{
    const Place *place = &page->query.place;
    if (place->view->sortable && place->sort != place->view->sort)
        table_sort(table, place->sort);
    if (place->reversed)
        reverse_rows(table->rows, place->sort);
    g_ptr_array_add(page->tables, table);
    if (!page->table)
        page->table = table;
    return table;
}

bool place_matches(const Place *place, const char *text)
{
    const char *capital = place->search;
    while (*capital && !g_ascii_isupper(*capital))
        capital++;
    return text && (*capital ? strstr(text, place->search) : strcasestr(text, place->search));
}

uint64_t key_mix(uint64_t key, uint64_t part)
{
    const uint64_t golden_ratio = UINT64_C(0x9e3779b97f4a7c15);
    uint64_t mixed = (key * golden_ratio ^ part) * golden_ratio;
    return mixed ^ mixed >> 32;
}
