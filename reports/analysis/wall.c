#include "reports/analysis/wall.h"

static gconstpointer code_of(const Wait *wait)
{
    return wait->place.function ? (gconstpointer)wait->place.function : wait->place.image;
}

bool wait_same_place(const Wait *a, const Wait *b)
{
    const SourceFrame *x = a->place.frame, *y = b->place.frame;
    return code_of(a) == code_of(b) &&
           (x && y ? x->file == y->file && x->line == y->line : x == y && a->callee == b->callee);
}

guint wait_place_hash(const Wait *wait)
{
    return hash_pair((uintptr_t)code_of(wait), wait->place.frame ? wait->place.frame->line : 0);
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
