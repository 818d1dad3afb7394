#include "analysis/names/spellings.h"

#include "analysis/names/abbreviate.h"
#include "analysis/names/run_names.h"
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

static bool is_named_so(const char *name, void *text)
{
    return abbreviation_fits(text, name);
}

struct name_test name_test_exact(const char *text, bool with_closures)
{
    return (struct name_test){.matches = is_named_so,
                              .context = (void *)text,
                              .with_closures = with_closures,
                              .with_parameters = strchr(text, '(') != NULL,
                              .with_arguments = strpbrk(text, "<>") != NULL};
}

bool *functions_passing(const struct recording *recording, const struct name_test *test)
{
    bool *passes = xcalloc(recording->function_count, sizeof *passes);
    for (uint32_t id = 1; id < recording->function_count; id++) {
        const struct function *function = &recording->functions[id];
        bool tries_shown_name = function->name != function->short_name && test->matches == is_named_so;
        CLEANUP(free) char *as_run = function_run_name(recording, function);
        passes[id] = (as_run && test->matches(as_run, test->context)) || name_passes(test, function->short_name) ||
                     (tries_shown_name && is_named_so(function->name, test->context));
    }
    VEC_FOREACH (symbol, &recording->index->functions.symbols)
        if (!passes[symbol->function])
            passes[symbol->function] =
                symbol_passes(test, symbol->linkage, recording->functions[symbol->function].short_name);
    return passes;
}
