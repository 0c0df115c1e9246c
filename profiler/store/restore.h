/* Rebuilds a profile from saved rows, and checks every reference between them. */
#pragma once

#include "profiler/store/schema.h"

typedef struct Restorer Restorer;

/* Fills `profile`, which is new. */
Restorer *restorer_new(Profile *profile);
void restorer_free(Restorer *restorer);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Restorer, restorer_free)

/* The facts come first, then the tables in order, each by rising id. May take the row's arrays. */
bool restore_facts(Restorer *restorer, const SavedFacts *facts, GError **error);
bool restore_row(Restorer *restorer, TableId table, uint64_t id, void *row, GError **error);
