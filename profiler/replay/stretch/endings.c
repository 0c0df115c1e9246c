#include "profiler/replay/stretch/endings.h"

#include "profiler/replay/guest/result.h"

#include <math.h>

/* For each further stretch. */
#define MEMORY 0.95
/* An ending that was seen long ago must still be within the fit's reach. */
#define LEAST_SEEN 0.05
/* A batch of n calls takes about 3n steps to settle. Most fits are done after one. */
#define MOST_STEPS 400
#define SETTLED_SHARE 1e-5

void endings_clear(Endings *endings)
{
    for (unsigned i = 0; i < endings->count; i++)
        g_array_unref(endings->all[i].blocks);
    endings->count = 0;
}

void endings_begin_round(Endings *endings)
{
    for (unsigned i = 0; i < endings->count; i++)
        endings->all[i].fresh = false;
}

/* A new one takes the place of the rarest if there is no room. */
static Ending *find_ending(Endings *endings, CallKind next)
{
    Ending *place = endings->all;
    for (Ending *ending = endings->all; ending < endings->all + endings->count; ending++) {
        if (ending->next == next)
            return ending;
        place = ending->seen < place->seen ? ending : place;
    }
    if (endings->count == MOST_ENDINGS)
        g_array_unref(place->blocks);
    else
        place = &endings->all[endings->count++];
    *place = (Ending){next, .blocks = g_array_new(FALSE, FALSE, sizeof(ReplayBlock))};
    return place;
}

double endings_add(Endings *endings, CallKind next, const GArray *blocks)
{
    for (unsigned i = 0; i < endings->count; i++)
        endings->all[i].seen = fmax(MEMORY * endings->all[i].seen, LEAST_SEEN);
    Ending *ending = find_ending(endings, next);
    if (!ending->fresh) {
        g_array_set_size(ending->blocks, 0);
        ending->count = 0;
        ending->instructions = 0;
        ending->fresh = true;
    }
    g_array_append_vals(ending->blocks, blocks->data, blocks->len);
    ending->count++;
    ending->seen++;
    double instructions = 0;
    for (guint i = 0; i < blocks->len; i++) {
        const ReplayBlock *block = &g_array_index(blocks, ReplayBlock, i);
        instructions += (double)block->runs * block->instructions;
    }
    ending->instructions += instructions;
    return instructions;
}

void endings_copy(Endings *endings, const Endings *from)
{
    *endings = *from;
    for (unsigned i = 0; i < endings->count; i++)
        endings->all[i].blocks = g_array_copy(from->all[i].blocks);
    endings_begin_round(endings);
}

/* Scales the flows to fit the totals at one of their ends, and leaves their old sums in `sums`. */
static void fit(GArray *flows, bool at_start, const double *totals, double *sums, unsigned kinds)
{
    Flow *first = (Flow *)flows->data, *end = first + flows->len;
    memset(sums, 0, kinds * sizeof *sums);
    for (const Flow *flow = first; flow < end; flow++)
        sums[at_start ? flow->from : flow->to] += flow->calls;
    for (Flow *flow = first; flow < end; flow++) {
        unsigned kind = at_start ? flow->from : flow->to;
        /* A call that is too rare to have been noted may still be the only way on. */
        flow->calls = fmax(flow->calls / sums[kind] * totals[kind], G_MINFLOAT);
    }
}

/*
 * The flows fit their departures. A stretch's work may as well belong to the call that ends it, as
 * that of building a reply does, so the fit of the arrivals has an equal say. Returns by what share
 * of the instructions the two differ.
 */
static double meet_halfway(GArray *flows, const double *arrivals, double *sums, unsigned kinds)
{
    g_autoptr(GArray) others = g_array_copy(flows);
    fit(others, false, arrivals, sums, kinds);
    double instructions = 0, difference = 0;
    for (guint i = 0; i < flows->len; i++) {
        Flow *flow = &g_array_index(flows, Flow, i);
        double change = g_array_index(others, Flow, i).calls - flow->calls;
        double size = flow->ending->instructions / flow->ending->count;
        flow->calls += change / 2;
        instructions += flow->calls * size;
        difference += change * size;
    }
    return instructions > 0 ? fabs(difference) / instructions : 0;
}

/* Iterative proportional fitting, which keeps what the totals leave open as it was seen. */
double flows_balance(GArray *flows, const double *departures, const double *arrivals,
                     unsigned kinds)
{
    g_autofree double *sums = g_new(double, kinds);
    for (guint i = 0; i < flows->len; i++)
        g_array_index(flows, Flow, i).calls = g_array_index(flows, Flow, i).ending->seen;
    fit(flows, true, departures, sums, kinds);
    double left_over = INFINITY, all = 0;
    for (unsigned kind = 0; kind < kinds; kind++)
        all += arrivals[kind];
    for (int step = 0; step < MOST_STEPS; step++) {
        double before = left_over;
        fit(flows, false, arrivals, sums, kinds);
        left_over = 0;
        for (unsigned kind = 0; kind < kinds; kind++)
            left_over += fmax(arrivals[kind] - sums[kind], 0);
        fit(flows, true, departures, sums, kinds);
        if (fabs(before - left_over) <= SETTLED_SHARE * all)
            break;
    }
    return fmax(left_over / all, meet_halfway(flows, arrivals, sums, kinds));
}
