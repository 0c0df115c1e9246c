#include "reports/library/allocation.h"

#include "reports/diagnose/call_numbers.h"

/* Unmapping a page took 8 to 25% of the time of faulting it in. */
#define RELEASE_PART 0.03
#define LEAST_RELEASE_SAMPLES 5
/* From these parts of the allocator's time, faults are worth a word, and decide the remedy. */
#define NOTABLE_FAULTS 0.1
#define MAIN_FAULTS 0.5

static bool is_under_free(const Analysis *analysis, uint32_t stack)
{
    while (stack > STACK_CUT) {
        const CallSite *call = &g_array_index(analysis->stacks, CallSite, stack);
        if (call->image->kind != IMAGE_KERNEL && call->function &&
            g_str_has_suffix(call->function->name, "free"))
            return true;
        stack = call->caller;
    }
    return false;
}

/* brk() both grows and shrinks the heap, so only its caller tells which it does. */
static bool gives_memory_back(const Analysis *analysis, const Trace *trace)
{
    if (trace->entry_cause != ENTRY_CALL)
        return false;
    const char *name =
        trace->entry_function ? system_call_at(trace->entry_function, trace->entry_offset) : NULL;
    return g_strcmp0(name, "munmap") == 0 || g_strcmp0(name, "madvise") == 0 ||
           is_under_free(analysis, trace->stack);
}

/* The allocator's part in the kernel's time, which says whether the same pages come and go. */
typedef struct {
    double fault_cycles, release_cycles, release_samples;
} Paging;

static void paging_add(Paging *paging, const Analysis *analysis, const Trace *trace,
                       bool in_allocator)
{
    bool releases = in_allocator && gives_memory_back(analysis, trace);
    paging->fault_cycles += trace->entry_cause == ENTRY_FAULT ? trace->cycles : 0;
    paging->release_cycles += releases ? trace->cycles : 0;
    paging->release_samples += releases ? trace->samples : 0;
}

static bool pages_come_and_go(const Paging *paging)
{
    return paging->release_samples >= LEAST_RELEASE_SAMPLES &&
           paging->release_cycles >= RELEASE_PART * paging->fault_cycles;
}

void allocation_claim_faults(const Analysis *analysis, Charge *charges)
{
    const Facility *allocator = facility_of_kind(FACILITY_ALLOCATOR);
    const Trace *traces = (const Trace *)analysis->traces->data;
    Paging paging = {0};
    for (guint i = 0; i < analysis->traces->len; i++)
        paging_add(&paging, analysis, &traces[i], charges[i].facility == allocator);
    if (!pages_come_and_go(&paging))
        return;
    for (guint i = 0; i < analysis->traces->len; i++) {
        if (traces[i].entry_cause == ENTRY_FAULT)
            charges[i].facility = allocator;
    }
}

const char *allocation_explain(GString *text, const Use *use)
{
    Paging paging = {0};
    for (guint i = 0; i < use->traces->len; i++)
        paging_add(&paging, use->analysis, use->traces->pdata[i], true);
    double fault_cycles = paging.fault_cycles;
    if (fault_cycles < NOTABLE_FAULTS * use->cycles)
        g_string_append_printf(text, "The memory allocator takes %s of the time.",
                               use_percent(use, use->cycles).text);
    else
        g_string_append_printf(
            text, "The memory allocator takes %s of the time, and page faults on new memory %s.",
            use_percent(use, use->cycles - fault_cycles).text, use_percent(use, fault_cycles).text);
    if (fault_cycles < MAIN_FAULTS * use->cycles)
        return use->facility->remedy;
    return pages_come_and_go(&paging)
               ? "Keep large blocks and use them again, instead of freeing them and getting new "
                 "ones. If you need each only once, ask for huge pages."
               : "The heap grows, and each new page costs a fault. Keep less data, keep small "
                 "items "
                 "together in one array, or ask for huge pages.";
}
