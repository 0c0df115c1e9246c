/* From the scheduler's sums to a thread's split, and from made-up waits to their rows. */
#include "profiler/host/hindrance.h"
#include "profiler/merge/merge.h"
#include "profiler/waits/account.h"
#include "reports/analyze.h"
#include "reports/table/labels.h"
#include "reports/table/wait_findings.h"
#include "tests/unit/fake_kernel.h"
#include "tests/unit/tables.h"
#include "tests/unit/unit.h"

#include <math.h>

#define TICK_MS 4
#define LOOK_MS 7
#define RUN_MS 3000

/* A thread that runs, is ready and waits for so long in turns. Stolen time is in no sum. */
static const struct {
    unsigned running, ready, waiting, stolen;
} cycles[] = {
    {10, 0, 0, 0}, {3, 0, 7, 0}, {20, 80, 0, 0}, {1, 1, 1, 0}, {2, 3, 95, 0}, {8, 0, 0, 2},
};

START_TEST(the_split_survives_the_lag_of_the_sums)
{
    unsigned running = cycles[_i].running, ready = cycles[_i].ready, waiting = cycles[_i].waiting;
    unsigned period = running + ready + waiting + cycles[_i].stolen;
    ThreadReading now = {NS_PER_SECOND, .runnable = true};
    Account account = account_new(now);
    LookTimes sum = {0};
    for (uint64_t ms = 0, ran_ms = 0; ms < RUN_MS; ms++) {
        unsigned phase = ms % period;
        ran_ms += phase < running;
        if (ms % TICK_MS == 0 || phase == running - 1)
            now.times.running_ns = ran_ms * NS_PER_MS;
        if (phase == period - 1)
            now.times = (ThreadTimes){now.times.running_ns, now.times.ready_ns + ready * NS_PER_MS,
                                      now.times.turns + 1};
        now.sleeps += waiting && phase == running;
        now.runnable = phase < running || phase >= running + waiting;
        now.time_ns += NS_PER_MS;
        LookTimes look = ms % LOOK_MS ? (LookTimes){0} : account_advance(&account, &now);
        sum.running_ns += look.running_ns;
        sum.ready_ns += look.ready_ns;
        sum.waiting_ns += look.waiting_ns;
    }
    double all_ns = RUN_MS * (double)NS_PER_MS;
    ck_assert_double_eq_tol(sum.running_ns / all_ns, (double)running / period, 0.01);
    ck_assert_double_eq_tol(sum.ready_ns / all_ns, (double)(ready + cycles[_i].stolen) / period,
                            0.01);
    ck_assert_double_eq_tol(sum.waiting_ns / all_ns, (double)waiting / period, 0.01);
    ck_assert(waiting || !sum.waiting_ns);
}

static Profile *watched_profile(void)
{
    Profile *profile = profile_new();
    profile->info =
        (ProfileInfo){.method = METHOD_TIMER, .watched = true, .wall_ns = NS_PER_SECOND};
    profile_add_core_type(profile, &(CoreType){.family = "generic"});
    profile_add_event(profile, "task-clock", ROLE_TIME, 0);
    profile_add_image(profile, IMAGE_FILE, ARCH_X86_64, "/home/app", NULL, NULL);
    profile_add_image(profile, IMAGE_FILE, ARCH_X86_64, "/lib/libc.so.6", NULL, NULL);
    return profile;
}

static uint32_t add_call(Profile *profile, uint32_t caller, guint image, const char *name)
{
    Symbol symbol = {(char *)name, .offset = 16 * (uint64_t)g_str_hash(name), .size = 16};
    Function *function = profile_add_function(profile, profile->images->pdata[image], &symbol);
    uint32_t site = profile_site(profile, function->image, symbol.offset);
    profile_site_at(profile, site)->function = function;
    return profile_stack(profile, caller, site);
}

static void add(Profile *profile, WallTime time, double seconds)
{
    time.ns = (uint64_t)(seconds * (double)NS_PER_SECOND);
    profile_add_wall_time(profile, 0, NS_PER_SECOND - 1, &time);
}

typedef struct {
    unsigned count;
    double running;
    const char *function, *callee;
    WaitReason reason;
} Threads;

/* Each waits at one place for all of the second in which it does not run. */
static void add_threads(Profile *profile, const Threads *threads)
{
    for (unsigned i = 0; i < threads->count; i++) {
        uint32_t thread =
            profile_add_thread(profile, 5, 5 + (pid_t)profile->threads->len, "thread");
        uint32_t own = add_call(profile, STACK_ROOT, 0, threads->function);
        uint32_t stack = add_call(profile, own, 1, threads->callee);
        add(profile, (WallTime){thread, .kind = WALL_RUNNING}, threads->running);
        add(profile, (WallTime){thread, .kind = WALL_WAITING}, 1 - threads->running);
        add(profile, (WallTime){thread, stack, 0, WALL_GLIMPSE, threads->reason, .looks = 50}, 0.5);
    }
}

static const struct {
    Threads matter, others;
    bool others_idle;
} programs[] = {
    {{1, 0.4, "work", "read", WAIT_PIPE}, {50, 0, "pool", "pthread_cond_wait", WAIT_LOCK}, true},
    /* Work that is dealt out evenly leaves every thread of a pool a little busy. */
    {{1, 0.4, "work", "read", WAIT_PIPE}, {20, 0.05, "pool", "sem_wait", WAIT_LOCK}, true},
    {{1, 0.001, "work", "recv", WAIT_NETWORK}, {9, 0, "pool", "read", WAIT_PIPE}, true},
    {{1, 0.001, "work", "usleep", WAIT_SLEEP}, {1, 0.002, "main", "pthread_join", WAIT_LOCK}, true},
    {{1, 0.5, "work", "usleep", WAIT_SLEEP}, {1, 0, "timer", "usleep", WAIT_SLEEP}, true},
    {{1, 0.5, "work", "usleep", WAIT_SLEEP},
     {4, 0, "take", "pthread_mutex_lock", WAIT_LOCK},
     false},
    {{1, 0.5, "work", "usleep", WAIT_SLEEP}, {1, 0, "flush", "fsync", WAIT_DISK}, false},
    {{1, 0.5, "work", "usleep", WAIT_SLEEP}, {8, 0.05, "query", "recv", WAIT_NETWORK}, false},
    {{1, 0.9, "work", "usleep", WAIT_SLEEP},
     {1, 0.3, "eat", "pthread_cond_wait", WAIT_LOCK},
     false},
    {{1, 0, "work", "pthread_mutex_lock", WAIT_LOCK}, {5, 0, "pool", "sem_wait", WAIT_LOCK}, true},
    /* A pool that does all the work may be waiting for a reply, or for a scarce connection. */
    {{1, 0.02, "work", "fsync", WAIT_DISK}, {4, 0.06, "ask", "poll", WAIT_POLL}, false},
    {{1, 0.02, "work", "fsync", WAIT_DISK},
     {6, 0.03, "queue", "pthread_cond_wait", WAIT_LOCK},
     false},
    {{1, 0.5, "work", "usleep", WAIT_SLEEP},
     {4, 0, "java", "ObjectMonitor::EnterI", WAIT_LOCK},
     false},
    {{1, 0.001, "work", "usleep", WAIT_SLEEP},
     {1, 0.02, "runtime.sysmon", "usleep", WAIT_SLEEP},
     true},
};

START_TEST(idle_threads_do_not_drown_the_others)
{
    const Threads *matter = &programs[_i].matter, *others = &programs[_i].others;
    g_autoptr(Profile) profile = watched_profile();
    add_threads(profile, others);
    add_threads(profile, matter);
    g_autoptr(Table) table = tabulate(profile, BY_WAIT, NULL);
    bool idle = programs[_i].others_idle;
    const Row *own = row_at(table, !idle), *other = row_at(table, idle);
    double others_seconds = others->count * (1 - others->running);
    double working = 1 + others->count - (idle ? others_seconds : 0);
    ck_assert_str_eq(own->function, "work");
    ck_assert_double_eq_tol(own->values[METRIC_SHARE], (1 - matter->running) / working, 1e-6);
    ck_assert_double_eq_tol(other->values[METRIC_WAIT_SECONDS], others_seconds, 1e-6);
    ck_assert_double_eq_tol(other->values[METRIC_IDLE_SECONDS], idle * others_seconds, 1e-6);
    ck_assert_double_eq(other->values[METRIC_THREADS], others->count);

    double waiting = (1 - matter->running + !idle * others_seconds) / working;
    g_autoptr(Table) times = tabulate(profile, BY_TIME, NULL);
    ck_assert_double_eq_tol(table->total.values[METRIC_WALL_WAITING], waiting, 1e-6);
    ck_assert_double_eq_tol(row_at(times, 10)->values[METRIC_WALL_WAITING], waiting, 1e-3);
}

START_TEST(glimpses_share_the_measured_waiting)
{
    g_autoptr(Profile) profile = watched_profile();
    uint32_t thread = profile_add_thread(profile, 5, 5, "main");
    uint32_t brief = add_call(profile, add_call(profile, STACK_ROOT, 0, "brief"), 1, "read");
    uint32_t longer = add_call(profile, add_call(profile, STACK_ROOT, 0, "longer"), 1, "poll");
    uint32_t cut = add_call(profile, STACK_CUT, 1, "read");
    add(profile, (WallTime){thread, .kind = WALL_RUNNING}, 0.2);
    add(profile, (WallTime){thread, .kind = WALL_READY}, 0.1);
    add(profile, (WallTime){thread, .kind = WALL_WAITING}, 0.4);
    add(profile, (WallTime){thread, longer, 0, WALL_WAITING_AT, WAIT_POLL, .looks = 1}, 0.3);
    add(profile, (WallTime){thread, longer, 0, WALL_GLIMPSE, WAIT_POLL, .looks = 1}, 0.15);
    add(profile, (WallTime){thread, brief, 0, WALL_GLIMPSE, WAIT_PIPE, .looks = 1}, 0.02);
    add(profile, (WallTime){thread, cut, 0, WALL_GLIMPSE, WAIT_PIPE, .looks = 1}, 0.13);
    g_autoptr(Profile) twice = watched_profile();
    twice->info.wall_ns = 0;
    ck_assert(profile_merge(twice, profile, NULL) && profile_merge(twice, profile, NULL));
    g_autoptr(Table) table = _i ? tabulate(twice, BY_WAIT, NULL) : tabulate(profile, BY_WAIT, NULL);

    static const struct {
        const char *label;
        double seconds;
    } rows[] = {{"poll: longer", 0.5}, {"pipe: brief", 0.2}, {"cpu", 0.1}};
    ck_assert_uint_eq(table->rows->len, G_N_ELEMENTS(rows));
    for (guint i = 0; i < table->rows->len; i++) {
        g_autofree char *label = label_name(row_at(table, i), BY_WAIT);
        ck_assert_str_eq(label, rows[i].label);
        ck_assert_double_eq_tol(row_at(table, i)->values[METRIC_WAIT_SECONDS],
                                (1 + _i) * rows[i].seconds, 1e-6);
    }
    g_autoptr(Table) half = tabulate(profile, BY_THREAD, &(Filter){.to_ns = NS_PER_SECOND / 2});
    ck_assert_double_eq_tol(row_at(half, 0)->values[METRIC_WAIT_SECONDS], 0.4, 1e-6);
    ck_assert_str_eq(row_at(half, 0)->wait_reason, "poll");
}

/* Each child lives for 10 ms, and sleeps for 8. Looks saw only one in four of them. */
START_TEST(threads_that_no_look_saw_wait_like_the_others)
{
    g_autoptr(Profile) profile = watched_profile();
    uint32_t nap = add_call(profile, add_call(profile, STACK_ROOT, 0, "nap"), 1, "usleep");
    uint32_t site = profile_site(profile, profile->images->pdata[0], 0);
    add_threads(profile, &(Threads){1, 0.5, "listen", "read", WAIT_PIPE});
    for (pid_t child = 100; child < 200; child++) {
        uint32_t thread = profile_add_thread(profile, child, child, "thread");
        profile_add_count(
            profile, 0,
            &(Count){.thread = thread, .site = site, .samples = 2, .weight = 2 * NS_PER_MS});
        if (child % 4) {
            add(profile, (WallTime){thread, .kind = WALL_UNSEEN}, 0.010);
            continue;
        }
        add(profile, (WallTime){thread, .kind = WALL_RUNNING}, 0.002);
        add(profile, (WallTime){thread, .kind = WALL_WAITING}, 0.008);
        add(profile, (WallTime){thread, nap, 0, WALL_GLIMPSE, WAIT_SLEEP, .looks = 1}, 0.005);
    }
    g_autoptr(Table) table = tabulate(profile, BY_WAIT, NULL);
    ck_assert_uint_eq(table->rows->len, 2);
    ck_assert_str_eq(row_at(table, 0)->function, "nap");
    ck_assert_double_eq_tol(row_at(table, 0)->values[METRIC_WAIT_SECONDS], 0.8, 1e-4);
    ck_assert_double_eq(row_at(table, 0)->values[METRIC_THREADS], 100);
    ck_assert_double_eq_tol(table->total.values[METRIC_WALL_WAITING], 1.3 / 2, 1e-4);
}

/* A thousand threads that each queue for a moment as they start. */
START_TEST(the_queueing_of_idle_threads_is_idle)
{
    g_autoptr(Profile) profile = watched_profile();
    add_threads(profile, &(Threads){1000, 0, "pool", "pause", WAIT_SLEEP});
    for (uint32_t thread = 0; thread < 1000; thread++)
        add(profile, (WallTime){thread, .kind = WALL_READY}, 0.002);
    add_threads(profile, &(Threads){1, 0.25, "work", "usleep", WAIT_SLEEP});
    g_autoptr(Table) table = tabulate(profile, _i ? BY_TIME : BY_WAIT, NULL);
    const Row *whole = _i ? row_at(table, 10) : &table->total;
    ck_assert_double_eq_tol(whole->values[METRIC_WALL_WAITING], 0.75, 0.02);
    ck_assert_double_eq_tol(whole->values[METRIC_WALL_READY], 0, 0.02);
}

START_TEST(a_holder_that_is_stuck_at_a_lock_is_a_deadlock)
{
    g_autoptr(Profile) profile = watched_profile();
    uint32_t thread = profile_add_thread(profile, 5, 5, "main");
    uint32_t stack =
        add_call(profile, add_call(profile, STACK_ROOT, 0, "take"), 1, "pthread_mutex_lock");
    uint32_t holder = add_call(profile, add_call(profile, STACK_ROOT, 0, "hold"), 1,
                               _i == 1 ? "usleep" : "pthread_mutex_lock");
    add(profile, (WallTime){thread, .kind = WALL_WAITING}, _i == 2);
    add(profile,
        (WallTime){thread, stack, holder, _i == 2 ? WALL_GLIMPSE : WALL_WAITING_AT, WAIT_LOCK, 0,
                   9},
        1);
    g_autoptr(Table) table = tabulate(profile, BY_WAIT, NULL);
    ck_assert_pstr_eq(row_at(table, 0)->holder.function, "hold");
    ck_assert_int_eq(strstr(row_at(table, 0)->advice, "deadlock") != NULL, _i == 0);
}

/* Of 100 searches, so many found the holder in each of two functions. */
static const struct {
    unsigned first, second;
    const char *named;
} holders[] = {{60, 10, "first"}, {25, 0, "first"}, {10, 0, NULL}, {0, 0, NULL}};

START_TEST(a_holder_is_named_only_if_it_was_often_found)
{
    g_autoptr(Profile) profile = watched_profile();
    uint32_t thread = profile_add_thread(profile, 5, 5, "main");
    uint32_t stack =
        add_call(profile, add_call(profile, STACK_ROOT, 0, "take"), 1, "pthread_mutex_lock");
    const uint32_t found[] = {add_call(profile, STACK_ROOT, 0, "first"),
                              add_call(profile, STACK_ROOT, 0, "second"), STACK_CUT};
    const unsigned looks[] = {holders[_i].first, holders[_i].second,
                              100 - holders[_i].first - holders[_i].second};
    for (size_t i = 0; i < G_N_ELEMENTS(found); i++)
        add(profile, (WallTime){thread, stack, found[i], WALL_WAITING_AT, WAIT_LOCK, 0, looks[i]},
            looks[i] / 100.0);
    g_autoptr(Table) table = tabulate(profile, BY_WAIT, NULL);
    ck_assert_pstr_eq(row_at(table, 0)->holder.function, holders[_i].named);
    g_autoptr(GArray) findings = wait_findings_new(table->analysis);
    ck_assert_str_eq(g_array_index(findings, Finding, 0).name, "lock in take, app");
}

START_TEST(a_quota_and_a_hypervisor_are_named)
{
    static const char *const groups[] = {"0::/pod/app\n", "3:cpu,cpuacct:/pod/app\n"};
    static const char *const stats[] = {"sys/fs/cgroup/pod/cpu.stat",
                                        "sys/fs/cgroup/cpu,cpuacct/pod/cpu.stat"};
    g_autoptr(FakeKernel) fake = fake_kernel_new(NULL);
    fake_kernel_write(fake, "proc/7/cgroup", "%s", groups[_i]);
    fake_kernel_write(fake, "sys/fs/cgroup/pod/cpu.max", "50000 100000\n");
    fake_kernel_write(fake, "sys/fs/cgroup/cpu,cpuacct/pod/cpu.cfs_quota_us", "50000\n");
    fake_kernel_write(fake, "sys/fs/cgroup/cpu,cpuacct/pod/cpu.cfs_period_us", "100000\n");
    g_autoptr(GArray) pids = g_array_append_vals(g_array_new(0, 0, sizeof(pid_t)), &(pid_t){7}, 1);
    g_autoptr(Profile) profile = watched_profile();
    HindranceMeter *meter = hindrance_meter_new();
    for (int step = 1; step <= 3; step++) {
        fake_kernel_write(fake, stats[_i], "nr_periods %d\nnr_throttled %d\n", 900 + 10 * step,
                          6 * step);
        fake_kernel_write(fake, "proc/stat", "cpu  %d 0 %d %d 5 0 0 %d 0 0\ncpu0 1 1 1 1\n",
                          50 * step, 25 * step, 300 * step, 7000 + 25 * step);
        profile_add_costs(profile, &(ProfileInfo){.hindrance = hindrance_meter_read(meter, pids)});
    }
    hindrance_meter_free(meter);
    g_autoptr(Analysis) analysis = analysis_new(profile, NULL);
    g_autoptr(GPtrArray) notes = label_notes(analysis);
    ck_assert_uint_eq(notes->len, 2);
    ck_assert_ptr_nonnull(strstr(notes->pdata[0], "quota of 0.5 CPUs throttled the target in 60%"));
    ck_assert_ptr_nonnull(strstr(notes->pdata[1], "the hypervisor stole 25%"));
}

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, the_split_survives_the_lag_of_the_sums, 0, G_N_ELEMENTS(cycles));
    tcase_add_loop_test(tests, idle_threads_do_not_drown_the_others, 0, G_N_ELEMENTS(programs));
    tcase_add_loop_test(tests, glimpses_share_the_measured_waiting, 0, 2);
    tcase_add_loop_test(tests, a_holder_is_named_only_if_it_was_often_found, 0,
                        G_N_ELEMENTS(holders));
    tcase_add_loop_test(tests, the_queueing_of_idle_threads_is_idle, 0, 2);
    tcase_add_test(tests, threads_that_no_look_saw_wait_like_the_others);
    tcase_add_loop_test(tests, a_holder_that_is_stuck_at_a_lock_is_a_deadlock, 0, 3);
    tcase_add_loop_test(tests, a_quota_and_a_hypervisor_are_named, 0, 2);
}
