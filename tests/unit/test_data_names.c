/*
 * Functions whose accesses are known by construction get just the names that their comments list.
 * After "function =" all must be found. After "function ~" only those with a "!" must, since the
 * others depend on the compiler. A name that is not listed is always a failure.
 */
#include "symbolize/data/type_names.h"
#include "symbolize/module/module_data.h"
#include "tests/unit/binaries.h"

static const struct {
    const char *compiler, *flags, *source;
} builds[] = {
    {"gcc", "-O2", "data.c"},
    {"gcc", "-O3 -fno-PIE -no-pie -gdwarf-4", "data.c"},
    {"gcc", "-O2 -gsplit-dwarf", "data.c"},
    {"gcc", "-O2 -gz", "data.c"},
    {"clang", "-O2", "data.c"},
    {"clang", "-O3 -fno-PIE -no-pie", "data.c"},
    {"g++", "-O2 $SOURCES/data_second.cpp", "data.cpp"},
    {"g++", "-O3 $SOURCES/data_second.cpp", "data.cpp"},
    {"clang++", "-O2 $SOURCES/data_second.cpp", "data.cpp"},
    {"rustc", "-O --edition 2021 --crate-type cdylib", "data.rs"},
    {"gfortran", "-O2", "data.f90"},
    {"gfortran", "-O3", "data.f90"},
};

static GArray *accesses_of(Module *module, const char *function)
{
    Symbol symbol = symbol_by_binutils("program", function);
    g_autoptr(GBytes) code = module_read_code(module, symbol.offset, symbol.size);
    g_autoptr(Flow) flow =
        flow_new(module_arch(module), g_bytes_get_data(code, NULL), symbol.size, symbol.address);
    return module_name_data(module, symbol.offset, code, flow);
}

static GHashTable *names_in(Module *module, const char *function)
{
    GHashTable *names = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_autoptr(GArray) accesses = accesses_of(module, function);
    for (guint i = 0; i < accesses->len; i++) {
        const DataAccess *access = &g_array_index(accesses, DataAccess, i);
        const DataType *type = access->type;
        const char *part = type && type->field_count
                               ? type->fields[data_type_field_at(type, access->within)].name
                               : access->variable;
        if (access->precision == PRECISION_TYPE)
            part = "some field";
        if (type || part)
            g_hash_table_add(names, g_strdup_printf("%s: %s", type ? type->name : "?", part));
    }
    return names;
}

static void check_function(Module *module, const GMatchInfo *comment, GString *faults)
{
    g_autofree char *function = g_match_info_fetch(comment, 1);
    g_autofree char *sign = g_match_info_fetch(comment, 2);
    g_autofree char *list = g_match_info_fetch(comment, 3);
    g_auto(GStrv) listed = g_regex_split_simple(";\\s+(?:(?://|!) +)?", g_strstrip(list), 0, 0);
    g_autoptr(GHashTable) found = names_in(module, function);
    for (size_t i = 0; listed[i]; i++) {
        const char *name = listed[i];
        if (!g_hash_table_remove(found, name + (*name == '!')) && (*sign == '=' || *name == '!'))
            g_string_append_printf(faults, "\n%s lacks %s", function, name);
    }
    g_autoptr(GList) others = g_hash_table_get_keys(found);
    for (const GList *other = others; other; other = other->next)
        g_string_append_printf(faults, "\n%s has %s", function, (const char *)other->data);
}

START_TEST(accesses_have_the_names_of_the_source)
{
    g_autofree char *probe = g_strdup_printf("%s --version", builds[_i].compiler);
    if (skipped_unless(probe))
        return;
    shell("%s -g %s $SOURCES/%s -o program", builds[_i].compiler, builds[_i].flags,
          builds[_i].source);
    g_autofree char *source = shell_output("cat $SOURCES/%s", builds[_i].source);
    g_autoptr(Module) module = open_built("program");
    g_autoptr(GRegex) pattern =
        g_regex_new("(?:/\\*|//|!) (\\w+) ([=~])((?:[^*\\n]|(?<=;)\\n)*)", 0, 0, NULL);
    g_autoptr(GMatchInfo) comment = NULL;
    g_autoptr(GString) faults = g_string_new(NULL);
    ck_assert(g_regex_match(pattern, source, 0, &comment));
    for (; g_match_info_matches(comment); g_match_info_next(comment, NULL))
        check_function(module, comment, faults);
    ck_assert_msg(faults->len == 0, "%s %s:%.1800s", builds[_i].compiler, builds[_i].flags,
                  faults->str);
}
END_TEST

static const DataAccess *first_access_to(const GArray *accesses, const char *type)
{
    for (guint i = 0; i < accesses->len; i++) {
        const DataAccess *access = &g_array_index(accesses, DataAccess, i);
        if (access->type && g_str_equal(access->type->name, type))
            return access;
    }
    ck_abort_msg("no access to %s", type);
}

START_TEST(layouts_are_those_that_gdb_gives)
{
    if (skipped_unless("command -v gdb"))
        return;
    shell("gcc -O2 -g $SOURCES/data.c -o program");
    g_autoptr(Module) module = open_built("program");
    g_autoptr(GArray) accesses = accesses_of(module, "nested");
    const DataAccess *access = first_access_to(accesses, "struct particle");
    ck_assert_str_eq(access->variable, "world->bodies");
    ck_assert_uint_eq(access->type->field_count, 9);
    g_autoptr(GString) commands = g_string_new("-ex 'output sizeof(struct particle)'");
    g_autoptr(GString) ours = g_string_new(NULL);
    g_string_printf(ours, "%zu", access->type->size);
    for (const DataField *field = access->type->fields; field < access->type->fields + 9; field++) {
        g_string_append_printf(commands,
                               " -ex 'printf \" %%d+%%d\", (char *)&pool[0].%s - (char *)pool, "
                               "sizeof pool[0].%s'",
                               field->name, field->name);
        g_string_append_printf(ours, " %zu+%zu", field->offset, field->size);
    }
    g_autofree char *theirs = shell_output("gdb -nx -batch %s program", commands->str);
    ck_assert_str_eq(ours->str, theirs);
}
END_TEST

START_TEST(library_types_are_spelled_as_users_do)
{
    g_autofree char *name = type_name_tidy(
        "std::map<std::__cxx11::basic_string<char, std::char_traits<char>, std::allocator<char> >, "
        "int, std::less<int>, std::allocator<std::pair<const int, int> > >");
    ck_assert_str_eq(name, "std::map<std::string, int>");
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_checked_fixture(tests, scratch_folder_enter, scratch_folder_leave);
    tcase_add_loop_test(tests, accesses_have_the_names_of_the_source, 0, G_N_ELEMENTS(builds));
    tcase_add_test(tests, layouts_are_those_that_gdb_gives);
    tcase_add_test(tests, library_types_are_spelled_as_users_do);
}
