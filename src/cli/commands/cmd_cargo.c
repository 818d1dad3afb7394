/* sonde cargo, which cargo runs for `cargo sonde`: builds a Rust package, and records its programs alone. */
#include <errno.h>
#include <signal.h>
#include <spawn.h>
#include <sys/wait.h>

#include "base/files.h"
#include "base/installation.h"
#include "base/text.h"
#include "cli/cargo/cargo_runner.h"
#include "cli/cargo/test_names.h"
#include "cli/fleet/fleet.h"
#include "cli/live/live_view.h"
#include "cli/open_report.h"
#include "cli/reading.h"
#include "cli/record/memory_options.h"
#include "cli/record/record_options.h"
#include "cli/record/trace_options.h"
#include "record/output_name.h"
#include "text/style.h"

static struct error *cannot_run(const char *cargo)
{
    return error_hint(error_errno(STATUS_FAILED, "cannot run %s", cargo), "Install cargo, or name it in CARGO.");
}

/* Cargo becomes the runner in turn, so signals and the exit status are as under `sonde run`. */
static struct error *record_program(const struct cargo_words *words)
{
    char **command;
    TRY(cargo_runner_prepare(words, NULL, &command));
    bool is_optimized =
        cargo_words_find(words, "--release") || cargo_words_find(words, "-r") || cargo_words_find(words, "--profile");
    if (!is_optimized && !option_given(&words->record, "quiet"))
        print_note("this is a build for debugging; add --release for the times of a real one");
    execvp(command[0], command);
    return cannot_run(command[0]);
}

/* By default it is named after the current folder and the subcommand, as in app-test.20250102-030405.sonde. */
static struct error *name_shared_recording(const struct cargo_words *words, char **path)
{
    const struct invocation *record = &words->record;
    CLEANUP(free) char *folder = get_current_dir_name();
    CLEANUP(free) char *name = xformat("%s-%s", folder ? path_basename(folder) : "cargo", words->cargo.items[0]);
    *path = output_expand(option_text(record, "output", "%n.%t.sonde"), &(struct record_subject){getpid(), name},
                          time(NULL));
    if (option_given(record, "force") || option_given(record, "append") || access(*path, F_OK) != 0)
        return NULL;
    return error_hint(error_new(STATUS_FAILED, "%s exists", *path), "Use --force to replace it, or --append.");
}

static struct error *run_to_end(char **command, int *status)
{
    pid_t pid;
    signal(SIGCHLD, SIG_DFL);
    if ((errno = posix_spawnp(&pid, command[0], NULL, NULL, command, environ)))
        return cannot_run(command[0]);
    if (waitpid(pid, status, 0) < 0)
        return error_errno(STATUS_FAILED, "cannot wait for %s", command[0]);
    *status = WIFEXITED(*status) ? WEXITSTATUS(*status) : 128 + WTERMSIG(*status);
    return NULL;
}

/* A package has several test programs. Cargo runs one after the other, and each becomes a run of one recording. */
static struct error *record_tests(const struct cargo_words *words, int *status)
{
    CLEANUP(free) char *path = NULL;
    char **command;
    TRY(name_shared_recording(words, &path));
    TRY(cargo_runner_prepare(words, path, &command));
    TRY(run_to_end(command, status));
    if (!cargo_runner_has_recorded(path))
        return *status ? NULL
                       : error_hint(error_new(STATUS_FAILED, "nothing was recorded: cargo ran no test program"),
                                    "Leave out --no-run and --doc; documentation tests are not recorded.");
    CLEANUP(error_free) struct error *error = test_names_restore(path);
    if (!error && !option_given(&words->record, "quiet"))
        error = report_print_short(path);
    if (error)
        print_failure(error);
    open_report_if_asked(&words->record, path);
    return NULL;
}

static struct error *show_help(void)
{
    CLEANUP(free) char *sonde = NULL;
    TRY(installation_executable(&sonde));
    execl(sonde, sonde, "help", "cargo", NULL);
    return error_errno(STATUS_FAILED, "cannot run %s", sonde);
}

static struct error *run(struct invocation *invocation)
{
    if (text_equal(invocation->operands[0], CARGO_RUNNER_WORD))
        return cargo_runner_exec(invocation->operands + 1);
    int64_t subcommand;
    TRY(choice_parse("subcommand", invocation->operands[0], invocation->command->operand_choices, &subcommand));
    CLEANUP(cargo_words_deinit) struct cargo_words words = {0};
    TRY(cargo_words_init(&words, invocation));
    if (words.record.wants_help)
        return show_help();

    /* A mistake in the options should show before the build, not after it. */
    CLEANUP(record_request_deinit) struct record_request request = {0};
    TRY(record_request_init(&request, &words.record, RECORD_RUN, REGION_HEAP_EXACT));
    return subcommand == 0 ? record_program(&words) : record_tests(&words, &invocation->status);
}

const struct command command_cargo = {
    .name = "cargo",
    .section = SECTION_RECORD,
    .rank = 50,
    .summary = "Build and record a Rust package; also run as `cargo sonde`",
    .operands = "run|test|bench [CARGO_OPTION...] [-- ARG...]",
    .description = "Builds with debug information, whatever Cargo.toml says, and records the package's own programs, "
                   "not cargo or the compiler. The options below and cargo's may be mixed. All test programs go into "
                   "one recording, where each test is a thread. The exit status is cargo's.",
    .examples = {{"sonde cargo run --release -- input.txt", "Where the CPU and the memory go"},
                 {"sonde cargo test --leaks parser", "Fail if the parser's tests lose blocks"}},
    .groups = {&record_options, &live_options, &trace_options, &launch_options, &memory_options, &push_options,
               &open_options},
    .min_operands = 1,
    .max_operands = ANY_NUMBER,
    .operand_choices = CHOICES("run", "test", "bench"),
    .takes_program = true,
    .failure_status = STATUS_RUN_FAILED,
    .run = run,
};
