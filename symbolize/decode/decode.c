#include "symbolize/decode/decode.h"

#include "symbolize/decode/capstone.h"
#include "symbolize/decode/decoders.h"

#include <glib.h>

static const struct {
    bool (*decode)(const uint8_t *code, size_t size, Instruction *instruction);
    char *(*text)(const uint8_t *code, size_t size, uint64_t address);
    uint8_t stack_pointer, frame_pointer;
    RegisterSet preserved;
} decoders[] = {
    [ARCH_X86_64] = {x86_decode, x86_text, X86_SP, X86_BP,
                     1 << X86_BX | 1 << X86_BP | 0xf << (X86_R8 + 4)},
    [ARCH_ARM64] = {arm64_decode, arm64_text, ARM64_SP, ARM64_FP, 0x7ff << 19},
};

bool decode_instruction(Arch arch, const uint8_t *code, size_t size, uint64_t address,
                        Instruction *instruction)
{
    *instruction = (Instruction){
        .address = address,
        .memory = {.base = NO_REGISTER, .index = NO_REGISTER, .scale = 1},
        .lanes = 1,
        .divisor = NO_REGISTER,
    };
    return decoders[arch].decode && decoders[arch].decode(code, size, instruction);
}

char *capstone_text(Arch arch, const uint8_t *code, size_t size, uint64_t address)
{
    const Capstone *capstone = capstone_functions();
    if (!capstone)
        return NULL;
    bool is_x86 = arch == ARCH_X86_64;
    csh handle;
    if (capstone->open(is_x86 ? CS_ARCH_X86 : CS_ARCH_ARM64,
                       is_x86 ? CS_MODE_64 : CS_MODE_LITTLE_ENDIAN, &handle) != CS_ERR_OK)
        return NULL;
    if (is_x86)
        capstone->option(handle, CS_OPT_SYNTAX, CS_OPT_SYNTAX_ATT);
    char *text = NULL;
    cs_insn *decoded;
    if (capstone->disasm(handle, code, size, address, 1, &decoded) == 1) {
        if (decoded->size == size)
            text = g_strchomp(g_strconcat(decoded->mnemonic, " ", decoded->op_str, NULL));
        capstone->free(decoded, 1);
    }
    capstone->close(&handle);
    return text;
}

char *decode_text(Arch arch, const uint8_t *code, size_t size, uint64_t address)
{
    char *text = decoders[arch].text ? decoders[arch].text(code, size, address) : NULL;
    return text ? text : g_strdup("(bad)");
}

unsigned instruction_flops(const Instruction *instruction)
{
    switch (instruction->operation) {
    case OP_FLOAT_ADD:
    case OP_FLOAT_MULTIPLY:
    case OP_FLOAT_DIVIDE:
        return instruction->lanes;
    case OP_FLOAT_FMA:
        return 2U * instruction->lanes;
    default:
        return 0;
    }
}

bool instruction_is_arithmetic(const Instruction *instruction)
{
    return instruction->operation >= OP_MULTIPLY && instruction->operation <= OP_FLOAT_OTHER &&
           instruction->operation != OP_SHUFFLE;
}

RegisterSet instruction_address_registers(const Instruction *instruction)
{
    const MemoryOperand *memory = &instruction->memory;
    return register_bit(memory->index) |
           (memory->kind == ADDRESS_STACK ? 0 : register_bit(memory->base));
}

uint8_t stack_pointer_register(Arch arch)
{
    return decoders[arch].stack_pointer;
}

uint8_t frame_pointer_register(Arch arch)
{
    return decoders[arch].frame_pointer;
}

RegisterSet preserved_registers(Arch arch)
{
    return decoders[arch].preserved;
}

RegisterSet flags_register(Arch arch)
{
    return register_bit(decoders[arch].stack_pointer);
}
