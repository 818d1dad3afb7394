/* The asking side of the control socket, and the actions that need no recorder. collect_control_socket.c answers. */
#include "record/attach/control_socket.h"

#include <errno.h>
#include <inttypes.h>

#include "base/alloc.h"
#include "record/local_socket.h"
#include "record/memory/ledger_probe.h"

enum {
    LONGEST_SILENCE_SECONDS = 10
};

char *control_socket_name(uint64_t control_socket)
{
    return xformat("sonde-control-%016" PRIx64, control_socket);
}

static struct error *refuse(int cause, pid_t recorder)
{
    errno = cause;
    if (cause == EPERM)
        return error_hint(error_errno(STATUS_NOT_PERMITTED, "another user's sonde records the process"),
                          "Run as that user, or as root.");
    if (cause == ETIMEDOUT)
        return error_hint(error_errno(STATUS_FAILED, "its recorder, process %d, does not answer", (int)recorder),
                          "If that is stopped, let it continue.");
    return error_errno(cause == ESRCH ? STATUS_NO_PROCESS : STATUS_FAILED, "its recorder cannot find the process");
}

struct error *control_socket_ask(uint64_t control_socket, struct control_question question,
                                 struct control_answer *answer)
{
    CLEANUP(free) char *name = control_socket_name(control_socket);
    CLEANUP(close) int fd = local_socket_connect(name, LONGEST_SILENCE_SECONDS);
    struct ucred recorder = local_socket_peer(fd);
    if (fd >= 0 && geteuid() != 0 && recorder.uid != geteuid())
        return refuse(EPERM, recorder.pid);

    question.version = REGION_VERSION;
    ssize_t size = -1;
    if (fd >= 0 && send(fd, &question, sizeof question, MSG_NOSIGNAL) == sizeof question) {
        do
            size = TEMP_FAILURE_RETRY(recv(fd, answer, sizeof *answer, 0));
        while (size == CONTROL_REMINDER_SIZE);
    }
    if (fd >= 0 && size < 0 && errno == EAGAIN)
        return refuse(ETIMEDOUT, recorder.pid);
    if (size != sizeof *answer) {
        errno = ECONNREFUSED;
        return error_hint(error_errno(STATUS_FAILED, "cannot reach the recorder that took the process's counts"),
                          "They are in its recording; it has ended, or runs in another network namespace.");
    }
    answer->path[sizeof answer->path - 1] = '\0';
    return answer->failure ? refuse(answer->failure, recorder.pid) : NULL;
}

void control_socket_post(struct region_header *header, const struct control_question *question)
{
    if (question->action == CONTROL_SWITCH) {
        header->wanted = question->settings;
        atomic_fetch_add(&header->wanted_serial, 1);
    } else if (question->action == CONTROL_REQUEST && question->request < REGION_REQUEST_KINDS) {
        atomic_fetch_or(&header->memory.requests, 1U << question->request);
    } else if (question->action == CONTROL_WITHDRAW && question->request < REGION_REQUEST_KINDS) {
        atomic_fetch_and(&header->memory.requests, ~(1U << question->request));
    } else {
        return;
    }
    atomic_fetch_or(&header->gate, REGION_GATE_ATTENTION);
}

struct error *control_socket_read_ledger(struct image *image, int64_t live, struct ledger_point *ledger)
{
    CLEANUP(ledger_reading_deinit) struct ledger_reading reading;
    ledger_reading_init(&reading);
    struct error *error = ledger_probe_image(image, live, &reading);
    *ledger = reading.point;
    return error;
}
