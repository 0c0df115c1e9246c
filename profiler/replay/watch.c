#include "profiler/replay/watch.h"

#include <string.h>

#define MAX_SPOILED_REGISTERS 4
#define MAX_SPOILED_STACK_WORDS 16
/* Bytes and flags agree by chance too often to identify a moment. */
#define MIN_TELLING_VALUE 256
#define MAX_SUSPICION 3

static const X86Register sampled_registers[GPR_COUNT] = {
    X86_AX, X86_CX,     X86_DX,     X86_BX,     X86_SP,     X86_BP,     X86_SI,     X86_DI,
    X86_R8, X86_R8 + 1, X86_R8 + 2, X86_R8 + 3, X86_R8 + 4, X86_R8 + 5, X86_R8 + 6, X86_R8 + 7,
};

bool checkpoint_is_usable(const Checkpoint *checkpoint, GuestMemory *memory)
{
    uint64_t needed = UINT64_C(1) << X86_IP;
    for (unsigned i = 0; i < GPR_COUNT; i++)
        needed |= UINT64_C(1) << sampled_registers[i];
    if (checkpoint->kernel || (checkpoint->registers.present & needed) != needed)
        return false;
    uint8_t code[ZYDIS_MAX_INSTRUCTION_LENGTH];
    size_t size = guest_memory_read(memory, checkpoint->registers.value[X86_IP], code, sizeof code);
    return !guest_code_repeats(code, size);
}

/* Returns how many words there are. */
static unsigned read_sampled_state(const Checkpoint *checkpoint, uint64_t *state)
{
    for (unsigned i = 0; i < GPR_COUNT; i++)
        state[i] = checkpoint->registers.value[sampled_registers[i]];
    size_t words = MIN(checkpoint->stack_size, REPLAY_STACK_BYTES) / sizeof *state;
    if (words > 0)
        memcpy(state + GPR_COUNT, checkpoint->stack, words * sizeof *state);
    return GPR_COUNT + words;
}

bool checkpoints_are_equal(const Checkpoint *a, const Checkpoint *b)
{
    if (a->registers.value[X86_IP] != b->registers.value[X86_IP])
        return false;
    uint64_t first[STATE_WORDS], second[STATE_WORDS];
    unsigned words = read_sampled_state(a, first);
    return words == read_sampled_state(b, second) &&
           memcmp(first, second, words * sizeof *first) == 0;
}

Watch *watch_new(Guest *guest, const Checkpoint *checkpoint, unsigned probe_limit)
{
    Watch *watch = g_new0(Watch, 1);
    watch->guest = guest;
    watch->probe_limit = probe_limit;
    watch->probes[0].address = checkpoint->registers.value[X86_IP];
    watch->words = read_sampled_state(checkpoint, watch->probes[0].wanted);
    watch->active[0] = true;
    translator_watch(guest->translator, &watch->probes[0]);
    return watch;
}

static void drop_probe(Watch *watch, unsigned number)
{
    watch->active[number] = false;
    translator_unwatch(watch->guest->translator, &watch->probes[number]);
}

void watch_free(Watch *watch)
{
    for (unsigned i = 0; i < MAX_WATCH_PROBES; i++)
        drop_probe(watch, i);
    guest_mark_free(watch->best.mark);
    g_free(watch);
}

uint64_t watch_address(const Watch *watch)
{
    return watch->probes[0].address;
}

static uint64_t wanted(const Watch *watch, unsigned word)
{
    return watch->probes[0].wanted[word];
}

/* Judging */

static bool is_telling(uint64_t value)
{
    return value >= MIN_TELLING_VALUE && value < -(uint64_t)MIN_TELLING_VALUE;
}

static bool is_close(const Sighting *sighting)
{
    unsigned registers = 0;
    for (unsigned i = 0; i < GPR_COUNT; i++)
        registers += sighting->differs[i];
    return registers <= MAX_SPOILED_REGISTERS &&
           sighting->distance - registers <= MAX_SPOILED_STACK_WORDS;
}

static bool would_pass(const Probe *probe, const Sighting *sighting)
{
    for (unsigned i = 0; i < probe->test_count; i++) {
        if (sighting->differs[probe->tests[i]])
            return false;
    }
    return true;
}

static unsigned probes_that_would_pass(const Watch *watch, const Sighting *sighting)
{
    unsigned count = 0;
    for (unsigned i = 0; i < MAX_WATCH_PROBES; i++)
        count += watch->active[i] && would_pass(&watch->probes[i], sighting);
    return count;
}

/* The largest value that has agreed in this sighting alone, or 0. */
static uint64_t witness(const Watch *watch, const Sighting *sighting)
{
    bool rival = watch->best.mark && sighting != &watch->best;
    uint64_t largest = 0;
    for (unsigned i = 0; watch->sightings > 1 && i < watch->words; i++) {
        bool elsewhere = watch->equal_elsewhere[i] || (rival && !watch->best.differs[i]);
        if (!sighting->differs[i] && !elsewhere && is_telling(wanted(watch, i)))
            largest = MAX(largest, wanted(watch, i));
    }
    return largest;
}

bool watch_is_exact(const Watch *watch)
{
    return watch->best.mark && watch->best.distance == 0;
}

bool watch_is_matched(const Watch *watch)
{
    /* Without a probe that it would pass, a recurrence goes unseen. */
    return watch->best.mark && !watch->recurs && !watch->repeated &&
           (watch_is_exact(watch) || witness(watch, &watch->best)) &&
           probes_that_would_pass(watch, &watch->best) > 0;
}

/* Narrowing */

static gpointer word_key(const Watch *watch, unsigned word)
{
    return GSIZE_TO_POINTER(
        word < GPR_COUNT ? word : wanted(watch, RSP) + (word - GPR_COUNT) * sizeof(uint64_t));
}

static unsigned suspicion(const Watch *watch, unsigned word, Suspects *suspects)
{
    return GPOINTER_TO_UINT(g_hash_table_lookup(suspects, word_key(watch, word)));
}

void watch_report_spoiled(const Watch *watch, Suspects *suspects)
{
    for (unsigned i = 0; i < watch->words; i++) {
        if (watch->best.differs[i])
            g_hash_table_insert(suspects, word_key(watch, i),
                                GUINT_TO_POINTER(suspicion(watch, i, suspects) + 1));
    }
}

static bool is_tested(const Watch *watch, unsigned word)
{
    for (unsigned i = 0; i < MAX_WATCH_PROBES; i++) {
        const Probe *probe = &watch->probes[i];
        if (watch->active[i] && memchr(probe->tests, (int)word, probe->test_count))
            return true;
    }
    return false;
}

/* Lower is better. Each reason outweighs all those after it. */
static unsigned drawback(const Watch *watch, unsigned word, bool keep_best, Suspects *suspects)
{
    unsigned score = keep_best && watch->best.differs[word];
    score = score * 2 + is_tested(watch, word);
    score = score * (MAX_SUSPICION + 1) + MIN(suspicion(watch, word, suspects), MAX_SUSPICION);
    score = score * 2 + watch->equal_elsewhere[word];
    score = score * 2 + (word >= GPR_COUNT);
    return score * 2 + !is_telling(wanted(watch, word));
}

static bool is_redundant(const Watch *watch, unsigned number)
{
    const Probe *probe = &watch->probes[number];
    for (unsigned i = 0; i < MAX_WATCH_PROBES; i++) {
        const Probe *other = &watch->probes[i];
        bool covers = i != number && watch->active[i] && other->test_count > 0;
        for (unsigned test = 0; covers && test < other->test_count; test++)
            covers = memchr(probe->tests, other->tests[test], probe->test_count);
        if (covers)
            return true;
    }
    return false;
}

static void narrow(Watch *watch, unsigned number, const Sighting *other, Suspects *suspects)
{
    Probe *probe = &watch->probes[number];
    bool keep_best = watch->best.mark && !watch->recurs && would_pass(probe, &watch->best) &&
                     probes_that_would_pass(watch, &watch->best) == 1;
    unsigned chosen = 0, least = UINT_MAX;
    for (unsigned i = 0; i < watch->words; i++) {
        unsigned score = other->differs[i] ? drawback(watch, i, keep_best, suspects) : UINT_MAX;
        if (score < least) {
            least = score;
            chosen = i;
        }
    }
    bool full = probe->test_count == MAX_PROBE_TESTS;
    if (!full)
        probe->tests[probe->test_count++] = chosen;
    if (full || is_redundant(watch, number))
        drop_probe(watch, number);
    else
        translator_watch(watch->guest->translator, probe);
}

static void narrow_all(Watch *watch, const Sighting *other, Suspects *suspects)
{
    /* A probe forks only where there is a choice of words, so a simple loop pays for just one. */
    unsigned forks = watch_is_exact(watch) ? 0 : other->distance - 1;
    const Probe *parent = NULL;
    for (unsigned i = 0; i < watch->probe_limit; i++) {
        if (watch->active[i] && would_pass(&watch->probes[i], other))
            parent = &watch->probes[i];
    }
    for (unsigned i = 0; parent && forks > 0 && i < watch->probe_limit; i++) {
        if (!watch->active[i]) {
            watch->probes[i] = *parent;
            watch->active[i] = true;
            forks--;
        }
    }
    for (unsigned i = 0; i < watch->probe_limit; i++) {
        if (watch->active[i] && would_pass(&watch->probes[i], other))
            narrow(watch, i, other, suspects);
    }
}

/* Observing */

static Sighting compare_with_guest(const Watch *watch)
{
    uint64_t state[STATE_WORDS] = {0};
    memcpy(state, watch->guest->registers, GPR_COUNT * sizeof *state);
    guest_memory_read(watch->guest->memory, state[RSP], state + GPR_COUNT,
                      (watch->words - GPR_COUNT) * sizeof *state);
    Sighting sighting = {.time_ns = watch->guest->time_ns};
    for (unsigned i = 0; i < watch->words; i++) {
        sighting.differs[i] = state[i] != wanted(watch, i);
        sighting.distance += sighting.differs[i];
    }
    return sighting;
}

static void note_as_elsewhere(Watch *watch, const Sighting *sighting)
{
    for (unsigned i = 0; i < watch->words; i++)
        watch->equal_elsewhere[i] |= !sighting->differs[i];
}

static void keep_as_best(Watch *watch, const Sighting *sighting)
{
    if (watch->best.mark)
        note_as_elsewhere(watch, &watch->best);
    guest_mark_free(watch->best.mark);
    watch->best = *sighting;
    watch->best.mark = guest_mark(watch->guest);
    watch->recurs = false;
    /* Only its recurrence is of interest now, and any one probe will see that. */
    for (unsigned i = 0; sighting->distance == 0 && probes_that_would_pass(watch, sighting) > 1;
         i++)
        drop_probe(watch, i);
}

static bool differs_only_where(const Sighting *sighting, const Sighting *other)
{
    for (unsigned i = 0; i < STATE_WORDS; i++) {
        if (sighting->differs[i] && !other->differs[i])
            return false;
    }
    return true;
}

static bool is_better(const Watch *watch, const Sighting *sighting)
{
    if (!is_close(sighting) || watch_is_exact(watch))
        return false;
    if (!watch->best.mark || sighting->distance == 0)
        return true;
    /* Large values agree by chance less often than small ones. */
    if (watch_is_matched(watch))
        return witness(watch, sighting) > witness(watch, &watch->best) ||
               (sighting->distance < watch->best.distance && differs_only_where(sighting, &watch->best));
    return witness(watch, sighting) || sighting->distance < watch->best.distance;
}

void watch_observe(Watch *watch, Suspects *suspects)
{
    const Guest *guest = watch->guest;
    if (guest->exit.address != watch_address(watch) || guest->registers[RSP] != wanted(watch, RSP))
        return;
    Sighting sighting = compare_with_guest(watch);
    if (sighting.differs[RSP] || probes_that_would_pass(watch, &sighting) == 0)
        return;
    watch->sightings++;
    if (is_better(watch, &sighting)) {
        keep_as_best(watch, &sighting);
        return;
    }
    watch->recurs |= watch->best.mark && differs_only_where(&sighting, &watch->best);
    if (sighting.distance > 0)
        narrow_all(watch, &sighting, suspects);
    note_as_elsewhere(watch, &sighting);
}
