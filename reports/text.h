/* Pieces of the text report that other plain-text output shares. */
#pragma once

#include "reports/table.h"

#include <stdio.h>

/* Fills lines of 80 columns. The first starts with `lead`, and the others are indented as far. */
void text_write_paragraph(FILE *out, const char *lead, const char *text);
