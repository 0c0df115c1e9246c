#include "symbolize/jvm/java_name.h"

#include <glib.h>
#include <stdbool.h>
#include <string.h>

static void append_class(GString *text, const char *name, size_t length)
{
    for (size_t i = 0; i < length; i++) {
        /* A hidden class, such as a lambda's, ends with its address. */
        bool starts_address = g_str_has_prefix(name + i, "+0x");
        g_string_append_c(text, name[i] == '/' ? '.' : starts_address ? '/' : name[i]);
    }
}

/* Takes one type off the front of a signature (section 4.3 of the JVM's specification). */
static bool take_type(const char **signature, GString *text)
{
    static const char letters[] = "BCDFIJSZV";
    static const char *const primitives[] = {"byte", "char",  "double",  "float", "int",
                                             "long", "short", "boolean", "void"};
    size_t dimensions = strspn(*signature, "[");
    const char *type = *signature + dimensions;
    const char *letter = *type ? strchr(letters, *type) : NULL;
    const char *last = letter ? type : *type == 'L' ? strchr(type, ';') : NULL;
    if (!last)
        return false;
    if (letter)
        g_string_append(text, primitives[letter - letters]);
    else
        append_class(text, type + 1, (size_t)(last - type) - 1);
    while (dimensions-- > 0)
        g_string_append(text, "[]");
    *signature = last + 1;
    return true;
}

char *java_method_name(const char *holder, const char *method, const char *signature)
{
    g_autoptr(GString) parameters = g_string_new(NULL);
    if (*signature++ != '(')
        return NULL;
    while (*signature != ')') {
        g_string_append(parameters, parameters->len ? ", " : "");
        if (!take_type(&signature, parameters))
            return NULL;
    }
    signature++;
    g_autoptr(GString) name = g_string_new(NULL);
    if (!take_type(&signature, name) || *signature)
        return NULL;
    g_string_append_c(name, ' ');
    append_class(name, holder, strlen(holder));
    return g_strdup_printf("%s.%s(%s)", name->str, method, parameters->str);
}
