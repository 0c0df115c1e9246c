/* Written out field by field, so that it shares nothing with the code that saves and merges. */
#include "tests/unit/random_profile.h"

#include "profiler/model/data.h"

#include <string.h>

#define SAY(lines, ...) g_ptr_array_add(lines, g_strdup_printf(__VA_ARGS__))

static const char *text(const char *maybe)
{
    return maybe ? maybe : "(none)";
}

static guint digest(const void *data, size_t size)
{
    g_autoptr(GBytes) bytes = g_bytes_new_static(data, size);
    return g_bytes_hash(bytes);
}

static void describe_info(GPtrArray *lines, const ProfileInfo *info)
{
    SAY(lines, "run %d %s %s %s %s %s", info->method, text(info->method_reason),
        text(info->replay_note), text(info->command), text(info->host), text(info->cpu_name));
    SAY(lines, "state %d %ld %d %d %d %d %d", info->pid, info->started, info->user_only,
        info->has_stacks, info->complete, info->partial, info->rough_counts);
    SAY(lines, "totals %lu %lu %lu %lu %lu %lu %lu %lu %lu %lu", info->wall_ns, info->cpu_ns,
        info->lost, info->throttled, info->pause_max_ns, info->pause_total_ns, info->own_cpu_ns,
        info->windows_tried, info->replayed_ns, info->replay_cpu_ns);
    SAY(lines, "pauses %lu %lu %lu", info->pauses, info->pauses_over_1ms, info->pause_overruns);
    SAY(lines, "modes %d %lu %lu", info->kernel_only, info->clock_ns, info->clock_user_ns);
    if (info->watched || info->hindrance.periods || info->hindrance.wanted_ticks)
        SAY(lines, "waits %d %x", info->watched, digest(&info->hindrance, sizeof info->hindrance));
    SAY(lines, "measures %a %a %a %x", info->ghz, info->sample_cost_ns, info->pause_share,
        digest(&info->machine, sizeof info->machine));
}

static void describe_lists(GPtrArray *lines, const Profile *profile)
{
    for (guint i = 0; i < profile->warnings->len; i++)
        SAY(lines, "warning %u %s", i, (const char *)profile->warnings->pdata[i]);
    for (guint i = 0; i < profile->core_type_count; i++) {
        const CoreType *core = &profile->core_types[i];
        SAY(lines, "core %u %s %s %s %a", i, core->family, core->title, text(core->cache_level),
            core->width);
    }
    for (guint i = 0; i < profile->events->len; i++) {
        const Event *event = profile_event_at(profile, i);
        SAY(lines, "event %u %s %d %u %a %s %lu %lu", i, event->name, event->role, event->core_type,
            event->scale, text(event->unavailable), event->samples, event->total);
    }
    for (guint i = 0; i < profile->threads->len; i++) {
        const Thread *thread = profile_thread_at(profile, i);
        SAY(lines, "thread %u %d %d %s", i, thread->pid, thread->tid, thread->name);
    }
    for (guint i = 0; i < profile->images->len; i++) {
        const Image *image = profile->images->pdata[i];
        SAY(lines, "image %u %d %d %s %s", i, image->kind, image->arch, image->path,
            text(image->build_id));
    }
}

static void describe_function(GPtrArray *lines, const Function *function)
{
    SAY(lines, "function %u %u %s %lx %lx %lu %x %d", function->index, function->image->index,
        function->name, function->offset, function->address, function->size,
        function->code ? g_bytes_hash(function->code) : 0, function->spans != NULL);
    for (guint i = 0; function->spans && i < function->spans->len; i++) {
        const LineSpan *span = &g_array_index(function->spans, LineSpan, i);
        GString *line = g_string_new(NULL);
        g_string_printf(line, "span %u %u %lx", function->index, i, span->offset);
        for (const SourceFrame *frame = span->frame; frame; frame = frame->caller)
            g_string_append_printf(line, " %s %s:%u", text(frame->function), text(frame->file),
                                   frame->line);
        g_ptr_array_add(lines, g_string_free(line, FALSE));
    }
    for (guint i = 0; function->data && i < function->data->len; i++) {
        const DataAccess *access = &g_array_index(function->data, DataAccess, i);
        const DataType *type = access->type ? access->type : &(DataType){0};
        SAY(lines, "data %u %lx %s %s %lu %lu %d", function->index, access->offset,
            text(access->variable), text(type->name), type->size, access->within,
            access->precision);
        for (const DataField *field = type->fields;
             field && field < type->fields + type->field_count; field++)
            SAY(lines, "field %u %u %s %s %lu %lu", function->index, i, field->name, field->type,
                field->offset, field->size);
    }
}

static void describe_code(GPtrArray *lines, const Profile *profile)
{
    for (guint i = 0; i < profile->functions->len; i++)
        describe_function(lines, profile->functions->pdata[i]);
    for (guint i = 0; i < profile->sites->len; i++) {
        const Site *site = profile_site_at(profile, i);
        SAY(lines, "site %u %u %lx %d %lu", i, site->image->index, site->offset,
            site->function ? (int)site->function->index : -1, site->samples);
    }
    for (guint i = 0; i < profile->stacks->len; i++) {
        const StackNode *node = &g_array_index(profile->stacks, StackNode, i);
        SAY(lines, "stack %u %u %u", i, node->caller, node->site);
    }
    g_autoptr(GList) sources = g_hash_table_get_values(profile->sources);
    for (const GList *item = sources; item; item = item->next) {
        const Source *source = item->data;
        SAY(lines, "source %s %d %x", source->path, source->newer, g_bytes_hash(source->text));
    }
}

static void describe_window(GPtrArray *lines, guint index, const Window *window)
{
    SAY(lines, "window %u %u %lu %lu %lu", index, window->thread, window->start_ns, window->end_ns,
        window->user_ns);
    if (window->stretches)
        SAY(lines, "window %u stretches %u", index, window->stretches);
    for (guint i = 0; i < window->samples->len; i++) {
        const WindowSamples *samples = &g_array_index(window->samples, WindowSamples, i);
        SAY(lines, "window %u samples %u %u", index, samples->site, samples->samples);
    }
    for (guint i = 0; i < window->blocks->len; i++) {
        const WindowBlock *block = &g_array_index(window->blocks, WindowBlock, i);
        SAY(lines, "window %u block %u %u %u %lu %u %u", index, block->site, block->size,
            block->instructions, block->runs, block->predicted, block->mispredicted);
    }
}

static void describe_measurements(GPtrArray *lines, const Profile *profile)
{
    SAY(lines, "buckets of %lu", profile->bucket_ns);
    for (CountIter i = profile_counts(profile); count_next(&i);)
        SAY(lines, "count %u %u %u %u %u %d %lu %lu %u %u %lu", i.bucket, i.count->thread,
            i.count->stack, i.count->site, i.count->event, i.count->exact, i.count->samples,
            i.count->weight, i.count->entry, i.count->entry_cause, i.count->stack_ns);
    for (WallTimeIter i = profile_wall_times(profile); wall_time_next(&i);)
        SAY(lines, "wall time %u %u %u %u %u %u %lu %lu", i.bucket, i.time->thread, i.time->stack,
            i.time->holder, i.time->kind, i.time->reason, i.time->ns, i.time->looks);
    for (guint i = 0; i < profile->windows->len; i++)
        describe_window(lines, i, profile->windows->pdata[i]);
    for (guint i = 0; i < profile->warm_blocks->len; i++)
        SAY(lines, "warm block %u %x", i,
            digest(&g_array_index(profile->warm_blocks, WarmBlock, i), sizeof(WarmBlock)));
    g_autoptr(GList) accesses = g_hash_table_get_values(profile->accesses);
    for (const GList *item = accesses; item; item = item->next) {
        const Access *access = item->data;
        const SampledAccess *sampled = &access->sampled;
        SAY(lines, "access %u %lu %u %x %d %s %x", access->site, sampled->seen, sampled->count,
            digest(sampled->addresses, sampled->count * sizeof(SampledAddress)), sampled->region,
            text(sampled->region_name), digest(&access->traced, sizeof access->traced));
        SAY(lines, "access %u meets %x", access->site,
            digest(&sampled->contention, sizeof sampled->contention));
        SAY(lines, "access %u moves %ld %a", access->site, sampled->stride, sampled->step_ns);
    }
}

static gint compare_lines(gconstpointer a, gconstpointer b)
{
    return strcmp(*(char *const *)a, *(char *const *)b);
}

char *profile_describe(const Profile *profile)
{
    g_autoptr(GPtrArray) lines = g_ptr_array_new_with_free_func(g_free);
    describe_info(lines, &profile->info);
    describe_lists(lines, profile);
    describe_code(lines, profile);
    describe_measurements(lines, profile);
    g_ptr_array_sort(lines, compare_lines);
    g_ptr_array_add(lines, NULL);
    return g_strjoinv("\n", (char **)lines->pdata);
}
