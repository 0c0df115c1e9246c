/* The symbols of an ELF file, by link-time address. */
#pragma once

#include "base/ranges.h"
#include "symbolize/elf/elf_file.h"

/* One symbol section, unsorted. */
typedef struct {
    GBytes *entries, *names;
    size_t word_size;
} SymbolSection;

/* `section` may be NULL. One that cannot be read comes out empty. */
SymbolSection symbol_section_read(const ElfFile *file, const ElfSection *section);
void symbol_section_clear(SymbolSection *symbols);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(SymbolSection, symbol_section_clear)

/* The symbol's name, or NULL past the last one. */
const char *symbol_section_get(const SymbolSection *symbols, uint64_t index, GElf_Sym *symbol);

/* One that the file exports or imports. */
bool symbol_find_dynamic(const ElfFile *file, const char *name, GElf_Sym *symbol);

/* Sealed Ranges with names as in the file. Of several names for one address, the best known. */
typedef struct {
    GArray *functions;
    GArray *labels; /* code symbols without a size; each reaches to the end of its section */
    GArray *variables;
    bool has_local_code; /* so a function that no symbol names is unlikely */
    GArray *ties;        /* private from here on */
    GHashTable *aliases;
    GPtrArray *strings;
} SymbolTable;

SymbolTable *symbol_table_new(void);
void symbol_table_free(SymbolTable *table);

/* Adds the file's .dynsym and .symtab. Names given out before stay valid. */
void symbol_table_add(SymbolTable *table, const ElfFile *file);

/*
 * How many functions of the source share the code at `start`, because the compiler or the linker
 * folded them. Mere other names of one function do not count. At least 1.
 */
size_t symbol_table_count_sharers(const SymbolTable *table, uint64_t start);

/* Orders two Ranges at one address by how likely users are to know their names. */
gint symbol_compare_aliases(gconstpointer left, gconstpointer right);

/* Without its version, and demangled. The caller frees it. */
char *symbol_display_name(const char *name);
