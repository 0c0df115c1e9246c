/*
 * The code cache is a few heaps of blocks. A block holds a "blob": a header, and then code. The JVM
 * changes all this while we read, so a blob counts only if its header is the same afterwards.
 */
#include "symbolize/jvm/jvm_code.h"

#include "base/time.h"
#include "symbolize/jvm/java_name.h"
#include "symbolize/jvm/jvm_frame.h"
#include "symbolize/jvm/jvm_memory.h"

#define MAX_HEAPS 8
#define MAX_SEGMENT_SHIFT 16
#define FREE_SEGMENT 0xff
#define MAX_HOPS 4096
#define MAX_CODE_BYTES (UINT64_C(16) << 20)
#define MAX_FRAME_WORDS (1U << 20)
#define MAX_PROLOGUE_BYTES 512
/* Of a JVM's 240 MB of code, samples fall in a few. */
#define MAX_KEPT_BYTES (UINT64_C(256) << 20)
/* Code that had no sample for so long is not taken for the source of a new one. */
#define IDLE_NS NS_PER_SECOND
/* Set in a constant pool's slot by some versions, and never part of the pointer. */
#define SLOT_TAG UINT64_C(1)

typedef struct {
    uint64_t start, end;
} Extent;

typedef struct {
    Extent extent; /* of its code; first, as the key */
    uint64_t block;
    uint64_t kind_address, compile_id; /* tell it from a successor in the same block */
    uint64_t seen_ns;                  /* when it was last found there */
    char *kind;
    JvmRoutine routine;
} Blob;

struct JvmCode {
    JvmMemory memory;
    GTree *blobs;
    uint64_t kept_bytes;
};

/* Extents that overlap are equal. */
static gint compare_extents(gconstpointer left, gconstpointer right, G_GNUC_UNUSED gpointer unused)
{
    const Extent *a = left, *b = right;
    return (a->start >= b->end) - (a->end <= b->start);
}

static void blob_free(void *data)
{
    Blob *blob = data;
    g_clear_pointer(&blob->routine.code, g_bytes_unref);
    g_free(blob->kind);
    g_free(blob);
}
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Blob, blob_free)

JvmCode *jvm_code_open(pid_t pid, Module *library, uint64_t load_bias)
{
    g_autofree JvmCode *code = g_new0(JvmCode, 1);
    if (!jvm_memory_open(&code->memory, pid, library, load_bias))
        return NULL;
    code->blobs = g_tree_new_full(compare_extents, NULL, NULL, blob_free);
    return g_steal_pointer(&code);
}

void jvm_code_free(JvmCode *code)
{
    g_tree_unref(code->blobs);
    g_free(code);
}

/* A heap has a byte for each segment: 0 where a block starts, and else how far to hop back. */
static uint64_t find_block_in(JvmMemory *memory, uint64_t heap, uint64_t address)
{
    uint64_t space = jvm_address(memory, heap, HEAP_MEMORY);
    uint64_t low = jvm_field(memory, space, SPACE_LOW);
    if (address < low || address >= jvm_field(memory, space, SPACE_HIGH))
        return 0;
    uint64_t map = jvm_field(memory, jvm_address(memory, heap, HEAP_SEGMENT_MAP), SPACE_LOW);
    uint64_t shift = jvm_field(memory, heap, HEAP_SEGMENT_SHIFT);
    if (shift > MAX_SEGMENT_SHIFT)
        return 0;
    uint64_t segment = (address - low) >> shift;
    for (int hops = 0; hops < MAX_HOPS; hops++) {
        uint8_t hop;
        jvm_read(memory, map + segment, &hop, sizeof hop);
        if (hop == 0)
            return low + (segment << shift);
        if (hop == FREE_SEGMENT || hop > segment)
            break;
        segment -= hop;
    }
    return 0;
}

/* 0 if there is none. */
static uint64_t find_block(JvmMemory *memory, uint64_t address)
{
    if (!jvm_has(memory, CODE_CACHE_HEAPS))
        return find_block_in(memory, jvm_field(memory, 0, CODE_CACHE_HEAP), address);
    uint64_t list = jvm_field(memory, 0, CODE_CACHE_HEAPS), block = 0;
    uint64_t count = jvm_field(memory, list, ARRAY_LENGTH);
    uint64_t heaps = jvm_field(memory, list, ARRAY_DATA);
    for (uint64_t i = 0; i < MIN(count, MAX_HEAPS) && !block; i++)
        block = find_block_in(memory, jvm_word(memory, heaps + i * sizeof(uint64_t)), address);
    return block;
}

static bool is_unchanged(JvmMemory *memory, const Blob *blob)
{
    uint64_t header = blob->block + memory->block_bytes;
    return jvm_field(memory, blob->block, BLOCK_USED) &&
           (jvm_is_method(blob->kind)
                ? jvm_field(memory, header, BLOB_COMPILE_ID) == blob->compile_id
                : jvm_field(memory, header, BLOB_NAME) == blob->kind_address) &&
           !memory->failed;
}

static char *read_symbol(JvmMemory *memory, uint64_t symbol)
{
    size_t length = (uint16_t)jvm_field(memory, symbol, SYMBOL_LENGTH);
    char *text = g_malloc0(length + 1);
    jvm_read(memory, jvm_address(memory, symbol, SYMBOL_BODY), text, length);
    return text;
}

static char *read_pooled(JvmMemory *memory, uint64_t pool, uint64_t index)
{
    uint64_t slot = jvm_word(memory, pool + memory->pool_bytes + index * sizeof(uint64_t));
    return read_symbol(memory, slot & ~SLOT_TAG);
}

static char *read_name(JvmMemory *memory, const Blob *blob)
{
    if (!jvm_is_method(blob->kind))
        return *blob->kind ? g_strdup(blob->kind) : NULL;
    uint64_t method = jvm_field(memory, blob->block + memory->block_bytes, BLOB_METHOD);
    uint64_t part = jvm_field(memory, method, METHOD_CONSTANT_PART);
    uint64_t pool = jvm_field(memory, part, METHOD_POOL);
    uint64_t holder = jvm_field(memory, pool, POOL_CLASS);
    g_autofree char *holder_name = read_symbol(memory, jvm_field(memory, holder, CLASS_NAME));
    g_autofree char *name = read_pooled(memory, pool, jvm_field(memory, part, METHOD_NAME_INDEX));
    g_autofree char *signature =
        read_pooled(memory, pool, jvm_field(memory, part, METHOD_SIGNATURE_INDEX));
    return java_method_name(holder_name, name, signature);
}

/* The JVM writes -1 for "none" in both fields. */
static void read_frame(JvmMemory *memory, uint64_t header, JvmRoutine *routine)
{
    uint64_t words = jvm_field(memory, header, BLOB_FRAME_WORDS);
    uint64_t built_at = jvm_field(memory, header, BLOB_FRAME_COMPLETE);
    routine->frame_bytes = words <= MAX_FRAME_WORDS ? words * sizeof(uint64_t) : 0;
    routine->built_at = built_at <= MAX_PROLOGUE_BYTES ? built_at : 0;
}

static Blob *read_header(JvmMemory *memory, uint64_t block)
{
    uint64_t header = block + memory->block_bytes;
    Blob *blob = g_new0(Blob, 1);
    blob->block = block;
    blob->seen_ns = time_now_ns();
    blob->kind_address = jvm_field(memory, header, BLOB_NAME);
    blob->routine.kind = blob->kind = jvm_string(memory, blob->kind_address);
    if (jvm_is_method(blob->kind))
        blob->compile_id = jvm_field(memory, header, BLOB_COMPILE_ID);
    blob->extent.start = jvm_has(memory, BLOB_CODE_BEGIN)
                             ? jvm_field(memory, header, BLOB_CODE_BEGIN)
                             : header + jvm_field(memory, header, BLOB_CODE_OFFSET);
    blob->extent.end = header + jvm_field(memory, header, BLOB_DATA_OFFSET);
    read_frame(memory, header, &blob->routine);
    return blob;
}

static uint64_t size_of(const Blob *blob)
{
    return blob->extent.end - blob->extent.start;
}

/* The one whose code holds `address` now, or NULL. */
static Blob *read_blob(JvmCode *code, uint64_t address)
{
    JvmMemory *memory = &code->memory;
    uint64_t block = find_block(memory, address);
    g_autoptr(Blob) blob = block ? read_header(memory, block) : NULL;
    if (!blob || address < blob->extent.start || address >= blob->extent.end ||
        size_of(blob) > MIN(MAX_CODE_BYTES, MAX_KEPT_BYTES - code->kept_bytes))
        return NULL;
    void *bytes = g_malloc(size_of(blob));
    jvm_read(memory, blob->extent.start, bytes, size_of(blob));
    blob->routine.code = g_bytes_new_take(bytes, size_of(blob));
    return g_steal_pointer(&blob);
}

static Blob *find_known(const JvmCode *code, uint64_t address)
{
    return address < UINT64_MAX ? g_tree_lookup(code->blobs, &(Extent){address, address + 1})
                                : NULL;
}

static void keep(JvmCode *code, Blob *blob)
{
    for (const Blob *old; (old = g_tree_lookup(code->blobs, &blob->extent));) {
        code->kept_bytes -= size_of(old);
        g_tree_remove(code->blobs, &old->extent);
    }
    code->kept_bytes += size_of(blob);
    g_tree_insert(code->blobs, &blob->extent, blob);
}

bool jvm_code_look(JvmCode *code, uint64_t address, uint64_t time_ns, JvmListener *listener,
                   void *context)
{
    Blob *known = find_known(code, address);
    if (known && time_ns <= known->seen_ns)
        return true;
    uint64_t now_ns = time_now_ns();
    code->memory.failed = false;
    if (known && is_unchanged(&code->memory, known)) {
        known->seen_ns = now_ns;
        return true;
    }
    bool is_recent = known && time_ns - known->seen_ns < IDLE_NS;
    code->memory.failed = false;
    g_autoptr(Blob) blob = read_blob(code, address);
    g_autofree char *name = blob ? read_name(&code->memory, blob) : NULL;
    if (!name || !is_unchanged(&code->memory, blob))
        return is_recent; /* it was freed since, or the process has ended */
    uint64_t earliest_ns = is_recent ? known->seen_ns : time_ns - MIN(time_ns, IDLE_NS);
    listener(context, &(JvmArrival){blob->extent.start, size_of(blob), name, earliest_ns,
                                    .latest_ns = is_recent ? now_ns : time_ns});
    keep(code, g_steal_pointer(&blob));
    return true;
}

GeneratedFrame jvm_code_frame(const JvmCode *code, uint64_t address, bool in_call)
{
    const Blob *blob = find_known(code, address);
    return blob ? jvm_frame_at(&blob->routine, address - blob->extent.start, in_call)
                : (GeneratedFrame){.kind = GENERATED_LOST};
}

GBytes *jvm_code_bytes(const JvmCode *code, uint64_t address, uint64_t size)
{
    const Blob *blob = find_known(code, address);
    return blob && size <= blob->extent.end - address
               ? g_bytes_new_from_bytes(blob->routine.code, address - blob->extent.start, size)
               : NULL;
}
