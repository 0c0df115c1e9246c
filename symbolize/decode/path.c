#include "symbolize/decode/path.h"

#include <math.h>

/* Also bounds the depth of the recursion. */
#define MOST_BLOCKS 256

typedef struct {
    uint32_t block;
    uint32_t next; /* on the best way from here back to the header */
    double best;
} Visit;

typedef struct {
    const Flow *flow;
    uint32_t loop;
    const double *weights;
    uint32_t count;
    Visit visits[MOST_BLOCKS];
} Search;

static Visit *find_visit(Search *search, uint32_t block)
{
    for (uint32_t i = 0; i < search->count; i++) {
        if (search->visits[i].block == block)
            return &search->visits[i];
    }
    return NULL;
}

static double best_way_from(Search *search, uint32_t block)
{
    const Flow *flow = search->flow;
    Visit *here = find_visit(search, block);
    if (here || search->count == MOST_BLOCKS)
        return here ? here->best : -INFINITY;
    /* Until this block is done, a way that comes back to it is a dead end. */
    here = &search->visits[search->count++];
    *here = (Visit){.block = block, .best = -INFINITY};
    double best = -INFINITY;
    for (uint32_t e = flow->successors.start[block]; e < flow->successors.start[block + 1]; e++) {
        uint32_t to = flow->successors.to[e];
        if (to == flow->block_count || !flow_in_loop(flow, search->loop, flow->blocks[to].first))
            continue;
        double rest = to == flow->loops[search->loop].header ? 0 : best_way_from(search, to);
        if (rest > best) {
            best = rest;
            here->next = to;
        }
    }
    here->best = best + search->weights[block];
    return here->best;
}

GArray *loop_path(const Flow *flow, uint32_t loop, const double *weights)
{
    GArray *path = g_array_new(FALSE, FALSE, sizeof(uint32_t));
    const FlowLoop *shape = &flow->loops[loop];
    Search search = {.flow = flow, .loop = loop, .weights = weights};
    if (!isfinite(best_way_from(&search, shape->header)) || search.count == MOST_BLOCKS)
        return path;
    uint32_t block = shape->header;
    do {
        for (uint32_t i = flow->blocks[block].first; i <= flow_block_last(flow, block); i++)
            g_array_append_val(path, i);
        block = find_visit(&search, block)->next;
    } while (block != shape->header);
    return path;
}
