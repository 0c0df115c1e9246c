/* Sampled stacks as lists of frames, in which inlined functions are frames of their own. */
#pragma once

#include "reports/analysis/analysis.h"

#define FRAME_UNNAMED "[unknown]"
#define FRAME_CUT "[cut off]"

typedef struct {
    const char *name;   /* never NULL */
    const Image *image; /* NULL in the mark of a cut-off stack */
    const char *file;   /* or NULL */
    uint32_t line;
    bool inlined;
    const Function *host;      /* whose code it is in, or NULL */
    const SourceFrame *source; /* or NULL */
} Frame;

/* Each appends the frames of one address, outermost first: its function, then the inlined ones. */
void frames_add_instruction(GArray *frames, const InstructionCost *instruction);
void frames_add_call(GArray *frames, const Analysis *analysis, uint32_t stack);

/* All of their frames, outermost first. */
GArray *frames_of_stack(const Analysis *analysis, uint32_t stack);
GArray *frames_of_trace(const Analysis *analysis, const Trace *trace);

/* The name for formats that have no place for the module: "[libc.so.6]" if it has none. */
char *frame_label(const char *name, const Image *image);
