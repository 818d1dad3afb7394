/* The answering side of the control socket. It saves nothing: it is a collector so as to hear of images and
 * checkpoints. */
#include "record/attach/control_socket.h"

#include <errno.h>
#include <sys/random.h>

#include "base/clock.h"
#include "record/local_socket.h"
#include "record/state.h"

enum {
    MAX_CLIENTS = 64
};

enum visit_stage {
    VISIT_ASKING,
    VISIT_WAITING, /* for a checkpoint */
    VISIT_READY,
};

struct client {
    TAILQ_ENTRY(client) link;
    struct control_socket *server;
    struct watch *watch;
    int fd;
    enum visit_stage stage;
    struct control_question question;
};

struct control_socket {
    struct recorder *recorder;
    uint64_t id;
    int fd;
    char *path;
    struct watch *watch, *after_commit;
    TAILQ_HEAD(, client) clients;
    size_t client_count;
};

uint64_t control_socket_id(const struct recorder *recorder)
{
    return recorder->control_socket;
}

static void dismiss(struct control_socket *server, struct client *client)
{
    TAILQ_REMOVE(&server->clients, client, link);
    server->client_count--;
    watch_cancel(client->watch);
    close(client->fd);
    free(client);
}

static struct image *find_image(const struct recorder *recorder, const struct control_question *question)
{
    uint64_t found = 0;
    if (question->image_id)
        map_get(&recorder->image_of_region, question->image_id, &found);
    else
        map_get(&recorder->image_of_pid, (uint32_t)question->pid, &found);
    struct image *image = (struct image *)(uintptr_t)found;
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
    dismiss(server, client);
}

/* An image that is not known may be one that has only just announced itself: a checkpoint takes it in. */
static void on_question(void *context)
{
    struct client *client = context;
    struct control_socket *server = client->server;
    struct control_question *question = &client->question;
    if (recv(client->fd, question, sizeof *question, MSG_DONTWAIT) != sizeof *question ||
        question->version != REGION_VERSION) {
        dismiss(server, client);
    } else if (question->action != CONTROL_CHECKPOINT && find_image(server->recorder, question)) {
        answer_client(server, client);
    } else {
        watch_cancel(TAKE(client->watch));
        client->stage = VISIT_WAITING;
        recorder_request_checkpoint(server->recorder);
    }
}

static void on_knock(void *context)
{
    struct control_socket *server = context;
    CLEANUP(close) int fd = accept4(server->fd, NULL, NULL, SOCK_CLOEXEC);
    if (fd < 0 && (errno == EMFILE || errno == ENFILE))
        watch_cancel(TAKE(server->watch)); /* until the next checkpoint, or the loop would spin */
    uid_t user = local_socket_peer(fd).uid;
    if (fd < 0 || (user != 0 && user != geteuid()))
        return;
    if (server->client_count == MAX_CLIENTS)
        dismiss(server, TAILQ_FIRST(&server->clients));
    struct client *client = xmalloc(sizeof *client);
    *client = (struct client){.server = server, .fd = TAKE_FD(fd)};
    client->watch = recorder_watch_fd(server->recorder, client->fd, on_question, client);
    TAILQ_INSERT_TAIL(&server->clients, client, link);
    server->client_count++;
}

static void answer_ready(void *context)
{
    struct control_socket *server = context;
    watch_cancel(TAKE(server->after_commit));
    for (struct client *client = TAILQ_FIRST(&server->clients), *next; client; client = next) {
        next = TAILQ_NEXT(client, link);
        if (client->stage == VISIT_READY)
            answer_client(server, client);
    }
}

/* This comes just before the commit, and a timer's first tick just after. */
static void checkpoint(void *state, bool last)
{
    (void)last;
    struct control_socket *server = state;
    for (struct client *client = TAILQ_FIRST(&server->clients); client; client = TAILQ_NEXT(client, link)) {
        if (client->stage != VISIT_WAITING)
            continue;
        client->stage = VISIT_READY;
        if (!server->after_commit)
            server->after_commit = recorder_watch_timer(server->recorder, NS_PER_US, answer_ready, server);
    }
    if (!server->watch)
        server->watch = recorder_watch_fd(server->recorder, server->fd, on_knock, server);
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
    int fd = local_socket_listen(name);
    if (fd < 0)
        return error_errno(STATUS_FAILED, "cannot open the recorder's socket");

    struct control_socket *server = xmalloc(sizeof *server);
    *server = (struct control_socket){
        .recorder = recorder, .id = id, .fd = fd, .path = realpath(recorder_path(recorder), NULL)};
    if (!server->path)
        server->path = xstrdup(recorder_path(recorder));
    TAILQ_INIT(&server->clients);
    server->watch = recorder_watch_fd(recorder, fd, on_knock, server);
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
    while (!TAILQ_EMPTY(&server->clients))
        dismiss(server, TAILQ_FIRST(&server->clients));
    watch_cancel(server->watch);
    watch_cancel(server->after_commit);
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
