#include "cli/help/completions.h"

static const char *const actions[] = {
    [COMPLETE_NOTHING] = " ",
    [COMPLETE_FILE] = "_files",
    [COMPLETE_RECORDING] = "_files -g \"*.sonde\"",
    [COMPLETE_DIRECTORY] = "_files -/",
    [COMPLETE_PROCESS] = "_pids",
    [COMPLETE_PROGRAM] = "_normal",
    [COMPLETE_COMMAND] = "_sonde_commands",
};

/* For the inside of single quotes, in a specification of _arguments or _describe. */
static void write_text(FILE *out, const char *text)
{
    for (; *text; text++) {
        if (*text == '\'')
            fputs("'\\''", out);
        else
            fprintf(out, "%s%c", strchr("[]:\\", *text) ? "\\" : "", *text);
    }
}

static void write_action(FILE *out, struct offer offer)
{
    if (offer.words) {
        fputs(offer.kind ? "{compadd -- " : "(", out);
        offer_write_words(out, offer);
        if (offer.kind)
            fprintf(out, "; %s}", actions[offer.kind]);
        else
            fputc(')', out);
    } else {
        fputs(actions[offer.kind], out);
    }
}

static void write_option(FILE *out, const struct option_spec *spec)
{
    bool has_value = spec->type != OPTION_FLAG;
    fputs(" \\\n            '*'", out);
    if (spec->letter)
        fprintf(out, "{-%c%s,", spec->letter, has_value ? "+" : "");
    fprintf(out, "--%s%s%s'[", spec->name, has_value ? "=" : "", spec->letter ? "}" : "");
    write_text(out, spec->help);
    fputc(']', out);
    if (has_value) {
        fputc(':', out);
        write_text(out, spec->value_name);
        fputc(':', out);
        write_action(out, offer_for_option(spec));
    }
    fputc('\'', out);
}

static void write_command(FILE *out, const struct command *command)
{
    fprintf(out, "    %s)\n        _arguments -s -S %s'--help[Show the options]'", command->name,
            command->takes_program ? "-A '-*' " : "");
    for (struct option_walk walk = {command}; option_walk_next(&walk);)
        if (!walk.spec->hidden)
            write_option(out, walk.spec);
    fprintf(out, " \\\n            '*:%soperand:", command->takes_program ? "::" : "");
    write_action(out, offer_for_operands(command));
    fputs("'\n        ;;\n", out);
}

void completions_write_zsh(FILE *out, const struct command *const *commands)
{
    fputs("#compdef sonde\n\n_sonde_commands() {\n    local -a described=(\n", out);
    for (size_t i = 0; commands[i]; i++) {
        fprintf(out, "        '%s:", commands[i]->name);
        write_text(out, commands[i]->summary);
        fputs("'\n", out);
    }
    fputs("    )\n"
          "    _describe command described\n"
          "}\n\n"
          "_sonde() {\n"
          "    if (( CURRENT == 2 )); then\n"
          "        _sonde_commands\n"
          "        return\n"
          "    fi\n"
          "    shift words\n"
          "    (( CURRENT-- ))\n"
          "    case $words[1] in\n",
          out);
    for (size_t i = 0; commands[i]; i++)
        write_command(out, commands[i]);
    fputs("    esac\n"
          "}\n\n"
          "if [[ $funcstack[1] == _sonde ]]; then _sonde \"$@\"; else compdef _sonde sonde; fi\n",
          out);
}
