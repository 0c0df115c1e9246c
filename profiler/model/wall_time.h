/* Where a thread's wall time went, as it was observed. docs/internals/waits.md tells how. */
#pragma once

#include <glib.h>
#include <stdint.h>

/* These numbers are saved. */
typedef enum {
    WAIT_OTHER,
    WAIT_LOCK,
    WAIT_DISK,
    WAIT_NETWORK,
    WAIT_PIPE,
    WAIT_CHILD,
    WAIT_SLEEP,
    WAIT_POLL,
    WAIT_CPU, /* ready, but not running */
    WAIT_REASON_COUNT,
} WaitReason;

/* As in reports. */
const char *wait_reason_name(WaitReason reason);

/* By the name of a system call, or of the function that waits in the C library or the kernel. */
WaitReason wait_reason_of_call(const char *name);

/* These numbers are saved. All but WALL_GLIMPSE add up to the thread's time in the run. */
typedef enum {
    WALL_RUNNING,
    WALL_READY,
    WALL_WAITING,    /* at places that only its glimpses tell */
    WALL_WAITING_AT, /* at one known place */
    WALL_GLIMPSE,    /* a sample of WALL_WAITING, weighed by the time since the look before */
    WALL_UNSEEN,     /* before the first look, or a whole life that was too short for one */
    WALL_KIND_COUNT,
} WallKind;

typedef struct {
    uint32_t thread;
    uint32_t stack; /* whose innermost node is the waiting instruction; STACK_ROOT if unknown */
    /* The same for the thread that held its lock. STACK_CUT if that was sought in vain. */
    uint32_t holder;
    uint8_t kind, reason; /* a WallKind and a WaitReason */
    uint64_t ns;
    uint64_t looks; /* that found it there */
} WallTime;

/* For tables of WallTime, by all but the last two fields. */
guint wall_time_hash(gconstpointer key);
gboolean wall_time_equal(gconstpointer left, gconstpointer right);
