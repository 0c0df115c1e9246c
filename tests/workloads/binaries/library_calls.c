/* Spends its time in a stub, the vDSO or the kernel: library_calls SECONDS stub|vdso|kernel */
#include <link.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <time.h>
#include <unistd.h>

#define ROUNDS 10000

#pragma weak _DYNAMIC /* a static build has none */

static void stop(int number)
{
    _exit(number != SIGPROF);
}

static ElfW(Addr) dynamic_entry(ElfW(Sxword) tag)
{
    const ElfW(Dyn) *entry = _DYNAMIC;
    while (entry->d_tag != tag)
        entry++;
    return entry->d_un.d_ptr;
}

/*
 * Hardly a sample lands on a stub's one jump, so this makes memcpy's stub jump to itself. Needs
 * -fno-PIE -no-pie, where a function's address is its stub's, and -z norelro.
 */
static void spin_in_stub(double seconds)
{
    const ElfW(Sym) *symbols = (const void *)dynamic_entry(DT_SYMTAB);
    const char *names = (const char *)dynamic_entry(DT_STRTAB);
    const ElfW(Rela) *slot = (const void *)dynamic_entry(DT_JMPREL);
    while (strcmp(names + symbols[ELF64_R_SYM(slot->r_info)].st_name, "memcpy") != 0)
        slot++;
    void (*volatile stub)(void) = (void (*)(void))memcpy;
    *(void (*volatile *)(void))slot->r_offset = stub;
    signal(SIGPROF, stop);
    setitimer(ITIMER_PROF, &(struct itimerval){.it_value.tv_usec = (long)(seconds * 1e6)}, NULL);
    stub();
}

int main(int argc, char **argv)
{
    if (argc != 3)
        return 2;
    if (argv[2][0] == 's')
        spin_in_stub(atof(argv[1]));
    struct timespec now;
    while ((double)clock() < atof(argv[1]) * CLOCKS_PER_SEC) {
        for (int i = 0; i < ROUNDS && argv[2][0] == 'v'; i++)
            clock_gettime(CLOCK_MONOTONIC, &now);
        for (int i = 0; i < ROUNDS && argv[2][0] == 'k'; i++)
            syscall(SYS_getppid);
    }
    return 0;
}
