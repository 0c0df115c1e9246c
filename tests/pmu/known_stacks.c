/*
 * Spends equal time under three known call stacks, one of them in a signal handler and one in a
 * thread of its own. It is built without frame pointers.
 */
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>

#define TURNS 200000L

/* A leaf, so its return address is only in the link register. */
__attribute__((noinline)) static void spin(void)
{
    long turns = TURNS;
    __asm__ volatile("1: .rept 98; nop; .endr; subs %0, %0, 1; b.ne 1b" : "+r"(turns) : : "cc");
}

__attribute__((noinline)) static int compare(const void *left, const void *right)
{
    spin();
    return *(const int *)left - *(const int *)right;
}

__attribute__((always_inline)) static inline void sort_pair(int *pair)
{
    qsort(pair, 2, sizeof *pair, compare);
}

__attribute__((noinline)) static int through_library(void)
{
    int pair[] = {2, 1};
    sort_pair(pair);
    return pair[0];
}

__attribute__((noinline)) static void on_signal(int number)
{
    if (number == SIGUSR1)
        spin();
}

__attribute__((noinline)) static void through_signal(void)
{
    signal(SIGUSR1, on_signal);
    raise(SIGUSR1);
}

__attribute__((noinline)) static void *in_thread(void *unused)
{
    spin();
    return unused;
}

int main(void)
{
    int smallest = through_library();
    through_signal();
    pthread_t thread;
    return pthread_create(&thread, NULL, in_thread, NULL) || pthread_join(thread, NULL) ||
           smallest != 1;
}
