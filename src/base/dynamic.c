#include "base/dynamic.h"

#include <dlfcn.h>

static struct error *cannot_load(const char *soname, const char *package)
{
    return error_hint(error_new(STATUS_FAILED, "this needs %s: %s", soname, dlerror()),
                      "Install it; on Debian and Ubuntu: sudo apt install %s", package);
}

struct error *dynamic_load(const char *soname, const char *package, const char *const *names, void *table)
{
    void *library = dlopen(soname, RTLD_LAZY | RTLD_LOCAL);
    if (!library)
        return cannot_load(soname, package);
    for (size_t i = 0; names[i]; i++) {
        void *address = dlsym(library, names[i]);
        if (!address)
            return cannot_load(soname, package);
        memcpy((char *)table + i * sizeof address, &address, sizeof address);
    }
    return NULL;
}
