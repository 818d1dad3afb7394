#include "analysis/names/pattern.h"

#include <ctype.h>
#include <regex.h>

#include "analysis/names/spellings.h"
#include "base/text.h"
#include "base/utf8.h"

#define REGEX_SPECIALS ".[]{}()*+?|^$\\"

static bool is_word_character(char c)
{
    return isalnum((unsigned char)c) || c == '_';
}

/* Gives the symbol with which the text ends if it ends in the name of a C++ operator, and otherwise NULL. */
static const char *final_operator(const char *text)
{
    static const char *const symbols[] = {
        "+",  "-",  "*",  "/",  "%",  "^",   "&",   "|",   "~",  "!",  "=",   "<",      ">",        "+=",
        "-=", "*=", "/=", "%=", "^=", "&=",  "|=",  "<<",  ">>", "==", "!=",  "<=",     ">=",       "&&",
        "||", "++", "--", ",",  "->", "->*", "<<=", ">>=", "()", "[]", "<=>", " new[]", " delete[]"};
    for (const char *at = text; (at = strstr(at, "operator"));) {
        at += strlen("operator");
        for (size_t i = 0; i < COUNT_OF(symbols); i++)
            if (text_equal(at, symbols[i]))
                return at;
    }
    return NULL;
}

/* As a regular expression, such text would be refused, or would select functions that it does not name. */
static bool has_form_of_name(const char *text)
{
    const char *symbol = final_operator(text);
    if (symbol)
        return !strpbrk(text, "\\") && *text != '^' && !strstr(text, ".*") &&
               strcspn(text, "|") >= (size_t)(symbol - text);
    size_t inside = *text == '[' ? strcspn(text + 1, "]-^") : 0;
    if (inside > strlen("abc") && text_equal(text + 1 + inside, "]"))
        return true;
    for (const char *at = text; (at = strchr(at, '{')); at++)
        if (isalpha((unsigned char)at[1]))
            return !strpbrk(text, "\\|");
    return false;
}

/* Whether `rest` makes a longer word or operator of the text that it follows. */
static bool continues(const char *text, const char *rest)
{
    char last = text[strlen(text) - 1];
    if (!final_operator(text))
        return is_word_character(last) && is_word_character(*rest);
    CLEANUP(free) char *longer = xformat("%s%.1s", text, rest);
    return *rest && final_operator(longer);
}

static bool has_as_words(const char *name, void *context)
{
    const char *text = context;
    for (const char *at = name; (at = strstr(at, text)); at++)
        if (!(at > name && is_word_character(at[-1]) && is_word_character(*at)) && !continues(text, at + strlen(text)))
            return true;
    return false;
}

static bool has_letter(const char *text)
{
    while (*text && !isalpha((unsigned char)*text))
        text++;
    return *text;
}

static bool fits_regex(const char *name, void *regex)
{
    return regexec(regex, name, 0, NULL, 0) == 0;
}

static struct error *compile(const char *pattern, regex_t *regex)
{
    int code = regcomp(regex, pattern, REG_EXTENDED | REG_NOSUB);
    if (!code)
        return NULL;
    char reason[128];
    regerror(code, regex, reason, sizeof reason);
    return error_hint(error_new(STATUS_USAGE, "'%s' is not a regular expression: %s", pattern, reason),
                      "Give a name as a view shows it, or write \\ before a literal ( [ { * + or ?");
}

struct error *pattern_check(const char *pattern)
{
    regex_t regex;
    if (has_form_of_name(pattern) || strstr(pattern, UTF8_ELLIPSIS))
        return NULL;
    TRY(compile(pattern, &regex));
    regfree(&regex);
    return NULL;
}

/* Marks the functions that pass the test, and tells whether there were any. */
static bool mark_passing(const struct recording *recording, const struct name_test *test, bool *marks)
{
    CLEANUP(free) bool *passes = functions_passing(recording, test);
    for (uint32_t id = 1; id < recording->function_count; id++)
        marks[id] |= passes[id];
    return memchr(passes, true, recording->function_count) != NULL;
}

static struct error *mark_matches(const struct recording *recording, const char *pattern, bool with_closures,
                                  bool *marks, bool *any)
{
    struct name_test test = name_test_exact(pattern, with_closures);
    bool is_shortened = strstr(pattern, UTF8_ELLIPSIS) != NULL;
    if (is_shortened || strpbrk(pattern, REGEX_SPECIALS) || final_operator(pattern)) {
        *any = mark_passing(recording, &test, marks);
        if (*any || is_shortened)
            return NULL;
        test.matches = has_as_words;
        test.with_parameters = pattern_has_parameters(pattern, "(");
        *any = has_letter(pattern) && mark_passing(recording, &test, marks);
        if (*any || has_form_of_name(pattern))
            return NULL;
    }
    regex_t regex;
    TRY(compile(pattern, &regex));
    test.matches = fits_regex;
    test.context = &regex;
    test.with_parameters = pattern_has_parameters(pattern, "\\(") || pattern_has_parameters(pattern, "[(]");
    *any = mark_passing(recording, &test, marks);
    regfree(&regex);
    return NULL;
}

struct error *patterns_match(const struct recording *recording, const char *const *patterns, bool with_closures,
                             bool **out, const char **unmatched)
{
    CLEANUP(free) bool *marks = xcalloc(recording->function_count, sizeof *marks);
    *unmatched = NULL;
    for (; *patterns; patterns++) {
        bool any = false;
        TRY(mark_matches(recording, *patterns, with_closures, marks, &any));
        if (!any && !*unmatched)
            *unmatched = *patterns;
    }
    *out = TAKE(marks);
    return NULL;
}

/* The pieces between the ellipses must occur in their order. */
static bool holds_pieces(const char *name, void *context)
{
    for (const char *piece = context; name;) {
        const char *end = strstr(piece, UTF8_ELLIPSIS);
        if (!end)
            return strcasestr(name, piece) != NULL;
        CLEANUP(free) char *text = xstrndup(piece, (size_t)(end - piece));
        name = strcasestr(name, text);
        name = name ? name + strlen(text) : NULL;
        piece = end + strlen(UTF8_ELLIPSIS);
    }
    return false;
}

bool search_finds(const char *search, const char *name)
{
    return name_passes(&(struct name_test){holds_pieces, (void *)search}, name);
}
