#include "cli/open_report.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>

#include "base/files.h"
#include "base/text.h"
#include "export/export.h"
#include "text/style.h"

static const struct option_spec specs[] = {
    {"open", 0, OPTION_FLAG, NULL, "Write the HTML report beside the recording, and open it in a browser"},
    {0},
};
const struct option_group open_options = {"Afterwards", specs};

static char *report_path(const char *recording_path)
{
    static const char extension[] = ".sonde";
    size_t length = strlen(recording_path) - (text_ends_with(recording_path, extension) ? strlen(extension) : 0);
    return xformat("%.*s.html", (int)length, recording_path);
}

static struct error *write_report(const char *recording_path, const char *path, bool overwrite)
{
    CLEANUP(recording_close) struct recording *recording = NULL;
    CLEANUP(output_file_deinit) struct output_file file = {0};
    TRY(recording_open(recording_path, &recording));
    TRY(output_file_open(&file, path, 0600, overwrite));
    struct export_request request = {.recording = recording, .metric = recording_default_metric(recording)};
    TRY(export_html(&request, file.stream));
    return output_file_commit(&file);
}

/* In a session of its own, and away from the terminal, so that it outlives sonde and prints nothing there. */
static int spawn_detached(char *const *arguments)
{
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        posix_spawn_file_actions_addopen(&actions, fd, "/dev/null", O_RDWR, 0);
    posix_spawnattr_t attributes;
    sigset_t none;
    sigemptyset(&none);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK);
    int failure = posix_spawnp(NULL, arguments[0], &actions, &attributes, arguments, environ);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    return failure;
}

/* BROWSER is a list of commands separated by colons, where %s stands for the page. The first is used. */
static struct error *start_browser(const char *path)
{
    const char *browser = getenv("BROWSER");
    CLEANUP(free) char *command = xstrndup(browser ? browser : "", browser ? strcspn(browser, ":") : 0);
    CLEANUP(free) char *page = realpath(path, NULL);
    if (!page)
        return error_errno(STATUS_FAILED, "cannot find %s", path);
    CLEANUP(vec_deinit) VEC(char *) arguments = {0};
    char *position = NULL;
    for (char *word = strtok_r(command, " ", &position); word; word = strtok_r(NULL, " ", &position))
        if (!text_equal(word, "%s"))
            VEC_PUSH(&arguments, word);
    char fallback[] = "xdg-open";
    if (!arguments.count)
        VEC_PUSH(&arguments, fallback);
    VEC_PUSH(&arguments, page);
    VEC_PUSH(&arguments, NULL);
    errno = spawn_detached(arguments.items);
    if (!errno)
        return NULL;
    return error_hint(error_errno(STATUS_FAILED, "cannot start %s", arguments.items[0]),
                      "Open the report yourself, or set BROWSER.");
}

void open_report_if_asked(const struct invocation *invocation, const char *recording_path)
{
    if (!option_given(invocation, "open"))
        return;
    CLEANUP(free) char *path = report_path(recording_path);
    CLEANUP(error_free) struct error *error = write_report(recording_path, path, option_given(invocation, "force"));
    if (!error) {
        print_note("the report is %s", path);
        error = start_browser(path);
    }
    if (error)
        print_failure(error);
}
