/* A recorder's desk: the socket at which other sonde processes ask about the images that it records.
 *
 * They cannot help themselves. A launched program's region is memfds that no one else can open, and any recorder frees
 * the pages that it has saved, so only its file is whole. Only the recorder's own user and root are answered. */
#pragma once

#include <limits.h>

#include "base/error.h"
#include "record/collector.h"
#include "store/ledger.h"

enum desk_errand {
    DESK_LOOK,       /* only answer */
    DESK_SWITCH,     /* post `settings` in the mailbox */
    DESK_REQUEST,    /* post `request` */
    DESK_WITHDRAW,   /* take `request` back, unless the runtime has taken it up */
    DESK_LEDGER,     /* read the ledger, given `live` */
    DESK_CHECKPOINT, /* answer once all that was counted before the question is in the file */
};

struct desk_question {
    uint32_t version; /* REGION_VERSION */
    uint32_t errand;
    uint64_t image_id; /* the region's; if 0, the image is the one that `pid` has now */
    int32_t pid;
    uint32_t request; /* enum region_memory_request */
    int64_t live;
    struct region_settings settings;
};

struct desk_answer {
    int32_t failure;             /* 0 or an errno */
    uint32_t process;            /* the image's id in the recording */
    char path[PATH_MAX];         /* the recording's; absolute */
    struct region_header header; /* a copy, from before the errand */
    struct ledger_point ledger;
};

/* The number that names this recorder's desk; 0 if it has none. */
uint64_t desk_of(const struct recorder *recorder);

/* Asks, and waits for the answer. If the recorder is gone or out of reach, the error's errno is ECONNREFUSED. */
struct error *desk_ask(uint64_t desk, struct desk_question question, struct desk_answer *answer);

/* Does a DESK_SWITCH, DESK_REQUEST or DESK_WITHDRAW to a region, and nothing for other errands. */
void desk_post(struct region_header *header, const struct desk_question *question);

/* Fills `ledger` for a DESK_LEDGER. */
struct error *desk_read_ledger(struct image *image, int64_t live, struct ledger_point *ledger);

/* The socket's name, for the caller to free. */
char *desk_socket_name(uint64_t desk);
