/* A list of the busiest processes, from which to pick one to profile. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <sys/types.h>

/* Takes over the terminal until the user picks a process, or quits, which leaves `pid` at 0. */
bool picker_run(pid_t *pid, GError **error);
