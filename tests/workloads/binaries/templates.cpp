// Template code without frame pointers, called from a signal handler: templates SECONDS
#include <algorithm>
#include <csignal>
#include <cstdlib>
#include <ctime>
#include <map>
#include <numeric>
#include <string>
#include <vector>

namespace geometry
{
using Names = std::map<std::string, std::vector<std::string>>;

template <typename T> struct Grid {
    std::vector<T> cells = std::vector<T>(100000, 3);

    __attribute__((noinline)) T fold(const Names &names) const
    {
        return std::accumulate(cells.begin(), cells.end(), T(names.size()),
                               [](T sum, T cell) { return sum * sum * sum + cell; });
    }
};
} // namespace geometry

static double seconds;
static volatile unsigned long sink;

__attribute__((noinline)) static void work(int depth)
{
    geometry::Grid<unsigned long> grid;
    if (depth > 0)
        work(depth - 1);
    while (depth == 0 && double(clock()) < seconds * CLOCKS_PER_SEC)
        sink = grid.fold({});
    sink = sink + 1;
}

extern "C" void on_signal(int)
{
    work(2);
    sink = sink + 1;
}

extern "C" __attribute__((noinline)) void interrupted()
{
    raise(SIGUSR1);
    sink = sink + 1;
}

int main(int argc, char **argv)
{
    seconds = argc > 1 ? atof(argv[1]) : 0;
    signal(SIGUSR1, on_signal);
    interrupted();
    return 0;
}
