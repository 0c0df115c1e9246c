#include "profiler/host/runtimes/runtime.h"

#include "profiler/host/process/live_modules.h"
#include "profiler/host/process/maps.h"
#include "profiler/host/system_files.h"
#include "symbolize/jit/jit_module.h"

#include <fnmatch.h>

#define NODE_FLAG "--perf-basic-prof"
#define PLAIN_IN_SHELL G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "%+,-./:=@_"
/* A longer one holds a script, and would drown the warning. */
#define MAX_COMMAND_BYTES 400

static const struct {
    const char *pattern;
    Runtime runtime;
} runtime_files[] = {
    {"libjvm.so", RUNTIME_JVM},
    {"node", RUNTIME_NODE},
    {"nodejs", RUNTIME_NODE},
    {"libnode.so*", RUNTIME_NODE},
    {"python3.1[2-9]*", RUNTIME_PYTHON},
    {"python3.[2-9][0-9]*", RUNTIME_PYTHON},
    {"libpython3.1[2-9]*", RUNTIME_PYTHON},
    {"libpython3.[2-9][0-9]*", RUNTIME_PYTHON},
};

static const char *last_part(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

Runtime runtime_of_path(const char *path)
{
    for (size_t i = 0; i < G_N_ELEMENTS(runtime_files); i++)
        if (fnmatch(runtime_files[i].pattern, last_part(path), 0) == 0)
            return runtime_files[i].runtime;
    return RUNTIME_NONE;
}

/* The start of the file of a runtime that generates code, or NULL. `maps` may be NULL. */
static const MapsEntry *find_generator(const GArray *maps)
{
    for (guint i = 0; maps && i < maps->len; i++) {
        const MapsEntry *entry = &g_array_index(maps, MapsEntry, i);
        Runtime runtime = entry->offset == 0 ? runtime_of_path(entry->path) : RUNTIME_NONE;
        if (runtime == RUNTIME_JVM || runtime == RUNTIME_NODE)
            return entry;
    }
    return NULL;
}

bool runtime_is_jvm(pid_t pid)
{
    g_autoptr(GArray) maps = maps_read(pid, NULL);
    const MapsEntry *generator = find_generator(maps);
    return generator && runtime_of_path(generator->path) == RUNTIME_JVM;
}

static void append_word(GString *command, const char *word)
{
    g_autofree char *quoted = g_shell_quote(word);
    g_string_append(command, *word && !word[strspn(word, PLAIN_IN_SHELL)] ? word : quoted);
}

/*
 * The process's command for a shell, with `flags` after the program. NULL unless the program's name
 * starts with `stem`: a process may overwrite its command with a title, or embed the runtime.
 */
static char *command_with(pid_t pid, const char *stem, const char *flags)
{
    g_autofree char *path = system_path("proc/%d/cmdline", pid), *words = NULL;
    gsize size = 0;
    if (!g_file_get_contents(path, &words, &size, NULL) || size > MAX_COMMAND_BYTES ||
        !g_str_has_prefix(last_part(words), stem) || strpbrk(words, " :") ||
        strlen(words) >= size || memchr(words, '\n', size))
        return NULL;
    GString *command = g_string_new(NULL);
    append_word(command, words);
    g_string_append_printf(command, " %s", flags);
    for (const char *word = words; (word += strlen(word) + 1) < words + size;)
        append_word(g_string_append_c(command, ' '), word);
    return g_string_free(command, FALSE);
}

char *runtime_python_advice(pid_t pid)
{
    g_autofree char *command = command_with(pid, "python", "-X perf");
    return g_strconcat("stacks can show Python's own functions, which slows its calls: start it ",
                       command ? "as: " : "with PYTHONPERFSUPPORT=1", command, NULL);
}

static char *node_advice(pid_t pid)
{
    g_autofree char *command = command_with(pid, "node", NODE_FLAG);
    return g_strconcat("start it with NODE_OPTIONS=" NODE_FLAG, command ? ", or as: " : NULL,
                       command, NULL);
}

static char *jvm_advice(pid_t pid)
{
    return g_strdup_printf("the JVM's memory cannot be read, so press J on the screen, or run: "
                           "jcmd %d Compiler.perfmap",
                           pid);
}

static JvmCode *open_jvm(pid_t pid, const MapsEntry *first)
{
    MappedFile mapped = {
        .path = first->path, .start = first->start, .end = first->end, .inode = first->inode};
    g_autoptr(Module) library = live_open_mapped(pid, mapped, NULL);
    uint64_t linked_at;
    return library && module_address_of(library, 0, &linked_at)
               ? jvm_code_open(pid, library, first->start - linked_at)
               : NULL;
}

Module *runtime_open_jit(pid_t pid)
{
    Module *module = live_open_jit(pid);
    g_autoptr(GArray) maps = maps_read(pid, NULL);
    const MapsEntry *generator = find_generator(maps);
    if (!generator)
        return module;
    bool is_jvm = runtime_of_path(generator->path) == RUNTIME_JVM;
    if (is_jvm)
        module_add_jvm(module, open_jvm(pid, generator));
    g_autofree char *advice = is_jvm ? jvm_advice(pid) : node_advice(pid);
    module_set_jit_advice(module, advice);
    return module;
}
