#include "symbolize/jvm/jvm_memory.h"

#include <sys/uio.h>

#define MAX_STRING_BYTES 128
#define SMALLEST_PAGE_BYTES 4096
/* Each table has about a thousand. */
#define MAX_ENTRIES 20000

/* Some fields have moved between classes, and so have two entries. */
static const struct {
    const char *type, *name;
    JvmField field;
} wanted_fields[] = {
    {"CodeCache", "_heaps", CODE_CACHE_HEAPS},
    {"CodeCache", "_heap", CODE_CACHE_HEAP},
    {"GrowableArrayBase", "_len", ARRAY_LENGTH},
    {"GenericGrowableArray", "_len", ARRAY_LENGTH},
    {"GrowableArray<int>", "_data", ARRAY_DATA},
    {"CodeHeap", "_memory", HEAP_MEMORY},
    {"CodeHeap", "_segmap", HEAP_SEGMENT_MAP},
    {"CodeHeap", "_log2_segment_size", HEAP_SEGMENT_SHIFT},
    {"VirtualSpace", "_low", SPACE_LOW},
    {"VirtualSpace", "_high", SPACE_HIGH},
    {"HeapBlock::Header", "_used", BLOCK_USED},
    {"CodeBlob", "_name", BLOB_NAME},
    {"CodeBlob", "_code_begin", BLOB_CODE_BEGIN},
    {"CodeBlob", "_code_offset", BLOB_CODE_OFFSET},
    {"CodeBlob", "_data_offset", BLOB_DATA_OFFSET},
    {"CodeBlob", "_frame_size", BLOB_FRAME_WORDS},
    {"CodeBlob", "_frame_complete_offset", BLOB_FRAME_COMPLETE},
    {"nmethod", "_method", BLOB_METHOD},
    {"CompiledMethod", "_method", BLOB_METHOD},
    {"nmethod", "_compile_id", BLOB_COMPILE_ID},
    {"Method", "_constMethod", METHOD_CONSTANT_PART},
    {"ConstMethod", "_constants", METHOD_POOL},
    {"ConstMethod", "_name_index", METHOD_NAME_INDEX},
    {"ConstMethod", "_signature_index", METHOD_SIGNATURE_INDEX},
    {"ConstantPool", "_pool_holder", POOL_CLASS},
    {"Klass", "_name", CLASS_NAME},
    {"Symbol", "_length", SYMBOL_LENGTH},
    {"Symbol", "_body", SYMBOL_BODY},
};

typedef struct {
    JvmMemory *memory;
    Module *library;
    uint64_t load_bias;
    GHashTable *type_sizes; /* by name */
} Tables;

void jvm_read(JvmMemory *memory, uint64_t address, void *bytes, size_t size)
{
    struct iovec to = {bytes, size}, from = {(void *)address, size};
    if (memory->failed || process_vm_readv(memory->pid, &to, 1, &from, 1, 0) != (ssize_t)size) {
        memory->failed = true;
        memset(bytes, 0, size);
    }
}

uint64_t jvm_word(JvmMemory *memory, uint64_t address)
{
    uint64_t word;
    jvm_read(memory, address, &word, sizeof word);
    return word;
}

uint64_t jvm_field(JvmMemory *memory, uint64_t object, JvmField field)
{
    uint64_t value = 0;
    jvm_read(memory, jvm_address(memory, object, field), &value, memory->fields[field].size);
    return value;
}

char *jvm_string(JvmMemory *memory, uint64_t address)
{
    char text[MAX_STRING_BYTES] = "";
    /* The next page need not be mapped. */
    size_t first = MIN(sizeof text, SMALLEST_PAGE_BYTES - address % SMALLEST_PAGE_BYTES);
    jvm_read(memory, address, text, first);
    if (first < sizeof text && !memchr(text, '\0', first))
        jvm_read(memory, address + first, text + first, sizeof text - first);
    return g_strndup(text, sizeof text);
}

static uint64_t exported_word(const Tables *tables, const char *name)
{
    uint64_t address = 0;
    tables->memory->failed |= !module_find_export(tables->library, name, &address);
    return jvm_word(tables->memory, tables->load_bias + address);
}

/* NULL for a null pointer, as in the entry that ends a table. */
static char *string_behind(JvmMemory *memory, uint64_t pointer)
{
    uint64_t address = jvm_word(memory, pointer);
    return address ? jvm_string(memory, address) : NULL;
}

static void read_types(Tables *tables)
{
    JvmMemory *memory = tables->memory;
    uint64_t entry = exported_word(tables, "gHotSpotVMTypes");
    uint64_t stride = exported_word(tables, "gHotSpotVMTypeEntryArrayStride");
    uint64_t name_at = exported_word(tables, "gHotSpotVMTypeEntryTypeNameOffset");
    uint64_t size_at = exported_word(tables, "gHotSpotVMTypeEntrySizeOffset");
    char *name;
    for (int i = 0; i < MAX_ENTRIES && (name = string_behind(memory, entry + name_at)); i++) {
        g_hash_table_insert(tables->type_sizes, name,
                            GSIZE_TO_POINTER(jvm_word(memory, entry + size_at)));
        entry += stride;
    }
}

static uint64_t type_size(const Tables *tables, const char *name)
{
    return name ? GPOINTER_TO_SIZE(g_hash_table_lookup(tables->type_sizes, name)) : 0;
}

/* JVM_FIELD_COUNT if it is not wanted. */
static JvmField find_wanted(const char *type, const char *name)
{
    for (size_t i = 0; i < G_N_ELEMENTS(wanted_fields); i++)
        if (g_str_equal(wanted_fields[i].type, type) && !g_strcmp0(wanted_fields[i].name, name))
            return wanted_fields[i].field;
    return JVM_FIELD_COUNT;
}

static void read_fields(Tables *tables)
{
    JvmMemory *memory = tables->memory;
    uint64_t entry = exported_word(tables, "gHotSpotVMStructs");
    uint64_t stride = exported_word(tables, "gHotSpotVMStructEntryArrayStride");
    uint64_t owner_at = exported_word(tables, "gHotSpotVMStructEntryTypeNameOffset");
    uint64_t name_at = exported_word(tables, "gHotSpotVMStructEntryFieldNameOffset");
    uint64_t type_at = exported_word(tables, "gHotSpotVMStructEntryTypeStringOffset");
    uint64_t offset_at = exported_word(tables, "gHotSpotVMStructEntryOffsetOffset");
    uint64_t address_at = exported_word(tables, "gHotSpotVMStructEntryAddressOffset");
    for (int i = 0; i < MAX_ENTRIES; i++, entry += stride) {
        g_autofree char *owner = string_behind(memory, entry + owner_at);
        if (!owner)
            return;
        g_autofree char *name = string_behind(memory, entry + name_at);
        JvmField field = find_wanted(owner, name);
        if (field == JVM_FIELD_COUNT)
            continue;
        g_autofree char *type = string_behind(memory, entry + type_at);
        uint64_t address = jvm_word(memory, entry + address_at), size = type_size(tables, type);
        memory->fields[field].offset = address ? address : jvm_word(memory, entry + offset_at);
        /* Most pointers are not among the types. */
        memory->fields[field].size = size && size < sizeof(uint64_t) ? size : sizeof(uint64_t);
    }
}

/* A field that only some versions have stands for the one that the others have. */
static JvmField alternative(JvmField field)
{
    return field == CODE_CACHE_HEAPS   ? CODE_CACHE_HEAP
           : field == CODE_CACHE_HEAP  ? CODE_CACHE_HEAPS
           : field == BLOB_CODE_BEGIN  ? BLOB_CODE_OFFSET
           : field == BLOB_CODE_OFFSET ? BLOB_CODE_BEGIN
                                       : field;
}

bool jvm_memory_open(JvmMemory *memory, pid_t pid, Module *library, uint64_t load_bias)
{
    *memory = (JvmMemory){.pid = pid};
    g_autoptr(GHashTable) sizes = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    Tables tables = {memory, library, load_bias, sizes};
    read_types(&tables);
    read_fields(&tables);
    memory->block_bytes = type_size(&tables, "HeapBlock");
    memory->pool_bytes = type_size(&tables, "ConstantPool");
    for (JvmField field = 0; field < JVM_FIELD_COUNT; field++)
        if (!jvm_has(memory, field) && !jvm_has(memory, alternative(field)))
            return false;
    return !memory->failed && memory->block_bytes && memory->pool_bytes;
}
