/* Reads a waiting thread's stack: whose line waits, and what kind of wait it is. */
#pragma once

#include "reports/analysis/analysis.h"

/*
 * Sets the places, the callee, the need and, where the stack knows better, the reason.
 * `guesses_reason` is for perf's recordings, which hold none.
 */
void wait_describe(const Analysis *analysis, bool guesses_reason, Wait *wait);

/* The user's place for a sample. */
CodePlace place_of_trace(const Analysis *analysis, const Trace *trace);

/*
 * A short wait often ends before its stack is copied. Such a Wait takes the stack, the place and
 * the need of the others at its instruction, if those have nearly always one place.
 */
void waits_lend_stacks(const Analysis *analysis, GArray *waits);
