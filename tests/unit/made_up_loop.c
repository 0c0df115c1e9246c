#include "tests/unit/made_up_loop.h"

#include "tests/unit/listed_code.h"

#include <math.h>

#define GHZ 3.0
#define WIDTH 6
#define USUAL_SAMPLES 1000
#define WINDOWS 4
#define HEAP UINT64_C(0x7f0000000000)
#define FAR_APART (UINT64_C(1) << 36)

typedef struct {
    const MadeUpLoop *loop;
    Profile *profile;
    Function *function;
    uint32_t count; /* of the loop's instructions */
    double samples, iteration_cycles, iterations;
} Maker;

static void add_function(Maker *maker)
{
    Profile *profile = maker->profile;
    Arch arch = maker->loop->arch ? maker->loop->arch : ARCH_X86_64;
    Image *image = profile_add_image(profile, IMAGE_FILE, arch, "/bin/loop", NULL, NULL);
    GBytes *code = listed_bytes(maker->loop->code);
    Symbol symbol = {"kernel", LISTED_ADDRESS, LISTED_ADDRESS, g_bytes_get_size(code)};
    maker->function = profile_add_function(profile, image, &symbol);
    function_set_code(maker->function, code);

    const Flow *flow = function_flow(maker->function);
    GArray *spans = g_array_new(FALSE, FALSE, sizeof(LineSpan));
    for (uint32_t i = 0; i < flow->instruction_count; i++) {
        SourceFrame frame = {"kernel", "loop.c", i + 1, NULL};
        LineSpan span = {flow->instructions[i].address, profile_intern_frame(profile, &frame)};
        g_array_append_val(spans, span);
    }
    function_set_spans(maker->function, spans);
    maker->count = flow->instruction_count - 1;
}

static uint32_t site_of(const Maker *maker, uint32_t index)
{
    Function *function = maker->function;
    uint32_t site = profile_site(maker->profile, function->image,
                                 function_flow(function)->instructions[index].address);
    profile_site_at(maker->profile, site)->function = function;
    return site;
}

/* `parts` are by instruction; the event gets `total` and the usual number of samples. */
static void add_event(const Maker *maker, Role role, const double *parts, double total)
{
    uint32_t event = profile_add_event(maker->profile, role_name(role), role, 0);
    double whole = 0;
    for (uint32_t i = 0; i < maker->count; i++)
        whole += parts[i];
    for (uint32_t i = 0; i < maker->count; i++) {
        if (parts[i] == 0)
            continue;
        Count count = {.site = site_of(maker, i), .event = event, .exact = true};
        count.samples = llround(maker->samples * parts[i] / whole);
        count.weight = llround(total * parts[i] / whole);
        profile_add_count(maker->profile, 0, &count);
    }
}

static void add_counters(const Maker *maker)
{
    const MadeUpLoop *loop = maker->loop;
    double cycles = maker->iterations * maker->iteration_cycles, misses = 0;
    double evenly[MADE_UP_MOST_INSTRUCTIONS];
    for (uint32_t i = 0; i < maker->count; i++) {
        misses += loop->mispredictions[i] * maker->iterations;
        evenly[i] = 1;
    }
    CoreType core = {.family = loop->load_stalls > 0 ? "zen4" : "generic", .width = WIDTH};
    profile_add_core_type(maker->profile, &core);
    add_event(maker, ROLE_CYCLES, loop->cycles, cycles);
    add_event(maker, ROLE_INSTRUCTIONS, evenly, maker->iterations * maker->count);
    add_event(maker, ROLE_BRANCH_MISSES, loop->mispredictions, misses);
    if (loop->load_stalls == 0)
        return;
    add_event(maker, ROLE_BACKEND_SLOTS, loop->cycles, loop->load_stalls * WIDTH * cycles);
    add_event(maker, ROLE_LOAD_CYCLES, loop->cycles, loop->load_stalls * cycles);
    add_event(maker, ROLE_STALLED_CYCLES, loop->cycles, loop->load_stalls * cycles);
}

/* Together, the windows span the run. */
static void add_window(const Maker *maker, unsigned number)
{
    Window *window = window_new();
    window->user_ns = maker->profile->info.wall_ns / WINDOWS;
    window->start_ns = number;
    window->end_ns = number + 1;
    const Flow *flow = function_flow(maker->function);
    for (uint32_t i = 0; i < maker->count; i++) {
        double part = maker->loop->cycles[i] / maker->iteration_cycles;
        WindowSamples samples = {site_of(maker, i), lround(part * maker->samples / WINDOWS)};
        if (samples.samples > 0)
            g_array_append_val(window->samples, samples);
        WindowBlock block = {site_of(maker, i), flow->instructions[i].size, 1,
                             .runs = llround(maker->iterations / WINDOWS)};
        if (flow->instructions[i].branch != BRANCH_NONE) {
            block.predicted = 1000;
            block.mispredicted = lround(1000 * maker->loop->mispredictions[i]);
        }
        g_array_append_val(window->blocks, block);
    }
    profile_add_window(maker->profile, window);
}

static void add_addresses(const Maker *maker, uint32_t index)
{
    const MadeUpLoop *loop = maker->loop;
    g_autoptr(GRand) random = g_rand_new_with_seed(index);
    SampledAccess *access = &profile_access(maker->profile, site_of(maker, index))->sampled;
    access->seen = access->count = ACCESS_MAX_ADDRESSES;
    access->region = REGION_HEAP;
    access->step_ns = loop->paced ? maker->iteration_cycles / GHZ : 0;
    for (size_t i = 0; i < ACCESS_MAX_ADDRESSES; i++) {
        double place = g_rand_double(random);
        access->addresses[i].address = HEAP + (uint64_t)(place * loop->bytes[index]) +
                                       (loop->split && place > 0.5 ? FAR_APART : 0);
    }
}

static void add_timing(const Maker *maker)
{
    double each = 1000 / GHZ / maker->count;
    WarmBlock block = {
        site_of(maker, 0),
        (uint32_t)maker->function->size - 1,
        {lround(each * maker->loop->warm_cycles), lround(each * maker->loop->flushed_cycles)}};
    profile_add_warm_block(maker->profile, &block);
}

Profile *made_up_profile(const MadeUpLoop *loop, Method method)
{
    Profile *profile = profile_new();
    Maker maker = {loop, profile, .samples = loop->samples ? loop->samples : USUAL_SAMPLES};
    profile->info = (ProfileInfo){
        .method = method,
        .ghz = GHZ,
        .wall_ns = (uint64_t)maker.samples * NS_PER_MS,
        .machine = {.cache_bytes = {32 << 10, 1 << 20, 32 << 20}, .core = {WIDTH, 4, 4}},
    };
    profile_add_thread(profile, 1, 1, "loop");
    add_function(&maker);
    for (uint32_t i = 0; i < maker.count; i++)
        maker.iteration_cycles += loop->cycles[i];
    maker.iterations = (double)profile->info.wall_ns * GHZ / maker.iteration_cycles;

    if (method == METHOD_COUNTERS)
        add_counters(&maker);
    else
        add_event(&maker, ROLE_TIME, loop->cycles, (double)profile->info.wall_ns);
    for (unsigned i = 0; method == METHOD_REPLAY && i < WINDOWS; i++)
        add_window(&maker, i);
    for (uint32_t i = 0; i < maker.count; i++) {
        if (loop->bytes[i] > 0)
            add_addresses(&maker, i);
    }
    if (loop->warm_cycles > 0)
        add_timing(&maker);
    return profile;
}

void made_up_names(Profile *profile, const DataAccess *accesses, uint32_t count)
{
    Function *function = profile->functions->pdata[0];
    g_autoptr(GArray) placed = g_array_new(FALSE, FALSE, sizeof(DataAccess));
    g_array_append_vals(placed, accesses, count);
    for (uint32_t i = 0; i < count; i++)
        g_array_index(placed, DataAccess, i).offset =
            function_flow(function)->instructions[i].address;
    profile_set_data(profile, function, placed, 0);
}
