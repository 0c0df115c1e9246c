#include "symbolize/kallsyms.h"

#include "symbolize/error.h"
#include "symbolize/module_kind.h"
#include "symbolize/symbol_table.h"

#include <stdio.h>
#include <stdlib.h>

#define KALLSYMS_PATH "/proc/kallsyms"
/* A wider gap is the space between two modules, where unlisted code may lie. */
#define MAX_FUNCTION_BYTES (UINT64_C(256) << 10)
#define PAGE_BYTES 4096
#define PROBED_LINES 4096

typedef struct {
    Module base;
    char *text;
    GArray *functions; /* NULL until it is needed */
} KernelModule;

/* Symbols that mark a place rather than start a function have a NULL name, and come last. */
static gint compare_symbols(gconstpointer left, gconstpointer right)
{
    const Range *a = left, *b = right;
    return a->name && b->name ? symbol_compare_aliases(a, b) : !a->name - !b->name;
}

/* "ffffffff81000000 T name", then a tab and "[module]" if it is in one. */
static void parse_line(char *line, GArray *symbols)
{
    char *rest;
    uint64_t address = strtoull(line, &rest, 16);
    if (address == 0 || rest[0] != ' ' || !rest[1] || rest[2] != ' ' || !rest[3])
        return;
    char *name = rest + 3;
    name[strcspn(name, "\t")] = '\0';
    bool code = strchr("tTwW", rest[1]) && !g_str_has_suffix(name, "_text_end") &&
                strcmp(name, "_etext") != 0 && strcmp(name, "_einittext") != 0;
    ranges_add(symbols, (Range){address, address + 1, .name = code ? name : NULL});
}

GArray *kallsyms_parse(char *text)
{
    g_autoptr(GArray) symbols = ranges_new();
    for (char *line; (line = strsep(&text, "\n"));)
        parse_line(line, symbols);
    ranges_seal(symbols, compare_symbols);

    GArray *functions = ranges_new();
    for (guint i = 0; i < symbols->len; i++) {
        Range symbol = g_array_index(symbols, Range, i);
        symbol.end = i + 1 < symbols->len ? g_array_index(symbols, Range, i + 1).start : 0;
        if (symbol.end - symbol.start > MAX_FUNCTION_BYTES)
            symbol.end = (symbol.start / PAGE_BYTES + 1) * PAGE_BYTES;
        if (symbol.name)
            ranges_add(functions, symbol);
    }
    ranges_seal(functions, NULL);
    return functions;
}

static bool find_function(Module *base, uint64_t address, Symbol *symbol)
{
    KernelModule *module = (KernelModule *)base;
    HOLD(&base->lock);
    if (!module->functions) {
        g_file_get_contents(KALLSYMS_PATH, &module->text, NULL, NULL);
        module->functions = kallsyms_parse(module->text);
    }
    const Range *function = ranges_find(module->functions, address);
    if (function)
        *symbol = (Symbol){symbol_display_name(function->name), function->start, function->start,
                           function->end - function->start};
    return function;
}

static void clear(Module *base)
{
    KernelModule *module = (KernelModule *)base;
    g_clear_pointer(&module->functions, g_array_unref);
    g_free(module->text);
}

static const ModuleKind kernel_kind = {.find_function = find_function, .clear = clear};

/* The kernel lists zeros to those who may not know. Per-CPU variables may really be at zero. */
static bool addresses_are_shown(void)
{
    FILE *list = fopen(KALLSYMS_PATH, "re");
    if (!list)
        return false;
    char line[1024];
    bool shown = false;
    for (int i = 0; i < PROBED_LINES && !shown && fgets(line, sizeof line, list); i++)
        shown = strtoull(line, NULL, 16) != 0;
    fclose(list);
    return shown;
}

Module *module_open_kernel(GError **error)
{
    if (!addresses_are_shown()) {
        fail(error,
             "kernel functions have no names, because " KALLSYMS_PATH " hides its addresses\n"
             "run as root, with: sudo sysctl kernel.kptr_restrict=1");
        return NULL;
    }
    Module *module = module_new(&kernel_kind, sizeof(KernelModule), ARCH_HOST, rights_own());
    g_autofree char *notes = NULL;
    gsize size;
    if (g_file_get_contents("/sys/kernel/notes", &notes, &size, NULL))
        module->build_id = build_id_from_notes(cursor_over(notes, size));
    return module;
}
