/* What every unit test program shares. Programs run from the project's root. */
#pragma once

#include <check.h>
#include <glib.h>

/* Each test_*.c defines this and adds its tests; main() runs them, each in its own process. */
void add_tests(TCase *tests);
