#include "symbolize/symbol_table.h"

#include "symbolize/demangle.h"

SymbolSection symbol_section_read(const ElfFile *file, const ElfSection *section)
{
    SymbolSection symbols = {.word_size = file->word_size};
    if (section)
        symbols.names =
            elf_file_read_section(file, elf_file_section_at(file, section->header.sh_link));
    if (symbols.names)
        symbols.entries = elf_file_read_section(file, section);
    return symbols;
}

void symbol_section_clear(SymbolSection *symbols)
{
    g_clear_pointer(&symbols->entries, g_bytes_unref);
    g_clear_pointer(&symbols->names, g_bytes_unref);
}

const char *symbol_section_get(const SymbolSection *symbols, uint64_t index, GElf_Sym *symbol)
{
    size_t size = symbols->word_size == 8 ? sizeof(Elf64_Sym) : sizeof(Elf32_Sym);
    Cursor entries = cursor_over_bytes(symbols->entries);
    cursor_take_array(&entries, index, size);
    const void *entry = cursor_take(&entries, size);
    if (!entry)
        return NULL;
    if (size == sizeof(Elf64_Sym)) {
        *symbol = *(const Elf64_Sym *)entry;
    } else {
        const Elf32_Sym *narrow = entry;
        *symbol = (GElf_Sym){.st_name = narrow->st_name,
                             .st_info = narrow->st_info,
                             .st_shndx = narrow->st_shndx,
                             .st_value = narrow->st_value,
                             .st_size = narrow->st_size};
    }
    Cursor names = cursor_over_bytes(symbols->names);
    return symbol->st_name < names.left ? (const char *)names.at + symbol->st_name : "";
}

SymbolTable *symbol_table_new(void)
{
    SymbolTable *table = g_new(SymbolTable, 1);
    table->functions = ranges_new();
    table->labels = ranges_new();
    table->variables = ranges_new();
    table->strings = g_ptr_array_new_with_free_func((GDestroyNotify)g_bytes_unref);
    return table;
}

void symbol_table_free(SymbolTable *table)
{
    g_array_unref(table->functions);
    g_array_unref(table->labels);
    g_array_unref(table->variables);
    g_ptr_array_unref(table->strings);
    g_free(table);
}

/* Lower is better known: malloc before __libc_malloc, free before cfree, f before f.localalias. */
static uint64_t obscurity(const char *name)
{
    size_t length = strcspn(name, "@");
    bool superseded = name[length] == '@' && name[length + 1] != '@';
    uint64_t underscores = strspn(name, "_");
    return underscores << 33 | (uint64_t)superseded << 32 | (uint32_t)length;
}

gint symbol_compare_aliases(gconstpointer left, gconstpointer right)
{
    const Range *a = left, *b = right;
    if (obscurity(a->name) != obscurity(b->name))
        return obscurity(a->name) < obscurity(b->name) ? -1 : 1;
    return strcmp(a->name, b->name);
}

/* Not arm's $x and $d, which mark code and data, nor an assembler's labels inside functions. */
static bool is_entry_label(const GElf_Sym *symbol, const char *name)
{
    return GELF_ST_TYPE(symbol->st_info) != STT_NOTYPE || !strpbrk(name, ".$");
}

static void add_symbol(SymbolTable *table, const ElfFile *file, const GElf_Sym *symbol,
                       const char *name)
{
    if (!*name || symbol->st_shndx == SHN_UNDEF || symbol->st_shndx >= SHN_LORESERVE ||
        symbol->st_shndx >= file->sections->len)
        return;
    const GElf_Shdr *section = &g_array_index(file->sections, ElfSection, symbol->st_shndx).header;
    unsigned type = GELF_ST_TYPE(symbol->st_info);
    /* On 32-bit arm, the lowest bit of a function's address says that it is Thumb code. */
    uint64_t start = symbol->st_value & ~(uint64_t)(file->machine == EM_ARM && type == STT_FUNC);
    Range range = {.start = start, .end = start + symbol->st_size, .name = name};
    bool code = type == STT_FUNC || type == STT_GNU_IFUNC ||
                (type == STT_NOTYPE && section->sh_flags & SHF_EXECINSTR);
    if (type == STT_OBJECT) {
        ranges_add(table->variables, range);
    } else if (code && symbol->st_size > 0) {
        ranges_add(table->functions, range);
    } else if (code && is_entry_label(symbol, name) && start >= section->sh_addr) {
        range.end = section->sh_addr + section->sh_size;
        ranges_add(table->labels, range);
    }
}

static void add_section(SymbolTable *table, const ElfFile *file, GElf_Word type)
{
    g_auto(SymbolSection) symbols = symbol_section_read(file, elf_file_section_of_type(file, type));
    if (!symbols.entries)
        return;
    g_ptr_array_add(table->strings, g_bytes_ref(symbols.names));
    GElf_Sym symbol;
    const char *name;
    for (uint64_t i = 0; (name = symbol_section_get(&symbols, i, &symbol)); i++)
        add_symbol(table, file, &symbol, name);
}

void symbol_table_add(SymbolTable *table, const ElfFile *file)
{
    add_section(table, file, SHT_DYNSYM);
    add_section(table, file, SHT_SYMTAB);
    ranges_seal(table->functions, symbol_compare_aliases);
    ranges_seal(table->labels, symbol_compare_aliases);
    ranges_seal(table->variables, symbol_compare_aliases);
}

char *symbol_display_name(const char *name)
{
    g_autofree char *unversioned = g_strndup(name, 1 + strcspn(name + (*name != '\0'), "@"));
    return demangle(unversioned);
}
