/* The few verdicts that a reader should see first. */
#pragma once

#include "reports/table/table.h"

#define FINDING_NO_VERDICT "no-verdict"

typedef struct {
    const char *verdict; /* or FINDING_NO_VERDICT */
    char *name;          /* the function, and the loop if the verdict is that loop's */
    char *advice;
    double share;
    double speedup;            /* of its code, if the advice is followed; not above 0 if unknown */
    const Function *lacking;   /* it would name a line if this function had lines; or NULL */
    const FunctionCost *owner; /* NULL for the whole program, and for code without samples */
    const SourceFrame *frame;  /* where its listing should open, or NULL */
} Finding;

/* An array of Finding, which frees their strings: the advice that would save most, with the time in
 * libraries at the user's lines that call them. Unless it is empty, it speaks of the heaviest
 * function or of more time than that has, or of the kernel if that has most of the time.
 */
GArray *findings_new(const Analysis *analysis);
GArray *findings_new_empty(void);
