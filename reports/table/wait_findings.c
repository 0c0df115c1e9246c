#include "reports/table/wait_findings.h"

#include "reports/table/labels.h"

#define MOST_FINDINGS 2
#define LEAST_SHARE 0.2
/* Less is what any program waits as it starts. */
#define LEAST_SECONDS 0.2

static void add_finding(GArray *findings, const Row *row, char *name, double share)
{
    Finding finding = {FINDING_WAITING, name, g_strdup(row->advice), .share = share};
    g_array_append_val(findings, finding);
}

/* "lock in take, queue.c:41" */
static char *name_of(const Row *row)
{
    if (!row->module)
        return g_strdup(row->wait_reason);
    Row code = {row->module, row->function, row->file, .line = row->line};
    g_autofree char *function = label_name(&code, BY_FUNCTION);
    g_autofree char *place = label_place(&code, BY_FUNCTION);
    return g_strdup_printf("%s in %s, %s", row->wait_reason, function, place);
}

/* A server that waits for requests is not held up. */
static bool holds_up(const Row *row)
{
    bool awaits_requests = row->wait->need == NEED_WORK && row->wait->reason != WAIT_LOCK;
    return row->advice && !awaits_requests && row->wait->reason != WAIT_POLL &&
           row->values[METRIC_SHARE] >= LEAST_SHARE &&
           row->values[METRIC_WAIT_SECONDS] >= LEAST_SECONDS;
}

GArray *wait_findings_new(const Analysis *analysis)
{
    GArray *findings = findings_new_empty();
    g_autoptr(Table) table = table_new(analysis, BY_WAIT);
    const double *total = table->total.values;
    bool lacks_cpu =
        total[METRIC_WALL_READY] >= LEAST_SHARE && total[METRIC_READY_SECONDS] >= LEAST_SECONDS;
    for (guint i = 0; i < table->rows->len && findings->len < MOST_FINDINGS; i++) {
        const Row *row = table->rows->pdata[i];
        if (row->wait->reason == WAIT_CPU && lacks_cpu) {
            add_finding(findings, row, g_strdup("cpu"), total[METRIC_WALL_READY]);
            lacks_cpu = false;
        } else if (row->wait->reason != WAIT_CPU && holds_up(row)) {
            add_finding(findings, row, name_of(row), row->values[METRIC_SHARE]);
        }
    }
    return findings;
}
