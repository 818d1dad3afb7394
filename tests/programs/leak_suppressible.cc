/* Loses one block, or one list, in each of several ways. Each has a size of its own, so a total tells which are left.
 */
#include <cstdlib>
#include <cstring>

#include "leak_cases.h"

template <class T> NOINLINE T *make(int count)
{
    T *array = new T[count];
    KEEP(array);
    return array;
}

struct Cache {
    NOINLINE void on(void (*)(int))
    {
        KEEP(calloc(1, 8));
    }
    NOINLINE void on(int)
    {
        KEEP(new char[16]);
    }
};

static inline __attribute__((always_inline)) void inlined()
{
    KEEP(strdup("a string of thirty-two bytes..."));
}

extern "C" NOINLINE void in_c()
{
    void *volatile none = nullptr;
    inlined();
    KEEP(realloc(none, 64));
    KEEP(aligned_alloc(128, 128));
}

struct Node {
    Node *next;
    char filling[120];
};

NOINLINE void cycle()
{
    Node *first = new Node();
    first->next = new Node();
    first->next->next = first;
    KEEP(first);
}

int main(int argc, char **)
{
    make<int>(argc);
    Cache().on(nullptr);
    Cache().on(argc);
    in_c();
    cycle();
    wipe_stack();
}
