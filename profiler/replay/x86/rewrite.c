#include "profiler/replay/x86/rewrite.h"

#include <string.h>

#define SHORT_JUMP_IF_RCX_ZERO 0xe3
#define MODRM_REG_BITS 0x38

/* What one block's rewriting needs at every step. */
typedef struct {
    CodeCache *cache;
    Emitter *hot;
    uint32_t number;
    bool traced;
} Rewriter;

static bool fits_32_bits(uint64_t value)
{
    return value <= INT32_MAX;
}

static uint32_t add_exit(CodeCache *cache, Exit exit)
{
    g_array_append_val(cache->exits, exit);
    return cache->exits->len - 1;
}

CodeOffset rewrite_exit(CodeCache *cache, Exit exit)
{
    return emit_exit(&cache->cold, add_exit(cache, exit));
}

static void spill_pair(Emitter *emitter)
{
    emit_spill(emitter, RAX, 0);
    emit_spill(emitter, RCX, 1);
}

static void reload_pair(Emitter *emitter)
{
    emit_reload(emitter, RAX, 0);
    emit_reload(emitter, RCX, 1);
}

/* Returns the table's entry for the address in RAX. Overwrites RCX. */
static Location emit_table_index(Emitter *emitter, uint32_t table)
{
    Location slot = in_shared(table);
    slot.index = RCX;
    slot.scale = sizeof(uint64_t);
    EMIT(emitter, 0x0f, 0xb7, 0xc8); /* movzwl %ax, %ecx */
    return slot;
}

/* Counting */

static void emit_count(Emitter *hot, uint32_t number, CpuFlags live_flags)
{
    Location counter = in_shared(SHARED_COUNTERS + number * sizeof(uint64_t));
    if (!(live_flags & ~CARRY_FLAG)) {
        emit_wide(hot, OPCODE_GROUP5, EXTENSION_INC, counter);
        return;
    }
    /* The register that compilers use least, so the guest seldom waits for it. */
    emit_spill(hot, R11, 0);
    emit_wide(hot, OPCODE_LOAD, R11, counter);
    EMIT(hot, 0x4d, 0x8d, 0x5b, 0x01); /* lea 1(%r11), %r11 */
    emit_wide(hot, OPCODE_STORE, R11, counter);
    emit_reload(hot, R11, 0);
}

/* Operands */

/* The same address for an instruction of ours. May load RAX with a part of it. */
static Location address_of(Emitter *hot, const GuestInstruction *instruction,
                           const ZydisDecodedOperand *operand)
{
    Location memory = {
        .segment = operand->mem.segment == ZYDIS_REGISTER_FS ? PREFIX_FS : 0,
        .narrow = instruction->info.address_width == 32,
        .base = gpr_of(operand->mem.base),
        .index = gpr_of(operand->mem.index),
        .scale = operand->mem.scale,
        .displacement = operand->mem.disp.value,
    };
    if (operand->mem.base == ZYDIS_REGISTER_RIP) {
        emit_load_constant(hot, RAX, guest_absolute_address(instruction, operand));
        memory.base = RAX;
        memory.displacement = 0;
    }
    return memory;
}

/* Bits 1 and 0 of the result extend a SIB byte's index and the base, as in a REX prefix. */
static unsigned register_extensions(const GuestInstruction *instruction)
{
    const ZydisDecodedInstruction *info = &instruction->info;
    switch (info->encoding) {
    case ZYDIS_INSTRUCTION_ENCODING_VEX:
        return !info->raw.vex.X << 1 | !info->raw.vex.B;
    case ZYDIS_INSTRUCTION_ENCODING_EVEX: /* from the bytes, since Zydis 5 renames these fields */
        return (instruction->bytes[info->raw.evex.offset + 1] >> 5 & 3) ^ 3;
    case ZYDIS_INSTRUCTION_ENCODING_XOP:
        return !info->raw.xop.X << 1 | !info->raw.xop.B;
    default:
        return info->raw.rex.X << 1 | info->raw.rex.B;
    }
}

/* One that the instruction does not use, and that its ModRM byte can name as the base. */
static Gpr spare_base(const GuestInstruction *instruction)
{
    unsigned used = 1U << RSP | 1U << (R8 + RSP);
    for (unsigned i = 0; i < instruction->info.operand_count; i++) {
        const ZydisDecodedOperand *operand = &instruction->operands[i];
        if (operand->type == ZYDIS_OPERAND_TYPE_REGISTER && gpr_of(operand->reg.value) != NO_GPR)
            used |= 1U << gpr_of(operand->reg.value);
    }
    Gpr spare = register_extensions(instruction) & 1 ? R8 + RDI : RDI;
    while (used >> spare & 1)
        spare--;
    return spare;
}

/* Copies it with other bits for the memory operand in its ModRM byte, and maybe a SIB byte. */
static void copy_with_operand(Emitter *hot, const GuestInstruction *instruction, uint8_t mod_rm,
                              bool absolute, uint32_t displacement)
{
    unsigned mod_rm_at = instruction->info.raw.modrm.offset;
    unsigned rest = instruction->info.raw.disp.offset + sizeof displacement;
    emit_bytes(hot, instruction->bytes, mod_rm_at);
    EMIT(hot, (instruction->bytes[mod_rm_at] & MODRM_REG_BITS) | mod_rm);
    if (absolute)
        EMIT(hot, 0x25); /* no base, no index */
    emit_u32(hot, displacement);
    emit_bytes(hot, instruction->bytes + rest, instruction->info.length - rest);
}

/* Our code is too far from the guest's to keep such an operand, so it gets a base register. */
static void emit_rip_relative(Emitter *hot, const GuestInstruction *instruction, uint64_t address)
{
    const ZydisDecodedInstruction *info = &instruction->info;
    const ZydisDecodedOperand *first = &instruction->operands[0];
    Gpr result = first->type == ZYDIS_OPERAND_TYPE_REGISTER && info->operand_width == 64
                     ? gpr_of(first->reg.value)
                     : NO_GPR;
    if (fits_32_bits(address) && !(register_extensions(instruction) & 2) &&
        info->length < ZYDIS_MAX_INSTRUCTION_LENGTH) {
        copy_with_operand(hot, instruction, 0x04, true, address);
    } else if (result != NO_GPR && info->mnemonic == ZYDIS_MNEMONIC_LEA) {
        emit_load_constant(hot, result, address);
    } else if (result != NO_GPR && info->mnemonic == ZYDIS_MNEMONIC_MOV &&
               !(info->attributes & ZYDIS_ATTRIB_HAS_SEGMENT_FS)) {
        emit_load_constant(hot, result, address);
        emit_wide(hot, OPCODE_LOAD, result, at_register(result, 0));
    } else {
        Gpr base = spare_base(instruction);
        emit_spill(hot, base, 0);
        emit_load_constant(hot, base, address);
        copy_with_operand(hot, instruction, 0x80 | (base & 7), false, 0);
        emit_reload(hot, base, 0);
    }
}

static void emit_read_time_stamp(Emitter *hot, bool with_cpu_number)
{
    emit_wide(hot, OPCODE_LOAD, RDX, IN_CONTROL(time_stamp));
    emit_wide(hot, OPCODE_LOAD, RAX, IN_CONTROL(time_stamp_step));
    EMIT(hot, 0x48, 0x8d, 0x14, 0x02); /* lea (%rdx,%rax), %rdx */
    emit_wide(hot, OPCODE_STORE, RDX, IN_CONTROL(time_stamp));
    EMIT(hot, 0x89, 0xd0); /* mov %edx, %eax */
    emit_plain(hot, OPCODE_LOAD, RDX, in_shared(offsetof(Control, time_stamp) + sizeof(uint32_t)));
    if (with_cpu_number)
        emit_load_constant(hot, RCX, 0);
}

static void emit_ordinary(Emitter *hot, const GuestInstruction *instruction)
{
    ZydisMnemonic mnemonic = instruction->info.mnemonic;
    const ZydisDecodedOperand *memory = guest_memory_operand(instruction);
    if (mnemonic == ZYDIS_MNEMONIC_RDTSC || mnemonic == ZYDIS_MNEMONIC_RDTSCP)
        emit_read_time_stamp(hot, mnemonic == ZYDIS_MNEMONIC_RDTSCP);
    else if (memory && memory->mem.base == ZYDIS_REGISTER_RIP)
        emit_rip_relative(hot, instruction, guest_absolute_address(instruction, memory));
    else
        emit_bytes(hot, instruction->bytes, instruction->info.length);
}

/* Tracing */

static Location in_trace(int words_from_cursor)
{
    Location memory = in_shared(SHARED_TRACE + TRACE_BYTES + words_from_cursor * 8);
    memory.base = RCX;
    return memory;
}

/* Takes room for the block's whole record, unless the cursor's sign says that the trace is full. */
static void emit_trace_start(const Rewriter *rewriter, uint64_t address, unsigned accesses)
{
    Emitter *hot = rewriter->hot, *cold = &rewriter->cache->cold;
    CodeOffset full = cold->at;
    emit_reload(cold, RCX, 1);
    rewrite_exit(rewriter->cache, (Exit){.kind = EXIT_TRACE_FULL, .address = address});

    emit_spill(hot, RCX, 1);
    emit_plain(hot, OPCODE_LOAD_BYTE, RCX, in_shared(offsetof(Control, trace_cursor) + 7));
    EMIT(hot, SHORT_JUMP_IF_RCX_ZERO, 2, 0xeb, JUMP_BYTES);
    emit_jump(hot, JUMP_ALWAYS, full);
    emit_wide(hot, OPCODE_LOAD, RCX, IN_CONTROL(trace_cursor));
    emit_wide(hot, OPCODE_STORE_IMMEDIATE, 0, in_trace(0));
    emit_u32(hot, rewriter->number);
    emit_wide(hot, OPCODE_LEA, RCX, at_register(RCX, (1 + accesses) * sizeof(uint64_t)));
    emit_wide(hot, OPCODE_STORE, RCX, IN_CONTROL(trace_cursor));
    emit_reload(hot, RCX, 1);
}

/* A gather or scatter is recorded by its first element. Returns the register with that index. */
static Gpr emit_first_index(Emitter *hot, const GuestInstruction *instruction,
                            const ZydisDecodedOperand *operand)
{
    Gpr index = gpr_of(operand->mem.base) == RAX ? RCX : RAX;
    unsigned vector = (uint8_t)ZydisRegisterGetId(operand->mem.index);
    uint8_t high_bit = vector & 8 ? 0 : 0x80, mod_rm = 0xc0 | (vector & 7) << 3 | index;
    if (vector < 16) /* vmovq %xmm, index */
        EMIT(hot, 0xc4, high_bit | 0x61, 0xf9, 0x7e, mod_rm);
    else
        EMIT(hot, 0x62, high_bit | 0x61, 0xfd, 0x08, 0x7e, mod_rm);
    /* The even opcodes have indices of 32 bits: movslq. */
    if (!(instruction->info.opcode & 1))
        EMIT(hot, 0x48, 0x63, 0xc0 | index << 3 | index);
    return index;
}

static void emit_trace_access(Emitter *hot, const GuestInstruction *instruction, int remaining)
{
    const ZydisDecodedOperand *operand = guest_memory_operand(instruction);
    spill_pair(hot);
    Location memory = address_of(hot, instruction, operand);
    if (zydis_has_vector_index(operand))
        memory.index = emit_first_index(hot, instruction, operand);
    emit_wide(hot, OPCODE_LEA, RAX, memory);
    emit_wide(hot, OPCODE_LOAD, RCX, IN_CONTROL(trace_cursor));
    emit_wide(hot, OPCODE_STORE, RAX, in_trace(-remaining));
    reload_pair(hot);
}

static void emit_note_exchange(Emitter *hot, const GuestInstruction *instruction)
{
    spill_pair(hot);
    Location word = address_of(hot, instruction, guest_memory_operand(instruction));
    emit_wide(hot, OPCODE_LEA, RAX, word);
    emit_wide(hot, OPCODE_STORE, RAX, emit_table_index(hot, SHARED_EXCHANGES));
    reload_pair(hot);
}

/* The guest is never resumed from there, so RCX need not be restored. */
static void emit_meeting(const Rewriter *rewriter, uint64_t address)
{
    Emitter *hot = rewriter->hot;
    Exit exit = {.kind = EXIT_MEETING, .address = address, .traced = rewriter->traced};
    emit_spill(hot, RCX, 1);
    emit_wide(hot, OPCODE_LOAD, RCX, IN_CONTROL(stops_at_meetings));
    EMIT(hot, SHORT_JUMP_IF_RCX_ZERO, JUMP_BYTES);
    emit_jump(hot, JUMP_ALWAYS, rewrite_exit(rewriter->cache, exit));
    emit_reload(hot, RCX, 1);
}

/* Branches */

uint32_t lookup_slot(uint64_t target, bool traced)
{
    return SHARED_LOOKUP + (traced * LOOKUP_ENTRIES + target % LOOKUP_ENTRIES) * sizeof(uint64_t);
}

static void emit_link(const Rewriter *rewriter, JumpCondition condition, uint64_t target)
{
    Link link = {target, emit_jump(rewriter->hot, condition, 0), rewriter->traced};
    g_array_append_val(rewriter->cache->links, link);
}

/* The target is in RAX, and both it and RCX are spilled. */
static void emit_with_table_entry(Emitter *emitter, int extension, uint32_t table)
{
    emit_plain(emitter, OPCODE_GROUP5, extension, emit_table_index(emitter, table));
}

static void emit_lookup(Emitter *emitter, bool traced)
{
    emit_with_table_entry(emitter, EXTENSION_JMP, lookup_slot(0, traced));
}

CodeOffset rewrite_landing(CodeCache *cache, uint64_t target, CodeOffset next)
{
    Emitter *hot = &cache->hot;
    CodeOffset start = hot->at;
    /* A comparison would change the flags. */
    emit_load_constant(hot, RCX, -target);
    EMIT(hot, 0x48, 0x8d, 0x0c, 0x01); /* lea (%rcx,%rax), %rcx */
    EMIT(hot, SHORT_JUMP_IF_RCX_ZERO, JUMP_BYTES);
    emit_jump(hot, JUMP_ALWAYS, next);
    reload_pair(hot);
    return start;
}

CodeOffset rewrite_end_of_landings(CodeCache *cache, bool traced)
{
    CodeOffset start = cache->cold.at;
    emit_wide(&cache->cold, OPCODE_STORE, RAX, IN_CONTROL(branch_target));
    reload_pair(&cache->cold);
    rewrite_exit(cache, (Exit){.kind = EXIT_LOOKUP, .traced = traced});
    return start;
}

static void emit_push_return_address(const Rewriter *rewriter, uint64_t address)
{
    if (fits_32_bits(address)) {
        EMIT(rewriter->hot, 0x68);
        emit_u32(rewriter->hot, address);
    } else {
        emit_with_literal(rewriter->hot, OPCODE_GROUP5, EXTENSION_PUSH,
                          emit_literal(&rewriter->cache->cold, address));
    }
}

/* The return has left our address below the stack pointer, where later frames may show it. */
static void emit_restore_return_address(Emitter *emitter)
{
    EMIT(emitter, 0x48, 0x89, 0x44, 0x24, 0xf8); /* mov %rax, -8(%rsp) */
}

void rewrite_unforeseen_return(CodeCache *cache)
{
    cache->unforeseen_return = cache->cold.at;
    emit_restore_return_address(&cache->cold);
    emit_lookup(&cache->cold, false);
}

/*
 * A real call and a real return let the core predict the return. The call's own address goes into
 * a table, and the guest's takes its place on the stack.
 */
static void emit_call_start(const Rewriter *rewriter, uint64_t next)
{
    Emitter *hot = rewriter->hot;
    if (!rewriter->traced) {
        EMIT(hot, 0xe8, 0, 0, 0, 0); /* call */
        CodeOffset call_end = hot->at;
        emit_restore_return_address(hot);
        rewrite_landing(rewriter->cache, next, rewriter->cache->unforeseen_return);
        emit_link(rewriter, JUMP_ALWAYS, next);
        patch_jump(hot->code, call_end, hot->at);
        emit_plain(hot, OPCODE_POP, 0,
                   in_shared(SHARED_RETURNS + next % LOOKUP_ENTRIES * sizeof(uint64_t)));
    }
    emit_push_return_address(rewriter, next);
}

static void emit_load_target(Emitter *hot, const GuestInstruction *branch)
{
    const ZydisDecodedOperand *operand = &branch->operands[0];
    spill_pair(hot);
    if (operand->type == ZYDIS_OPERAND_TYPE_REGISTER)
        emit_wide(hot, OPCODE_LEA, RAX, at_register(gpr_of(operand->reg.value), 0));
    else
        emit_wide(hot, OPCODE_LOAD, RAX, address_of(hot, branch, operand));
}

static void emit_return(const Rewriter *rewriter, const GuestInstruction *branch)
{
    Emitter *hot = rewriter->hot;
    bool pops_arguments = zydis_visible_operands(&branch->info) > 0;
    spill_pair(hot);
    EMIT(hot, 0x58); /* pop %rax */
    if (pops_arguments)
        emit_wide(hot, OPCODE_LEA, RSP, at_register(RSP, (int32_t)branch->operands[0].imm.value.u));
    if (pops_arguments || rewriter->traced) {
        emit_lookup(hot, rewriter->traced);
        return;
    }
    emit_with_table_entry(hot, EXTENSION_PUSH, SHARED_RETURNS);
    EMIT(hot, 0xc3); /* ret */
}

static void emit_conditional(const Rewriter *rewriter, const GuestInstruction *branch)
{
    uint64_t target = guest_absolute_address(branch, &branch->operands[0]);
    if ((branch->info.opcode & 0xf0) != 0xe0) {
        emit_link(rewriter, branch->info.opcode & 0xf, target);
        return;
    }
    /* loop and jrcxz reach only 127 bytes: to a jump that the other path skips. */
    emit_bytes(rewriter->hot, branch->bytes, branch->info.length - 1);
    EMIT(rewriter->hot, 2, 0xeb, JUMP_BYTES);
    emit_link(rewriter, JUMP_ALWAYS, target);
}

static void emit_last(const Rewriter *rewriter, const GuestInstruction *last, BlockEnding ending)
{
    uint64_t next = last->address + last->info.length;
    switch (ending) {
    case ENDS_OPEN:
        emit_ordinary(rewriter->hot, last);
        emit_link(rewriter, JUMP_ALWAYS, next);
        break;
    case ENDS_IN_CONDITIONAL_JUMP:
        emit_conditional(rewriter, last);
        emit_link(rewriter, JUMP_ALWAYS, next);
        break;
    case ENDS_IN_CALL:
    case ENDS_IN_JUMP:
        if (ending == ENDS_IN_CALL)
            emit_call_start(rewriter, next);
        emit_link(rewriter, JUMP_ALWAYS, guest_absolute_address(last, &last->operands[0]));
        break;
    case ENDS_IN_INDIRECT_CALL:
    case ENDS_IN_INDIRECT_JUMP:
        emit_load_target(rewriter->hot, last);
        if (ending == ENDS_IN_INDIRECT_CALL)
            emit_call_start(rewriter, next);
        emit_lookup(rewriter->hot, rewriter->traced);
        break;
    case ENDS_IN_RETURN:
        emit_return(rewriter, last);
        break;
    case ENDS_IN_SYSTEM_CALL: {
        Exit exit = {.kind = EXIT_SYSTEM_CALL, .address = next, .traced = rewriter->traced};
        emit_exit(rewriter->hot, add_exit(rewriter->cache, exit));
        break;
    }
    }
}

/* Blocks */

static bool has_probe(const GPtrArray *probes, uint64_t address)
{
    for (guint i = 0; probes && i < probes->len; i++) {
        if (((const Probe *)probes->pdata[i])->address == address)
            return true;
    }
    return false;
}

static void emit_probes(const Rewriter *rewriter, const GuestInstruction *instruction,
                        unsigned instructions_done, const GPtrArray *probes)
{
    CodeCache *cache = rewriter->cache;
    Exit exit = {
        .kind = EXIT_PROBE,
        .address = instruction->address,
        .block = rewriter->number,
        .instructions_done = instructions_done,
    };
    exit.code = probes_emit(probes, instruction->address, instruction->live_flags != 0,
                            cache->exits->len, &cache->hot, &cache->cold);
    add_exit(cache, exit);
}

CodeOffset rewrite_block(CodeCache *cache, const GuestBlock *block, uint32_t number, bool traced,
                         const GPtrArray *probes)
{
    Rewriter rewriter = {cache, &cache->hot, number, traced};
    CodeOffset start = cache->hot.at;
    int accesses = 0;
    for (unsigned i = 0; traced && i < block->count; i++)
        accesses += guest_access_is_traced(&block->instructions[i]);
    if (traced)
        emit_trace_start(&rewriter, block->address, accesses);
    emit_count(&cache->hot, number, block->instructions[0].live_flags);

    for (unsigned i = 0; i < block->count; i++) {
        const GuestInstruction *instruction = &block->instructions[i];
        if (has_probe(probes, instruction->address))
            emit_probes(&rewriter, instruction, i, probes);
        if (guest_may_meet(instruction))
            emit_meeting(&rewriter, instruction->address);
        if (traced && guest_access_is_traced(instruction))
            emit_trace_access(&cache->hot, instruction, accesses--);
        if (guest_is_exchange(instruction))
            emit_note_exchange(&cache->hot, instruction);
        if (i + 1 < block->count)
            emit_ordinary(&cache->hot, instruction);
        else
            emit_last(&rewriter, instruction, block->ending);
    }
    return start;
}
