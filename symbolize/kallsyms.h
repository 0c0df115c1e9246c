/* The kernel's list of its own symbols. */
#pragma once

#include <glib.h>
#include <stdbool.h>

/*
 * The functions in the text of /proc/kallsyms, as sealed Ranges; each reaches to the next symbol.
 * The names point into `text`, which is changed. Malformed lines are skipped.
 */
GArray *kallsyms_parse(char *text);

/* The running kernel lists zeros to those who may not know its addresses. */
bool kallsyms_shows_addresses(void);

/* The running kernel's, or NULL. The caller frees it. */
char *kallsyms_running_build_id(void);
