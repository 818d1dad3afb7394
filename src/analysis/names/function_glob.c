#include "analysis/names/function_glob.h"

#include <fnmatch.h>

#include "analysis/names/spellings.h"
#include "base/alloc.h"
#include "base/demangle.h"
#include "base/text.h"
#include "store/read_code.h"

static bool is_same(const char *name, void *pattern)
{
    return text_equal(name, pattern);
}

static bool fits_glob(const char *name, void *pattern)
{
    return fnmatch(pattern, name, 0) == 0;
}

static struct error *search_module(const struct recording *recording, uint32_t module, const struct name_test *test,
                                   bool *exists)
{
    CLEANUP(free) char *names = NULL;
    size_t size = 0;
    TRY(read_function_names(recording->reader, module, &names, &size));
    for (size_t at = 0; at < size && !*exists; at += strlen(names + at) + 1) {
        /* The list marks the longer spellings, which count only if they are also tried in the stacks. */
        const char *name = names + at;
        if (*name == LISTED_WITH_PARAMETERS || *name == LISTED_WITH_ARGUMENTS)
            *exists = (*name == LISTED_WITH_PARAMETERS ? test->with_parameters : test->with_arguments) &&
                      name_passes(test, name + 1);
        else
            *exists = name_passes(test, name);
    }
    return NULL;
}

static bool searches_module(const struct recording *recording, const bool *modules, uint32_t module)
{
    for (uint32_t id = 1; modules && id < recording->module_count; id++)
        if (modules[id] && recording->modules[id].path == recording->modules[module].path)
            return true;
    return !modules;
}

static struct error *search(const struct recording *recording, const struct name_test *test, const bool *modules,
                            bool **matches, bool *exists)
{
    free(*matches);
    *matches = functions_passing(recording, test);
    for (uint32_t id = 1; id < recording->function_count; id++)
        *exists |= (*matches)[id] && (!modules || modules[recording->functions[id].module]);
    for (uint32_t id = 1; id < recording->module_count && !*exists; id++)
        if (searches_module(recording, modules, id))
            TRY(search_module(recording, id, test, exists));
    return NULL;
}

struct error *function_glob_match(const struct recording *recording, const char *pattern, bool with_closures,
                                  const bool *modules, bool **matches, bool *exists)
{
    struct name_test test = {
        .matches = is_same,
        .context = (void *)pattern,
        .with_closures = with_closures,
        .with_parameters = strchr(pattern, '(') != NULL,
        .with_arguments = strpbrk(pattern, "<>") != NULL,
    };
    *matches = NULL;
    *exists = false;
    TRY(search(recording, &test, modules, matches, exists));
    if (*exists || !strpbrk(pattern, "*?[\\"))
        return NULL;
    test.matches = fits_glob;
    test.with_parameters = pattern_has_parameters(pattern, "(");
    return search(recording, &test, modules, matches, exists);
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
        if (is_qualified_form(recording->functions[id].short_name, pattern))
            return error_hint(error, "Names include their scope: did you mean %s?",
                              recording->functions[id].short_name);
        suggestion_offer(&suggestion, recording->functions[id].short_name);
    }
    if (suggestion.best)
        return error_hint(error, "Did you mean %s?", suggestion.best);
    return error_hint(error,
                      "Use the name that `sonde top` shows. An inlined function needs -g, and none may be stripped.");
}
