/* Translated code against the processor itself, on seeded random programs. */
#include "profiler/model/profile.h"
#include "profiler/replay/guest/guest.h"
#include "tests/unit/replay_loop.h"
#include "tests/unit/replay_program.h"
#include "tests/unit/unit.h"

#include <cpuid.h>
#include <signal.h>
#include <x86intrin.h>

#define SEEDS 60
#define STEPPED_SEEDS 4
#define PROBES 12
#define DATA_BYTES (PROGRAM_BYTES - PROGRAM_DATA)
#define TRAP_FLAG 0x100

/* Below 2 GiB, addresses fit into instructions, so the translator writes other code. */
static const uint64_t places[] = {LOOP_CODE, 0x10000000};

static uint64_t translated_instructions(const Guest *guest)
{
    const uint64_t *counters = sandbox_shared(guest->sandbox, SHARED_COUNTERS);
    uint64_t count = 0;
    for (uint32_t i = 0; i < translator_block_count(guest->translator); i++)
        count += counters[i] * translator_block(guest->translator, i)->instructions;
    return count;
}

static void run_to_system_call(Guest *guest)
{
    GuestEvent event;
    do
        event = guest_run(guest, NS_PER_SECOND);
    while (event == GUEST_RUNNING || event == GUEST_AT_PROBE);
    ck_assert_int_eq(event, GUEST_AT_SYSTEM_CALL);
}

/* Returns how many instructions it counted. Half of its probes stop the guest, and half never do.
 */
static uint64_t run_translated(Guest *guest, const Program *program, bool traced, uint8_t *data)
{
    g_autoptr(Snapshot) snapshot = snapshot_new();
    snapshot_add_own(snapshot, program->entry, PROGRAM_BYTES);
    snapshot->registers.rip = program->entry;
    snapshot->registers.rsp = program->entry + PROGRAM_DATA - sizeof(uint64_t);
    ReplayRequest request = {.snapshot = snapshot, .trace = traced};
    ck_assert_int_eq(guest_start(guest, &request), GUEST_RUNNING);
    StateWord wanted[GPR_COUNT + 1] = {
        [RSP] = {RSP, program->stack_pointer}, [GPR_COUNT] = {program->stack_pointer, 0}};
    Probe probes[PROBES];
    for (unsigned i = 0; i < PROBES; i++) {
        probes[i] = (Probe){
            .address = g_array_index(program->starts, uint64_t, i * program->starts->len / PROBES),
            .wanted = wanted,
            .tests = {GPR_COUNT},
            .test_count = i % 2,
        };
        translator_watch(guest->translator, &probes[i]);
    }

    run_to_system_call(guest);
    ck_assert_uint_eq(guest->exit.address, program->end);
    guest_memory_read(guest->memory, program->entry + PROGRAM_DATA, data, DATA_BYTES);
    uint64_t count = translated_instructions(guest);
    for (unsigned i = 0; i < PROBES; i++)
        translator_unwatch(guest->translator, &probes[i]);
    guest_finish(guest);
    return count;
}

static void run_natively(const Program *program)
{
    ((void (*)(void))program->entry)();
}

START_TEST(registers_flags_and_memory_are_as_in_native_execution)
{
    uint8_t *memory = map_at(places[_i / 2], PROGRAM_BYTES);
    g_autoptr(Guest) guest = guest_new(NULL);
    for (uint32_t seed = _i * SEEDS; seed < (_i + 1U) * SEEDS; seed++) {
        g_auto(Program) program = program_generate(memory, seed);
        uint8_t translated[DATA_BYTES];
        run_translated(guest, &program, _i % 2, translated);
        run_natively(&program);
        size_t same = 0;
        while (same < DATA_BYTES && translated[same] == memory[PROGRAM_DATA + same])
            same++;
        ck_assert_msg(same == DATA_BYTES, "seed %u differs at offset %#zx", seed, same);
    }
}

static const Program *stepped;
static volatile uint64_t steps;

/* A repeated instruction traps after each repetition, and a system call does not trap. */
static void on_step(G_GNUC_UNUSED int number, G_GNUC_UNUSED siginfo_t *info, void *context)
{
    static uint64_t previous;
    greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;
    uint64_t next = registers[REG_RIP];
    steps += next != previous && next >= stepped->entry && next < stepped->end;
    previous = next;
    if (next == stepped->end - 2)
        registers[REG_EFL] &= ~TRAP_FLAG;
}

START_TEST(counts_equal_the_processors_single_steps)
{
    static char stack[1 << 18];
    sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = sizeof stack}, NULL);
    sigaction(SIGTRAP,
              &(struct sigaction){.sa_sigaction = on_step, .sa_flags = SA_SIGINFO | SA_ONSTACK},
              NULL);
    g_auto(Program) program = program_generate(map_at(LOOP_CODE, PROGRAM_BYTES), 1000 + _i);
    g_autoptr(Guest) guest = guest_new(NULL);
    uint8_t data[DATA_BYTES];
    uint64_t counted = run_translated(guest, &program, _i % 2, data);
    stepped = &program;
    __writeeflags(__readeflags() | TRAP_FLAG);
    run_natively(&program);
    stepped = NULL;
    ck_assert_uint_gt(steps, 500);
    ck_assert_uint_eq(counted, steps);
}

/* Decoded rather than run, so that it is checked on processors without AVX-512 too. */
START_TEST(an_evex_operand_keeps_its_address)
{
    unsigned extensions = _i % 4;
    uint64_t address = places[_i / 4], wanted = address + 11 + 0x40;
    /* vpternlogd $0x96, 0x40(%rip), %zmm1, %zmm2, with the bits that such an operand ignores */
    const uint8_t original[] = {0x62, 0x93 | extensions << 5, 0x75, 0x48, 0x25, 0x15, 0x40, 0, 0, 0,
                                0x96};
    static GuestBlock block;
    block = (GuestBlock){.address = address, .size = sizeof original};
    memcpy(block.bytes, original, sizeof original);
    ck_assert(guest_block_decode(&block));
    uint8_t code[1024];
    g_autoptr(GArray) exits = g_array_new(FALSE, FALSE, sizeof(Exit));
    g_autoptr(GArray) links = g_array_new(FALSE, FALSE, sizeof(Link));
    CodeCache cache = {{code, 0}, {code, sizeof code / 2}, exits, links, 0};
    rewrite_block(&cache, &block, 0, false, NULL);

    ZydisDecodedInstruction info = {0};
    ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
    ZydisRegisterContext loaded = {0};
    for (size_t at = 0; info.mnemonic != ZYDIS_MNEMONIC_VPTERNLOGD; at += info.length) {
        ck_assert(zydis_decode(code + at, cache.hot.at - at, &info, operands));
        if (info.mnemonic == ZYDIS_MNEMONIC_MOV && operands[1].type == ZYDIS_OPERAND_TYPE_IMMEDIATE)
            loaded.values[operands[0].reg.value] = operands[1].imm.value.u;
    }
    const ZydisDecodedOperand *memory = &operands[3];
    ck_assert_int_eq(memory->type, ZYDIS_OPERAND_TYPE_MEMORY);
    ck_assert_int_eq(memory->mem.index, ZYDIS_REGISTER_NONE);
    ck_assert_uint_eq(loaded.values[memory->mem.base] + memory->mem.disp.value, wanted);
    ck_assert_int_eq(operands[0].reg.value, ZYDIS_REGISTER_ZMM2);
    ck_assert_uint_eq(operands[4].imm.value.u, 0x96);
}

/* The call comes first, so that the state has to outlast a turn. */
LOOP(saving, "syscall; mov $0xe7, %eax; xor %edx, %edx; xsave64 (%r15); mov %fs:8, %rbx; syscall");

/* Every register of x87's successors that this processor has, by the layout that it reports. */
static void fill_vector_state(uint8_t *state, uint64_t components)
{
    memset(state + 160, 0xa1, 256);
    memcpy(state + 24, &(uint32_t){0x7f80}, sizeof(uint32_t)); /* rounds towards zero */
    memcpy(state + 512, &components, sizeof components);
    for (unsigned component = 2; component < 8; component++) {
        unsigned size, offset, unused;
        __cpuid_count(0xd, component, size, offset, unused, unused);
        if (components >> component & 1)
            memset(state + offset, 0xa0 + (int)component, size);
    }
}

START_TEST(vector_registers_and_thread_storage_come_from_the_snapshot)
{
    uint32_t enabled, unused;
    __asm__("xgetbv" : "=a"(enabled), "=d"(unused) : "c"(0));
    uint8_t state[XSAVE_BYTES] = {0}, saved[XSAVE_BYTES];
    fill_vector_state(state, enabled & 0xe6);
    g_autoptr(Loop) loop = loop_new(saving, 2 * XSAVE_BYTES);
    loop->data[XSAVE_BYTES + 8] = 42;
    loop_take_snapshot(loop, true);
    loop->request.snapshot->xsave = g_bytes_new(state, sizeof state);
    loop->request.snapshot->registers.fs_base = LOOP_DATA + XSAVE_BYTES;
    g_autoptr(Guest) guest = guest_new(NULL);
    guest_start(guest, &loop->request);
    run_to_system_call(guest);
    run_to_system_call(guest);

    guest_memory_read(guest->memory, LOOP_DATA, saved, sizeof saved);
    ck_assert_mem_eq(saved + 24, state + 24, sizeof(uint32_t));
    ck_assert_mem_eq(saved + 160, state + 160, 256);
    ck_assert_mem_eq(saved + 576, state + 576, XSAVE_BYTES - 576);
    ck_assert_uint_eq(guest->registers[RBX], 42);
}

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, registers_flags_and_memory_are_as_in_native_execution, 0, 4);
    tcase_add_loop_test(tests, counts_equal_the_processors_single_steps, 0, STEPPED_SEEDS);
    tcase_add_loop_test(tests, an_evex_operand_keeps_its_address, 0, 8);
    tcase_add_test(tests, vector_registers_and_thread_storage_come_from_the_snapshot);
}
