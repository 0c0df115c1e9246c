/* The way to Capstone, which is loaded only when an instruction's text is wanted. */
#pragma once

#include <capstone/capstone.h>

typedef struct {
    typeof(cs_open) *open;
    typeof(cs_option) *option;
    typeof(cs_disasm) *disasm;
    typeof(cs_free) *free;
    typeof(cs_close) *close;
} Capstone;

/*
 * NULL if the library is missing, which the first call says on standard error. Any thread may call
 * it. The portable executable has its own, in packaging/portable.c.
 */
const Capstone *capstone_functions(void);
