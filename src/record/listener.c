#include "record/listener.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/error.h"
#include "record/local_socket.h"
#include "record/socket_file.h"
#include "region/plans.h"

enum {
    MAX_AT_ONCE = SOMAXCONN, /* all that the socket's queue can hold */
    MAX_WAITING = 128,       /* anyone may connect and say nothing: past this many, the oldest is dropped */
};

/* A caller is a connection whose message has not come yet. */
struct caller {
    TAILQ_ENTRY(caller) link;
    struct watch *watch;
    int fd;
};

struct listener {
    struct loop *loop;
    struct watch *watch;
    int fd;
    /* This second socket is for programs in other network namespaces. */
    struct socket_file at_path;
    struct watch *path_watch;
    /* When descriptors run out, this one is closed so that a caller can be accepted and refused. The loop would
     * otherwise spin. */
    int spare;
    uint8_t token[REGION_TOKEN_SIZE];
    listener_callback *callback;
    void *context;
    TAILQ_HEAD(, caller) waiting;
    size_t waiting_count;
};

static bool token_matches(const struct listener *listener, const uint8_t *token)
{
    unsigned difference = 0; /* in constant time */
    for (size_t i = 0; i < REGION_TOKEN_SIZE; i++)
        difference |= listener->token[i] ^ token[i];
    return difference == 0;
}

/* Returns the first descriptor that came with a message, or -1. Any others are closed. */
static int take_descriptor(struct msghdr *header)
{
    struct cmsghdr *control = CMSG_FIRSTHDR(header);
    if (!control || control->cmsg_level != SOL_SOCKET || control->cmsg_type != SCM_RIGHTS)
        return -1;
    int first = -1;
    for (size_t i = 0; i < (control->cmsg_len - CMSG_LEN(0)) / sizeof(int); i++) {
        int fd;
        memcpy(&fd, CMSG_DATA(control) + i * sizeof fd, sizeof fd);
        if (i == 0)
            first = fd;
        else
            close(fd);
    }
    return first;
}

static void deliver(struct listener *listener, int connection, const struct region_message *message, int memfd)
{
    struct ucred peer = local_socket_peer(connection);
    if (!token_matches(listener, message->token) || peer.pid <= 0)
        return;
    struct arrival arrival = {.pid = peer.pid, .image_id = message->image_id, .index = message->chunk};
    if (message->version != REGION_VERSION)
        arrival.failure = EPROTO;
    else if (message->chunk == REGION_PLAN_REQUEST)
        arrival = (struct arrival){.index = REGION_PLAN_REQUEST, .connection = connection, .file = memfd};
    else if (memfd >= 0)
        arrival.failure = -chunk_map_memfd(memfd, message->pages, &arrival.chunk);
    else if (message->shmid >= 0)
        arrival.failure = -chunk_map_segment(message->shmid, peer.pid, &arrival.chunk);
    else
        arrival.failure = EMFILE; /* the kernel drops a descriptor for which there is no room */
    listener->callback(listener->context, &arrival);
}

/* Returns false if the message is still to come. */
static bool receive(struct listener *listener, int connection)
{
    struct region_message message;
    union {
        struct cmsghdr alignment;
        char bytes[CMSG_SPACE(sizeof(int))];
    } control;
    struct iovec data = {&message, sizeof message};
    struct msghdr header = {
        .msg_iov = &data, .msg_iovlen = 1, .msg_control = &control, .msg_controllen = sizeof control};
    ssize_t size = recvmsg(connection, &header, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
    if (size < 0)
        return errno != EAGAIN && errno != EINTR;
    int memfd = take_descriptor(&header);
    if (size == sizeof message)
        deliver(listener, connection, &message, memfd);
    if (memfd >= 0)
        close(memfd);
    return true;
}

static void dismiss(struct listener *listener, struct caller *caller)
{
    TAILQ_REMOVE(&listener->waiting, caller, link);
    listener->waiting_count--;
    watch_cancel(caller->watch);
    close(caller->fd);
    free(caller);
}

static void hear_waiting(struct listener *listener)
{
    for (struct caller *caller = TAILQ_FIRST(&listener->waiting), *next; caller; caller = next) {
        next = TAILQ_NEXT(caller, link);
        if (receive(listener, caller->fd))
            dismiss(listener, caller);
    }
}

static void on_readable(void *listener)
{
    listener_drain(listener);
}

void listener_pause(struct listener *listener, bool is_paused)
{
    watch_pause(listener->watch, is_paused);
    if (listener->path_watch)
        watch_pause(listener->path_watch, is_paused);
}

static void keep_waiting(struct listener *listener, int fd)
{
    if (listener->waiting_count == MAX_WAITING)
        dismiss(listener, TAILQ_FIRST(&listener->waiting));
    struct caller *caller = xmalloc(sizeof *caller);
    *caller = (struct caller){.fd = fd};
    caller->watch = loop_watch_fd(listener->loop, fd, on_readable, listener);
    TAILQ_INSERT_TAIL(&listener->waiting, caller, link);
    listener->waiting_count++;
}

static int accept_caller(struct listener *listener, int socket)
{
    int fd = accept4(socket, NULL, NULL, SOCK_CLOEXEC);
    if (fd >= 0 || (errno != EMFILE && errno != ENFILE) || listener->spare < 0)
        return fd;
    close(listener->spare);
    fd = accept4(socket, NULL, NULL, SOCK_CLOEXEC);
    if (fd >= 0) {
        receive(listener, fd); /* its memfd finds no room, and the callback hears of that */
        close(fd);
    }
    listener->spare = fcntl(listener->fd, F_DUPFD_CLOEXEC, 0);
    return -1;
}

static void accept_callers(struct listener *listener, int socket)
{
    for (int i = 0; i <= MAX_AT_ONCE; i++) {
        int fd = accept_caller(listener, socket);
        if (fd < 0)
            break;
        /* A process sends one message before it connects for the next, so this keeps its messages in order. Its
         * earlier ones went to the abstract socket if it has only just entered a network namespace. */
        if (socket != listener->fd)
            accept_callers(listener, listener->fd);
        hear_waiting(listener);
        if (receive(listener, fd))
            close(fd);
        else
            keep_waiting(listener, fd);
    }
}

void listener_drain(struct listener *listener)
{
    hear_waiting(listener);
    accept_callers(listener, listener->fd);
    if (listener->at_path.path)
        accept_callers(listener, listener->at_path.fd);
}

/* A program in another network namespace cannot reach an abstract socket, but it can reach one that has a path. Anyone
 * may connect to either, since the program may change its user, and the token keeps others out. If the path cannot be
 * made or seen, such a program goes unrecorded, and is reported when it ends. */
static void listen_at_path(struct listener *listener, const struct region_invitation *invitation)
{
    socket_file_open(&listener->at_path, invitation->socket_name);
    if (listener->at_path.path)
        listener->path_watch = loop_watch_fd(listener->loop, listener->at_path.fd, on_readable, listener);
}

struct error *listener_create(struct loop *loop, listener_callback *callback, void *context,
                              struct region_invitation *invitation, struct listener **out)
{
    uint64_t name;
    if (getrandom(&name, sizeof name, 0) < 0 || getrandom(invitation->token, sizeof invitation->token, 0) < 0)
        return error_errno(STATUS_FAILED, "cannot get random bytes");
    snprintf(invitation->socket_name, sizeof invitation->socket_name, "sonde-%016" PRIx64, name);
    invitation->version = REGION_VERSION;
    invitation->recorder_uid = geteuid();

    int fd = local_socket_listen(invitation->socket_name);
    if (fd < 0)
        return error_errno(STATUS_FAILED, "cannot open the recorder's socket");
    struct listener *listener = xmalloc(sizeof *listener);
    *listener = (struct listener){.loop = loop, .fd = fd, .callback = callback, .context = context};
    memcpy(listener->token, invitation->token, sizeof listener->token);
    TAILQ_INIT(&listener->waiting);
    listener->spare = fcntl(fd, F_DUPFD_CLOEXEC, 0);
    listener->watch = loop_watch_fd(loop, fd, on_readable, listener);
    if (!listener->watch) {
        struct error *error = error_errno(STATUS_FAILED, "cannot watch the recorder's socket");
        listener_destroy(listener);
        return error;
    }
    if (invitation->follow)
        listen_at_path(listener, invitation);
    *out = listener;
    return NULL;
}

void listener_destroy(struct listener *listener)
{
    if (!listener)
        return;
    for (struct caller *caller = TAILQ_FIRST(&listener->waiting), *next; caller; caller = next) {
        next = TAILQ_NEXT(caller, link);
        dismiss(listener, caller);
    }
    watch_cancel(listener->watch);
    watch_cancel(listener->path_watch);
    socket_file_close(&listener->at_path);
    if (listener->spare >= 0)
        close(listener->spare);
    close(listener->fd);
    free(listener);
}
