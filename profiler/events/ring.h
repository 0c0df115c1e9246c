/* Reads the records that the kernel writes into a mapped ring. */
#pragma once

#include <linux/perf_event.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct {
    struct perf_event_mmap_page *control;
    const uint8_t *data;
    size_t size; /* of the data; a power of two */
} Ring;

/* One record in one piece, header included. */
typedef struct {
    size_t size;
    uint64_t words[];
} RawRecord;

/*
 * The oldest unread record, for the caller to g_free(), or NULL if there is none. A record of
 * impossible size hides where the next one starts: all that is unread is then dropped, and
 * `*damaged` is set.
 */
RawRecord *ring_take(const Ring *ring, bool *damaged);

static inline uint32_t raw_record_type(const RawRecord *record)
{
    return (uint32_t)record->words[0];
}
