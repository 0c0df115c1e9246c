/* The screen's side of CommandOutput. */
#pragma once

#include "tui/tui.h"

/* The last part of the output, as the command wrote it, and where it starts. Thread-safe. */
GBytes *command_output_tail(CommandOutput *output, uint64_t *offset);

/* A file that holds the output so far, for a signal handler to print. */
int command_output_file(const CommandOutput *output);
