/* The recorder refuses --trace-function on AArch64, so nothing is ever patched for tracing. */
#include "runtime/trace/patched_hooks.h"

void (*patched_hooks_begin(void))(void)
{
    return NULL;
}
