#include "tui/catalog.h"

#include "reports/table/labels.h"
#include "reports/table/own_code.h"

#include <math.h>

#define TEXT_CHUNK_BYTES 65536

struct Catalog {
    const Analysis *analysis;
    RowIndex *indexes[BY_COUNT], *own_code[BY_COUNT];
};

/* Sorting these is quicker than sorting rows, which lie far apart in memory. */
typedef struct {
    union {
        double figure;
        const char *words;
    };
    guint row;
} Rank;

/* Made of what the profile owns, because that outlives the analysis. */
static uint64_t row_key(const Row *row, RowKind by)
{
    if (by == BY_TIME)
        return row->from_ns;
    if (by == BY_DATA) {
        DataKey data = data_key_of(row->hottest);
        return data_key_hash(&data);
    }
    if (by == BY_THREAD)
        return hash_mix(hash_mix(row->thread->pid, row->thread->tid), (uintptr_t)row->thread->name);
    if (by == BY_PROCESS)
        return (uint64_t)row->thread->pid;
    uint64_t key = hash_mix((uintptr_t)row->module, (uintptr_t)row->function);
    if (by == BY_WAIT)
        key = hash_mix(key, 2 * row->wait->reason + row->wait->idle);
    if (!row->hottest || !row->owner)
        return hash_mix(key, (uintptr_t)row->file + row->line);
    key = hash_mix(hash_mix(key, (uintptr_t)row->owner->function), row->loop);
    if (by == BY_LINE)
        return hash_mix(hash_mix(key, (uintptr_t)row->file), row->line);
    return by == BY_INSTRUCTION ? hash_mix(key, row->hottest->address) : key;
}

uint64_t row_known(const Row *row)
{
    uint64_t known = 0;
    for (MetricId metric = 0; metric < METRIC_COUNT; metric++)
        known |= (uint64_t)!isnan(row->values[metric]) << metric;
    return known;
}

RowIndex *row_index_new(Table *table)
{
    RowIndex *index = g_new(RowIndex, 1);
    *index = (RowIndex){
        .table = table,
        .keys = g_new(uint64_t, table->rows->len),
        .texts = g_string_chunk_new(TEXT_CHUNK_BYTES),
    };
    for (guint i = 0; i < table->rows->len; i++) {
        index->keys[i] = row_key(table->rows->pdata[i], table->by);
        index->known |= row_known(table->rows->pdata[i]);
        index->has_verdicts |= ((const Row *)table->rows->pdata[i])->verdict != NULL;
    }
    return index;
}

void row_index_free(RowIndex *index)
{
    table_free(index->table);
    g_free(index->keys);
    g_free(index->words);
    g_string_chunk_free(index->texts);
    g_free(index);
}

/* The name comes first, so that the words sort by it. Nobody can type what separates them. */
static void describe_row(GString *words, const Row *row, RowKind by)
{
    g_autofree char *name = label_name(row, by);
    g_autofree char *place = label_place(row, by);
    const char *slash = row->module ? strrchr(row->module, '/') : NULL;
    const char *const others[] = {place, row->function, slash ? slash + 1 : row->module,
                                  row->verdict};
    g_string_assign(words, name);
    for (size_t i = 0; i < G_N_ELEMENTS(others); i++) {
        if (others[i] && !g_str_equal(others[i], name))
            g_string_append(g_string_append_c(words, '\n'), others[i]);
    }
}

static char **words_of(RowIndex *index)
{
    if (g_once_init_enter(&index->words)) {
        const Table *table = index->table;
        g_autoptr(GString) words = g_string_new(NULL);
        char **all = g_new(char *, table->rows->len + 1);
        for (guint i = 0; i < table->rows->len; i++) {
            describe_row(words, table->rows->pdata[i], table->by);
            all[i] = g_string_chunk_insert_len(index->texts, words->str, (gssize)words->len);
        }
        g_once_init_leave(&index->words, all);
    }
    return index->words;
}

bool text_matches(const char *text, const char *search)
{
    const char *capital = search;
    while (*capital && !g_ascii_isupper(*capital))
        capital++;
    return text && (*capital ? strstr(text, search) : strcasestr(text, search));
}

static gint compare_figures(gconstpointer left, gconstpointer right)
{
    double a = ((const Rank *)left)->figure, b = ((const Rank *)right)->figure;
    return (a < b) - (a > b);
}

static gint compare_words(gconstpointer left, gconstpointer right)
{
    return strverscmp(((const Rank *)left)->words, ((const Rank *)right)->words);
}

static GArray *rank_rows(RowIndex *index, RowChoice choice)
{
    const GPtrArray *rows = index->table->rows;
    bool by_name = choice.sorted && choice.sort == METRIC_COUNT;
    bool by_figure = !by_name && (choice.sorted || choice.reversed);
    char **words = by_name || *choice.search ? words_of(index) : NULL;
    GArray *ranks = g_array_sized_new(FALSE, FALSE, sizeof(Rank), rows->len);
    for (guint i = 0; i < rows->len; i++) {
        Rank rank = {.row = i};
        if (*choice.search && !text_matches(words[i], choice.search))
            continue;
        if (by_name) {
            rank.words = words[i];
        } else if (by_figure) {
            double figure = ((const Row *)rows->pdata[i])->values[choice.sort];
            rank.figure = isnan(figure) ? -INFINITY : choice.reversed ? -figure : figure;
        }
        g_array_append_val(ranks, rank);
    }
    if (by_name || by_figure)
        g_array_sort(ranks, by_name ? compare_words : compare_figures);
    return ranks;
}

GArray *row_index_choose(RowIndex *index, RowChoice choice)
{
    g_autoptr(GArray) ranks = rank_rows(index, choice);
    bool backwards = choice.reversed && choice.sort == METRIC_COUNT;
    GArray *chosen = g_array_sized_new(FALSE, FALSE, sizeof(KeyedRow), ranks->len);
    for (guint i = 0; i < ranks->len; i++) {
        guint row = g_array_index(ranks, Rank, backwards ? ranks->len - 1 - i : i).row;
        KeyedRow keyed = {index->table->rows->pdata[row], index->keys[row]};
        g_array_append_val(chosen, keyed);
    }
    return chosen;
}

Catalog *catalog_new(const Analysis *analysis)
{
    Catalog *catalog = g_atomic_rc_box_new0(Catalog);
    catalog->analysis = analysis;
    return catalog;
}

Catalog *catalog_ref(Catalog *catalog)
{
    return g_atomic_rc_box_acquire(catalog);
}

static void catalog_clear(gpointer data)
{
    Catalog *catalog = data;
    for (RowKind by = 0; by < BY_COUNT; by++) {
        g_clear_pointer(&catalog->indexes[by], row_index_free);
        g_clear_pointer(&catalog->own_code[by], row_index_free);
    }
    analysis_unref(catalog->analysis);
}

void catalog_unref(Catalog *catalog)
{
    g_atomic_rc_box_release_full(catalog, catalog_clear);
}

const Analysis *catalog_analysis(const Catalog *catalog)
{
    return catalog->analysis;
}

RowIndex *catalog_rows(Catalog *catalog, RowKind by)
{
    if (g_once_init_enter(&catalog->indexes[by]))
        g_once_init_leave(&catalog->indexes[by], row_index_new(table_new(catalog->analysis, by)));
    return catalog->indexes[by];
}

RowIndex *catalog_own_code(Catalog *catalog, RowKind by)
{
    if (g_once_init_enter(&catalog->own_code[by]))
        g_once_init_leave(&catalog->own_code[by],
                          row_index_new(table_new_own_code(catalog->analysis, by)));
    return catalog->own_code[by];
}
