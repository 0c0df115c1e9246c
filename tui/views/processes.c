/* A row for each process. */
#include "tui/screen.h"

static const Hint hints[] = {
    {ACTION_OPEN, "zoom"},     {ACTION_UNZOOM, "unzoom"}, {ACTION_SORT_NEXT, "sort"},
    {ACTION_SEARCH, "filter"}, {ACTION_NONE, NULL},
};

static bool act(Screen *screen, Action action)
{
    const Item *item = screen_item(screen);
    if (action != ACTION_OPEN || !item)
        return false;
    pid_t pid = item->row->thread->pid;
    if (!pid) {
        screen_say(screen, STYLE_NOTE, "This row sums many processes, which cannot be told apart.");
        return true;
    }
    if (screen->options->recording)
        recording_name_process(screen->options->recording, pid);
    screen->filter.pid = pid;
    screen_pick_tab(screen, 0);
    return true;
}

const View processes_view = {
    .title = "Processes",
    .short_title = "Procs",
    .help = "Enter zooms every view to the selected process. Under -a, that also lets replay pause "
            "it for a CPI.",
    .by = BY_PROCESS,
    .sort = METRIC_SHARE,
    .sortable = true,
    .hints = hints,
    .build = table_view_build,
    .draw = table_view_draw,
    .act = act,
};
