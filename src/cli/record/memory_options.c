#include "cli/record/memory_options.h"

enum {
    HIGHEST_EXIT_CODE = 255
};

static const struct option_spec specs[] = {
    {"suppressions", 0, OPTION_PATH, "FILE",
     "Do not count the leaks that this LeakSanitizer or valgrind file names; may be repeated"},
    {"leak-exit-code", 0, OPTION_COUNT, "N", "Exit with this when blocks are lost (default 23; 0 keeps the program's)"},
    {0},
};

const struct option_group memory_options = {"Leak options", specs};

struct error *memory_options_read(const struct invocation *invocation, struct record_settings *settings)
{
    struct memory_settings *memory = &settings->memory;
    if (settings->runtime.leaks && settings->runtime.heap_interval != REGION_HEAP_EXACT)
        return error_hint(error_new(STATUS_USAGE, "--leaks needs the exact heap, since a scan must know every block"),
                          "Drop --heap; or drop --leaks, and `sonde leaks` still shows what grows.");
    if (settings->runtime.retainers && settings->runtime.heap_interval != REGION_HEAP_EXACT)
        return error_hint(
            error_new(STATUS_USAGE, "--retainers needs the exact heap, since a scan must know every block"),
            "Drop --heap.");
    for (const struct option_spec *spec = specs; spec->name; spec++)
        if (option_given(invocation, spec->name) && !settings->runtime.leaks)
            return error_hint(error_new(STATUS_USAGE, "--%s has no effect without a leak scan", spec->name),
                              "Add --leaks.");

    int64_t code = option_number(invocation, "leak-exit-code", STATUS_LEAKED);
    if (code > HIGHEST_EXIT_CODE)
        return error_new(STATUS_USAGE, "--leak-exit-code takes a status from 0 to %d", HIGHEST_EXIT_CODE);
    memory->leak_exit_code = (int)code;
    const char *path;
    for (size_t at = 0; (path = option_next(invocation, "suppressions", &at));)
        TRY(suppressions_load(&memory->suppressions, path));
    return NULL;
}
