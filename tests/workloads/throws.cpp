// Spends its time unwinding.   usage: throws SECONDS
#include <cstdio>
#include <cstdlib>
#include <ctime>
#include <stdexcept>
#include <string>

__attribute__((noinline)) static long descend(long depth, long value)
{
    std::string label = "level " + std::to_string(value + depth);
    if (depth == 0)
        throw std::runtime_error(label);
    return descend(depth - 1, value) + static_cast<long>(label.size());
}

int main(int count, char **words)
{
    double seconds = count > 1 ? std::strtod(words[1], nullptr) : 1;
    std::puts("ready");
    std::fflush(stdout);
    long caught = 0;
    while (static_cast<double>(std::clock()) / CLOCKS_PER_SEC < seconds) {
        for (int i = 0; i < 10000; i++) {
            try {
                descend(4, caught);
            } catch (const std::runtime_error &) {
                caught++;
            }
        }
    }
    return caught == 0;
}
