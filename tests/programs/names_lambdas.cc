// Lambdas and overloads that share their names. Each makes another number of allocations.
// With -DREBUILT it is a later version: its lines have moved, it has one more lambda, and the second makes 5 more.
#include <cstdlib>
#include <functional>

#define INLINED inline __attribute__((always_inline))
#define ALLOCATE(count)               \
    for (int i = 0; i < (count); i++) \
    std::free(kept = std::malloc(8))

void *volatile kept;
volatile int none;
#ifdef REBUILT
#line 1000
#define MORE 5
#else
#define MORE 0
#endif

// clang-format off
__attribute__((noinline)) void work(int count) { ALLOCATE(count); }
__attribute__((noinline)) void work(double count) { ALLOCATE(int(count) + MORE + none); }
static INLINED void fill(const char *) { ALLOCATE(7 + none); }
static INLINED void fill(unsigned long count) { ALLOCATE(int(count) + none); }
void work(char) { ALLOCATE(1); }

static std::function<void()> tasks[3];

__attribute__((noinline)) void plan()
{
#ifdef REBUILT
    tasks[2] = [] { none = 0; };
#endif
    tasks[0] = [] { ALLOCATE(1000 + none); };
    tasks[1] = [] { ALLOCATE(2000 + MORE + none); };
}
// clang-format on

int main()
{
    plan();
    for (auto &task : tasks)
        if (task)
            task();
    work(100 + none);
    work(200.0 + none);
    fill("text");
    fill(30UL);
}
