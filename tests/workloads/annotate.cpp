// For the tests of annotate, which read this program but never run it.
#define KEEP __attribute__((noinline))

static inline __attribute__((always_inline)) int divide(int value, int by)
{
    return value / by + 1000; // the division
}

KEEP int divide_all(int count)
{
    int sum = count;
    for (int i = 1; i < count; i++)
        sum = divide(sum, i); // the call
    return sum;
}

KEEP void long_function()
{
    __asm__ volatile(".rept 1000\npause\n.endr");
}

namespace shapes
{
KEEP int area(int side)
{
    return side * side;
}

KEEP double area(double side)
{
    return side * side;
}
} // namespace shapes

int main()
{
    return 0;
}
