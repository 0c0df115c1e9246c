#include "profiler/replay/stretch/survey.h"

#include "base/descriptor.h"
#include "base/time.h"
#include "profiler/host/process/thread_entry.h"

#include <math.h>
#include <sys/syscall.h>
#include <unistd.h>

#define BREAKPOINTS 4U
#define MOST_SITES 32U
#define MOST_CONTEXTS 12U
/* A burst's count may be off by a request at either end, which this many ticks outweigh. */
#define BURST_TICKS 96U
#define LOOK_US 500
#define LOOKS 6
#define LONGEST_BURST_NS (150 * NS_PER_MS)
/* On VMs: 3.6 us on Zen 3, 5.4 on Ice Lake and 16 on Zen 5. It only spaces bursts and rounds. */
#define HIT_NS 6000U
/* Bursts take 1% of the thread's time, and more until each site has had one. */
#define REST_PER_BURST 100U
#define FIRST_REST_PER_BURST 4U
/* A site's earlier bursts fade by this much with each new one. */
#define MEMORY 0.85
/* Of the instructions: by how much the counts under one breakpoint and under several may differ. */
#define MOST_DISTURBANCE 0.12
/* Calls for each read or write. Below 1, as sendfile counts as both, and rare sites are missed. */
#define LEAST_CALLS_PER_READ 0.8
#define MOST_CALLS_PER_READ 16.0
/* Calls for each tick. Counting a more frequent one throughout would itself slow the server. */
#define MOST_BATCH_RATE 0.3
/* A first stretch often ends early, on memory that it reads too late. */
#define MOST_STEPS 5U
/* Steps that lead from a call back to itself, as within a batch, before it is taken to be all. */
#define MOST_LOOPS 32U

typedef struct {
    double hits, ticks;
    unsigned bursts;
} Rate;

typedef struct {
    CallKind kind;
    double hits;
} Context;

/*
 * A hit takes as long as a small request, and a server that is slowed down handles more requests at
 * once. So each site is counted both alone and among others, and the two must agree.
 */
typedef struct {
    uint64_t address;
    Rate alone, together;
    Rate steady;                     /* all through the last round in which it was the batch site */
    Context contexts[MOST_CONTEXTS]; /* the last takes all that find no room, and has no context */
    bool sends;
    /* A copy that has read memory late can end at a call that the thread never makes. */
    bool real, missed;
    unsigned steps; /* MOST_STEPS once one has reached another call */
    unsigned loops;
} CallSite;

typedef struct {
    unsigned first, count; /* of the sites, going round; `count` is 0 between bursts */
    bool alone;
    CallLog *logs[BREAKPOINTS];
    Call start;
} Burst;

struct Survey {
    pid_t pid, tid;
    CallSite sites[MOST_SITES];
    unsigned site_count;
    bool few_reads;
    const CallSite *meter_site; /* NULL while the meter is the reads and writes */
    int meter;
    /* Our own wake-ups in a burst change the size of batches, so this one is counted throughout. */
    CallSite *batch_site;
    int batch_counter;
    Burst burst;
    uint64_t next_burst_ns;
    bool refused;
};

Survey *survey_new(pid_t pid, pid_t tid)
{
    Survey *survey = g_new0(Survey, 1);
    survey->pid = pid;
    survey->tid = tid;
    survey->meter = survey->batch_counter = -1;
    return survey;
}

void survey_free(Survey *survey)
{
    if (survey)
        survey_end(survey);
    g_free(survey);
}

static uint64_t read_counter(int counter)
{
    uint64_t hits;
    return read(counter, &hits, sizeof hits) == sizeof hits ? hits : 0;
}

static double per_tick(const Rate *rate)
{
    return rate->hits / fmax(rate->ticks, 1);
}

static double site_per_tick(const CallSite *site)
{
    if (site->steady.ticks > 0)
        return per_tick(&site->steady);
    return (site->alone.hits + site->together.hits) /
           fmax(site->alone.ticks + site->together.ticks, 1);
}

static double calls_per_tick(const Survey *survey)
{
    double calls = 0;
    for (unsigned i = 0; i < survey->site_count; i++)
        calls += site_per_tick(&survey->sites[i]);
    return calls;
}

static bool is_measured(const Survey *survey)
{
    for (unsigned i = 0; i < survey->site_count; i++)
        if (!survey->sites[i].alone.bursts && !survey->sites[i].together.bursts)
            return false;
    return survey->site_count > 0;
}

void survey_give_up_reads(Survey *survey)
{
    survey->few_reads = true;
}

/* Replies go with requests, whereas waits and reads also depend on the pace. NULL if none is real.
 */
static const CallSite *choose_meter_site(const Survey *survey)
{
    const CallSite *best = NULL;
    for (const CallSite *site = survey->sites; site < survey->sites + survey->site_count; site++)
        if (site->real && (!best || site->sends > best->sends))
            best = site;
    return best;
}

static const CallSite *find_unexplored(const Survey *survey)
{
    for (const CallSite *site = survey->sites; site < survey->sites + survey->site_count; site++)
        if (site->steps < MOST_STEPS && (site->real || !site->missed))
            return site;
    return NULL;
}

static bool is_explored(const Survey *survey)
{
    return !find_unexplored(survey) && choose_meter_site(survey);
}

static bool has_poor_meter(const Survey *survey)
{
    return !survey->meter_site &&
           (survey->few_reads || calls_per_tick(survey) > MOST_CALLS_PER_READ);
}

bool survey_wants_new_meter(const Survey *survey)
{
    return has_poor_meter(survey) && is_explored(survey);
}

/* The most frequent of those that come once for several ticks, or NULL. */
static CallSite *choose_batch_site(Survey *survey)
{
    CallSite *best = NULL;
    for (CallSite *site = survey->sites; site < survey->sites + survey->site_count; site++)
        if (site->real && site_per_tick(site) > (best ? site_per_tick(best) : 0) &&
            site_per_tick(site) <= MOST_BATCH_RATE)
            best = site;
    return best;
}

void survey_begin(Survey *survey)
{
    if (survey_wants_new_meter(survey)) {
        survey->meter_site = choose_meter_site(survey);
        for (unsigned i = 0; i < survey->site_count; i++)
            survey->sites[i].alone = survey->sites[i].together = (Rate){0};
        survey->next_burst_ns = 0;
    }
    if (!survey->meter_site)
        return;
    survey->meter = call_site_open_counter(survey->tid, survey->meter_site->address);
    survey->refused = survey->meter < 0;
    survey->batch_site = choose_batch_site(survey);
    for (unsigned i = 0; i < survey->site_count; i++)
        if (&survey->sites[i] != survey->batch_site)
            survey->sites[i].steady = (Rate){0};
    if (survey->batch_site)
        survey->batch_counter = call_site_open_counter(survey->tid, survey->batch_site->address);
}

uint64_t survey_end(Survey *survey)
{
    survey_end_burst(survey);
    uint64_t ticks = read_counter(survey->meter), batches = read_counter(survey->batch_counter);
    if (survey->batch_counter >= 0 && ticks >= BURST_TICKS)
        survey->batch_site->steady = (Rate){(double)batches, (double)ticks, 1};
    close_if_open(&survey->meter);
    close_if_open(&survey->batch_counter);
    survey->meter = survey->batch_counter = -1;
    return (ticks + batches) * HIT_NS;
}

static CallSite *find_site(Survey *survey, uint64_t address)
{
    for (unsigned i = 0; i < survey->site_count; i++)
        if (survey->sites[i].address == address)
            return &survey->sites[i];
    return NULL;
}

void survey_add_step(Survey *survey, CallKind from, const CountedStretch *stretch)
{
    CallSite *start = find_site(survey, call_kind_without_context(from));
    CallKind to = stretch->next_call;
    if (start) {
        start->real |= stretch->outcome == PAUSE_DONE;
        start->missed |= stretch->outcome != PAUSE_DONE;
        if (to != start->address || ++start->loops >= MOST_LOOPS)
            start->steps = to == CALL_ANYWHERE ? start->steps + 1 : MOST_STEPS;
    }
    if (to == CALL_ANYWHERE || find_site(survey, to) || survey->site_count == MOST_SITES)
        return;
    survey_end_burst(survey);
    CallSite *site = &survey->sites[survey->site_count++];
    uint64_t number = stretch->next_number;
    *site = (CallSite){.address = to,
                       .sends =
                           number == SYS_sendto || number == SYS_sendmsg || number == SYS_sendmmsg};
    site->contexts[MOST_CONTEXTS - 1].kind = to;
    survey->next_burst_ns = 0;
}

StretchStart survey_next_step(const Survey *survey)
{
    const CallSite *site = find_unexplored(survey);
    /* The first call after a random moment is mostly the first of its batch, so go on from there.
     */
    return (StretchStart){site ? site->address : CALL_ANYWHERE, .warm_up = true,
                          .nth = 1 + (site ? site->loops : 0)};
}

bool survey_wants_step(const Survey *survey)
{
    return !is_explored(survey) || (is_measured(survey) && !survey->few_reads &&
                                    calls_per_tick(survey) < LEAST_CALLS_PER_READ);
}

static uint64_t number_after(const char *text, const char *label)
{
    const char *found = strstr(text, label);
    return found ? g_ascii_strtoull(found + strlen(label), NULL, 10) : 0;
}

bool survey_read(const Survey *survey, Call *now)
{
    g_autofree char *times = thread_entry_read(survey->pid, survey->tid, "schedstat");
    g_autofree char *io =
        survey->meter_site ? NULL : thread_entry_read(survey->pid, survey->tid, "io");
    uint64_t ticks =
        io ? number_after(io, "syscr:") + number_after(io, "syscw:") : read_counter(survey->meter);
    *now = (Call){time_now_ns(), ticks, .cpu_ns = times ? number_after(times, "") : 0};
    return times;
}

static void add_context(CallSite *site, CallKind kind)
{
    Context *context = site->contexts;
    while (context < &site->contexts[MOST_CONTEXTS - 1] && context->kind && context->kind != kind)
        context++;
    *context = (Context){context->kind ?: kind, context->hits + 1};
}

/* Returns how many calls it saw, also outside the burst's time. */
static unsigned add_burst(CallSite *site, const Burst *burst, CallLog *log, const Call *end)
{
    for (unsigned i = 0; i < MOST_CONTEXTS; i++)
        site->contexts[i].hits *= MEMORY;
    unsigned seen = 0, hits = 0;
    for (Call call; log && call_log_take(log, &call); seen++) {
        hits += call.time_ns > burst->start.time_ns && call.time_ns <= end->time_ns;
        add_context(site, call.kind);
    }
    site->real |= seen > 0;
    /* An idle thread tells nothing, but one that is busy without a tick does. */
    uint64_t ticks = end->calls - MIN(end->calls, burst->start.calls);
    bool tells =
        ticks >= BURST_TICKS / 8 || (end->time_ns >= burst->start.time_ns + LONGEST_BURST_NS &&
                                     end->cpu_ns > burst->start.cpu_ns);
    Rate *rate = burst->alone ? &site->alone : &site->together;
    if (log && tells && seen < CALL_SITE_LOG_CALLS)
        *rate = (Rate){MEMORY * rate->hits + hits, MEMORY * rate->ticks + (double)ticks,
                       rate->bursts + 1};
    return seen;
}

static CallSite *site_of_burst(Survey *survey, unsigned index)
{
    return &survey->sites[(survey->burst.first + index) % survey->site_count];
}

void survey_end_burst(Survey *survey)
{
    Burst *burst = &survey->burst;
    if (!burst->count)
        return;
    Call end;
    survey_read(survey, &end);
    uint64_t hits = 0;
    for (unsigned i = 0; i < burst->count; i++) {
        hits += add_burst(site_of_burst(survey, i), burst, burst->logs[i], &end);
        g_clear_pointer(&burst->logs[i], call_log_free);
    }
    burst->count = 0;
    survey->next_burst_ns =
        end.time_ns + hits * HIT_NS * (is_measured(survey) ? REST_PER_BURST : FIRST_REST_PER_BURST);
}

/* For whichever count has had the fewest. */
static Burst plan_burst(const Survey *survey)
{
    Burst plan = {0};
    unsigned left = BREAKPOINTS - (survey->meter >= 0) - (survey->batch_counter >= 0);
    unsigned fewest = UINT_MAX, most = MIN(survey->site_count, left);
    for (unsigned i = 0; i < survey->site_count; i++) {
        const CallSite *site = &survey->sites[i];
        bool alone = site->alone.bursts < site->together.bursts;
        unsigned bursts = site->alone.bursts + site->together.bursts;
        if (bursts < fewest)
            plan = (Burst){i, alone ? 1 : most, .alone = alone};
        fewest = MIN(fewest, bursts);
    }
    return plan;
}

static void begin_burst(Survey *survey)
{
    Burst *burst = &survey->burst;
    *burst = plan_burst(survey);
    survey->refused = survey->meter_site && survey->meter < 0;
    for (unsigned i = 0; i < burst->count; i++) {
        burst->logs[i] = call_log_open_site(survey->tid, site_of_burst(survey, i)->address);
        survey->refused |= !burst->logs[i];
    }
    survey_read(survey, &burst->start);
}

static bool is_burst_over(const Survey *survey)
{
    const Call *start = &survey->burst.start;
    Call now;
    return !survey_read(survey, &now) || now.calls >= start->calls + BURST_TICKS ||
           now.time_ns >= start->time_ns + LONGEST_BURST_NS;
}

void survey_advance(Survey *survey)
{
    if (!survey->burst.count && is_explored(survey) && !has_poor_meter(survey) &&
        time_now_ns() >= survey->next_burst_ns) {
        begin_burst(survey);
        /* A thread that is not done by then will not fill the logs before our next look. */
        for (int look = 0; look < LOOKS && !is_burst_over(survey); look++)
            g_usleep(LOOK_US);
    }
    if (survey->burst.count && is_burst_over(survey))
        survey_end_burst(survey);
}

SurveyState survey_state(const Survey *survey)
{
    if (survey->refused)
        return SURVEY_NO_BREAKPOINTS;
    if (!is_measured(survey) || survey_wants_step(survey) || has_poor_meter(survey))
        return SURVEY_UNDER_WAY;
    return SURVEY_DONE;
}

bool survey_disturbs(const Survey *survey, const Strata *strata)
{
    double difference = 0, instructions = 0;
    for (const CallSite *site = survey->sites; site < survey->sites + survey->site_count; site++) {
        double size = strata_mean_instructions(strata, site->address);
        instructions += size * site_per_tick(site);
        if (site->alone.bursts && site->together.bursts && !site->steady.bursts)
            difference += size * fabs(per_tick(&site->alone) - per_tick(&site->together));
    }
    return difference > MOST_DISTURBANCE * instructions;
}

double survey_apply(const Survey *survey, Strata *strata)
{
    strata_forget_calls(strata);
    for (const CallSite *site = survey->sites; site < survey->sites + survey->site_count; site++) {
        double hits = 0, calls = site_per_tick(site) * BURST_TICKS;
        for (unsigned i = 0; i < MOST_CONTEXTS; i++)
            hits += site->contexts[i].hits;
        for (const Context *each = site->contexts; each < site->contexts + MOST_CONTEXTS; each++)
            if (each->hits > 0)
                strata_add_calls(strata, each->kind, calls * each->hits / hits,
                                 (unsigned)each->hits);
    }
    return calls_per_tick(survey);
}
