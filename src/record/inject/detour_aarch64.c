/* AArch64 has no detour, so an injection is refused there before anything is changed. */
#include "record/inject/detour.h"

struct error *detour_check(const struct target *target, uint32_t *limits)
{
    *limits = 0;
    return error_hint(error_new(STATUS_FAILED, "cannot inject into %s: --inject works on x86-64 only", target->label),
                      "Start it with LD_PRELOAD=libsonde.so, which lies dormant until sonde attach asks.");
}

struct error *detour_run(const struct target *target, const struct detour_task *task, int64_t deadline,
                         struct detour_report *report, int64_t *longest_pause)
{
    (void)task, (void)deadline, (void)report, (void)longest_pause;
    return detour_check(target, &(uint32_t){0});
}
