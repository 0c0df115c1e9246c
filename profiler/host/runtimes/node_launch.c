#include "profiler/host/runtimes/node_launch.h"

#include "profiler/host/process/process.h"
#include "profiler/host/runtimes/runtime.h"
#include "symbolize/elf/symbol_table.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

/* node::Start(), which the program has, or takes from libnode. */
#define NODE_SYMBOL "_ZN4node5StartEiPPc"
#define MAX_FIRST_LINE_BYTES 256
/* Each worker opens both files anew, perhaps after setuid(). */
#define FOLDER_MODE 0755
#define SCRIPT_MODE 0644
#define LOG_MODE 0622

/*
 * Runs before the user's script. Programs pass process.execArgv on to workers, which refuse V8's
 * flags, and to children, which would outlive our files. It loads no module: a larger heap at
 * the start can change when the collector runs, and cost 20% in one program.
 */
static const char preload[] =
    "const last = process.execArgv.indexOf(`--require=${module.filename}`);\n"
    "process.execArgv.splice(0, last + 1);\n"
    "delete require.cache[module.filename];\n";

/* With these, the user has chosen V8's logging, node may not load our script, or it runs others. */
static const char *const clashing_options[] = {
    "perf", "prof", "log", "permission", "policy", "snapshot", "--test", "--watch", "--run",
};

struct NodeFiles {
    char *folder, *script, *log;
    char *map; /* NULL until we have made it */
    pid_t pid;
};

/* Many a program is called node. */
static bool is_node(const char *program)
{
    g_autofree char *path =
        runtime_of_path(program) == RUNTIME_NODE ? g_find_program_in_path(program) : NULL;
    AUTO_CLOSE int fd = path ? open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK) : -1;
    g_autoptr(ElfFile) file = fd < 0 ? NULL : elf_file_open(fd, path, NULL);
    GElf_Sym symbol;
    return file && symbol_find_dynamic(file, NODE_SYMBOL, &symbol);
}

/* What follows #! and env in the first line, or NULL. */
static char *interpreter_of(const char *script)
{
    char line[MAX_FIRST_LINE_BYTES] = "";
    AUTO_CLOSE int fd = g_file_test(script, G_FILE_TEST_IS_REGULAR)
                            ? open(script, O_RDONLY | O_CLOEXEC | O_NONBLOCK)
                            : -1;
    if (fd < 0 || read(fd, line, sizeof line - 1) < 0 || !g_str_has_prefix(line, "#!"))
        return NULL;
    line[strcspn(line, "\n")] = '\0';
    const char *program = line + strlen("#!") + strspn(line + strlen("#!"), " ");
    if (g_str_has_prefix(program, "/usr/bin/env "))
        return g_strdup(program + strlen("/usr/bin/env "));
    return *program == '/' ? g_strdup(program) : NULL;
}

static bool clashes(const char *options)
{
    for (size_t i = 0; options && i < G_N_ELEMENTS(clashing_options); i++)
        if (strstr(options, clashing_options[i]))
            return true;
    return false;
}

/* Node's options end at the script, but a word that follows an option may be its value. */
static bool has_clashing_option(char *const *words)
{
    for (bool after_option = false; *words && (after_option || **words == '-'); words++) {
        g_autofree char *name = g_strndup(*words, strcspn(*words, "="));
        if (*name == '-' && clashes(name))
            return true;
        after_option = *name == '-' && !strchr(*words, '=');
    }
    return false;
}

/* The command with node as its first word, or NULL if it does not start one that suits us. */
static GPtrArray *node_command(char *const *command)
{
    g_autofree char *path = g_find_program_in_path(command[0]);
    g_autofree char *interpreter = path ? interpreter_of(path) : NULL;
    if (!is_node(interpreter ? interpreter : command[0]) || clashes(g_getenv("NODE_OPTIONS")) ||
        (!interpreter && has_clashing_option(command + 1)))
        return NULL;
    GPtrArray *words = g_ptr_array_new_with_free_func(g_free);
    if (interpreter)
        g_ptr_array_add(words, g_strdup(interpreter));
    g_ptr_array_add(words, g_strdup(interpreter ? path : command[0]));
    for (char *const *word = command + 1; *word; word++)
        g_ptr_array_add(words, g_strdup(*word));
    g_ptr_array_add(words, NULL);
    return words;
}

void node_files_free(NodeFiles *files)
{
    if (!files)
        return;
    if (files->map)
        unlink(files->map);
    /* One that has outlasted SIGTERM needs these for its next worker. */
    if (!files->pid || !process_thread_lives(files->pid)) {
        unlink(files->log);
        unlink(files->script);
        rmdir(files->folder);
    }
    g_free(files->map);
    g_free(files->log);
    g_free(files->script);
    g_free(files->folder);
    g_free(files);
}
G_DEFINE_AUTOPTR_CLEANUP_FUNC(NodeFiles, node_files_free)

static bool write_file(const char *path, const char *text, mode_t mode)
{
    return g_file_set_contents_full(path, text, -1, G_FILE_SET_CONTENTS_NONE, (int)mode, NULL) &&
           chmod(path, mode) == 0; /* whatever the umask */
}

/* In /tmp, where V8 has to write the map anyway. */
static NodeFiles *make_files(void)
{
    char folder[] = "/tmp/ipcprof-node-XXXXXX";
    if (!g_mkdtemp(folder))
        return NULL;
    g_autoptr(NodeFiles) files = g_new0(NodeFiles, 1);
    files->folder = g_strdup(folder);
    files->script = g_build_filename(folder, "preload.cjs", NULL);
    files->log = g_build_filename(folder, "v8.log", NULL);
    bool made = write_file(files->script, preload, SCRIPT_MODE) &&
                write_file(files->log, "", LOG_MODE) && chmod(folder, FOLDER_MODE) == 0;
    return made ? g_steal_pointer(&files) : NULL;
}

/* V8 aborts if it cannot write the map, as when another user has left one with that name. */
static bool claim_map(NodeFiles *files, pid_t pid)
{
    g_autofree char *path = g_strdup_printf("/tmp/perf-%d.map", pid);
    AUTO_CLOSE int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR | S_IWUSR);
    if (fd < 0)
        return false;
    files->map = g_steal_pointer(&path);
    files->pid = pid;
    return true;
}

/* V8 keeps a log whenever it writes a map. Unless that is a regular file, it goes to stdout. */
static void add_flags(GPtrArray *words, const NodeFiles *files)
{
    char *flags[] = {
        g_strdup("--perf-basic-prof"), g_strdup("--no-logfile-per-isolate"),
        g_strconcat("--logfile=", files->log, NULL),
        g_strconcat("--require=", files->script, NULL), /* the last, as the script expects */
    };
    for (size_t i = 0; i < G_N_ELEMENTS(flags); i++)
        g_ptr_array_insert(words, (gint)i + 1, flags[i]);
}

Target *node_launch(char *const *command, const int streams[3], NodeFiles **files, GError **error)
{
    g_autoptr(GPtrArray) words = node_command(command);
    g_autoptr(NodeFiles) made = words ? make_files() : NULL;
    if (!made)
        return target_launch(command, streams, error);
    add_flags(words, made);
    Target *target = target_launch((char **)words->pdata, streams, error);
    if (!target)
        return NULL;
    if (!claim_map(made, g_array_index(target->pids, pid_t, 0))) {
        target_free(target); /* it has run nothing yet */
        return target_launch(command, streams, error);
    }
    g_free(target->command);
    target->command = g_strjoinv(" ", (char **)command);
    *files = g_steal_pointer(&made);
    return target;
}
