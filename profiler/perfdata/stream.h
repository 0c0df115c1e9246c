/* Cuts a recording's data into records, and unpacks those that zstd has packed. */
#pragma once

#include <glib.h>
#include <linux/perf_event.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

/* Real recordings shrink up to a few hundred times, when they are mostly empty stack. */
#define STREAM_MAX_EXPANSION 4000

#define STREAM_UNBOUNDED UINT64_MAX

typedef struct RecordStream RecordStream;

typedef enum {
    STREAM_READING,
    STREAM_ENDED,
    STREAM_CUT_OFF,
    STREAM_DAMAGED,
    STREAM_UNREADABLE,
    STREAM_TOO_DENSE, /* past STREAM_MAX_EXPANSION */
} StreamState;

/* Reads the next `size` bytes of `file`, which must outlive it, and never seeks. */
RecordStream *stream_new(FILE *file, uint64_t size);
void stream_free(RecordStream *stream);

/* The next record, header included, valid until the next call. NULL once the state has changed. */
const uint8_t *stream_next(RecordStream *stream, struct perf_event_header *header);

StreamState stream_state(const RecordStream *stream);
uint64_t stream_bytes_read(const RecordStream *stream);
