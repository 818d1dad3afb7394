#include "cli/habits.h"

#include <fcntl.h>
#include <unistd.h>

#include "base/files.h"
#include "base/text.h"
#include "cli/command.h"
#include "record/launch/program.h"

#define TO_RUN "To profile a program: sonde run -- PROGRAM [ARG...]"
#define TO_ATTACH "To profile a running process: sonde attach PID"
#define TO_FIND_LEAKS "To find leaks: sonde run --leaks -- PROGRAM"

/* Each list of words begins and ends with a space. */
struct habit {
    const char *words, *advice;
};

static const struct habit commands[] = {
    {" record profile start exec launch stat ", TO_RUN},
    {" -p --pid ", TO_ATTACH},
    {" memcheck --leak-check --show-leak-kinds ", TO_FIND_LEAKS},
    {" massif heap mem ",
     "`sonde run -- PROGRAM` records every allocation, and `sonde top -m peak` shows the largest."},
    {" --tool callgrind ", "One run records CPU time and the heap: sonde run -- PROGRAM. Add --leaks to find leaks."},
    {" trace ", "To time calls: sonde run --trace-function GLOB -- PROGRAM"},
    {" script collapse ", "To print the stacks as text: sonde export --format folded"},
    {" flamegraph flame ", "To draw a flame graph: sonde export -o flame.svg"},
    {" analyze --analyze -a print show ", "To read a recording: sonde report [FILE], or sonde view [FILE]"},
    {" gui open ui tui ",
     "`sonde view` explores a recording in the terminal, and `sonde export -o report.html` makes a page."},
    {" sched offcpu ", "To see where threads wait: sonde run --wall 100 -- PROGRAM"},
};

static const struct habit recording_options[] = {
    {" -g --call-graph --num-callers ", "Whole stacks are always recorded, so leave it out."},
    {" -F --freq --frequency --rate ", "--cpu HZ sets the rate of samples."},
    {" -e ", "--event NAME samples a perf event too."},
    {" -p --pid ", TO_ATTACH},
    {" -a --all-cpus ", "Sonde records a program with its children, and not the whole machine."},
    {" --leak-check --show-leak-kinds --show-reachable --error-exitcode ", TO_FIND_LEAKS},
    {" --tool ", "One run records CPU time and the heap. Add --leaks to find leaks, or --wall 100 for waits."},
    {" --trace-children --follow-fork ",
     "`sonde run` follows children by itself, and `sonde attach` does with --children."},
    {" --log-file --massif-out-file --callgrind-out-file --output-file ", "-o FILE names the recording."},
    {" --off-cpu ", "--wall 100 records where threads wait."},
};

static const struct habit reading_options[] = {
    {" -i --input --file ", "Give the recording without an option before it."},
    {" --stdio ", "It prints text already; `sonde view` is the one that takes over the terminal."},
    {" --tui ", "`sonde view` explores a recording in the terminal."},
    {" -g -G --call-graph --inverted --tree ", "`sonde tree` shows callees, and `sonde tree --callers` shows callers."},
    {" --children --no-children --inclusive ", "`sonde top` shows self and total, and --sort chooses between them."},
    {" -p --pid --comm ", "--process PID|GLOB chooses processes."},
    {" -t --tid ", "--thread TID|GLOB chooses threads."},
};

static const char *find_advice(const struct habit *habits, size_t count, const char *word)
{
    CLEANUP(free) char *wanted = xformat(" %.*s ", (int)strcspn(word, "="), word);
    for (size_t i = 0; i < count; i++)
        if (strstr(habits[i].words, wanted))
            return habits[i].advice;
    return NULL;
}

const char *habit_of_command(const char *word)
{
    return find_advice(commands, COUNT_OF(commands), word);
}

const char *habit_of_option(const struct command *command, const char *option)
{
    /* A short option may have its value attached, as in -F999. */
    CLEANUP(free)
    char *name = option[1] == '-' || (option[1] && option[2] > '9') ? xstrdup(option) : xstrndup(option, 2);
    if (command->section == SECTION_RECORD)
        return find_advice(recording_options, COUNT_OF(recording_options), name);
    if (text_equal(command->name, "top") && strstr(" -p --pid ", name))
        return "To watch a running process: sonde attach PID --live. In a recording, --process PID chooses one.";
    return command->completes == COMPLETE_RECORDING ? find_advice(reading_options, COUNT_OF(reading_options), name)
                                                    : NULL;
}

/* Some file systems call every file executable, so the first bytes decide. */
static bool names_program(const char *word)
{
    CLEANUP(program_deinit) struct program program = {0};
    CLEANUP(error_free) struct error *error = program_init(&program, word);
    if (error)
        return false;
    char start[sizeof "\177ELF"] = "";
    CLEANUP(close) int fd = open(program.path, O_RDONLY | O_CLOEXEC);
    return read(fd, start, sizeof start - 1) > 0 && (text_equal(start, "\177ELF") || text_starts_with(start, "#!"));
}

/* Some options may well name a program, as --only does. They are doubted only if no other program follows. */
static bool took_program(const struct invocation *invocation, const struct option_value *value, bool has_failed)
{
    const struct option_spec *spec = value->spec;
    if (invocation->has_separator || (!value->is_refused && spec->type != OPTION_TEXT && spec->type != OPTION_PATH))
        return false;
    bool is_path = strchr(value->text, '/') != NULL;
    if (is_path && (value->is_refused || (spec->choices && spec->type == OPTION_TEXT)))
        return true;
    bool is_doubted = has_failed || (is_path && spec->type == OPTION_PATH) || spec->choices ||
                      !names_program(invocation->operands[0]);
    return is_doubted && names_program(value->text);
}

static bool took_process(const struct invocation *invocation, const struct option_value *value)
{
    bool is_number = !value->text[strspn(value->text, "0123456789")];
    return !invocation->operand_count && (is_number || value->is_refused || value->spec->choices);
}

struct error *habit_of_missing_value(const struct invocation *invocation, bool has_failed)
{
    const struct command *command = invocation->command;
    for (size_t i = invocation->options.count; i-- > 0;) {
        const struct option_value *value = &invocation->options.items[i];
        const struct option_spec *spec = value->spec;
        if (!value->is_next_word || value->is_choice)
            continue;
        const char *what = NULL;
        if (command->takes_program && command->completes == COMPLETE_PROGRAM)
            what = took_program(invocation, value, has_failed) ? "the program" : NULL;
        else if (command->completes == COMPLETE_RECORDING && spec->type != OPTION_PATH && !invocation->operand_count)
            what = text_ends_with(value->text, ".sonde") && access(value->text, F_OK) == 0 ? "the recording" : NULL;
        else if (command->completes == COMPLETE_PROCESS && value->text == invocation->last_word &&
                 took_process(invocation, value))
            return error_hint(error_new(STATUS_USAGE, "no process is given, since --%s took '%s' as its value",
                                        spec->name, value->text),
                              "Write it as: sonde %s --%s %s PID", command->name, spec->name, spec->value_name);
        if (what)
            return error_hint(
                error_new(STATUS_USAGE, "--%s needs a value, and took %s '%s' for it", spec->name, what, value->text),
                "Write it as: sonde %s --%s %s %s%s", command->name, spec->name, spec->value_name,
                command->takes_program ? "-- " : "", value->text);
    }
    return NULL;
}
