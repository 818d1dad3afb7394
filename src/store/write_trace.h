/* Writes traced calls: the totals of functions and of the edges between them, and the timeline. Times are nanoseconds,
 * and functions are named by their locations. */
#pragma once

#include "store/slow_call.h"
#include "store/trace_choice.h"
#include "store/writer.h"

struct store_trace_process {
    const char *clock; /* counter, fenced or monotonic */
    double tick_ns;
    uint64_t origin_ticks; /* one reading of that clock */
    int64_t origin_time;   /* the same instant in the recording */
    double hook_ns;        /* the measured cost of one timed hook */
    uint64_t calls, dropped;
};

/* What a function has added since it was last saved. */
struct store_trace_function {
    uint32_t thread, phase, function;
    uint64_t calls, untimed, abandoned;
    int64_t self, total;         /* less the cost of the hooks */
    int64_t raw_self, raw_total; /* with it */
    int64_t min, max;            /* UNKNOWN if no timed call ended */
    const void *durations;       /* a histogram, as store/trace_block.h encodes it */
    size_t durations_size;
};

/* Likewise for the calls from one function at one call site. */
struct store_trace_edge {
    uint32_t thread, phase, caller, site;
    uint64_t calls;
    int64_t total;
};

void store_update_trace_process(struct store_writer *writer, uint32_t process, const struct store_trace_process *trace);
/* Returns the id of a new call site. All three arguments are locations. */
uint32_t store_add_trace_site(struct store_writer *writer, uint32_t function, uint32_t hook, uint32_t caller);
void store_add_trace_function(struct store_writer *writer, const struct store_trace_function *function);
void store_add_trace_edge(struct store_writer *writer, const struct store_trace_edge *edge);

void store_add_trace_choice(struct store_writer *writer, const struct trace_choice *choice);

/* Adds a sealed block to the thread's timeline, and returns its id. */
int64_t store_add_trace_block(struct store_writer *writer, uint32_t thread, uint32_t calls, const void *block,
                              size_t size);
void store_drop_trace_block(struct store_writer *writer, int64_t id);

/* Marks a choice as refused after all. Returns false if there is none with that address and name. */
bool store_refuse_trace_choice(struct store_writer *writer, uint64_t address, const char *name, const char *reason);

/* Returns the row by which the call can be dropped again. */
int64_t store_add_slow_call(struct store_writer *writer, const struct slow_call *call);
void store_drop_slow_call(struct store_writer *writer, int64_t row);
void store_raise_slow_floor(struct store_writer *writer, uint32_t function, int64_t duration);
