#include "base/installation.h"

#include <sys/utsname.h>

#include "base/files.h"

#define OLDEST_KERNEL "5.4"

struct error *installation_executable(char **out)
{
    *out = realpath("/proc/self/exe", NULL);
    if (!*out)
        return error_hint(error_errno(STATUS_FAILED, "cannot find the sonde executable"), "Is /proc mounted?");
    return NULL;
}

static struct error *check_kernel(void)
{
    struct utsname system;
    if (uname(&system) != 0 || strverscmp(system.release, OLDEST_KERNEL) >= 0)
        return NULL;
    return error_hint(
        error_new(STATUS_FAILED, "recording needs Linux " OLDEST_KERNEL " or newer, and this is %s", system.release),
        "Record on a newer system. Reading a recording works here.");
}

struct error *runtime_location_init(struct runtime_location *location)
{
    *location = (struct runtime_location){0};
    TRY(check_kernel());
    CLEANUP(free) char *executable = NULL;
    TRY(installation_executable(&executable));
    CLEANUP(free) char *bin = path_dirname(executable);
    CLEANUP(free) char *prefix = path_dirname(bin);
    CLEANUP(free) char *library = xformat("%s/lib/" RUNTIME_SONAME, prefix);

    if (access(library, R_OK) != 0)
        return error_hint(error_errno(STATUS_FAILED, "cannot find the runtime, %s", library),
                          "Keep Sonde's bin and lib folders side by side, or install it again.");
    if (strpbrk(prefix, ":$") || (strchr(prefix, ' ') && strchr(prefix, ';')))
        return error_hint(error_new(STATUS_FAILED, "the dynamic loader cannot preload %s", library),
                          "Move Sonde to a path without ':', ';' or '$'.");
    if (strchr(prefix, ' '))
        location->search_directory = xformat("%s/lib/sonde", prefix);
    location->library = TAKE(library);
    return NULL;
}

void runtime_location_deinit(struct runtime_location *location)
{
    free(location->library);
    free(location->search_directory);
    *location = (struct runtime_location){0};
}
