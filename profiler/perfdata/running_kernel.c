#include "profiler/perfdata/running_kernel.h"

#include "symbolize/elf_file.h"

#include <stdio.h>
#include <sys/utsname.h>

static bool has_build_id(const char *build_id)
{
    g_autofree char *notes = NULL;
    size_t size = 0;
    g_file_get_contents("/sys/kernel/notes", &notes, &size, NULL);
    g_autofree char *running = build_id_from_notes(cursor_over(notes, size));
    return g_strcmp0(running, build_id) == 0;
}

bool running_kernel_matches(const Metadata *metadata, const char *build_id)
{
    if (build_id && *build_id)
        return has_build_id(build_id);
    struct utsname system;
    return uname(&system) == 0 && g_strcmp0(metadata->os_release, system.release) == 0 &&
           g_strcmp0(metadata->host, system.nodename) == 0;
}

bool running_kernel_is_elsewhere(const Metadata *metadata)
{
    struct utsname system;
    return metadata->os_release && metadata->host && uname(&system) == 0 &&
           !g_str_equal(metadata->os_release, system.release) &&
           !g_str_equal(metadata->host, system.nodename);
}

uint64_t running_kernel_address(const char *symbol)
{
    FILE *symbols = fopen("/proc/kallsyms", "re");
    if (!symbols)
        return 0;
    g_autofree char *ending = g_strdup_printf(" %s\n", symbol);
    g_autofree char *line = NULL;
    size_t capacity = 0;
    uint64_t address = 0;
    while (getline(&line, &capacity, symbols) > 0) {
        if (g_str_has_suffix(line, ending)) {
            address = g_ascii_strtoull(line, NULL, 16);
            break;
        }
    }
    fclose(symbols);
    return address;
}
