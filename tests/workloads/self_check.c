/*
 * Fails at the first sign that anything has meddled with it. Prints "ready", runs until SIGTERM,
 * then prints its number of rounds.   usage: self_check FILE
 */
#include <fcntl.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#define TABLE_WORDS 4096
#define RECORD_BYTES 1000
#define RECORDS 64
#define LARGE_WRITE_BYTES (256 << 10)
#define SIGNALS_PER_ROUND 4
#define UNTOUCHED_PAGES 512
#define PAGE 4096

#define REQUIRE(condition) require(condition, #condition)

static volatile sig_atomic_t ending, signals_seen;
static pthread_t main_thread;
static sem_t wants_signals;
static int pipe_ends[2];

static void require(bool holds, const char *what)
{
    if (!holds) {
        perror(what);
        _exit(1);
    }
}

static void on_signal(int number, siginfo_t *info, void *context)
{
    (void)context;
    if (number == SIGTERM) {
        ending = true;
        return;
    }
    REQUIRE(number == SIGRTMIN && info->si_code == SI_QUEUE);
    REQUIRE(info->si_value.sival_int == signals_seen);
    signals_seen++;
}

/* Uses integer and vector registers, the flags and memory. */
__attribute__((noinline)) static uint64_t compute(void)
{
    static volatile uint64_t table[TABLE_WORDS];
    uint64_t state = 1;
    double sum = 0;
    for (int i = 0; i < TABLE_WORDS; i++)
        table[i] = (uint64_t)i;
    for (int i = 0; i < 100000; i++) {
        state = state * 6364136223846793005U + table[state >> 52];
        table[i % TABLE_WORDS] = state;
        sum += (double)(state >> 40);
    }
    return state ^ (uint64_t)sum;
}

static void check_file(int writer, int reader, long round)
{
    off_t offset = round % RECORDS * RECORD_BYTES;
    if (offset == 0)
        REQUIRE(lseek(writer, 0, SEEK_SET) == 0 && lseek(reader, 0, SEEK_SET) == 0);
    REQUIRE(lseek(writer, 0, SEEK_CUR) == offset && lseek(reader, 0, SEEK_CUR) == offset);
    char written[RECORD_BYTES], found[RECORD_BYTES];
    memset(written, (char)round, sizeof written);
    REQUIRE(write(writer, written, sizeof written) == sizeof written);
    REQUIRE(read(reader, found, sizeof found) == sizeof found);
    REQUIRE(memcmp(written, found, sizeof found) == 0);
}

/* A stop inside any of these would cut it short. */
static void check_blocking_calls(int epoll, long round)
{
    static char block[LARGE_WRITE_BYTES];
    struct epoll_event event;
    if (round % 3 == 0)
        REQUIRE(write(pipe_ends[1], block, sizeof block) == sizeof block);
    else if (round % 3 == 1)
        REQUIRE(epoll_wait(epoll, &event, 1, 1) == 0);
    else
        REQUIRE(nanosleep(&(struct timespec){.tv_nsec = 100000}, NULL) == 0);
}

static void check_untouched(void *pages)
{
    unsigned char resident[UNTOUCHED_PAGES];
    REQUIRE(mincore(pages, UNTOUCHED_PAGES * PAGE, resident) == 0);
    REQUIRE(!memchr(resident, 1, sizeof resident));
}

static void *drain_pipe(void *unused)
{
    for (char part[16384];;)
        REQUIRE(read(pipe_ends[0], part, sizeof part) > 0);
    return unused;
}

static void *send_signals(void *unused)
{
    for (int sent = 0;; sent++) {
        if (sent % SIGNALS_PER_ROUND == 0)
            REQUIRE(sem_wait(&wants_signals) == 0);
        REQUIRE(pthread_sigqueue(main_thread, SIGRTMIN, (union sigval){.sival_int = sent}) == 0);
    }
    return unused;
}

/* SIGTERM stays blocked but for a moment in each round, so that it interrupts nothing. */
static void set_up(sigset_t *terminate)
{
    sigemptyset(terminate);
    sigaddset(terminate, SIGTERM);
    pthread_sigmask(SIG_BLOCK, terminate, NULL);
    struct sigaction action = {.sa_sigaction = on_signal, .sa_flags = SA_SIGINFO};
    sigaction(SIGTERM, &action, NULL);
    sigaction(SIGRTMIN, &action, NULL);
    sigaction(SIGWINCH, &action, NULL);
    main_thread = pthread_self();
    REQUIRE(sem_init(&wants_signals, 0, 0) == 0 && pipe(pipe_ends) == 0);
    pthread_t helper;
    REQUIRE(pthread_create(&helper, NULL, drain_pipe, NULL) == 0);
    REQUIRE(pthread_create(&helper, NULL, send_signals, NULL) == 0);
}

int main(int count, char **words)
{
    REQUIRE(count == 2);
    int writer = open(words[1], O_WRONLY | O_CREAT, 0600), reader = open(words[1], O_RDONLY);
    int epoll = epoll_create1(0);
    void *untouched = mmap(NULL, UNTOUCHED_PAGES * PAGE, PROT_READ | PROT_WRITE,
                           MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    madvise(untouched, UNTOUCHED_PAGES * PAGE, MADV_NOHUGEPAGE);
    sigset_t terminate;
    set_up(&terminate);
    uint64_t expected = compute();
    puts("ready");
    fflush(stdout);

    long round = 0;
    for (; !ending; round++) {
        sem_post(&wants_signals);
        do
            REQUIRE(compute() == expected);
        while (signals_seen < (round + 1) * SIGNALS_PER_ROUND);
        for (int i = 0; i < 3; i++)
            REQUIRE(compute() == expected);
        check_file(writer, reader, round);
        check_blocking_calls(epoll, round);
        check_untouched(untouched);
        pthread_sigmask(SIG_UNBLOCK, &terminate, NULL);
        pthread_sigmask(SIG_BLOCK, &terminate, NULL);
    }
    printf("%ld\n", round);
    return 0;
}
