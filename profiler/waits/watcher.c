#include "profiler/waits/watcher.h"

#include "base/time.h"
#include "profiler/host/system_files.h"
#include "profiler/waits/account.h"
#include "profiler/waits/glimpse.h"

#include <stdatomic.h>
#include <unistd.h>

/* The mean time between passes, with and without threads that fall asleep and wake. */
#define LIVELY_PASS_US 5000.0
#define STEADY_PASS_US 100000.0
/* Of a CPU, for the looks at each kind of thread. A flood of new ones must not starve the others.
 */
#define NEWCOMER_SHARE 0.005
#define LIVELY_SHARE 0.01
#define STEADY_SHARE 0.003
/* A short profile needs its looks too. While a CPU is idle, the first seconds get so many more. */
#define EARLY_NS (10 * NS_PER_SECOND)
#define EARLY_FACTOR 4
/* What may be spent at once: at the start, it gets a few hundred threads their first look. */
#define MOST_CREDIT_NS 20e6
/* Above what replay's pauses take. */
#define LIVELY_WAITING_SHARE 0.02
#define LIVELY_MEMORY_NS NS_PER_SECOND
/* Long enough for a sample of a running thread at the usual rate. */
#define HOLDER_PATIENCE_US 1200

typedef struct {
    pid_t pid, tid, inner_tid;
    Account account; /* its times are 0 until the first look, unless its birth was seen */
    bool placed;     /* the last look found it waiting */
    bool refused;    /* these two are as in Glimpse */
    uint64_t mutex;
    uint64_t added_ns;
    uint64_t woke_ns; /* when it was last seen to wait for a part of the time */
} Watched;

/* Threads take turns, for as long as the credit lasts. */
typedef struct {
    GQueue threads;
    double share, credit_ns;
} Rota;

struct Watcher {
    size_t stack_bytes;
    Placement *placement;
    GThread *thread;
    GAsyncQueue *arrivals; /* Watched */
    GAsyncQueue *stop;
    GHashTable *by_tid; /* owns the Watched */
    Rota newcomers, lively, steady;
    bool sought_holder; /* in this pass */
    atomic_bool refused;
    GAsyncQueue *looks;
    Look *next; /* taken from those, but not due yet */
};

static bool is_lively(const Watched *thread)
{
    return thread->woke_ns && time_now_ns() < thread->woke_ns + LIVELY_MEMORY_NS;
}

/* The status takes longest to read. Of a thread that has long been asleep, the times tell enough.
 */
static bool read_if_dormant(const Watched *thread, ThreadReading *reading)
{
    *reading = thread->account.last;
    reading->time_ns = time_now_ns();
    return thread->placed && !is_lively(thread) &&
           thread_times_read(thread->pid, thread->tid, &reading->times) &&
           account_is_unmoved(&thread->account, reading);
}

static bool read_thread(Watched *thread, ThreadReading *reading, GlimpseRequest *request)
{
    ThreadStatus status;
    if (!thread_status_read(thread->pid, thread->tid, &status) ||
        !thread_times_read(thread->pid, thread->tid, &reading->times))
        return false;
    thread->inner_tid = status.inner_tid;
    reading->time_ns = time_now_ns();
    reading->sleeps = status.sleeps;
    reading->runnable = status.state == 'R';
    request->pid = thread->pid;
    request->tid = thread->tid;
    request->state = status.state;
    request->refused = thread->refused;
    return true;
}

static gboolean has_inner_tid(G_GNUC_UNUSED void *tid, void *thread, void *example)
{
    const Watched *a = thread, *b = example;
    return a->pid == b->pid && a->inner_tid == b->inner_tid;
}

/* Lets ingest know where the thread is: by a look if it waits, or else by a sample. */
static void await_place(Watcher *watcher, Watched *thread)
{
    ThreadReading now;
    GlimpseRequest request = {.stack_bytes = watcher->stack_bytes};
    if (!read_thread(thread, &now, &request) || now.runnable) {
        g_usleep(HOLDER_PATIENCE_US);
        return;
    }
    Look *look = glimpse_take(&request).look;
    look->times.from_ns = look->times.to_ns = now.time_ns;
    g_async_queue_push(watcher->looks, look);
    thread->placed &= account_is_unmoved(&thread->account, &now);
}

/* An unlock would have woken the waiter, or one like it, and so have changed the owner. */
static void seek_holder(Watcher *watcher, const Watched *waiter, Look *look)
{
    watcher->sought_holder = true;
    look->held_since_ns = time_now_ns();
    Watched owner = {waiter->pid, .inner_tid = glimpse_mutex_owner(waiter->tid, waiter->mutex)};
    Watched *holder =
        owner.inner_tid ? g_hash_table_find(watcher->by_tid, has_inner_tid, &owner) : NULL;
    if (!holder)
        return;
    await_place(watcher, holder);
    ThreadTimes times;
    if (glimpse_mutex_owner(waiter->tid, waiter->mutex) == owner.inner_tid &&
        thread_times_read(waiter->pid, waiter->tid, &times) &&
        times.turns == waiter->account.last.times.turns)
        look->holder = holder->tid;
}

static Look *find_place(Watcher *watcher, Watched *thread, const ThreadReading *now,
                        const GlimpseRequest *request)
{
    if (thread->placed && account_is_unmoved(&thread->account, now))
        return g_memdup2(&(Look){thread->pid, thread->tid, .found = FOUND_STILL_WAITING},
                         sizeof(Look));
    /* Even if it ran a moment ago. A wait that had to be seen twice would seldom be a short one. */
    Glimpse glimpse = glimpse_take(request);
    if (glimpse.refused)
        watcher->refused = thread->refused = true;
    thread->mutex = glimpse.mutex;
    return glimpse.look;
}

static bool comes_and_goes(const Look *look, const ThreadReading *now)
{
    double ns = (double)(look->times.to_ns - look->times.from_ns);
    bool slept_from_birth = now->sleeps <= 1 && ns > STEADY_PASS_US * 1000;
    return look->found != FOUND_STILL_WAITING && !slept_from_birth &&
           (double)look->times.waiting_ns > LIVELY_WAITING_SHARE * ns;
}

/* Returns false if the thread is gone. */
static bool look_at(Watcher *watcher, Watched *thread)
{
    ThreadReading now;
    GlimpseRequest request = {.stack_bytes = watcher->stack_bytes};
    if (!read_if_dormant(thread, &now) && !read_thread(thread, &now, &request))
        return false;
    uint64_t unseen_ns = thread->account.last.time_ns ? 0 : now.time_ns - thread->added_ns;
    /* A thread that calls exec takes over the number of its process's first. */
    if (!thread->account.last.time_ns || now.times.turns < thread->account.last.times.turns)
        *thread = (Watched){thread->pid, thread->tid, thread->inner_tid, account_new(now),
                            .woke_ns = now.runnable ? now.time_ns : 0};
    Look *look = find_place(watcher, thread, &now, &request);
    look->times = account_advance(&thread->account, &now);
    look->times.from_ns -= look->times.unseen_ns = unseen_ns;
    thread->placed = look->found != FOUND_RUNNABLE;
    if (comes_and_goes(look, &now))
        thread->woke_ns = now.time_ns;
    if (thread->placed && thread->mutex && !watcher->sought_holder)
        seek_holder(watcher, thread, look);
    g_async_queue_push(watcher->looks, look);
    return true;
}

static Rota *rota_of(Watcher *watcher, const Watched *thread)
{
    return is_lively(thread) ? &watcher->lively : &watcher->steady;
}

static void serve(Watcher *watcher, Rota *rota, double elapsed_ns)
{
    rota->credit_ns = MIN(rota->credit_ns + rota->share * elapsed_ns, MOST_CREDIT_NS);
    uint64_t start_ns = time_thread_cpu_ns();
    double spent_ns = 0;
    guint left = rota->threads.length;
    for (; left > 0 && (spent_ns < rota->credit_ns || !elapsed_ns); left--) {
        Watched *thread = g_queue_pop_head(&rota->threads);
        if (look_at(watcher, thread))
            g_queue_push_tail(&rota_of(watcher, thread)->threads, thread);
        else
            g_hash_table_remove(watcher->by_tid, GINT_TO_POINTER(thread->tid));
        spent_ns = (double)(time_thread_cpu_ns() - start_ns);
    }
    rota->credit_ns -= spent_ns;
    /* Another thread comes first each time, since only the first lock's holder is sought. */
    if (!left && rota->threads.length > 1)
        g_queue_push_tail_link(&rota->threads, g_queue_pop_head_link(&rota->threads));
}

static void admit_arrivals(Watcher *watcher)
{
    for (Watched *thread; (thread = g_async_queue_try_pop(watcher->arrivals));) {
        if (g_hash_table_contains(watcher->by_tid, GINT_TO_POINTER(thread->tid))) {
            g_free(thread);
            continue;
        }
        g_hash_table_insert(watcher->by_tid, GINT_TO_POINTER(thread->tid), thread);
        g_queue_push_tail(&watcher->newcomers.threads, thread);
    }
}

/* An `elapsed_ns` of 0 lifts the limit on its cost. */
static void run_pass(Watcher *watcher, double elapsed_ns)
{
    admit_arrivals(watcher);
    watcher->sought_holder = false;
    serve(watcher, &watcher->lively, elapsed_ns);
    serve(watcher, &watcher->steady, elapsed_ns);
    serve(watcher, &watcher->newcomers, elapsed_ns);
}

static double pace(const Watcher *watcher, uint64_t age_ns)
{
    return age_ns < EARLY_NS && placement_contention(watcher->placement) <= 0 ? EARLY_FACTOR : 1;
}

/* Random, so as not to fall into step with the target. Waking for nothing would cost it too. */
static guint64 pause_us(const Watcher *watcher, uint64_t age_ns)
{
    const Rota *lively = &watcher->lively;
    double mean_us = lively->threads.length || watcher->newcomers.threads.length
                         ? -lively->credit_ns / (lively->share * pace(watcher, age_ns)) / 1000
                         : MIN((double)age_ns / 1000, STEADY_PASS_US);
    return (guint64)(MAX(mean_us, LIVELY_PASS_US) * g_random_double_range(0.5, 1.5));
}

static void *watch(void *data)
{
    Watcher *watcher = data;
    uint64_t start_ns = time_now_ns(), pass_ns = start_ns;
    while (!g_async_queue_timeout_pop(watcher->stop, pause_us(watcher, pass_ns - start_ns))) {
        uint64_t before_ns = pass_ns;
        pass_ns = time_now_ns();
        run_pass(watcher, (double)(pass_ns - before_ns) * pace(watcher, pass_ns - start_ns));
    }
    run_pass(watcher, 0);
    return NULL;
}

Watcher *watcher_new(size_t stack_bytes, Placement *placement)
{
    ThreadTimes own;
    if (!thread_times_read(getpid(), getpid(), &own) || !own.turns)
        return NULL;
    Watcher *watcher = g_new(Watcher, 1);
    *watcher = (Watcher){
        .stack_bytes = stack_bytes,
        .placement = placement,
        .arrivals = g_async_queue_new_full(g_free),
        .stop = g_async_queue_new(),
        .by_tid = g_hash_table_new_full(NULL, NULL, NULL, g_free),
        .newcomers = {.share = NEWCOMER_SHARE, .credit_ns = MOST_CREDIT_NS},
        .lively = {.share = LIVELY_SHARE, .credit_ns = MOST_CREDIT_NS},
        .steady = {.share = STEADY_SHARE},
        .looks = g_async_queue_new_full(g_free),
    };
    watcher->thread = g_thread_new("waits", watch, watcher);
    return watcher;
}

void watcher_stop(Watcher *watcher)
{
    g_async_queue_push(watcher->stop, watcher);
    g_clear_pointer(&watcher->thread, g_thread_join);
}

void watcher_free(Watcher *watcher)
{
    if (!watcher)
        return;
    watcher_stop(watcher);
    g_queue_clear(&watcher->newcomers.threads);
    g_queue_clear(&watcher->lively.threads);
    g_queue_clear(&watcher->steady.threads);
    g_hash_table_unref(watcher->by_tid);
    g_async_queue_unref(watcher->arrivals);
    g_async_queue_unref(watcher->stop);
    g_async_queue_unref(watcher->looks);
    g_free(watcher->next);
    g_free(watcher);
}

void watcher_add_thread(Watcher *watcher, pid_t pid, pid_t tid, uint64_t born_ns)
{
    Watched thread = {pid, tid, .account = account_new((ThreadReading){born_ns, .runnable = true}),
                      .added_ns = time_now_ns(), .woke_ns = born_ns};
    g_async_queue_push(watcher->arrivals, g_memdup2(&thread, sizeof thread));
}

void watcher_add_process(Watcher *watcher, pid_t pid)
{
    g_autoptr(GPtrArray) names = system_list("proc/%d/task", pid);
    for (guint i = 0; i < names->len; i++)
        watcher_add_thread(watcher, pid, (pid_t)g_ascii_strtoll(names->pdata[i], NULL, 10), 0);
}

Look *watcher_take(Watcher *watcher, uint64_t until_ns)
{
    if (!watcher->next)
        watcher->next = g_async_queue_try_pop(watcher->looks);
    const Look *look = watcher->next;
    /* The holder's samples come first. */
    uint64_t due_ns = !look          ? 0
                      : look->holder ? look->held_since_ns + HOLDER_PATIENCE_US * UINT64_C(1000)
                                     : look->times.to_ns;
    return look && due_ns <= until_ns ? g_steal_pointer(&watcher->next) : NULL;
}

bool watcher_was_refused(Watcher *watcher)
{
    return watcher->refused;
}
