#include "profiler/ingest/code_files.h"

#include "base/error.h"
#include "profiler/host/process/live_modules.h"
#include "profiler/host/process/maps.h"
#include "profiler/host/runtimes/runtime.h"
#include "symbolize/jit/jit_dump.h"
#include "symbolize/jit/jit_module.h"
#include "symbolize/kallsyms.h"
#include "symbolize/module_open.h"

#include <inttypes.h>
#include <string.h>

#define VDSO_PATH "[vdso]"
#define UNKNOWN_PATH "[unknown]"
#define MEMFD_PREFIX "/memfd:"

/* How many more files are kept, beyond those in use, in case they are mapped again. */
#define SPARE_FILES 256

/* A recording from another machine lacks every module, and a few examples say as much. */
#define MAX_WARNINGS 5

/* By then a Python that marks its functions has long mapped memory for the marks. */
#define PYTHON_ADVICE_SAMPLES 200

struct CodeFile {
    ImageKind kind;
    char *path;
    char *build_id;     /* or NULL */
    pid_t pid;          /* of JIT code */
    char *dump;         /* the path of its jitdump file, or NULL */
    bool seen_starting; /* that process was */
    Module *module;     /* until the image takes it */
    char *problem;      /* why there is no module, until the user has been told */
    Image *image;
    char *kallsyms; /* of a recorded kernel, or NULL */
    bool is_program;
    bool is_python; /* of a version that can mark its functions */
    bool unchecked; /* the recording has no build ID for it, and the user has not been told */
    bool mapped;    /* set and cleared within forget_unused() */
};

struct CodeFiles {
    Profile *profile;
    Tasks *tasks;
    IngestOptions options;
    GHashTable *files;  /* a text that tells files apart -> CodeFile */
    GHashTable *images; /* build ID and path -> Image */
    CodeFile *unknown, *kernel;
    size_t image_count, forget_at;
    unsigned warnings;
    uint64_t python_samples;
};

static void file_free(void *data)
{
    CodeFile *file = data;
    g_clear_pointer(&file->module, module_free);
    g_free(file->path);
    g_free(file->build_id);
    g_free(file->problem);
    g_free(file->kallsyms);
    g_free(file->dump);
    g_free(file);
}

static CodeFile *file_new(ImageKind kind, const char *path, const char *build_id)
{
    CodeFile *file = g_new0(CodeFile, 1);
    file->kind = kind;
    file->path = g_strdup(path);
    file->is_python = kind == IMAGE_FILE && runtime_of_path(path) == RUNTIME_PYTHON;
    file->build_id = build_id && *build_id ? g_strdup(build_id) : NULL;
    return file;
}

CodeFiles *code_files_new(Profile *profile, Tasks *tasks, const IngestOptions *options)
{
    CodeFiles *files = g_new(CodeFiles, 1);
    *files = (CodeFiles){
        .profile = profile,
        .tasks = tasks,
        .options = *options,
        .files = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, file_free),
        .images = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
        .unknown = file_new(IMAGE_UNKNOWN, UNKNOWN_PATH, NULL),
        .kernel = file_new(IMAGE_KERNEL, KERNEL_IMAGE_PATH, NULL),
        .forget_at = SPARE_FILES,
    };
    return files;
}

void code_files_free(CodeFiles *files)
{
    g_hash_table_unref(files->files);
    g_hash_table_unref(files->images);
    file_free(files->unknown);
    file_free(files->kernel);
    g_free(files);
}

static void mark_mapped(const Mapping *mapping)
{
    mapping->file->mapped = true;
}

static gboolean is_unused(void *key G_GNUC_UNUSED, void *value, void *context)
{
    CodeFile *file = value;
    const CodeFiles *files = context;
    bool in_profile = file->image && file->image != files->unknown->image;
    bool used = file->mapped || in_profile || file->kind == IMAGE_KERNEL;
    file->mapped = false;
    return !used;
}

static void forget_unused(CodeFiles *files)
{
    tasks_visit_mappings(files->tasks, mark_mapped);
    size_t before = g_hash_table_size(files->files);
    size_t kept = before - g_hash_table_foreach_remove(files->files, is_unused, files);
    files->forget_at = kept + kept / 2 + SPARE_FILES;
}

static CodeFile *find_or_add(CodeFiles *files, const char *key, ImageKind kind, const char *path,
                             const char *build_id)
{
    CodeFile *file = g_hash_table_lookup(files->files, key);
    if (!file) {
        file = file_new(kind, path, build_id);
        g_hash_table_insert(files->files, g_strdup(key), file);
    }
    return file;
}

static void set_module(CodeFile *file, Module *module, const GError *error)
{
    file->module = module;
    g_free(file->problem);
    file->problem = !module && error ? g_strdup(error->message) : NULL;
}

static Module *open_live(CodeFiles *files, Process *process, pid_t tid, const CodeFile *file,
                         const MmapRecord *mmap, GError **error)
{
    MappedFile mapped = {
        .tid = tid,
        .path = file->path,
        .start = mmap->start,
        .end = mmap->start + mmap->size,
        .inode = mmap->inode,
        .build_id = file->build_id,
        .rights = tasks_rights(files->tasks, process, tid),
    };
    return live_open_mapped(process->pid, mapped, error);
}

/* Leaves `old` to the mappings that have it, and gives its key to a new file. */
static CodeFile *supersede(CodeFiles *files, const char *key, CodeFile *old)
{
    void *old_key;
    g_hash_table_steal_extended(files->files, key, &old_key, NULL);
    g_free(old_key);
    g_hash_table_insert(files->files, g_strdup_printf("superseded %p", (void *)old), old);
    return find_or_add(files, key, old->kind, old->path, old->build_id);
}

/* Opens a live file unless it is open. Tries anew if it failed, or was rewritten in place. */
static CodeFile *ensure_open(CodeFiles *files, Process *process, pid_t tid, const char *key,
                             CodeFile *file, const MmapRecord *mmap)
{
    Module *earlier = file->image ? file->image->module : file->module;
    if ((earlier && !module_is_stale(earlier)) || files->image_count >= CODE_FILES_MAX_IMAGES)
        return file;
    g_autoptr(GError) error = NULL;
    Module *module = open_live(files, process, tid, file, mmap, &error);
    if (earlier || (module && file->image))
        file = supersede(files, key, file);
    if (!file->image)
        set_module(file, module, error);
    return file;
}

static bool is_anonymous(const char *path)
{
    static const char *const prefixes[] = {
        "//anon",    "[anon",          "[heap]", "[stack",
        "/dev/zero", "/anon_hugepage", "/SYSV",  "/dev/ashmem",
    };
    for (size_t i = 0; i < G_N_ELEMENTS(prefixes); i++)
        if (g_str_has_prefix(path, prefixes[i]))
            return true;
    return !*path;
}

static CodeFile *jit_file(CodeFiles *files, const Process *process)
{
    g_autofree char *path = g_strdup_printf("/tmp/perf-%d.map", process->pid);
    g_autofree char *key = g_strdup_printf("jit %" PRIu64, process->program);
    CodeFile *file = find_or_add(files, key, IMAGE_JIT, path, NULL);
    file->pid = process->pid;
    file->seen_starting = process->seen_starting;
    return file;
}

/* The dump's own mapping holds no code, and keeps the process's file from being forgotten. */
static CodeFile *note_jit_dump(CodeFiles *files, const Process *process, const char *path)
{
    CodeFile *file = jit_file(files, process);
    if (!file->dump)
        file->dump = g_strdup(path);
    if (file->image && file->image->kind == IMAGE_JIT)
        module_add_jit_dump(file->image->module, path);
    return file;
}

static ImageKind kind_of(const char *path, const MmapRecord *mmap)
{
    if (mmap->kernel)
        return IMAGE_KERNEL;
    /* Lower down, it is the vDSO of a 32-bit process, which is not the one that we can read. */
    return g_str_equal(path, VDSO_PATH) && mmap->start > UINT32_MAX ? IMAGE_VDSO : IMAGE_FILE;
}

/* Rather than something like [vsyscall]. */
static bool is_real_file(const CodeFile *file)
{
    return file->kind == IMAGE_FILE && file->path[0] != '[';
}

static CodeFile *mapped_file(CodeFiles *files, Process *process, pid_t tid, const MmapRecord *mmap)
{
    if (process && is_anonymous(mmap->path))
        return jit_file(files, process);
    g_autofree char *path = g_strdup(mmap->path);
    maps_trim_deleted(path);
    if (process && is_jit_dump_path(path))
        return note_jit_dump(files, process, path);
    ImageKind kind = kind_of(path, mmap);
    g_autofree char *key = g_strdup_printf("%d %" PRIx64 " %" PRIx64 " %s %s", kind, mmap->device,
                                           mmap->inode, mmap->build_id, path);
    CodeFile *file = find_or_add(files, key, kind, path, mmap->build_id);
    if (!file->kallsyms)
        file->kallsyms = g_strdup(mmap->kallsyms);
    if (process && files->options.live && is_real_file(file))
        file = ensure_open(files, process, tid, key, file, mmap);

    /* A memfd holds either a whole ELF file or a JIT compiler's output. */
    bool opened = file->module || file->image;
    if (process && g_str_has_prefix(path, MEMFD_PREFIX) && !opened && !file->build_id)
        return jit_file(files, process);
    return file;
}

Mapping code_files_map(CodeFiles *files, Process *process, pid_t tid, const MmapRecord *mmap)
{
    if (g_hash_table_size(files->files) >= files->forget_at)
        forget_unused(files);
    CodeFile *file = mapped_file(files, process, tid, mmap);
    file->is_program |= process && is_real_file(file) && address_space_count(process->space) == 0;
    return (Mapping){
        .start = mmap->start,
        .end = mmap->start + MIN(mmap->size, UINT64_MAX - mmap->start),
        .offset = file->kind == IMAGE_JIT ? mmap->start : mmap->offset,
        .file = file,
    };
}

bool code_files_is_generated(const CodeFile *file)
{
    return file->kind == IMAGE_JIT;
}

bool code_files_is_program(const CodeFile *file)
{
    return file->is_program;
}

size_t code_files_count(const CodeFiles *files)
{
    return g_hash_table_size(files->files);
}

CodeFile *code_files_unmapped(CodeFiles *files, bool kernel)
{
    return kernel ? files->kernel : files->unknown;
}

static Module *open_vdso(const IngestOptions *options, const CodeFile *file)
{
    g_autoptr(Module) own = module_open_vdso(NULL);
    if (options->live || (!file->build_id && options->same_kernel) ||
        (own && file->build_id && g_strcmp0(module_build_id(own), file->build_id) == 0))
        return g_steal_pointer(&own);
    return file->build_id ? module_open_recorded(file->path, file->build_id, options->symfs, NULL)
                          : NULL;
}

static Module *open_recorded(CodeFiles *files, CodeFile *file, GError **error)
{
    const IngestOptions *options = &files->options;
    if (!file->build_id && options->elsewhere && !options->symfs) {
        fail(error,
             "%s ran on another machine, and the recording has no build ID to check ours by; "
             "name the folder that holds that machine's files with --symfs",
             file->path);
        return NULL;
    }
    g_autoptr(Module) module =
        module_open_recorded(file->path, file->build_id, options->symfs, error);
    if (module && !file->build_id && !options->symfs && options->ended_ns &&
        module_built_ns(module) > options->ended_ns) {
        fail(error,
             "%s has changed since the recording, which has no build ID to check it by; "
             "if it is still the same program, add --symfs /",
             file->path);
        return NULL;
    }
    file->unchecked = module && module_build_id(module) && !file->build_id;
    return g_steal_pointer(&module);
}

static Module *open_recorded_jit(const IngestOptions *options, const CodeFile *file)
{
    g_autoptr(Rights) rights = rights_own();
    JitOwner owner = {.rights = rights,
                      .started = file->seen_starting ? options->started : 0,
                      .symfs = (char *)options->symfs,
                      .elsewhere = options->elsewhere,
                      .monotonic = options->monotonic};
    live_date_recorded_jit(file->pid, !file->seen_starting, options->ended_ns, &owner);
    return module_open_jit(file->pid, &owner);
}

static Module *open_jit(const IngestOptions *options, const CodeFile *file)
{
    Module *module = options->live ? runtime_open_jit(file->pid) : open_recorded_jit(options, file);
    if (file->dump)
        module_add_jit_dump(module, file->dump);
    return module;
}

static Module *open_late(CodeFiles *files, CodeFile *file, GError **error)
{
    const IngestOptions *options = &files->options;
    if (file->kind == IMAGE_JIT)
        return open_jit(options, file);
    if (file->kallsyms)
        return module_open_kallsyms(file->kallsyms, NULL);
    if (file->kind == IMAGE_KERNEL && options->live)
        return live_open_kernel(error);
    if (file->kind == IMAGE_VDSO)
        return open_vdso(options, file);
    if (is_real_file(file) && !options->live)
        return open_recorded(files, file, error);
    return NULL;
}

static Image *add_image(CodeFiles *files, CodeFile *file, const char *build_id)
{
    Arch arch =
        file->module && file->kind == IMAGE_FILE ? module_arch(file->module) : files->options.arch;
    files->image_count++;
    PROFILE_LOCK(files->profile);
    return profile_add_image(files->profile, file->kind, arch, file->path, build_id,
                             g_steal_pointer(&file->module));
}

/* One file may be known both by its inode, from /proc, and by its build ID, from a record. */
static Image *find_or_add_image(CodeFiles *files, CodeFile *file)
{
    const char *build_id = file->module ? module_build_id(file->module) : NULL;
    if (!build_id)
        return add_image(files, file, file->build_id);
    g_autofree char *key = g_strconcat(build_id, " ", file->path, NULL);
    Image *image = g_hash_table_lookup(files->images, key);
    if (image && !module_is_stale(image->module)) {
        g_clear_pointer(&file->module, module_free);
        return image;
    }
    image = add_image(files, file, build_id);
    g_hash_table_insert(files->images, g_steal_pointer(&key), image);
    return image;
}

static void warn_of_too_many(CodeFiles *files)
{
    PROFILE_LOCK(files->profile);
    profile_warn(files->profile, "samples fell in more than %d modules; the rest count as %s",
                 CODE_FILES_MAX_IMAGES, UNKNOWN_PATH);
}

Image *code_files_image(CodeFiles *files, CodeFile *file)
{
    if (file->image)
        return file->image;
    if (files->image_count >= CODE_FILES_MAX_IMAGES && file != files->unknown) {
        warn_of_too_many(files);
        file->image = code_files_image(files, files->unknown);
        return file->image;
    }
    if (!file->module && !file->problem) {
        g_autoptr(GError) error = NULL;
        Module *module = open_late(files, file, &error);
        set_module(file, module, error);
    }
    file->image = find_or_add_image(files, file);
    return file->image;
}

/* Not for a file that only holds callers, since perf lists build IDs only where samples fell. */
static void warn_of_unchecked(CodeFiles *files, CodeFile *file)
{
    file->unchecked = false;
    PROFILE_LOCK(files->profile);
    profile_warn(files->profile, "the recording lacks build IDs, so names are right only if the "
                                 "binaries have not changed since");
}

static bool has_generated_code(const Process *process)
{
    for (const Mapping *mapping = NULL; (mapping = address_space_next(process->space, mapping));)
        if (code_files_is_generated(mapping->file))
            return true;
    return false;
}

/* Once, and for a process that is likely to be a busy one, since it has this sample. */
static void advise_on_python(CodeFiles *files, const Process *process)
{
    if (++files->python_samples != PYTHON_ADVICE_SAMPLES || has_generated_code(process))
        return;
    g_autofree char *advice = runtime_python_advice(process->pid);
    PROFILE_LOCK(files->profile);
    profile_warn(files->profile, "%s", advice);
}

void code_files_note_sample(CodeFiles *files, const Process *process, CodeFile *file)
{
    if (file->is_python && files->options.live)
        advise_on_python(files, process);
    if (file->unchecked)
        warn_of_unchecked(files, file);
    if (!file->problem)
        return;
    g_autofree char *problem = g_steal_pointer(&file->problem);
    PROFILE_LOCK(files->profile);
    if (files->warnings++ < MAX_WARNINGS)
        profile_warn(files->profile, "%s", problem);
    else
        profile_warn(files->profile, "more modules cannot be opened, and their code has no names");
}
