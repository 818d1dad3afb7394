#include "analysis/names/function_glob.h"

#include <fnmatch.h>

#include "analysis/names/spellings.h"
#include "base/alloc.h"
#include "base/demangle.h"
#include "base/text.h"
#include "store/read_code.h"

static bool fits_glob(const char *name, void *pattern)
{
    return fnmatch(pattern, name, 0) == 0;
}

/* A module's list marks the longer spellings, which count only if they are also tried in the stacks. */
static bool entry_passes(const struct name_test *test, const char *entry)
{
    if (*entry == LISTED_WITH_PARAMETERS || *entry == LISTED_WITH_ARGUMENTS)
        return (*entry == LISTED_WITH_PARAMETERS ? test->with_parameters : test->with_arguments) &&
               name_passes(test, entry + 1);
    return *entry != LISTED_AS_INSTRUMENTED && name_passes(test, entry);
}

static struct error *search_module(const struct recording *recording, uint32_t module, const struct name_test *test,
                                   bool *exists)
{
    CLEANUP(free) char *names = NULL;
    size_t size = 0;
    TRY(read_function_names(recording->reader, module, &names, &size));
    for (size_t at = 0; at < size && !*exists; at += strlen(names + at) + 1)
        *exists = entry_passes(test, names + at);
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

/* Tries the pattern as a name and then as a glob. `test` is left as the way that was tried last. */
static struct error *match(const struct recording *recording, const char *pattern, bool with_closures,
                           const bool *modules, struct name_test *test, bool **matches, bool *exists)
{
    *test = name_test_exact(pattern, with_closures);
    *matches = NULL;
    *exists = false;
    TRY(search(recording, test, modules, matches, exists));
    if (*exists || !strpbrk(pattern, "*?[\\"))
        return NULL;
    test->matches = fits_glob;
    test->with_parameters = pattern_has_parameters(pattern, "(");
    return search(recording, test, modules, matches, exists);
}

struct error *function_glob_match(const struct recording *recording, const char *pattern, bool with_closures,
                                  const bool *modules, bool **matches, bool *exists)
{
    struct name_test test;
    return match(recording, pattern, with_closures, modules, &test, matches, exists);
}

/* Adds the module's entries that pass the test to `matched`, and those that are instrumented to `instrumented`. */
static struct error *sort_entries(const struct recording *recording, uint32_t module, const struct name_test *test,
                                  struct interner *matched, struct interner *instrumented)
{
    CLEANUP(free) char *names = NULL;
    size_t size = 0;
    TRY(read_function_names(recording->reader, module, &names, &size));
    for (size_t at = 0; at < size; at += strlen(names + at) + 1) {
        if (names[at] == LISTED_AS_INSTRUMENTED)
            intern(instrumented, names + at + 1);
        else if (entry_passes(test, names + at))
            intern(matched, names + at);
    }
    return NULL;
}

struct error *function_glob_find_uninstrumented(const struct recording *recording, const char *pattern,
                                                const bool *modules, const bool *traced, const struct interner *patched,
                                                char **name)
{
    struct name_test test;
    CLEANUP(free) bool *matches = NULL;
    bool exists;
    TRY(match(recording, pattern, false, modules, &test, &matches, &exists));
    CLEANUP(interner_deinit) struct interner matched = {0}, instrumented = {0};
    for (uint32_t id = 1; id < recording->function_count; id++) {
        const struct function *function = &recording->functions[id];
        if (traced[id] || (matches[id] && modules[function->module]))
            intern(traced[id] ? &instrumented : &matched, function->short_name);
    }
    for (uint32_t id = 1; id < recording->module_count; id++)
        if (searches_module(recording, modules, id))
            TRY(sort_entries(recording, id, &test, &matched, &instrumented));
    VEC_FOREACH (entry, &patched->strings)
        intern(&instrumented, entry->text);
    size_t instrumented_count = instrumented.strings.count;
    VEC_FOREACH (entry, &matched.strings) {
        if (intern(&instrumented, entry->text) >= instrumented_count) {
            *name = xstrdup(entry->text + (*entry->text == LISTED_WITH_PARAMETERS));
            break;
        }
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
