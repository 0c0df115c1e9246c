/*
 * Runs a known number of instructions: known_split ROUNDS. It starts once its input ends. Each
 * round takes 40 million, three quarters of them in heavy(), whose first loop is twice its second.
 */
#include <stdio.h>
#include <stdlib.h>

#define UNIT 10000000L

/* A hundred instructions per turn. */
#define RUN(instructions)                                                   \
    do {                                                                    \
        long turns = (instructions) / 100;                                  \
        __asm__ volatile("1: .rept 98; nop; .endr; subs %0, %0, 1; b.ne 1b" \
                         : "+r"(turns)                                      \
                         :                                                  \
                         : "cc");                                           \
    } while (0)

__attribute__((noinline)) static void heavy(void)
{
    RUN(2 * UNIT); /* half */
    RUN(UNIT);     /* second quarter */
}

__attribute__((noinline)) static void light(void)
{
    RUN(UNIT); /* last quarter */
}

int main(int count, char **words)
{
    while (getchar() != EOF)
        continue;
    for (long rounds = count > 1 ? strtol(words[1], NULL, 10) : 0; rounds > 0; rounds--) {
        heavy();
        light();
    }
    return 0;
}
