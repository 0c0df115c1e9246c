/* A service of two processes whose threads take orders: shop SECONDS. It prints how many each took.
 */
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum {
    WORKERS = 2,
    CLERKS = 3,
    PRICING_STEPS = 200000,
    SUPPLIER_MICROSECONDS = 4000
};

static pthread_mutex_t stock_lock = PTHREAD_MUTEX_INITIALIZER;
static long orders;
static uint64_t takings;
static time_t closing_time;

static __attribute__((noinline)) uint64_t price(uint64_t item)
{
    for (int step = 0; step < PRICING_STEPS; step++)
        item = item * 6364136223846793005U + (item >> 32);
    return item % 100;
}

static __attribute__((noinline)) void reserve(uint64_t amount)
{
    pthread_mutex_lock(&stock_lock);
    usleep(SUPPLIER_MICROSECONDS); /* stands for a call to the supplier's server */
    orders++;
    takings += amount;
    pthread_mutex_unlock(&stock_lock);
}

static void *serve(void *unused)
{
    for (uint64_t item = 1; time(NULL) < closing_time; item++)
        reserve(price(item));
    return unused;
}

static void work(void)
{
    pthread_t clerks[CLERKS];
    for (int i = 0; i < CLERKS; i++)
        if (pthread_create(&clerks[i], NULL, serve, NULL) != 0)
            exit(EXIT_FAILURE);
    for (int i = 0; i < CLERKS; i++)
        pthread_join(clerks[i], NULL);
    printf("%ld orders for %lu\n", orders, (unsigned long)takings);
    exit(EXIT_SUCCESS);
}

int main(int argc, char **argv)
{
    closing_time = time(NULL) + (argc > 1 ? strtol(argv[1], NULL, 10) : 60);
    for (int i = 0; i < WORKERS; i++)
        if (fork() == 0)
            work();
    while (wait(NULL) > 0)
        continue;
    return 0;
}
