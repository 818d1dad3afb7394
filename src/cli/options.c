#include "cli/options.h"

#include <strings.h>

#include "base/buffer.h"
#include "base/text.h"
#include "base/units.h"
#include "cli/command.h"
#include "cli/habits.h"

bool option_walk_next(struct option_walk *walk)
{
    if (walk->spec)
        walk->spec++;
    while (!walk->spec || !walk->spec->name) {
        if (walk->next_group == COMMAND_MAX_GROUPS || !walk->command->groups[walk->next_group])
            return false;
        walk->group = walk->command->groups[walk->next_group++];
        walk->spec = walk->group->options;
    }
    return true;
}

char *choices_describe(const char *const *choices)
{
    struct buffer text = {0};
    for (size_t i = 0; choices[i]; i++) {
        if (i)
            buffer_puts(&text, choices[i + 1] ? ", " : " or ");
        buffer_puts(&text, choices[i]);
    }
    return buffer_take(&text);
}

/* A choice such as "label:KEY" takes any text after its colon. */
static bool choice_matches(const char *choice, const char *text)
{
    size_t length = strcspn(choice, ":");
    return choice[length] ? strncasecmp(choice, text, length + 1) == 0 && text[length + 1]
                          : strcasecmp(choice, text) == 0;
}

static bool choice_find(const char *text, const char *const *choices, int64_t *index)
{
    for (*index = 0; choices && choices[*index]; ++*index)
        if (choice_matches(choices[*index], text))
            return true;
    return false;
}

struct error *choice_parse(const char *what, const char *text, const char *const *choices, int64_t *index)
{
    if (choice_find(text, choices, index))
        return NULL;
    struct suggestion suggestion = {.typed = text};
    for (size_t i = 0; choices[i]; i++)
        suggestion_offer(&suggestion, choices[i]);
    CLEANUP(free) char *all = choices_describe(choices);
    struct error *error = error_new(STATUS_USAGE, "unknown %s '%s'", what, text);
    if (suggestion.best)
        return error_hint(error, "Did you mean '%s'? The choices are %s.", suggestion.best, all);
    return error_hint(error, "Use %s.", all);
}

static struct error *parse_value(struct option_value *value)
{
    const struct option_spec *spec = value->spec;
    int64_t index;
    if (choice_find(value->text, spec->choices, &index)) {
        value->text = strchr(spec->choices[index], ':') ? value->text : spec->choices[index];
        value->number = spec->type == OPTION_CHOICE ? index : 0;
        value->is_choice = true;
        return NULL;
    }
    switch (spec->type) {
    case OPTION_FLAG:
    case OPTION_CHOICE:
        return choice_parse("value", value->text, spec->choices, &index);
    case OPTION_COUNT:
        return parse_count(value->text, &value->number);
    case OPTION_SIZE:
        return parse_size(value->text, &value->number);
    case OPTION_DURATION:
        return parse_duration(value->text, &value->number);
    case OPTION_PERCENT:
        return parse_percent(value->text, &value->percent);
    case OPTION_PATH:
        return *value->text ? NULL : error_new(STATUS_USAGE, "the path is empty");
    default:
        return NULL;
    }
}

static void add_operand(struct invocation *invocation, char *word)
{
    invocation->operands = xreallocarray(invocation->operands, (size_t)invocation->operand_count + 2, sizeof(char *));
    invocation->operands[invocation->operand_count++] = word;
    invocation->operands[invocation->operand_count] = NULL;
}

static void add_operands(struct invocation *invocation, const char *list)
{
    char *rest = xstrdup(list);
    VEC_PUSH(&invocation->split_words, rest);
    while (rest)
        add_operand(invocation, strsep(&rest, ","));
}

/* Adds an option whose value is `attached` or, if that is NULL, the next of the `rest` of the words. */
static struct error *add_option(struct invocation *invocation, const struct option_spec *spec, const char *attached,
                                char ***rest)
{
    struct option_value value = {.spec = spec, .text = attached};
    if (spec->type == OPTION_FLAG && !attached) {
        value.text = "";
    } else if (spec->type == OPTION_FLAG && !spec->choices) {
        return error_new(STATUS_USAGE, "--%s takes no value", spec->name);
    } else {
        if (!attached && (!**rest || text_equal(**rest, "--")))
            return error_new(STATUS_USAGE, "--%s needs a value: %s", spec->name, spec->value_name);
        value.is_next_word = !attached;
        if (!attached)
            value.text = *(*rest)++;
        struct error *error = error_wrap(parse_value(&value), "--%s", spec->name);
        value.is_refused = error != NULL;
        if (error)
            VEC_PUSH(&invocation->options, value);
        if (error && spec->choices && spec->type != OPTION_CHOICE && spec->type != OPTION_FLAG)
            return error_hint(error, "It takes %s. %s", spec->value_name, error->hint ? error->hint : "");
        TRY(error);
    }
    value.operands_before = invocation->operand_count;
    VEC_PUSH(&invocation->options, value);
    if (spec->gives_operands)
        add_operands(invocation, value.text);
    return NULL;
}

static struct error *unknown_option(const struct command *command, const char *dashes, const char *name)
{
    struct suggestion suggestion = {.typed = name};
    for (struct option_walk walk = {command}; option_walk_next(&walk);)
        if (!walk.spec->hidden && name[0] && name[1])
            suggestion_offer(&suggestion, walk.spec->name);
    struct error *error = error_new(STATUS_USAGE, "unknown option %s%s for 'sonde %s'", dashes, name, command->name);
    CLEANUP(free) char *option = xformat("%s%s", dashes, name);
    const char *advice = habit_of_option(command, option);
    if (advice)
        return error_hint(error, "%s", advice);
    return suggestion.best ? error_hint(error, "Did you mean --%s?", suggestion.best) : error;
}

static const struct option_spec *find_by_name(const struct command *command, const char *name)
{
    for (struct option_walk walk = {command}; option_walk_next(&walk);)
        if (text_equal(walk.spec->name, name))
            return walk.spec;
    return NULL;
}

static const struct option_spec *find_by_letter(const struct command *command, char letter)
{
    for (struct option_walk walk = {command}; option_walk_next(&walk);)
        if (walk.spec->letter == letter)
            return walk.spec;
    return NULL;
}

/* `word` is "name" or "name=value". Abbreviations are refused: a new option would break the scripts that used one. */
static struct error *parse_long(struct invocation *invocation, const char *word, char ***rest)
{
    const char *end = strchrnul(word, '=');
    CLEANUP(free) char *name = xstrndup(word, (size_t)(end - word));
    const struct option_spec *spec = find_by_name(invocation->command, name);
    if (!spec)
        return unknown_option(invocation->command, "--", name);
    return add_option(invocation, spec, *end ? end + 1 : NULL, rest);
}

/* `word` is a run of flags, the last of which may take a value: "q", "qo", "n5" or "n=5". */
static struct error *parse_letters(struct invocation *invocation, const char *word, char ***rest)
{
    if (word[1] && find_by_name(invocation->command, word))
        return unknown_option(invocation->command, "-", word);
    for (const char *at = word; *at; at++) {
        const struct option_spec *spec = find_by_letter(invocation->command, *at);
        if (!spec)
            return unknown_option(invocation->command, "-", word);
        if (spec->type != OPTION_FLAG)
            return add_option(invocation, spec, at[1] ? at + 1 + (at[1] == '=') : NULL, rest);
        TRY(add_option(invocation, spec, NULL, rest));
    }
    return NULL;
}

static struct error *check_operand_count(const struct invocation *invocation)
{
    const struct command *command = invocation->command;
    if (invocation->operand_count < command->min_operands)
        return error_new(STATUS_USAGE, "missing operand: sonde %s %.*s", command->name,
                         (int)strcspn(command->operands, "\n"), command->operands);
    if (!command->takes_program && invocation->operand_count > command->max_operands)
        return error_new(STATUS_USAGE, "unexpected operand '%s'", invocation->operands[command->max_operands]);
    return NULL;
}

static struct error *parse_words(struct invocation *invocation, char **arguments)
{
    const struct command *command = invocation->command;
    for (bool options_ended = false; *arguments;) {
        char *word = *arguments++;
        if (options_ended || word[0] != '-' || !word[1]) {
            add_operand(invocation, word);
            options_ended |= command->takes_program;
        } else if (text_equal(word, "--")) {
            if (command->may_take_program && invocation->operand_count)
                return error_new(STATUS_USAGE, "unexpected operand '%s' before --", invocation->operands[0]);
            invocation->has_program |= command->may_take_program;
            options_ended = true;
        } else if (text_equal(word, "--help") || text_equal(word, "-h")) {
            invocation->wants_help = true;
            return NULL;
        } else if (word[1] == '-') {
            TRY(parse_long(invocation, word + 2, &arguments));
        } else {
            TRY(parse_letters(invocation, word + 1, &arguments));
        }
    }
    return check_operand_count(invocation);
}

struct error *invocation_init(struct invocation *invocation, const struct command *command, char **arguments)
{
    *invocation = (struct invocation){.command = command, .operands = xcalloc(1, sizeof(char *))};
    invocation->has_program = command->takes_program;
    for (char **word = arguments; *word; word++) {
        invocation->has_separator |= text_equal(*word, "--");
        invocation->last_word = *word;
    }
    CLEANUP(error_free) struct error *error = parse_words(invocation, arguments);
    if (!invocation->wants_help)
        TRY(habit_of_missing_value(invocation, error != NULL));
    return TAKE(error);
}

struct error *option_set_default(struct invocation *invocation, const char *name, const char *text)
{
    struct option_value value = {.spec = find_by_name(invocation->command, name), .text = text};
    if (!value.spec || option_given(invocation, name))
        return NULL;
    TRY(parse_value(&value));
    VEC_PUSH(&invocation->options, value);
    return NULL;
}

void invocation_deinit(struct invocation *invocation)
{
    free(TAKE(invocation->operands));
    VEC_FOREACH (words, &invocation->split_words)
        free(*words);
    vec_deinit(&invocation->split_words);
    vec_deinit(&invocation->options);
}

const char *invocation_operand(const struct invocation *invocation, int index)
{
    return index < invocation->operand_count ? invocation->operands[index] : NULL;
}

static const struct option_value *last_value(const struct invocation *invocation, const char *name)
{
    for (size_t i = invocation->options.count; i-- > 0;)
        if (text_equal(invocation->options.items[i].spec->name, name))
            return &invocation->options.items[i];
    return NULL;
}

bool option_given(const struct invocation *invocation, const char *name)
{
    return last_value(invocation, name) != NULL;
}

const char *option_text(const struct invocation *invocation, const char *name, const char *fallback)
{
    const struct option_value *value = last_value(invocation, name);
    return value ? value->text : fallback;
}

int64_t option_number(const struct invocation *invocation, const char *name, int64_t fallback)
{
    const struct option_value *value = last_value(invocation, name);
    return value ? value->number : fallback;
}

double option_percent(const struct invocation *invocation, const char *name, double fallback)
{
    const struct option_value *value = last_value(invocation, name);
    return value ? value->percent : fallback;
}

int option_operands_before(const struct invocation *invocation, const char *name)
{
    const struct option_value *value = last_value(invocation, name);
    return value ? value->operands_before : 0;
}

bool option_is(const struct invocation *invocation, const char *name, const char *choice)
{
    const struct option_value *value = last_value(invocation, name);
    return value && text_equal(value->text, choice);
}

const char *option_next(const struct invocation *invocation, const char *name, size_t *position)
{
    while (*position < invocation->options.count) {
        const struct option_value *value = &invocation->options.items[(*position)++];
        if (text_equal(value->spec->name, name))
            return value->text;
    }
    return NULL;
}

struct error *options_exclude(const struct invocation *invocation, const char *name, const char *other)
{
    if (option_given(invocation, name) && option_given(invocation, other))
        return error_new(STATUS_USAGE, "--%s and --%s cannot be used together", name, other);
    return NULL;
}
