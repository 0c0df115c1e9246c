#include "profiler/replay/x86/guest_code.h"

#define REPEATED (ZYDIS_ATTRIB_HAS_REP | ZYDIS_ATTRIB_HAS_REPE | ZYDIS_ATTRIB_HAS_REPNE)

Gpr gpr_of(ZydisRegister reg)
{
    ZydisRegister whole = ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, reg);
    bool general = whole >= ZYDIS_REGISTER_RAX && whole <= ZYDIS_REGISTER_R15;
    return general ? (Gpr)(whole - ZYDIS_REGISTER_RAX) : NO_GPR;
}

const ZydisDecodedOperand *guest_memory_operand(const GuestInstruction *instruction)
{
    for (unsigned i = 0; i < zydis_visible_operands(&instruction->info); i++) {
        if (instruction->operands[i].type == ZYDIS_OPERAND_TYPE_MEMORY)
            return &instruction->operands[i];
    }
    return NULL;
}

uint64_t guest_absolute_address(const GuestInstruction *instruction,
                                const ZydisDecodedOperand *operand)
{
    ZyanU64 address = 0;
    ZydisCalcAbsoluteAddress(&instruction->info, operand, instruction->address, &address);
    return address;
}

bool guest_may_meet(const GuestInstruction *instruction)
{
    return instruction->info.mnemonic == ZYDIS_MNEMONIC_PAUSE || guest_is_exchange(instruction);
}

bool guest_access_is_traced(const GuestInstruction *instruction)
{
    const ZydisDecodedOperand *operand = guest_memory_operand(instruction);
    return operand &&
           (operand->mem.type == ZYDIS_MEMOP_TYPE_MEM || zydis_has_vector_index(operand)) &&
           operand->mem.segment != ZYDIS_REGISTER_FS &&
           (instruction->info.attributes & ZYDIS_ATTRIB_HAS_MODRM) &&
           instruction->info.mnemonic != ZYDIS_MNEMONIC_NOP;
}

bool guest_is_exchange(const GuestInstruction *instruction)
{
    const ZydisDecodedOperand *operand = guest_memory_operand(instruction);
    if (!operand || operand->mem.segment == ZYDIS_REGISTER_FS)
        return false;
    switch (instruction->info.mnemonic) {
    case ZYDIS_MNEMONIC_XCHG:
        return true;
    case ZYDIS_MNEMONIC_XADD:
    case ZYDIS_MNEMONIC_CMPXCHG:
    case ZYDIS_MNEMONIC_CMPXCHG8B:
    case ZYDIS_MNEMONIC_CMPXCHG16B:
    case ZYDIS_MNEMONIC_DEC: /* as glibc takes a spin lock */
    case ZYDIS_MNEMONIC_BTS:
    case ZYDIS_MNEMONIC_BTR:
        return instruction->info.attributes & ZYDIS_ATTRIB_HAS_LOCK;
    default:
        return false;
    }
}

static BlockEnding ending_of(const GuestInstruction *instruction)
{
    bool direct = instruction->info.raw.imm[0].is_relative;
    switch (instruction->info.mnemonic) {
    case ZYDIS_MNEMONIC_JMP:
        return direct ? ENDS_IN_JUMP : ENDS_IN_INDIRECT_JUMP;
    case ZYDIS_MNEMONIC_CALL:
        return direct ? ENDS_IN_CALL : ENDS_IN_INDIRECT_CALL;
    case ZYDIS_MNEMONIC_RET:
        return ENDS_IN_RETURN;
    case ZYDIS_MNEMONIC_SYSCALL:
        return ENDS_IN_SYSTEM_CALL;
    default:
        return direct ? ENDS_IN_CONDITIONAL_JUMP : ENDS_OPEN;
    }
}

/* Whether it would take control out of translated code, or take GS from us. */
static bool escapes(const GuestInstruction *instruction)
{
    bool branches = ending_of(instruction) != ENDS_OPEN;
    for (unsigned i = 0; i < instruction->info.operand_count; i++) {
        const ZydisDecodedOperand *operand = &instruction->operands[i];
        if (operand->type != ZYDIS_OPERAND_TYPE_REGISTER ||
            !(operand->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE))
            continue;
        ZydisRegisterClass kind = ZydisRegisterGetClass(operand->reg.value);
        if (kind == ZYDIS_REGCLASS_SEGMENT || (kind == ZYDIS_REGCLASS_IP && !branches))
            return true;
    }
    return instruction->info.meta.branch_type == ZYDIS_BRANCH_TYPE_FAR;
}

static bool is_supported(const GuestInstruction *instruction)
{
    const ZydisDecodedInstruction *info = &instruction->info;
    switch (info->mnemonic) {
    case ZYDIS_MNEMONIC_SYSCALL:
        return true;
    case ZYDIS_MNEMONIC_XBEGIN:
    case ZYDIS_MNEMONIC_RDGSBASE:
    case ZYDIS_MNEMONIC_WRGSBASE:
    case ZYDIS_MNEMONIC_UD2:
    case ZYDIS_MNEMONIC_HLT:
        return false;
    default:
        break;
    }
    const ZydisDecodedOperand *memory = guest_memory_operand(instruction);
    bool narrow_branch = ending_of(instruction) != ENDS_OPEN && info->operand_width == 16;
    return !escapes(instruction) && !narrow_branch &&
           info->meta.category != ZYDIS_CATEGORY_INTERRUPT &&
           !(info->attributes & ZYDIS_ATTRIB_HAS_SEGMENT_GS) &&
           !(memory && memory->mem.base == ZYDIS_REGISTER_EIP);
}

/* Only the common cases: shifts may leave the flags alone, and "undefined" may mean unchanged. */
static CpuFlags overwritten_flags(ZydisMnemonic mnemonic)
{
    switch (mnemonic) {
    case ZYDIS_MNEMONIC_ADD:
    case ZYDIS_MNEMONIC_SUB:
    case ZYDIS_MNEMONIC_CMP:
    case ZYDIS_MNEMONIC_NEG:
    case ZYDIS_MNEMONIC_AND:
    case ZYDIS_MNEMONIC_OR:
    case ZYDIS_MNEMONIC_XOR:
    case ZYDIS_MNEMONIC_TEST:
    case ZYDIS_MNEMONIC_COMISS:
    case ZYDIS_MNEMONIC_COMISD:
    case ZYDIS_MNEMONIC_UCOMISS:
    case ZYDIS_MNEMONIC_UCOMISD:
        return STATUS_FLAGS;
    case ZYDIS_MNEMONIC_INC:
    case ZYDIS_MNEMONIC_DEC:
        return STATUS_FLAGS & ~CARRY_FLAG;
    default:
        return 0;
    }
}

static void find_live_flags(GuestBlock *block, CpuFlags live)
{
    for (unsigned i = block->count; i-- > 0;) {
        GuestInstruction *instruction = &block->instructions[i];
        live &= ~overwritten_flags(instruction->info.mnemonic);
        live |= zydis_flags_read(&instruction->info) & STATUS_FLAGS;
        instruction->live_flags = live;
    }
}

bool guest_block_decode(GuestBlock *block)
{
    unsigned available = block->size;
    block->size = block->count = 0;
    block->ending = ENDS_OPEN;
    while (block->ending == ENDS_OPEN && block->count < MAX_BLOCK_INSTRUCTIONS) {
        GuestInstruction *next = &block->instructions[block->count];
        next->address = block->address + block->size;
        next->bytes = block->bytes + block->size;
        if (!zydis_decode(next->bytes, available - block->size, &next->info, next->operands) ||
            !is_supported(next))
            break;
        block->ending = ending_of(next);
        block->size += next->info.length;
        block->count++;
    }
    find_live_flags(block, STATUS_FLAGS);
    return block->count > 0;
}

uint64_t guest_block_successor(const GuestBlock *block)
{
    const GuestInstruction *last = &block->instructions[block->count - 1];
    bool direct = block->ending == ENDS_IN_JUMP || block->ending == ENDS_IN_CALL;
    return direct ? guest_absolute_address(last, &last->operands[0]) : 0;
}

void guest_block_look_ahead(GuestBlock *block, const uint8_t *bytes, size_t size)
{
    ZydisDecodedInstruction info;
    for (size_t at = 0;
         zydis_decode(bytes + at, size - at, &info, NULL) &&
         info.meta.branch_type == ZYDIS_BRANCH_TYPE_NONE &&
         info.mnemonic != ZYDIS_MNEMONIC_SYSCALL && !(zydis_flags_read(&info) & STATUS_FLAGS);
         at += info.length) {
        if (overwritten_flags(info.mnemonic) == STATUS_FLAGS) {
            find_live_flags(block, 0);
            return;
        }
    }
}

bool guest_code_repeats(const uint8_t *bytes, size_t size)
{
    ZydisDecodedInstruction info;
    return zydis_decode(bytes, size, &info, NULL) && (info.attributes & REPEATED);
}
