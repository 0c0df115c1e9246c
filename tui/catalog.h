/*
 * The tables of one analysis, each built once and shared by the pages that show it. Sorting,
 * filtering and returning to a view then take a fraction of the time. All of it is thread-safe.
 */
#pragma once

#include "base/hash.h"
#include "reports/table/table.h"

/* A table, ready to be put in any order and searched. */
typedef struct {
    Table *table;   /* stays in its first order */
    uint64_t known; /* a bit for each MetricId that some row has */
    bool has_verdicts;
    uint64_t *keys; /* private from here on */
    char **words;
    GStringChunk *texts;
} RowIndex;

typedef struct {
    const Row *row;
    uint64_t key; /* the same from one analysis to the next */
} KeyedRow;

typedef struct {
    bool sorted; /* by `sort`, as in table_sort(); otherwise in the table's order */
    MetricId sort;
    bool reversed;      /* rows whose figure is unknown stay last */
    const char *search; /* as for text_matches(), in a row's name, place, module and verdict */
} RowChoice;

/* Takes the table. */
RowIndex *row_index_new(Table *table);
void row_index_free(RowIndex *index);

/* An array of KeyedRow. */
GArray *row_index_choose(RowIndex *index, RowChoice choice);

typedef struct Catalog Catalog;

/* Takes the analysis. */
Catalog *catalog_new(const Analysis *analysis);
Catalog *catalog_ref(Catalog *catalog);
void catalog_unref(Catalog *catalog);

const Analysis *catalog_analysis(const Catalog *catalog);
RowIndex *catalog_rows(Catalog *catalog, RowKind by);
RowIndex *catalog_own_code(Catalog *catalog, RowKind by); /* see table_new_own_code() */

/* Whether the text, which may be NULL, holds `search`. Case counts if that has a capital. */
bool text_matches(const char *text, const char *search);

/* A bit for each MetricId that the row has. */
uint64_t row_known(const Row *row);
