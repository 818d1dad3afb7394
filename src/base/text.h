/* Small questions about strings. */
#pragma once

#include <stdbool.h>
#include <string.h>

static inline bool text_equal(const char *a, const char *b)
{
    return strcmp(a, b) == 0;
}

static inline bool text_starts_with(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

bool text_ends_with(const char *text, const char *suffix);

/* Cuts white space from the end, in place, and gives the first character that is none. */
char *text_trim(char *text);

/* Finds what a mistyped word was meant to be: offer each candidate, then read `best`, which is NULL if none is near. */
struct suggestion {
    const char *typed;
    const char *best;
    size_t distance;
};

void suggestion_offer(struct suggestion *suggestion, const char *candidate);
