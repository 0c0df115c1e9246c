#include "symbolize/decode/effect.h"

#include "symbolize/decode/zydis.h"

#include <string.h>

#define ARM64_PAGE_BYTES 4096

static bool is_register(const ZydisDecodedOperand *operand, ZydisRegister name)
{
    return operand->type == ZYDIS_OPERAND_TYPE_REGISTER && operand->reg.value == name;
}

static Effect x86_effect(const uint8_t *code, const Instruction *instruction)
{
    ZydisDecodedInstruction head;
    ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT] = {0};
    if (!zydis_decode(code, instruction->size, &head, operands))
        return (Effect){0};
    if (head.meta.category == ZYDIS_CATEGORY_PUSH || head.meta.category == ZYDIS_CATEGORY_POP)
        return (Effect){.kind = EFFECT_PUSH,
                        .constant = head.meta.category == ZYDIS_CATEGORY_PUSH ? -8 : 8};

    Effect effect = {.to_stack_pointer = head.mnemonic == ZYDIS_MNEMONIC_LEAVE ||
                                         (is_register(&operands[0], ZYDIS_REGISTER_RSP) &&
                                          operands[0].actions & ZYDIS_OPERAND_ACTION_MASK_WRITE)};
    const ZydisDecodedOperand *source = &operands[1];
    if (head.meta.category == ZYDIS_CATEGORY_CMOV) {
        effect.kind = EFFECT_SELECT;
    } else if (head.mnemonic == ZYDIS_MNEMONIC_LEA && source->mem.base == ZYDIS_REGISTER_RIP) {
        effect.kind = EFFECT_ADDRESS;
        effect.constant =
            (int64_t)(instruction->address + instruction->size + (uint64_t)source->mem.disp.value);
    } else if (head.mnemonic == ZYDIS_MNEMONIC_XOR && source->type == ZYDIS_OPERAND_TYPE_REGISTER &&
               is_register(&operands[0], source->reg.value)) {
        effect.kind = EFFECT_CONSTANT;
    } else if (head.mnemonic == ZYDIS_MNEMONIC_AND &&
               source->type == ZYDIS_OPERAND_TYPE_IMMEDIATE) {
        effect.kind = EFFECT_MASK;
        effect.constant = source->imm.value.s;
    }
    return effect;
}

static uint8_t register_at(uint32_t word, unsigned lowest_bit)
{
    return word >> lowest_bit & 31;
}

/* adr and adrp. */
static int64_t arm64_address(uint32_t word, uint64_t own)
{
    int64_t sign = 1 << 20;
    int64_t distance = (((word >> 5 & 0x7ffff) << 2 | (word >> 29 & 3)) ^ sign) - sign;
    if (word >> 31)
        return (int64_t)(own - own % ARM64_PAGE_BYTES + (uint64_t)(distance * ARM64_PAGE_BYTES));
    return (int64_t)(own + (uint64_t)distance);
}

static Effect arm64_effect(const uint8_t *code, const Instruction *instruction)
{
    uint32_t word = 0;
    memcpy(&word, code, instruction->size);
    bool adds = (word & 0x3f800000) == 0x11000000 || (word & 0x3fe00000) == 0x0b200000;
    bool masks = (word & 0x7f800000) == 0x12000000;
    bool multiplies = (word & 0x7fe08000) == 0x1b000000 || (word & 0xff608000) == 0x9b200000;
    Effect effect = {.to_stack_pointer = (adds || masks) && register_at(word, 0) == ARM64_SP};
    if ((word & 0x1f000000) == 0x10000000) {
        effect.kind = EFFECT_ADDRESS;
        effect.constant = arm64_address(word, instruction->address);
    } else if ((word & 0x7fe00000) == 0x52800000) { /* movz, with no shift */
        effect.kind = EFFECT_CONSTANT;
        effect.constant = word >> 5 & 0xffff;
    } else if ((word & 0x7fe00c00) == 0x1a800000) { /* csel */
        effect.kind = EFFECT_SELECT;
    } else if (masks && effect.to_stack_pointer) { /* the mask is not worked out */
        effect.kind = EFFECT_MASK;
        effect.constant = -1;
    } else if (multiplies && register_at(word, 10) != ARM64_SP) {
        effect =
            (Effect){.kind = EFFECT_MULTIPLY_ADD,
                     .terms = {register_at(word, 5), register_at(word, 16), register_at(word, 10)}};
    }
    return effect;
}

Effect decode_effect(Arch arch, const uint8_t *code, const Instruction *instruction)
{
    return arch == ARCH_X86_64 ? x86_effect(code, instruction) : arm64_effect(code, instruction);
}
