/*
 * many_threads COUNT MILLISECONDS: starts that many threads and prints a line. Once its input ends,
 * each thread works for that much CPU time.
 */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

static pthread_barrier_t gate;
static long work_ns;

static long used_ns(void)
{
    struct timespec used;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
    return used.tv_sec * 1000000000L + used.tv_nsec;
}

static void *work(void *unused)
{
    pthread_barrier_wait(&gate);
    for (long end = used_ns() + work_ns; used_ns() < end;)
        for (volatile int i = 0; i < 50000; i++)
            continue;
    return unused;
}

int main(int count, char **words)
{
    if (count != 3)
        return 2;
    long threads = strtol(words[1], NULL, 10);
    work_ns = strtol(words[2], NULL, 10) * 1000000;
    pthread_attr_t small;
    pthread_attr_init(&small);
    pthread_attr_setstacksize(&small, 128 << 10);
    pthread_barrier_init(&gate, NULL, threads + 1);
    for (pthread_t thread; threads > 0; threads--)
        if (pthread_create(&thread, &small, work, NULL))
            return 1;
    puts("ready");
    fflush(stdout);
    while (getchar() != EOF)
        continue;
    pthread_barrier_wait(&gate);
    pthread_exit(NULL);
}
