// Functions to which gcc gives no linkage name in DWARF, inlined and not.
#include <cstdlib>

void *volatile kept;

namespace shop
{
namespace
{
struct Shelf {
    template <typename T> static inline __attribute__((always_inline)) void fill(T size)
    {
        kept = std::malloc(size);
    }
};
} // namespace

static __attribute__((noinline)) void stock(int size)
{
    Shelf::fill(size);
}

struct Till {
    __attribute__((noinline)) int operator()(int size) const
    {
        stock(size);
        return !kept;
    }
};
} // namespace shop

int main()
{
    return shop::Till()(1234) || !kept;
}
