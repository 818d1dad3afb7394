/* A library that holds blocks in its variables and in its dynamic TLS. */
#include <stdlib.h>

static void *volatile global;
static __thread void *volatile in_tls;

void plugin_hold_globally(void)
{
    global = calloc(1, 42);
}

void plugin_hold(void)
{
    plugin_hold_globally();
    in_tls = calloc(1, 43);
}
