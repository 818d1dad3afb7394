/*
 * Command-line options: how they are declared, and how a command reads them. Values are checked against their type
 * before the command runs.
 *
 *     static const struct option_spec specs[] = {
 *         {"limit", 'n', OPTION_COUNT, "N", "Show at most N rows (default 20)"},
 *         {"sort", 0, OPTION_CHOICE, "ORDER", "Order the rows", .choices = CHOICES("self", "total")},
 *         {"cpu", 0, OPTION_COUNT, "HZ|off", "Sample at this rate", .choices = CHOICES("off")},
 *         {0},
 *     };
 *     static const struct option_group group = {"Options", specs};
 *
 *     int64_t limit = option_number(invocation, "limit", 20);
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"
#include "base/macros.h"
#include "base/vec.h"

enum option_type {
    OPTION_FLAG,
    OPTION_TEXT,
    OPTION_PATH,
    OPTION_CHOICE,   /* one of `choices`, in any letter case; its number is the index */
    OPTION_COUNT,    /* these four are read by base/units.h */
    OPTION_SIZE,     /* bytes */
    OPTION_DURATION, /* nanoseconds */
    OPTION_PERCENT,
};

/* What a shell offers for a value or an operand. */
enum completion {
    COMPLETE_NOTHING,
    COMPLETE_FILE,
    COMPLETE_RECORDING,
    COMPLETE_DIRECTORY,
    COMPLETE_PROCESS,
    COMPLETE_PROGRAM,
    COMPLETE_COMMAND, /* of sonde */
};

struct option_spec {
    const char *name; /* without dashes; NULL ends a list */
    char letter;      /* or 0 */
    enum option_type type;
    const char *value_name; /* "FILE"; NULL for a flag */
    const char *help;       /* starts with a capital, no full stop; help adds the choices of an OPTION_CHOICE */
    /*
     * Ends with NULL. For types other than OPTION_CHOICE: words accepted besides, such as "off"; see option_is().
     * A flag takes one of them only after '='.
     */
    const char *const *choices;
    enum completion completes; /* an OPTION_PATH completes files unless told */
    bool hidden;
    bool gives_operands; /* its value is read as operands, separated by commas */
};

/* Commands share a group by pointing to it. Groups with the same title are shown as one. */
struct option_group {
    const char *title;
    const struct option_spec *options;
};

struct option_value {
    const struct option_spec *spec;
    const char *text; /* as typed, or a choice as the table spells it */
    int64_t number;
    double percent;
    int operands_before; /* how many were typed ahead of it */
    bool is_next_word;   /* the value was a word of its own */
    bool is_choice, is_refused;
};

/* One parsed command line. Its strings live as long as the process. */
struct invocation {
    const struct command *command;
    char **operands; /* ends with NULL */
    int operand_count;
    VEC(struct option_value) options; /* in the order typed */
    bool has_program;                 /* the operands are a program's command line */
    bool has_separator;               /* -- is among the words */
    const char *last_word;
    VEC(char *) split_words; /* own the operands that options gave */
    bool wants_help;
    int status; /* the exit status if the command returns no error */
};

/* `arguments` are the words after the command's name, ending with NULL. Deinit it even after an error. */
struct error *invocation_init(struct invocation *invocation, const struct command *command, char **arguments);
void invocation_deinit(struct invocation *invocation);
DEFINE_DEINIT(invocation_deinit, struct invocation)

/* NULL past the last one. */
const char *invocation_operand(const struct invocation *invocation, int index);

/* Of an option that was repeated, these read the last. One that the command does not take counts as not given. */
bool option_given(const struct invocation *invocation, const char *name);
const char *option_text(const struct invocation *invocation, const char *name, const char *fallback);
/* A count, bytes, nanoseconds or the index of a choice. An extra word such as "off" gives 0. */
int64_t option_number(const struct invocation *invocation, const char *name, int64_t fallback);
double option_percent(const struct invocation *invocation, const char *name, double fallback);
/* How many operands were typed ahead of the option, or 0 if it was not given. */
int option_operands_before(const struct invocation *invocation, const char *name);
/* Whether the option was given as this one of its choices. */
bool option_is(const struct invocation *invocation, const char *name, const char *choice);

/* Each value of an option that may be repeated: `for (size_t at = 0; (text = option_next(invocation, name, &at));)`. */
const char *option_next(const struct invocation *invocation, const char *name, size_t *position);

/* Acts as if the option had been typed with this value, unless it was typed. `text` must outlive the invocation. */
struct error *option_set_default(struct invocation *invocation, const char *name, const char *text);

/* A usage error if both were given. */
struct error *options_exclude(const struct invocation *invocation, const char *name, const char *other);

/* The index of `text` among `choices`, in any letter case, or a usage error that calls it a `what` and lists them. */
struct error *choice_parse(const char *what, const char *text, const char *const *choices, int64_t *index);

/* "a, b or c", for the caller to free. */
char *choices_describe(const char *const *choices);

/* Visits a command's options: `for (struct option_walk walk = {command}; option_walk_next(&walk);)`. */
struct option_walk {
    const struct command *command;
    const struct option_group *group;
    const struct option_spec *spec;
    size_t next_group;
};

bool option_walk_next(struct option_walk *walk);
