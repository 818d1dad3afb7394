/* The frame around every command: find it, parse its options, run it, and turn the outcome into an exit status. */
#include <fcntl.h>
#include <signal.h>

#include "base/files.h"
#include "base/text.h"
#include "cli/command.h"
#include "text/progress.h"
#include "text/style.h"

/*
 * A closed stdin, stdout or stderr must not be taken by a recording, which stray output would then ruin. The stand-in
 * refuses reads and writes as a closed descriptor does, and a program that we start finds it closed again.
 */
static void reserve_standard_descriptors(void)
{
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0 && open("/", O_PATH | O_CLOEXEC) < 0)
            return;
}

static struct error *flush_stdout(void)
{
    if (fflush(stdout) != 0)
        return error_errno(STATUS_FAILED, "cannot write to stdout");
    return ferror(stdout) ? error_new(STATUS_FAILED, "cannot write all of the output to stdout") : NULL;
}

static struct error *run_command(const char *name, char **arguments, int *status);

static struct error *show_help(const char *command_name, int *status)
{
    return run_command("help", (char *[]){(char *)command_name, NULL}, status);
}

static struct error *parse_and_run(const struct command *command, char **arguments, int *status)
{
    CLEANUP(invocation_deinit) struct invocation invocation = {0};
    TRY(invocation_init(&invocation, command, arguments));
    if (invocation.wants_help)
        return show_help(command->name, status);

    /* `sonde top | head` ends quietly, even under a parent that ignores the signal. */
    if (!invocation.has_program)
        signal(SIGPIPE, SIG_DFL);
    TRY(command->run(&invocation));
    *status = invocation.status;
    return flush_stdout();
}

static struct error *run_command(const char *name, char **arguments, int *status)
{
    const struct command *command = NULL;
    TRY(command_find(name, &command));
    enum status failure_status = command->failure_status ? command->failure_status : STATUS_FAILED;
    alloc_set_failure_status(failure_status);

    struct error *error = parse_and_run(command, arguments, status);
    if (error && error->status == STATUS_FAILED)
        error->status = failure_status;
    if (error && error->status == STATUS_USAGE && !error->hint)
        return error_hint(error, "See `sonde help %s`.", command->name);
    return error;
}

static struct error *dispatch(char **arguments, int *status)
{
    const char *first = arguments[0];
    if (!first)
        return error_hint(error_new(STATUS_USAGE, "no command given"),
                          "To profile a program: sonde run -- PROGRAM [ARG...]\nTo see all commands:  sonde --help");
    if (text_equal(first, "--version") || text_equal(first, "-V") || text_equal(first, "version")) {
        puts("sonde " SONDE_VERSION);
        return flush_stdout();
    }
    if (text_equal(first, "--help") || text_equal(first, "-h"))
        first = "help";
    return run_command(first, arguments + 1, status);
}

int main(int argc, char **argv)
{
    reserve_standard_descriptors();
    setvbuf(stderr, NULL, _IOLBF, BUFSIZ);

    /* For `cargo sonde run`, cargo runs `cargo-sonde sonde run`, and that is a link to this program. */
    if (argc > 1 && text_equal(path_basename(argv[0]), "cargo-sonde") && text_equal(argv[1], "sonde"))
        argv[1] = (char *)"cargo";

    int status = STATUS_OK;
    CLEANUP(error_free) struct error *error = dispatch(argv + (argc > 0), &status);
    progress_clear();
    if (!error)
        return status;
    fflush(stdout);
    print_failure(error);
    return (int)error->status;
}
