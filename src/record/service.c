/* Starts the service thread, and keeps the heartbeat by which programs tell a busy recorder from a stuck one.
 *
 * The service thread accepts the chunks that programs send, answers the control socket, renews leases and empties trace
 * rings. So none of that waits while the main thread reads debug information or writes the file. */
#include "record/state.h"

#include <pthread.h>

#include "base/clock.h"

/* While a program traces, the service thread is often awake, and the beats come twice as fast. */
#define HEARTBEAT_PERIOD (250 * NS_PER_MS)
#define PERIOD_WITHOUT_THREAD (2 * NS_PER_MS)

/* The heartbeat stops when the main thread neither takes steps nor uses any CPU time, as on a disk that hangs. Programs
 * then stop waiting for it. */
static void beat(void *context)
{
    struct recorder *recorder = context;
    uint64_t progress = recorder->steps + (uint64_t)clock_read_ns(recorder->main_clock);
    if (progress == recorder->last_progress)
        return;
    recorder->last_progress = progress;
    recorder->heartbeat++;
    for (struct image *image = TAILQ_FIRST(&recorder->images); image; image = TAILQ_NEXT(image, link)) {
        if (image->view.header)
            image->view.header->heartbeat++;
    }
    VEC_FOREACH (arrival, &recorder->arrivals) {
        struct region_header *header = arrival->index == 0 ? chunk_header(&arrival->chunk) : NULL;
        if (header)
            header->heartbeat++;
    }
}

static void step_service(void *service)
{
    loop_step(service, 0);
}

/* The thread starts this late so that the program is forked from a process with one thread. If a limit on tasks leaves
 * no room for it, the main thread does its work between other things. */
void service_note_step(struct recorder *recorder)
{
    recorder->steps++;
    if (recorder->service_has_started)
        return;
    recorder->service_has_started = true;
    pthread_getcpuclockid(pthread_self(), &recorder->main_clock);
    if (!recorder->settings.passive)
        watch_set_rough_period(service_watch_timer(recorder, HEARTBEAT_PERIOD, beat, recorder), HEARTBEAT_PERIOD);
    if (!loop_start_thread(recorder->service))
        recorder_watch_timer(recorder, PERIOD_WITHOUT_THREAD, step_service, recorder->service);
}
