/* Says so when an attach records a parent whose work is done by children that it does not record, as a server's master
 * process with its workers. */
#include <time.h>

#include "base/clock.h"
#include "base/units.h"
#include "record/launch/descendants.h"
#include "record/state.h"

#define LEAST_BUSY (20 * NS_PER_MS)

struct parent {
    int64_t cpu_at_start;
    struct map descendants; /* from each pid to its CPU time when the image began */
};

static int64_t cpu_time(pid_t pid)
{
    clockid_t clock;
    struct timespec time;
    if (clock_getcpuclockid(pid, &clock) != 0 || clock_gettime(clock, &time) != 0)
        return 0;
    return time.tv_sec * NS_PER_SECOND + time.tv_nsec;
}

/* Those that are recorded are left out with all below them, since they speak for themselves. */
static void list_descendants(const struct recorder *recorder, pid_t parent, struct map *cpu_of_pid)
{
    CLEANUP(vec_deinit) VEC(pid_t) parents = {0};
    VEC_PUSH(&parents, parent);
    while (parents.count) {
        CLEANUP(map_deinit) struct map children = {0};
        descendants_add_children(VEC_POP(&parents), &children);
        struct map_entry child;
        for (size_t at = 0; map_next(&children, &at, &child);) {
            pid_t pid = (pid_t)child.key;
            if (pid == getpid() || recorder_image_of(recorder, pid) || map_find(&recorder->ended_of_pid, child.key) ||
                map_find(cpu_of_pid, child.key))
                continue;
            map_put(cpu_of_pid, child.key, (uint64_t)cpu_time(pid));
            VEC_PUSH(&parents, pid);
        }
    }
}

static void *on_begin(void *recorder, struct image *image)
{
    struct parent *self = xmalloc(sizeof *self);
    *self = (struct parent){.cpu_at_start = cpu_time(image_pid(image))};
    list_descendants(recorder, image_pid(image), &self->descendants);
    return self;
}

static void on_checkpoint(void *own, struct image *image, bool last)
{
    const struct parent *self = own;
    if (!last || image->ending != ENDING_DETACHED)
        return;
    CLEANUP(map_deinit) struct map now = {0};
    list_descendants(image->recorder, image_pid(image), &now);
    int64_t total = 0;
    struct map_entry child;
    for (size_t at = 0; map_next(&now, &at, &child);) {
        uint64_t earlier = 0;
        map_get(&self->descendants, child.key, &earlier);
        total += MAX((int64_t)(child.value - earlier), 0);
    }
    int64_t own_cpu = cpu_time(image_pid(image)) - self->cpu_at_start;
    if (total >= LEAST_BUSY && total > own_cpu)
        recorder_notice(image->recorder, image, &(struct store_notice){"busy-children", NULL, "add --children"},
                        "%s %s, while its %zu child %s, not recorded, used %s of CPU", image_name(image),
                        own_cpu < total / 10 ? "was nearly idle" : "did less", now.count,
                        now.count == 1 ? "process" : "processes", format_duration(total).text);
}

static void on_end(void *own, struct image *image)
{
    (void)image;
    struct parent *self = own;
    map_deinit(&self->descendants);
    free(self);
}

static struct error *start(struct recorder *recorder, void **state)
{
    if (recorder->settings.mode == RECORD_ATTACH && !recorder->settings.passive && !recorder->settings.takes_children)
        *state = recorder;
    return NULL;
}

const struct collector collector_busy_children = {
    .start = start,
    .image_begin = on_begin,
    .image_checkpoint = on_checkpoint,
    .image_end = on_end,
};
