/* The kernel's list of its own symbols. */
#pragma once

#include <glib.h>

/*
 * The functions in the text of /proc/kallsyms, as sealed Ranges; each reaches to the next symbol.
 * The names point into `text`, which is changed. Malformed lines are skipped.
 */
GArray *kallsyms_parse(char *text);
