/* A fixed job, which the tests of diff and of merging edit and build again. */
#include <stdio.h>

#define NOINLINE __attribute__((noinline))
#define KEEP(value) __asm__ volatile("" : "+r"(value))
#define ROUNDS 100
#define STEADY_STEPS 1000000UL
#define EDITED_STEPS 3000000UL

/* Dependent multiplications take the same time whatever else the core is doing. */
NOINLINE static unsigned long steady(unsigned long x)
{
    for (unsigned long i = 0; i < STEADY_STEPS; i++)
        x *= x | 1; /* STEADY */
    return x;
}

NOINLINE static unsigned long edited(unsigned long x)
{
    unsigned long a = 1, b = 2, c = 3, d = 4;
    for (unsigned long i = 0; i < EDITED_STEPS; i++) {
        x += i, a += i, b ^= i, c -= i, d |= i; /* EDITED */
        KEEP(x);
        KEEP(a);
        KEEP(b);
        KEEP(c);
        KEEP(d);
    }
    return x + a + b + c + d;
}

int main(void)
{
    unsigned long x = 3;
    for (int round = 0; round < ROUNDS; round++)
        x = edited(steady(x | 3));
    printf("%lu\n", x);
    return 0;
}
