#include "reports/verdict/sharing.h"

#include "base/text.h"
#include "reports/diagnose/addresses.h"
#include "reports/diagnose/best.h"

/* The part of a row's time from which its contested accesses are its verdict. */
#define SHARED_PART 0.25
/* Some cores pass a line on at little cost. A loop this near to its best time has lost little. */
#define LEAST_SLOWDOWN 1.5
#define MOST_NAMED_PARTIES 3
#define MOST_NAMED_THREADS 3

static bool suffers(const Evidence *evidence, Sharing sharing)
{
    const LoopModel *loop = evidence->loop;
    return evidence->shared.share >= SHARED_PART && evidence->shared.worst->sharing == sharing &&
           !(loop && evidence->loop_cycles < LEAST_SLOWDOWN * best_own_time(loop).cycles);
}

bool shares_falsely(const Evidence *evidence)
{
    return suffers(evidence, SHARING_LINE);
}

bool shares_truly(const Evidence *evidence)
{
    return suffers(evidence, SHARING_DATA);
}

static bool stores(const LineUser *user)
{
    return user->function->flow->instructions[user->index].stores;
}

static const DataAccess *data_of(const LineUser *user)
{
    return function_data(user->function, user->index);
}

/* Where the object starts that holds its bytes. An element of an array is an object of its own. */
static uint64_t item_of(const LineUser *user)
{
    const DataAccess *data = data_of(user);
    return user->address - (data ? data->within : 0);
}

static void append_thread(GString *text, const Analysis *analysis, pid_t tid)
{
    const char *name = NULL;
    for (guint i = 0; i < analysis->threads->len; i++) {
        const Thread *thread = &g_array_index(analysis->threads, Thread, i);
        name = thread->tid == tid ? thread->name : name;
    }
    g_string_append_printf(text, "%s (%d)", name ? name : "thread", tid);
}

/* The threads that do one thing in the line, at one address or at several. */
typedef struct {
    const LineUser *first;
    char *name; /* of the data, or NULL */
    GArray *tids;
    bool one_address, one_item;
} Party;

static void party_clear(gpointer data)
{
    g_free(((Party *)data)->name);
    g_array_unref(((Party *)data)->tids);
}

static void party_add_thread(Party *party, pid_t tid)
{
    for (guint i = 0; i < party->tids->len; i++)
        if (g_array_index(party->tids, pid_t, i) == tid)
            return;
    g_array_append_val(party->tids, tid);
}

static GArray *parties_in(const SharedLine *line)
{
    GArray *parties = g_array_new(FALSE, FALSE, sizeof(Party));
    g_array_set_clear_func(parties, party_clear);
    for (const LineUser *user = line->users; user < line->users + line->user_count; user++) {
        g_autofree char *name = data_describe(data_of(user));
        Party *party = NULL;
        for (guint i = 0; !party && i < parties->len; i++) {
            Party *known = &g_array_index(parties, Party, i);
            if (stores(known->first) == stores(user) && !g_strcmp0(known->name, name))
                party = known;
        }
        if (!party) {
            Party added = {user, g_steal_pointer(&name), g_array_new(FALSE, FALSE, sizeof(pid_t)),
                           true, true};
            g_array_append_val(parties, added);
            party = &g_array_index(parties, Party, parties->len - 1);
        }
        party->one_address &= party->first->address == user->address;
        party->one_item &= item_of(party->first) == item_of(user);
        party_add_thread(party, user->tid);
    }
    return parties;
}

static void append_bytes(GString *text, const Party *party)
{
    const DataAccess *data = data_of(party->first);
    unsigned byte = party->first->address % CACHE_LINE_BYTES;
    if (party->one_address)
        g_string_append_printf(text, "%s%sat byte %u", party->name ?: "", party->name ? " " : "",
                               byte);
    else if (!party->name)
        g_string_append(text, "different bytes");
    else if (party->one_item)
        g_string_append_printf(text, "%s from byte %u on", party->name, byte);
    else if (data_field(data) && data->precision == PRECISION_BYTE)
        g_string_append_printf(text, "%s, in different items", party->name);
    else
        g_string_append_printf(text, "different elements of %s", party->name);
}

/* "first (41) and second (42) each write their own sum of struct slot". */
static void append_party(GString *text, const Analysis *analysis, const Party *party)
{
    guint count = party->tids->len,
          named = count > MOST_NAMED_THREADS ? MOST_NAMED_THREADS - 1 : count;
    for (guint i = 0; i < named; i++) {
        g_string_append(text, list_separator(i, MIN(count, MOST_NAMED_THREADS)));
        append_thread(text, analysis, g_array_index(party->tids, pid_t, i));
    }
    if (named < count)
        g_string_append_printf(text, " and %u more threads", count - named);
    g_string_append_printf(text, " %s%s ", stores(party->first) ? "write" : "read",
                           count > 1 ? "" : "s");
    append_bytes(text, party);
}

static GArray *append_evidence(GString *text, const Evidence *evidence)
{
    const InstructionCost *worst = evidence->shared.worst;
    const SharedLine *line = worst->shared_line;
    AccessSummary access = advice_append_access(text, evidence, worst);
    advice_append_cost(text, evidence, worst);
    g_string_append_printf(
        text,
        ", on a cache line that the cores pass back and forth. In the line at %#" G_GINT64_MODIFIER
        "x",
        line->address);
    if (access.region == REGION_GLOBAL && access.region_name)
        g_string_append_printf(text, " (%s)", access.region_name);
    if (line->line_count > 1)
        g_string_append(text, ", one of several");
    GArray *parties = parties_in(line);
    guint named = MIN(parties->len, MOST_NAMED_PARTIES);
    for (guint i = 0; i < named; i++) {
        g_string_append(text, i == 0          ? ", "
                              : i + 1 < named ? "; "
                              : named == 2    ? ", and "
                                              : "; and ");
        append_party(text, evidence->analysis, &g_array_index(parties, Party, i));
    }
    g_string_append(text, named < parties->len ? ", among others." : ".");
    return parties;
}

Suggestion explain_false_sharing(GString *text, const Evidence *evidence)
{
    g_autoptr(GArray) parties = append_evidence(text, evidence);
    const InstructionCost *worst = evidence->shared.worst;
    bool has_readers = false;
    for (guint i = 0; i < parties->len; i++)
        has_readers |= !stores(g_array_index(parties, Party, i).first);
    const char *remedy =
        has_readers
            ? "Move what is written away from what is only read, to a cache line of its own "
              "(aligned to 64 bytes)."
        : parties->len > 1
            ? "Put what each thread writes on a cache line of its own (aligned to 64 bytes)."
        : worst->motion.stride && worst->shared_line->line_count > 1
            ? "Give each thread one contiguous part of the array."
            : "Keep what each thread writes in a local variable until its end, or give each "
              "thread's "
              "item a cache line of its own (aligned to 64 bytes).";
    /* Even where a library does the writing, it is the user who lays its objects out. */
    return (Suggestion){NULL, remedy, false};
}

Suggestion explain_true_sharing(GString *text, const Evidence *evidence)
{
    g_array_unref(append_evidence(text, evidence));
    return (Suggestion){evidence->shared.worst,
                        "They use the same bytes, so padding will not help. If it is a count or a "
                        "sum, let each thread keep its own and combine them now and then. If it "
                        "guards or hands out work, take more work each time.",
                        false};
}
