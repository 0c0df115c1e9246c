/*
 * The frames of HotSpot's code on x86-64. Compiled methods use the frame pointer for data, but each
 * has a frame of one size, except while it builds and drops it.
 */
#pragma once

#include "symbolize/module/generated_frame.h"

#include <glib.h>

typedef struct {
    const char *kind; /* the JVM's word, such as "nmethod" or "Interpreter" */
    GBytes *code;
    uint32_t frame_bytes; /* with the return address; 0 if it has no fixed size */
    uint32_t built_at;    /* the offset by which a method has built its frame */
} JvmRoutine;

bool jvm_is_method(const char *kind);

/* At the instruction at `offset`, or with `in_call` during the call that holds that byte. */
GeneratedFrame jvm_frame_at(const JvmRoutine *routine, size_t offset, bool in_call);
