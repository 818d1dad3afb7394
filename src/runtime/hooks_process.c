/* Hooks on exec, spawn, exit, wait, syscall and dlclose. They change no argument and no environment: they only note
 * what happens, and in a vfork child not even that. */
#include <fcntl.h>
#include <linux/futex.h>
#include <sched.h>
#include <stdarg.h>
#include <string.h>

#include "runtime/channel.h"
#include "runtime/heap/hooks.h"
#include "runtime/heap/patched_allocators.h"
#include "runtime/image.h"
#include "runtime/leaks/leak_scan.h"
#include "runtime/locks/holders.h"
#include "runtime/modules.h"
#include "runtime/next.h"
#include "runtime/os/sys.h"
#include "runtime/records.h"
#include "runtime/signals/alternate_stack.h"
#include "runtime/signals/hooks_signal.h"
#include "runtime/thread.h"

/* A fork's child that only execs or exits needs no region, so these hooks start none but the first. */
static void ensure_next(void)
{
    if (!next._exit)
        image_ensure();
}

/* ---- Starting programs ---- */

static void note_if_unfollowed(const char *path, char *const *environment)
{
    const struct region_invitation *invitation = channel_invitation();
    if (!invitation || !invitation->follow || channel_reaches(environment))
        return;
    struct thread *self = thread_borrow();
    if (!self)
        return;
    record_text(REGION_PAGE_EVENTS, REGION_RECORD_UNFOLLOWED, path, strlen(path));
    thread_leave(self);
}

/* An image that ends in exec is known by its state. A vfork child has none, so it leaves a record in its parent's. */
static bool before_exec(const char *path, char *const *arguments, char *const *environment)
{
    ensure_next();
    if (!image_is_own()) {
        if (image_is_live() && (!strchr(path, '/') || sys(faccessat, AT_FDCWD, path, X_OK) == 0))
            note_if_unfollowed(path, environment);
        return false;
    }
    leak_scan_before_exec(path, arguments, environment);
    struct thread *self = thread_borrow();
    if (self) {
        sampler_note_clocks();
        sampler_pause(self);
        thread_leave(self);
    }
    image_set_state(REGION_EXECING, 0);
    return true;
}

static int after_failed_exec(bool noted)
{
    if (noted)
        image_set_state(REGION_RUNNING, 0);
    return -1;
}

/* The variants call these two, as libc's do, and not the exported names, which the program may have replaced. */
static int exec_path(const char *path, char *const *arguments, char *const *environment)
{
    bool noted = before_exec(path, arguments, environment);
    next.execve(path, arguments, environment);
    return after_failed_exec(noted);
}

static int exec_searching(const char *file, char *const *arguments, char *const *environment)
{
    bool noted = before_exec(file, arguments, environment);
    next.execvpe(file, arguments, environment);
    return after_failed_exec(noted);
}

EXPORT int execve(const char *path, char *const arguments[], char *const environment[])
{
    return exec_path(path, arguments, environment);
}

EXPORT int execv(const char *path, char *const arguments[])
{
    return exec_path(path, arguments, environ);
}

EXPORT int execvpe(const char *file, char *const arguments[], char *const environment[])
{
    return exec_searching(file, arguments, environment);
}

EXPORT int execvp(const char *file, char *const arguments[])
{
    return exec_searching(file, arguments, environ);
}

EXPORT int fexecve(int fd, char *const arguments[], char *const environment[])
{
    bool noted = before_exec("(descriptor)", arguments, environment);
    next.fexecve(fd, arguments, environment);
    return after_failed_exec(noted);
}

#if __GLIBC_PREREQ(2, 34)
EXPORT int execveat(int folder, const char *path, char *const arguments[], char *const environment[], int flags)
{
    bool noted = before_exec(path, arguments, environment);
    next.execveat(folder, path, arguments, environment, flags);
    return after_failed_exec(noted);
}
#endif

static int exec_list(__typeof__(exec_path) *exec, const char *path, const char *first, va_list rest,
                     bool has_environment)
{
    size_t count = 1;
    va_list counting;
    va_copy(counting, rest);
    for (const char *argument = first; argument; argument = va_arg(counting, const char *))
        count++;
    va_end(counting);

    char *arguments[count];
    arguments[0] = (char *)first;
    for (size_t i = 1; i < count; i++)
        arguments[i] = va_arg(rest, char *);
    return exec(path, arguments, has_environment ? va_arg(rest, char **) : environ);
}

#define DEFINE_EXEC_LIST(name, exec, has_environment)                     \
    EXPORT int name(const char *path, const char *first, ...)             \
    {                                                                     \
        va_list rest;                                                     \
        va_start(rest, first);                                            \
        int result = exec_list(exec, path, first, rest, has_environment); \
        va_end(rest);                                                     \
        return result;                                                    \
    }

DEFINE_EXEC_LIST(execl, exec_path, false)
DEFINE_EXEC_LIST(execle, exec_path, true)
DEFINE_EXEC_LIST(execlp, exec_searching, false)

#define DEFINE_SPAWN(name)                                                                                   \
    EXPORT int name(pid_t *pid, const char *path, const posix_spawn_file_actions_t *actions,                 \
                    const posix_spawnattr_t *attributes, char *const arguments[], char *const environment[]) \
    {                                                                                                        \
        ensure_next();                                                                                       \
        int error = next.name(pid, path, actions, attributes, arguments, environment);                       \
        if (!error)                                                                                          \
            note_if_unfollowed(path, environment);                                                           \
        return error;                                                                                        \
    }

DEFINE_SPAWN(posix_spawn)
DEFINE_SPAWN(posix_spawnp)

/* These two start a shell and wait for it inside libc, where the other hooks do not see it. */
EXPORT int system(const char *command)
{
    ensure_next();
    if (command)
        note_if_unfollowed("/bin/sh", environ);
    return next.system(command);
}

EXPORT FILE *popen(const char *command, const char *mode)
{
    ensure_next();
    note_if_unfollowed("/bin/sh", environ);
    return next.popen(command, mode);
}

#if __GLIBC_PREREQ(2, 34)
/* This runs no atfork handlers. */
EXPORT pid_t _Fork(void)
{
    ensure_next();
    pid_t pid = next._Fork();
    if (pid == 0)
        image_after_fork();
    return pid;
}
#endif

/* ---- Endings ---- */

EXPORT void _exit(int exit_code)
{
    ensure_next();
    image_exit(exit_code);
    next._exit(exit_code);
    __builtin_unreachable();
}

EXPORT void _Exit(int exit_code)
{
    _exit(exit_code);
}

static void note_child_end(pid_t pid, int wait_status)
{
    struct thread *self = channel_invitation() ? thread_borrow() : NULL;
    if (!self)
        return;
    struct region_child_end *end = record_reserve(REGION_PAGE_EVENTS, sizeof *end, NULL);
    if (end) {
        end->pid = pid;
        end->wait_status = wait_status;
        end->time = clock_now();
        record_publish(&end->record, REGION_RECORD_CHILD_END);
    }
    thread_leave(self);
}

static pid_t wait_and_note(pid_t wanted, int *wait_status, int options, struct rusage *usage)
{
    ensure_next();
    int own_status;
    if (!wait_status)
        wait_status = &own_status;
    pid_t pid = next.wait4(wanted, wait_status, options, usage);
    if (pid > 0 && (WIFEXITED(*wait_status) || WIFSIGNALED(*wait_status)))
        note_child_end(pid, *wait_status);
    return pid;
}

EXPORT pid_t wait4(pid_t pid, int *wait_status, int options, struct rusage *usage)
{
    return wait_and_note(pid, wait_status, options, usage);
}

EXPORT pid_t wait3(int *wait_status, int options, struct rusage *usage)
{
    return wait_and_note(-1, wait_status, options, usage);
}

EXPORT pid_t waitpid(pid_t pid, int *wait_status, int options)
{
    return wait_and_note(pid, wait_status, options, NULL);
}

EXPORT pid_t wait(int *wait_status)
{
    return wait_and_note(-1, wait_status, 0, NULL);
}

EXPORT int waitid(idtype_t type, id_t id, siginfo_t *info, int options)
{
    ensure_next();
    int result = next.waitid(type, id, info, options);
    if (result != 0 || !info || info->si_pid <= 0 || options & WNOWAIT)
        return result;
    if (info->si_code == CLD_EXITED)
        note_child_end(info->si_pid, W_EXITCODE(info->si_status, 0));
    else if (info->si_code == CLD_KILLED || info->si_code == CLD_DUMPED)
        note_child_end(info->si_pid, W_EXITCODE(0, info->si_status));
    return result;
}

/* ---- System calls by number ---- */

static long exec_by_number(long number, const char *path, char *const *environment, const long arguments[5])
{
    bool noted = sys_readable((uintptr_t)path) &&
                 before_exec(path, (char *const *)arguments[number == __NR_execve ? 1 : 2], environment);
    sys_result(arch_syscall(number, arguments[0], arguments[1], arguments[2], arguments[3], arguments[4], 0));
    return after_failed_exec(noted);
}

/* The child's next hook would start its image. But a signal handler may have forked in the middle of a hook, and that
 * hook needs a header to go on with. */
static long fork_by_number(long number, const long arguments[5])
{
    long pid =
        sys_result(arch_syscall(number, arguments[0], arguments[1], arguments[2], arguments[3], arguments[4], 0));
    if (pid == 0 && current_thread && load_relaxed(&current_thread->state) != THREAD_IDLE)
        image_after_fork();
    return pid;
}

static NOINLINE long call_with_hook(long number, long a, long b, long c, long d, long e)
{
    switch (number) {
    case SYS_execve:
        return exec_by_number(number, (const char *)a, (char *const *)c, (const long[]){a, b, c, d, e});
    case SYS_execveat:
        return exec_by_number(number, (const char *)b, (char *const *)d, (const long[]){a, b, c, d, e});
    case SYS_clone:
        return fork_by_number(number, (const long[]){a, b, c, d, e});
    case SYS_sigaltstack:
        return sys_result(alternate_stack_change((const stack_t *)a, (stack_t *)b));
    case SYS_rt_sigaction:
        return sys_result(
            hook_kernel_sigaction((int)a, (const struct kernel_action *)b, (struct kernel_action *)c, (size_t)d));
    default:
        image_exit((int)a);
        return sys_result(sys(exit_group, a));
    }
}

/* The calls that the runtime must know of are treated as their usual functions are. Every other one ends in a jump to
 * libc's syscall(). An allocator may call this while it starts, so it never starts an image.
 *
 * It is defined under another name, since taking all six arguments as fixed ones is what lets it end in a jump. */
EXPORT long syscall_hook(long number, long a, long b, long c, long d, long e, long f) __asm__("syscall");

long syscall_hook(long number, long a, long b, long c, long d, long e, long f)
{
    if (unlikely(!next.syscall))
        return sys_result(arch_syscall(number, a, b, c, d, e, f));
    if (unlikely(number == SYS_execve || number == SYS_execveat || number == SYS_exit_group ||
                 number == SYS_sigaltstack || number == SYS_rt_sigaction ||
                 (number == SYS_clone && !(a & CLONE_VM) && !b)))
        return call_with_hook(number, a, b, c, d, e);
    if (number == SYS_futex && (b & FUTEX_CMD_MASK) == FUTEX_WAKE && unlikely(lock_holders_are_wanted()))
        lock_holders_note_wake((uintptr_t)a, THIS_CALLER);
    return next.syscall(number, a, b, c, d, e, f);
}

/* ---- Libraries ---- */

/* Unlike dlopen, this does not depend on its caller. The free hook sees an unload sooner, but only if the
 * loader's frees reach it, so this looks again. */
EXPORT int dlclose(void *library)
{
    ensure_next();
    patched_allocators_before_unload();
    int result = next.dlclose(library);
    patched_allocators_after_unload();
    struct thread *self = thread_borrow();
    if (self) {
        modules_notice_unloads();
        thread_leave(self);
    }
    return result;
}

/* AddressSanitizer refuses to start behind a preloaded library unless it is told that this is meant. */
EXPORT const char *__asan_default_options(void);

const char *__asan_default_options(void)
{
    return "verify_asan_link_order=0";
}
