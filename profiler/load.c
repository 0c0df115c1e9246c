#include "profiler/load.h"

#include "profiler/store/store.h"
#include "symbolize/error.h"

Profile *profile_load(const char *const *paths, const LoadOptions *options, GError **error)
{
    if (paths[1]) {
        fail_as(error, ERROR_USAGE, "give one profile");
        return NULL;
    }
    Profile *profile = store_load(paths[0], error);
    if (profile && options->lines)
        resolve_lines(profile, &options->resolve, NULL, options->progress);
    return profile;
}
