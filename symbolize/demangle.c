#include "symbolize/demangle.h"

#include <glib.h>
#include <libiberty/demangle.h>
#include <setjmp.h>

/* Back references let a short symbol stand for gigabytes of text. */
#define MAX_NAME_BYTES 16384
#define OPTIONS (DMGL_PARAMS | DMGL_ANSI | DMGL_RET_DROP)

typedef struct {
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

/* Older Rust symbols are also valid C++ ones, so Rust comes first. */
static bool demangle_into(Output *output, const char *symbol)
{
    if (setjmp(output->too_long) != 0) {
        g_string_append(output->text, "...");
        return true;
    }
    if (rust_demangle_callback(symbol, OPTIONS, append, output))
        return true;
    g_string_truncate(output->text, 0);
    return cplus_demangle_v3_callback(symbol, OPTIONS, append, output);
}

bool is_mangled(const char *symbol)
{
    return g_str_has_prefix(symbol, "_Z") || g_str_has_prefix(symbol, "_R");
}

char *demangle(const char *symbol)
{
    if (!is_mangled(symbol))
        return g_strndup(symbol, strnlen(symbol, MAX_NAME_BYTES));
    Output output = {.text = g_string_new(NULL)};
    if (!demangle_into(&output, symbol))
        g_string_assign(output.text, symbol);
    return g_string_free(output.text, FALSE);
}
