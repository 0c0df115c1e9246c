/* The figures of a row that split its wall time. */
#pragma once

#include "reports/row/row.h"

/* Unless `with_idle`, the four shares are of the time that is not idle, if there is any. */
void row_set_wall(Row *row, const Analysis *analysis, const WallSplit *split, bool with_idle);
