#include "record/perf/perf_records.h"

#include <linux/perf_event.h>

#include "record/remote/remote_arch.h"

enum {
    ORIGIN_SIZE = 3 * sizeof(uint64_t)
};

/* A sample begins with these fields, and every other record ends with them. */
static void read_origin(struct cursor *fields, struct perf_record *out)
{
    out->pid = (pid_t)cursor_u32(fields);
    out->tid = (pid_t)cursor_u32(fields);
    out->time = cursor_u64(fields);
    out->event = cursor_u64(fields);
}

static void read_sample(struct cursor fields, bool has_page_size, struct perf_record *out)
{
    if (has_page_size) {
        fields.left -= sizeof out->page_size;
        memcpy(&out->page_size, fields.at + fields.left, sizeof out->page_size);
    }
    read_origin(&fields, out);
    if (cursor_u64(&fields) != PERF_SAMPLE_REGS_ABI_64)
        return;
    const uint64_t *words =
        cursor_bytes(&fields, sizeof *words * (size_t)__builtin_popcountll(arch_perf_register_mask));
    cursor_u64(&fields); /* the room for the stack */
    out->sample.stack = fields.at;
    out->sample.stack_size = fields.left;
    out->has_registers = !fields.failed;
    if (out->has_registers)
        arch_regs_from_perf(words, &out->sample.regs);
}

static bool read_mapping(struct cursor fields, struct remote_mapping *mapping)
{
    cursor_u64(&fields); /* the process and the thread */
    mapping->start = cursor_u64(&fields);
    mapping->end = mapping->start + cursor_u64(&fields);
    mapping->offset = cursor_u64(&fields);
    cursor_u64(&fields); /* the device */
    mapping->inode = cursor_u64(&fields);
    cursor_bytes(&fields, 2 * sizeof(uint64_t)); /* the inode's generation, protection and flags */
    mapping->path = (char *)cursor_string(&fields);
    return !fields.failed;
}

/* The origin of a fork is the parent, so this replaces it by the thread that the record is about. */
static void read_task(struct cursor fields, struct perf_record *out)
{
    out->pid = (pid_t)cursor_u32(&fields);
    out->parent = (pid_t)cursor_u32(&fields);
    out->tid = (pid_t)cursor_u32(&fields);
}

static enum perf_record_kind read_news(struct perf_event_header header, struct cursor fields, struct perf_record *out)
{
    struct cursor origin = cursor_over(fields.at + fields.left - ORIGIN_SIZE, ORIGIN_SIZE);
    read_origin(&origin, out);
    switch (header.type) {
    case PERF_RECORD_MMAP2:
        return read_mapping(fields, &out->mapping) ? PERF_MAPPING : PERF_OTHER;
    case PERF_RECORD_COMM:
        cursor_u64(&fields); /* the process and the thread */
        out->name = cursor_string(&fields);
        return header.misc & PERF_RECORD_MISC_COMM_EXEC ? PERF_EXEC : PERF_OTHER;
    case PERF_RECORD_FORK:
    case PERF_RECORD_EXIT:
        read_task(fields, out);
        return header.type == PERF_RECORD_FORK ? PERF_FORK : PERF_EXIT;
    case PERF_RECORD_SWITCH:
        if (!(header.misc & PERF_RECORD_MISC_SWITCH_OUT))
            return PERF_OTHER;
        return header.misc & PERF_RECORD_MISC_SWITCH_OUT_PREEMPT ? PERF_PREEMPTION : PERF_YIELD;
    case PERF_RECORD_LOST:
        cursor_u64(&fields); /* the event */
        out->lost = cursor_u64(&fields);
        return PERF_LOSS;
    case PERF_RECORD_THROTTLE:
        return PERF_THROTTLE;
    default:
        return PERF_OTHER;
    }
}

/* In the queue, each record follows its ring's index as a 64-bit word. */
bool perf_record_next(struct cursor *records, bool has_page_sizes, struct perf_record *out)
{
    if (!records->left)
        return false;
    *out = (struct perf_record){.ring = (uint32_t)cursor_u64(records)};
    struct perf_event_header header;
    cursor_read(records, sizeof header, &header);
    size_t size = header.size - sizeof header;
    struct cursor fields = cursor_over(cursor_bytes(records, size), size);
    if (!fields.at)
        return false;
    if (header.type == PERF_RECORD_SAMPLE) {
        out->kind = PERF_SAMPLE;
        read_sample(fields, has_page_sizes, out);
    } else if (size >= ORIGIN_SIZE) {
        out->kind = read_news(header, fields, out);
    }
    return true;
}

void perf_record_walk(const struct perf_record *record, struct remote_process *process, struct remote_stack *stack)
{
    stack->ending = REMOTE_INCOMPLETE;
    stack->depth = 0;
    if (!record->has_registers)
        return;
    process->viewer = record->tid;
    remote_walk(process, &record->sample, stack);
}
