#include "runtime/threads.h"

#include <limits.h>
#include <sys/mman.h>

#include "runtime/control.h"
#include "runtime/cpu/earlier_threads.h"
#include "runtime/heap/peak.h"
#include "runtime/heap/totals.h"
#include "runtime/os/lock.h"
#include "runtime/os/private.h"
#include "runtime/os/stack_bounds.h"
#include "runtime/os/sys.h"
#include "runtime/signals/alternate_stack.h"
#include "runtime/trace/trace.h"

enum {
    GUARD_SIZE = LARGEST_PAGE_SIZE,
    TYPICAL_RESIDENT_SIZE = 8 * REGION_PAGE_SIZE,
    FIRST_SWEEP = 64,
    KEYS_WITHOUT_ALLOCATION = 32, /* glibc keeps the values of these in the thread's descriptor */
};

static struct lock threads_lock;
static struct thread *_Atomic all;
static struct thread *unused, *ending;
static size_t thread_count, next_sweep = FIRST_SWEEP;
static pthread_key_t end_key;
static bool has_end_key;

/* Set while a thread is being adopted, when it has no state to mark as busy. */
static __thread __attribute__((tls_model("initial-exec"))) bool adopting;

struct thread *threads_first(void)
{
    return load_acquire(&all);
}

static void enqueue(struct thread **queue, struct thread *thread, enum thread_life life)
{
    store_release(&thread->life, life);
    thread->next_in_queue = *queue;
    *queue = thread;
}

/* Key destructors run in rounds while any sets a value again. The value counts them, so that this acts in the last. */
static void on_thread_end(void *round)
{
    if ((uintptr_t)round < PTHREAD_DESTRUCTOR_ITERATIONS) {
        pthread_setspecific(end_key, (char *)round + 1);
        return;
    }
    struct thread *self = thread_borrow();
    if (!self)
        return;
    trace_thread_ends(self);
    sampler_stop(self);
    peak_thread_leaves(self);
    thread_note_name(self);
    self->entry->ended = sys_clock(CLOCK_MONOTONIC);
    if (lock_acquire(&threads_lock)) {
        enqueue(&ending, self, THREAD_ENDING);
        lock_release(&threads_lock);
    }
    thread_leave(self);
}

void threads_init(void)
{
    has_end_key = pthread_key_create(&end_key, on_thread_end) == 0;
}

static bool reclaim_if_gone(struct thread *thread, long pid)
{
    if (sys(tgkill, pid, thread->tid, 0) != -ESRCH)
        return false;
    sampler_stop(thread);
    totals_absorb_thread(thread);
    thread_retire(thread);
    enqueue(&unused, thread, THREAD_UNUSED);
    return true;
}

/* A thread can end without running its destructor, as by a raw exit. So now and then every thread is looked at. */
static void reclaim(void)
{
    long pid = sys(getpid);
    for (struct thread **link = &ending; *link;) {
        struct thread *thread = *link, *after = thread->next_in_queue;
        if (reclaim_if_gone(thread, pid))
            *link = after;
        else
            link = &thread->next_in_queue;
    }
    if (unused || thread_count < next_sweep)
        return;
    for (struct thread *thread = all; thread; thread = thread->next)
        if (load_acquire(&thread->life) == THREAD_RUNNING)
            reclaim_if_gone(thread, pid);
    if (!unused)
        next_sweep *= 2;
}

/* The memory is a guard page, the signal stack, and the struct. */
static struct thread *create(void)
{
    char *memory =
        private_alloc_sparse(2 * GUARD_SIZE + SIGNAL_STACK_SIZE + sizeof(struct thread), TYPICAL_RESIDENT_SIZE);
    if (!memory)
        return NULL;
    char *guard = (char *)round_up((uintptr_t)memory, GUARD_SIZE);
    sys(mprotect, guard, GUARD_SIZE, PROT_NONE);
    struct thread *thread = (struct thread *)(guard + GUARD_SIZE + SIGNAL_STACK_SIZE);
    thread->next = all;
    store_release(&all, thread);
    thread_count++;
    return thread;
}

static struct thread *take(bool may_reclaim)
{
    if (!lock_acquire(&threads_lock))
        return NULL;
    if (may_reclaim)
        reclaim();
    struct thread *thread = unused ? unused : create();
    if (thread) {
        unused = thread == unused ? thread->next_in_queue : NULL;
        thread_reset(thread);
        thread->sampler = (struct sampler){.hz = SAMPLER_STALE};
        thread->passing_entry = NULL;
        thread->start.argument = NULL;
        thread->start.stack = (struct address_range){0};
        store_relaxed(&thread->state, THREAD_IDLE);
        store_release(&thread->life, THREAD_STARTING);
    }
    lock_release(&threads_lock);
    return thread;
}

struct thread *threads_take(void)
{
    return take(true);
}

void threads_give_back(struct thread *thread)
{
    if (!lock_acquire(&threads_lock))
        return;
    enqueue(&unused, thread, THREAD_UNUSED);
    lock_release(&threads_lock);
}

static void attach(struct thread *self, uintptr_t sp, bool may_allocate)
{
    self->tid = (int)sys(gettid);
    self->handle = pthread_self();
    self->walker.stack = stack_bounds_current(self->start.stack, sp);
    self->hook_sp = 0;
    /* A high key makes glibc allocate; that block is not the program's. */
    thread_set_state(self, THREAD_FORWARDING);
    current_thread = self;
    atomic_store(&self->life, THREAD_RUNNING);
    alternate_stack_attach(self);
    int saved_errno = errno;
    if (has_end_key && (may_allocate || end_key < KEYS_WITHOUT_ALLOCATION))
        pthread_setspecific(end_key, (void *)1);
    errno = saved_errno;
    thread_leave(self);
}

void threads_attach(struct thread *self)
{
    bool was_adopting = adopting;
    adopting = true;
    atomic_signal_fence(memory_order_seq_cst);
    attach(self, (uintptr_t)__builtin_frame_address(0), true);
    adopting = was_adopting;
}

struct adoption {
    struct thread *self;
    ucontext_t *context;
};

/* When the handler returns, the kernel installs the alternate stack that its context names. */
static void attach_in_handler(void *argument)
{
    const struct adoption *adoption = argument;
    bool has_no_stack = adoption->context->uc_stack.ss_size == 0;
    attach(adoption->self, arch_context_sp(adoption->context), false);
    if (has_no_stack)
        adoption->context->uc_stack = alternate_stack_own(adoption->self);
}

struct thread *threads_adopt_in_handler(ucontext_t *context)
{
    struct thread *self = adopting ? NULL : take(false);
    if (self)
        arch_call_on_stack(&(struct adoption){self, context}, attach_in_handler, self);
    return self;
}

/* Reclaiming writes to the region, which takes a thread that is THREAD_BUSY; so it is done afterwards, for the next. */
struct thread *threads_adopt(void)
{
    if (adopting)
        return NULL;
    adopting = true;
    struct thread *self = take(false);
    if (self) {
        threads_attach(self);
        if (thread_borrow()) {
            if (lock_acquire(&threads_lock)) {
                reclaim();
                lock_release(&threads_lock);
            }
            thread_leave(self);
        }
    }
    adopting = false;
    return self;
}

void threads_after_fork(void)
{
    lock_release(&threads_lock);
    earlier_threads_after_fork();
    unused = ending = NULL;
    for (struct thread *thread = all; thread; thread = thread->next) {
        if (thread != current_thread) {
            enqueue(&unused, thread, THREAD_UNUSED);
            continue;
        }
        thread->tid = (int)sys(gettid);
        thread->sampler = (struct sampler){.hz = SAMPLER_STALE};
        store_release(&thread->life, THREAD_RUNNING);
    }
}
