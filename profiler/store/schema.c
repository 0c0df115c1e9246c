#include "profiler/store/schema.h"

#include <string.h>

#define MAX_NS (UINT64_C(1) << 60) /* 36 years, so that sums of times cannot overflow */
#define MAX_FUNCTION_BYTES (UINT64_C(1) << 40)
#define MAX_TYPE_BYTES (UINT64_C(1) << 48)
#define MILLION UINT64_C(1000000)
#define SMALLEST_REAL 1e-15
#define LARGEST_REAL 1e15

#define FIELD(key, kind, Struct, member, ...)                              \
    {                                                                      \
        .name = (key), .type = (kind), .offset = offsetof(Struct, member), \
        .size = sizeof(((Struct *)NULL)->member), __VA_ARGS__              \
    }
#define INTEGER(key, Struct, member, ...) FIELD(key, FIELD_INTEGER, Struct, member, __VA_ARGS__)
#define FLAG(key, Struct, member) INTEGER(key, Struct, member, .max = 1)
#define REAL(key, Struct, member) FIELD(key, FIELD_REAL, Struct, member)
#define TEXT(key, Struct, member) FIELD(key, FIELD_TEXT, Struct, member)
#define BYTES(key, Struct, member) FIELD(key, FIELD_BYTES, Struct, member)
#define PACKED(key, Struct, member, of) FIELD(key, FIELD_PACKED, Struct, member, .items = &(of))
#define ENUM(key, Struct, member, names, last, otherwise)                     \
    FIELD(key, FIELD_ENUM, Struct, member, .name_of = (names), .max = (last), \
          .unknown = (otherwise))

static const char *saved_method(unsigned method)
{
    return method_name(method);
}

static const char *saved_role(unsigned role)
{
    return role_name(role);
}

static const char *saved_image_kind(unsigned kind)
{
    static const char *const names[IMAGE_KIND_COUNT] = {
        [IMAGE_FILE] = "file", [IMAGE_VDSO] = "vdso",       [IMAGE_KERNEL] = "kernel",
        [IMAGE_JIT] = "jit",   [IMAGE_UNKNOWN] = "unknown",
    };
    return names[kind];
}

static const char *saved_arch(unsigned arch)
{
    static const char *const names[] = {
        [ARCH_UNKNOWN] = "unknown", [ARCH_X86_64] = "x86-64", [ARCH_ARM64] = "arm64"};
    return names[arch];
}

static const char *saved_region(unsigned region)
{
    static const char *const names[REGION_KIND_COUNT] = {
        [REGION_UNKNOWN] = "unknown", [REGION_HEAP] = "heap",     [REGION_STACK] = "stack",
        [REGION_FILE] = "file",       [REGION_GLOBAL] = "global",
    };
    return names[region];
}

static const Field fact_fields[] = {
    ENUM("method", SavedFacts, info.method, saved_method, METHOD_COUNT - 1, METHOD_COUNT),
    TEXT("method_reason", SavedFacts, info.method_reason),
    TEXT("replay_note", SavedFacts, info.replay_note),
    TEXT("command", SavedFacts, info.command),
    TEXT("host", SavedFacts, info.host),
    TEXT("cpu_name", SavedFacts, info.cpu_name),
    INTEGER("pid", SavedFacts, info.pid),
    INTEGER("started", SavedFacts, info.started),
    FLAG("user_only", SavedFacts, info.user_only),
    FLAG("kernel_only", SavedFacts, info.kernel_only),
    FLAG("has_stacks", SavedFacts, info.has_stacks),
    FLAG("watched", SavedFacts, info.watched),
    FLAG("complete", SavedFacts, info.complete),
    FLAG("partial", SavedFacts, info.partial),
    FLAG("rough_counts", SavedFacts, info.rough_counts),
    INTEGER("wall_ns", SavedFacts, info.wall_ns, .max = MAX_NS),
    INTEGER("cpu_ns", SavedFacts, info.cpu_ns),
    INTEGER("clock_ns", SavedFacts, info.clock_ns),
    INTEGER("clock_user_ns", SavedFacts, info.clock_user_ns),
    INTEGER("bucket_ns", SavedFacts, bucket_ns, .max = MAX_NS / PROFILE_BUCKETS),
    REAL("ghz", SavedFacts, info.ghz),
    REAL("sample_cost_ns", SavedFacts, info.sample_cost_ns),
    INTEGER("lost", SavedFacts, info.lost),
    INTEGER("throttled", SavedFacts, info.throttled),
    INTEGER("pause_max_ns", SavedFacts, info.pause_max_ns),
    INTEGER("pause_total_ns", SavedFacts, info.pause_total_ns),
    INTEGER("pauses", SavedFacts, info.pauses),
    INTEGER("pauses_over_1ms", SavedFacts, info.pauses_over_1ms),
    INTEGER("pause_overruns", SavedFacts, info.pause_overruns),
    REAL("pause_share", SavedFacts, info.pause_share),
    INTEGER("own_cpu_ns", SavedFacts, info.own_cpu_ns),
    INTEGER("windows_tried", SavedFacts, info.windows_tried),
    INTEGER("replayed_ns", SavedFacts, info.replayed_ns),
    INTEGER("replay_cpu_ns", SavedFacts, info.replay_cpu_ns),
    REAL("quota_cpus", SavedFacts, info.hindrance.quota_cpus),
    INTEGER("quota_periods", SavedFacts, info.hindrance.periods),
    INTEGER("throttled_periods", SavedFacts, info.hindrance.throttled_periods),
    INTEGER("wanted_ticks", SavedFacts, info.hindrance.wanted_ticks),
    INTEGER("stolen_ticks", SavedFacts, info.hindrance.stolen_ticks),
    REAL("machine.l1_bytes", SavedFacts, info.machine.cache_bytes[LEVEL_L1]),
    REAL("machine.l2_bytes", SavedFacts, info.machine.cache_bytes[LEVEL_L2]),
    REAL("machine.l3_bytes", SavedFacts, info.machine.cache_bytes[LEVEL_L3]),
    REAL("machine.nominal_ghz", SavedFacts, info.machine.nominal_ghz),
    REAL("machine.vector_bytes", SavedFacts, info.machine.vector_bytes),
    REAL("machine.page_bytes", SavedFacts, info.machine.page_bytes),
    REAL("machine.huge_page_bytes", SavedFacts, info.machine.huge_page_bytes),
    REAL("machine.issue_width", SavedFacts, info.machine.core.width),
    REAL("machine.float_add_cycles", SavedFacts, info.machine.core.float_add),
    REAL("machine.float_multiply_cycles", SavedFacts, info.machine.core.float_multiply),
    REAL("machine.integer_units", SavedFacts, info.machine.core.integer_units),
    REAL("machine.vector_units", SavedFacts, info.machine.core.vector_units),
    REAL("machine.loads_per_cycle", SavedFacts, info.machine.core.loads),
    REAL("machine.stores_per_cycle", SavedFacts, info.machine.core.stores),
    REAL("machine.load_cycles", SavedFacts, info.machine.core.load_latency),
    REAL("machine.forward_cycles", SavedFacts, info.machine.core.forward_latency),
    REAL("machine.blocked_load_cycles", SavedFacts, info.machine.core.blocked_load),
    REAL("machine.divide_cycles", SavedFacts, info.machine.core.divide),
    REAL("machine.wide_divide_cycles", SavedFacts, info.machine.core.wide_divide),
    REAL("machine.float_divide_cycles", SavedFacts, info.machine.core.float_divide),
    REAL("machine.locked_cycles", SavedFacts, info.machine.core.locked),
    REAL("machine.ghz", SavedFacts, info.machine.ghz),
    REAL("machine.peak_gflops", SavedFacts, info.machine.peak_gflops),
    REAL("machine.l1_gbytes_per_second", SavedFacts, info.machine.gbytes_per_second[LEVEL_L1]),
    REAL("machine.l2_gbytes_per_second", SavedFacts, info.machine.gbytes_per_second[LEVEL_L2]),
    REAL("machine.l3_gbytes_per_second", SavedFacts, info.machine.gbytes_per_second[LEVEL_L3]),
    REAL("machine.dram_gbytes_per_second", SavedFacts, info.machine.gbytes_per_second[LEVEL_DRAM]),
    REAL("machine.l1_latency_ns", SavedFacts, info.machine.latency_ns[LEVEL_L1]),
    REAL("machine.l2_latency_ns", SavedFacts, info.machine.latency_ns[LEVEL_L2]),
    REAL("machine.l3_latency_ns", SavedFacts, info.machine.latency_ns[LEVEL_L3]),
    REAL("machine.dram_latency_ns", SavedFacts, info.machine.latency_ns[LEVEL_DRAM]),
    {0},
};

const Layout store_facts = {"facts", sizeof(SavedFacts), fact_fields, .max_rows = 10000};

/* Packed arrays name their columns only by position, so a new field goes at the end. */

static const Field frame_fields[] = {
    INTEGER("function", SavedFrame, function, .delta = true),
    INTEGER("file", SavedFrame, file, .delta = true),
    INTEGER("line", SavedFrame, line, .delta = true),
    INTEGER("caller", SavedFrame, caller, .delta = true),
    {0},
};

static const Field span_fields[] = {
    INTEGER("offset", SavedSpan, offset, .delta = true),
    INTEGER("frame", SavedSpan, frame, .delta = true),
    {0},
};

static const Field field_fields[] = {
    INTEGER("name", SavedField, name, .delta = true),
    INTEGER("type", SavedField, type),
    INTEGER("offset", SavedField, offset, .max = MAX_TYPE_BYTES, .delta = true),
    INTEGER("size", SavedField, size, .max = MAX_TYPE_BYTES),
    {0},
};

static const Field data_fields[] = {
    INTEGER("offset", SavedData, offset, .delta = true),
    INTEGER("variable", SavedData, variable),
    INTEGER("type", SavedData, type),
    INTEGER("within", SavedData, within, .max = MAX_TYPE_BYTES),
    INTEGER("precision", SavedData, precision, .max = PRECISION_TYPE),
    {0},
};

static const Field site_fields[] = {
    INTEGER("image", SavedSite, image),
    INTEGER("offset", SavedSite, offset, .delta = true),
    INTEGER("function", SavedSite, function),
    {0},
};

static const Field stack_fields[] = {
    INTEGER("caller", StackNode, caller, .delta = true),
    INTEGER("site", StackNode, site),
    {0},
};

static const Field count_fields[] = {
    INTEGER("event", Count, event),
    INTEGER("thread", Count, thread, .delta = true),
    INTEGER("stack", Count, stack, .delta = true),
    INTEGER("site", Count, site, .delta = true),
    FLAG("exact", Count, exact),
    INTEGER("samples", Count, samples),
    INTEGER("weight", Count, weight),
    INTEGER("entry", Count, entry),
    INTEGER("entry_cause", Count, entry_cause, .max = ENTRY_CAUSE_COUNT - 1),
    INTEGER("stack_ns", Count, stack_ns),
    {0},
};

static const Field wall_time_fields[] = {
    INTEGER("kind", WallTime, kind, .max = WALL_KIND_COUNT - 1),
    INTEGER("thread", WallTime, thread, .delta = true),
    INTEGER("stack", WallTime, stack, .delta = true),
    INTEGER("holder", WallTime, holder),
    INTEGER("reason", WallTime, reason, .max = WAIT_REASON_COUNT - 1),
    INTEGER("ns", WallTime, ns, .max = MAX_NS),
    INTEGER("looks", WallTime, looks, .max = MAX_NS),
    {0},
};

static const Field window_sample_fields[] = {
    INTEGER("site", WindowSamples, site, .delta = true),
    INTEGER("samples", WindowSamples, samples),
    {0},
};

static const Field block_fields[] = {
    INTEGER("site", WindowBlock, site, .delta = true),
    INTEGER("size", WindowBlock, size),
    INTEGER("instructions", WindowBlock, instructions),
    INTEGER("runs", WindowBlock, runs),
    INTEGER("predicted", WindowBlock, predicted),
    INTEGER("mispredicted", WindowBlock, mispredicted),
    {0},
};

static const Field address_fields[] = {
    INTEGER("address", SampledAddress, address, .delta = true),
    INTEGER("pid", SampledAddress, pid, .delta = true),
    INTEGER("tid", SampledAddress, tid, .delta = true),
    INTEGER("time_ms", SampledAddress, time_ms, .max = MAX_NS / NS_PER_MS),
    INTEGER("hop", SampledAddress, hop),
    {0},
};

static const Layout frames = {"frames", sizeof(SavedFrame), frame_fields, .max_rows = MILLION};
static const Layout spans = {"spans", sizeof(SavedSpan), span_fields, .max_rows = 16 * MILLION};
static const Layout fields = {"fields", sizeof(SavedField), field_fields, .max_rows = MILLION};
static const Layout data = {"data", sizeof(SavedData), data_fields, .max_rows = 16 * MILLION};
static const Layout sites = {"sites", sizeof(SavedSite), site_fields, .max_rows = MILLION};
static const Layout stacks = {"stacks", sizeof(StackNode), stack_fields, .max_rows = MILLION};
static const Layout counts = {"counts", sizeof(Count), count_fields, .max_rows = 64 * MILLION,
                              .unordered = true};
static const Layout wall_times = {"times", sizeof(WallTime), wall_time_fields,
                                  .max_rows = 64 * MILLION, .unordered = true};
static const Layout window_samples = {"samples", sizeof(WindowSamples), window_sample_fields,
                                      .max_rows = MILLION, .unordered = true};
static const Layout blocks = {"blocks", sizeof(WindowBlock), block_fields, .max_rows = 16 * MILLION,
                              .unordered = true};
static const Layout addresses = {"addresses", sizeof(SampledAddress), address_fields,
                                 .max_rows = ACCESS_MAX_ADDRESSES};

static const Field text_fields[] = {TEXT("text", SavedText, text), {0}};
static const Field frame_chunk_fields[] = {PACKED("items", SavedChunk, items, frames), {0}};
static const Field site_chunk_fields[] = {PACKED("items", SavedChunk, items, sites), {0}};
static const Field stack_chunk_fields[] = {PACKED("items", SavedChunk, items, stacks), {0}};
static const Field bucket_fields[] = {PACKED("counts", SavedChunk, items, counts), {0}};
static const Field wall_bucket_fields[] = {PACKED("times", SavedChunk, items, wall_times), {0}};

static const Field core_type_fields[] = {
    TEXT("family", CoreType, family),
    TEXT("title", CoreType, title),
    TEXT("cache_level", CoreType, cache_level),
    REAL("width", CoreType, width),
    {0},
};

static const Field event_fields[] = {
    TEXT("name", Event, name),
    ENUM("role", Event, role, saved_role, ROLE_COUNT - 1, ROLE_OTHER),
    INTEGER("core_type", Event, core_type, .max = PROFILE_MAX_CORE_TYPES - 1),
    REAL("scale", Event, scale),
    TEXT("unavailable", Event, unavailable),
    INTEGER("samples", Event, samples),
    INTEGER("total", Event, total),
    {0},
};

static const Field thread_fields[] = {
    INTEGER("pid", Thread, pid),
    INTEGER("tid", Thread, tid),
    TEXT("name", Thread, name),
    {0},
};

static const Field image_fields[] = {
    ENUM("kind", Image, kind, saved_image_kind, IMAGE_KIND_COUNT - 1, IMAGE_UNKNOWN),
    ENUM("arch", Image, arch, saved_arch, ARCH_ARM64, ARCH_UNKNOWN),
    TEXT("path", Image, path),
    TEXT("build_id", Image, build_id),
    {0},
};

static const Field type_fields[] = {
    TEXT("name", SavedType, name),
    INTEGER("size", SavedType, size, .max = MAX_TYPE_BYTES),
    PACKED("fields", SavedType, fields, fields),
    {0},
};

static const Field function_fields[] = {
    INTEGER("image", SavedFunction, image),
    TEXT("name", SavedFunction, name),
    INTEGER("offset", SavedFunction, offset),
    INTEGER("address", SavedFunction, address),
    INTEGER("size", SavedFunction, size, .max = MAX_FUNCTION_BYTES),
    BYTES("code", SavedFunction, code),
    PACKED("spans", SavedFunction, spans, spans),
    PACKED("data", SavedFunction, data, data),
    {0},
};

static const Field source_fields[] = {
    TEXT("path", Source, path),
    FLAG("newer", Source, newer),
    BYTES("text", Source, text),
    {0},
};

static const Field window_fields[] = {
    INTEGER("thread", Window, thread),
    INTEGER("start_ns", Window, start_ns, .max = MAX_NS),
    INTEGER("end_ns", Window, end_ns, .max = MAX_NS),
    INTEGER("user_ns", Window, user_ns, .max = MAX_NS),
    INTEGER("stretches", Window, stretches),
    PACKED("samples", Window, samples, window_samples),
    PACKED("blocks", Window, blocks, blocks),
    {0},
};

static const Field access_fields[] = {
    INTEGER("seen", SavedAccess, access.sampled.seen),
    PACKED("addresses", SavedAccess, addresses, addresses),
    ENUM("region", SavedAccess, access.sampled.region, saved_region, REGION_KIND_COUNT - 1,
         REGION_UNKNOWN),
    TEXT("region_name", SavedAccess, access.sampled.region_name),
    INTEGER("sampled_stride", SavedAccess, access.sampled.stride),
    REAL("pace_ns", SavedAccess, access.sampled.step_ns),
    INTEGER("executions", SavedAccess, access.traced.executions),
    INTEGER("stride", SavedAccess, access.traced.stride),
    INTEGER("stride_hits", SavedAccess, access.traced.stride_hits),
    INTEGER("new_lines", SavedAccess, access.traced.new_lines),
    INTEGER("lowest", SavedAccess, access.traced.lowest),
    INTEGER("highest", SavedAccess, access.traced.highest),
    INTEGER("modelled", SavedAccess, access.traced.modelled),
    INTEGER("l1_misses", SavedAccess, access.traced.misses[LEVEL_L1]),
    INTEGER("l2_misses", SavedAccess, access.traced.misses[LEVEL_L2]),
    INTEGER("l3_misses", SavedAccess, access.traced.misses[LEVEL_L3]),
    INTEGER("watched", SavedAccess, access.sampled.contention.watched),
    INTEGER("stayed", SavedAccess, access.sampled.contention.stayed),
    INTEGER("contested", SavedAccess, access.sampled.contention.contested),
    INTEGER("page_misses", SavedAccess, access.traced.page_misses),
    {0},
};

static const Field warm_block_fields[] = {
    INTEGER("site", WarmBlock, site),
    INTEGER("size", WarmBlock, size, .max = UINT16_MAX),
    INTEGER("picoseconds", WarmBlock, pace.picoseconds),
    INTEGER("flushed_picoseconds", WarmBlock, pace.flushed_picoseconds),
    {0},
};

const Layout store_tables[TABLE_COUNT] = {
    [TABLE_WARNINGS] = {"warnings", sizeof(SavedText), text_fields, .max_rows = 10000},
    [TABLE_CORE_TYPES] = {"core_types", sizeof(CoreType), core_type_fields,
                          .max_rows = PROFILE_MAX_CORE_TYPES},
    [TABLE_EVENTS] = {"events", sizeof(Event), event_fields, .max_rows = PROFILE_MAX_EVENTS},
    [TABLE_THREADS] = {"threads", sizeof(Thread), thread_fields, .max_rows = MILLION},
    [TABLE_IMAGES] = {"images", sizeof(Image), image_fields, .max_rows = MILLION},
    [TABLE_NAMES] = {"names", sizeof(SavedText), text_fields, .max_rows = 16 * MILLION},
    [TABLE_FRAMES] = {"frames", sizeof(SavedChunk), frame_chunk_fields, .max_rows = MILLION},
    [TABLE_TYPES] = {"types", sizeof(SavedType), type_fields, .max_rows = MILLION,
                     .optional = true},
    [TABLE_FUNCTIONS] = {"functions", sizeof(SavedFunction), function_fields,
                         .max_rows = 16 * MILLION},
    [TABLE_SOURCES] = {"sources", sizeof(Source), source_fields, .max_rows = MILLION},
    [TABLE_SITES] = {"sites", sizeof(SavedChunk), site_chunk_fields, .max_rows = MILLION},
    [TABLE_STACKS] = {"stacks", sizeof(SavedChunk), stack_chunk_fields, .max_rows = MILLION},
    [TABLE_BUCKETS] = {"buckets", sizeof(SavedChunk), bucket_fields, .max_rows = PROFILE_BUCKETS},
    [TABLE_WINDOWS] = {"windows", sizeof(Window), window_fields, .max_rows = PROFILE_MAX_WINDOWS},
    [TABLE_ACCESSES] = {"accesses", sizeof(SavedAccess), access_fields, .max_rows = MILLION},
    [TABLE_WARM_BLOCKS] = {"warm_blocks", sizeof(WarmBlock), warm_block_fields,
                           .max_rows = PROFILE_MAX_WARM_BLOCKS, .optional = true},
    [TABLE_WALL_TIMES] = {"wall_times", sizeof(SavedChunk), wall_bucket_fields,
                          .max_rows = PROFILE_BUCKETS, .optional = true},
};

/* Both supported architectures are little-endian, so a narrow field is a wide one's first bytes. */
G_STATIC_ASSERT(G_BYTE_ORDER == G_LITTLE_ENDIAN);

uint64_t field_get(const Field *field, const void *row)
{
    uint64_t value = 0;
    memcpy(&value, field_in(field, row), field->size);
    return value;
}

bool field_set(const Field *field, void *row, uint64_t value)
{
    uint64_t max = field->max ? field->max : UINT64_MAX >> (64 - 8 * field->size);
    if (value > max)
        return false;
    memcpy(field_in(field, row), &value, field->size);
    return true;
}

bool real_is_plausible(double value)
{
    return value == 0 || (value >= SMALLEST_REAL && value <= LARGEST_REAL);
}

void layout_clear(const Layout *layout, void *row)
{
    for (const Field *field = layout->fields; field->name; field++) {
        if (field->type == FIELD_BYTES)
            g_clear_pointer((GBytes **)field_in(field, row), g_bytes_unref);
        else if (field->type == FIELD_PACKED)
            g_clear_pointer((GArray **)field_in(field, row), g_array_unref);
    }
}
