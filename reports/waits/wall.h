/* Splits each thread's wall time, and shares its waiting among the places where it was seen. */
#pragma once

#include "reports/analysis/observations.h"

/* The analysis must have its slices and its charged traces. docs/internals/waits.md has the rules.
 */
Wall wall_find(const Analysis *analysis, const Observations *observations);
