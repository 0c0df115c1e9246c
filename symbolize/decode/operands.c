#include "symbolize/decode/operands.h"

/* The registers that an instruction gives a new meaning. Adding a constant to one does not. */
static RegisterSet replaced_by(const Flow *flow, uint32_t index)
{
    const Instruction *instruction = &flow->instructions[index];
    const Formula *formula = &instruction->formula;
    if (instruction->branch == BRANCH_CALL)
        return ~preserved_registers(flow->arch);
    RegisterSet stepped = instruction->step ? register_bit(instruction->memory.base) : 0;
    if (formula->kind == FORMULA_SUM && formula->terms[0] != LOADED_VALUE &&
        formula->factors[0] == 1 && formula->terms[1] == NO_REGISTER)
        stepped |= register_bit(formula->terms[0]);
    return instruction->writes & ~stepped;
}

RegisterSet steady_registers(const Flow *flow, uint32_t loop)
{
    RegisterSet once = 0, more = 0;
    for (uint32_t i = flow->loops[loop].first; i <= flow->loops[loop].last; i++) {
        RegisterSet replaced = flow_in_loop(flow, loop, i) ? replaced_by(flow, i) : 0;
        more |= flow->instructions[i].branch == BRANCH_CALL ? replaced : once & replaced;
        once |= replaced;
    }
    return ~more;
}

static bool serves_in_block(const Flow *flow, uint32_t access, uint32_t at, uint8_t number)
{
    if (flow->block_of[access] != flow->block_of[at])
        return false;
    for (uint32_t i = MIN(access, at); i < MAX(access, at); i++) {
        if (replaced_by(flow, i) & register_bit(number))
            return false;
    }
    return true;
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
           serves_in_block(flow, access, at, number) || serves_as_link(flow, access, at, number);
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
