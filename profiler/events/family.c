#include "profiler/events/role.h"

#include <math.h>

TopDown core_type_top_down(const CoreType *core, const double sums[ROLE_COUNT])
{
    (void)core;
    return (TopDown){.share = {NAN, NAN, sums[ROLE_FRONTEND_CYCLES] / sums[ROLE_CYCLES],
                               sums[ROLE_BACKEND_CYCLES] / sums[ROLE_CYCLES], NAN, NAN}};
}
