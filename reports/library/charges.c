#include "reports/library/charges.h"

#include "reports/diagnose/origin.h"
#include "reports/library/allocation.h"
#include "reports/library/copying.h"
#include "reports/library/spinning.h"

/* A place in the code. The first three members are its key. */
typedef struct {
    const Image *image;
    const Function *function;
    const SourceFrame *frame;
    Origin origin;
    bool is_own; /* the user's, and not a callback that a library's function has inlined */
    const Facility *facility;
} Place;

/* The charge for what a call leads to. */
typedef struct {
    Charge charge;
    const Image *image; /* of that call */
    bool is_own;
} Context;

static guint place_hash(gconstpointer key)
{
    const Place *place = key;
    return hash_pair((uintptr_t)place->function, (uintptr_t)place->frame);
}

static gboolean place_equal(gconstpointer left, gconstpointer right)
{
    const Place *a = left, *b = right;
    return a->image == b->image && a->function == b->function && a->frame == b->frame;
}

static const Place *find_place(GHashTable *places, const Image *image, const Function *function,
                               const SourceFrame *frame)
{
    Place place = {.image = image, .function = function, .frame = frame};
    Place *known = g_hash_table_lookup(places, &place);
    if (known)
        return known;
    place.origin = origin_of_code(image, function, frame);
    place.facility = facility_of_code(image, function, frame);
    place.is_own = place.origin == ORIGIN_USER && !facility_holds_callback(image, frame);
    g_hash_table_add(places, known = g_memdup2(&place, sizeof place));
    return known;
}

/*
 * What the user called outranks what that calls in turn: a copy inside printf() is formatting. But
 * the allocator counts wherever it is, and a library that is run by another, as by a pool of
 * threads, does work of its own.
 */
static const Facility *choose_facility(const Context *outer, const Place *place)
{
    const Facility *called = outer->charge.facility;
    bool serves_caller = place->image == outer->image || place->origin == ORIGIN_KERNEL ||
                         origin_is_runtime(place->image);
    return called && called->specific && serves_caller &&
                   place->facility->kind != FACILITY_ALLOCATOR
               ? called
               : place->facility;
}

static Charge enter_library(const Context *outer, const Place *place)
{
    /* A runtime's callers are its own code, whatever the script does. */
    bool is_runtime = place->origin == ORIGIN_INTERPRETER || place->origin == ORIGIN_JIT;
    if (is_runtime)
        return (Charge){STACK_ROOT, place->facility, NULL};
    bool is_entry = outer->is_own && place->origin != ORIGIN_KERNEL;
    return (Charge){outer->charge.call, choose_facility(outer, place),
                    is_entry ? place->function : outer->charge.callee};
}

static bool is_start_up(const Function *function)
{
    return !function || g_strcmp0(function->name, "_start") == 0;
}

/* By stack. */
static Context *read_stacks(const Analysis *analysis, GHashTable *places)
{
    Context *contexts = g_new0(Context, analysis->stacks->len);
    for (uint32_t i = STACK_CUT + 1; i < analysis->stacks->len; i++) {
        const CallSite *call = &g_array_index(analysis->stacks, CallSite, i);
        const Place *place = find_place(places, call->image, call->function, call->frame);
        Charge own = {is_start_up(call->function) ? STACK_ROOT : i, place->facility, NULL};
        contexts[i] = (Context){place->is_own ? own : enter_library(&contexts[call->caller], place),
                                call->image, place->is_own};
    }
    return contexts;
}

/* Code without a telling name may still show what it is for. */
static const Facility *recognize_code(const Facility *named, const InstructionCost *instruction,
                                      GHashTable *copiers)
{
    gpointer owner = (gpointer)instruction->owner, copies;
    if (!g_hash_table_lookup_extended(copiers, owner, NULL, &copies)) {
        copies = GINT_TO_POINTER(copying_is_nameless_routine(owner));
        g_hash_table_insert(copiers, owner, copies);
    }
    return copies                           ? facility_of_kind(FACILITY_COPYING)
           : instruction_spins(instruction) ? facility_of_kind(FACILITY_WAITING)
                                            : named;
}

Charge *charges_find(const Analysis *analysis)
{
    g_autoptr(GHashTable) places = g_hash_table_new_full(place_hash, place_equal, g_free, NULL);
    g_autoptr(GHashTable) copiers = g_hash_table_new(NULL, NULL);
    g_autofree Context *contexts = read_stacks(analysis, places);
    Charge *charges = g_new0(Charge, analysis->traces->len);
    for (guint i = 0; i < analysis->traces->len; i++) {
        const Trace *trace = &g_array_index(analysis->traces, Trace, i);
        const FunctionCost *owner = trace->instruction->owner;
        const Place *place =
            find_place(places, owner->image, owner->function, trace->instruction->frame);
        if (place->is_own)
            continue;
        Charge *charge = &charges[i];
        *charge = enter_library(&contexts[trace->stack], place);
        if (place->origin == ORIGIN_LIBRARY && !charge->facility->specific)
            charge->facility = recognize_code(charge->facility, trace->instruction, copiers);
        /* Whatever first touches a page is not to blame for its fault. */
        if (trace->entry_cause == ENTRY_FAULT && charge->facility->kind != FACILITY_ALLOCATOR)
            charge->facility = place->facility;
    }
    allocation_claim_faults(analysis, charges);
    return charges;
}

const CallSite *charge_call(const Analysis *analysis, Charge charge)
{
    return charge.call == STACK_ROOT ? NULL
                                     : &g_array_index(analysis->stacks, CallSite, charge.call);
}

const SourceFrame *call_line(const CallSite *call)
{
    return origin_user_frame(call->image, call->frame);
}

guint call_line_hash(gconstpointer call)
{
    const SourceFrame *line = call_line(call);
    return line ? hash_pair((uintptr_t)line->file, line->line)
                : g_direct_hash(((const CallSite *)call)->function);
}

gboolean call_line_equal(gconstpointer left, gconstpointer right)
{
    const SourceFrame *a = call_line(left), *b = call_line(right);
    return a && b ? a->file == b->file && a->line == b->line
                  : a == b &&
                        ((const CallSite *)left)->function == ((const CallSite *)right)->function;
}
