#include "tests/unit/random_profile.h"

#include "profiler/model/data.h"

#define MAX_FUNCTION_BYTES 200
#define FUNCTION_SPACING 256
#define FUNCTIONS_PER_IMAGE 40

static uint32_t below(GRand *random, uint32_t limit)
{
    return (uint32_t)g_rand_int_range(random, 0, (int32_t)limit);
}

/* Of any magnitude, so that every length of number gets packed. */
static uint64_t number(GRand *random, unsigned bits)
{
    return ((uint64_t)g_rand_int(random) << 32 | g_rand_int(random)) >> (63 - below(random, bits));
}

static const char *name(Profile *profile, GRand *random)
{
    static const char *const stems[] = {"main",     "<script>",
                                        "=cmd()",   "a;b",
                                        "\033[31m", "'); DROP TABLE facts;--",
                                        "f\"",      "größe",
                                        "\xff",     "std::map<int, int>::find(int const&)"};
    g_autofree char *text =
        g_strdup_printf("%s%u", stems[below(random, G_N_ELEMENTS(stems))], below(random, 30));
    return profile_intern(profile, text);
}

static const char *maybe_name(Profile *profile, GRand *random)
{
    return below(random, 4) ? name(profile, random) : NULL;
}

static GBytes *bytes(GRand *random, size_t size)
{
    uint8_t *data = g_malloc(size);
    for (size_t i = 0; i < size; i++)
        data[i] = (uint8_t)below(random, 256);
    return g_bytes_new_take(data, size);
}

static void set_info(Profile *profile, GRand *random)
{
    ProfileInfo *info = &profile->info;
    const char **texts[] = {&info->method_reason, &info->replay_note, &info->command, &info->host,
                            &info->cpu_name};
    for (size_t i = 0; i < G_N_ELEMENTS(texts); i++)
        *texts[i] = maybe_name(profile, random);
    uint64_t *totals[] = {
        &info->cpu_ns,         &info->lost,       &info->throttled,       &info->pause_max_ns,
        &info->pause_total_ns, &info->own_cpu_ns, &info->windows_tried,   &info->replayed_ns,
        &info->replay_cpu_ns,  &info->pauses,     &info->pauses_over_1ms, &info->pause_overruns};
    for (size_t i = 0; i < G_N_ELEMENTS(totals); i++)
        *totals[i] = number(random, 40);
    for (size_t i = 0; i < sizeof info->machine / sizeof(double); i++)
        ((double *)&info->machine)[i] = g_rand_double_range(random, 1, 1e6);
    info->pid = (pid_t)below(random, 1 << 22);
    info->started = (int64_t)number(random, 31);
    info->user_only = g_rand_boolean(random);
    info->kernel_only = below(random, 8) == 0;
    info->clock_ns = number(random, 40);
    info->clock_user_ns = number(random, 40);
    info->has_stacks = g_rand_boolean(random);
    info->watched = info->pid % 4 > 0;
    info->hindrance = (Hindrance){0.5, info->lost, info->lost / 2, info->pauses, info->pauses / 3};
    info->complete = below(random, 8) == 0;
    info->partial = g_rand_boolean(random);
    info->rough_counts = g_rand_boolean(random);
    info->ghz = g_rand_double_range(random, 1, 5);
    info->sample_cost_ns = g_rand_double_range(random, 1, 5000);
    info->pause_share = g_rand_double_range(random, 0.001, 1);
}

static const SourceFrame *frame(Profile *profile, GRand *random)
{
    if (below(random, 2))
        return NULL;
    SourceFrame made = {.line = below(random, 50), .caller = frame(profile, random)};
    made.function = maybe_name(profile, random);
    made.file = maybe_name(profile, random);
    return profile_intern_frame(profile, &made);
}

static uint64_t image_base(const Image *image)
{
    return image->kind == IMAGE_KERNEL ? UINT64_C(0xffffffff81000000) : 0x1000;
}

static uint32_t site(Profile *profile, GRand *random)
{
    Image *image = profile->images->pdata[below(random, profile->images->len)];
    return profile_site(profile, image,
                        image_base(image) + below(random, FUNCTIONS_PER_IMAGE * FUNCTION_SPACING));
}

static void resolve_something(Profile *profile, GRand *random)
{
    Site *named = profile_site_at(profile, below(random, profile->sites->len));
    Symbol symbol = {.name = (char *)name(profile, random),
                     .offset = named->offset - named->offset % FUNCTION_SPACING,
                     .size = 1 + below(random, MAX_FUNCTION_BYTES)};
    symbol.address = symbol.offset + 0x400000;
    Function *function = profile_add_function(profile, named->image, &symbol);
    named->function = image_find_function(named->image, named->offset);
    if (below(random, 3) == 0)
        function_set_code(function, bytes(random, function->size));
    if (below(random, 3) != 0)
        return;
    GArray *spans = g_array_new(FALSE, FALSE, sizeof(LineSpan));
    for (uint64_t at = below(random, 20); at < function->size; at += 1 + below(random, 40))
        g_array_append_vals(spans, &(LineSpan){function->offset + at, frame(profile, random)}, 1);
    function_set_spans(function, spans);

    DataField fields[] = {{"head", "int", 0, 4}, {"tail", "char[]", 4 + below(random, 3), 0}};
    DataType types[] = {{"struct item", 8, fields, 2}, {"double", 8, NULL, 0}};
    DataAccess accesses[] = {
        {function->offset, "items", &types[0], below(random, 9), below(random, 3)},
        {function->offset + 1, NULL, &types[1], 0, PRECISION_BYTE},
        {.offset = function->offset + 2}};
    g_autoptr(GArray) data = g_array_new(FALSE, FALSE, sizeof(DataAccess));
    profile_set_data(profile, function, g_array_append_vals(data, accesses, below(random, 4)), 0);
}

static void add_count(Profile *profile, GRand *random, uint64_t time_ns)
{
    Count count = {.site = site(profile, random), .stack = below(random, profile->stacks->len)};
    for (uint32_t depth = below(random, 3); depth > 0; depth--)
        count.stack = profile_stack(profile, count.stack, site(profile, random));
    count.thread = below(random, profile->threads->len);
    count.event = (uint16_t)below(random, profile->events->len);
    count.exact = g_rand_boolean(random);
    count.entry = below(random, 2) ? 1 + site(profile, random) : 0;
    count.entry_cause = (uint8_t)below(random, ENTRY_CAUSE_COUNT);
    count.samples = 1 + below(random, 3);
    count.weight = 1 + number(random, 32);
    count.stack_ns = count.weight % 3 * count.weight;
    profile_add_count(profile, time_ns, &count);
}

static void add_wall_time(Profile *profile, GRand *random, uint64_t from_ns, uint64_t to_ns)
{
    WallTime time = {.thread = below(random, profile->threads->len)};
    time.stack = below(random, profile->stacks->len);
    time.holder = below(random, 2) * below(random, profile->stacks->len);
    time.kind = (uint8_t)below(random, WALL_KIND_COUNT);
    time.reason = (uint8_t)below(random, WAIT_REASON_COUNT);
    time.ns = number(random, 32);
    time.looks = below(random, 3);
    profile_add_wall_time(profile, from_ns, to_ns, &time);
}

static void add_window(Profile *profile, GRand *random)
{
    Window *window = window_new();
    window->thread = below(random, profile->threads->len);
    window->start_ns = profile->info.wall_ns / (1 + below(random, 10));
    window->user_ns = number(random, 26);
    window->stretches = below(random, 3);
    window->end_ns = window->start_ns + window->user_ns;
    for (uint32_t i = below(random, 5); i > 0; i--) {
        WindowSamples samples = {site(profile, random), 1 + below(random, 20)};
        g_array_append_val(window->samples, samples);
    }
    for (uint32_t i = below(random, 20); i > 0; i--) {
        WindowBlock block = {site(profile, random), 1 + below(random, 60), 1 + below(random, 15),
                             number(random, 30),    below(random, 1000),   below(random, 10)};
        g_array_append_val(window->blocks, block);
    }
    profile_add_window(profile, window);
}

static void change_access(Profile *profile, GRand *random)
{
    Access *access = profile_access(profile, below(random, MIN(profile->sites->len, 20)));
    SampledAccess *sampled = &access->sampled;
    sampled->count = below(random, ACCESS_MAX_ADDRESSES + 1);
    sampled->seen = sampled->count + number(random, 20);
    for (uint32_t i = 0; i < sampled->count; i++)
        sampled->addresses[i] =
            (SampledAddress){number(random, 64), (pid_t)number(random, 22),
                             (pid_t)number(random, 22), number(random, 30), number(random, 56)};
    sampled->contention = (Contention){number(random, 30), number(random, 30), number(random, 30)};
    sampled->region = below(random, REGION_KIND_COUNT);
    sampled->stride = g_rand_int_range(random, -4096, 4096);
    sampled->step_ns = g_rand_double_range(random, 0.1, 100);
    sampled->region_name = maybe_name(profile, random);
    for (size_t i = 0; i < sizeof access->traced / sizeof(uint64_t); i++)
        ((uint64_t *)&access->traced)[i] = number(random, 40);
    access->traced.stride = g_rand_int_range(random, -4096, 4096);
}

static void add_image(Profile *profile, GRand *random)
{
    ImageKind kind = below(random, IMAGE_KIND_COUNT);
    Arch arch = below(random, ARCH_ARM64 + 1);
    const char *path = name(profile, random);
    profile_add_image(profile, kind, arch, path, maybe_name(profile, random), NULL);
}

void random_profile_step(Profile *profile, GRand *random)
{
    if (below(random, 10) == 0)
        profile_clear(profile, 0);
    uint64_t from_ns = profile->info.wall_ns, length_ns = NS_PER_MS << below(random, 13);
    profile->info.wall_ns += length_ns;
    set_info(profile, random);
    add_image(profile, random);
    profile_add_thread(profile, 7, (pid_t)(7 + profile->threads->len), name(profile, random));
    profile_thread_at(profile, 0)->name = name(profile, random);
    profile_event_at(profile, 0)->scale = g_rand_double_range(random, 1, 3);
    profile_warn(profile, "%s", name(profile, random));
    const char *path = name(profile, random);
    bool newer = g_rand_boolean(random);
    profile_add_source(profile, path, newer, bytes(random, below(random, 3) * 1000));

    for (uint32_t i = 1 + number(random, 12); i > 0; i--)
        add_count(profile, random, from_ns + (uint64_t)(g_rand_double(random) * length_ns));
    for (uint32_t i = below(random, 12); i > 0; i--)
        add_wall_time(profile, random, from_ns, from_ns + length_ns - 1);
    for (uint32_t i = below(random, 200); i > 0; i--)
        resolve_something(profile, random);
    for (uint32_t i = number(random, 8); i > 0; i--)
        add_window(profile, random);
    for (uint32_t i = below(random, 4); i > 0; i--) {
        WarmBlock block = {site(profile, random),
                           1 + below(random, 60),
                           {1 + below(random, 5000), below(random, 2) * below(random, 5000)}};
        profile_add_warm_block(profile, &block);
    }
    for (uint32_t i = below(random, 4); i > 0; i--)
        change_access(profile, random);
}

Profile *random_profile_new(GRand *random)
{
    Profile *profile = profile_new();
    profile->info.method = METHOD_COUNTERS + below(random, METHOD_COUNT - METHOD_COUNTERS);
    for (uint32_t i = 1 + below(random, 2); i > 0; i--) {
        CoreType core = {.family = "generic", .title = name(profile, random)};
        core.cache_level = maybe_name(profile, random);
        core.width = below(random, 8);
        profile_add_core_type(profile, &core);
    }
    bool counters = profile->info.method == METHOD_COUNTERS;
    profile_add_event(profile, name(profile, random), counters ? ROLE_CYCLES : ROLE_TIME, 0);
    for (uint32_t i = counters ? below(random, 8) : 0; i > 0; i--) {
        Role role = below(random, ROLE_COUNT);
        uint32_t core_type = below(random, profile->core_type_count);
        uint32_t event = profile_add_event(profile, name(profile, random), role, core_type);
        profile_event_at(profile, event)->unavailable =
            below(random, 4) ? NULL : name(profile, random);
    }
    random_profile_step(profile, random);
    return profile;
}
