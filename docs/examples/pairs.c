/*
 * The programs behind `ipcprof demo`.   usage: pairs KERNEL SECONDS
 *
 * Runs one kernel again and again, then prints the units of useful work that it did, and the wall
 * time and CPU time that they took. Built without automatic vectorization.
 */
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <time.h>
#include <unistd.h>

#define KIB ((size_t)1024)
#define MIB (KIB * KIB)
#define LINE_BYTES 64
#define PAGE_BYTES 4096
#define HUGE_PAGE_BYTES (2 * MIB)
#define TABLE_WIDTH 1024
#define CHASE_STEPS 10000
#define MATRIX_SIDE 128
#define NOINLINE __attribute__((noinline))

#ifdef __x86_64__
#define WIDE_VECTORS __attribute__((target_clones("avx2", "default")))
#else
#define WIDE_VECTORS NOINLINE
#endif

typedef float Floats __attribute__((vector_size(32)));
#define LANES (sizeof(Floats) / sizeof(float))

static volatile sig_atomic_t time_is_up;
static volatile double result; /* so that the compiler keeps the work */

NOINLINE static size_t scale_scalar(void *data, size_t bytes)
{
    size_t count = bytes / 2 / sizeof(float);
    float *from = data, *to = from + count;
    for (size_t i = 0; i < count; i++)
        to[i] = 0.5F * to[i] + from[i];
    return count;
}

WIDE_VECTORS static size_t scale_simd(void *data, size_t bytes)
{
    size_t count = bytes / 2 / sizeof(Floats);
    Floats *from = data, *to = from + count;
    for (size_t i = 0; i < count; i++)
        to[i] = 0.5F * to[i] + from[i];
    return count * LANES;
}

NOINLINE static size_t add_each(void *data, size_t bytes)
{
    size_t count = bytes / 2 / sizeof(double);
    double *from = data, *to = from + count;
    for (size_t i = 0; i < count; i++)
        to[i] = from[i] + 1.7;
    return count;
}

NOINLINE static size_t divide_each(void *data, size_t bytes)
{
    size_t count = bytes / 2 / sizeof(double);
    double *from = data, *to = from + count;
    for (size_t i = 0; i < count; i++)
        to[i] = from[i] / 1.7;
    return count;
}

NOINLINE static size_t spin_wait(void *data, size_t bytes)
{
    (void)data;
    for (size_t i = 0; i < bytes && !time_is_up; i++)
        __asm__ volatile(".rept 24\n nop\n .endr");
    return 0;
}

NOINLINE static size_t chase(void *data, size_t bytes)
{
    static void **at;
    (void)bytes;
    void **node = at ? at : data;
    for (int step = 0; step < CHASE_STEPS; step++)
        node = *node;
    at = node;
    return CHASE_STEPS;
}

NOINLINE static size_t sum_one(void *data, size_t bytes)
{
    const double *values = data;
    size_t count = bytes / sizeof(double);
    double sum = 0;
    for (size_t i = 0; i < count; i++)
        sum += values[i];
    result = sum;
    return count;
}

NOINLINE static size_t sum_eight(void *data, size_t bytes)
{
    const double *values = data;
    size_t count = bytes / sizeof(double);
    double sums[8] = {0};
    for (size_t i = 0; i < count; i += 8) {
#pragma GCC unroll 8
        for (size_t k = 0; k < 8; k++)
            sums[k] += values[i + k];
    }
    result = sums[0] + sums[1] + sums[2] + sums[3] + sums[4] + sums[5] + sums[6] + sums[7];
    return count;
}

static size_t sum_and_sleep(void *data, size_t bytes)
{
    size_t work = 0;
    while (work < 32 * MIB)
        work += sum_one(data, bytes);
    nanosleep(&(struct timespec){.tv_nsec = 100000000}, NULL);
    return work;
}

/* Two floating-point operations for every eight bytes, each byte used once. */
WIDE_VECTORS static size_t dot_product(void *data, size_t bytes)
{
    size_t count = bytes / 2 / sizeof(Floats);
    const Floats *a = data, *b = a + count;
    Floats sums[4] = {0};
    for (size_t i = 0; i < count; i += 4) {
#pragma GCC unroll 4
        for (size_t k = 0; k < 4; k++)
            sums[k] += a[i + k] * b[i + k];
    }
    result = (sums[0] + sums[1] + sums[2] + sums[3])[0];
    return 2 * count * LANES;
}

/* The same operations, but each byte is used MATRIX_SIDE times. `b` is stored in column strips. */
WIDE_VECTORS static size_t matrix_product(void *data, size_t bytes)
{
    enum {
        SIDE = MATRIX_SIDE,
        ROW = SIDE / LANES
    };
    (void)bytes;
    const float *a = data;
    Floats *b = (Floats *)data + SIDE * ROW, *c = b + SIDE * ROW;
    for (size_t j = 0; j < ROW; j += 4) {
        for (size_t i = 0; i < SIDE; i++) {
            Floats sums[4] = {0};
            for (size_t n = 0; n < SIDE; n++) {
#pragma GCC unroll 4
                for (size_t k = 0; k < 4; k++)
                    sums[k] += a[i * SIDE + n] * b[j * SIDE + n * 4 + k];
            }
#pragma GCC unroll 4
            for (size_t k = 0; k < 4; k++)
                c[i * ROW + j + k] = sums[k];
        }
    }
    return (size_t)2 * SIDE * SIDE * SIDE;
}

#define RECORD_BYTES (2 * KIB)
#define RECORDS 10000
#define ITEMS 500000

/* Does a little with a record, and keeps the compiler from knowing what. */
NOINLINE static void visit(char *record)
{
    __asm__ volatile("" : : "r"(record) : "memory");
    record[0]++;
}

NOINLINE static size_t allocate_each(void *data, size_t bytes)
{
    (void)data;
    for (size_t i = 0; i < RECORDS; i++) {
        char *record = malloc(bytes);
        if (!record)
            abort();
        record[0] = 0;
        visit(record);
        free(record);
    }
    return RECORDS;
}

NOINLINE static size_t copy_each(void *data, size_t bytes)
{
    char *original = data, *copy = original + bytes / 2;
    for (size_t i = 0; i < RECORDS; i++)
        visit(memcpy(copy, original, bytes / 2));
    return RECORDS;
}

NOINLINE static size_t use_in_place(void *data, size_t bytes)
{
    (void)bytes;
    for (size_t i = 0; i < RECORDS; i++)
        visit(data);
    return RECORDS;
}

static pthread_mutex_t total_lock = PTHREAD_MUTEX_INITIALIZER;
static size_t total;

NOINLINE static void *count_in_batches(void *batch_size)
{
    size_t batch = *(size_t *)batch_size;
    for (size_t done = 0; done < ITEMS; done += batch) {
        volatile size_t own = 0;
        while (own < batch)
            own++;
        pthread_mutex_lock(&total_lock);
        total += own;
        pthread_mutex_unlock(&total_lock);
    }
    return NULL;
}

/* Two threads count, and each takes the lock after as many items as `bytes` has cache lines. */
static size_t count_together(void *data, size_t bytes)
{
    (void)data;
    size_t batch = bytes / LINE_BYTES;
    pthread_t other;
    total = 0;
    if (pthread_create(&other, NULL, count_in_batches, &batch) != 0)
        abort();
    count_in_batches(&batch);
    pthread_join(other, NULL);
    return total;
}

typedef struct {
    _Atomic size_t *counter;
    size_t batch;
} Share;

NOINLINE static void *add_to_counter(void *given)
{
    Share share = *(Share *)given;
    for (size_t done = 0; done < ITEMS; done += share.batch) {
        for (size_t i = 0; i < share.batch; i++)
            __asm__ volatile("");
        *share.counter += share.batch;
    }
    return NULL;
}

/* Two threads count items, and add each batch of them to counters that lie `apart` bytes apart. */
static size_t count_apart(void *data, size_t apart, size_t batch)
{
    Share own = {data, batch}, others = {(_Atomic size_t *)((char *)data + apart), batch};
    pthread_t other;
    if (pthread_create(&other, NULL, add_to_counter, &others) != 0)
        abort();
    add_to_counter(&own);
    pthread_join(other, NULL);
    return (size_t)2 * ITEMS;
}

static size_t count_side_by_side(void *data, size_t bytes)
{
    (void)bytes;
    return count_apart(data, sizeof(size_t), 1);
}

/* Some cores fetch lines in pairs, so one line apart would not be enough everywhere. */
static size_t count_padded(void *data, size_t bytes)
{
    return count_apart(data, bytes / 2, 1);
}

static size_t count_in_one(void *data, size_t bytes)
{
    (void)bytes;
    return count_apart(data, 0, 1);
}

static size_t count_then_add(void *data, size_t bytes)
{
    (void)bytes;
    return count_apart(data, 0, ITEMS);
}

/* The second of these puts the word together in a register. */
NOINLINE static size_t join_in_memory(void *data, size_t bytes)
{
    static volatile union {
        uint32_t halves[2];
        uint64_t whole;
    } word;
    const uint32_t *halves = data;
    uint64_t sum = 0;
    for (size_t i = 0; i < bytes / sizeof word; i++) {
        word.halves[0] = halves[2 * i + 1];
        word.halves[1] = halves[2 * i];
        sum ^= word.whole;
    }
    result = (double)sum;
    return bytes / sizeof word;
}

NOINLINE static size_t join_in_register(void *data, size_t bytes)
{
    const uint32_t *halves = data;
    uint64_t sum = 0;
    for (size_t i = 0; i < bytes / sizeof sum; i++)
        sum ^= (uint64_t)halves[2 * i] << 32 | halves[2 * i + 1];
    result = (double)sum;
    return bytes / sizeof sum;
}

NOINLINE static size_t sum_columns(const uint32_t *table, size_t rows, size_t pitch)
{
    uint32_t sum = 0;
    for (size_t column = 0; column < TABLE_WIDTH; column++)
        for (size_t row = 0; row < rows; row++)
            sum += table[row * pitch + column];
    result = sum;
    return rows * TABLE_WIDTH;
}

static size_t sum_bare_rows(void *data, size_t bytes)
{
    return sum_columns(data, bytes / 2 / sizeof(uint32_t) / TABLE_WIDTH, TABLE_WIDTH);
}

static size_t sum_padded_rows(void *data, size_t bytes)
{
    return sum_columns(data, bytes / 2 / sizeof(uint32_t) / TABLE_WIDTH,
                       TABLE_WIDTH + LINE_BYTES / sizeof(uint32_t));
}

static void fill_denormals(void *data, size_t bytes)
{
    double *numbers = data;
    for (size_t i = 0; i < bytes / sizeof(double); i++)
        numbers[i] = 1e-310;
}

/* A list with one node in each page, at a place that spreads the nodes over the cache's sets. */
static void fill_pages(void *data, size_t bytes)
{
    size_t pages = bytes / PAGE_BYTES;
    char *node = data;
    for (size_t count = 0, page = 0; count < pages; count++) {
        page = (page * UINT64_C(2862933555777941757) + 12345) & (pages - 1);
        size_t line = page % (PAGE_BYTES / LINE_BYTES - 1);
        node = *(char **)node = (char *)data + page * PAGE_BYTES + line * LINE_BYTES;
    }
}

static void fill_small_pages(void *data, size_t bytes)
{
    madvise(data, bytes, MADV_NOHUGEPAGE);
    fill_pages(data, bytes);
}

static void fill_huge_pages(void *data, size_t bytes)
{
    madvise(data, bytes, MADV_HUGEPAGE);
    fill_pages(data, bytes);
}

/* As floats, and in pairs as doubles, these are all ordinary numbers. */
static void fill_numbers(void *data, size_t bytes)
{
    float *numbers = data;
    for (size_t i = 0; i < bytes / sizeof(float); i++)
        numbers[i] = 1.25F;
}

/* One list through all the cache lines, in an order that no prefetcher can follow. */
static void fill_list(void *data, size_t bytes)
{
    size_t lines = bytes / LINE_BYTES;
    for (size_t line = 0; line < lines; line++) {
        size_t next = (line * UINT64_C(2862933555777941757) + 12345) & (lines - 1);
        *(void **)((char *)data + line * LINE_BYTES) = (char *)data + next * LINE_BYTES;
    }
}

/* Shares its CPU with a second process, which does the same for as long as this one lives. */
static void fill_beside_neighbour(void *data, size_t bytes)
{
    fill_numbers(data, bytes);
    cpu_set_t here = {0};
    CPU_SET(sched_getcpu(), &here);
    sched_setaffinity(0, sizeof here, &here);
    pid_t parent = getpid();
    if (fork() != 0)
        return;
    while (getppid() == parent)
        for (size_t work = 0; work < 4 * MIB;)
            work += sum_one(data, bytes);
    _exit(0);
}

typedef struct {
    const char *name;
    size_t (*run)(void *data, size_t bytes); /* returns the work done */
    void (*fill)(void *data, size_t bytes);
    size_t bytes; /* a power of two */
} Kernel;

static const Kernel kernels[] = {
    {"scalar", scale_scalar, fill_numbers, 256 * KIB},
    {"simd", scale_simd, fill_numbers, 256 * KIB},
    {"add", add_each, fill_numbers, 16 * KIB},
    {"divide", divide_each, fill_numbers, 16 * KIB},
    {"spin", spin_wait, fill_numbers, 16 * KIB},
    {"chase-l1", chase, fill_list, 16 * KIB},
    {"chase-dram", chase, fill_list, 256 * MIB},
    {"sum-one", sum_one, fill_numbers, 16 * KIB},
    {"sum-eight", sum_eight, fill_numbers, 16 * KIB},
    {"sleep", sum_and_sleep, fill_numbers, 16 * KIB},
    {"crowded", sum_one, fill_beside_neighbour, 16 * KIB},
    {"dot", dot_product, fill_numbers, 256 * MIB},
    {"matrix", matrix_product, fill_numbers, 256 * KIB},
    {"allocate", allocate_each, fill_numbers, RECORD_BYTES},
    {"copy", copy_each, fill_numbers, 2 * RECORD_BYTES},
    {"in-place", use_in_place, fill_numbers, RECORD_BYTES},
    {"lock-each", count_together, fill_numbers, LINE_BYTES},
    {"lock-batch", count_together, fill_numbers, 64 * KIB},
    {"side-by-side", count_side_by_side, fill_numbers, KIB},
    {"padded", count_padded, fill_numbers, KIB},
    {"one-counter", count_in_one, fill_numbers, KIB},
    {"own-counts", count_then_add, fill_numbers, KIB},
    {"small-pages", chase, fill_small_pages, 16 * MIB},
    {"huge-pages", chase, fill_huge_pages, 16 * MIB},
    {"join-stored", join_in_memory, fill_numbers, 16 * KIB},
    {"join", join_in_register, fill_numbers, 16 * KIB},
    {"denormals", divide_each, fill_denormals, 16 * KIB},
    {"bare-rows", sum_bare_rows, fill_numbers, 2 * MIB},
    {"padded-rows", sum_padded_rows, fill_numbers, 2 * MIB},
};

static void on_alarm(int signal_number)
{
    (void)signal_number;
    time_is_up = 1;
}

static double seconds_on(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static void run(const Kernel *kernel, void *data, double seconds)
{
    long microseconds = (long)(seconds * 1e6) + 1;
    struct itimerval timer = {.it_value = {microseconds / 1000000, microseconds % 1000000}};
    signal(SIGALRM, on_alarm);
    signal(SIGPROF, on_alarm);
    double wall = seconds_on(CLOCK_MONOTONIC), cpu = seconds_on(CLOCK_PROCESS_CPUTIME_ID);
    /* CPU time, so that a busy machine still yields enough samples. */
    setitimer(kernel->run == sum_and_sleep ? ITIMER_REAL : ITIMER_PROF, &timer, NULL);
    size_t work = 0, rounds = 0;
    for (; !time_is_up; rounds++)
        work += kernel->run(data, kernel->bytes);
    printf("%zu %f %f (%zu rounds)\n", work, seconds_on(CLOCK_MONOTONIC) - wall,
           seconds_on(CLOCK_PROCESS_CPUTIME_ID) - cpu, rounds);
}

int main(int count, char **words)
{
    for (size_t i = 0; count == 3 && i < sizeof kernels / sizeof *kernels; i++) {
        if (strcmp(words[1], kernels[i].name) != 0)
            continue;
        void *data = aligned_alloc(HUGE_PAGE_BYTES, kernels[i].bytes);
        if (!data) {
            perror("pairs");
            return 1;
        }
        kernels[i].fill(data, kernels[i].bytes);
        run(&kernels[i], data, strtod(words[2], NULL));
        free(data);
        return 0;
    }
    fputs("usage: pairs KERNEL SECONDS\n", stderr);
    return 2;
}
