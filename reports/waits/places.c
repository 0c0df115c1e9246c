#include "reports/waits/places.h"

#include "reports/diagnose/origin.h"
#include "reports/library/charges.h"

#include <fnmatch.h>

#define LEAST_AGREEMENT 0.95

static const CallSite *call_at(const Analysis *analysis, uint32_t stack)
{
    return stack > STACK_CUT ? &g_array_index(analysis->stacks, CallSite, stack) : NULL;
}

static CodePlace code_place(const Image *image, const Function *function, const SourceFrame *frame)
{
    return (CodePlace){image, function, origin_user_frame(image, frame) ?: frame};
}

/* The higher, the better a call tells the user where to look. */
typedef enum {
    RANK_NONE,
    RANK_UNNAMED_RUNTIME,
    RANK_RUNTIME,
    RANK_INSTALLED, /* another library, an interpreter, or a program from a package */
    RANK_USER,
} Rank;

/* In a static program only its name tells the C library's code. */
static bool is_linked_wrapper(const CallSite *call)
{
    static const char *const names[] = {
        "read",       "write",         "readv",   "writev",       "pread64",   "pwrite64",
        "open64",     "open",          "fsync",   "fdatasync",    "flock",     "recv",
        "recvfrom",   "recvmsg",       "send",    "sendto",       "sendmsg",   "accept",
        "accept4",    "connect",       "poll",    "ppoll",        "select",    "pselect",
        "epoll_wait", "epoll_pwait",   "sleep",   "usleep",       "nanosleep", "clock_nanosleep",
        "pause",      "wait",          "waitpid", "wait4",        "waitid",    "system",
        "sem_wait",   "sem_timedwait", "sigwait", "sigtimedwait", "syscall",   "fread",
        "fgets",      "getdelim",      "fwrite",  "fflush",       NULL};
    return !call->frame && call->function && g_strv_contains(names, call->function->name);
}

static Rank rank_of(const CallSite *call)
{
    Origin origin = origin_of_code(call->image, call->function, call->frame);
    if (origin == ORIGIN_KERNEL || call->image->kind == IMAGE_UNKNOWN ||
        (call->function && g_str_equal(call->function->name, "_start")))
        return RANK_NONE;
    if (origin_is_runtime(call->image) || is_linked_wrapper(call))
        return call->function ? RANK_RUNTIME : RANK_UNNAMED_RUNTIME;
    return origin == ORIGIN_USER || (origin == ORIGIN_JIT && call->function) ? RANK_USER
                                                                             : RANK_INSTALLED;
}

/* The innermost call of the highest rank, or NULL. `callee` gets the function that it calls. */
static const CallSite *find_own_call(const Analysis *analysis, uint32_t stack,
                                     const Function **callee)
{
    const CallSite *best = NULL, *inner = NULL;
    Rank best_rank = RANK_NONE;
    for (const CallSite *call = call_at(analysis, stack); call;
         inner = call, call = call_at(analysis, call->caller)) {
        Rank rank = rank_of(call);
        if (rank <= best_rank)
            continue;
        best = call;
        best_rank = rank;
        *callee = inner ? inner->function : NULL;
    }
    return best;
}

static CodePlace place_of_call(const CallSite *call)
{
    return call ? code_place(call->image, call->function, call->frame) : (CodePlace){0};
}

static Need need_of_name(const char *name)
{
    /* A condition's wait ends by locking its mutex, and the innermost name decides. */
    static const struct {
        const char *pattern;
        Need need;
    } names[] = {
        {"*pthread_*join*", NEED_NOTHING}, {"*[Cc]ond*", NEED_WORK},
        {"*[Mm]utex*", NEED_URGENT},       {"*lll_lock_wait*", NEED_URGENT},
        {"*[Rr]w[Ll]ock*", NEED_URGENT},   {"*flock", NEED_URGENT},
        {"*lockf*", NEED_URGENT},          {"*fcntl*", NEED_URGENT},
        {"*semop", NEED_URGENT},           {"LWLock*", NEED_URGENT},
        {"*accept*", NEED_WORK},           {"*sig*wait*", NEED_WORK},
    };
    for (size_t i = 0; name && i < G_N_ELEMENTS(names); i++)
        if (fnmatch(names[i].pattern, name, 0) == 0)
            return names[i].need;
    return NEED_PLAIN;
}

/* Judges by the libraries' functions alone, since the user's may be called anything. */
static Need read_names(const Analysis *analysis, const CallSite *own, bool guesses_reason,
                       Wait *wait)
{
    Need need = NEED_PLAIN;
    for (const CallSite *call = call_at(analysis, wait->stack); call && rank_of(call) < RANK_USER;
         call = call == own ? NULL : call_at(analysis, call->caller)) {
        const char *name = call->function ? call->function->name : NULL;
        need = need ?: need_of_name(name);
        if (wait->reason == WAIT_OTHER && name && guesses_reason)
            wait->reason = wait_reason_of_call(name + strspn(name, "_"));
    }
    return need;
}

/* A runtime does all its waiting on conditions, so its outer functions know better than the inner.
 */
static void read_runtime_names(const Analysis *analysis, Wait *wait)
{
    static const struct {
        const char *pattern;
        Need need;
        WaitReason reason; /* WAIT_OTHER to keep it */
    } names[] = {
        {"ObjectMonitor::[Ee]nter*", NEED_URGENT, WAIT_LOCK},
        {"JVM_Sleep*", NEED_PLAIN, WAIT_SLEEP},
        {"runtime.sysmon", NEED_NOTHING, WAIT_OTHER},
    };
    for (const CallSite *call = call_at(analysis, wait->stack); call;
         call = call_at(analysis, call->caller)) {
        for (size_t i = 0; call->function && i < G_N_ELEMENTS(names); i++) {
            if (fnmatch(names[i].pattern, call->function->name, 0) != 0)
                continue;
            wait->need = names[i].need;
            wait->reason = names[i].reason ?: wait->reason;
            return;
        }
    }
}

void wait_describe(const Analysis *analysis, bool guesses_reason, Wait *wait)
{
    const Function *holder_callee;
    const CallSite *own = find_own_call(analysis, wait->stack, &wait->callee);
    const CallSite *holder = find_own_call(analysis, wait->holder_stack, &holder_callee);
    wait->place = place_of_call(own);
    wait->holder = place_of_call(holder && rank_of(holder) > RANK_RUNTIME ? holder : NULL);
    wait->holder_locks =
        read_names(analysis, holder, false, &(Wait){.stack = wait->holder_stack}) == NEED_URGENT;
    Need need = read_names(analysis, own, guesses_reason, wait);
    if (need == NEED_NOTHING)
        wait->reason = WAIT_CHILD;
    bool may_await_work = wait->reason == WAIT_POLL || wait->reason == WAIT_LOCK;
    wait->need = wait->reason == WAIT_DISK || holder ? NEED_URGENT
                 : need                              ? need
                 : may_await_work                    ? NEED_WORK
                                                     : NEED_PLAIN;
    read_runtime_names(analysis, wait);
}

CodePlace place_of_trace(const Analysis *analysis, const Trace *trace)
{
    const CallSite *call = charge_call(analysis, trace->charge);
    const FunctionCost *owner = trace->instruction->owner;
    return call ? place_of_call(call)
                : code_place(owner->image, owner->function, trace->instruction->frame);
}

/* The waits at one instruction and for one reason that have a stack. */
typedef struct {
    guint longest;
    double seconds, agreeing_seconds; /* the second at the place of the longest */
} Lenders;

static gpointer instruction_key(const Analysis *analysis, const Wait *wait)
{
    const CallSite *call = call_at(analysis, wait->stack);
    return call ? GSIZE_TO_POINTER(
                      hash_mix(hash_mix((uintptr_t)call->image, call->offset), wait->reason))
                : NULL;
}

static bool lacks_callers(const Analysis *analysis, const Wait *wait)
{
    const CallSite *call = call_at(analysis, wait->stack);
    return !call || call->caller == STACK_CUT;
}

static GHashTable *find_lenders(const Analysis *analysis, const Wait *waits, guint count)
{
    GHashTable *all = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    for (guint i = 0; i < count; i++) {
        if (lacks_callers(analysis, &waits[i]))
            continue;
        Lenders *lenders = g_hash_table_lookup(all, instruction_key(analysis, &waits[i]));
        if (!lenders) {
            lenders = g_memdup2(&(Lenders){.longest = i}, sizeof *lenders);
            g_hash_table_insert(all, instruction_key(analysis, &waits[i]), lenders);
        }
        lenders->seconds += waits[i].seconds;
        lenders->longest =
            waits[i].seconds > waits[lenders->longest].seconds ? i : lenders->longest;
    }
    for (guint i = 0; i < count; i++) {
        Lenders *lenders = g_hash_table_lookup(all, instruction_key(analysis, &waits[i]));
        if (lenders && !lacks_callers(analysis, &waits[i]) &&
            wait_same_place(&waits[i], &waits[lenders->longest]))
            lenders->agreeing_seconds += waits[i].seconds;
    }
    return all;
}

void waits_lend_stacks(const Analysis *analysis, GArray *waits)
{
    Wait *all = (Wait *)waits->data;
    g_autoptr(GHashTable) found = find_lenders(analysis, all, waits->len);
    for (guint i = 0; i < waits->len; i++) {
        const Lenders *lenders = g_hash_table_lookup(found, instruction_key(analysis, &all[i]));
        if (!lenders || !lacks_callers(analysis, &all[i]) ||
            lenders->agreeing_seconds < LEAST_AGREEMENT * lenders->seconds)
            continue;
        const Wait *lender = &all[lenders->longest];
        all[i].stack = lender->stack;
        all[i].place = lender->place;
        all[i].callee = lender->callee;
        all[i].need = lender->need;
    }
}
