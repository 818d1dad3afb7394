/* Functions whose cost lies on known lines, which the comments mark. */
#include "common.h"

static inline __attribute__((always_inline)) void reserve(size_t size)
{
    KEEP(malloc(size)); // inlined line
}

namespace shop
{
template <int Count> NOINLINE void fill()
{
    for (int i = 0; i < Count; i++)
        KEEP(malloc(8)); // first line
    for (int i = 0; i < 3 * Count; i++)
        reserve(16); // second line
}
} // namespace shop

NOINLINE void descend(int depth)
{
    if (depth)
        descend(depth - 1); // recursion
    else
        reserve(32);
    KEEP(depth);
}

NOINLINE void divide(unsigned long divisor)
{
    unsigned long value = 1;
    FOR_CPU_MS (200)
        for (int i = 0; i < 100000; i++)
            value = ~value / divisor; // hot line
    KEEP(value);
}

int main(int argc, char **)
{
    shop::fill<100>();
    shop::fill<7>();
    descend(5);
    divide(argc + 2);
}
