/*
 * Runs two copies of a function in anonymous memory, as a JIT compiler would, each for SECONDS.
 * With "map", it lists the first copy before that runs, and the second only afterwards.
 * Build with frame pointers. Usage: generated SECONDS [map]
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#define ROUNDS 200000
#define PAGE_BYTES 65536

typedef void Callback(void);
typedef void Generated(Callback *callback);

extern const char __start_pattern_code[], __stop_pattern_code[];

__attribute__((section("pattern_code"), used)) static void pattern(Callback *callback)
{
    for (int i = 0; i < ROUNDS; i++)
        __asm__ volatile("");
    callback();
    __asm__ volatile("");
}

static void called_back(void)
{
    for (int i = 0; i < ROUNDS; i++)
        __asm__ volatile("");
}

static char *generate(void)
{
    char *code = mmap(NULL, PAGE_BYTES, PROT_READ | PROT_WRITE | PROT_EXEC,
                      MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (code == MAP_FAILED)
        exit(1);
    memcpy(code, __start_pattern_code, __stop_pattern_code - __start_pattern_code);
    __builtin___clear_cache(code, code + PAGE_BYTES);
    return code;
}

static void list(FILE *map, const char *code, const char *name)
{
    if (!map)
        return;
    fprintf(map, "%lx %x %s\n", (unsigned long)code, PAGE_BYTES, name);
    fflush(map);
}

__attribute__((noinline)) void run_until(Generated *code, double seconds)
{
    while ((double)clock() < seconds * CLOCKS_PER_SEC)
        code(called_back);
}

int main(int argc, char **argv)
{
    char path[64];
    snprintf(path, sizeof path, "/tmp/perf-%d.map", getpid());
    FILE *map = argc > 2 ? fopen(path, "w") : NULL;
    double seconds = argc > 1 ? atof(argv[1]) : 0;
    char *early = generate(), *late = generate();
    list(map, early, "early copy");
    run_until((Generated *)early, seconds);
    run_until((Generated *)late, 2 * seconds);
    list(map, late, "late copy");
    return 0;
}
