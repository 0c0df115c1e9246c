#include "reports/data/line_use.h"

#include "base/ranges.h"

#include <math.h>
#include <stdlib.h>

/* Compilers unroll a loop up to so many times, and its copies may not have been seen as such. */
#define MOST_COPIES 8

typedef struct {
    const InstructionCost *instruction;
    const Flow *flow;
    GArray *accesses; /* uint32_t: the instructions around it whose addresses move */
    bool calls;
} Surroundings;

static Surroundings surroundings_of(const InstructionCost *instruction)
{
    const Flow *flow = instruction->owner->flow;
    uint32_t loop = flow_loop_of(flow, instruction->index);
    uint32_t first = loop == FLOW_NONE ? 0 : flow->loops[loop].first;
    uint32_t last = loop == FLOW_NONE ? flow->instruction_count - 1 : flow->loops[loop].last;
    g_autofree bool *ran = blocks_that_ran(instruction->owner);
    Surroundings around = {instruction, flow, g_array_new(FALSE, FALSE, sizeof(uint32_t)), false};
    RegisterSet changing = loop == FLOW_NONE ? ~(RegisterSet)0 : 0;
    for (uint32_t i = first; i <= last; i++) {
        if (!ran[flow->block_of[i]] || (loop != FLOW_NONE && !flow_in_loop(flow, loop, i)))
            continue;
        const Instruction *code = &flow->instructions[i];
        around.calls |= code->branch == BRANCH_CALL;
        changing |= code->branch == BRANCH_CALL ? ~preserved_registers(flow->arch) : code->writes;
        if (instruction_accesses_memory(code))
            g_array_append_val(around.accesses, i);
    }
    for (guint i = around.accesses->len; i-- > 0;) {
        uint32_t index = g_array_index(around.accesses, uint32_t, i);
        if (index != instruction->index &&
            !(instruction_address_registers(&flow->instructions[index]) & changing))
            g_array_remove_index_fast(around.accesses, i);
    }
    return around;
}

/* The lines of an item at `start` that hold its used bytes, and come after line `*last`. */
static unsigned count_lines(const GArray *spans, uint64_t start, int64_t *last)
{
    unsigned lines = 0;
    for (guint i = 0; i < spans->len; i++) {
        const Range *span = &g_array_index(spans, Range, i);
        int64_t from = MAX((int64_t)((start + span->start) / CACHE_LINE_BYTES), *last + 1);
        int64_t to = (int64_t)((start + span->end - 1) / CACHE_LINE_BYTES);
        lines += to >= from ? (unsigned)(to - from + 1) : 0;
        *last = MAX(*last, to);
    }
    return lines;
}

/*
 * Where items lie in their lines follows from the sampled addresses. Without any, they are taken to
 * be an array that starts on a line. In a walk, an item may share a line with the one before.
 */
static double lines_per_item(const InstructionCost *instruction, const DataAccess *data,
                             const GArray *spans, uint64_t step)
{
    const SampledAccess *sampled = instruction->access ? &instruction->access->sampled : NULL;
    uint32_t seen = sampled && data->precision == PRECISION_BYTE ? sampled->count : 0;
    uint32_t items = seen && !step ? seen : CACHE_LINE_BYTES;
    double lines = 0;
    int64_t last = -1;
    for (uint32_t i = 0; i <= items; i++) {
        uint64_t start = seen ? (sampled->addresses[step ? 0 : i % seen].address - data->within) %
                                    CACHE_LINE_BYTES
                              : 0;
        start += i * (step || seen ? step : data->type->size);
        last = step ? last : -1;
        unsigned count = count_lines(spans, start, &last);
        lines += i > 0 ? count : 0;
    }
    return lines / items;
}

enum {
    FIELD_READ = 1,
    FIELD_WRITTEN = 2,
    FIELD_CERTAIN = 4, /* not just one of several among which the code chooses */
};

/* What the code touches of one structure. */
typedef struct {
    const DataType *type;
    GArray *spans;  /* Range */
    uint8_t *marks; /* by field */
} Touched;

static void touch(Touched *touched, const Instruction *code, uint64_t start, uint64_t end,
                  bool is_certain)
{
    const DataType *type = touched->type;
    end = MIN(end, type->size);
    if (start >= end)
        return;
    ranges_add(touched->spans, (Range){.start = start, .end = end});
    for (uint32_t i = 0; i < type->field_count && type->fields[i].offset < end; i++)
        if (type->fields[i].offset + type->fields[i].size > start)
            touched->marks[i] |= (code->loads ? FIELD_READ : 0) |
                                 (code->stores ? FIELD_WRITTEN : 0) |
                                 (is_certain ? FIELD_CERTAIN : 0);
}

/* What the code leaves open counts as used. */
static void touch_named(Touched *touched, const Instruction *code, const DataAccess *data)
{
    const DataType *type = touched->type;
    uint32_t at = data_type_field_at(type, data->within);
    if (data->precision == PRECISION_BYTE) {
        touch(touched, code, data->within, data->within + code->memory.bytes, true);
        return;
    }
    for (uint32_t i = 0; at < type->field_count && i < type->field_count; i++) {
        const DataField *field = &type->fields[i];
        if (i == at || (data->precision == PRECISION_TYPE && field->type == type->fields[at].type))
            touch(touched, code, field->offset, field->offset + field->size,
                  data->precision != PRECISION_TYPE);
    }
}

static bool has_same_registers(const MemoryOperand *a, const MemoryOperand *b)
{
    return a->kind == b->kind && a->base == b->base && a->index == b->index;
}

static void touch_all(Touched *touched, const Surroundings *around, const DataAccess *data)
{
    const MemoryOperand *own = &instruction_code(around->instruction)->memory;
    for (guint i = 0; i < around->accesses->len; i++) {
        uint32_t index = g_array_index(around->accesses, uint32_t, i);
        const Instruction *code = &around->flow->instructions[index];
        const DataAccess *other = function_data(around->instruction->owner, index);
        uint64_t start = data->within + (uint64_t)(code->memory.displacement - own->displacement);
        if (other && data_same_type(other->type, data->type))
            touch_named(touched, code, other);
        else if (has_same_registers(&code->memory, own)) /* unnamed, or a structure within */
            touch(touched, code, start, start + code->memory.bytes, true);
    }
}

static gint compare_starts(gconstpointer left, gconstpointer right)
{
    uint64_t a = ((const Range *)left)->start, b = ((const Range *)right)->start;
    return (a > b) - (a < b);
}

/* Sorts the spans, and counts each byte that they hold once. */
static void measure_spans(GArray *spans, LineUse *use)
{
    g_array_sort(spans, compare_starts);
    uint64_t end = 0;
    for (guint i = 0; i < spans->len; i++) {
        const Range *span = &g_array_index(spans, Range, i);
        use->used += (double)(MAX(span->end, end) - MAX(span->start, end));
        end = MAX(span->end, end);
        use->span = end - g_array_index(spans, Range, 0).start;
    }
}

static LineUse use_of_structure(const Surroundings *around, const DataAccess *data,
                                const AccessSummary *access)
{
    const DataType *type = data->type;
    g_autofree uint8_t *marks = g_new0(uint8_t, type->field_count);
    g_autoptr(GArray) spans = ranges_new();
    touch_all(&(Touched){type, spans, marks}, around, data);
    LineUse use = {.fields = g_ptr_array_new(), .reads_all = true, .writes_only = true};
    for (uint32_t i = 0; i < type->field_count; i++) {
        if (!marks[i])
            continue;
        bool is_certain = marks[i] & FIELD_CERTAIN;
        g_ptr_array_insert(use.fields, is_certain ? (int)use.certain++ : -1,
                           (gpointer)&type->fields[i]);
        use.reads_all &= (marks[i] & FIELD_READ) != 0;
        use.writes_only &= !(marks[i] & FIELD_READ);
    }
    measure_spans(spans, &use);
    uint64_t stride = (uint64_t)llabs(access->stride);
    bool takes_each = stride && stride % type->size == 0 && stride / type->size <= MOST_COPIES;
    use.walks =
        access->pattern == PATTERN_SEQUENTIAL || (access->pattern == PATTERN_STRIDED && takes_each);
    uint64_t step = use.walks ? type->size : 0;
    if (access->pattern == PATTERN_DEPENDENT && stride >= type->size)
        step = stride;
    use.fetched = CACHE_LINE_BYTES * lines_per_item(around->instruction, data, spans, step);
    return use;
}

/* Without a layout, accesses through the same registers that lie close by share their lines. */
static LineUse use_of_bytes(const Surroundings *around, const AccessSummary *access)
{
    const MemoryOperand *own = &instruction_code(around->instruction)->memory;
    if (access->pattern == PATTERN_SEQUENTIAL)
        return (LineUse){.used = own->bytes, .fetched = own->bytes};
    if (access->pattern == PATTERN_UNKNOWN || own->kind != ADDRESS_REGISTERS || !own->bytes)
        return (LineUse){.used = NAN, .fetched = NAN};
    int64_t period =
        access->stride ? MIN(llabs(access->stride), CACHE_LINE_BYTES) : CACHE_LINE_BYTES;
    uint64_t bytes = 0;
    for (guint i = 0; i < around->accesses->len; i++) {
        const MemoryOperand *other =
            &around->flow->instructions[g_array_index(around->accesses, uint32_t, i)].memory;
        int64_t distance = other->displacement - own->displacement;
        if (!has_same_registers(other, own) || llabs(distance) >= CACHE_LINE_BYTES)
            continue;
        for (int64_t at = distance; at < distance + other->bytes; at++)
            bytes |= UINT64_C(1) << (at % period + period) % period;
    }
    return (LineUse){.used = __builtin_popcountll(bytes), .fetched = (double)period};
}

LineUse line_use_of(const InstructionCost *instruction, const AccessSummary *access)
{
    const Instruction *code = instruction_code(instruction);
    if (access->pattern == PATTERN_FIXED || !code || !instruction_address_registers(code))
        return (LineUse){.used = NAN, .fetched = NAN};
    Surroundings around = surroundings_of(instruction);
    const DataAccess *data = instruction_data(instruction);
    bool is_structure = data && data->type && data->type->field_count &&
                        data->precision != PRECISION_FIELD && data->within < data->type->size;
    LineUse use =
        is_structure ? use_of_structure(&around, data, access) : use_of_bytes(&around, access);
    use.calls = around.calls;
    g_array_unref(around.accesses);
    return use;
}

double line_use_share(const LineUse *use)
{
    return use->fetched > 0 ? fmin(use->used / use->fetched, 1) : NAN;
}

void line_use_clear(LineUse *use)
{
    g_clear_pointer(&use->fields, g_ptr_array_unref);
}
