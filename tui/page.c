#include "reports/analyze.h"
#include "tui/view.h"

#define RECENT_NS (5 * NS_PER_SECOND)
#define TEXT_CHUNK_BYTES 4096

const View *const tab_views[] = {
    &functions_view, &lines_view,  &loops_view,    &threads_view, &modules_view,
    &callers_view,   &flame_view,  &timeline_view, &data_view,    &waits_view,
    &processes_view, &output_view, NULL,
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
           a->filter.pid == b->filter.pid && a->filter.tid == b->filter.tid &&
           a->filter.module == b->filter.module && a->recent == b->recent && a->zeroed == b->zeroed;
}

Page *page_new(const Query *query, Catalog *catalog)
{
    if (!catalog)
        catalog = catalog_new(analyse(query));
    Page *page = g_new(Page, 1);
    *page = (Page){
        .query = *query,
        .catalog = catalog,
        .analysis = catalog_analysis(catalog),
        .table = table_new_empty(catalog_analysis(catalog), query->place.view->by),
        .by = query->place.view->by,
        .items = g_array_new(FALSE, FALSE, sizeof(Item)),
        .indexes = g_ptr_array_new_with_free_func((GDestroyNotify)row_index_free),
        .texts = g_string_chunk_new(TEXT_CHUNK_BYTES),
    };
    query->place.view->build(page);
    return page;
}

void page_free(Page *page)
{
    if (page->state)
        page->query.place.view->release(page->state);
    g_array_unref(page->items);
    g_ptr_array_unref(page->indexes);
    table_free(page->table);
    g_string_chunk_free(page->texts);
    catalog_unref(page->catalog);
    g_free(page);
}

void page_add(Page *page, Item item)
{
    if (item.text)
        item.text = g_string_chunk_insert(page->texts, item.text);
    if (item.row)
        page->known |= row_known(item.row);
    g_array_append_val(page->items, item);
}
