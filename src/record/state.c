/* Answers the small questions and requests that any part of the recorder may put to it or to an image. */
#include "record/state.h"

#include "base/clock.h"
#include "base/files.h"
#include "store/write_samples.h"

const struct record_settings *recorder_settings(const struct recorder *recorder)
{
    return &recorder->settings;
}

struct store_writer *recorder_store(struct recorder *recorder)
{
    return recorder->store;
}

pid_t recorder_subject_pid(const struct recorder *recorder)
{
    return recorder->subject.pid;
}

bool recorder_subject_is_outside(const struct recorder *recorder)
{
    return recorder->subject.is_outside;
}

void recorder_add_reaped_faults(struct recorder *recorder, uint64_t faults)
{
    recorder->reaped_faults += faults;
}

uint64_t recorder_reaped_faults(const struct recorder *recorder)
{
    return recorder->reaped_faults;
}

const char *recorder_path(const struct recorder *recorder)
{
    return recorder->path;
}

bool recorder_is_recording(const struct recorder *recorder)
{
    return recorder->store != NULL;
}

int64_t recorder_time(const struct recorder *recorder, uint64_t monotonic)
{
    return (int64_t)((uint64_t)recorder->time_at_start + (monotonic - recorder->started));
}

struct watch *recorder_watch_fd(struct recorder *recorder, int fd, watch_callback *callback, void *context)
{
    return loop_watch_fd(recorder->loop, fd, callback, context);
}

bool recorder_is_settled(const struct recorder *recorder)
{
    return recorder_now() - recorder->started >= 5 * NS_PER_SECOND;
}

uint64_t recorder_routine_period(const struct recorder *recorder)
{
    return (recorder_is_settled(recorder) ? 250 : 100) * NS_PER_MS;
}

struct watch *recorder_watch_timer(struct recorder *recorder, uint64_t period, watch_callback *callback, void *context)
{
    return loop_watch_timer(recorder->loop, period, callback, context);
}

struct watch *service_watch_fd(struct recorder *recorder, int fd, watch_callback *callback, void *context)
{
    return loop_watch_fd(recorder->service, fd, callback, context);
}

struct watch *service_watch_timer(struct recorder *recorder, uint64_t period, watch_callback *callback, void *context)
{
    return loop_watch_timer(recorder->service, period, callback, context);
}

struct loop *service_lock(struct recorder *recorder)
{
    return loop_lock(recorder->service);
}

void recorder_request_checkpoint(struct recorder *recorder)
{
    recorder->checkpoint_is_due = true;
    loop_wake(recorder->loop);
}

void recorder_notice(struct recorder *recorder, const struct image *image, const struct store_notice *notice,
                     const char *format, ...)
{
    if (!recorder->store)
        return;
    va_list arguments;
    va_start(arguments, format);
    CLEANUP(free) char *message = xvformat(format, arguments);
    va_end(arguments);
    store_add_notice(recorder->store, image ? image->id : 0, notice, message);
}

struct image *recorder_image_of(const struct recorder *recorder, pid_t pid)
{
    return recorder_find_image(&recorder->image_of_pid, (uint32_t)pid);
}

struct image *recorder_find_image(const struct map *map, uint64_t key)
{
    uint64_t image = 0;
    map_get(map, key, &image);
    return (struct image *)(uintptr_t)image;
}

/* ---- Images ---- */

struct recorder *image_recorder(const struct image *image)
{
    return image->recorder;
}

uint32_t image_id(const struct image *image)
{
    return image->id;
}

pid_t image_pid(const struct image *image)
{
    return image->pid;
}

const char *image_name(const struct image *image)
{
    return image->name ? image->name : "[unknown]";
}

const char *image_file_name(const struct image *image)
{
    return image->executable ? path_basename(image->executable) : "";
}

uint64_t image_started(const struct image *image)
{
    return image->started;
}

struct region_header *image_header(const struct image *image)
{
    return image->view.header;
}

enum region_state image_state(const struct image *image)
{
    uint32_t state = image->view.header ? atomic_load_explicit(&image->view.header->state, memory_order_acquire) : 0;
    return state <= REGION_SUPERSEDED ? state : REGION_RUNNING;
}

bool image_is_running(const struct image *image)
{
    return (image->ending == ENDING_NONE || image->ending == ENDING_DETACHED) && image_state(image) != REGION_EXECING;
}

void image_set_cpu_source(struct image *image, const char *source, uint32_t hz)
{
    image->outside_source = source;
    image->outside_hz = hz;
}

bool image_is_sampled_outside(const struct image *image)
{
    return image->outside_source != NULL;
}

void image_add_cpu(struct image *image, struct store_key key, uint64_t time)
{
    image_add_samples(image, key, time, 1);
}

void image_add_samples(struct image *image, struct store_key key, uint64_t time, uint64_t samples)
{
    store_add(image->store, key, &(struct store_counters){.cpu = (int64_t)time, .cpu_samples = (int64_t)samples});
    TELL_COLLECTORS(image, cpu, key, time)
}

void image_time_sample(struct image *image, struct store_key key, uint64_t weight, uint64_t monotonic)
{
    store_add_sample(image->store, SAMPLES_CPU,
                     (struct stored_sample){image_time(image, monotonic), (int64_t)weight, key, .count = 1});
}

int64_t image_time(const struct image *image, uint64_t monotonic)
{
    uint64_t now = recorder_now();
    return recorder_time(image->recorder, MIN(MAX(monotonic, image->started), now));
}

uint64_t image_ended(const struct image *image)
{
    uint64_t said = image_state(image) == REGION_RUNNING ? 0 : image->view.header->ended;
    return said ? said : recorder_now();
}
