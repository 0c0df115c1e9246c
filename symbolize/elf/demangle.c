#include "symbolize/elf/demangle.h"

#include <glib.h>
#include <pthread.h>
#include <setjmp.h>
#include <stdint.h>
#include <string.h>

#if __has_include(<libiberty/demangle.h>)
#include <libiberty/demangle.h>
#else
#include <demangle.h> /* Fedora and RHEL */
#endif

/* Back references let a short symbol stand for gigabytes of text. */
#define MAX_NAME_BYTES 16384
#define OPTIONS (DMGL_PARAMS | DMGL_ANSI | DMGL_RET_DROP)
/* libiberty refuses a longer C++ symbol for fear of the stack, but templates do make them. */
#define USUAL_SYMBOL_BYTES (DEMANGLE_RECURSION_LIMIT / 2)
#define MAX_SYMBOL_BYTES 8192
#define LEAST_STACK_BYTES (16U << 20)
#define FORTRAN_PREFIX "__"
#define FORTRAN_SEPARATOR "_MOD_"

typedef struct {
    const char *symbol, *rust_symbol;
    int cpp_options;
    bool understood;
    GString *text;
    jmp_buf too_long;
} Output;

static void append(const char *piece, size_t length, void *context)
{
    Output *output = context;
    g_string_append_len(output->text, piece, (gssize)length);
    /* The demanglers that take a callback keep their state on the stack, and cannot be stopped. */
    if (output->text->len > MAX_NAME_BYTES)
        longjmp(output->too_long, 1);
}

/* The character that an older Rust symbol spells at `text`, and the `length` of that; or 0. */
static gunichar rust_escape(const char *text, size_t *length)
{
    static const struct {
        const char *escape;
        char character;
    } named[] = {{"$C$", ','},  {"$SP$", '@'}, {"$BP$", '*'}, {"$RF$", '&'},
                 {"$LT$", '<'}, {"$GT$", '>'}, {"$LP$", '('}, {"$RP$", ')'}};
    for (size_t i = 0; i < G_N_ELEMENTS(named); i++) {
        *length = strlen(named[i].escape);
        if (g_str_has_prefix(text, named[i].escape))
            return (gunichar)named[i].character;
    }
    if (!g_str_has_prefix(text, "$u"))
        return 0;
    char *end;
    uint64_t code = g_ascii_strtoull(text + 2, &end, 16);
    *length = (size_t)(end + 1 - text);
    return *end == '$' && code <= UINT32_MAX && g_unichar_isprint((gunichar)code) ? (gunichar)code
                                                                                  : 0;
}

/* At the first letter beyond ASCII, libiberty leaves the rest of that part of the path as it is. */
static void finish_rust_escapes(GString *text)
{
    const char *first = strchr(text->str, '$');
    if (!first)
        return;
    g_autofree char *rest = g_strdup(first);
    g_string_truncate(text, (gsize)(first - text->str));
    size_t length;
    for (const char *at = rest; *at; at += length) {
        gunichar character = rust_escape(at, &length);
        if (character) {
            g_string_append_unichar(text, character);
        } else {
            length = g_str_has_prefix(at, "..") ? 2 : 1;
            g_string_append_len(text, length == 2 ? "::" : at, (gssize)length);
        }
    }
}

/* Older Rust symbols are also valid C++ ones, so Rust comes first. */
static void *demangle_into(void *context)
{
    Output *output = context;
    if (setjmp(output->too_long) != 0) {
        g_string_append(output->text, "...");
        output->understood = true;
        return NULL;
    }
    output->understood = rust_demangle_callback(output->rust_symbol, OPTIONS, append, output);
    if (output->understood) {
        finish_rust_escapes(output->text);
        return NULL;
    }
    g_string_truncate(output->text, 0);
    output->understood =
        cplus_demangle_v3_callback(output->symbol, output->cpp_options, append, output);
    return NULL;
}

/* The demangler's largest array has an item for each pair of a template and a reference. */
static void demangle_on_large_stack(Output *output, size_t length)
{
    pthread_attr_t attributes;
    pthread_t thread;
    output->cpp_options |= DMGL_NO_RECURSE_LIMIT;
    pthread_attr_init(&attributes);
    if (pthread_attr_setstacksize(&attributes, LEAST_STACK_BYTES + 4 * length * length) == 0 &&
        pthread_create(&thread, &attributes, demangle_into, output) == 0)
        pthread_join(thread, NULL);
    pthread_attr_destroy(&attributes);
}

/* Of the module in gfortran's __module_MOD_name, or 0. A submodule is "module.part". */
static size_t fortran_module_length(const char *symbol)
{
    if (!g_str_has_prefix(symbol, FORTRAN_PREFIX))
        return 0;
    const char *module = symbol + strlen(FORTRAN_PREFIX);
    size_t length = strspn(module, "abcdefghijklmnopqrstuvwxyz0123456789_.");
    return g_ascii_islower(*module) && g_str_has_prefix(module + length - 1, FORTRAN_SEPARATOR)
               ? length - 1
               : 0;
}

bool is_mangled(const char *symbol)
{
    return g_str_has_prefix(symbol, "_Z") || g_str_has_prefix(symbol, "_R") ||
           fortran_module_length(symbol) > 0;
}

char *demangle(const char *symbol)
{
    if (!is_mangled(symbol))
        return g_strndup(symbol, strnlen(symbol, MAX_NAME_BYTES));
    size_t module_length = fortran_module_length(symbol);
    if (module_length > 0) {
        const char *module = symbol + strlen(FORTRAN_PREFIX);
        return g_strdup_printf("%.*s::%.*s", (int)MIN(module_length, MAX_NAME_BYTES), module,
                               MAX_NAME_BYTES, module + module_length + strlen(FORTRAN_SEPARATOR));
    }
    /* Before 2022, libiberty took no Rust symbol with the suffix that LLVM adds to local ones. */
    const char *suffix = strstr(symbol, ".llvm.");
    g_autofree char *bare = suffix ? g_strndup(symbol, (gsize)(suffix - symbol)) : NULL;
    Output output = {.symbol = symbol,
                     .rust_symbol = bare ? bare : symbol,
                     .cpp_options = OPTIONS,
                     .text = g_string_new(NULL)};
    size_t length = strlen(symbol);
    demangle_into(&output);
    if (!output.understood && length > USUAL_SYMBOL_BYTES && length <= MAX_SYMBOL_BYTES)
        demangle_on_large_stack(&output, length);
    if (!output.understood)
        g_string_assign(output.text, symbol);
    return g_string_free(output.text, FALSE);
}
