/* The stubs through which a module calls other modules. They have no symbols of their own. */
#pragma once

#include "symbolize/symbol_table.h"

/* The section of stubs that holds a link-time address, or NULL. */
const ElfSection *plt_section_at(const ElfFile *file, uint64_t address);

/*
 * Sealed Ranges with names such as "memcpy@plt", which are kept in `names`. `symbols` names the
 * functions that the module itself chooses at load time.
 */
GArray *plt_read_stubs(const ElfFile *file, const SymbolTable *symbols, GStringChunk *names);
