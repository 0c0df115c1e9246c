/* All that sampling asks of the kernel. Tests put a fake in its place. */
#pragma once

#include <glib.h>
#include <linux/perf_event.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

typedef struct Kernel Kernel;

/*
 * The first four fail like the system calls, and set errno. Descriptors and mappings are real
 * ones even in a fake, so they are polled, closed and unmapped directly.
 */
struct Kernel {
    int (*open)(const Kernel *kernel, const struct perf_event_attr *attr, pid_t tid, int cpu,
                int leader);
    int (*control)(const Kernel *kernel, int fd, unsigned long request, uintptr_t argument);
    ssize_t (*read)(const Kernel *kernel, int fd, void *buffer, size_t size);
    void *(*map)(const Kernel *kernel, int fd, size_t size);
    const char *root; /* the folder that holds proc/ and sys/ */
};

extern const Kernel real_kernel;

/* These take a path below the root, such as "proc/%d/status". The caller frees what they return. */

/* Without trailing white space; NULL if it cannot be read. */
char *kernel_text(const Kernel *kernel, const char *format, ...) G_GNUC_PRINTF(2, 3);

/* Decimal, or hexadecimal after 0x; `fallback` if it cannot be read. */
int64_t kernel_number(const Kernel *kernel, int64_t fallback, const char *format, ...)
    G_GNUC_PRINTF(3, 4);

/* The names in a folder; none if it cannot be read. */
GPtrArray *kernel_list(const Kernel *kernel, const char *format, ...) G_GNUC_PRINTF(2, 3);

/* The ints of a list such as "0-3,8"; none if it cannot be read. */
GArray *kernel_cpus(const Kernel *kernel, const char *format, ...) G_GNUC_PRINTF(2, 3);

/* The number on the first line "KEY: NUMBER" of a text such as /proc/cpuinfo, which may be NULL. */
int64_t kernel_field(const char *text, const char *key, int64_t fallback);

/* What read() gives for an event, with the copies that threads have inherited. */
typedef struct {
    uint64_t value;
    uint64_t running_ns;
    uint64_t lost; /* stays 0 before Linux 6.0 */
} Reading;

/* PERF_FORMAT_LOST, which older headers lack. */
#define READ_FORMAT_LOST (1U << 4)

/* False if a pinned event has been pushed off the PMU for good. */
bool kernel_read_event(const Kernel *kernel, int fd, Reading *reading);
