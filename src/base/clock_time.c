#include "base/clock_time.h"

#include <ctype.h>
#include <strings.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/text.h"

#define DIGITS "0123456789"
#define WRAPPING " \t\r\n[]()\"'"
#define LETTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"

enum {
    SECONDS_DIGITS = 10, /* of a count of seconds since 1970; as a duration it would be over thirty years */
    NANOSECONDS_DIGITS = 19,
    LATEST_YEAR = 2200,
};

/* Once the time of day, the zone and the day of the week are taken out, one of these is left. */
static const struct {
    const char *format;
    bool has_year;
} date_forms[] = {
    {"%Y-%m-%d", true}, {"%Y/%m/%d", true}, {"%d/%b/%Y", true}, {"%d-%b-%Y", true},  {"%d.%m.%Y", true},
    {"%d %b %Y", true}, {"%b %d %Y", true}, {"%Y %b %d", true}, {"%b %d, %Y", true}, {"%b %d", false},
    {"%d %b", false},   {"%m-%d", false},   {"%m%d", false},
};

static size_t epoch_digits(const char *text)
{
    size_t digits = strspn(text, DIGITS);
    const char *rest = text + digits;
    rest += *rest == '.' ? 1 + strspn(rest + 1, DIGITS) : 0;
    bool is_count = digits >= SECONDS_DIGITS && digits <= NANOSECONDS_DIGITS && digits % 3 == 1;
    return is_count && !rest[strspn(rest, WRAPPING)] ? digits : 0;
}

bool looks_like_clock_time(const char *text)
{
    text += strspn(text, WRAPPING);
    return strchr(text, ':') || *text == '@' || epoch_digits(text);
}

/* Reads the digits after a decimal point, and steps over them. */
static int64_t read_fraction(const char **at)
{
    int64_t nanoseconds = 0;
    for (int64_t scale = NS_PER_SECOND / 10; isdigit((unsigned char)**at); scale /= 10)
        nanoseconds += scale * (*(*at)++ - '0');
    return nanoseconds;
}

static bool read_epoch(const char *text, struct clock_time *out)
{
    size_t digits = epoch_digits(text);
    if (!digits)
        return false;
    time_t seconds = 0;
    for (size_t i = 0; i < SECONDS_DIGITS; i++)
        seconds = seconds * 10 + *text++ - '0';
    text += *text == '.';
    *out =
        (struct clock_time){.nanoseconds = read_fraction(&text), .has_date = true, .has_year = true, .has_zone = true};
    return gmtime_r(&seconds, &out->fields) != NULL;
}

/* Finds HH:MM. In 01/Mar/2026:14:03:07 the first colon belongs to the date. */
static const char *find_time_of_day(const char *text)
{
    for (const char *at = text; *at; at++) {
        size_t digits = strspn(at, DIGITS);
        if (digits && digits <= 2 && at[digits] == ':' && strspn(at + digits + 1, DIGITS) == 2)
            return at;
        at += digits ? digits - 1 : 0;
    }
    return NULL;
}

/* Steps over the word if it comes next, in any letter case. */
static bool skip_word(const char **at, const char *word)
{
    const char *start = *at + strspn(*at, " ");
    if (!*word || strspn(start, LETTERS) != strlen(word) || strncasecmp(start, word, strlen(word)) != 0)
        return false;
    *at = start + strlen(word);
    return true;
}

static const char *read_time_of_day(const char *at, struct clock_time *out)
{
    at = strptime(at, "%H:%M", &out->fields);
    if (at && *at == ':')
        at = strptime(at, ":%S", &out->fields);
    if (!at)
        return NULL;
    if ((*at == '.' || *at == ',') && isdigit((unsigned char)at[1])) {
        at++;
        out->nanoseconds = read_fraction(&at);
    }
    if (skip_word(&at, "AM"))
        out->fields.tm_hour %= 12;
    else if (skip_word(&at, "PM"))
        out->fields.tm_hour = out->fields.tm_hour % 12 + 12;
    return at;
}

/* A name such as CST can mean several zones, so only that of the local one is known. A name may also follow an offset.
 */
static const char *read_zone(const char *at, struct clock_time *out)
{
    out->has_zone = skip_word(&at, "Z") || skip_word(&at, "UTC") || skip_word(&at, "GMT");
    struct tm zone = {0};
    const char *sign = at + strspn(at, " ");
    const char *end = *sign == '+' || *sign == '-' ? strptime(sign, "%z", &zone) : NULL;
    if (end) {
        out->has_zone = true;
        out->utc_offset = zone.tm_gmtoff;
        end += strspn(end, " ");
        return end + strspn(end, LETTERS);
    }
    tzset();
    if (!skip_word(&at, tzname[0]))
        skip_word(&at, tzname[1]);
    return at;
}

static bool read_date(const char *text, struct clock_time *out)
{
    struct tm fields = {0};
    const char *after_weekday = strptime(text, "%a", &fields);
    if (after_weekday)
        text = after_weekday + strspn(after_weekday, ", ");
    else if (*text && strchr("IWEF", *text) && isdigit((unsigned char)text[1])) /* glog's level, as in I0301 */
        text++;
    for (size_t i = 0; *text && i < COUNT_OF(date_forms); i++) {
        fields = out->fields;
        const char *end = strptime(text, date_forms[i].format, &fields);
        if (end && !end[strspn(end, WRAPPING ",")] && (!date_forms[i].has_year || fields.tm_year >= 70)) {
            out->fields = fields;
            out->has_date = true;
            out->has_year = date_forms[i].has_year;
            return true;
        }
    }
    return !text[strspn(text, WRAPPING ",")];
}

static bool read_clock_time(const char *text, struct clock_time *out)
{
    if (!strchr(text, ':'))
        return read_epoch(text + (*text == '@'), out);
    const char *start = find_time_of_day(text);
    const char *end = start ? read_time_of_day(start, out) : NULL;
    if (!end || isdigit((unsigned char)*end))
        return false;
    end = read_zone(end, out);
    int before = (int)(start - text) - (start > text && strchr("Tt:_", start[-1]));
    CLEANUP(free) char *date = xformat("%.*s %s", before, text, end);
    return read_date(date + strspn(date, " "), out);
}

struct error *parse_clock_time(const char *text, struct clock_time *out)
{
    *out = (struct clock_time){0};
    if (read_clock_time(text + strspn(text, WRAPPING), out) && out->fields.tm_year < LATEST_YEAR - 1900)
        return NULL;
    return error_hint(error_new(STATUS_USAGE, "'%s' is not a clock time", text),
                      "Write it as 14:03:07.250 or 2026-03-01 14:03:07.250. For another zone, add UTC or +01:00.");
}

int64_t clock_time_resolve(const struct clock_time *time, int64_t near, const long *utc_offset)
{
    utc_offset = time->has_zone ? &time->utc_offset : utc_offset;
    time_t seconds = near / NS_PER_SECOND + (utc_offset ? *utc_offset : 0);
    struct tm day = {0}, fields = time->fields;
    (utc_offset ? gmtime_r : localtime_r)(&seconds, &day);
    fields.tm_year = time->has_year ? fields.tm_year : MIN(day.tm_year, LATEST_YEAR - 1900);
    fields.tm_mon = time->has_date ? fields.tm_mon : day.tm_mon;
    fields.tm_mday = time->has_date ? fields.tm_mday : day.tm_mday;
    fields.tm_isdst = -1;
    seconds = utc_offset ? timegm(&fields) - *utc_offset : mktime(&fields);
    return MAX(seconds, 0) * NS_PER_SECOND + time->nanoseconds;
}

static struct formatted format_local(int64_t unix_ns, bool with_date)
{
    time_t seconds = MAX(unix_ns, 0) / NS_PER_SECOND;
    struct tm fields = {0};
    localtime_r(&seconds, &fields);
    struct formatted out = {""};
    size_t length = strftime(out.text, sizeof out.text, with_date ? "%F %T" : "%T", &fields);
    length += (size_t)snprintf(out.text + length, sizeof out.text - length, ".%03d",
                               (int)(MAX(unix_ns, 0) % NS_PER_SECOND / NS_PER_MS));
    if (with_date)
        strftime(out.text + length, sizeof out.text - length, " %z", &fields);
    return out;
}

struct formatted format_time_of_day(int64_t unix_ns)
{
    return format_local(unix_ns, false);
}

struct formatted format_date_and_time(int64_t unix_ns)
{
    return format_local(unix_ns, true);
}
