#include "profiler/events/probes.h"

#include "base/descriptor.h"

#include <errno.h>
#include <unistd.h>

/* Each try fails once in hundreds, where the target starts a thousand threads a second. */
#define MOST_GROUP_TRIES 8

static void probe_free(void *data)
{
    Probe *probe = data;
    for (uint32_t i = probe->core->channel_count; i-- > 0;)
        if (probe->handles[i].fd >= 0)
            close(probe->handles[i].fd);
    g_free(probe);
}

static struct perf_event_attr attr_of(const Probes *probes, const Probe *probe, uint32_t index,
                                      const ProbeSubject *subject)
{
    const Channel *channel = &probe->core->channels[index];
    struct perf_event_attr attr = channel->attr;
    attr.inherit = subject->inherit;
    attr.inherit_thread = attr.inherit && subject->no_children;
    /* Otherwise it runs from the start: a thread born while we enabled it could inherit it off. */
    attr.enable_on_exec = subject->from_exec && !channel->grouped && !attr.disabled;
    attr.disabled |= attr.enable_on_exec;
    if (index == CHANNEL_CLOCK && (attr.inherit || subject->kind != SUBJECT_THREAD))
        plan_add_tracking(probes->plan, &attr);
    return attr;
}

/* Returns 0 or an errno, as does the next. */
static int open_event(Probes *probes, Probe *probe, uint32_t index, const ProbeSubject *subject)
{
    const Kernel *kernel = probes->plan->kernel;
    EventHandle *handle = &probe->handles[index];
    struct perf_event_attr attr = attr_of(probes, probe, index, subject);
    int leader = handle->channel->grouped ? handle[-1].fd : -1;
    handle->fd = (subject->kind == SUBJECT_CGROUP ? kernel->open_in_cgroup : kernel->open)(
        kernel, &attr, subject->kind == SUBJECT_ALL ? -1 : subject->id, probe->cpu, leader);
    if (handle->fd < 0 ||
        kernel->control(kernel, handle->fd, PERF_EVENT_IOC_ID, (uintptr_t)&handle->id) < 0 ||
        kernel->control(kernel, handle->fd, PERF_EVENT_IOC_SET_OUTPUT,
                        drain_output(probes->drain, probe->cpu)) < 0)
        return errno;
    g_hash_table_insert(probes->by_id, &handle->id, handle);
    return 0;
}

/*
 * A thread that has just started another may have swapped its events for the other's copies, and
 * the kernel then refuses a further member of their group. So the group is begun again.
 */
static int open_member(Probes *probes, Probe *probe, uint32_t index, const ProbeSubject *subject)
{
    int cause = open_event(probes, probe, index, subject);
    for (int tries = 1; tries < MOST_GROUP_TRIES && (cause == EINVAL || cause == ENODEV) &&
                        probe->handles[index].fd < 0;
         tries++) {
        EventHandle *leader = &probe->handles[index - 1];
        g_hash_table_remove(probes->by_id, &leader->id);
        close_if_open(&leader->fd);
        cause = open_event(probes, probe, index - 1, subject)
                    ?: open_event(probes, probe, index, subject);
    }
    return cause;
}

static int open_probe(Probes *probes, const CorePlan *core, const ProbeSubject *subject, int cpu)
{
    Probe *probe = g_malloc0(sizeof *probe + core->channel_count * sizeof(EventHandle));
    probe->core = core;
    probe->cpu = cpu;
    probe->steering.period = core->channels[CHANNEL_INSTRUCTIONS].attr.sample_period;
    g_ptr_array_add(probes->all, probe);
    int cause = 0;
    for (uint32_t i = 0; i < core->channel_count; i++) {
        probe->handles[i] = (EventHandle){.fd = -1, .probe = probe, .channel = &core->channels[i]};
        if (!cause && !core->channels[i].unavailable)
            cause =
                (core->channels[i].grouped ? open_member : open_event)(probes, probe, i, subject);
    }
    return cause;
}

int probes_open_core(Probes *probes, const CorePlan *core, const ProbeSubject *subject)
{
    int cause = 0;
    for (guint i = 0; i < core->cpus->len && !cause; i++)
        cause = open_probe(probes, core, subject, g_array_index(core->cpus, int, i));
    return cause;
}

int probes_open(Probes *probes, const ProbeSubject *subject)
{
    int cause = 0;
    for (uint32_t i = 0; i < probes->plan->core_count && !cause; i++)
        cause = probes_open_core(probes, &probes->plan->cores[i], subject);
    return cause;
}

Probes *probes_new(Plan *plan, const Drain *drain)
{
    Probes *probes = g_new0(Probes, 1);
    probes->plan = plan;
    probes->drain = drain;
    probes->all = g_ptr_array_new_with_free_func(probe_free);
    probes->by_id = g_hash_table_new(g_int64_hash, g_int64_equal);
    probes->watch.cpus = plan->cpus;
    probes->watch.channels[probes->watch.channel_count++] = (Channel){
        .attr = plan_attr(plan, PERF_TYPE_SOFTWARE, PERF_COUNT_SW_DUMMY), .internal = true};
    return probes;
}

void probes_free(Probes *probes)
{
    if (!probes)
        return;
    g_hash_table_unref(probes->by_id);
    g_ptr_array_unref(probes->all);
    g_free(probes);
}

void probes_disable(const Probes *probes)
{
    const Kernel *kernel = probes->plan->kernel;
    for (guint i = 0; i < probes->all->len; i++) {
        const Probe *probe = probes->all->pdata[i];
        for (const EventHandle *handle = probe->handles;
             handle < probe->handles + probe->core->channel_count; handle++)
            if (handle->fd >= 0 && !handle->channel->grouped)
                kernel->control(kernel, handle->fd, PERF_EVENT_IOC_DISABLE, 0);
    }
}
