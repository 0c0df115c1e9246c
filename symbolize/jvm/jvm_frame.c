#include "symbolize/jvm/jvm_frame.h"

#include "symbolize/elf/elf_file.h"

#define WORD 8
#define RECORD_BYTES (2 * WORD)

/* An instruction, known by its first bytes. */
typedef struct {
    const char *start;
    size_t length;
} Pattern;

static const Pattern push_rbp = {"\x55", 1}, pop_rbp = {"\x5d", 1}, ret = {"\xc3", 1};
static const Pattern sub_rsp_short = {"\x48\x83\xec", 4}, sub_rsp_long = {"\x48\x81\xec", 7};
static const Pattern sets_rbp[] = {{"\x48\x8b\xec", 3}, {"\x48\x89\xe5", 3}};

/* Between dropping its frame and returning, a method polls for a safepoint or an exception. */
static const Pattern polls[] = {
    {"\x49\x3b\x67", 4}, {"\x49\x3b\xa7", 7}, /* cmp rsp, [r15 + n] */
    {"\x49\x83\x7f", 5}, {"\x49\x81\x7f", 8}, /* cmp [r15 + n], 0 */
    {"\x0f\x87", 6},     {"\x0f\x85", 6},     /* ja, jne */
    {"\x4d\x8b\x97", 7}, {"\x49\xba", 10},    /* mov r10, the polling page */
    {"\x41\x85\x02", 3}, {"\x85\x05", 6},     /* test eax, that page */
};

static const GeneratedFrame lost = {.kind = GENERATED_LOST};
static const GeneratedFrame by_record = {.kind = GENERATED_RECORD};
static const GeneratedFrame no_frame = {.kind = GENERATED_SIZED};
static const GeneratedFrame only_rbp = {
    .kind = GENERATED_SIZED, .return_slot = WORD, .saves_frame_pointer = true};

bool jvm_is_method(const char *kind)
{
    return g_str_equal(kind, "nmethod") || g_str_equal(kind, "native nmethod");
}

static Cursor code_at(const JvmRoutine *routine, size_t offset)
{
    Cursor code = cursor_over_bytes(routine->code);
    cursor_take(&code, offset);
    return code;
}

static bool take_any(Cursor *code, const Pattern *patterns, size_t count)
{
    for (const Pattern *pattern = patterns; pattern < patterns + count; pattern++)
        if (code->left >= pattern->length &&
            memcmp(code->at, pattern->start, strlen(pattern->start)) == 0)
            return cursor_take(code, pattern->length);
    return false;
}

static bool is_at(Cursor code, const Pattern *pattern)
{
    return take_any(&code, pattern, 1);
}

static bool sets_record(Cursor code)
{
    return take_any(&code, sets_rbp, G_N_ELEMENTS(sets_rbp));
}

static bool builds_record(Cursor code)
{
    return take_any(&code, &push_rbp, 1) && sets_record(code);
}

static bool only_returns(Cursor code)
{
    while (take_any(&code, polls, G_N_ELEMENTS(polls)))
        continue;
    return is_at(code, &ret);
}

/* The length of the instruction if it lowers the stack pointer by `bytes`, and otherwise 0. */
static size_t lowers_by(Cursor code, uint32_t bytes)
{
    const Pattern *pattern = is_at(code, &sub_rsp_short) ? &sub_rsp_short : &sub_rsp_long;
    if (!is_at(code, pattern))
        return 0;
    size_t opcode = strlen(pattern->start);
    cursor_take(&code, opcode);
    return cursor_uint(&code, pattern->length - opcode) == bytes ? pattern->length : 0;
}

static GeneratedFrame whole_frame(const JvmRoutine *routine)
{
    GeneratedFrame frame = {.kind = GENERATED_SIZED,
                            .return_slot = routine->frame_bytes - WORD,
                            .saves_frame_pointer = true};
    for (size_t at = 0; at < routine->built_at; at++)
        frame.keeps_record |= sets_record(code_at(routine, at));
    return frame;
}

/* A method either pushes rbp and then makes room, or makes room and then stores rbp. */
static GeneratedFrame frame_in_prologue(const JvmRoutine *routine, size_t offset)
{
    for (size_t at = 0; at < routine->built_at; at++) {
        Cursor code = code_at(routine, at);
        size_t length = lowers_by(code, routine->frame_bytes - WORD);
        if (length && offset == at + length)
            return (GeneratedFrame){GENERATED_SIZED, .return_slot = routine->frame_bytes - WORD};
        if (length)
            return offset <= at ? no_frame : whole_frame(routine);
        if (!take_any(&code, &push_rbp, 1))
            continue;
        size_t lowers_at = at + 1 + (sets_record(code) ? sets_rbp->length : 0);
        if (lowers_by(code_at(routine, lowers_at), routine->frame_bytes - RECORD_BYTES))
            return offset <= at ? no_frame : offset <= lowers_at ? only_rbp : whole_frame(routine);
    }
    return lost;
}

static GeneratedFrame frame_of_method(const JvmRoutine *routine, size_t offset)
{
    Cursor code = code_at(routine, offset);
    if (routine->frame_bytes < RECORD_BYTES) /* it only passes a method handle's call on */
        return no_frame;
    if (take_any(&code, &pop_rbp, 1) && only_returns(code))
        return only_rbp;
    if (offset < routine->built_at)
        return frame_in_prologue(routine, offset);
    GeneratedFrame frame = whole_frame(routine);
    frame.may_have_pushed = true; /* as the inlined String.compareTo() does */
    return frame;
}

/* All but the last lie between a call and its method, and end with a jump. */
static bool has_no_frame(const char *kind)
{
    return g_str_equal(kind, "vtable chunks") || g_str_equal(kind, "InlineCacheBuffer") ||
           g_str_has_suffix(kind, "adapters") || g_str_equal(kind, "flush_icache_stub");
}

/* One piece of code may hold many stubs, each of which then has a frame record. */
static GeneratedFrame frame_of_stub(const JvmRoutine *routine)
{
    bool has_many = g_str_has_prefix(routine->kind, "StubRoutines");
    return has_many || builds_record(code_at(routine, 0)) ? by_record : lost;
}

GeneratedFrame jvm_frame_at(const JvmRoutine *routine, size_t offset, bool in_call)
{
    Cursor code = code_at(routine, offset);
    if (g_str_equal(routine->kind, "Interpreter"))
        return (GeneratedFrame){.kind = GENERATED_INTERPRETED};
    if (in_call)
        return routine->frame_bytes >= RECORD_BYTES ? whole_frame(routine) : frame_of_stub(routine);
    if (only_returns(code) || has_no_frame(routine->kind))
        return no_frame;
    if (jvm_is_method(routine->kind))
        return frame_of_method(routine, offset);
    return builds_record(code) ? no_frame : sets_record(code) ? only_rbp : frame_of_stub(routine);
}
