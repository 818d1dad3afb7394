#include "cli/help/completions.h"

static const char *const generators[] = {
    [COMPLETE_NOTHING] = "",
    [COMPLETE_FILE] = "",
    [COMPLETE_RECORDING] = " (__fish_complete_suffix .sonde)",
    [COMPLETE_DIRECTORY] = " (__fish_complete_directories)",
    [COMPLETE_PROCESS] = " (__fish_complete_pids)",
    [COMPLETE_PROGRAM] = " (__fish_complete_command)",
    [COMPLETE_COMMAND] = " (__sonde_commands)",
};

static void write_quoted(FILE *out, const char *text)
{
    fputc('\'', out);
    for (; *text; text++)
        fprintf(out, "%s%c", *text == '\'' || *text == '\\' ? "\\" : "", *text);
    fputc('\'', out);
}

static void write_offer(FILE *out, struct offer offer)
{
    fprintf(out, " %s -a '", offer.kind == COMPLETE_FILE || offer.kind == COMPLETE_PROGRAM ? "-F" : "-f");
    offer_write_words(out, offer);
    fprintf(out, "%s'", generators[offer.kind]);
}

static void begin_rule(FILE *out, const struct command *command)
{
    fprintf(out, "complete -c sonde -n '__sonde_runs %s'", command->name);
}

static void write_command(FILE *out, const struct command *command)
{
    fputc('\n', out);
    begin_rule(out, command);
    write_offer(out, offer_for_operands(command));
    fputc('\n', out);
    for (struct option_walk walk = {command}; option_walk_next(&walk);) {
        if (walk.spec->hidden)
            continue;
        begin_rule(out, command);
        fprintf(out, " -l %s", walk.spec->name);
        if (walk.spec->letter)
            fprintf(out, " -s %c", walk.spec->letter);
        if (walk.spec->type != OPTION_FLAG) {
            fputs(" -r", out);
            write_offer(out, offer_for_option(walk.spec));
        }
        fputs(" -d ", out);
        write_quoted(out, walk.spec->help);
        fputc('\n', out);
    }
}

void completions_write_fish(FILE *out, const struct command *const *commands)
{
    fputs("# fish completion for sonde\n\nfunction __sonde_commands\n", out);
    for (size_t i = 0; commands[i]; i++) {
        fprintf(out, "    printf '%%s\\t%%s\\n' %s ", commands[i]->name);
        write_quoted(out, commands[i]->summary);
        fputc('\n', out);
    }
    fputs("end\n\n"
          "function __sonde_runs\n"
          "    set -l words (commandline -opc)\n"
          "    test \"$words[2]\" = \"$argv[1]\"\n"
          "end\n\n"
          "complete -c sonde -s h -l help -d 'Show the help'\n"
          "complete -c sonde -n __sonde_runs -l version -d 'Show the version'\n"
          "complete -c sonde -n __sonde_runs -f -a '(__sonde_commands)'\n",
          out);
    for (size_t i = 0; commands[i]; i++)
        write_command(out, commands[i]);
}
