/* How rows and runs are put into words, the same on the screen and on paper. The caller frees. */
#pragma once

#include "reports/table/table.h"

/* What the row is: "walk_list", "list.c:44", "libc.so.6", "worker (4130)". */
char *label_name(const Row *row, RowKind by);

/* Where it is: "list.c:41", "walk_list", "next inlined in walk_list at list.c:44". May be "". */
char *label_place(const Row *row, RowKind by);

/* A sentence for a table without rows. */
char *label_no_rows(const Table *table);

/* "counters (Zen 5)", "replay" or "timer, user code only". */
char *label_method(const Analysis *analysis);

/*
 * The part of the user time that replay has verified, and the part for which those windows stand.
 * The brief form follows the word "replay". NULL under other methods, and where nothing is covered.
 */
char *label_replayed(const Table *table, bool brief);

/* Whether the kernel's instructions and cycles are left out of every CPI. */
bool label_cpi_is_of_user_code(const Analysis *analysis);

/* A header's line on that, and on the user code's share of the time; NULL if neither applies. */
char *label_user_time(const Table *table);

/* "wall time: user 30%  kernel 5%  ready 1%  waiting 64%", or NULL if that is unknown. */
char *label_wall_time(const Table *table);

/* Of a quota's periods, and of the CPU time that the machine wanted. NAN if unknown. */
double label_throttled_share(const Hindrance *hindrance);
double label_stolen_share(const Hindrance *hindrance);
bool label_is_throttled(const Hindrance *hindrance); /* often enough to say so */

/* Short facts for a header, most important first: "12.4 s", "3.31 GHz", "lost 0"... */
GPtrArray *label_run_facts(const Table *table);

/* Sentences that the reader must see: why this method, why replay verifies nothing, warnings. */
GPtrArray *label_notes(const Analysis *analysis);

/* The same without what is merely for information. */
GPtrArray *label_warnings(const Analysis *analysis);

/* Half the width of the CPI's interval, as ".6" or "12", or for a wide one "x3"; "" if unknown. */
Figure label_cpi_margin(const Row *row);

/* The metrics worth a column in this table, most important first, ended by METRIC_COUNT. */
const MetricId *label_columns(RowKind by);

/* The cache whose misses METRIC_CACHE_MPKI counts, or NULL. Not to be freed. */
const char *label_cache_level(const Analysis *analysis);
