#include "profiler/perfdata/order.h"

#include <glib.h>

typedef struct {
    uint64_t time;
    uint8_t *record;
    uint32_t size, tag;
} Entry;

/* What an entry costs beyond its record's bytes: itself, its copy while sorting, and malloc's. */
#define ENTRY_OVERHEAD (3 * sizeof(Entry))

struct RecordOrder {
    GArray *entries;
    size_t bytes;
    uint64_t latest, latest_of_last_round;
    OrderedFn deliver;
    void *context;
};

static Entry *entry_at(const RecordOrder *order, guint index)
{
    return &g_array_index(order->entries, Entry, index);
}

RecordOrder *order_new(OrderedFn deliver, void *context)
{
    RecordOrder *order = g_new(RecordOrder, 1);
    *order = (RecordOrder){
        .entries = g_array_new(FALSE, FALSE, sizeof(Entry)),
        .deliver = deliver,
        .context = context,
    };
    return order;
}

void order_free(RecordOrder *order)
{
    for (guint i = 0; i < order->entries->len; i++)
        g_free(entry_at(order, i)->record);
    g_array_unref(order->entries);
    g_free(order);
}

static gint compare_times(gconstpointer left, gconstpointer right)
{
    const Entry *a = left, *b = right;
    return (a->time > b->time) - (a->time < b->time);
}

/* Delivers, oldest first, all up to `time` and then as much as it takes to hold only `bytes`. */
static void release(RecordOrder *order, uint64_t time, size_t bytes)
{
    g_array_sort(order->entries, compare_times); /* which is stable */
    guint count = 0;
    for (; count < order->entries->len; count++) {
        Entry *entry = entry_at(order, count);
        if (entry->time > time && order->bytes <= bytes)
            break;
        order->deliver(order->context, entry->record, entry->size, entry->tag);
        order->bytes -= entry->size + ENTRY_OVERHEAD;
        g_free(entry->record);
    }
    if (count > 0)
        g_array_remove_range(order->entries, 0, count);
}

void order_add(RecordOrder *order, uint64_t time, const uint8_t *record, size_t size, uint32_t tag,
               size_t budget)
{
    Entry entry = {time, g_memdup2(record, size), size, tag};
    g_array_append_val(order->entries, entry);
    order->latest = MAX(order->latest, time);
    order->bytes += size + ENTRY_OVERHEAD;
    if (order->bytes > budget)
        release(order, 0, budget / 2);
}

void order_end_round(RecordOrder *order)
{
    release(order, order->latest_of_last_round, SIZE_MAX);
    order->latest_of_last_round = order->latest;
}

void order_flush(RecordOrder *order)
{
    release(order, UINT64_MAX, 0);
}
