/* Writes the recording that eight busy threads would leave at 250 Hz, without taking that long. It is linked with
 * Sonde's own store. The stacks form a tree of 2,000, in which a few have most of the samples, and the timers jitter.
 * Usage: long_recording FILE SECONDS */
#include <stdio.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/error.h"
#include "store/frames.h"
#include "store/write_names.h"
#include "store/write_process.h"
#include "store/write_run.h"
#include "store/write_samples.h"

enum {
    THREADS = 8,
    STACKS = 2000,
    HZ = 250,
    PERIOD = NS_PER_SECOND / HZ,
    JITTER = 100 * 1000,
    BUDGET = 32 << 20,
};

static uint32_t stacks[STACKS + 1], threads[THREADS];

static void add_stacks(struct store_writer *store)
{
    store_add_module(store, &(struct store_module){.id = 1, .path = "/server", .is_executable = true});
    struct frame_writer *frames = frame_writer_create(store);
    for (uint32_t id = 1; id <= STACKS; id++) {
        char name[32];
        snprintf(name, sizeof name, "function_%u", id);
        store_add_locations(store, &(struct store_location){id, 1, 16 * (uint64_t)id}, 1);
        frame_write(frames, id, 0, 1, &(struct store_frame){.name = name});
        stacks[id] = store_stack(store, stacks[id / 2], id);
    }
    frame_writer_destroy(frames);
}

static void add_second(struct store_writer *store, uint32_t thread, int64_t start)
{
    int64_t counts[STACKS + 1] = {0};
    for (int64_t time = start + PERIOD / 2; time < start + NS_PER_SECOND; time += PERIOD) {
        double chance = drand48() * drand48() * drand48();
        int index = STACKS - (int)(chance * chance * STACKS);
        struct store_key key = {.thread = thread, .stack = stacks[index]};
        store_add_sample(store, SAMPLES_CPU, (struct stored_sample){time + lrand48() % JITTER, PERIOD, key, 1});
        counts[index]++;
    }
    for (int index = 1; index <= STACKS; index++)
        if (counts[index])
            store_add(store, (struct store_key){.thread = thread, .stack = stacks[index]},
                      &(struct store_counters){.cpu = counts[index] * PERIOD, .cpu_samples = counts[index]});
}

int main(int argc, char **argv)
{
    struct store_writer *store;
    if (argc != 3 || store_writer_create(argv[1], STORE_CREATE, STORE_MANY_ROWS, &store))
        return 2;
    store_writer_confirm(store);
    store_begin_run(store, 0);
    store_set_sample_budget(store, BUDGET);
    store_provenance_number(store, "setting.sample_times", BUDGET);
    uint32_t process = store_reserve_process(store);
    store_add_process(store, process, &(struct store_process){1000, 1, 0, "launch", "server", "/server", "[]"});
    for (int i = 0; i < THREADS; i++)
        threads[i] = store_add_thread(store, process, 1000 + i, "worker");
    add_stacks(store);

    int64_t end = strtol(argv[2], NULL, 10) * NS_PER_SECOND;
    for (int64_t time = NS_PER_SECOND; time <= end; time += NS_PER_SECOND) {
        for (int i = 0; i < THREADS; i++)
            add_second(store, threads[i], time - NS_PER_SECOND);
        store_update_process(store, process, &(struct store_process_totals){THREADS * time, .cpu_hz = HZ});
        if (time == end) {
            store_end_process(store, process, end, "exit", 0);
            store_update_run(store, end, 0, 0);
        }
        if (store_commit(store, time))
            return 1;
    }
    store_writer_destroy(store);
    return 0;
}
