/* pprof's profile.proto, gzipped. Protocol buffers let the fields of a message come in any order.
 */
#include "base/varint.h"
#include "reports/export/export.h"
#include "reports/export/ledger.h"
#include "reports/export/numbering.h"
#include "reports/table/frames.h"
#include "reports/table/labels.h"

#include <string.h>
#include <zlib.h>

#define GZIP_WINDOW_BITS (MAX_WBITS + 16)
#define ZLIB_MEMORY_LEVEL 8

enum {
    WIRE_VARINT = 0,
    WIRE_BYTES = 2
};

enum {
    PROFILE_SAMPLE_TYPE = 1,
    PROFILE_SAMPLE = 2,
    PROFILE_MAPPING = 3,
    PROFILE_LOCATION = 4,
    PROFILE_FUNCTION = 5,
    PROFILE_STRING = 6,
    PROFILE_TIME = 9,
    PROFILE_DURATION = 10,
    PROFILE_PERIOD_TYPE = 11,
    PROFILE_PERIOD = 12,
    PROFILE_COMMENT = 13,
    PROFILE_DEFAULT_TYPE = 14,
    TYPE_NAME = 1,
    TYPE_UNIT = 2,
    SAMPLE_LOCATIONS = 1,
    SAMPLE_VALUES = 2,
    SAMPLE_LABEL = 3,
    LABEL_KEY = 1,
    LABEL_TEXT = 2,
    LABEL_NUMBER = 3,
    ANY_ID = 1,
    MAPPING_LIMIT = 3,
    MAPPING_FILE = 5,
    MAPPING_BUILD_ID = 6,
    MAPPING_HAS_FUNCTIONS = 7, /* then files, lines and inline frames */
    MAPPING_HAS_INLINE_FRAMES = 10,
    LOCATION_MAPPING = 2,
    LOCATION_ADDRESS = 3,
    LOCATION_LINE = 4,
    LINE_FUNCTION = 1,
    LINE_NUMBER = 2,
    FUNCTION_NAME = 2,
    FUNCTION_FILE = 4,
};

typedef struct {
    const Analysis *analysis;
    GString *profile;
    GHashTable *strings, *mappings, *functions, *locations; /* numberings */
    uint32_t *by_stack;                                     /* locations; 0 until needed */
} Encoder;

static void put_number(GString *message, unsigned field, uint64_t number)
{
    varint_append(message, field << 3 | WIRE_VARINT);
    varint_append(message, number);
}

/* Takes `part`. */
static void put_part(GString *message, unsigned field, GString *part)
{
    varint_append(message, field << 3 | WIRE_BYTES);
    varint_append(message, part->len);
    g_string_append_len(message, part->str, (gssize)part->len);
    g_string_free(part, TRUE);
}

static void put_text(Encoder *encoder, GString *message, unsigned field, const char *text)
{
    uint32_t number = 0; /* of the empty string */
    if (text && *text && numbering_add(encoder->strings, text, strlen(text), &number))
        put_part(encoder->profile, PROFILE_STRING, g_string_new(text));
    put_number(message, field, number);
}

/* Addresses are file offsets, so every mapping starts at 0. */
static uint32_t mapping_id(Encoder *encoder, const Image *image)
{
    uint32_t id;
    if (!numbering_add(encoder->mappings, &image, sizeof image, &id))
        return id;
    GString *mapping = g_string_new(NULL);
    put_number(mapping, ANY_ID, id);
    put_number(mapping, MAPPING_LIMIT, UINT64_MAX);
    put_text(encoder, mapping, MAPPING_FILE, image->path);
    put_text(encoder, mapping, MAPPING_BUILD_ID, image->build_id);
    /* These keep pprof from looking for the binary, which may have been rebuilt. */
    for (unsigned field = MAPPING_HAS_FUNCTIONS; field <= MAPPING_HAS_INLINE_FRAMES; field++)
        put_number(mapping, field, true);
    put_part(encoder->profile, PROFILE_MAPPING, mapping);
    return id;
}

static uint32_t function_id(Encoder *encoder, const Frame *frame)
{
    const void *key[] = {frame->name, frame->file, frame->image};
    uint32_t id;
    if (!numbering_add(encoder->functions, key, sizeof key, &id))
        return id;
    g_autofree char *name = frame_label(frame->name, frame->image);
    GString *function = g_string_new(NULL);
    put_number(function, ANY_ID, id);
    put_text(encoder, function, FUNCTION_NAME, name);
    put_text(encoder, function, FUNCTION_FILE, frame->file);
    put_part(encoder->profile, PROFILE_FUNCTION, function);
    return id;
}

static uint32_t location_id(Encoder *encoder, const GArray *frames, uint64_t offset)
{
    const Image *image = g_array_index(frames, Frame, 0).image;
    const uint64_t key[] = {(uintptr_t)image, offset};
    uint32_t id;
    if (!numbering_add(encoder->locations, key, sizeof key, &id))
        return id;
    GString *location = g_string_new(NULL);
    put_number(location, ANY_ID, id);
    put_number(location, LOCATION_MAPPING, image ? mapping_id(encoder, image) : 0);
    put_number(location, LOCATION_ADDRESS, offset);
    for (guint i = frames->len; i-- > 0;) {
        const Frame *frame = &g_array_index(frames, Frame, i);
        GString *line = g_string_new(NULL);
        put_number(line, LINE_FUNCTION, function_id(encoder, frame));
        put_number(line, LINE_NUMBER, frame->line);
        put_part(location, LOCATION_LINE, line);
    }
    put_part(encoder->profile, PROFILE_LOCATION, location);
    return id;
}

/* Innermost first. */
static GString *locations_of(Encoder *encoder, const LedgerEntry *entry)
{
    GString *ids = g_string_new(NULL);
    g_autoptr(GArray) frames = g_array_new(FALSE, FALSE, sizeof(Frame));
    frames_add_instruction(frames, entry->instruction);
    varint_append(ids, location_id(encoder, frames, entry->instruction->offset));
    const CallSite *calls = (const CallSite *)encoder->analysis->stacks->data;
    for (uint32_t stack = entry->stack; stack != STACK_ROOT; stack = calls[stack].caller) {
        if (!encoder->by_stack[stack]) {
            frames_add_call(g_array_set_size(frames, 0), encoder->analysis, stack);
            encoder->by_stack[stack] = location_id(encoder, frames, calls[stack].offset);
        }
        varint_append(ids, encoder->by_stack[stack]);
    }
    return ids;
}

static void put_thread(Encoder *encoder, GString *sample, const Thread *thread)
{
    GString *name = g_string_new(NULL), *tid = g_string_new(NULL);
    put_text(encoder, name, LABEL_KEY, "thread");
    put_text(encoder, name, LABEL_TEXT, thread->name);
    put_part(sample, SAMPLE_LABEL, name);
    put_text(encoder, tid, LABEL_KEY, "tid");
    put_number(tid, LABEL_NUMBER, thread->tid);
    put_part(sample, SAMPLE_LABEL, tid);
}

static void put_sample(Encoder *encoder, const Ledger *ledger, const LedgerEntry *entry)
{
    GString *sample = g_string_new(NULL), *values = g_string_new(NULL);
    put_part(sample, SAMPLE_LOCATIONS, locations_of(encoder, entry));
    for (guint i = 0; i < ledger->columns->len; i++)
        varint_append(values, entry->values[i]);
    put_part(sample, SAMPLE_VALUES, values);
    put_thread(encoder, sample, &g_array_index(encoder->analysis->threads, Thread, entry->thread));
    put_part(encoder->profile, PROFILE_SAMPLE, sample);
}

static void put_type(Encoder *encoder, unsigned field, const LedgerColumn *column)
{
    GString *type = g_string_new(NULL);
    put_text(encoder, type, TYPE_NAME, column->name);
    put_text(encoder, type, TYPE_UNIT, column->unit);
    put_part(encoder->profile, field, type);
}

static uint64_t mean_period(const Ledger *ledger)
{
    uint64_t samples = 0, weight = 0;
    for (guint i = 0; i < ledger->entries->len; i++) {
        const LedgerEntry *entry = ledger->entries->pdata[i];
        samples += entry->values[0];
        weight += entry->values[ledger->leader];
    }
    return samples ? weight / samples : 0;
}

static void put_header(Encoder *encoder, const Ledger *ledger)
{
    const Analysis *analysis = encoder->analysis;
    const LedgerColumn *columns = (const LedgerColumn *)ledger->columns->data;
    GString *profile = encoder->profile;
    put_part(profile, PROFILE_STRING, g_string_new(""));
    for (guint i = 0; i < ledger->columns->len; i++)
        put_type(encoder, PROFILE_SAMPLE_TYPE, &columns[i]);
    put_type(encoder, PROFILE_PERIOD_TYPE, &columns[ledger->leader]);
    put_number(profile, PROFILE_PERIOD, mean_period(ledger));
    put_text(encoder, profile, PROFILE_DEFAULT_TYPE, columns[ledger->leader].name);
    if (analysis->info.started)
        put_number(profile, PROFILE_TIME,
                   analysis->info.started * NS_PER_SECOND + analysis->from_ns);
    put_number(profile, PROFILE_DURATION, analysis->to_ns - analysis->from_ns);
    g_autoptr(GPtrArray) notes = label_notes(analysis);
    for (guint i = 0; i < notes->len; i++)
        put_text(encoder, profile, PROFILE_COMMENT, notes->pdata[i]);
    /* pprof takes the first mapping for the program. */
    for (guint i = 0; i < analysis->functions->len; i++)
        mapping_id(encoder, ((const FunctionCost *)analysis->functions->pdata[i])->image);
}

static void write_gzip(FILE *out, const GString *bytes)
{
    z_stream stream = {.next_in = (Bytef *)bytes->str, .avail_in = bytes->len};
    deflateInit2(&stream, Z_DEFAULT_COMPRESSION, Z_DEFLATED, GZIP_WINDOW_BITS, ZLIB_MEMORY_LEVEL,
                 Z_DEFAULT_STRATEGY);
    stream.avail_out = deflateBound(&stream, bytes->len);
    g_autofree Bytef *packed = stream.next_out = g_malloc(stream.avail_out);
    deflate(&stream, Z_FINISH);
    fwrite(packed, 1, stream.total_out, out);
    deflateEnd(&stream);
}

void write_pprof(FILE *out, const Table *table, size_t top G_GNUC_UNUSED)
{
    g_autoptr(Ledger) ledger = ledger_new(table);
    g_autoptr(GString) profile = g_string_new(NULL);
    g_autoptr(GHashTable) strings = numbering_new();
    g_autoptr(GHashTable) mappings = numbering_new();
    g_autoptr(GHashTable) functions = numbering_new();
    g_autoptr(GHashTable) locations = numbering_new();
    g_autofree uint32_t *by_stack = g_new0(uint32_t, table->analysis->stacks->len);
    Encoder encoder = {table->analysis, profile, strings, mappings, functions, locations, by_stack};

    put_header(&encoder, ledger);
    for (guint i = 0; i < ledger->entries->len; i++)
        put_sample(&encoder, ledger, ledger->entries->pdata[i]);
    write_gzip(out, profile);
}
