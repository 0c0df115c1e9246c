/*
 * Every path to a return gives the same answer, but for one that runs on after a call that never
 * returns, into the next function. The ABI gives that away: the stack pointer is a multiple of 16
 * at each call, and 8 more at each return, which it cannot be if no frame is taken down in between.
 */
#include "symbolize/unwind/way_out.h"

#include "symbolize/decode/zydis.h"
#include "symbolize/elf/elf_file.h"

#define WORD 8
#define CALL_ALIGNMENT 16
/* Bounds the search in a function that never returns. Each place in the code is searched once. */
#define MAX_INSTRUCTIONS 2048
/* A sample holds no more than 64 KiB of the stack. */
#define MAX_DEPTH 65536
#define NO_CALL INT32_MIN

typedef struct {
    uint64_t offset;
    WayOut way;        /* `return_slot` is where the stack pointer has got to */
    int32_t call_slot; /* where it was at the last call */
} Path;

typedef struct {
    ZydisDecodedInstruction instruction;
    ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
} Decoded;

static bool decode(Module *module, uint64_t offset, Decoded *decoded)
{
    g_autoptr(GBytes) bytes = module_read_code(module, offset, ZYDIS_MAX_INSTRUCTION_LENGTH);
    Cursor code = cursor_over_bytes(bytes);
    return bytes && zydis_decode(code.at, code.left, &decoded->instruction, decoded->operands);
}

static bool is_register(const ZydisDecodedOperand *operand, ZydisRegister whole)
{
    return operand->type == ZYDIS_OPERAND_TYPE_REGISTER &&
           ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, operand->reg.value) ==
               whole;
}

static bool writes(const Decoded *decoded, ZydisRegister whole)
{
    for (unsigned i = 0; i < decoded->instruction.operand_count; i++)
        if (decoded->operands[i].actions & ZYDIS_OPERAND_ACTION_MASK_WRITE &&
            is_register(&decoded->operands[i], whole))
            return true;
    return false;
}

/* Of an instruction that writes the stack pointer. False unless that is by a fixed amount. */
static bool stack_change(const Decoded *decoded, int64_t *change)
{
    const ZydisDecodedOperand *to = &decoded->operands[0], *from = &decoded->operands[1];
    ZydisMnemonic mnemonic = decoded->instruction.mnemonic;
    if (decoded->instruction.operand_width != 64)
        return false;
    if (mnemonic == ZYDIS_MNEMONIC_PUSH || mnemonic == ZYDIS_MNEMONIC_POP) {
        *change = mnemonic == ZYDIS_MNEMONIC_PUSH ? -WORD : WORD;
        return !is_register(to, ZYDIS_REGISTER_RSP);
    }
    if (mnemonic != ZYDIS_MNEMONIC_ADD && mnemonic != ZYDIS_MNEMONIC_SUB)
        return false;
    if (from->type != ZYDIS_OPERAND_TYPE_IMMEDIATE)
        return false;
    *change = mnemonic == ZYDIS_MNEMONIC_ADD ? from->imm.value.s : -from->imm.value.s;
    return true;
}

static bool follow_registers(const Decoded *decoded, WayOut *way)
{
    if (writes(decoded, ZYDIS_REGISTER_RBP)) {
        bool pops = decoded->instruction.mnemonic == ZYDIS_MNEMONIC_POP;
        /* A slot below the stack pointer is yet to be filled, with the value that is there now. */
        way->frame_pointer = !pops                  ? FRAME_POINTER_LOST
                             : way->return_slot < 0 ? FRAME_POINTER_KEPT
                                                    : FRAME_POINTER_SAVED;
        way->frame_pointer_slot = way->return_slot;
    }
    int64_t change = 0;
    if (writes(decoded, ZYDIS_REGISTER_RSP) && !stack_change(decoded, &change))
        return false;
    if (ABS(way->return_slot + change) > MAX_DEPTH)
        return false;
    way->return_slot += (int32_t)change;
    return true;
}

static bool is_aligned(const Path *path, int32_t excess)
{
    return path->call_slot == NO_CALL ||
           (path->way.return_slot - path->call_slot - excess) % CALL_ALIGNMENT == 0;
}

static bool traps(ZydisMnemonic mnemonic)
{
    return mnemonic == ZYDIS_MNEMONIC_HLT || mnemonic == ZYDIS_MNEMONIC_INT3 ||
           mnemonic == ZYDIS_MNEMONIC_UD2 || mnemonic == ZYDIS_MNEMONIC_UD1;
}

/* Moves past one instruction, and returns whether the path goes on. A branch adds to `others`. */
static bool advance(Path *path, const Decoded *decoded, GArray *others)
{
    const ZydisDecodedOperand *target = &decoded->operands[0];
    path->offset += decoded->instruction.length;
    switch (decoded->instruction.meta.category) {
    case ZYDIS_CATEGORY_RET:
        path->way.found = decoded->instruction.mnemonic == ZYDIS_MNEMONIC_RET &&
                          path->way.return_slot >= 0 && is_aligned(path, WORD);
        return false;
    case ZYDIS_CATEGORY_CALL:
        if (!is_aligned(path, 0))
            return false;
        path->call_slot = path->way.return_slot;
        return true;
    case ZYDIS_CATEGORY_COND_BR:
    case ZYDIS_CATEGORY_UNCOND_BR:
        if (target->type == ZYDIS_OPERAND_TYPE_IMMEDIATE && target->imm.is_relative) {
            Path taken = *path;
            taken.offset += target->imm.value.u;
            g_array_append_val(others, taken);
        }
        return decoded->instruction.meta.category == ZYDIS_CATEGORY_COND_BR;
    default:
        return !traps(decoded->instruction.mnemonic) && follow_registers(decoded, &path->way);
    }
}

WayOut way_out_find(Module *module, uint64_t offset, bool after_call)
{
    g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);
    g_autoptr(GArray) paths = g_array_new(FALSE, FALSE, sizeof(Path));
    Path path = {.offset = offset, .call_slot = after_call ? 0 : NO_CALL};
    g_array_append_val(paths, path);
    for (guint i = 0; i < paths->len && !path.way.found; i++) {
        path = g_array_index(paths, Path, i);
        Decoded decoded;
        bool goes_on = true;
        while (goes_on && g_hash_table_size(seen) < MAX_INSTRUCTIONS &&
               g_hash_table_add(seen, GSIZE_TO_POINTER(path.offset)))
            goes_on = decode(module, path.offset, &decoded) && advance(&path, &decoded, paths);
    }
    return path.way;
}

WayOut way_out_of_trampoline(Module *module, uint64_t offset)
{
    static const uint8_t ending[] = {0x48, 0x83, 0xc4, 0x08, 0xc3}; /* add $8, %rsp; ret */
    g_autoptr(GBytes) code = module_read_code(module, offset, sizeof ending);
    return (WayOut){.found =
                        code && memcmp(g_bytes_get_data(code, NULL), ending, sizeof ending) == 0,
                    .return_slot = WORD};
}
