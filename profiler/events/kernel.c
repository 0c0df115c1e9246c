#include "profiler/events/kernel.h"

#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#define MAX_CPUS 8192

static int real_open(const Kernel *kernel G_GNUC_UNUSED, const struct perf_event_attr *attr,
                     pid_t tid, int cpu, int leader)
{
    struct perf_event_attr writable = *attr;
    return (int)syscall(SYS_perf_event_open, &writable, tid, cpu, leader, PERF_FLAG_FD_CLOEXEC);
}

static int real_control(const Kernel *kernel G_GNUC_UNUSED, int fd, unsigned long request,
                        uintptr_t argument)
{
    return ioctl(fd, request, argument);
}

static ssize_t real_read(const Kernel *kernel G_GNUC_UNUSED, int fd, void *buffer, size_t size)
{
    return read(fd, buffer, size);
}

static void *real_map(const Kernel *kernel G_GNUC_UNUSED, int fd, size_t size)
{
    return mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
}

const Kernel real_kernel = {
    .open = real_open, .control = real_control, .read = real_read, .map = real_map, .root = "/"};

G_GNUC_PRINTF(2, 0)
static char *path_of(const Kernel *kernel, const char *format, va_list arguments)
{
    g_autofree char *relative = g_strdup_vprintf(format, arguments);
    return g_build_filename(kernel->root, relative, NULL);
}

G_GNUC_PRINTF(2, 0)
static char *text_of(const Kernel *kernel, const char *format, va_list arguments)
{
    g_autofree char *path = path_of(kernel, format, arguments);
    char *text = NULL;
    return g_file_get_contents(path, &text, NULL, NULL) ? g_strchomp(text) : NULL;
}

char *kernel_text(const Kernel *kernel, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *text = text_of(kernel, format, arguments);
    va_end(arguments);
    return text;
}

int64_t kernel_number(const Kernel *kernel, int64_t fallback, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *text = text_of(kernel, format, arguments);
    va_end(arguments);
    return text ? g_ascii_strtoll(text, NULL, 0) : fallback;
}

GPtrArray *kernel_list(const Kernel *kernel, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *path = path_of(kernel, format, arguments);
    va_end(arguments);

    GPtrArray *names = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(GDir) folder = g_dir_open(path, 0, NULL);
    for (const char *name; folder && (name = g_dir_read_name(folder));)
        g_ptr_array_add(names, g_strdup(name));
    return names;
}

GArray *kernel_cpus(const Kernel *kernel, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *text = text_of(kernel, format, arguments);
    va_end(arguments);

    GArray *cpus = g_array_new(FALSE, FALSE, sizeof(int));
    for (char *at = text; at && g_ascii_isdigit(*at); at += *at == ',') {
        unsigned long first = strtoul(at, &at, 10);
        unsigned long last = *at == '-' ? strtoul(at + 1, &at, 10) : first;
        for (unsigned long cpu = first; cpu <= last && cpu < MAX_CPUS; cpu++)
            g_array_append_vals(cpus, &(int){(int)cpu}, 1);
    }
    return cpus;
}

int64_t kernel_field(const char *text, const char *key, int64_t fallback)
{
    g_auto(GStrv) lines = g_strsplit(text ? text : "", "\n", -1);
    for (char **line = lines; *line; line++) {
        if (!g_str_has_prefix(*line, key))
            continue;
        const char *rest = *line + strlen(key);
        rest += strspn(rest, " \t");
        if (*rest == ':')
            return g_ascii_strtoll(rest + 1, NULL, 10);
    }
    return fallback;
}

bool kernel_read_event(const Kernel *kernel, int fd, Reading *reading)
{
    *reading = (Reading){0};
    return kernel->read(kernel, fd, reading, sizeof *reading) > 0;
}
