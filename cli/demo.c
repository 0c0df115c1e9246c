/* `ipcprof demo`: profiles bundled pairs of programs, to show why instructions per second mislead.
 */
#include "base/error.h"
#include "cli/collect.h"
#include "cli/commands.h"
#include "cli/console.h"
#include "cli/lessons.h"
#include "cli/values.h"
#include "profiler/host/system_files.h"
#include "reports/analyze.h"
#include "reports/write/text.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#define RUN_SECONDS "1.5"
#define LINE_FORMAT "  %-21s %8s %7s %5s %6s %13s  %s\n"

typedef struct {
    const Options *options;
    char *program;
    Method method; /* of the last run */
    char *warning; /* why there is no CPI */
} Demo;

static void demo_clear(Demo *demo)
{
    g_free(demo->program);
    g_free(demo->warning);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Demo, demo_clear)

static char *find_program(GError **error)
{
    static const char *const places[] = {"examples/pairs", "../libexec/ipcprof/pairs"};
    g_autofree char *link = system_path("proc/self/exe");
    g_autofree char *self = g_file_read_link(link, error);
    if (!self)
        return NULL;
    g_autofree char *folder = g_path_get_dirname(self);
    for (size_t i = 0; i < G_N_ELEMENTS(places); i++) {
        g_autofree char *path = g_canonicalize_filename(places[i], folder);
        if (g_file_test(path, G_FILE_TEST_IS_EXECUTABLE))
            return g_steal_pointer(&path);
    }
    fail(error, "the demo programs are not in %s or %s beside %s\n`make install` puts them there",
         places[0], places[1], self);
    return NULL;
}

/* The program's own account of its work: see docs/examples/pairs.c. */
static bool read_work(int fd, Outcome *outcome, GError **error)
{
    char line[128] = "", *at = line;
    if (pread(fd, line, sizeof line - 1, 0) <= 0)
        return fail(error, "the demo was stopped before its end");
    double work = g_ascii_strtod(at, &at), wall = g_ascii_strtod(at, &at);
    double cpu = g_ascii_strtod(at, &at);
    outcome->work_per_second = work / wall;
    outcome->work_per_cpu_second = work / cpu;
    outcome->cpu_use = cpu / wall;
    return true;
}

static void read_profile(Demo *demo, Profile *profile, Outcome *outcome)
{
    g_autoptr(Analysis) analysis = analysis_new(profile, NULL);
    g_autoptr(Table) table = table_new(analysis, BY_FUNCTION);
    const Row *hottest = table->rows->len > 0 ? table->rows->pdata[0] : &table->total;
    outcome->figures = (Row){.estimated = hottest->estimated, .verdict = hottest->verdict};
    memcpy(outcome->figures.values, hottest->values, sizeof hottest->values);
    outcome->ready_share = table->total.values[METRIC_WALL_READY];

    demo->method = analysis->info.method;
    if (!demo->warning && !profile_has(&analysis->info, HAS_CPI))
        demo->warning = g_strdup(analysis->info.method_reason);
}

static bool profile_kernel(Demo *demo, const char *kernel, int fd, Outcome *outcome, GError **error)
{
    Options options = *demo->options;
    /* A process that it starts is a neighbour, and no part of it. */
    options.no_children = true;
    options.command = (char *[]){demo->program, (char *)kernel, (char[]){RUN_SECONDS}, NULL};
    g_autoptr(Collection) collection =
        collection_start(&options, &options.recording, (const int[3]){-1, fd, -1}, error);
    if (!collection)
        return false;
    collection_wait(collection);
    if (!collection_finish(collection, error))
        return false;
    read_profile(demo, collection->profile, outcome);
    return read_work(fd, outcome, error);
}

static bool measure(Demo *demo, const char *kernel, Outcome *outcome, GError **error)
{
    int fd = memfd_create("work", MFD_CLOEXEC);
    if (fd < 0)
        return fail(error, "cannot run the demo: %s", g_strerror(errno));
    bool measured = profile_kernel(demo, kernel, fd, outcome, error);
    close(fd);
    return measured;
}

static void print_outcome(const char *label, const Outcome *outcome)
{
    const Row *row = &outcome->figures;
    printf(LINE_FORMAT, label + strlen("the "), row_figure(row, METRIC_IPS).text,
           row_figure(row, METRIC_CPI).text, unit_figure(UNIT_FRACTION, outcome->cpu_use).text,
           row_figure(row, METRIC_MEMORY_BOUND).text,
           unit_figure(UNIT_COUNT, outcome->work_per_second).text,
           row->verdict ? row->verdict : "-");
}

static bool teach(Demo *demo, const Lesson *lesson, GError **error)
{
    g_autofree char *work = g_strconcat(lesson->work, "/s", NULL);
    printf("%s: %s\n", lesson->name, lesson->title);
    printf(LINE_FORMAT, "", "IPS", "CPI", "CPU", "mem", work, "verdict");
    Outcome outcomes[2];
    for (size_t side = 0; side < 2; side++) {
        fflush(stdout);
        if (!measure(demo, lesson->sides[side].kernel, &outcomes[side], error))
            return false;
        if (lesson->by_wall_clock)
            outcomes[side].figures.values[METRIC_IPS] *= outcomes[side].cpu_use;
        print_outcome(lesson->sides[side].label, &outcomes[side]);
    }
    g_autofree char *text = lesson_tell(lesson, outcomes);
    text_write_paragraph(stdout, "  ", text);
    putchar('\n');
    return true;
}

/* The lessons named, or all of them. */
static GPtrArray *choose_lessons(char *const *names, GError **error)
{
    g_autoptr(GPtrArray) all = g_ptr_array_new(), chosen = g_ptr_array_new();
    g_autoptr(GPtrArray) known = g_ptr_array_new();
    for (const Lesson *lesson = lessons; lesson->name; lesson++) {
        g_ptr_array_add(all, (gpointer)lesson);
        g_ptr_array_add(known, (gpointer)lesson->name);
    }
    for (char *const *name = names; *name; name++) {
        guint index;
        if (!g_ptr_array_find_with_equal_func(known, *name, g_str_equal, &index)) {
            g_ptr_array_add(known, NULL);
            value_fail_choice("the demo", *name, (const char *const *)known->pdata, error);
            return NULL;
        }
        g_ptr_array_add(chosen, all->pdata[index]);
    }
    return g_ptr_array_ref(*names ? chosen : all);
}

static int run_demo(const Options *options, GError **error)
{
    g_autoptr(GPtrArray) chosen = choose_lessons(options->arguments, error);
    g_auto(Demo) demo = {.options = options, .program = chosen ? find_program(error) : NULL};
    if (!demo.program)
        return EXIT_FAILURE;
    for (guint i = 0; i < chosen->len; i++) {
        if (!teach(&demo, chosen->pdata[i], error))
            return EXIT_FAILURE;
    }
    printf("Measured just now by the %s method; ~ marks an estimate.\n", method_name(demo.method));
    if (demo.warning)
        console_message("%s", demo.warning);
    return EXIT_SUCCESS;
}

const Command demo_command = {
    .name = "demo",
    .arguments = "[NAME...]",
    .summary = "Profiles bundled pairs of programs, to show why IPS misleads.\n"
               "The pairs: simd, divide, spin, memory, accumulators, sleep, neighbour,\n"
               "matrix, allocation, copying, lock, false-sharing, true-sharing, tlb,\n"
               "forwarding, denormals, conflict.",
    .run = run_demo,
};
