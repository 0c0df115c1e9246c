/* `ipcprof report`: prints saved profiles. */
#include "cli/commands.h"
#include "cli/console.h"

#include <stdlib.h>

/* Lines cost a perf.data most of its time, and a text table of functions can do without them. */
static bool needs_lines(const Options *options)
{
    if (options->format->needs_lines || options->fold || options->by == BY_LINE ||
        options->by == BY_LOOP || options->by == BY_INSTRUCTION || options->by == BY_DATA ||
        options->by == BY_WAIT)
        return true;
    return !options->format->for_people;
}

static int run_report(const Options *options, GError **error)
{
    g_autoptr(Output) output = console_open_report(options, error);
    if (!output)
        return EXIT_FAILURE;
    g_autoptr(Profile) profile =
        console_load(options, (const char *const *)options->arguments, needs_lines(options), error);
    return profile && console_report(options, profile, output, error) ? EXIT_SUCCESS : EXIT_FAILURE;
}

const Command report_command = {
    .name = "report",
    .arguments = "[FILE...]",
    .summary = "Prints or exports saved profiles and perf.data files; several are merged.",
    .groups = OPTIONS_LOAD | OPTIONS_SOURCE | OPTIONS_FILTER | OPTIONS_ROWS | OPTIONS_FOLD |
              OPTIONS_FORMAT | OPTIONS_OUTPUT,
    .run = run_report,
};
