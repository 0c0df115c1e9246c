#include "profiler/ingest/resolve.h"

#include "profiler/model/data.h"
#include "symbolize/module/module_data.h"

/* Larger functions are named, but neither kept nor decoded. */
#define MAX_CODE_BYTES (UINT64_C(4) << 20)
/* A function's source is kept from this share of the samples up. */
#define HOT_SHARE 0.001
/* Its data is named from this share and number of samples up. */
#define DATA_SHARE 0.0002
#define DATA_SAMPLES 3
/* A module's troubles are worth a warning from this share of the samples up. */
#define WARNING_SHARE 0.01
#define MAX_DECODING_THREADS 8U

static uint64_t total_samples(const Profile *profile)
{
    uint64_t samples = 0;
    for (guint i = 0; i < profile->events->len; i++)
        samples += profile_event_at(profile, i)->samples;
    return samples;
}

static GPtrArray *take_unnamed_sites(Profile *profile, bool kernel)
{
    PROFILE_LOCK(profile);
    GPtrArray *sites = g_ptr_array_new();
    for (guint i = 0; i < profile->sites->len; i++) {
        Site *site = profile_site_at(profile, i);
        if (site->function || site->name_sought || !site->image->module ||
            (site->image->kind == IMAGE_KERNEL) != kernel)
            continue;
        /* A JIT map may name the address later. */
        site->name_sought = site->image->kind != IMAGE_JIT;
        module_look_again(site->image->module);
        g_ptr_array_add(sites, site);
    }
    return sites;
}

static bool reuse_known_function(Profile *profile, Site *site)
{
    PROFILE_LOCK(profile);
    site->function = image_find_function(site->image, site->offset);
    return site->function != NULL;
}

static void name_site(Profile *profile, Site *site)
{
    Symbol symbol;
    if (reuse_known_function(profile, site) ||
        !module_find_function(site->image->module, site->offset, &symbol))
        return;
    g_autofree char *name G_GNUC_UNUSED = symbol.name;
    PROFILE_LOCK(profile);
    Function *function = profile_add_function(profile, site->image, &symbol);
    if (site->offset - function->offset < function->size)
        site->function = function;
}

static GPtrArray *take_functions_without_code(Profile *profile)
{
    PROFILE_LOCK(profile);
    GPtrArray *functions = g_ptr_array_new();
    for (guint i = 0; i < profile->sites->len; i++) {
        const Site *site = profile_site_at(profile, i);
        Function *function = site->function;
        if ((!site->samples && !site->enters_kernel) || !function || function->code_sought)
            continue;
        function->code_sought = true;
        if (site->image->module && function->size <= MAX_CODE_BYTES)
            g_ptr_array_add(functions, function);
    }
    return functions;
}

static void copy_code(Profile *profile, Function *function)
{
    GBytes *code = module_read_code(function->image->module, function->offset, function->size);
    PROFILE_LOCK(profile);
    function_set_code(function, code);
}

static void update_warnings(Profile *profile, Module *module, bool matters)
{
    for (char *text; (text = module_take_withdrawn_warning(module)); g_free(text))
        g_ptr_array_remove(profile->warnings, (gpointer)profile_intern_message(profile, text));
    for (char *text; matters && (text = module_take_warning(module)); g_free(text))
        profile_warn(profile, "%s", text);
}

static void collect_warnings(Profile *profile)
{
    PROFILE_LOCK(profile);
    g_autofree uint64_t *samples = g_new0(uint64_t, profile->images->len);
    for (guint i = 0; i < profile->sites->len; i++)
        samples[profile_site_at(profile, i)->image->index] += profile_site_at(profile, i)->samples;

    double least = WARNING_SHARE * (double)total_samples(profile);
    for (guint i = 0; i < profile->images->len; i++) {
        const Image *image = profile->images->pdata[i];
        if (image->module)
            update_warnings(profile, image->module, samples[i] > 1 && (double)samples[i] >= least);
    }
}

/* Returns whether any site lacked a name. */
static bool name_sites(Profile *profile, bool kernel)
{
    g_autoptr(GPtrArray) sites = take_unnamed_sites(profile, kernel);
    for (guint i = 0; i < sites->len; i++)
        name_site(profile, sites->pdata[i]);
    return sites->len > 0;
}

static void resolve_user_code(Profile *profile)
{
    bool sought = name_sites(profile, false);
    g_autoptr(GPtrArray) functions = take_functions_without_code(profile);
    for (guint i = 0; i < functions->len; i++)
        copy_code(profile, functions->pdata[i]);
    if (sought)
        collect_warnings(profile);
}

void resolve_names(Profile *profile)
{
    resolve_user_code(profile);
    /* Last, since its list of names may still be on its way. It offers no code. */
    name_sites(profile, true);
}

static void decode(gpointer function, G_GNUC_UNUSED gpointer unused)
{
    function_flow(function);
}

void resolve_flows(Profile *profile)
{
    resolve_user_code(profile);
    gint threads = (gint)MIN(g_get_num_processors(), MAX_DECODING_THREADS);
    GThreadPool *pool = g_thread_pool_new(decode, NULL, threads, FALSE, NULL);
    PROFILE_LOCK(profile);
    for (guint i = 0; i < profile->functions->len; i++)
        g_thread_pool_push(pool, profile->functions->pdata[i], NULL);
    g_thread_pool_free(pool, FALSE, TRUE);
}

/* By function index. The lock must be held. */
static uint64_t *samples_by_function(const Profile *profile)
{
    uint64_t *samples = g_new0(uint64_t, profile->functions->len);
    for (guint i = 0; i < profile->sites->len; i++) {
        const Site *site = profile_site_at(profile, i);
        if (site->function)
            samples[site->function->index] += site->samples;
    }
    return samples;
}

static gint compare_heat(gconstpointer left, gconstpointer right, gpointer context)
{
    const uint64_t *samples = context;
    uint64_t a = samples[(*(Function *const *)left)->index];
    uint64_t b = samples[(*(Function *const *)right)->index];
    return (a < b) - (a > b);
}

/* Those that lack lines, or the names of their data. The latter are also put in `hot`. */
static GPtrArray *unresolved_functions(Profile *profile, GHashTable *hot)
{
    PROFILE_LOCK(profile);
    g_autofree uint64_t *samples = samples_by_function(profile);
    g_autofree bool *calls = g_new0(bool, profile->functions->len);
    for (guint i = STACK_CUT + 1; i < profile->stacks->len; i++) {
        uint32_t site = g_array_index(profile->stacks, StackNode, i).site;
        const Function *caller = profile_site_at(profile, site)->function;
        if (caller)
            calls[caller->index] = true;
    }

    double least = MAX(DATA_SHARE * (double)total_samples(profile), DATA_SAMPLES);
    GPtrArray *functions = g_ptr_array_new();
    for (guint i = 0; i < profile->functions->len; i++) {
        Function *function = profile->functions->pdata[i];
        bool lacks_data = (double)samples[i] >= least && function->code && !function->data;
        if (lacks_data)
            g_hash_table_add(hot, function);
        if ((lacks_data || ((samples[i] || calls[i]) && !function->spans)) &&
            function->image->module)
            g_ptr_array_add(functions, function);
    }
    g_ptr_array_sort_with_data(functions, compare_heat, samples);
    return functions;
}

/* `copies` maps the module's frames to the profile's, which spares hashing long names again. */
static const SourceFrame *copy_frame(Profile *profile, const SourceFrame *frame, GHashTable *copies)
{
    const SourceFrame *copy = frame ? g_hash_table_lookup(copies, frame) : NULL;
    if (copy || !frame)
        return copy;
    SourceFrame own = *frame;
    own.caller = copy_frame(profile, frame->caller, copies);
    copy = profile_intern_frame(profile, &own);
    g_hash_table_insert(copies, (gpointer)frame, (gpointer)copy);
    return copy;
}

/* Only the debug information tells which of several identical functions the lines belong to. */
static void take_name_from_lines(Function *function, const GArray *spans)
{
    const SourceFrame *frame = NULL;
    for (guint i = 0; !frame && i < spans->len; i++)
        frame = frame_outermost(g_array_index(spans, LineSpan, i).frame);
    if (frame && frame->function && frame->function != function->name && !function->spans)
        g_atomic_pointer_set(&function->name, frame->function);
}

static void copy_lines(Profile *profile, Function *function)
{
    GArray *spans = module_line_spans(function->image->module, function->offset, function->size);
    g_autoptr(GHashTable) copies = g_hash_table_new(NULL, NULL);
    PROFILE_LOCK(profile);
    for (guint i = 0; i < spans->len; i++) {
        LineSpan *span = &g_array_index(spans, LineSpan, i);
        span->frame = copy_frame(profile, span->frame, copies);
    }
    take_name_from_lines(function, spans);
    function_set_spans(function, spans);
}

/* Without lines there is no debug information, and the code need not be decoded. */
static void copy_data(Profile *profile, Function *function)
{
    const Flow *flow = function->spans->len ? function_flow(function) : NULL;
    g_autoptr(GArray) accesses =
        flow ? module_name_data(function->image->module, function->offset, function->code, flow)
             : g_array_new(FALSE, FALSE, sizeof(DataAccess));
    PROFILE_LOCK(profile);
    profile_set_data(profile, function, accesses, 0);
}

static Function *function_lacking_lines(Profile *profile, uint32_t index)
{
    PROFILE_LOCK(profile);
    Function *function = profile->functions->pdata[index];
    return !function->spans && function->image->module ? function : NULL;
}

void resolve_function_lines(Profile *profile, const Function *function)
{
    Function *own = function_lacking_lines(profile, function->index);
    if (!own)
        return;
    copy_lines(profile, own);
    copy_data(profile, own);
}

static void want_files(const Profile *profile, const Site *site, uint64_t offset,
                       GHashTable *wanted)
{
    for (const SourceFrame *frame = function_frame_at(site->function, offset); frame;
         frame = frame->caller) {
        if (frame->file && !g_hash_table_contains(profile->sources, frame->file))
            g_hash_table_insert(wanted, (gpointer)frame->file, site->image->module);
    }
}

/* Any call on the way to a wait may be the user's. */
static void want_files_of_stack(const Profile *profile, uint32_t stack, GHashTable *wanted)
{
    while (stack > STACK_CUT) {
        const StackNode *node = &g_array_index(profile->stacks, StackNode, stack);
        Site *site = profile_site_at(profile, node->site);
        if (!site->source_sought && site->function && site->function->spans) {
            site->source_sought = true;
            want_files(profile, site, site->offset, wanted);
        }
        stack = node->caller;
    }
}

static void want_files_of_waits(const Profile *profile, GHashTable *wanted)
{
    for (WallTimeIter i = profile_wall_times(profile); wall_time_next(&i);) {
        want_files_of_stack(profile, i.time->stack, wanted);
        want_files_of_stack(profile, i.time->holder, wanted);
    }
}

/* Maps each path to the module through which to read it. */
static GHashTable *take_wanted_sources(Profile *profile)
{
    PROFILE_LOCK(profile);
    g_autofree uint64_t *samples = samples_by_function(profile);
    double least = HOT_SHARE * (double)total_samples(profile);
    GHashTable *wanted = g_hash_table_new(NULL, NULL);
    for (guint i = 0; i < profile->sites->len; i++) {
        Site *site = profile_site_at(profile, i);
        if (!site->samples || site->source_sought || !site->function || !site->function->spans ||
            (double)samples[site->function->index] < least)
            continue;
        site->source_sought = true;
        want_files(profile, site, site->offset, wanted);
        want_files(profile, site, site->offset - 1, wanted); /* where the blame is likely to go */
    }
    want_files_of_waits(profile, wanted);
    return wanted;
}

static void copy_source(Profile *profile, Module *module, const char *path,
                        const ResolveOptions *options)
{
    bool newer = false;
    GBytes *text = module_read_source(module, path, options->source_folders, &newer);
    if (!text)
        return;
    PROFILE_LOCK(profile);
    profile_add_source(profile, path, newer, text);
    if (newer)
        profile_warn(profile, "%s is newer than the binary, so its lines may not match", path);
}

static void copy_sources(Profile *profile, const ResolveOptions *options)
{
    g_autoptr(GHashTable) wanted = take_wanted_sources(profile);
    GHashTableIter position;
    gpointer path, module;
    g_hash_table_iter_init(&position, wanted);
    while (g_hash_table_iter_next(&position, &path, &module))
        copy_source(profile, module, path, options);
}

static gint compare_images(gconstpointer left, gconstpointer right)
{
    uint32_t a = (*(Function *const *)left)->image->index;
    uint32_t b = (*(Function *const *)right)->image->index;
    return (a > b) - (a < b);
}

void resolve_lines(Profile *profile, const ResolveOptions *options, const gint *cancelled,
                   ProgressFn progress)
{
    g_autoptr(GHashTable) hot = g_hash_table_new(NULL, NULL);
    g_autoptr(GPtrArray) functions = unresolved_functions(profile, hot);
    bool last_call = !cancelled;
    if (last_call)
        g_ptr_array_sort(functions, compare_images);
    for (guint i = 0; i < functions->len; i++) {
        if (cancelled && g_atomic_int_get(cancelled))
            return;
        progress_report(progress, "reading debug information", i, functions->len);
        Function *function = functions->pdata[i];
        const Function *next = i + 1 < functions->len ? functions->pdata[i + 1] : NULL;
        if (!function->spans)
            copy_lines(profile, function);
        if (g_hash_table_contains(hot, function))
            copy_data(profile, function);
        if (last_call && (!next || next->image != function->image))
            module_unload_lines(function->image->module);
    }
    if (!options->no_source)
        copy_sources(profile, options);
    collect_warnings(profile);
}
