// Wasteful uses of libraries, and code that only looks like them: library_use MODE SECONDS
// Prints how often a second the marked line ran.
#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <list>
#include <map>
#include <mutex>
#include <string>
#include <sys/mman.h>
#include <thread>
#include <vector>

#define APART __attribute__((noinline))

static std::atomic<bool> stop;
static volatile size_t block_size = 32768;
static std::mutex ledger_lock;
static long ledger;

APART static void keep(const void *data)
{
    __asm__ volatile("" : : "r"(data) : "memory");
}

APART static long allocates()
{
    long turns = 0;
    for (; !stop; turns++) {
        auto *item = new std::array<char, 2000>; // allocates
        keep(item);
        delete item;
    }
    return turns;
}

APART static long gets_large_blocks()
{
    long turns = 0;
    for (; !stop; turns++) {
        std::vector<char> block(64 << 20); // gets a large block
        keep(block.data());
    }
    return turns;
}

APART static long fills_a_list()
{
    std::list<std::array<char, 4000>> items;
    while (items.size() < 100000)
        items.emplace_back(); // adds an item
    _Exit(0);
}

APART static long maps_pages()
{
    long turns = 0;
    for (size_t size = 64 << 20; !stop; turns++) {
        void *pages =
            mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        memset(pages, 1, size); // touches new pages
        munmap(pages, size);
    }
    return turns;
}

APART static long copies()
{
    static char from[65536], to[65536];
    long turns = 0;
    for (; !stop; turns++) {
        for (int i = 0; i < 3; i++) {
            memcpy(to, from, block_size); // copies often
            keep(to);
        }
        memcpy(to, from, block_size); // copies seldom
        keep(to);
    }
    return 3 * turns;
}

APART static long formats()
{
    static char from[65536], to[65536];
    memset(from, 'x', block_size);
    keep(from);
    long turns = 0;
    for (; !stop; turns++) {
        snprintf(to, sizeof to, "%ld%s", turns, from); // formats
        keep(to);
    }
    return turns;
}

APART static long sorts_and_raises()
{
    std::vector<double> items(4096);
    long turns = 0;
    for (; !stop; turns++) {
        for (size_t i = 0; i < items.size(); i++)
            items[i] = std::pow(double(i * 2654435761U % 4099 + turns), 1.3);            // raises
        std::sort(items.begin(), items.end(), [](double a, double b) { return a > b; }); // sorts
    }
    return turns;
}

APART static long locks(std::mutex &lock, long &sum)
{
    long turns = 0;
    for (; !stop; turns++) {
        std::lock_guard<std::mutex> guard(lock); // locks
        sum++;
    }
    return turns;
}

APART static long locks_its_own()
{
    alignas(128) std::mutex lock;
    long sum = 0;
    return locks(lock, sum);
}

APART static long spins()
{
    long turns = 0;
    while (!stop) // spins
        turns++;
    return turns;
}

APART static long works_until_told()
{
    unsigned long state = 1;
    while (!stop)
        state = state * 6364136223846793005 + 1;
    return long(state & 1);
}

APART static long waits_at_a_barrier()
{
    long turns = 0;
    for (; !stop; turns++) {
#pragma omp parallel for num_threads(2) schedule(static) // starts the team
        for (int part = 0; part < 2; part++) {
            for (int i = 0; i < (part ? 100000 : 100); i++)
                keep(&i);
        }
    }
    return turns;
}

int main(int argc, char **argv)
{
    const std::map<std::string, std::pair<int, long (*)()>> modes = {
        {"allocates", {1, allocates}},
        {"large-blocks", {1, gets_large_blocks}},
        {"fills", {1, fills_a_list}},
        {"maps", {1, maps_pages}},
        {"copies", {1, copies}},
        {"formats", {1, formats}},
        {"sorts", {1, sorts_and_raises}},
        {"contends", {2, [] { return locks(ledger_lock, ledger); }}},
        {"locks-alone", {2, locks_its_own}},
        {"spins", {1, spins}},
        {"works", {1, works_until_told}},
        {"barrier", {1, waits_at_a_barrier}},
    };
    if (argc != 3 || !modes.count(argv[1]))
        return 2;
    auto [count, run] = modes.at(argv[1]);
    std::atomic<long> turns{0};
    std::vector<std::thread> threads;
    for (int i = 0; i < count; i++)
        threads.emplace_back([&turns, run = run] { turns += run(); });
    std::this_thread::sleep_for(std::chrono::duration<double>(atof(argv[2])));
    stop = true;
    for (auto &thread : threads)
        thread.join();
    printf("%.0f\n", double(turns) / atof(argv[2]));
}
