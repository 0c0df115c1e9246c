/* Seeded random x86-64 programs, with every kind of branch and operand that the translator changes.
 */
#pragma once

#include <glib.h>
#include <stdint.h>

/* From the program's address on: code, then data, then the stack. */
#define PROGRAM_DATA 0x20000
#define PROGRAM_BYTES 0x24000

typedef struct {
    uint64_t entry; /* a function that ignores the registers that it is given */
    /* It has stored all its registers when it makes its one system call, which ends here. */
    uint64_t end;
    uint64_t stack_pointer; /* outside of its loops and calls */
    GArray *starts;         /* uint64_t: the addresses of some of its instructions */
} Program;

/* Overwrites PROGRAM_BYTES of `memory`, where the program will also run. */
Program program_generate(uint8_t *memory, uint32_t seed);
void program_clear(Program *program);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Program, program_clear)
