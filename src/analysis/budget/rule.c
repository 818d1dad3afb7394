#include "analysis/budget/rule.h"

#include <ctype.h>
#include <strings.h>

#include "analysis/labels/labels.h"
#include "base/alloc.h"
#include "base/text.h"
#include "base/text_file.h"

#define RULE_FORM "A rule is: METRIC [in FUNCTION] [during PHASE] [with KEY=GLOB] [per iteration] <= LIMIT."

static struct error *syntax_error(const char *expected, const char *found)
{
    struct error *error = *found ? error_new(STATUS_USAGE, "expected %s at \"%.60s\"", expected, found)
                                 : error_new(STATUS_USAGE, "expected %s at the end", expected);
    return error_hint(error, RULE_FORM " Quote a name that has spaces or operators.");
}

static bool is_quote(char c)
{
    return c == '"' || c == '\'';
}

static bool ends_word(const char *at)
{
    return !*at || isspace((unsigned char)*at) || text_starts_with(at, "<=");
}

static void skip_spaces(const char **at)
{
    while (isspace((unsigned char)**at))
        ++*at;
}

/* Undoes what word processors and web pages do to plain text, and drops the comment. */
static char *plain_rule(const char *line)
{
    static const char *const replacements[][2] = {
        {"\ufeff", ""},   {"\u00a0", " "}, {"\u2264", "<="}, {"\u201c", "\""},
        {"\u201d", "\""}, {"\u2018", "'"}, {"\u2019", "'"},
    };
    CLEANUP(buffer_deinit) struct buffer plain = {0};
    char open_quote = '\0';
    int open_braces = 0; /* the # of {closure#1} begins no comment */
    while (*line) {
        size_t i = 0;
        while (i < COUNT_OF(replacements) && !text_starts_with(line, replacements[i][0]))
            i++;
        const char *piece = i < COUNT_OF(replacements) ? replacements[i][1] : (char[]){*line, '\0'};
        line += i < COUNT_OF(replacements) ? strlen(replacements[i][0]) : 1;
        open_braces += (*piece == '{') - (*piece == '}');
        if (*piece == '#' && !open_quote && open_braces <= 0)
            break;
        if (is_quote(*piece) && (!open_quote || open_quote == *piece))
            open_quote = (char)(open_quote ? '\0' : *piece);
        buffer_puts(&plain, piece);
    }
    return xstrdup(plain.data ? text_trim(plain.data) : "");
}

static bool take_keyword(const char **at, const char *keyword)
{
    size_t length = strlen(keyword);
    if (strncasecmp(*at, keyword, length) != 0 || !(ends_word(*at + length) || is_quote((*at)[length])))
        return false;
    *at += length;
    skip_spaces(at);
    return true;
}

static struct error *take_name(const char **at, const char *what, char **out)
{
    const char *start = *at, *end = start;
    if (is_quote(*start)) {
        if (!(end = strchr(start + 1, *start)))
            return syntax_error("a closing quote for the name", start);
        start++;
        *at = end + 1;
    } else {
        while (!ends_word(end))
            end++;
        *at = end;
    }
    if (end == start)
        return syntax_error(what, start);
    skip_spaces(at);
    *out = xformat("%.*s", (int)(end - start), start);
    return NULL;
}

/* A name that was copied from a view needs no quotes. If it has brackets or is an operator, it goes on up to the next
 * clause, or up to the last <= of the rule. */
static struct error *take_function(const char **at, char **out)
{
    const char *start = *at, *end = NULL;
    for (const char *sign = start; (sign = strstr(sign, "<=")); sign++)
        end = sign;
    size_t first_word = strcspn(start, " \t");
    const char *bracket = strpbrk(start, "<([{"), *word = strstr(start, "operator");
    bool is_plain =
        !(bracket && bracket < start + first_word && bracket != end) && !(word && word < start + first_word);
    if (is_quote(*start) || !end || end == start || is_plain)
        return take_name(at, "a function", out);
    for (const char *space = start; space < end; space++) {
        const char *next = space + 1;
        if (isspace((unsigned char)*space) &&
            (take_keyword(&next, "during") || take_keyword(&next, "with") || take_keyword(&next, "per")))
            end = space;
    }
    CLEANUP(free) char *name = xstrndup(start, (size_t)(end - start));
    *out = xstrdup(text_trim(name));
    *at = end;
    skip_spaces(at);
    return NULL;
}

/* Quotes may enclose the whole label, or its glob alone. */
static struct error *take_label(const char **at, char **out)
{
    size_t key_length = strcspn(*at, "= \t");
    if (is_quote(**at) || (*at)[key_length] != '=' || !is_quote((*at)[key_length + 1])) {
        TRY(take_name(at, "a label", out));
    } else {
        const char *key = *at;
        CLEANUP(free) char *glob = NULL;
        *at += key_length + 1;
        TRY(take_name(at, "a label's value", &glob));
        *out = xformat("%.*s=%s", (int)key_length, key, glob);
    }
    return selection_add_label(&(struct selection){0}, *out);
}

static struct error *parse_clauses(const char **at, struct rule *rule)
{
    while (!text_starts_with(*at, "<=")) {
        if (!rule->function && take_keyword(at, "in"))
            TRY(take_function(at, &rule->function));
        else if (!rule->phase && take_keyword(at, "during"))
            TRY(take_name(at, "a phase", &rule->phase));
        else if (take_keyword(at, "with"))
            TRY(take_label(at, VEC_ADD(&rule->labels)));
        else if (rule->per_iteration || !take_keyword(at, "per"))
            return syntax_error("<=", *at);
        else if (!(rule->per_iteration = take_keyword(at, "iteration")))
            return syntax_error("\"iteration\"", *at);
    }
    *at += strlen("<=");
    skip_spaces(at);
    return NULL;
}

static struct error *parse_amount(const char *text, const struct rule *rule, double *out)
{
    enum metric_unit unit = metric_info(rule->metric)->unit;
    char *end;
    *out = strtod(text, &end);
    if (rule->per_iteration && unit != METRIC_UNIT_NANOSECONDS && !*end && strspn(text, "0123456789.") == strlen(text))
        return NULL;
    int64_t amount;
    TRY((unit == METRIC_UNIT_BYTES   ? parse_size
         : unit == METRIC_UNIT_COUNT ? parse_count
                                     : parse_duration)(text, &amount));
    *out = (double)amount;
    return NULL;
}

static struct error *parse_limit(const char *text, struct rule *rule)
{
    rule->is_relative = text_ends_with(text, "%");
    bool has_sign = *text == '+' || *text == '-', is_negative = *text == '-';
    if (rule->is_relative && !has_sign)
        return error_hint(error_new(STATUS_USAGE, "the percentage %s has no sign", text),
                          "+5%% allows 5%% more than the base.");
    if (!rule->is_relative && has_sign && !metric_info(rule->metric)->is_signed)
        return error_hint(error_new(STATUS_USAGE, "the limit %s has a sign but is no percentage", text),
                          "Give a value such as 60MiB, or with --base a change such as +5%%.");
    text += has_sign;
    skip_spaces(&text);
    if (!*text)
        return syntax_error("a limit", text);
    TRY(rule->is_relative ? parse_percent(text, &rule->limit) : parse_amount(text, rule, &rule->limit));
    if (is_negative)
        rule->limit = -rule->limit;
    return NULL;
}

const char *rule_metric_name(const struct rule *rule)
{
    return rule->subject == SUBJECT_RSS       ? "rss"
           : rule->subject == SUBJECT_ELAPSED ? "elapsed"
                                              : metric_info(rule->metric)->name;
}

static struct error *parse_subject(const char *name, struct rule *rule)
{
    if (strcasecmp(name, "rss") == 0) {
        rule->subject = SUBJECT_RSS;
        rule->metric = METRIC_PEAK;
    } else if (strcasecmp(name, "elapsed") == 0) {
        rule->subject = SUBJECT_ELAPSED;
        rule->metric = METRIC_WALL;
    }
    struct error *error = rule->subject == SUBJECT_METRIC ? metric_parse(name, &rule->metric) : NULL;
    return error ? error_hint(error, "%s A rule can also bound rss and elapsed.", error->hint) : NULL;
}

static struct error *parse(struct rule *rule)
{
    const char *at = rule->text;
    CLEANUP(free) char *metric = NULL;
    TRY(take_name(&at, "a metric", &metric));
    TRY(parse_subject(metric ?: "", rule));
    TRY(parse_clauses(&at, rule));
    if (rule->subject != SUBJECT_METRIC && (rule->function || rule->labels.count))
        return error_hint(error_new(STATUS_USAGE, "%s belongs to a whole process, and not to a function or a label",
                                    rule_metric_name(rule)),
                          "%s can be narrowed in that way.", rule->subject == SUBJECT_RSS ? "peak" : "wall");
    if (rule->subject == SUBJECT_RSS && (rule->phase || rule->per_iteration))
        return error_hint(error_new(STATUS_USAGE, "rss is not divided by phase"), "allocated is.");
    return parse_limit(at, rule);
}

struct error *rules_parse_line(const char *line, const char *origin, rule_vec *rules)
{
    CLEANUP(free) char *text = plain_rule(line);
    if (!*text)
        return NULL;
    VEC_PUSH(rules, {.text = TAKE(text), .origin = xstrdup(origin)});
    return error_wrap(parse(&VEC_LAST(rules)), "%s", origin);
}

struct error *rules_read_file(const char *path, rule_vec *rules)
{
    CLEANUP(buffer_deinit) struct buffer content = {0};
    TRY(text_file_read(path, &content));
    char *rest = content.data;
    for (unsigned number = 1; rest; number++) {
        CLEANUP(free) char *origin = xformat("%s:%u", path, number);
        TRY(rules_parse_line(strsep(&rest, "\n"), origin, rules));
    }
    return NULL;
}

void rules_deinit(rule_vec *rules)
{
    VEC_FOREACH (rule, rules) {
        free(rule->text);
        free(rule->origin);
        free(rule->function);
        free(rule->phase);
        VEC_FOREACH (label, &rule->labels)
            free(*label);
        vec_deinit(&rule->labels);
    }
    vec_deinit(rules);
}
