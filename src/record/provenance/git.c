#include "record/provenance/git.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <sys/wait.h>

#include "base/buffer.h"
#include "base/pidfd.h"
#include "base/text.h"
#include "record/provenance/provenance.h"

enum {
    PATIENCE_MS = 150,
    ENOUGH_OUTPUT = 4096
};

#define COMMIT_LINE "# branch.oid "

/* A repository's configuration can name a monitor for git to run, and the program may need the index's lock. */
static char *const status_command[] = {"git",
                                       "--no-optional-locks",
                                       "-c",
                                       "core.fsmonitor=false",
                                       "status",
                                       "--porcelain=v2",
                                       "--branch",
                                       "--no-ahead-behind",
                                       "--untracked-files=no",
                                       "--ignore-submodules=dirty",
                                       NULL};
static char *const commit_command[] = {"git", "rev-parse", "--verify", "--quiet", "HEAD", NULL};

struct git_probe {
    struct recorder *recorder;
    struct watch *watch;
    struct buffer output;
    pid_t pid;
    int fd; /* -1 when git is not running */
};

static bool is_in_repository(void)
{
    CLEANUP(free) char *folder = getcwd(NULL, 0);
    for (char *end = folder ? strchr(folder, '\0') : NULL; end; end = strrchr(folder, '/')) {
        *end = '\0';
        CLEANUP(free) char *marker = xformat("%s/.git", folder);
        if (access(marker, F_OK) == 0)
            return true;
    }
    return false;
}

static void spawn(struct git_probe *probe, char *const *command)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return;
    posix_spawn_file_actions_t files;
    posix_spawn_file_actions_init(&files);
    posix_spawn_file_actions_adddup2(&files, ends[1], STDOUT_FILENO);
    posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    posix_spawn_file_actions_addopen(&files, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
    if (posix_spawnp(&probe->pid, command[0], &files, NULL, command, environ) == 0)
        probe->fd = ends[0];
    else
        close(ends[0]);
    posix_spawn_file_actions_destroy(&files);
    close(ends[1]);
    buffer_clear(&probe->output);
}

static void stop(struct git_probe *probe)
{
    watch_cancel(TAKE(probe->watch));
    if (probe->fd < 0)
        return;
    close(TAKE_FD(probe->fd));
    /* A launcher that reaps every child may have been first, and then the pid is no longer ours to kill. */
    if (pidfd_signal_child(probe->pid, SIGKILL))
        waitpid(probe->pid, NULL, 0);
}

static void save_answer(struct git_probe *probe)
{
    const char *output = buffer_text(&probe->output);
    bool is_status = text_starts_with(output, COMMIT_LINE);
    const char *hex = is_status ? output + strlen(COMMIT_LINE) : output;
    CLEANUP(free) char *commit = xstrndup(hex, strspn(hex, "0123456789abcdef"));
    if (!*commit)
        return;
    store_provenance_text(recorder_store(probe->recorder), "git_commit", commit);
    /* Changed, renamed and unmerged files have lines that begin with 1, 2 and u. */
    bool is_dirty = strstr(output, "\n1 ") || strstr(output, "\n2 ") || strstr(output, "\nu ");
    store_provenance_number(recorder_store(probe->recorder), "git_dirty", KNOWN_IF(is_status, is_dirty));
}

static void on_output(void *context)
{
    struct git_probe *probe = context;
    char bytes[ENOUGH_OUTPUT];
    ssize_t size = read(probe->fd, bytes, sizeof bytes);
    if (size > 0)
        buffer_append(&probe->output, bytes, (size_t)size);
    if (size <= 0 || probe->output.length >= ENOUGH_OUTPUT) {
        save_answer(probe);
        stop(probe);
    }
}

struct git_probe *git_probe_start(struct recorder *recorder)
{
    if (recorder_settings(recorder)->passive || !is_in_repository())
        return NULL;
    struct git_probe *probe = xmalloc(sizeof *probe);
    *probe = (struct git_probe){.recorder = recorder, .fd = -1};
    spawn(probe, status_command);
    if (probe->fd >= 0)
        probe->watch = recorder_watch_fd(recorder, probe->fd, on_output, probe);
    return probe;
}

pid_t git_probe_pid(const struct git_probe *probe)
{
    return probe && probe->fd >= 0 ? probe->pid : 0;
}

/* False if git fell silent before it had finished. */
static bool await_answer(struct git_probe *probe)
{
    while (probe->fd >= 0 && poll(&(struct pollfd){.fd = probe->fd, .events = POLLIN}, 1, PATIENCE_MS) > 0)
        on_output(probe);
    return probe->fd < 0;
}

void git_probe_finish(struct git_probe *probe)
{
    if (!probe || await_answer(probe))
        return;
    stop(probe);
    spawn(probe, commit_command);
    await_answer(probe);
}

void git_probe_destroy(struct git_probe *probe)
{
    if (!probe)
        return;
    stop(probe);
    buffer_deinit(&probe->output);
    free(probe);
}
