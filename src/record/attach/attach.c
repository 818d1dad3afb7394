#include "record/attach/attach.h"

#include <signal.h>
#include <sys/signalfd.h>

#include "base/clock.h"
#include "record/attach/attach_target.h"
#include "record/attach/family.h"
#include "record/attach/process_lookup.h"
#include "record/attach/subject.h"

#define INJECTION_PATIENCE (5 * NS_PER_SECOND)

struct attachment {
    struct recorder *recorder;
    VEC(struct attach_target) targets;
    struct family *family; /* NULL unless children are taken or runtimes injected */
    struct found_subject first;
    char *first_name;

    int signals;
    bool is_interrupted;
};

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
    pthread_sigmask(SIG_BLOCK, &caught, NULL);
    return NULL;
}

static struct error *add_named(struct attachment *attachment, pid_t pid, enum attach_way way)
{
    VEC_PUSH(&attachment->targets, (struct attach_target){.pid = pid, .name = process_name(pid)});
    struct attach_target *target = &VEC_LAST(&attachment->targets);
    if (attachment->family)
        family_add(attachment->family, pid);
    TRY(attach_target_add_inside(attachment->recorder, target, way, INJECTION_PATIENCE));
    return target->blindness ? attach_target_add_outside(attachment->recorder, target) : NULL;
}

static struct error *set_up(struct attachment *attachment, const struct record_settings *settings,
                            const struct attach_request *request)
{
    enum attach_way way = request->from_outside ? ATTACH_FROM_OUTSIDE
                          : request->injects    ? ATTACH_INJECTING
                                                : ATTACH_AS_IT_IS;
    /* This comes before any file is made or any process touched. */
    for (size_t i = 0; i < request->count; i++)
        TRY(attach_target_check(request->pids[i], way));
    if (request->catches_signals)
        TRY(block_signals(attachment));
    found_subject_init(&attachment->first, request->pids[0]);
    attachment->first.subject.name = attachment->first_name = process_name(request->pids[0]);
    TRY(recorder_create(settings, &attachment->first.subject, &attachment->recorder));
    if (request->catches_signals &&
        !recorder_watch_fd(attachment->recorder, attachment->signals, take_signals, attachment))
        return error_errno(STATUS_FAILED, "cannot wait for signals");
    if (request->injects || settings->takes_children)
        attachment->family = family_create(attachment->recorder, way, settings->takes_children);
    for (size_t i = 0; i < request->count; i++)
        TRY(add_named(attachment, request->pids[i], way));
    if (attachment->family)
        family_begin(attachment->family);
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

int64_t attachment_release(struct attachment *attachment)
{
    return attachment->family ? family_release(attachment->family) : 0;
}

void attachment_destroy(struct attachment *attachment)
{
    if (!attachment)
        return;
    attachment_release(attachment);
    recorder_destroy(attachment->recorder);
    family_destroy(attachment->family);
    if (attachment->signals >= 0) {
        take_signals(attachment);
        close(attachment->signals);
        sigset_t quit;
        sigemptyset(&quit);
        sigaddset(&quit, SIGQUIT);
        pthread_sigmask(SIG_UNBLOCK, &quit, NULL);
    }
    VEC_FOREACH (target, &attachment->targets)
        attach_target_deinit(target);
    vec_deinit(&attachment->targets);
    found_subject_deinit(&attachment->first);
    free(attachment->first_name);
    free(attachment);
}

struct recorder *attachment_recorder(struct attachment *attachment)
{
    return attachment->recorder;
}

void attachment_step(struct attachment *attachment)
{
    recorder_step(attachment->recorder, -1);
    if (attachment->family)
        family_update(attachment->family);
}

size_t attachment_descendants(const struct attachment *attachment)
{
    return attachment->family ? family_descendants(attachment->family) : 0;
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
