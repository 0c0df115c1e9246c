#include "symbolize/data/library.h"

#include <glib.h>
#include <string.h>

static const NodeKind list = {"std::list link", "std::list", NULL, {"next", "prev"}};
static const NodeKind forward_list = {
    "std::forward_list link", "std::forward_list", NULL, {"next"}};
static const NodeKind tree = {
    "std::map or set link", "std::set", "std::map", {"color", "parent", "left", "right"}};
static const NodeKind hash = {
    "std::unordered_map or set link", "std::unordered_set", "std::unordered_map", {"next"}};

static const LibraryTemplate templates[] = {
    {"std::_List_node<", ROLE_NODE, 0, &list},
    {"std::_List_iterator<", ROLE_LINKS, 0, &list},
    {"std::_List_const_iterator<", ROLE_LINKS, 0, &list},
    {"std::__cxx11::_List_base<", ROLE_LINKS, 0, &list},
    {"std::_Fwd_list_node<", ROLE_NODE, 0, &forward_list},
    {"std::_Fwd_list_iterator<", ROLE_LINKS, 0, &forward_list},
    {"std::_Fwd_list_const_iterator<", ROLE_LINKS, 0, &forward_list},
    {"std::_Fwd_list_base<", ROLE_LINKS, 0, &forward_list},
    {"std::_Rb_tree_node<", ROLE_NODE, 0, &tree},
    {"std::_Rb_tree_iterator<", ROLE_LINKS, 0, &tree},
    {"std::_Rb_tree_const_iterator<", ROLE_LINKS, 0, &tree},
    {"std::_Rb_tree<", ROLE_LINKS, 1, &tree},
    {"std::__detail::_Hash_node<", ROLE_NODE, 0, &hash},
    {"std::_Hashtable<", ROLE_LINKS, 1, &hash},
    {"__gnu_cxx::__aligned_membuf<", ROLE_STORAGE, 0, NULL},
    {"__gnu_cxx::__aligned_buffer<", ROLE_STORAGE, 0, NULL},
    {"alloc::vec::Vec<", ROLE_ELEMENTS, 0, NULL},
    {"alloc::raw_vec::RawVec<", ROLE_ELEMENTS, 0, NULL},
};

static const LibraryMember members[] = {
    {"_M_start", "begin", true},
    {"_M_finish", "end", true},
    {"_M_end_of_storage", "capacity", true},
    {"_M_current", "position", true},
    {"_M_p", "data", true},
    {"_M_string_length", "size", false},
    {"_M_local_buf", "text", false},
    {"_M_allocated_capacity", "capacity", false},
    {"_M_node_count", "size", false},
    {"_M_element_count", "size", false},
    {"_M_buckets", "buckets", true},
    {"_M_nxt", "next", false},
    {"_M_head_impl", "", false},
    {"_M_elems", "", false},
    {"_M_i", "", false},
    {"_M_mutex", "", false},
    {"_M_rwlock", "", false},
    {"_M_cond", "", false},
    {"data_ptr", "data", true},
};

static bool starts_with_any(const char *text, const char *const *prefixes)
{
    while (*prefixes && !g_str_has_prefix(text, *prefixes))
        prefixes++;
    return *prefixes != NULL;
}

bool library_owns_type(const char *name)
{
    /* The last three are Rust's slices and strings. */
    static const char *const scopes[] = {
        "std::", "__gnu_cxx::", "core::", "alloc::", "hashbrown::", "&", "*", NULL};
    return starts_with_any(name, scopes);
}

bool library_hides_type(const char *name)
{
    return g_str_equal(name, "sem_t") ||
           (g_str_has_prefix(name, "pthread_") && g_str_has_suffix(name, "_t"));
}

const LibraryTemplate *library_template(const char *name)
{
    for (size_t i = 0; i < G_N_ELEMENTS(templates); i++)
        if (g_str_has_prefix(name, templates[i].prefix))
            return &templates[i];
    return NULL;
}

bool library_caches_hash(const char *name)
{
    if (g_str_has_prefix(name, "std::_Hashtable<")) {
        const char *traits = g_strrstr(name, "_Hashtable_traits<");
        return traits && g_str_has_prefix(traits, "_Hashtable_traits<true");
    }
    return g_str_has_prefix(name, "std::__detail::_Hash_node<") && g_str_has_suffix(name, "true>");
}

const LibraryMember *library_member(const char *name)
{
    for (size_t i = 0; i < G_N_ELEMENTS(members); i++)
        if (g_str_equal(name, members[i].name))
            return &members[i];
    return NULL;
}

/* By the first crate that the name mentions, in either of Rust's manglings. */
bool library_owns_function(const char *linkage_name)
{
    static const char *const crates[] = {"4core",   "5alloc", "3std",        "9hashbrown", "core..",
                                         "alloc..", "std..",  "hashbrown..", NULL};
    if (g_str_has_prefix(linkage_name, "_R")) {
        const char *crate = strstr(linkage_name, "Cs");
        crate = crate ? strchr(crate, '_') : NULL;
        return crate && starts_with_any(crate + 1, crates);
    }
    if (!g_str_has_prefix(linkage_name, "_ZN"))
        return false;
    const char *path = linkage_name + strlen("_ZN"), *trait = strstr(path, "$u20$as$u20$");
    const char *self = path + strspn(path, "0123456789");
    if (!g_str_has_prefix(self, "_$LT$"))
        return starts_with_any(path, crates);
    /* A user's type has a path; the library's own and the built-in ones implement its traits. */
    self += strlen("_$LT$");
    const char *dots = strstr(self, "..");
    return starts_with_any(self, crates) ||
           (trait && dots > trait && starts_with_any(trait + strlen("$u20$as$u20$"), crates));
}

char *library_container_name(const NodeKind *kind, const char *value, bool *keyed)
{
    static const char pair[] = "std::pair<";
    *keyed = false;
    if (!kind->map || !g_str_has_prefix(value, pair))
        return g_strdup_printf("%s<%s>", kind->sequence, value);
    g_autoptr(GString) arguments = g_string_new(value + strlen(pair));
    size_t end = 0;
    for (int depth = 0; end < arguments->len && (depth > 0 || arguments->str[end] != ','); end++)
        depth += (arguments->str[end] == '<') - (arguments->str[end] == '>');
    g_autofree char *key = g_strndup(arguments->str, end);
    const char *rest = arguments->str + end;
    *keyed = true;
    if (g_str_has_suffix(key, " const") || g_str_has_suffix(key, "*const"))
        key[end - strlen("const")] = '\0';
    else if (g_str_has_prefix(key, "const ") && !g_str_has_suffix(key, "*"))
        memset(key, ' ', strlen("const"));
    else
        *keyed = false;
    return *keyed ? g_strdup_printf("%s<%s%s", kind->map, g_strstrip(key), rest)
                  : g_strdup_printf("%s<%s>", kind->sequence, value);
}
