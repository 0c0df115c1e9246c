#include "reports/write/fields.h"

#include "reports/diagnose/ideal.h"
#include "reports/table/labels.h"
#include "symbolize/kallsyms.h"

#include <math.h>

#define JSON_SCHEMA 1

json_t *field_text(const char *text)
{
    return text ? json_string(text) : json_null();
}

json_t *field_real(double value)
{
    return isfinite(value) ? json_real(value) : json_null();
}

json_t *field_texts(const GPtrArray *texts)
{
    json_t *list = json_array();
    for (guint i = 0; i < texts->len; i++)
        json_array_append_new(list, field_text(texts->pdata[i]));
    return list;
}

json_t *field_count(double value)
{
    return fabs(value) < 0x1p63 ? json_integer(llround(value)) : field_real(value);
}

static json_t *field_total(uint64_t value)
{
    return value <= INT64_MAX ? json_integer((json_int_t)value) : json_real((double)value);
}

/* For what is zero when unknown. */
static json_t *field_if_set(int64_t value)
{
    return value ? json_integer(value) : json_null();
}

static json_t *field_seconds(uint64_t ns)
{
    return json_real((double)ns / (double)NS_PER_SECOND);
}

static void set(json_t *object, const char *key, json_t *value)
{
    json_object_set_new_nocheck(object, key, value);
}

static json_t *inlined_functions(const Row *row, RowKind by)
{
    if (!row->frame || (by != BY_LINE && by != BY_INSTRUCTION && by != BY_LOOP))
        return json_null();
    json_t *names = json_array();
    for (const SourceFrame *frame = row->frame; frame->caller; frame = frame->caller)
        json_array_append_new(names, field_text(frame->function));
    return names;
}

static void set_names(json_t *fields, const Row *row, RowKind by)
{
    set(fields, "module", field_text(row->module));
    set(fields, "function", field_text(row->function));
    set(fields, "file", field_text(row->file));
    set(fields, "line", field_if_set(row->line));
    set(fields, "last_line", field_if_set(row->last_line));
    set(fields, "inlined", inlined_functions(row, by));
    set(fields, "pid", field_if_set(row->thread ? row->thread->pid : 0));
    const Thread *thread = by == BY_PROCESS ? NULL : row->thread;
    set(fields, "tid", field_if_set(thread ? thread->tid : 0));
    set(fields, "thread", field_text(thread ? thread->name : NULL));
    /* As text, because the kernel's addresses are beyond what most JSON readers hold exactly. */
    set(fields, "address",
        by == BY_INSTRUCTION && row->hottest && row->hottest->address != KERNEL_RETURN_ADDRESS
            ? json_sprintf("0x%" G_GINT64_MODIFIER "x", row->hottest->address)
            : json_null());
    set(fields, "depth",
        row->loop != FLOW_NONE && row->owner
            ? json_integer(row->owner->flow->loops[row->loop].depth)
            : json_null());
    set(fields, "from_seconds", row->to_ns ? field_seconds(row->from_ns) : json_null());
    set(fields, "to_seconds", row->to_ns ? field_seconds(row->to_ns) : json_null());
}

static void set_access(json_t *fields, const Row *row)
{
    const AccessSummary *access = &row->access;
    bool known = row->stalling_access != NULL;
    set(fields, "access_pattern", field_text(access_pattern_name(access->pattern)));
    set(fields, "access_stride", field_if_set(access->stride));
    set(fields, "access_footprint", field_count(known ? access->footprint : NAN));
    set(fields, "access_level",
        field_text(known && access->level < LEVEL_COUNT ? memory_level_name(access->level) : NULL));
    set(fields, "access_region", field_text(access_region_name(access->region)));
    set(fields, "access_target", field_text(access->region_name));
}

static void set_data(json_t *fields, const DataAccess *data)
{
    const DataField *field = data_field(data);
    set(fields, "access_variable", field_text(data ? data->variable : NULL));
    set(fields, "access_type", field_text(data && data->type ? data->type->name : NULL));
    set(fields, "access_field", field_text(field ? field->name : NULL));
}

static json_t *unit_pressure(const LoopModel *loop)
{
    json_t *units = json_object();
    for (Limit unit = FIRST_UNIT; unit <= LAST_UNIT; unit++) {
        if (loop->limits[unit] > 0)
            set(units, limit_name(unit), field_real(loop->limits[unit]));
    }
    return units;
}

static void set_best(json_t *fields, const Row *row)
{
    bool known = !isnan(row->values[METRIC_BEST_CYCLES]);
    set(fields, "bottleneck", field_text(limit_name(row->best.bottleneck)));
    set(fields, "best_source",
        field_text(!known               ? NULL
                   : row->best.measured ? "measured"
                                        : "modelled"));
    set(fields, "unit_pressure",
        known && row->owner->flow->loops[row->loop].innermost
            ? unit_pressure(&row->owner->loops[row->loop])
            : json_null());
}

static void set_wait(json_t *fields, const Row *row)
{
    set(fields, "wait_reason", field_text(row->wait_reason));
    set(fields, "holder_function", field_text(row->holder.function));
    set(fields, "holder_file", field_text(row->holder.file));
    set(fields, "holder_line", field_if_set(row->holder.line));
}

static void set_metrics(json_t *fields, json_t *estimated, const Row *row, MetricId first,
                        MetricId end)
{
    for (MetricId id = first; id < end; id++) {
        bool is_whole = metrics[id].unit == UNIT_COUNT || metrics[id].unit == UNIT_BITS;
        set(fields, metrics[id].key, (is_whole ? field_count : field_real)(row->values[id]));
        if (row_is_estimated(row, id))
            json_array_append_new(estimated, json_string(metrics[id].key));
    }
}

json_t *row_fields(const Row *row, RowKind by)
{
    json_t *fields = json_object(), *estimated = json_array();
    set_names(fields, row, by);
    set_metrics(fields, estimated, row, 0, METRIC_FIRST_ADDED);
    set(fields, "roofline_limit", field_text(row->roofline_limit));
    set(fields, "verdict", field_text(row->verdict));
    set(fields, "advice", field_text(row->advice));
    set(fields, "thin", json_boolean(row->thin));
    set(fields, "estimated", estimated);
    set_access(fields, row);
    if (!json_is_null(json_object_get(fields, "access_footprint")))
        json_array_append_new(estimated, json_string("access_footprint"));
    set_metrics(fields, estimated, row, METRIC_FIRST_ADDED, METRIC_USER_SHARE + 1);
    set(fields, "no_cpi_reason", field_text(no_cpi_reasons[row->no_cpi].key));
    set_data(fields, row->data);
    set_metrics(fields, estimated, row, METRIC_USER_SHARE + 1, METRIC_WAIT_SECONDS);
    set_best(fields, row);
    set(fields, "process", field_text(by == BY_PROCESS && row->thread ? row->thread->name : NULL));
    set_wait(fields, row);
    set_metrics(fields, estimated, row, METRIC_WAIT_SECONDS, METRIC_COUNT);
    return fields;
}

static json_t *event_list(const Analysis *analysis)
{
    json_t *list = json_array();
    for (guint i = 0; i < analysis->events->len; i++) {
        const Event *event = &g_array_index(analysis->events, Event, i);
        json_t *fields = json_object();
        set(fields, "name", field_text(event->name));
        set(fields, "samples", field_total(event->samples));
        set(fields, "total", field_total(event->total));
        set(fields, "scale", field_real(event->unavailable ? NAN : event->scale));
        set(fields, "unavailable", field_text(event->unavailable));
        json_array_append_new(list, fields);
    }
    return list;
}

static json_t *kernel_call_list(const Analysis *analysis)
{
    static const char *const kinds[ENTRY_CAUSE_COUNT] = {
        [ENTRY_CALL] = "call", [ENTRY_FAULT] = "fault", [ENTRY_INTERRUPT] = "interrupt"};
    json_t *list = json_array();
    for (guint i = 0; i < analysis->kernel.calls->len; i++) {
        const KernelCall *call = &g_array_index(analysis->kernel.calls, KernelCall, i);
        json_t *fields = json_object();
        set(fields, "kind", field_text(kinds[call->cause]));
        set(fields, "name", field_text(call->name));
        set(fields, "function", field_text(call->function ? call->function->name : NULL));
        set(fields, "share", field_real(call->share));
        set(fields, "per_second", field_real(call->per_second));
        json_array_append_new(list, fields);
    }
    return list;
}

static void set_costs(json_t *fields, const ProfileInfo *info)
{
    double if_paused = profile_has(info, HAS_PAUSES) ? 1 : NAN;
    double per_ms = if_paused / (double)NS_PER_MS;
    set(fields, "pause_max_ms", field_real(per_ms * (double)info->pause_max_ns));
    set(fields, "pause_total_ms", field_real(per_ms * (double)info->pause_total_ns));
    set(fields, "pause_share", field_real(if_paused * info->pause_share));
    const struct {
        const char *name;
        uint64_t count;
    } counts[] = {{"pauses", info->pauses},
                  {"pauses_over_1ms", info->pauses_over_1ms},
                  {"pause_overruns", info->pause_overruns}};
    /* A file of version 0.1.0 has only the pauses' time. */
    bool counted = profile_has(info, HAS_PAUSES) && (info->pauses || !info->pause_total_ns);
    for (size_t i = 0; i < G_N_ELEMENTS(counts); i++)
        set(fields, counts[i].name,
            counted ? json_integer((json_int_t)counts[i].count) : json_null());
    set(fields, "own_cpu_seconds",
        info->own_cpu_ns ? field_seconds(info->own_cpu_ns) : json_null());
    set(fields, "replay_slowdown",
        field_real((double)info->replay_cpu_ns / (double)info->replayed_ns));
}

json_t *run_fields(const Table *table)
{
    const Analysis *analysis = table->analysis;
    const ProfileInfo *info = &analysis->info;
    json_t *fields = json_object();
    set(fields, "schema", json_integer(JSON_SCHEMA));
    set(fields, "method", field_text(method_name(info->method)));
    set(fields, "method_reason", field_text(info->method_reason));
    set(fields, "by", field_text(row_kind_name(table->by)));
    set(fields, "command", field_text(info->command));
    set(fields, "pid", field_if_set(info->pid));
    set(fields, "cpu", field_text(info->cpu_name));
    set(fields, "user_only", json_boolean(info->user_only));
    set(fields, "wall_seconds",
        info->wall_ns ? field_seconds(analysis->to_ns - analysis->from_ns) : json_null());
    set(fields, "cpu_seconds", field_real(analysis->cpu_seconds));
    set(fields, "ghz", field_real(info->ghz > 0 ? info->ghz : NAN));
    set(fields, "cache_level", field_text(label_cache_level(analysis)));
    set(fields, "lost", field_total(info->lost));
    set(fields, "throttled", field_total(info->throttled));
    set_costs(fields, info);
    set(fields, "quota_throttled_share", field_real(label_throttled_share(&info->hindrance)));
    set(fields, "stolen_share", field_real(label_stolen_share(&info->hindrance)));
    set(fields, "events", event_list(analysis));
    set(fields, "kernel_calls", kernel_call_list(analysis));
    g_autoptr(GPtrArray) warnings = label_warnings(analysis);
    set(fields, "warnings", field_texts(warnings));
    return fields;
}
