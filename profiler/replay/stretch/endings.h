/*
 * The stretches after one kind of call, sorted by the call at which they end. Which ending comes
 * depends on timing, as when the last reply of a batch is followed by a wait, and a pause changes
 * the timing. So the shares of the endings are set to fit the calls that were counted.
 */
#pragma once

#include "profiler/replay/stretch/calls.h"

#define MOST_ENDINGS 8U

typedef struct {
    CallKind next;  /* without a context */
    GArray *blocks; /* ReplayBlock: of `count` stretches, one after the other */
    unsigned count;
    double instructions; /* in all of them */
    bool fresh;          /* those are of this round */
    double seen;         /* fading */
} Ending;

/* Starts as all zeros. */
typedef struct {
    Ending all[MOST_ENDINGS];
    unsigned count;
} Endings;

void endings_clear(Endings *endings);

/* The stretches so far are kept until there is a new one with the same ending. */
void endings_begin_round(Endings *endings);
/* Returns the stretch's instructions. */
double endings_add(Endings *endings, CallKind next, const GArray *blocks);

/* Into empty ones. */
void endings_copy(Endings *endings, const Endings *from);

/* The stretches from one kind of call to another. Both are indices into the caller's totals. */
typedef struct {
    const Ending *ending;
    unsigned from, to;
    double calls;
} Flow;

/*
 * Sets each flow's `calls`, so that those from a kind add up to its `departures`, and those to a
 * kind to its `arrivals`. Where an ending has never been seen, they cannot do both, and go halfway.
 * Returns how far they are from doing so: a share of the calls or, if larger, of the instructions.
 */
double flows_balance(GArray *flows, const double *departures, const double *arrivals,
                     unsigned kinds);
