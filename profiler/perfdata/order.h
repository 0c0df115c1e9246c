/* Puts records back into time order. perf writes out one CPU's ring after another, in rounds. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct RecordOrder RecordOrder;

/* Gets each record with the `tag` that it was added with. */
typedef void (*OrderedFn)(void *context, const uint8_t *record, size_t size, uint32_t tag);

RecordOrder *order_new(OrderedFn deliver, void *context);
void order_free(RecordOrder *order);

/* Copies the record. Once more than `budget` bytes are held, the older half is delivered. */
void order_add(RecordOrder *order, uint64_t time, const uint8_t *record, size_t size, uint32_t tag,
               size_t budget);

/* Delivers what no record of a later round can precede. */
void order_end_round(RecordOrder *order);

void order_flush(RecordOrder *order);
