/* A line per stack, "outer;inner 12", as flame graph tools read it. */
#include "reports/export/export.h"
#include "reports/export/ledger.h"
#include "reports/table/frames.h"
#include "reports/table/labels.h"

#include <math.h>
#include <string.h>

/* The format has no escapes, so a semicolon in a name would split the frame. */
static void append_frame(GString *stack, char *label)
{
    if (stack->len > 0)
        g_string_append_c(stack, ';');
    g_string_append(stack, g_strdelimit(label, ";", ':'));
    g_free(label);
}

static char *frame_with_line(const Frame *frame)
{
    g_autofree char *name = frame_label(frame->name, frame->image);
    g_autofree char *file = g_path_get_basename(frame->file);
    return g_strdup_printf("%s (%s:%u)", name, file, frame->line);
}

/* A process goes by the name of its main thread. */
static const Thread *owner_of(const Table *table, uint32_t index)
{
    const Thread *thread = &g_array_index(table->analysis->threads, Thread, index);
    for (guint i = 0; table->by == BY_PROCESS && i < table->rows->len; i++) {
        const Row *row = table->rows->pdata[i];
        if (row->thread->pid == thread->pid)
            return row->thread;
    }
    return thread;
}

static char *fold(const Table *table, const Trace *trace)
{
    GString *stack = g_string_new(NULL);
    if (table->by == BY_THREAD || table->by == BY_PROCESS) {
        Row row = {.thread = owner_of(table, trace->thread)};
        append_frame(stack, label_name(&row, table->by));
    }
    g_autoptr(GArray) frames = frames_of_trace(table->analysis, trace);
    for (guint i = 0; i < frames->len; i++) {
        const Frame *frame = &g_array_index(frames, Frame, i);
        append_frame(stack, table->by == BY_LINE && frame->file
                                ? frame_with_line(frame)
                                : frame_label(frame->name, frame->image));
    }
    return g_string_free(stack, FALSE);
}

static gint compare_stacks(gconstpointer a, gconstpointer b)
{
    return strcmp(a, b);
}

/* Takes the stack. */
static void add_amount(GHashTable *amounts, char *stack, double amount)
{
    double *sum = g_hash_table_lookup(amounts, stack);
    if (sum)
        g_free(stack);
    else
        g_hash_table_insert(amounts, stack, sum = g_new0(double, 1));
    *sum += amount;
}

/*
 * The samples, shared out by cycles. That is each stack's own count where all samples weigh the
 * same, and keeps the shares right where they do not.
 */
static void add_samples(GHashTable *amounts, const Table *table)
{
    const Analysis *analysis = table->analysis;
    const Cost *total = &analysis->total.cost;
    for (guint i = 0; i < analysis->traces->len; i++) {
        const Trace *trace = &g_array_index(analysis->traces, Trace, i);
        if (trace->cycles > 0)
            add_amount(amounts, fold(table, trace), trace->cycles / total->cycles * total->samples);
    }
}

static void add_microseconds(GHashTable *amounts, const Table *table)
{
    g_autoptr(Ledger) ledger = ledger_new(table);
    for (guint i = 0; i < ledger->entries->len; i++) {
        const LedgerEntry *entry = ledger->entries->pdata[i];
        Trace trace = {entry->thread, entry->stack, .instruction = entry->instruction};
        add_amount(amounts, fold(table, &trace), (double)entry->values[ledger->leader] / 1000);
    }
}

void write_folded(FILE *out, const Table *table, size_t top G_GNUC_UNUSED)
{
    g_autoptr(GHashTable) amounts = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    (table->by == BY_WAIT ? add_microseconds : add_samples)(amounts, table);
    g_autoptr(GList) stacks = g_list_sort(g_hash_table_get_keys(amounts), compare_stacks);
    double due = 0; /* carries what rounding leaves over, so that the total is exact */
    for (const GList *stack = stacks; stack; stack = stack->next) {
        due += *(double *)g_hash_table_lookup(amounts, stack->data);
        double amount = floor(due + 0.5);
        due -= amount;
        if (amount > 0)
            fprintf(out, "%s %.0f\n", (const char *)stack->data, amount);
    }
}
