#include "cli/cargo/cargo_words.h"

#include "base/text.h"

/* Returns the option that a word such as --heap, --heap=off, -o or -ofile begins with, or NULL. */
static const struct option_spec *find_option(const struct command *command, const char *word, bool *has_value)
{
    if (word[0] != '-' || !word[1])
        return NULL;
    bool is_long = word[1] == '-';
    size_t length = is_long ? strcspn(word + 2, "=") : 0;
    *has_value = word[2 + length] != '\0';
    for (struct option_walk walk = {command}; option_walk_next(&walk);) {
        const struct option_spec *spec = walk.spec;
        if (is_long ? strlen(spec->name) == length && strncmp(spec->name, word + 2, length) == 0
                    : spec->letter == word[1] && (spec->type != OPTION_FLAG || !*has_value))
            return spec;
    }
    return NULL;
}

struct error *cargo_words_init(struct cargo_words *words, const struct invocation *given)
{
    CLEANUP(vec_deinit) word_vec own = {0};
    char **word = given->operands;
    for (; *word && !text_equal(*word, "--"); word++) {
        bool has_value = false;
        const struct option_spec *spec = find_option(given->command, *word, &has_value);
        bool is_help = text_equal(*word, "--help") || text_equal(*word, "-h");
        VEC_PUSH(spec || is_help ? &own : &words->cargo, *word);
        if (spec && spec->type != OPTION_FLAG && !has_value && word[1])
            VEC_PUSH(&own, *++word);
    }
    for (; *word; word++)
        VEC_PUSH(&words->cargo, *word);

    VEC_PUSH(&own, (char *)"--");
    VEC_PUSH(&own, given->operands[0]);
    VEC_PUSH(&own, NULL);
    TRY(invocation_init(&words->record, given->command, own.items));
    VEC_FOREACH (option, &given->options)
        VEC_PUSH(&words->record.options, *option);
    return NULL;
}

void cargo_words_deinit(struct cargo_words *words)
{
    invocation_deinit(&words->record);
    vec_deinit(&words->cargo);
}

const char *cargo_words_find(const struct cargo_words *words, const char *option)
{
    size_t length = strlen(option);
    for (size_t i = 0; i < words->cargo.count && !text_equal(words->cargo.items[i], "--"); i++) {
        const char *word = words->cargo.items[i];
        if (text_equal(word, option))
            return i + 1 < words->cargo.count ? words->cargo.items[i + 1] : "";
        if (text_starts_with(word, option) && word[length] == '=')
            return word + length + 1;
    }
    return NULL;
}
