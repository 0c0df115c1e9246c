/*
 * What hardware adds to a sample: a load's latency and source, and the last taken branches. Each
 * becomes a sample of an event of its own, with one of the roles from ROLE_FIRST_DETAIL on.
 */
#pragma once

#include "profiler/ingest/record.h"
#include "profiler/model/profile.h"

typedef struct {
    Profile *profile;
    RecordFn deliver;
    void *context;
    uint32_t core_type;
    uint32_t events[DETAIL_COUNT]; /* the profile's; 0 until one is needed */
    uint32_t event_count;          /* they are the profile's last */
} Details;

/* Delivers the samples that follow from one of an event with `attr`. Locks the profile. */
void details_derive(Details *details, const struct perf_event_attr *attr, const Record *record);

/* Gives the events the scale of the one that they follow from. The caller locks the profile. */
void details_set_scale(const Details *details, double scale);
