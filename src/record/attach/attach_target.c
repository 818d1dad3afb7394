#include "record/attach/attach_target.h"

#include "base/clock.h"
#include "base/files.h"
#include "base/text.h"
#include "record/attach/attach_lease.h"
#include "record/attach/ipc_namespace.h"
#include "record/inject/inject.h"
#include "record/perf/perf_ring.h"
#include "record/unseen_allocator.h"
#include "region/lease_end.h"
#include "unwind/maps.h"

#define RELEASE_PATIENCE (NS_PER_SECOND / 2)

enum {
    MAX_MAPS_SIZE = 64 << 20,
    /* A runtime that is starting or resetting has no region for a moment. */
    REGION_PAUSE_US = 5000,
    REGION_PAUSES = 30,
};

/* ---- Finding the runtime ---- */

static bool has_loaded_runtime(pid_t pid)
{
    CLEANUP(free) char *path = xformat("/proc/%d/maps", (int)pid);
    CLEANUP(buffer_deinit) struct buffer maps = {0};
    error_free(file_read(path, MAX_MAPS_SIZE, &maps));
    struct maps_entry entry;
    for (char *rest = maps.data; maps_next(&rest, &entry);) {
        if (text_starts_with(path_basename(entry.path), "libsonde.so") || text_starts_with(entry.path, "/SYSV00000000"))
            return true;
    }
    return false;
}

struct error *attach_link(struct runtime_link *link, pid_t pid)
{
    TRY(runtime_link_init(link, pid));
    for (int i = 0; i < REGION_PAUSES && !runtime_link_exists(link) && !link->is_withdrawn && has_loaded_runtime(pid);
         i++) {
        usleep(REGION_PAUSE_US);
        TRY(runtime_link_init(link, pid));
    }
    struct region_header *header = link->first.base;
    if (!header || !lease_end_if_abandoned(header))
        return NULL;
    for (int i = 0; i < REGION_PAUSES && header->reset_wanted && header->state == REGION_RUNNING; i++)
        usleep(REGION_PAUSE_US);
    runtime_link_deinit(link);
    return attach_link(link, pid);
}

struct attach_blindness attach_explain_absence(const struct runtime_link *link)
{
    if (runtime_link_exists(link))
        return (struct attach_blindness){"has a runtime that still counts for a recorder that has gone",
                                         "if that recorder ended normally, try again once the process has run; if it "
                                         "was killed, restart the process",
                                         STATUS_FAILED};
    if (link->is_withdrawn)
        return (struct attach_blindness){"has only the dormant runtime that an earlier injection left",
                                         "`sonde attach --inject` wakes it again", STATUS_FAILED};
    if (!has_loaded_runtime(link->pid))
        return (struct attach_blindness){
            "does not have Sonde's runtime",
            "`sonde attach --inject` loads it without a restart; or start it with LD_PRELOAD=libsonde.so",
            STATUS_FAILED};
    if (ipc_namespace_differs(link->pid) && geteuid() != 0)
        return (struct attach_blindness){"has its runtime in an IPC namespace that only root may enter",
                                         "run as root; or for a rootless container, under `nsenter -t PID -U -i "
                                         "--preserve-credentials`",
                                         STATUS_NOT_PERMITTED};
    return (struct attach_blindness){"has a runtime whose counters are out of reach",
                                     "it must be allowed SysV shared memory (shmget), and not be left out by --only; "
                                     "if it has changed its user, run as root",
                                     STATUS_FAILED};
}

/* ---- Adding a process ---- */

void attach_target_set_blindness(struct attach_target *target, const char *cause, const char *remedy)
{
    free(target->blindness);
    free(target->remedy);
    target->blindness = cause ? xstrdup(cause) : NULL;
    target->remedy = remedy ? xstrdup(remedy) : NULL;
}

void attach_target_deinit(struct attach_target *target)
{
    free(target->name);
    attach_target_set_blindness(target, NULL, NULL);
}

static struct error *refuse_second_recorder(const struct attach_target *target, pid_t recorder)
{
    CLEANUP(free) char *who = recorder ? xformat("sonde (%d)", (int)recorder) : xstrdup("another sonde");
    return error_hint(
        error_new(STATUS_FAILED, "%s (%d) is being recorded already, by %s", target->name, (int)target->pid, who),
        "`sonde ctl %d dump -o now.sonde` gives what that has so far; --outside samples the CPU beside it.",
        (int)target->pid);
}

static struct error *add_from_inside(struct recorder *recorder, struct attach_target *target,
                                     const struct runtime_link *link)
{
    struct region_header *header = link->first.base;
    if (!lease_claim(header, control_socket_id(recorder))) {
        pid_t holder = 0;
        control_socket_is_open(header->lease.holder, &holder);
        return refuse_second_recorder(target, holder);
    }
    struct image *image;
    TRY(recorder_add_process(recorder, target->pid, link->shmid, &image));
    target->settings = header->wanted;
    return NULL;
}

/* A runtime that is bound but not leased may be about to withdraw, so it is injected too. That settles the matter. */
static bool needs_injection(const struct runtime_link *link)
{
    const struct region_header *header = link->first.base;
    return header ? header->lease.binding != REGION_BINDING_PERMANENT && !header->lease.holder
                  : !runtime_link_exists(link);
}

struct error *attach_target_check(pid_t pid, enum attach_way way)
{
    CLEANUP(runtime_link_deinit) struct runtime_link link;
    CLEANUP(error_free) struct error *error = runtime_link_init(&link, pid);
    if (error && (way != ATTACH_FROM_OUTSIDE || error->status != STATUS_FAILED))
        return TAKE(error);
    if (way != ATTACH_INJECTING || !needs_injection(&link))
        return NULL;
    runtime_link_deinit(&link);
    TRY(attach_link(&link, pid));
    if (!needs_injection(&link))
        return NULL;
    TRY(inject_check(pid));
    if (!ipc_namespace_may_be_entered(pid))
        return error_hint(
            error_new(STATUS_NOT_PERMITTED, "process %d is in an IPC namespace that sonde may not enter", (int)pid),
            "Run as root; or for a rootless container, under `nsenter -t %d -U -i --preserve-credentials`.", (int)pid);
    return NULL;
}

/* A program that has only just started may turn out to have had a runtime of its own. */
static struct error *inject(struct recorder *recorder, struct attach_target *target, int64_t patience,
                            struct runtime_link *link)
{
    CLEANUP(error_free)
    struct error *error =
        inject_bind(target->pid, recorder_settings(recorder), control_socket_id(recorder), patience, &target->pause);
    target->is_injected = !error;
    runtime_link_deinit(link);
    TRY(attach_link(link, target->pid));
    return needs_injection(link) ? TAKE(error) : NULL;
}

struct error *attach_target_add_inside(struct recorder *recorder, struct attach_target *target, enum attach_way way,
                                       int64_t patience)
{
    if (way == ATTACH_FROM_OUTSIDE) {
        attach_target_set_blindness(target, "was sampled with --outside",
                                    "they need its runtime, and an attach without --outside");
        return NULL;
    }
    CLEANUP(runtime_link_deinit) struct runtime_link link = {0};
    TRY(attach_link(&link, target->pid));
    pid_t other;
    if (link.control_socket != control_socket_id(recorder) && control_socket_is_open(link.control_socket, &other))
        return refuse_second_recorder(target, other);
    if (way == ATTACH_INJECTING && needs_injection(&link))
        TRY(inject(recorder, target, patience, &link));
    if (link.first.base) {
        attach_target_set_blindness(target, NULL, NULL);
        return add_from_inside(recorder, target, &link);
    }
    struct attach_blindness blindness = attach_explain_absence(&link);
    attach_target_set_blindness(target, blindness.cause, blindness.remedy);
    return NULL;
}

struct error *attach_target_add_outside(struct recorder *recorder, struct attach_target *target)
{
    struct image *image = recorder_image_of(recorder, target->pid);
    if (!image || image_header(image))
        TRY(recorder_add_process(recorder, target->pid, -1, &image));
    target->settings = (struct region_settings){.cpu_hz = recorder_settings(recorder)->runtime.cpu_hz};
    CLEANUP(free) char *remedy = unseen_heap_remedy(recorder, target->remedy);
    recorder_notice(recorder, image, &(struct store_notice){"no-runtime", "heap", remedy},
                    "allocations, leaks and calls were not recorded: %s %s", target->name, target->blindness);
    return target->settings.cpu_hz && !image_is_sampled_outside(image) ? perf_explain_refusal(target->pid) : NULL;
}

int64_t attach_target_release(pid_t pid, uint64_t control_socket)
{
    CLEANUP(runtime_link_deinit) struct runtime_link link;
    error_free(runtime_link_init(&link, pid));
    struct region_header *header = link.first.base;
    if (!header)
        return 0;
    int64_t pause = 0;
    region_lease_end(header, control_socket);
    if (header->lease.binding == REGION_BINDING_BOUND && !header->lease.holder && !region_settings_any(&header->wanted))
        error_free(inject_release(pid, control_socket, RELEASE_PATIENCE, &pause));
    return pause;
}
