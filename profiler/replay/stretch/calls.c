#include "profiler/replay/stretch/calls.h"

#include "base/descriptor.h"
#include "base/time.h"
#include "profiler/events/ring.h"
#include "profiler/host/tracepoint.h"
#include "profiler/ingest/record.h"

#include <linux/hw_breakpoint.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define PAGE_BYTES ((size_t)4096)
/* Holds 1,300 notes, which come quickest before the thread's rate of calls is known. */
#define LOG_BYTES (32 * PAGE_BYTES)
/* Holds CALL_SITE_LOG_CALLS notes of 56 bytes. */
#define SITE_LOG_BYTES (16 * PAGE_BYTES)
/* In the tracepoint's data, after the fields that all tracepoints have. */
#define NUMBER_OFFSET 8
#define RESULT_OFFSET 16
/* AX to IP, and R8 to R15. */
#define GENERAL_REGISTERS UINT64_C(0xff01ff)
#define SYSCALL_BYTES 2
/* The parts of a kind with a context. An address of user code leaves their bits free. */
#define KIND_FAILED (UINT64_C(1) << 62)
#define KIND_ZERO (UINT64_C(1) << 61)
#define KIND_POSITIVE (UINT64_C(1) << 60)
#define KIND_DEPTH_SHIFT 48

struct CallTracing {
    uint64_t enter, exit; /* 0 without tracepoints */
    /* Closing a tracepoint's last event waits for every CPU, so these stay open, and disabled. */
    int keepers[2];
};

struct CallLog {
    struct perf_event_attr attr;
    int fd;
    Ring ring;
};

static struct perf_event_attr tracepoint_attr(uint64_t id, uint64_t period)
{
    return (struct perf_event_attr){
        .size = sizeof(struct perf_event_attr),
        .type = PERF_TYPE_TRACEPOINT,
        .config = id,
        .sample_period = period,
        .disabled = true,
    };
}

static struct perf_event_attr breakpoint_attr(uint64_t address, uint64_t period)
{
    return (struct perf_event_attr){
        .size = sizeof(struct perf_event_attr),
        .type = PERF_TYPE_BREAKPOINT,
        .bp_type = HW_BREAKPOINT_X,
        .bp_addr = address,
        .bp_len = sizeof(long),
        .sample_period = period,
        .disabled = true,
        .exclude_kernel = true,
        .exclude_hv = true,
    };
}

static int open_event(struct perf_event_attr attr, pid_t tid)
{
    return (int)syscall(SYS_perf_event_open, &attr, tid, -1, -1, PERF_FLAG_FD_CLOEXEC);
}

CallTracing *call_tracing_new_by_breakpoints(void)
{
    return g_memdup2(&(CallTracing){.keepers = {-1, -1}}, sizeof(CallTracing));
}

CallTracing *call_tracing_new(void)
{
    g_autoptr(CallTracing) tracing = call_tracing_new_by_breakpoints();
    tracing->enter = tracepoint_id("raw_syscalls/sys_enter");
    tracing->exit = tracepoint_id("raw_syscalls/sys_exit");
    if (tracing->enter && tracing->exit) {
        tracing->keepers[0] = open_event(tracepoint_attr(tracing->enter, 0), 0);
        tracing->keepers[1] = open_event(tracepoint_attr(tracing->exit, 0), 0);
    }
    return tracing->keepers[0] >= 0 && tracing->keepers[1] >= 0 ? g_steal_pointer(&tracing)
                                                                : call_tracing_new_by_breakpoints();
}

void call_tracing_free(CallTracing *tracing)
{
    if (!tracing)
        return;
    close_if_open(&tracing->keepers[0]);
    close_if_open(&tracing->keepers[1]);
    g_free(tracing);
}

bool call_tracing_has_tracepoints(const CallTracing *tracing)
{
    return tracing->enter;
}

static CallKind kind_of(uint64_t number, int64_t result, uint64_t stack_pointer)
{
    CallKind sign = result < 0 ? KIND_FAILED : result == 0 ? KIND_ZERO : KIND_POSITIVE;
    /* The place in the page is the same for all threads of a pool. */
    return sign | stack_pointer % PAGE_BYTES << KIND_DEPTH_SHIFT | number;
}

CallKind call_kind_without_context(CallKind kind)
{
    return kind == CALL_ANYWHERE ? kind : kind % (UINT64_C(1) << KIND_DEPTH_SHIFT);
}

PauseTrigger call_trigger(const CallTracing *tracing, CallKind kind, uint64_t nth)
{
    if (kind == CALL_ANYWHERE)
        return pause_user_timer;
    if (!tracing->exit)
        return (PauseTrigger){.attr = breakpoint_attr(call_kind_without_context(kind), nth)};
    PauseTrigger trigger = {.attr = tracepoint_attr(tracing->exit, nth)};
    const char *sign = kind & KIND_FAILED     ? " && ret < 0"
                       : kind & KIND_ZERO     ? " && ret == 0"
                       : kind & KIND_POSITIVE ? " && ret > 0"
                                              : "";
    g_snprintf(trigger.filter, sizeof trigger.filter, "id == %u%s", (uint32_t)kind, sign);
    return trigger;
}

bool call_find_kind(const CallTracing *tracing, CallKind wanted,
                    const struct user_regs_struct *registers, CallKind *found)
{
    *found = wanted;
    if (wanted == CALL_ANYWHERE)
        return true;
    CallKind plain = call_kind_without_context(wanted);
    *found = kind_of(plain, (int64_t)registers->rax, registers->rsp);
    /* The instruction leaves its return address in RCX, as a jump to that place would not. */
    return tracing->exit ? registers->orig_rax == plain
                         : registers->rip == plain && registers->rcx == plain;
}

int call_site_open_counter(pid_t tid, uint64_t address)
{
    struct perf_event_attr attr = breakpoint_attr(address, 0);
    attr.disabled = false;
    return open_event(attr, tid);
}

static CallLog *open_log(struct perf_event_attr attr, pid_t tid, size_t bytes)
{
    attr.sample_type |= PERF_SAMPLE_TIME | PERF_SAMPLE_READ;
    if (attr.type == PERF_TYPE_TRACEPOINT)
        attr.sample_type |= PERF_SAMPLE_RAW;
    /* A thread's event runs only while the thread does. */
    attr.read_format = PERF_FORMAT_TOTAL_TIME_RUNNING;
    attr.use_clockid = true;
    attr.clockid = CLOCK_MONOTONIC;
    AUTO_CLOSE int fd = open_event(attr, tid);
    uint8_t *ring = mmap(NULL, PAGE_BYTES + bytes, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (ring == MAP_FAILED)
        return NULL;
    CallLog *log = g_new(CallLog, 1);
    *log = (CallLog){attr, steal_descriptor(&fd), {(void *)ring, ring + PAGE_BYTES, bytes}};
    return log;
}

CallLog *call_log_open(const CallTracing *tracing, pid_t tid, uint64_t period)
{
    struct perf_event_attr attr = tracepoint_attr(tracing->exit, period);
    attr.sample_type = PERF_SAMPLE_REGS_USER;
    attr.sample_regs_user = UINT64_C(1) << X86_SP;
    CallLog *log = open_log(attr, tid, LOG_BYTES);
    if (log)
        ioctl(log->fd, PERF_EVENT_IOC_ENABLE, 0);
    return log;
}

void call_log_set_period(const CallLog *log, uint64_t period)
{
    ioctl(log->fd, PERF_EVENT_IOC_PERIOD, &period);
}

CallLog *call_log_open_site(pid_t tid, uint64_t address)
{
    struct perf_event_attr attr = breakpoint_attr(address, 1);
    attr.sample_type = PERF_SAMPLE_REGS_USER;
    attr.sample_regs_user = UINT64_C(1) << X86_AX | UINT64_C(1) << X86_SP;
    CallLog *log = open_log(attr, tid, SITE_LOG_BYTES);
    if (log)
        ioctl(log->fd, PERF_EVENT_IOC_REFRESH, CALL_SITE_LOG_CALLS);
    return log;
}

static CallLog *open_arrival(struct perf_event_attr attr, pid_t tid)
{
    attr.sample_type = PERF_SAMPLE_REGS_USER;
    attr.sample_regs_user = GENERAL_REGISTERS;
    attr.wakeup_events = 1;
    return open_log(attr, tid, PAGE_BYTES);
}

CallLog *call_log_open_next(const CallTracing *tracing, pid_t tid)
{
    CallLog *log = open_arrival(tracepoint_attr(tracing->enter, 1), tid);
    /* A Go program first runs its handler for the signal that paused it. */
    if (log)
        ioctl(log->fd, PERF_EVENT_IOC_SET_FILTER, "id != " G_STRINGIFY(SYS_rt_sigreturn));
    return log;
}

CallLog *call_log_open_next_at(pid_t tid, uint64_t address)
{
    return open_arrival(breakpoint_attr(address - SYSCALL_BYTES, 1), tid);
}

void call_log_arm(const CallLog *log)
{
    ioctl(log->fd, PERF_EVENT_IOC_REFRESH, 1);
}

void call_log_free(CallLog *log)
{
    if (!log)
        return;
    munmap(log->ring.control, PAGE_BYTES + log->ring.size);
    close(log->fd);
    g_free(log);
}

static bool parse_call(const CallLog *log, const RawRecord *raw, Call *call)
{
    Record record;
    if (raw_record_type(raw) != PERF_RECORD_SAMPLE ||
        !record_parse(&log->attr, raw->words, raw->size, &record))
        return false;
    /* The header and the time come before the count and its running time. */
    *call = (Call){record.time, raw->words[2], raw->words[3], .registers = record.sample.registers};
    uint64_t *registers = call->registers.value;
    if (log->attr.type == PERF_TYPE_BREAKPOINT) {
        call->kind = kind_of(log->attr.bp_addr, (int64_t)registers[X86_AX], registers[X86_SP]);
        call->number = (uint32_t)registers[X86_AX];
        registers[X86_CX] = registers[X86_IP] += SYSCALL_BYTES;
        return true;
    }
    int64_t result;
    if (record.sample.raw_size < RESULT_OFFSET + sizeof result)
        return false;
    memcpy(&result, record.sample.raw + RESULT_OFFSET, sizeof result);
    memcpy(&call->number, record.sample.raw + NUMBER_OFFSET, sizeof call->number);
    call->kind = kind_of(call->number, result, registers[X86_SP]);
    return true;
}

bool call_log_take(CallLog *log, Call *call)
{
    for (bool damaged;;) {
        g_autofree RawRecord *raw = ring_take(&log->ring, &damaged);
        if (!raw || parse_call(log, raw, call))
            return raw;
    }
}

bool call_log_await(CallLog *log, uint64_t deadline_ns, Call *call)
{
    if (call_log_take(log, call))
        return true;
    uint64_t left_ns = deadline_ns - MIN(time_now_ns(), deadline_ns);
    poll(&(struct pollfd){.fd = log->fd, .events = POLLIN}, 1, (int)(left_ns / NS_PER_MS));
    return call_log_take(log, call);
}
