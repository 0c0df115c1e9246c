/* x86-64, through Zydis. */
#include "symbolize/decode/decoders.h"
#include "symbolize/decode/zydis.h"

#include <glib.h>
#include <string.h>

#define FLAGS register_bit(X86_SP)
#define FIRST_MASK_REGISTER 24
#define X87_STACK register_bit(X86_IP) /* all of it, under a number that is otherwise unused */
#define TEXT_SIZE 256

typedef struct {
    ZydisDecodedInstruction head;
    ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
} Decoded;

/* Mnemonics by how they start, after any "v". The first match counts. */
typedef struct {
    const char *prefix;
    Operation operation;
} Family;

static const Family vector_families[] = {
    {"mov", OP_MOVE},          {"broadcast", OP_MOVE},     {"pbroadcast", OP_MOVE},
    {"lddqu", OP_MOVE},        {"maskmov", OP_MOVE},       {"pmaskmov", OP_MOVE},
    {"add", OP_FLOAT_ADD},     {"sub", OP_FLOAT_ADD},      {"hadd", OP_FLOAT_ADD},
    {"hsub", OP_FLOAT_ADD},    {"mul", OP_FLOAT_MULTIPLY}, {"fmadd", OP_FLOAT_FMA},
    {"fmsub", OP_FLOAT_FMA},   {"fnm", OP_FLOAT_FMA},      {"div", OP_FLOAT_DIVIDE},
    {"sqrt", OP_FLOAT_DIVIDE}, {"cvt", OP_FLOAT_OTHER},    {"min", OP_FLOAT_OTHER},
    {"max", OP_FLOAT_OTHER},   {"cmp", OP_FLOAT_OTHER},    {"comi", OP_FLOAT_OTHER},
    {"ucomi", OP_FLOAT_OTHER}, {"round", OP_FLOAT_OTHER},  {"rndscale", OP_FLOAT_OTHER},
    {"rcp", OP_FLOAT_OTHER},   {"rsqrt", OP_FLOAT_OTHER},  {"pmul", OP_MULTIPLY},
    {"pmadd", OP_MULTIPLY},    {"aes", OP_MULTIPLY},       {"sha", OP_MULTIPLY},
    {"pclmul", OP_MULTIPLY},   {"gather", OP_GATHER},      {"pgather", OP_GATHER},
    {"scatter", OP_GATHER},    {"pscatter", OP_GATHER},    {"shuf", OP_SHUFFLE},
    {"pshuf", OP_SHUFFLE},     {"perm", OP_SHUFFLE},       {"unpck", OP_SHUFFLE},
    {"punpck", OP_SHUFFLE},    {"insert", OP_SHUFFLE},     {"pinsr", OP_SHUFFLE},
    {"extract", OP_SHUFFLE},   {"pextr", OP_SHUFFLE},      {"align", OP_SHUFFLE},
    {"palign", OP_SHUFFLE},    {"pack", OP_SHUFFLE},       {"pmov", OP_SHUFFLE},
    {"psrldq", OP_SHUFFLE},    {"pslldq", OP_SHUFFLE},     {"pand", OP_BITWISE},
    {"por", OP_BITWISE},       {"pxor", OP_BITWISE},       {"and", OP_BITWISE},
    {"or", OP_BITWISE},        {"xor", OP_BITWISE},        {"pternlog", OP_BITWISE},
    {"", OP_VECTOR},
};

static const Family x87_families[] = {
    {"fadd", OP_FLOAT_ADD},    {"fsub", OP_FLOAT_ADD},     {"fmul", OP_FLOAT_MULTIPLY},
    {"fdiv", OP_FLOAT_DIVIDE}, {"fsqrt", OP_FLOAT_DIVIDE}, {"fprem", OP_DIVIDE},
    {"fld", OP_MOVE},          {"fst", OP_MOVE},           {"fxch", OP_MOVE},
    {"", OP_FLOAT_OTHER},
};

static bool decode(const uint8_t *code, size_t size, Decoded *decoded)
{
    return zydis_decode(code, size, &decoded->head, decoded->operands);
}

static uint8_t general_register(ZydisRegister name)
{
    static const uint8_t numbers[] = {X86_AX, X86_CX, X86_DX, X86_BX,
                                      X86_SP, X86_BP, X86_SI, X86_DI};
    ZydisRegister whole = ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, name);
    if (whole < ZYDIS_REGISTER_RAX || whole > ZYDIS_REGISTER_R15)
        return NO_REGISTER;
    return whole < ZYDIS_REGISTER_R8 ? numbers[whole - ZYDIS_REGISTER_RAX]
                                     : X86_R8 + (whole - ZYDIS_REGISTER_R8);
}

static bool is_vector_register(ZydisRegister name)
{
    return name >= ZYDIS_REGISTER_XMM0 && name <= ZYDIS_REGISTER_ZMM31;
}

static RegisterSet register_set(ZydisRegister name)
{
    if (is_vector_register(name))
        return register_bit(FIRST_VECTOR_REGISTER + ZydisRegisterGetId(name));
    if (name > ZYDIS_REGISTER_K0 && name <= ZYDIS_REGISTER_K7)
        return register_bit(FIRST_MASK_REGISTER + (name - ZYDIS_REGISTER_K0));
    if (name >= ZYDIS_REGISTER_ST0 && name <= ZYDIS_REGISTER_ST7)
        return X87_STACK;
    return register_bit(general_register(name)) & ~FLAGS;
}

static void read_address(const Decoded *decoded, const ZydisDecodedOperand *operand,
                         Instruction *instruction)
{
    MemoryOperand *memory = &instruction->memory;
    *memory = (MemoryOperand){
        .kind = ADDRESS_REGISTERS,
        .displacement = operand->mem.disp.value,
        .base = general_register(operand->mem.base),
        .index = general_register(operand->mem.index),
        .scale = MAX(operand->mem.scale, 1),
        .bytes = operand->size / 8,
    };
    if (operand->mem.segment == ZYDIS_REGISTER_FS || operand->mem.segment == ZYDIS_REGISTER_GS ||
        zydis_has_vector_index(operand) || decoded->head.address_width != 64) {
        memory->kind = ADDRESS_UNKNOWN;
    } else if (operand->mem.base == ZYDIS_REGISTER_RIP) {
        memory->kind = ADDRESS_FIXED;
        memory->displacement =
            (int64_t)(instruction->address + instruction->size + (uint64_t)memory->displacement);
    } else if (memory->base == X86_SP) {
        memory->kind = ADDRESS_STACK;
    }
}

static void read_memory(const Decoded *decoded, const ZydisDecodedOperand *operand,
                        Instruction *instruction)
{
    if (operand->mem.type == ZYDIS_MEMOP_TYPE_AGEN) {
        instruction->reads |= register_set(operand->mem.base) | register_set(operand->mem.index);
        return;
    }
    if (zydis_has_vector_index(operand))
        instruction->reads |= register_set(operand->mem.index);
    /* Of two operands, as in `push (%rax)`, the one that is written out comes first. */
    if (!instruction_accesses_memory(instruction))
        read_address(decoded, operand, instruction);
    instruction->loads |= (operand->actions & ZYDIS_OPERAND_ACTION_MASK_READ) != 0;
    instruction->stores |= (operand->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE) != 0;
}

static void read_operands(const Decoded *decoded, Instruction *instruction)
{
    for (unsigned i = 0; i < decoded->head.operand_count; i++) {
        const ZydisDecodedOperand *operand = &decoded->operands[i];
        if (operand->type == ZYDIS_OPERAND_TYPE_MEMORY)
            read_memory(decoded, operand, instruction);
        if (operand->type != ZYDIS_OPERAND_TYPE_REGISTER)
            continue;
        RegisterSet set = register_set(operand->reg.value);
        if (operand->actions & (ZYDIS_OPERAND_ACTION_MASK_READ | ZYDIS_OPERAND_ACTION_CONDWRITE))
            instruction->reads |= set;
        if (operand->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE)
            instruction->writes |= set;
    }
    if (zydis_flags_read(&decoded->head))
        instruction->reads |= FLAGS;
    if (zydis_flags_written(&decoded->head))
        instruction->writes |= FLAGS;
}

/* The widest vector register among the operands, or NULL. */
static const ZydisDecodedOperand *vector_operand(const Decoded *decoded)
{
    const ZydisDecodedOperand *widest = NULL;
    for (unsigned i = 0; i < zydis_visible_operands(&decoded->head); i++) {
        const ZydisDecodedOperand *operand = &decoded->operands[i];
        if (operand->type == ZYDIS_OPERAND_TYPE_REGISTER &&
            is_vector_register(operand->reg.value) && (!widest || operand->size > widest->size))
            widest = operand;
    }
    return widest;
}

static void read_lanes(const char *name, const ZydisDecodedOperand *vector,
                       Instruction *instruction)
{
    const char *last = name + strlen(name) - 2;
    bool scalar = name[0] != 'p' && instruction->operation != OP_MOVE &&
                  ((last[0] == 's' && strchr("sdhi", last[1])) || strstr(name, "2usi"));
    instruction->lane_bytes = MIN(vector->element_size, 64) / 8;
    if (scalar && last[1] != 'i')
        instruction->lane_bytes = last[1] == 'd' ? 8 : last[1] == 's' ? 4 : 2;
    if (!scalar && instruction->lane_bytes)
        instruction->lanes = MAX(vector->size / 8 / instruction->lane_bytes, 1);
    if (instruction->operation == OP_GATHER)
        instruction->memory.bytes = instruction->lanes * instruction->lane_bytes;
}

static Operation family_of(const Family *families, const char *name)
{
    while (families->prefix[0] &&
           (families->prefix[0] != name[0] || !g_str_has_prefix(name, families->prefix)))
        families++;
    return families->operation;
}

static uint8_t term_of(const ZydisDecodedOperand *operand)
{
    if (operand->type == ZYDIS_OPERAND_TYPE_MEMORY)
        return LOADED_VALUE;
    return operand->type == ZYDIS_OPERAND_TYPE_REGISTER ? general_register(operand->reg.value)
                                                        : NO_REGISTER;
}

static int64_t immediate_of(const ZydisDecodedOperand *operand)
{
    return operand->type == ZYDIS_OPERAND_TYPE_IMMEDIATE ? (int32_t)operand->imm.value.s : 0;
}

static Formula formula_of(const Decoded *decoded)
{
    unsigned count = zydis_visible_operands(&decoded->head);
    const ZydisDecodedOperand *to = &decoded->operands[0], *by = to + (count > 1);
    switch (decoded->head.mnemonic) {
    case ZYDIS_MNEMONIC_MOV:
    case ZYDIS_MNEMONIC_MOVSXD:
        return formula_sum(term_of(by), 1, NO_REGISTER, 0, immediate_of(by));
    case ZYDIS_MNEMONIC_CDQE:
        return formula_sum(X86_AX, 1, NO_REGISTER, 0, 0);
    case ZYDIS_MNEMONIC_ADD:
        return formula_sum(term_of(to), 1, term_of(by), 1, immediate_of(by));
    case ZYDIS_MNEMONIC_OR: /* clang's way to add to a number whose low bits are clear */
        return immediate_of(by) > 0 ? formula_sum(term_of(to), 1, NO_REGISTER, 0, immediate_of(by))
                                    : (Formula){0};
    case ZYDIS_MNEMONIC_SUB:
        return formula_sum(term_of(to), 1, term_of(by), -1, -immediate_of(by));
    case ZYDIS_MNEMONIC_INC:
        return formula_sum(term_of(to), 1, NO_REGISTER, 0, 1);
    case ZYDIS_MNEMONIC_DEC:
        return formula_sum(term_of(to), 1, NO_REGISTER, 0, -1);
    case ZYDIS_MNEMONIC_LEA:
        return formula_sum(general_register(by->mem.base), 1, general_register(by->mem.index),
                           by->mem.scale, by->mem.disp.value);
    case ZYDIS_MNEMONIC_SHL:
        return immediate_of(by) ? formula_shift(term_of(to), (unsigned)immediate_of(by))
                                : (Formula){0};
    case ZYDIS_MNEMONIC_IMUL:
        if (count == 3)
            return formula_sum(term_of(by), immediate_of(by + 1), NO_REGISTER, 0, 0);
        return count == 2 ? formula_product(term_of(to), term_of(by), 1) : (Formula){0};
    default:
        return (Formula){0};
    }
}

static Operation integer_operation(const Decoded *decoded, const Instruction *instruction)
{
    switch (decoded->head.mnemonic) {
    case ZYDIS_MNEMONIC_CMP:
    case ZYDIS_MNEMONIC_TEST:
        return OP_COMPARE;
    case ZYDIS_MNEMONIC_MUL:
    case ZYDIS_MNEMONIC_IMUL:
    case ZYDIS_MNEMONIC_MULX:
    case ZYDIS_MNEMONIC_CRC32:
    case ZYDIS_MNEMONIC_POPCNT:
    case ZYDIS_MNEMONIC_LZCNT:
    case ZYDIS_MNEMONIC_TZCNT:
    case ZYDIS_MNEMONIC_BSF:
    case ZYDIS_MNEMONIC_BSR:
    case ZYDIS_MNEMONIC_PDEP:
    case ZYDIS_MNEMONIC_PEXT:
        return OP_MULTIPLY;
    case ZYDIS_MNEMONIC_DIV:
    case ZYDIS_MNEMONIC_IDIV:
        return OP_DIVIDE;
    case ZYDIS_MNEMONIC_XCHG:
        return instruction->loads ? OP_ATOMIC : OP_SIMPLE;
    case ZYDIS_MNEMONIC_MFENCE:
    case ZYDIS_MNEMONIC_SFENCE:
        return OP_ATOMIC;
    case ZYDIS_MNEMONIC_LFENCE:
    case ZYDIS_MNEMONIC_PAUSE:
    case ZYDIS_MNEMONIC_CPUID:
    case ZYDIS_MNEMONIC_CLFLUSH:
        return OP_SYSTEM;
    case ZYDIS_MNEMONIC_CDQE:
        return OP_MOVE;
    default:
        return decoded->head.meta.category == ZYDIS_CATEGORY_DATAXFER ? OP_MOVE : OP_SIMPLE;
    }
}

static Operation operation_of(const Decoded *decoded, const Instruction *instruction)
{
    if (decoded->head.attributes & ZYDIS_ATTRIB_HAS_LOCK)
        return OP_ATOMIC;
    switch (decoded->head.meta.category) {
    case ZYDIS_CATEGORY_NOP:
    case ZYDIS_CATEGORY_WIDENOP:
        return OP_NOP;
    case ZYDIS_CATEGORY_PREFETCH:
        return OP_PREFETCH;
    case ZYDIS_CATEGORY_PUSH:
    case ZYDIS_CATEGORY_POP:
        return OP_MOVE;
    case ZYDIS_CATEGORY_STRINGOP:
        return decoded->head.attributes &
                       (ZYDIS_ATTRIB_HAS_REP | ZYDIS_ATTRIB_HAS_REPE | ZYDIS_ATTRIB_HAS_REPNE)
                   ? OP_REPEAT
                   : OP_MOVE;
    case ZYDIS_CATEGORY_SYSCALL:
    case ZYDIS_CATEGORY_SYSRET:
    case ZYDIS_CATEGORY_SYSTEM:
    case ZYDIS_CATEGORY_INTERRUPT:
    case ZYDIS_CATEGORY_IO:
    case ZYDIS_CATEGORY_RDRAND:
    case ZYDIS_CATEGORY_RDSEED:
    case ZYDIS_CATEGORY_XSAVE:
    case ZYDIS_CATEGORY_XSAVEOPT:
        return OP_SYSTEM;
    case ZYDIS_CATEGORY_X87_ALU:
        return family_of(x87_families, ZydisMnemonicGetString(decoded->head.mnemonic));
    default:
        return integer_operation(decoded, instruction);
    }
}

static BranchKind branch_of(const Decoded *decoded)
{
    switch (decoded->head.meta.category) {
    case ZYDIS_CATEGORY_COND_BR:
        return BRANCH_CONDITIONAL;
    case ZYDIS_CATEGORY_UNCOND_BR:
        if (decoded->head.mnemonic != ZYDIS_MNEMONIC_JMP)
            return BRANCH_NONE;
        return decoded->operands[0].type == ZYDIS_OPERAND_TYPE_IMMEDIATE ? BRANCH_JUMP
                                                                         : BRANCH_INDIRECT;
    case ZYDIS_CATEGORY_CALL:
        return BRANCH_CALL;
    case ZYDIS_CATEGORY_RET:
    case ZYDIS_CATEGORY_SYSRET:
        return BRANCH_RETURN;
    default:
        return decoded->head.mnemonic == ZYDIS_MNEMONIC_UD2 ||
                       decoded->head.mnemonic == ZYDIS_MNEMONIC_INT3
                   ? BRANCH_RETURN
                   : BRANCH_NONE;
    }
}

/* `xor %eax,%eax` and the like depend on nothing. */
static bool clears_register(const Decoded *decoded, const char *name)
{
    unsigned count = zydis_visible_operands(&decoded->head);
    if (count < 2)
        return false;
    const ZydisDecodedOperand *a = &decoded->operands[count - 2], *b = a + 1;
    return a->type == ZYDIS_OPERAND_TYPE_REGISTER && b->type == a->type &&
           a->reg.value == b->reg.value &&
           (strstr(name, "xor") || !strcmp(name, "sub") || g_str_has_prefix(name, "pcmpeq"));
}

static bool can_fuse(const Decoded *decoded, const Instruction *instruction)
{
    switch (decoded->head.mnemonic) {
    case ZYDIS_MNEMONIC_CMP:
    case ZYDIS_MNEMONIC_TEST:
    case ZYDIS_MNEMONIC_ADD:
    case ZYDIS_MNEMONIC_SUB:
    case ZYDIS_MNEMONIC_AND:
    case ZYDIS_MNEMONIC_INC:
    case ZYDIS_MNEMONIC_DEC:
        /* Neither Intel nor AMD fuses one that has both a displacement and an immediate. */
        return !instruction->stores && instruction->memory.kind != ADDRESS_FIXED &&
               !(decoded->head.raw.disp.size && decoded->head.raw.imm[0].size);
    default:
        return false;
    }
}

static void read_arithmetic(const Decoded *decoded, const char *name, Instruction *instruction)
{
    instruction->takes_root = strstr(name, "sqrt") != NULL;
    instruction->adds_product = instruction->operation == OP_FLOAT_FMA && strstr(name, "231");
    instruction->needs_avx = decoded->head.encoding == ZYDIS_INSTRUCTION_ENCODING_VEX ||
                             decoded->head.encoding == ZYDIS_INSTRUCTION_ENCODING_EVEX;
    unsigned count = zydis_visible_operands(&decoded->head);
    if (!instruction_divides(instruction) || count == 0)
        return;
    const ZydisDecodedOperand *last = &decoded->operands[count - 1];
    if (last->type == ZYDIS_OPERAND_TYPE_REGISTER && register_set(last->reg.value))
        instruction->divisor = __builtin_ctzll(register_set(last->reg.value));
}

bool x86_decode(const uint8_t *code, size_t size, Instruction *instruction)
{
    Decoded decoded;
    if (!decode(code, size, &decoded))
        return false;
    const char *name = ZydisMnemonicGetString(decoded.head.mnemonic);
    name += name[0] == 'v';
    instruction->size = decoded.head.length;
    instruction->lane_bytes = decoded.head.operand_width / 8;
    instruction->branch = branch_of(&decoded);
    if (instruction->branch != BRANCH_NONE && decoded.head.raw.imm[0].is_relative)
        instruction->target =
            instruction->address + instruction->size + decoded.head.raw.imm[0].value.u;

    read_operands(&decoded, instruction);
    const ZydisDecodedOperand *vector = vector_operand(&decoded);
    instruction->operation =
        vector ? family_of(vector_families, name) : operation_of(&decoded, instruction);
    if (vector)
        read_lanes(name, vector, instruction);
    instruction->loads_half =
        vector && instruction->loads && (!strcmp(name, "movq") || !strcmp(name, "movsd"));
    read_arithmetic(&decoded, name, instruction);
    instruction->formula = formula_of(&decoded);
    if (clears_register(&decoded, name)) {
        instruction->formula = formula_sum(NO_REGISTER, 0, NO_REGISTER, 0, 0);
        instruction->reads = 0;
        instruction->operation = OP_MOVE;
    }
    if (instruction->operation == OP_NOP || instruction->operation == OP_PREFETCH) {
        instruction->loads = instruction->stores = false;
        instruction->reads = instruction->writes = 0;
    }
    instruction->fuses = can_fuse(&decoded, instruction);
    return true;
}

static char *zydis_text(const Decoded *decoded, uint64_t address)
{
    static const ZydisFormatterProperty unpadded[] = {
        ZYDIS_FORMATTER_PROP_ADDR_PADDING_ABSOLUTE, ZYDIS_FORMATTER_PROP_DISP_PADDING,
        ZYDIS_FORMATTER_PROP_IMM_PADDING, ZYDIS_FORMATTER_PROP_HEX_UPPERCASE};
    ZydisFormatter formatter;
    ZydisFormatterInit(&formatter, ZYDIS_FORMATTER_STYLE_ATT);
    for (size_t i = 0; i < G_N_ELEMENTS(unpadded); i++)
        ZydisFormatterSetProperty(&formatter, unpadded[i], 0);
    char text[TEXT_SIZE];
    if (!zydis_format(&formatter, &decoded->head, decoded->operands, address, text, sizeof text))
        return NULL;
    return g_strdup(text);
}

/* Capstone writes what objdump does, but knows fewer instructions and garbles some of AVX-512. */
char *x86_text(const uint8_t *code, size_t size, uint64_t address)
{
    Decoded decoded;
    if (!decode(code, size, &decoded))
        return NULL;
    char *text = decoded.head.encoding == ZYDIS_INSTRUCTION_ENCODING_EVEX
                     ? NULL
                     : capstone_text(ARCH_X86_64, code, decoded.head.length, address);
    return text ? text : zydis_text(&decoded, address);
}
