#include "profiler/replay/probe.h"

#define FLAGS_SLOT 2

/* pushf would write below the stack pointer, and popf is slow. */
static void save_flags(Emitter *hot)
{
    emit_spill(hot, RAX, 0);
    EMIT(hot, 0x9f, 0x0f, 0x90, 0xc0); /* lahf; seto %al */
    emit_spill(hot, RAX, FLAGS_SLOT);
    emit_reload(hot, RAX, 0);
}

static void restore_flags(Emitter *hot)
{
    emit_reload(hot, RAX, FLAGS_SLOT);
    EMIT(hot, 0x04, 0x7f, 0x9e); /* add $127, %al; sahf */
    emit_reload(hot, RAX, 0);
}

/* The stack pointer comes before any word of the stack, which might otherwise be unmapped. */
static unsigned order_tests(const Probe *probe, uint8_t *order)
{
    unsigned count = 0;
    bool has_stack_pointer = false;
    for (unsigned i = probe->test_count; i-- > 0;) {
        if (probe->tests[i] >= GPR_COUNT && !has_stack_pointer) {
            order[count++] = RSP;
            has_stack_pointer = true;
        }
        order[count++] = probe->tests[i];
    }
    if (!has_stack_pointer)
        order[count++] = RSP;
    return count;
}

/* In halves, which needs no register. */
static void compare_stack_word(Emitter *cold, unsigned word, uint64_t wanted, CodeOffset otherwise)
{
    for (unsigned half = 0; half < 2; half++) {
        emit_plain(cold, OPCODE_IMMEDIATE, EXTENSION_CMP,
                   at_register(RSP, word * sizeof(uint64_t) + half * sizeof(uint32_t)));
        emit_u32(cold, wanted >> 32 * half);
        emit_jump(cold, JUMP_UNLESS_EQUAL, otherwise);
    }
}

/* Only the first comparison is on the guest's usual path. */
static void emit_probe(const Probe *probe, CodeOffset passed, Emitter *hot, Emitter *cold)
{
    uint8_t order[MAX_PROBE_TESTS + 1];
    CodeOffset literals[G_N_ELEMENTS(order)] = {0};
    unsigned count = order_tests(probe, order);
    for (unsigned i = 0; i < count; i++)
        literals[i] = order[i] < GPR_COUNT ? emit_literal(cold, probe->wanted[order[i]]) : 0;

    emit_with_literal(hot, OPCODE_COMPARE, order[0], literals[0]);
    CodeOffset failed = emit_jump(hot, JUMP_IF_EQUAL, cold->at);
    for (unsigned i = 1; i < count; i++) {
        if (order[i] < GPR_COUNT) {
            emit_with_literal(cold, OPCODE_COMPARE, order[i], literals[i]);
            emit_jump(cold, JUMP_UNLESS_EQUAL, failed);
        } else {
            compare_stack_word(cold, order[i] - GPR_COUNT, probe->wanted[order[i]], failed);
        }
    }
    emit_jump(cold, JUMP_ALWAYS, passed);
}

CodeOffset probes_emit(const GPtrArray *probes, uint64_t address, bool keep_flags, uint32_t exit,
                       Emitter *hot, Emitter *cold)
{
    CodeOffset passed = emit_exit(cold, exit);
    if (keep_flags)
        save_flags(hot);
    for (guint i = 0; i < probes->len; i++) {
        const Probe *probe = probes->pdata[i];
        if (probe->address == address)
            emit_probe(probe, passed, hot, cold);
    }
    CodeOffset resume = hot->at;
    if (keep_flags)
        restore_flags(hot);
    return resume;
}
