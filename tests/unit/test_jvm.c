/* The names and frames of a JVM's code. */
#include "tests/unit/unit.h"

#include "symbolize/jvm/java_name.h"
#include "symbolize/jvm/jvm_frame.h"

#define LOST (-1)
#define RECORD (-2)

static const struct {
    const char *holder, *signature, *name;
} methods[] = {
    {"java/lang/String", "()V", "void java.lang.String.f()"},
    {"A$B", "(I[[JLa/B;Z)[La/C;", "a.C[] A$B.f(int, long[][], a.B, boolean)"},
    {"a/B$$Lambda+0x7f01", "(BCDF)S", "short a.B$$Lambda/0x7f01.f(byte, char, double, float)"},
    {"A", "", NULL},
    {"A", "(I", NULL},
    {"A", "(La/B)V", NULL},
    {"A", "()[", NULL},
    {"A", "()VV", NULL},
};

START_TEST(a_method_is_spelt_as_in_the_jvms_map)
{
    g_autofree char *name = java_method_name(methods[_i].holder, "f", methods[_i].signature);
    ck_assert_pstr_eq(name, methods[_i].name);
}
END_TEST

/* An instruction, and where the return address is when it is about to run. */
typedef struct {
    const char *hex;
    int slot;
} Line;

static const struct {
    const char *kind;
    uint32_t frame_bytes, built_at;
    Line lines[12];
} routines[] = {
    {"nmethod",
     80,
     12,
     {{"89842400c0feff", 0}, /* mov [rsp - 0x14000], eax */
      {"55", 0},             /* push rbp */
      {"4883ec40", 8},       /* sub rsp, 64 */
      {"5d", 72},            /* pop rbp, but not to return */
      {"4883c440", 72},      /* add rsp, 64 */
      {"5d", 8},
      {"493ba740030000", 0}, /* cmp rsp, [r15 + 0x340] */
      {"0f87ea010000", 0},   /* ja */
      {"c3", 0},
      {"488b7e28", 72}}},
    {"nmethod",
     32,
     12,
     {{"4881ec18000000", 0}, /* sub rsp, 24 */
      {"48896c2410", 24},    /* mov [rsp + 16], rbp */
      {"90", 24}}},
    {"native nmethod", 48, 8, {{"55", 0}, {"488bec", 8}, {"4883ec20", 8}, {"90", 40}}},
    {"nmethod", 48, 2, {{"90", LOST}, {"90", LOST}, {"90", 40}}},
    {"StubRoutines (2)",
     0,
     0,
     {{"90", RECORD}, {"c3", 0}, {"55", 0}, {"488bec", 8}, {"90", RECORD}}},
    {"slow_subtype_check Runtime1 stub", 0, 0, {{"57", LOST}, {"56", LOST}}},
    {"vtable chunks", 0, 0, {{"8b4608", 0}}},
};

static GBytes *assemble(const Line *lines)
{
    GByteArray *code = g_byte_array_new();
    for (; lines->hex; lines++)
        for (const char *hex = lines->hex; *hex; hex += 2) {
            guint8 byte = g_ascii_xdigit_value(hex[0]) << 4 | g_ascii_xdigit_value(hex[1]);
            g_byte_array_append(code, &byte, 1);
        }
    return g_byte_array_free_to_bytes(code);
}

START_TEST(the_return_address_is_found_at_each_instruction)
{
    g_autoptr(GBytes) code = assemble(routines[_i].lines);
    JvmRoutine routine = {routines[_i].kind, code, routines[_i].frame_bytes, routines[_i].built_at};
    size_t offset = 0;
    for (const Line *line = routines[_i].lines; line->hex; offset += strlen(line++->hex) / 2) {
        GeneratedFrame frame = jvm_frame_at(&routine, offset, false);
        int slot = frame.kind == GENERATED_SIZED    ? (int)frame.return_slot
                   : frame.kind == GENERATED_RECORD ? RECORD
                                                    : LOST;
        ck_assert_msg(slot == line->slot, "%d at %zu", slot, offset);
    }
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, a_method_is_spelt_as_in_the_jvms_map, 0, G_N_ELEMENTS(methods));
    tcase_add_loop_test(tests, the_return_address_is_found_at_each_instruction, 0,
                        G_N_ELEMENTS(routines));
}
