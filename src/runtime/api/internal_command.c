#include "runtime/api/internal_command.h"

#include <fcntl.h>
#include <limits.h>
#include <linux/futex.h>
#include <poll.h>
#include <sched.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "runtime/api/descriptor_path.h"
#include "runtime/cpu/signals.h"
#include "runtime/environment.h"
#include "runtime/image.h"
#include "runtime/os/private.h"
#include "runtime/os/proc.h"
#include "runtime/os/sys.h"
#include "runtime/os/text.h"

enum {
    STACK_SIZE = 16 * 1024,
    MAX_WORDS = 16,
    DETACH_TIMEOUT_SECONDS = 30,
    FIRST_OWN_FD = REGION_OUTPUT_FD + 1,
};

/* The two children run on these stacks, with the caller's TLS: they make raw system calls and nothing else. */
struct internal_command {
    _Alignas(16) char go_between_stack[STACK_SIZE], command_stack[STACK_SIZE];
    bool detaches;       /* the command goes on after it has answered */
    bool awaits_command; /* the go-between stays until the command has ended */
    int program;         /* its pid */
    const char *output;  /* the path that the command is to write, or NULL */
    struct region_answer answer;
    _Atomic int is_answered; /* a futex, which the go-between sets once `answer` is final */
    struct descriptor_search search;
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

static int become_command(void *command)
{
    search_and_exec(command);
    struct region_answer answer = {.result = -ENOEXEC};
    sys(write, REGION_ANSWER_FD, &answer, sizeof answer);
    return 1;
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

/* Closes all but the standard streams. If the output is one of the program's descriptors, that stays open too, as
 * REGION_OUTPUT_FD. Returns 0 or a negative errno. */
static long keep_output_only(struct internal_command *command)
{
    int output = command->output ? descriptor_of_path(command->output, command->program, &command->search) : -1;
    long flags = output >= 0 ? sys(fcntl, output, F_GETFL) : 0;
    if (output < 0) {
        sys(close, REGION_OUTPUT_FD);
    } else if (flags < 0 || (flags & O_ACCMODE) == O_RDONLY) {
        return -EBADF;
    } else {
        sys(dup3, output, REGION_OUTPUT_FD, 0); /* which fails, and need not work, if the two are the same */
        if (sys(fcntl, REGION_OUTPUT_FD, F_SETFD, 0) < 0)
            return -EMFILE;
    }
    sys(close, REGION_ANSWER_FD);
    close_from(FIRST_OWN_FD);
    return 0;
}

/* Puts one end of a connection at REGION_ANSWER_FD, and returns the other or a negative errno. It is a socket, which
 * unlike a pipe cannot be opened through /proc, so no path that the command writes can lead to it. */
static long open_answer_socket(void)
{
    int ends[2] = {-1, -1};
    long result = sys(socketpair, AF_UNIX, SOCK_SEQPACKET, 0, ends);
    for (int i = 0; i < 2 && result >= 0; i++) {
        result = sys(fcntl, ends[i], F_DUPFD_CLOEXEC, FIRST_OWN_FD);
        sys(close, ends[i]);
        ends[i] = (int)result;
    }
    if (result >= 0)
        result = sys(dup3, ends[1], REGION_ANSWER_FD, 0);
    if (result < 0)
        return result;
    sys(close, ends[1]);
    return ends[0];
}

/* Returns the command's pid or a negative errno, and gives the socket on which it will answer. */
static long start_command(struct internal_command *command, int *socket)
{
    struct kernel_action by_default = {0};
    sys(rt_sigaction, SIGCHLD, &by_default, 0, sizeof by_default.mask);
    long result = keep_output_only(command);
    if (result == 0)
        result = open_answer_socket();
    if (result < 0)
        return result;
    *socket = (int)result;
    int pid = clone(become_command, command->command_stack + STACK_SIZE, CLONE_VM | CLONE_VFORK | SIGCHLD, command);
    for (int fd = 0; fd < FIRST_OWN_FD; fd++)
        sys(close, fd);
    return pid < 0 ? -EAGAIN : pid;
}

static int go_between(void *argument)
{
    struct internal_command *command = argument;
    int socket = -1;
    signals_set_mask(~UINT64_C(0));
    long pid = start_command(command, &socket);
    if (pid < 0)
        command->answer.result = pid;
    else if (!command->detaches || wait_until_readable(socket, DETACH_TIMEOUT_SECONDS))
        while (sys(read, socket, &command->answer, sizeof command->answer) == -EINTR)
            continue;
    /* Pairs with the acquire in await_answer(). */
    store_release(&command->is_answered, 1);
    sys(futex, &command->is_answered, FUTEX_WAKE_PRIVATE, 1);
    while (pid > 0 && command->awaits_command && sys(wait4, pid, 0, 0, 0) == -EINTR)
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
    *argument++ = REGION_INTERNAL_COMMAND;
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
    uint64_t all = ~signals_ignored, mask = 0;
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

/* For a go-between that stays. Its own wait for the command is shorter than this one. */
static void await_answer(struct internal_command *command)
{
    struct timespec deadline = to_timespec(sys_clock(CLOCK_MONOTONIC) + (DETACH_TIMEOUT_SECONDS + 5) * NANOSECONDS);
    while (!load_acquire(&command->is_answered) && sys(futex, &command->is_answered, FUTEX_WAIT_BITSET_PRIVATE, 0,
                                                       &deadline, 0, FUTEX_BITSET_MATCH_ANY) != -ETIMEDOUT)
        continue;
}

/* The kernel adds the command's time to that of the program's children, where the recorder must not take it for the
 * time of a process that it has missed. */
static void reap_go_between(int pid)
{
    struct rusage usage = {0};
    while (sys(wait4, pid, 0, __WCLONE, &usage) == -EINTR)
        continue;
    if (region_header())
        region_header()->command_cpu +=
            from_timespec((struct timespec){usage.ru_utime.tv_sec, usage.ru_utime.tv_usec * 1000});
}

static int64_t run(const char *const *words, const char *output, bool detaches, struct region_answer *answer)
{
    if (getauxval(AT_SECURE))
        return -EPERM;
    struct internal_command *command = prepare(words);
    if (!command)
        return -ENOMEM;
    /* A detached command must not become the program's child, so the go-between then stays as its parent. */
    bool stays = detaches && adopts_orphans();
    command->detaches = detaches;
    command->awaits_command = !detaches || stays;
    command->program = (int)sys(getpid);
    command->output = output;
    command->answer.result = -EIO; /* unless the command says otherwise */

    int pid = start_go_between(command);
    if (pid > 0 && stays)
        await_answer(command);
    else if (pid > 0)
        reap_go_between(pid);
    *answer = command->answer;
    if (pid < 0 || !stays)
        private_free(command);
    return pid < 0 ? pid : answer->result;
}

int64_t internal_command_run(const char *const *words, const char *output, struct region_answer *answer)
{
    return run(words, output, false, answer);
}

int64_t internal_command_detach(const char *const *words, struct region_answer *answer)
{
    return run(words, NULL, true, answer);
}
