#include "runtime/environment.h"

#include <string.h>
#include <sys/auxv.h>
#include <unistd.h>

#include "runtime/linkage.h"
#include "runtime/os/stack_bounds.h"

char **environment_of_process(void)
{
    /* Under an injected runtime the variables were not meant for it, and other threads may be changing them. */
    if (getauxval(AT_SECURE) || linkage_is_injected())
        return NULL;
    if (environ)
        return environ;
    /* Before libc's constructor has run. The kernel left argc, argv, NULL and the environment on the stack. */
    uintptr_t *argc = __libc_stack_end;
    return (char **)(argc + 1 + *argc + 1);
}

char **environment_entry(char *const *environment, const char *name)
{
    size_t length = strlen(name);
    for (; environment && *environment; environment++)
        if (strncmp(*environment, name, length) == 0 && (*environment)[length] == '=')
            return (char **)environment;
    return NULL;
}

char *environment_get(char *const *environment, const char *name)
{
    char *const *entry = environment_entry(environment, name);
    return entry ? *entry + strlen(name) + 1 : NULL;
}

/* As unsetenv() does it. */
void environment_remove(char **environment, const char *name)
{
    for (char **entry = environment_entry(environment, name); entry && *entry; entry++)
        entry[0] = entry[1];
}

/* Returns where the pattern goes on if its first element matches `c`, else NULL. */
static const char *match_one(const char *pattern, const char *end, char c)
{
    const char *close = *pattern == '[' && end - pattern > 2 ? memchr(pattern + 2, ']', end - pattern - 2) : NULL;
    if (!close)
        return *pattern == '?' || *pattern == c ? pattern + 1 : NULL;
    bool negated = pattern[1] == '!' || pattern[1] == '^';
    bool found = false;
    for (const char *item = pattern + 1 + negated; item < close; item++) {
        const char *last = item[1] == '-' && item + 2 < close ? item + 2 : item;
        found |= c >= *item && c <= *last;
        item = last;
    }
    return found != negated ? close + 1 : NULL;
}

bool glob_matches(const char *pattern, const char *end, const char *text)
{
    const char *after_star = NULL, *retry = NULL;
    while (*text) {
        const char *rest;
        if (pattern < end && *pattern == '*') {
            after_star = ++pattern;
            retry = text;
        } else if (pattern < end && (rest = match_one(pattern, end, *text))) {
            pattern = rest;
            text++;
        } else if (after_star) {
            pattern = after_star;
            text = ++retry;
        } else {
            return false;
        }
    }
    while (pattern < end && *pattern == '*')
        pattern++;
    return pattern == end;
}
