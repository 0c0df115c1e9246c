#include "reports/diagnose/accesses.h"

#include "base/figure.h"

#include <math.h>

#define LEAST_TRACED 64
/* The model has failed to see a cache overflow if it has less than this part of the misses due. */
#define MODELLED_PART 0.1
/* A stride is the access's own if it is taken this often. */
#define STEADY_PART 0.75
/* Prefetchers work within a page, and need several steps in it to see a stride. */
#define LARGEST_PREFETCHED_STRIDE 512
/* A stride within so few iterations says nothing of where the next access goes. */
#define LEAST_TRIPS 3
/* From so many on, the loop's stride holds even for an access that is often skipped. */
#define MANY_TRIPS 16
/* Waits are looked for among the eighths of a cache line; the third quietest stands for none. */
#define LINE_PARTS 8
#define QUIET_PART 2
#define LEAST_PLACED_ADDRESSES 128

static int compare_numbers(const void *left, const void *right)
{
    uint64_t a = *(const uint64_t *)left, b = *(const uint64_t *)right;
    return (a > b) - (a < b);
}

bool access_is_traced(const Access *access)
{
    return access && access->traced.executions >= LEAST_TRACED;
}

/* L1 and L2 belong to a core, and L3 to all of them. */
static double bytes_wanted(const Footprint *footprint, MemoryLevel level)
{
    return level == LEVEL_L3 ? footprint->shared_set : footprint->working_set;
}

static MemoryLevel holding_level(const Footprint *footprint, const Machine *machine)
{
    if (footprint->bytes <= 0 || machine->cache_bytes[LEVEL_L1] <= 0)
        return LEVEL_COUNT;
    MemoryLevel level = LEVEL_L1;
    while (level < LEVEL_DRAM && bytes_wanted(footprint, level) > machine->cache_bytes[level])
        level++;
    return level;
}

static void set_footprint(AccessSummary *summary, const Footprint *footprint,
                          const Machine *machine)
{
    if (footprint->bytes <= 0)
        return;
    summary->footprint = footprint->bytes;
    summary->level = footprint->tiled ? LEVEL_COUNT : holding_level(footprint, machine);
    summary->in_use = bytes_wanted(footprint, MIN(summary->level, LEVEL_L3));
}

static void set_stride(AccessSummary *summary, int64_t stride, const InstructionCost *instruction)
{
    unsigned bytes = instruction_code(instruction)->memory.bytes;
    summary->stride = stride / MAX(instruction->motion.copies, 1);
    summary->pattern = stride == 0                              ? PATTERN_FIXED
                       : fabs((double)summary->stride) <= bytes ? PATTERN_SEQUENTIAL
                                                                : PATTERN_STRIDED;
}

static bool has_steady_trace(const Access *access)
{
    return access_is_traced(access) &&
           (double)access->traced.stride_hits >= STEADY_PART * (double)access->traced.executions;
}

static void set_pattern(AccessSummary *summary, const InstructionCost *instruction)
{
    const Access *access = instruction->access;
    const Motion *motion = &instruction->motion;
    const LoopModel *loop = instruction_loop(instruction);
    bool strides = motion->pattern == PATTERN_SEQUENTIAL || motion->pattern == PATTERN_STRIDED;
    bool walks = strides && loop->trips >= MANY_TRIPS;
    if (instruction_code(instruction)->operation == OP_REPEAT) {
        summary->pattern = PATTERN_SEQUENTIAL;
    } else if (motion->pattern == PATTERN_DEPENDENT) {
        summary->pattern = PATTERN_DEPENDENT;
        /* A list whose nodes were allocated in order is prefetched like an array. */
        if (has_steady_trace(access) &&
            fabs((double)access->traced.stride) <= LARGEST_PREFETCHED_STRIDE)
            summary->stride = access->traced.stride;
    } else if (has_steady_trace(access)) {
        set_stride(summary, access->traced.stride, instruction);
    } else if (access_is_traced(access) && !(walks && motion->stride)) {
        const TracedAccess *traced = &access->traced;
        if ((double)traced->new_lines <= (1 - STEADY_PART) * (double)traced->executions)
            summary->pattern = PATTERN_SEQUENTIAL;
        else /* a sieve has another stride each time that its loop starts */
            summary->pattern = walks ? PATTERN_STRIDED : PATTERN_IRREGULAR;
    } else if (strides && loop->trips > 0 && loop->trips < LEAST_TRIPS) {
        summary->pattern = PATTERN_UNKNOWN;
    } else if (motion->stride || (access && access->sampled.stride)) {
        set_stride(summary, motion->stride ? motion->stride : access->sampled.stride, instruction);
    } else {
        summary->pattern = motion->pattern;
    }
}

/* New cache lines per execution, if none is still there from an earlier pass. */
static double new_lines(const AccessSummary *summary, const InstructionCost *instruction)
{
    const Motion *motion = &instruction->motion;
    const LoopModel *loop = instruction_loop(instruction);
    /* An address that stays put within its loop may be a new one each time that the loop starts. */
    if (summary->pattern == PATTERN_FIXED)
        return loop && loop->trips > 0 ? fmin(1 / loop->trips, 1) : 0;
    if (!summary->stride)
        return 1;
    double lines = fmin(fabs((double)summary->stride) / CACHE_LINE_BYTES, 1);
    return motion->sharers ? fmin(lines * motion->copies / motion->sharers, 1) : lines;
}

/* The part of the new lines that miss a cache. A sweep evicts each line before its next use. */
static double missing_part(const AccessSummary *summary, const Footprint *footprint,
                           const Machine *machine, MemoryLevel level)
{
    return summary->stride ? 1 : 1 - machine->cache_bytes[level] / bytes_wanted(footprint, level);
}

/* A trace can be too short to fill a large cache, so the footprint has the last word on that. */
static double modelled_misses(const AccessSummary *summary, const InstructionCost *instruction,
                              const Machine *machine, MemoryLevel level)
{
    const TracedAccess *traced = &instruction->access->traced;
    double misses = (double)traced->misses[level] / (double)traced->modelled;
    if (level == LEVEL_L1 || summary->level <= level || summary->level == LEVEL_COUNT)
        return misses;
    double due =
        summary->misses[level - 1] * missing_part(summary, &instruction->footprint, machine, level);
    bool overflows = level == LEVEL_L3 || summary->level == LEVEL_DRAM;
    return overflows && misses < MODELLED_PART * due ? due : misses;
}

static void set_misses(AccessSummary *summary, const InstructionCost *instruction,
                       const Machine *machine)
{
    const Access *access = instruction->access;
    MemoryLevel holder = holding_level(&instruction->footprint, machine);
    summary->modelled = access && access->traced.modelled >= LEAST_TRACED;
    for (MemoryLevel level = LEVEL_L1; level < LEVEL_DRAM; level++) {
        if (holder <= level && (level == LEVEL_L3 || !summary->modelled))
            summary->misses[level] = 0;
        else if (summary->modelled)
            summary->misses[level] = modelled_misses(summary, instruction, machine, level);
        else if (summary->level != LEVEL_COUNT)
            summary->misses[level] = new_lines(summary, instruction) *
                                     missing_part(summary, &instruction->footprint, machine, level);
    }
}

static bool is_one_place(const InstructionCost *instruction)
{
    const MemoryOperand *memory = &instruction_code(instruction)->memory;
    return memory->kind == ADDRESS_FIXED ||
           (memory->kind == ADDRESS_STACK && memory->index == NO_REGISTER);
}

AccessSummary access_summarize(const Analysis *analysis, const InstructionCost *instruction)
{
    AccessSummary summary = {.footprint = NAN, .level = LEVEL_COUNT, .misses = {NAN, NAN, NAN}};
    const Instruction *code = instruction_code(instruction);
    if (!code || !instruction_accesses_memory(code))
        return summary;
    if (is_one_place(instruction)) {
        summary = (AccessSummary){.pattern = PATTERN_FIXED, .footprint = code->memory.bytes};
        summary.region = code->memory.kind == ADDRESS_STACK ? REGION_STACK : REGION_GLOBAL;
    } else {
        set_pattern(&summary, instruction);
        set_footprint(&summary, &instruction->footprint, &analysis->info.machine);
        set_misses(&summary, instruction, &analysis->info.machine);
    }
    if (instruction->access && instruction->access->sampled.region != REGION_UNKNOWN) {
        summary.region = instruction->access->sampled.region;
        summary.region_name = instruction->access->sampled.region_name;
    }
    return summary;
}

double access_line_wait(const InstructionCost *instruction, const AccessSummary *access)
{
    const SampledAccess *sampled = instruction->access ? &instruction->access->sampled : NULL;
    double step = fabs((double)access->stride) * MAX(instruction->motion.copies, 1);
    if (!sampled || sampled->count < LEAST_PLACED_ADDRESSES || step == 0 ||
        step * LINE_PARTS > CACHE_LINE_BYTES)
        return NAN;
    uint64_t samples[LINE_PARTS] = {0};
    for (size_t i = 0; i < sampled->count; i++)
        samples[sampled->addresses[i].address % CACHE_LINE_BYTES * LINE_PARTS / CACHE_LINE_BYTES]++;
    qsort(samples, LINE_PARTS, sizeof *samples, compare_numbers);
    return fmax(1 - (double)samples[QUIET_PART] * LINE_PARTS / sampled->count, 0);
}

MemoryLevel access_last_cache(const Analysis *analysis)
{
    MemoryLevel last = LEVEL_L3;
    while (last > LEVEL_L1 && analysis->info.machine.cache_bytes[last] <= 0)
        last--;
    return last;
}

bool access_is_stream(const AccessSummary *access)
{
    return access->pattern == PATTERN_SEQUENTIAL ||
           (access->stride && fabs((double)access->stride) <= LARGEST_PREFETCHED_STRIDE);
}

bool access_is_far_store(const InstructionCost *instruction, const AccessSummary *access)
{
    const Instruction *code = instruction_code(instruction);
    return code->stores && !code->loads && !access_is_stream(access) &&
           (access->level == LEVEL_L3 || access->level == LEVEL_DRAM);
}

const char *access_pattern_name(AccessPattern pattern)
{
    static const char *const names[PATTERN_COUNT] = {
        [PATTERN_FIXED] = "fixed",         [PATTERN_SEQUENTIAL] = "sequential",
        [PATTERN_STRIDED] = "strided",     [PATTERN_IRREGULAR] = "irregular",
        [PATTERN_DEPENDENT] = "dependent",
    };
    return names[pattern];
}

const char *access_region_name(RegionKind region)
{
    static const char *const names[REGION_KIND_COUNT] = {
        [REGION_HEAP] = "heap",
        [REGION_STACK] = "stack",
        [REGION_FILE] = "file",
        [REGION_GLOBAL] = "global",
    };
    return names[region];
}

static char *target_phrase(const AccessSummary *access)
{
    if (access->region == REGION_UNKNOWN)
        return NULL;
    if (access->region == REGION_GLOBAL && !access->region_name)
        return g_strdup("static data");
    return g_strjoin(" ", "the", access_region_name(access->region), access->region_name, NULL);
}

static void append_cache(GString *text, const AccessSummary *access, const Analysis *analysis)
{
    if (access->level == LEVEL_COUNT)
        return;
    MemoryLevel below = access->level == LEVEL_DRAM ? access_last_cache(analysis)
                        : access->level == LEVEL_L1 ? LEVEL_L1
                                                    : access->level - 1;
    double below_bytes = analysis->info.machine.cache_bytes[below];
    g_string_append(text, " (");
    if (access->level > LEVEL_L1 && access->footprint <= below_bytes)
        g_string_append_printf(text, "~%s with the other data in use; ",
                               bytes_figure(access->in_use).text);
    if (access->level == LEVEL_DRAM)
        g_string_append_printf(text, "%s holds %s)", memory_level_name(below),
                               bytes_figure(below_bytes).text);
    else
        g_string_append_printf(text, "fits %s)", memory_level_name(access->level));
}

char *access_extent(const Analysis *analysis, const AccessSummary *access)
{
    g_autofree char *target = target_phrase(access);
    if (!(access->footprint > CACHE_LINE_BYTES))
        return g_steal_pointer(&target);
    GString *text = g_string_new("~");
    g_string_append_printf(text, "%s", bytes_figure(access->footprint).text);
    if (target)
        g_string_append_printf(text, " of %s", target);
    append_cache(text, access, analysis);
    return g_string_free(text, FALSE);
}

static char *pattern_phrase(const AccessSummary *access)
{
    switch (access->pattern) {
    case PATTERN_FIXED:
        return g_strdup("one address");
    case PATTERN_DEPENDENT:
        return g_strdup("depends on the previous load");
    case PATTERN_STRIDED:
        if (access->stride)
            return g_strdup_printf("stride of %" G_GINT64_FORMAT " bytes", access->stride);
        G_GNUC_FALLTHROUGH;
    default:
        return g_strdup(access_pattern_name(access->pattern));
    }
}

char *access_remark(const Analysis *analysis, const InstructionCost *instruction)
{
    AccessSummary access = access_summarize(analysis, instruction);
    g_autofree char *pattern = pattern_phrase(&access);
    g_autofree char *extent = access_extent(analysis, &access);
    if (pattern && extent)
        return g_strconcat(pattern, ", ", extent, NULL);
    return pattern ? g_steal_pointer(&pattern) : g_steal_pointer(&extent);
}
