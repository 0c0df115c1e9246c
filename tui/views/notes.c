/* All that the header has no room for. */
#include "reports/table/labels.h"
#include "reports/table/wait_findings.h"
#include "tui/view.h"

static void add_fact(Page *page, const char *term, const char *text)
{
    if (text)
        page_add_paragraph(page, STYLE_PLAIN, term, text);
}

static void add_run(Page *page)
{
    const Analysis *analysis = page->analysis;
    g_autofree char *method = label_method(analysis);
    g_autoptr(GPtrArray) facts = label_run_facts(page->table);
    g_ptr_array_add(facts, NULL);
    g_autofree char *all = g_strjoinv("; ", (char **)facts->pdata);
    page_add_heading(page, "Run");
    add_fact(page, "command", analysis->info.command);
    add_fact(page, "host", analysis->info.host);
    add_fact(page, "processor", analysis->info.cpu_name);
    add_fact(page, "method", method);
    g_autofree char *replayed = label_replayed(page->table, false);
    add_fact(page, "replay", replayed);
    g_autofree char *user_time = label_user_time(page->table);
    add_fact(page, "user code", user_time);
    add_fact(page, "kernel", page->table->total.advice);
    add_fact(page, "facts", all);
    add_fact(page, "misses of", label_cache_level(analysis));
}

static void add_findings(Page *page, const GArray *findings, const char *whole)
{
    for (guint i = 0; i < findings->len; i++) {
        const Finding *finding = &g_array_index(findings, Finding, i);
        g_autofree char *title =
            g_strdup_printf("%s: %s, %s of the %s", finding->verdict, finding->name,
                            unit_figure(UNIT_FRACTION, finding->share).text, whole);
        page_add_paragraph(page, STYLE_STRONG, NULL, title);
        page_add_paragraph(page, STYLE_PLAIN, NULL, finding->advice);
    }
}

static void build(Page *page)
{
    g_autoptr(GPtrArray) notes = label_notes(page->analysis);
    if (notes->len)
        page_add_heading(page, "Notes");
    for (guint i = 0; i < notes->len; i++)
        page_add_paragraph(page, STYLE_NOTE, NULL, notes->pdata[i]);
    g_autoptr(GArray) waits = wait_findings_new(page->analysis);
    g_autoptr(GArray) findings = findings_new(page->analysis);
    if (waits->len + findings->len)
        page_add_heading(page, "Findings");
    add_findings(page, waits, "wall time");
    add_findings(page, findings, "time");
    add_run(page);
    page_add_heading(page, "Events");
    for (guint i = 0; i < page->analysis->events->len; i++) {
        const Event *event = &g_array_index(page->analysis->events, Event, i);
        g_autofree char *samples = g_strdup_printf("%" G_GUINT64_FORMAT " samples", event->samples);
        add_fact(page, event->name, event->unavailable ? event->unavailable : samples);
    }
}

const View notes_view = {
    .title = "About this run",
    .is_text = true,
    .hints = text_hints,
    .build = build,
    .draw = text_view_draw,
};
