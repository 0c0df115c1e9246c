#include "reports/analysis/analysis.h"

void stalling_add(Stalling *stalling, Stalling candidate)
{
    const Instruction *code = instruction_code(candidate.access);
    if (code && instruction_accesses_memory(code) &&
        (candidate.wait != stalling->wait ? candidate.wait > stalling->wait
                                          : candidate.cycles > stalling->cycles))
        *stalling = candidate;
}

const FunctionCost *analysis_find_function(const Analysis *analysis, const Function *function)
{
    for (guint i = 0; i < analysis->functions->len; i++) {
        const FunctionCost *cost = analysis->functions->pdata[i];
        if (cost->function == function)
            return cost;
    }
    return NULL;
}

void slice_add(Slice *slice, const Analysis *analysis, const InstructionCost *instruction)
{
    cost_add(&slice->cost, &instruction->cost);
    stalling_add(&slice->stalling, (Stalling){instruction, instruction->cost.stalls[STALL_MEMORY],
                                              instruction->cost.cycles});
    if (!instruction->events)
        return;
    if (!slice->events)
        slice->events = g_new0(double, analysis->events->len);
    for (guint i = 0; i < analysis->events->len; i++)
        slice->events[i] += instruction->events[i];
}

void slice_clear(Slice *slice)
{
    g_clear_pointer(&slice->events, g_free);
}

const Analysis *analysis_ref(const Analysis *analysis)
{
    return g_atomic_rc_box_acquire((Analysis *)analysis);
}

static void analysis_clear(gpointer data)
{
    Analysis *analysis = data;
    for (guint i = 0; i < analysis->threads->len; i++)
        slice_clear(&analysis->by_thread[i]);
    for (size_t i = 0; i < PROFILE_BUCKETS; i++)
        slice_clear(&analysis->by_bucket[i]);
    slice_clear(&analysis->total);
    g_free(analysis->by_thread);
    g_ptr_array_unref(analysis->warnings);
    g_array_unref(analysis->events);
    g_array_unref(analysis->threads);
    g_hash_table_unref(analysis->sources);
    g_ptr_array_unref(analysis->functions);
    g_ptr_array_unref(analysis->accesses);
    g_array_unref(analysis->traces);
    g_array_unref(analysis->kernel.calls);
    g_array_unref(analysis->stacks);
    g_array_unref(analysis->wall.waits);
    g_free(analysis->wall.by_thread);
}

void analysis_unref(const Analysis *analysis)
{
    if (analysis)
        g_atomic_rc_box_release_full((Analysis *)analysis, analysis_clear);
}
