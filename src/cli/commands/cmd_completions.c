#include "cli/help/completions.h"

static const char *const shells[] = {"bash", "zsh", "fish", NULL};
static void (*const writers[])(FILE *, const struct command *const *) = {
    completions_write_bash,
    completions_write_zsh,
    completions_write_fish,
};

static struct error *run_completions(struct invocation *invocation)
{
    int64_t shell = 0;
    TRY(choice_parse("shell", invocation->operands[0], shells, &shell));
    CLEANUP(free) const struct command **commands = commands_visible();
    writers[shell](stdout, commands);
    return NULL;
}

const struct command command_completions = {
    .name = "completions",
    .section = SECTION_OTHER,
    .rank = 90,
    .summary = "Print a completion script for a shell",
    .operands = "bash|zsh|fish",
    .description = "An installed Sonde has these in place already. Use this command for a copy that runs from a "
                   "build folder or an unpacked tarball.",
    .examples = {{"source <(sonde completions bash)", "In bash"},
                 {"source <(sonde completions zsh)", "In zsh, after compinit"},
                 {"sonde completions fish | source", "In fish"}},
    .min_operands = 1,
    .max_operands = 1,
    .operand_choices = shells,
    .run = run_completions,
};
