/* The tables whose rows are no code: threads, processes, and stretches of time. */
#pragma once

#include "reports/table/table.h"

void slice_rows_add_threads(Table *table);
void slice_rows_add_processes(Table *table);
void slice_rows_add_times(Table *table);

/* Sets what the row of the whole has in common with them. */
void slice_rows_finish_total(Table *table);
