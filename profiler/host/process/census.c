#include "profiler/host/process/census.h"

#include "base/text.h"
#include "base/time.h"
#include "profiler/host/process/process.h"
#include "profiler/host/system_files.h"

#include <sys/stat.h>
#include <unistd.h>

/* Of /proc/PID/stat, counted from the state. */
enum {
    FIELD_STATE,
    FIELD_PARENT,
    FIELD_FLAGS = 6,
    FIELD_USER_TICKS = 11,
    FIELD_KERNEL_TICKS,
    FIELD_THREADS = 17,
};

/* The kernel's PF_FORKNOEXEC and PF_KTHREAD. */
#define FLAG_NO_EXEC 0x40U
#define FLAG_KERNEL_THREAD 0x200000U

typedef struct {
    CensusEntry entry;
    pid_t parent;
    bool is_worker;
    uint64_t ticks;
    double workers_use;
} Sighting;

struct Census {
    GHashTable *last; /* pid -> Sighting */
    uint64_t last_ns;
};

static GHashTable *sightings_new(void)
{
    return g_hash_table_new_full(NULL, NULL, NULL, g_free);
}

Census *census_new(void)
{
    return g_memdup2(&(Census){.last = sightings_new()}, sizeof(Census));
}

void census_free(Census *census)
{
    g_hash_table_unref(census->last);
    g_free(census);
}

static uint64_t number_at(char **fields, size_t index)
{
    return g_ascii_strtoull(fields[index], NULL, 10);
}

/* False for what has ended, or is not ours to profile. */
static bool read_process(pid_t pid, Sighting *sighting)
{
    g_autofree char *path = system_path("proc/%d/stat", pid);
    g_autofree char *text = system_text("proc/%d/stat", pid);
    const char *name_end = text ? strrchr(text, ')') : NULL;
    struct stat file;
    if (!name_end || stat(path, &file) != 0 || (geteuid() != 0 && file.st_uid != geteuid()))
        return false;
    g_auto(GStrv) fields = g_strsplit(name_end + strspn(name_end, ") "), " ", -1);
    if (g_strv_length(fields) <= FIELD_THREADS)
        return false;
    uint64_t flags = number_at(fields, FIELD_FLAGS);
    *sighting = (Sighting){
        .entry = {pid, .threads = (unsigned)number_at(fields, FIELD_THREADS)},
        .parent = (pid_t)number_at(fields, FIELD_PARENT),
        .is_worker = flags & FLAG_NO_EXEC,
        .ticks = number_at(fields, FIELD_USER_TICKS) + number_at(fields, FIELD_KERNEL_TICKS),
    };
    bool has_ended = *fields[FIELD_STATE] == 'Z' && sighting->entry.threads == 1;
    return !(flags & FLAG_KERNEL_THREAD) && !has_ended;
}

static GHashTable *read_processes(const Census *census, uint64_t now_ns)
{
    double ticks =
        (double)(now_ns - census->last_ns) / NS_PER_SECOND * (double)sysconf(_SC_CLK_TCK);
    GHashTable *sightings = sightings_new();
    g_autoptr(GPtrArray) names = system_list("proc");
    for (guint i = 0; i < names->len; i++) {
        pid_t pid = (pid_t)g_ascii_strtoll(names->pdata[i], NULL, 10);
        Sighting now;
        if (pid <= 0 || pid == getpid() || !read_process(pid, &now))
            continue;
        const Sighting *before = g_hash_table_lookup(census->last, GINT_TO_POINTER(pid));
        if (census->last_ns)
            now.entry.cpu_use =
                (double)(now.ticks - MIN(before ? before->ticks : 0, now.ticks)) / ticks;
        g_hash_table_insert(sightings, GINT_TO_POINTER(pid), g_memdup2(&now, sizeof now));
    }
    return sightings;
}

/* A daemon has forked too, but its parent is then init, which does not wait for its work. */
static Sighting *master_of(GHashTable *sightings, const Sighting *worker)
{
    return worker->is_worker && worker->parent > 1
               ? g_hash_table_lookup(sightings, GINT_TO_POINTER(worker->parent))
               : NULL;
}

static void credit_master(G_GNUC_UNUSED gpointer pid, gpointer value, gpointer sightings)
{
    const Sighting *worker = value;
    Sighting *master = master_of(sightings, worker);
    if (!master)
        return;
    master->entry.workers++;
    master->workers_use += worker->entry.cpu_use;
}

static gint compare_entries(gconstpointer left, gconstpointer right)
{
    const CensusEntry *a = left, *b = right;
    if (a->cpu_use != b->cpu_use)
        return a->cpu_use < b->cpu_use ? 1 : -1;
    return a->workers != b->workers ? (a->workers < b->workers ? 1 : -1) : b->pid - a->pid;
}

static void clear_entry(gpointer entry)
{
    g_free(((CensusEntry *)entry)->command);
}

GArray *census_take(Census *census)
{
    uint64_t now_ns = time_now_ns();
    GHashTable *sightings = read_processes(census, now_ns);
    g_hash_table_foreach(sightings, credit_master, sightings);
    GArray *entries = g_array_new(FALSE, FALSE, sizeof(CensusEntry));
    g_array_set_clear_func(entries, clear_entry);
    GHashTableIter position;
    g_hash_table_iter_init(&position, sightings);
    for (gpointer value; g_hash_table_iter_next(&position, NULL, &value);) {
        const Sighting *sighting = value;
        CensusEntry entry = sighting->entry;
        g_autofree char *command = process_command_line(entry.pid);
        entry.command = text_printable(command ? command : "");
        entry.workers = entry.workers > 1 ? entry.workers : 0;
        entry.cpu_use += entry.workers ? sighting->workers_use : 0;
        g_array_append_val(entries, entry);
    }
    g_array_sort(entries, compare_entries);
    g_hash_table_unref(census->last);
    *census = (Census){sightings, now_ns};
    return entries;
}
