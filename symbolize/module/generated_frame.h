/* What a runtime knows of the frame at one place in the code that it has generated. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

typedef struct {
    enum {
        GENERATED_UNKNOWN, /* it says nothing */
        GENERATED_LOST,    /* the frame pointer would lead past callers, and nothing else helps */
        GENERATED_RECORD,  /* the frame pointer leads to the caller */
        GENERATED_INTERPRETED, /* the same, with the caller's stack pointer just below the record */
        GENERATED_SIZED,       /* the rest applies */
    } kind;
    uint32_t return_slot;     /* in bytes from the stack pointer */
    bool saves_frame_pointer; /* in the word below that slot */
    bool keeps_record;        /* and the frame pointer points to that word */
    bool may_have_pushed;     /* one word more, for a few instructions */
} GeneratedFrame;
