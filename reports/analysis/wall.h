/* Where the threads' wall time went, in seconds. */
#pragma once

#include "profiler/model/profile.h"

typedef struct {
    double user, kernel;
    double ready; /* but not running */
    double waiting;
    double idle;       /* the part of those two in which nobody waited for the thread */
    double idle_ready; /* the part of that which is of `ready` */
} WallSplit;

void wall_split_add(WallSplit *sum, const WallSplit *split);

static inline double wall_split_seconds(const WallSplit *split)
{
    return split->user + split->kernel + split->ready + split->waiting;
}

/* A place in the code. All zeros if it is unknown. */
typedef struct {
    const Image *image;
    const Function *function; /* or NULL */
    const SourceFrame *frame; /* or NULL */
} CodePlace;

/* Tells its function, or without a name its image, from all others. */
static inline gconstpointer place_code(const CodePlace *place)
{
    return place->function ? (gconstpointer)place->function : place->image;
}

/* What a thread is waiting for, as far as its stack tells. */
typedef enum {
    NEED_PLAIN,
    NEED_URGENT,  /* it has work in hand, and waits for a mutex or the disk */
    NEED_WORK,    /* it may be waiting to be given some, as on a condition or for a connection */
    NEED_NOTHING, /* it joins other threads, whose own time says why, or serves a runtime */
} Need;

/* One thread's time off the CPU, for one reason and with one stack. */
typedef struct {
    uint32_t thread, stack;
    /* With WAIT_CPU, where it was when its CPU was taken, if known. `stack` then has its callers.
     */
    const struct InstructionCost *instruction;
    WaitReason reason;
    Need need;
    CodePlace place;        /* the innermost outside the system's libraries */
    const Function *callee; /* what that place calls, or NULL */
    bool holder_sought;
    uint32_t holder_stack;
    CodePlace holder;  /* of the thread that held its lock */
    bool holder_locks; /* that thread was waiting for a lock too */
    double seconds, looks;
    bool sampled; /* the thread's waiting is measured, and this part of it is estimated */
    bool idle;
} Wait;

typedef struct {
    bool known;       /* if not, the rest is empty */
    bool knows_ready; /* perf's recordings count that as waiting, or not at all */
    GArray *waits;    /* Wait */
    WallSplit total;
    WallSplit *by_thread; /* indexed like the analysis's threads */
    WallSplit by_bucket[PROFILE_BUCKETS];
} Wall;

/* One line, or where there are none, as in an interpreter, one call of one function. */
bool wait_same_place(const Wait *a, const Wait *b);
guint wait_place_hash(const Wait *wait);
