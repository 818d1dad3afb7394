#include "record/attach/runtime_link.h"

#include <errno.h>

#include "base/files.h"
#include "base/text.h"
#include "record/recorder.h"
#include "record/remote/remote_process.h"
#include "unwind/maps.h"

#define MEMFD_NAME "/memfd:" REGION_MEMFD_PREFIX

enum {
    MAX_MAPS_SIZE = 64 << 20
};

static struct error *read_maps(pid_t pid, struct buffer *maps)
{
    CLEANUP(free) char *path = xformat("/proc/%d/maps", (int)pid);
    CLEANUP(error_free) struct error *error = file_read(path, MAX_MAPS_SIZE, maps);
    int cause = error ? error->errno_value : 0;
    if (cause == ENOENT || cause == ESRCH)
        return error_new(STATUS_NO_PROCESS, "there is no process %d", (int)pid);
    if (cause == EACCES || cause == EPERM)
        return error_hint(error_new(STATUS_NOT_PERMITTED, "not permitted to look into process %d", (int)pid),
                          "Run as the user who owns it, or as root.");
    return TAKE(error);
}

/* The name of each memfd of a region ends with the id of its recorder's control socket. Returns 0 if there is none. */
static uint64_t find_control_socket(char *maps)
{
    for (struct maps_entry entry; maps_next(&maps, &entry);) {
        if (text_starts_with(entry.path, MEMFD_NAME))
            return strtoull(entry.path + strlen(MEMFD_NAME), NULL, 16);
    }
    return 0;
}

/* The child of a vfork, and that of a fork for a moment, still has its parent's region. */
static bool is_region_of(const struct region_header *header, pid_t pid)
{
    char status[TASK_STATUS_SIZE];
    return !remote_read_text(status, sizeof status, "/proc/%d/status", (int)pid) ||
           task_status_inner_id(status) == header->pid;
}

struct error *runtime_link_init(struct runtime_link *link, pid_t pid)
{
    *link = (struct runtime_link){.pid = pid, .shmid = -1};
    CLEANUP(buffer_deinit) struct buffer maps = {0};
    TRY(read_maps(pid, &maps));
    int shmid = recorder_find_region(pid);
    TRY(runtime_link_init_at(link, pid, shmid, shmid < 0 ? find_control_socket(maps.data) : 0, 0));
    const struct region_header *header = link->first.base;
    bool is_withdrawn = header && header->lease.binding == REGION_BINDING_WITHDRAWN;
    if (is_withdrawn || (header && !is_region_of(header, pid))) {
        runtime_link_deinit(link);
        *link = (struct runtime_link){.pid = pid, .shmid = -1, .is_withdrawn = is_withdrawn};
    }
    return NULL;
}

struct error *runtime_link_init_at(struct runtime_link *link, pid_t pid, int shmid, uint64_t control_socket,
                                   uint64_t image_id)
{
    *link = (struct runtime_link){.pid = pid, .shmid = shmid, .control_socket = control_socket, .image_id = image_id};
    if (shmid < 0)
        return NULL;
    errno = -chunk_map_segment(shmid, pid, &link->first);
    if (errno)
        return error_errno(errno == EACCES ? STATUS_NOT_PERMITTED : STATUS_FAILED,
                           "cannot read the counters of process %d", (int)pid);
    const struct region_header *header = link->first.base;
    if (link->first.size < REGION_SEGMENT_SIZE || header->magic != REGION_MAGIC || header->version != REGION_VERSION)
        return error_hint(error_new(STATUS_FAILED, "process %d has another version of Sonde's runtime", (int)pid),
                          "Use the sonde that came with its libsonde.");
    link->control_socket = header->control_socket;
    link->image_id = header->image_id;
    return NULL;
}

void runtime_link_deinit(struct runtime_link *link)
{
    chunk_unmap(&link->first);
}

struct error *runtime_link_ask(const struct runtime_link *link, struct control_question question,
                               struct control_answer *answer)
{
    question.pid = link->pid;
    question.image_id = link->image_id;
    return error_wrap(control_socket_ask(link->control_socket, question, answer), "process %d", (int)link->pid);
}

static struct error *post(const struct runtime_link *link, struct control_question question,
                          struct region_header *before)
{
    if (link->first.base) {
        memcpy(before, link->first.base, sizeof *before);
        control_socket_post(link->first.base, &question);
        return NULL;
    }
    struct control_answer answer;
    TRY(runtime_link_ask(link, question, &answer));
    memcpy(before, &answer.header, sizeof *before);
    return NULL;
}

struct error *runtime_link_look(const struct runtime_link *link, struct region_header *before)
{
    return post(link, (struct control_question){.action = CONTROL_LOOK}, before);
}

struct error *runtime_link_switch(const struct runtime_link *link, const struct region_settings *settings,
                                  struct region_header *before)
{
    return post(link, (struct control_question){.action = CONTROL_SWITCH, .settings = *settings}, before);
}

struct error *runtime_link_request(const struct runtime_link *link, enum region_memory_request request,
                                   struct region_header *before)
{
    return post(link, (struct control_question){.action = CONTROL_REQUEST, .request = request}, before);
}

struct error *runtime_link_withdraw(const struct runtime_link *link, enum region_memory_request request,
                                    struct region_header *before)
{
    return post(link, (struct control_question){.action = CONTROL_WITHDRAW, .request = request}, before);
}
