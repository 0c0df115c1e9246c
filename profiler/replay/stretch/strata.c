#include "profiler/replay/stretch/strata.h"

#include "profiler/replay/stretch/endings.h"

#include <math.h>

/* Calls that are too rare to be waited for. The code that only they lead to gets no count. */
#define RARE_SHARE 0.004
/* Of the calls, those that may go without stretches; of the instructions, without new ones. */
#define MOST_UNKNOWN_SHARE 0.03
#define MOST_STALE_SHARE 0.2
/* Of the calls or instructions, those that the fit cannot reach. Chance alone leaves several
 * percent. */
#define MOST_UNREACHED_SHARE 0.12
/* The stretches that fail may be the longer ones, so the mean of the rest must not rest on luck. */
#define MOST_FAILING_SHARE 0.3
/* Nor may they take so long that, with them, the mean time of a stretch is this much higher. */
#define MOST_FAILING_EXCESS 1.15
/* Failures are forgotten at this rate, for each stretch. */
#define MEMORY 0.95
/* And turns at this rate, for each round. A call that is seldom due must still get its own. */
#define TURN_MEMORY 0.9
#define MOST_WARM_UPS 4U
/* Failures of a call's stretches that are put down to new code, and not held against it. */
#define MOST_EXCUSES 2U
/* A kind with this share of a round's notes, and so many of them, gets a stratum of its own. */
#define OWN_SHARE 0.04
#define OWN_NOTES 8U
/* But only with this share of the calls with its number, or a pause would seldom hit it. */
#define OWN_SHARE_OF_NUMBER 0.2
#define MOST_CONTEXTS 4096U
/* The pause cannot aim at a depth of the stack, so it takes this many tries at the most. */
#define MOST_TRIES 10.0
/* A known stratum is skipped in favour of one with stretches that are this much larger. */
#define SKIPPING_RATIO 4.0

typedef struct {
    CallKind kind;
    double calls; /* that were noted in this round */
    Endings endings;
    bool fresh; /* it has a stretch from this round */
    bool borrowed;
    unsigned excuses;
    double tries; /* since the start, fading */
    double failures;
    double tried_ns, failed_ns; /* the thread's time in those */
    double size;                /* the mean of its stretches' instructions, fading; 0 without any */
    double turns;               /* fading */
    unsigned warm_ups;          /* in a row */
    bool familiar;              /* its latest stretch had little to translate or to fetch */
} Stratum;

/* This round's calls of a kind that has no stratum of its own. */
typedef struct {
    unsigned notes;
    double calls;
} Context;

struct Strata {
    GArray *all;          /* Stratum */
    GHashTable *contexts; /* CallKind -> Context */
    double calls;
};

static Stratum *first_of(const Strata *strata)
{
    return (Stratum *)strata->all->data;
}

static Stratum *end_of(const Strata *strata)
{
    return first_of(strata) + strata->all->len;
}

static void clear_stratum(void *stratum)
{
    endings_clear(&((Stratum *)stratum)->endings);
}

Strata *strata_new(void)
{
    Strata *strata = g_new0(Strata, 1);
    strata->all = g_array_sized_new(FALSE, FALSE, sizeof(Stratum), 1);
    strata->contexts = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    g_array_set_clear_func(strata->all, clear_stratum);
    return strata;
}

void strata_free(Strata *strata)
{
    g_array_unref(strata->all);
    g_hash_table_unref(strata->contexts);
    g_free(strata);
}

void strata_forget_calls(Strata *strata)
{
    strata->calls = 0;
    g_hash_table_remove_all(strata->contexts);
    for (Stratum *stratum = first_of(strata); stratum < end_of(strata); stratum++)
        stratum->calls = 0;
}

void strata_begin_round(Strata *strata)
{
    strata_forget_calls(strata);
    for (Stratum *stratum = first_of(strata); stratum < end_of(strata); stratum++) {
        stratum->turns *= TURN_MEMORY;
        stratum->fresh = false;
        endings_begin_round(&stratum->endings);
        /* Another lender's errors are not those of the last. */
        if (stratum->borrowed)
            endings_clear(&stratum->endings);
    }
}

static Stratum *find_stratum(const Strata *strata, CallKind kind)
{
    for (Stratum *stratum = first_of(strata); stratum < end_of(strata); stratum++)
        if (stratum->kind == kind)
            return stratum;
    return NULL;
}

static Stratum *add_stratum(Strata *strata, CallKind kind)
{
    Stratum added = {.kind = kind};
    g_array_append_val(strata->all, added);
    return end_of(strata) - 1;
}

static Stratum *stratum_of(Strata *strata, CallKind kind)
{
    CallKind shared = call_kind_without_context(kind);
    return find_stratum(strata, kind) ?: find_stratum(strata, shared) ?: add_stratum(strata, shared);
}

static bool have_same_number(const Stratum *a, const Stratum *b)
{
    return call_kind_without_context(a->kind) == call_kind_without_context(b->kind);
}

static double calls_with_number_of(const Strata *strata, const Stratum *example)
{
    double calls = 0;
    for (Stratum *stratum = first_of(strata); stratum < end_of(strata); stratum++)
        calls += have_same_number(stratum, example) ? stratum->calls : 0;
    return calls;
}

void strata_add_calls(Strata *strata, CallKind kind, double calls, unsigned notes)
{
    Stratum *stratum = stratum_of(strata, kind);
    stratum->calls += calls;
    strata->calls += calls;
    if (stratum->kind == kind || g_hash_table_size(strata->contexts) == MOST_CONTEXTS)
        return;
    Context *context = g_hash_table_lookup(strata->contexts, GSIZE_TO_POINTER(kind));
    if (!context)
        g_hash_table_insert(strata->contexts, GSIZE_TO_POINTER(kind), context = g_new0(Context, 1));
    *context = (Context){context->notes + notes, context->calls + calls};
    if (context->notes >= OWN_NOTES && context->calls >= OWN_SHARE * strata->calls &&
        context->calls >= OWN_SHARE_OF_NUMBER * calls_with_number_of(strata, stratum)) {
        stratum->calls -= context->calls;
        add_stratum(strata, kind)->calls = context->calls;
    }
}

static bool is_known(const Stratum *stratum)
{
    if (!stratum->endings.count || stratum->failures > MOST_FAILING_SHARE * stratum->tries)
        return false;
    /* The time of a single one is mostly chance. */
    if (stratum->failures <= 1)
        return true;
    double counted_ns =
        (stratum->tried_ns - stratum->failed_ns) / (stratum->tries - stratum->failures);
    return stratum->tried_ns / stratum->tries <= MOST_FAILING_EXCESS * counted_ns;
}

/* That of the first stratum with this number, or one past the last. */
static unsigned index_of_number(const Strata *strata, CallKind number)
{
    const Stratum *stratum = first_of(strata);
    while (stratum < end_of(strata) && call_kind_without_context(stratum->kind) != number)
        stratum++;
    return (unsigned)(stratum - first_of(strata));
}

/* Appends a Flow for each ending of a known stratum. Returns what flows_balance() does. */
static double find_flows(const Strata *strata, GArray *flows)
{
    unsigned kinds = strata->all->len + 1;
    g_autofree double *departures = g_new0(double, kinds);
    g_autofree double *arrivals = g_new0(double, kinds);
    for (unsigned from = 0; from < strata->all->len; from++) {
        const Stratum *stratum = first_of(strata) + from;
        departures[from] = stratum->calls;
        arrivals[index_of_number(strata, call_kind_without_context(stratum->kind))] +=
            stratum->calls;
        for (unsigned i = 0; is_known(stratum) && i < stratum->endings.count; i++) {
            const Ending *ending = &stratum->endings.all[i];
            Flow flow = {ending, from, .to = index_of_number(strata, ending->next)};
            g_array_append_val(flows, flow);
        }
    }
    return flows_balance(flows, departures, arrivals, kinds);
}

static double unreached_share(const Strata *strata)
{
    g_autoptr(GArray) flows = g_array_new(FALSE, FALSE, sizeof(Flow));
    return find_flows(strata, flows);
}

static double all_instructions(const Strata *strata)
{
    double sum = 0;
    for (Stratum *stratum = first_of(strata); stratum < end_of(strata); stratum++)
        sum += stratum->calls * stratum->size;
    return sum;
}

/*
 * Stretches are dealt out by a call's share of the instructions, as errors grow with that. A call
 * also has a little claim by its number, since its size may have been judged from too few. That
 * claim grows while there are calls at which no stretch has ended.
 */
static double claim_of(const Strata *strata, const Stratum *stratum, double instructions,
                       double unreached)
{
    double by_number = stratum->calls / strata->calls;
    bool needed = by_number >= MOST_UNKNOWN_SHARE;
    if (!(by_number >= RARE_SHARE) ||
        (!needed && (stratum->calls < 2 ||
                     MOST_TRIES * stratum->calls < calls_with_number_of(strata, stratum))))
        return 0;
    /* A round cannot end without these. */
    if (needed && !is_known(stratum))
        return 2 + 1 / (stratum->turns + 1);
    double by_size = is_known(stratum) ? stratum->calls * stratum->size / instructions : 1;
    return (by_size + by_number * (1.0 / 8 + unreached / MOST_UNKNOWN_SHARE)) /
           (stratum->turns + 1) * g_random_double_range(0.5, 1);
}

static Wanted want(const Strata *strata, const Stratum *stratum)
{
    Wanted wanted = {
        {stratum->kind, .warm_up = !stratum->familiar && stratum->warm_ups < MOST_WARM_UPS},
        .share = calls_with_number_of(strata, stratum) / strata->calls,
        .first = !stratum->tries && !stratum->warm_ups};
    StretchStart *start = &wanted.start;
    for (const Stratum *other = first_of(strata); other < end_of(strata); other++)
        if (other != stratum && have_same_number(other, stratum) && is_known(other) &&
            (!is_known(stratum) || SKIPPING_RATIO * other->size < stratum->size) &&
            start->skipped_count < MOST_SKIPPED_KINDS)
            start->skipped[start->skipped_count++] = other->kind;
    return wanted;
}

bool strata_want(const Strata *strata, Wanted *wanted)
{
    double instructions = all_instructions(strata), highest = 0;
    double unreached = unreached_share(strata);
    for (Stratum *stratum = first_of(strata); stratum < end_of(strata); stratum++) {
        double claim = claim_of(strata, stratum, instructions, unreached);
        if (!(claim > highest))
            continue;
        highest = claim;
        *wanted = want(strata, stratum);
    }
    return highest > 0;
}

static void keep_counts(Stratum *stratum, const CountedStretch *stretch)
{
    double instructions = endings_add(&stratum->endings, stretch->next_call, stretch->blocks);
    stratum->fresh = true;
    stratum->borrowed = false;
    stratum->size += (instructions - stratum->size) / (stratum->tries - stratum->failures);
}

void strata_add_stretch(Strata *strata, const Wanted *wanted, const CountedStretch *stretch)
{
    bool ran = stretch->outcome == PAUSE_DONE, warm_up = wanted->start.warm_up;
    Stratum *stratum = stratum_of(strata, ran ? stretch->call : wanted->start.call);
    stratum->turns += stretch->skipped || (ran && warm_up) ? 0.25 : 1;
    if (!ran)
        return;
    bool counts = stretch->end == REPLAY_COMPLETE;
    stratum->familiar = !stretch->unfamiliar || (counts && !warm_up);
    stratum->warm_ups = warm_up ? stratum->warm_ups + 1 : counts ? 0 : stratum->warm_ups;
    /* Of warm-ups only the short ones would count, which is no fair sample. */
    if (warm_up || (!counts && stretch->unfamiliar && stratum->excuses++ < MOST_EXCUSES))
        return;
    stratum->tries = MEMORY * stratum->tries + 1;
    stratum->failures = MEMORY * stratum->failures + !counts;
    stratum->tried_ns = MEMORY * stratum->tried_ns + (double)stretch->cpu_ns;
    stratum->failed_ns = MEMORY * stratum->failed_ns + (counts ? 0 : (double)stretch->cpu_ns);
    if (counts)
        keep_counts(stratum, stretch);
}

void strata_borrow(Strata *strata, const Strata *lender)
{
    for (Stratum *stratum = first_of(strata); stratum < end_of(strata); stratum++) {
        const Stratum *lent = find_stratum(lender, stratum->kind);
        if (stratum->endings.count || stratum->tries > 0 || !lent || lent->borrowed ||
            !is_known(lent))
            continue;
        endings_copy(&stratum->endings, &lent->endings);
        stratum->size = lent->size;
        stratum->borrowed = stratum->familiar = true;
    }
}

double strata_mean_instructions(const Strata *strata, CallKind number)
{
    double calls = 0, instructions = 0;
    for (Stratum *stratum = first_of(strata); stratum < end_of(strata); stratum++) {
        double own = call_kind_without_context(stratum->kind) == number ? stratum->calls : 0;
        calls += own;
        instructions += own * stratum->size;
    }
    return calls > 0 ? instructions / calls : 0;
}

static bool has_flow_to(const GArray *flows, CallKind number)
{
    for (guint i = 0; i < flows->len; i++)
        if (g_array_index(flows, Flow, i).ending->next == number)
            return true;
    return false;
}

/* Code before an unreached call counts as never run, and may be all the work at a batch's end. */
static bool are_calls_reached(const Strata *strata)
{
    g_autoptr(GArray) flows = g_array_new(FALSE, FALSE, sizeof(Flow));
    double unreached = find_flows(strata, flows);
    for (Stratum *stratum = first_of(strata); stratum < end_of(strata); stratum++)
        if (calls_with_number_of(strata, stratum) > MOST_UNKNOWN_SHARE * strata->calls &&
            !has_flow_to(flows, call_kind_without_context(stratum->kind)))
            return false;
    return unreached <= MOST_UNREACHED_SHARE;
}

bool strata_are_known(const Strata *strata)
{
    double unknown = 0;
    for (Stratum *stratum = first_of(strata); stratum < end_of(strata); stratum++)
        unknown += is_known(stratum) ? 0 : stratum->calls;
    return strata->calls > 0 && unknown <= MOST_UNKNOWN_SHARE * strata->calls &&
           are_calls_reached(strata);
}

bool strata_are_fresh(const Strata *strata)
{
    double stale = 0;
    for (Stratum *stratum = first_of(strata); stratum < end_of(strata); stratum++)
        stale += stratum->fresh ? 0 : stratum->calls * stratum->size;
    return strata_are_known(strata) && stale <= MOST_STALE_SHARE * all_instructions(strata);
}

void strata_list_blocks(const Strata *strata, double calls, GArray *blocks)
{
    g_autoptr(GArray) flows = g_array_new(FALSE, FALSE, sizeof(Flow));
    find_flows(strata, flows);
    for (guint f = 0; f < flows->len; f++) {
        const Flow *flow = &g_array_index(flows, Flow, f);
        double times = calls * flow->calls / strata->calls / flow->ending->count;
        for (guint i = 0; i < flow->ending->blocks->len; i++) {
            ReplayBlock block = g_array_index(flow->ending->blocks, ReplayBlock, i);
            block.runs = (uint64_t)llround(times * (double)block.runs);
            if (block.runs)
                g_array_append_val(blocks, block);
        }
    }
}
