/* What a user can do about time in code that is not their own. */
#pragma once

#include "reports/analysis/analysis.h"

/* The facilities that have a verdict of their own: see causes.h. */
typedef enum {
    FACILITY_OTHER,
    FACILITY_LOCK,
    FACILITY_WAITING,
    FACILITY_ALLOCATOR,
    FACILITY_COPYING,
    FACILITY_KINDS,
} FacilityKind;

typedef struct Facility {
    const char *what;          /* completes "This is " */
    const char *remedy;        /* whole sentences */
    const char *memory_remedy; /* instead, where it waits for memory; or NULL */
    bool specific;             /* the remedy is worth giving even without a verdict */
    FacilityKind kind;
} Facility;

/*
 * NULL for the user's own code. Thin library code that is inlined there, such as iterators and
 * indexing, counts as the user's own: the loop around it is theirs to change.
 */
const Facility *facility_of(const InstructionCost *instruction);

/* The same for any place in the code. `function` and `frame` may be NULL. */
const Facility *facility_of_code(const Image *image, const Function *function,
                                 const SourceFrame *frame);

/*
 * Whether the user's line was inlined into a function of a facility, as a comparison is into a
 * sort. A thread's body is also inlined into a library's function, but does no work of that
 * library.
 */
bool facility_holds_callback(const Image *image, const SourceFrame *frame);

/* The general one of that kind. Not for FACILITY_OTHER. */
const Facility *facility_of_kind(FacilityKind kind);
