#include "symbolize/unwind/way_in.h"

#include "symbolize/decode/effect.h"
#include "symbolize/decode/flow.h"
#include "symbolize/elf/elf_file.h"

#define MOST_CODE_BYTES (UINT64_C(1) << 20)
#define REX_W 0x48

/* At the start of a block. */
typedef struct {
    enum {
        FRAME_UNREACHED,
        FRAME_NOT_SET_UP,
        FRAME_FIXED,
        FRAME_LOST,
    } kind;
    int64_t bytes;
} FrameState;

/* mov %rsp, %rbp, in either encoding. */
static bool sets_up_frame(const uint8_t *code, const Instruction *instruction)
{
    return instruction->size == 3 && code[0] == REX_W &&
           ((code[1] == 0x89 && code[2] == 0xe5) || (code[1] == 0x8b && code[2] == 0xec));
}

/* Of `add` or `sub` with rsp and a constant of 8 or 32 bits. False for anything else. */
static bool stack_growth(const uint8_t *code, const Instruction *instruction, int64_t *growth)
{
    bool is_short = instruction->size == 4 && code[1] == 0x83;
    bool is_long = instruction->size == 7 && code[1] == 0x81;
    if (code[0] != REX_W || !(is_short || is_long) || (code[2] != 0xec && code[2] != 0xc4))
        return false;
    Cursor constant = cursor_over(code + 3, instruction->size - 3U);
    *growth = is_short ? (int8_t)code[3] : (int32_t)cursor_u32(&constant);
    *growth *= code[2] == 0xec ? 1 : -1;
    return true;
}

static FrameState run(FrameState state, const uint8_t *code, const Instruction *instruction)
{
    if (sets_up_frame(code, instruction))
        return (FrameState){FRAME_FIXED, 0};
    if (state.kind != FRAME_FIXED)
        return state;
    Effect effect = decode_effect(ARCH_X86_64, code, instruction);
    int64_t growth = effect.kind == EFFECT_PUSH ? -effect.constant : 0;
    if (instruction->branch != BRANCH_CALL &&
        (instruction->writes & register_bit(X86_BP) ||
         (effect.to_stack_pointer && !stack_growth(code, instruction, &growth))))
        return (FrameState){FRAME_LOST, 0};
    return (FrameState){FRAME_FIXED, state.bytes + growth};
}

/* Through a block's instructions before the one at `end`. */
static FrameState run_block(FrameState state, const Flow *flow, const uint8_t *code, uint32_t block,
                            uint32_t end)
{
    const FlowBlock *own = &flow->blocks[block];
    for (uint32_t i = own->first; i < MIN(own->first + own->count, end); i++)
        state = run(state, code + flow->instructions[i].address, &flow->instructions[i]);
    return state;
}

/* Paths that disagree, as around a loop that probes the stack, leave the size unknown. */
static bool merge(FrameState *known, FrameState more)
{
    if (known->kind == FRAME_LOST || (known->kind == more.kind && known->bytes == more.bytes))
        return false;
    *known = known->kind == FRAME_UNREACHED ? more : (FrameState){FRAME_LOST, 0};
    return true;
}

static FrameState state_at(const Flow *flow, const uint8_t *code, uint32_t index)
{
    g_autofree FrameState *states = g_new0(FrameState, flow->block_count + 1);
    g_autoptr(GQueue) changed = g_queue_new();
    states[0].kind = FRAME_NOT_SET_UP;
    for (g_queue_push_tail(changed, NULL); changed->length > 0;) {
        uint32_t block = GPOINTER_TO_UINT(g_queue_pop_head(changed));
        FrameState after = block < flow->block_count
                               ? run_block(states[block], flow, code, block, FLOW_NONE)
                               : states[block];
        const FlowEdges *edges = &flow->successors;
        for (uint32_t edge = edges->start[block]; edge < edges->start[block + 1]; edge++)
            if (merge(&states[edges->to[edge]], after))
                g_queue_push_tail(changed, GUINT_TO_POINTER(edges->to[edge]));
    }
    return run_block(states[flow->block_of[index]], flow, code, flow->block_of[index], index);
}

int64_t way_in_frame_bytes(Module *module, uint64_t offset)
{
    Symbol symbol;
    if (!module_find_function(module, offset, &symbol))
        return WAY_IN_UNKNOWN;
    g_free(symbol.name);
    g_autoptr(GBytes) bytes = symbol.size <= MOST_CODE_BYTES
                                  ? module_read_code(module, symbol.offset, symbol.size)
                                  : NULL;
    Cursor code = cursor_over_bytes(bytes);
    g_autoptr(Flow) flow = bytes ? flow_new(ARCH_X86_64, code.at, code.left, 0) : NULL;
    uint32_t index = flow ? flow_find(flow, offset - symbol.offset) : FLOW_NONE;
    FrameState state = index == FLOW_NONE ? (FrameState){0} : state_at(flow, code.at, index);
    return state.kind == FRAME_FIXED && state.bytes >= 0 ? state.bytes : WAY_IN_UNKNOWN;
}
