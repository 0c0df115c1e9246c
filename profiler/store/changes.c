#include "profiler/store/changes.h"

#include "base/hash.h"

#define CHUNK_ITEMS 4096U

/* What is remembered of a saved row. */
typedef struct {
    uint64_t id;    /* first, as the key */
    uint64_t stamp; /* differs whenever the row does */
    uint64_t pass;  /* the last in which the row existed */
} Mark;

struct ChangeTracker {
    GHashTable *marks[TABLE_COUNT];
    uint64_t pass;
    GArray *changes; /* of this pass */
    /* Interned things get a number, from 1, when they are first saved. */
    GHashTable *name_numbers, *frame_numbers, *source_numbers, *type_numbers;
    GArray *frames; /* SavedFrame */
};

ChangeTracker *change_tracker_new(void)
{
    ChangeTracker *tracker = g_new0(ChangeTracker, 1);
    for (TableId table = 0; table < TABLE_COUNT; table++)
        tracker->marks[table] = g_hash_table_new_full(g_int64_hash, g_int64_equal, g_free, NULL);
    tracker->name_numbers = g_hash_table_new(NULL, NULL);
    tracker->frame_numbers = g_hash_table_new(NULL, NULL);
    tracker->source_numbers = g_hash_table_new(NULL, NULL);
    tracker->type_numbers = g_hash_table_new(NULL, NULL);
    tracker->frames = g_array_new(FALSE, FALSE, sizeof(SavedFrame));
    return tracker;
}

void change_tracker_free(ChangeTracker *tracker)
{
    for (TableId table = 0; table < TABLE_COUNT; table++)
        g_hash_table_unref(tracker->marks[table]);
    g_hash_table_unref(tracker->name_numbers);
    g_hash_table_unref(tracker->frame_numbers);
    g_hash_table_unref(tracker->source_numbers);
    g_hash_table_unref(tracker->type_numbers);
    g_array_unref(tracker->frames);
    g_free(tracker);
}

static void clear_change(void *data)
{
    Change *change = data;
    if (change->row)
        layout_clear(&store_tables[change->table], change->row);
    g_free(change->row);
}

/* Notes that the row exists, and returns whether it has to be saved. */
static bool is_stale(ChangeTracker *tracker, TableId table, uint64_t id, uint64_t stamp)
{
    Mark *mark = g_hash_table_lookup(tracker->marks[table], &id);
    bool stale = !mark || mark->stamp != stamp;
    if (!mark) {
        mark = g_memdup2(&(Mark){.id = id}, sizeof *mark);
        g_hash_table_add(tracker->marks[table], mark);
    }
    mark->stamp = stamp;
    mark->pass = tracker->pass;
    return stale;
}

/* Copies the structure, and takes the bytes and arrays in it. */
static void stage(ChangeTracker *tracker, TableId table, uint64_t id, const void *row)
{
    Change change = {table, id, row ? g_memdup2(row, store_tables[table].size) : NULL};
    g_array_append_val(tracker->changes, change);
}

/* For structures that point to nothing that changes. */
static void stage_plain(ChangeTracker *tracker, TableId table, const void *rows, size_t count)
{
    size_t size = store_tables[table].size;
    for (size_t id = 0; id < count; id++) {
        const char *row = (const char *)rows + id * size;
        if (is_stale(tracker, table, id, hash_bytes(row, size)))
            stage(tracker, table, id, row);
    }
}

static GArray *array_of(const void *items, size_t item_size, size_t count)
{
    return g_array_append_vals(g_array_sized_new(FALSE, FALSE, item_size, count), items, count);
}

/* For arrays that only grow. */
static void stage_chunks(ChangeTracker *tracker, TableId table, GArray *items, size_t skipped)
{
    size_t size = g_array_get_element_size(items);
    for (size_t first = skipped, id = 0; first < items->len; first += CHUNK_ITEMS, id++) {
        size_t count = MIN(CHUNK_ITEMS, items->len - first);
        if (is_stale(tracker, table, id, count))
            stage(tracker, table, id,
                  &(SavedChunk){array_of(items->data + first * size, size, count)});
    }
}

static void stage_sites(ChangeTracker *tracker, const Profile *profile)
{
    g_autofree SavedSite *saved = g_new0(SavedSite, CHUNK_ITEMS);
    for (size_t first = 0, id = 0; first < profile->sites->len; first += CHUNK_ITEMS, id++) {
        size_t count = MIN(CHUNK_ITEMS, profile->sites->len - first);
        for (size_t i = 0; i < count; i++) {
            const Site *site = profile_site_at(profile, first + i);
            saved[i].image = site->image->index;
            saved[i].offset = site->offset;
            saved[i].function = site->function ? site->function->index + 1 : 0;
        }
        if (is_stale(tracker, TABLE_SITES, id, hash_bytes(saved, count * sizeof *saved) + count))
            stage(tracker, TABLE_SITES, id, &(SavedChunk){array_of(saved, sizeof *saved, count)});
    }
}

static void stage_set(ChangeTracker *tracker, TableId table, uint64_t id, uint64_t revision,
                      GHashTable *set)
{
    size_t size = g_hash_table_size(set);
    if (size == 0 || !is_stale(tracker, table, id, revision))
        return;
    GArray *items = g_array_sized_new(FALSE, FALSE, store_tables[table].fields->items->size, size);
    GHashTableIter iter;
    g_hash_table_iter_init(&iter, set);
    for (void *item; g_hash_table_iter_next(&iter, &item, NULL);)
        g_array_append_vals(items, item, 1);
    stage(tracker, table, id, &(SavedChunk){items});
}

static void stage_buckets(ChangeTracker *tracker, const Profile *profile)
{
    for (size_t id = 0; id < PROFILE_BUCKETS; id++) {
        const Bucket *bucket = &profile->buckets[id];
        stage_set(tracker, TABLE_BUCKETS, id, bucket->revision, bucket->counts);
        stage_set(tracker, TABLE_WALL_TIMES, id, bucket->wall_revision, bucket->wall_times);
    }
}

static void stage_windows(ChangeTracker *tracker, const Profile *profile)
{
    for (size_t i = 0; i < profile->windows->len; i++) {
        Window window = *(const Window *)g_ptr_array_index(profile->windows, i);
        if (!is_stale(tracker, TABLE_WINDOWS, window.serial, 0))
            continue;
        window.samples = g_array_copy(window.samples);
        window.blocks = g_array_copy(window.blocks);
        stage(tracker, TABLE_WINDOWS, window.serial, &window);
    }
}

static void stage_accesses(ChangeTracker *tracker, const Profile *profile)
{
    GHashTableIter iter;
    g_hash_table_iter_init(&iter, profile->accesses);
    for (void *value; g_hash_table_iter_next(&iter, NULL, &value);) {
        const Access *access = value;
        if (!is_stale(tracker, TABLE_ACCESSES, access->site, hash_bytes(access, sizeof *access)))
            continue;
        const SampledAccess *sampled = &access->sampled;
        SavedAccess saved = {*access,
                             array_of(sampled->addresses, sizeof(SampledAddress), sampled->count)};
        stage(tracker, TABLE_ACCESSES, access->site, &saved);
    }
}

static uint32_t number_of(GHashTable *numbers, const void *thing)
{
    return GPOINTER_TO_UINT(g_hash_table_lookup(numbers, thing));
}

static uint32_t give_number(GHashTable *numbers, const void *thing)
{
    uint32_t number = g_hash_table_size(numbers) + 1;
    g_hash_table_insert(numbers, (void *)thing, GUINT_TO_POINTER(number));
    return number;
}

static void stage_sources(ChangeTracker *tracker, const Profile *profile)
{
    GHashTableIter iter;
    g_hash_table_iter_init(&iter, profile->sources);
    for (void *value; g_hash_table_iter_next(&iter, NULL, &value);) {
        Source source = *(const Source *)value;
        if (number_of(tracker->source_numbers, source.path))
            continue;
        source.text = source.text ? g_bytes_ref(source.text) : NULL;
        stage(tracker, TABLE_SOURCES, give_number(tracker->source_numbers, source.path) - 1,
              &source);
    }
}

/* Returns copies of the functions that changed, whose lines can be numbered without the lock. */
static GArray *stage_locked(ChangeTracker *tracker, Profile *profile, SavedFacts *facts)
{
    PROFILE_LOCK(profile);
    *facts = (SavedFacts){profile->info, profile->bucket_ns};
    stage_plain(tracker, TABLE_WARNINGS, profile->warnings->pdata, profile->warnings->len);
    stage_plain(tracker, TABLE_CORE_TYPES, profile->core_types, profile->core_type_count);
    stage_plain(tracker, TABLE_EVENTS, profile->events->data, profile->events->len);
    stage_plain(tracker, TABLE_THREADS, profile->threads->data, profile->threads->len);
    for (size_t id = 0; id < profile->images->len; id++) {
        const Image *image = g_ptr_array_index(profile->images, id);
        if (is_stale(tracker, TABLE_IMAGES, id, hash_bytes(image, sizeof *image)))
            stage(tracker, TABLE_IMAGES, id, image);
    }
    stage_sources(tracker, profile);
    stage_sites(tracker, profile);
    stage_chunks(tracker, TABLE_STACKS, profile->stacks, STACK_CUT + 1);
    stage_buckets(tracker, profile);
    stage_windows(tracker, profile);
    stage_accesses(tracker, profile);
    stage_plain(tracker, TABLE_WARM_BLOCKS, profile->warm_blocks->data, profile->warm_blocks->len);

    GArray *functions = g_array_new(FALSE, FALSE, sizeof(Function));
    for (size_t id = 0; id < profile->functions->len; id++) {
        const Function *function = g_ptr_array_index(profile->functions, id);
        if (is_stale(tracker, TABLE_FUNCTIONS, id,
                     !!function->code + !!function->spans + !!function->data))
            g_array_append_vals(functions, function, 1);
    }
    return functions;
}

static uint32_t number_name(ChangeTracker *tracker, const char *name)
{
    uint32_t number = number_of(tracker->name_numbers, name);
    if (name && !number) {
        number = give_number(tracker->name_numbers, name);
        stage(tracker, TABLE_NAMES, number - 1, &(SavedText){name});
    }
    return number;
}

static uint32_t number_frame(ChangeTracker *tracker, const SourceFrame *frame)
{
    uint32_t number = number_of(tracker->frame_numbers, frame);
    if (!frame || number)
        return number;
    SavedFrame saved = {.line = frame->line, .caller = number_frame(tracker, frame->caller)};
    saved.function = number_name(tracker, frame->function);
    saved.file = number_name(tracker, frame->file);
    g_array_append_val(tracker->frames, saved);
    return give_number(tracker->frame_numbers, frame);
}

static uint32_t number_type(ChangeTracker *tracker, const DataType *type)
{
    uint32_t number = number_of(tracker->type_numbers, type);
    if (!type || number)
        return number;
    SavedType saved = {type->name, type->size, g_array_new(FALSE, FALSE, sizeof(SavedField))};
    for (uint32_t i = 0; i < type->field_count; i++) {
        const DataField *field = &type->fields[i];
        SavedField numbered = {.offset = field->offset, .size = field->size};
        numbered.name = number_name(tracker, field->name);
        numbered.type = number_name(tracker, field->type);
        g_array_append_val(saved.fields, numbered);
    }
    number = give_number(tracker->type_numbers, type);
    stage(tracker, TABLE_TYPES, number - 1, &saved);
    return number;
}

static GArray *number_data(ChangeTracker *tracker, const GArray *data)
{
    GArray *saved = g_array_sized_new(FALSE, FALSE, sizeof(SavedData), data->len);
    for (size_t i = 0; i < data->len; i++) {
        const DataAccess *access = &g_array_index(data, DataAccess, i);
        SavedData numbered = {access->offset, access->within, .precision = access->precision};
        numbered.variable = number_name(tracker, access->variable);
        numbered.type = number_type(tracker, access->type);
        g_array_append_val(saved, numbered);
    }
    return saved;
}

static void stage_function(ChangeTracker *tracker, const Function *function)
{
    SavedFunction saved = {
        .image = function->image->index,
        .name = function->name,
        .offset = function->offset,
        .address = function->address,
        .size = function->size,
        .code = function->code ? g_bytes_ref(function->code) : NULL,
        .spans = function->spans ? g_array_new(FALSE, FALSE, sizeof(SavedSpan)) : NULL,
        .data = function->data ? number_data(tracker, function->data) : NULL,
    };
    for (size_t i = 0; function->spans && i < function->spans->len; i++) {
        const LineSpan *span = &g_array_index(function->spans, LineSpan, i);
        SavedSpan numbered = {span->offset, number_frame(tracker, span->frame)};
        g_array_append_val(saved.spans, numbered);
    }
    stage(tracker, TABLE_FUNCTIONS, function->index, &saved);
}

static void stage_removals(ChangeTracker *tracker, TableId table)
{
    GHashTableIter iter;
    g_hash_table_iter_init(&iter, tracker->marks[table]);
    for (void *key; g_hash_table_iter_next(&iter, &key, NULL);) {
        const Mark *mark = key;
        if (mark->pass != tracker->pass) {
            stage(tracker, table, mark->id, NULL);
            g_hash_table_iter_remove(&iter);
        }
    }
}

GArray *change_tracker_collect(ChangeTracker *tracker, Profile *profile, SavedFacts *facts)
{
    tracker->pass++;
    tracker->changes = g_array_new(FALSE, FALSE, sizeof(Change));
    g_array_set_clear_func(tracker->changes, clear_change);

    g_autoptr(GArray) functions = stage_locked(tracker, profile, facts);
    for (size_t i = 0; i < functions->len; i++)
        stage_function(tracker, &g_array_index(functions, Function, i));
    stage_chunks(tracker, TABLE_FRAMES, tracker->frames, 0);
    for (TableId table = 0; table < TABLE_COUNT; table++)
        stage_removals(tracker, table);
    return g_steal_pointer(&tracker->changes);
}
