#include "record/child_accounts.h"

#include "base/clock.h"
#include "record/state.h"

/* A process runs on after the last reading of its clock, and the kernel's share of user time is itself an estimate. */
#define CPU_AFTER_EXIT (2 * NS_PER_MS)
#define CPU_MARGIN (50 * NS_PER_MS)
#define CPU_MARGIN_DIVISOR 10

void child_accounts_add_process(const struct image *image, const struct image *parent)
{
    struct child_accounts *accounts = &image->recorder->child_accounts;
    if (!image->is_namespaced)
        return;
    /* A parent that is outside the process's own namespace has no pid in it. */
    if (image_header(image)->parent_pid)
        ++*map_slot(&accounts->inner_pids, (uint32_t)image_header(image)->pid, NULL);
    else if (!parent || parent->is_namespaced)
        accounts->nested_processes++;
}

bool child_accounts_claim(struct child_accounts *accounts, pid_t inner_pid)
{
    uint64_t count;
    if (map_get(&accounts->inner_pids, (uint32_t)inner_pid, &count)) {
        if (count > 1)
            map_put(&accounts->inner_pids, (uint32_t)inner_pid, count - 1);
        else
            map_remove(&accounts->inner_pids, (uint32_t)inner_pid);
        return true;
    }
    if (!accounts->nested_processes)
        return false;
    accounts->nested_processes--;
    return true;
}

/* A process's clock runs on through exec, so only its last image is counted. If it was killed, its parent may have
 * reaped it before the clock could be read again. */
void child_accounts_end_image(const struct image *image)
{
    struct child_accounts *accounts = &image->recorder->child_accounts;
    accounts->recorded_cpu += image_header(image) ? image_header(image)->command_cpu : 0;
    if (image->ending == ENDING_EXEC || image->ending == ENDING_RESET)
        return;
    accounts->recorded_cpu += image->cpu_at_start + image->totals.cpu_time;
    accounts->unread_cpu += CPU_AFTER_EXIT;
    if (image_state(image) != REGION_EXITED)
        accounts->unread_cpu +=
            (recorder_now() - MAX(image->cpu_read_at, image->started)) * (uint64_t)sysconf(_SC_NPROCESSORS_ONLN);
}

void recorder_add_reaped_time(struct recorder *recorder, uint64_t user_time)
{
    recorder->child_accounts.kernel_user_time += user_time;
}

/* The kernel's time in the kernel is left out, since much of it is spent in taking a process down after its exit. */
void child_accounts_compare_cpu(struct recorder *recorder)
{
    const struct child_accounts *accounts = &recorder->child_accounts;
    uint64_t recorded = accounts->recorded_cpu;
    if (accounts->kernel_user_time > recorded + recorded / CPU_MARGIN_DIVISOR + accounts->unread_cpu + CPU_MARGIN)
        losses_report_unrecorded_cpu(recorder, accounts->kernel_user_time, recorded);
}
