/* Spends its time in a stub, the vDSO or the kernel: library_calls SECONDS stub|vdso|kernel */
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define ROUNDS 10000

static volatile size_t one = 1;

int main(int argc, char **argv)
{
    if (argc != 3)
        return 2;
    static char from[64], to[64];
    struct timespec now;
    while ((double)clock() < atof(argv[1]) * CLOCKS_PER_SEC) {
        for (int i = 0; i < ROUNDS && argv[2][0] == 's'; i++)
            __asm__ volatile("" : : "r"(memcpy(to, from, one)), "r"(from) : "memory");
        for (int i = 0; i < ROUNDS && argv[2][0] == 'v'; i++)
            clock_gettime(CLOCK_MONOTONIC, &now);
        for (int i = 0; i < ROUNDS && argv[2][0] == 'k'; i++)
            syscall(SYS_getppid);
    }
    return 0;
}
