/* The public switches, and their queries. */
#include <errno.h>

#include "runtime/api/api.h"
#include "runtime/api/public.h"
#include "runtime/control.h"
#include "runtime/image.h"

static void set_cpu(struct region_settings *settings, uint64_t hz)
{
    settings->cpu_hz = (uint32_t)hz;
}

static void set_heap(struct region_settings *settings, uint64_t interval)
{
    settings->heap_interval = interval;
}

static void set_leaks(struct region_settings *settings, uint64_t enabled)
{
    settings->leaks = enabled != 0;
    if (enabled)
        settings->heap_interval = REGION_HEAP_EXACT;
}

static int change(control_edit *edit, uint64_t value)
{
    struct thread *self;
    int error = control_enter(&self);
    if (error)
        return error;
    control_change(edit, value);
    control_leave(self);
    return 0;
}

/* Entering serves the mailbox, so that what was switched from outside shows. */
static struct region_settings settings_now(void)
{
    struct thread *self = thread_enter();
    struct region_settings settings = image_is_live() ? *control_settings() : (struct region_settings){0};
    if (self)
        thread_leave(self);
    return settings;
}

int sonde_cpu_start(unsigned hz)
{
    return hz > REGION_MAX_CPU_HZ ? -EINVAL : change(set_cpu, hz ? hz : REGION_DEFAULT_CPU_HZ);
}

int sonde_cpu_stop(void)
{
    return change(set_cpu, 0);
}

unsigned sonde_cpu_rate(void)
{
    return settings_now().cpu_hz;
}

int sonde_heap_start(size_t mean_bytes)
{
    if (mean_bytes > REGION_MAX_HEAP_INTERVAL)
        return -EINVAL;
    return change(set_heap, mean_bytes ? mean_bytes : REGION_DEFAULT_HEAP_INTERVAL);
}

int sonde_heap_stop(void)
{
    return change(set_heap, REGION_HEAP_OFF);
}

size_t sonde_heap_interval(void)
{
    return settings_now().heap_interval;
}

int sonde_leaks_at_exit(int enabled)
{
    return change(set_leaks, enabled != 0);
}

int sonde_leaks_at_exit_enabled(void)
{
    return settings_now().leaks != 0;
}

int sonde_reset(void)
{
    struct thread *self;
    int error = api_hold();
    if (error)
        return error;
    if (!(error = control_enter(&self))) {
        int saved_errno = errno;
        error = control_reset(self) ? 0 : -EBUSY;
        errno = saved_errno;
        control_leave(self);
    }
    api_release();
    return error;
}
