/* `ipcprof -p PID` and `ipcprof -- COMMAND`: the live screen, or a report at the end. */
#include "base/error.h"
#include "cli/collect.h"
#include "cli/commands.h"
#include "cli/console.h"
#include "reports/analyze.h"
#include "reports/write/text.h"
#include "tui/picker.h"
#include "tui/terminal/terminal.h"
#include "tui/tui.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

/* A profile that could not be saved still gets its report. `output` is NULL for no report. */
static int conclude(const Options *options, const Collection *collection, Output *output,
                    const GError *save_error, GError **error)
{
    bool reported = !output || console_report(options, collection->profile, output, error);
    if (save_error)
        console_message("%s", save_error->message);
    return reported && !save_error ? collection->status : EXIT_FAILURE;
}

static int run_plain(const Options *options, Output *output, GError **error)
{
    const int streams[3] = {-1, options->format->for_people ? -1 : STDERR_FILENO, -1};
    g_autoptr(Collection) collection =
        collection_start(options, &options->recording, streams, error);
    if (!collection)
        return EXIT_FAILURE;
    collection_wait(collection);
    g_autoptr(GError) save_error = NULL;
    collection_finish(collection, &save_error);
    return conclude(options, collection, output, save_error, error);
}

/* The screen reads the terminal, so a command that would too gets no input. */
static Collection *start_behind_screen(const Options *options, const RecordingOptions *recording,
                                       const CommandOutput *kept, GError **error)
{
    int input = kept && isatty(STDIN_FILENO) ? open("/dev/null", O_RDONLY | O_CLOEXEC) : -1;
    int output = kept ? command_output_fd(kept) : -1;
    Collection *collection =
        collection_start(options, recording, (const int[3]){input, output, output}, error);
    if (input >= 0)
        close(input);
    return collection;
}

/* The screen takes everything away with it. */
static void leave_findings(Profile *profile, bool saved)
{
    g_autoptr(Analysis) analysis = analysis_new(profile, NULL);
    text_write_findings(stdout, analysis);
    if (saved)
        return;
    fputc('\n', stdout);
    text_write_paragraph(
        stdout, "",
        "This profile was not saved. To keep the next one, press w before you quit, "
        "or give --save FILE.");
}

static int run_screen(const Options *options, Output *output, GError **error)
{
    RecordingOptions recording = options->recording;
    recording.on_screen = true;
    g_autoptr(CommandOutput) kept = NULL;
    if (!terminal_check(error) || (options->command && !(kept = command_output_new(error))))
        return EXIT_FAILURE;
    g_autoptr(Collection) collection = start_behind_screen(options, &recording, kept, error);
    if (!collection)
        return EXIT_FAILURE;
    bool saved = options->recording.save_path;
    g_autoptr(JvmRequests) jvms = jvm_requests_new(collection->profile);
    TuiOptions screen = {
        .profile = collection->profile,
        .recording = collection->recording,
        .jvms = jvms,
        .output = kept,
        .by = options->by,
        .sort = options->sort,
        .own_code = options->fold,
        .saved = &saved,
        .interrupted = collection_interrupted(),
    };
    bool shown = tui_run(&screen, error);
    /* A run that ends by itself takes the screen away, so its result must stay behind. */
    bool wants_report = options->output || recording_ended(collection->recording);
    g_autoptr(GError) save_error = NULL;
    if (wants_report || options->recording.save_path)
        collection_finish(collection, &save_error);
    else
        collection_abandon(collection);
    g_clear_pointer(&kept, command_output_free);
    if (shown && (!wants_report || options->output))
        leave_findings(collection->profile, saved);
    return conclude(options, collection, shown && wants_report ? output : NULL, save_error, error);
}

static bool same_path(const char *a, const char *b)
{
    g_autofree char *first = a ? g_canonicalize_filename(a, NULL) : NULL;
    g_autofree char *second = b ? g_canonicalize_filename(b, NULL) : NULL;
    return first && g_strcmp0(first, second) == 0;
}

static int run_on_target(const Options *options, GError **error)
{
    if (!collection_check(options, error))
        return EXIT_FAILURE;
    if (same_path(options->output, options->recording.save_path)) {
        fail_as(error, ERROR_USAGE, "-o and --save name the same file");
        return EXIT_FAILURE;
    }
    g_autoptr(Output) output = console_open_report(options, error);
    if (!output)
        return EXIT_FAILURE;
    bool on_screen = isatty(STDOUT_FILENO) && !options->format_given;
    return (on_screen ? run_screen : run_plain)(options, output, error);
}

static int run_live(const Options *given, GError **error)
{
    if (collection_has_target(given) || given->arguments[0] || given->format_given ||
        !isatty(STDIN_FILENO) || !isatty(STDOUT_FILENO))
        return run_on_target(given, error);
    pid_t pid = 0;
    if (!terminal_check(error) || !picker_run(&pid, error))
        return EXIT_FAILURE;
    Options options = *given;
    g_autofree char *picked = g_strdup_printf("%d", pid);
    options.processes = picked;
    return pid ? run_on_target(&options, error) : EXIT_SUCCESS;
}

const Command live_command = {
    .name = "",
    .arguments = "[-p PID | -- COMMAND...]",
    .summary = "Shows where a program's cycles go, and why, on a live screen.\n"
               "Prints a report instead with --format, or when the output is no terminal.\n"
               "Without a target, it lists the busiest processes to pick from.",
    .groups = OPTIONS_COLLECT | OPTIONS_SAVE | OPTIONS_SOURCE | OPTIONS_ROWS | OPTIONS_FOLD |
              OPTIONS_FORMAT | OPTIONS_OUTPUT,
    .run = run_live,
};
