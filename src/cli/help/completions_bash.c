#include "cli/help/completions.h"

static const char *const kinds[] = {
    [COMPLETE_NOTHING] = "nothing",     [COMPLETE_FILE] = "file",       [COMPLETE_RECORDING] = "recording",
    [COMPLETE_DIRECTORY] = "directory", [COMPLETE_PROCESS] = "process", [COMPLETE_PROGRAM] = "program",
    [COMPLETE_COMMAND] = "command",
};

/* An offer is a kind, then words. Bash splits --name=value into three words. */
static const char driver[] =
    "_sonde_reply() {\n"
    "    local kind=${1%% *} words=${1#* }\n"
    "    case $kind in file|recording|directory|program) compopt -o filenames 2>/dev/null ;; esac\n"
    "    mapfile -t COMPREPLY < <(\n"
    "        compgen -W \"$words\" -- \"$current\"\n"
    "        case $kind in\n"
    "        file) compgen -f -- \"$current\" ;;\n"
    "        recording) compgen -d -- \"$current\"; compgen -f -X '!*.sonde' -- \"$current\" ;;\n"
    "        directory) compgen -d -- \"$current\" ;;\n"
    "        process) compgen -W \"$(ps -u \"$UID\" -o pid=,comm= | tr -c '[:alnum:]._-' ' ')\" -- \"$current\" ;;\n"
    "        program) compgen -c -- \"$current\" ;;\n"
    "        command) compgen -W \"$commands\" -- \"$current\" ;;\n"
    "        esac\n"
    "    )\n"
    "}\n"
    "\n"
    "_sonde() {\n"
    "    local current=${COMP_WORDS[COMP_CWORD]} commands options operands pending='' ended='' word i\n"
    "    local -A values=()\n"
    "    _sonde_describe \"${COMP_WORDS[1]}\"\n"
    "    if ((COMP_CWORD == 1)); then\n"
    "        _sonde_reply \"command --help --version\"\n"
    "        return\n"
    "    fi\n"
    "    for ((i = 2; i < COMP_CWORD; i++)); do\n"
    "        word=${COMP_WORDS[i]}\n"
    "        if [[ $pending ]]; then\n"
    "            [[ $word == = ]] || pending=\n"
    "        elif [[ $word == -- ]]; then\n"
    "            ended=1\n"
    "        elif [[ $word == -* && ! $ended ]]; then\n"
    "            pending=${values[$word]-}\n"
    "        elif [[ $operands == program* ]]; then\n"
    "            _sonde_reply 'file '\n"
    "            return\n"
    "        fi\n"
    "    done\n"
    "    if [[ $pending ]]; then\n"
    "        [[ $current != = ]] || current=\n"
    "        _sonde_reply \"$pending\"\n"
    "    elif [[ $current == -* && ! $ended ]]; then\n"
    "        _sonde_reply \"nothing $options\"\n"
    "    else\n"
    "        _sonde_reply \"$operands\"\n"
    "    fi\n"
    "}\n"
    "\n"
    "complete -F _sonde sonde\n";

static void write_offer(FILE *out, struct offer offer)
{
    fprintf(out, "'%s ", kinds[offer.kind]);
    offer_write_words(out, offer);
    fputs("'\n", out);
}

static void write_command(FILE *out, const struct command *command)
{
    fprintf(out, "    %s)\n        options='--help", command->name);
    for (struct option_walk walk = {command}; option_walk_next(&walk);)
        if (!walk.spec->hidden)
            fprintf(out, " --%s", walk.spec->name);
    fputs("'\n        operands=", out);
    write_offer(out, offer_for_operands(command));

    for (struct option_walk walk = {command}; option_walk_next(&walk);) {
        if (walk.spec->type == OPTION_FLAG)
            continue;
        fprintf(out, "        values[--%s]=", walk.spec->name);
        write_offer(out, offer_for_option(walk.spec));
        if (walk.spec->letter)
            fprintf(out, "        values[-%c]=${values[--%s]}\n", walk.spec->letter, walk.spec->name);
    }
    fputs("        ;;\n", out);
}

void completions_write_bash(FILE *out, const struct command *const *commands)
{
    fputs("# bash completion for sonde\n\n_sonde_describe() {\n    commands='", out);
    for (size_t i = 0; commands[i]; i++)
        fprintf(out, "%s%s", i ? " " : "", commands[i]->name);
    fputs("'\n    options='' operands='nothing '\n    case $1 in\n", out);
    for (size_t i = 0; commands[i]; i++)
        write_command(out, commands[i]);
    fprintf(out, "    esac\n}\n\n%s", driver);
}
