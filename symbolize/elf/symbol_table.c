#include "symbolize/elf/symbol_table.h"

#include "symbolize/elf/demangle.h"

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

/* The loader may have turned the link-time address into a run-time one. */
static uint64_t dynamic_address(const ElfFile *file, const Elf64_Dyn *entry)
{
    return entry->d_un.d_ptr - (elf_file_segment_at(file, entry->d_un.d_ptr) ? 0 : file->load_bias);
}

/* Without section headers. The loader's list gives no size, but has the next table's start. */
static SymbolSection read_by_segment(const ElfFile *file)
{
    SymbolSection symbols = {.word_size = file->word_size};
    const GElf_Phdr *segment = elf_file_segment_of_type(file, PT_DYNAMIC);
    if (!segment || file->word_size != sizeof(uint64_t))
        return symbols;
    g_autoptr(GBytes) bytes = elf_file_read_at(file, segment->p_vaddr, segment->p_filesz);
    g_autoptr(GArray) tables = ranges_new();
    uint64_t entries = 0, names = 0, names_size = 0;
    Cursor list = cursor_over_bytes(bytes);
    for (const Elf64_Dyn *entry; (entry = cursor_take(&list, sizeof *entry));) {
        uint64_t address = dynamic_address(file, entry);
        entries = entry->d_tag == DT_SYMTAB ? address : entries;
        names = entry->d_tag == DT_STRTAB ? address : names;
        names_size = entry->d_tag == DT_STRSZ ? entry->d_un.d_val : names_size;
        if (entry->d_tag == DT_STRTAB || entry->d_tag == DT_HASH || entry->d_tag == DT_GNU_HASH ||
            entry->d_tag == DT_VERSYM)
            ranges_add(tables, (Range){.start = address, .end = address + 1});
    }
    ranges_seal(tables, NULL);
    Range extent = {.start = entries, .end = UINT64_MAX};
    ranges_clip(tables, entries, &extent);
    if (entries && extent.end != UINT64_MAX)
        symbols.names = elf_file_read_at(file, names, names_size);
    if (symbols.names)
        symbols.entries = elf_file_read_at(file, entries, extent.end - entries);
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

static SymbolSection read_of_type(const ElfFile *file, GElf_Word type)
{
    const ElfSection *section = elf_file_section_of_type(file, type);
    return section || type != SHT_DYNSYM ? symbol_section_read(file, section)
                                         : read_by_segment(file);
}

bool symbol_find_dynamic(const ElfFile *file, const char *name, GElf_Sym *symbol)
{
    g_auto(SymbolSection) symbols = read_of_type(file, SHT_DYNSYM);
    const char *found;
    for (uint64_t i = 0; (found = symbol_section_get(&symbols, i, symbol)); i++)
        if (g_str_equal(found, name))
            return true;
    return false;
}

SymbolTable *symbol_table_new(void)
{
    SymbolTable *table = g_new0(SymbolTable, 1);
    table->functions = ranges_new();
    table->labels = ranges_new();
    table->variables = ranges_new();
    table->ties = ranges_new();
    table->aliases = g_hash_table_new(NULL, NULL);
    table->strings = g_ptr_array_new_with_free_func((GDestroyNotify)g_bytes_unref);
    return table;
}

void symbol_table_free(SymbolTable *table)
{
    g_array_unref(table->functions);
    g_array_unref(table->labels);
    g_array_unref(table->variables);
    g_array_unref(table->ties);
    g_hash_table_unref(table->aliases);
    g_ptr_array_unref(table->strings);
    g_free(table);
}

/* The C library's old names for memcmp, strchr, strrchr, remainder and lgamma are shorter. */
static const char *const obsolete[] = {"bcmp",  "index", "rindex", "drem",  "dremf",
                                       "dreml", "gamma", "gammaf", "gammal"};

static bool is_superseded(const char *name, size_t length)
{
    for (size_t i = 0; i < G_N_ELEMENTS(obsolete); i++)
        if (strlen(obsolete[i]) == length && memcmp(name, obsolete[i], length) == 0)
            return true;
    return name[length] == '@' && name[length + 1] != '@';
}

/* Lower is better known: malloc before __libc_malloc, free before cfree, f before f.localalias. */
static uint64_t obscurity(const char *name)
{
    size_t length = strcspn(name, "@");
    uint64_t underscores = strspn(name, "_");
    return underscores << 33 | (uint64_t)is_superseded(name, length) << 32 | (uint32_t)length;
}

gint symbol_compare_aliases(gconstpointer left, gconstpointer right)
{
    const Range *a = left, *b = right;
    uint64_t first = obscurity(a->name), second = obscurity(b->name);
    if (first != second)
        return first < second ? -1 : 1;
    return strcmp(a->name, b->name);
}

/* Not arm's $x and $d, which mark code and data, nor an assembler's labels inside functions. */
static bool is_entry_label(const GElf_Sym *symbol, const char *name)
{
    return GELF_ST_TYPE(symbol->st_info) != STT_NOTYPE || !strpbrk(name, ".$");
}

/*
 * No flag tells a folded function from another name for the same one, but C's other names are weak,
 * reserved, versioned or obsolete. Those in .dynsym do not show their versions, so none is trusted.
 */
static bool may_be_alias(const GElf_Sym *symbol, const char *name, bool dynamic)
{
    return !is_mangled(name) &&
           (dynamic || GELF_ST_BIND(symbol->st_info) == STB_WEAK || g_str_has_prefix(name, "__") ||
            strchr(name, '@') || is_superseded(name, strlen(name)));
}

static void add_symbol(SymbolTable *table, const ElfFile *file, const GElf_Sym *symbol,
                       const char *name, bool dynamic)
{
    if (!*name || symbol->st_shndx == SHN_UNDEF || symbol->st_shndx >= SHN_LORESERVE)
        return;
    static const GElf_Shdr no_section = {0};
    const GElf_Shdr *section =
        symbol->st_shndx < file->sections->len
            ? &g_array_index(file->sections, ElfSection, symbol->st_shndx).header
            : &no_section;
    unsigned type = GELF_ST_TYPE(symbol->st_info);
    /* On 32-bit arm, the lowest bit of a function's address says that it is Thumb code. */
    uint64_t start = symbol->st_value & ~(uint64_t)(file->machine == EM_ARM && type == STT_FUNC);
    Range range = {.start = start, .end = start + symbol->st_size, .name = name};
    bool code = type == STT_FUNC || type == STT_GNU_IFUNC ||
                (type == STT_NOTYPE && section->sh_flags & SHF_EXECINSTR);
    table->has_local_code |=
        code && GELF_ST_BIND(symbol->st_info) == STB_LOCAL && is_entry_label(symbol, name);
    if (type == STT_OBJECT) {
        ranges_add(table->variables, range);
    } else if (code && symbol->st_size > 0) {
        ranges_add(table->functions, range);
        /* The symbol of an indirect function lies at the code that chooses it. */
        if (type == STT_GNU_IFUNC || may_be_alias(symbol, name, dynamic))
            g_hash_table_add(table->aliases, (gpointer)name);
    } else if (code && is_entry_label(symbol, name) && start >= section->sh_addr) {
        range.end = section->sh_addr + section->sh_size;
        ranges_add(table->labels, range);
    }
}

static void add_section(SymbolTable *table, const ElfFile *file, GElf_Word type)
{
    g_auto(SymbolSection) symbols = read_of_type(file, type);
    if (!symbols.entries)
        return;
    g_ptr_array_add(table->strings, g_bytes_ref(symbols.names));
    GElf_Sym symbol;
    const char *name;
    for (uint64_t i = 0; (name = symbol_section_get(&symbols, i, &symbol)); i++)
        add_symbol(table, file, &symbol, name, type == SHT_DYNSYM);
}

void symbol_table_add(SymbolTable *table, const ElfFile *file)
{
    add_section(table, file, SHT_DYNSYM);
    add_section(table, file, SHT_SYMTAB);
    ranges_note_ties(table->functions, table->ties);
    ranges_seal(table->functions, symbol_compare_aliases);
    ranges_seal(table->labels, symbol_compare_aliases);
    ranges_seal(table->variables, symbol_compare_aliases);
}

/* Without what the compiler appends to its copies of a function. Other dots are part of a name. */
static size_t stem_length(const char *name)
{
    static const char *const suffixes[] = {".localalias", ".lto_priv.", ".llvm.", ".part.",
                                           ".constprop.", ".isra.",     ".cfi",   "$local"};
    size_t length = strlen(name);
    for (size_t i = 0; i < G_N_ELEMENTS(suffixes); i++) {
        const char *suffix = strstr(name, suffixes[i]);
        length = suffix ? MIN(length, (size_t)(suffix - name)) : length;
    }
    return length;
}

size_t symbol_table_count_sharers(const SymbolTable *table, uint64_t start)
{
    const Range *ties;
    size_t count = ranges_tied_at(table->ties, start, &ties);
    g_autoptr(GHashTable) names = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    for (size_t i = 0; i < count; i++) {
        if (g_hash_table_contains(table->aliases, ties[i].name))
            continue;
        /* _f and f.localalias are f, and the variants of a constructor demangle alike. */
        const char *name =
            ties[i].name + (is_mangled(ties[i].name) ? 0 : strspn(ties[i].name, "_"));
        g_autofree char *stem = g_strndup(name, stem_length(name));
        g_hash_table_add(names, symbol_display_name(stem));
    }
    return MAX(g_hash_table_size(names), 1);
}

char *symbol_display_name(const char *name)
{
    g_autofree char *unversioned = g_strndup(name, 1 + strcspn(name + (*name != '\0'), "@"));
    return demangle(unversioned);
}
