/*
 * The one type that every producer fills and every report reads. It keeps what was observed; blame,
 * pooling and scaling belong to reports/.
 *
 * Threads that share a profile hold its lock for every field and function here. Strings, frames,
 * images, functions, sites and sources stay where they are until the profile is freed, and indexes
 * into their arrays never change.
 *
 * Anyone may read the fields. All that is added or summed goes through the functions below; only
 * the facts that describe a run are set directly, by the one producer that knows them.
 */
#pragma once

#include "base/hash.h"
#include "base/time.h"
#include "profiler/model/access.h"
#include "profiler/model/code.h"
#include "profiler/model/role.h"
#include "profiler/model/wall_time.h"
#include "profiler/model/warm.h"
#include "profiler/model/window.h"

#define PROFILE_BUCKETS 128
#define PROFILE_FIRST_BUCKET_NS UINT64_C(10000000)
#define PROFILE_MAX_EVENTS 256
#define PROFILE_MAX_CORE_TYPES 8
#define PROFILE_MAX_WINDOWS 256
#define PROFILE_MAX_WARM_BLOCKS 4096

typedef enum {
    METHOD_AUTO, /* only as a request */
    METHOD_COUNTERS,
    METHOD_REPLAY,
    METHOD_TIMER,
    METHOD_COUNT,
} Method;

const char *method_name(Method method);
Method method_from_name(const char *name); /* METHOD_COUNT if there is none */

/* What kept the target from a CPU that it wanted. */
typedef struct {
    double quota_cpus; /* of its cgroup */
    uint64_t periods;  /* of that quota, in which the group ran */
    uint64_t throttled_periods;
    uint64_t wanted_ticks, stolen_ticks; /* of the whole machine; a hypervisor took the second */
} Hindrance;

/* Facts about the whole run. Strings are interned or NULL; zero means unknown or none. */
typedef struct {
    Method method;
    const char *method_reason; /* why no better method is used, and what would allow it */
    const char *replay_note;   /* why replay verifies little or nothing at present */
    const char *command, *host, *cpu_name;
    pid_t pid;
    int64_t started;  /* Unix time */
    bool user_only;   /* kernel code was not sampled */
    bool kernel_only; /* user code was not */
    bool has_stacks;
    bool watched;  /* its wall times are the scheduler's sums, and not perf's samples of waits */
    bool complete; /* collection ended in an orderly way */
    bool partial;  /* not a whole run of the program: attached, zeroed, or stopped early */
    bool rough_counts; /* hardware events may have missed time, or be charged to other code */
    uint64_t wall_ns;
    uint64_t cpu_ns; /* of the target */
    /* With `user_only`: CPU time with the kernel's, and the part of it that had timer samples. */
    uint64_t clock_ns, clock_user_ns;
    double ghz;            /* the core's real clock */
    double sample_cost_ns; /* the part of each timer period that went into taking the sample */
    uint64_t lost, throttled;
    uint64_t pause_max_ns, pause_total_ns;
    uint64_t pauses, pauses_over_1ms, pause_overruns; /* the last went past their limit */
    double pause_share;  /* of the time of the thread that was paused most */
    uint64_t own_cpu_ns; /* what ipcprof and its sandbox used */
    uint64_t windows_tried;
    uint64_t replayed_ns, replay_cpu_ns; /* the length of the replayed windows, and their cost */
    Hindrance hindrance;
    Machine machine;
} ProfileInfo;

/* What a profile holds beyond sampled time. Reports ask for these, and not for the method. */
typedef enum {
    HAS_HARDWARE_COUNTS, /* cycles, instructions and misses are measured */
    HAS_WINDOWS,         /* instructions are counted in short windows, to be extrapolated */
    HAS_MODELLED_MISSES, /* the windows' misses come from models of the caches and the predictor */
    HAS_PAUSES,          /* the target was paused now and then */
    HAS_CPI,             /* instructions are counted in some way, or soon will be */
} Capability;

bool profile_has(const ProfileInfo *info, Capability capability);

typedef struct {
    const char *name;
    Role role;
    uint32_t core_type;
    double scale;            /* undoes multiplexing: 1 if it always ran */
    const char *unavailable; /* why it was refused or never ran; NULL if it counts */
    uint64_t samples, total; /* kept by profile_add_count(): the unscaled sum of periods */
} Event;

typedef struct {
    pid_t pid, tid; /* tid 0 stands for many short-lived threads */
    const char *name;
} Thread;

/* Stacks form a tree. A stack is the index of its innermost caller's node. */
typedef struct {
    uint32_t caller; /* always a lower index */
    uint32_t site;   /* inside the calling instruction; meaningless in the two roots */
} StackNode;

#define STACK_ROOT 0U /* no callers, or none collected */
#define STACK_CUT 1U  /* the root of stacks whose outer frames are missing */

/* What took a thread into the kernel. These numbers are saved. */
typedef enum {
    ENTRY_UNKNOWN,
    ENTRY_CALL,
    ENTRY_FAULT, /* nearly always a page fault */
    ENTRY_INTERRUPT,
    ENTRY_CAUSE_COUNT,
} EntryCause;

typedef struct {
    uint32_t thread, stack, site;
    uint32_t
        entry; /* in the kernel: 1 + the site of the instruction that called or faulted, or 0 */
    uint16_t event;
    uint8_t entry_cause; /* an EntryCause */
    bool exact;          /* the site is the instruction that caused the event, not a later one */
    uint64_t samples, weight;
    /* The time of samples without stacks for which its stack stands. It may have no samples itself.
     */
    uint64_t stack_ns;
} Count;

typedef struct {
    GHashTable *counts;     /* a set of Count, distinct in all but their last three fields */
    GHashTable *wall_times; /* the same of WallTime, and its last two */
    uint64_t revision, wall_revision; /* each changes whenever its set does */
} Bucket;

typedef struct {
    GMutex lock;
    ProfileInfo info;
    GPtrArray *warnings; /* interned */
    CoreType core_types[PROFILE_MAX_CORE_TYPES];
    uint32_t core_type_count;
    GArray *events;       /* Event, in the order of the recording */
    GArray *threads;      /* Thread */
    GPtrArray *images;    /* Image */
    GPtrArray *functions; /* Function */
    GPtrArray *sites;     /* Site */
    GArray *stacks;       /* StackNode */
    GHashTable *sources;  /* interned path -> Source */
    uint64_t origin_ns;   /* while live: CLOCK_MONOTONIC at the profile's time 0 */
    uint64_t bucket_ns;   /* doubles whenever the run outgrows the buckets */
    Bucket buckets[PROFILE_BUCKETS];
    GPtrArray *windows;         /* Window, in the order added */
    GArray *warm_blocks;        /* WarmBlock */
    GHashTable *accesses;       /* site index -> Access */
    struct ProfileIndex *index; /* private */
} Profile;

Profile *profile_new(void);
void profile_free(Profile *profile);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Profile, profile_free)

/* Holds the lock until the end of the enclosing scope. */
#define PROFILE_LOCK(profile) \
    g_autoptr(GMutexLocker) profile_locker G_GNUC_UNUSED = g_mutex_locker_new(&(profile)->lock)

/*
 * The profile's copy of `text`, made printable by text_printable(). Equal texts give one pointer,
 * and NULL gives NULL. The functions below intern the strings that they are given.
 */
const char *profile_intern(Profile *profile, const char *text);
const SourceFrame *profile_intern_frame(Profile *profile, const SourceFrame *frame);

/* The same for an error's message, whose lines it joins. */
const char *profile_intern_message(Profile *profile, const char *message);

/* Adds a warning, unless it is there already. */
void profile_warn(Profile *profile, const char *format, ...) G_GNUC_PRINTF(2, 3);

/* These return the new index. The caller keeps within the limits above. */
uint32_t profile_add_core_type(Profile *profile, const CoreType *core);
uint32_t profile_add_event(Profile *profile, const char *name, Role role, uint32_t core_type);
uint32_t profile_add_thread(Profile *profile, pid_t pid, pid_t tid, const char *name);

/* Takes `module`, which may be NULL. */
Image *profile_add_image(Profile *profile, ImageKind kind, Arch arch, const char *path,
                         const char *build_id, Module *module);

/* Returns the function that already starts there, if one does. Does not take `symbol->name`. */
Function *profile_add_function(Profile *profile, Image *image, const Symbol *symbol);

/* Takes `text`, and does nothing if the profile has that file already. */
void profile_add_source(Profile *profile, const char *path, bool newer, GBytes *text);

/* These find the item, or add it. */
uint32_t profile_site(Profile *profile, Image *image, uint64_t offset);
uint32_t profile_stack(Profile *profile, uint32_t caller, uint32_t site);
Access *profile_access(Profile *profile, uint32_t site);

/* Adds to the bucket of `time_ns`, counted from the profile's start. */
void profile_add_count(Profile *profile, uint64_t time_ns, const Count *count);

/* Spreads it evenly over the buckets of that stretch, which is counted in the same way. */
void profile_add_wall_time(Profile *profile, uint64_t from_ns, uint64_t to_ns,
                           const WallTime *time);

/* Multiplies the weight of every count by what `factor` says of it. */
void profile_reweigh_counts(Profile *profile,
                            double (*factor)(const void *context, const Count *count),
                            const void *context);

/*
 * Adds what collecting has lost and cost: the fields of `info` from `lost` to `hindrance`. Of
 * the longest pause and of `pause_share` it keeps the larger.
 */
void profile_add_costs(Profile *profile, const ProfileInfo *info);

void profile_set_clock(Profile *profile, double ghz, double sample_cost_ns);

/* Merges buckets until they are at least this wide. */
void profile_widen_buckets(Profile *profile, uint64_t bucket_ns);

/* Takes the window. At the limit, the one closest in time to another of its thread goes. */
void profile_add_window(Profile *profile, Window *window);
void profile_remove_window(Profile *profile, guint index);

/* Does nothing once its site has enough timings, or the profile is at the limit. */
void profile_add_warm_block(Profile *profile, const WarmBlock *block);

/*
 * Forgets counts, wall times, windows, timings, accesses and the run's totals, and restarts time at
 * `origin_ns`. Names stay. Producers therefore add to the totals in `info`, and drop what predates
 * the origin.
 */
void profile_clear(Profile *profile, uint64_t origin_ns);

static inline Event *profile_event_at(const Profile *profile, uint32_t index)
{
    return &g_array_index(profile->events, Event, index);
}

static inline Thread *profile_thread_at(const Profile *profile, uint32_t index)
{
    return &g_array_index(profile->threads, Thread, index);
}

static inline Site *profile_site_at(const Profile *profile, uint32_t index)
{
    return g_ptr_array_index(profile->sites, index);
}

/* Visits counts bucket by bucket: `for (CountIter i = profile_counts(p); count_next(&i);)`. */
typedef struct {
    const Count *count;
    uint32_t bucket;
    const Profile *profile; /* private from here on */
    GHashTableIter position;
} CountIter;

CountIter profile_counts(const Profile *profile);
bool count_next(CountIter *iter);

/* The same for wall times. */
typedef struct {
    const WallTime *time;
    uint32_t bucket;
    const Profile *profile; /* private from here on */
    GHashTableIter position;
} WallTimeIter;

WallTimeIter profile_wall_times(const Profile *profile);
bool wall_time_next(WallTimeIter *iter);
