/* Finds code whose count would rest on a few lucky stretches. */
#pragma once

#include "reports/analysis/observations.h"

/*
 * A copy of the windows, in which the rounds lack the blocks of such code. Its time is then not
 * covered, unless a window ran it. The copy shares the samples.
 */
GArray *windows_without_scant_code(const Observations *observations);
