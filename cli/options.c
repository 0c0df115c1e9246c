#include "cli/options.h"

#include "base/error.h"
#include "cli/values.h"
#include "profiler/replay/replayer.h"
#include "reports/table/own_code.h"
#include "reports/write/text.h"

#include <stddef.h>

#define YEAR_SECONDS (365 * 24 * 3600.0)

/* The options as they were typed. */
typedef struct OptionTexts {
    char **processes, **threads, **source_folders;
    char *duration, *frequency, *method, *max_pause, *save, *symfs, *from, *to, *cgroup;
    char *by, *sort, *format, *top, *output;
    gboolean stacks, no_stacks, no_source, no_children, fold, all;
} OptionTexts;

typedef struct {
    OptionGroups group;
    const char *name;
    char letter;
    GOptionArg type; /* always bytes, never text: paths and names need not be in any encoding */
    size_t field;
    const char *value, *help;
} OptionSpec;

#define FLAG(field) G_OPTION_ARG_NONE, offsetof(OptionTexts, field), NULL
#define ONE(field) G_OPTION_ARG_FILENAME, offsetof(OptionTexts, field)
#define MANY(field) G_OPTION_ARG_FILENAME_ARRAY, offsetof(OptionTexts, field)

static const OptionSpec specs[] = {
    {OPTIONS_COLLECT, "pid", 'p', MANY(processes), "PID[,PID]",
     "Attach to processes, by id or name, and their descendants"},
    {OPTIONS_COLLECT, "tid", 't', MANY(threads), "TID[,TID]", "Attach to these threads only"},
    {OPTIONS_COLLECT, "cgroup", 0, ONE(cgroup), "PATH", "Attach to the processes of a cgroup"},
    {OPTIONS_COLLECT, "all", 'a', FLAG(all),
     "Sample every process, and pause only those that are named too"},
    {OPTIONS_COLLECT, "no-children", 0, FLAG(no_children),
     "Leave out the target's child processes"},
    {OPTIONS_COLLECT, "duration", 'd', ONE(duration), "TIME", "Stop after 10, 500ms, 2m..."},
    {OPTIONS_COLLECT, "frequency", 'F', ONE(frequency), "HZ",
     "Samples per second and thread (997)"},
    {OPTIONS_COLLECT, "stacks", 'g', FLAG(stacks),
     "Take a call stack on every sample, not only on as many as is cheap"},
    {OPTIONS_COLLECT, "no-stacks", 0, FLAG(no_stacks), "Take no call stacks"},
    {OPTIONS_COLLECT, "method", 0, ONE(method), "NAME", "auto, counters, replay or timer"},
    {OPTIONS_COLLECT, "max-pause", 0, ONE(max_pause), "MS",
     "Longest stop of a thread for replay (5; up to 50 for a command)"},
    {OPTIONS_SAVE, "save", 0, ONE(save), "FILE", "Also save the profile"},
    {OPTIONS_OUTPUT, "output", 'o', ONE(output), "FILE", "Where the result goes"},
    {OPTIONS_ROWS, "by", 0, ONE(by), "ROW",
     "function, line, loop, instruction, module, thread, process, time, data, wait"},
    {OPTIONS_ROWS, "sort", 0, ONE(sort), "COLUMN", "A figure such as cpi, or name"},
    {OPTIONS_FOLD, "fold", 0, FLAG(fold),
     "Count library code in the functions or lines of yours that call it"},
    {OPTIONS_FORMAT, "format", 0, ONE(format), "NAME",
     "text, json, csv, folded, pprof, callgrind, html"},
    {OPTIONS_FORMAT, "top", 0, ONE(top), "N", "Rows to show; 0 for all (25 in text)"},
    {OPTIONS_FILTER, "from", 0, ONE(from), "TIME", "Leave out the run before this time"},
    {OPTIONS_FILTER, "to", 0, ONE(to), "TIME", "Leave out the run after this time"},
    {OPTIONS_LOAD, "symfs", 0, ONE(symfs), "DIR", "Where the binaries of a perf.data are"},
    {OPTIONS_SOURCE, "source-dir", 0, MANY(source_folders), "DIR", "Also look for sources here"},
    {OPTIONS_COLLECT, "no-source", 0, FLAG(no_source), "Keep no source text in the profile"},
};

static const ValueUnit time_units[] = {
    {"", 1},         {"ms", 1e-3},   {"msec", 1e-3}, {"s", 1},        {"sec", 1},   {"secs", 1},
    {"second", 1},   {"seconds", 1}, {"m", 60},      {"min", 60},     {"mins", 60}, {"minute", 60},
    {"minutes", 60}, {"h", 3600},    {"hour", 3600}, {"hours", 3600}, {NULL, 0}};
static const ValueUnit pause_units[] = {{"", 1}, {"ms", 1}, {"us", 1e-3}, {"s", 1e3}, {NULL, 0}};
static const ValueUnit rate_units[] = {{"", 1}, {"hz", 1}, {"k", 1e3}, {"khz", 1e3}, {NULL, 0}};
static const ValueUnit no_units[] = {{"", 1}, {NULL, 0}};

static const ValueKind duration = {"a time from 1ms up, such as 10, 500ms or 2m", 1e-3,
                                   YEAR_SECONDS, false, time_units};
static const ValueKind moment = {"a time since the start, such as 1.5 or 500ms", 0, YEAR_SECONDS,
                                 false, time_units};
static const ValueKind pause_length = {"milliseconds from 0.1 to 10000", 0.1, 1e4, false,
                                       pause_units};
static const ValueKind rate = {"a whole number from 1 to 100000", 1, 1e5, true, rate_units};
static const ValueKind row_count = {"a whole number, or 0 for all", 0, G_MAXUINT32, true, no_units};

static void *field_of(OptionTexts *texts, const OptionSpec *spec)
{
    return (char *)texts + spec->field;
}

static void add_entries(GOptionContext *context, const Command *command, OptionTexts *texts)
{
    for (const OptionSpec *spec = specs; spec < specs + G_N_ELEMENTS(specs); spec++) {
        GOptionEntry entries[2] = {{spec->name, spec->letter, 0, spec->type, field_of(texts, spec),
                                    spec->help, spec->value}};
        if (spec->group & command->groups)
            g_option_context_add_main_entries(context, entries, NULL);
    }
    if (command->own_options)
        g_option_context_add_main_entries(context, command->own_options, NULL);
}

static const OptionSpec *find_letter(char letter)
{
    for (const OptionSpec *spec = specs; letter && spec < specs + G_N_ELEMENTS(specs); spec++) {
        if (spec->letter == letter)
            return spec;
    }
    return NULL;
}

/* Where the value starts in a word such as "-F99" or "-gp123", or NULL. */
static const char *attached_value(const char *word)
{
    const OptionSpec *spec;
    for (const char *at = word + 1; *word == '-' && (spec = find_letter(*at)); at++) {
        if (spec->value)
            return at[1] ? at + 1 : NULL;
    }
    return NULL;
}

/* The words before "--", with "-F99" and "-F=99" split for GLib. Advances past the "--". */
static char **take_option_words(char *const **words)
{
    g_autoptr(GStrvBuilder) own = g_strv_builder_new();
    for (; **words && strcmp(**words, "--") != 0; ++*words) {
        const char *word = **words, *value = attached_value(word);
        g_autofree char *start = value ? g_strndup(word, value - word) : g_strdup(word);
        g_strv_builder_add(own, start);
        if (value)
            g_strv_builder_add(own, value + (*value == '='));
    }
    *words += **words != NULL;
    return g_strv_builder_end(own);
}

/* GLib's usage line has an ellipsis, which a locale without UTF-8 would show as "?". */
static void print_help(const char *text)
{
    g_autoptr(GString) help = g_string_new(text);
    g_string_replace(help, "…", "...", 0);
    fputs(help->str, stdout);
}

static bool read_words(Options *options, const Command *command, char *const *words,
                       const char *epilogue, GError **error)
{
    /* The usage line has the options right after this name. */
    g_autofree char *name = g_strconcat("ipcprof", *command->name ? " " : "", command->name, NULL);
    g_set_prgname(name);
    g_set_print_handler(print_help);
    g_autoptr(GOptionContext) context = g_option_context_new(command->arguments);
    g_option_context_set_summary(context, command->summary);
    g_option_context_set_description(context, epilogue);
    add_entries(context, command, options->texts);

    g_auto(GStrv) own = take_option_words(&words);
    g_autoptr(GError) refusal = NULL;
    if (!g_option_context_parse_strv(context, &own, &refusal))
        return fail_as(error, ERROR_USAGE, "%s", refusal->message);

    g_autoptr(GStrvBuilder) arguments = g_strv_builder_new();
    for (char **word = own + 1; *word; word++) {
        if (strcmp(*word, "--") != 0)
            g_strv_builder_add(arguments, *word);
    }
    if (!(command->groups & OPTIONS_COLLECT)) {
        for (size_t i = 0; words[i]; i++)
            g_strv_builder_add(arguments, words[i]);
    } else if (*words) {
        options->command = g_strdupv((char **)words);
    }
    options->arguments = g_strv_builder_end(arguments);
    return true;
}

static bool read_method(const char *text, Method *method, GError **error)
{
    if (!text || (*method = method_from_name(text)) != METHOD_COUNT)
        return true;
    const char *choices[METHOD_COUNT + 1] = {0};
    for (Method i = 0; i < METHOD_COUNT; i++)
        choices[i] = method_name(i);
    return value_fail_choice("--method", text, choices, error);
}

static bool read_row_kind(const char *text, RowKind *by, GError **error)
{
    if (!text || (*by = row_kind_from_name(text)) != BY_COUNT)
        return true;
    const char *choices[BY_COUNT + 1] = {0};
    for (RowKind i = 0; i < BY_COUNT; i++)
        choices[i] = row_kind_name(i);
    return value_fail_choice("--by", text, choices, error);
}

static bool read_sort(const char *text, Options *options, GError **error)
{
    options->sort = options->by == BY_TIME ? METRIC_COUNT : METRIC_SHARE;
    if (!text)
        return true;
    options->sort = metric_from_name(text);
    if (options->sort != METRIC_COUNT || !g_ascii_strcasecmp(text, "name") ||
        row_kind_from_name(text) == options->by ||
        (options->by == BY_INSTRUCTION && !g_ascii_strcasecmp(text, "address")))
        return true;
    const char *choices[METRIC_COUNT + 2] = {"name"};
    for (MetricId i = 0; i < METRIC_COUNT; i++)
        choices[i + 1] = metrics[i].key;
    return value_fail_choice("--sort", text, choices, error);
}

static bool read_format(const char *text, Options *options, GError **error)
{
    options->format_given = text != NULL;
    g_autofree char *name = g_ascii_strdown(text ? text : "text", -1);
    options->format = format_from_name(name);
    if (options->format)
        return true;
    g_autoptr(GPtrArray) choices = g_ptr_array_new();
    for (const Format *format = formats; format->name; format++)
        g_ptr_array_add(choices, (gpointer)format->name);
    g_ptr_array_add(choices, NULL);
    return value_fail_choice("--format", text, (const char *const *)choices->pdata, error);
}

static bool read_report_options(Options *options, GError **error)
{
    const OptionTexts *texts = options->texts;
    options->output = texts->output;
    if (!read_row_kind(texts->by, &options->by, error) || !read_sort(texts->sort, options, error) ||
        !read_format(texts->format, options, error))
        return false;
    options->fold = texts->fold;
    if (options->fold && !own_code_has_kind(options->by))
        return fail_as(error, ERROR_USAGE, "--fold needs --by function or --by line");
    double top = options->format->for_people && options->by != BY_TIME ? TEXT_DEFAULT_ROWS : 0;
    bool all = texts->top && g_ascii_strcasecmp(texts->top, "all") == 0;
    if (!value_parse("--top", all ? "0" : texts->top, &row_count, &top, error))
        return false;
    options->top = top > 0 ? (size_t)top : SIZE_MAX;
    return true;
}

static bool read_time_range(Options *options, GError **error)
{
    double from = 0, to = 0;
    if (!value_parse("--from", options->texts->from, &moment, &from, error) ||
        !value_parse("--to", options->texts->to, &moment, &to, error))
        return false;
    options->filter.from_ns = (uint64_t)(from * (double)NS_PER_SECOND);
    options->filter.to_ns = (uint64_t)(to * (double)NS_PER_SECOND);
    if (options->texts->to && options->filter.to_ns <= options->filter.from_ns)
        return fail_as(error, ERROR_USAGE, "--to must be later than --from");
    return true;
}

static bool check_folder(const char *option, const char *path, GError **error)
{
    return !path || g_file_test(path, G_FILE_TEST_IS_DIR) ||
           fail_as(error, ERROR_USAGE, "%s %s: no such folder", option, path);
}

static bool read_folders(Options *options, GError **error)
{
    const OptionTexts *texts = options->texts;
    options->load.symfs = texts->symfs;
    options->load.resolve = options->recording.resolve = (ResolveOptions){
        .source_folders = (const char *const *)texts->source_folders,
        .no_source = texts->no_source,
    };
    for (char **folder = texts->source_folders; folder && *folder; folder++) {
        if (!check_folder("--source-dir", *folder, error))
            return false;
    }
    return check_folder("--symfs", texts->symfs, error);
}

static bool read_recording_options(Options *options, GError **error)
{
    const OptionTexts *texts = options->texts;
    RecordingOptions *recording = &options->recording;
    options->processes = texts->processes ? g_strjoinv(",", texts->processes) : NULL;
    options->threads = texts->threads ? g_strjoinv(",", texts->threads) : NULL;
    options->no_children = texts->no_children;
    options->cgroup = texts->cgroup;
    options->everything = texts->all;
    if (texts->stacks && texts->no_stacks)
        return fail_as(error, ERROR_USAGE, "-g and --no-stacks contradict each other");
    recording->stacks = texts->stacks ? STACKS_ALL : texts->no_stacks ? STACKS_NONE : STACKS_SOME;
    recording->save_path = texts->save;
    double frequency = RECORDING_DEFAULT_FREQUENCY;
    bool valid =
        value_parse("--duration", texts->duration, &duration, &recording->seconds, error) &&
        value_parse("--frequency", texts->frequency, &rate, &frequency, error) &&
        value_parse("--max-pause", texts->max_pause, &pause_length, &recording->max_pause_ms,
                    error) &&
        read_method(texts->method, &recording->method, error);
    recording->frequency = (unsigned)frequency;
    recording->steady = texts->frequency != NULL;
    return valid;
}

static bool check_file(const char *option, const char *path, GError **error)
{
    return !path || *path || fail_as(error, ERROR_USAGE, "%s needs a file's name", option);
}

Options *options_parse(const Command *command, char *const *words, const char *epilogue,
                       GError **error)
{
    g_autoptr(Options) options = g_new0(Options, 1);
    options->texts = g_new0(OptionTexts, 1);
    bool valid = read_words(options, command, words, epilogue, error) &&
                 read_recording_options(options, error) && read_report_options(options, error) &&
                 read_time_range(options, error) && read_folders(options, error) &&
                 check_file("--output", options->output, error) &&
                 check_file("--save", options->recording.save_path, error);
    return valid ? g_steal_pointer(&options) : NULL;
}

void options_free(Options *options)
{
    if (!options)
        return;
    for (const OptionSpec *spec = specs; spec < specs + G_N_ELEMENTS(specs); spec++) {
        if (spec->type == G_OPTION_ARG_FILENAME)
            g_free(*(char **)field_of(options->texts, spec));
        else if (spec->type == G_OPTION_ARG_FILENAME_ARRAY)
            g_strfreev(*(char ***)field_of(options->texts, spec));
    }
    g_free(options->texts);
    g_free(options->processes);
    g_free(options->threads);
    g_strfreev(options->command);
    g_strfreev(options->arguments);
    g_free(options);
}
