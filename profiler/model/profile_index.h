/* What the files that implement profile.h share. */
#pragma once

#include "profiler/model/profile.h"

struct ProfileIndex {
    GHashTable *strings, *frames, *sites, *types; /* sets */
    GHashTable *stacks;                           /* caller and site -> index */
    uint64_t last_revision, last_serial;
};

void profile_init_buckets(Profile *profile);
GHashTable *type_set_new(void);
GHashTable *wall_time_set_new(void);
void wall_time_set_add(GHashTable *set, const WallTime *time);
