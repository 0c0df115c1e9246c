/* `ipcprof doctor`: tries each thing that profiling needs, and says how to get what is missing. */
#include "base/error.h"
#include "cli/commands.h"
#include "cli/console.h"
#include "cli/doctor_verify.h"
#include "profiler/events/refusal.h"
#include "profiler/events/sampler.h"
#include "profiler/host/machine.h"
#include "profiler/host/process/live_modules.h"
#include "profiler/host/system_files.h"
#include "profiler/replay/replayer.h"
#include "reports/row/metric.h"
#include "reports/write/text.h"

#include <inttypes.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

#define TOPIC_WIDTH 15

static gboolean measure, verify;
static int loop_ms;

static const GOptionEntry own_options[] = {
    {"measure", 0, 0, G_OPTION_ARG_NONE, &measure,
     "Measure the clock, FLOP/s, bandwidth and latency, and keep them for reports", NULL},
    {"verify", 0, 0, G_OPTION_ARG_NONE, &verify,
     "Profile loops of known cost with each method, and check the figures", NULL},
    {VERIFY_LOOPS_OPTION, 0, G_OPTION_FLAG_HIDDEN, G_OPTION_ARG_INT, &loop_ms, NULL, NULL},
    {0},
};

/* Lines after the first are remedies. They are not wrapped, so that commands can be copied. */
G_GNUC_PRINTF(2, 3) static void say(const char *topic, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *text = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    g_auto(GStrv) lines = g_strsplit(text, "\n", -1);
    g_autofree char *lead = g_strdup_printf("%-*s", TOPIC_WIDTH, topic);
    text_write_paragraph(stdout, lead, lines[0]);
    for (char **line = lines + 1; *line; line++)
        printf("%*s%s\n", TOPIC_WIDTH, "", *line);
}

static void check_kernel_code(bool user_only)
{
    if (user_only)
        say("Kernel code", "no: only user code is sampled\n"
                           "run as root, or: sudo sysctl kernel.perf_event_paranoid=1");
    else if (live_kernel_shows_addresses())
        say("Kernel code", "yes, with names from /proc/kallsyms");
    else
        say("Kernel code", "yes, but without names: /proc/kallsyms hides its addresses\n"
                           "sudo sysctl kernel.kptr_restrict=0 kernel.perf_event_paranoid=1");
}

static bool check_sampling(const Target *target, Profile *profile)
{
    g_autoptr(GError) error = NULL;
    SamplerOptions options = {.frequency = RECORDING_DEFAULT_FREQUENCY};
    g_autoptr(Sampler) sampler = sampler_open(target, &options, profile, &error);
    if (!sampler) {
        say("Sampling", "no: %s", error->message);
        return false;
    }
    say("Sampling", "yes: perf_event_open works (kernel.perf_event_paranoid is %d)",
        paranoid_level());
    check_kernel_code(profile->info.user_only);
    return true;
}

static void describe_core(const CorePlan *core, const char *topic)
{
    say(topic, "yes: %s (PMU %s) on %u CPU%s, with %u counters at once", core->type.title,
        core->pmu, core->cpus->len, core->cpus->len == 1 ? "" : "s",
        CHANNEL_OPTIONAL - CHANNEL_CYCLES + core->free_counters);
    for (const Channel *channel = core->channels; channel < core->channels + core->channel_count;
         channel++)
        if (!channel->internal)
            printf("%*s  %s%s%s\n", TOPIC_WIDTH, "", channel->name,
                   channel->unavailable       ? ": "
                   : channel->attr.precise_ip ? " (precise)"
                                              : "",
                   channel->unavailable ? channel->unavailable : "");
}

/* Returns the files that each thread of a target needs, or 0 without counters. */
static uint64_t check_counters(void)
{
    g_autoptr(GError) error = NULL;
    SamplerOptions options = {.counters = true, .frequency = RECORDING_DEFAULT_FREQUENCY};
    g_autoptr(Plan) plan = sampler_plan(&options, &error);
    if (!plan) {
        say("Counters", "no: %s", error->message);
        return 0;
    }
    for (uint32_t i = 0; i < plan->core_count; i++)
        describe_core(&plan->cores[i], i == 0 ? "Counters" : "");
    return plan_files_per_thread(plan);
}

static bool check_replay(const Target *target, Profile *profile)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(Ingest) ingest =
        ingest_new(profile, &(IngestOptions){.live = true, .arch = ARCH_HOST});
    g_autoptr(Placement) placement = placement_new();
    Replayer *replayer = replayer_new(target, profile, ingest, placement, 0, &error);
    if (!replayer) {
        say("Replay", "no: %s", error->message);
        return false;
    }
    replayer_free(replayer);
    int64_t scope = system_number(0, "proc/sys/kernel/yama/ptrace_scope");
    if (scope > 0 && geteuid() != 0)
        say("Replay",
            "only for commands that ipcprof starts: kernel.yama.ptrace_scope is %" PRId64 "\n"
            "run as root, or: sudo sysctl kernel.yama.ptrace_scope=0",
            scope);
    else
        say("Replay", "yes: ptrace is allowed");
    return true;
}

static void check_limits(uint64_t files_per_thread)
{
    struct rlimit files = {0}, locked = {0};
    getrlimit(RLIMIT_NOFILE, &files);
    getrlimit(RLIMIT_MEMLOCK, &locked);
    say("Open files", "%" PRIu64 " (ulimit -Hn): enough for %" PRIu64 " threads",
        (uint64_t)files.rlim_max, files_for_events() / files_per_thread);
    double per_cpu = 1024.0 * system_number(0, "proc/sys/kernel/perf_event_mlock_kb");
    say("Locked memory", "%s per CPU, and then %s (ulimit -l)", bytes_figure(per_cpu).text,
        locked.rlim_cur == RLIM_INFINITY ? "unlimited" : bytes_figure(locked.rlim_cur).text);
}

/* Tries everything on a child that never gets to run its command. */
static void check_methods(const Target *target, bool works[METHOD_COUNT])
{
    static const char *const gives[METHOD_COUNT] = {
        [METHOD_COUNTERS] = "CPI is measured, and stalls and misses as far as the events go",
        [METHOD_REPLAY] = "instructions are counted in short windows, and stalls are estimated",
        [METHOD_TIMER] = "time per function and line, without CPI",
    };
    g_autoptr(Profile) profile = profile_new();
    if (!check_sampling(target, profile)) {
        say("Method", "none: nothing can be profiled");
        return;
    }
    uint64_t counter_files = check_counters();
    bool replay = check_replay(target, profile);
    check_limits(counter_files ? counter_files : (uint64_t)sysconf(_SC_NPROCESSORS_ONLN));
    Method method = counter_files ? METHOD_COUNTERS : replay ? METHOD_REPLAY : METHOD_TIMER;
    say("Method", "%s: %s", method_name(method), gives[method]);
    works[METHOD_COUNTERS] = counter_files > 0;
    works[METHOD_REPLAY] = replay;
    works[METHOD_TIMER] = true;
}

static Figure known(double value)
{
    return value > 0 ? unit_figure(UNIT_RATIO, value) : (Figure){"-"};
}

static void describe_machine(const Machine *machine)
{
    g_autofree char *name = machine_cpu_name();
    putchar('\n');
    say("CPU", "%s", name ? name : "unknown");
    if (machine->ghz == 0) {
        say("Limits", "not measured, so loops show no percentage of them\n"
                      "it takes a few seconds: ipcprof doctor --measure");
        return;
    }
    say("Clock", "%s GHz measured, %s GHz nominal", known(machine->ghz).text,
        known(machine->nominal_ghz).text);
    say("Arithmetic", "%s GFLOP/s on one core, in double precision",
        known(machine->peak_gflops).text);
    printf("%-*s%-5s %9s %7s %11s %7s\n", TOPIC_WIDTH, "Memory", "level", "size", "GB/s",
           "latency ns", "cycles");
    for (MemoryLevel level = 0; level < LEVEL_COUNT; level++) {
        double bytes = level < LEVEL_DRAM ? machine->cache_bytes[level] : 0;
        printf("%*s%-5s %9s %7s %11s %7s\n", TOPIC_WIDTH, "", memory_level_name(level),
               bytes > 0 ? bytes_figure(bytes).text : "-",
               known(machine->gbytes_per_second[level]).text,
               known(machine->latency_ns[level]).text,
               known(machine->latency_ns[level] * machine->ghz).text);
    }
}

static int run_doctor(const Options *options, GError **error)
{
    if (options->arguments[0]) {
        fail_as(error, ERROR_USAGE, "unexpected argument \"%s\"", options->arguments[0]);
        return EXIT_FAILURE;
    }
    if (loop_ms > 0)
        return verify_run_loops((unsigned)loop_ms, error) ? EXIT_SUCCESS : EXIT_FAILURE;
    g_autoptr(Target) target =
        target_launch((char *[]){(char[]){"true"}, NULL}, (int[]){-1, -1, -1}, error);
    if (!target)
        return EXIT_FAILURE;
    bool works[METHOD_COUNT] = {false};
    check_methods(target, works);

    Machine machine = {0};
    machine_describe(&machine);
    if (measure) {
        fflush(stdout);
        machine_measure(&machine, console_progress);
        console_clear_progress();
    }
    describe_machine(&machine);
    if (measure && !machine_keep(&machine, error))
        return EXIT_FAILURE;
    bool well = works[METHOD_TIMER] && (!verify || verify_methods(options, works, error));
    g_autoptr(Output) output = well ? output_open(NULL, error) : NULL;
    return output && output_commit(output, error) ? EXIT_SUCCESS : EXIT_FAILURE;
}

const Command doctor_command = {
    .name = "doctor",
    .arguments = "",
    .summary = "Says what this machine allows, and how to get more.",
    .own_options = own_options,
    .run = run_doctor,
};
