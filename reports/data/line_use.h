/* How much of the cache lines that an access fetches is of use to the code around it. */
#pragma once

#include "reports/data/data_names.h"
#include "reports/diagnose/accesses.h"

/*
 * "Around" is the access's innermost loop, or else its function, as far as that was seen to run.
 * Bytes are for one item: a structure, or else one step of the access.
 */
typedef struct {
    double used, fetched; /* NAN if unknown, as for an address that does not move */
    GPtrArray *fields;    /* the DataFields in use; NULL unless it is a structure */
    guint certain;        /* so many come first. The code chooses among the others as it runs */
    uint64_t span;        /* bytes from the first of those to the last */
    bool reads_all;       /* each of those is read */
    bool writes_only;     /* none is */
    bool walks;           /* it goes through an array of the structures, at a steady step */
    bool calls;           /* the code calls functions, which may use more */
} LineUse;

LineUse line_use_of(const InstructionCost *instruction, const AccessSummary *access);

/* `used` over `fetched`; NAN if unknown. */
double line_use_share(const LineUse *use);

void line_use_clear(LineUse *use);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(LineUse, line_use_clear)
