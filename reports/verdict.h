/* Why code is slow, and what to try. */
#pragma once

#include "reports/table.h"

/* Sets `verdict` and `advice` of a row that has an `owner` and its figures, if the evidence allows.
 */
void verdict_judge(const Analysis *analysis, RowKind by, Row *row);
