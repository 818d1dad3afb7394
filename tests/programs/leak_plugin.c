/* A library that holds blocks in its variables and in its dynamic TLS. */
#include <stdlib.h>

/* The last of these lies beyond the pages that are mapped from the file. */
static void *volatile globals[4096];
static __thread void *volatile in_tls;

void plugin_hold_globally(void)
{
    globals[4095] = calloc(1, 42);
}

void plugin_hold(void)
{
    plugin_hold_globally();
    in_tls = calloc(1, 43);
}
