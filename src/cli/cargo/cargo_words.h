/* Sorts the words of `cargo sonde` into the record options and those that are cargo's. They may come in any order. */
#pragma once

#include "cli/command.h"

typedef VEC(char *) word_vec;

/* Zero it first. The words are borrowed from the command line. */
struct cargo_words {
    struct invocation record; /* the options, parsed as for `sonde run` */
    word_vec cargo;           /* the subcommand and the other words, with the program's after `--` */
};

/* `given` has the subcommand as its first operand. */
struct error *cargo_words_init(struct cargo_words *words, const struct invocation *given);
void cargo_words_deinit(struct cargo_words *words);
DEFINE_DEINIT(cargo_words_deinit, struct cargo_words)

/* Returns the value of one of cargo's options, "" if it is the last word, or NULL if it was not given. */
const char *cargo_words_find(const struct cargo_words *words, const char *option);
