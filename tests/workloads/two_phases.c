/* Spends CPU time in first(), then in second().   usage: two_phases SECONDS SECONDS [STATUS] */
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

static volatile unsigned long sink;

static double cpu_seconds(void)
{
    return (double)clock() / CLOCKS_PER_SEC;
}

__attribute__((noinline)) static void first(void)
{
    for (unsigned long i = 0; i < 1000000; i++)
        sink += i; /* FIRST */
}

__attribute__((noinline)) static void second(void)
{
    for (unsigned long i = 0; i < 1000000; i++)
        sink ^= i;
}

int main(int count, char **words)
{
    double change = strtod(words[1], NULL), end = change + strtod(words[2], NULL);
    puts("started");
    fflush(stdout);
    while (cpu_seconds() < change)
        first();
    while (cpu_seconds() < end)
        second();
    return count > 3 ? (int)strtol(words[3], NULL, 10) : 0;
}
