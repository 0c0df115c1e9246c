/* The part of a profile that a report looks at. All zeros means everything. */
#pragma once

#include "profiler/model/profile.h"

typedef struct {
    uint64_t from_ns, to_ns; /* widened to whole buckets; `to_ns` 0 is the end */
    pid_t pid, tid;
    const char *module; /* an image's interned path */
} Filter;

/* The profile's lock must be held. */
bool filter_has_bucket(const Filter *filter, const Profile *profile, uint32_t bucket);
bool filter_has_thread(const Filter *filter, const Profile *profile, uint32_t thread);
bool filter_has_site(const Filter *filter, const Profile *profile, uint32_t site);
