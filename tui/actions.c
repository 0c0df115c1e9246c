/* What each key does, unless the view has its own idea. */
#include "tui/screen.h"

#define SIDEWAYS_CELLS 8
#define WHEEL_ITEMS 3

typedef void (*ActionFn)(Screen *screen, Action action, Input input);

static void move_cursor(Screen *screen, Action action, Input input)
{
    bool wheel = input.key == INPUT_WHEEL_UP || input.key == INPUT_WHEEL_DOWN;
    gint64 items = wheel ? WHEEL_ITEMS : 1;
    if (action == ACTION_PAGE_UP || action == ACTION_PAGE_DOWN)
        items = MAX(screen->layout.list.height - 1, 1);
    else if (action == ACTION_FIRST || action == ACTION_LAST)
        items = G_MAXUINT;
    bool up = action == ACTION_UP || action == ACTION_PAGE_UP || action == ACTION_FIRST;
    screen_move(screen, up ? -items : items);

    /* At the end where it began, the cursor stays with that end: the top row, or new output. */
    const Page *page = screen_page(screen);
    Place *place = screen_place(screen);
    if (page && items == G_MAXUINT && place->cursor == page->start)
        place->anchored = false;
}

static void scroll_sideways(Screen *screen, Action action, G_GNUC_UNUSED Input input)
{
    Place *place = screen_place(screen);
    if (action == ACTION_LEFT)
        place->shift = MAX(place->shift - SIDEWAYS_CELLS, 0);
    else if (screen->layout.cut)
        place->shift += SIDEWAYS_CELLS;
}

static void change_tab(Screen *screen, Action action, Input input)
{
    guint step = action == ACTION_NEXT_TAB ? 1 : screen->tab_count - 1;
    guint picked = input.key == '0' ? screen->tab_count - 1 : input.key - '1';
    screen_pick_tab(screen,
                    action == ACTION_PICK_TAB ? picked : (screen->tab + step) % screen->tab_count);
}

static void show_view(Screen *screen, Action action, G_GNUC_UNUSED Input input)
{
    const View *view = action == ACTION_WAITS ? &waits_view : &processes_view;
    for (guint tab = 0; tab < screen->tab_count; tab++)
        if (screen->tabs[tab].view == view)
            screen_pick_tab(screen, tab);
}

static void zoom_to(Screen *screen, Filter filter)
{
    screen->filter = filter;
    refresh_request(screen);
}

static void use_row(Screen *screen, Action action, G_GNUC_UNUSED Input input)
{
    const Item *item = screen_item(screen);
    const Row *row = item ? item->row : NULL;
    if (!row)
        return;
    if (row->folded || (action == ACTION_ZOOM_MODULE && row->module)) {
        Filter filter = screen->filter;
        filter.module = row->module;
        zoom_to(screen, filter);
        screen_pick_tab(screen, screen->tab);
    } else if (action == ACTION_CALLERS && row->module) {
        screen_open(screen, &calls_view, (Subject){.name = calls_name_of(row)});
    } else if (action == ACTION_OPEN || action == ACTION_ASSEMBLY) {
        screen_open_row(screen, action == ACTION_OPEN ? &source_view : &assembly_view, row,
                        screen->page->by);
    }
}

static void go_back(Screen *screen, Action action, G_GNUC_UNUSED Input input)
{
    Place *place = screen_place(screen);
    if (action == ACTION_BACK && place->marked)
        place->marked = false;
    else if (action == ACTION_BACK && *place->search)
        *place->search = '\0';
    else if (action == ACTION_BACK && screen->trail->len)
        g_array_set_size(screen->trail, screen->trail->len - 1);
    else
        screen->filter = (Filter){0};
    refresh_request(screen);
}

static void sort_by(Screen *screen, MetricId metric, bool reversed)
{
    Place *place = screen_place(screen);
    if (!place->view->sortable)
        return;
    place->sort = metric;
    place->reversed = reversed;
    place->anchored = false;
    refresh_request(screen);
}

/* Steps through all the view's columns, also those that do not fit, and the name. */
static void change_sort(Screen *screen, Action action, G_GNUC_UNUSED Input input)
{
    const Place *place = screen_place(screen);
    if (action == ACTION_REVERSE) {
        sort_by(screen, place->sort, !place->reversed);
        return;
    }
    Columns all = columns_choose(screen->page, G_MAXINT);
    size_t at = 0, count = all.count + 1;
    while (at < all.count && all.metrics[at] != place->sort)
        at++;
    do
        at = (at + (action == ACTION_SORT_NEXT ? 1 : count - 1)) % count;
    while (at < all.count && all.metrics[at] == COLUMN_STALL_BAR);
    sort_by(screen, at < all.count ? all.metrics[at] : METRIC_COUNT, false);
}

static void ask(Screen *screen, Action action, G_GNUC_UNUSED Input input)
{
    prompt_begin(screen, action == ACTION_SEARCH ? PROMPT_SEARCH : PROMPT_SAVE);
}

static void zero(Screen *screen)
{
    Profile *profile = screen->options->profile;
    PROFILE_LOCK(profile);
    profile_clear(profile, time_now_ns());
    screen->zeroed++;
    screen->paused = false;
    screen->filter.from_ns = screen->filter.to_ns = 0;
    refresh_restart(screen);
    refresh_request(screen);
}

static void change_time(Screen *screen, Action action, G_GNUC_UNUSED Input input)
{
    if (action == ACTION_RECENT) {
        screen->recent = !screen->recent;
        zoom_to(screen, (Filter){.pid = screen->filter.pid,
                                 .tid = screen->filter.tid,
                                 .module = screen->filter.module});
    } else if (!screen->options->recording) {
        screen_say(screen, STYLE_NOTE, "That key is for a live recording; this profile is saved.");
    } else if (action == ACTION_ZERO) {
        zero(screen);
    } else if (screen->page) {
        screen->paused = !screen->paused;
        screen->paused_ns = screen->page->analysis->info.wall_ns;
    }
}

static void fold(Screen *screen, G_GNUC_UNUSED Action action, G_GNUC_UNUSED Input input)
{
    const View *view = screen_place(screen)->view;
    bool applies = view == &functions_view || view == &lines_view;
    screen->own_code = !applies || !screen->own_code;
    if (!applies)
        screen_pick_tab(screen, 0);
    screen_place(screen)->anchored = false;
    refresh_request(screen);
}

static void toggle_text(Screen *screen, Action action, Input input)
{
    const View *view = action == ACTION_HELP ? &help_view : &notes_view;
    if (screen_place(screen)->view == view)
        go_back(screen, ACTION_BACK, input);
    else
        screen_open(screen, view, (Subject){0});
}

static void ask_jvm(Screen *screen, G_GNUC_UNUSED Action action, G_GNUC_UNUSED Input input)
{
    screen_say(screen, STYLE_NOTE, "%s", jvm_requests_send(screen->options->jvms));
}

static void control_screen(Screen *screen, Action action, G_GNUC_UNUSED Input input)
{
    *(action == ACTION_QUIT ? &screen->quit : &screen->garbled) = true;
}

static const ActionFn action_functions[ACTION_COUNT] = {
    [ACTION_UP] = move_cursor,
    [ACTION_DOWN] = move_cursor,
    [ACTION_PAGE_UP] = move_cursor,
    [ACTION_PAGE_DOWN] = move_cursor,
    [ACTION_FIRST] = move_cursor,
    [ACTION_LAST] = move_cursor,
    [ACTION_LEFT] = scroll_sideways,
    [ACTION_RIGHT] = scroll_sideways,
    [ACTION_NEXT_TAB] = change_tab,
    [ACTION_PREVIOUS_TAB] = change_tab,
    [ACTION_PICK_TAB] = change_tab,
    [ACTION_WAITS] = show_view,
    [ACTION_PROCESSES] = show_view,
    [ACTION_OPEN] = use_row,
    [ACTION_ASSEMBLY] = use_row,
    [ACTION_CALLERS] = use_row,
    [ACTION_ZOOM_MODULE] = use_row,
    [ACTION_BACK] = go_back,
    [ACTION_UNZOOM] = go_back,
    [ACTION_SORT_NEXT] = change_sort,
    [ACTION_SORT_PREVIOUS] = change_sort,
    [ACTION_REVERSE] = change_sort,
    [ACTION_FOLD] = fold,
    [ACTION_SEARCH] = ask,
    [ACTION_SAVE] = ask,
    [ACTION_ASK_JVM] = ask_jvm,
    [ACTION_RECENT] = change_time,
    [ACTION_PAUSE] = change_time,
    [ACTION_ZERO] = change_time,
    [ACTION_NOTES] = toggle_text,
    [ACTION_HELP] = toggle_text,
    [ACTION_REDRAW] = control_screen,
    [ACTION_QUIT] = control_screen,
};

static void click(Screen *screen, int y, int x)
{
    const Layout *layout = &screen->layout;
    const Place *place = screen_place(screen);
    int line = y - layout->list.top;
    if (y == layout->tabs_y) {
        guint tab = 0;
        while (tab < screen->tab_count && x >= layout->tab_ends[tab])
            tab++;
        screen_pick_tab(screen, tab);
    } else if (y == layout->titles_y) {
        MetricId metric = columns_metric_at(&layout->columns, x);
        sort_by(screen, metric, metric == place->sort && !place->reversed);
    } else if (line >= 0 && line < layout->list.height) {
        if (!place->view->is_text)
            screen_move(screen, (gint64)place->top + line - place->cursor);
    } else if (place->view->item_at) {
        screen_select(screen, place->view->item_at(screen, y, x));
    }
}

static bool must_wait(Screen *screen, Input input)
{
    if (screen->prompt)
        return false;
    Needs needs =
        input.key == INPUT_CLICK ? NEEDS_VIEW : key_bindings[action_for_key(input.key)].needs;
    return needs == NEEDS_ROWS ? !refresh_is_current(screen)
                               : needs == NEEDS_VIEW && !screen_page(screen);
}

static void handle(Screen *screen, Input input)
{
    const View *view = screen_place(screen)->view;
    Action action = action_for_key(input.key);
    screen->dirty = true;
    if (action != ACTION_REDRAW)
        g_clear_pointer(&screen->message, g_free);
    if (screen->prompt && action != ACTION_REDRAW)
        prompt_input(screen, input.key);
    else if (input.key == INPUT_CLICK)
        click(screen, input.y, input.x);
    else if (!(view->act && view->act(screen, action)) && action_functions[action])
        action_functions[action](screen, action, input);
}

void actions_run(Screen *screen)
{
    guint done = 0;
    for (; done < screen->waiting->len && !screen->quit; done++) {
        Input input = g_array_index(screen->waiting, Input, done);
        if (must_wait(screen, input))
            break;
        handle(screen, input);
    }
    g_array_remove_range(screen->waiting, 0, done);
}
