#include "unwind/maps.h"

#include <stddef.h>

static unsigned digit_value(char c)
{
    if (c >= '0' && c <= '9')
        return (unsigned)(c - '0');
    return c >= 'a' && c <= 'f' ? (unsigned)(c - 'a' + 10) : UINT8_MAX;
}

/* Each of the functions below consumes a piece of the line at `*at`, and returns false if that piece is not there. */

static bool take_number(const char **at, unsigned base, uint64_t *value)
{
    const char *first = *at;
    for (*value = 0; digit_value(**at) < base; ++*at)
        if (__builtin_mul_overflow(*value, base, value) || __builtin_add_overflow(*value, digit_value(**at), value))
            return false;
    return *at != first;
}

static bool take_char(const char **at, char wanted)
{
    bool is_there = **at == wanted;
    *at += is_there;
    return is_there;
}

static bool take_flag(const char **at, char if_set, char if_clear, bool *flag)
{
    *flag = take_char(at, if_set);
    return *flag || take_char(at, if_clear);
}

static bool take_range(const char **at, struct maps_entry *entry)
{
    return take_number(at, 16, &entry->start) && take_char(at, '-') && take_number(at, 16, &entry->end) &&
           entry->start < entry->end && take_char(at, ' ');
}

static bool take_permissions(const char **at, struct maps_entry *entry)
{
    return take_flag(at, 'r', '-', &entry->readable) && take_flag(at, 'w', '-', &entry->writable) &&
           take_flag(at, 'x', '-', &entry->executable) && take_flag(at, 's', 'p', &entry->shared) && take_char(at, ' ');
}

static bool take_file(const char **at, struct maps_entry *entry)
{
    uint64_t device;
    return take_number(at, 16, &entry->offset) && take_char(at, ' ') && take_number(at, 16, &device) &&
           take_char(at, ':') && take_number(at, 16, &device) && take_char(at, ' ') &&
           take_number(at, 10, &entry->inode) && (!**at || take_char(at, ' '));
}

bool maps_parse_line(const char *line, struct maps_entry *entry)
{
    struct maps_entry parsed;
    if (!take_range(&line, &parsed) || !take_permissions(&line, &parsed) || !take_file(&line, &parsed))
        return false;
    while (take_char(&line, ' '))
        continue;
    parsed.path = line;
    *entry = parsed;
    return true;
}

bool maps_next(char **text, struct maps_entry *entry)
{
    while (*text && **text) {
        char *line = *text, *end = line;
        while (*end && *end != '\n')
            end++;
        *text = *end ? end + 1 : end;
        *end = '\0';
        if (maps_parse_line(line, entry))
            return true;
    }
    return false;
}
