/* The process table knows which images there are: how each arrives, who its parent is, and when it has ended.
 *
 * The loop's callbacks only take notes here. Images are made and ended in process_table_update(), which runs when no
 * collector is at work, so an image never goes away under one. */
#include "record/state.h"

#include <errno.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include "base/error.h"
#include "base/files.h"
#include "base/text.h"
#include "record/patch/plan_server.h"
#include "region/lease_end.h"
#include "unwind/maps.h"

enum {
    SPARE_DESCRIPTORS = 64, /* pidfds leave these for the socket, the store and /proc */
    MAX_ENDED = 1 << 16,    /* pids whose last image is remembered */
    SWITCH_OFF_PAUSE_US = 500,
    SWITCH_OFF_PAUSES = 10,
    MAX_MAPS_SIZE = 64 << 20,
};

bool recorder_follows(const struct recorder *recorder, pid_t pid)
{
    return recorder_find_image(&recorder->image_of_pid, (uint32_t)pid);
}

static void forget(struct map *map, uint64_t key, const struct image *image)
{
    if (recorder_find_image(map, key) == image)
        map_remove(map, key);
}

static void mark_ended(struct image *image, enum image_ending ending)
{
    if (image->ending == ENDING_NONE)
        image->ending = ending;
    image->recorder->has_endings = true;
}

static void on_process_exit(void *context)
{
    struct image *image = context;
    image_read_cpu(image); /* The clock is gone once the parent has reaped the process. */
    mark_ended(image, ENDING_GONE);
}

/* A zombie counts as alive, so without a pidfd the end of a process is seen only when it has been reaped. */
static bool is_alive(pid_t pid)
{
    return kill(pid, 0) == 0 || errno != ESRCH;
}

static void watch_process(struct image *image)
{
    struct recorder *recorder = image->recorder;
    if (recorder->live_images <= recorder->pidfd_budget)
        image->pidfd = (int)syscall(SYS_pidfd_open, image->pid, 0);
    if (image->pidfd >= 0)
        image->watch = loop_watch_fd(recorder->loop, image->pidfd, on_process_exit, image);
    if (!image->watch && !is_alive(image->pid))
        mark_ended(image, ENDING_GONE);
}

static void list_image(struct recorder *recorder, struct image *image)
{
    SERVICE_LOCK(recorder);
    TAILQ_INSERT_TAIL(&recorder->images, image, link);
    recorder->live_images++;
    recorder->total_images++;
    map_put(&recorder->image_of_pid, (uint32_t)image->pid, (uintptr_t)image);
    if (image->region_id && !recorder_find_image(&recorder->image_of_region, image->region_id))
        map_put(&recorder->image_of_region, image->region_id, (uintptr_t)image);
}

static void unlist_image(struct recorder *recorder, struct image *image)
{
    SERVICE_LOCK(recorder);
    TAILQ_REMOVE(&recorder->images, image, link);
    recorder->live_images--;
    forget(&recorder->image_of_pid, (uint32_t)image->pid, image);
    forget(&recorder->image_of_region, image->region_id, image);
}

static void remove_image(struct recorder *recorder, struct image *image)
{
    unlist_image(recorder, image);
    watch_cancel(image->watch);
    if (image->pidfd >= 0)
        close(image->pidfd);
    image_destroy(image);
}

static void end_image(struct recorder *recorder, struct image *image)
{
    image_end(image);
    child_accounts_end_image(image);
    if (recorder->ended_of_pid.count == MAX_ENDED)
        map_clear(&recorder->ended_of_pid);
    map_put(&recorder->ended_of_pid, (uint32_t)image->pid, image->id);
    remove_image(recorder, image);
}

static uint32_t find_parent(const struct recorder *recorder, const struct region_header *header, pid_t pid)
{
    const struct image *parent = recorder_find_image(&recorder->image_of_region, header->parent_image_id);
    if (parent || header->pid != pid)
        return parent ? parent->id : 0;
    parent = recorder_find_image(&recorder->image_of_pid, (uint32_t)header->parent_pid);
    uint64_t ended = 0;
    map_get(&recorder->ended_of_pid, (uint32_t)header->parent_pid, &ended);
    return parent ? parent->id : (uint32_t)ended;
}

/* Ends the image that had this pid until now. Returns its id if the same process goes on in the new one, else 0. */
static uint32_t end_predecessor(struct recorder *recorder, pid_t pid, const struct region_header *header)
{
    struct image *earlier = recorder_find_image(&recorder->image_of_pid, (uint32_t)pid);
    if (!earlier)
        return 0;
    uint32_t origin = header ? header->origin : REGION_ORIGIN_EXEC;
    bool goes_on = origin != REGION_ORIGIN_FORK && image_state(earlier) != REGION_EXITED;
    earlier->has_successor = true;
    earlier->ending = !goes_on ? ENDING_GONE : origin == REGION_ORIGIN_RESET ? ENDING_RESET : ENDING_EXEC;
    if (goes_on && header && header->cpu_at_start > earlier->cpu_at_start)
        earlier->totals.cpu_time = header->cpu_at_start - earlier->cpu_at_start;

    uint32_t id = earlier->id;
    end_image(recorder, earlier);
    return goes_on ? id : 0;
}

static const char *origin_name(const struct recorder *recorder, const struct image_birth *birth, bool is_found)
{
    uint32_t origin = birth->view.header ? birth->view.header->origin : REGION_ORIGIN_EXEC;
    if (!birth->parent && recorder->settings.mode != RECORD_RUN && is_found)
        return "attach";
    if (!birth->parent && birth->pid == recorder->subject.pid && origin == REGION_ORIGIN_EXEC)
        return "launch";
    return origin == REGION_ORIGIN_FORK ? "fork" : origin == REGION_ORIGIN_RESET ? "reset" : "exec";
}

static struct image *add_image(struct recorder *recorder, pid_t pid, struct region_view view, bool is_found)
{
    struct image_birth birth = {.pid = pid, .view = view, .parent = end_predecessor(recorder, pid, view.header)};
    bool is_new_process = !birth.parent;
    if (is_new_process && view.header)
        birth.parent = find_parent(recorder, view.header, pid);
    birth.origin = origin_name(recorder, &birth, is_found);

    struct image *image = image_create(recorder, &birth);
    list_image(recorder, image);
    watch_process(image);
    if (is_new_process && view.header)
        child_accounts_add_process(image,
                                   recorder_find_image(&recorder->image_of_region, view.header->parent_image_id));
    image_begin(image, &birth);
    return image;
}

/* ---- Arrivals ---- */

static void note_refusal(struct recorder *recorder, int cause)
{
    struct store_notice notice = {"unrecorded-process", NULL,
                                  "raise the limits on open files and memory (ulimit -n, -v)", true, 1};
    if (cause == EPROTO)
        notice.remedy = "use the same version of sonde and libsonde";
    recorder_notice(recorder, NULL, &notice, "a process is not recorded: %s",
                    cause == EPROTO ? "its runtime is of another version" : strerror(cause));
}

/* Once the recording has ended, a newcomer is told to stop counting. */
static void turn_away(struct region_view *view)
{
    if (view->header->wanted.cpu_hz || view->header->wanted.heap_interval || view->header->wanted.trace.mode)
        region_view_switch_off(view);
    region_view_deinit(view);
}

static void admit(struct recorder *recorder, struct arrival arrival)
{
    struct region_view view;
    if (arrival.failure || !region_view_init(&view, arrival.chunk))
        note_refusal(recorder, arrival.failure ? arrival.failure : EPROTO);
    else if (recorder->store)
        add_image(recorder, arrival.pid, view, false);
    else
        turn_away(&view);
}

static void take_arrivals(struct recorder *recorder)
{
    CLEANUP(vec_deinit) arrival_vec announcements = chunks_take_announcements(recorder);
    VEC_FOREACH (announcement, &announcements)
        admit(recorder, *announcement);
    chunks_settle(recorder);
}

/* ---- Processes that are found ---- */

struct image *process_table_add_region(struct recorder *recorder, pid_t pid, struct mapped_chunk first)
{
    struct region_view view;
    return region_view_init(&view, first) ? add_image(recorder, pid, view, true) : NULL;
}

struct error *recorder_add_process(struct recorder *recorder, pid_t pid, int shmid, struct image **out)
{
    if (!is_alive(pid))
        return error_new(STATUS_NO_PROCESS, "there is no process %d", (int)pid);
    if (shmid < 0) {
        *out = add_image(recorder, pid, (struct region_view){0}, true);
        return NULL;
    }
    struct mapped_chunk first;
    errno = -chunk_map_segment(shmid, pid, &first);
    if (errno)
        return error_errno(errno == EACCES ? STATUS_NOT_PERMITTED : STATUS_FAILED,
                           "cannot read the counters of process %d", (int)pid);
    *out = process_table_add_region(recorder, pid, first);
    if (!*out)
        return error_hint(error_new(STATUS_FAILED, "process %d has another version of Sonde's runtime", (int)pid),
                          "Use the sonde that came with its libsonde.");
    (*out)->shmid = shmid;
    return NULL;
}

static bool is_current_region(int shmid, pid_t pid)
{
    struct mapped_chunk chunk;
    if (chunk_map_segment(shmid, pid, &chunk) != 0)
        return false;
    const struct region_header *header = chunk.base;
    bool is_current = chunk.size >= REGION_SEGMENT_SIZE && header->magic == REGION_MAGIC &&
                      (header->version != REGION_VERSION || header->state != REGION_SUPERSEDED);
    chunk_unmap(&chunk);
    return is_current;
}

/* In /proc/PID/maps a segment is named /SYSV and its key, and has its id in the place of the inode. */
int recorder_find_region(pid_t pid)
{
    CLEANUP(free) char *path = xformat("/proc/%d/maps", (int)pid);
    CLEANUP(buffer_deinit) struct buffer maps = {0};
    error_free(file_read(path, MAX_MAPS_SIZE, &maps));
    struct maps_entry entry;
    for (char *rest = maps.data; maps_next(&rest, &entry);) {
        if (text_starts_with(entry.path, "/SYSV00000000") && is_current_region((int)entry.inode, pid))
            return (int)entry.inode;
    }
    return -1;
}

void image_note_exec(struct image *image)
{
    mark_ended(image, ENDING_EXEC);
}

/* ---- Endings ---- */

/* Returns false if no image has had this pid. */
static bool apply_status(struct recorder *recorder, pid_t pid, int wait_status)
{
    struct image *image = recorder_find_image(&recorder->image_of_pid, (uint32_t)pid);
    if (image) {
        image->has_status = true;
        image->wait_status = wait_status;
        return true;
    }
    uint64_t ended;
    if (!map_get(&recorder->ended_of_pid, (uint32_t)pid, &ended))
        return false;
    store_correct_ending(recorder->store, (uint32_t)ended, WIFSIGNALED(wait_status), wait_status_number(wait_status));
    return true;
}

static void match_status(struct recorder *recorder, struct child_status child)
{
    if (child.is_namespaced ? !child_accounts_claim(&recorder->child_accounts, child.pid)
                            : !apply_status(recorder, child.pid, child.wait_status))
        losses_report_unrecorded_child(recorder, child.wait_status);
}

static void take_all_arrivals(struct recorder *recorder)
{
    chunks_receive(recorder);
    take_arrivals(recorder);
}

/* A child announces itself before it ends. So once the socket is drained, a child that is still unknown never did. */
static void take_statuses(struct recorder *recorder)
{
    while (recorder->statuses.count) {
        size_t count = recorder->statuses.count;
        take_all_arrivals(recorder);
        for (size_t i = 0; i < count; i++)
            match_status(recorder, recorder->statuses.items[i]);
        recorder->statuses.count -= count;
        memmove(recorder->statuses.items, recorder->statuses.items + count,
                recorder->statuses.count * sizeof(struct child_status));
    }
}

bool recorder_process_ended(struct recorder *recorder, pid_t pid, int wait_status)
{
    if (!recorder->store)
        return false;
    take_all_arrivals(recorder);
    bool is_recorded = apply_status(recorder, pid, wait_status);
    struct image *image = recorder_find_image(&recorder->image_of_pid, (uint32_t)pid);
    if (image)
        on_process_exit(image);
    return is_recorded;
}

static void conclude(struct recorder *recorder, struct image *image)
{
    if (image->ending == ENDING_EXEC)
        add_image(recorder, image->pid, (struct region_view){0}, true); /* which ends this one */
    else
        end_image(recorder, image);
}

void process_table_update(struct recorder *recorder)
{
    take_arrivals(recorder);
    while (recorder->has_endings) {
        /* Whatever an ended process sent is in the socket by now. It may be the image that followed an exec, and
         * then the exit belongs to that one. */
        recorder->has_endings = false;
        take_all_arrivals(recorder);
        if (recorder->has_endings)
            continue;
        for (struct image *image = TAILQ_FIRST(&recorder->images), *next; image; image = next) {
            next = TAILQ_NEXT(image, link);
            if (image->ending != ENDING_NONE)
                conclude(recorder, image);
        }
    }
    take_statuses(recorder);
}

static void follow_found_region(struct recorder *recorder, const struct image *image)
{
    enum region_state state = image_state(image);
    int shmid = state == REGION_EXECING || state == REGION_SUPERSEDED ? recorder_find_region(image->pid) : -1;
    struct image *successor;
    if (shmid >= 0 && shmid != image->shmid)
        error_free(recorder_add_process(recorder, image->pid, shmid, &successor));
}

void process_table_poll(struct recorder *recorder)
{
    for (struct image *image = TAILQ_FIRST(&recorder->images), *next; image; image = next) {
        next = TAILQ_NEXT(image, link);
        if (!image->watch && !is_alive(image->pid))
            mark_ended(image, ENDING_GONE);
        else if (image->shmid >= 0)
            follow_found_region(recorder, image);
    }
}

static bool all_switched_off(const struct recorder *recorder)
{
    for (struct image *image = TAILQ_FIRST(&recorder->images); image; image = TAILQ_NEXT(image, link)) {
        if (image->view.header && image_state(image) == REGION_RUNNING)
            return false;
    }
    return true;
}

void process_table_detach(struct recorder *recorder)
{
    take_all_arrivals(recorder);
    process_table_poll(recorder);
    process_table_update(recorder);
    bool switches_off = !recorder->settings.passive;
    for (struct image *image = TAILQ_FIRST(&recorder->images); image; image = TAILQ_NEXT(image, link)) {
        if (image->view.header)
            losses_report(image); /* while the switches are still the program's */
        image->ending = ENDING_DETACHED;
        if (image->view.header && switches_off && recorder->settings.mode == RECORD_ATTACH)
            region_lease_end(image->view.header, recorder->control_socket);
        else if (image->view.header && switches_off)
            region_view_switch_off(&image->view);
    }
    /* A busy program answers at its next allocation, and its counters then stand still for the last reading. */
    for (int i = 0; switches_off && i < SWITCH_OFF_PAUSES && !all_switched_off(recorder); i++)
        usleep(SWITCH_OFF_PAUSE_US);
    while (!TAILQ_EMPTY(&recorder->images))
        end_image(recorder, TAILQ_FIRST(&recorder->images));
    VEC_FOREACH (child, &recorder->statuses)
        match_status(recorder, *child);
    recorder->statuses.count = 0;
    child_accounts_compare_cpu(recorder);
}

void process_table_init(struct recorder *recorder)
{
    TAILQ_INIT(&recorder->images);
    struct rlimit files = {0};
    getrlimit(RLIMIT_NOFILE, &files);
    files.rlim_cur = files.rlim_max;
    setrlimit(RLIMIT_NOFILE, &files);
    getrlimit(RLIMIT_NOFILE, &files);
    recorder->pidfd_budget = files.rlim_cur > SPARE_DESCRIPTORS ? (files.rlim_cur - SPARE_DESCRIPTORS) / 2 : 0;
}

void process_table_deinit(struct recorder *recorder)
{
    while (!TAILQ_EMPTY(&recorder->images))
        remove_image(recorder, TAILQ_FIRST(&recorder->images));
    listener_destroy(recorder->listener);
    plan_server_destroy(recorder->plan_server);
    VEC_FOREACH (arrival, &recorder->arrivals)
        chunk_unmap(&arrival->chunk);
    vec_deinit(&recorder->arrivals);
    vec_deinit(&recorder->statuses);
    map_deinit(&recorder->image_of_pid);
    map_deinit(&recorder->image_of_region);
    map_deinit(&recorder->ended_of_pid);
    map_deinit(&recorder->child_accounts.inner_pids);
}
