#include "record/attach/family.h"

#include <ctype.h>
#include <errno.h>

#include "base/clock.h"
#include "base/pidfd.h"
#include "record/attach/process_lookup.h"
#include "record/launch/descendants.h"
#include "record/remote/remote_process.h"

#define LOOK_PERIOD (10 * NS_PER_MS)
#define FIRST_PATIENCE NS_PER_SECOND
#define LATER_PATIENCE (100 * NS_PER_MS) /* The recorder does nothing else meanwhile. */

enum {
    LOOKS_AFTER_A_FORK = 3, /* A child has its pid a moment before its parent lists it. */
    LOOKS_BETWEEN_SEARCHES = 50,
    MOST_TRIES = 4,
};

struct member {
    struct process_stat identity;
    bool is_added;
    uint32_t settled_image; /* Nothing more is to be tried for the image with this id. */
    unsigned tries;
    int64_t next_try;
};

struct family {
    struct recorder *recorder;
    uint64_t control_socket;
    enum attach_way way;
    bool takes_children;
    VEC(struct member) members;
    struct map known; /* the pids of the members */
    size_t descendants;

    struct watch *timer;
    bool is_due;
    long newest_pid;
    unsigned looks_since_fork;
};

static void set_due(void *family)
{
    ((struct family *)family)->is_due = true;
}

struct family *family_create(struct recorder *recorder, enum attach_way way, bool takes_children)
{
    struct family *family = xmalloc(sizeof *family);
    *family = (struct family){recorder, control_socket_id(recorder), way, takes_children};
    family->timer = recorder_watch_timer(recorder, takes_children ? LOOK_PERIOD : 10 * LOOK_PERIOD, set_due, family);
    return family;
}

/* ---- Finding processes ---- */

/* Sonde may be a descendant itself, as when it is attached to its own shell. */
static void add_member(struct family *family, pid_t pid, bool is_named)
{
    struct member member = {.is_added = is_named};
    if (pid == getpid() || map_find(&family->known, (uint64_t)pid) || !process_stat_read(pid, &member.identity))
        return;
    map_put(&family->known, (uint64_t)pid, 1);
    VEC_PUSH(&family->members, member);
}

void family_add(struct family *family, pid_t pid)
{
    add_member(family, pid, true);
}

static bool is_still_there(const struct member *member)
{
    struct process_stat now;
    return process_stat_read(member->identity.pid, &now) && now.start_ticks == member->identity.start_ticks;
}

static void note_missed(struct family *family)
{
    static const struct store_notice notice = {"unrecorded-process", NULL,
                                               "`sonde run` follows every child from its start", true, 1};
    recorder_notice(family->recorder, NULL, &notice, "a child process ended before it could be recorded");
}

/* A member stays one when its parent ends. */
static void search(struct family *family)
{
    size_t kept = 0;
    VEC_FOREACH (member, &family->members) {
        if (is_still_there(member))
            family->members.items[kept++] = *member;
        else
            map_remove(&family->known, (uint64_t)member->identity.pid);
    }
    family->members.count = kept;
    for (size_t i = 0; family->takes_children && i < family->members.count; i++) {
        CLEANUP(map_deinit) struct map children = {0};
        descendants_add_children(family->members.items[i].identity.pid, &children);
        struct map_entry child;
        for (size_t at = 0; map_next(&children, &at, &child);)
            add_member(family, (pid_t)child.key, false);
    }
}

/* /proc/loadavg ends with the newest pid, so a quiet machine costs one small read. */
static bool may_have_forked(struct family *family)
{
    char load[128];
    const char *last = remote_read_text(load, sizeof load, "/proc/loadavg") ? strrchr(load, ' ') : NULL;
    long newest = last ? strtol(last, NULL, 10) : 0;
    family->looks_since_fork = newest && newest == family->newest_pid ? family->looks_since_fork + 1 : 0;
    family->newest_pid = newest;
    return family->looks_since_fork < LOOKS_AFTER_A_FORK || family->looks_since_fork % LOOKS_BETWEEN_SEARCHES == 0;
}

/* ---- Adding them ---- */

/* An error's hint is a sentence, and a notice's remedy is a clause. */
static void explain_failure(struct attach_target *target, const struct error *error)
{
    CLEANUP(free) char *cause = xformat("has no runtime to use, since %s", error->message);
    CLEANUP(free) char *remedy = xstrdup(error->hint ? error->hint : "Start it with LD_PRELOAD=libsonde.so.");
    size_t length = strlen(remedy);
    remedy[0] = (char)tolower((unsigned char)remedy[0]);
    if (length && remedy[length - 1] == '.')
        remedy[length - 1] = '\0';
    attach_target_set_blindness(target, cause, remedy);
}

static void add_outside(struct family *family, struct attach_target *target)
{
    CLEANUP(error_free) struct error *error = attach_target_add_outside(family->recorder, target);
    struct image *image = recorder_image_of(family->recorder, target->pid);
    if (error && image && error->status != STATUS_NO_PROCESS)
        recorder_notice(family->recorder, image, &(struct store_notice){"perf-refused", "cpu", error->hint, true}, "%s",
                        error->message);
}

/* A process that has no safe point just now is sampled from outside until a later try succeeds. */
static void take_up(struct family *family, struct member *member, int64_t patience)
{
    pid_t pid = member->identity.pid;
    CLEANUP(attach_target_deinit) struct attach_target target = {.pid = pid, .name = process_name(pid)};
    CLEANUP(error_free)
    struct error *error = attach_target_add_inside(family->recorder, &target, family->way, patience);
    bool has_ended = error && error->status == STATUS_NO_PROCESS;
    if (error)
        explain_failure(&target, error);
    if (target.blindness && !has_ended)
        add_outside(family, &target);

    const struct image *image = recorder_image_of(family->recorder, pid);
    if (!member->is_added && image)
        family->descendants++;
    else if (!member->is_added && patience == LATER_PATIENCE)
        note_missed(family);
    member->is_added = true;
    bool tries_again = error && error->errno_value == EAGAIN && ++member->tries < MOST_TRIES;
    member->next_try = tries_again ? clock_monotonic_ns() + (LATER_PATIENCE << 2 * member->tries) : 0;
    if (!tries_again) {
        member->settled_image = image ? image_id(image) : 0;
        member->tries = 0;
    }
}

static void update_member(struct family *family, struct member *member, int64_t patience)
{
    pid_t pid = member->identity.pid;
    const struct image *image = recorder_image_of(family->recorder, pid);
    const struct region_header *earlier = image ? image_header(image) : NULL;
    /* After an exec the recorder goes on from outside. It takes a second to conclude that the runtime has gone. */
    bool has_execed = image && image_is_running(image) && !earlier && image_id(image) != member->settled_image;
    bool has_lost_runtime = earlier && earlier->state == REGION_EXECING && recorder_find_region(pid) < 0;
    bool is_worth_a_try =
        family->way == ATTACH_INJECTING ? has_execed || has_lost_runtime : family->way == ATTACH_AS_IT_IS && has_execed;
    if (!member->is_added || (is_worth_a_try && clock_monotonic_ns() >= member->next_try))
        take_up(family, member, patience);

    image = recorder_image_of(family->recorder, pid);
    struct region_header *header = image ? image_header(image) : NULL;
    if (header && family->takes_children && header->lease.holder == family->control_socket)
        header->lease.follows_forks = true;
}

static void update_members(struct family *family, int64_t patience)
{
    VEC_FOREACH (member, &family->members)
        update_member(family, member, patience);
}

void family_begin(struct family *family)
{
    VEC_FOREACH (member, &family->members) {
        const struct image *image = recorder_image_of(family->recorder, member->identity.pid);
        member->settled_image = image ? image_id(image) : 0;
    }
    search(family);
    update_members(family, FIRST_PATIENCE);
}

void family_update(struct family *family)
{
    bool is_last_chance = family->takes_children && recorder_live_images(family->recorder) == 0;
    if (!(family->is_due || is_last_chance) || !recorder_is_recording(family->recorder))
        return;
    family->is_due = false;
    if (family->takes_children && (may_have_forked(family) || is_last_chance))
        search(family);
    update_members(family, LATER_PATIENCE);
}

size_t family_descendants(const struct family *family)
{
    return family->descendants;
}

int64_t family_release(struct family *family)
{
    watch_cancel(TAKE(family->timer));
    search(family);
    int64_t longest_pause = 0;
    while (family->members.count && family->way != ATTACH_FROM_OUTSIDE) {
        int64_t pause = attach_target_release(VEC_POP(&family->members).identity.pid, family->control_socket);
        longest_pause = MAX(longest_pause, pause);
    }
    return longest_pause;
}

void family_destroy(struct family *family)
{
    if (!family)
        return;
    vec_deinit(&family->members);
    map_deinit(&family->known);
    free(family);
}
