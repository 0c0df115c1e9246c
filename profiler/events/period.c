#include "profiler/events/period.h"

#include <glib.h>
#include <stdbool.h>

#define SHORTEST_PERIOD 101.0
#define INSTRUCTION_SAMPLES_PER_CYCLE_SAMPLE 2.0
/*
 * A thread keeps the period that it was born with, whatever it runs later. This bound and the next
 * limit what that can cost.
 */
#define FINEST_SHARE_OF_CYCLE_PERIOD (1.0 / 8)
#define SHORTEST_INSTRUCTION_PERIOD 100000.0
#define CYCLE_PERIODS_PER_LOOK 50
#define SLOW_LOOKS_BEFORE_CHANGE 3
#define SMALLEST_CHANGE 1.5
/* A miss or a flush stands for many lost cycles, and is sampled that much more often. */
#define CYCLES_PER_MISS 128
#define CYCLES_PER_FLUSH 16
#define MOST_CROWDING 3

static bool is_prime(uint64_t number)
{
    for (uint64_t divisor = 2; divisor * divisor <= number; divisor++)
        if (number % divisor == 0)
            return false;
    return true;
}

uint64_t period_near(double events)
{
    uint64_t period = (uint64_t)MAX(events, SHORTEST_PERIOD);
    while (!is_prime(period))
        period++;
    return period;
}

static double period_at(uint64_t cycle_period, double ipc)
{
    /* Not a simple fraction of the cycles' period, lest the two samples keep arriving together. */
    const double detuning = 0.93;
    double share =
        CLAMP(ipc / INSTRUCTION_SAMPLES_PER_CYCLE_SAMPLE, FINEST_SHARE_OF_CYCLE_PERIOD, 1);
    return MAX(cycle_period * share * detuning, SHORTEST_INSTRUCTION_PERIOD);
}

uint64_t period_of_instructions(uint64_t cycle_period)
{
    return period_near(period_at(cycle_period, 1));
}

static double events_per_cycle(Role role, double width)
{
    if (role == ROLE_CACHE_MISSES || role == ROLE_BRANCH_MISSES)
        return 1.0 / CYCLES_PER_MISS;
    if (role == ROLE_FLUSHES)
        return 1.0 / CYCLES_PER_FLUSH;
    return role >= ROLE_SLOTS && role <= ROLE_SIBLING_SLOTS ? width : 1;
}

uint64_t period_of_role(Role role, uint64_t cycle_period, double width, double crowding)
{
    double detuning = 1 + 0.007 * role;
    /* An event that runs only part of the time can afford more samples while it does. */
    return period_near(cycle_period * events_per_cycle(role, width) * detuning /
                       CLAMP(crowding, 1, MOST_CROWDING));
}

uint64_t period_steer(Steering *steering, uint64_t cycle_period, uint64_t cycles,
                      uint64_t instructions)
{
    steering->cycles += cycles;
    steering->instructions += instructions;
    if (steering->cycles < CYCLE_PERIODS_PER_LOOK * cycle_period)
        return 0;
    double wanted = period_at(cycle_period, (double)steering->instructions / steering->cycles);
    steering->cycles = steering->instructions = 0;

    /* Fast code is relieved at once, while slow code has to last, so short phases change nothing.
     */
    steering->slow_looks =
        wanted * SMALLEST_CHANGE < steering->period ? steering->slow_looks + 1 : 0;
    if (wanted < steering->period * SMALLEST_CHANGE &&
        steering->slow_looks < SLOW_LOOKS_BEFORE_CHANGE)
        return 0;
    steering->slow_looks = 0;
    steering->period = period_near(wanted);
    return steering->period;
}
