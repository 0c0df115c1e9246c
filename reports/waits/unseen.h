/* Accounts for time in which no look saw a thread, from its samples and from threads like it. */
#pragma once

#include "reports/analysis/analysis.h"

/* The seconds of each WallKind. */
typedef double WallSums[WALL_KIND_COUNT];

/* What stands in for each thread's WALL_UNSEEN. The three add up to 1. */
typedef struct {
    double running, ready, waiting;
} UnseenParts;

/* `seen` and the result are indexed like the analysis's threads. The caller frees the result. */
UnseenParts *unseen_split(const Analysis *analysis, const WallSums *seen);

/*
 * Adds Waits for each thread that has WALL_WAITING but no glimpse, at the places where threads like
 * it waited. In `sums` the unseen time has been split up, and WALL_UNSEEN is 0.
 */
void unseen_add_waits(const Analysis *analysis, const WallSums *sums, GArray *waits);
