#include "runtime/api/internal_command.h"

#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <sched.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "runtime/cpu/signals.h"
#include "runtime/environment.h"
#include "runtime/os/private.h"
#include "runtime/os/proc.h"
#include "runtime/os/sys.h"
#include "runtime/os/text.h"

enum {
    STACK_SIZE = 16 * 1024,
    MAX_WORDS = 16,
    DETACH_TIMEOUT_SECONDS = 30,
};

/* The two children run on these stacks, with the caller's TLS: they make raw system calls and nothing else. */
struct internal_command {
    _Alignas(16) char go_between_stack[STACK_SIZE], command_stack[STACK_SIZE];
    bool awaits_command;
    int answer_fd;
    char own_path[PATH_MAX], path[PATH_MAX];
    const char *arguments[MAX_WORDS];
    const char *environment[];
};

/* ---- In the command's process, before its exec ---- */

static void try_in_folder(struct internal_command *command, const char *folder, size_t length, const char *name)
{
    struct text path = text_in(command->path, sizeof command->path);
    text_add_part(&path, folder, length);
    text_add(&path, name);
    if (folder[0] == '/' && text_is_whole(&path))
        sys(execve, command->path, command->arguments, command->environment);
}

static void search_and_exec(struct internal_command *command)
{
    char *const *environment = (char *const *)command->environment;
    const char *chosen = environment_get(environment, "SONDE_COMMAND");
    if (chosen && *chosen) {
        sys(execve, chosen, command->arguments, command->environment);
        return;
    }
    const char *slash = strrchr(command->own_path, '/');
    if (slash) {
        try_in_folder(command, command->own_path, (size_t)(slash - command->own_path), "/../bin/sonde");
        try_in_folder(command, command->own_path, (size_t)(slash - command->own_path), "/sonde");
    }
    for (const char *folder = environment_get(environment, "PATH"); folder && *folder;) {
        const char *end = strchrnul(folder, ':');
        try_in_folder(command, folder, (size_t)(end - folder), "/sonde");
        folder = *end ? end + 1 : end;
    }
}

static int answer_with(int error)
{
    struct region_answer answer = {.result = error};
    sys(write, REGION_ANSWER_FD, &answer, sizeof answer);
    return 1;
}

static int become_command(void *command)
{
    search_and_exec(command);
    return answer_with(-ENOEXEC);
}

/* ---- In the go-between ---- */

/* A copy would keep the program's sockets and pipes open after it has closed them. */
static void close_from(unsigned first)
{
    struct rlimit limit = {0};
    if (sys(close_range, first, ~0U, 0) == 0 || sys(prlimit64, 0, RLIMIT_NOFILE, 0, &limit) < 0)
        return;
    for (unsigned fd = first; fd < limit.rlim_cur; fd++)
        sys(close, fd);
}

static int go_between(void *argument)
{
    struct internal_command *command = argument;
    struct kernel_action by_default = {0};
    sys(rt_sigaction, SIGCHLD, &by_default, 0, sizeof by_default.mask);
    sys(dup3, command->answer_fd, REGION_ANSWER_FD, 0);
    sys(fcntl, REGION_ANSWER_FD, F_SETFD, 0);
    close_from(REGION_ANSWER_FD + 1);

    int pid = clone(become_command, command->command_stack + STACK_SIZE, CLONE_VM | CLONE_VFORK | SIGCHLD, command);
    if (pid < 0)
        return answer_with(-EAGAIN);
    close_from(0);
    while (command->awaits_command && sys(wait4, pid, 0, 0, 0) == -EINTR)
        continue;
    return 0;
}

/* ---- In the program ---- */

bool wait_until_readable(int fd, unsigned seconds)
{
    struct pollfd watched = {.fd = fd, .events = POLLIN};
    struct timespec left = {.tv_sec = seconds}; /* the kernel counts it down */
    long result;
    do
        result = sys(ppoll, &watched, 1, &left, 0, 0);
    while (result == -EINTR);
    return result > 0;
}

static bool is_for_the_loader(const char *entry)
{
    return strncmp(entry, "LD_PRELOAD=", strlen("LD_PRELOAD=")) == 0 ||
           strncmp(entry, "LD_AUDIT=", strlen("LD_AUDIT=")) == 0;
}

static struct internal_command *prepare(const char *const *words)
{
    char **environment = environment_of_process();
    size_t count = 0, kept = 0;
    while (environment && environment[count])
        count++;
    struct internal_command *command = private_alloc(sizeof *command + (count + 1) * sizeof(char *));
    if (!command)
        return NULL;
    for (size_t i = 0; i < count && environment[i]; i++)
        if (!is_for_the_loader(environment[i]))
            command->environment[kept++] = environment[i];

    const char **argument = command->arguments;
    *argument++ = "sonde";
    *argument++ = "errand";
    *argument++ = "--";
    while (*words && argument < command->arguments + MAX_WORDS - 1)
        *argument++ = *words++;
    proc_find_mapping((uintptr_t)prepare, &(struct proc_mapping){0}, command->own_path, sizeof command->own_path);
    return command;
}

/* Returns the go-between's pid, or a negative errno. A handler of the program's must never run in it. */
static int start_go_between(struct internal_command *command)
{
    int saved_errno = errno;
    uint64_t all = ~UINT64_C(0), mask = 0;
    sys(rt_sigprocmask, SIG_BLOCK, &all, &mask, sizeof all);
    int pid = clone(go_between, command->go_between_stack + STACK_SIZE, CLONE_VM, command);
    if (pid < 0)
        pid = -errno;
    errno = saved_errno;
    signals_set_mask(mask);
    return pid;
}

/* Whether an orphan would become this process's own child. */
static bool adopts_orphans(void)
{
    int is_subreaper = 0;
    sys(prctl, PR_GET_CHILD_SUBREAPER, &is_subreaper);
    return is_subreaper || sys(getpid) == 1;
}

static int64_t converse(struct internal_command *command, const int pipe[2], bool detaches,
                        struct region_answer *answer)
{
    bool stays = detaches && adopts_orphans();
    command->awaits_command = !detaches || stays;
    command->answer_fd = pipe[1];
    int pid = start_go_between(command);
    sys(close, pipe[1]);
    while (pid > 0 && !stays && sys(wait4, pid, 0, __WCLONE, 0) == -EINTR)
        continue;
    if (pid < 0 || !stays)
        private_free(command);
    if (pid < 0)
        return pid;
    /* Another thread's fork may hold the pipe open, so its end is nothing to wait for. */
    bool answered = wait_until_readable(pipe[0], detaches ? DETACH_TIMEOUT_SECONDS : 0) &&
                    sys(read, pipe[0], answer, sizeof *answer) == sizeof *answer;
    return answered ? answer->result : -EIO;
}

static int64_t run(const char *const *words, bool detaches, struct region_answer *answer)
{
    if (getauxval(AT_SECURE))
        return -EPERM;
    int pipe[2] = {-1, -1};
    long error = sys(pipe2, pipe, O_CLOEXEC);
    if (error)
        return error;
    struct internal_command *command = prepare(words);
    if (!command)
        sys(close, pipe[1]);
    int64_t result = command ? converse(command, pipe, detaches, answer) : -ENOMEM;
    sys(close, pipe[0]);
    return result;
}

int64_t internal_command_run(const char *const *words, struct region_answer *answer)
{
    return run(words, false, answer);
}

int64_t internal_command_detach(const char *const *words, struct region_answer *answer)
{
    return run(words, true, answer);
}
