/* The way to the runtime in a running process: its region itself, or the control socket of the recorder that holds it.
 *
 * None of it traces or signals the process. A link is to one region: after a reset or an exec, make a new one. */
#pragma once

#include "record/attach/control_socket.h"
#include "record/pages/region_view.h"

struct runtime_link {
    pid_t pid;
    int shmid;                 /* for recorder_add_process(); -1 if the region is not SysV memory */
    struct mapped_chunk first; /* that segment */
    /* Not 0 once a recorder has taken the region. No second one may then add it: if the control socket does not answer,
     * the first has gone, and what is left is of no use until the runtime has reset it. */
    uint64_t control_socket;
    uint64_t image_id; /* 0 if not known */
    bool is_withdrawn; /* The link does not exist, because the runtime was injected and no call reaches it now. */
};

/* Looks in /proc/PID/maps. A process without the runtime is no error. Deinit the link in any case. */
struct error *runtime_link_init(struct runtime_link *link, pid_t pid);

/* For a caller that knows where the region is, as the process itself does. */
struct error *runtime_link_init_at(struct runtime_link *link, pid_t pid, int shmid, uint64_t control_socket,
                                   uint64_t image_id);

void runtime_link_deinit(struct runtime_link *link);
DEFINE_DEINIT(runtime_link_deinit, struct runtime_link)

static inline bool runtime_link_exists(const struct runtime_link *link)
{
    return link->shmid >= 0 || link->control_socket;
}

/* These four need a link that exists. Each gives a copy of the header as it was just before; it is untrusted. */
struct error *runtime_link_look(const struct runtime_link *link, struct region_header *before);

/* Done once `applied_serial` has passed the `wanted_serial` of before. */
struct error *runtime_link_switch(const struct runtime_link *link, const struct region_settings *settings,
                                  struct region_header *before);

/* Done once `memory.served[request]` has moved. */
struct error *runtime_link_request(const struct runtime_link *link, enum region_memory_request request,
                                   struct region_header *before);

struct error *runtime_link_withdraw(const struct runtime_link *link, enum region_memory_request request,
                                    struct region_header *before);

/* Asks the link's control socket about its image. */
struct error *runtime_link_ask(const struct runtime_link *link, struct control_question question,
                               struct control_answer *answer);
