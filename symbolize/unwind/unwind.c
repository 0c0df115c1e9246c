#include "symbolize/unwind/unwind.h"

#include "symbolize/module/module_kind.h"
#include "symbolize/unwind/unwind_rule.h"
#include "symbolize/unwind/way_in.h"
#include "symbolize/unwind/way_out.h"

#include <signal.h>
#include <ucontext.h>

#define WORD sizeof(uint64_t)

/*
 * A signal handler returns into code that calls rt_sigreturn, with the interrupted registers above
 * it on the stack. It is known by its bytes, since musl and arm64's vDSO give it no rule.
 */
#if defined(__x86_64__)
static const uint8_t sigreturn_code[] = {0x48, 0xc7, 0xc0, 0x0f, 0x00, 0x00, 0x00, 0x0f, 0x05};
#define SAVED_REGISTERS offsetof(ucontext_t, uc_mcontext.gregs)
static const uint8_t saved_order[] = {X86_R8,     X86_R8 + 1, X86_R8 + 2, X86_R8 + 3, X86_R8 + 4,
                                      X86_R8 + 5, X86_R8 + 6, X86_R8 + 7, X86_DI,     X86_SI,
                                      X86_BP,     X86_BX,     X86_DX,     X86_AX,     X86_CX,
                                      X86_SP,     X86_IP};
#define SAVED_COUNT G_N_ELEMENTS(saved_order)
#define SAVED_REGISTER(index) saved_order[index]
#define CODE_ADDRESS_MASK UINT64_MAX
#define RECORD_ENDS_FRAME true
#define CALL_PUSHES_ADDRESS true
#else
static const uint8_t sigreturn_code[] = {0x68, 0x11, 0x80, 0xd2, 0x01, 0x00, 0x00, 0xd4};
#define SAVED_REGISTERS (sizeof(siginfo_t) + offsetof(ucontext_t, uc_mcontext.regs))
#define SAVED_COUNT REGISTER_COUNT
#define SAVED_REGISTER(index) (index)
/* Pointer authentication signs a return address in its upper bits. */
#define CODE_ADDRESS_MASK ((UINT64_C(1) << 48) - 1)
/* A frame record lies anywhere in its frame, so it leaves the stack pointer unknown. */
#define RECORD_ENDS_FRAME false
#define CALL_PUSHES_ADDRESS false
#endif

/* glibc has one frame outside the function that starts a thread, and two outside that of main. */
#define MAX_START_FRAMES 2

/* What is known about one place in the code. */
typedef struct {
    Module *module;
    uint64_t offset;
    UnwindRule *rule; /* NULL if there is none */
    GoFrame go;
    GeneratedFrame generated;
    WayOut way_out; /* sought only where nothing else is known */
    bool ends_signal, starts_process, is_stub;
    bool frame_sought; /* only a stack without its frame pointer asks for the next */
    int64_t frame_bytes;
} Place;

/* The frames outside the C library's call of main, or of a thread's function. Innermost first. */
typedef struct {
    size_t count;
    uint64_t addresses[MAX_START_FRAMES];
    const Place *places[MAX_START_FRAMES];
} StartFrames;

struct Unwinder {
    RuleEngine *engine;
    GHashTable *places; /* a set of Place */
    GHashTable *starts; /* the Place of such a call -> its StartFrames in the last whole stack */
    GHashTable *c_libraries; /* Module -> whether it is one */
};

typedef struct {
    Unwinder *unwinder;
    const UnwindInput *input;
    UnwindResult *result;
    StackCopy stack;
    Registers registers;
    const Place **places; /* of the result's callers */
    bool by_record;       /* the last step followed the frame pointer */
} Walk;

static guint hash_place(gconstpointer key)
{
    const Place *place = key;
    return g_direct_hash(place->module) * 31 + (guint)place->offset;
}

static gboolean equal_places(gconstpointer left, gconstpointer right)
{
    const Place *a = left, *b = right;
    return a->module == b->module && a->offset == b->offset;
}

static void free_place(void *place)
{
    g_free(((Place *)place)->rule);
    g_free(place);
}

Unwinder *unwinder_new(void)
{
    Unwinder *unwinder = g_new(Unwinder, 1);
    unwinder->engine = rule_engine_new();
    unwinder->places = g_hash_table_new_full(hash_place, equal_places, free_place, NULL);
    unwinder->starts = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    unwinder->c_libraries = g_hash_table_new(NULL, NULL);
    return unwinder;
}

void unwinder_free(Unwinder *unwinder)
{
    if (!unwinder)
        return;
    g_hash_table_unref(unwinder->places);
    g_hash_table_unref(unwinder->starts);
    g_hash_table_unref(unwinder->c_libraries);
    rule_engine_free(unwinder->engine);
    g_free(unwinder);
}

/* A return address is looked up one byte early, so the code may start at either. */
static bool ends_signal(Module *module, uint64_t offset)
{
    g_autoptr(GBytes) bytes = module_read_code(module, offset, sizeof sigreturn_code + 1);
    Cursor code = cursor_over_bytes(bytes);
    return bytes && memmem(code.at, code.left, sigreturn_code, sizeof sigreturn_code);
}

static void describe_place(Unwinder *unwinder, Place *place, uint64_t link_address, bool in_call)
{
    Module *module = place->module;
    bool is_x86 = module_arch(module) == ARCH_X86_64;
    const FrameTable *table = module_frame_table(module, link_address);
    if (!table) {
        place->generated = module_generated_frame(module, place->offset, in_call);
        if (is_x86 && in_call && place->generated.kind == GENERATED_UNKNOWN)
            place->way_out = way_out_of_trampoline(module, place->offset + 1);
        return;
    }
    const GoTable *go = module_go_table(module);
    if (go)
        place->go = go_table_frame(go, link_address);
    if (place->go.kind == GO_FRAME_NONE)
        place->rule = unwind_rule_find(unwinder->engine, table, link_address);
    place->ends_signal = ends_signal(module, place->offset);
    place->is_stub = ranges_find(table->stubs, link_address);
    place->starts_process =
        table->start_up.start <= link_address && link_address < table->start_up.end;
    if (is_x86 && !place->rule && place->go.kind == GO_FRAME_NONE && !place->is_stub &&
        !place->ends_signal)
        place->way_out = way_out_find(module, place->offset + in_call, in_call);
}

/* NULL if no code is mapped at `address`, which with `in_call` is the last byte of a call. */
static const Place *find_place(Walk *walk, uint64_t address, bool in_call)
{
    static const Place without_rules = {0};
    Place key = {0};
    if (!walk->input->find_code(walk->input->context, address, &key.module, &key.offset))
        return NULL;
    const Place *known = g_hash_table_lookup(walk->unwinder->places, &key);
    if (known)
        return known;
    uint64_t link_address;
    if (!key.module || module_arch(key.module) != ARCH_HOST ||
        !module_address_of(key.module, key.offset, &link_address))
        return &without_rules;
    Place *place = g_memdup2(&key, sizeof key);
    describe_place(walk->unwinder, place, link_address, in_call);
    g_hash_table_add(walk->unwinder->places, place);
    return place;
}

static Step step_out_of_signal(Walk *walk)
{
    uint64_t saved = walk->registers.value[HOST_SP] + SAVED_REGISTERS, value;
    for (unsigned i = 0; i < SAVED_COUNT; i++) {
        if (!stack_read(&walk->stack, saved + i * WORD, &value))
            return STEP_FAILED;
        registers_set(&walk->registers, SAVED_REGISTER(i), value);
    }
    return STEP_TAKEN;
}

/* A stub has no frame: the return address is still where the call has left it. */
static Step step_out_of_stub(Walk *walk)
{
    Registers *registers = &walk->registers;
    uint64_t return_address = registers->value[ARM64_LR];
    if (CALL_PUSHES_ADDRESS) {
        if (!stack_read(&walk->stack, registers->value[HOST_SP], &return_address))
            return STEP_FAILED;
        registers->value[HOST_SP] += WORD;
    } else if (!registers_have(registers, ARM64_LR)) {
        return STEP_FAILED;
    }
    registers->present &= ~(UINT64_C(1) << ARM64_LR);
    registers_set(registers, HOST_IP, return_address);
    return STEP_TAKEN;
}

/* A frame record is the caller's frame pointer, then the return address. */
static Step step_by_record(Walk *walk, bool may_switch_stacks)
{
    uint64_t record = walk->registers.value[HOST_FP], next, return_address;
    if (!registers_have(&walk->registers, HOST_FP))
        return STEP_FAILED;
    if (record == 0 && walk->by_record)
        return STEP_OUTERMOST;
    if ((record < walk->registers.value[HOST_SP] && !may_switch_stacks) || record % WORD != 0)
        return STEP_FAILED;
    if (!stack_read(&walk->stack, record, &next) ||
        !stack_read(&walk->stack, record + WORD, &return_address))
        return STEP_PAST_COPY;
    walk->registers.present = 0;
    registers_set(&walk->registers, HOST_FP, next);
    registers_set(&walk->registers, HOST_IP, return_address);
    registers_set(&walk->registers, HOST_SP, record + 2 * WORD);
    return return_address == 0 && next == 0 ? STEP_OUTERMOST : STEP_TAKEN;
}

/*
 * On x86-64 a Go frame ends with its record. On arm64 it starts with the return address, and each
 * caller's frame pointer is one word below its stack pointer.
 */
static Step step_out_of_go(Walk *walk, uint32_t frame_size)
{
    Registers *registers = &walk->registers;
    uint64_t start = registers->value[HOST_SP], end = start + frame_size;
    uint64_t slot = CALL_PUSHES_ADDRESS ? end : start, return_address;
    if (frame_size == 0)
        return step_out_of_stub(walk);
    bool has_record =
        registers_have(registers, HOST_FP) && registers->value[HOST_FP] == slot - WORD;
    if (!stack_read(&walk->stack, slot, &return_address))
        return has_record ? STEP_PAST_COPY : STEP_FAILED;
    if (!CALL_PUSHES_ADDRESS)
        registers_set(registers, HOST_FP, end - WORD);
    else if (has_record)
        stack_read(&walk->stack, slot - WORD, &registers->value[HOST_FP]);
    registers->present &= UINT64_C(1) << HOST_FP;
    registers_set(registers, HOST_IP, return_address);
    registers_set(registers, HOST_SP, CALL_PUSHES_ADDRESS ? end + WORD : end);
    return STEP_TAKEN;
}

/* Leaves the registers alone if it fails. */
static bool step_by_way_out(Walk *walk, const WayOut *way)
{
    Registers *registers = &walk->registers;
    uint64_t start = registers->value[HOST_SP], return_address;
    if (!way->found ||
        !stack_read(&walk->stack, start + (uint64_t)way->return_slot, &return_address))
        return false;
    registers->present &= way->frame_pointer == FRAME_POINTER_KEPT ? UINT64_C(1) << HOST_FP : 0;
    uint64_t saved;
    if (way->frame_pointer == FRAME_POINTER_SAVED &&
        stack_read(&walk->stack, start + (uint64_t)way->frame_pointer_slot, &saved))
        registers_set(registers, HOST_FP, saved);
    registers_set(registers, HOST_IP, return_address);
    registers_set(registers, HOST_SP, start + (uint64_t)way->return_slot + WORD);
    walk->by_record = false;
    return true;
}

/* Of a waiting thread, the kernel tells no register but the stack pointer. */
static bool recover_frame_pointer(Walk *walk, Place *place)
{
    const Arch host = ARCH_HOST;
    if (host != ARCH_X86_64 || registers_have(&walk->registers, HOST_FP))
        return false;
    if (!place->frame_sought)
        place->frame_bytes = way_in_frame_bytes(place->module, place->offset);
    place->frame_sought = true;
    if (place->frame_bytes == WAY_IN_UNKNOWN)
        return false;
    registers_set(&walk->registers, HOST_FP,
                  walk->registers.value[HOST_SP] + (uint64_t)place->frame_bytes);
    return true;
}

static bool holds_code_address(Walk *walk, uint32_t slot)
{
    uint64_t address;
    return stack_read(&walk->stack, walk->registers.value[HOST_SP] + slot, &address) &&
           find_place(walk, address - 1, true);
}

static Step step_by_size(Walk *walk, const GeneratedFrame *frame)
{
    uint32_t slot = frame->return_slot;
    if (frame->may_have_pushed && !holds_code_address(walk, slot))
        slot += WORD;
    WayOut way = {
        .found = true,
        .frame_pointer = frame->saves_frame_pointer ? FRAME_POINTER_SAVED : FRAME_POINTER_KEPT,
        .frame_pointer_slot = (int32_t)(slot - WORD),
        .return_slot = (int32_t)slot,
    };
    if (step_by_way_out(walk, &way))
        return STEP_TAKEN;
    return frame->keeps_record ? STEP_PAST_COPY : STEP_FAILED;
}

static Step step_out_of_generated(Walk *walk, const GeneratedFrame *frame)
{
    if (frame->kind == GENERATED_SIZED)
        return step_by_size(walk, frame);
    if (frame->kind == GENERATED_LOST)
        return STEP_FAILED;
    uint64_t record = walk->registers.value[HOST_FP], caller_sp;
    walk->by_record = false; /* a zero in the register may be a compiled method's data */
    Step outcome = step_by_record(walk, false);
    /* An interpreted method's variables lie between its record and its caller's frame. */
    if (outcome == STEP_TAKEN && frame->kind == GENERATED_INTERPRETED &&
        stack_read(&walk->stack, record - WORD, &caller_sp) && caller_sp > record)
        registers_set(&walk->registers, HOST_SP, caller_sp);
    return outcome;
}

static Step step(Walk *walk, const Place *place)
{
    bool knows_sp = RECORD_ENDS_FRAME || !walk->by_record;
    if (place->starts_process && registers_have(&walk->registers, HOST_FP) &&
        walk->registers.value[HOST_FP] == 0)
        return STEP_OUTERMOST;
    if (place->ends_signal)
        return knows_sp ? step_out_of_signal(walk) : STEP_FAILED;
    if (place->is_stub && !place->rule)
        return step_out_of_stub(walk);
    if (place->generated.kind != GENERATED_UNKNOWN)
        return step_out_of_generated(walk, &place->generated);
    if (place->go.kind == GO_FRAME_OUTERMOST)
        return STEP_OUTERMOST;
    bool switches = place->go.kind == GO_FRAME_SWITCHING;
    if (place->go.kind != GO_FRAME_NONE && knows_sp && !switches)
        return step_out_of_go(walk, place->go.size);
    if (step_by_way_out(walk, &place->way_out))
        return STEP_TAKEN;
    if (!place->rule || !knows_sp) {
        Step outcome = step_by_record(walk, switches);
        walk->by_record = true;
        return outcome;
    }
    walk->by_record = false;
    uint64_t before = walk->registers.value[HOST_SP];
    Step outcome =
        unwind_rule_apply(walk->unwinder->engine, place->rule, &walk->stack, &walk->registers);
    if (outcome == STEP_FAILED && recover_frame_pointer(walk, (Place *)place))
        outcome =
            unwind_rule_apply(walk->unwinder->engine, place->rule, &walk->stack, &walk->registers);
    return outcome == STEP_TAKEN && walk->registers.value[HOST_SP] < before ? STEP_FAILED : outcome;
}

/* Returns the caller's place, or NULL if that is not code or the result is full. */
static const Place *add_caller(Walk *walk, uint64_t address, bool interrupted)
{
    address &= CODE_ADDRESS_MASK;
    uint64_t inside = interrupted ? address : address - 1;
    const Place *place =
        walk->result->count < UNWIND_MAX_FRAMES ? find_place(walk, inside, !interrupted) : NULL;
    if (!place)
        return NULL;
    walk->places[walk->result->count] = place;
    walk->result->callers[walk->result->count++] = place->ends_signal ? address : inside;
    return place;
}

/* Where the present frame's return address is in the kernel's chain; past its end if nowhere. */
static size_t position_in_chain(const Walk *walk)
{
    uint64_t record = walk->input->registers->value[HOST_FP];
    size_t position = 1;
    for (; position < walk->input->chain_length && record != walk->registers.value[HOST_FP];
         position++)
        if (!stack_read(&walk->stack, record, &record))
            return SIZE_MAX;
    return position;
}

/* Tries the rule with no stack at all, to see where it looks. arm64's callers all keep a record. */
static bool keeps_record(Walk *walk, const Place *place)
{
    if (place->generated.kind == GENERATED_SIZED || place->generated.kind == GENERATED_LOST)
        return place->generated.keeps_record;
    if (!place->rule || ARCH_HOST == ARCH_ARM64)
        return !place->ends_signal;
    Registers registers = {0};
    registers_set(&registers, HOST_SP, walk->stack.start);
    registers_set(&registers, HOST_FP, walk->stack.start + UINT32_MAX);
    return unwind_rule_apply(walk->unwinder->engine, place->rule, &(StackCopy){0}, &registers) ==
           STEP_PAST_COPY;
}

static bool is_c_library(Unwinder *unwinder, Module *module)
{
    gpointer known;
    if (!g_hash_table_lookup_extended(unwinder->c_libraries, module, NULL, &known)) {
        uint64_t address;
        known =
            GINT_TO_POINTER(module && module_find_export(module, "__libc_start_main", &address));
        g_hash_table_insert(unwinder->c_libraries, module, known);
    }
    return known;
}

/*
 * The C library's call of main or of a thread's function has the same callers in every stack. In a
 * whole stack it is known by its depth, and by being where the library is first left.
 */
static void learn_start(Walk *walk)
{
    size_t count = walk->result->count;
    bool is_thread =
        count > 1 && walk->places[count - 1]->module == walk->places[count - 2]->module;
    size_t outside = is_thread ? 1 : MAX_START_FRAMES;
    if (count < outside + 2)
        return;
    size_t at = count - 1 - outside;
    const Place *call = walk->places[at];
    if (walk->places[at + 1]->module != call->module ||
        walk->places[at - 1]->module == call->module || !is_c_library(walk->unwinder, call->module))
        return;
    StartFrames *start = g_hash_table_lookup(walk->unwinder->starts, call);
    if (!start)
        g_hash_table_insert(walk->unwinder->starts, (gpointer)call, start = g_new(StartFrames, 1));
    start->count = outside;
    for (size_t i = 0; i < outside; i++) {
        start->addresses[i] = walk->result->callers[at + 1 + i];
        start->places[i] = walk->places[at + 1 + i];
    }
}

/* They may have been learnt in another process, with other addresses. */
static bool add_start(Walk *walk, const Place *call)
{
    const StartFrames *start = g_hash_table_lookup(walk->unwinder->starts, call);
    if (!start || walk->result->count + start->count > UNWIND_MAX_FRAMES)
        return false;
    for (size_t i = 0; i < start->count; i++)
        if (find_place(walk, start->addresses[i], true) != start->places[i])
            return false;
    for (size_t i = 0; i < start->count; i++)
        add_caller(walk, start->addresses[i] + 1, false);
    return true;
}

/* The chain skips the caller of a function without a frame record, so it ends at the first. */
static Step follow_chain(Walk *walk)
{
    for (size_t i = position_in_chain(walk); i < walk->input->chain_length; i++) {
        const Place *place = add_caller(walk, walk->input->chain[i], false);
        if (place && place->go.kind == GO_FRAME_OUTERMOST)
            return STEP_OUTERMOST;
        if (!place || !keeps_record(walk, place))
            break;
    }
    return STEP_FAILED;
}

void unwinder_walk(Unwinder *unwinder, const UnwindInput *input, UnwindResult *result)
{
    result->count = 0;
    result->complete = false;
    const Registers *registers = input->registers;
    if (!registers_have(registers, HOST_IP) || !registers_have(registers, HOST_SP))
        return;
    const Place *places[UNWIND_MAX_FRAMES];
    Walk walk = {.unwinder = unwinder,
                 .places = places,
                 .input = input,
                 .result = result,
                 .stack = {registers->value[HOST_SP], input->stack, input->stack_size},
                 .registers = *registers};
    Step outcome = STEP_FAILED;
    const Place *place = find_place(&walk, registers->value[HOST_IP], false);
    while (place && (outcome = step(&walk, place)) == STEP_TAKEN)
        place = add_caller(&walk, walk.registers.value[HOST_IP],
                           place->ends_signal || place->go.kind == GO_FRAME_INJECTED);
    if (outcome == STEP_OUTERMOST)
        learn_start(&walk);
    if (outcome == STEP_PAST_COPY)
        outcome = follow_chain(&walk);
    result->complete = outcome == STEP_OUTERMOST ||
                       (result->count > 0 && add_start(&walk, places[result->count - 1]));
}
