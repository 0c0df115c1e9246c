/* The processes and threads that records speak of, and the profile's row for each thread. */
#pragma once

#include "profiler/ingest/address_space.h"
#include "profiler/ingest/look.h"
#include "profiler/model/profile.h"

/* Once this many threads with rows of their own have ended, short-lived ones share a row. */
#define TASKS_ENDED_ROWS_PER_STEP 1024

typedef struct Tasks Tasks;

/* Lasts until a while after its last thread has ended. */
typedef struct {
    pid_t pid;
    uint64_t program;    /* differs between all processes, and changes at each exec */
    AddressSpace *space; /* changed through tasks_map() */
    uint64_t checked_ns; /* when its mappings were last compared with /proc */
    bool seen_starting;  /* a record told of its exec */
    uint64_t born_ns;    /* private from here on */
    uint32_t shared_row;
    Rights *rights;
    uint64_t rights_expire_ns;
    unsigned threads;
} Process;

/* With `live`, a name that no record gave is read from /proc. Takes the profile's lock itself. */
Tasks *tasks_new(Profile *profile, bool live);
void tasks_free(Tasks *tasks);

/* Sets the time of the calls that follow. */
void tasks_advance(Tasks *tasks, uint64_t time_ns);

/* These add the thread and its process if they are new. */
Process *tasks_process(Tasks *tasks, pid_t pid, pid_t tid);
uint32_t tasks_row(Tasks *tasks, pid_t pid, pid_t tid);
void tasks_rename(Tasks *tasks, pid_t pid, pid_t tid, const char *name);
void tasks_fork(Tasks *tasks, pid_t pid, pid_t tid, pid_t parent_pid, pid_t parent_tid);
void tasks_exec(Tasks *tasks, pid_t pid, pid_t tid);
void tasks_exit(Tasks *tasks, pid_t tid);

/* Where a thread was last seen. Each stack's innermost node is the instruction itself. */
typedef struct {
    uint32_t wait; /* at its last look that found it waiting */
    WaitReason reason;
    uint64_t seen_ns; /* by a look, or by a sample of user code */
    uint32_t seen_callers, seen_site;
    LookTimes last_look;
    unsigned samples; /* since then */
    bool ended;
} Whereabouts;

/* The first adds the thread if it is new, and the second gives NULL. */
Whereabouts *tasks_whereabouts(Tasks *tasks, pid_t pid, pid_t tid);
Whereabouts *tasks_find_whereabouts(Tasks *tasks, pid_t tid);

/* Adds the present threads of a live process. */
void tasks_scan(Tasks *tasks, pid_t pid);

/* What a live process may read; if it has ended, what it or its parent last could. May be NULL. */
Rights *tasks_rights(Tasks *tasks, Process *process, pid_t tid);

/* NULL if it is unknown. */
Process *tasks_find_process(Tasks *tasks, pid_t pid);

void tasks_map(Tasks *tasks, Process *process, const Mapping *mapping);
void tasks_visit_mappings(Tasks *tasks, void (*visit)(const Mapping *mapping));

/* Threads and mappings that are being followed. */
size_t tasks_thread_count(const Tasks *tasks);
size_t tasks_mapping_count(const Tasks *tasks);
