/* The usual way through one iteration of a loop. */
#pragma once

#include "symbolize/decode/flow.h"

/*
 * The instructions (uint32_t), in the order in which they run, of the way from the loop's header
 * back to it whose blocks have the largest sum of `weights` (by block). It goes at most once
 * through a nested loop. Empty if the loop is too large to have a usual way.
 */
GArray *loop_path(const Flow *flow, uint32_t loop, const double *weights);
