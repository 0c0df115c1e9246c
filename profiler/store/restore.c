#include "profiler/store/restore.h"

#include "base/error.h"

#define MAX_INLINE_DEPTH 1024U
#define MAX_STACK_DEPTH 16384U

typedef struct {
    const SourceFrame *frame;
    uint32_t depth;
} RestoredFrame;

struct Restorer {
    Profile *profile;
    uint64_t id;          /* of the present row */
    GPtrArray *names;     /* by number, so the first is NULL */
    GPtrArray *types;     /* likewise */
    GArray *frames;       /* RestoredFrame, likewise */
    GArray *stack_depths; /* uint32_t */
    uint64_t rows[TABLE_COUNT];
};

Restorer *restorer_new(Profile *profile)
{
    Restorer *restorer = g_new0(Restorer, 1);
    restorer->profile = profile;
    restorer->names = g_ptr_array_new();
    g_ptr_array_add(restorer->names, NULL);
    restorer->types = g_ptr_array_new();
    g_ptr_array_add(restorer->types, NULL);
    restorer->frames = g_array_set_size(g_array_new(FALSE, TRUE, sizeof(RestoredFrame)), 1);
    restorer->stack_depths = g_array_new(FALSE, TRUE, sizeof(uint32_t));
    g_array_set_size(restorer->stack_depths, profile->stacks->len);
    return restorer;
}

void restorer_free(Restorer *restorer)
{
    g_ptr_array_unref(restorer->names);
    g_ptr_array_unref(restorer->types);
    g_array_unref(restorer->frames);
    g_array_unref(restorer->stack_depths);
    g_free(restorer);
}

bool restore_facts(Restorer *restorer, const SavedFacts *facts, GError **error)
{
    Profile *profile = restorer->profile;
    profile->info = facts->info;
    profile_widen_buckets(profile, facts->bucket_ns);
    return profile->bucket_ns == facts->bucket_ns ||
           fail(error, "bucket_ns is not 10 ms times a power of two");
}

/* Each of the following returns what is wrong with the row, or NULL once it has added it. */

static const char *add_warning(Restorer *restorer, void *row)
{
    const SavedText *warning = row;
    if (!warning->text)
        return "it has no text";
    profile_warn(restorer->profile, "%s", warning->text);
    return NULL;
}

static const char *add_core_type(Restorer *restorer, void *row)
{
    const CoreType *core = row;
    if (!core->family)
        return "it has no name";
    profile_add_core_type(restorer->profile, core);
    return NULL;
}

static const char *add_event(Restorer *restorer, void *row)
{
    const Event *saved = row;
    Profile *profile = restorer->profile;
    if (!saved->name)
        return "it has no name";
    if (saved->core_type >= MAX(profile->core_type_count, 1))
        return "its core type does not exist";
    uint32_t index = profile_add_event(profile, saved->name, saved->role, saved->core_type);
    profile_event_at(profile, index)->scale = saved->scale;
    profile_event_at(profile, index)->unavailable = saved->unavailable;
    return NULL;
}

static const char *add_thread(Restorer *restorer, void *row)
{
    const Thread *thread = row;
    profile_add_thread(restorer->profile, thread->pid, thread->tid, thread->name);
    return NULL;
}

static const char *add_image(Restorer *restorer, void *row)
{
    const Image *image = row;
    if (!image->path)
        return "it has no path";
    profile_add_image(restorer->profile, image->kind, image->arch, image->path, image->build_id,
                      NULL);
    return NULL;
}

static const char *add_name(Restorer *restorer, void *row)
{
    g_ptr_array_add(restorer->names, (void *)((const SavedText *)row)->text);
    return NULL;
}

static const char *add_frame(Restorer *restorer, const void *item)
{
    const SavedFrame *saved = item;
    GPtrArray *names = restorer->names;
    if (saved->function >= names->len || saved->file >= names->len ||
        saved->caller >= restorer->frames->len)
        return "a frame's name or caller does not exist";
    RestoredFrame caller = g_array_index(restorer->frames, RestoredFrame, saved->caller);
    if (caller.depth >= MAX_INLINE_DEPTH)
        return "inlining is deeper than the limit of 1024";
    SourceFrame frame = {names->pdata[saved->function], names->pdata[saved->file], saved->line,
                         caller.frame};
    RestoredFrame restored = {profile_intern_frame(restorer->profile, &frame), caller.depth + 1};
    g_array_append_val(restorer->frames, restored);
    return NULL;
}

static const char *add_spans(Restorer *restorer, Function *function, const GArray *saved)
{
    g_autoptr(GArray) spans = g_array_sized_new(FALSE, FALSE, sizeof(LineSpan), saved->len);
    for (size_t i = 0; i < saved->len; i++) {
        const SavedSpan *span = &g_array_index(saved, SavedSpan, i);
        if (span->frame >= restorer->frames->len)
            return "a line's frame does not exist";
        if (i > 0 && span->offset < span[-1].offset)
            return "its lines are out of order";
        LineSpan line = {span->offset,
                         g_array_index(restorer->frames, RestoredFrame, span->frame).frame};
        g_array_append_val(spans, line);
    }
    function_set_spans(function, g_steal_pointer(&spans));
    return NULL;
}

static const char *add_type(Restorer *restorer, void *row)
{
    const SavedType *saved = row;
    const GPtrArray *names = restorer->names;
    if (!saved->name || !saved->size || !saved->fields)
        return "it has no name, no size or no fields";
    g_autofree DataField *fields = g_new(DataField, saved->fields->len);
    for (size_t i = 0; i < saved->fields->len; i++) {
        const SavedField *field = &g_array_index(saved->fields, SavedField, i);
        if (field->name - 1 >= names->len - 1 || field->type - 1 >= names->len - 1 ||
            !names->pdata[field->name] || !names->pdata[field->type])
            return "a field's name or type does not exist";
        if (i > 0 && field->offset < field[-1].offset + MAX(field[-1].size, 1))
            return "its fields overlap";
        fields[i] = (DataField){names->pdata[field->name], names->pdata[field->type], field->offset,
                                field->size};
    }
    DataType type = {saved->name, saved->size, fields, saved->fields->len};
    g_ptr_array_add(restorer->types, (void *)profile_intern_type(restorer->profile, &type));
    return NULL;
}

static const char *add_data(Restorer *restorer, Function *function, const GArray *saved)
{
    g_autoptr(GArray) data = g_array_sized_new(FALSE, FALSE, sizeof(DataAccess), saved->len);
    for (size_t i = 0; i < saved->len; i++) {
        const SavedData *item = &g_array_index(saved, SavedData, i);
        if (item->variable >= restorer->names->len || item->type >= restorer->types->len)
            return "an access's variable or type does not exist";
        if (i > 0 && item->offset <= item[-1].offset)
            return "its accesses are out of order";
        DataAccess access = {item->offset, restorer->names->pdata[item->variable],
                             restorer->types->pdata[item->type], item->within, item->precision};
        g_array_append_val(data, access);
    }
    function->data = g_steal_pointer(&data);
    return NULL;
}

static const char *add_function(Restorer *restorer, void *row)
{
    SavedFunction *saved = row;
    Profile *profile = restorer->profile;
    if (!saved->name)
        return "it has no name";
    if (saved->image >= profile->images->len)
        return "its image does not exist";
    if (saved->size > UINT64_MAX - MAX(saved->offset, saved->address))
        return "it ends beyond the last address";
    if (saved->code && g_bytes_get_size(saved->code) != saved->size)
        return "its code is not of its size";
    Symbol symbol = {(char *)saved->name, saved->offset, saved->address, saved->size};
    Function *function =
        profile_add_function(profile, profile->images->pdata[saved->image], &symbol);
    if (function->index != restorer->id)
        return "it is there twice";
    if (saved->code)
        function_set_code(function, g_steal_pointer(&saved->code));
    const char *problem = saved->spans ? add_spans(restorer, function, saved->spans) : NULL;
    return !problem && saved->data ? add_data(restorer, function, saved->data) : problem;
}

static const char *add_source(Restorer *restorer, void *row)
{
    Source *source = row;
    if (!source->path || !source->text)
        return "it has no path or no text";
    profile_add_source(restorer->profile, source->path, source->newer,
                       g_steal_pointer(&source->text));
    return NULL;
}

static const char *add_site(Restorer *restorer, const void *item)
{
    const SavedSite *saved = item;
    Profile *profile = restorer->profile;
    if (saved->image >= profile->images->len || saved->function > profile->functions->len)
        return "a site's image or function does not exist";
    Image *image = profile->images->pdata[saved->image];
    Function *function = saved->function ? profile->functions->pdata[saved->function - 1] : NULL;
    if (function &&
        (function->image != image || saved->offset - function->offset >= function->size))
        return "a site lies outside its function";
    uint32_t index = profile->sites->len;
    if (profile_site(profile, image, saved->offset) != index)
        return "a site is there twice";
    profile_site_at(profile, index)->function = function;
    return NULL;
}

static const char *add_stack(Restorer *restorer, const void *item)
{
    const StackNode *node = item;
    Profile *profile = restorer->profile;
    uint32_t index = profile->stacks->len;
    if (node->caller >= index || node->site >= profile->sites->len)
        return "a stack's caller or site does not exist";
    uint32_t depth = g_array_index(restorer->stack_depths, uint32_t, node->caller) + 1;
    if (depth > MAX_STACK_DEPTH)
        return "a stack is deeper than the limit of 16384";
    g_array_append_val(restorer->stack_depths, depth);
    return profile_stack(profile, node->caller, node->site) == index ? NULL
                                                                     : "a stack is there twice";
}

static const char *add_count(Restorer *restorer, const void *item)
{
    const Count *count = item;
    Profile *profile = restorer->profile;
    if (restorer->id >= PROFILE_BUCKETS)
        return "it lies beyond the last bucket";
    if (count->event >= profile->events->len || count->thread >= profile->threads->len ||
        count->stack >= profile->stacks->len || count->site >= profile->sites->len ||
        count->entry > profile->sites->len)
        return "a count's event, thread, stack or site does not exist";
    const Event *event = profile_event_at(profile, count->event);
    if (count->samples > UINT64_MAX - event->samples || count->weight > UINT64_MAX - event->total)
        return "an event's total overflows";
    profile_add_count(profile, restorer->id * profile->bucket_ns, count);
    return NULL;
}

static const char *add_wall_time(Restorer *restorer, const void *item)
{
    const WallTime *time = item;
    Profile *profile = restorer->profile;
    if (restorer->id >= PROFILE_BUCKETS)
        return "it lies beyond the last bucket";
    if (time->thread >= profile->threads->len ||
        MAX(time->stack, time->holder) >= profile->stacks->len)
        return "a time's thread or stack does not exist";
    uint64_t start_ns = restorer->id * profile->bucket_ns;
    profile_add_wall_time(profile, start_ns, start_ns, time);
    return NULL;
}

static const char *add_window(Restorer *restorer, void *row)
{
    Window *saved = row;
    Profile *profile = restorer->profile;
    if (saved->thread >= profile->threads->len)
        return "its thread does not exist";
    if (!saved->samples || !saved->blocks || saved->end_ns < saved->start_ns)
        return "it has no samples, no blocks or no length";
    for (size_t i = 0; i < saved->samples->len; i++)
        if (g_array_index(saved->samples, WindowSamples, i).site >= profile->sites->len)
            return "a sample's site does not exist";
    for (size_t i = 0; i < saved->blocks->len; i++)
        if (g_array_index(saved->blocks, WindowBlock, i).site >= profile->sites->len)
            return "a block's site does not exist";
    profile_add_window(profile, g_memdup2(saved, sizeof *saved));
    *saved = (Window){0};
    return NULL;
}

static const char *add_access(Restorer *restorer, void *row)
{
    const SavedAccess *saved = row;
    if (restorer->id >= restorer->profile->sites->len)
        return "its site does not exist";
    Access *access = profile_access(restorer->profile, restorer->id);
    *access = saved->access;
    access->site = restorer->id;
    access->sampled.count = saved->addresses ? saved->addresses->len : 0;
    for (size_t i = 0; i < access->sampled.count; i++)
        access->sampled.addresses[i] = g_array_index(saved->addresses, SampledAddress, i);
    return NULL;
}

static const char *add_warm_block(Restorer *restorer, void *row)
{
    const WarmBlock *block = row;
    if (block->site >= restorer->profile->sites->len || block->pace.picoseconds == 0)
        return "it has no time, or its site does not exist";
    profile_add_warm_block(restorer->profile, block);
    return NULL;
}

typedef struct {
    const char *(*add_row)(Restorer *restorer, void *row);
    const char *(*add_item)(Restorer *restorer, const void *item); /* instead, for a SavedChunk */
    bool sparse; /* its ids need not count from 0 without gaps */
} TableRestorer;

static const TableRestorer table_restorers[TABLE_COUNT] = {
    [TABLE_WARNINGS] = {.add_row = add_warning, .sparse = true},
    [TABLE_CORE_TYPES] = {.add_row = add_core_type},
    [TABLE_EVENTS] = {.add_row = add_event},
    [TABLE_THREADS] = {.add_row = add_thread},
    [TABLE_IMAGES] = {.add_row = add_image},
    [TABLE_NAMES] = {.add_row = add_name},
    [TABLE_FRAMES] = {.add_item = add_frame},
    [TABLE_TYPES] = {.add_row = add_type},
    [TABLE_FUNCTIONS] = {.add_row = add_function},
    [TABLE_SOURCES] = {.add_row = add_source, .sparse = true},
    [TABLE_SITES] = {.add_item = add_site},
    [TABLE_STACKS] = {.add_item = add_stack},
    [TABLE_BUCKETS] = {.add_item = add_count, .sparse = true},
    [TABLE_WINDOWS] = {.add_row = add_window, .sparse = true},
    [TABLE_ACCESSES] = {.add_row = add_access, .sparse = true},
    [TABLE_WARM_BLOCKS] = {.add_row = add_warm_block},
    [TABLE_WALL_TIMES] = {.add_item = add_wall_time, .sparse = true},
};

static const char *add_chunk(Restorer *restorer, const TableRestorer *table,
                             const SavedChunk *chunk)
{
    if (!chunk->items)
        return "it is empty";
    size_t size = g_array_get_element_size(chunk->items);
    const char *problem = NULL;
    for (size_t i = 0; i < chunk->items->len && !problem; i++)
        problem = table->add_item(restorer, chunk->items->data + i * size);
    return problem;
}

bool restore_row(Restorer *restorer, TableId table, uint64_t id, void *row, GError **error)
{
    const TableRestorer *how = &table_restorers[table];
    if (!how->sparse && id != restorer->rows[table]++)
        return fail(error, "the row before it is missing");
    restorer->id = id;
    const char *problem =
        how->add_row ? how->add_row(restorer, row) : add_chunk(restorer, how, row);
    return !problem || fail(error, "%s", problem);
}
