#include "profiler/replay/failures.h"

#include <math.h>

/* A program that is starting up spoils a window or two, which is not worth a word. */
#define TELLING_FAILURES 3U
#define TELLING_STREAK 6U
#define TELLING_MISSES 32U

/* The time that a copy takes varies, and the heap may still grow. */
#define PAUSE_MARGIN 1.5
#define PAUSE_STEP_MS 5

void failures_clear(Failures *failures)
{
    for (size_t i = 0; i < FAILURE_COUNT; i++)
        g_free(failures->reasons[i]);
    *failures = (Failures){0};
}

/* Takes `reason`. */
static void add_failure(Failures *failures, unsigned kind, char *reason)
{
    failures->failed++;
    failures->failed_in_a_row++;
    failures->counts[kind]++;
    g_free(failures->reasons[kind]);
    failures->reasons[kind] = reason;
}

void failures_add_pause(Failures *failures, PauseOutcome outcome, const GError *refusal)
{
    if (outcome == PAUSE_REFUSED)
        add_failure(failures, FAILURE_REFUSED, g_strdup(refusal->message));
    failures->missed += outcome == PAUSE_MISSED;
}

static double advised_pause_ms(const Capture *capture, uint64_t max_pause_ns)
{
    double ms = PAUSE_MARGIN * (double)MAX(capture->exact_pause_ns, max_pause_ns) / NS_PER_MS;
    return PAUSE_STEP_MS * ceil(ms / PAUSE_STEP_MS);
}

static char *explain_staleness(const Capture *capture, uint64_t max_pause_ns)
{
    if (!capture->exact_pause_ns)
        return g_strdup("it rewrites more memory than replay can copy");
    g_autofree char *size = g_format_size_full(capture->exact_bytes, G_FORMAT_SIZE_IEC_UNITS);
    return g_strdup_printf("it rewrites its %s of memory, and one pause is too short to copy that\n"
                           "allow a longer one with --max-pause %.0f",
                           size, advised_pause_ms(capture, max_pause_ns));
}

/* Whether the copy ran out of room, and a longer pause would bring more. */
static bool needs_more_room(const Capture *capture, const ReplayResult *result)
{
    return result->end == REPLAY_MEMORY_LIMIT && capture->exact_pause_ns &&
           capture->exact_bytes > capture->snapshot->guest_bytes;
}

void failures_add_replay(Failures *failures, const Attempt *attempt, const ReplayResult *result,
                         const Yield *yield, uint64_t max_pause_ns)
{
    if (yield->verified_ns) {
        failures->verified++;
        failures->failed_in_a_row = 0;
        /* The windows that showed the need for rounds are no loss. */
        if (attempt->choice.way == WAY_ROUND) {
            failures->failed -= failures->counts[REPLAY_SYSTEM_CALL];
            failures->counts[REPLAY_SYSTEM_CALL] = 0;
        }
    } else if (result->end == REPLAY_NO_LAPS || result->end == REPLAY_FEW_CALLS) {
        /* Either was tried since windows had failed, and the reason for that stands. */
    } else if (yield->troubles.stale && snapshot_is_orphaned(attempt->capture.snapshot)) {
        add_failure(failures, FAILURE_ENDED,
                    g_strdup("it ended before replay had fetched its large heap"));
    } else if (yield->troubles.stale) {
        add_failure(failures, FAILURE_STALE, explain_staleness(&attempt->capture, max_pause_ns));
    } else if (needs_more_room(&attempt->capture, result)) {
        add_failure(failures, REPLAY_MEMORY_LIMIT,
                    g_strdup_printf("%s\nallow a larger copy with --max-pause %.0f", result->reason,
                                    advised_pause_ms(&attempt->capture, max_pause_ns)));
    } else if (result->end == REPLAY_SYSTEM_CALL && attempt->choice.short_lived) {
        add_failure(failures, result->end,
                    g_strdup_printf("%s, and its threads end too soon to be counted between calls\n"
                                    "in a server, keep connections open for a second or longer",
                                    result->reason));
    } else if (result->verified && attempt->choice.way != WAY_BY_PAGES) {
        add_failure(failures, REPLAY_UNSUPPORTED, g_strdup("it ran code that no mapping holds"));
    } else {
        add_failure(failures, result->end, g_strdup(result->reason));
    }
}

static const char *chief_reason(const Failures *failures)
{
    size_t chief = 0;
    for (size_t i = 1; i < FAILURE_COUNT; i++)
        if (failures->counts[i] >= failures->counts[chief])
            chief = i;
    /* Rounds would have got past that call. */
    if (chief == REPLAY_SYSTEM_CALL && failures->counts[REPLAY_UNCOUNTED])
        chief = REPLAY_UNCOUNTED;
    return failures->reasons[chief];
}

static char *explain_no_cpi(const Failures *failures, bool final)
{
    if (final && failures->starved && failures->failed < TELLING_FAILURES)
        return g_strdup("no CPI: the target left no CPU idle, and replay takes at most 2% of one\n"
                        "profile it for a minute, or let ipcprof start it");
    if (failures->failed >= (final ? 1 : TELLING_FAILURES))
        return g_strdup_printf("no CPI, since replay verified nothing: %s", chief_reason(failures));
    if (failures->starved)
        return g_strdup("no CPI yet: the target leaves no CPU idle, so replay is slow");
    if (failures->missed >= (final ? TELLING_FAILURES : TELLING_MISSES))
        return g_strdup("no CPI: replay could not catch any thread while it ran its own code, "
                        "as happens if they end or wait again within a millisecond");
    return final ? g_strdup("no CPI: no thread was busy long enough for replay") : NULL;
}

char *failures_note(const Failures *failures, bool final)
{
    if (!failures->verified)
        return explain_no_cpi(failures, final);
    /* One early window stands for only the start of the run. */
    if (failures->starved && failures->verified == 1)
        return g_strdup("replay has only one window, since the target leaves no CPU idle; "
                        "a longer run gives more");
    if (failures->failed >= MAX(failures->verified, TELLING_FAILURES) ||
        (final && failures->failed > failures->verified))
        return g_strdup_printf("most of replay's windows fail: %s", chief_reason(failures));
    if (failures->failed_in_a_row >= TELLING_STREAK)
        return g_strdup_printf("replay's latest windows failed: %s", chief_reason(failures));
    return NULL;
}
