/* Turns looks at threads, and perf's samples of time off the CPU, into a profile's wall times. */
#pragma once

#include "profiler/ingest/look.h"
#include "profiler/ingest/record.h"
#include "profiler/ingest/tasks.h"

/* The profile's lock must be held. `holder` is NULL unless the look names one. */
void waits_add_look(Profile *profile, const Look *look, uint32_t thread, Whereabouts *where,
                    const Whereabouts *holder);

/* No look sees a thread end. This sets the times and `found` of one that might have, if it can. */
bool waits_guess_end(const Whereabouts *where, uint64_t end_ns, Look *look);

/* In these two, `count` is what the record has been turned into. */
void waits_note_sample(Whereabouts *where, const Record *record, const Count *count,
                       bool has_stack);
void waits_add_off_cpu(Profile *profile, const Record *record, const Count *count);
