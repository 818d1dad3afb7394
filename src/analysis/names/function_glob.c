#include "analysis/names/function_glob.h"

#include <fnmatch.h>
#include <zstd.h>

#include "base/alloc.h"
#include "base/text.h"

/* Of one module's list of names. A recording is untrusted, and may claim any size. */
#define MOST_LIST_BYTES ((size_t)1 << 30)

struct search {
    const struct recording *recording;
    const char *pattern;
    const bool *modules;
    bool has_exact, has_match;
};

static bool searches_module(const struct search *search, const char *path)
{
    for (uint32_t id = 1; search->modules && path && id < search->recording->module_count; id++)
        if (search->modules[id] && text_equal(search->recording->modules[id].path, path))
            return true;
    return !search->modules;
}

static void consider(struct search *search, const char *name)
{
    search->has_exact |= text_equal(name, search->pattern);
    search->has_match = search->has_match || search->has_exact || fnmatch(search->pattern, name, 0) == 0;
}

static struct error *consider_list(sqlite3_stmt *row, void *context)
{
    struct search *search = context;
    if (!searches_module(search, row_text(row, 1)))
        return NULL;
    const void *packed = sqlite3_column_blob(row, 0);
    size_t packed_size = (size_t)sqlite3_column_bytes(row, 0);
    unsigned long long size = ZSTD_getFrameContentSize(packed, packed_size);
    CLEANUP(free) char *names = size < MOST_LIST_BYTES ? xcalloc(size + 1, 1) : NULL;
    if (!names || ZSTD_decompress(names, size, packed, packed_size) != size)
        return reader_damaged(search->recording->reader, "a list of functions cannot be read");
    for (const char *name = names; name < names + size && !search->has_exact; name += strlen(name) + 1)
        consider(search, name);
    return NULL;
}

struct error *function_glob_match(const struct recording *recording, const char *pattern, const bool *modules,
                                  bool **matches, bool *exists)
{
    struct search search = {recording, pattern, modules};
    for (uint32_t id = 1; id < recording->function_count; id++)
        if (!modules || modules[recording->functions[id].module])
            consider(&search, recording->functions[id].name);
    if (!search.has_exact)
        TRY(reader_each(recording->reader, "SELECT function_names, path FROM module WHERE length(function_names)", 0, 0,
                        consider_list, &search));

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
