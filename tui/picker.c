#include "tui/picker.h"

#include "base/time.h"
#include "profiler/host/process/census.h"
#include "tui/catalog.h"
#include "tui/terminal/keys.h"

#include <unistd.h>

/* CPU time is counted in ticks of 10 ms. */
#define FIRST_COUNT_NS (250 * NS_PER_MS)
#define COUNT_INTERVAL_NS (1500 * NS_PER_MS)
#define LINE_FORMAT " %8s %6s %8s %8s  "

typedef struct {
    GArray *entries;  /* CensusEntry */
    GPtrArray *shown; /* those that match the search */
    GString *search;
    bool typing;
    pid_t chosen; /* the cursor stays with this process; until then, at the top */
    guint cursor, top;
    Area list;
    bool done, garbled;
    pid_t picked;
} Picker;

static const CensusEntry *shown_at(const Picker *picker, guint index)
{
    return picker->shown->pdata[index];
}

static void choose_shown(Picker *picker)
{
    g_ptr_array_set_size(picker->shown, 0);
    picker->cursor = 0;
    for (guint i = 0; i < picker->entries->len; i++) {
        CensusEntry *entry = &g_array_index(picker->entries, CensusEntry, i);
        g_autofree char *words = g_strdup_printf("%d %s", entry->pid, entry->command);
        if (!text_matches(words, picker->search->str))
            continue;
        if (entry->pid == picker->chosen)
            picker->cursor = picker->shown->len;
        g_ptr_array_add(picker->shown, entry);
    }
}

static void draw_entry(Pen pen, const CensusEntry *entry)
{
    pen_format(&pen, entry->cpu_use > 0 ? STYLE_PLAIN : STYLE_FAINT, LINE_FORMAT,
               figure_printf("%d", entry->pid).text,
               unit_figure(UNIT_FRACTION, entry->cpu_use).text,
               figure_printf("%u", entry->threads).text,
               entry->workers ? figure_printf("%u", entry->workers).text : "");
    pen_label(&pen, entry->cpu_use > 0 ? STYLE_STRONG : STYLE_FAINT, entry->command);
    pen_repeat(&pen, STYLE_PLAIN, " ", G_MAXINT);
}

static void draw_bar(const Picker *picker, Pen pen)
{
    if (picker->typing || picker->search->len)
        pen_format(&pen, STYLE_BADGE, " /%s ", picker->search->str);
    pen_text(&pen, STYLE_ACCENT,
             picker->typing ? " Enter profile  Esc drop the filter"
                            : " Enter profile  / filter  q quit");
}

static void draw(Picker *picker, Area area)
{
    Area head = area_take_top(&area, 2), bar = area_take_bottom(&area, 1);
    Pen title = area_pen(&head, 0), heading = area_pen(&head, 1);
    pen_text(&title, STYLE_STRONG, " ipcprof");
    pen_text(&title, STYLE_PLAIN, "  Pick a process to profile, with its descendants.");
    pen_label(&title, STYLE_FAINT, geteuid() == 0 ? "" : " Root sees all users'.");
    pen_format(&heading, STYLE_HEADING, LINE_FORMAT "command", "pid", "CPU", "threads", "workers");
    pen_repeat(&heading, STYLE_HEADING, " ", G_MAXINT);
    draw_bar(picker, area_pen(&bar, 0));

    picker->list = area;
    guint lines = (guint)MAX(area.height, 1);
    picker->top = CLAMP(picker->top, MAX(picker->cursor + 1, lines) - lines, picker->cursor);
    for (guint line = 0; line < lines && picker->top + line < picker->shown->len; line++) {
        Pen pen = area_pen(&area, (int)line);
        pen.selected = picker->top + line == picker->cursor;
        draw_entry(pen, shown_at(picker, picker->top + line));
    }
}

static void move_to(Picker *picker, gint64 index)
{
    if (!picker->shown->len)
        return;
    picker->cursor = (guint)CLAMP(index, 0, (gint64)picker->shown->len - 1);
    picker->chosen = shown_at(picker, picker->cursor)->pid;
}

/* Returns false for a key that is no part of a search. */
static bool type(Picker *picker, gunichar key)
{
    GString *search = picker->search;
    if (key == INPUT_BACKSPACE && search->len)
        g_string_truncate(search,
                          (gsize)(g_utf8_prev_char(search->str + search->len) - search->str));
    else if (key < INPUT_UP && g_unichar_isprint(key))
        g_string_append_unichar(search, key);
    else
        return false;
    choose_shown(picker);
    return true;
}

static void handle(Picker *picker, Input input)
{
    static const int steps[ACTION_COUNT] = {
        [ACTION_UP] = -1, [ACTION_DOWN] = 1, [ACTION_PAGE_UP] = -1, [ACTION_PAGE_DOWN] = 1};
    Action action =
        picker->typing && type(picker, input.key) ? ACTION_NONE : action_for_key(input.key);
    bool by_page = action == ACTION_PAGE_UP || action == ACTION_PAGE_DOWN;
    if (input.key == INPUT_CLICK && input.y >= picker->list.top) {
        move_to(picker, (gint64)picker->top + input.y - picker->list.top);
    } else if (steps[action]) {
        move_to(picker,
                picker->cursor + (gint64)steps[action] * (by_page ? picker->list.height : 1));
    } else if (action == ACTION_FIRST || action == ACTION_LAST) {
        move_to(picker, action == ACTION_FIRST ? 0 : G_MAXINT);
    } else if (action == ACTION_SEARCH || action == ACTION_BACK) {
        picker->typing = action == ACTION_SEARCH;
        g_string_truncate(picker->search, 0);
        choose_shown(picker);
    } else if (action == ACTION_OPEN && picker->shown->len) {
        picker->picked = shown_at(picker, picker->cursor)->pid;
    }
    picker->garbled |= action == ACTION_REDRAW;
    picker->done = picker->picked || action == ACTION_QUIT;
}

static void run(Picker *picker, Terminal *terminal, Census *census)
{
    for (uint64_t due_ns = 0; !picker->done;) {
        if (time_now_ns() >= due_ns) {
            g_array_unref(picker->entries);
            picker->entries = census_take(census);
            choose_shown(picker);
            due_ns = time_now_ns() + COUNT_INTERVAL_NS;
        }
        draw(picker, terminal_begin_frame(terminal));
        terminal_end_frame(picker->garbled);
        picker->garbled = false;
        uint64_t left_ns = due_ns - MIN(time_now_ns(), due_ns);
        picker->done = !terminal_wait(terminal, -1, (int)(left_ns / NS_PER_MS) + 1);
        /* What is typed after the choice is for the next screen. */
        for (Input input; !picker->done && terminal_read(&input);)
            handle(picker, input);
    }
}

bool picker_run(pid_t *pid, GError **error)
{
    g_autoptr(Census) census = census_new();
    g_autoptr(Terminal) terminal = terminal_open(error);
    if (!terminal)
        return false;
    Picker picker = {census_take(census), g_ptr_array_new(), .search = g_string_new(NULL)};
    g_usleep(FIRST_COUNT_NS / 1000);
    run(&picker, terminal, census);
    *pid = picker.picked;
    g_string_free(picker.search, TRUE);
    g_ptr_array_unref(picker.shown);
    g_array_unref(picker.entries);
    return true;
}
