/* Every key, with its action and its help, defined once. */
#pragma once

#include "tui/terminal/terminal.h"

typedef enum {
    ACTION_NONE,
    ACTION_UP,
    ACTION_DOWN,
    ACTION_LEFT,
    ACTION_RIGHT,
    ACTION_PAGE_UP,
    ACTION_PAGE_DOWN,
    ACTION_FIRST,
    ACTION_LAST,
    ACTION_NEXT_TAB,
    ACTION_PREVIOUS_TAB,
    ACTION_PICK_TAB,
    ACTION_WAITS,
    ACTION_PROCESSES,
    ACTION_OPEN,
    ACTION_BACK,
    ACTION_ASSEMBLY,
    ACTION_CALLERS,
    ACTION_HOTTEST,
    ACTION_NEXT_HOT,
    ACTION_PREVIOUS_HOT,
    ACTION_MARK,
    ACTION_COLOUR,
    ACTION_FOLD,
    ACTION_SORT_NEXT,
    ACTION_SORT_PREVIOUS,
    ACTION_REVERSE,
    ACTION_SEARCH,
    ACTION_ZOOM_MODULE,
    ACTION_UNZOOM,
    ACTION_RECENT,
    ACTION_PAUSE,
    ACTION_ZERO,
    ACTION_SAVE,
    ACTION_ASK_JVM,
    ACTION_NOTES,
    ACTION_HELP,
    ACTION_REDRAW,
    ACTION_QUIT,
    ACTION_COUNT,
} Action;

/* What a key that was typed ahead waits for. */
typedef enum {
    NEEDS_NOTHING,
    NEEDS_VIEW, /* some page of the current view */
    NEEDS_ROWS, /* the very page that was last asked for */
} Needs;

#define MAX_KEYS_PER_ACTION 11

typedef struct {
    const char *names; /* for people; the first word goes in the bottom bar */
    const char *help;
    gunichar keys[MAX_KEYS_PER_ACTION];
    Needs needs;
} KeyBinding;

extern const KeyBinding key_bindings[ACTION_COUNT];

Action action_for_key(gunichar key);

/* An entry of the bottom bar. A list of them ends with ACTION_NONE. */
typedef struct {
    Action action;
    const char *label;
} Hint;
