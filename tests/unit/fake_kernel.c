#include "tests/unit/fake_kernel.h"

#include "profiler/host/system_files.h"
#include "profiler/model/profile.h"

#include <check.h>
#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <math.h>
#include <stdio.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <unistd.h>

#define DEVICES "sys/bus/event_source/devices"
#define TICK_NS 250000
#define TICKS_PER_MS 4
#define TICKS_PER_ROTATION 16

typedef struct FakeEvent FakeEvent;

struct FakeEvent {
    struct perf_event_attr attr;
    const FakePmu *pmu; /* NULL for software events */
    pid_t tid;
    int cpu;
    uint64_t id;
    FakeEvent *leader, *output;
    struct perf_event_mmap_page *ring;
    size_t ring_size;
    bool running, swapped;
    double value, since_sample;
    uint64_t running_ns;
};

struct FakeKernel {
    Kernel interface; /* first, so that it leads back here */
    char *root;
    RateFn rate;
    FakePmu pmus[2];
    size_t pmu_count;
    FakeFault fault;
    unsigned held[2]; /* counters, by CPU */
    int refusal_on_caller, refusal_on_target;
    unsigned swaps; /* still to come */
    bool privileged;
    bool has_loads, loads_need_companion;
    FakeLoads loads;
    GPtrArray *events; /* FakeEvent, in the order of opening */
    GHashTable *by_fd;
    uint64_t ticks, start_ns;
};

static FakeEvent *event_of(const Kernel *kernel, int fd)
{
    return g_hash_table_lookup(((const FakeKernel *)kernel)->by_fd, GINT_TO_POINTER(fd));
}

static int refuse(int cause)
{
    errno = cause;
    return -1;
}

static const FakePmu *pmu_of(const FakeKernel *fake, const struct perf_event_attr *attr)
{
    uint32_t type = attr->type == PERF_TYPE_HARDWARE ? attr->config >> 32 : attr->type;
    for (size_t i = 0; i < fake->pmu_count; i++)
        if (type == 0 || fake->pmus[i].type == type)
            return &fake->pmus[i];
    return NULL;
}

static bool has_fault(const FakeKernel *fake, const struct perf_event_attr *attr)
{
    return attr->type != PERF_TYPE_SOFTWARE && attr->config == fake->fault.config;
}

static bool is_of_loads(const FakeKernel *fake, const struct perf_event_attr *attr)
{
    return fake->has_loads && attr->type != PERF_TYPE_SOFTWARE &&
           (attr->config == FAKE_LOADS_CODE || attr->config == FAKE_LOADS_COMPANION_CODE);
}

/* Returns the errno that Linux would give, or 0. */
static int check_event(const FakeKernel *fake, const FakeEvent *event)
{
    const struct perf_event_attr *attr = &event->attr;
    const FakePmu *pmu = event->pmu;
    if (fake->refusal_on_caller)
        return fake->refusal_on_caller;
    if (attr->inherit && fake->refusal_on_target)
        return fake->refusal_on_target;
    if (event->tid == -1 && !fake->privileged)
        return EACCES;
    if (attr->type == PERF_TYPE_SOFTWARE)
        return 0;
    if (!pmu || (event->cpu >= 0 && (event->cpu < pmu->first_cpu || event->cpu > pmu->last_cpu)))
        return ENOENT;
    if (has_fault(fake, attr) && fake->fault.refusal)
        return fake->fault.refusal;
    if (attr->precise_ip > pmu->max_precise)
        return EOPNOTSUPP;
    if (event->leader &&
        (attr->pinned || event->leader->pmu != pmu || event->leader->cpu != event->cpu))
        return EINVAL;
    if (attr->sample_type & PERF_SAMPLE_DATA_SRC && !attr->precise_ip)
        return EINVAL;
    if (attr->config == FAKE_LOADS_CODE && fake->loads_need_companion &&
        (!event->leader || event->leader->attr.config != FAKE_LOADS_COMPANION_CODE))
        return ENODATA;
    return is_of_loads(fake, attr) || !isnan(fake->rate(NULL, attr)) ? 0 : ENOENT;
}

static int fake_open(const Kernel *kernel, const struct perf_event_attr *attr, pid_t tid, int cpu,
                     int leader)
{
    const FakeKernel *fake = (const FakeKernel *)kernel;
    FakeEvent event = {
        .attr = *attr,
        .pmu = attr->type == PERF_TYPE_SOFTWARE ? NULL : pmu_of(fake, attr),
        .tid = tid,
        .cpu = cpu,
        .id = fake->events->len + 1,
        .leader = event_of(kernel, leader),
    };
    int cause = check_event(fake, &event);
    if (!cause && event.leader && attr->inherit && (event.leader->swapped || fake->swaps > 0)) {
        ((FakeKernel *)kernel)->swaps -= !event.leader->swapped;
        event.leader->swapped = true;
        event.leader->output = NULL;
        cause = EINVAL;
    }
    if (cause)
        return refuse(cause);
    int fd = eventfd(0, EFD_CLOEXEC);
    FakeEvent *kept = g_memdup2(&event, sizeof event);
    g_ptr_array_add(fake->events, kept);
    g_hash_table_insert(fake->by_fd, GINT_TO_POINTER(fd), kept);
    return fd;
}

static int fake_control(const Kernel *kernel, int fd, unsigned long request, uintptr_t argument)
{
    FakeEvent *event = event_of(kernel, fd);
    switch (request) {
    case PERF_EVENT_IOC_ID:
        *(uint64_t *)argument = event->id;
        return 0;
    case PERF_EVENT_IOC_SET_OUTPUT:
        event->output = event_of(kernel, (int)argument);
        return event->output->ring && event->output->cpu == event->cpu ? 0 : refuse(EINVAL);
    case PERF_EVENT_IOC_PERIOD:
        event->attr.sample_period = *(const uint64_t *)argument;
        event->since_sample = 0;
        return 0;
    case PERF_EVENT_IOC_ENABLE:
    case PERF_EVENT_IOC_DISABLE:
        event->attr.disabled = request == PERF_EVENT_IOC_DISABLE;
        return 0;
    default:
        return refuse(ENOTTY);
    }
}

static double rate_of(const FakeKernel *fake, const FakeEvent *event, const void *code)
{
    if (!event->pmu)
        return 1.0 / FAKE_GHZ;
    struct perf_event_attr attr = event->attr;
    if (is_of_loads(fake, &attr))
        return fake->loads.latency > attr.config1 ? 1.0 / fake->loads.latency : 0;
    if (has_fault(fake, &attr) && fake->fault.silent)
        return 0;
    if (has_fault(fake, &attr) && fake->fault.counts_as)
        attr.config = fake->fault.counts_as;
    return fake->rate(code, &attr);
}

static bool is_mute(const FakeKernel *fake, const FakeEvent *event)
{
    return has_fault(fake, &event->attr) &&
           (fake->fault.mute || (fake->fault.mute_if_precise && event->attr.precise_ip));
}

/* The caller's events get counters in the order of their opening. */
static bool fits_on_caller(const FakeKernel *fake, const FakeEvent *event)
{
    unsigned earlier = 0;
    GHashTableIter position;
    gpointer fd, value;
    g_hash_table_iter_init(&position, fake->by_fd);
    while (g_hash_table_iter_next(&position, &fd, &value)) {
        const FakeEvent *other = value;
        earlier += other->tid == 0 && other->pmu == event->pmu && other->id < event->id &&
                   fcntl(GPOINTER_TO_INT(fd), F_GETFD) >= 0;
    }
    return !event->pmu || earlier < event->pmu->counters;
}

static bool is_starved(const FakeKernel *fake, const FakeEvent *event)
{
    return has_fault(fake, &event->attr) && fake->fault.starved;
}

static ssize_t fake_read(const Kernel *kernel, int fd, void *buffer, size_t size)
{
    const FakeKernel *fake = (const FakeKernel *)kernel;
    FakeEvent *event = event_of(kernel, fd);
    /* The caller's own events have run for a millisecond whenever it looks. */
    if (event->tid == 0 && !is_starved(fake, event) && fits_on_caller(fake, event)) {
        /* Nobody reads these samples, and the ring is gone once the first has been seen. */
        if (event->ring && !is_mute(fake, event))
            ((struct perf_event_mmap_page *)g_steal_pointer(&event->ring))->data_head = 1;
        event->running_ns += NS_PER_MS;
        event->value += rate_of(fake, event, NULL) * FAKE_GHZ * NS_PER_MS;
    }
    uint64_t words[] = {(uint64_t)event->value, event->running_ns, 0};
    memcpy(buffer, words, MIN(size, sizeof words));
    return (ssize_t)MIN(size, sizeof words);
}

static void *fake_map(const Kernel *kernel, int fd, size_t size)
{
    FakeEvent *event = event_of(kernel, fd);
    event->ring = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    event->ring_size = size - getpagesize();
    return event->ring;
}

static void write_record(const FakeEvent *owner, const uint64_t *words, size_t count)
{
    struct perf_event_mmap_page *ring = owner->ring;
    uint64_t *data = (uint64_t *)((uint8_t *)ring + getpagesize());
    uint64_t head = ring->data_head, end = head + count * sizeof *words;
    while (end - __atomic_load_n(&ring->data_tail, __ATOMIC_ACQUIRE) > owner->ring_size)
        g_usleep(1000);
    for (size_t i = 0; i < count; i++)
        data[(head + i * sizeof *words) % owner->ring_size / sizeof *words] = words[i];
    __atomic_store_n(&ring->data_head, end, __ATOMIC_RELEASE);
}

/* The fields are in the order that perf_event_open(2) gives. */
static void write_sample(const FakeKernel *fake, const FakeEvent *event, const FakeRun *run)
{
    const struct {
        uint64_t flag, value;
    } fields[] = {
        {PERF_SAMPLE_IDENTIFIER, event->id},
        {PERF_SAMPLE_IP, run->address},
        {PERF_SAMPLE_TID, (uint64_t)(run->tid ?: getpid()) << 32 | (run->pid ?: getpid())},
        {PERF_SAMPLE_TIME, fake->start_ns + fake->ticks * TICK_NS},
        {PERF_SAMPLE_ADDR, fake->loads.address + fake->ticks % FAKE_LOADED_LINES * 64},
        {PERF_SAMPLE_CPU, event->cpu},
        {PERF_SAMPLE_PERIOD, event->attr.sample_period},
        {PERF_SAMPLE_CALLCHAIN, 0},
        {PERF_SAMPLE_REGS_USER, PERF_SAMPLE_REGS_ABI_NONE},
        {PERF_SAMPLE_STACK_USER, 0},
        {PERF_SAMPLE_WEIGHT, fake->loads.latency},
        {PERF_SAMPLE_DATA_SRC, fake->loads.source},
        {PERF_SAMPLE_REGS_INTR, PERF_SAMPLE_REGS_ABI_NONE},
    };
    uint64_t words[1 + G_N_ELEMENTS(fields)], unwritten = event->attr.sample_type;
    size_t count = 1;
    for (size_t i = 0; i < G_N_ELEMENTS(fields); i++) {
        if (unwritten & fields[i].flag)
            words[count++] = fields[i].value;
        unwritten &= ~fields[i].flag;
    }
    g_assert(unwritten == 0);
    struct perf_event_header header = {
        .type = PERF_RECORD_SAMPLE,
        .misc = PERF_RECORD_MISC_USER | (event->attr.precise_ip ? PERF_RECORD_MISC_EXACT_IP : 0),
        .size = count * sizeof *words,
    };
    memcpy(words, &header, sizeof header);
    write_record(event->output, words, count);
}

/* Pinned groups get counters first, and the other events take turns on the rest. */
static void schedule(const FakeKernel *fake, int cpu, pid_t tid)
{
    g_autoptr(GPtrArray) waiting = g_ptr_array_new();
    unsigned taken = fake->held[cpu];
    for (guint i = 0; i < fake->events->len; i++) {
        FakeEvent *event = fake->events->pdata[i];
        const FakeEvent *leader = event->leader ? event->leader : event;
        bool ready = event->output && event->cpu == cpu &&
                     (event->tid == tid || event->tid == -1) && !leader->attr.disabled &&
                     !is_starved(fake, leader);
        event->running = ready && (!event->pmu || leader->attr.pinned);
        taken += event->running && event->pmu;
        if (ready && !event->running && !event->leader)
            g_ptr_array_add(waiting, event);
    }
    for (guint i = 0; i < waiting->len; i++) {
        FakeEvent *event = waiting->pdata[(i + fake->ticks / TICKS_PER_ROTATION) % waiting->len];
        taken += 1 + (event->attr.config == FAKE_LOADS_COMPANION_CODE);
        event->running = taken <= event->pmu->counters;
    }
    for (guint i = 0; i < fake->events->len; i++) {
        FakeEvent *event = fake->events->pdata[i];
        if (event->leader)
            event->running = event->leader->running;
    }
}

static void advance(const FakeKernel *fake, FakeEvent *event, const FakeRun *run)
{
    double happened = rate_of(fake, event, run->code) * FAKE_GHZ * TICK_NS;
    double period = (double)event->attr.sample_period;
    event->running_ns += TICK_NS;
    event->value += happened;
    for (event->since_sample += happened; period > 0 && event->since_sample >= period;) {
        if (!is_mute(fake, event))
            write_sample(fake, event, run);
        event->since_sample -= period;
    }
}

void fake_kernel_run(FakeKernel *fake, const FakeRun *run)
{
    if (fake->ticks == 0)
        fake->start_ns = time_now_ns();
    for (unsigned tick = 0; tick < run->ms * TICKS_PER_MS; tick++, fake->ticks++) {
        schedule(fake, run->cpu, run->tid ? run->tid : getpid());
        for (guint i = 0; i < fake->events->len; i++) {
            FakeEvent *event = fake->events->pdata[i];
            if (event->running)
                advance(fake, event, run);
        }
    }
}

void fake_kernel_write(FakeKernel *fake, const char *path, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *text = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    g_autofree char *full = g_build_filename(fake->root, path, NULL);
    g_autofree char *folder = g_path_get_dirname(full);
    ck_assert_int_eq(g_mkdir_with_parents(folder, 0700), 0);
    ck_assert(g_file_set_contents_full(full, text, -1, G_FILE_SET_CONTENTS_NONE, 0600, NULL));
}

void fake_kernel_add_pmu(FakeKernel *fake, const FakePmu *pmu)
{
    fake->pmus[fake->pmu_count++] = *pmu;
    g_autofree char *type = g_strdup_printf(DEVICES "/%s/type", pmu->name);
    g_autofree char *cpus = g_strdup_printf(DEVICES "/%s/cpus", pmu->name);
    fake_kernel_write(fake, type, "%u\n", pmu->type);
    if (!g_str_equal(pmu->name, "cpu"))
        fake_kernel_write(fake, cpus, "%d-%d\n", pmu->first_cpu, pmu->last_cpu);
}

void fake_kernel_list_loads(FakeKernel *fake, bool need_companion)
{
    fake->has_loads = true;
    fake->loads_need_companion = need_companion;
    g_autofree char *loads = g_strdup_printf(DEVICES "/%s/events/mem-loads", fake->pmus[0].name);
    g_autofree char *companion = g_strconcat(loads, "-aux", NULL);
    fake_kernel_write(fake, loads, "event=0xcd,umask=0x1,ldlat=3\n");
    if (need_companion)
        fake_kernel_write(fake, companion, "event=0x03,umask=0x82\n");
}

void fake_kernel_set_loads(FakeKernel *fake, const FakeLoads *loads)
{
    fake->loads = *loads;
}

void fake_kernel_set_fault(FakeKernel *fake, const FakeFault *fault)
{
    fake->fault = *fault;
}

void fake_kernel_hold_counters(FakeKernel *fake, int cpu, unsigned counters)
{
    fake->held[cpu] = counters;
}

void fake_kernel_add_thread(FakeKernel *fake, pid_t tid)
{
    g_autofree char *thread = g_strdup_printf("proc/%d/task/%d/comm", getpid(), tid);
    fake_kernel_write(fake, thread, "target\n");
}

void fake_kernel_swap_first_leaders(FakeKernel *fake, unsigned count)
{
    fake->swaps = count;
}

void fake_kernel_allow_whole_cpus(FakeKernel *fake)
{
    fake->privileged = true;
}

void fake_kernel_refuse(FakeKernel *fake, int on_caller, int on_target)
{
    fake->refusal_on_caller = on_caller;
    fake->refusal_on_target = on_target;
}

GArray *fake_kernel_hardware_events(const FakeKernel *fake)
{
    GArray *attrs = g_array_new(FALSE, FALSE, sizeof(struct perf_event_attr));
    for (guint i = 0; i < fake->events->len; i++) {
        const FakeEvent *event = fake->events->pdata[i];
        if (event->pmu && event->output)
            g_array_append_val(attrs, event->attr);
    }
    return attrs;
}

const Kernel *fake_kernel_interface(const FakeKernel *fake)
{
    return &fake->interface;
}

/* The samples land in this program's own code, so what leads to that must be real. */
static void link_own_process(void)
{
    static const char *const entries[] = {"maps", "exe", "status", "root", "ns"};
    for (size_t i = 0; i < G_N_ELEMENTS(entries); i++) {
        g_autofree char *real = g_strconcat("/proc/self/", entries[i], NULL);
        g_autofree char *link = system_path("proc/%d/task/%d/%s", getpid(), getpid(), entries[i]);
        ck_assert_int_eq(symlink(real, link), 0);
    }
    g_autofree char *link = system_path("proc/thread-self");
    ck_assert_int_eq(symlink("/proc/thread-self", link), 0);
}

FakeKernel *fake_kernel_new(RateFn rate)
{
    FakeKernel *fake = g_new0(FakeKernel, 1);
    fake->root = g_dir_make_tmp("ipcprof-kernel-XXXXXX", NULL);
    fake->interface = (Kernel){fake_open, fake_control, fake_read, fake_map, NULL};
    system_set_root(fake->root);
    fake->rate = rate;
    fake->events = g_ptr_array_new_with_free_func(g_free);
    fake->by_fd = g_hash_table_new(NULL, NULL);
    fake_kernel_add_thread(fake, getpid());
    link_own_process();
    fake_kernel_write(fake, "sys/devices/system/cpu/online", "0-1\n");
    fake_kernel_write(fake, DEVICES "/software/type", "%d\n", PERF_TYPE_SOFTWARE);
    return fake;
}

static int remove_entry(const char *path, const struct stat *status G_GNUC_UNUSED,
                        int kind G_GNUC_UNUSED, struct FTW *place G_GNUC_UNUSED)
{
    return remove(path);
}

void fake_kernel_free(FakeKernel *fake)
{
    nftw(fake->root, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
    g_hash_table_unref(fake->by_fd);
    g_ptr_array_unref(fake->events);
    system_set_root("/");
    g_free(fake->root);
    g_free(fake);
}
