#include "cli/help/help.h"
#include "text/style.h"

static struct error *run_help(struct invocation *invocation)
{
    struct help_writer writer = help_for_terminal(stdout);
    if (!invocation->operand_count) {
        style_wrap(stdout, STYLE_PLAIN, 0, "Sonde: " HELP_TAGLINE ".");
        help_write_overview(&writer);
        return NULL;
    }
    const struct command *command = NULL;
    TRY(command_find(invocation->operands[0], &command));
    printf("%s.\n", command->summary);
    help_write_command(&writer, command);
    return NULL;
}

const struct command command_help = {
    .name = "help",
    .section = SECTION_OTHER,
    .rank = 100,
    .summary = "Show the commands, or the options of one",
    .operands = "[COMMAND]",
    .max_operands = 1,
    .completes = COMPLETE_COMMAND,
    .run = run_help,
};
