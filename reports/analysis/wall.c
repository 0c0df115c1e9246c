#include "reports/analysis/wall.h"

bool wait_same_place(const Wait *a, const Wait *b)
{
    const SourceFrame *x = a->place.frame, *y = b->place.frame;
    return place_code(&a->place) == place_code(&b->place) &&
           (x && y ? x->file == y->file && x->line == y->line : x == y && a->callee == b->callee);
}

guint wait_place_hash(const Wait *wait)
{
    return hash_pair((uintptr_t)place_code(&wait->place),
                     wait->place.frame ? wait->place.frame->line : 0);
}

void wall_split_add(WallSplit *sum, const WallSplit *split)
{
    sum->user += split->user;
    sum->kernel += split->kernel;
    sum->ready += split->ready;
    sum->waiting += split->waiting;
    sum->idle += split->idle;
    sum->idle_ready += split->idle_ready;
}
