/* Pieces of the text report that other plain-text output shares. */
#pragma once

#include "reports/table.h"

#include <glib.h>
#include <stdio.h>

/* Fills lines of 80 columns. The first starts with `lead`, and the others are indented as far. */
void text_write_paragraph(FILE *out, const char *lead, const char *text);

/* Short strings side by side, none split between lines. */
void text_write_items(FILE *out, const GPtrArray *items);
