/* Tells the waits that hold the program up from those of threads that have nothing to do. */
#pragma once

#include "reports/analysis/wall.h"

/* Sets `idle` in the waits, which must have their needs. `by_thread` must be complete. */
void idle_mark(Wall *wall, guint thread_count);
