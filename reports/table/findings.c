#include "reports/table/findings.h"

#include "reports/diagnose/origin.h"
#include "reports/library/causes.h"
#include "reports/row/short_name.h"
#include "reports/table/frames.h"
#include "reports/table/labels.h"
#include "reports/table/own_code.h"
#include "reports/verdict/kernel.h"

#define MOST_FINDINGS 3
#define LEAST_SHARE 0.05

static void finding_clear(gpointer data)
{
    Finding *finding = data;
    g_free(finding->name);
    g_free(finding->advice);
}

/* The user's function, where a library's or another of theirs has inlined it. */
static char *function_at(const Row *row, const SourceFrame *line)
{
    Row holder = {.function =
                      line && line->caller && line->function ? line->function : row->function};
    return label_name(&holder, BY_FUNCTION);
}

static bool add_finding(GArray *findings, const Row *row, RowKind by)
{
    if (!row->advice || !(row->values[METRIC_SHARE] >= LEAST_SHARE))
        return false;
    const SourceFrame *line = origin_user_frame(row->owner->image, row->hottest->frame);
    bool names_loop = by == BY_LOOP && origin_of(row->hottest) == ORIGIN_USER;
    g_autofree char *function =
        function_at(row, names_loop ? origin_user_frame(row->owner->image, row->frame) : NULL);
    g_autofree char *loop = names_loop ? label_name(row, by) : NULL;
    Finding finding = {
        .verdict = row->verdict ? row->verdict : FINDING_NO_VERDICT,
        .name = g_strjoin(", ", function, loop, NULL),
        .advice = g_strdup(row->advice),
        .share = row->values[METRIC_SHARE],
        .speedup = row->values[METRIC_PREDICTED_SPEEDUP],
        .lacking =
            row->verdict || origin_of(row->hottest) == ORIGIN_USER ? row->owner->function : NULL,
        .owner = row->owner,
        .frame = line ? line : row->hottest->frame,
    };
    g_array_append_val(findings, finding);
    return true;
}

static bool holds_loop_with_advice(const Table *loops, const Row *outer)
{
    for (guint i = 0; i < loops->rows->len; i++) {
        const Row *row = loops->rows->pdata[i];
        if (row != outer && (row->verdict || (row->advice && !outer->verdict)) &&
            row->values[METRIC_SHARE] >= LEAST_SHARE &&
            flow_in_loop(outer->owner->flow, outer->loop, row->hottest->index) &&
            row->owner->flow->loops[row->loop].depth > row->owner->flow->loops[outer->loop].depth)
            return true;
    }
    return false;
}

static bool add_loops(GArray *findings, const Analysis *analysis, const FunctionCost *function)
{
    g_autoptr(Table) loops = table_new_for_function(analysis, BY_LOOP, function);
    bool found = false;
    for (guint i = 0; i < loops->rows->len; i++) {
        const Row *row = loops->rows->pdata[i];
        if (row->advice && !holds_loop_with_advice(loops, row))
            found |= add_finding(findings, row, BY_LOOP);
    }
    return found;
}

/*
 * A function's innermost hot loops say more than the function, which may mix several causes. But
 * the user can only call a library's function as a whole.
 */
static void add_function(GArray *findings, const Analysis *analysis, const FunctionCost *function)
{
    g_autoptr(Table) whole = table_new_for_function(analysis, BY_FUNCTION, function);
    const Row *row = whole->rows->len > 0 ? whole->rows->pdata[0] : NULL;
    if (!row)
        return;
    bool as_whole = row->advice && origin_of(row->hottest) != ORIGIN_USER;
    if (as_whole || !add_loops(findings, analysis, function))
        add_finding(findings, row, BY_FUNCTION);
}

/* Returns whether it is a finding. */
static bool add_use(GArray *findings, const Use *use)
{
    if (use->cycles < LEAST_SHARE * use->analysis->total.cost.cycles)
        return false;
    g_autoptr(Row) row = own_code_row_new(use);
    if (!row->advice)
        return false;
    g_autofree char *function = function_at(row, row->frame);
    g_autofree char *line = row->file ? label_name(row, BY_LINE) : NULL;
    Finding finding = {
        .verdict = row->verdict ? row->verdict : FINDING_NO_VERDICT,
        .name = g_strjoin(", ", function, line, NULL),
        .advice = g_steal_pointer(&row->advice),
        .share = row->values[METRIC_SHARE],
        .lacking = use->lines->len ? use_line_at(use, 0)->call->function : NULL,
        .owner = row->owner,
        .frame = row->frame,
    };
    g_array_append_val(findings, finding);
    return true;
}

/* The time that the findings on libraries speak for. */
typedef struct {
    GHashTable *functions; /* FunctionCost -> double: cycles */
    double kernel_cycles;  /* of those with a verdict of their own */
} Covered;

static void cover(Covered *covered, const Use *use)
{
    for (guint i = 0; i < use->traces->len; i++) {
        const Trace *trace = use->traces->pdata[i];
        gpointer owner = (gpointer)trace->instruction->owner;
        double *cycles = g_hash_table_lookup(covered->functions, owner);
        if (!cycles)
            g_hash_table_insert(covered->functions, owner, cycles = g_new0(double, 1));
        *cycles += trace->cycles;
    }
}

static bool is_covered(const Covered *covered, const FunctionCost *function)
{
    const double *cycles = g_hash_table_lookup(covered->functions, function);
    return cycles && 2 * *cycles >= function->cost.cycles;
}

/* A cause or a lock is one finding, though one line allocates or locks and another undoes that. */
static void add_facility(GArray *findings, const Analysis *analysis, const Facility *facility,
                         Covered *covered)
{
    g_autoptr(Use) whole = use_new(analysis, (UseChoice){.facility = facility});
    g_autofree char *cause = cause_find(whole).advice;
    bool is_one = cause || (facility->kind == FACILITY_LOCK && whole->lines->len > 0);
    if (is_one && add_use(findings, whole)) {
        cover(covered, whole);
        covered->kernel_cycles += cause ? whole->kernel_cycles : 0;
        return;
    }
    const UseLine *line;
    for (guint i = 0; (line = use_line_at(whole, i)) &&
                      line->cycles >= LEAST_SHARE * analysis->total.cost.cycles;
         i++) {
        g_autoptr(Use) use =
            use_new(analysis, (UseChoice){.facility = facility, .line = line->call});
        if (add_use(findings, use))
            cover(covered, use);
    }
}

static void add_libraries(GArray *findings, const Analysis *analysis, Covered *covered)
{
    g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);
    for (guint i = 0; i < analysis->traces->len; i++) {
        const Facility *facility = g_array_index(analysis->traces, Trace, i).charge.facility;
        if (facility && g_hash_table_add(seen, (gpointer)facility))
            add_facility(findings, analysis, facility, covered);
    }
}

/* Findings about lesser code alone would lead the reader away from the top row. */
static void lead_with_heaviest(GArray *findings, const Analysis *analysis)
{
    const FunctionCost *heaviest = analysis->functions->pdata[0];
    double share = heaviest->cost.cycles / analysis->total.cost.cycles;
    for (guint i = 0; i < MIN(findings->len, MOST_FINDINGS); i++) {
        const Finding *finding = &g_array_index(findings, Finding, i);
        if (finding->owner == heaviest || finding->share >= share)
            return;
    }
    Finding finding = {
        .verdict = FINDING_NO_VERDICT,
        .name = short_name_of(heaviest->function ? heaviest->function->name : FRAME_UNNAMED),
        .advice =
            g_strdup(heaviest->function
                         ? "No one cause stands out, but no other function takes as much time. "
                           "Start here, and ask whether all of its work is needed."
                         : "No symbol covers this code, which takes more time than any function. "
                           "Install its module's debug symbols to see what it is."),
        .share = share,
        .owner = heaviest,
    };
    g_array_prepend_val(findings, finding);
}

static void lead_with_kernel(GArray *findings, const Analysis *analysis)
{
    Row program = {0};
    kernel_judge(analysis, &program);
    Finding finding = {.verdict = program.verdict,
                       .name = g_strdup("the whole program"),
                       .advice = program.advice,
                       .share = analysis->kernel.share};
    g_array_prepend_val(findings, finding);
}

/* The part of the run that it would save. Where that is not known, the rank is that of a half. */
static double saving_of(const Finding *finding)
{
    return finding->share * (1 - 1 / (finding->speedup > 0 ? finding->speedup : 2));
}

static gint compare_savings(gconstpointer left, gconstpointer right)
{
    double a = saving_of(left), b = saving_of(right);
    return (a < b) - (a > b);
}

/* One line can both inline a part of a library and call the rest. The first one's words stay. */
static void merge_namesakes(GArray *findings)
{
    for (guint i = findings->len; i-- > 0;) {
        const Finding *later = &g_array_index(findings, Finding, i);
        for (guint j = 0; later->frame && j < i; j++) {
            Finding *first = &g_array_index(findings, Finding, j);
            if (g_str_equal(first->name, later->name) &&
                g_str_equal(first->verdict, later->verdict)) {
                first->share += later->share;
                g_array_remove_index(findings, i);
                break;
            }
        }
    }
}

GArray *findings_new_empty(void)
{
    GArray *findings = g_array_new(FALSE, FALSE, sizeof(Finding));
    g_array_set_clear_func(findings, finding_clear);
    return findings;
}

GArray *findings_new(const Analysis *analysis)
{
    GArray *findings = findings_new_empty();
    g_autoptr(GHashTable) functions = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    Covered covered = {functions, 0};
    add_libraries(findings, analysis, &covered);
    bool in_kernel = kernel_dominates(analysis);
    for (guint i = 0; i < analysis->functions->len; i++) {
        const FunctionCost *function = analysis->functions->pdata[i];
        if (function->cost.cycles <= LEAST_SHARE * analysis->total.cost.cycles)
            break;
        if ((!in_kernel || function->image->kind != IMAGE_KERNEL) &&
            !is_covered(&covered, function))
            add_function(findings, analysis, function);
    }
    g_array_sort(findings, compare_savings);
    merge_namesakes(findings);
    g_array_sort(findings, compare_savings);
    if (in_kernel &&
        2 * covered.kernel_cycles < analysis->kernel.share * analysis->total.cost.cycles)
        lead_with_kernel(findings, analysis);
    else if (findings->len > 0 && !is_covered(&covered, analysis->functions->pdata[0]))
        lead_with_heaviest(findings, analysis);
    return g_array_set_size(findings, MIN(findings->len, MOST_FINDINGS));
}
