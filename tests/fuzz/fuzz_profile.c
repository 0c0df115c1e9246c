/* A saved profile, up to its reports. */
#include "tests/fuzz/fuzz.h"

#include "profiler/store/store.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(Profile) profile = store_load_bytes(bytes, size, "input", &error);
    g_assert(!profile != !error);
    if (profile)
        exercise_profile(profile, size > 0 ? bytes[size - 1] : 0);
    return 0;
}
