#include "profiler/ingest/waits.h"

/* A thread takes about so many just to end. */
#define MOST_ENDING_SAMPLES 2

/* Of the look's time, only the part since the profile's origin counts. */
static void add_time(Profile *profile, const Look *look, WallTime time)
{
    if (look->times.to_ns <= profile->origin_ns)
        return;
    uint64_t from_ns = MAX(look->times.from_ns, profile->origin_ns);
    if (from_ns > look->times.from_ns)
        time.ns = (uint64_t)((double)time.ns * (double)(look->times.to_ns - from_ns) /
                             (double)(look->times.to_ns - look->times.from_ns));
    profile_add_wall_time(profile, from_ns - profile->origin_ns,
                          look->times.to_ns - profile->origin_ns, &time);
}

static uint32_t holder_stack(Profile *profile, const Look *look, const Whereabouts *holder)
{
    if (!look->held_since_ns)
        return STACK_ROOT;
    return holder && holder->seen_ns >= look->held_since_ns
               ? profile_stack(profile, holder->seen_callers, holder->seen_site)
               : STACK_CUT;
}

void waits_add_look(Profile *profile, const Look *look, uint32_t thread, Whereabouts *where,
                    const Whereabouts *holder)
{
    where->last_look = look->times;
    where->samples = 0;
    add_time(profile, look, (WallTime){thread, .kind = WALL_RUNNING, .ns = look->times.running_ns});
    add_time(profile, look, (WallTime){thread, .kind = WALL_READY, .ns = look->times.ready_ns});
    if (look->times.unseen_ns && profile->info.watched)
        add_time(profile, look,
                 (WallTime){thread, .kind = WALL_UNSEEN, .ns = look->times.unseen_ns});
    bool stays = look->found == FOUND_STILL_WAITING;
    if (!stays)
        add_time(profile, look,
                 (WallTime){thread, .kind = WALL_WAITING, .ns = look->times.waiting_ns});
    if (look->found != FOUND_RUNNABLE)
        add_time(profile, look,
                 (WallTime){
                     thread, where->wait, holder_stack(profile, look, holder),
                     stays ? WALL_WAITING_AT : WALL_GLIMPSE, where->reason,
                     stays ? look->times.waiting_ns : look->times.to_ns - look->times.from_ns, 1});
}

/* It is taken to have gone on as before, unless it had been asleep and samples show that it woke.
 */
bool waits_guess_end(const Whereabouts *where, uint64_t end_ns, Look *look)
{
    const LookTimes *last = &where->last_look;
    double all_ns = (double)(last->running_ns + last->ready_ns + last->waiting_ns);
    bool was_asleep = (double)last->waiting_ns == all_ns;
    if (!last->to_ns || end_ns <= last->to_ns)
        return false;
    if (all_ns <= 0 || (was_asleep && where->samples > MOST_ENDING_SAMPLES)) {
        look->times = (LookTimes){last->to_ns, end_ns, .unseen_ns = end_ns - last->to_ns};
        return true;
    }
    double factor = (double)(end_ns - last->to_ns) / all_ns;
    look->times = (LookTimes){last->to_ns,
                              end_ns,
                              (uint64_t)(factor * (double)last->running_ns),
                              (uint64_t)(factor * (double)last->ready_ns),
                              (uint64_t)(factor * (double)last->waiting_ns),
                              0};
    look->found = was_asleep ? FOUND_STILL_WAITING : FOUND_RUNNABLE;
    return true;
}

void waits_note_sample(Whereabouts *where, const Record *record, const Count *count, bool has_stack)
{
    where->samples++;
    if (!has_stack && record->sample.kernel)
        return;
    where->seen_ns = record->time;
    where->seen_callers = has_stack ? count->stack : STACK_CUT;
    where->seen_site = count->site;
}

void waits_add_off_cpu(Profile *profile, const Record *record, const Count *count)
{
    uint64_t end_ns = record->time - profile->origin_ns;
    WallTime time = {count->thread, profile_stack(profile, count->stack, count->site),
                     .kind = WALL_WAITING_AT, .ns = count->weight, .looks = 1};
    profile_add_wall_time(profile, record->sample.summed ? 0 : end_ns - MIN(end_ns, time.ns),
                          end_ns, &time);
}
