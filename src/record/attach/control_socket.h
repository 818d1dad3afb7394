/* A recorder's control socket: the socket at which other sonde processes ask about the images that it records.
 *
 * They cannot help themselves. A launched program's region is memfds that no one else can open, and any recorder frees
 * the pages that it has saved, so only its file is whole. Only the recorder's own user and root are answered. */
#pragma once

#include <limits.h>

#include "base/error.h"
#include "record/collector.h"
#include "store/ledger.h"

enum control_action {
    CONTROL_LOOK,       /* only answer */
    CONTROL_SWITCH,     /* post `settings` in the mailbox */
    CONTROL_REQUEST,    /* post `request` */
    CONTROL_WITHDRAW,   /* take `request` back, unless the runtime has taken it up */
    CONTROL_LEDGER,     /* read the ledger, given `live` */
    CONTROL_CHECKPOINT, /* answer once all that was counted before the question is in the file */
};

struct control_question {
    uint32_t version; /* REGION_VERSION */
    uint32_t action;
    uint64_t image_id; /* the region's; if 0, the image is the one that `pid` has now */
    int32_t pid;
    uint32_t request; /* enum region_memory_request */
    int64_t live;
    struct region_settings settings;
};

struct control_answer {
    int32_t failure;             /* 0 or an errno */
    uint32_t process;            /* the image's id in the recording */
    char path[PATH_MAX];         /* the recording's; absolute */
    struct region_header header; /* a copy, from before the action */
    struct ledger_point ledger;
};

/* While a question takes long, the recorder sends a message of this size every second to show that it is at work. */
#define CONTROL_REMINDER_SIZE 1

/* The number that names this recorder's control socket; 0 if it has none. */
uint64_t control_socket_id(const struct recorder *recorder);

/* Asks, and waits for the answer. If the recorder is gone or out of reach, the error's errno is ECONNREFUSED. */
struct error *control_socket_ask(uint64_t control_socket, struct control_question question,
                                 struct control_answer *answer);

/* Does a CONTROL_SWITCH, CONTROL_REQUEST or CONTROL_WITHDRAW to a region, and nothing for other actions. */
void control_socket_post(struct region_header *header, const struct control_question *question);

/* Fills `ledger` for a CONTROL_LEDGER. */
struct error *control_socket_read_ledger(struct image *image, int64_t live, struct ledger_point *ledger);

/* The socket's name, for the caller to free. */
char *control_socket_name(uint64_t control_socket);
