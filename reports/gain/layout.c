#include "reports/gain/layout.h"

#include "reports/data/line_use.h"

/* With more of each line in use, another layout would not even halve the traffic. */
#define WASTEFUL_USE 0.5
/* Shorter walks are those of a hash table's buckets or a tree's paths, which no array replaces. */
#define LEAST_LIST_LENGTH 64
/* No prefetcher follows an array of larger items, so that is little better than their list. */
#define MOST_STREAMED_ITEM_BYTES 512
/* L1 has 64 sets, so addresses 4 KiB apart share one. */
#define SET_PERIOD 4096
#define MOST_CROWDED_SETS 8
/* Beyond this many pages the TLB overflows, and padding leaves much of the wait. */
#define MOST_PADDED_LINES 1536
/* Cycles for each line of a column from each level on Zen 3, with many on their way at once. */
static const double column_line_cycles[LEVEL_COUNT] = {0, 1.5, 10, 35};

/* The accesses that take the same steps as one. */
typedef struct {
    double bytes;        /* that they move in an iteration, counting an update once */
    double other_stalls; /* the cycles for which the loop waits for other data */
    bool others_store;   /* some other access stores along an array */
} Peers;

static Peers peers_of(const Pace *pace, const AccessSummary *own)
{
    Peers peers = {0};
    double stalls = 0, others = 0, loaded = 0, stored = 0;
    for (guint i = 0; i < pace->instructions->len; i++) {
        const InstructionCost *instruction = pace_instruction(pace, i);
        const Instruction *code = instruction_code(instruction);
        AccessSummary access = access_summarize(pace->analysis, instruction);
        if (access.pattern == PATTERN_UNKNOWN || access.pattern == PATTERN_FIXED)
            continue;
        bool is_peer = access.pattern == own->pattern && access.stride == own->stride;
        stalls += instruction->cost.stalls[STALL_MEMORY];
        others += is_peer ? 0 : instruction->cost.stalls[STALL_MEMORY];
        loaded += is_peer && code->loads ? code->memory.bytes : 0;
        stored += is_peer && code->stores ? code->memory.bytes : 0;
        peers.others_store |= !is_peer && code->stores;
    }
    peers.bytes = fmax(loaded, stored);
    peers.other_stalls = stalls > 0 ? pace->memory * others / stalls : 0;
    return peers;
}

static Gain split_structures(const Pace *pace, const InstructionCost *instruction,
                             const AccessSummary *access, const LineUse *use)
{
    double size = (double)instruction_data(instruction)->type->size;
    double items = MAX(instruction->motion.copies, 1) * fabs((double)access->stride) / size;
    Peers peers = peers_of(pace, access);
    double stream = pace_stream_cycles(pace, items * use->used, access->in_use * use->used / size);
    /* A loop that fetches every line shows what a line costs here, beside all the other threads. */
    if (size <= CACHE_LINE_BYTES)
        stream = fmin(stream * 2, (pace->cycles - peers.other_stalls) * use->used / size);
    return (Gain){use->fields->len > 1 ? "Keep these fields in arrays of their own"
                                       : "Keep this field in an array of its own",
                  overlapped(pace->best, stream + peers.other_stalls)};
}

static bool walks_a_column(const InstructionCost *instruction, const AccessSummary *access)
{
    return access->pattern == PATTERN_STRIDED && instruction->motion.pattern == PATTERN_STRIDED &&
           access->stride && !access_is_stream(access) && instruction->access &&
           instruction->access->sampled.count >= LEAST_ADDRESSES &&
           !addresses_keep_offset(&instruction->access->sampled, access->stride);
}

/* A compiler may sum several columns at once, in the lanes of a vector. */
static unsigned summed_columns(const Pace *pace)
{
    unsigned lanes = 1;
    for (guint i = 0; i < pace->instructions->len; i++) {
        const InstructionCost *instruction = pace_instruction(pace, i);
        const Instruction *code = instruction_code(instruction);
        if (instruction->on_chain && instruction_flops(code))
            lanes = MAX(lanes, code->lanes);
    }
    return lanes;
}

/* A loop that also stores along memory transposes, and would only trade one stride for another. */
static Gain swap_loops(const Pace *pace, const AccessSummary *access)
{
    Peers peers = peers_of(pace, access);
    if (peers.others_store)
        return NO_GAIN;
    /* A sum down a column is a chain, which may or may not remain, and then once for each lane. */
    double work =
        sqrt(pace->best * summed_columns(pace) * fmin(pace->best, 2 * pace->model->busy_cycles));
    return (Gain){"Swap the loops or transpose the data, so that the innermost loop walks along "
                  "memory",
                  overlapped(work, pace_stream_cycles(pace, peers.bytes, access->in_use))};
}

/* Whether the chain is nothing but the load of the next node's address from this node. */
static bool follows_a_list(const Pace *pace)
{
    unsigned links = 0;
    for (guint i = 0; i < pace->instructions->len; i++) {
        const InstructionCost *instruction = pace_instruction(pace, i);
        const Instruction *code = instruction_code(instruction);
        if (!instruction->on_chain)
            continue;
        if (code->operation != OP_MOVE || (code->loads && code->memory.index != NO_REGISTER))
            return false;
        links += code->loads;
    }
    /* A loop that was counted, but never seen to start, is longer than any window. */
    const LoopModel *loop = pace->model;
    bool is_long = loop->trips >= LEAST_LIST_LENGTH || (loop->iterations > 0 && loop->trips == 0);
    return links == 1 && loop->plain && is_long;
}

/* Without the links, the longest chain that can remain is a sum. */
static double work_without_links(const Pace *pace)
{
    double work = pace->model->busy_cycles;
    for (guint i = 0; i < pace->instructions->len; i++) {
        const Instruction *code = instruction_code(pace_instruction(pace, i));
        if (code->operation == OP_FLOAT_ADD && code->reads & code->writes)
            work = fmax(work, pace->analysis->info.machine.core.float_add);
    }
    return work;
}

static Gain list_to_array(const Pace *pace, const InstructionCost *instruction,
                          const AccessSummary *access)
{
    const DataAccess *data = instruction_data(instruction);
    if (!follows_a_list(pace) || !data || !data->type)
        return NO_GAIN;
    double size = (double)data->type->size, payload = 0;
    for (uint32_t i = 0; i < data->type->field_count; i++) {
        const DataField *field = &data->type->fields[i];
        payload += g_str_has_suffix(field->type, "*") ? 0 : (double)field->size;
    }
    if (payload == 0)
        return NO_GAIN;
    if (payload > MOST_STREAMED_ITEM_BYTES)
        return (Gain){
            "Keep the fields that it uses in an array of their own, in the order in which "
            "this loop visits them",
            NAN};
    double stream = pace_stream_cycles(pace, fmin(payload, 2 * CACHE_LINE_BYTES),
                                       access->footprint * payload / size);
    return (Gain){
        "Keep the items in an array, in the order in which this loop visits them",
        overlapped(work_without_links(pace), stream + peers_of(pace, access).other_stalls)};
}

Gain gain_from_layout(const Pace *pace, const InstructionCost *instruction)
{
    if (!instruction || instruction_loop(instruction) != pace->model || isnan(pace->memory))
        return NO_GAIN;
    AccessSummary access = access_summarize(pace->analysis, instruction);
    if (!(access.footprint > 0))
        return NO_GAIN;
    if (access.pattern == PATTERN_DEPENDENT)
        return list_to_array(pace, instruction, &access);
    g_auto(LineUse) use = line_use_of(instruction, &access);
    if (use.fields && use.fields->len > 0 && use.walks)
        return !use.calls && line_use_share(&use) <= WASTEFUL_USE
                   ? split_structures(pace, instruction, &access, &use)
                   : NO_GAIN;
    return walks_a_column(instruction, &access) ? swap_loops(pace, &access) : NO_GAIN;
}

Conflict conflict_of(const Analysis *analysis, const InstructionCost *instruction)
{
    const double *caches = analysis->info.machine.cache_bytes;
    AccessSummary access = access_summarize(analysis, instruction);
    if (!walks_a_column(instruction, &access) || caches[LEVEL_L1] <= 0)
        return (Conflict){0};
    uint64_t stride = (uint64_t)llabs(access.stride);
    unsigned sets = SET_PERIOD / MIN(stride & -stride, SET_PERIOD);
    double trips = instruction_loop(instruction)->trips * MAX(instruction->motion.copies, 1);
    double lines = trips > 0 ? trips : access.footprint / (double)stride;
    double held = sets * caches[LEVEL_L1] / SET_PERIOD;
    bool crowds = sets <= MOST_CROWDED_SETS && lines > held && lines <= MOST_PADDED_LINES;
    return crowds ? (Conflict){lines, sets} : (Conflict){0};
}

Gain gain_from_padding(const Pace *pace, const InstructionCost *instruction)
{
    AccessSummary access = access_summarize(pace->analysis, instruction);
    double lines = conflict_of(pace->analysis, instruction).lines;
    bool fits = lines * CACHE_LINE_BYTES < pace->analysis->info.machine.cache_bytes[LEVEL_L1];
    double first_use = access.level < LEVEL_COUNT ? column_line_cycles[access.level] : NAN;
    double wait = (fits ? 0 : column_line_cycles[LEVEL_L2] * MAX(instruction->motion.copies, 1)) +
                  first_use * peers_of(pace, &access).bytes / CACHE_LINE_BYTES;
    return (Gain){"Make each row 64 bytes longer", overlapped(pace->best, wait)};
}
