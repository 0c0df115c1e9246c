/* Some processes and all that descend from them, kept up to date from the records of forks. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <sys/types.h>

/* Not thread-safe. */
typedef struct Lineage Lineage;

/* Without `with_children`, it holds only the processes that are added. */
Lineage *lineage_new(bool with_children);
void lineage_free(Lineage *lineage);

/* Adds these pid_t with their present descendants. Call it once no fork can go unrecorded. */
void lineage_add(Lineage *lineage, const GArray *roots);
void lineage_remove(Lineage *lineage, pid_t pid);

/* For every fork on the machine, since a stranger may get the number of a member that has ended. */
void lineage_note_fork(Lineage *lineage, pid_t pid, pid_t parent_pid);

bool lineage_has(const Lineage *lineage, pid_t pid);
