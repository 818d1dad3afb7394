#include "cli/command.h"

#include "base/text.h"
#include "cli/habits.h"

struct error *command_find(const char *name, const struct command **out)
{
    struct suggestion suggestion = {.typed = name};
    for (const struct command *const *command = all_commands; *command; command++) {
        if (text_equal((*command)->name, name)) {
            *out = *command;
            return NULL;
        }
        if ((*command)->section != SECTION_HIDDEN)
            suggestion_offer(&suggestion, (*command)->name);
    }

    struct error *error = error_new(STATUS_USAGE, "unknown %s '%s'", name[0] == '-' ? "option" : "command", name);
    if (habit_of_command(name))
        return error_hint(error, "%s", habit_of_command(name));
    if (suggestion.best)
        return error_hint(error, "Did you mean 'sonde %s'?", suggestion.best);
    if (text_ends_with(name, ".sonde"))
        return error_hint(error, "To read this recording: sonde report %s", name);
    if (strchr(name, '/'))
        return error_hint(error, "To profile this program: sonde run -- %s", name);
    return error_hint(error, "`sonde --help` lists the commands.");
}

static int compare_commands(const void *left, const void *right)
{
    const struct command *a = *(const struct command *const *)left, *b = *(const struct command *const *)right;
    if (a->section != b->section)
        return COMPARE(a->section, b->section);
    return a->rank != b->rank ? COMPARE(a->rank, b->rank) : strcmp(a->name, b->name);
}

const struct command **commands_visible(void)
{
    VEC(const struct command *) list = {0};
    for (const struct command *const *command = all_commands; *command; command++)
        if ((*command)->section != SECTION_HIDDEN)
            VEC_PUSH(&list, *command);
    VEC_SORT(&list, compare_commands);
    VEC_PUSH(&list, NULL);
    return list.items;
}
