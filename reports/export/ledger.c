#include "reports/export/ledger.h"

#include <math.h>

#define LARGEST_VALUE 0x1p62 /* readers hold these in signed numbers */

/* Under replay, the last columns. */
typedef enum {
    ESTIMATE_CYCLES,
    ESTIMATE_INSTRUCTIONS,
    ESTIMATE_COVERED_CYCLES, /* the formats cannot say "unknown", so this says what is known */
    ESTIMATE_COUNT,
} Estimate;

static const char *const estimate_names[ESTIMATE_COUNT] = {
    "estimated-cycles", "estimated-instructions", "covered-cycles"};

static uint32_t add_column(Ledger *ledger, const char *name, const char *unit)
{
    g_array_append_vals(ledger->columns, &(LedgerColumn){name, unit}, 1);
    return ledger->columns->len - 1;
}

static LedgerEntry *add_entry(Ledger *ledger, const Trace *trace)
{
    LedgerEntry *entry = g_malloc0(sizeof *entry + ledger->columns->len * sizeof(uint64_t));
    entry->thread = trace->thread;
    entry->stack = trace->stack;
    entry->instruction = trace->instruction;
    g_ptr_array_add(ledger->entries, entry);
    return entry;
}

static uint64_t whole(double value)
{
    return (uint64_t)round(fmin(fmax(value, 0), LARGEST_VALUE));
}

static bool is_exported(const Event *event)
{
    return !event->unavailable;
}

static void add_event_columns(Ledger *ledger, const Analysis *analysis)
{
    Role leading = ROLE_OTHER;
    for (guint i = 0; i < analysis->events->len; i++) {
        const Event *event = &g_array_index(analysis->events, Event, i);
        if (!is_exported(event))
            continue;
        uint32_t column =
            add_column(ledger, event->name, event->role == ROLE_TIME ? "nanoseconds" : "count");
        if (event->samples > 0 &&
            (!ledger->leader || (event->role == ROLE_CYCLES && leading != ROLE_CYCLES) ||
             (event->role == ROLE_TIME && leading != ROLE_CYCLES && leading != ROLE_TIME))) {
            ledger->leader = column;
            leading = event->role;
        }
    }
}

static void add_trace(Ledger *ledger, const Analysis *analysis, const Trace *trace, bool estimates)
{
    uint64_t *value = add_entry(ledger, trace)->values;
    *value++ = whole(trace->samples);
    for (guint i = 0; i < analysis->events->len; i++) {
        const Event *event = &g_array_index(analysis->events, Event, i);
        if (is_exported(event))
            *value++ = whole((double)trace->totals[i] * event->scale);
    }
    if (estimates) {
        value[ESTIMATE_CYCLES] = whole(trace->cycles);
        if (cost_knows_instructions(&trace->instruction->owner->cost))
            value[ESTIMATE_COVERED_CYCLES] = value[ESTIMATE_CYCLES];
    }
}

/*
 * Replay counts each instruction, but not by stack. Pouring the counts into the function's traces,
 * each of which holds its share of the cycles, keeps the sums right by line and fair by caller.
 */
static void pour_instructions(Ledger *ledger, const Analysis *analysis,
                              const FunctionCost *function, const GPtrArray *traces)
{
    g_autoptr(Row) row = row_new(analysis, &function->cost);
    double all = row->values[METRIC_INSTRUCTIONS], room = 0;
    guint next = 0, column = ledger->columns->len - ESTIMATE_COUNT + ESTIMATE_INSTRUCTIONS;
    Trace into = {.stack = STACK_ROOT};
    for (guint i = 0; !isnan(all) && i < function->instructions->len; i++) {
        into.instruction = function->instructions->pdata[i];
        double left = into.instruction->cost.instructions / function->cost.instructions * all;
        while (left > 0) {
            if (room <= 0 && traces && next < traces->len) {
                const Trace *trace = traces->pdata[next++];
                room = trace->cycles / function->cost.cycles * all;
                into.thread = trace->thread;
                into.stack = trace->stack;
            }
            double part = traces && next < traces->len ? fmin(left, room) : left;
            add_entry(ledger, &into)->values[column] = whole(part);
            left -= part;
            room -= part;
        }
    }
}

static void add_instructions(Ledger *ledger, const Analysis *analysis)
{
    g_autoptr(GHashTable) by_function =
        g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_ptr_array_unref);
    for (guint i = 0; i < analysis->traces->len; i++) {
        Trace *trace = &g_array_index(analysis->traces, Trace, i);
        if (trace->cycles <= 0)
            continue;
        gpointer owner = (gpointer)trace->instruction->owner;
        if (!g_hash_table_contains(by_function, owner))
            g_hash_table_insert(by_function, owner, g_ptr_array_new());
        g_ptr_array_add(g_hash_table_lookup(by_function, owner), trace);
    }
    for (guint i = 0; i < analysis->functions->len; i++) {
        const FunctionCost *function = analysis->functions->pdata[i];
        pour_instructions(ledger, analysis, function, g_hash_table_lookup(by_function, function));
    }
}

/* A function such as "[lock]", with one instruction. */
struct ReasonCode {
    Image image;
    Function function;
    FunctionCost owner;
    InstructionCost instruction;
};

static struct ReasonCode *reason_codes_new(void)
{
    struct ReasonCode *codes = g_new0(struct ReasonCode, WAIT_REASON_COUNT);
    for (WaitReason reason = 0; reason < WAIT_REASON_COUNT; reason++) {
        struct ReasonCode *code = &codes[reason];
        g_autofree char *name = g_strdup_printf("[%s]", wait_reason_name(reason));
        uint32_t index = UINT32_MAX - 1 - reason;
        code->image = (Image){index, IMAGE_UNKNOWN, .path = "[waiting]"};
        code->function = (Function){index, &code->image, .name = g_intern_string(name)};
        code->owner = (FunctionCost){&code->image, .function = &code->function};
        code->instruction = (InstructionCost){&code->owner, .index = FLOW_NONE};
    }
    return codes;
}

static void add_wall_entry(Ledger *ledger, const Trace *trace, double seconds, bool off_cpu)
{
    uint64_t *values = add_entry(ledger, trace)->values;
    values[0] = whole(trace->samples);
    values[1] = whole(seconds * (double)NS_PER_SECOND);
    values[2] = off_cpu ? values[1] : 0;
}

static void add_wall_time(Ledger *ledger, const Analysis *analysis)
{
    ledger->leader = add_column(ledger, "wall", "nanoseconds");
    add_column(ledger, "waiting", "nanoseconds");
    ledger->reasons = reason_codes_new();
    for (guint i = 0; i < analysis->traces->len; i++) {
        const Trace *trace = &g_array_index(analysis->traces, Trace, i);
        if (trace->cycles > 0)
            add_wall_entry(ledger, trace, trace->cycles * analysis->seconds_per_cycle, false);
    }
    for (guint i = 0; i < analysis->wall.waits->len; i++) {
        const Wait *wait = &g_array_index(analysis->wall.waits, Wait, i);
        /* One that was preempted has no stack node for its own instruction. */
        Trace trace = {wait->thread, wait->stack,
                       wait->instruction ?: &ledger->reasons[wait->reason].instruction,
                       .samples = wait->looks};
        if (!wait->idle)
            add_wall_entry(ledger, &trace, wait->seconds, true);
    }
}

Ledger *ledger_new(const Table *table)
{
    const Analysis *analysis = table->analysis;
    Ledger *ledger = g_new0(Ledger, 1);
    ledger->columns = g_array_new(FALSE, FALSE, sizeof(LedgerColumn));
    ledger->entries = g_ptr_array_new_with_free_func(g_free);
    add_column(ledger, "samples", "count");
    if (table->by == BY_WAIT) {
        add_wall_time(ledger, analysis);
        return ledger;
    }
    add_event_columns(ledger, analysis);
    bool estimates = profile_has(&analysis->info, HAS_WINDOWS) && analysis->has_instructions &&
                     analysis->has_cycles;
    for (Estimate estimate = 0; estimates && estimate < ESTIMATE_COUNT; estimate++)
        add_column(ledger, estimate_names[estimate], "count");

    for (guint i = 0; i < analysis->traces->len; i++)
        add_trace(ledger, analysis, &g_array_index(analysis->traces, Trace, i), estimates);
    if (estimates)
        add_instructions(ledger, analysis);
    return ledger;
}

void ledger_free(Ledger *ledger)
{
    g_array_unref(ledger->columns);
    g_ptr_array_unref(ledger->entries);
    g_free(ledger->reasons);
    g_free(ledger);
}
