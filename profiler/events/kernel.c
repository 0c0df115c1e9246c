#include "profiler/events/kernel.h"

#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

static int real_open(const Kernel *kernel G_GNUC_UNUSED, const struct perf_event_attr *attr,
                     pid_t tid, int cpu, int leader)
{
    struct perf_event_attr writable = *attr;
    return (int)syscall(SYS_perf_event_open, &writable, tid, cpu, leader, PERF_FLAG_FD_CLOEXEC);
}

static int real_open_in_cgroup(const Kernel *kernel G_GNUC_UNUSED,
                               const struct perf_event_attr *attr, int folder, int cpu, int leader)
{
    struct perf_event_attr writable = *attr;
    return (int)syscall(SYS_perf_event_open, &writable, folder, cpu, leader,
                        PERF_FLAG_FD_CLOEXEC | PERF_FLAG_PID_CGROUP);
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

const Kernel real_kernel = {.open = real_open,
                            .control = real_control,
                            .read = real_read,
                            .map = real_map,
                            .open_in_cgroup = real_open_in_cgroup};

bool kernel_read_event(const Kernel *kernel, int fd, Reading *reading)
{
    *reading = (Reading){0};
    return kernel->read(kernel, fd, reading, sizeof *reading) > 0;
}
