#include "profiler/events/ring.h"

#include <glib.h>
#include <string.h>

static void copy_out(const Ring *ring, uint64_t position, void *to, size_t size)
{
    size_t offset = position & (ring->size - 1);
    size_t before_end = MIN(size, ring->size - offset);
    memcpy(to, ring->data + offset, before_end);
    memcpy((uint8_t *)to + before_end, ring->data, size - before_end);
}

RawRecord *ring_take(const Ring *ring, bool *damaged)
{
    uint64_t head = __atomic_load_n(&ring->control->data_head, __ATOMIC_ACQUIRE);
    uint64_t tail = ring->control->data_tail;
    if (head == tail)
        return NULL;

    struct perf_event_header header;
    copy_out(ring, tail, &header, sizeof header);
    if (head - tail > ring->size || header.size < sizeof header || header.size > head - tail) {
        *damaged = true;
        __atomic_store_n(&ring->control->data_tail, head, __ATOMIC_RELEASE);
        return NULL;
    }
    RawRecord *record = g_malloc(sizeof *record + header.size);
    record->size = header.size;
    copy_out(ring, tail, record->words, header.size);
    __atomic_store_n(&ring->control->data_tail, tail + header.size, __ATOMIC_RELEASE);
    return record;
}
