#include "reports/analysis/filter.h"

bool filter_has_bucket(const Filter *filter, const Profile *profile, uint32_t bucket)
{
    return bucket >= filter->from_ns / profile->bucket_ns &&
           (filter->to_ns == 0 || bucket <= (filter->to_ns - 1) / profile->bucket_ns);
}

bool filter_has_thread(const Filter *filter, const Profile *profile, uint32_t thread)
{
    const Thread *ids = profile_thread_at(profile, thread);
    return (!filter->pid || ids->pid == filter->pid) && (!filter->tid || ids->tid == filter->tid);
}

bool filter_has_site(const Filter *filter, const Profile *profile, uint32_t site)
{
    return !filter->module || profile_site_at(profile, site)->image->path == filter->module;
}
