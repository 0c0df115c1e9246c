/* What the kinds of module share. Only for symbolize/. */
#pragma once

#include "symbolize/elf/frame_table.h"
#include "symbolize/go/go_table.h"
#include "symbolize/module/generated_frame.h"
#include "symbolize/module/module_data.h"

/* The functions of module.h. One that a kind leaves NULL finds nothing. */
typedef struct {
    bool (*find_function)(Module *module, uint64_t offset, Symbol *symbol);
    bool (*address_of)(Module *module, uint64_t offset, uint64_t *address);   /* NULL: the offset */
    uint64_t (*offset_at)(Module *module, uint64_t offset, uint64_t time_ns); /* NULL: the same */
    char *(*find_variable)(Module *module, uint64_t address);
    bool (*find_export)(Module *module, const char *name, uint64_t *address);
    GBytes *(*read_code)(Module *module, uint64_t offset, uint64_t size);
    void (*add_line_spans)(Module *module, uint64_t offset, uint64_t size, GArray *spans);
    void (*name_data)(Module *module, uint64_t offset, GBytes *code, const Flow *flow,
                      GArray *accesses);
    void (*unload_lines)(Module *module);
    const FrameTable *(*frame_table)(Module *module, uint64_t address);
    const GoTable *(*go_table)(Module *module);
    GeneratedFrame (*generated_frame)(Module *module, uint64_t offset, bool in_call);
    bool (*is_stale)(Module *module);
    void (*clear)(Module *module);
} ModuleKind;

/* The first member of each kind's own structure. */
struct Module {
    const ModuleKind *kind;
    Arch arch;
    char *build_id;
    Rights *rights;
    int64_t built_ns; /* Unix time; 0 if unknown */
    GMutex lock;      /* for the kind's names */
    gint looked;      /* for names that may come later, since module_look_again() */
    GAsyncQueue *warnings, *withdrawn;
};

/* A zeroed structure of `size` bytes that starts with a Module. Takes `rights`. */
void *module_new(const ModuleKind *kind, size_t size, Arch arch, Rights *rights);

void module_warn(Module *module, const char *format, ...) G_GNUC_PRINTF(2, 3);

/* The table by which to unwind the code at a link-time address, or NULL. It is the module's. */
const FrameTable *module_frame_table(Module *module, uint64_t address);

/* The same for its Go code. */
const GoTable *module_go_table(Module *module);

/* At the instruction at `offset`, or with `in_call` during the call that ends with that byte. */
GeneratedFrame module_generated_frame(Module *module, uint64_t offset, bool in_call);

/* Holds the mutex until the end of the enclosing scope. */
#define HOLD(mutex) g_autoptr(GMutexLocker) locker G_GNUC_UNUSED = g_mutex_locker_new(mutex)
