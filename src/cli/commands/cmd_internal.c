/* The hidden command that libsonde runs for its dumps and its detached recorder. See region/internal_command.h. */
#include <errno.h>
#include <fcntl.h>
#include <signal.h>

#include "base/files.h"
#include "base/text.h"
#include "cli/command.h"
#include "cli/ctl/dump.h"
#include "cli/record/memory_options.h"
#include "cli/record/record_options.h"
#include "cli/record/trace_options.h"
#include "record/attach/detached.h"
#include "record/memory/ledger_cgroup.h"
#include "region/internal_command.h"
#include "text/style.h"

enum {
    REGION_WORDS = 4,
    TIME_LIMIT_SECONDS = 600,
};

static uint64_t number(const char *word)
{
    return strtoull(word, NULL, 10);
}

static const char *or_default(const char *word)
{
    return *word ? word : NULL;
}

static void send_answer(const struct region_answer *answer)
{
    file_write_all(REGION_ANSWER_FD, answer, sizeof *answer);
    close(REGION_ANSWER_FD);
}

/* ---- Internal commands about a region ---- */

/* If the program asked for one of its own descriptors, makes that this command's stdout and returns true. Writing to a
 * copy moves the program's offset too, so that what it writes next comes after the dump. */
static bool take_output_descriptor(void)
{
    int flags = fcntl(REGION_OUTPUT_FD, F_GETFL); /* this command has no file of its own open yet */
    if (flags < 0)
        return false;
    /* A pipe that does not block would fail as soon as it is full. Opening it again gives one that waits. */
    CLEANUP(free) char *path = xformat("/proc/self/fd/%d", REGION_OUTPUT_FD);
    bool reopens = flags & O_NONBLOCK && lseek(REGION_OUTPUT_FD, 0, SEEK_CUR) < 0;
    CLEANUP(close) int reopened = reopens ? open(path, O_WRONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC) : -1;
    bool is_reopened = reopened >= 0 && fcntl(reopened, F_SETFL, 0) == 0;
    return dup2(is_reopened ? reopened : REGION_OUTPUT_FD, STDOUT_FILENO) >= 0;
}

static struct error *dump(const struct runtime_link *link, char **words, struct region_answer *answer)
{
    (void)answer;
    return dump_profile(link,
                        &(struct dump_request){words[0], or_default(words[1]), or_default(words[2]), .overwrite = true,
                                               .quiet = true, .to_stdout = take_output_descriptor()});
}

static struct error *leaks(const struct runtime_link *link, char **words, struct region_answer *answer)
{
    struct leaks_request request = {or_default(words[0]), .as_json = text_equal(words[1], "json"), .overwrite = true,
                                    .only_if_lost = text_equal(words[1], "lost")};
    if (take_output_descriptor())
        request.path = NULL;
    else if (!request.path)
        dup2(STDERR_FILENO, STDOUT_FILENO);
    struct error *error = dump_leaks(link, &request, &answer->result);
    if (error && request.only_if_lost)
        print_failure(error); /* no caller hears of it */
    return error;
}

static struct error *ledger(const struct runtime_link *link, char **words, struct region_answer *answer)
{
    CLEANUP(ledger_reading_deinit) struct ledger_reading reading;
    ledger_reading_init(&reading);
    TRY(snapshot_ledger(link, (int64_t)number(words[1]), &reading.point));
    CLEANUP(cgroup_deinit) struct cgroup cgroup = {0};
    CLEANUP(error_free) struct error *no_cgroup = cgroup_of_process(link->pid, &cgroup);
    if (!no_cgroup)
        cgroup_read(&cgroup, &reading);
#define COPY(name, public_name) answer->ledger.name = reading.point.name == UNKNOWN ? -1 : reading.point.name;
    REGION_LEDGER_FIGURES(COPY)
#undef COPY
    return NULL;
}

static const struct region_command {
    const char *name;
    int word_count;
    struct error *(*run)(const struct runtime_link *link, char **words, struct region_answer *answer);
} region_commands[] = {{"dump", 3, dump}, {"leaks", 2, leaks}, {"ledger", 2, ledger}};

static int errno_of(const struct error *error)
{
    if (error->status == STATUS_NOT_PERMITTED)
        return EPERM;
    return error->errno_value ? error->errno_value : error->status == STATUS_USAGE ? EINVAL : EIO;
}

/* The program waits, so the command must end. Other signals stay blocked: a Ctrl-C is for the program to act on. */
static void limit_time(void)
{
    sigset_t only;
    sigemptyset(&only);
    sigaddset(&only, SIGALRM);
    signal(SIGALRM, SIG_DFL);
    sigprocmask(SIG_UNBLOCK, &only, NULL);
    alarm(TIME_LIMIT_SECONDS);
}

static void run_on_region(const struct region_command *command, char **words)
{
    limit_time();
    struct region_answer answer = {0};
    CLEANUP(runtime_link_deinit) struct runtime_link link;
    CLEANUP(error_free)
    struct error *error = runtime_link_init_at(&link, (pid_t)number(words[0]), (int)(number(words[1]) - 1),
                                               number(words[2]), number(words[3]));
    if (!error && !runtime_link_exists(&link))
        error = error_new(STATUS_FAILED, "the process could not make any shared memory");
    if (!error)
        error = command->run(&link, words + REGION_WORDS, &answer);
    if (error)
        answer.result = -errno_of(error);
    send_answer(&answer);
}

/* ---- The detached recorder ---- */

/* Only to parse the options of the variables, followed by those of SONDE_OPTIONS. */
static const struct command detached_options = {.name = "run",
                                                .groups = {&record_options, &trace_options, &memory_options}};

/* Whoever reads the program's output waits until every copy of the descriptor is closed. */
static void leave_the_terminal(void)
{
    CLEANUP(close) int nowhere = open("/dev/null", O_RDWR | O_CLOEXEC);
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        dup2(nowhere, fd);
}

static struct error *record(pid_t pid, char **given, bool *has_answered)
{
    CLEANUP(free) char *more = xstrdup(getenv("SONDE_OPTIONS") ? getenv("SONDE_OPTIONS") : "");
    CLEANUP(vec_deinit) VEC(char *) words = {0};
    for (; *given; given++)
        VEC_PUSH(&words, *given);
    for (char *rest = more, *word; (word = strtok_r(rest, " \t\r\n", &rest));)
        VEC_PUSH(&words, word);
    VEC_PUSH(&words, NULL);

    CLEANUP(invocation_deinit) struct invocation invocation = {0};
    CLEANUP(record_request_deinit) struct record_request request = {0};
    TRY(error_wrap(invocation_init(&invocation, &detached_options, words.items), "SONDE_OPTIONS"));
    TRY(record_request_init(&request, &invocation, RECORD_LIBRARY, REGION_DEFAULT_HEAP_INTERVAL));
    request.settings.follow = true;

    setsid();
    struct region_answer answer = {0};
    CLEANUP(detached_destroy) struct detached *detached = NULL;
    TRY(detached_create(&request.settings, pid, &answer.invitation, &detached));
    leave_the_terminal();
    send_answer(&answer);
    *has_answered = true;
    return detached_run(detached);
}

static void run_recorder(char **words)
{
    bool has_answered = false;
    CLEANUP(error_free) struct error *error = record((pid_t)number(words[0]), words + 1, &has_answered);
    if (!error || has_answered)
        return;
    if (error->errno_value == EEXIST)
        error = error_hint(error, "Put %%p or %%t in its name, or set SONDE_OPTIONS to --force or --append.");
    error = error_wrap(error, "ignoring SONDE_OUTPUT");
    print_failure(error);
    send_answer(&(struct region_answer){.result = -ECANCELED});
}

static struct error *run(struct invocation *invocation)
{
    char **words = invocation->operands;
    bool is_called_for = fcntl(REGION_ANSWER_FD, F_SETFD, FD_CLOEXEC) == 0;
    if (is_called_for && invocation->operand_count > 1 && text_equal(words[0], "record")) {
        run_recorder(words + 1);
        return NULL;
    }
    for (const struct region_command *command = region_commands; command < region_commands + COUNT_OF(region_commands);
         command++) {
        if (is_called_for && invocation->operand_count == 1 + REGION_WORDS + command->word_count &&
            text_equal(words[0], command->name)) {
            run_on_region(command, words + 1);
            return NULL;
        }
    }
    return error_hint(error_new(STATUS_USAGE, "this command is for libsonde to run"),
                      "To dump a running process, see `sonde help ctl`.");
}

const struct command command_internal = {
    .name = REGION_INTERNAL_COMMAND,
    .section = SECTION_HIDDEN,
    .summary = "Do a job for libsonde",
    .operands = "WORD...",
    .description = "The library runs this for its dumps and for SONDE_OUTPUT. It is not a stable interface.",
    .max_operands = ANY_NUMBER,
    .run = run,
};
