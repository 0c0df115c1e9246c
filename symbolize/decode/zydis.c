#include "symbolize/decode/zydis.h"

#include <string.h>

/* Version 3 has no type of operand for these. */
bool zydis_has_vector_index(const ZydisDecodedOperand *memory)
{
    return memory->mem.index >= ZYDIS_REGISTER_XMM0 && memory->mem.index <= ZYDIS_REGISTER_ZMM31;
}

/* ZYDIS_VERSION holds a cast, which #if cannot read, so versions are told by what they define. */
#ifdef ZYDIS_MAX_OPERAND_COUNT_VISIBLE /* version 4 and later */

bool zydis_decode(const uint8_t *code, size_t size, ZydisDecodedInstruction *info,
                  ZydisDecodedOperand *operands)
{
    ZydisDecoder decoder;
    ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
#ifdef ZYDIS_ATTRIB_HAS_REX2 /* version 5 */
    /* Replay and the analysis know 16 general registers, and would misread code that has 32. */
    ZydisDecoderEnableMode(&decoder, ZYDIS_DECODER_MODE_APX, ZYAN_FALSE);
#endif
    ZyanStatus status = operands ? ZydisDecoderDecodeFull(&decoder, code, size, info, operands)
                                 : ZydisDecoderDecodeInstruction(&decoder, NULL, code, size, info);
    return ZYAN_SUCCESS(status);
}

unsigned zydis_visible_operands(const ZydisDecodedInstruction *info)
{
    return info->operand_count_visible;
}

CpuFlags zydis_flags_read(const ZydisDecodedInstruction *info)
{
    return info->cpu_flags ? info->cpu_flags->tested : 0;
}

CpuFlags zydis_flags_written(const ZydisDecodedInstruction *info)
{
    const ZydisAccessedFlags *flags = info->cpu_flags;
    return flags ? flags->modified | flags->set_0 | flags->set_1 | flags->undefined : 0;
}

bool zydis_format(const ZydisFormatter *formatter, const ZydisDecodedInstruction *info,
                  const ZydisDecodedOperand *operands, uint64_t address, char *text, size_t size)
{
    return ZYAN_SUCCESS(ZydisFormatterFormatInstruction(
        formatter, info, operands, info->operand_count_visible, text, size, address, NULL));
}

#else /* Version 3 keeps the operands inside the instruction. */

bool zydis_decode(const uint8_t *code, size_t size, ZydisDecodedInstruction *info,
                  ZydisDecodedOperand *operands)
{
    ZydisDecoder decoder;
    ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_ADDRESS_WIDTH_64);
    if (!ZYAN_SUCCESS(ZydisDecoderDecodeBuffer(&decoder, code, size, info)))
        return false;
    if (operands)
        memcpy(operands, info->operands, sizeof info->operands);
    return true;
}

unsigned zydis_visible_operands(const ZydisDecodedInstruction *info)
{
    unsigned count = 0;
    while (count < info->operand_count &&
           info->operands[count].visibility != ZYDIS_OPERAND_VISIBILITY_HIDDEN)
        count++;
    return count;
}

CpuFlags zydis_flags_read(const ZydisDecodedInstruction *info)
{
    return info->cpu_flags_read;
}

CpuFlags zydis_flags_written(const ZydisDecodedInstruction *info)
{
    return info->cpu_flags_written;
}

bool zydis_format(const ZydisFormatter *formatter, const ZydisDecodedInstruction *info,
                  const ZydisDecodedOperand *operands, uint64_t address, char *text, size_t size)
{
    (void)operands;
    return ZYAN_SUCCESS(ZydisFormatterFormatInstruction(formatter, info, text, size, address));
}

#endif
