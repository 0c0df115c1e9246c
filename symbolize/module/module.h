/*
 * A module is something that holds code: an ELF file, the vDSO, the kernel, or a process's JIT
 * code. Code is addressed by file offset; in the kernel by run-time address, and in JIT code by
 * what module_offset_at() makes of one.
 *
 * Opening is cheap, pins the file and keeps no descriptor; symbols and DWARF load on first use.
 * Every function is thread-safe, and none but module_line_spans() waits for DWARF.
 */
#pragma once

#include "base/arch.h"
#include "base/rights.h"
#include "symbolize/dwarf/line_span.h"

#include <glib.h>
#include <stdbool.h>
#include <sys/types.h>

typedef struct Module Module;

/*
 * The offset of the code that a mapping showed at `offset` at that time (CLOCK_MONOTONIC). It
 * differs only where a JIT compiler has reused an address. `module` may be NULL.
 */
uint64_t module_offset_at(Module *module, uint64_t offset, uint64_t time_ns);

/* Lets the next search look again for a map that was missing. Quick, and for any module. */
void module_look_again(Module *module);

/* True once the file was rewritten in place: a new mapping of its inode needs a new module. */
bool module_is_stale(Module *module);

void module_free(Module *module);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Module, module_free)

Arch module_arch(const Module *module);
const char *module_build_id(const Module *module); /* lower-case hex, or NULL */
int64_t module_built_ns(const Module *module);     /* Unix time of its file; 0 if unknown */

typedef struct {
    char *name;       /* demangled; the caller frees it */
    uint64_t offset;  /* of the first byte */
    uint64_t address; /* of the first byte, as objdump shows it */
    uint64_t size;
} Symbol;

/*
 * Finds the function that holds `offset`. Never settles for the nearest name. Code that several
 * functions share is named like "twin [+2 identical]".
 */
bool module_find_function(Module *module, uint64_t offset, Symbol *symbol);

/* The link-time address of a file offset. Subtract it from the run-time one for the load bias. */
bool module_address_of(Module *module, uint64_t offset, uint64_t *address);

/* The global variable at a link-time address, or NULL. The caller frees it. */
char *module_find_variable(Module *module, uint64_t address);

/* The link-time address of a symbol that the module exports. */
bool module_find_export(Module *module, const char *name, uint64_t *address);

/* A copy of the code, or NULL if it cannot be read. */
GBytes *module_read_code(Module *module, uint64_t offset, uint64_t size);

/*
 * The LineSpans of a function, in order; empty without debug information. The frames belong to the
 * module and stay valid until its next call of this function. The outermost ones have the
 * function's name; for shared code, that of the one whose lines these are.
 */
GArray *module_line_spans(Module *module, uint64_t offset, uint64_t size);

/* Frees the debug information and those frames. It is read again if it is needed. */
void module_unload_lines(Module *module);

/*
 * The text of a source file, or NULL. Looks under `folders` (NULL-terminated; may be NULL) and at
 * `path`. With a NULL `module`, looks only under `folders`. Sets `newer` if the file changed after
 * the module was built.
 */
GBytes *module_read_source(Module *module, const char *path, const char *const *folders,
                           bool *newer);

/* Removes and returns a message for the user (corrupt, stripped...), or NULL. The caller frees. */
char *module_take_warning(Module *module);

/* The same for a message that was taken earlier, and no longer holds. */
char *module_take_withdrawn_warning(Module *module);
