/* The kernel's perf records, decoded. Rings and perf.data files hold the same bytes. */
#pragma once

#include "base/arch.h"

#include <glib.h>
#include <linux/perf_event.h>
#include <stdbool.h>
#include <sys/types.h>

#define CPU_UNKNOWN UINT32_MAX
#define BUILD_ID_MAX_BYTES 20
#define BUILD_ID_TEXT_SIZE (2 * BUILD_ID_MAX_BYTES + 1)

/* Linux 6.19: in a call chain, a cookie follows in place of the user frames. */
#define CONTEXT_USER_DEFERRED ((uint64_t)-640)

typedef enum {
    RECORD_IGNORED,
    RECORD_SAMPLE,
    RECORD_MMAP,
    RECORD_COMM,
    RECORD_FORK,
    RECORD_EXIT,
    RECORD_LOST,
    RECORD_THROTTLE,
    RECORD_USER_CHAIN,
    RECORD_STACK, /* a sample that only lends its stack to those of other events */
} RecordKind;

/* The counters that PERF_SAMPLE_READ put into a sample; see record_counter(). */
typedef struct {
    const uint8_t *values;
    uint64_t count;
    uint8_t stride, id_offset; /* in bytes; `id_offset` is 0 without ids */
} CounterList;

typedef struct {
    uint64_t id, value;
} CounterValue;

/* When a sample's general registers were saved, as seen from the instruction that it names. */
typedef enum {
    REGISTERS_BEFORE,
    REGISTERS_AFTER,
    REGISTERS_LATER, /* at an interrupt that came an unknown number of instructions after it */
} RegistersMoment;

typedef struct {
    uint32_t event; /* the profile's index; set by the producer, which knows the ids */
    uint64_t ip, period;
    uint64_t unsampled_ns; /* in a burst of the timer: the time between bursts that it stands for */
    bool kernel, exact;
    const uint8_t *chain; /* 64-bit words of PERF_SAMPLE_CALLCHAIN */
    uint64_t chain_length;
    Registers registers; /* user mode; `present` is 0 without them */
    RegistersMoment registers_moment;
    const uint8_t *stack;
    uint64_t stack_size;
    bool stack_dropped; /* only the top of its stack is here, and is not to be unwound */
    uint64_t stack_ns;  /* the time of samples without stacks for which this one's stands */
    CounterList counters;
    const uint8_t *raw;
    uint32_t raw_size;
    /* Of a precise load or store; 0 if unknown. The source is a union perf_mem_data_src. */
    uint64_t data_address, data_source;
    uint32_t latency;
    const uint8_t *branches; /* see record_branch() */
    uint64_t branch_count;
    bool off_cpu; /* its period is the time for which the thread has waited there */
    bool summed;  /* and that of many waits, at any time up to now */
    bool derived; /* it only counts a detail of another sample */
} SampleRecord;

/* A struct perf_branch_entry. */
typedef struct {
    uint64_t from, to, flags;
} Branch;

Branch record_branch(const SampleRecord *sample, uint64_t index);

static inline uint64_t sample_weight(const SampleRecord *sample)
{
    return sample->period + sample->unsampled_ns;
}

typedef struct {
    uint64_t start, size, offset;
    uint64_t device, inode; /* 0 if unknown */
    const char *path;
    char build_id[BUILD_ID_TEXT_SIZE]; /* hex, or empty */
    bool executable, kernel;
    const char *kallsyms; /* set by the producer: a list of symbols whose addresses are offsets */
} MmapRecord;

/* Its pointers lead into the bytes that it was parsed from. */
typedef struct {
    RecordKind kind;
    pid_t pid, tid;
    uint32_t cpu; /* or CPU_UNKNOWN */
    uint64_t time, id;
    union {
        SampleRecord sample;
        MmapRecord mmap;
        struct {
            const char *name;
            bool exec;
        } comm;
        struct {
            pid_t parent_pid, parent_tid;
        } task; /* fork and exit */
        struct {
            uint64_t cookie, length;
            const uint8_t *words;
        } user_chain; /* the frames that the thread's samples with this cookie left out */
        uint64_t lost;
    };
} Record;

typedef void (*RecordFn)(void *context, const Record *record);

/* Parses one whole record, header included, of an event opened with `attr`. False if malformed. */
bool record_parse(const struct perf_event_attr *attr, const void *bytes, size_t size,
                  Record *record);

/*
 * The id of the event that wrote a record, or 0 if it names none. All events of one recording keep
 * it in the same place, so `attr` may be that of any of them.
 */
uint64_t record_event_id(const struct perf_event_attr *attr, const void *bytes, size_t size);

CounterValue record_counter(const CounterList *counters, uint64_t index);

/* Writes up to BUILD_ID_MAX_BYTES as hex. */
void build_id_format(const uint8_t *bytes, size_t size, char text[BUILD_ID_TEXT_SIZE]);
