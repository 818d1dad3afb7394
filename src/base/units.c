#include "base/units.h"

#include <ctype.h>
#include <inttypes.h>
#include <math.h>
#include <stdarg.h>
#include <stdbool.h>
#include <strings.h>

#include "base/clock.h"

#define MINUTE (60 * NS_PER_SECOND)
#define HOUR (60 * MINUTE)
#define DAY (24 * HOUR)
#define KILO INT64_C(1000)
#define KIBI INT64_C(1024)
#define FRACTION_LIMIT INT64_C(1000000000000000000)

struct suffix {
    const char *spellings; /* separated by spaces */
    int64_t scale;
};

struct quantity {
    const char *name, *examples;
    const struct suffix *suffixes;
    int64_t bare_scale;
    bool compound; /* several terms add up: 1h30m */
    bool whole;    /* a fraction of the base unit is refused, not rounded */
};

static const struct suffix size_suffixes[] = {
    {"b byte bytes", 1},
    {"kb", KILO},
    {"mb", KILO * 1000},
    {"gb", KILO * 1000 * 1000},
    {"tb", KILO * 1000 * 1000 * 1000},
    {"k ki kib", KIBI},
    {"m mi mib", KIBI << 10},
    {"g gi gib", KIBI << 20},
    {"t ti tib", KIBI << 30},
    {0},
};

static const struct suffix duration_suffixes[] = {
    {"ns nsec", 1},
    {"us µs μs usec", NS_PER_US},
    {"ms msec", NS_PER_MS},
    {"s sec secs second seconds", NS_PER_SECOND},
    {"m min mins minute minutes", MINUTE},
    {"h hr hrs hour hours", HOUR},
    {"d day days", DAY},
    {0},
};

static const struct suffix count_suffixes[] = {{"k", KILO}, {"m", KILO * 1000}, {"g", KILO * 1000 * 1000}, {0}};

/* Percentages are parsed in billionths. */
#define PERCENT_SCALE INT64_C(1000000000)
static const struct suffix percent_suffixes[] = {{"%", PERCENT_SCALE}, {0}};

/* A decimal number, kept exact: whole + fraction / denominator. `whole` stops growing once it is past INT64_MAX. */
struct decimal {
    __int128 whole;
    int64_t fraction, denominator;
};

static bool is_digit(char character)
{
    return character >= '0' && character <= '9';
}

static const char *skip_spaces(const char *text)
{
    while (isspace((unsigned char)*text))
        text++;
    return text;
}

/* A comma counts only before exactly three digits: "1,5" is someone's 1.5, and must not become 15. */
static bool is_group_separator(const char *text)
{
    size_t digits = *text ? strspn(text + 1, "0123456789") : 0;
    return (*text == '_' && digits > 0) || (*text == ',' && digits == 3);
}

static bool scan_decimal(const char **text, struct decimal *out)
{
    const char *at = *text;
    *out = (struct decimal){.denominator = 1};
    if (!is_digit(at[0]) && !(at[0] == '.' && is_digit(at[1])))
        return false;
    for (; is_digit(*at) || (out->whole && is_group_separator(at)); at++)
        if (is_digit(*at) && out->whole <= INT64_MAX)
            out->whole = out->whole * 10 + (*at - '0');
    if (*at == '.')
        for (at++; is_digit(*at); at++)
            if (out->denominator < FRACTION_LIMIT) {
                out->fraction = out->fraction * 10 + (*at - '0');
                out->denominator *= 10;
            }
    *text = at;
    return true;
}

/* 0 if the word is none of the suffixes. */
static int64_t scale_of(const struct suffix *suffixes, const char *word, size_t length)
{
    for (; suffixes->spellings; suffixes++)
        for (const char *at = suffixes->spellings; *at; at = skip_spaces(at + strcspn(at, " ")))
            if (strcspn(at, " ") == length && strncasecmp(at, word, length) == 0)
                return suffixes->scale;
    return 0;
}

static struct error *malformed(const struct quantity *quantity, const char *text)
{
    return error_hint(error_new(STATUS_USAGE, "'%s' is not a %s", text, quantity->name), "Write it like %s.",
                      quantity->examples);
}

static struct error *parse_quantity(const struct quantity *quantity, const char *text, int64_t *out)
{
    const char *first = skip_spaces(text), *at = first;
    if (at[0] == '-' && is_digit(at[1]))
        return error_new(STATUS_USAGE, "'%s' is negative, and a %s cannot be", text, quantity->name);
    __int128 total = 0;
    do {
        bool is_first = at == first;
        struct decimal number;
        if (!(is_first || quantity->compound) || !scan_decimal(&at, &number))
            return malformed(quantity, text);
        at = skip_spaces(at);
        size_t length = strcspn(at, "0123456789. \t\r\n");
        int64_t scale = is_first && !*at ? quantity->bare_scale : scale_of(quantity->suffixes, at, length);
        __int128 fraction = (__int128)number.fraction * scale;
        if (!scale || (quantity->whole && fraction % number.denominator))
            return malformed(quantity, text);
        total += number.whole * scale + (fraction + number.denominator / 2) / number.denominator;
        if (total > INT64_MAX)
            return error_new(STATUS_USAGE, "'%s' is too large for a %s", text, quantity->name);
        at = skip_spaces(at + length);
    } while (*at);
    *out = (int64_t)total;
    return NULL;
}

struct error *parse_size(const char *text, int64_t *bytes)
{
    static const struct quantity size = {"size", "4096, 10kB, 10MB or 10MiB", size_suffixes, .bare_scale = 1};
    return parse_quantity(&size, text, bytes);
}

struct error *parse_duration(const char *text, int64_t *ns)
{
    static const struct quantity duration = {"duration", "250ms, 30s or 1h30m", duration_suffixes,
                                             .bare_scale = NS_PER_SECOND, .compound = true};
    return parse_quantity(&duration, text, ns);
}

struct error *parse_count(const char *text, int64_t *count)
{
    static const struct quantity number = {"whole number", "20, 1500 or 2M", count_suffixes, .bare_scale = 1,
                                           .whole = true};
    return parse_quantity(&number, text, count);
}

struct error *parse_percent(const char *text, double *percent)
{
    static const struct quantity percentage = {"percentage", "5 or 0.5%", percent_suffixes,
                                               .bare_scale = PERCENT_SCALE};
    int64_t billionths = 0;
    TRY(parse_quantity(&percentage, text, &billionths));
    *percent = (double)billionths / PERCENT_SCALE;
    return NULL;
}

static PRINTF_LIKE(1) struct formatted formatted(const char *format, ...)
{
    struct formatted out;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(out.text, sizeof out.text, format, arguments);
    va_end(arguments);
    return out;
}

/* Three significant digits in the first unit that needs no more; whole numbers in the base unit. */
static struct formatted format_scaled(int64_t value, int step, const char *const *units)
{
    if (value > -step && value < step)
        return formatted("%" PRId64 "%s", value, *units);
    double scaled = (double)value;
    for (; fabs(scaled) >= step - 0.5 && units[1]; units++)
        scaled /= step;
    int decimals = (fabs(scaled) < 9.995) + (fabs(scaled) < 99.95);
    return formatted("%.*f%s", decimals, scaled, *units);
}

static uint64_t magnitude_of(int64_t value)
{
    return value < 0 ? -(uint64_t)value : (uint64_t)value;
}

struct formatted format_size(int64_t bytes)
{
    static const char *const units[] = {" B", " KiB", " MiB", " GiB", " TiB", " PiB", " EiB", NULL};
    return format_scaled(bytes, KIBI, units);
}

struct formatted format_compact(int64_t count)
{
    static const char *const units[] = {"", "k", "M", "G", "T", "P", "E", NULL};
    return format_scaled(count, KILO, units);
}

struct formatted format_duration(int64_t ns)
{
    static const char *const units[] = {" ns", " us", " ms", " s", NULL};
    const char *sign = ns < 0 ? "-" : "";
    uint64_t seconds = (magnitude_of(ns) + NS_PER_SECOND / 2) / NS_PER_SECOND, minutes = (seconds + 30) / 60;
    if (ns == 0)
        return formatted("0 s");
    if (magnitude_of(ns) < MINUTE)
        return format_scaled(ns, KILO, units);
    if (seconds < 3600)
        return formatted("%s%" PRIu64 "m %02" PRIu64 "s", sign, seconds / 60, seconds % 60);
    return formatted("%s%" PRIu64 "h %02" PRIu64 "m", sign, minutes / 60, minutes % 60);
}

struct formatted format_count(int64_t count)
{
    struct formatted digits = formatted("%" PRIu64, magnitude_of(count)), out = {{0}};
    char *at = out.text;
    if (count < 0)
        *at++ = '-';
    for (size_t i = 0, length = strlen(digits.text); i < length; i++) {
        if (i && (length - i) % 3 == 0)
            *at++ = ',';
        *at++ = digits.text[i];
    }
    return out;
}

struct formatted format_percent(double percent)
{
    if (percent > 0 && percent < 0.05)
        return formatted("<0.1%%");
    return formatted("%.1f%%", fabs(percent) < 0.05 ? 0.0 : percent);
}
