#include "record/attach/detached.h"

#include <errno.h>
#include <signal.h>
#include <sys/signalfd.h>

#include "base/clock.h"
#include "record/attach/subject.h"
#include "record/launch/descendants.h"
#include "record/local_socket.h"
#include "record/state.h"

/* How long to wait, once no recorded process is left, for a descendant that has yet to announce itself. */
#define LINGER (2 * NS_PER_SECOND)

enum {
    STEP_MS = 100
};

struct detached {
    struct found_subject first;
    struct recorder *recorder;
    int signals, goodbye_socket;
    int goodbye;       /* the first process's connection, on which it waits */
    bool has_children; /* as it exits */
    bool is_told_to_end;
};

static void on_signal(void *context)
{
    ((struct detached *)context)->is_told_to_end = true;
}

static void on_goodbye(void *context)
{
    struct detached *detached = context;
    pid_t pid = detached->first.subject.pid;
    CLEANUP(close) int fd = accept4(detached->goodbye_socket, NULL, NULL, SOCK_CLOEXEC);
    if (fd < 0 || detached->goodbye >= 0 || local_socket_peer(fd).pid != pid)
        return;
    CLEANUP(map_deinit) struct map children = {0};
    descendants_add_children(pid, &children);
    map_remove(&children, (uint64_t)getppid()); /* the go-between, if it has stayed */
    detached->has_children = children.count != 0;
    detached->goodbye = TAKE_FD(fd);
}

static struct error *watch_signals(struct detached *detached)
{
    sigset_t endings;
    sigemptyset(&endings);
    sigaddset(&endings, SIGTERM);
    sigaddset(&endings, SIGINT);
    sigaddset(&endings, SIGHUP);
    detached->signals = signalfd(-1, &endings, SFD_CLOEXEC);
    if (detached->signals < 0 || !recorder_watch_fd(detached->recorder, detached->signals, on_signal, detached))
        return error_errno(STATUS_FAILED, "cannot watch for signals");
    return NULL;
}

static struct error *start(struct detached *detached, const struct record_settings *settings,
                           struct region_invitation *invitation)
{
    TRY(recorder_create(settings, &detached->first.subject, &detached->recorder));
    TRY(watch_signals(detached));
    TRY(recorder_listen(detached->recorder, invitation));
    invitation->first_pid = detached->first.subject.pid;
    CLEANUP(free) char *name = xformat("%s" REGION_GOODBYE_SUFFIX, invitation->socket_name);
    detached->goodbye_socket = local_socket_listen(name);
    if (detached->goodbye_socket < 0 ||
        !recorder_watch_fd(detached->recorder, detached->goodbye_socket, on_goodbye, detached))
        return error_errno(STATUS_FAILED, "cannot open the recorder's socket");
    return NULL;
}

struct error *detached_create(const struct record_settings *settings, pid_t pid, struct region_invitation *invitation,
                              struct detached **out)
{
    struct detached *detached = xmalloc(sizeof *detached);
    *detached = (struct detached){.signals = -1, .goodbye_socket = -1, .goodbye = -1};
    found_subject_init(&detached->first, pid);
    struct error *error = start(detached, settings, invitation);
    if (error)
        detached_destroy(detached);
    else
        *out = detached;
    return error;
}

/* The process is past its last destructor, so its image can end although it still exists. */
static void end_first_process(struct detached *detached)
{
    struct recorder *recorder = detached->recorder;
    pid_t pid = detached->first.subject.pid;
    chunks_receive(recorder);
    process_table_update(recorder);
    uint64_t image = 0;
    const struct region_header *header =
        map_get(&recorder->image_of_pid, (uint32_t)pid, &image) ? image_header((struct image *)(uintptr_t)image) : NULL;
    if (header)
        recorder_process_ended(recorder, pid, W_EXITCODE(header->exit_code & UINT8_MAX, 0));
    process_table_update(recorder);
}

/* Returns whether that was the end. */
static bool take_goodbye(struct detached *detached)
{
    end_first_process(detached);
    if (!detached->has_children && recorder_live_images(detached->recorder) == 0)
        return true;
    recorder_checkpoint(detached->recorder);
    close(TAKE_FD(detached->goodbye));
    return false;
}

static bool has_someone_to_record(const struct detached *detached)
{
    if (recorder_total_images(detached->recorder))
        return recorder_live_images(detached->recorder) != 0;
    return kill(detached->first.subject.pid, 0) == 0 || errno != ESRCH;
}

struct error *detached_run(struct detached *detached)
{
    struct recorder *recorder = detached->recorder;
    recorder_begin(recorder);
    for (uint64_t alone_since = 0; recorder_is_recording(recorder) && !detached->is_told_to_end;) {
        recorder_step(recorder, STEP_MS);
        if (detached->goodbye >= 0 && recorder_is_recording(recorder) && take_goodbye(detached))
            break;
        if (has_someone_to_record(detached)) {
            alone_since = 0;
        } else if (!alone_since && (detached->has_children || recorder_total_images(recorder) > 1)) {
            alone_since = recorder_now();
            recorder_checkpoint(recorder);
        } else if (recorder_now() - alone_since > LINGER) {
            break;
        }
    }
    return recorder_finish(recorder);
}

void detached_destroy(struct detached *detached)
{
    recorder_destroy(detached->recorder);
    close_cleanup(&detached->signals);
    close_cleanup(&detached->goodbye_socket);
    close_cleanup(&detached->goodbye);
    found_subject_deinit(&detached->first);
    free(detached);
}
