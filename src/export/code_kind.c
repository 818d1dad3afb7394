#include "export/code_kind.h"

#include "base/alloc.h"
#include "base/text.h"

static bool is_system_module(const struct module *module)
{
    static const char *const prefixes[] = {
        "libc.so",   "libm.so",   "libdl.so", "librt.so",   "libpthread.so", "ld-linux",
        "libstdc++", "libgcc_s.", "libc++",   "linux-vdso", "[vdso]",
    };
    for (size_t i = 0; i < COUNT_OF(prefixes); i++)
        if (text_starts_with(module->name, prefixes[i]))
            return true;
    return false;
}

/* For a function that has no frame in the user's own source. */
static enum code_kind kind_by_module(const struct recording *recording, const struct function *function)
{
    if (function->kind == FUNCTION_MARKER)
        return text_starts_with(function->name, "[wait") ? CODE_WAIT : CODE_MARKER;
    bool is_system = is_system_module(&recording->modules[function->module]) || text_equal(function->name, "_start");
    return is_system ? CODE_SYSTEM : CODE_LIBRARY;
}

struct error *code_kinds_init(struct code_kinds *kinds, const struct recording *recording,
                              const struct selection *selection)
{
    struct selection own = {.charge = CHARGE_OWN, .own_path = selection ? selection->own_path : NULL};
    CLEANUP(filter_destroy) struct filter *filter = NULL;
    TRY(filter_create(recording, &own, &filter));

    kinds->of_function = xcalloc(recording->function_count, sizeof *kinds->of_function);
    kinds->own_lines = xcalloc(recording->source_line_count, sizeof *kinds->own_lines);
    for (uint32_t id = 1; id < recording->function_count; id++)
        kinds->of_function[id] = (uint8_t)kind_by_module(recording, &recording->functions[id]);
    for (uint32_t id = 1; id < recording->frame_count; id++) {
        if (filter->own_frames[id]) {
            kinds->of_function[recording->frames[id].function] = CODE_OWN;
            kinds->own_lines[recording->frames[id].source_line] = true;
        }
    }
    return NULL;
}

void code_kinds_deinit(struct code_kinds *kinds)
{
    free(kinds->of_function);
    free(kinds->own_lines);
}

const char *code_kind_name(enum code_kind kind)
{
    static const char *const names[CODE_KIND_COUNT] = {"own", "library", "system", "wait", "marker"};
    return names[kind];
}

double code_shade(const char *name)
{
    unsigned hash = 0;
    for (size_t i = 0; name[i] && i < 64; i++)
        hash = (hash * 31 + (unsigned char)name[i]) % 65521;
    return 0.76 + 0.08 * (hash % 4);
}
