/*
 * For the screen's tests.   usage: screen [CPU_MILLISECONDS]
 * Three functions share the time 12:4:1, the last in a thread with a hostile name. After SIGUSR1 a
 * fourth runs alone, and SIGUSR2 ends the program. The tests filter by "_chore", which no function
 * of the kernel has in its name.
 */
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#define ROUNDS 200000
#define KEEP __attribute__((noinline))

static volatile sig_atomic_t phase;
static volatile uint64_t sink = 1;
static sem_t helper_turn;

static inline __attribute__((always_inline)) uint64_t scramble(uint64_t value)
{
    return 0xffffffffffffffU / (value | 1) + value; /* inlined line */
}

KEEP static void heavy_chore(void)
{
    uint64_t value = sink;
    for (int row = 0; row < 3 * ROUNDS / 1000; row++) { /* outer loop */
        for (int column = 0; column < 1000; column++)   /* inner loop */
            value = scramble(value);                    /* inlining call */
        sink = value;
    }
}

/* The offsets keep the compiler from merging the functions. */
#define WORK(name, offset)                      \
    KEEP static void name(void)                 \
    {                                           \
        uint64_t value = sink;                  \
        for (int i = 0; i < ROUNDS; i++)        \
            value = scramble(value + (offset)); \
        sink = value;                           \
    }

WORK(light_chore, 1)
WORK(late_chore, 2)
WORK(helper_chore, 3)

KEEP static void early_phase(long milliseconds)
{
    for (unsigned turn = 0; !phase; turn++) {
        heavy_chore();
        light_chore();
        if (turn % 4 == 0)
            sem_post(&helper_turn);
        if (milliseconds && clock() / (CLOCKS_PER_SEC / 1000) > milliseconds)
            exit(0);
    }
}

static void *help(void *unused)
{
    pthread_setname_np(pthread_self(), "\033[31m<b>%s");
    while (!phase) {
        if (sem_wait(&helper_turn) == 0)
            helper_chore();
    }
    return unused;
}

static void on_signal(int number)
{
    phase = number;
}

int main(int count, char **words)
{
    signal(SIGUSR1, on_signal);
    signal(SIGUSR2, on_signal);
    sem_init(&helper_turn, 0, 0);
    pthread_t helper;
    pthread_create(&helper, NULL, help, NULL);
    printf("started \033[1min bold\033[0m\n");
    early_phase(count > 1 ? strtol(words[1], NULL, 10) : 0);
    while (phase != SIGUSR2)
        late_chore();
    fprintf(stderr, "last words\n");
    return 7;
}
