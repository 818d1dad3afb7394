#include "record/attach/attach.h"

#include <signal.h>
#include <sys/signalfd.h>

#include "base/files.h"
#include "base/text.h"
#include "record/attach/attach_lease.h"
#include "record/attach/ipc_namespace.h"
#include "record/attach/process_lookup.h"
#include "record/attach/subject.h"
#include "record/perf/perf_ring.h"
#include "unwind/maps.h"

enum {
    MAX_MAPS_SIZE = 64 << 20,
    /* A runtime that is starting or resetting has no region for a moment. */
    REGION_PAUSE_US = 5000,
    REGION_PAUSES = 30,
};

struct attachment {
    struct recorder *recorder;
    VEC(struct attach_target) targets;
    struct found_subject first;
    char *first_name;

    int signals;
    sigset_t earlier_mask;
    bool is_interrupted;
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
    for (int i = 0; i < REGION_PAUSES && !runtime_link_exists(link) && has_loaded_runtime(pid); i++) {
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
    if (!has_loaded_runtime(link->pid))
        return (struct attach_blindness){
            "does not have Sonde's runtime",
            "start it with LD_PRELOAD=libsonde.so, or link it with -lsonde; that lies dormant until it is asked",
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

/* ---- Adding processes ---- */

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

static struct error *add_from_outside(struct recorder *recorder, struct attach_target *target,
                                      struct attach_blindness blindness)
{
    struct image *image;
    TRY(recorder_add_process(recorder, target->pid, -1, &image));
    target->blindness = blindness.cause;
    target->remedy = blindness.remedy;
    target->settings.cpu_hz = recorder_settings(recorder)->runtime.cpu_hz;
    if (target->settings.cpu_hz && !image_is_sampled_outside(image))
        return perf_explain_refusal(target->pid);
    recorder_notice(recorder, image, &(struct store_notice){"no-runtime", "heap", blindness.remedy},
                    "allocations, leaks and calls were not recorded: %s %s", target->name, blindness.cause);
    return NULL;
}

static struct error *add_target(struct recorder *recorder, struct attach_target *target, bool from_outside)
{
    CLEANUP(runtime_link_deinit) struct runtime_link link = {0};
    if (from_outside)
        return add_from_outside(recorder, target,
                                (struct attach_blindness){"was sampled with --outside",
                                                          "they need its runtime, and an attach without --outside"});
    TRY(attach_link(&link, target->pid));
    pid_t other;
    if (control_socket_is_open(link.control_socket, &other))
        return refuse_second_recorder(target, other);
    if (link.first.base)
        return add_from_inside(recorder, target, &link);
    return add_from_outside(recorder, target, attach_explain_absence(&link));
}

/* ---- The attachment ---- */

static void take_signals(void *context)
{
    struct attachment *attachment = context;
    for (struct signalfd_siginfo signal; read(attachment->signals, &signal, sizeof signal) == sizeof signal;)
        attachment->is_interrupted |= signal.ssi_signo != SIGPIPE;
}

/* A blocked signal arrives even if it is ignored, as a shell makes INT for `sonde attach &`; but nohup is heeded. */
static struct error *block_signals(struct attachment *attachment)
{
    sigset_t caught;
    sigemptyset(&caught);
    sigaddset(&caught, SIGINT);
    sigaddset(&caught, SIGTERM);
    sigaddset(&caught, SIGQUIT);
    sigaddset(&caught, SIGPIPE); /* a closed stderr must not kill sonde while a process is switched on */
    struct sigaction hangup;
    if (sigaction(SIGHUP, NULL, &hangup) == 0 && hangup.sa_handler != SIG_IGN)
        sigaddset(&caught, SIGHUP);
    attachment->signals = signalfd(-1, &caught, SFD_CLOEXEC | SFD_NONBLOCK);
    if (attachment->signals < 0)
        return error_errno(STATUS_FAILED, "cannot wait for signals");
    pthread_sigmask(SIG_BLOCK, &caught, &attachment->earlier_mask);
    return NULL;
}

/* Before any file is made or any process touched. */
static struct error *check_access(const struct attach_request *request)
{
    for (size_t i = 0; i < request->count; i++) {
        CLEANUP(runtime_link_deinit) struct runtime_link link;
        CLEANUP(error_free) struct error *error = runtime_link_init(&link, request->pids[i]);
        if (error && (!request->from_outside || error->status != STATUS_FAILED))
            return TAKE(error);
    }
    return NULL;
}

static struct error *set_up(struct attachment *attachment, const struct record_settings *settings,
                            const struct attach_request *request)
{
    TRY(check_access(request));
    if (request->catches_signals)
        TRY(block_signals(attachment));
    found_subject_init(&attachment->first, request->pids[0]);
    attachment->first.subject.name = attachment->first_name = process_name(request->pids[0]);
    TRY(recorder_create(settings, &attachment->first.subject, &attachment->recorder));
    if (request->catches_signals &&
        !recorder_watch_fd(attachment->recorder, attachment->signals, take_signals, attachment))
        return error_errno(STATUS_FAILED, "cannot wait for signals");
    for (size_t i = 0; i < request->count; i++) {
        pid_t pid = request->pids[i];
        VEC_PUSH(&attachment->targets, (struct attach_target){.pid = pid, .name = process_name(pid)});
        TRY(add_target(attachment->recorder, &VEC_LAST(&attachment->targets), request->from_outside));
    }
    recorder_begin(attachment->recorder);
    return NULL;
}

struct error *attachment_create(const struct record_settings *settings, const struct attach_request *request,
                                struct attachment **out)
{
    struct attachment *attachment = xmalloc(sizeof *attachment);
    *attachment = (struct attachment){.signals = -1};
    struct error *error = set_up(attachment, settings, request);
    if (error)
        attachment_destroy(attachment);
    else
        *out = attachment;
    return error;
}

void attachment_destroy(struct attachment *attachment)
{
    if (!attachment)
        return;
    recorder_destroy(attachment->recorder);
    if (attachment->signals >= 0) {
        take_signals(attachment);
        close(attachment->signals);
        pthread_sigmask(SIG_SETMASK, &attachment->earlier_mask, NULL);
    }
    VEC_FOREACH (target, &attachment->targets)
        free(target->name);
    vec_deinit(&attachment->targets);
    found_subject_deinit(&attachment->first);
    free(attachment->first_name);
    free(attachment);
}

struct recorder *attachment_recorder(struct attachment *attachment)
{
    return attachment->recorder;
}

bool attachment_is_done(const struct attachment *attachment)
{
    return attachment->is_interrupted || !recorder_is_recording(attachment->recorder) ||
           recorder_live_images(attachment->recorder) == 0;
}

bool attachment_is_interrupted(const struct attachment *attachment)
{
    return attachment->is_interrupted;
}

const struct attach_target *attachment_target(const struct attachment *attachment, size_t index)
{
    return index < attachment->targets.count ? &attachment->targets.items[index] : NULL;
}
