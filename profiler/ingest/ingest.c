#include "profiler/ingest/ingest.h"

#include "base/error.h"
#include "profiler/host/process/maps.h"
#include "profiler/host/process/moved_text.h"
#include "profiler/ingest/callers.h"
#include "profiler/ingest/code_files.h"
#include "profiler/ingest/kernel_entry.h"
#include "profiler/ingest/waits.h"
#include "symbolize/unwind/unwind_rule.h"

/* The least time between two readings of one process's /proc/PID/maps. */
#define RECHECK_NS (250 * NS_PER_MS)

/* Adding up the buckets' sizes takes longer than a record does. */
#define CHECKS_PER_COUNTING 256

/* Past `stack_nodes`: enough to get from most libraries to their callers. */
#define INNER_FRAMES 8U

struct Ingest {
    Profile *profile;
    bool live;
    Arch arch;
    uint32_t stack_nodes;
    Tasks *tasks;
    CodeFiles *files;
    AddressSpace *kernel; /* as a recording describes it */
    CallerFinder *finder;
    uint64_t now_ns;  /* the time of the last record */
    uint64_t lost_ns; /* when records, and with them perhaps mappings, were last lost */
    size_t checks, counts;
};

typedef struct {
    CodeFile *file;
    Image *image;
    uint64_t offset;
} Place;

Ingest *ingest_new(Profile *profile, const IngestOptions *options)
{
    Ingest *ingest = g_new0(Ingest, 1);
    ingest->profile = profile;
    ingest->live = options->live;
    ingest->arch = options->arch;
    ingest->stack_nodes = options->stack_nodes;
    ingest->tasks = tasks_new(profile, options->live);
    ingest->files = code_files_new(profile, ingest->tasks, options);
    ingest->kernel = address_space_new();
    ingest->finder = caller_finder_new(options->arch);
    return ingest;
}

void ingest_free(Ingest *ingest)
{
    if (!ingest)
        return;
    caller_finder_free(ingest->finder);
    address_space_free(ingest->kernel);
    code_files_free(ingest->files);
    tasks_free(ingest->tasks);
    g_free(ingest);
}

/*
 * No record tells of an unmapping, so generated code may well lie where a library was. The program
 * itself is never unloaded: anonymous code in its place is a copy that it made to get huge pages.
 */
static void map_in_process(Ingest *ingest, Process *process, const Mapping *mapping)
{
    const Mapping *old = address_space_next(process->space, &(Mapping){.end = mapping->start});
    bool is_copy = code_files_is_generated(mapping->file) && old && old->start < mapping->end &&
                   code_files_is_program(old->file);
    Mapping original = is_copy ? *old : (Mapping){0};
    tasks_map(ingest->tasks, process, mapping);
    if (is_copy)
        tasks_map(ingest->tasks, process, &original);
}

static void map_code(Ingest *ingest, Process *process, pid_t tid, const MmapRecord *mmap)
{
    Mapping mapping = code_files_map(ingest->files, process, tid, mmap);
    if (process)
        map_in_process(ingest, process, &mapping);
    else
        address_space_map(ingest->kernel, &mapping);
}

/* Takes over from /proc the mappings that touch the addresses from `low` to `high`. */
static bool read_mappings(Ingest *ingest, Process *process, pid_t tid, uint64_t low, uint64_t high,
                          GError **error)
{
    g_autoptr(GArray) entries = maps_read(process->pid, error);
    if (entries)
        moved_text_restore(process->pid, entries);
    for (guint i = 0; entries && i < entries->len; i++) {
        const MapsEntry *entry = &g_array_index(entries, MapsEntry, i);
        MmapRecord mmap = {
            .start = entry->start,
            .size = entry->end - entry->start,
            .offset = entry->offset,
            .device = entry->device,
            .inode = entry->inode,
            .path = entry->path,
        };
        if (entry->executable && entry->end > low && entry->start <= high)
            map_code(ingest, process, tid, &mmap);
    }
    return entries != NULL;
}

bool ingest_attach(Ingest *ingest, pid_t pid, GError **error)
{
    tasks_scan(ingest->tasks, pid);
    Process *process = tasks_process(ingest->tasks, pid, pid);
    pid_t tid = maps_live_thread(pid);
    tasks_rights(ingest->tasks, process, tid); /* for children that end before we see them */
    return read_mappings(ingest, process, tid, 0, UINT64_MAX, error);
}

/* No record tells of a mapping that was moved, made by a thread that we do not follow, or lost. */
static void recheck_mappings(Ingest *ingest, Process *process, const Record *record)
{
    uint64_t ip = record->sample.ip;
    if (record->time < process->checked_ns + RECHECK_NS)
        return;
    if (ingest->lost_ns > process->checked_ns)
        read_mappings(ingest, process, record->tid, 0, UINT64_MAX, NULL);
    else if (!address_space_find(process->space, ip))
        read_mappings(ingest, process, record->tid, ip, ip, NULL);
    else
        return;
    process->checked_ns = record->time;
}

static Place locate(Ingest *ingest, const Process *process, uint64_t address, bool kernel)
{
    const AddressSpace *space = kernel ? ingest->kernel : process ? process->space : NULL;
    const Mapping *mapping = space ? address_space_find(space, address) : NULL;
    Place place = {
        .file = mapping ? mapping->file
                        : code_files_unmapped(ingest->files, kernel && !address_space_count(space)),
        .offset = mapping ? address - mapping->start + mapping->offset : address,
    };
    place.image = code_files_image(ingest->files, place.file);
    place.offset = module_offset_at(place.image->module, place.offset, ingest->now_ns);
    return place;
}

typedef struct {
    Ingest *ingest;
    const Process *process;
} CodeSearch;

static bool find_code(void *context, uint64_t address, Module **module, uint64_t *offset)
{
    const CodeSearch *search = context;
    if (!address_space_find(search->process->space, address))
        return false;
    Place place = locate(search->ingest, search->process, address, false);
    *module = place.image->module;
    *offset = place.offset;
    return true;
}

static uint32_t find_stack(Ingest *ingest, const Process *process, const SampleRecord *sample)
{
    CodeSearch search = {ingest, process};
    const Callers *callers = caller_finder_find(ingest->finder, sample, find_code, &search);
    Place places[CALLERS_MAX];
    for (size_t i = 0; i < callers->count; i++)
        places[i] = locate(ingest, process, callers->addresses[i], i < callers->kernel_count);

    Profile *profile = ingest->profile;
    PROFILE_LOCK(profile);
    bool is_full = ingest->stack_nodes && profile->stacks->len > ingest->stack_nodes;
    size_t count =
        is_full ? MIN(callers->count, callers->kernel_count + INNER_FRAMES) : callers->count;
    uint32_t stack = callers->complete && count == callers->count ? STACK_ROOT : STACK_CUT;
    for (size_t i = count; i-- > 0;)
        stack =
            profile_stack(profile, stack, profile_site(profile, places[i].image, places[i].offset));
    return stack;
}

static void set_entry(Ingest *ingest, const Process *process, const SampleRecord *sample,
                      Count *count)
{
    KernelEntry entry = kernel_entry_of(ingest->arch, &sample->registers);
    count->entry_cause = entry.cause;
    /* During an exec, the code that made the call is gone. */
    if (!entry.address || !process || !address_space_find(process->space, entry.address))
        return;
    Place place = locate(ingest, process, entry.address, false);
    PROFILE_LOCK(ingest->profile);
    count->entry = 1 + profile_site(ingest->profile, place.image, place.offset);
}

static void add_sample(Ingest *ingest, const Record *record)
{
    const SampleRecord *sample = &record->sample;
    Profile *profile = ingest->profile;
    Process *process = tasks_process(ingest->tasks, record->pid, record->tid);
    if (ingest->live && !sample->kernel)
        recheck_mappings(ingest, process, record);
    Place place = locate(ingest, process, sample->ip, sample->kernel);
    code_files_note_sample(ingest->files, process, place.file);
    bool has_stack = profile->info.has_stacks && !sample->stack_dropped;
    bool counts = record->kind == RECORD_SAMPLE;
    Count count = {
        .thread = tasks_row(ingest->tasks, record->pid, record->tid),
        .stack = has_stack ? find_stack(ingest, process, sample) : STACK_ROOT,
        .event = sample->event,
        .exact = sample->exact,
        .samples = counts,
        .weight = counts ? sample_weight(sample) : 0,
        .stack_ns = sample->stack_ns,
    };
    if (sample->kernel)
        set_entry(ingest, process, sample, &count);

    Whereabouts *where = tasks_whereabouts(ingest->tasks, record->pid, record->tid);
    PROFILE_LOCK(profile);
    if (record->time < profile->origin_ns)
        return;
    count.site = profile_site(profile, place.image, place.offset);
    profile_add_count(profile, record->time - profile->origin_ns, &count);
    if (sample->off_cpu)
        waits_add_off_cpu(profile, record, &count);
    else
        waits_note_sample(where, record, &count, has_stack);
}

static void place_look(Ingest *ingest, const Look *look, Whereabouts *where)
{
    const Process *process = tasks_process(ingest->tasks, look->pid, look->tid);
    where->wait = STACK_ROOT;
    where->reason = look->reason;
    if (!address_space_find(process->space, look->ip))
        return;
    SampleRecord sample = {.stack = look->stack, .stack_size = look->stack_size};
    registers_set(&sample.registers, HOST_IP, look->ip);
    registers_set(&sample.registers, HOST_SP, look->sp);
    where->seen_ns = look->times.to_ns;
    where->seen_callers = look->stack_size ? find_stack(ingest, process, &sample) : STACK_CUT;
    Place place = locate(ingest, process, look->ip, false);
    PROFILE_LOCK(ingest->profile);
    where->seen_site = profile_site(ingest->profile, place.image, place.offset);
    where->wait = profile_stack(ingest->profile, where->seen_callers, where->seen_site);
}

void ingest_look(Ingest *ingest, const Look *look)
{
    Tasks *tasks = ingest->tasks;
    ingest->now_ns = look->times.to_ns;
    tasks_advance(tasks, look->times.to_ns);
    /* The last look at a short-lived process can come after it has been forgotten. */
    if (!tasks_find_process(tasks, look->pid))
        return;
    Whereabouts *where = tasks_whereabouts(tasks, look->pid, look->tid);
    if (look->found == FOUND_WAITING)
        place_look(ingest, look, where);
    if (look->times.from_ns == look->times.to_ns || where->ended)
        return;
    const Whereabouts *holder = look->holder ? tasks_find_whereabouts(tasks, look->holder) : NULL;
    uint32_t thread = tasks_row(tasks, look->pid, look->tid);
    PROFILE_LOCK(ingest->profile);
    waits_add_look(ingest->profile, look, thread, where, holder);
}

static void end_thread(Ingest *ingest, const Record *record)
{
    Whereabouts *where = tasks_find_whereabouts(ingest->tasks, record->tid);
    Look last = {record->pid, .tid = record->tid};
    if (where && waits_guess_end(where, record->time, &last))
        ingest_look(ingest, &last);
    if (where)
        where->ended = true;
    tasks_exit(ingest->tasks, record->tid);
}

static void add_mapping(Ingest *ingest, const Record *record)
{
    if (record->mmap.kernel)
        map_code(ingest, NULL, 0, &record->mmap);
    else if (record->mmap.executable)
        map_code(ingest, tasks_process(ingest->tasks, record->pid, record->tid), record->tid,
                 &record->mmap);
}

void ingest_record(Ingest *ingest, const Record *record)
{
    Tasks *tasks = ingest->tasks;
    ingest->now_ns = record->time;
    tasks_advance(tasks, record->time);
    switch (record->kind) {
    case RECORD_SAMPLE:
    case RECORD_STACK:
        add_sample(ingest, record);
        break;
    case RECORD_MMAP:
        add_mapping(ingest, record);
        break;
    case RECORD_COMM:
        if (record->comm.exec)
            tasks_exec(tasks, record->pid, record->tid);
        tasks_rename(tasks, record->pid, record->tid, record->comm.name);
        break;
    case RECORD_FORK:
        tasks_fork(tasks, record->pid, record->tid, record->task.parent_pid,
                   record->task.parent_tid);
        if (ingest->live)
            tasks_whereabouts(tasks, record->pid, record->tid)->last_look.to_ns = record->time;
        break;
    case RECORD_EXIT:
        end_thread(ingest, record);
        break;
    case RECORD_LOST:
        ingest->lost_ns = record->time;
        break;
    case RECORD_THROTTLE:
    case RECORD_USER_CHAIN:
    case RECORD_IGNORED:
        break;
    }
}

static size_t count_counts(const Profile *profile)
{
    size_t counts = 0;
    for (size_t i = 0; i < PROFILE_BUCKETS; i++)
        counts += g_hash_table_size(profile->buckets[i].counts) +
                  g_hash_table_size(profile->buckets[i].wall_times);
    return counts;
}

bool ingest_check_limits(Ingest *ingest, GError **error)
{
    PROFILE_LOCK(ingest->profile);
    if (++ingest->checks % CHECKS_PER_COUNTING == 0)
        ingest->counts = count_counts(ingest->profile);
    size_t mappings = tasks_mapping_count(ingest->tasks) + address_space_count(ingest->kernel);
    const struct {
        size_t count, limit;
        const char *what;
    } uses[] = {
        {tasks_thread_count(ingest->tasks), INGEST_MAX_THREADS, "threads at once"},
        {mappings, INGEST_MAX_MAPPINGS, "mappings at once"},
        {code_files_count(ingest->files), INGEST_MAX_FILES, "mapped files at once"},
        {ingest->profile->sites->len, INGEST_MAX_SITES, "distinct code addresses"},
        {ingest->profile->stacks->len, INGEST_MAX_STACK_NODES, "distinct stack frames"},
        {ingest->counts, INGEST_MAX_COUNTS, "distinct samples"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(uses); i++)
        if (uses[i].count > uses[i].limit)
            return fail(error, "it has more than %zu %s\nrecord fewer processes, or for less time",
                        uses[i].limit, uses[i].what);
    return true;
}

bool ingest_knows_process(Ingest *ingest, pid_t pid)
{
    return tasks_find_process(ingest->tasks, pid) != NULL;
}

uint32_t ingest_thread(Ingest *ingest, pid_t pid, pid_t tid)
{
    return tasks_row(ingest->tasks, pid, tid);
}

uint32_t ingest_site(Ingest *ingest, pid_t pid, uint64_t address)
{
    Place place = locate(ingest, tasks_find_process(ingest->tasks, pid), address, false);
    PROFILE_LOCK(ingest->profile);
    return profile_site(ingest->profile, place.image, place.offset);
}

const AddressSpace *ingest_address_space(Ingest *ingest, pid_t pid)
{
    Process *process = tasks_find_process(ingest->tasks, pid);
    if (!process)
        process = tasks_process(ingest->tasks, pid, pid);
    for (Mapping *mapping = NULL; (mapping = address_space_next(process->space, mapping));)
        mapping->image = code_files_image(ingest->files, mapping->file);
    return process->space;
}
