/* Hooks on threads' creation and names, so that each is sampled from its first instruction. */
#include <string.h>

#include "runtime/cpu/signals.h"
#include "runtime/heap/peak.h"
#include "runtime/image.h"
#include "runtime/next.h"
#include "runtime/os/stack_bounds.h"
#include "runtime/threads.h"

static struct thread *prepare(void *routine, void *argument, const pthread_attr_t *attributes)
{
    struct thread *self = thread_enter();
    if (!self)
        return NULL;
    peak_publish(self);
    struct thread *thread = threads_take();
    thread_leave(self);
    if (thread) {
        thread->start.routine = routine;
        thread->start.argument = argument;
        thread->start.stack = stack_bounds_planned(attributes);
    }
    return thread;
}

static void abandon(struct thread *thread)
{
    struct thread *self = thread_borrow();
    if (!self)
        return;
    threads_give_back(thread);
    thread_leave(self);
}

/* Returns the routine's argument. A signal handler that allocated may have had the thread adopted already. */
static void *begin(struct thread *thread)
{
    void *argument = thread->start.argument;
    if (current_thread)
        abandon(thread);
    else
        threads_attach(thread);
    struct thread *self = thread_enter();
    if (self)
        thread_leave(self);
    return argument;
}

static void *start_posix_thread(void *thread)
{
    void *(*routine)(void *) = (void *(*)(void *))((struct thread *)thread)->start.routine;
    return routine(begin(thread));
}

static int start_c11_thread(void *thread)
{
    thrd_start_t routine = (thrd_start_t)((struct thread *)thread)->start.routine;
    return routine(begin(thread));
}

EXPORT int pthread_create(pthread_t *handle, const pthread_attr_t *attributes, void *(*routine)(void *), void *argument)
{
    struct thread *thread = prepare((void *)routine, argument, attributes);
    if (!thread)
        return next.pthread_create(handle, attributes, routine, argument);
    int error = next.pthread_create(handle, attributes, start_posix_thread, thread);
    if (error)
        abandon(thread);
    return error;
}

EXPORT int thrd_create(thrd_t *handle, thrd_start_t routine, void *argument)
{
    struct thread *thread = prepare((void *)routine, argument, NULL);
    if (!thread)
        return next.thrd_create(handle, routine, argument);
    int result = next.thrd_create(handle, start_c11_thread, thread);
    if (result != thrd_success)
        abandon(thread);
    return result;
}

static void restore_handler(void *live)
{
    if (live)
        signals_init();
}

/* The first cancellation installs glibc's handler, which ignores samples. A thread may not return from its own. */
EXPORT int pthread_cancel(pthread_t handle)
{
    int error;
    pthread_cleanup_push(restore_handler, image_ensure() ? &error : NULL);
    error = next.pthread_cancel(handle);
    pthread_cleanup_pop(true);
    return error;
}

static struct thread *find_thread(struct thread *self, pthread_t handle)
{
    if (pthread_equal(handle, self->handle))
        return self;
    struct thread *thread = threads_first();
    while (thread && !(load_acquire(&thread->life) == THREAD_RUNNING && pthread_equal(thread->handle, handle)))
        thread = thread->next;
    return thread;
}

/* A thread that has not started yet reads its own name when it does. */
EXPORT int pthread_setname_np(pthread_t handle, const char *name)
{
    image_ensure();
    int error = next.pthread_setname_np(handle, name);
    struct thread *self = error ? NULL : thread_borrow();
    if (!self)
        return error;
    struct thread *thread = find_thread(self, handle);
    if (thread)
        strncpy(thread->entry->name, name, sizeof thread->entry->name - 1);
    thread_leave(self);
    return 0;
}
