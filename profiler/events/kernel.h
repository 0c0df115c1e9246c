/* All that sampling asks of the kernel. Tests put a fake in its place. */
#pragma once

#include <glib.h>
#include <linux/perf_event.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

typedef struct Kernel Kernel;

/*
 * These fail like the system calls, and set errno. Descriptors and mappings are real
 * ones even in a fake, so they are polled, closed and unmapped directly.
 */
struct Kernel {
    int (*open)(const Kernel *kernel, const struct perf_event_attr *attr, pid_t tid, int cpu,
                int leader);
    int (*control)(const Kernel *kernel, int fd, unsigned long request, uintptr_t argument);
    ssize_t (*read)(const Kernel *kernel, int fd, void *buffer, size_t size);
    void *(*map)(const Kernel *kernel, int fd, size_t size);
    int (*open_in_cgroup)(const Kernel *kernel, const struct perf_event_attr *attr, int folder,
                          int cpu, int leader);
};

extern const Kernel real_kernel;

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
