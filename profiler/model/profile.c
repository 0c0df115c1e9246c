/* A profile's life, and its names: all but the measurements, which profile_counts.c keeps. */
#include "profiler/model/profile.h"

#include "base/text.h"
#include "profiler/model/profile_index.h"

/* A target that fails in ever new ways must not fill the memory, or the screen. */
#define MAX_WARNINGS 100

static const char *const method_names[METHOD_COUNT] = {
    [METHOD_AUTO] = "auto",
    [METHOD_COUNTERS] = "counters",
    [METHOD_REPLAY] = "replay",
    [METHOD_TIMER] = "timer",
};

const char *method_name(Method method)
{
    return method_names[method];
}

Method method_from_name(const char *name)
{
    Method method = 0;
    while (method < METHOD_COUNT && g_ascii_strcasecmp(name, method_names[method]) != 0)
        method++;
    return method;
}

bool profile_has(const ProfileInfo *info, Capability capability)
{
    static const unsigned gives[METHOD_COUNT] = {
        [METHOD_COUNTERS] = 1U << HAS_HARDWARE_COUNTS | 1U << HAS_CPI,
        [METHOD_REPLAY] =
            1U << HAS_WINDOWS | 1U << HAS_MODELLED_MISSES | 1U << HAS_PAUSES | 1U << HAS_CPI,
    };
    return gives[info->method] >> capability & 1;
}

static guint frame_hash(gconstpointer key)
{
    const SourceFrame *frame = key;
    return hash_pair((uintptr_t)frame->file + frame->line,
                     hash_pair((uintptr_t)frame->function, (uintptr_t)frame->caller));
}

static gboolean frame_equal(gconstpointer left, gconstpointer right)
{
    const SourceFrame *a = left, *b = right;
    return a->function == b->function && a->file == b->file && a->line == b->line &&
           a->caller == b->caller;
}

static guint site_hash(gconstpointer key)
{
    const Site *site = key;
    return hash_pair(site->offset, site->image->index);
}

static gboolean site_equal(gconstpointer left, gconstpointer right)
{
    const Site *a = left, *b = right;
    return a->image == b->image && a->offset == b->offset;
}

static guint stack_hash(gconstpointer key)
{
    return hash_pair(GPOINTER_TO_SIZE(key), 0);
}

static gint compare_offsets(gconstpointer left, gconstpointer right)
{
    uint64_t a = *(const uint64_t *)left, b = *(const uint64_t *)right;
    return (a > b) - (a < b);
}

static void image_free(gpointer data)
{
    Image *image = data;
    g_clear_pointer(&image->module, module_free);
    g_tree_unref(image->functions);
    g_free(image);
}

static void function_free(gpointer data)
{
    Function *function = data;
    g_clear_pointer(&function->code, g_bytes_unref);
    g_clear_pointer(&function->spans, g_array_unref);
    g_clear_pointer(&function->data, g_array_unref);
    g_clear_pointer(&function->flow, flow_free);
    g_free(function);
}

static void source_free(gpointer data)
{
    Source *source = data;
    g_bytes_unref(source->text);
    g_free(source);
}

Profile *profile_new(void)
{
    Profile *profile = g_new0(Profile, 1);
    g_mutex_init(&profile->lock);
    profile->warnings = g_ptr_array_new();
    profile->events = g_array_new(FALSE, FALSE, sizeof(Event));
    profile->threads = g_array_new(FALSE, FALSE, sizeof(Thread));
    profile->images = g_ptr_array_new_with_free_func(image_free);
    profile->functions = g_ptr_array_new_with_free_func(function_free);
    profile->sites = g_ptr_array_new_with_free_func(g_free);
    profile->sources = g_hash_table_new_full(NULL, NULL, NULL, source_free);
    profile->windows = g_ptr_array_new_with_free_func((GDestroyNotify)window_free);
    profile->warm_blocks = g_array_new(FALSE, FALSE, sizeof(WarmBlock));
    profile->accesses = g_hash_table_new_full(NULL, NULL, NULL, g_free);

    profile->stacks = g_array_new(FALSE, TRUE, sizeof(StackNode));
    g_array_set_size(profile->stacks, STACK_CUT + 1);

    profile->index = g_new0(struct ProfileIndex, 1);
    profile->index->strings = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    profile->index->frames = g_hash_table_new_full(frame_hash, frame_equal, g_free, NULL);
    profile->index->sites = g_hash_table_new(site_hash, site_equal);
    profile->index->stacks = g_hash_table_new(stack_hash, NULL);
    profile->index->types = type_set_new();
    profile_init_buckets(profile);
    return profile;
}

void profile_free(Profile *profile)
{
    if (!profile)
        return;
    for (size_t i = 0; i < PROFILE_BUCKETS; i++) {
        g_hash_table_unref(profile->buckets[i].counts);
        g_hash_table_unref(profile->buckets[i].wall_times);
    }
    g_hash_table_unref(profile->index->strings);
    g_hash_table_unref(profile->index->frames);
    g_hash_table_unref(profile->index->sites);
    g_hash_table_unref(profile->index->stacks);
    g_hash_table_unref(profile->index->types);
    g_free(profile->index);
    g_ptr_array_unref(profile->warnings);
    g_array_unref(profile->events);
    g_array_unref(profile->threads);
    g_ptr_array_unref(profile->images);
    g_ptr_array_unref(profile->functions);
    g_ptr_array_unref(profile->sites);
    g_array_unref(profile->stacks);
    g_hash_table_unref(profile->sources);
    g_ptr_array_unref(profile->windows);
    g_array_unref(profile->warm_blocks);
    g_hash_table_unref(profile->accesses);
    g_mutex_clear(&profile->lock);
    g_free(profile);
}

static const char *intern_taken(Profile *profile, char *text)
{
    const char *known = g_hash_table_lookup(profile->index->strings, text);
    if (known) {
        g_free(text);
        return known;
    }
    g_hash_table_add(profile->index->strings, text);
    return text;
}

const char *profile_intern(Profile *profile, const char *text)
{
    if (!text)
        return NULL;
    const char *known = g_hash_table_lookup(profile->index->strings, text);
    return known ? known : intern_taken(profile, text_printable(text));
}

const char *profile_intern_message(Profile *profile, const char *message)
{
    if (!message)
        return NULL;
    g_auto(GStrv) lines = g_strsplit(message, "\n", -1);
    for (char **line = lines; *line; line++)
        g_strstrip(*line);
    g_autofree char *joined = g_strjoinv("; ", lines);
    return profile_intern(profile, joined);
}

const SourceFrame *profile_intern_frame(Profile *profile, const SourceFrame *frame)
{
    if (!frame)
        return NULL;
    /* Most callers are interned already, which spares hashing their long names again. */
    const SourceFrame *known = g_hash_table_lookup(profile->index->frames, frame);
    if (known)
        return known;
    SourceFrame own = {
        .function = profile_intern(profile, frame->function),
        .file = profile_intern(profile, frame->file),
        .line = frame->line,
        .caller = profile_intern_frame(profile, frame->caller),
    };
    known = g_hash_table_lookup(profile->index->frames, &own);
    if (known)
        return known;
    SourceFrame *copy = g_memdup2(&own, sizeof own);
    g_hash_table_add(profile->index->frames, copy);
    return copy;
}

void profile_warn(Profile *profile, const char *format, ...)
{
    if (profile->warnings->len >= MAX_WARNINGS)
        return;
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *text = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    const char *warning = profile_intern_message(profile, text);
    if (!g_ptr_array_find(profile->warnings, warning, NULL))
        g_ptr_array_add(profile->warnings, (gpointer)warning);
}

uint32_t profile_add_core_type(Profile *profile, const CoreType *core)
{
    g_assert(profile->core_type_count < PROFILE_MAX_CORE_TYPES);
    CoreType *copy = &profile->core_types[profile->core_type_count];
    *copy = *core;
    copy->family = profile_intern(profile, core->family);
    copy->title = profile_intern(profile, core->title);
    copy->cache_level = profile_intern(profile, core->cache_level);
    return profile->core_type_count++;
}

uint32_t profile_add_event(Profile *profile, const char *name, Role role, uint32_t core_type)
{
    g_assert(profile->events->len < PROFILE_MAX_EVENTS);
    Event event = {
        .name = profile_intern(profile, name), .role = role, .core_type = core_type, .scale = 1};
    g_array_append_val(profile->events, event);
    return profile->events->len - 1;
}

uint32_t profile_add_thread(Profile *profile, pid_t pid, pid_t tid, const char *name)
{
    Thread thread = {.pid = pid, .tid = tid, .name = profile_intern(profile, name)};
    g_array_append_val(profile->threads, thread);
    return profile->threads->len - 1;
}

Image *profile_add_image(Profile *profile, ImageKind kind, Arch arch, const char *path,
                         const char *build_id, Module *module)
{
    Image *image = g_new(Image, 1);
    *image = (Image){
        .index = profile->images->len,
        .kind = kind,
        .arch = arch,
        .path = profile_intern(profile, path),
        .build_id = profile_intern(profile, build_id),
        .module = module,
        .functions = g_tree_new(compare_offsets),
    };
    g_ptr_array_add(profile->images, image);
    return image;
}

Function *profile_add_function(Profile *profile, Image *image, const Symbol *symbol)
{
    Function *function = g_tree_lookup(image->functions, &symbol->offset);
    if (function)
        return function;
    function = g_new(Function, 1);
    *function = (Function){
        .index = profile->functions->len,
        .image = image,
        .name = profile_intern(profile, symbol->name),
        .offset = symbol->offset,
        .address = symbol->address,
        .size = symbol->size,
    };
    g_ptr_array_add(profile->functions, function);
    g_tree_insert(image->functions, &function->offset, function);
    return function;
}

void profile_add_source(Profile *profile, const char *path, bool newer, GBytes *text)
{
    Source source = {.path = profile_intern(profile, path), .text = text, .newer = newer};
    if (g_hash_table_contains(profile->sources, source.path))
        g_bytes_unref(text);
    else
        g_hash_table_insert(profile->sources, (gpointer)source.path,
                            g_memdup2(&source, sizeof source));
}

uint32_t profile_site(Profile *profile, Image *image, uint64_t offset)
{
    Site key = {.index = profile->sites->len, .image = image, .offset = offset};
    Site *site = g_hash_table_lookup(profile->index->sites, &key);
    if (!site) {
        site = g_memdup2(&key, sizeof key);
        g_ptr_array_add(profile->sites, site);
        g_hash_table_add(profile->index->sites, site);
    }
    return site->index;
}

uint32_t profile_stack(Profile *profile, uint32_t caller, uint32_t site)
{
    gpointer key = GSIZE_TO_POINTER((gsize)caller << 32 | site);
    uint32_t stack = GPOINTER_TO_UINT(g_hash_table_lookup(profile->index->stacks, key));
    if (stack == STACK_ROOT) {
        StackNode node = {.caller = caller, .site = site};
        stack = profile->stacks->len;
        g_array_append_val(profile->stacks, node);
        g_hash_table_insert(profile->index->stacks, key, GUINT_TO_POINTER(stack));
    }
    return stack;
}
