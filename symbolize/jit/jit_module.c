/*
 * A runtime lists its code in a map, in a dump, or in both. A dump has times, bytes and lines, but
 * may be written in blocks, long after the code has run. So while the process runs, a map that
 * exists gives the names; in a recording, the dump does. A running JVM needs neither, since its
 * own lists can be read, and those are never out of date.
 */
#include "symbolize/jit/jit_module.h"

#include "base/time.h"
#include "symbolize/jit/jit_dump.h"
#include "symbolize/jit/jit_map.h"
#include "symbolize/module/module_kind.h"

#include <sys/uio.h>
#include <time.h>
#include <unistd.h>

#define MAX_LISTING_BYTES (INT64_C(512) << 20)
#define CHUNK_BYTES 65536
#define TAIL_BYTES 128
#define NS_PER_US 1000
/* A file's time is that of the kernel's last tick, and the slowest kernels tick at 100 Hz. */
#define FILE_TIME_LAG_NS 10000000

#define MISSING "is missing or unreadable"
#define HOW_TO_GET_A_MAP                          \
    "run node with --perf-basic-prof, java with " \
    "-XX:+UnlockDiagnosticVMOptions -XX:+DumpPerfMapAtExit, .NET with DOTNET_PerfMapEnabled=1"

/* The map or the dump. */
typedef struct {
    char *path;  /* NULL if there is none */
    ino_t inode; /* 0 until it is found */
    off_t parsed;
} Listing;

typedef struct {
    Module base;
    pid_t pid;
    JitOwner owner;
    Listing map_file, dump_file;
    guint map_tail;     /* a digest of the last bytes that were parsed */
    uint64_t looked_ns; /* what was written before this has been parsed */
    JitMap *map;
    JitDump *dump;
    JvmCode *jvm;    /* may be NULL */
    char *no_map;    /* what to say if it is missing */
    char *complaint; /* the warning that stands, or NULL */
} JitModule;

static void warn_once(JitModule *module, const Listing *listing, const char *problem)
{
    if (module->complaint)
        return;
    module->complaint =
        g_strdup_printf("generated code has no names while %s %s", listing->path, problem);
    module_warn(&module->base, "%s", module->complaint);
}

static void withdraw_complaint(JitModule *module)
{
    g_autofree char *unseen = module_take_warning(&module->base);
    if (module->complaint && !unseen)
        g_async_queue_push(module->base.withdrawn, g_steal_pointer(&module->complaint));
    g_clear_pointer(&module->complaint, g_free);
}

static bool has_listing(const JitModule *module)
{
    return module->map_file.inode || module->dump_file.inode;
}

static void find_listing(JitModule *module, Listing *listing, const char *if_missing)
{
    if (!listing->path || listing->inode)
        return;
    struct stat status;
    const char *objection;
    AUTO_CLOSE int fd = jit_file_open(&module->owner, listing->path, &status, &objection);
    if (fd >= 0) {
        listing->inode = status.st_ino;
        withdraw_complaint(module);
    } else if (!has_listing(module)) {
        warn_once(module, listing, objection ? objection : if_missing);
    }
}

static void find_listings(JitModule *module)
{
    /* Every unnamed address asks for them, and to open one may take a thread. */
    if (!g_atomic_int_compare_and_exchange(&module->base.looked, false, true))
        return;
    find_listing(module, &module->dump_file, MISSING);
    bool has_dump = module->owner.live ? module->dump_file.parsed > 0 : module->dump_file.inode > 0;
    if (!has_dump && !module->jvm)
        find_listing(module, &module->map_file, module->no_map);
}

/*
 * -1 unless it has changed. For one look only: the process may want to delete the file, or to
 * unmount /tmp.
 */
static int open_listing(JitModule *module, const Listing *listing, struct stat *status)
{
    const char *objection;
    int fd = listing->inode ? jit_file_open(&module->owner, listing->path, status, &objection) : -1;
    if (fd < 0)
        return -1;
    if (status->st_size > MAX_LISTING_BYTES)
        warn_once(module, listing, "is larger than 512 MiB");
    else if (status->st_ino == listing->inode && status->st_size != listing->parsed)
        return fd;
    close(fd);
    return -1;
}

/* Returns how many bytes it has put into `chunk`, which has room for CHUNK_BYTES. */
static size_t read_chunk(Listing *listing, int fd, off_t end, char *chunk)
{
    size_t wanted = (size_t)CLAMP(end - listing->parsed, 0, CHUNK_BYTES);
    ssize_t size = pread(fd, chunk, wanted, listing->parsed);
    listing->parsed += MAX(size, 0);
    return (size_t)MAX(size, 0);
}

/* On the samples' clock. It is `now_ns` if the file's time cannot be right. */
static uint64_t last_change_ns(const struct stat *status, uint64_t now_ns)
{
    double age_ns = (double)g_get_real_time() * NS_PER_US - (double)modified_ns(status);
    return now_ns - (uint64_t)CLAMP(age_ns, 0, (double)now_ns);
}

static guint digest_before(int fd, off_t end)
{
    char tail[TAIL_BYTES + 1] = "";
    off_t size = MIN(end, TAIL_BYTES);
    return pread(fd, tail, (size_t)size, end - size) == size ? g_str_hash(tail) : 0;
}

static void read_lines(JitModule *module, int fd, off_t end, WriteTime written)
{
    /* A JVM writes its map afresh at each request, and the new one may well be longer. */
    if (end < module->map_file.parsed ||
        digest_before(fd, module->map_file.parsed) != module->map_tail) {
        jit_map_rewind(module->map);
        module->map_file.parsed = 0;
    }
    g_autofree char *chunk = g_malloc(CHUNK_BYTES);
    for (size_t size; (size = read_chunk(&module->map_file, fd, end, chunk)) > 0;)
        jit_map_feed(module->map, chunk, size, written);
    module->map_tail = digest_before(fd, module->map_file.parsed);
}

/* New lines were written after the last look, and the last of them when the file last changed. */
static void read_live_lines(JitModule *module, int fd, const struct stat *status,
                            uint64_t last_look_ns)
{
    uint64_t now_ns = time_now_ns(), changed_ns = last_change_ns(status, now_ns);
    uint64_t latest_ns = MIN(MAX(changed_ns, last_look_ns) + FILE_TIME_LAG_NS, now_ns);
    read_lines(module, fd, status->st_size, (WriteTime){last_look_ns, latest_ns});
    if (changed_ns < now_ns)
        jit_map_date_end(module->map, changed_ns);
}

static void follow_map(JitModule *module, uint64_t last_look_ns)
{
    struct stat status;
    AUTO_CLOSE int fd = open_listing(module, &module->map_file, &status);
    if (fd < 0)
        return;
    if (module->owner.live) {
        read_live_lines(module, fd, &status, last_look_ns);
    } else {
        read_lines(module, fd, status.st_size, WRITE_TIME_UNKNOWN);
        jit_map_accept_last_line(module->map); /* a running process may be halfway through it */
    }
}

static void take_dumped(void *context, uint64_t address, uint64_t size, const char *name,
                        uint64_t time_ns)
{
    JitModule *module = context;
    bool is_dated = time_ns && (module->owner.live || module->owner.monotonic);
    if (!module->map_file.inode)
        jit_map_add(module->map, address, size, name,
                    is_dated ? (WriteTime){time_ns, time_ns} : WRITE_TIME_UNKNOWN);
}

static void follow_dump(JitModule *module)
{
    struct stat status;
    AUTO_CLOSE int fd = open_listing(module, &module->dump_file, &status);
    if (fd < 0)
        return;
    g_autofree char *chunk = g_malloc(CHUNK_BYTES);
    for (size_t size; (size = read_chunk(&module->dump_file, fd, status.st_size, chunk)) > 0;)
        if (!jit_dump_feed(module->dump, chunk, size))
            warn_once(module, &module->dump_file, "is corrupt");
}

static void follow_listings(JitModule *module)
{
    uint64_t last_look_ns = module->looked_ns, now_ns = time_now_ns();
    find_listings(module);
    if (!has_listing(module))
        return;
    /* A recording's samples have times of another day, and its files do not grow with them. */
    module->looked_ns = module->owner.live ? now_ns : UINT64_MAX;
    follow_map(module, last_look_ns);
    follow_dump(module);
}

static void take_from_jvm(void *context, const JvmArrival *code)
{
    JitModule *module = context;
    if (!module->dump_file.inode)
        jit_map_add(module->map, code->address, code->size, code->name,
                    (WriteTime){code->earliest_ns, code->latest_ns});
}

static uint64_t offset_at(Module *base, uint64_t address, uint64_t time_ns)
{
    JitModule *module = (JitModule *)base;
    HOLD(&base->lock);
    if (time_ns >= module->looked_ns)
        follow_listings(module);
    if (module->jvm && !jvm_code_look(module->jvm, address, time_ns, take_from_jvm, module) &&
        !module->dump_file.inode)
        return jit_map_nameless_offset(address);
    return jit_map_offset_at(module->map, address, time_ns);
}

static bool find_function(Module *base, uint64_t offset, Symbol *symbol)
{
    JitModule *module = (JitModule *)base;
    HOLD(&base->lock);
    /* An offset keeps its name, so only a nameless one is worth opening the files for. */
    if (jit_map_find(module->map, offset, symbol))
        return true;
    follow_listings(module);
    return jit_map_find(module->map, offset, symbol);
}

static GBytes *read_from_process(JitModule *module, uint64_t offset, uint64_t size)
{
    uint64_t address;
    if (!module->owner.live || !jit_map_present_address(module->map, offset, &address))
        return NULL;
    g_autofree void *code = g_try_malloc(size);
    struct iovec to = {code, size}, from = {(void *)address, size};
    if (!code || process_vm_readv(module->pid, &to, 1, &from, 1, 0) != (ssize_t)size)
        return NULL;
    return g_bytes_new_take(g_steal_pointer(&code), size);
}

static GBytes *read_from_dump(JitModule *module, uint64_t offset, uint64_t size)
{
    Symbol function;
    if (!jit_map_find(module->map, offset, &function))
        return NULL;
    g_autoptr(GBytes) code = jit_dump_code(module->dump, &function);
    g_free(function.name);
    uint64_t skipped = offset - function.offset;
    return code && size <= function.size - skipped ? g_bytes_new_from_bytes(code, skipped, size)
                                                   : NULL;
}

static GBytes *read_from_jvm(JitModule *module, uint64_t offset, uint64_t size)
{
    uint64_t address;
    return module->jvm && jit_map_present_address(module->map, offset, &address)
               ? jvm_code_bytes(module->jvm, address, size)
               : NULL;
}

/* The process comes first, since a runtime may patch its code after it has listed it. */
static GBytes *read_code(Module *base, uint64_t offset, uint64_t size)
{
    JitModule *module = (JitModule *)base;
    HOLD(&base->lock);
    follow_listings(module);
    GBytes *code = read_from_process(module, offset, size);
    code = code ? code : read_from_dump(module, offset, size);
    return code ? code : read_from_jvm(module, offset, size);
}

static GeneratedFrame generated_frame(Module *base, uint64_t offset, bool in_call)
{
    JitModule *module = (JitModule *)base;
    HOLD(&base->lock);
    if (!module->jvm || base->arch != ARCH_X86_64)
        return (GeneratedFrame){.kind = GENERATED_UNKNOWN};
    uint64_t address;
    return jit_map_present_address(module->map, offset, &address)
               ? jvm_code_frame(module->jvm, address, in_call)
               : (GeneratedFrame){.kind = GENERATED_LOST};
}

static void add_line_spans(Module *base, uint64_t offset, uint64_t size, GArray *spans)
{
    JitModule *module = (JitModule *)base;
    HOLD(&base->lock);
    follow_dump(module);
    Symbol function = {0};
    if (jit_map_find(module->map, offset, &function) && function.offset == offset &&
        function.size == size)
        jit_dump_spans(module->dump, &function, spans);
    g_free(function.name);
}

static void clear(Module *base)
{
    JitModule *module = (JitModule *)base;
    jit_map_free(module->map);
    jit_dump_free(module->dump);
    g_clear_pointer(&module->jvm, jvm_code_free);
    g_free(module->no_map);
    g_free(module->complaint);
    g_free(module->owner.symfs);
    g_free(module->map_file.path);
    g_free(module->dump_file.path);
}

static const ModuleKind jit_kind = {
    .find_function = find_function,
    .offset_at = offset_at,
    .read_code = read_code,
    .add_line_spans = add_line_spans,
    .generated_frame = generated_frame,
    .clear = clear,
};

Module *module_open_jit(pid_t pid, const JitOwner *owner)
{
    JitModule *module = module_new(&jit_kind, sizeof *module, ARCH_HOST, rights_ref(owner->rights));
    module->pid = pid;
    module->owner = *owner;
    module->owner.symfs = g_strdup(owner->symfs);
    pid_t inner_pid = rights_inner_pid(owner->rights);
    module->map_file.path = g_strdup_printf("/tmp/perf-%d.map", inner_pid ? inner_pid : pid);
    module->map = jit_map_new();
    module->dump = jit_dump_new(take_dumped, module);
    module_set_jit_advice(&module->base, HOW_TO_GET_A_MAP);
    return &module->base;
}

void module_add_jvm(Module *base, JvmCode *jvm)
{
    g_return_if_fail(base->kind == &jit_kind);
    ((JitModule *)base)->jvm = jvm;
}

void module_set_jit_advice(Module *base, const char *advice)
{
    JitModule *module = (JitModule *)base;
    g_return_if_fail(base->kind == &jit_kind);
    g_free(module->no_map);
    module->no_map = g_strconcat(MISSING ": ", advice, NULL);
}

pid_t module_jit_map_writer(const Module *base)
{
    const JitModule *module = (const JitModule *)base;
    g_return_val_if_fail(base->kind == &jit_kind, 0);
    return module->jvm ? 0 : module->pid;
}

void module_add_jit_dump(Module *base, const char *path)
{
    JitModule *module = (JitModule *)base;
    g_return_if_fail(base->kind == &jit_kind);
    HOLD(&base->lock);
    if (module->dump_file.path)
        return;
    module->dump_file.path = g_strdup(path);
    module_look_again(base);
}
