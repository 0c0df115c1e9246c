#include "reports/analysis/observations.h"

#include <math.h>

static const Event *event_at(const Observations *observations, uint32_t index)
{
    return &g_array_index(observations->events, Event, index);
}

static void copy_facts(Observations *observations, const Profile *profile)
{
    observations->info = profile->info;
    observations->warnings = g_ptr_array_copy(profile->warnings, NULL, NULL);
    observations->events = g_array_copy(profile->events);
    observations->threads = g_array_copy(profile->threads);
    memcpy(observations->core_types, profile->core_types, sizeof observations->core_types);
    observations->core_type_count = profile->core_type_count;

    observations->sources = g_hash_table_new(NULL, NULL);
    GHashTableIter position;
    gpointer path, source;
    g_hash_table_iter_init(&position, profile->sources);
    while (g_hash_table_iter_next(&position, &path, &source))
        g_hash_table_insert(observations->sources, path, source);
}

static void set_time_range(Observations *observations, const Profile *profile)
{
    uint64_t width = profile->bucket_ns, end = profile->info.wall_ns;
    for (uint64_t i = PROFILE_BUCKETS; i-- > 0 && end <= i * width;) {
        if (g_hash_table_size(profile->buckets[i].counts) > 0)
            end = i * width + 1;
    }
    const Filter *filter = &observations->filter;
    if (filter->to_ns > 0 && filter->to_ns < end)
        end = MIN(end, ((filter->to_ns - 1) / width + 1) * width);
    observations->bucket_ns = width;
    observations->from_ns = MIN(filter->from_ns / width * width, end);
    observations->to_ns = end;
}

/* Whether an event of this role counts on this type of core; -1 stands for any type. */
static bool counts_role(const Observations *observations, Role role, int64_t core_type)
{
    for (guint i = 0; i < observations->events->len; i++) {
        const Event *event = event_at(observations, i);
        if (event->role == role && !event->unavailable &&
            (core_type < 0 || event->core_type == core_type))
            return true;
    }
    return false;
}

/* The scaled weight of a role over the whole profile. */
static double role_weight(const Observations *observations, Role role)
{
    double weight = 0;
    for (guint i = 0; i < observations->events->len; i++) {
        const Event *event = event_at(observations, i);
        if (event->role == role && !event->unavailable)
            weight += (double)event->total * event->scale;
    }
    return weight;
}

static void set_units(Observations *observations, Role leader)
{
    double hertz = observations->info.ghz * (double)NS_PER_SECOND;
    double time_ns = role_weight(observations, ROLE_TIME),
           cycles = role_weight(observations, ROLE_CYCLES);
    observations->has_cycles = leader == ROLE_CYCLES || (leader == ROLE_TIME && hertz > 0);
    if (observations->has_cycles && hertz > 0)
        observations->seconds_per_cycle = 1 / hertz;
    else if (leader == ROLE_TIME)
        observations->seconds_per_cycle = 1 / (double)NS_PER_SECOND;
    else if (leader == ROLE_CYCLES && time_ns > 0 && cycles > 0)
        observations->seconds_per_cycle = time_ns / (double)NS_PER_SECOND / cycles;
    else
        observations->seconds_per_cycle = NAN;
}

static guint first_sampled_event(const Observations *observations)
{
    guint index = 0;
    while (index < observations->events->len && event_at(observations, index)->samples == 0)
        index++;
    return index;
}

/* Rows are shares of cycles, failing that of time, of the loads' latency, or of the first event. */
static EventUse *decide_uses(Observations *observations)
{
    Role leader = counts_role(observations, ROLE_CYCLES, -1)         ? ROLE_CYCLES
                  : counts_role(observations, ROLE_TIME, -1)         ? ROLE_TIME
                  : counts_role(observations, ROLE_LOAD_LATENCY, -1) ? ROLE_LOAD_LATENCY
                                                                     : ROLE_OTHER;
    set_units(observations, leader);
    observations->has_instructions = counts_role(observations, ROLE_INSTRUCTIONS, -1);

    EventUse *uses = g_new0(EventUse, observations->events->len);
    for (guint i = 0; i < observations->events->len; i++) {
        const Event *event = event_at(observations, i);
        bool timed = event->role == ROLE_TIME && observations->has_cycles;
        uses[i] = (EventUse){
            .leads = leader == ROLE_OTHER ? i == first_sampled_event(observations)
                                          : event->role == leader,
            .replayed = timed && profile_has(&observations->info, HAS_WINDOWS),
            .cycles_per_weight = event->scale * (timed ? observations->info.ghz : 1),
            .cost_per_sample = timed ? observations->info.sample_cost_ns : 0,
            .has_instructions = counts_role(observations, ROLE_INSTRUCTIONS, event->core_type),
            .has_cache_misses = counts_role(observations, ROLE_CACHE_MISSES, event->core_type),
            .has_branch_misses = counts_role(observations, ROLE_BRANCH_MISSES, event->core_type),
        };
    }
    return uses;
}

static bool is_user_time(const Observations *observations, const Profile *profile,
                         const Count *count)
{
    return observations->uses[count->event].replayed && count->weight &&
           profile_site_at(profile, count->site)->image->kind != IMAGE_KERNEL;
}

/* Returns the filter's share of the leading events' weight. */
static double copy_counts(Observations *observations, const Profile *profile)
{
    for (guint i = 0; i < observations->events->len; i++) {
        Event *event = &g_array_index(observations->events, Event, i);
        event->samples = event->total = 0;
    }
    const Filter *filter = &observations->filter;
    double all = 0, kept = 0;
    for (CountIter i = profile_counts(profile); count_next(&i);) {
        const Count *count = i.count;
        double weight = observations->uses[count->event].leads ? (double)count->weight : 0;
        all += weight;
        bool selected = filter_has_bucket(filter, profile, i.bucket) &&
                        filter_has_thread(filter, profile, count->thread);
        bool passes = selected && filter_has_site(filter, profile, count->site);
        observations->lends_stacks |= count->stack_ns > 0;
        observations->uses[count->event].has_stacks |= count->stack != STACK_ROOT;
        if (passes && count->stack_ns)
            g_array_append_vals(observations->lent_stacks, count, 1);
        if (observations->windows->len && is_user_time(observations, profile, count)) {
            UserTime time = {.thread = count->thread,
                             .bucket = i.bucket,
                             .site = count->site,
                             .observation = passes ? observations->counts->len : OBSERVATION_NONE,
                             .selected = selected,
                             .ns = (double)count->weight};
            g_array_append_val(observations->user_times, time);
        }
        if (!passes || (count->stack_ns && !count->samples))
            continue;
        kept += weight;
        Observation observation = {*count, i.bucket};
        g_array_append_val(observations->counts, observation);
        g_array_index(observations->events, Event, count->event).samples += count->samples;
        g_array_index(observations->events, Event, count->event).total += count->weight;
    }
    return all > 0 ? kept / all : 1;
}

static void copy_wall_times(Observations *observations, const Profile *profile)
{
    const Filter *filter = &observations->filter;
    observations->wall_times = g_array_new(FALSE, FALSE, sizeof(WallObservation));
    for (WallTimeIter i = profile_wall_times(profile); !filter->module && wall_time_next(&i);) {
        if (filter_has_bucket(filter, profile, i.bucket) &&
            filter_has_thread(filter, profile, i.time->thread))
            g_array_append_vals(observations->wall_times, &(WallObservation){*i.time, i.bucket}, 1);
    }
}

static void copy_sites(Observations *observations, const Profile *profile)
{
    observations->image_count = profile->images->len;
    observations->function_count = profile->images->len + profile->functions->len;
    observations->sites = g_array_sized_new(FALSE, FALSE, sizeof(Site), profile->sites->len);
    for (guint i = 0; i < profile->sites->len; i++) {
        Site site = *profile_site_at(profile, i);
        /* Names come a moment after the sites, and a function must not have half of its blocks. */
        if (!site.function)
            site.function = image_find_function(site.image, site.offset);
        g_array_append_val(observations->sites, site);
    }
}

static void copy_accesses(Observations *observations, const Profile *profile)
{
    observations->accesses = g_ptr_array_new_with_free_func(g_free);
    GHashTableIter position;
    gpointer value;
    g_hash_table_iter_init(&position, profile->accesses);
    while (g_hash_table_iter_next(&position, NULL, &value)) {
        const Access *access = value;
        const Function *function = profile_site_at(profile, access->site)->function;
        if (function && function->code)
            g_ptr_array_add(observations->accesses, g_memdup2(access, sizeof *access));
    }
}

static void copy_stacks(Observations *observations, const Profile *profile)
{
    observations->stacks = g_array_sized_new(FALSE, TRUE, sizeof(CallSite), profile->stacks->len);
    g_array_set_size(observations->stacks, profile->stacks->len);
    for (guint i = STACK_CUT + 1; i < profile->stacks->len; i++) {
        const StackNode *node = &g_array_index(profile->stacks, StackNode, i);
        const Site *site = &g_array_index(observations->sites, Site, node->site);
        g_array_index(observations->stacks, CallSite, i) = (CallSite){
            .caller = node->caller,
            .image = site->image,
            .function = site->function,
            .offset = site->offset,
            .frame = site->function ? function_frame_at(site->function, site->offset) : NULL,
        };
    }
}

static void window_clear(void *data)
{
    Window *window = data;
    g_array_unref(window->samples);
    g_array_unref(window->blocks);
}

/* A window never changes once it is in a profile, so the copy shares its arrays. */
static GArray *copy_windows(const Profile *profile)
{
    GArray *windows = g_array_new(FALSE, FALSE, sizeof(Window));
    g_array_set_clear_func(windows, window_clear);
    for (guint i = 0; profile_has(&profile->info, HAS_WINDOWS) && i < profile->windows->len; i++) {
        const Window *window = profile->windows->pdata[i];
        if (!window->user_ns || !window_sample_count(window) || !window->blocks->len)
            continue;
        g_array_ref(window->samples);
        g_array_ref(window->blocks);
        g_array_append_vals(windows, window, 1);
    }
    return windows;
}

static void copy_profile(Observations *observations, Profile *profile)
{
    PROFILE_LOCK(profile);
    copy_facts(observations, profile);
    set_time_range(observations, profile);
    observations->uses = decide_uses(observations);
    observations->windows = copy_windows(profile);
    observations->warm_blocks = g_array_copy(profile->warm_blocks);
    double share = copy_counts(observations, profile);
    observations->cpu_seconds = share * (double)profile->info.cpu_ns / (double)NS_PER_SECOND;
    copy_wall_times(observations, profile);
    copy_sites(observations, profile);
    copy_accesses(observations, profile);
    copy_stacks(observations, profile);
}

static int compare_numbers(uint64_t a, uint64_t b)
{
    return (a > b) - (a < b);
}

static int compare_windows(const void *left, const void *right)
{
    const Window *a = left, *b = right;
    return a->thread != b->thread ? compare_numbers(a->thread, b->thread)
                                  : compare_numbers(a->start_ns, b->start_ns);
}

static int compare_user_times(const void *left, const void *right, void *observations)
{
    const UserTime *a = left, *b = right;
    return a->thread != b->thread   ? compare_numbers(a->thread, b->thread)
           : a->bucket != b->bucket ? compare_numbers(a->bucket, b->bucket)
                                    : site_compare(observations_site(observations, a->site),
                                                   observations_site(observations, b->site));
}

int site_compare(const Site *a, const Site *b)
{
    return a->image != b->image ? compare_numbers(a->image->index, b->image->index)
                                : compare_numbers(a->offset, b->offset);
}

Observations *observations_new(Profile *profile, const Filter *filter)
{
    Observations *observations = g_new0(Observations, 1);
    if (filter)
        observations->filter = *filter;
    observations->counts = g_array_new(FALSE, FALSE, sizeof(Observation));
    observations->lent_stacks = g_array_new(FALSE, FALSE, sizeof(Count));
    observations->user_times = g_array_new(FALSE, FALSE, sizeof(UserTime));
    copy_profile(observations, profile);
    g_array_sort(observations->windows, compare_windows);
    g_array_sort_with_data(observations->user_times, compare_user_times, observations);
    return observations;
}

void observations_free(Observations *observations)
{
    g_ptr_array_unref(observations->warnings);
    g_ptr_array_unref(observations->accesses);
    g_array_unref(observations->events);
    g_array_unref(observations->threads);
    g_array_unref(observations->stacks);
    g_hash_table_unref(observations->sources);
    g_array_unref(observations->counts);
    g_array_unref(observations->lent_stacks);
    g_array_unref(observations->wall_times);
    g_array_unref(observations->sites);
    g_free(observations->uses);
    g_array_unref(observations->windows);
    g_array_unref(observations->warm_blocks);
    g_array_unref(observations->user_times);
    g_free(observations);
}

static void add_time(Cost *cost, const EventUse *use, const Count *count, Coverage coverage,
                     bool kernel)
{
    bool covered = coverage == COVERAGE_FULL;
    double weight = (double)count->weight - use->cost_per_sample * (double)count->samples;
    cost->samples = (double)count->samples;
    cost->cycles = fmax(weight, 0) * use->cycles_per_weight;
    cost->covered_samples = covered ? cost->samples : 0;
    cost->covered_cycles = covered ? cost->cycles : 0;
    cost->kernel_cycles = kernel ? cost->cycles : 0;
    if (use->replayed && kernel)
        cost->unreplayable_cycles = cost->cycles;
    else if (use->replayed && coverage == COVERAGE_UNSEEN)
        cost->unseen_cycles = cost->cycles;
}

Cost observation_cost(const Observations *observations, const Executions *executions,
                      uint32_t index)
{
    const Count *count = &observations_count(observations, index)->count;
    const EventUse *use = &observations->uses[count->event];
    const Event *event = event_at(observations, count->event);
    double weight = event->unavailable ? 0 : (double)count->weight * event->scale;
    Cost cost = {0};
    if (use->leads) {
        ImageKind kind = observations_site(observations, count->site)->image->kind;
        Coverage coverage = use->has_instructions ? COVERAGE_FULL : COVERAGE_UNSEEN;
        if (use->replayed && executions)
            coverage = executions->coverage[index];
        add_time(&cost, use, count, coverage, kind == IMAGE_KERNEL);
    }
    if (event->role == ROLE_INSTRUCTIONS) {
        cost.instructions = weight;
        cost.instruction_samples = (double)count->samples;
        cost.cache_judged = use->has_cache_misses ? weight : 0;
        cost.branch_judged = use->has_branch_misses ? weight : 0;
    }
    if (event->role == ROLE_CACHE_MISSES && use->has_instructions)
        cost.cache_misses = weight;
    if (event->role == ROLE_BRANCH_MISSES && use->has_instructions)
        cost.branch_misses = weight;
    if (event->role >= ROLE_FIRST_DETAIL)
        cost.details[event->role - ROLE_FIRST_DETAIL] = weight;
    return cost;
}

void observation_add_event(const Observations *observations, uint32_t index, double **events)
{
    const Count *count = &observations_count(observations, index)->count;
    if (!*events)
        *events = g_new0(double, observations->events->len);
    (*events)[count->event] += (double)count->weight * event_at(observations, count->event)->scale;
}
