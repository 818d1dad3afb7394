/* Calls the malloc() of patch_prologues.S, directly and through a pointer, for long enough to be sampled in it. */
#include <malloc.h>

#include "common.h"

NOINLINE static void work(void)
{
    void *(*volatile allocate)(size_t) = malloc;
    CHECK(!allocate(0));
    for (int i = 0; i < 1000; i++) {
        void *block = allocate(24);
        CHECK(malloc_usable_size(block) >= 32);
        free(block);
    }
}

NOINLINE int main(int argc, char **argv)
{
    (void)argv;
    int64_t end = thread_cpu_ns() + (argc - 1) * INT64_C(300000000);
    do
        work();
    while (thread_cpu_ns() < end);
    puts("done");
    return 0;
}
