#include "reports/verdict/fields.h"

#include "base/text.h"
#include "reports/data/line_use.h"

/* A longer list is no longer read as part of a sentence. */
#define MOST_NAMED_FIELDS 5
/* With more of each line in use, another layout would not even halve the traffic. */
#define WASTEFUL_USE 0.5

static const char *verb_for(bool reads_all, bool writes_only)
{
    return reads_all ? "reads" : writes_only ? "writes" : "uses";
}

static void append_names(GString *text, const gpointer *fields, guint count)
{
    if (count > MOST_NAMED_FIELDS) {
        g_string_append_printf(text, "%u fields", count);
        return;
    }
    for (guint i = 0; i < count; i++)
        g_string_append_printf(text, "%s%s", list_separator(i, count),
                               ((const DataField *)fields[i])->name);
}

/* "key, and some of left and right,". */
static void append_fields(GString *text, const LineUse *use)
{
    guint open = use->fields->len - use->certain;
    append_names(text, use->fields->pdata, use->certain);
    if (open == 0)
        return;
    g_string_append(text, use->certain ? ", and some of " : "some of ");
    append_names(text, use->fields->pdata + use->certain, open);
    g_string_append(text, use->certain ? "," : "");
}

static const char *layout_remedy(const LineUse *use, const AccessSummary *access)
{
    bool several = use->fields->len > 1;
    if (use->walks)
        return several ? "Keep these fields in arrays of their own."
                       : "Keep this field in an array of its own.";
    /* Where items are picked out one by one, each costs its lines, however little they hold. */
    bool is_picked = access->pattern == PATTERN_DEPENDENT || access->pattern == PATTERN_IRREGULAR;
    if (is_picked && several && 2 * use->used <= CACHE_LINE_BYTES && use->span > CACHE_LINE_BYTES)
        return "Put these fields next to each other, so that one cache line holds them.";
    return NULL;
}

bool uses_most_fields(const InstructionCost *instruction, const AccessSummary *access)
{
    g_auto(LineUse) use = line_use_of(instruction, access);
    return use.fields && line_use_share(&use) > WASTEFUL_USE;
}

const char *explain_fields(GString *text, const InstructionCost *instruction,
                           const AccessSummary *access)
{
    const DataAccess *data = instruction_data(instruction);
    const Instruction *code = instruction_code(instruction);
    g_auto(LineUse) use = line_use_of(instruction, access);
    if (!use.fields || use.fields->len == 0) {
        g_autofree char *name = data_describe(data);
        if (name)
            g_string_append_printf(
                text, " It %s %s.",
                code->loads && code->stores ? "updates" : verb_for(code->loads, true), name);
        return NULL;
    }
    g_string_append_printf(text, " It %s ", verb_for(use.reads_all, use.writes_only));
    append_fields(text, &use);
    g_string_append_printf(text, " of %s", data->type->name);
    bool is_wasteful = !use.calls && line_use_share(&use) <= WASTEFUL_USE;
    if (is_wasteful)
        g_string_append_printf(text, ": %s%.0f of the %.0f bytes that it fetches",
                               use.certain < use.fields->len ? "at most " : "", use.used,
                               use.fetched);
    g_string_append_c(text, '.');
    return is_wasteful ? layout_remedy(&use, access) : NULL;
}
