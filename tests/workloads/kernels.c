/*
 * kernels NAME BYTES SECONDS: runs one loop over about BYTES of data for that much CPU time. Prints
 * the iterations of its innermost loop, as the source has it, and the nanoseconds that each took.
 */
#include <math.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/time.h>
#include <time.h>

#ifdef __clang__
#define KERNEL __attribute__((noinline)) uint64_t
#else
#define KERNEL __attribute__((noipa)) uint64_t
#endif
#define STEPS 4096 /* in one call of a kernel that does not pass over all of its data */
#define GOLDEN UINT64_C(0x9e3779b97f4a7c15)

/* Kernels get `n` words, a power of two, and the number of the call. They return the iterations. */
typedef uint64_t Kernel(void *data, size_t n, uint64_t call);

volatile uint64_t sink;
volatile double float_sink;
uint64_t shared_counter;
static volatile sig_atomic_t finished;

static inline uint64_t mix(uint64_t x)
{
    x *= GOLDEN;
    return (x ^ x >> 32) * GOLDEN >> 24;
}

typedef struct Node {
    struct Node *next;
    uint64_t padding[7];
} Node;

KERNEL chase(void *data, size_t n, uint64_t call)
{
    Node *node = (Node *)data + (mix(call) & (n / 8 - 1));
    for (int i = 0; i < STEPS; i++) // the loop of chase
        node = node->next;          // the load of chase
    sink = (uintptr_t)node;
    return STEPS;
}

KERNEL gather(void *data, size_t n, uint64_t call)
{
    const uint64_t *words = data;
    uint64_t sum = 0;
    for (uint64_t i = call * STEPS; i < (call + 1) * STEPS; i++)
        sum += words[(i * GOLDEN >> 24) & (n - 1)];
    sink = sum;
    return STEPS;
}

/* Looks for keys that are not there, in a table that is a quarter full. */
KERNEL hash_probe(void *data, size_t n, uint64_t call)
{
    const uint64_t *slots = data;
    uint64_t found = 0;
    for (uint64_t key = call * STEPS; key < (call + 1) * STEPS; key++) {
        size_t at = mix(key) & (n - 1);
        while (slots[at] && slots[at] != key)
            at = (at + 1) & (n - 1);
        found += slots[at] == key;
    }
    sink = found;
    return STEPS;
}

KERNEL binary_search(void *data, size_t n, uint64_t call)
{
    const uint64_t *sorted = data;
    uint64_t sum = 0, steps = 0;
    for (uint64_t i = call * STEPS; i < (call + 1) * STEPS; i++) {
        uint64_t key = mix(i) & (n - 1);
        size_t low = 0, high = n - 1;
        while (low < high) {
            size_t middle = (low + high) / 2;
            if (sorted[middle] < key)
                low = middle + 1;
            else
                high = middle;
        }
        sum += low;
        steps += (uint64_t)__builtin_ctzll(n);
    }
    sink = sum;
    return steps;
}

KERNEL histogram(void *data, size_t n, uint64_t call)
{
    uint64_t *bins = data;
    for (uint64_t i = call * STEPS; i < (call + 1) * STEPS; i++)
        bins[mix(i) & (n - 1)]++;
    return STEPS;
}

/* The side of the largest square of at most `n` words that is 8 more than a multiple of 16. */
static size_t side_of(size_t n)
{
    return ((size_t)sqrt((double)n) - 8) / 16 * 16 + 8;
}

KERNEL column_walk(void *data, size_t n, uint64_t call)
{
    const uint64_t *matrix = data;
    size_t side = side_of(n);
    uint64_t sum = 0;
    for (size_t i = 0; i < 32; i++) {
        size_t column = (call * 32 + i) * 8 % side;
        for (size_t row = 0; row < side; row++)
            sum += matrix[row * side + column];
    }
    sink = sum;
    return 32 * side;
}

KERNEL matrix_product(void *data, size_t n, uint64_t call)
{
    size_t side = side_of(n / 2), row = call % side;
    const double *a = data, *b = a + side * side;
    double total = 0;
    for (size_t column = call % 8; column < side; column += 8) { // outer loop of the product
        double sum = 0;
        for (size_t k = 0; k < side; k++)                    // inner loop of the product
            sum += a[row * side + k] * b[k * side + column]; // body of the product
        total = sum > total ? sum : total;                   // end of the product
    }
    float_sink = total;
    return side * (side / 8);
}

KERNEL line_sum(void *data, size_t n, uint64_t call)
{
    const uint64_t *words = data;
    uint64_t sum = call;
    for (size_t i = 0; i < n; i += 8)
        sum += words[i];
    sink = sum;
    return n / 8;
}

KERNEL triad(void *data, size_t n, uint64_t call)
{
    size_t length = n / 3 / 16 * 16;
    double *restrict a = data, *restrict b = a + length, *restrict c = b + length;
    double factor = (double)(call & 1);
    for (size_t i = 0; i < length; i++)
        a[i] = b[i] + factor * c[i];
    return length;
}

KERNEL stencil(void *data, size_t n, uint64_t call)
{
    size_t length = n / 2 - 64;
    double *restrict out = data, *restrict in = out + length + 15;
    double weight = (double)(call & 1);
    for (size_t i = 0; i < length; i++)
        out[i] = weight * (in[i] + in[i + 1] + in[i + 2]);
    return length;
}

KERNEL float_sum(void *data, size_t n, uint64_t call)
{
    const float *values = data;
    float sum = (float)(call & 1);
    for (size_t i = 0; i < 2 * n; i++)
        sum += values[i];
    float_sink = sum;
    return 2 * n;
}

KERNEL byte_hash(void *data, size_t n, uint64_t call)
{
    const uint8_t *bytes = data;
    uint64_t hash = call;
    for (size_t i = 0; i < 8 * n; i++)
        hash = (hash ^ bytes[i]) * UINT64_C(0x100000001b3);
    sink = hash;
    return 8 * n;
}

KERNEL scramble(void *data, size_t n, uint64_t call)
{
    const uint32_t *values = data;
    uint32_t sum = 0;
    for (size_t i = 0; i < 2 * n; i++) {
        uint32_t x = values[i], a = x + (uint32_t)call, b = x ^ 0x9e3779b9, c = x - 7, d = ~x;
#pragma GCC unroll 4
        for (int round = 0; round < 4; round++) {
            a += b >> 3, c += d >> 5;
            b ^= a << 7, d ^= c << 9;
        }
        sum += a ^ b ^ c ^ d;
    }
    sink = sum;
    return 2 * n;
}

KERNEL divide(void *data, size_t n, uint64_t call)
{
    const uint32_t *values = data;
    uint32_t sum = 0, dividend = (uint32_t)call | 0xf0000000;
    for (size_t i = 0; i < 2 * n; i++)
        sum += dividend / (values[i] % 1024 + 1);
    sink = sum;
    return 2 * n;
}

KERNEL coin_toss(void *data, size_t n, uint64_t call)
{
    const uint64_t *words = data;
    for (size_t i = 0; i < n; i++) {
        if (mix(words[i] + call * n) & 1)
            sink = i;
    }
    return n;
}

KERNEL locked_add(void *data, size_t n, uint64_t call)
{
    const uint64_t *words = data;
    for (size_t i = 0; i < n; i++)
        __atomic_fetch_add(&shared_counter, words[i] + call, __ATOMIC_SEQ_CST);
    return n;
}

/* A cycle through all nodes, in an order that no prefetcher follows. */
static void fill_links(void *data, size_t n)
{
    Node *nodes = data;
    for (size_t i = 0; i < n / 8; i++)
        nodes[i].next = &nodes[(i * UINT64_C(6364136223846793005) + 1) & (n / 8 - 1)];
}

static void fill_ascending(void *data, size_t n)
{
    for (size_t i = 0; i < n; i++)
        ((uint64_t *)data)[i] = i;
}

static void fill_sparsely(void *data, size_t n)
{
    for (size_t i = 0; i < n; i++)
        ((uint64_t *)data)[i] = mix(i) % 4 ? 0 : ~i;
}

/* Its halves are ordinary numbers in single precision too. */
static void fill_floats(void *data, size_t n)
{
    for (size_t i = 0; i < n; i++)
        ((uint64_t *)data)[i] = UINT64_C(0x3ff000003f800000);
}

static const struct {
    const char *name;
    Kernel *run;
    void (*fill)(void *data, size_t n);
} kernels[] = {
    {"chase", chase, fill_links},
    {"gather", gather, fill_ascending},
    {"hash_probe", hash_probe, fill_sparsely},
    {"binary_search", binary_search, fill_ascending},
    {"histogram", histogram, fill_ascending},
    {"column_walk", column_walk, fill_ascending},
    {"matrix_product", matrix_product, fill_floats},
    {"line_sum", line_sum, fill_ascending},
    {"triad", triad, fill_floats},
    {"stencil", stencil, fill_floats},
    {"float_sum", float_sum, fill_floats},
    {"byte_hash", byte_hash, fill_ascending},
    {"scramble", scramble, fill_ascending},
    {"divide", divide, fill_ascending},
    {"coin_toss", coin_toss, fill_ascending},
    {"locked_add", locked_add, fill_ascending},
};

static void finish(int signal_number)
{
    finished = signal_number;
}

static double cpu_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return (double)now.tv_sec * 1e9 + (double)now.tv_nsec;
}

static void run(Kernel *kernel, void *data, size_t n, double seconds)
{
    signal(SIGPROF, finish);
    struct timeval limit = {(time_t)seconds, (suseconds_t)(fmod(seconds, 1) * 1e6)};
    setitimer(ITIMER_PROF, &(struct itimerval){.it_value = limit}, NULL);
    uint64_t iterations = 0;
    double start = cpu_ns();
    for (uint64_t call = 1; !finished; call++)
        iterations += kernel(data, n, call);
    printf("%llu %.4f\n", (unsigned long long)iterations, (cpu_ns() - start) / (double)iterations);
}

int main(int argc, char **argv)
{
    for (size_t i = 0; argc == 4 && i < sizeof kernels / sizeof *kernels; i++) {
        if (strcmp(argv[1], kernels[i].name) != 0)
            continue;
        size_t n = strtoull(argv[2], NULL, 0) / sizeof(uint64_t);
        void *data = aligned_alloc(4096, n * sizeof(uint64_t));
        kernels[i].fill(data, n);
        run(kernels[i].run, data, n, strtod(argv[3], NULL));
        free(data);
        return 0;
    }
    fputs("usage: kernels NAME BYTES SECONDS\n", stderr);
    return 2;
}
