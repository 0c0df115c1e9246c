#include "symbolize/decode/flow.h"

#include "symbolize/decode/decoders.h"
#include "symbolize/decode/nesting.h"

/* A switch has one jump for many cases; threaded code has about one for each. */
#define THREADED_MIN_JUMPS 3
#define THREADED_MAX_TARGETS_PER_JUMP 4

typedef struct {
    uint32_t from, to;
} Edge;

static void decode_all(Flow *flow, const uint8_t *code, size_t size, uint64_t address)
{
    GArray *all = g_array_new(FALSE, FALSE, sizeof(Instruction));
    for (size_t at = 0; at < size;) {
        Instruction instruction;
        if (!decode_instruction(flow->arch, code + at, size - at, address + at, &instruction))
            instruction.size =
                flow->arch == ARCH_ARM64 ? MIN(ARM64_INSTRUCTION_SIZE, size - at) : 1;
        g_array_append_val(all, instruction);
        at += instruction.size;
    }
    flow->instruction_count = all->len;
    flow->instructions = g_renew(Instruction, g_array_free(all, FALSE), flow->instruction_count);
}

/* Where a direct jump leads inside the function, or FLOW_NONE. */
static uint32_t jump_target(const Flow *flow, const Instruction *instruction)
{
    bool direct = instruction->branch == BRANCH_CONDITIONAL || instruction->branch == BRANCH_JUMP;
    return direct ? flow_find(flow, instruction->target) : FLOW_NONE;
}

static bool goes_on(const Instruction *instruction)
{
    return instruction->branch == BRANCH_NONE || instruction->branch == BRANCH_CALL ||
           instruction->branch == BRANCH_CONDITIONAL;
}

static void split_blocks(Flow *flow)
{
    uint32_t count = flow->instruction_count;
    g_autofree bool *starts = g_new0(bool, count + 1);
    bool padding = false;
    for (uint32_t i = 0; i < count; i++) {
        const Instruction *instruction = &flow->instructions[i];
        uint32_t target = jump_target(flow, instruction);
        if (target != FLOW_NONE)
            starts[target] = true;
        if (instruction->branch != BRANCH_NONE && instruction->branch != BRANCH_CALL)
            starts[i + 1] = true;
        starts[i] |= i == 0 || (padding && instruction->operation != OP_NOP);
        padding = !goes_on(instruction) || (padding && instruction->operation == OP_NOP);
    }
    for (uint32_t i = 0; i < count; i++)
        flow->block_count += starts[i];
    flow->blocks = g_new0(FlowBlock, flow->block_count);
    flow->block_of = g_new(uint32_t, count);
    for (uint32_t i = 0, next = 0; i < count; i++) {
        if (starts[i])
            flow->blocks[next++].first = i;
        flow->blocks[next - 1].count++;
        flow->block_of[i] = next - 1;
    }
}

/* Compilers put a pair of floats into a vector of four, whose other lanes then do no work. */
static void narrow_pairs(Flow *flow, const FlowBlock *block)
{
    RegisterSet pairs = 0;
    for (uint32_t i = block->first; i < block->first + block->count; i++) {
        Instruction *instruction = &flow->instructions[i];
        bool takes_pair = instruction->reads & pairs;
        bool narrows = takes_pair && instruction_flops(instruction) > 0 &&
                       instruction->lanes == 4 && instruction->lane_bytes == sizeof(float);
        bool copies = takes_pair && instruction->operation == OP_MOVE && instruction->lanes == 4 &&
                      !(instruction->reads & ~pairs) && !instruction->loads;
        if (narrows)
            instruction->lanes = 2;
        pairs &= ~instruction->writes;
        if (narrows || copies || instruction->loads_half)
            pairs |= instruction->writes;
    }
}

static bool out_of_line(const Flow *flow, uint32_t block)
{
    return block > 0 && !goes_on(&flow->instructions[flow->blocks[block].first - 1]);
}

static bool is_padding(const Flow *flow, uint32_t block)
{
    return out_of_line(flow, block) &&
           flow->instructions[flow->blocks[block].first].operation == OP_NOP;
}

/*
 * Running on from a call of abort() or a failed stack check would make loops that do not exist.
 * Such a call stands alone and out of line, or its callee is also the last thing that the function
 * calls. A call that is just jumped over is an unoptimized `else`, or the body of a `while`.
 */
static bool never_returns(const Flow *flow, uint32_t block)
{
    const Instruction *call = &flow->instructions[flow_block_last(flow, block)];
    const Instruction *final = &flow->instructions[flow->instruction_count - 1];
    if (call->branch != BRANCH_CALL || !call->target)
        return false;
    if (final->branch == BRANCH_CALL && final->target == call->target)
        return true;
    return flow->blocks[block].count == 1 && out_of_line(flow, block) &&
           call[-1].target != call->address + call->size;
}

/* Tells a jump through a table from a tail call, which follows the restoring of registers. */
static bool ends_in_dispatch(const Flow *flow, uint32_t block)
{
    const Instruction *jump = &flow->instructions[flow_block_last(flow, block)];
    if (jump->branch != BRANCH_INDIRECT)
        return false;
    if (jump->loads)
        return jump->memory.kind == ADDRESS_REGISTERS;
    const Instruction *before = jump - (flow->blocks[block].count > 1);
    return !(before->loads && before->memory.kind == ADDRESS_STACK && !before->memory.displacement);
}

static void add_edge(GArray *edges, uint32_t from, uint32_t to)
{
    Edge edge = {from, to};
    g_array_append_val(edges, edge);
}

static void add_direct_edges(const Flow *flow, GArray *edges)
{
    for (uint32_t block = 0; block < flow->block_count; block++) {
        const Instruction *last = &flow->instructions[flow_block_last(flow, block)];
        if (goes_on(last) && block + 1 < flow->block_count && !is_padding(flow, block) &&
            !never_returns(flow, block))
            add_edge(edges, block, block + 1);
        uint32_t target = jump_target(flow, last);
        if (target == FLOW_NONE)
            continue;
        add_edge(edges, block, flow->block_of[target]);
        if (is_padding(flow, flow->block_of[target]) &&
            flow->block_of[target] + 1 < flow->block_count)
            add_edge(edges, flow->block_of[target], flow->block_of[target] + 1);
    }
}

static void add_indirect_edges(const Flow *flow, GArray *edges)
{
    g_autofree bool *reached = g_new0(bool, flow->block_count);
    for (uint32_t i = 0; i < edges->len; i++) {
        const Edge *edge = &g_array_index(edges, Edge, i);
        reached[edge->to] |= edge->from != edge->to;
    }
    uint32_t jumps = 0, targets = 0, owner = FLOW_NONE;
    for (uint32_t block = 0; block < flow->block_count; block++) {
        reached[block] |= block == 0 || is_padding(flow, block);
        targets += !reached[block];
        if (ends_in_dispatch(flow, block) && jumps++ == 0)
            owner = block;
    }
    bool threaded = jumps >= THREADED_MIN_JUMPS && targets < jumps * THREADED_MAX_TARGETS_PER_JUMP;
    /* Compilers put the cases of a switch after its jump, as a rule. */
    for (uint32_t block = 0; jumps > 0 && block < flow->block_count; block++) {
        if (!reached[block])
            add_edge(edges, threaded ? flow->block_count : owner, block);
        if (!ends_in_dispatch(flow, block))
            continue;
        owner = block;
        if (threaded)
            add_edge(edges, block, flow->block_count);
    }
}

static FlowEdges index_edges(const GArray *edges, uint32_t node_count, bool backwards)
{
    FlowEdges index = {g_new0(uint32_t, node_count + 1), g_new(uint32_t, edges->len)};
    for (uint32_t i = 0; i < edges->len; i++) {
        const Edge *edge = &g_array_index(edges, Edge, i);
        index.start[backwards ? edge->to : edge->from]++;
    }
    for (uint32_t node = 0; node < node_count; node++)
        index.start[node + 1] += index.start[node];
    for (uint32_t i = edges->len; i-- > 0;) {
        const Edge *edge = &g_array_index(edges, Edge, i);
        index.to[--index.start[backwards ? edge->to : edge->from]] =
            backwards ? edge->from : edge->to;
    }
    return index;
}

Flow *flow_new(Arch arch, const uint8_t *code, size_t size, uint64_t address)
{
    if (arch == ARCH_UNKNOWN)
        return NULL;
    Flow *flow = g_new0(Flow, 1);
    flow->arch = arch;
    decode_all(flow, code, size, address);
    split_blocks(flow);
    for (uint32_t block = 0; block < flow->block_count; block++)
        narrow_pairs(flow, &flow->blocks[block]);

    g_autoptr(GArray) edges = g_array_new(FALSE, FALSE, sizeof(Edge));
    add_direct_edges(flow, edges);
    add_indirect_edges(flow, edges);
    flow->successors = index_edges(edges, flow->block_count + 1, false);
    flow->predecessors = index_edges(edges, flow->block_count + 1, true);
    nesting_find_loops(flow);
    return flow;
}

void flow_free(Flow *flow)
{
    if (!flow)
        return;
    g_free(flow->instructions);
    g_free(flow->block_of);
    g_free(flow->blocks);
    g_free(flow->loops);
    g_free(flow->successors.start);
    g_free(flow->successors.to);
    g_free(flow->predecessors.start);
    g_free(flow->predecessors.to);
    g_free(flow);
}

uint32_t flow_find(const Flow *flow, uint64_t address)
{
    uint32_t low = 0, high = flow->instruction_count;
    while (low < high) {
        uint32_t middle = low + (high - low) / 2;
        const Instruction *instruction = &flow->instructions[middle];
        if (address < instruction->address)
            high = middle;
        else if (address - instruction->address >= instruction->size)
            low = middle + 1;
        else
            return middle;
    }
    return FLOW_NONE;
}

bool flow_in_loop(const Flow *flow, uint32_t loop, uint32_t instruction)
{
    uint32_t holder = flow_loop_of(flow, instruction);
    while (holder != FLOW_NONE && holder != loop)
        holder = flow->loops[holder].parent;
    return holder != FLOW_NONE;
}
