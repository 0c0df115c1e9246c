/* What commands say, and where their results go. */
#pragma once

#include "cli/options.h"

/* Prints "ipcprof: ..." on standard error, with further lines indented. */
void console_message(const char *format, ...) G_GNUC_PRINTF(1, 2);

/* Prints the analysis's warnings the same way. */
void console_warnings(const Analysis *analysis);

/* These draw one line on standard error, if that is a terminal and the work takes a while. */
void console_status(const char *format, ...) G_GNUC_PRINTF(1, 2);
void console_progress(const char *activity, uint64_t done, uint64_t total);
void console_clear_progress(void);

/* A result on its way to standard output, or to a file that it replaces only once it is whole. */
typedef struct Output Output;

/* A NULL `path`, or "-", is standard output. */
Output *output_open(const char *path, GError **error);
FILE *output_stream(const Output *output);
bool output_commit(Output *output, GError **error);
void output_free(Output *output);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Output, output_free)

/* The output for the report that the options ask for. */
Output *console_open_report(const Options *options, GError **error);

/* Loads `paths` (NULL-terminated; empty for the default file), with progress. */
Profile *console_load(const Options *options, const char *const *paths, bool lines, GError **error);

/* Writes the report that the options ask for, and commits it. */
bool console_report(const Options *options, Profile *profile, Output *output, GError **error);
