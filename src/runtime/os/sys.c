#include "runtime/os/sys.h"

#include "runtime/os/dynsym.h"

static int (*read_clock)(clockid_t, struct timespec *);

void clock_init(void)
{
    const struct link_map *libc = dynsym_first("gnu_get_libc_version").module;
    if (libc)
        read_clock = (__typeof__(read_clock))dynsym_in(libc, "clock_gettime").address;
}

uint64_t clock_now(void)
{
    struct timespec time;
    return read_clock && read_clock(CLOCK_MONOTONIC, &time) == 0 ? from_timespec(time) : sys_clock(CLOCK_MONOTONIC);
}
