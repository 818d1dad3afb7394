#include "analysis/names/spellings.h"

#include <regex.h>

#include "analysis/recording_index.h"
#include "base/closures.h"
#include "base/demangle.h"
#include "base/text.h"

bool pattern_has_parameters(const char *pattern, const char *open)
{
    const size_t length = strlen("operator");
    for (const char *at = pattern; (at = strstr(at, open)); at++) {
        bool is_operator = (size_t)(at - pattern) >= length && text_starts_with(at - length, "operator");
        if (!is_operator && !text_starts_with(at + strlen(open), "anonymous"))
            return true;
    }
    return false;
}

static bool it_or_an_owner_passes(const struct name_test *test, const char *name)
{
    if (test->matches(name, test->context))
        return true;
    for (size_t length = 0; test->with_closures && (length = closure_owner_length(name, length));) {
        CLEANUP(free) char *owner = xstrndup(name, length);
        if (test->matches(owner, test->context))
            return true;
    }
    return false;
}

bool name_passes(const struct name_test *test, const char *name)
{
    if (it_or_an_owner_passes(test, name))
        return true;
    CLEANUP(free) char *shared = closure_shared_name(name);
    return shared && it_or_an_owner_passes(test, shared);
}

/* Whether the symbol's own text may differ from the stored name, and is to be tried. */
static bool wants_symbol_text(const struct name_test *test, enum mangling mangling, const char *short_name)
{
    if (mangling == MANGLING_CXX)
        return strstr(short_name, "{lambda") != NULL;
    return mangling == MANGLING_RUST_LEGACY || (mangling == MANGLING_RUST_V0 && test->with_arguments);
}

static bool symbol_passes(const struct name_test *test, const char *linkage, const char *short_name)
{
    enum mangling mangling = mangling_of(linkage);
    CLEANUP(free) char *text = wants_symbol_text(test, mangling, short_name) ? demangle_name(linkage) : NULL;
    if (text && it_or_an_owner_passes(test, text))
        return true;
    bool wants_signature = mangling_is_rust(mangling) ? test->with_arguments : test->with_parameters;
    CLEANUP(free) char *signature = wants_signature ? linkage_signature(linkage) : NULL;
    return signature && it_or_an_owner_passes(test, signature);
}

bool *functions_passing(const struct recording *recording, const struct name_test *test)
{
    bool *passes = xcalloc(recording->function_count, sizeof *passes);
    for (uint32_t id = 1; id < recording->function_count; id++)
        passes[id] = name_passes(test, recording->functions[id].short_name);
    VEC_FOREACH (symbol, &recording->index->functions.symbols)
        if (!passes[symbol->function])
            passes[symbol->function] =
                symbol_passes(test, symbol->linkage, recording->functions[symbol->function].short_name);
    return passes;
}

static bool regex_matches(const char *name, void *regex)
{
    return regexec(regex, name, 0, NULL, 0) == 0;
}

struct error *functions_matching_regex(const struct recording *recording, const char *pattern, bool **out,
                                       bool *is_unmatched)
{
    regex_t regex;
    int code = regcomp(&regex, pattern, REG_EXTENDED | REG_NOSUB);
    if (code) {
        char reason[128];
        regerror(code, &regex, reason, sizeof reason);
        return error_hint(error_new(STATUS_USAGE, "'%s' is not a regular expression: %s", pattern, reason),
                          "Write \\ before a literal ( [ { * + or ?");
    }
    struct name_test test = {
        .matches = regex_matches,
        .context = &regex,
        .with_closures = true,
        .with_parameters = pattern_has_parameters(pattern, "\\(") || pattern_has_parameters(pattern, "[(]"),
        .with_arguments = strpbrk(pattern, "<>") != NULL,
    };
    *out = functions_passing(recording, &test);
    *is_unmatched = !memchr(*out, true, recording->function_count);
    regfree(&regex);
    return NULL;
}
