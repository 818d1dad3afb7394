/* The answering side of the desk. It saves nothing: it is a collector so as to hear of images and checkpoints. */
#include "record/attach/desk.h"

#include <errno.h>
#include <sys/random.h>

#include "base/clock.h"
#include "record/local_socket.h"
#include "record/state.h"

enum {
    MAX_VISITORS = 64
};

enum visit_stage {
    VISIT_ASKING,
    VISIT_WAITING, /* for a checkpoint */
    VISIT_READY,
};

struct visitor {
    TAILQ_ENTRY(visitor) link;
    struct desk *desk;
    struct watch *watch;
    int fd;
    enum visit_stage stage;
    struct desk_question question;
};

struct desk {
    struct recorder *recorder;
    uint64_t id;
    int fd;
    char *path;
    struct watch *watch, *after_commit;
    TAILQ_HEAD(, visitor) visitors;
    size_t visitor_count;
};

extern const struct collector collector_desk;

uint64_t desk_of(const struct recorder *recorder)
{
    VEC_FOREACH (active, &recorder->collectors) {
        if (active->collector == &collector_desk)
            return ((const struct desk *)active->state)->id;
    }
    return 0;
}

static void dismiss(struct desk *desk, struct visitor *visitor)
{
    TAILQ_REMOVE(&desk->visitors, visitor, link);
    desk->visitor_count--;
    watch_cancel(visitor->watch);
    close(visitor->fd);
    free(visitor);
}

static struct image *find_image(const struct recorder *recorder, const struct desk_question *question)
{
    uint64_t found = 0;
    if (question->image_id)
        map_get(&recorder->image_of_region, question->image_id, &found);
    else
        map_get(&recorder->image_of_pid, (uint32_t)question->pid, &found);
    struct image *image = (struct image *)(uintptr_t)found;
    return image && image_header(image) ? image : NULL;
}

static void do_errand(struct image *image, const struct desk_question *question, struct desk_answer *answer)
{
    answer->process = image_id(image);
    memcpy(&answer->header, image_header(image), sizeof answer->header);
    desk_post(image_header(image), question);
    CLEANUP(error_free)
    struct error *error =
        question->errand == DESK_LEDGER ? desk_read_ledger(image, question->live, &answer->ledger) : NULL;
    if (error)
        answer->failure = error->status == STATUS_NOT_PERMITTED ? EPERM : ESRCH;
}

static void answer_visitor(struct desk *desk, struct visitor *visitor)
{
    struct desk_answer answer;
    memset(&answer, 0, sizeof answer);
    snprintf(answer.path, sizeof answer.path, "%s", desk->path);
    struct image *image = find_image(desk->recorder, &visitor->question);
    if (image)
        do_errand(image, &visitor->question, &answer);
    else
        answer.failure = ESRCH;
    send(visitor->fd, &answer, sizeof answer, MSG_NOSIGNAL | MSG_DONTWAIT);
    dismiss(desk, visitor);
}

/* An image that is not known may be one that has only just announced itself: a checkpoint takes it in. */
static void on_question(void *context)
{
    struct visitor *visitor = context;
    struct desk *desk = visitor->desk;
    struct desk_question *question = &visitor->question;
    if (recv(visitor->fd, question, sizeof *question, MSG_DONTWAIT) != sizeof *question ||
        question->version != REGION_VERSION) {
        dismiss(desk, visitor);
    } else if (question->errand != DESK_CHECKPOINT && find_image(desk->recorder, question)) {
        answer_visitor(desk, visitor);
    } else {
        watch_cancel(TAKE(visitor->watch));
        visitor->stage = VISIT_WAITING;
        recorder_request_checkpoint(desk->recorder);
    }
}

static void on_knock(void *context)
{
    struct desk *desk = context;
    CLEANUP(close) int fd = accept4(desk->fd, NULL, NULL, SOCK_CLOEXEC);
    if (fd < 0 && (errno == EMFILE || errno == ENFILE))
        watch_cancel(TAKE(desk->watch)); /* until the next checkpoint, or the loop would spin */
    uid_t user = local_socket_peer(fd).uid;
    if (fd < 0 || (user != 0 && user != geteuid()))
        return;
    if (desk->visitor_count == MAX_VISITORS)
        dismiss(desk, TAILQ_FIRST(&desk->visitors));
    struct visitor *visitor = xmalloc(sizeof *visitor);
    *visitor = (struct visitor){.desk = desk, .fd = TAKE_FD(fd)};
    visitor->watch = recorder_watch_fd(desk->recorder, visitor->fd, on_question, visitor);
    TAILQ_INSERT_TAIL(&desk->visitors, visitor, link);
    desk->visitor_count++;
}

static void answer_ready(void *context)
{
    struct desk *desk = context;
    watch_cancel(TAKE(desk->after_commit));
    for (struct visitor *visitor = TAILQ_FIRST(&desk->visitors), *next; visitor; visitor = next) {
        next = TAILQ_NEXT(visitor, link);
        if (visitor->stage == VISIT_READY)
            answer_visitor(desk, visitor);
    }
}

/* This comes just before the commit, and a timer's first tick just after. */
static void checkpoint(void *state, bool last)
{
    (void)last;
    struct desk *desk = state;
    for (struct visitor *visitor = TAILQ_FIRST(&desk->visitors); visitor; visitor = TAILQ_NEXT(visitor, link)) {
        if (visitor->stage != VISIT_WAITING)
            continue;
        visitor->stage = VISIT_READY;
        if (!desk->after_commit)
            desk->after_commit = recorder_watch_timer(desk->recorder, NS_PER_US, answer_ready, desk);
    }
    if (!desk->watch)
        desk->watch = recorder_watch_fd(desk->recorder, desk->fd, on_knock, desk);
}

static struct error *start(struct recorder *recorder, void **state)
{
    if (recorder_settings(recorder)->passive)
        return NULL;
    uint64_t id;
    if (getrandom(&id, sizeof id, 0) < 0)
        return error_errno(STATUS_FAILED, "cannot get random bytes");
    id |= 1;
    CLEANUP(free) char *name = desk_socket_name(id);
    int fd = local_socket_listen(name);
    if (fd < 0)
        return error_errno(STATUS_FAILED, "cannot open the recorder's socket");

    struct desk *desk = xmalloc(sizeof *desk);
    *desk = (struct desk){.recorder = recorder, .id = id, .fd = fd, .path = realpath(recorder_path(recorder), NULL)};
    if (!desk->path)
        desk->path = xstrdup(recorder_path(recorder));
    TAILQ_INIT(&desk->visitors);
    desk->watch = recorder_watch_fd(recorder, fd, on_knock, desk);
    *state = desk;
    return NULL;
}

static void *mark_region(void *state, struct image *image)
{
    if (image_header(image) && !image->is_guest)
        image_header(image)->desk = ((const struct desk *)state)->id;
    return NULL;
}

static void finish(void *state)
{
    struct desk *desk = state;
    while (!TAILQ_EMPTY(&desk->visitors))
        dismiss(desk, TAILQ_FIRST(&desk->visitors));
    watch_cancel(desk->watch);
    watch_cancel(desk->after_commit);
    close(desk->fd);
    free(desk->path);
    free(desk);
}

const struct collector collector_desk = {
    .start = start,
    .image_begin = mark_region,
    .checkpoint = checkpoint,
    .finish = finish,
};
