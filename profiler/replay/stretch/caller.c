#include "profiler/replay/stretch/caller.h"

#include "base/time.h"
#include "profiler/replay/stretch/survey.h"

#include <math.h>
#include <unistd.h>

/* Noting a call costs the thread 0.5 to 2 us more than counting it, on a Zen 3 VM. */
#define MOST_NOTES_PER_SECOND 3e3
#define LEAST_RATE_SECONDS 5e-3
/* Enough to see which calls are the usual ones. */
#define FIRST_NOTES 48U
#define FIRST_NOTES_PATIENCE_NS (100 * NS_PER_MS)
/* How much slower than usual a gap must be to be left out. Breakpoints slow one by up to 6. */
#define LONG_GAP_TIMES 3.0
#define LONG_SURVEYED_GAP_TIMES 12.0
/* The kernel brings a running thread's CPU time up to date only now and then. */
#define LEAST_SURVEYED_GAP_NS NS_PER_MS
/* With more CPU time for each call, stretches would outlast their pauses. Windows suit it. */
#define MOST_NS_PER_CALL 2e6
#define FEW_READS_PROOF_NS (20 * NS_PER_MS)
/* Of the thread's time, for a breakpoint that counts all through its rounds. */
#define METER_SHARE 0.07
#define RATE_MEMORY_NS 2e9

/*
 * The next call after a random moment is too often one that follows a long wait. So a stretch
 * starts at a call that is picked by number from those of about this long.
 */
#define CHOICE_SECONDS 2e-3
#define LEAST_CHOICE 3.0
#define LONGEST_CHOICE_SECONDS 40e-3
#define MOST_BREAKPOINT_CHOICE 32.0

/* A little below what the schedule allows, which would otherwise set the moment of each stretch. */
#define PAUSE_SHARE 0.007
#define SPARE_SPENT_IN_NS 1.5e9
#define FIRST_PAUSE_NS 0.5e6
/* The backlog of a pause must be gone before the next, or that would see an untypical stretch. */
#define RUNNING_PER_PAUSED 12
/* Of the usual time between stretches. Where calls have grown rare, the work has changed. */
#define MOST_OVERDUE 6.0

/* Threads whose CPU times for a call differ by more are not doing the same work. */
#define MOST_LENDER_RATIO 1.4

/* A thread with little to do ends its round by the clock, once that has a few samples. */
#define QUIET_ROUND_NS NS_PER_SECOND
#define LEAST_USER_NS (4 * NS_PER_MS)
#define LONGEST_ROUND_NS (10 * NS_PER_SECOND)
/* Of user time in which it has not been possible to count the thread. */
#define PATIENCE_NS (100 * NS_PER_MS)
/* Further bursts or stretches may yet outweigh those that failed. */
#define DOUBT_NS (1500 * NS_PER_MS)
/* One with unfamiliar code counts as a third. */
#define MOST_FAILURES_IN_A_ROW 6.0

/* Sums that fade with time. */
typedef struct {
    double calls, cpu_ns, ns;
} Activity;

struct Caller {
    const CallTracing *tracing;
    pid_t tid;
    Strata *strata;
    Survey *survey; /* NULL with tracepoints. With one, `calls` below are its ticks */
    Gaps gaps;
    Activity activity;
    uint64_t first_ns, updated_ns;
    uint64_t all_cpu_ns; /* in all of its rounds */

    double pause_ns;   /* the recent mean */
    double elapsed_ns; /* since the last stretch, by the count of calls at their usual rate */
    double due;        /* a random factor for the time to the next */
    uint64_t stretch_ns, resting_until_ns;
    /* The latest stretch, until the gap that holds it has ended. Its `released_ns` is 0 if none. */
    CountedStretch pending;
    Wanted pending_wanted;

    /* Of the round. */
    CallLog *log;
    uint64_t period, begun_ns;
    Call latest; /* its `time_ns` is 0 until there is one */
    uint64_t notes, calls, cpu_ns;
    double failures_in_a_row;
    bool failed;   /* a stretch has, which `round.result` tells of */
    bool doubtful; /* and not only for its new code */
    Round round;   /* its `result` is NULL between rounds */
};

void round_clear(Round *round)
{
    g_clear_pointer(&round->left_out, g_array_unref);
    g_clear_pointer(&round->result, replay_result_free);
}

Caller *caller_new(const CallTracing *tracing, pid_t pid, pid_t tid)
{
    Caller *caller = g_new0(Caller, 1);
    caller->tracing = tracing;
    caller->tid = tid;
    caller->strata = strata_new();
    caller->survey = call_tracing_has_tracepoints(tracing) ? NULL : survey_new(pid, tid);
    caller->pause_ns = FIRST_PAUSE_NS;
    caller->first_ns = caller->stretch_ns = time_now_ns();
    caller->due = g_random_double();
    return caller;
}

void caller_free(Caller *caller)
{
    round_clear(&caller->round);
    counted_stretch_clear(&caller->pending);
    call_log_free(caller->log);
    survey_free(caller->survey);
    strata_free(caller->strata);
    g_free(caller);
}

static double calls_per_second(const Caller *caller)
{
    return caller->activity.calls / fmax(caller->activity.ns, 1) * NS_PER_SECOND;
}

/* A prime, and not always the same, so as not to fall into step with a cycle of calls. */
static uint64_t choose_period(double calls_per_second)
{
    static const uint64_t primes[] = {17, 19, 23, 29, 31, 37};
    double least = calls_per_second / MOST_NOTES_PER_SECOND;
    uint64_t prime = primes[g_random_int_range(0, G_N_ELEMENTS(primes))];
    if (least <= 1)
        return 1;
    return least <= (double)prime ? prime : g_spaced_primes_closest((guint)least);
}

bool caller_begin_round(Caller *caller)
{
    caller->begun_ns = caller->updated_ns = time_now_ns();
    caller->latest = (Call){0};
    caller->period = choose_period(calls_per_second(caller));
    if (caller->survey)
        survey_begin(caller->survey);
    if (caller->survey
            ? !survey_read(caller->survey, &caller->latest)
            : !(caller->log = call_log_open(caller->tracing, caller->tid, caller->period)))
        return false;
    caller->notes = caller->calls = caller->cpu_ns = 0;
    caller->failures_in_a_row = 0;
    caller->failed = caller->doubtful = false;
    caller->round = (Round){.start_ns = caller->begun_ns,
                            .left_out = g_array_new(FALSE, FALSE, sizeof(Gap)),
                            .result = replay_result_new(REPLAY_FEW_CALLS)};
    strata_begin_round(caller->strata);
    return true;
}

bool caller_is_in_round(const Caller *caller)
{
    return caller->round.result;
}

static void accept_stretch(Caller *caller, const Wanted *wanted, const CountedStretch *stretch)
{
    strata_add_stretch(caller->strata, wanted, stretch);
    bool ran = stretch->outcome == PAUSE_DONE, counts = ran && stretch->end == REPLAY_COMPLETE;
    if (stretch->skipped || (ran && wanted->start.warm_up))
        return;
    caller->round.stretches += counts;
    caller->failures_in_a_row =
        counts ? 0 : caller->failures_in_a_row + (stretch->unfamiliar ? 1.0 / 3 : 1);
    caller->failed |= ran && !counts;
    caller->doubtful |= ran && !counts && !stretch->unfamiliar;
    if (ran && !counts)
        caller->round.result->end = stretch->end;
}

static void drop_pending(Caller *caller)
{
    counted_stretch_clear(&caller->pending);
    caller->pending = (CountedStretch){0};
}

/* A gap is left out with all that it holds: its time, its calls, and a stretch that fell there. */
static void add_gap(Caller *caller, Gap gap)
{
    bool is_long =
        gaps_add(&caller->gaps, gap, caller->survey ? LONG_SURVEYED_GAP_TIMES : LONG_GAP_TIMES);
    if (caller->pending.released_ns && gap.to_ns >= caller->pending.released_ns) {
        if (!is_long)
            accept_stretch(caller, &caller->pending_wanted, &caller->pending);
        drop_pending(caller);
    }
    caller->activity.calls += (double)gap.calls;
    caller->activity.cpu_ns += (double)gap.cpu_ns;
    caller->all_cpu_ns += gap.cpu_ns;
    if (is_long) {
        g_array_append_val(caller->round.left_out, gap);
        return;
    }
    caller->calls += gap.calls;
    caller->cpu_ns += gap.cpu_ns;
}

static void add_note(Caller *caller, const Call *call)
{
    const Call *before = &caller->latest;
    if (before->time_ns)
        add_gap(caller, (Gap){before->time_ns, call->time_ns, call->calls - before->calls,
                              call->cpu_ns - MIN(before->cpu_ns, call->cpu_ns)});
    else
        caller->round.start_ns = call->time_ns;
    caller->latest = *call;
    caller->notes++;
}

static void take_logged_calls(Caller *caller, double seconds)
{
    uint64_t calls = caller->latest.calls;
    for (Call call; call_log_take(caller->log, &call);) {
        strata_add_calls(caller->strata, call.kind, (double)caller->period, 1);
        add_note(caller, &call);
    }
    double rate = (double)(caller->latest.calls - calls) / fmax(seconds, LEAST_RATE_SECONDS);
    if (rate > 2 * MOST_NOTES_PER_SECOND * (double)caller->period)
        call_log_set_period(caller->log, caller->period = choose_period(rate));
}

static bool has_short_stretches(const Caller *caller)
{
    return caller->calls > 0 && (double)caller->cpu_ns <= MOST_NS_PER_CALL * (double)caller->calls;
}

static void take_surveyed_calls(Caller *caller)
{
    Call now;
    if (survey_read(caller->survey, &now) &&
        now.cpu_ns >= caller->latest.cpu_ns + LEAST_SURVEYED_GAP_NS)
        add_note(caller, &now);
    if (caller->cpu_ns > FEW_READS_PROOF_NS && !has_short_stretches(caller))
        survey_give_up_reads(caller->survey);
    survey_advance(caller->survey);
    survey_apply(caller->survey, caller->strata);
}

uint64_t caller_update(Caller *caller)
{
    uint64_t cpu_before_ns = caller->all_cpu_ns;
    uint64_t now_ns = time_now_ns();
    double ns = fmax((double)(now_ns - caller->updated_ns), 1), kept = exp(-ns / RATE_MEMORY_NS);
    Activity *activity = &caller->activity;
    *activity =
        (Activity){kept * activity->calls, kept * activity->cpu_ns, kept * activity->ns + ns};
    caller->updated_ns = now_ns;
    double calls_before = activity->calls;
    if (caller->survey)
        take_surveyed_calls(caller);
    else
        take_logged_calls(caller, ns / NS_PER_SECOND);
    caller->elapsed_ns +=
        (activity->calls - calls_before) / fmax(activity->calls, 1) * activity->ns;
    return caller->all_cpu_ns - cpu_before_ns;
}

static bool has_seen_enough(const Caller *caller)
{
    return caller->notes >= FIRST_NOTES ||
           caller->updated_ns > caller->begun_ns + FIRST_NOTES_PATIENCE_NS;
}

bool caller_lacks_stretches(const Caller *caller)
{
    return has_seen_enough(caller) && !strata_are_known(caller->strata);
}

void caller_borrow(Caller *caller, const Caller *lender)
{
    const Activity *ours = &caller->activity, *theirs = &lender->activity;
    double ratio = ours->cpu_ns * theirs->calls / (theirs->cpu_ns * ours->calls);
    if (fabs(log(ratio)) <= log(MOST_LENDER_RATIO))
        strata_borrow(caller->strata, lender->strata);
}

/*
 * Time is told by the thread's calls. By the clock, a phase of slow requests would get more than
 * its share of the stretches.
 */
static bool is_due(const Caller *caller, double spare_pause_ns)
{
    double busy = caller->activity.cpu_ns / fmax(caller->activity.ns, 1);
    double usual_ns = caller->pause_ns / (spare_pause_ns / SPARE_SPENT_IN_NS + PAUSE_SHARE * busy);
    return caller->elapsed_ns >= caller->due * usual_ns ||
           (double)(caller->updated_ns - caller->stretch_ns) > MOST_OVERDUE * usual_ns;
}

static uint64_t choose_nth(const Caller *caller, const Wanted *wanted)
{
    double rate = wanted->share * calls_per_second(caller);
    if (caller->survey)
        rate *= survey_apply(caller->survey, caller->strata);
    double choice = fmax(rate * CHOICE_SECONDS, fmin(rate * LONGEST_CHOICE_SECONDS, LEAST_CHOICE));
    if (caller->survey)
        choice = fmin(choice, MOST_BREAKPOINT_CHOICE);
    return 1 + (uint64_t)(g_random_double() * floor(choice));
}

static bool choose_stretch(const Caller *caller, double spare_pause_ns, Wanted *wanted)
{
    bool has_calls =
        caller->survey ? survey_state(caller->survey) != SURVEY_UNDER_WAY : has_seen_enough(caller);
    if (!has_calls || !has_short_stretches(caller) ||
        (strata_are_known(caller->strata) && !is_due(caller, spare_pause_ns)) ||
        !strata_want(caller->strata, wanted))
        return false;
    wanted->start.nth = choose_nth(caller, wanted);
    return true;
}

bool caller_want(Caller *caller, double spare_pause_ns, Wanted *wanted)
{
    if (spare_pause_ns <= 0 || caller->pending.released_ns ||
        caller->updated_ns < caller->resting_until_ns ||
        caller->latest.time_ns < caller->stretch_ns)
        return false;
    if (caller->survey && survey_wants_step(caller->survey))
        *wanted = (Wanted){.start = survey_next_step(caller->survey)};
    else if (!choose_stretch(caller, spare_pause_ns, wanted))
        return false;
    if (caller->survey)
        survey_end_burst(caller->survey);
    return true;
}

void caller_add_stretch(Caller *caller, const Wanted *wanted, CountedStretch *stretch)
{
    caller->stretch_ns = time_now_ns();
    caller->resting_until_ns = caller->stretch_ns + RUNNING_PER_PAUSED * stretch->cost.paused_ns;
    caller->round.result->sandbox_cpu_ns += stretch->sandbox_cpu_ns;
    if (caller->survey && !stretch->skipped)
        survey_add_step(caller->survey, wanted->start.call, stretch);
    if (wanted->start.call == CALL_ANYWHERE) {
        caller->failures_in_a_row += 1.0 / 2;
    } else if (stretch->outcome != PAUSE_DONE || wanted->start.warm_up) {
        accept_stretch(caller, wanted, stretch);
    } else {
        caller->pause_ns += ((double)stretch->cost.paused_ns - caller->pause_ns) / 8;
        caller->elapsed_ns = 0;
        caller->due = g_random_double_range(0.25, 1.75);
        caller->pending_wanted = *wanted;
        caller->pending = *stretch;
        *stretch = (CountedStretch){0};
    }
}

static bool is_known(const Caller *caller)
{
    return has_short_stretches(caller) && strata_are_known(caller->strata) &&
           (!caller->survey || (survey_state(caller->survey) == SURVEY_DONE &&
                                !survey_disturbs(caller->survey, caller->strata)));
}

/* NULL if the survey is not what keeps the thread from being counted. */
static const char *survey_obstacle(const Caller *caller)
{
    if (!caller->survey)
        return NULL;
    if (survey_state(caller->survey) == SURVEY_NO_BREAKPOINTS)
        return "the kernel gives it no hardware breakpoint";
    return survey_disturbs(caller->survey, caller->strata)
               ? "it makes others while breakpoints slow it down"
               : NULL;
}

bool caller_round_is_over(const Caller *caller, uint64_t user_ns, uint64_t length_ns)
{
    uint64_t age_ns = caller->updated_ns - caller->begun_ns;
    uint64_t quiet_ns = MAX(QUIET_ROUND_NS, (caller->begun_ns - caller->first_ns) / 2);
    if (age_ns > LONGEST_ROUND_NS || caller->failures_in_a_row >= MOST_FAILURES_IN_A_ROW)
        return true;
    if (caller->survey && survey_wants_new_meter(caller->survey))
        return true;
    if (caller->survey && survey_wants_step(caller->survey))
        return false;
    if (!is_known(caller))
        return user_ns > PATIENCE_NS &&
               (!has_short_stretches(caller) ||
                (age_ns > DOUBT_NS && (caller->doubtful || survey_obstacle(caller))));
    if (strata_are_fresh(caller->strata))
        return user_ns >= length_ns || (user_ns >= LEAST_USER_NS && age_ns > quiet_ns);
    return user_ns >= LEAST_USER_NS && age_ns > 2 * quiet_ns;
}

Round caller_end_round(Caller *caller)
{
    drop_pending(caller);
    g_clear_pointer(&caller->log, call_log_free);
    double calls = (double)caller->calls;
    if (caller->survey) {
        double dearness = (double)survey_end(caller->survey) / fmax((double)caller->cpu_ns, 1);
        caller->round.rest_per_round = fmax(dearness / METER_SHARE - 1, 0);
        calls *= survey_apply(caller->survey, caller->strata);
    }
    Round round = caller->round;
    caller->round = (Round){0};
    ReplayResult *result = round.result;
    result->verified = is_known(caller);
    round.end_ns = result->verified ? caller->latest.time_ns : caller->updated_ns;
    if (result->verified) {
        result->end = REPLAY_COMPLETE;
        round.stretches = MAX(round.stretches, 1);
        strata_list_blocks(caller->strata, calls, result->blocks);
    } else if (survey_obstacle(caller)) {
        result->end = REPLAY_UNCOUNTED;
        result->reason = g_strdup_printf(
            "its system calls cannot be counted without tracepoints: %s\n%s",
            survey_obstacle(caller),
            geteuid() == 0 ? "mount tracefs at /sys/kernel/tracing" : "run as root");
    } else if ((caller->survey && survey_wants_new_meter(caller->survey)) ||
               (!caller->doubtful && caller->failures_in_a_row < MOST_FAILURES_IN_A_ROW &&
                has_short_stretches(caller))) {
        result->end = REPLAY_CANCELLED;
    } else if (result->end == REPLAY_CPU_LIMIT) {
        result->reason =
            g_strdup("one pause is too short to follow it from one system call to the next\n"
                     "allow a longer one with --max-pause");
    } else if (!caller->failed && has_short_stretches(caller)) {
        result->reason = g_strdup("it could not be paused as one of its system calls returned");
    }
    replay_result_finish(result);
    return round;
}
