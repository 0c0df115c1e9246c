/*
 * The tables of a saved profile, as data that both the writer and the reader follow. A new field is
 * one entry in schema.c: readers skip what they do not know, and take what is missing as zero.
 */
#pragma once

#include "profiler/model/data.h"

#include <sqlite3.h>

#define STORE_APPLICATION_ID 0x49504350U /* "IPCP" */
#define STORE_VERSION 1U
#define STORE_MAX_FILE_BYTES (UINT64_C(1) << 30)

typedef enum {
    FIELD_INTEGER, /* or a bool */
    FIELD_REAL,
    FIELD_TEXT,   /* an interned string, or NULL */
    FIELD_ENUM,   /* saved by name */
    FIELD_BYTES,  /* a GBytes, or NULL */
    FIELD_PACKED, /* a GArray of structures that hold only integers, or NULL */
} FieldType;

typedef struct Layout Layout;

typedef struct {
    const char *name;
    FieldType type;
    size_t offset, size;
    uint64_t max;                           /* of an integer or enum; 0 for whatever fits */
    const char *(*name_of)(unsigned value); /* of an enum */
    unsigned unknown;                       /* what an enum's unknown name is read as */
    const Layout *items;                    /* of a packed array */
    bool delta;                             /* in a packed array: saved as differences */
} Field;

struct Layout {
    const char *name;
    size_t size;         /* of the structure */
    const Field *fields; /* ended by one without a name */
    uint64_t max_rows;
    bool unordered; /* of a packed array: it may be sorted, so that it packs better */
    bool optional;  /* of a table: the first release did not write it */
};

/* A table refers only to those before it. */
typedef enum {
    TABLE_WARNINGS,    /* SavedText */
    TABLE_CORE_TYPES,  /* CoreType */
    TABLE_EVENTS,      /* Event */
    TABLE_THREADS,     /* Thread */
    TABLE_IMAGES,      /* Image */
    TABLE_NAMES,       /* SavedText */
    TABLE_FRAMES,      /* SavedChunk of SavedFrame */
    TABLE_TYPES,       /* SavedType */
    TABLE_FUNCTIONS,   /* SavedFunction */
    TABLE_SOURCES,     /* Source */
    TABLE_SITES,       /* SavedChunk of SavedSite */
    TABLE_STACKS,      /* SavedChunk of StackNode */
    TABLE_BUCKETS,     /* SavedChunk of Count */
    TABLE_WINDOWS,     /* Window */
    TABLE_ACCESSES,    /* SavedAccess */
    TABLE_WARM_BLOCKS, /* WarmBlock */
    TABLE_WALL_TIMES,  /* SavedChunk of WallTime */
    TABLE_COUNT,
} TableId;

extern const Layout store_tables[TABLE_COUNT];
extern const Layout store_facts; /* SavedFacts, as a row per field */

typedef struct {
    ProfileInfo info;
    uint64_t bucket_ns;
} SavedFacts;

typedef struct {
    const char *text;
} SavedText;

/* A stretch of a long array, so that an update rewrites little. */
typedef struct {
    GArray *items;
} SavedChunk;

/* A reference that may be absent is its target's index plus one, or 0. */
typedef struct {
    uint32_t function, file; /* names; may be absent */
    uint32_t line;
    uint32_t caller; /* an earlier frame; may be absent */
} SavedFrame;

typedef struct {
    uint64_t offset;
    uint32_t frame; /* may be absent */
} SavedSpan;

typedef struct {
    uint32_t name, type; /* names */
    uint64_t offset, size;
} SavedField;

typedef struct {
    const char *name;
    uint64_t size;
    GArray *fields; /* SavedField */
} SavedType;

typedef struct {
    uint64_t offset, within;
    uint32_t variable, type; /* a name and a type; may be absent */
    DataPrecision precision;
} SavedData;

typedef struct {
    uint32_t image;
    const char *name;
    uint64_t offset, address, size;
    GBytes *code;
    GArray *spans; /* SavedSpan */
    GArray *data;  /* SavedData */
} SavedFunction;

typedef struct {
    uint32_t image;
    uint64_t offset;
    uint32_t function; /* may be absent */
} SavedSite;

typedef struct {
    Access access;
    GArray *addresses; /* SampledAddress */
} SavedAccess;

static inline void *field_in(const Field *field, const void *row)
{
    return (char *)row + field->offset;
}

/* For integers and enums. Setting fails if the value is out of the field's range. */
uint64_t field_get(const Field *field, const void *row);
bool field_set(const Field *field, void *row, uint64_t value);

/* Whether a real is one that a profile can hold: ratios of such numbers stay finite. */
bool real_is_plausible(double value);

/* Releases the row's bytes and arrays. */
void layout_clear(const Layout *layout, void *row);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(sqlite3, sqlite3_close_v2)
G_DEFINE_AUTOPTR_CLEANUP_FUNC(sqlite3_stmt, sqlite3_finalize)
