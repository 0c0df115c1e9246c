/* A test that translated code makes before one instruction, to stop the guest near a checkpoint. */
#pragma once

#include "profiler/replay/emit.h"
#include "profiler/replay/replayer.h"

#include <glib.h>

/* A thread's state as samples show it: the general registers, then the words atop the stack. */
#define STATE_WORDS (GPR_COUNT + REPLAY_STACK_BYTES / sizeof(uint64_t))
#define MAX_PROBE_TESTS 24

/* It passes if the stack pointer and all the tested words of the state are as wanted. */
typedef struct {
    uint64_t address;
    uint64_t wanted[STATE_WORDS];
    uint8_t tests[MAX_PROBE_TESTS]; /* indices into the state; the last is tried first */
    unsigned test_count;
} Probe;

/*
 * Emits those of `probes` that are at `address`. They change no register, and no flag if
 * `keep_flags`. One that passes takes the exit `exit`; the guest resumes at the returned offset.
 */
CodeOffset probes_emit(const GPtrArray *probes, uint64_t address, bool keep_flags, uint32_t exit,
                       Emitter *hot, Emitter *cold);
