/* The public dumps: the runtime scans if it must, and the `sonde` command does the rest. */
#include <limits.h>
#include <linux/futex.h>

#include "runtime/api/api.h"
#include "runtime/api/internal_command.h"
#include "runtime/api/public.h"
#include "runtime/control.h"
#include "runtime/heap/pools.h"
#include "runtime/heap/wrapped_allocator.h"
#include "runtime/image.h"
#include "runtime/leaks/leak_scan.h"
#include "runtime/os/sys.h"
#include "runtime/os/text.h"

enum {
    HOLD_TIMEOUT_SECONDS = 660 /* longer than the command allows itself */
};

static _Atomic int holder; /* a tid, or 0 */

void api_after_fork(void)
{
    holder = 0;
}

int api_hold(void)
{
    /* This also serves the mailbox, where a recorder that has left may have asked for a reset. */
    struct thread *self;
    int error = control_enter(&self);
    if (error)
        return error;
    control_leave(self);

    struct timespec timeout = {.tv_sec = HOLD_TIMEOUT_SECONDS};
    for (int other = 0; !atomic_compare_exchange_strong(&holder, &other, self->tid); other = 0)
        if (other == self->tid || sys(futex, &holder, FUTEX_WAIT_PRIVATE, other, &timeout) == -ETIMEDOUT)
            return -EBUSY;
    return 0;
}

void api_release(void)
{
    holder = 0;
    sys(futex, &holder, FUTEX_WAKE_PRIVATE, INT_MAX);
}

NOINLINE int64_t api_run_internal(const char *name, const char *path, const char *second, const char *third,
                                  struct region_answer *answer)
{
    const struct region_header *header = region_header();
    const uint64_t region[] = {(uint64_t)header->pid, (uint64_t)header->chunks[0].shmid + 1, header->control_socket,
                               header->image_id};
    char numbers[sizeof region / sizeof *region][sizeof "18446744073709551615"];
    for (size_t i = 0; i < sizeof region / sizeof *region; i++) {
        struct text text = text_in(numbers[i], sizeof numbers[i]);
        text_add_number(&text, region[i]);
    }
    const char *words[] = {name, numbers[0], numbers[1], numbers[2], numbers[3], path, second, third, NULL};
    return internal_command_run(words, path, answer);
}

/* So that a profile can be held against the threads' clocks. */
static void note_clocks(void)
{
    struct thread *self = thread_enter();
    if (!self)
        return;
    thread_note_name(self);
    sampler_note_clocks();
    thread_leave(self);
}

int sonde_dump(const char *path, const char *format, const char *metric)
{
    if (!path || !*path)
        return -EINVAL;
    int result = api_hold();
    if (result)
        return result;
    note_clocks();
    result =
        (int)api_run_internal("dump", path, format ? format : "", metric ? metric : "", &(struct region_answer){0});
    api_release();
    return result;
}

/* The go-between recognises such a path, and passes the descriptor itself to the command. */
int sonde_dump_fd(int fd, const char *format, const char *metric)
{
    char path[sizeof "/proc/self/fd/2147483647"];
    struct text text = text_in(path, sizeof path);
    text_add(&text, "/proc/self/fd/");
    text_add_number(&text, (unsigned)fd);
    return fd < 0 ? -EBADF : sonde_dump(path, format, metric);
}

bool api_sees_heap(void)
{
    return region_header()->allocator != REGION_ALLOCATOR_BUILT_IN || pools_exist() || wrapped_allocator_exists();
}

static int check_heap(bool only_lists)
{
    const struct region_header *header = region_header();
    if (only_lists)
        return header->most_heap_interval == REGION_HEAP_EXACT && api_sees_heap() ? 0 : -ENODATA;
    bool is_whole = header->origin == REGION_ORIGIN_EXEC && !header->heap_late &&
                    header->most_heap_interval == REGION_HEAP_EXACT &&
                    control_settings()->heap_interval == REGION_HEAP_EXACT;
    return is_whole && header->allocator != REGION_ALLOCATOR_BUILT_IN ? 0 : -ENOTSUP;
}

static int scan(bool only_lists)
{
    struct thread *self;
    int error = control_enter(&self);
    if (error)
        return error;
    int saved_errno = errno;
    if (!(error = check_heap(only_lists)))
        leak_scan(self, only_lists ? LEAK_LIST_ONLY : LEAK_SCAN_CALLED);
    errno = saved_errno;
    control_leave(self);
    return error;
}

int64_t sonde_dump_leaks(const char *path, unsigned flags)
{
    if ((path && !*path) || flags & ~(SONDE_DUMP_LIVE | SONDE_DUMP_JSON))
        return -EINVAL;
    int64_t result = api_hold();
    if (result)
        return result;
    if (!(result = scan(flags & SONDE_DUMP_LIVE)))
        result = api_run_internal("leaks", path ? path : "", flags & SONDE_DUMP_JSON ? "json" : "text", NULL,
                                  &(struct region_answer){0});
    api_release();
    return result;
}

void api_report_leaks(void)
{
    if (control_own_settings()->leaks && control_settings()->leaks && !region_header()->control_socket)
        api_run_internal("leaks", "", "lost", NULL, &(struct region_answer){0});
}
