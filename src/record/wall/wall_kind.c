#include "record/wall/wall_kind.h"

#include <fnmatch.h>
#include <linux/futex.h>
#include <poll.h>
#include <sys/syscall.h>

#include "base/text.h"
#include "symbols/symbols.h"

/* The headers of an older system lack these, though the kernel that runs may have them. Calls this new have the same
 * number on every CPU. */
enum {
    CALL_EPOLL_PWAIT2 = 441,
    CALL_FUTEX_WAITV = 449,
    CALL_FUTEX_WAIT = 455,
    OPERATION_LOCK_PI2 = 13,
};

enum {
    NAMED_FRAMES = 6,    /* how far out from the system call names are looked at */
    MOST_POLLED = 8,     /* how many descriptors of a poll are looked at */
    CONTENDED_VALUE = 2, /* what glibc and Rust keep in the futex word of a mutex that has waiters */
};

/* Patterns for the names of waiting functions in glibc, libstdc++, Rust's std, parking_lot and abseil, in any letter
 * case. A lock that is taken on the way into or out of a condition is a lock, so the innermost frame that matches
 * decides. If a name matches several rows, the first decides. Where no name matches, the call's arguments do. */
static const struct {
    const char *pattern;
    enum thread_state kind;
} telling_names[] = {
    {"*lll_lock*", THREAD_LOCK},
    {"*cond_lock*", THREAD_LOCK},
    {"*cond_*", THREAD_CONDITION},
    {"*condvar*", THREAD_CONDITION},
    {"*condition*", THREAD_CONDITION},
    {"*mutex*", THREAD_LOCK},
    {"*rwlock*", THREAD_LOCK},
    {"*sem_*", THREAD_CONDITION},
    {"*barrier*", THREAD_CONDITION},
    {"*pthread_*join*", THREAD_CONDITION},
    {"thrd_join", THREAD_CONDITION},
    {"*atomic_wait*", THREAD_CONDITION},
    {"*nanosleep*", THREAD_SLEEP},
    {"__poll", THREAD_POLL},
    {"poll", THREAD_POLL},
};

static enum thread_state kind_of_name(const char *name)
{
    for (size_t i = 0; name && i < COUNT_OF(telling_names); i++)
        if (fnmatch(telling_names[i].pattern, name, FNM_CASEFOLD) == 0)
            return telling_names[i].kind;
    return THREAD_OTHER;
}

struct symbols_location remote_frame_names(struct image *image, const struct remote_frame *frame)
{
    struct symbols_location location = {0};
    if (frame->module)
        symbols_resolve(record_module_symbols(remote_module_save(image, frame->module)), &frame->address, 1, &location);
    return location;
}

static enum thread_state kind_by_names(struct image *image, const struct remote_stack *stack)
{
    for (size_t depth = 0; depth < MIN(stack->depth, NAMED_FRAMES); depth++) {
        struct symbols_location location = remote_frame_names(image, &stack->frames[depth]);
        for (size_t i = 0; i < location.count; i++) {
            enum thread_state kind = kind_of_name(location.frames[i].function.name);
            if (kind != THREAD_OTHER)
                return kind;
        }
    }
    return THREAD_OTHER;
}

static uint32_t futex_operation(const struct blocked_call *call)
{
    return (uint32_t)call->arguments[1] & FUTEX_CMD_MASK;
}

/* Tells the kind of wait from the futex operation, and from the value that the thread expects the futex word to
 * keep. */
static enum thread_state kind_of_futex(const struct blocked_call *call)
{
    uint32_t operation = futex_operation(call), value = (uint32_t)call->arguments[2];
    if (operation == FUTEX_LOCK_PI || operation == OPERATION_LOCK_PI2)
        return THREAD_LOCK;
    if (call->arguments[1] & FUTEX_PRIVATE_FLAG)
        return value == CONTENDED_VALUE ? THREAD_LOCK : THREAD_CONDITION;

    /* The kernel itself wakes those who join a thread, and those who wait for a robust mutex whose owner has died, so
     * their futexes are never private. It defines the word of a robust mutex: the owner's id, and a bit for waiters.
     * The word of a join can hold any small number, which says nothing. Only a mutex that is shared between processes
     * uses the plain operation. */
    bool is_robust = value & FUTEX_WAITERS && value & FUTEX_TID_MASK && !(value & FUTEX_OWNER_DIED);
    return is_robust || (operation == FUTEX_WAIT && value == CONTENDED_VALUE) ? THREAD_LOCK : THREAD_CONDITION;
}

enum thread_state wait_kind_refine(struct image *image, enum thread_state kind, const struct blocked_call *call,
                                   const struct remote_stack *stack)
{
    if (call->number == SYS_restart_syscall)
        return kind_by_names(image, stack);
    if (call->number != SYS_futex || stack->depth == 0)
        return kind;
    if (kind == THREAD_LOCK && futex_operation(call) == FUTEX_WAIT &&
        remote_frame_names(image, &stack->frames[0]).count == 0)
        return kind; /* This is the nameless lock beneath the mutexes, streams and arenas of a stripped libc. */
    enum thread_state named = kind_by_names(image, stack);
    return named == THREAD_LOCK || named == THREAD_CONDITION ? named : kind;
}

/* An eventfd, a timerfd and their like have no file type; they are what a poll would wait for. The link is read, not
 * followed, since a stat would hang with the thread on a dead file server. */
static enum thread_state kind_of_descriptor(pid_t tid, uint64_t fd)
{
    CLEANUP(free) char *link = xformat("/proc/%d/fd/%d", tid, (int)fd);
    char target[16] = "";
    if (readlink(link, target, sizeof target - 1) < 0)
        return THREAD_FILE;
    if (text_starts_with(target, "socket:"))
        return THREAD_NETWORK;
    return text_starts_with(target, "anon_inode:") ? THREAD_POLL : THREAD_FILE;
}

/* A poll is known to wait for the network only if it has nothing but sockets. What an epoll instance holds is never
 * read, since the kernel would lock it meanwhile. */
static enum thread_state kind_of_poll(struct remote_process *process, pid_t tid, const struct blocked_call *call)
{
    struct pollfd polled[MOST_POLLED];
    size_t count = (uint32_t)call->arguments[1], size = count * sizeof *polled;
    if (count > MOST_POLLED || (count && remote_read(process, call->arguments[0], polled, size) != size))
        return THREAD_POLL;
    enum thread_state kind = THREAD_SLEEP;
    for (size_t i = 0; i < count && kind != THREAD_POLL; i++)
        if (polled[i].fd >= 0)
            kind = kind_of_descriptor(tid, (uint64_t)polled[i].fd) == THREAD_NETWORK ? THREAD_NETWORK : THREAD_POLL;
    return kind;
}

/* Only the older architectures have these calls. */
#ifdef SYS_poll
#define OLD_CALL(name, kind) {SYS_##name, kind},
#else
#define OLD_CALL(name, kind)
#endif
#define CALL(name, kind) {SYS_##name, kind},

/* These stand for kinds of wait that depend on the call's arguments. */
enum {
    BY_DESCRIPTOR = THREAD_STATE_COUNT,
    BY_FUTEX,
    BY_POLL_COUNT,
    BY_SELECT_COUNT,
};

static const struct {
    long number;
    int kind;
} known_calls[] = {
    /* clang-format off */
    CALL(futex, BY_FUTEX) {CALL_FUTEX_WAITV, THREAD_CONDITION}, {CALL_FUTEX_WAIT, THREAD_CONDITION},
    CALL(flock, THREAD_LOCK) CALL(fcntl, THREAD_LOCK) CALL(semop, THREAD_LOCK) CALL(semtimedop, THREAD_LOCK)
    CALL(msgrcv, THREAD_CONDITION) CALL(msgsnd, THREAD_CONDITION)
    CALL(mq_timedreceive, THREAD_CONDITION) CALL(mq_timedsend, THREAD_CONDITION)
    CALL(nanosleep, THREAD_SLEEP) CALL(clock_nanosleep, THREAD_SLEEP) OLD_CALL(pause, THREAD_SLEEP)
    CALL(rt_sigsuspend, THREAD_SLEEP) CALL(rt_sigtimedwait, THREAD_SLEEP)
    CALL(wait4, THREAD_CHILD) CALL(waitid, THREAD_CHILD)
    CALL(clone, THREAD_CHILD) CALL(clone3, THREAD_CHILD) OLD_CALL(vfork, THREAD_CHILD)
    CALL(ppoll, BY_POLL_COUNT) OLD_CALL(poll, BY_POLL_COUNT)
    CALL(pselect6, BY_SELECT_COUNT) OLD_CALL(select, BY_SELECT_COUNT)
    CALL(epoll_pwait, THREAD_POLL) {CALL_EPOLL_PWAIT2, THREAD_POLL}, OLD_CALL(epoll_wait, THREAD_POLL)
    CALL(io_uring_enter, THREAD_POLL)
    CALL(accept, THREAD_NETWORK) CALL(accept4, THREAD_NETWORK) CALL(connect, THREAD_NETWORK)
    CALL(recvfrom, THREAD_NETWORK) CALL(recvmsg, THREAD_NETWORK) CALL(recvmmsg, THREAD_NETWORK)
    CALL(sendto, THREAD_NETWORK) CALL(sendmsg, THREAD_NETWORK) CALL(sendmmsg, THREAD_NETWORK)
    CALL(read, BY_DESCRIPTOR) CALL(readv, BY_DESCRIPTOR) CALL(preadv2, BY_DESCRIPTOR)
    CALL(write, BY_DESCRIPTOR) CALL(writev, BY_DESCRIPTOR) CALL(pwritev2, BY_DESCRIPTOR)
    CALL(sendfile, BY_DESCRIPTOR) CALL(splice, BY_DESCRIPTOR) CALL(close, BY_DESCRIPTOR) CALL(ioctl, BY_DESCRIPTOR)
    CALL(pread64, THREAD_FILE) CALL(pwrite64, THREAD_FILE) CALL(preadv, THREAD_FILE) CALL(pwritev, THREAD_FILE)
    CALL(openat, THREAD_FILE) OLD_CALL(open, THREAD_FILE) CALL(copy_file_range, THREAD_FILE)
    CALL(fsync, THREAD_FILE) CALL(fdatasync, THREAD_FILE) CALL(sync, THREAD_FILE) CALL(syncfs, THREAD_FILE)
    CALL(msync, THREAD_FILE) CALL(io_getevents, THREAD_FILE) CALL(io_pgetevents, THREAD_FILE)
    CALL(mmap, THREAD_OTHER) CALL(munmap, THREAD_OTHER) CALL(mprotect, THREAD_OTHER) CALL(mremap, THREAD_OTHER)
    CALL(madvise, THREAD_OTHER) CALL(brk, THREAD_OTHER)
    /* clang-format on */
};

enum thread_state wait_kind_of_letter(char letter)
{
    return letter == 'D' ? THREAD_FILE : THREAD_OTHER;
}

enum thread_state wait_kind_of_call(struct remote_process *process, pid_t tid, const struct blocked_call *call)
{
    for (size_t i = 0; i < COUNT_OF(known_calls); i++) {
        if (known_calls[i].number != call->number)
            continue;
        switch (known_calls[i].kind) {
        case BY_DESCRIPTOR:
            return kind_of_descriptor(tid, call->arguments[0]);
        case BY_FUTEX:
            return kind_of_futex(call);
        case BY_POLL_COUNT:
            return kind_of_poll(process, tid, call);
        case BY_SELECT_COUNT:
            return (int)call->arguments[0] == 0 ? THREAD_SLEEP : THREAD_POLL;
        default:
            return (enum thread_state)known_calls[i].kind;
        }
    }
    return wait_kind_of_letter(probe_state_letter(tid));
}
