/* A perf.data, up to its reports. */
#include "tests/fuzz/fuzz.h"

#include "profiler/perfdata/perfdata.h"

/* Reports take far longer than reading, so only some inputs get that far. */
#define INPUTS_PER_REPORT 7

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    if (size < PERFDATA_START_BYTES || !perfdata_recognize(bytes, size))
        return 0;
    FILE *file = fmemopen((void *)bytes, size, "r");
    fseek(file, PERFDATA_START_BYTES, SEEK_SET);
    g_autoptr(GError) error = NULL;
    g_autoptr(Profile) profile =
        perfdata_load(file, bytes, &(PerfDataOptions){.name = "input"}, &error);
    fclose(file);
    g_assert(!profile != !error);
    g_autoptr(GBytes) input = g_bytes_new_static(bytes, size);
    guint hash = g_bytes_hash(input);
    if (profile && hash % INPUTS_PER_REPORT == 0)
        exercise_profile(profile, hash / INPUTS_PER_REPORT);
    return 0;
}
