/* Finds the loops of a control-flow graph. */
#pragma once

#include "symbolize/decode/flow.h"

/* Sets the loops of a flow whose blocks and edges are complete, and each block's `loop`. */
void nesting_find_loops(Flow *flow);
