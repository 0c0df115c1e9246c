/*
 * Counts a thread's calls without tracepoints. One thing is counted all the time, the meter: the
 * thread's reads and writes, which the kernel counts for free, or else the hits of one breakpoint.
 * Short bursts with more breakpoints tell how many calls of each kind go with a tick of the meter.
 */
#pragma once

#include "profiler/replay/stretch/strata.h"

typedef struct Survey Survey;

Survey *survey_new(pid_t pid, pid_t tid);
void survey_free(Survey *survey);

/*
 * Between these two the thread may have breakpoints. The second returns the CPU time that a
 * breakpoint as the meter has cost it since the first.
 */
void survey_begin(Survey *survey);
uint64_t survey_end(Survey *survey);

/* Learns from any stretch, counted or not, which site follows `from`. */
void survey_add_step(Survey *survey, CallKind from, const CountedStretch *stretch);

/* Whether a site seems to be missing, and where a stretch should start to find it. */
bool survey_wants_step(const Survey *survey);
StretchStart survey_next_step(const Survey *survey);

/* For a thread that reads and writes too seldom. It takes effect with the next round. */
void survey_give_up_reads(Survey *survey);

/* Whether the round should end, so that the next can have another meter. */
bool survey_wants_new_meter(const Survey *survey);

/* Gives the meter as `calls`, and no kind. False if the thread is gone. */
bool survey_read(const Survey *survey, Call *now);

/* Ends or begins a burst if it is time. May take three milliseconds. */
void survey_advance(Survey *survey);

/* Leaves three of the thread's breakpoints free. */
void survey_end_burst(Survey *survey);

typedef enum {
    SURVEY_UNDER_WAY,
    SURVEY_DONE,
    SURVEY_NO_BREAKPOINTS,
} SurveyState;

SurveyState survey_state(const Survey *survey);

/* Whether the thread does other work while its calls are counted. */
bool survey_disturbs(const Survey *survey, const Strata *strata);

/* Replaces the calls of `strata`, and returns how many there are for each tick of the meter. */
double survey_apply(const Survey *survey, Strata *strata);
