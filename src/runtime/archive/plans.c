/* plans.h for libsonde.a, which patches nothing. The linker has sent the program's calls to the hooks. */
#include "runtime/patch/plans.h"

void plans_begin(void)
{
}

void plans_publish(void)
{
}
