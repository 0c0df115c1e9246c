/* Whole numbers by stack and instruction, in one column per event, for formats that hold those. */
#pragma once

#include "reports/table/table.h"

typedef struct {
    const char *name;
    const char *unit; /* "count" or "nanoseconds" */
} LedgerColumn;

typedef struct {
    uint32_t thread, stack;
    const InstructionCost *instruction;
    uint64_t values[]; /* by column */
} LedgerEntry;

typedef struct {
    /* Samples, then each event scaled for multiplexing, then what replay estimates. */
    GArray *columns;            /* LedgerColumn */
    uint32_t leader;            /* the column that shares are shares of */
    GPtrArray *entries;         /* LedgerEntry */
    struct ReasonCode *reasons; /* private */
} Ledger;

/*
 * For a table by wait, the columns are samples, wall time, and the part of that off the CPU. A
 * wait's instruction then stands for its reason, and is called by the code that waits.
 */
Ledger *ledger_new(const Table *table);
void ledger_free(Ledger *ledger);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Ledger, ledger_free)
