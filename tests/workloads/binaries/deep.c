/* Works at the bottom of a recursion with frames of about 1 KiB: deep SECONDS DEPTH... */
#include <stdlib.h>
#include <time.h>

__attribute__((noinline)) void bottom(void)
{
    for (int i = 0; i < 300000; i++)
        __asm__ volatile("");
}

__attribute__((noinline)) void descend(int depth)
{
    char room[1024];
    if (depth > 1)
        descend(depth - 1);
    else
        bottom();
    __asm__ volatile("" : : "r"(room) : "memory");
}

int main(int argc, char **argv)
{
    for (int i = 2; i < argc; i++)
        while ((double)clock() < (i - 1) * atof(argv[1]) * CLOCKS_PER_SEC)
            descend(atoi(argv[i]));
    return 0;
}
