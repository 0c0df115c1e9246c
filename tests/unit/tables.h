/* For tests that read the rows of a made-up profile. */
#pragma once

#include "reports/analyze.h"
#include "reports/table/table.h"

#include <check.h>

static inline Table *tabulate(Profile *profile, RowKind by, const Filter *filter)
{
    g_autoptr(Analysis) analysis = analysis_new(profile, filter);
    return table_new(analysis, by);
}

static inline const Row *row_at(const Table *table, guint index)
{
    ck_assert_uint_lt(index, table->rows->len);
    return table->rows->pdata[index];
}
