#include "symbolize/elf_module.h"

#include "symbolize/decode/function_size.h"
#include "symbolize/dwarf/dwarf_image.h"
#include "symbolize/elf/debug_hint.h"
#include "symbolize/elf/plt.h"
#include "symbolize/elf/vdso.h"
#include "symbolize/elf_parts.h"

#include <inttypes.h>

#define STRING_BLOCK_BYTES 4096
/* How much code is searched for the end of a function that has no size. */
#define MAX_UNSIZED_BYTES (UINT64_C(1) << 20)

static bool is_stale(Module *base)
{
    return pinned_outdated(((ElfModule *)base)->file->content);
}

static char *name_shared_code(const char *name, size_t sharers)
{
    return sharers > 1 ? g_strdup_printf("%s [+%zu identical]", name, sharers - 1) : g_strdup(name);
}

/* Each of these gives the name of the code at `address`, or NULL, and sets its extent. */

static char *find_symbol(const SymbolTable *symbols, uint64_t address, Range *extent)
{
    const Range *symbol = ranges_find(symbols->functions, address);
    if (!symbol)
        return NULL;
    *extent = *symbol;
    g_autofree char *name = symbol_display_name(symbol->name);
    return name_shared_code(name, symbol_table_count_sharers(symbols, symbol->start));
}

static char *find_go_function(ElfModule *module, uint64_t address, Range *extent)
{
    const GoTable *table = elf_go_table(&module->base);
    return table && go_table_function(table, address, extent) ? g_strdup(extent->name) : NULL;
}

static char *find_stub(ElfModule *module, uint64_t address, Range *extent)
{
    g_autoptr(GArray) sections = plt_sections(module->file);
    const Range *section = ranges_find(sections, address);
    if (!section)
        return NULL;
    if (!module->stubs) {
        module->stub_names = g_string_chunk_new(STRING_BLOCK_BYTES);
        module->stubs = plt_read_stubs(module->file, elf_own_symbols(module), module->stub_names);
    }
    const Range *stub = ranges_find(module->stubs, address);
    if (stub) {
        *extent = *stub;
        return g_strdup(stub->name);
    }
    *extent = *section;
    ranges_clip(module->stubs, address, extent);
    return g_strdup(section->name);
}

/* How much of `extent` belongs to the function at its start. */
static uint64_t label_size(ElfModule *module, const Range *extent)
{
    gpointer key = GSIZE_TO_POINTER(extent->start), known;
    if (g_hash_table_lookup_extended(module->label_sizes, key, NULL, &known))
        return GPOINTER_TO_SIZE(known);
    uint64_t size = MIN(extent->end - extent->start, MAX_UNSIZED_BYTES);
    g_autoptr(GBytes) code =
        module->file->debug_only ? NULL : elf_file_read_at(module->file, extent->start, size);
    size_t length = code ? function_size_by_flow(module->file->arch, g_bytes_get_data(code, NULL),
                                                 g_bytes_get_size(code), extent->start)
                         : 0;
    g_hash_table_insert(module->label_sizes, key, GSIZE_TO_POINTER(length));
    return length;
}

/*
 * Assembly without .size extends to whatever comes next. Where local symbols were stripped, what
 * comes next may have no name, so it ends where its own code does.
 */
static char *find_label(ElfModule *module, uint64_t address, Range *extent)
{
    const SymbolTable *symbols = elf_all_symbols(module);
    const GArray *frames = elf_own_frames(module)->entries;
    const Range *label = ranges_find(symbols->labels, address);
    const Range *frame = ranges_find(frames, address);
    if (!label)
        return NULL;
    *extent = frame ? *frame : *label;
    if (!frame)
        ranges_clip(frames, address, extent);
    if (!frame && label != &g_array_index(symbols->labels, Range, symbols->labels->len - 1))
        extent->end = MIN(extent->end, label[1].start);
    ranges_clip(symbols->functions, address, extent);
    /* The unwind entry of a return from a signal handler starts one byte before its code. */
    if (frame && label->start == extent->start + 1)
        extent->start++;
    label = ranges_find(symbols->labels, extent->start);
    if (!label || label->start != extent->start)
        return NULL;
    if (!frame && !symbols->has_local_code) {
        extent->end = extent->start + label_size(module, extent);
        if (address >= extent->end)
            return NULL;
    }
    return symbol_display_name(label->name);
}

static bool has_debug_symbols(ElfModule *module)
{
    const ElfFile *file = elf_file_has_dwarf(module->file) ? module->file : elf_debug_file(module);
    return file && elf_file_section_of_type(file, SHT_SYMTAB);
}

static void warn_stripped(ElfModule *module)
{
    const char *path = module->file->path;
    if (module->file->damaged || strcmp(path, VDSO_PATH) == 0 || has_debug_symbols(module) ||
        !elf_first_warning(module, WARNED_STRIPPED))
        return;
    g_autofree char *hint = debug_hint(&module->search, module->file);
    if (module->file->from_memory)
        module_warn(&module->base,
                    "%s was deleted or replaced, so only its exported functions have names: run "
                    "as root, or restart the process",
                    path);
    else if (!pinned_changed(module->file->content))
        module_warn(&module->base, "%s is stripped, so functions are shown by address: %s", path,
                    hint);
    elf_warn_if_changed(module);
}

static char *find_unnamed(ElfModule *module, uint64_t address, Range *extent)
{
    const Range *frame = ranges_find(elf_own_frames(module)->entries, address);
    if (frame || !elf_all_symbols(module)->has_local_code)
        warn_stripped(module);
    if (!frame)
        return NULL;
    *extent = *frame;
    ranges_clip(elf_all_symbols(module)->functions, address, extent);
    g_autofree char *file_name = g_path_get_basename(module->file->path);
    return g_strdup_printf("%s+0x%" PRIx64, file_name, extent->start);
}

static char *find_name(ElfModule *module, uint64_t address, Range *extent)
{
    HOLD(&module->base.lock);
    char *name = find_symbol(elf_own_symbols(module), address, extent);
    name = name ? name : find_go_function(module, address, extent);
    name = name ? name : find_stub(module, address, extent);
    name = name ? name : find_symbol(elf_all_symbols(module), address, extent);
    name = name ? name : find_label(module, address, extent);
    return name ? name : find_unnamed(module, address, extent);
}

static bool address_of(Module *base, uint64_t offset, uint64_t *address)
{
    return elf_file_address_of(((ElfModule *)base)->file, offset, address);
}

static bool find_function(Module *base, uint64_t offset, Symbol *symbol)
{
    ElfModule *module = (ElfModule *)base;
    uint64_t address;
    Range extent;
    g_autofree char *name =
        address_of(base, offset, &address) ? find_name(module, address, &extent) : NULL;
    /* A corrupt symbol may claim more than the file has. */
    const GElf_Phdr *segment = name ? elf_file_segment_at(module->file, extent.start) : NULL;
    if (!segment || extent.end - segment->p_vaddr > segment->p_filesz)
        return false;
    *symbol = (Symbol){.name = g_steal_pointer(&name),
                       .offset = offset - (address - extent.start),
                       .address = extent.start,
                       .size = extent.end - extent.start};
    return true;
}

static bool find_variable_symbol(void *context, uint64_t address, Range *symbol)
{
    ElfModule *module = context;
    HOLD(&module->base.lock);
    const Range *variable = ranges_find(elf_own_symbols(module)->variables, address);
    if (!variable)
        variable = ranges_find(elf_all_symbols(module)->variables, address);
    if (variable)
        *symbol = *variable;
    return variable != NULL;
}

static char *find_variable(Module *base, uint64_t address)
{
    Range symbol;
    return find_variable_symbol(base, address, &symbol) ? symbol_display_name(symbol.name) : NULL;
}

static bool find_export(Module *base, const char *name, uint64_t *address)
{
    GElf_Sym symbol = {0};
    bool found = symbol_find_dynamic(((ElfModule *)base)->file, name, &symbol);
    *address = symbol.st_value;
    return found && symbol.st_shndx != SHN_UNDEF;
}

static GBytes *read_code(Module *base, uint64_t offset, uint64_t size)
{
    ElfModule *module = (ElfModule *)base;
    GBytes *code = module->file->debug_only ? NULL : elf_file_read(module->file, offset, size);
    if (!code)
        elf_warn_if_changed(module);
    return code;
}

static void load_dwarf(ElfModule *module)
{
    module->dwarf_sought = true;
    const ElfFile *file = elf_file_has_dwarf(module->file) ? module->file : elf_debug_file(module);
    g_autoptr(GError) error = NULL;
    if (file && elf_file_has_dwarf(file))
        module->dwarf = debug_info_load(file, &module->search, module->file->path, &error);
    if (error)
        module_warn(&module->base, "%s, so its lines are unknown", error->message);
}

static size_t count_sharers(ElfModule *module, uint64_t address)
{
    HOLD(&module->base.lock);
    return symbol_table_count_sharers(elf_all_symbols(module), address);
}

/*
 * The symbol's name, so that every view calls a function the same. Shared code has the lines of
 * only one of its functions, and so is named after that one.
 */
static char *name_for_lines(ElfModule *module, uint64_t offset, const Range *function)
{
    size_t sharers = count_sharers(module, function->start);
    const char *owner = sharers > 1 ? debug_info_owner(module->dwarf, function) : NULL;
    if (owner)
        return name_shared_code(owner, sharers);
    Symbol symbol = {0};
    find_function(&module->base, offset, &symbol);
    return symbol.name;
}

/* Also where there is DWARF, which says the same and has to be decompressed first. */
static bool add_go_spans(ElfModule *module, uint64_t offset, Range function, GArray *spans)
{
    const GoTable *table = elf_go_table(&module->base);
    Symbol symbol;
    if (!table || !find_function(&module->base, offset, &symbol))
        return false;
    g_autofree char *name = symbol.name;
    function.name = name;
    g_ptr_array_set_size(module->go_frames, 0);
    return go_table_spans(table, &function, spans, module->go_frames);
}

static void add_dwarf_spans(ElfModule *module, uint64_t offset, Range function, GArray *spans)
{
    if (!module->dwarf_sought)
        load_dwarf(module);
    if (!module->dwarf)
        return;
    g_autofree char *name = name_for_lines(module, offset, &function);
    function.name = name;
    if (!debug_info_spans(module->dwarf, &function, spans) &&
        elf_first_warning(module, WARNED_INCOMPLETE))
        module_warn(
            &module->base,
            "a .dwo, .dwp or dwz file of %s is missing, out of date or in a form that is not "
            "read, so inlined functions are not named",
            module->file->path);
}

static void add_line_spans(Module *base, uint64_t offset, uint64_t size, GArray *spans)
{
    ElfModule *module = (ElfModule *)base;
    HOLD(&module->dwarf_lock);
    uint64_t address;
    if (!address_of(base, offset, &address))
        return;
    Range function = {.start = address, .end = address + size};
    if (!add_go_spans(module, offset, function, spans))
        add_dwarf_spans(module, offset, function, spans);
    for (guint i = 0; i < spans->len; i++)
        g_array_index(spans, LineSpan, i).offset += offset - address;
}

static void name_data(Module *base, uint64_t offset, GBytes *code, const Flow *flow,
                      GArray *accesses)
{
    ElfModule *module = (ElfModule *)base;
    HOLD(&module->dwarf_lock);
    if (!module->dwarf_sought)
        load_dwarf(module);
    uint64_t address;
    if (!module->dwarf || !address_of(base, offset, &address))
        return;
    const GElf_Phdr *first = elf_file_segment_of_type(module->file, PT_LOAD);
    NamingRequest request = {.flow = flow,
                             .code = g_bytes_get_data(code, NULL),
                             .fixed_address = first && first->p_vaddr != 0,
                             .find_symbol = find_variable_symbol,
                             .context = module};
    /* Code that several functions share works on the types of each of them. */
    Range function = {.start = address, .end = address + g_bytes_get_size(code)};
    if (count_sharers(module, address) > 1 ||
        !debug_info_variables(module->dwarf, &function, &request.entry))
        return;
    if (!module->types)
        module->types = type_table_new(debug_info_dwarf(module->dwarf));
    name_accesses(module->types, &request, accesses);
    for (guint i = 0; i < accesses->len; i++)
        g_array_index(accesses, DataAccess, i).offset += offset - address;
}

static void unload_lines(Module *base)
{
    ElfModule *module = (ElfModule *)base;
    HOLD(&module->dwarf_lock);
    if (module->dwarf)
        module->dwarf_sought = false;
    g_clear_pointer(&module->types, type_table_free);
    g_clear_pointer(&module->dwarf, debug_info_free);
}

static void clear(Module *base)
{
    ElfModule *module = (ElfModule *)base;
    g_clear_pointer(&module->types, type_table_free);
    g_clear_pointer(&module->dwarf, debug_info_free);
    g_clear_pointer(&module->symbols, symbol_table_free);
    g_clear_pointer(&module->stubs, g_array_unref);
    g_clear_pointer(&module->stub_names, g_string_chunk_free);
    g_hash_table_unref(module->label_sizes);
    g_clear_pointer(&module->frames, frame_table_free);
    g_clear_pointer(&module->debug_frames, frame_table_free);
    g_clear_pointer(&module->go, go_table_free);
    g_ptr_array_unref(module->go_frames);
    elf_file_free(module->debug);
    elf_file_free(module->file);
    g_mutex_clear(&module->dwarf_lock);
    g_free(module->search.symfs);
}

static const ModuleKind file_kind = {
    .find_function = find_function,
    .address_of = address_of,
    .find_variable = find_variable,
    .find_export = find_export,
    .read_code = read_code,
    .add_line_spans = add_line_spans,
    .name_data = name_data,
    .unload_lines = unload_lines,
    .frame_table = elf_frame_table,
    .go_table = elf_go_table,
    .is_stale = is_stale,
    .clear = clear,
};

Module *elf_module_new(ElfFile *file, const FileSearch *search)
{
    ElfModule *module =
        module_new(&file_kind, sizeof *module, file->arch, rights_ref(search->rights));
    module->file = file;
    module->label_sizes = g_hash_table_new(NULL, NULL);
    module->go_frames = g_ptr_array_new_with_free_func(g_free);
    module->search = *search;
    module->search.symfs = g_strdup(search->symfs);
    module->base.build_id = g_strdup(file->build_id);
    module->base.built_ns = pinned_modified_ns(file->content);
    g_mutex_init(&module->dwarf_lock);
    if (!file->build_id)
        pinned_watch_time(file->content, search->rights, file->path);
    if (file->damaged)
        module_warn(&module->base, "%s is truncated or corrupt, so names and lines may be missing",
                    file->path);
    return &module->base;
}
