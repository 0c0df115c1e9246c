#include "cli/collect.h"

#include "base/error.h"
#include "cli/console.h"
#include "profiler/host/priority.h"

#include <signal.h>

/* Ctrl-C waits for this long at most. */
#define POLL_MS 100

static gint interrupted;

const gint *collection_interrupted(void)
{
    return &interrupted;
}

static void note_interruption(int signal_number G_GNUC_UNUSED)
{
    g_atomic_int_set(&interrupted, true);
}

static void do_nothing(int signal_number G_GNUC_UNUSED)
{
}

static void handle(int signal_number, void (*handler)(int))
{
    struct sigaction action = {.sa_handler = handler, .sa_flags = SA_RESTART};
    sigaction(signal_number, &action, NULL);
}

/* After the launch, so that the command inherits the signals as we did. */
static void catch_signals(void)
{
    handle(SIGINT, note_interruption);
    handle(SIGTERM, note_interruption);
    struct sigaction hangup;
    if (sigaction(SIGHUP, NULL, &hangup) == 0 && hangup.sa_handler != SIG_IGN) /* as under nohup */
        handle(SIGHUP, note_interruption);
    /* A closed pipe and a file size limit then show as errors, with the profile still saved. */
    handle(SIGPIPE, do_nothing);
    handle(SIGXFSZ, do_nothing);
}

bool collection_has_target(const Options *options)
{
    return options->processes || options->threads || options->command || options->cgroup ||
           options->everything;
}

bool collection_check(const Options *options, GError **error)
{
    const char *stray = options->arguments[0];
    if (stray && !collection_has_target(options))
        return fail_as(error, ERROR_USAGE,
                       "\"%s\" is no command or option here\n"
                       "to profile it, put -- before it; to attach to it, -p",
                       stray);
    /* Not taken for one more id: to pidstat and its like, it would be a time. */
    if (stray && g_ascii_isdigit(*stray) && !options->command)
        return fail_as(error, ERROR_USAGE,
                       "unexpected argument \"%s\"\n"
                       "join several ids with commas, or quote their list; a time needs -d",
                       stray);
    if (stray)
        return fail_as(error, ERROR_USAGE, "unexpected argument \"%s\"", stray);
    if (!collection_has_target(options))
        return fail_as(error, ERROR_USAGE, "nothing to profile: give -p PID or -- COMMAND");
    if (!!options->processes + !!options->threads + !!options->command + !!options->cgroup > 1)
        return fail_as(error, ERROR_USAGE, "give only one of -p, -t, --cgroup and -- COMMAND");
    if (options->everything && (options->threads || options->cgroup))
        return fail_as(error, ERROR_USAGE, "-a goes with -p or a command, not with %s",
                       options->cgroup ? "--cgroup" : "-t");
    if (options->cgroup && options->no_children)
        return fail_as(error, ERROR_USAGE,
                       "--cgroup takes in every process of the group, so it "
                       "cannot go with --no-children");
    if (g_strcmp0(options->recording.save_path, "-") == 0)
        return fail_as(error, ERROR_USAGE, "a profile is saved to a file, not to standard output");
    return true;
}

static Target *find_target(const Options *options, const int streams[3], NodeFiles **node_files,
                           GError **error)
{
    if (options->command)
        return node_launch(options->command, streams, node_files, error);
    if (options->cgroup)
        return target_cgroup(options->cgroup, error);
    return options->processes || options->threads
               ? target_attach(options->processes, options->threads, error)
               : target_nameless();
}

Collection *collection_start(const Options *options, const RecordingOptions *recording,
                             const int streams[3], GError **error)
{
    /* A command would inherit either change, and the screen needs its terminal. */
    if (!options->command && !priority_follow_load() && !recording->on_screen)
        priority_move_to_own_session();
    g_autoptr(Collection) collection = g_new0(Collection, 1);
    collection->target = find_target(options, streams, &collection->node_files, error);
    if (!collection->target)
        return NULL;
    collection->target->no_children = options->no_children;
    collection->target->everything = options->everything;
    catch_signals();
    collection->profile = profile_new();
    collection->recording =
        recording_start(collection->target, recording, collection->profile, error);
    return collection->recording ? g_steal_pointer(&collection) : NULL;
}

void collection_wait(Collection *collection)
{
    uint64_t start = time_now_ns();
    while (!recording_ended(collection->recording) && !g_atomic_int_get(&interrupted)) {
        g_autoptr(GError) trouble = recording_take_save_trouble(collection->recording);
        if (trouble)
            console_message("%s\nthe run goes on, and saving is tried again until it ends",
                            trouble->message);
        if (!collection->target->launched)
            console_status("collecting, %.1f s; Ctrl-C stops",
                           (double)(time_now_ns() - start) / (double)NS_PER_SECOND);
        recording_await_end(collection->recording, POLL_MS);
    }
}

bool collection_finish(Collection *collection, GError **error)
{
    /* Ctrl-C reaches the command too, which then has not ended by itself. */
    bool by_itself = target_ended(collection->target) && !g_atomic_int_get(&interrupted);
    bool saved = recording_finish(collection->recording, console_progress, error);
    int status = target_finish(collection->target);
    collection->status = by_itself ? status : 0;
    console_clear_progress();
    return saved;
}

void collection_abandon(Collection *collection)
{
    g_clear_pointer(&collection->recording, recording_free);
    target_finish(collection->target);
}

void collection_free(Collection *collection)
{
    if (!collection)
        return;
    recording_free(collection->recording);
    target_free(collection->target);
    node_files_free(collection->node_files);
    profile_free(collection->profile);
    g_free(collection);
}
