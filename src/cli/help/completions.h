/* Shell completion scripts, written from the table of commands. `commands` ends with NULL. */
#pragma once

#include "cli/command.h"

void completions_write_bash(FILE *out, const struct command *const *commands);
void completions_write_zsh(FILE *out, const struct command *const *commands);
void completions_write_fish(FILE *out, const struct command *const *commands);

/* What to offer for a value: these words, and things of that kind. */
struct offer {
    const char *const *words; /* NULL, or ends with NULL */
    enum completion kind;
};

static inline struct offer offer_for_option(const struct option_spec *spec)
{
    bool any_file = spec->type == OPTION_PATH && spec->completes == COMPLETE_NOTHING;
    return (struct offer){spec->choices, any_file ? COMPLETE_FILE : spec->completes};
}

static inline struct offer offer_for_operands(const struct command *command)
{
    return (struct offer){command->operand_choices, command->takes_program ? COMPLETE_PROGRAM : command->completes};
}

/* The words with spaces between them. Being names from the table, they need no quoting. */
static inline void offer_write_words(FILE *out, struct offer offer)
{
    for (size_t i = 0; offer.words && offer.words[i]; i++)
        fprintf(out, "%s%s", i ? " " : "", offer.words[i]);
}
