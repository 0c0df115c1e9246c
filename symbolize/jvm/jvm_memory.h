/*
 * Reads the C++ objects of a running HotSpot JVM, which is neither stopped nor changed. For the
 * sake of debuggers, libjvm exports a table of its fields' offsets and one of its types' sizes
 * (share/runtime/vmStructs.hpp in OpenJDK), so no offset is built in here.
 */
#pragma once

#include "symbolize/module/module.h"

typedef enum {
    CODE_CACHE_HEAPS, /* since Java 9 */
    CODE_CACHE_HEAP,  /* before */
    ARRAY_LENGTH,
    ARRAY_DATA,
    HEAP_MEMORY,
    HEAP_SEGMENT_MAP,
    HEAP_SEGMENT_SHIFT,
    SPACE_LOW,
    SPACE_HIGH,
    BLOCK_USED,
    BLOB_NAME,
    BLOB_CODE_BEGIN,  /* from Java 9 to 22 */
    BLOB_CODE_OFFSET, /* in the others */
    BLOB_DATA_OFFSET,
    BLOB_FRAME_WORDS,
    BLOB_FRAME_COMPLETE,
    BLOB_METHOD,
    BLOB_COMPILE_ID,
    METHOD_CONSTANT_PART,
    METHOD_POOL,
    METHOD_NAME_INDEX,
    METHOD_SIGNATURE_INDEX,
    POOL_CLASS,
    CLASS_NAME,
    SYMBOL_LENGTH,
    SYMBOL_BODY,
    JVM_FIELD_COUNT
} JvmField;

typedef struct {
    pid_t pid;
    bool failed;                      /* some read has, since the caller last cleared this */
    uint64_t block_bytes, pool_bytes; /* of the headers of a block of code and a constant pool */
    struct {
        uint64_t offset; /* the address of a static field */
        uint8_t size;    /* 0 if this JVM lacks the field */
    } fields[JVM_FIELD_COUNT];
} JvmMemory;

/* Fails if the process may not be read, or lacks a field. `library` is its libjvm. */
bool jvm_memory_open(JvmMemory *memory, pid_t pid, Module *library, uint64_t load_bias);

static inline bool jvm_has(const JvmMemory *memory, JvmField field)
{
    return memory->fields[field].size != 0;
}

static inline uint64_t jvm_address(const JvmMemory *memory, uint64_t object, JvmField field)
{
    return object + memory->fields[field].offset;
}

/* A read that fails gives zeros and sets `failed`, so a chain of them needs one check. */
void jvm_read(JvmMemory *memory, uint64_t address, void *bytes, size_t size);
uint64_t jvm_word(JvmMemory *memory, uint64_t address);

/* Not extended by its sign. `object` is 0 for a static field. */
uint64_t jvm_field(JvmMemory *memory, uint64_t object, JvmField field);

/* A C string, cut if it is longer than a name would be. The caller frees it. */
char *jvm_string(JvmMemory *memory, uint64_t address);
