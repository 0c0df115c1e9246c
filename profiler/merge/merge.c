#include "profiler/merge/merge.h"

#include "base/error.h"
#include "profiler/merge/code.h"
#include "profiler/merge/events.h"

#define LONGEST_RUN_NS (UINT64_C(1) << 60)

/* Where the parts of `from` are in `into`. */
typedef struct {
    EventMerge events;
    uint32_t *sites, *stacks;
    uint32_t first_thread;
    uint64_t start_ns;
} Placement;

static void convert_window(Window *window, Conversion conversion)
{
    window->user_ns = convert_weight(conversion, window->user_ns, window_sample_count(window));
}

static void convert_own(Profile *profile, const Conversions *conversions)
{
    for (CountIter i = profile_counts(profile); count_next(&i);) {
        Count *count = (Count *)i.count; /* the weight is no part of its key */
        uint64_t weight =
            convert_weight(conversions->events[count->event], count->weight, count->samples);
        profile_event_at(profile, count->event)->total += weight - count->weight;
        count->weight = weight;
    }
    for (guint i = 0; i < profile->windows->len; i++)
        convert_window(profile->windows->pdata[i], conversions->time);
}

static uint32_t *merge_stacks(Profile *into, const Profile *from, const uint32_t *sites)
{
    uint32_t *stacks = g_new(uint32_t, from->stacks->len);
    for (guint i = 0; i < from->stacks->len; i++) {
        const StackNode *node = &g_array_index(from->stacks, StackNode, i);
        stacks[i] =
            i <= STACK_CUT ? i : profile_stack(into, stacks[node->caller], sites[node->site]);
    }
    return stacks;
}

static void merge_counts(Profile *into, const Profile *from, const Placement *place)
{
    profile_widen_buckets(into, from->bucket_ns);
    for (CountIter i = profile_counts(from); count_next(&i);) {
        Count count = *i.count;
        count.weight =
            convert_weight(place->events.from.events[count.event], count.weight, count.samples);
        count.event = (uint16_t)place->events.event_of[count.event];
        count.thread += place->first_thread;
        count.stack = place->stacks[count.stack];
        count.site = place->sites[count.site];
        count.entry = count.entry ? 1 + place->sites[count.entry - 1] : 0;
        profile_add_count(into, place->start_ns + i.bucket * from->bucket_ns, &count);
    }
}

static void merge_wall_times(Profile *into, const Profile *from, const Placement *place)
{
    for (WallTimeIter i = profile_wall_times(from); wall_time_next(&i);) {
        WallTime time = *i.time;
        time.thread += place->first_thread;
        time.stack = place->stacks[time.stack];
        time.holder = place->stacks[time.holder];
        uint64_t start_ns = place->start_ns + i.bucket * from->bucket_ns;
        profile_add_wall_time(into, start_ns, start_ns, &time);
    }
}

static void merge_window(Profile *into, const Window *original, const Placement *place)
{
    Window *window = g_memdup2(original, sizeof *original);
    window->thread += place->first_thread;
    window->start_ns += place->start_ns;
    window->end_ns += place->start_ns;
    window->samples = g_array_copy(original->samples);
    window->blocks = g_array_copy(original->blocks);
    for (guint i = 0; i < window->samples->len; i++) {
        WindowSamples *samples = &g_array_index(window->samples, WindowSamples, i);
        samples->site = place->sites[samples->site];
    }
    for (guint i = 0; i < window->blocks->len; i++) {
        WindowBlock *block = &g_array_index(window->blocks, WindowBlock, i);
        block->site = place->sites[block->site];
    }
    convert_window(window, place->events.from.time);
    profile_add_window(into, window);
}

/* Addresses of different runs would add up to a false footprint, so the better record stands. */
static void merge_accesses(Profile *into, const Profile *from, const Placement *place)
{
    g_autoptr(GList) accesses = g_hash_table_get_values(from->accesses);
    for (const GList *item = accesses; item; item = item->next) {
        const Access *access = item->data;
        Access *known = profile_access(into, place->sites[access->site]);
        if (access->sampled.seen > known->sampled.seen) {
            known->sampled = access->sampled;
            known->sampled.region_name = profile_intern(into, access->sampled.region_name);
            for (uint32_t i = 0; i < known->sampled.count; i++)
                known->sampled.addresses[i].time_ms += place->start_ns / NS_PER_MS;
        }
        if (access->traced.executions > known->traced.executions)
            known->traced = access->traced;
    }
}

static void merge_warm_blocks(Profile *into, const Profile *from, const Placement *place)
{
    for (guint i = 0; i < from->warm_blocks->len; i++) {
        WarmBlock block = g_array_index(from->warm_blocks, WarmBlock, i);
        block.site = place->sites[block.site];
        profile_add_warm_block(into, &block);
    }
}

static void merge_machines(Profile *into, const ProfileInfo *info)
{
    ProfileInfo *sum = &into->info;
    if (g_strcmp0(sum->host, info->host) != 0)
        sum->host = NULL;
    if (g_strcmp0(sum->cpu_name, info->cpu_name) != 0) {
        profile_warn(into, "the runs were made on different CPUs, so the figures are averages");
        sum->cpu_name = NULL;
        sum->machine = (Machine){0};
    } else if (sum->machine.peak_gflops == 0 && sum->cpu_name) {
        sum->machine = info->machine;
    }
}

static void merge_info(Profile *into, const Profile *from)
{
    ProfileInfo *sum = &into->info;
    const ProfileInfo *info = &from->info;
    sum->wall_ns += info->wall_ns;
    sum->cpu_ns = sum->cpu_ns && info->cpu_ns ? sum->cpu_ns + info->cpu_ns : 0;
    sum->clock_ns = sum->clock_ns && info->clock_ns ? sum->clock_ns + info->clock_ns : 0;
    sum->clock_user_ns += info->clock_user_ns;
    profile_add_costs(into, info);
    merge_machines(into, info);
    if (sum->user_only != info->user_only)
        profile_warn(into, "only some of the runs include the kernel's time");
    if (sum->has_stacks != info->has_stacks)
        profile_warn(into, "only some of the runs have call stacks");
    if (sum->watched != info->watched)
        profile_warn(into, "only some of the runs tell where their threads waited");
    if (sum->method != info->method &&
        (info->method == METHOD_REPLAY || sum->method == METHOD_AUTO)) {
        sum->method = info->method;
        sum->method_reason = profile_intern(into, info->method_reason);
    }
    if (!sum->replay_note)
        sum->replay_note = profile_intern(into, info->replay_note);
    sum->pid = sum->pid == info->pid ? sum->pid : 0;
    sum->started = MIN(sum->started, info->started);
    sum->user_only &= info->user_only;
    sum->kernel_only &= info->kernel_only;
    sum->has_stacks |= info->has_stacks;
    sum->watched |= info->watched;
    sum->complete &= info->complete;
    sum->partial |= info->partial;
    sum->rough_counts |= info->rough_counts;
    for (guint i = 0; i < from->warnings->len; i++)
        profile_warn(into, "%s", (const char *)from->warnings->pdata[i]);
}

bool profile_merge(Profile *into, const Profile *from, GError **error)
{
    Placement place = {.first_thread = into->threads->len, .start_ns = into->info.wall_ns};
    if (into->info.wall_ns + from->info.wall_ns > LONGEST_RUN_NS)
        return fail(error, "the profiles are too long to add");
    if (!merge_events(into, from, &place.events, error))
        return false;
    convert_own(into, &place.events.into);

    /* Each run keeps its own threads, so that replay scales a run by its own windows. */
    for (guint i = 0; i < from->threads->len; i++) {
        const Thread *thread = profile_thread_at(from, i);
        profile_add_thread(into, thread->pid, thread->tid, thread->name);
    }
    g_autofree uint32_t *sites = place.sites = merge_code(into, from);
    g_autofree uint32_t *stacks G_GNUC_UNUSED = place.stacks = merge_stacks(into, from, sites);
    merge_counts(into, from, &place);
    merge_wall_times(into, from, &place);
    for (guint i = 0; i < from->windows->len; i++)
        merge_window(into, from->windows->pdata[i], &place);
    merge_accesses(into, from, &place);
    merge_warm_blocks(into, from, &place);
    merge_info(into, from);
    /* The timeline must reach the end, also where the last run ended idle. */
    profile_widen_buckets(into, into->info.wall_ns / PROFILE_BUCKETS);
    return true;
}
