/* One frame: header, tabs, the view, details and the bottom bar. */
#include "tui/screen.h"

#define LEAST_HEIGHT_FOR_TABS 6
#define NUMBERED_TABS 9
#define LEAST_HEIGHT_FOR_BAR 4
/* The cursor keeps this many items in sight beyond it. */
#define SCROLL_MARGIN 2

static const Hint constant_hints[] = {
    {ACTION_HELP, "help"}, {ACTION_QUIT, "quit"}, {ACTION_NONE, NULL}};
static const Hint live_hints[] = {
    {ACTION_PAUSE, "pause"}, {ACTION_ZERO, "zero"}, {ACTION_SAVE, "save"}, {ACTION_NONE, NULL}};
static const Hint spare_hints[] = {{ACTION_NEXT_TAB, "view"},
                                   {ACTION_RECENT, "recent"},
                                   {ACTION_NOTES, "notes"},
                                   {ACTION_NONE, NULL}};

/* From the widest down. */
typedef enum {
    TABS_NUMBERED,
    TABS_SPACED,
    TABS_TIGHT,
} TabStyle;

static char *tab_label(const Screen *screen, guint tab, TabStyle style)
{
    const View *view = screen->tabs[tab].view;
    const char *title = style == TABS_TIGHT && view->short_title ? view->short_title : view->title;
    guint number = tab < NUMBERED_TABS ? tab + 1 : 0;
    return style == TABS_NUMBERED && (number || tab + 1 == screen->tab_count)
               ? g_strdup_printf(" %u %s ", number, title)
               : g_strconcat(style == TABS_TIGHT ? "" : " ", title, " ", NULL);
}

static int tabs_width(const Screen *screen, guint count, TabStyle style)
{
    int width = 0;
    for (guint tab = 0; tab < count; tab++) {
        g_autofree char *label = tab_label(screen, tab, style);
        width += text_cells(label);
    }
    return width;
}

static void draw_tabs(Screen *screen, Pen pen)
{
    TabStyle style = TABS_NUMBERED;
    while (style < TABS_TIGHT && tabs_width(screen, screen->tab_count, style) > pen_room(&pen))
        style++;
    pen.skip = MAX(tabs_width(screen, screen->tab + 1, style) - pen_room(&pen), 0);
    screen->layout.tabs_y = pen.y;
    for (guint tab = 0; tab < screen->tab_count; tab++) {
        g_autofree char *label = tab_label(screen, tab, style);
        pen_label(&pen, tab == screen->tab ? STYLE_SELECTED : STYLE_ACCENT, label);
        screen->layout.tab_ends[tab] = pen.x;
    }
}

static int key_name_length(const Hint *hint)
{
    return (int)strcspn(key_bindings[hint->action].names, " ");
}

static int hint_width(const Hint *hint)
{
    return 1 + key_name_length(hint) + 1 + text_cells(hint->label) + 1;
}

static void draw_hints(Pen *pen, const Hint *hints, int reserved)
{
    for (; hints->action && hint_width(hints) + reserved <= pen_room(pen); hints++) {
        pen_format(pen, STYLE_STRONG, " %.*s ", key_name_length(hints),
                   key_bindings[hints->action].names);
        pen_format(pen, STYLE_ACCENT, "%s ", hints->label);
    }
}

static void draw_bottom_bar(Screen *screen, Pen pen)
{
    const View *view = screen_place(screen)->view;
    if (screen->prompt) {
        prompt_draw(screen, &pen);
    } else if (screen->message) {
        pen_text(&pen, STYLE_PLAIN, " ");
        pen_label(&pen, screen->message_style, screen->message);
    } else {
        int reserved = hint_width(&constant_hints[0]) + hint_width(&constant_hints[1]);
        draw_hints(&pen, view->hints, reserved);
        if (screen->options->recording && !view->is_text)
            draw_hints(&pen, live_hints, reserved);
        if (!view->is_text)
            draw_hints(&pen, spare_hints, reserved);
        draw_hints(&pen, constant_hints, 0);
    }
}

static const char *why_empty(Screen *screen)
{
    const Page *page = screen_page(screen);
    if (!page)
        return "Working...";
    if (page->analysis->total.cost.samples == 0 && !page->query.place.view->is_text &&
        page->by != BY_WAIT)
        return screen->options->recording
                   ? "No samples yet. A sleeping program takes none; W shows where it waits."
                   : "No samples.";
    if (page->empty)
        return page->empty;
    return *page->query.place.search ? "Nothing matches the filter; Esc drops it." : "No rows.";
}

static void draw_body(Screen *screen, Area area)
{
    const Page *page = screen_page(screen);
    const View *view = screen_place(screen)->view;
    if (!page || !page->items->len) {
        area_take_top(&area, area.height > 2);
        area_write_paragraph(&area, STYLE_PLAIN, why_empty(screen));
        return;
    }
    Area details = area_take_bottom(&area, view->is_text ? 0 : details_height(screen, &area));
    screen->layout.body = area;
    view->draw(screen, area);
    details_draw(screen, details);
}

void screen_draw(Screen *screen, Area area)
{
    if (screen->layout.width != area.width) {
        screen->details_lines = 0;
        if (screen_place(screen)->view->is_text)
            refresh_request(screen); /* text is wrapped when it is built */
    }
    screen->layout = (Layout){.width = area.width, .tabs_y = -1, .titles_y = -1};
    int height = area.height;
    header_draw(screen, &area);
    if (height >= LEAST_HEIGHT_FOR_TABS) {
        Area tabs = area_take_top(&area, 1);
        draw_tabs(screen, area_pen(&tabs, 0));
    }
    if (height >= LEAST_HEIGHT_FOR_BAR || screen->prompt) {
        Area bar = area_take_bottom(&area, 1);
        draw_bottom_bar(screen, area_pen(&bar, 0));
    }
    draw_body(screen, area);
}

void list_draw_titles(Screen *screen, Area *area, Columns columns, const char *name)
{
    screen->layout.columns = columns;
    if (area->height < 2)
        return;
    Area line = area_take_top(area, 1);
    Pen pen = area_pen(&line, 0);
    screen->layout.titles_y = pen.y;
    const Place *place = &screen->page->query.place;
    columns_draw_titles(&columns, place, &pen);
    g_autofree char *title = column_title(place, pen.look, METRIC_COUNT, name);
    list_draw_heading(screen, &pen, title, area->height);
}

void list_draw_heading(Screen *screen, Pen *pen, const char *title, int lines)
{
    guint count = screen->page->items->len, cursor = screen_place(screen)->cursor;
    if (screen_place(screen)->view->is_text) /* where the cursor is the first line in sight */
        cursor = MIN(cursor + lines, count) - 1;
    g_autofree char *position = g_strdup_printf(" %u/%u ", cursor + 1, count);
    pen_label(pen, STYLE_HEADING, title);
    if (count > (guint)lines && pen_room(pen) >= text_cells(position)) {
        pen_repeat(pen, STYLE_HEADING, " ", pen_room(pen) - text_cells(position));
        pen_text(pen, STYLE_HEADING, position);
    }
    pen_repeat(pen, STYLE_HEADING, " ", G_MAXINT);
}

/* A cursor that jumped out of sight lands in the middle; one that crept scrolls the list. */
static void scroll_to_cursor(Place *place, guint count, int height)
{
    gint64 top = place->top, cursor = place->cursor;
    gint64 margin = MIN(SCROLL_MARGIN, (height - 1) / 2);
    if (place->view->is_text)
        top = cursor;
    else if (cursor < top - margin || cursor > top + height + margin)
        top = cursor - height / 2;
    else
        top = CLAMP(top, cursor + margin - height + 1, cursor - margin);
    place->top = MAX(0, MIN(top, (gint64)count - height));
    if (place->view->is_text)
        place->cursor = place->top;
}

void list_draw(Screen *screen, Area area, DrawItemFn draw_item)
{
    Place *place = screen_place(screen);
    guint count = screen->page->items->len;
    screen->layout.list = area;
    scroll_to_cursor(place, count, MAX(area.height, 1));
    for (int line = 0; line < area.height && place->top + line < count; line++) {
        guint index = place->top + line;
        Pen pen = area_pen(&area, line);
        pen.selected = index == place->cursor && !place->view->is_text;
        draw_item(screen, index, &pen);
        screen->layout.cut |= pen_room(&pen) == 0;
        pen.skip = 0;
        if (pen.selected)
            pen_repeat(&pen, STYLE_PLAIN, " ", G_MAXINT);
    }
}
