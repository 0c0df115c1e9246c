/* The table of waits: a row for each reason and place. */
#pragma once

#include "reports/table/table.h"

/* Appends the rows, longest first. */
void wait_rows_add(GPtrArray *rows, const Analysis *analysis);

/* Whether a wait counts in that row. */
bool wait_row_holds(const Row *row, const Wait *wait);

/* The reason for which each thread waits longest, or NULL; indexed like the analysis's threads. */
const char **wait_reasons_by_thread(const Analysis *analysis);

/* Whether a row is worth showing for its time off the CPU, however small its share. */
bool wait_makes_row_matter(const Table *table, const Row *row);
