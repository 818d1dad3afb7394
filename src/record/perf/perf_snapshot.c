#include "record/perf/perf_snapshot.h"

#include <poll.h>

#include "base/clock.h"
#include "record/perf/perf_records.h"
#include "record/perf/perf_ring.h"

#define PATIENCE (500 * NS_PER_US)

void perf_snapshot(struct remote_process *process, pid_t tid, struct remote_frame *scratch, struct remote_stack *stack)
{
    struct perf_ring ring;
    if (!perf_ring_open_once(&ring, tid))
        return;
    struct timespec patience = clock_timespec(PATIENCE);
    ppoll(&(struct pollfd){ring.fd, POLLIN}, 1, &patience, NULL);
    CLEANUP(buffer_deinit) struct buffer records = {0};
    uint64_t time, ring_index = 0;
    if (perf_ring_peek(&ring, &time)) {
        buffer_append(&records, &ring_index, sizeof ring_index);
        perf_ring_take(&ring, &records);
    }
    perf_ring_close(&ring);

    struct cursor cursor = cursor_over(records.data, records.length);
    struct perf_record record;
    if (!perf_record_next(&cursor, false, &record) || !record.has_registers)
        return;
    stack->frames = scratch;
    perf_record_walk(&record, process, stack);
    size_t size = stack->depth * sizeof *scratch;
    stack->frames = memcpy(xmalloc(size), scratch, size);
}
