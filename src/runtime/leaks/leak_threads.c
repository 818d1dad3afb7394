#include "runtime/leaks/leak_threads.h"

#include <fcntl.h>
#include <limits.h>
#include <linux/futex.h>
#include <unistd.h>

#include "runtime/cpu/signals.h"
#include "runtime/leaks/leak_restart.h"
#include "runtime/os/descriptors.h"
#include "runtime/os/lock.h"
#include "runtime/os/private.h"
#include "runtime/os/proc.h"
#include "runtime/os/text.h"
#include "runtime/threads.h"

/* A thread that sleeps on with the signal pending has it blocked. One that can run may only be short of a CPU. */
#define SLEEPER_PATIENCE (NANOSECONDS / 2)
#define RUNNER_PATIENCE (5 * NANOSECONDS)
#define NAP (NANOSECONDS / 10000)

enum {
    MOST_THREADS = 1 << 17
};

/* This number is odd while threads are to park. Each signal carries the number that it was sent under, since it may
 * arrive during a later scan. */
static _Atomic uint32_t round_number;
static _Atomic uint32_t arriving; /* handlers that may be using their entry */
static bool is_exiting;

/* ---- In the handler ---- */

void leak_threads_on_signal(const struct thread *self, const siginfo_t *info, ucontext_t *context)
{
    if (info->si_code != SI_QUEUE || info->si_pid != sys(getpid))
        return;
    uint32_t round = (uint32_t)info->si_errno;
    struct blocked_call call = {.number = -1};
    arriving++;
    if (round % 2 && round == round_number) {
        struct parked_thread *entry = info->si_value.sival_ptr;
        call = entry->call;
        entry->call_to_restart = &call;
        entry->context = context;
        entry->thread = self;
        entry->handle = pthread_self();
        atomic_compare_exchange_strong(&entry->parking, &(int){PARKING_ASKED}, PARKING_DONE);
    }
    arriving--;
    while (round % 2 && round == round_number)
        sys(futex, &round_number, FUTEX_WAIT_PRIVATE, round);
    leak_restart(context, &call, is_exiting);
}

/* ---- In the scanning thread ---- */

static uintptr_t parse_number(const char **text)
{
    bool is_hex = (*text)[0] == '0' && (*text)[1] == 'x';
    uintptr_t value = 0;
    for (*text += is_hex ? 2 : 0; **text > ' '; ++*text)
        value = value * (is_hex ? 16 : 10) + (uintptr_t)(**text <= '9' ? **text - '0' : **text - 'a' + 10);
    *text += **text == ' ';
    return value;
}

/* Writes the path of one of a thread's files under /proc. */
static void task_path(char *buffer, size_t size, int tid, const char *file)
{
    struct text path = text_in(buffer, size);
    text_add(&path, "/proc/self/task/");
    text_add_number(&path, (uint64_t)tid);
    text_add(&path, file);
}

/* The file says "running", or "-1 SP PC", or "NUMBER ARGUMENTS... SP PC". Returns false unless the thread sleeps. A
 * process that has changed its user id cannot read it. */
static bool read_call(int tid, struct blocked_call *call)
{
    char text[256];
    task_path(text, sizeof text, tid, "/syscall");
    *call = (struct blocked_call){.number = -1};
    long fd = sys_descriptor(openat, AT_FDCWD, text, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return false;
    long length = sys(read, fd, text, sizeof text - 1);
    sys(close, fd);
    if (length <= 0 || text[0] == 'r')
        return false;
    text[length] = '\0';
    const char *at = text;
    long number = (long)parse_number(&at);
    call->number = text[0] == '-' ? -1 : number;
    call->first_argument = call->pc = parse_number(&at);
    while (*at > ' ') {
        call->sp = call->pc;
        call->pc = parse_number(&at);
    }
    return true;
}

static void ask_to_park(struct parked_thread *entry)
{
    /* With no user-space code, it is a main thread that has ended, or one of io_uring's workers. */
    if (read_call(entry->tid, &entry->call) && !entry->call.pc) {
        entry->parking = PARKING_GONE;
        return;
    }
    signals_init();
    siginfo_t info = {.si_signo = SONDE_SIGNAL, .si_code = SI_QUEUE, .si_errno = (int)round_number};
    info.si_pid = (pid_t)sys(getpid);
    info.si_value.sival_ptr = entry;
    long result = sys(rt_tgsigqueueinfo, info.si_pid, entry->tid, SONDE_SIGNAL, &info);
    if (result < 0)
        entry->parking = result == -ESRCH ? PARKING_GONE : PARKING_SILENT;
}

/* Threads are listed in the same order each time, so the search starts where the last one ended. */
static bool is_listed(const struct parked_threads *threads, size_t count, size_t *position, int tid)
{
    for (size_t i = 0; i < count; i++, ++*position)
        if (threads->items[*position % count].tid == tid)
            return true;
    return false;
}

struct listing {
    struct parked_threads *threads;
    int scanner, helper; /* These two are not parked. They are the same if descriptors_run() needed no helper. */
    size_t known, position;
};

static void ask_if_new(struct listing *listing, int tid)
{
    struct parked_threads *threads = listing->threads;
    if (!tid || tid == listing->scanner || tid == listing->helper || threads->count == threads->capacity ||
        is_listed(threads, listing->known, &listing->position, tid))
        return;
    threads->items[threads->count].tid = tid;
    ask_to_park(&threads->items[threads->count++]);
}

static void ask_listed(void *listing, int tid)
{
    ask_if_new(listing, tid);
}

static void ask_new_threads(struct parked_threads *threads, const struct thread *scanner)
{
    struct listing listing = {threads, scanner->tid, (int)sys(gettid), threads->count, 0};
    threads->are_from_proc = proc_visit_threads(ask_listed, &listing);
    for (const struct thread *thread = threads_first(); thread && !threads->are_from_proc; thread = thread->next) {
        listing.known = threads->count; /* An ended thread's id may have been given to a later one. */
        if (thread_is_alive(thread))
            ask_if_new(&listing, thread->tid);
    }
}

/* The kernel keeps a main thread that has ended until the process ends, and it never answers. */
static bool is_ended_main_thread(int tid)
{
    for (const struct thread *thread = threads_first(); thread && tid == sys(getpid); thread = thread->next)
        if (thread->tid == tid && load_acquire(&thread->life) == THREAD_ENDING)
            return true;
    return false;
}

static void await_parking(struct parked_thread *entry, uint64_t asked_at)
{
    for (; entry->parking == PARKING_ASKED; sys_sleep(NAP)) {
        uint64_t waited = sys_clock(CLOCK_MONOTONIC) - asked_at;
        struct blocked_call call;
        bool sleeps = read_call(entry->tid, &call);
        bool is_gone = sleeps ? !call.pc : sys(tgkill, sys(getpid), entry->tid, 0) == -ESRCH;
        is_gone |= waited > SLEEPER_PATIENCE && is_ended_main_thread(entry->tid);
        if ((is_gone || waited > (sleeps ? SLEEPER_PATIENCE : RUNNER_PATIENCE)) &&
            atomic_compare_exchange_strong(&entry->parking, &(int){PARKING_ASKED},
                                           is_gone ? PARKING_GONE : PARKING_SILENT))
            entry->call = call;
    }
}

/* A thread that is not parked yet may start another, so the list is read until it holds no new one. */
enum region_scan_failure leak_threads_park(struct parked_threads *threads, const struct thread *scanner, bool at_exit)
{
    enum {
        MOST_PASSES = 100
    };
    *threads = (struct parked_threads){0};
    threads->items = private_alloc_sparse(MOST_THREADS * sizeof *threads->items, REGION_PAGE_SIZE);
    if (!threads->items)
        return REGION_SCAN_NO_MEMORY;
    threads->capacity = MOST_THREADS;
    is_exiting = at_exit;
    round_number = (round_number + 1) | 1;
    for (int pass = 0; pass < MOST_PASSES; pass++) {
        size_t known = threads->count;
        ask_new_threads(threads, scanner);
        if (threads->count == threads->capacity)
            return REGION_SCAN_NO_MEMORY;
        if (threads->count == known)
            break;
        uint64_t asked_at = sys_clock(CLOCK_MONOTONIC);
        for (size_t i = known; i < threads->count; i++)
            await_parking(&threads->items[i], asked_at);
    }
    return REGION_SCAN_SUCCEEDED;
}

void leak_threads_release(struct parked_threads *threads)
{
    if (!threads->items)
        return;
    round_number++;
    sys(futex, &round_number, FUTEX_WAKE_PRIVATE, INT_MAX);
    for (unsigned rounds = 0; arriving && wait_a_little(&rounds);)
        continue;
    if (!arriving)
        private_free(threads->items);
}
