/* Limits its address space to what it has and ROOM bytes more, then makes its first traced call. usage: ... ROOM */
#include <sys/resource.h>
#include <unistd.h>

#include "common.h"

enum {
    ROOM_FOR_TABLES = 128 * 1024
};

static NOINLINE void tiny(void)
{
    KEEP(0);
}

__attribute__((no_instrument_function)) int main(int argc, char **argv)
{
    unsigned long pages;
    FILE *statm = fopen("/proc/self/statm", "r");
    CHECK(argc == 2 && statm && fscanf(statm, "%lu", &pages) == 1);
    rlim_t size = pages * (rlim_t)getpagesize() + ROOM_FOR_TABLES + strtoul(argv[1], NULL, 10);
    CHECK(setrlimit(RLIMIT_AS, &(struct rlimit){size, size}) == 0);
    for (int i = 0; i < 100000; i++)
        tiny();
}
