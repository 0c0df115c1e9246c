#include "tests/fuzz/fuzz.h"

#include "reports/format.h"

void exercise_profile(Profile *profile, size_t choice)
{
    g_autoptr(Analysis) analysis = analysis_new(profile, NULL);
    FILE *nowhere = fopen("/dev/null", "we");
    for (RowKind by = 0; by < BY_COUNT; by++) {
        g_autoptr(Table) table = table_new(analysis, by);
        for (const Format *format = formats; by == choice % BY_COUNT && format->name; format++)
            format->write(nowhere, table, SIZE_MAX);
    }
    fclose(nowhere);
}
