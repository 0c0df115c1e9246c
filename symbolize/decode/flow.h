/* A function's instructions, basic blocks and loops. Immutable once built. */
#pragma once

#include "symbolize/decode/decode.h"

#include <glib.h>

#define FLOW_NONE UINT32_MAX

/* A call that returns does not end a block. */
typedef struct {
    uint32_t first, count; /* its instructions */
    uint32_t loop;         /* the innermost that holds it, or FLOW_NONE */
} FlowBlock;

typedef struct {
    uint32_t header;      /* the block that runs once per iteration, unless `threaded` */
    uint32_t parent;      /* or FLOW_NONE */
    uint32_t depth;       /* 0 for an outermost loop */
    uint32_t first, last; /* instructions; those between them need not all belong to it */
    bool threaded;        /* an interpreter's: each of its indirect jumps starts an iteration */
    bool innermost;
} FlowLoop;

/*
 * The blocks next to block b are to[start[b]] up to to[start[b + 1]]. Number `block_count` is no
 * block: it joins all the indirect jumps of threaded code to all of their targets.
 */
typedef struct {
    uint32_t *start, *to;
} FlowEdges;

typedef struct {
    Arch arch;
    Instruction *instructions; /* in address order, covering every byte */
    uint32_t *block_of;        /* by instruction */
    FlowBlock *blocks;         /* in address order */
    FlowLoop *loops;           /* a parent comes before its children */
    FlowEdges successors, predecessors;
    uint32_t instruction_count, block_count, loop_count;
} Flow;

/*
 * Returns NULL if `arch` has no decoder. Bytes that do not decode become plain instructions. Jump
 * tables are not read: an indirect jump is taken to lead to the blocks that nothing else leads to.
 */
Flow *flow_new(Arch arch, const uint8_t *code, size_t size, uint64_t address);
void flow_free(Flow *flow);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Flow, flow_free)

/* The instruction that holds `address`, or FLOW_NONE. */
uint32_t flow_find(const Flow *flow, uint64_t address);

/* Whether `instruction` is in `loop` or in a loop nested in it. */
bool flow_in_loop(const Flow *flow, uint32_t loop, uint32_t instruction);

/* The innermost loop that holds `instruction`, or FLOW_NONE. */
static inline uint32_t flow_loop_of(const Flow *flow, uint32_t instruction)
{
    return flow->blocks[flow->block_of[instruction]].loop;
}

static inline uint32_t flow_block_last(const Flow *flow, uint32_t block)
{
    return flow->blocks[block].first + flow->blocks[block].count - 1;
}
