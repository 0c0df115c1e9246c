#include "profiler/replay/setbacks.h"

#include <math.h>

/* A program that is starting up spoils a window or two, which is not worth a word. */
#define TELLING_FAILURES 3U
#define TELLING_STREAK 6U
#define TELLING_MISSES 32U
#define TELLING_BACKLOG 5U

/* The time that a copy takes varies, and the heap may still grow. */
#define PAUSE_MARGIN 1.5
#define PAUSE_STEP_MS 5

void setbacks_clear(Setbacks *setbacks)
{
    for (size_t i = 0; i < SETBACK_COUNT; i++)
        g_free(setbacks->reasons[i]);
    *setbacks = (Setbacks){0};
}

/* Takes `reason`. */
static void add_failure(Setbacks *setbacks, unsigned kind, char *reason)
{
    setbacks->failed++;
    setbacks->failed_in_a_row++;
    setbacks->counts[kind]++;
    g_free(setbacks->reasons[kind]);
    setbacks->reasons[kind] = reason;
}

void setbacks_add_capture(Setbacks *setbacks, const Capture *capture)
{
    if (capture->outcome == PAUSE_REFUSED)
        add_failure(setbacks, SETBACK_REFUSED, g_strdup(capture->error->message));
    setbacks->missed += capture->outcome == PAUSE_MISSED;
    setbacks->captured += capture->outcome == PAUSE_DONE;
}

static char *explain_staleness(const Capture *capture, uint64_t max_pause_ns)
{
    if (!capture->exact_pause_ns)
        return g_strdup("it rewrites more memory than replay can copy");
    double ms = PAUSE_MARGIN * (double)MAX(capture->exact_pause_ns, max_pause_ns) / NS_PER_MS;
    g_autofree char *size = g_format_size_full(capture->exact_bytes, G_FORMAT_SIZE_IEC_UNITS);
    return g_strdup_printf("it rewrites its %s of memory, and one pause is too short to copy that\n"
                           "allow a longer one with --max-pause %.0f",
                           size, PAUSE_STEP_MS * ceil(ms / PAUSE_STEP_MS));
}

void setbacks_add_replay(Setbacks *setbacks, const Attempt *attempt, const ReplayResult *result,
                         const Yield *yield, uint64_t max_pause_ns)
{
    if (yield->verified_ns) {
        setbacks->verified++;
        setbacks->failed_in_a_row = 0;
    } else if (yield->stale && snapshot_is_orphaned(attempt->capture.snapshot)) {
        add_failure(setbacks, SETBACK_ENDED,
                    g_strdup("it ended before replay had fetched its large heap"));
    } else if (yield->stale) {
        add_failure(setbacks, SETBACK_STALE, explain_staleness(&attempt->capture, max_pause_ns));
    } else if (result->verified) {
        add_failure(setbacks, REPLAY_UNSUPPORTED, g_strdup("it ran code that no mapping holds"));
    } else {
        add_failure(setbacks, result->end, g_strdup(result->reason));
    }
}

static const char *chief_reason(const Setbacks *setbacks)
{
    size_t chief = 0;
    for (size_t i = 1; i < SETBACK_COUNT; i++)
        if (setbacks->counts[i] >= setbacks->counts[chief])
            chief = i;
    return setbacks->reasons[chief];
}

static char *explain_no_cpi(const Setbacks *setbacks, bool final)
{
    if (setbacks->failed >= (final ? 1 : TELLING_FAILURES))
        return g_strdup_printf("no CPI, since replay verified nothing: %s", chief_reason(setbacks));
    if (!final && setbacks->captured >= setbacks->failed + TELLING_BACKLOG)
        return g_strdup("no CPI yet: replay is waiting for a free core");
    if (setbacks->missed >= (final ? TELLING_FAILURES : TELLING_MISSES))
        return g_strdup("no CPI: replay could not catch any thread while it ran its own code");
    return final ? g_strdup("no CPI: no thread was busy long enough for replay") : NULL;
}

char *setbacks_note(const Setbacks *setbacks, bool final)
{
    if (!setbacks->verified)
        return explain_no_cpi(setbacks, final);
    if (setbacks->failed >= MAX(setbacks->verified, TELLING_FAILURES))
        return g_strdup_printf("most of replay's windows fail: %s", chief_reason(setbacks));
    if (setbacks->failed_in_a_row >= TELLING_STREAK)
        return g_strdup_printf("replay's latest windows failed: %s", chief_reason(setbacks));
    return NULL;
}
