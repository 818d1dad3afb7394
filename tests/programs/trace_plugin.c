/* A library that is built twice, with two values of NAME and the same layout. */
#include "common.h"

static NOINLINE void NAME(void)
{
    KEEP(0);
}

void plugin_entry(void)
{
    NAME();
}
