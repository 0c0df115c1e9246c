/* Finds the rows of a profile that differ from those saved last. */
#pragma once

#include "profiler/store/schema.h"

typedef struct {
    TableId table;
    uint64_t id;
    void *row; /* a copy that needs no lock; NULL if the row is gone */
} Change;

typedef struct ChangeTracker ChangeTracker;

ChangeTracker *change_tracker_new(void);
void change_tracker_free(ChangeTracker *tracker);

/* Each Change since the last call, which had the same profile. Holds its lock only to copy. */
GArray *change_tracker_collect(ChangeTracker *tracker, Profile *profile, SavedFacts *facts);
