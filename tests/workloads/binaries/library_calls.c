/* Spends its time in a stub, the vDSO or the kernel: library_calls SECONDS stub|vdso|kernel */
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define ROUNDS 10000

/*
 * Few samples land on a stub's one jump, unless the call to it was mispredicted. In a program that
 * is not position-independent, these two addresses are those of stubs.
 */
static void copy_unpredictably(char *to, const char *from)
{
    static unsigned state;
    state = state * 1664525 + 1013904223;
    void *(*volatile choices[])(void *, const void *, size_t) = {memcpy, memmove};
    choices[state >> 31](to, from, 1);
}

int main(int argc, char **argv)
{
    if (argc != 3)
        return 2;
    static char from[64], to[64];
    struct timespec now;
    while ((double)clock() < atof(argv[1]) * CLOCKS_PER_SEC) {
        for (int i = 0; i < ROUNDS && argv[2][0] == 's'; i++)
            copy_unpredictably(to, from);
        for (int i = 0; i < ROUNDS && argv[2][0] == 'v'; i++)
            clock_gettime(CLOCK_MONOTONIC, &now);
        for (int i = 0; i < ROUNDS && argv[2][0] == 'k'; i++)
            syscall(SYS_getppid);
    }
    return 0;
}
