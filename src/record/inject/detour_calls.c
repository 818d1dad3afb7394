#include "record/inject/detour_calls.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "base/clock.h"
#include "base/installation.h"

#define LOCK_PATIENCE (3 * NS_PER_MS)

struct builder {
    struct detour_calls *list;
    uint64_t address;
    size_t count;
};

/* Where a part of the list will be in the other process. */
static uint64_t remote(const struct builder *builder, const void *part)
{
    return builder->address + (uint64_t)((const char *)part - (const char *)builder->list);
}

static uint64_t next_call(const struct builder *builder)
{
    return remote(builder, &builder->list->calls[builder->count]);
}

/* Unless the caller changes it, the call's result is dropped and the next call follows. */
static struct detour_call *add_call(struct builder *builder, uint64_t function, uint64_t a, uint64_t b, uint64_t c)
{
    struct detour_call *call = &builder->list->calls[builder->count++];
    uint64_t unused = remote(builder, &builder->list->unused_result);
    *call = (struct detour_call){.function = function,
                                 .arguments = {a, b, c},
                                 .result_mask = UINT64_MAX,
                                 .result_to = {unused, unused},
                                 .next_if_zero = next_call(builder),
                                 .next = next_call(builder)};
    return call;
}

#define IN_REPORT(member) (target->spare_data + offsetof(struct detour_report, member))

/* The memfd moves to a high number at once, since a program may count on getting the lowest free one. */
static void add_new_memfd(struct builder *builder, const struct target *target, int lowest)
{
    uint64_t syscall = target->functions.syscall;
    snprintf(builder->list->text, sizeof builder->list->text, "/" RUNTIME_SONAME);
    struct detour_call *create =
        add_call(builder, syscall, SYS_memfd_create, remote(builder, builder->list->text), MFD_CLOEXEC);
    struct detour_call *move = add_call(builder, syscall, SYS_fcntl, 0, F_DUPFD_CLOEXEC);
    move->arguments[3] = (uint64_t)lowest;
    move->result_to[0] = IN_REPORT(result);
    struct detour_call *drop = add_call(builder, syscall, SYS_close, 0, 0);
    create->result_to[0] = remote(builder, &move->arguments[1]);
    create->result_to[1] = remote(builder, &drop->arguments[1]);
}

static struct detour_call *add_entry(struct builder *builder, const struct target *target, uint64_t entry)
{
    struct detour_call *call = add_call(builder, entry, remote(builder, &builder->list->request), 0, 0);
    call->result_to[0] = IN_REPORT(result);
    return call;
}

/* The handle that dlopen() returns is the library's link_map, which begins with its bias. */
static void add_opening(struct builder *builder, const struct target *target, const struct detour_task *task)
{
    const struct target_functions *functions = &target->functions;
    snprintf(builder->list->text, sizeof builder->list->text, REGION_INJECTED_PREFIX "%s", task->library + 1);
    struct detour_call *load =
        add_call(builder, functions->dlopen, remote(builder, builder->list->text), functions->dlopen_flags, 0);
    struct detour_call *enter = add_entry(builder, target, task->entry);
    load->result_to[0] = remote(builder, &enter->bias_at);
    load->result_to[1] = IN_REPORT(handle);
    load->next_if_zero = next_call(builder);
    if (functions->dlerror)
        add_call(builder, functions->dlerror, 0, 0, 0)->result_to[0] = IN_REPORT(message);
    enter->next_if_zero = enter->next = next_call(builder);
    if (task->memfd_to_close)
        add_call(builder, functions->syscall, SYS_close, (uint64_t)task->memfd_to_close, 0);
}

/* dlopen() would wait for the loader's lock without a limit, perhaps for a thread that needs a lock of this thread's.
 * So the lock, which is recursive, is taken first, with a limit. */
static void add_under_lock(struct builder *builder, const struct target *target, const struct detour_task *task)
{
    const struct target_functions *functions = &target->functions;
    struct detour_call *lock = NULL;
    if (functions->mutex_timedlock) {
        builder->list->lock_deadline = clock_timespec(clock_realtime_ns() + LOCK_PATIENCE);
        lock = add_call(builder, functions->mutex_timedlock, target->loader_lock,
                        remote(builder, &builder->list->lock_deadline), 0);
        lock->result_mask = UINT32_MAX;
        lock->result_to[0] = IN_REPORT(lock_error);
    }
    if (task->library)
        add_opening(builder, target, task);
    else
        add_entry(builder, target, task->entry);
    if (!lock)
        return;
    struct detour_call *unlock = add_call(builder, functions->mutex_unlock, target->loader_lock, 0, 0);
    lock->next = next_call(builder);
    /* The runtime's timer may have fired during a vain wait for the lock. */
    if (!task->library)
        add_call(builder, task->entry, remote(builder, &builder->list->go_back), 0, 0);
    unlock->next_if_zero = unlock->next = next_call(builder);
}

void detour_calls_init(struct detour_calls *list, uint64_t address, const struct target *target,
                       const struct detour_task *task)
{
    *list =
        (struct detour_calls){.request = task->request, .go_back = {task->request.version, REGION_INJECTION_GO_BACK}};
    struct builder builder = {list, address};
    if (task->new_memfd)
        add_new_memfd(&builder, target, task->new_memfd);
    else
        add_under_lock(&builder, target, task);
    struct detour_call *last =
        add_call(&builder, target->functions.clock_gettime, CLOCK_REALTIME, IN_REPORT(finished), 0);
    last->next_if_zero = last->next = 0;
}
