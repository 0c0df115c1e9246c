#include "profiler/events/plan.h"

#include "base/error.h"
#include "profiler/events/refusal.h"
#include "profiler/host/system_files.h"

#include <errno.h>
#include <time.h>
#include <unistd.h>

#define SHORTEST_CLOCK_PERIOD_NS UINT64_C(10000) /* the kernel's */
#define SAMPLE_HEAD_BYTES 384U                   /* the fixed fields and the registers */
#define CALL_CHAIN_BYTES 1100U                   /* at the default perf_event_max_stack */

/* Twice perf's default. Even the shallowest copy mostly reaches from a library to its caller. */
#define DEEPEST_STACK_BYTES 16384U
#define SHALLOWEST_STACK_BYTES 1024U
/* Beside cycles, the clock takes a stack for this many of their samples, but at least 100 a second.
 */
#define CYCLE_SAMPLES_PER_STACK 4U
#define LEAST_STACK_FREQUENCY 101U

/*
 * Most of a timer's cost is at context switches, whatever its rate. So bursts sample faster, as far
 * as perf does by default, to make up for some of their gaps.
 */
#define BURST_SPEED_UP 4
#define SHORTEST_BURST_PERIOD_NS UINT64_C(250000)

/* A ring should outlast a quarter of a second in which the draining thread gets no CPU. */
#define RING_FILLS_PER_SECOND 4
#define RING_LEAST_BYTES ((size_t)512 << 10)
#define RING_MOST_BYTES ((size_t)8 << 20)
/* Stacks that nobody asked for may cut that to a tenth of a second, and take this much memory. */
#define MOST_RING_FILLS_PER_SECOND 10
#define USUAL_RING_BYTES ((size_t)4 << 20)
#define USUAL_BYTES_OF_ALL_RINGS ((size_t)32 << 20)

struct perf_event_attr plan_attr(const Plan *plan, uint32_t type, uint64_t config)
{
    return (struct perf_event_attr){
        .size = sizeof(struct perf_event_attr),
        .type = type,
        .config = config,
        .sample_type = PLAN_SAMPLE_TYPE,
        .read_format = PERF_FORMAT_TOTAL_TIME_RUNNING | (plan->counts_loss ? READ_FORMAT_LOST : 0),
        .exclude_kernel = plan->user_only,
        .exclude_hv = 1,
        .sample_id_all = 1,
        .use_clockid = 1,
        .clockid = CLOCK_MONOTONIC,
    };
}

bool plan_has_stack_clock(const Plan *plan)
{
    return plan->options.counters && plan->options.stacks == STACKS_SOME;
}

static void add_registers(struct perf_event_attr *attr)
{
    attr->sample_type |= PERF_SAMPLE_REGS_USER;
    attr->sample_regs_user = HOST_REGISTER_MASK;
}

static void add_stack(const Plan *plan, struct perf_event_attr *attr)
{
    add_registers(attr);
    attr->sample_stack_user = plan->stack_bytes;
    if (attr->sample_stack_user)
        attr->sample_type |= PERF_SAMPLE_STACK_USER;
    if (plan->options.stacks != STACKS_NONE)
        attr->sample_type |= PERF_SAMPLE_CALLCHAIN;
    /* Recent kernels refuse the event otherwise, although it excludes the kernel. */
    attr->exclude_callchain_kernel = plan->user_only;
}

void plan_add_context(const Plan *plan, struct perf_event_attr *attr)
{
    if (plan_has_stack_clock(plan))
        add_registers(attr);
    else
        add_stack(plan, attr);
}

/* 0 if it only counts. It counts kernel time regardless, so only its samples tell the user time. */
static unsigned clock_frequency(const Plan *plan)
{
    unsigned frequency = plan->options.frequency;
    if (!plan->options.counters || plan->user_only)
        return frequency;
    return plan_has_stack_clock(plan)
               ? MAX(frequency / CYCLE_SAMPLES_PER_STACK, MIN(frequency, LEAST_STACK_FREQUENCY))
               : 0;
}

static size_t bytes_per_second(const Plan *plan, size_t stack_bytes)
{
    size_t frequency = plan->options.frequency;
    if (plan_has_stack_clock(plan))
        return frequency * SAMPLE_HEAD_BYTES +
               clock_frequency(plan) * (SAMPLE_HEAD_BYTES + stack_bytes);
    return frequency * (SAMPLE_HEAD_BYTES + stack_bytes);
}

static void set_stack_bytes(Plan *plan, uint32_t bytes)
{
    plan->stack_bytes = MAX(bytes, plan->options.top_bytes);
    plan->sample_bytes = SAMPLE_HEAD_BYTES + plan->stack_bytes +
                         (plan->options.stacks != STACKS_NONE ? CALL_CHAIN_BYTES : 0);
}

static void size_rings(Plan *plan)
{
    set_stack_bytes(plan, plan->options.stacks != STACKS_NONE ? DEEPEST_STACK_BYTES : 0);
    size_t bytes = bytes_per_second(plan, plan->stack_bytes) / RING_FILLS_PER_SECOND;
    if (plan->options.stacks == STACKS_SOME) {
        size_t usual = MIN(USUAL_RING_BYTES, USUAL_BYTES_OF_ALL_RINGS / plan->cpus->len);
        size_t without = bytes_per_second(plan, plan->options.top_bytes) / RING_FILLS_PER_SECOND;
        bytes = MAX(MIN(bytes, usual), without);
    }
    plan->ring_bytes = CLAMP(bytes, RING_LEAST_BYTES, RING_MOST_BYTES);
}

void plan_fit_stacks(Plan *plan, size_t ring_bytes)
{
    if (plan->options.stacks != STACKS_SOME)
        return;
    uint32_t bytes = DEEPEST_STACK_BYTES;
    while (bytes > SHALLOWEST_STACK_BYTES &&
           bytes_per_second(plan, bytes) > MOST_RING_FILLS_PER_SECOND * ring_bytes)
        bytes /= 2;
    set_stack_bytes(plan, bytes);
    for (CorePlan *core = plan->cores; core < plan->cores + plan->core_count; core++)
        core->channels[CHANNEL_CLOCK].attr.sample_stack_user = plan->stack_bytes;
}

void plan_add_tracking(const Plan *plan, struct perf_event_attr *attr)
{
    attr->mmap = attr->mmap2 = attr->comm = attr->comm_exec = attr->task = 1;
    attr->build_id = plan->has_build_ids;
}

/* Returns 0 or an errno. */
static int try_features(const Plan *plan)
{
    struct perf_event_attr attr = plan_attr(plan, PERF_TYPE_SOFTWARE, PERF_COUNT_SW_TASK_CLOCK);
    plan_add_tracking(plan, &attr);
    attr.disabled = 1;
    int fd = plan->kernel->open(plan->kernel, &attr, 0, -1, -1);
    if (fd < 0)
        return errno;
    close(fd);
    return 0;
}

/* Starts with the least that can be asked, and keeps each addition that the kernel accepts. */
static bool find_features(Plan *plan, GError **error)
{
    plan->user_only = true;
    int cause = try_features(plan);
    if (cause)
        return refuse_events(cause, error);
    plan->user_only = false;
    plan->user_only = try_features(plan) != 0;
    plan->has_build_ids = true;
    plan->has_build_ids = try_features(plan) == 0;
    plan->counts_loss = true;
    plan->counts_loss = try_features(plan) == 0;
    return true;
}

CorePlan *plan_add_core(Plan *plan, const CoreType *type, GArray *cpus)
{
    CorePlan *core = &plan->cores[plan->core_count++];
    *core = (CorePlan){.type = *type, .cpus = cpus, .channel_count = 1};
    Channel *clock = &core->channels[CHANNEL_CLOCK];
    *clock = (Channel){
        .name = "task-clock",
        .role = ROLE_TIME,
        .attr = plan_attr(plan, PERF_TYPE_SOFTWARE, PERF_COUNT_SW_TASK_CLOCK),
        .internal = plan->options.counters,
    };
    unsigned frequency = clock_frequency(plan);
    if (frequency)
        clock->attr.sample_period = MAX(NS_PER_SECOND / frequency, SHORTEST_CLOCK_PERIOD_NS);
    if (!clock->internal || plan_has_stack_clock(plan))
        add_stack(plan, &clock->attr);
    return core;
}

void plan_add_timer(Plan *plan)
{
    plan_add_core(plan, &(CoreType){.family = "generic", .title = "timer"},
                  g_array_ref(plan->cpus));
}

void plan_cover_whole_cpus(Plan *plan)
{
    plan->whole_cpus = true;
    for (CorePlan *core = plan->cores; core < plan->cores + plan->core_count; core++) {
        struct perf_event_attr *clock = &core->channels[CHANNEL_CLOCK].attr;
        clock->config = PERF_COUNT_SW_CPU_CLOCK;
        clock->exclude_idle = true;
        if (!clock->sample_period)
            clock->sample_period = NS_PER_SECOND / plan->options.frequency;
    }
}

void plan_add_bursts(Plan *plan)
{
    CorePlan *core = &plan->cores[0];
    Channel *clock = &core->channels[CHANNEL_CLOCK];
    /* This clock samples as the task clock does, and its totals show what its timer costs. */
    Channel timer = *clock;
    timer.attr.config = PERF_COUNT_SW_CPU_CLOCK;
    core->channels[CHANNEL_STEADY] = timer;

    uint64_t period = timer.attr.sample_period;
    timer.attr.sample_period = MAX(period / BURST_SPEED_UP, MIN(period, SHORTEST_BURST_PERIOD_NS));
    timer.attr.disabled = timer.internal = true;
    core->channels[CHANNEL_BURST] = timer;

    clock->attr = plan_attr(plan, PERF_TYPE_SOFTWARE, PERF_COUNT_SW_TASK_CLOCK);
    clock->internal = true;
    core->channel_count = BURST_CHANNELS;
}

bool core_has_bursts(const CorePlan *core)
{
    return core->channel_count == BURST_CHANNELS && core->channels[CHANNEL_BURST].role == ROLE_TIME;
}

uint64_t plan_files_per_thread(const Plan *plan)
{
    uint64_t files = 0;
    for (const CorePlan *core = plan->cores; core < plan->cores + plan->core_count; core++)
        for (uint32_t i = 0; i < core->channel_count; i++)
            files += core->channels[i].unavailable ? 0 : core->cpus->len;
    return files;
}

Plan *plan_new(const SamplerOptions *options, GError **error)
{
    g_autoptr(Plan) plan = g_new0(Plan, 1);
    plan->kernel = options->kernel ? options->kernel : &real_kernel;
    plan->options = *options;
    plan->cpus = system_cpus("sys/devices/system/cpu/online");
    if (plan->cpus->len == 0) {
        fail(error, "cannot sample: /sys/devices/system/cpu/online cannot be read\n"
                    "mount it with: sudo mount -t sysfs sysfs /sys");
        return NULL;
    }
    if (!find_features(plan, error))
        return NULL;
    size_rings(plan);
    return g_steal_pointer(&plan);
}

void plan_remove_cores(Plan *plan)
{
    for (CorePlan *core = plan->cores; core < plan->cores + plan->core_count; core++) {
        for (uint32_t i = 0; i < core->channel_count; i++)
            g_free(core->channels[i].unavailable);
        g_array_unref(core->cpus);
        g_free(core->pmu);
    }
    plan->core_count = 0;
}

void plan_free(Plan *plan)
{
    if (!plan)
        return;
    plan_remove_cores(plan);
    g_array_unref(plan->cpus);
    g_free(plan);
}
