/* Loses 1,000 of GLib's list nodes, which before GLib 2.76 come from its slice allocator. */
#include <dlfcn.h>

#include "leak_cases.h"

int main(void)
{
    void *glib = dlopen("libglib-2.0.so.0", RTLD_NOW);
    if (!glib)
        return 77;
    void *(*new_node)(void) = (void *(*)(void))dlsym(glib, "g_list_alloc");
    for (int i = 0; i < 1000; i++)
        KEEP(new_node());
    printf("%u\n", *(const unsigned *)dlsym(glib, "glib_minor_version"));
    wipe_stack();
    return 0;
}
