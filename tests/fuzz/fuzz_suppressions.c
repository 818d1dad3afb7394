/* Any text as a file of suppressions, which are then matched against a stack whose names come from the same text. */
#include <assert.h>
#include <string.h>

#include "base/leak_suppressions.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    CLEANUP(free) char *text = xstrndup((const char *)data, size);
    CLEANUP(free) char *name = xstrdup(text + strlen(text) - MIN(strlen(text), (size_t)40));
    CLEANUP(suppressions_deinit) struct suppressions suppressions = {0};
    error_free(suppressions_parse(&suppressions, "input", text));

    static const char *const entries[] = {NULL, "malloc", "realloc", "posix_memalign", "_Znwm"};
    CLEANUP(suppression_matcher_deinit) struct suppression_matcher matcher = {.suppressions = &suppressions};
    for (size_t i = 0; i < COUNT_OF(entries); i++) {
        VEC_PUSH(&matcher.frames, (struct suppression_frame){"make<int>", "_Z4makeIiEPT_i", "/src/a.cc", "/bin/a", 7});
        VEC_PUSH(&matcher.frames, (struct suppression_frame){name, NULL, name, name, 1});
        VEC_PUSH(&matcher.frames, (struct suppression_frame){0});
        const char *match =
            suppression_matcher_match(&matcher, &(struct suppression_leak){entries[i], i % 2, i % 3, i == 3});
        assert(!match || suppressions.items.count);
        assert(!matcher.frames.count);
    }
    return 0;
}
