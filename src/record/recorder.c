#include "record/state.h"

#include <sys/resource.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/units.h"
#include "record/output_name.h"
#include "record/provenance/git.h"
#include "record/provenance/provenance.h"
#include "store/write_samples.h"

/* An ended thread holds its pages until the next poll, so polls come faster at first, and while many threads end. */
#define SHORTEST_POLL (10 * NS_PER_MS)
#define USUAL_POLL (100 * NS_PER_MS)
#define MANY_THREADS 32

size_t recorder_live_images(const struct recorder *recorder)
{
    size_t count = 0;
    for (struct image *image = TAILQ_FIRST(&recorder->images); image; image = TAILQ_NEXT(image, link))
        count += image->ending == ENDING_NONE;
    return count;
}

pid_t recorder_helper(const struct recorder *recorder)
{
    return git_probe_pid(recorder->git);
}

size_t recorder_total_images(const struct recorder *recorder)
{
    return recorder->total_images;
}

bool recorder_has_phases(const struct recorder *recorder)
{
    return recorder->store ? store_has_phases(recorder->store) : recorder->has_phases;
}

void recorder_show_progress(struct recorder *recorder, void (*show)(const char *label, uint64_t done, uint64_t total))
{
    if (recorder->names)
        names_show_progress(recorder->names, show);
}

/* ---- Beginning ---- */

static void open_run(struct recorder *recorder)
{
    recorder->started = recorder_now();
    recorder->unix_at_start = clock_realtime_ns();
    recorder->time_at_start = store_begin_run(recorder->store, recorder->unix_at_start);
    recorder->names = names_create(recorder->store, &recorder->settings, store_is_appending(recorder->store));
}

static struct error *start_collectors(struct recorder *recorder)
{
    for (const struct collector *const *collector = all_collectors; *collector; collector++) {
        void *state = NULL;
        TRY((*collector)->start(recorder, &state));
        if (state)
            VEC_PUSH(&recorder->collectors, (struct active_collector){*collector, state});
    }
    return NULL;
}

static void set_flag(void *flag)
{
    *(bool *)flag = true;
}

static void on_checkpoint_timer(void *recorder)
{
    ((struct recorder *)recorder)->checkpoint_is_due = true;
}

static struct error *set_up(struct recorder *recorder)
{
    TRY(loop_create(&recorder->loop));
    TRY(loop_create(&recorder->service));
    TRY(output_open(&recorder->settings, &recorder->subject, &recorder->path, &recorder->store));
    store_set_max_size(recorder->store, recorder->settings.max_size);
    store_set_sample_budget(recorder->store, recorder->settings.sample_budget);
    open_run(recorder);
    return start_collectors(recorder);
}

struct error *recorder_create(const struct record_settings *settings, const struct record_subject *subject,
                              struct recorder **out)
{
    struct recorder *recorder = xmalloc(sizeof *recorder);
    *recorder = (struct recorder){.settings = *settings, .subject = *subject};
    process_table_init(recorder);
    struct error *error = set_up(recorder);
    if (error)
        recorder_destroy(recorder);
    else
        *out = recorder;
    return error;
}

void recorder_begin(struct recorder *recorder)
{
    const struct record_settings *settings = &recorder->settings;
    store_writer_confirm(recorder->store);
    recorder->git = git_probe_start(recorder);
    provenance_write(recorder, &recorder->subject);
    recorder->failure = store_save(recorder->store); /* from here on, a killed recorder leaves a recording */
    recorder->end_is_due = recorder->failure != NULL;
    recorder->poll_period = SHORTEST_POLL;
    recorder->poll_timer = loop_watch_timer(recorder->loop, recorder->poll_period, set_flag, &recorder->poll_is_due);
    recorder->checkpoint_timer = loop_watch_timer(recorder->loop, settings->interval, on_checkpoint_timer, recorder);
    if (settings->duration)
        recorder->duration_timer =
            loop_watch_timer(recorder->loop, settings->duration, set_flag, &recorder->end_is_due);
}

/* ---- Checkpoints ---- */

static void save_own_cost(struct recorder *recorder, bool last)
{
    struct rusage usage = {0};
    getrusage(RUSAGE_SELF, &usage);
    store_update_run(recorder->store, KNOWN_IF(last, recorder->checkpoint_time),
                     clock_read_ns(CLOCK_PROCESS_CPUTIME_ID), usage.ru_maxrss * 1024);
}

static void commit(struct recorder *recorder, bool last)
{
    static const struct store_notice oversized = {"over-max-size", NULL, "raise --max-size", false};
    VEC_FOREACH (active, &recorder->collectors) {
        if (active->collector->checkpoint)
            active->collector->checkpoint(active->state, last);
    }
    names_resolve(recorder->names);
    if (store_is_oversized(recorder->store))
        recorder_notice(recorder, NULL, &oversized,
                        "the recording is larger than %s: its stacks and totals alone need more",
                        format_size((int64_t)recorder->settings.max_size).text);
    save_own_cost(recorder, last);
    struct error *error = store_commit(recorder->store, recorder->checkpoint_time);
    recorder->end_is_due |= error != NULL;
    if (recorder->failure)
        error_free(error);
    else
        recorder->failure = error;
}

void recorder_checkpoint(struct recorder *recorder)
{
    recorder->checkpoint_is_due = false;
    if (!recorder->store)
        return;
    recorder->checkpoints_begun++;
    process_table_update(recorder);
    recorder->checkpoint_time = recorder_time(recorder, recorder_now());
    for (struct image *image = TAILQ_FIRST(&recorder->images); image; image = TAILQ_NEXT(image, link))
        image_checkpoint(image);
    commit(recorder, false);
}

/* ---- Ending ---- */

static void close_recording(struct recorder *recorder)
{
    VEC_FOREACH (active, &recorder->collectors) {
        if (active->collector->finish)
            active->collector->finish(active->state);
    }
    vec_deinit(&recorder->collectors);
    git_probe_destroy(TAKE(recorder->git));
    watch_cancel(TAKE(recorder->poll_timer));
    watch_cancel(TAKE(recorder->checkpoint_timer));
    watch_cancel(TAKE(recorder->duration_timer));
    names_destroy(TAKE(recorder->names));
    recorder->has_phases |= recorder->store && store_has_phases(recorder->store);
    store_writer_destroy(TAKE(recorder->store));
}

static void end_recording(struct recorder *recorder)
{
    if (!recorder->store)
        return;
    process_table_detach(recorder);
    losses_report_nothing(recorder);
    recorder->checkpoint_time = recorder_time(recorder, recorder_now());
    names_resolve(recorder->names); /* while git may still be at work */
    git_probe_finish(recorder->git);
    commit(recorder, true);
    close_recording(recorder);
}

struct error *recorder_finish(struct recorder *recorder)
{
    end_recording(recorder);
    return TAKE(recorder->failure);
}

static void poll_images(struct recorder *recorder)
{
    size_t ended = 0;
    for (struct image *image = TAILQ_FIRST(&recorder->images); image; image = TAILQ_NEXT(image, link))
        ended += image_poll(image);
    uint64_t longest = ended ? USUAL_POLL : recorder_routine_period(recorder);
    recorder->poll_period = ended >= MANY_THREADS ? SHORTEST_POLL : MIN(2 * recorder->poll_period, longest);
    watch_set_rough_period(recorder->poll_timer, recorder->poll_period);
}

void recorder_step(struct recorder *recorder, int timeout_ms)
{
    service_note_step(recorder);
    bool has_work = recorder->has_endings || recorder->statuses.count || (recorder->end_is_due && recorder->store);
    loop_step(recorder->loop, has_work ? 0 : timeout_ms);
    if (recorder->poll_is_due)
        process_table_poll(recorder);
    process_table_update(recorder);
    if (recorder->end_is_due)
        end_recording(recorder);
    else if (recorder->checkpoint_is_due && (!recorder->store || store_can_commit(recorder->store)))
        recorder_checkpoint(recorder);
    else if (recorder->poll_is_due && recorder->store)
        poll_images(recorder);
    recorder->poll_is_due = false;
}

void recorder_destroy(struct recorder *recorder)
{
    if (!recorder)
        return;
    loop_stop_thread(recorder->service);
    process_table_deinit(recorder);
    close_recording(recorder);
    loop_destroy(recorder->loop);
    loop_destroy(recorder->service);
    error_free(recorder->failure);
    free(recorder->path);
    free(recorder);
}
