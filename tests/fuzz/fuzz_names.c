/* Any text as a symbol and as a function's name, through everything that takes names apart. */
#include <assert.h>
#include <stdint.h>
#include <string.h>

#include "base/alloc.h"
#include "base/closures.h"
#include "base/rust_name.h"
#include "symbols/names.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    CLEANUP(free) char *text = xstrndup((const char *)data, size);
    free(name_without_suffix(text));
    free(rust_name(text, text));
    free(rust_name_with_arguments(text, NULL));
    free(closure_shared_name(text));
    for (size_t before = 0, length; (length = closure_owner_length(text, before)); before = length)
        assert(length > before && length < strlen(text));
    return 0;
}
