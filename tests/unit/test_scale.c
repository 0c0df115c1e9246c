/* Ten times the usual size: 300 processes with 5,000 threads, on a fake machine of 128 CPUs. */
#include "profiler/events/attach.h"
#include "profiler/host/system_files.h"
#include "tests/unit/fake_cpu.h"
#include "tests/unit/fake_run.h"
#include "tests/unit/unit.h"

#include <math.h>
#include <sys/resource.h>
#include <unistd.h>

#define CPUS 128
#define PROCESSES 300
#define THREADS 5000
#define FIRST_ID 5000000
#define STRANGER 4999999
#define MS 400

static const Split split = {0.5, 0.05, 0.05, 0.2, 0.2};

/* This process is the first, and the parent of the others. */
static pid_t pid_of(int thread)
{
    return thread % PROCESSES ? FIRST_ID + thread % PROCESSES : getpid();
}

static FakeKernel *machine_with_threads(int threads)
{
    FakeKernel *fake = fake_wide_machine(fake_cpu_named("zen4"), CPUS);
    for (int i = 1; i < threads; i++) {
        g_autofree char *name = g_strdup_printf("proc/%d/task/%d/comm", pid_of(i), FIRST_ID + i);
        g_autofree char *status = g_strdup_printf("proc/%d/status", pid_of(i));
        fake_kernel_write(fake, name, "worker\n");
        if (i < PROCESSES)
            fake_kernel_write(fake, status, "Name:\tworker\nPPid:\t%d\n", getpid());
    }
    return fake;
}

static unsigned open_files(void)
{
    unsigned count = 0;
    g_autoptr(GDir) files = g_dir_open("/proc/self/fd", 0, NULL);
    while (g_dir_read_name(files))
        count++;
    return count;
}

static void run_thread(const Run *run, pid_t pid, pid_t tid, int cpu)
{
    fake_kernel_run(run->fake, &(FakeRun){&split, (uintptr_t)run_thread, cpu, MS, tid, pid});
    sampler_update_profile(run->sampler);
}

START_TEST(descriptors_do_not_grow_with_the_threads)
{
    g_auto(Run) run = {.fake = machine_with_threads(_i ? THREADS : 100)};
    fake_kernel_allow_whole_cpus(run.fake);
    run_start(&run);
    ck_assert_uint_le(open_files(), (size_t)CPUS * (PLAN_MAX_CHANNELS + 1));
    ck_assert_uint_eq(sampler_other_processes(run.sampler)->len, (_i ? PROCESSES : 100) - 1);
    for (guint i = 0; i < run.profile->events->len; i++)
        ck_assert_pstr_eq(profile_event_at(run.profile, i)->unavailable, NULL);
}

START_TEST(whole_cpus_give_only_what_the_target_ran)
{
    g_auto(Run) run = {.fake = machine_with_threads(THREADS)};
    fake_kernel_allow_whole_cpus(run.fake);
    run_start(&run);
    run_thread(&run, pid_of(7), FIRST_ID + 7, 0);
    run_thread(&run, STRANGER, STRANGER, 0);
    run_thread(&run, pid_of(THREADS - 1), FIRST_ID + THREADS - 1, 1);
    run_finish(&run);
    g_autoptr(Table) processes = table_new(run.table->analysis, BY_PROCESS);
    ck_assert_uint_eq(processes->rows->len, 2);
    for (guint i = 0; i < processes->rows->len; i++) {
        const Row *row = processes->rows->pdata[i];
        ck_assert_int_ne(row->thread->pid, STRANGER);
        ck_assert_double_eq_tol(row->values[METRIC_CPU_SECONDS], MS / 1000.0, 0.01);
        ck_assert_double_eq_tol(row->values[METRIC_IPC],
                                split.retiring * fake_cpu_named("zen4")->width, 0.1);
    }
    ck_assert_double_eq_tol(run.table->analysis->cpu_seconds, 2 * MS / 1000.0, 0.01);
    ck_assert_double_eq_tol(run.profile->info.ghz, FAKE_GHZ, 0.05);
}

START_TEST(a_user_who_lacks_the_files_is_told_so)
{
    g_auto(Run) run = {.fake = machine_with_threads(THREADS)};
    struct rlimit limit;
    getrlimit(RLIMIT_NOFILE, &limit);
    limit.rlim_cur = limit.rlim_max = MIN(limit.rlim_max, 100000);
    setrlimit(RLIMIT_NOFILE, &limit);
    g_autofree char *message = run_try_start(&run, (SamplerOptions){0});
    ck_assert_ptr_nonnull(strstr(message, "run as root"));
}

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, descriptors_do_not_grow_with_the_threads, 0, 2);
    tcase_add_test(tests, whole_cpus_give_only_what_the_target_ran);
    tcase_add_test(tests, a_user_who_lacks_the_files_is_told_so);
}
