/* Sleeps in a function whose name is given with -DNAME. */
#include <unistd.h>

#include "common.h"

static NOINLINE void NAME(void)
{
    usleep(300 * 1000);
}

NOINLINE void enter(void)
{
    NAME();
}
