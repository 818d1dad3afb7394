/* Recognises common mistakes on a command line: words that perf, valgrind or heaptrack would take, and an option that
 * has taken an operand as its value. */
#pragma once

#include "cli/options.h"

/* These give the advice for a word that is no command, or no option of this command; or NULL. An option is given with
 * its dashes. */
const char *habit_of_command(const char *word);
const char *habit_of_option(const struct command *command, const char *option);

/* Gives an error if an option's value was really meant as an operand, and otherwise NULL. `has_failed` says that
 * the line is wrong in some way already. */
struct error *habit_of_missing_value(const struct invocation *invocation, bool has_failed);
