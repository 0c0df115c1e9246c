/*
 * A view is a table of operations, in a file of its own. A worker thread has it build a Page, and
 * the screen's thread has it draw the part of that page which is in sight.
 */
#pragma once

#include "reports/table/calls.h"
#include "tui/catalog.h"
#include "tui/options.h"
#include "tui/terminal/keys.h"

#define SEARCH_SIZE 128
#define NO_ITEM G_MAXUINT

typedef struct Screen Screen;
typedef struct View View;

/* What a view was opened on. It holds nothing that dies with an analysis. */
typedef struct {
    const Image *image;
    const Function *function;
    const SourceFrame *frame; /* the line to start at, or NULL */
    uint64_t address;         /* the instruction to start at, or 0 */
    CallName name;            /* whose callers and callees are shown */
    const DataType *type;     /* whose layout is shown */
    const DataField *field;   /* of that, to start at; or NULL */
    uint64_t node;            /* the key of a flame graph's root, or 0 */
    uint32_t stack; /* with `function`, these find a wait, whose line may not be known yet */
    WaitReason reason;
} Subject;

/* Where the user is in one view. */
typedef struct {
    const View *view;
    unsigned id;
    Subject subject;
    MetricId sort;
    bool reversed;
    char search[SEARCH_SIZE];
    guint cursor, top; /* items */
    int shift;         /* cells scrolled sideways */
    bool anchored;     /* the cursor stays with `key`; until then, at the page's start */
    uint64_t key;
    bool marked; /* a range is being selected, from the key `mark` */
    uint64_t mark;
} Place;

/* Everything that a page depends on. */
typedef struct {
    Place place;
    Filter filter;
    bool recent;       /* only the last seconds, unless the filter has a range */
    bool own_code;     /* functions and lines include the library code that they call */
    bool whole_stacks; /* the flame graph folds nothing */
    uint64_t until_ns; /* when the display was paused, or 0 */
    unsigned zeroed;   /* how often the profile was cleared */
    int width;
    const TuiOptions *options;
} Query;

/* Something that the cursor can be on. */
typedef struct {
    uint64_t key;       /* the same from one refresh to the next */
    const Row *row;     /* or NULL */
    const char *text;   /* or NULL */
    const char *remark; /* for the details, or NULL; the page's state owns it */
    uint32_t depth;
    Style style;
    bool inert; /* the cursor skips it */
} Item;

typedef struct {
    Query query;
    Catalog *catalog;
    const Analysis *analysis; /* the catalog's */
    Table *table;       /* the header shows its total; it owns the rows that a view makes itself */
    RowKind by;         /* how the items' rows are labelled */
    GArray *items;      /* Item */
    guint start;        /* where the cursor begins */
    const char *empty;  /* what to say if there are no items; NULL for the usual */
    bool has_verdicts;  /* some item has one */
    uint64_t known;     /* a bit for each MetricId that some item has */
    void *state;        /* the view's own */
    GPtrArray *indexes; /* of tables that are not the catalog's */
    GStringChunk *texts;
} Page;

struct View {
    const char *title;
    const char *short_title; /* for a tight row of tabs; or NULL */
    const char *help;        /* NULL keeps it out of the help */
    RowKind by;
    MetricId sort; /* at first */
    bool sortable;
    bool whole_run; /* it ignores the range of time that the others are zoomed to */
    bool is_text;   /* it scrolls without a cursor, and has no details below it */
    const Hint *hints;

    void (*build)(Page *page);
    void (*draw)(Screen *screen, Area area);

    /* The rest are optional. `act` returns false to leave the action to the screen. */
    void (*release)(void *state);
    const MetricId *(*columns)(const Page *page); /* instead of label_columns() */
    bool (*act)(Screen *screen, Action action);
    guint (*find)(const Page *page, uint64_t key);  /* instead of the item with that very key */
    guint (*item_at)(Screen *screen, int y, int x); /* for clicks outside the list */
};

extern const View functions_view, lines_view, loops_view, instructions_view, threads_view,
    modules_view, callers_view, calls_view, flame_view, timeline_view, data_view, waits_view,
    wait_view, processes_view, source_view, assembly_view, output_view, notes_view, help_view;

/* The views that have a tab, in order, ended by NULL. The last is only for a launched command. */
extern const View *const tab_views[];

/* Takes the catalog. Without one, it analyses the profile anew. */
Page *page_new(const Query *query, Catalog *catalog);
void page_free(Page *page);

/* Whether one analysis serves both. */
bool query_same_scope(const Query *a, const Query *b);

static inline Item *page_item(const Page *page, guint index)
{
    return &g_array_index(page->items, Item, index);
}

/* Copies the item and its text. */
void page_add(Page *page, Item item);

/* Helpers for views that list a table's rows; see view_table.c. */
extern const Hint table_hints[];
GArray *page_choose_rows(Page *page, RowIndex *index); /* sorted and filtered as the user asked */
void page_add_rows(Page *page, RowIndex *index);
/* In the usual order, one line stands for the rows that would show 0.0%, but for the cursor's. */
void page_hide_slight_rows(Page *page);
void table_view_build(Page *page);
void table_view_draw(Screen *screen, Area area);

/* The tree of calls; or NULL, and the page says that there are no stacks. */
CallTree *page_call_tree(Page *page);

/* Helpers for views of text; see view_text.c. */
extern const Hint text_hints[];
void page_add_heading(Page *page, const char *heading);
void page_add_paragraph(Page *page, Style style, const char *term, const char *text);
void text_view_draw(Screen *screen, Area area);
