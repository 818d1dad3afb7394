#include "analysis/names/function_glob.h"

#include <fnmatch.h>

#include "base/alloc.h"
#include "base/text.h"
#include "store/read_code.h"

struct search {
    const char *pattern;
    bool has_exact, has_match;
};

static void consider(struct search *search, const char *name)
{
    search->has_exact |= text_equal(name, search->pattern);
    search->has_match = search->has_match || search->has_exact || fnmatch(search->pattern, name, 0) == 0;
}

static struct error *consider_module(const struct recording *recording, uint32_t module, struct search *search)
{
    CLEANUP(free) char *names = NULL;
    size_t size = 0;
    TRY(read_function_names(recording->reader, module, &names, &size));
    for (size_t at = 0; at < size && !search->has_exact; at += strlen(names + at) + 1)
        consider(search, names + at);
    return NULL;
}

static bool searches_module(const struct recording *recording, const bool *modules, uint32_t module)
{
    for (uint32_t id = 1; modules && id < recording->module_count; id++)
        if (modules[id] && recording->modules[id].path == recording->modules[module].path)
            return true;
    return !modules;
}

struct error *function_glob_match(const struct recording *recording, const char *pattern, const bool *modules,
                                  bool **matches, bool *exists)
{
    struct search search = {pattern};
    for (uint32_t id = 1; id < recording->function_count; id++)
        if (!modules || modules[recording->functions[id].module])
            consider(&search, recording->functions[id].name);
    for (uint32_t id = 1; id < recording->module_count && !search.has_exact; id++)
        if (searches_module(recording, modules, id))
            TRY(consider_module(recording, id, &search));

    *exists = search.has_match;
    *matches = xcalloc(recording->function_count, sizeof **matches);
    for (uint32_t id = 1; id < recording->function_count; id++) {
        const char *name = recording->functions[id].name;
        (*matches)[id] = search.has_exact ? text_equal(name, pattern) : fnmatch(pattern, name, 0) == 0;
    }
    return NULL;
}

static bool is_qualified_form(const char *name, const char *pattern)
{
    const char *found = strstr(name, pattern);
    return found && found > name && found[-1] == ':' && strchr("<", found[strlen(pattern)]);
}

struct error *function_glob_not_found(const struct recording *recording, const char *pattern)
{
    struct error *error = error_new(STATUS_FAILED, "no function in the recorded program matches %s", pattern);
    struct suggestion suggestion = {.typed = pattern};
    for (uint32_t id = 1; id < recording->function_count; id++) {
        if (is_qualified_form(recording->functions[id].name, pattern))
            return error_hint(error, "Names include their scope: did you mean %s?", recording->functions[id].name);
        suggestion_offer(&suggestion, recording->functions[id].name);
    }
    if (suggestion.best)
        return error_hint(error, "Did you mean %s?", suggestion.best);
    return error_hint(error,
                      "Use the name that `sonde top` shows. An inlined function needs -g, and none may be stripped.");
}
