#include "symbolize/data/type_names.h"

#include <inttypes.h>
#include <string.h>

/* Pointers and arrays nest this deep at most in a name. */
#define MAX_DERIVATIONS 16

static const char *const default_arguments[] = {
    ", std::allocator<", ", std::char_traits<",    ", std::less<",           ", std::hash<",
    ", std::equal_to<",  ", std::default_delete<", ", alloc::alloc::Global",
};

static const char *const replacements[][2] = {
    {"std::__cxx11::", "std::"},
    {" >", ">"},
    {"std::basic_string<char>", "std::string"},
    {"std::__detail::_List_node_base", "std::list link"},
    {"std::_Fwd_list_node_base", "std::forward_list link"},
    {"std::_Rb_tree_node_base", "std::map or set link"},
    {"std::__detail::_Hash_node_base", "std::unordered_map or set link"},
    {"alloc::vec::", ""},
    {"alloc::boxed::", ""},
    {"alloc::string::", ""},
    {"core::option::", ""},
};

/* The length of the template argument that starts at `text`. */
static size_t argument_length(const char *text)
{
    size_t length = 0;
    for (int depth = 0; text[length]; length++) {
        char c = text[length];
        if (depth == 0 && (c == ',' || c == '>'))
            break;
        depth += (c == '<' || c == '(') - (c == '>' || c == ')');
    }
    return length;
}

char *type_name_tidy(const char *name)
{
    GString *text = g_string_new(name);
    for (size_t i = 0; i < G_N_ELEMENTS(default_arguments); i++)
        for (const char *at = text->str; (at = strstr(at, default_arguments[i]));)
            g_string_erase(text, at - text->str, (gssize)(1 + argument_length(at + 1)));
    for (size_t i = 0; i < G_N_ELEMENTS(replacements); i++)
        g_string_replace(text, replacements[i][0], replacements[i][1], 0);
    return g_string_free(text, FALSE);
}

uint64_t subrange_length(Dwarf_Die *subrange, Language language)
{
    uint64_t upper = entry_number(subrange, DW_AT_upper_bound, UINT64_MAX);
    uint64_t lower = dwarf_hasattr(subrange, DW_AT_lower_bound)
                         ? entry_number(subrange, DW_AT_lower_bound, UINT64_MAX)
                         : language == LANGUAGE_FORTRAN;
    bool bounded = upper != UINT64_MAX && lower <= upper;
    return entry_number(subrange, DW_AT_count, bounded ? upper - lower + 1 : 0);
}

typedef struct {
    EntryIndex *index;
    Language language;
    GString *text;
} Spelling;

static void append_named(Spelling *spelling, Dwarf_Die *type, const char *name)
{
    int tag = dwarf_tag(type);
    const char *keyword = tag == DW_TAG_union_type         ? "union "
                          : tag == DW_TAG_enumeration_type ? "enum "
                                                           : "struct ";
    const char *own = entry_string(type, DW_AT_name);
    bool is_tag = own && tag != DW_TAG_typedef && tag != DW_TAG_base_type;
    if (!name || (is_tag && spelling->language == LANGUAGE_C))
        g_string_append(spelling->text, keyword);
    else if (is_tag && spelling->language != LANGUAGE_FORTRAN)
        g_string_append(spelling->text, entry_scope(spelling->index, type));
    g_string_append(spelling->text, name ? name : "{...}");
}

static void append_dimensions(Spelling *spelling, Dwarf_Die *array)
{
    FOR_EACH_CHILD (child, array) {
        uint64_t length = subrange_length(&child, spelling->language);
        if (length)
            g_string_append_printf(spelling->text, "[%" PRIu64 "]", length);
        else
            g_string_append(spelling->text, "[]");
    }
}

/* The first typedef on the way to the type itself that a user may have written, or NULL. */
static const char *alias_of(Spelling *spelling, Dwarf_Die type)
{
    for (int i = 0; i < ENTRY_MAX_DEPTH; i++) {
        Dwarf_Die peeled = type;
        if (!entry_peel(&peeled) || peeled.addr == type.addr)
            break;
        if (dwarf_tag(&type) == DW_TAG_typedef &&
            (spelling->language == LANGUAGE_C || !*entry_scope(spelling->index, &type)))
            return entry_string(&type, DW_AT_name);
        entry_reference(&type, DW_AT_type, &type);
    }
    return NULL;
}

/* A structure goes by its own name, so that all of its typedefs come to one type. */
static void append_type(Spelling *spelling, Dwarf_Die *type, unsigned depth)
{
    Dwarf_Die bare, inner;
    if (!type || depth > MAX_DERIVATIONS || (bare = *type, !entry_peel(&bare))) {
        g_string_append(spelling->text, "void");
        return;
    }
    int tag = dwarf_tag(&bare);
    const char *name = entry_string(&bare, DW_AT_name);
    bool points = tag == DW_TAG_pointer_type || tag == DW_TAG_reference_type ||
                  tag == DW_TAG_rvalue_reference_type;
    if (tag == DW_TAG_array_type || (points && !name)) {
        append_type(spelling, entry_reference(&bare, DW_AT_type, &inner) ? &inner : NULL,
                    depth + 1);
        if (!points)
            append_dimensions(spelling, &bare);
        else if (!g_str_has_suffix(spelling->text->str, "*"))
            g_string_append_c(spelling->text, ' ');
        if (points)
            g_string_append_c(spelling->text, tag == DW_TAG_pointer_type ? '*' : '&');
    } else if (tag == DW_TAG_subroutine_type || tag == DW_TAG_string_type) {
        g_string_append(spelling->text, tag == DW_TAG_string_type ? "character" : "function");
    } else if (points || tag == DW_TAG_base_type) {
        g_string_append(spelling->text, alias_of(spelling, *type) ?: name ?: "?");
    } else {
        append_named(spelling, &bare, name ?: alias_of(spelling, *type));
    }
}

char *type_spell(EntryIndex *index, Dwarf_Die *type, Language language)
{
    g_autoptr(GString) text = g_string_new(NULL);
    append_type(&(Spelling){index, language, text}, type, 0);
    return type_name_tidy(text->str);
}
