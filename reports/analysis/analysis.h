/*
 * A profile after blame, pooling and extrapolation: what each instruction cost. It is an immutable
 * snapshot, usable from any thread without the profile's lock, for as long as the profile lives.
 */
#pragma once

#include "reports/analysis/cost.h"
#include "reports/analysis/filter.h"
#include "reports/analysis/loop.h"
#include "reports/analysis/wall.h"
#include "symbolize/decode/dry_run.h"

typedef struct FunctionCost FunctionCost;

/* The data of one load or store. All zeros if it is unknown. */
typedef struct {
    double bytes;       /* that one thread touches with it */
    double working_set; /* the same, and what else its loop touches before it returns to a line */
    double shared_set;  /* the same for all the threads that run at once */
    double near_part;   /* of its samples, those within L1's size of the sample before */
    bool tiled;         /* it keeps to a small part of its data for a while */
} Footprint;

/* Whether other threads use the cache lines of an access at the same time, and one side writes. */
typedef enum {
    SHARING_UNKNOWN,
    SHARING_NONE,
    SHARING_LINE, /* other bytes of the line: false sharing */
    SHARING_DATA, /* the same bytes */
} Sharing;

/* One thread at one address. */
typedef struct {
    uint64_t address;
    pid_t pid, tid;
    const FunctionCost *function;
    uint32_t index; /* of an instruction in its flow that goes there: a store, if there is one */
    double samples; /* among the sampled addresses */
} LineUser;

/* The cache line at which an access meets other threads most. */
typedef struct {
    uint64_t address;
    uint32_t line_count; /* of all such lines among its sampled addresses */
    uint32_t user_count;
    LineUser users[]; /* by address */
} SharedLine;

typedef struct InstructionCost {
    const FunctionCost *owner;
    uint32_t index;           /* in the owner's flow; FLOW_NONE without one */
    uint64_t offset, address; /* in the image; as objdump shows it */
    const SourceFrame *frame; /* or NULL */
    Cost cost;
    double *events;       /* scaled sums by event, or NULL if there are none */
    const Access *access; /* or NULL */
    Motion motion;        /* of its data address, in its innermost loop */
    bool on_chain;        /* of that loop */
    double chain_cycles;  /* that it adds to that chain */
    bool on_path;         /* it runs in most iterations of that loop */
    /* For a load: the store just before it that holds some but not all of its bytes; or NULL. */
    const Instruction *blocker;
    Sharing sharing;
    SharedLine *shared_line; /* with SHARING_LINE and SHARING_DATA */
    Footprint footprint;
} InstructionCost;

/* What an instruction does in its innermost loop: as in InstructionCost, which only some have. */
typedef struct {
    Motion motion;
    bool on_chain, on_path;
    double chain_cycles;
    const Instruction *blocker;
} LoopPart;

static inline void instruction_set_part(InstructionCost *instruction, const LoopPart *part)
{
    instruction->motion = part->motion;
    instruction->on_chain = part->on_chain;
    instruction->chain_cycles = part->chain_cycles;
    instruction->on_path = part->on_path;
    instruction->blocker = part->blocker;
}

/* One per function, and one per image for the addresses that have no name. */
struct FunctionCost {
    const Image *image;
    const Function *function; /* NULL for the unnamed addresses */
    const Flow *flow;         /* NULL without code */
    GPtrArray *instructions;  /* InstructionCost in address order: those that ran or had samples */
    InstructionCost **by_index; /* with a flow: by its instruction, NULL for the others */
    const Access **accesses;    /* the same, also of those without a cost; NULL if there are none */
    LoopModel *loops;           /* with a flow: by its loop */
    LoopPart *parts;            /* with loops: by index in the flow */
    Cost cost;
};

/* NULL without code. */
static inline const Instruction *instruction_code(const InstructionCost *instruction)
{
    const Flow *flow = instruction->owner->flow;
    return flow ? &flow->instructions[instruction->index] : NULL;
}

/* Its innermost loop, or NULL. */
static inline const LoopModel *instruction_loop(const InstructionCost *instruction)
{
    const FunctionCost *owner = instruction->owner;
    uint32_t loop = owner->flow ? flow_loop_of(owner->flow, instruction->index) : FLOW_NONE;
    return loop == FLOW_NONE ? NULL : &owner->loops[loop];
}

/* Whose account some time goes to, if it was spent in a library or the kernel. */
typedef struct {
    uint32_t call; /* the stack whose innermost call is the user's last; STACK_ROOT if none is */
    const struct Facility *facility; /* what the time is for; NULL in the user's own code */
    const Function *callee; /* what that call entered; NULL if it has no name, or is the kernel */
} Charge;

/* The counts that share a thread, a stack, a blamed instruction and a way into the kernel. */
typedef struct {
    uint32_t thread, stack;
    const InstructionCost *instruction;
    EntryCause entry_cause;
    const Function *entry_function; /* that called or faulted, or NULL */
    uint64_t entry_offset;          /* of that instruction */
    Charge charge;
    double samples, cycles;
    uint64_t *totals; /* unscaled sums of periods, by event */
} Trace;

/* A StackNode, resolved. */
typedef struct {
    uint32_t caller;
    const Image *image;       /* NULL in the two roots */
    const Function *function; /* or NULL */
    uint64_t offset;
    const SourceFrame *frame; /* or NULL */
} CallSite;

/* One thing that the kernel does for the program: a system call, page faults or interrupts. */
typedef struct {
    EntryCause cause;
    const char *name;         /* of a system call, if it is known */
    const Function *function; /* the user function from which it takes most time, or NULL */
    double share;             /* of all the time; NAN if the kernel was not sampled */
    double per_second;        /* of wall time, extrapolated; NAN if unknown */
} KernelCall;

typedef struct {
    double share;  /* of the CPU time, sampled or not; NAN if unknown */
    GArray *calls; /* KernelCall, by share and then by rate */
} KernelWork;

/* With fewer samples, which access stalls most is left open. */
#define LEAST_ACCESS_SAMPLES 20

/* Of some accesses, the one that waits most for memory; failing that, the one with most cycles. */
typedef struct {
    const InstructionCost *access; /* or NULL */
    double wait, cycles;
} Stalling;

/* `candidate` is one instruction with all of its cost there. Only an access can be chosen. */
void stalling_add(Stalling *stalling, Stalling candidate);

/* The sums of one thread, one bucket, or any set of instructions. */
typedef struct {
    Cost cost;
    double *events; /* as in InstructionCost */
    Stalling stalling;
} Slice;

typedef struct {
    Filter filter;
    ProfileInfo info;
    GPtrArray *warnings; /* the profile's, and what the analysis found */
    GArray *events;      /* Event; samples and totals are of the filtered part */
    CoreType core_types[PROFILE_MAX_CORE_TYPES];
    uint32_t core_type_count;
    GArray *threads;     /* Thread */
    GHashTable *sources; /* interned path -> Source */

    uint64_t from_ns, to_ns, bucket_ns; /* the time covered */
    double cpu_seconds;
    bool has_cycles;            /* if not, `cycles` are weights in the first event's unit */
    bool has_instructions;      /* counted, or verified somewhere */
    double seconds_per_cycle;   /* NAN if unknown */
    double verified_samples;    /* inside the replayed windows that it rests on */
    uint32_t stretches;         /* between system calls, in those windows that are rounds */
    bool lends_stacks;          /* some samples have borrowed their stacks: see lending.h */
    bool counts_by_stack;       /* instructions were sampled with stacks of their own */
    bool has_top_down;          /* stalls come from counters, not from estimates */
    bool estimates_memory;      /* all but the wait for memory, for which no event counts */
    bool skids;                 /* counters' samples land an unknown way past their cause */
    bool stand_in[STALL_COUNT]; /* the CPU has no exact event for it */

    GPtrArray *functions; /* FunctionCost, heaviest first */
    GPtrArray *accesses;  /* owns what the instructions point to */
    GArray *traces;       /* Trace */
    GArray *stacks;       /* CallSite, indexed like the profile's stacks */
    KernelWork kernel;
    Wall wall;
    Slice total;
    Slice *by_thread; /* indexed like `threads` */
    Slice by_bucket[PROFILE_BUCKETS];
} Analysis;

/* NULL if it neither has samples nor was counted. */
const FunctionCost *analysis_find_function(const Analysis *analysis, const Function *function);

void slice_add(Slice *slice, const Analysis *analysis, const InstructionCost *instruction);
void slice_clear(Slice *slice);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Slice, slice_clear)

/* reports/analyze.h makes one. */
const Analysis *analysis_ref(const Analysis *analysis);
void analysis_unref(const Analysis *analysis);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Analysis, analysis_unref)
