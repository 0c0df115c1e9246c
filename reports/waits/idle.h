/* Tells the waits that hold the program up from those of threads that have nothing to do. */
#pragma once

#include "reports/waits/places.h"

/* Sets `idle` in the waits. `needs` is indexed like them. `by_thread` must be complete. */
void idle_mark(Wall *wall, const Need *needs, guint thread_count);
