// Loops that are written in inlined functions, and that hold inlined calls.
#include <cstdint>
#include <ctime>
#include <vector>

static inline uint64_t stir(uint64_t state, uint64_t value)
{
    return (state ^ value) * 0x100000001b3;
}

static inline uint64_t digest(const std::vector<uint64_t> &values, uint64_t state)
{
    for (uint64_t value : values)   // the inner loop starts
        state = stir(state, value); // the inner loop ends
    return state;
}

__attribute__((noinline)) uint64_t digest_often(const std::vector<uint64_t> &values, int times)
{
    uint64_t state = 0;
    for (int i = 0; i < times; i++)    // the outer loop starts
        state = digest(values, state); // the outer loop ends
    return state;
}

int main(int argc, char **)
{
    std::vector<uint64_t> values(1000 * argc, 1);
    volatile uint64_t sink = 0;
    while (clock() < CLOCKS_PER_SEC / 4)
        sink = digest_often(values, 1000 * argc + (sink & 1));
}
