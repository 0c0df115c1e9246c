#include "profiler/ingest/details.h"

/* Newer than the oldest kernel headers that we build with. */
#define SNOOP_PEER (UINT64_C(2) << PERF_MEM_SNOOPX_SHIFT)
#define SPECULATION_SHIFT 24
#define SPECULATION_MASK 3
#define WRONG_PATH 1

#define LEVEL_NUMBER_MASK 0xf
#define MISPREDICTED 1
#define PREDICTED 2
/* Two records that are further apart have lost some between them, as across a context switch. */
#define LONGEST_RUN_BYTES 4096
#define KERNEL_HALF (UINT64_C(1) << 63)

static uint32_t event_of(Details *details, Role role)
{
    uint32_t *event = &details->events[role - ROLE_FIRST_DETAIL];
    if (*event)
        return *event;
    PROFILE_LOCK(details->profile);
    if (details->profile->events->len < PROFILE_MAX_EVENTS) {
        *event = profile_add_event(details->profile, role_name(role), role, details->core_type);
        details->event_count++;
    }
    return *event;
}

static void deliver(Details *details, Record *record, Role role, uint64_t weight)
{
    record->sample.event = event_of(details, role);
    record->sample.period = weight;
    if (record->sample.event)
        details->deliver(details->context, record);
}

/* Older kernels set only a bit for the level, and newer ones may set only its number. */
static Role source_of(uint64_t source)
{
    uint64_t bits = source >> PERF_MEM_LVL_SHIFT;
    uint64_t number = source >> PERF_MEM_LVLNUM_SHIFT & LEVEL_NUMBER_MASK;
    if (source & (PERF_MEM_S(SNOOP, HITM) | SNOOP_PEER))
        return ROLE_CONTENDED_LOADS;
    if (!(bits & (PERF_MEM_LVL_HIT | PERF_MEM_LVL_MISS)) &&
        (number == 0 || number == PERF_MEM_LVLNUM_NA))
        return ROLE_OTHER;
    if (bits & PERF_MEM_LVL_MISS)
        return ROLE_OTHER_LOADS;
    if (number == PERF_MEM_LVLNUM_RAM ||
        bits & (PERF_MEM_LVL_LOC_RAM | PERF_MEM_LVL_REM_RAM1 | PERF_MEM_LVL_REM_RAM2))
        return ROLE_DRAM_LOADS;
    if (source & PERF_MEM_S(REMOTE, REMOTE))
        return ROLE_OTHER_LOADS;
    if (number == PERF_MEM_LVLNUM_L1 || bits & PERF_MEM_LVL_L1)
        return ROLE_L1_LOADS;
    if (number == PERF_MEM_LVLNUM_L2 || bits & PERF_MEM_LVL_L2)
        return ROLE_L2_LOADS;
    return number == PERF_MEM_LVLNUM_L3 || bits & PERF_MEM_LVL_L3 ? ROLE_L3_LOADS
                                                                  : ROLE_OTHER_LOADS;
}

static void derive_load(Details *details, const Record *record)
{
    const SampleRecord *sample = &record->sample;
    Record load = *record;
    load.sample.derived = true;
    Role source = source_of(sample->data_source);
    if (source != ROLE_OTHER)
        deliver(details, &load, source, sample->period);
    if (sample->latency == 0)
        return;
    deliver(details, &load, ROLE_TIMED_LOADS, sample->period);
    deliver(details, &load, ROLE_LOAD_LATENCY, sample->period * sample->latency);
}

static void count_at(Details *details, const Record *record, uint64_t address, Role role)
{
    Record at = *record;
    at.sample = (SampleRecord){.ip = address,
                               .kernel = address >= KERNEL_HALF,
                               .exact = true,
                               .stack_dropped = true,
                               .derived = true};
    deliver(details, &at, role, 1);
}

/* The newest branch comes first. From the target of each, code ran straight on to the next. */
static void derive_branches(Details *details, const Record *record)
{
    uint64_t next = 0;
    for (uint64_t i = 0; i < record->sample.branch_count; i++) {
        Branch branch = record_branch(&record->sample, i);
        if ((branch.flags >> SPECULATION_SHIFT & SPECULATION_MASK) == WRONG_PATH)
            continue;
        if (branch.to && next >= branch.to && next - branch.to < LONGEST_RUN_BYTES) {
            count_at(details, record, branch.to, ROLE_RUN_STARTS);
            count_at(details, record, next, ROLE_RUN_ENDS);
        }
        next = branch.from;
        if (!branch.from)
            continue;
        count_at(details, record, branch.from, ROLE_TAKEN_BRANCHES);
        /* Some CPUs do not say. Only a profile with this event has a share of mispredictions. */
        if (branch.flags & PREDICTED)
            event_of(details, ROLE_MISPREDICTED_BRANCHES);
        if (branch.flags & MISPREDICTED)
            count_at(details, record, branch.from, ROLE_MISPREDICTED_BRANCHES);
    }
}

void details_derive(Details *details, const struct perf_event_attr *attr, const Record *record)
{
    if (record->sample.data_source & PERF_MEM_S(OP, LOAD))
        derive_load(details, record);
    /* Records of only some kinds of branch, or of the call stack, do not tell what ran. */
    if (attr->branch_sample_type & PERF_SAMPLE_BRANCH_ANY &&
        !(attr->branch_sample_type & PERF_SAMPLE_BRANCH_CALL_STACK))
        derive_branches(details, record);
}

void details_set_scale(const Details *details, double scale)
{
    for (size_t i = 0; i < DETAIL_COUNT; i++)
        if (details->events[i])
            profile_event_at(details->profile, details->events[i])->scale = scale;
}
