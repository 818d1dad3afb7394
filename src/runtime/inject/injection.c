#include "runtime/inject/injection.h"

#include <string.h>

#include "region/lease_end.h"
#include "runtime/api/public.h"
#include "runtime/control.h"
#include "runtime/cpu/earlier_threads.h"
#include "runtime/cpu/signals.h"
#include "runtime/image.h"
#include "runtime/inject/injected_plans.h"
#include "runtime/inject/rebind.h"
#include "runtime/linkage.h"
#include "runtime/next.h"
#include "runtime/os/dynsym.h"
#include "runtime/patch/patcher.h"
#include "runtime/signals/hooks_signal.h"
#include "runtime/threads.h"

static pthread_mutex_t *loader_lock;
static _Atomic bool is_bound;
static uint32_t limits;

/* The first call comes before or while the image starts, when the loader's list is safe to read. */
static bool was_opened_under(const char *prefix)
{
    static const char *path;
    if (!path)
        path = dynsym_own_module() ? dynsym_own_module()->l_name : "";
    return strncmp(path, prefix, strlen(prefix)) == 0;
}

bool linkage_is_injected(void)
{
    return was_opened_under(REGION_INJECTED_PREFIX);
}

bool linkage_is_late(void)
{
    return linkage_is_injected() || was_opened_under(SONDE_BINDING_PREFIX);
}

enum region_binding linkage_binding(void)
{
    return !linkage_is_injected() ? REGION_BINDING_PERMANENT
           : is_bound             ? REGION_BINDING_BOUND
                                  : REGION_BINDING_WITHDRAWN;
}

bool linkage_is_limited(enum region_injection_limit limit)
{
    return limits & limit;
}

static void set_bound(bool value)
{
    is_bound = value;
    region_header()->lease.binding = linkage_binding();
}

/* The lock is recursive, so a thread that is inside the loader gets it too. */
static bool lock_loader(bool may_hold_it)
{
    if (pthread_mutex_trylock(loader_lock) != 0)
        return false;
    if (may_hold_it || loader_lock->__data.__count == 1)
        return true;
    pthread_mutex_unlock(loader_lock);
    return false;
}

static bool should_withdraw(void)
{
    const struct region_header *header = region_header();
    return is_bound && !header->lease.holder && (header->gate & REGION_GATE_MODE) == REGION_GATE_DORMANT;
}

/* The loader's list stays half changed for good in a child that was forked in the middle of a dlopen() or dlclose().
 * There the hooks stay bound, and dormant. */
static bool withdraw(struct thread *self)
{
    if (!control_pause(self))
        return false;
    set_bound(false);
    earlier_threads_forget();
    for (struct thread *thread = threads_first(); thread; thread = thread->next)
        if (thread_is_alive(thread))
            sampler_suspend(thread);
    control_resume();
    patcher_switch(false);
    if (_r_debug.r_state == RT_CONSISTENT)
        rebind_to_originals();
    return true;
}

bool linkage_settle(struct thread *self, bool is_in_hook)
{
    if (!should_withdraw())
        return true;
    if (!is_in_hook || !lock_loader(false))
        return false;
    bool is_done = withdraw(self);
    pthread_mutex_unlock(loader_lock);
    return is_done;
}

static void send_calls_to_hooks(struct thread *self)
{
    region_header()->gate += REGION_GATE_STEP;
    bool is_patched = !linkage_is_injected() || patcher_switch(true);
    if (!rebind_to_hooks() || !is_patched) {
        binding.misses_library = binding.misses_frees = true;
        count_loss(REGION_UNSEEN_LIBRARIES);
    }
    hook_earlier_handlers();
    earlier_threads_invite(self);
}

void injection_bind_if_asked(void)
{
    int saved_errno = errno;
    struct thread *self;
    if (was_opened_under(SONDE_BINDING_PREFIX) && control_enter(&self) == 0) {
        send_calls_to_hooks(self);
        control_leave(self);
    }
    errno = saved_errno;
}

static enum region_injection_result bind_hooks(struct thread *self, const struct region_injection *request)
{
    uint64_t holder = request->holder;
    if (request->limits & REGION_LIMIT_NO_PATCH && patcher_has_patches())
        return REGION_INJECTION_NEEDS_PATCHES;
    /* A region's tables are laid out for the allocators that were known when it began. */
    static bool needs_new_region;
    needs_new_region |= injected_plans_patch_allocators(is_bound ? 0 : request->plans_size);
    if (needs_new_region && !control_reset(self))
        return REGION_INJECTION_BUSY;
    needs_new_region = false;

    struct region_header *header = region_header();
    uint64_t earlier = 0;
    if (!atomic_compare_exchange_strong(&header->lease.holder, &earlier, holder) && earlier != holder)
        return REGION_INJECTION_LEASED;
    header->lease.profiles_itself = region_settings_any(&header->wanted);
    injected_plans_patch_functions(request->plans_size);
    if (is_bound) {
        patcher_switch(true);
        return REGION_INJECTION_DONE;
    }
    signals_init();
    set_bound(true);
    send_calls_to_hooks(self);
    return REGION_INJECTION_DONE;
}

static enum region_injection_result serve(const struct region_injection *request)
{
    bool releases = request->action == REGION_INJECTION_RELEASE;
    if (releases)
        region_lease_end(region_header(), request->holder);
    struct thread *self;
    if (control_enter(&self) != 0)
        return REGION_INJECTION_BUSY;
    enum region_injection_result result = REGION_INJECTION_DONE;
    if (!releases)
        result = bind_hooks(self, request);
    else if (should_withdraw() && !withdraw(self))
        result = REGION_INJECTION_BUSY;
    injected_plans_release();
    control_leave(self);
    return result;
}

static long enter(const struct region_injection *request)
{
    if (request->version != REGION_VERSION || !linkage_is_injected())
        return REGION_INJECTION_OTHER_VERSION;
    /* To control_enter(), a thread that was stopped inside a hook would look like one that has jumped out of it. */
    if (current_thread && load_relaxed(&current_thread->state) != THREAD_IDLE)
        return REGION_INJECTION_BUSY;
    if (!image_ensure() || region_header()->chunks[0].shmid < 0)
        return REGION_INJECTION_NO_REGION;
    if (request->action == REGION_INJECTION_RESERVE)
        return (long)injected_plans_reserve(request->plans_size) ?: REGION_INJECTION_NO_REGION;
    limits |= request->limits & ~(uint32_t)REGION_LIMIT_NO_PATCH;
    loader_lock = (pthread_mutex_t *)request->loader_lock;
    if (!lock_loader(true))
        return REGION_INJECTION_BUSY;
    enum region_injection_result result = serve(request);
    pthread_mutex_unlock(loader_lock);
    return result;
}

long injection_entry(const struct region_injection *request)
{
    long result = request->action == REGION_INJECTION_GO_BACK ? REGION_INJECTION_DONE : enter(request);
    /* A sample that was delivered on the way back to a sleeping system call would make that call fail. */
    if (image_is_live()) {
        earlier_threads_postpone();
        /* This fails while another thread is replacing the region or deleting the timers. */
        struct thread *self = thread_borrow();
        if (self) {
            sampler_postpone(self);
            thread_leave(self);
        }
        signals_discard_pending();
    }
    return result;
}
