/* Single instructions. The bytes are GNU as's, and the meanings those of the architecture manuals.
 */
#include "tests/unit/unit.h"

#include "tests/unit/listed_code.h"

typedef struct {
    const char *line;
    Operation operation;
    unsigned flops;
    unsigned loaded, stored; /* bytes */
} Meaning;

static const Meaning x86_meanings[] = {
    {"488b07 mov (%rdi),%rax", OP_MOVE, .loaded = 8},
    {"0fb607 movzbl (%rdi),%eax", OP_MOVE, .loaded = 1},
    {"488304c701 addq $1,(%rdi,%rax,8)", OP_SIMPLE, .loaded = 8, .stored = 8},
    {"488d443708 lea 8(%rdi,%rsi),%rax", .operation = OP_SIMPLE},
    {"660f1f0400 nopw 0(%rax,%rax)", .operation = OP_NOP},
    {"0f1808 prefetcht0 (%rax)", .operation = OP_PREFETCH},
    {"53 push %rbx", OP_MOVE, .stored = 8},
    {"3907 cmp %eax,(%rdi)", OP_COMPARE, .loaded = 4},
    {"480fafc6 imul %rsi,%rax", .operation = OP_MULTIPLY},
    {"f736 divl (%rsi)", OP_DIVIDE, .loaded = 4},
    {"f00fc107 lock xadd %eax,(%rdi)", OP_ATOMIC, .loaded = 4, .stored = 4},
    {"488707 xchg %rax,(%rdi)", OP_ATOMIC, .loaded = 8, .stored = 8},
    {"4897 xchg %rax,%rdi", .operation = OP_SIMPLE},
    {"0faef0 mfence", .operation = OP_ATOMIC},
    {"f390 pause", .operation = OP_SYSTEM},
    {"f3aa rep stosb", OP_REPEAT, .stored = 1},
    {"f30f1000 movss (%rax),%xmm0", OP_MOVE, .loaded = 4},
    {"c5fd1100 vmovupd %ymm0,(%rax)", OP_MOVE, .stored = 32},
    {"f20f5800 addsd (%rax),%xmm0", OP_FLOAT_ADD, .flops = 1, .loaded = 8},
    {"c5ea58c1 vaddss %xmm1,%xmm2,%xmm0", OP_FLOAT_ADD, .flops = 1},
    {"0f5cc1 subps %xmm1,%xmm0", OP_FLOAT_ADD, .flops = 4},
    {"c5ed59c1 vmulpd %ymm1,%ymm2,%ymm0", OP_FLOAT_MULTIPLY, .flops = 4},
    {"c4e2e9b9c1 vfmadd231sd %xmm1,%xmm2,%xmm0", OP_FLOAT_FMA, .flops = 2},
    {"c4e26d9c00 vfnmadd132ps (%rax),%ymm2,%ymm0", OP_FLOAT_FMA, .flops = 16, .loaded = 32},
    {"62f2ed58b800 vfmadd231pd (%rax){1to8},%zmm2,%zmm0", OP_FLOAT_FMA, .flops = 16, .loaded = 8},
    {"62f17c4851c1 vsqrtps %zmm1,%zmm0", OP_FLOAT_DIVIDE, .flops = 16},
    {"d8c9 fmul %st(1),%st", OP_FLOAT_MULTIPLY, .flops = 1},
    {"f20f5fc1 maxsd %xmm1,%xmm0", .operation = OP_FLOAT_OTHER},
    {"c5edfec1 vpaddd %ymm1,%ymm2,%ymm0", .operation = OP_VECTOR},
    {"c5edefc1 vpxor %ymm1,%ymm2,%ymm0", .operation = OP_BITWISE},
    {"c4e2ed9204c8 vgatherdpd %ymm2,(%rax,%xmm1,8),%ymm0", OP_GATHER, .loaded = 32},
};

static const Meaning arm64_meanings[] = {
    {"000440f9 ldr x0, [x0, 8]", OP_MOVE, .loaded = 8},
    {"20686238 ldrb w0, [x1, x2]", OP_MOVE, .loaded = 1},
    {"204480b8 ldrsw x0, [x1], 4", OP_MOVE, .loaded = 4},
    {"2068a23c str q0, [x1, x2]", OP_MOVE, .stored = 16},
    {"fd7bbfa9 stp x29, x30, [sp, -16]!", OP_MOVE, .stored = 16},
    {"00a8404c ld1 {v0.4s, v1.4s}, [x0]", OP_MOVE, .loaded = 32},
    {"20fcdf88 ldar w0, [x1]", OP_MOVE, .loaded = 4},
    {"000080f9 prfm pldl1keep, [x0]", .operation = OP_PREFETCH},
    {"4100e0f8 ldaddal x0, x1, [x2]", OP_ATOMIC, .loaded = 8, .stored = 8},
    {"41fce088 casal w0, w1, [x2]", OP_ATOMIC, .loaded = 4, .stored = 4},
    {"bf3b03d5 dmb ish", .operation = OP_ATOMIC},
    {"1f2003d5 nop", .operation = OP_NOP},
    {"1f1400f1 cmp x0, 5", .operation = OP_COMPARE},
    {"200c028b add x0, x1, x2, lsl 3", .operation = OP_SIMPLE},
    {"200c029b madd x0, x1, x2, x3", .operation = OP_MULTIPLY},
    {"2008c21a udiv w0, w1, w2", .operation = OP_DIVIDE},
    {"0028611e fadd d0, d0, d1", OP_FLOAT_ADD, .flops = 1},
    {"2000021f fmadd s0, s1, s2, s0", OP_FLOAT_FMA, .flops = 2},
    {"20c0611e fsqrt d0, d1", OP_FLOAT_DIVIDE, .flops = 1},
    {"20d4a24e fsub v0.4s, v1.4s, v2.4s", OP_FLOAT_ADD, .flops = 4},
    {"20dc626e fmul v0.2d, v1.2d, v2.2d", OP_FLOAT_MULTIPLY, .flops = 2},
    {"201c226e eor v0.16b, v1.16b, v2.16b", .operation = OP_BITWISE},
    {"2010a24f fmla v0.4s, v1.4s, v2.s[1]", OP_FLOAT_FMA, .flops = 8},
    {"2084a24e add v0.4s, v1.4s, v2.4s", .operation = OP_VECTOR},
};

static Instruction decoded(Arch arch, const char *line)
{
    g_autoptr(Flow) flow = listed_flow(arch, (const char *[]){line, NULL});
    return flow->instructions[0];
}

static void check_meaning(Arch arch, const Meaning *meaning)
{
    Instruction got = decoded(arch, meaning->line);
    unsigned loaded = got.loads * got.memory.bytes, stored = got.stores * got.memory.bytes;
    ck_assert_msg(got.operation == meaning->operation &&
                      instruction_flops(&got) == meaning->flops && loaded == meaning->loaded &&
                      stored == meaning->stored,
                  "%s: operation %d, %u FLOPs, loads %u, stores %u", meaning->line, got.operation,
                  instruction_flops(&got), loaded, stored);
}

START_TEST(x86_operations)
{
    for (size_t i = 0; i < G_N_ELEMENTS(x86_meanings); i++)
        check_meaning(ARCH_X86_64, &x86_meanings[i]);
}
END_TEST

START_TEST(arm64_operations)
{
    for (size_t i = 0; i < G_N_ELEMENTS(arm64_meanings); i++)
        check_meaning(ARCH_ARM64, &arm64_meanings[i]);
}
END_TEST

START_TEST(branches_and_their_targets)
{
    static const struct {
        Arch arch;
        const char *line;
        BranchKind kind;
        int distance; /* 0 without a target */
    } cases[] = {
        {ARCH_X86_64, "75ea jne .-20", BRANCH_CONDITIONAL, -20},
        {ARCH_X86_64, "e927010000 jmp .+300", BRANCH_JUMP, 300},
        {ARCH_X86_64, "e83b000000 call .+64", BRANCH_CALL, 64},
        {ARCH_X86_64, "3effe0 notrack jmp *%rax", .kind = BRANCH_INDIRECT},
        {ARCH_X86_64, "ff5008 call *8(%rax)", .kind = BRANCH_CALL},
        {ARCH_X86_64, "0f0b ud2", .kind = BRANCH_RETURN},
        {ARCH_ARM64, "61ffff54 b.ne .-20", BRANCH_CONDITIONAL, -20},
        {ARCH_ARM64, "400000b4 cbz x0, .+8", BRANCH_CONDITIONAL, 8},
        {ARCH_ARM64, "c0ff47b7 tbnz x0, 40, .-8", BRANCH_CONDITIONAL, -8},
        {ARCH_ARM64, "00fcff97 bl .-4096", BRANCH_CALL, -4096},
        {ARCH_ARM64, "00021fd6 br x16", .kind = BRANCH_INDIRECT},
        {ARCH_ARM64, "ff0b5fd6 retaa", .kind = BRANCH_RETURN},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        Instruction got = decoded(cases[i].arch, cases[i].line);
        uint64_t target = cases[i].distance ? LISTED_ADDRESS + cases[i].distance : 0;
        ck_assert_msg(got.branch == cases[i].kind && got.target == target, "%s", cases[i].line);
    }
}
END_TEST

START_TEST(registers_that_are_read_and_written)
{
    RegisterSet ax = register_bit(X86_AX), cx = register_bit(X86_CX);
    Instruction select = decoded(ARCH_X86_64, "0f42c1 cmovb %ecx,%eax");
    ck_assert_uint_eq(select.reads, ax | cx | flags_register(ARCH_X86_64));
    ck_assert_uint_eq(select.writes, ax);
    ck_assert_uint_eq(decoded(ARCH_X86_64, "31c0 xor %eax,%eax").reads, 0);
    ck_assert_uint_eq(decoded(ARCH_X86_64, "8b01 mov (%rcx),%eax").reads, 0);

    Instruction step = decoded(ARCH_ARM64, "238441f8 ldr x3, [x1], 24");
    ck_assert_uint_eq(step.writes, register_bit(1) | register_bit(3));
    ck_assert_int_eq(step.step, 24);
}
END_TEST

START_TEST(text_is_there_for_every_instruction)
{
    g_autofree char *x86 =
        decode_text(ARCH_X86_64, (const uint8_t *)"\x48\x8d\x35\x10\0\0\0", 7, 0);
    ck_assert_str_eq(x86, "leaq 0x10(%rip), %rsi");
    g_autofree char *wide =
        decode_text(ARCH_X86_64, (const uint8_t *)"\x62\xf1\x7c\x48\x51\xc1", 6, 0);
    ck_assert_str_eq(wide, "vsqrtps %zmm1, %zmm0");
    g_autofree char *arm = decode_text(ARCH_ARM64, (const uint8_t *)"\xc0\x03\x5f\xd6", 4, 0);
    ck_assert_str_eq(arm, "ret");
    g_autofree char *cut = decode_text(ARCH_X86_64, (const uint8_t *)"\x48\x8b", 2, 0);
    ck_assert_str_eq(cut, "(bad)");
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, x86_operations);
    tcase_add_test(tests, arm64_operations);
    tcase_add_test(tests, branches_and_their_targets);
    tcase_add_test(tests, registers_that_are_read_and_written);
    tcase_add_test(tests, text_is_there_for_every_instruction);
}
