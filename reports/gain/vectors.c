#include "reports/gain/vectors.h"

#include "reports/gain/core.h"

/* A shorter loop would spend its time before and after the vectors. */
#define LEAST_TRIPS 32
#define BASELINE_VECTOR_BYTES 16
/* Compilers keep to 256 bits unless they are told otherwise. */
#define USUAL_VECTOR_BYTES 32
/* Beyond this, widening and narrowing the lanes eat up the rest. */
#define MOST_LANES 12
/* Vectors get fewer loads and stores in a cycle, and a loop of them has a start and an end. */
#define LANE_YIELD 0.75
/* Of an unoptimized loop's instructions, at least this part load or store local variables. */
#define LOCALS_PART 0.3

/* What the instructions of a loop have in common. */
typedef struct {
    unsigned count, locals; /* instructions, and those that access the frame */
    unsigned widest;        /* element, in bytes */
    bool loads, stores;     /* along arrays */
    bool stores_local, stores_fixed;
    bool needs_new_instructions; /* SSE2 has no vector form of one of them */
    bool sums_floats;
    bool unfit; /* something in it has no vector form at all, or is a vector already */
} Survey;

static bool is_local(const Flow *flow, const Instruction *code)
{
    return instruction_accesses_memory(code) && code->memory.index == NO_REGISTER &&
           (code->memory.kind == ADDRESS_STACK ||
            code->memory.base == frame_pointer_register(flow->arch));
}

static bool has_vector_form(const Instruction *code)
{
    bool is_vector =
        code->memory.bytes > sizeof(uint64_t) ||
        (code->lanes > 1 && code->operation != OP_MOVE && code->operation != OP_BITWISE);
    return !is_vector && code->operation <= OP_FLOAT_OTHER && code->operation != OP_DIVIDE &&
           code->operation != OP_SHUFFLE && code->operation != OP_VECTOR &&
           (code->operation != OP_MULTIPLY ||
            (code->lane_bytes < sizeof(uint64_t) && code->formula.kind != FORMULA_NONE));
}

static void survey_access(Survey *survey, const Flow *flow, const InstructionCost *instruction)
{
    const Instruction *code = instruction_code(instruction);
    if (instruction->motion.pattern == PATTERN_SEQUENTIAL) {
        survey->loads |= code->loads;
        survey->stores |= code->stores;
        survey->widest =
            MAX(survey->widest, code->memory.bytes > sizeof(uint64_t) ? 0 : code->memory.bytes);
        survey->unfit |= instruction->on_chain && code->stores;
    } else if (instruction->motion.pattern == PATTERN_FIXED) {
        survey->locals += is_local(flow, code);
        survey->stores_local |= code->stores && is_local(flow, code);
        survey->stores_fixed |= code->stores;
    } else {
        survey->unfit = true;
    }
}

static Survey survey_loop(const Pace *pace)
{
    Survey survey = {0};
    unsigned branches = 0;
    for (guint i = 0; i < pace->instructions->len; i++) {
        const InstructionCost *instruction = pace_instruction(pace, i);
        const Instruction *code = instruction_code(instruction);
        survey.count++;
        survey.unfit |= !has_vector_form(code);
        survey.needs_new_instructions |= code->operation == OP_MULTIPLY;
        branches += code->branch == BRANCH_CONDITIONAL;
        if (instruction_flops(code))
            survey.widest = MAX(survey.widest, code->lane_bytes);
        if (instruction_accesses_memory(code))
            survey_access(&survey, pace->owner->flow, instruction);
    }
    survey.unfit |= branches != 1 || !(survey.loads || survey.stores);
    return survey;
}

/* Whether all that one iteration hands to the next is counters, and sums that it does not read. */
static bool iterations_are_independent(const Pace *pace, Survey *survey)
{
    RegisterSet flags = flags_register(pace->owner->flow->arch);
    RegisterSet written = 0, carried = 0, from_data = 0, sums = 0, others = 0, looked_at = 0;
    for (guint i = 0; i < pace->instructions->len; i++) {
        const Instruction *code = instruction_code(pace_instruction(pace, i));
        carried |= (code->reads | instruction_address_registers(code)) & ~written;
        written |= code->writes;
    }
    carried &= written & ~flags;
    for (guint i = 0; i < pace->instructions->len; i++) {
        const InstructionCost *instruction = pace_instruction(pace, i);
        const Instruction *code = instruction_code(instruction);
        bool takes_data = code->reads & from_data ||
                          (code->loads && instruction->motion.pattern != PATTERN_FIXED);
        if (takes_data && code->branch != BRANCH_NONE)
            return false;
        RegisterSet own = code->writes & carried;
        bool counts =
            code->formula.kind == FORMULA_SUM && instruction_accumulates(code) && !takes_data;
        bool adds = instruction_accumulates(code) && code->reads & own;
        sums |= adds && !counts ? own : 0;
        others |= adds || code->step ? 0 : own;
        looked_at |= code->reads & ~own;
        survey->sums_floats |= own && adds && code->operation != OP_SIMPLE;
        from_data = takes_data ? from_data | code->writes : from_data & ~code->writes;
    }
    return !others && !(sums & looked_at);
}

/* Whether only the chain looks at the registers that hold its partial sums. */
static bool keeps_sums_to_itself(const Pace *pace)
{
    RegisterSet sums = 0;
    /* The second round starts with what the iteration before has left. */
    for (guint i = 0; i < 2 * pace->instructions->len; i++) {
        const InstructionCost *instruction = pace_instruction(pace, i % pace->instructions->len);
        const Instruction *code = instruction_code(instruction);
        if (!instruction->on_chain && code->reads & sums)
            return false;
        sums = instruction->on_chain ? sums | code->writes : sums & ~code->writes;
    }
    return true;
}

/* To keep the order of a sum, gcc works out its terms in vectors, and adds their lanes one by one.
 */
static bool adds_lane_by_lane(const Pace *pace)
{
    unsigned additions = 0, lanes = 1, branches = 0;
    for (guint i = 0; i < pace->instructions->len; i++) {
        const InstructionCost *instruction = pace_instruction(pace, i);
        const Instruction *code = instruction_code(instruction);
        AccessPattern pattern = instruction->motion.pattern;
        bool adds = code->operation == OP_FLOAT_ADD && code->lanes == 1;
        if ((instruction->on_chain && !adds && code->operation != OP_MOVE) ||
            (code->loads && pattern != PATTERN_SEQUENTIAL && pattern != PATTERN_FIXED) ||
            code->stores || instruction_divides(code))
            return false;
        additions += instruction->on_chain && adds;
        lanes = instruction_flops(code) ? MAX(lanes, code->lanes) : lanes;
        branches += code->branch == BRANCH_CONDITIONAL;
    }
    return lanes > 1 && additions >= lanes && branches == 1 && keeps_sums_to_itself(pace);
}

/* Whether the CPU has wider vectors than the function was built for. */
static bool is_built_for_less(const Pace *pace)
{
    const Flow *flow = pace->owner->flow;
    for (uint32_t i = 0; i < flow->instruction_count; i++) {
        if (flow->instructions[i].needs_avx)
            return false;
    }
    return pace->analysis->info.machine.vector_bytes > BASELINE_VECTOR_BYTES;
}

/* Instructions that were never seen to run may be the obstacle all the same. */
static bool is_complete(const Pace *pace)
{
    const Flow *flow = pace->owner->flow;
    const FlowLoop *shape = &flow->loops[pace->model - pace->owner->loops];
    return pace->instructions->len == shape->last - shape->first + 1;
}

ScalarReason scalar_reason(const Pace *pace)
{
    const LoopModel *loop = pace->model;
    if (pace->instructions->len == 0 || !loop->plain || !is_complete(pace) ||
        (loop->trips > 0 && loop->trips < LEAST_TRIPS))
        return SCALAR_RIGHTLY;
    Survey survey = survey_loop(pace);
    if (survey.unfit)
        return adds_lane_by_lane(pace) ? SCALAR_REDUCTION : SCALAR_RIGHTLY;
    if (survey.stores_local && survey.locals >= LOCALS_PART * survey.count)
        return SCALAR_UNOPTIMIZED;
    if (survey.stores_fixed || loop->chain_stored || !iterations_are_independent(pace, &survey))
        return SCALAR_RIGHTLY;
    if (survey.sums_floats)
        return SCALAR_REDUCTION;
    if (survey.needs_new_instructions && is_built_for_less(pace))
        return SCALAR_OLD_INSTRUCTIONS;
    return survey.loads && survey.stores ? SCALAR_ALIASING : SCALAR_NOT_TRIED;
}

Gain gain_from_vectors(const Pace *pace)
{
    static const char *const changes[] = {
        [SCALAR_UNOPTIMIZED] = "Build it with -O3",
        [SCALAR_REDUCTION] =
            "Allow several accumulators with \"#pragma omp simd reduction\" or -ffast-math, build "
            "with -O3 -fopenmp-simd -march=native",
        [SCALAR_OLD_INSTRUCTIONS] = "Build it with -O3 -march=native",
        [SCALAR_ALIASING] = "Declare the pointers restrict if the arrays never overlap, build with "
                            "-O3 -march=native",
        [SCALAR_NOT_TRIED] = "Build it with -O3 -march=native",
    };
    ScalarReason reason = scalar_reason(pace);
    if (reason == SCALAR_RIGHTLY || reason == SCALAR_UNOPTIMIZED)
        return (Gain){changes[reason], NAN};
    double bytes =
        CLAMP(pace->analysis->info.machine.vector_bytes, BASELINE_VECTOR_BYTES, USUAL_VECTOR_BYTES);
    double lanes = fmin(LANE_YIELD * bytes / survey_loop(pace).widest, MOST_LANES);
    double work = pace->cycles - (pace->memory > 0 ? pace->memory : 0);
    return (Gain){changes[reason], overlapped(work / lanes, pace_traffic_cycles(pace))};
}
