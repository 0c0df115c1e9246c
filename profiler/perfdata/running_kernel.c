#include "profiler/perfdata/running_kernel.h"

#include <elf.h>
#include <stdio.h>
#include <sys/utsname.h>

#define NOTE_ALIGNMENT 4

static Cursor take_aligned(Cursor *cursor, uint64_t size)
{
    Cursor part = cursor_part(cursor, size);
    cursor_take(cursor, -size % NOTE_ALIGNMENT);
    return part;
}

static bool has_build_id(const char *build_id)
{
    g_autofree char *bytes = NULL;
    size_t size = 0;
    g_file_get_contents("/sys/kernel/notes", &bytes, &size, NULL);
    for (Cursor notes = cursor_over(bytes, size); notes.left > 0;) {
        uint32_t owner_size = cursor_u32(&notes);
        uint32_t value_size = cursor_u32(&notes);
        uint32_t type = cursor_u32(&notes);
        Cursor owner = take_aligned(&notes, owner_size);
        Cursor value = take_aligned(&notes, value_size);
        if (type == NT_GNU_BUILD_ID && g_str_equal(cursor_string(&owner), ELF_NOTE_GNU)) {
            char running[BUILD_ID_TEXT_SIZE];
            build_id_format(value.at, value.left, running);
            return g_str_equal(running, build_id);
        }
    }
    return false;
}

bool running_kernel_matches(const Metadata *metadata, const char *build_id)
{
    if (build_id && *build_id)
        return has_build_id(build_id);
    struct utsname system;
    return uname(&system) == 0 && g_strcmp0(metadata->os_release, system.release) == 0 &&
           g_strcmp0(metadata->host, system.nodename) == 0;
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
