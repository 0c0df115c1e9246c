#include "symbolize/decode/operands.h"

/* Longer loops are not searched. */
#define MOST_INSTRUCTIONS 512

/* Adding a constant to a pointer or an index leaves it one. */
static bool replaces(const Flow *flow, uint32_t index, uint8_t number)
{
    const Instruction *instruction = &flow->instructions[index];
    const Formula *formula = &instruction->formula;
    if (instruction->branch == BRANCH_CALL)
        return !(preserved_registers(flow->arch) & register_bit(number));
    if (!(instruction->writes & register_bit(number)) ||
        (instruction->step && instruction->memory.base == number))
        return false;
    return formula->kind != FORMULA_SUM || formula->terms[0] != number ||
           formula->factors[0] != 1 || formula->terms[1] != NO_REGISTER;
}

static bool serves_in_block(const Flow *flow, uint32_t access, uint32_t at, uint8_t number)
{
    if (flow->block_of[access] != flow->block_of[at])
        return false;
    for (uint32_t i = MIN(access, at); i < MAX(access, at); i++) {
        if (replaces(flow, i, number))
            return false;
    }
    return true;
}

/* A register that the loop sets in one place only always holds some iteration's value. */
static bool serves_in_loop(const Flow *flow, uint32_t access, uint32_t at, uint8_t number)
{
    uint32_t loop = flow_loop_of(flow, access), writers = 0;
    if (loop == FLOW_NONE || loop != flow_loop_of(flow, at) ||
        flow->loops[loop].last - flow->loops[loop].first > MOST_INSTRUCTIONS)
        return false;
    for (uint32_t i = flow->loops[loop].first; i <= flow->loops[loop].last; i++) {
        if (replaces(flow, i, number) && flow_in_loop(flow, loop, i))
            writers += flow->instructions[i].branch == BRANCH_CALL ? 2 : 1;
    }
    return writers <= 1;
}

/* A load whose result is the next address, as each copy in an unrolled walk along a list. */
static bool serves_as_link(const Flow *flow, uint32_t access, uint32_t at, uint8_t number)
{
    const Instruction *load = &flow->instructions[access], *next = load + 1;
    return at == access + 1 && next->loads && next->memory.base == load->memory.base &&
           next->memory.index == load->memory.index &&
           next->memory.displacement == load->memory.displacement &&
           (load->writes & register_bit(number));
}

bool register_serves(const Flow *flow, uint32_t access, uint32_t at, uint8_t number)
{
    return number == NO_REGISTER || number == stack_pointer_register(flow->arch) ||
           serves_in_block(flow, access, at, number) || serves_in_loop(flow, access, at, number) ||
           serves_as_link(flow, access, at, number);
}

static bool read_register(const Registers *registers, uint8_t number, uint64_t *value)
{
    *value = number == NO_REGISTER ? 0 : registers->value[number];
    return number == NO_REGISTER || registers->present >> number & 1;
}

bool operand_address(const MemoryOperand *memory, const Registers *registers, uint64_t bias,
                     uint64_t *address)
{
    uint64_t base, index;
    if (memory->kind == ADDRESS_UNKNOWN || !read_register(registers, memory->base, &base) ||
        !read_register(registers, memory->index, &index))
        return false;
    if (memory->narrow_index)
        index = (uint64_t)(int32_t)index;
    *address = (memory->kind == ADDRESS_FIXED ? bias : base) + index * memory->scale +
               (uint64_t)memory->displacement;
    return true;
}
