/*
 * For the screen's tests. The main thread splits its time 3:1 between two functions until SIGUSR1,
 * then runs a third alone; SIGUSR2 ends the program. A helper thread has a hostile name.
 */
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <unistd.h>

#define ROUNDS 200000
#define KEEP __attribute__((noinline))

static volatile sig_atomic_t phase;
static volatile uint64_t sink = 1;

static inline __attribute__((always_inline)) uint64_t scramble(uint64_t value)
{
    return 0xffffffffffffffU / (value | 1) + value; /* inlined line */
}

KEEP static void heavy_work(void)
{
    uint64_t value = sink;
    for (int row = 0; row < 3 * ROUNDS / 1000; row++) { /* outer loop */
        for (int column = 0; column < 1000; column++)   /* inner loop */
            value = scramble(value);                    /* inlining call */
        sink = value;
    }
}

/* The offsets keep the compiler from merging the functions. */
#define WORK(name, offset)                    \
    KEEP static void name(void)               \
    {                                         \
        uint64_t value = sink;                \
        for (int i = 0; i < ROUNDS; i++)      \
            value = scramble(value + offset); \
        sink = value;                         \
    }

WORK(light_work, 1)
WORK(late_work, 2)
WORK(helper_work, 3)

KEEP static void early_phase(void)
{
    while (!phase) {
        heavy_work();
        light_work();
    }
}

static void *help(void *unused)
{
    pthread_setname_np(pthread_self(), "\033[31m<b>%s");
    while (!phase) {
        helper_work();
        usleep(20000);
    }
    return unused;
}

static void on_signal(int number)
{
    phase = number;
}

int main(void)
{
    signal(SIGUSR1, on_signal);
    signal(SIGUSR2, on_signal);
    pthread_t helper;
    pthread_create(&helper, NULL, help, NULL);
    printf("started \033[1min bold\033[0m\n");
    early_phase();
    while (phase != SIGUSR2)
        late_work();
    fprintf(stderr, "last words\n");
    return 7;
}
