#include "profiler/ingest/tasks.h"

#include "profiler/host/process/process_rights.h"
#include "profiler/host/system_files.h"

#include <stdlib.h>

#define NO_ROW UINT32_MAX
#define NAME_SIZE 64
#define SHARED_ROW_NAME "[short-lived threads]"
#define IDLE_THREAD_NAME "swapper" /* the kernel's name for it, which no record gives */

/* A thread is still sampled on its way out, after its exit record, so the last ones are kept. */
#define ENDED_THREADS_KEPT 256

/* The age that earns a row doubles with each step, so rows grow with the logarithm of the run. */
#define FIRST_MINIMUM_AGE_NS (25 * NS_PER_MS)
#define MAX_DOUBLINGS 32

/* A process may change its user or its root at any time, and no record says so. */
#define RIGHTS_LIFETIME_NS (100 * NS_PER_MS)

typedef struct {
    pid_t tid;
    Process *process;
    uint64_t born_ns;
    uint32_t row;
    Whereabouts whereabouts;
    bool ended;
    GList link; /* in `ended` */
    char name[NAME_SIZE];
} Task;

struct Tasks {
    Profile *profile;
    bool live;
    uint64_t now_ns;
    GHashTable *threads;   /* tid -> Task */
    GHashTable *processes; /* pid -> the newest Process; its threads own it */
    GQueue ended;          /* Task, oldest first */
    unsigned ended_rows;
    uint32_t shared_row; /* for threads of short-lived processes */
    uint64_t programs;
    size_t mappings;
};

static size_t count_mappings(const Process *process)
{
    return process->space ? address_space_count(process->space) : 0;
}

/* Takes `space`, which may be NULL. */
static void set_space(Tasks *tasks, Process *process, AddressSpace *space)
{
    tasks->mappings -= count_mappings(process);
    address_space_free(process->space);
    process->space = space;
    process->program = ++tasks->programs;
    tasks->mappings += count_mappings(process);
}

Process *tasks_find_process(Tasks *tasks, pid_t pid)
{
    return g_hash_table_lookup(tasks->processes, GINT_TO_POINTER(pid));
}

static Task *find_task(Tasks *tasks, pid_t tid)
{
    return g_hash_table_lookup(tasks->threads, GINT_TO_POINTER(tid));
}

/* The caller adds a thread to it at once. */
static Process *add_process(Tasks *tasks, pid_t pid, const Process *parent)
{
    Process *process = g_new(Process, 1);
    *process = (Process){
        .pid = pid,
        .rights = parent && parent->rights ? rights_ref(parent->rights) : NULL,
        .born_ns = tasks->now_ns,
        .shared_row = NO_ROW,
    };
    set_space(tasks, process, parent ? address_space_copy(parent->space) : address_space_new());
    g_hash_table_insert(tasks->processes, GINT_TO_POINTER(pid), process);
    return process;
}

static void free_task(Tasks *tasks, Task *task)
{
    Process *process = task->process;
    if (task->ended)
        g_queue_unlink(&tasks->ended, &task->link);
    g_free(task);
    if (--process->threads > 0)
        return;
    if (tasks_find_process(tasks, process->pid) == process)
        g_hash_table_remove(tasks->processes, GINT_TO_POINTER(process->pid));
    set_space(tasks, process, NULL);
    g_clear_pointer(&process->rights, rights_unref);
    g_free(process);
}

/* Replaces an earlier thread of that number. */
static Task *add_task(Tasks *tasks, Process *process, pid_t tid)
{
    Task *earlier = find_task(tasks, tid);
    Task *task = g_new(Task, 1);
    *task = (Task){.tid = tid, .process = process, .born_ns = tasks->now_ns, .row = NO_ROW};
    task->link.data = task;
    if (tid == 0)
        g_strlcpy(task->name, IDLE_THREAD_NAME, sizeof task->name);
    process->threads++;
    g_hash_table_insert(tasks->threads, GINT_TO_POINTER(tid), task);
    if (earlier)
        free_task(tasks, earlier);
    return task;
}

static Task *get_task(Tasks *tasks, pid_t pid, pid_t tid)
{
    Task *task = find_task(tasks, tid);
    if (task && task->process->pid == pid)
        return task;
    Process *process = tasks_find_process(tasks, pid);
    return add_task(tasks, process ? process : add_process(tasks, pid, NULL), tid);
}

Tasks *tasks_new(Profile *profile, bool live)
{
    Tasks *tasks = g_new(Tasks, 1);
    *tasks = (Tasks){
        .profile = profile,
        .live = live,
        .threads = g_hash_table_new(NULL, NULL),
        .processes = g_hash_table_new(NULL, NULL),
        .shared_row = NO_ROW,
    };
    return tasks;
}

void tasks_free(Tasks *tasks)
{
    GHashTableIter iter;
    g_hash_table_iter_init(&iter, tasks->threads);
    for (void *task; g_hash_table_iter_next(&iter, NULL, &task);)
        free_task(tasks, task);
    g_hash_table_unref(tasks->threads);
    g_hash_table_unref(tasks->processes);
    g_free(tasks);
}

void tasks_advance(Tasks *tasks, uint64_t time_ns)
{
    tasks->now_ns = MAX(tasks->now_ns, time_ns);
}

Process *tasks_process(Tasks *tasks, pid_t pid, pid_t tid)
{
    return get_task(tasks, pid, tid)->process;
}

Whereabouts *tasks_whereabouts(Tasks *tasks, pid_t pid, pid_t tid)
{
    return &get_task(tasks, pid, tid)->whereabouts;
}

Whereabouts *tasks_find_whereabouts(Tasks *tasks, pid_t tid)
{
    Task *task = find_task(tasks, tid);
    return task ? &task->whereabouts : NULL;
}

static void read_name(Task *task)
{
    g_autofree char *path = system_path("proc/%d/task/%d/comm", task->process->pid, task->tid);
    g_autofree char *text = NULL;
    size_t length;
    if (g_file_get_contents(path, &text, &length, NULL))
        g_strlcpy(task->name, text, MIN(length, sizeof task->name)); /* without the line's end */
}

static bool old_enough(const Tasks *tasks, uint64_t born_ns)
{
    unsigned step = tasks->ended_rows / TASKS_ENDED_ROWS_PER_STEP;
    return step == 0 || tasks->now_ns - born_ns >= FIRST_MINIMUM_AGE_NS
                                                       << MIN(step - 1, MAX_DOUBLINGS);
}

static uint32_t shared_row(Tasks *tasks, Process *process)
{
    bool own = old_enough(tasks, process->born_ns);
    uint32_t *row = own ? &process->shared_row : &tasks->shared_row;
    if (*row == NO_ROW) {
        PROFILE_LOCK(tasks->profile);
        *row = profile_add_thread(tasks->profile, own ? process->pid : 0, 0, SHARED_ROW_NAME);
    }
    return *row;
}

uint32_t tasks_row(Tasks *tasks, pid_t pid, pid_t tid)
{
    Task *task = get_task(tasks, pid, tid);
    if (task->row != NO_ROW)
        return task->row;
    if (!old_enough(tasks, task->born_ns))
        return shared_row(tasks, task->process);
    if (!task->name[0] && tasks->live)
        read_name(task);
    tasks->ended_rows += task->ended;
    PROFILE_LOCK(tasks->profile);
    task->row = profile_add_thread(tasks->profile, pid, tid, task->name);
    return task->row;
}

void tasks_rename(Tasks *tasks, pid_t pid, pid_t tid, const char *name)
{
    Task *task = get_task(tasks, pid, tid);
    g_strlcpy(task->name, name, sizeof task->name);
    if (task->row == NO_ROW)
        return;
    PROFILE_LOCK(tasks->profile);
    profile_thread_at(tasks->profile, task->row)->name = profile_intern(tasks->profile, task->name);
}

void tasks_fork(Tasks *tasks, pid_t pid, pid_t tid, pid_t parent_pid, pid_t parent_tid)
{
    const Task *parent = find_task(tasks, parent_tid), *known = find_task(tasks, tid);
    Process *process = tasks_find_process(tasks, pid);
    char name[NAME_SIZE];
    g_strlcpy(name, parent ? parent->name : "", sizeof name);

    /* perf lists the threads that it finds in any order: a worker may precede its main one. */
    if (pid != parent_pid && pid == tid && (known || !process || tasks->now_ns > 0))
        process = add_process(tasks, pid, tasks_find_process(tasks, parent_pid));
    else if (!process)
        process = add_process(tasks, pid, NULL);
    else if (known && known->process == process && !known->ended)
        return; /* born during the attach, and already found in /proc */
    g_strlcpy(add_task(tasks, process, tid)->name, name, sizeof name);
}

void tasks_exec(Tasks *tasks, pid_t pid, pid_t tid)
{
    Task *task = get_task(tasks, pid, tid);
    /* A worker that execs takes over the number of the main thread, which has just ended. */
    if (task->ended)
        task = add_task(tasks, task->process, tid);
    set_space(tasks, task->process, address_space_new());
    task->process->rights_expire_ns = 0;
    task->process->seen_starting = true;
}

void tasks_exit(Tasks *tasks, pid_t tid)
{
    Task *task = find_task(tasks, tid);
    if (!task || task->ended)
        return;
    task->ended = true;
    tasks->ended_rows += task->row != NO_ROW;
    g_queue_push_tail_link(&tasks->ended, &task->link);
    if (tasks->ended.length > ENDED_THREADS_KEPT) {
        Task *oldest = g_queue_peek_head(&tasks->ended);
        g_hash_table_remove(tasks->threads, GINT_TO_POINTER(oldest->tid));
        free_task(tasks, oldest);
    }
}

void tasks_scan(Tasks *tasks, pid_t pid)
{
    g_autofree char *folder = system_path("proc/%d/task", pid);
    g_autoptr(GDir) threads = g_dir_open(folder, 0, NULL);
    for (const char *tid; threads && (tid = g_dir_read_name(threads));)
        read_name(get_task(tasks, pid, atoi(tid)));
}

Rights *tasks_rights(Tasks *tasks, Process *process, pid_t tid)
{
    if (tasks->now_ns < process->rights_expire_ns)
        return process->rights;
    process->rights_expire_ns = tasks->now_ns + RIGHTS_LIFETIME_NS;
    Rights *present = rights_of_process(process->pid, tid, NULL);
    if (present) {
        g_clear_pointer(&process->rights, rights_unref);
        process->rights = present;
    }
    return process->rights;
}

void tasks_map(Tasks *tasks, Process *process, const Mapping *mapping)
{
    tasks->mappings -= count_mappings(process);
    address_space_map(process->space, mapping);
    tasks->mappings += count_mappings(process);
}

void tasks_visit_mappings(Tasks *tasks, void (*visit)(const Mapping *mapping))
{
    /* Through the threads, because a process whose number was reused is in no other table. */
    g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);
    GHashTableIter iter;
    g_hash_table_iter_init(&iter, tasks->threads);
    for (void *task; g_hash_table_iter_next(&iter, NULL, &task);) {
        Process *process = ((Task *)task)->process;
        if (!g_hash_table_add(seen, process))
            continue;
        for (Mapping *mapping = NULL; (mapping = address_space_next(process->space, mapping));)
            visit(mapping);
    }
}

size_t tasks_thread_count(const Tasks *tasks)
{
    return g_hash_table_size(tasks->threads);
}

size_t tasks_mapping_count(const Tasks *tasks)
{
    return tasks->mappings;
}
