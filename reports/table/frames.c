#include "reports/table/frames.h"

#include <string.h>

static void add_frames(GArray *frames, const Image *image, const Function *function,
                       const SourceFrame *source)
{
    if (source && source->caller)
        add_frames(frames, image, function, source->caller);
    Frame frame = {
        .image = image, .inlined = source && source->caller, .host = function, .source = source};
    /* The symbol's name, unlike the debug information's, is the one that the tables show. */
    const char *name = frame.inlined ? source->function : function ? function->name : NULL;
    frame.name = name ? name : FRAME_UNNAMED;
    frame.file = source ? source->file : NULL;
    frame.line = source ? source->line : 0;
    g_array_append_val(frames, frame);
}

void frames_add_instruction(GArray *frames, const InstructionCost *instruction)
{
    add_frames(frames, instruction->owner->image, instruction->owner->function, instruction->frame);
}

void frames_add_call(GArray *frames, const Analysis *analysis, uint32_t stack)
{
    const CallSite *call = &g_array_index(analysis->stacks, CallSite, stack);
    if (stack == STACK_CUT)
        g_array_append_vals(frames, &(Frame){.name = FRAME_CUT}, 1);
    else if (stack != STACK_ROOT)
        add_frames(frames, call->image, call->function, call->frame);
}

GArray *frames_of_stack(const Analysis *analysis, uint32_t stack)
{
    g_autoptr(GArray) calls = g_array_new(FALSE, FALSE, sizeof(uint32_t));
    for (; stack != STACK_ROOT; stack = g_array_index(analysis->stacks, CallSite, stack).caller)
        g_array_append_val(calls, stack);

    GArray *frames = g_array_new(FALSE, FALSE, sizeof(Frame));
    for (guint i = calls->len; i-- > 0;)
        frames_add_call(frames, analysis, g_array_index(calls, uint32_t, i));
    return frames;
}

GArray *frames_of_trace(const Analysis *analysis, const Trace *trace)
{
    GArray *frames = frames_of_stack(analysis, trace->stack);
    frames_add_instruction(frames, trace->instruction);
    return frames;
}

char *frame_label(const char *name, const Image *image)
{
    if (!image || strcmp(name, FRAME_UNNAMED) != 0)
        return g_strdup(name);
    g_autofree char *module = g_path_get_basename(image->path);
    return module[0] == '[' ? g_steal_pointer(&module) : g_strdup_printf("[%s]", module);
}
