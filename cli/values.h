/* The values of options, as people type them. Errors are ERROR_USAGE and name `option`. */
#pragma once

#include <glib.h>
#include <stdbool.h>

typedef struct {
    const char *suffix; /* in any case; "" for a bare number */
    double factor;
} ValueUnit;

typedef struct {
    const char *expected; /* for the error: "a time such as 10s" */
    double least, most;
    bool whole;
    const ValueUnit *units; /* ended by a NULL suffix */
} ValueKind;

/* A NULL `text`, for an option that was not given, leaves `value` as it is. */
bool value_parse(const char *option, const char *text, const ValueKind *kind, double *value,
                 GError **error);

/* Fails, listing the NULL-terminated `choices`. */
bool value_fail_choice(const char *option, const char *text, const char *const *choices,
                       GError **error);
