/* What a thread would have read from each clock at one instant, for its copy to start from. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

typedef struct ClockState ClockState;

/*
 * Call it just before the pause, outside of it: the copy's clocks may lag, but must not be ahead.
 * Takes some tens of microseconds. Never NULL.
 */
ClockState *clock_state_capture(pid_t pid, pid_t tid);
void clock_state_free(ClockState *clocks);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(ClockState, clock_state_free)

/* In nanoseconds. False for a clock that was not captured. */
bool clock_state_read(const ClockState *clocks, clockid_t clock, uint64_t *value);

/* The time-stamp counter, `elapsed_ns` after the capture. */
uint64_t clock_state_counter(const ClockState *clocks, uint64_t elapsed_ns);

/* Copies the page of the vDSO's data that lies `offset` bytes into it. False if there is none. */
bool clock_state_page(const ClockState *clocks, uint64_t offset, void *page);
