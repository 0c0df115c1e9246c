#include "profiler/replay/laps/breakpoint.h"

#include "base/descriptor.h"
#include "profiler/events/ring.h"

#include <linux/hw_breakpoint.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define PAGE_BYTES ((size_t)4096)
#define RING_BYTES (4 * PAGE_BYTES)
#define HIT_BYTES (sizeof(struct perf_event_header) + sizeof(uint64_t))
G_STATIC_ASSERT(RING_BYTES > BREAKPOINT_MOST_HITS * HIT_BYTES);

struct Breakpoint {
    uint64_t address;
    int fd;
    Ring ring;
};

Breakpoint *breakpoint_new(pid_t tid, uint64_t address, unsigned hits)
{
    struct perf_event_attr attr = {.size = sizeof attr,
                                   .type = PERF_TYPE_BREAKPOINT,
                                   .bp_type = HW_BREAKPOINT_X,
                                   .bp_addr = address,
                                   .bp_len = sizeof(long),
                                   .sample_period = 1,
                                   .sample_type = PERF_SAMPLE_TIME,
                                   .use_clockid = true,
                                   .clockid = CLOCK_MONOTONIC,
                                   .disabled = true,
                                   .exclude_kernel = true,
                                   .exclude_hv = true};
    AUTO_CLOSE int fd = (int)syscall(SYS_perf_event_open, &attr, tid, -1, -1, PERF_FLAG_FD_CLOEXEC);
    uint8_t *ring = mmap(NULL, PAGE_BYTES + RING_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (ring == MAP_FAILED)
        return NULL;
    ioctl(fd, PERF_EVENT_IOC_REFRESH, CLAMP(hits, 1, BREAKPOINT_MOST_HITS));
    Breakpoint *breakpoint = g_new(Breakpoint, 1);
    *breakpoint =
        (Breakpoint){address, steal_descriptor(&fd), {(void *)ring, ring + PAGE_BYTES, RING_BYTES}};
    return breakpoint;
}

void breakpoint_free(Breakpoint *breakpoint)
{
    if (!breakpoint)
        return;
    munmap(breakpoint->ring.control, PAGE_BYTES + RING_BYTES);
    close(breakpoint->fd);
    g_free(breakpoint);
}

uint64_t breakpoint_address(const Breakpoint *breakpoint)
{
    return breakpoint->address;
}

GArray *breakpoint_take_hits(Breakpoint *breakpoint)
{
    ioctl(breakpoint->fd, PERF_EVENT_IOC_DISABLE, 0);
    GArray *times = g_array_new(FALSE, FALSE, sizeof(uint64_t));
    for (bool damaged = false;;) {
        g_autofree RawRecord *record = ring_take(&breakpoint->ring, &damaged);
        if (!record || raw_record_type(record) != PERF_RECORD_SAMPLE)
            return times;
        g_array_append_val(times, record->words[1]);
    }
}
