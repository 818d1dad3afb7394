/* The answering side of the control socket. It saves nothing, and is a collector only to hear of images and
 * checkpoints.
 *
 * The service thread takes every question, and answers most at once. A checkpoint or a reading of the ledger is work
 * for the main thread, and until that is done the client is told every second to go on waiting. */
#include "record/attach/control_socket.h"

#include <errno.h>
#include <sys/eventfd.h>
#include <sys/random.h>

#include "base/clock.h"
#include "record/local_socket.h"
#include "record/state.h"

enum {
    MAX_CLIENTS = 64
};

enum client_stage {
    CLIENT_ASKING,
    CLIENT_WAITING, /* for a checkpoint that begins after its question */
    CLIENT_READY,   /* the main thread will answer it as soon as that is free */
};

struct client {
    TAILQ_ENTRY(client) link;
    struct control_socket *server;
    struct watch *watch;
    int fd;
    enum client_stage stage;
    uint64_t earlier_checkpoints;
    struct control_question question;
};

/* The service lock covers the clients and `watch`. */
struct control_socket {
    struct recorder *recorder;
    uint64_t id;
    int fd;
    char *path;
    struct watch *watch, *reminder;
    uint64_t last_heartbeat;
    int ready_fd; /* tells the main thread that a client is ready */
    struct watch *ready_watch;
    TAILQ_HEAD(, client) clients;
    size_t client_count;
};

uint64_t control_socket_id(const struct recorder *recorder)
{
    return recorder->control_socket;
}

static struct client *unlist(struct control_socket *server, struct client *client)
{
    TAILQ_REMOVE(&server->clients, client, link);
    server->client_count--;
    watch_cancel(client->watch);
    return client;
}

static void hang_up(struct client *client)
{
    close(client->fd);
    free(client);
}

static struct image *find_image(const struct recorder *recorder, const struct control_question *question)
{
    struct image *image = question->image_id ? recorder_find_image(&recorder->image_of_region, question->image_id)
                                             : recorder_find_image(&recorder->image_of_pid, (uint32_t)question->pid);
    return image && image_header(image) ? image : NULL;
}

static void do_action(struct image *image, const struct control_question *question, struct control_answer *answer)
{
    answer->process = image_id(image);
    memcpy(&answer->header, image_header(image), sizeof answer->header);
    control_socket_post(image_header(image), question);
    CLEANUP(error_free)
    struct error *error =
        question->action == CONTROL_LEDGER ? control_socket_read_ledger(image, question->live, &answer->ledger) : NULL;
    if (error)
        answer->failure = error->status == STATUS_NOT_PERMITTED ? EPERM : ESRCH;
}

static void answer_client(struct control_socket *server, struct client *client)
{
    struct control_answer answer;
    memset(&answer, 0, sizeof answer);
    snprintf(answer.path, sizeof answer.path, "%s", server->path);
    struct image *image = find_image(server->recorder, &client->question);
    if (image)
        do_action(image, &client->question, &answer);
    else
        answer.failure = ESRCH;
    send(client->fd, &answer, sizeof answer, MSG_NOSIGNAL | MSG_DONTWAIT);
    hang_up(client);
}

static void make_ready(struct client *client)
{
    client->stage = CLIENT_READY;
    eventfd_write(client->server->ready_fd, 1);
}

/* An image that is not known may be one that has only just announced itself: a checkpoint takes it in. */
static void on_question(void *context)
{
    struct client *client = context;
    struct control_socket *server = client->server;
    struct control_question *question = &client->question;
    if (recv(client->fd, question, sizeof *question, MSG_DONTWAIT) != sizeof *question ||
        question->version != REGION_VERSION) {
        hang_up(unlist(server, client));
        return;
    }
    watch_cancel(TAKE(client->watch));
    const struct image *image = find_image(server->recorder, question);
    bool is_replaced = image && (image_state(image) == REGION_SUPERSEDED || image_state(image) == REGION_EXECING);
    bool is_known = image && (question->image_id || !is_replaced);
    if (!is_known || question->action == CONTROL_CHECKPOINT) {
        client->stage = CLIENT_WAITING;
        client->earlier_checkpoints = server->recorder->checkpoints_begun;
        recorder_request_checkpoint(server->recorder);
    } else if (question->action == CONTROL_LEDGER) {
        make_ready(client);
    } else {
        answer_client(server, unlist(server, client));
    }
}

static void remind_clients(void *context)
{
    struct control_socket *server = context;
    if (server->last_heartbeat == server->recorder->heartbeat)
        return;
    server->last_heartbeat = server->recorder->heartbeat;
    for (struct client *client = TAILQ_FIRST(&server->clients); client; client = TAILQ_NEXT(client, link)) {
        if (client->stage != CLIENT_ASKING)
            send(client->fd, "", CONTROL_REMINDER_SIZE, MSG_NOSIGNAL | MSG_DONTWAIT);
    }
}

static void on_connection(void *context)
{
    struct control_socket *server = context;
    CLEANUP(close) int fd = accept4(server->fd, NULL, NULL, SOCK_CLOEXEC);
    if (fd < 0 && (errno == EMFILE || errno == ENFILE))
        watch_cancel(TAKE(server->watch)); /* until the next checkpoint, or the loop would spin */
    uid_t user = local_socket_peer(fd).uid;
    if (fd < 0 || (user != 0 && user != geteuid()))
        return;
    if (server->client_count == MAX_CLIENTS)
        hang_up(unlist(server, TAILQ_FIRST(&server->clients)));
    struct client *client = xmalloc(sizeof *client);
    *client = (struct client){.server = server, .fd = TAKE_FD(fd)};
    client->watch = service_watch_fd(server->recorder, client->fd, on_question, client);
    TAILQ_INSERT_TAIL(&server->clients, client, link);
    server->client_count++;
}

static struct client *take_ready_client(struct control_socket *server)
{
    SERVICE_LOCK(server->recorder);
    struct client *client = TAILQ_FIRST(&server->clients);
    while (client && client->stage != CLIENT_READY)
        client = TAILQ_NEXT(client, link);
    return client ? unlist(server, client) : NULL;
}

/* Runs on the main thread. */
static void answer_ready(void *context)
{
    struct control_socket *server = context;
    eventfd_read(server->ready_fd, &(eventfd_t){0});
    for (struct client *client; (client = take_ready_client(server));)
        answer_client(server, client);
}

/* This comes just before the commit, and the main loop's next step comes just after it. */
static void checkpoint(void *state, bool last)
{
    (void)last;
    struct control_socket *server = state;
    SERVICE_LOCK(server->recorder);
    for (struct client *client = TAILQ_FIRST(&server->clients); client; client = TAILQ_NEXT(client, link)) {
        if (client->stage == CLIENT_WAITING && client->earlier_checkpoints != server->recorder->checkpoints_begun)
            make_ready(client);
    }
    if (!server->watch)
        server->watch = service_watch_fd(server->recorder, server->fd, on_connection, server);
}

static struct error *start(struct recorder *recorder, void **state)
{
    if (recorder_settings(recorder)->passive)
        return NULL;
    uint64_t id;
    if (getrandom(&id, sizeof id, 0) < 0)
        return error_errno(STATUS_FAILED, "cannot get random bytes");
    id |= 1;
    CLEANUP(free) char *name = control_socket_name(id);
    CLEANUP(close) int ready_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    int fd = ready_fd < 0 ? -1 : local_socket_listen(name);
    if (fd < 0)
        return error_errno(STATUS_FAILED, "cannot open the recorder's socket");

    struct control_socket *server = xmalloc(sizeof *server);
    *server = (struct control_socket){
        .recorder = recorder, .id = id, .fd = fd, .path = realpath(recorder_path(recorder), NULL)};
    if (!server->path)
        server->path = xstrdup(recorder_path(recorder));
    TAILQ_INIT(&server->clients);
    server->watch = service_watch_fd(recorder, fd, on_connection, server);
    server->reminder = service_watch_timer(recorder, NS_PER_SECOND, remind_clients, server);
    watch_set_rough_period(server->reminder, NS_PER_SECOND);
    server->ready_fd = TAKE_FD(ready_fd);
    server->ready_watch = recorder_watch_fd(recorder, server->ready_fd, answer_ready, server);
    recorder->control_socket = id;
    *state = server;
    return NULL;
}

static void *mark_region(void *state, struct image *image)
{
    if (image_header(image) && !image->profiles_itself)
        image_header(image)->control_socket = ((const struct control_socket *)state)->id;
    return NULL;
}

static void finish(void *state)
{
    struct control_socket *server = state;
    watch_cancel(server->ready_watch);
    SERVICE_LOCK(server->recorder);
    while (!TAILQ_EMPTY(&server->clients))
        hang_up(unlist(server, TAILQ_FIRST(&server->clients)));
    watch_cancel(server->watch);
    watch_cancel(server->reminder);
    close(server->ready_fd);
    close(server->fd);
    free(server->path);
    free(server);
}

const struct collector collector_control_socket = {
    .start = start,
    .image_begin = mark_region,
    .checkpoint = checkpoint,
    .finish = finish,
};
