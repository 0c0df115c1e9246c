/* The header of a recording that was written to a file, and the sections that it points to. */
#pragma once

#include "profiler/perfdata/metadata.h"

#include <stdio.h>

#define SECTION_MAX_BYTES (UINT64_C(256) << 20)

typedef struct {
    uint64_t size; /* of the records, or of as much as is left of them */
    bool whole;    /* the file has all that its header promises */
} DataSection;

/* Reads all but the records, and leaves the file at the first of those. */
bool sections_read(FILE *file, Metadata *metadata, DataSection *data, GError **error);

/* The size of a file that can seek, or 0. Leaves it at its start. */
uint64_t sections_file_size(FILE *file);
