/* A library for lifecycle.c to load, or a program for it to run. -DWORK names its one function. */
#include "lifecycle.h"

#include <stdlib.h>

#ifndef WORK
#define WORK part_work
#endif

BURNER(WORK)

void (*entry)(long) = WORK;

int main(int argc, char **argv)
{
    WORK(argc > 1 ? atol(argv[1]) : SPELL_MS);
}
