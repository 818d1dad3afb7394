/* The recorder's own state, for the files of its core. Collectors use collector.h instead.
 *
 * The core is layered. Each file calls only the files after it in this list, which tests/test_structure.py holds:
 *
 *     recorder.c       creates and ends the recording, and decides when a checkpoint is due
 *     service.c        starts the service thread, and shows programs that the recorder is at work
 *     process_table.c  takes images in, and sees them end
 *     child_accounts.c tests the processes against what the kernel says of children
 *     image.c          saves one image, part by part
 *     pages/           reads the region: recycle.c, cells.c, baseline.c, labels.c, records.c, stacks.c,
 *                      threads.c and pages.c
 *     losses.c         writes the notices about what is missing
 *     chunks.c         brings shared memory to its image
 *     state.c          answers small questions about the recorder and its images
 *     names/names.c    turns addresses into locations, and has them named
 *     listener.c, pages/region_view.c and loop.c know nothing of the recorder
 *
 * Control goes the other way only through the callbacks of collectors and of the loop. */
#pragma once

#include "record/child_accounts.h"
#include "record/image.h"
#include "record/listener.h"
#include "record/recorder.h"

struct active_collector {
    const struct collector *collector;
    void *state;
};

struct child_status {
    pid_t pid;
    int wait_status;
    bool is_namespaced; /* the pid is of the parent's namespace, which is not the recorder's */
};

typedef VEC(struct arrival) arrival_vec;

struct recorder {
    struct record_settings settings;
    struct record_subject subject;
    char *path;
    struct loop *loop;          /* the main thread's */
    struct store_writer *store; /* NULL once the recording has ended */
    struct names *names;
    uint64_t control_socket; /* its id; 0 if the recorder has none */
    struct git_probe *git;
    struct error *failure;
    VEC(struct active_collector) collectors;

    uint64_t started;      /* on the monotonic clock */
    int64_t time_at_start; /* the same instant on the recording's axis */
    int64_t unix_at_start;
    int64_t checkpoint_time;
    struct watch *poll_timer, *checkpoint_timer, *duration_timer;
    uint64_t poll_period;
    _Atomic bool checkpoint_is_due;
    bool poll_is_due, end_is_due;
    _Atomic uint64_t checkpoints_begun;

    /* These belong to service.c. */
    struct loop *service;
    bool service_has_started;
    clockid_t main_clock; /* the CPU clock of the main thread */
    _Atomic uint64_t steps;
    uint64_t last_progress;
    uint64_t heartbeat; /* counts the beats; the service lock covers it */

    /* The service lock covers these. Only the main thread changes the last three, so it can read them without it. */
    struct listener *listener;
    struct plan_server *plan_server; /* It is made at the first request. */
    arrival_vec arrivals;            /* chunks that wait for their image to be made */
    bool listener_is_paused;
    TAILQ_HEAD(, image) images;
    struct map image_of_pid, image_of_region;

    VEC(struct child_status) statuses; /* ends of children that wait to be matched with an image */
    struct map ended_of_pid;           /* the id in `process` of each pid's last image */
    size_t live_images, total_images;
    size_t pidfd_budget;
    size_t explained_children; /* unrecorded children that a notice has named, and whose end is still to come */
    struct child_accounts child_accounts;
    uint64_t reaped_faults;
    bool has_endings, has_phases, has_unrecorded_process;
};

/* The list in collectors.c, which ends with NULL. */
extern const struct collector *const all_collectors[];

/* Looks an image up in `image_of_pid` or `image_of_region`. Returns NULL if none has this key. */
struct image *recorder_find_image(const struct map *images, uint64_t key);

/* ---- chunks.c ---- */

/* Maps the chunks that the image's header lists and the recorder lacks, and returns how many it lists. Either thread
 * may call this. */
uint32_t chunks_map(struct image *image);
/* Also makes their pages readable, which only the main thread may do. It calls no collector. */
void chunks_fetch(struct image *image);
/* Receives all that has been sent to the recorder's socket so far. */
void chunks_receive(struct recorder *recorder);
/* Takes over the first chunks that have arrived. Each announces a new image. */
arrival_vec chunks_take_announcements(struct recorder *recorder);
/* Call this once those images are made. It hands out the chunks that came early, and drops those that have no image. */
void chunks_settle(struct recorder *recorder);

/* ---- service.c ---- */

/* Call this before each step of the main loop. The first call starts the service thread. */
void service_note_step(struct recorder *recorder);

/* ---- process_table.c: which images there are, and how each ends ---- */

void process_table_init(struct recorder *recorder);
void process_table_deinit(struct recorder *recorder);
/* Takes in the images that have announced themselves, and ends those that are over. */
void process_table_update(struct recorder *recorder);
/* Looks for the ends and successors that no event announces. */
void process_table_poll(struct recorder *recorder);
/* Switches off and ends every image. */
void process_table_detach(struct recorder *recorder);
/* The image of a region that was mapped elsewhere, for tests and fuzzers that play the runtime's part. */
struct image *process_table_add_region(struct recorder *recorder, pid_t pid, struct mapped_chunk first);

/* Calls `callback` of each collector that follows the image, with its own state, the image and these arguments. */
#define TELL_COLLECTORS(image, callback, ...)                                                    \
    for (size_t at_ = 0; at_ < (image)->recorder->collectors.count; at_++) {                     \
        const struct collector *collector_ = (image)->recorder->collectors.items[at_].collector; \
        if (collector_->callback && (image)->collector_states[at_])                              \
            collector_->callback((image)->collector_states[at_], (image), ##__VA_ARGS__);        \
    }
