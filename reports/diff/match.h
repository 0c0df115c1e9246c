/* Finds the rows of two tables that stand for the same code, though the program was rebuilt. */
#pragma once

#include "reports/diff/diff.h"

/* Several rows of a side can meet in one match, such as a function and its compiler-made clones. */
typedef struct {
    const Row *named[SIDE_COUNT]; /* the heaviest; NULL if that side has none */
    Cost cost[SIDE_COUNT];
} Match;

/* Every row is in exactly one Match. */
GPtrArray *match_rows(Table *const tables[SIDE_COUNT]);

/* A name without what differs from build to build: "sum.isra.0" gives "sum". The caller frees it.
 */
char *match_plain_name(const char *name);
