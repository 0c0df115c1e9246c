/*
 * A saved profile, up to its reports. Nearly any changed byte fails one of SQLite's checks or a
 * blob's checksum, so most mutations change one value inside the database instead.
 */
#include "tests/fuzz/fuzz.h"

#include "profiler/store/packing.h"
#include "profiler/store/store.h"
#include "tests/unit/random_profile.h"

#include <glib/gstdio.h>
#include <math.h>
#include <sqlite3.h>

/* Of this many mutations, one starts from a new profile and one changes raw bytes. */
#define MUTATION_CYCLE 16
#define GROWTH_BYTES 32

size_t LLVMFuzzerMutate(uint8_t *bytes, size_t size, size_t max_size);
size_t LLVMFuzzerCustomMutator(uint8_t *bytes, size_t size, size_t max_size, unsigned seed);

static GBytes *mutate_bytes(const void *bytes, size_t size)
{
    uint8_t *copy = g_malloc0(size + GROWTH_BYTES);
    if (size > 0)
        memcpy(copy, bytes, size);
    return g_bytes_new_take(copy, LLVMFuzzerMutate(copy, size, size + GROWTH_BYTES));
}

static GBytes *mutate_blob(const void *blob, size_t size)
{
    g_autoptr(ZSTD_DCtx) unpacking = ZSTD_createDCtx();
    g_autoptr(GBytes) plain =
        unpack_bytes(&(Unpacker){.zstd = unpacking, .allowance = 1U << 20}, blob, size, NULL);
    if (!plain)
        return mutate_bytes(blob, size);
    g_autoptr(GBytes) changed =
        mutate_bytes(g_bytes_get_data(plain, NULL), g_bytes_get_size(plain));
    g_autoptr(ZSTD_CCtx) packing = ZSTD_createCCtx();
    return pack_bytes(packing, changed);
}

static void mutate_number(sqlite3_context *result, sqlite3_value *old, GRand *random)
{
    static const double extremes[] = {0, -1, 1e-300, 1e18, 1e308, INFINITY};
    int64_t number = sqlite3_value_int64(old);
    if (sqlite3_value_type(old) == SQLITE_FLOAT) {
        sqlite3_result_double(result, extremes[g_rand_int(random) % G_N_ELEMENTS(extremes)]);
    } else if (g_rand_boolean(random)) {
        sqlite3_result_int64(result, g_rand_int_range(random, -1, 16));
    } else {
        LLVMFuzzerMutate((uint8_t *)&number, sizeof number, sizeof number);
        sqlite3_result_int64(result, number);
    }
}

/* The SQL function mutate(value). */
static void mutate_value(sqlite3_context *result, int count G_GNUC_UNUSED, sqlite3_value **old)
{
    GRand *random = sqlite3_user_data(result);
    int type = sqlite3_value_type(*old);
    if (g_rand_int(random) % MUTATION_CYCLE == 0) {
        sqlite3_result_null(result);
    } else if (type == SQLITE_BLOB || type == SQLITE_TEXT) {
        const void *bytes = sqlite3_value_blob(*old);
        g_autoptr(GBytes) new = mutate_blob(bytes, sqlite3_value_bytes(*old));
        int size = (int)g_bytes_get_size(new);
        if (type == SQLITE_BLOB)
            sqlite3_result_blob(result, g_bytes_get_data(new, NULL), size, SQLITE_TRANSIENT);
        else
            sqlite3_result_text(result, g_bytes_get_data(new, NULL), size, SQLITE_TRANSIENT);
    } else {
        mutate_number(result, *old, random);
    }
}

static char *random_update(GRand *random)
{
    guint32 row = g_rand_int(random), table = g_rand_int(random) % (TABLE_COUNT + 1);
    const char *name = "facts", *key = "key", *column = "value";
    if (table < TABLE_COUNT) {
        const Layout *layout = &store_tables[table];
        guint32 columns = 1;
        while (layout->fields[columns].name)
            columns++;
        name = layout->name;
        key = "id";
        column = layout->fields[g_rand_int(random) % columns].name;
    }
    return g_strdup_printf("UPDATE %s SET %s = mutate(%s) WHERE %s = (SELECT %s FROM %s "
                           "LIMIT 1 OFFSET %u %% (SELECT count(*) FROM %s))",
                           name, column, column, key, key, name, row, name);
}

/* NULL if the bytes are too damaged for that. */
static GBytes *with_a_changed_value(const uint8_t *bytes, size_t size, GRand *random)
{
    sqlite3 *database;
    sqlite3_open(":memory:", &database);
    uint8_t *copy = memcpy(sqlite3_malloc64(size + 1), bytes, size);
    sqlite3_deserialize(database, "main", copy, (int64_t)size, (int64_t)size,
                        SQLITE_DESERIALIZE_RESIZEABLE | SQLITE_DESERIALIZE_FREEONCLOSE);
    sqlite3_create_function(database, "mutate", 1, SQLITE_UTF8, random, mutate_value, NULL, NULL);
    g_autofree char *update = random_update(random);
    GBytes *changed = NULL;
    if (sqlite3_exec(database, update, NULL, NULL, NULL) == SQLITE_OK) {
        sqlite3_int64 new_size;
        const void *data = sqlite3_serialize(database, "main", &new_size, SQLITE_SERIALIZE_NOCOPY);
        changed = g_bytes_new(data, new_size);
    }
    sqlite3_close(database);
    return changed;
}

static GBytes *new_profile(GRand *random)
{
    g_autoptr(Profile) profile = random_profile_new(random);
    random_profile_step(profile, random);
    g_autofree char *folder = g_dir_make_tmp(NULL, NULL);
    g_autofree char *path = g_build_filename(folder, "profile", NULL);
    char *bytes;
    size_t size;
    if (!store_save(profile, path, NULL) || !g_file_get_contents(path, &bytes, &size, NULL))
        g_error("cannot save a profile in %s", folder);
    g_unlink(path);
    g_rmdir(folder);
    return g_bytes_new_take(bytes, size);
}

size_t LLVMFuzzerCustomMutator(uint8_t *bytes, size_t size, size_t max_size, unsigned seed)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(seed);
    guint32 kind = g_rand_int(random) % MUTATION_CYCLE;
    g_autoptr(GBytes) changed = kind == 0   ? new_profile(random)
                                : kind == 1 ? NULL
                                            : with_a_changed_value(bytes, size, random);
    if (!changed || g_bytes_get_size(changed) > max_size)
        return LLVMFuzzerMutate(bytes, size, max_size);
    memcpy(bytes, g_bytes_get_data(changed, NULL), g_bytes_get_size(changed));
    return g_bytes_get_size(changed);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(Profile) profile = store_load_bytes(bytes, size, "input", &error);
    g_assert(!profile != !error);
    if (profile) {
        g_autoptr(GBytes) input = g_bytes_new_static(bytes, size);
        exercise_profile(profile, g_bytes_hash(input));
    }
    return 0;
}
