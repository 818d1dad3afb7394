/* Writes processes, their threads and their phases. A number that is not known is UNKNOWN, and a text NULL. */
#pragma once

#include "store/thread_state.h"
#include "store/writer.h"

/* ---- Processes ---- */

struct store_process {
    int64_t pid, parent_pid;
    uint32_t parent; /* the process image that forked or exec'd this one, or 0 */
    const char *origin, *name, *executable;
    const char *arguments; /* a JSON array */
    int64_t started;
};

/* A process's figures so far. */
struct store_process_totals {
    int64_t cpu_time, own_cpu, own_memory, rss;
    uint32_t cpu_hz; /* 0 if the CPU was never sampled */
    const char *cpu_source, *allocator;
    uint64_t heap_interval; /* 0 if the heap was never on, and then the members below are not saved */
    bool heap_late;
    int64_t allocs, allocated, frees, live, live_blocks, peak, peak_time, peak_error;
};

/* Returns the id for a new process, which its threads may use before store_add_process() describes it. */
uint32_t store_reserve_process(struct store_writer *writer);
void store_add_process(struct store_writer *writer, uint32_t id, const struct store_process *process);
/* Saves the totals, and makes them the point of the process's timeline at the coming checkpoint. */
void store_update_process(struct store_writer *writer, uint32_t id, const struct store_process_totals *totals);
/* Says that the process has the source, even if nothing is ever counted for it. */
void store_note_source(struct store_writer *writer, uint32_t id, enum source source);
/* Replaces the title that the process has given itself. */
void store_set_title(struct store_writer *writer, uint32_t id, const char *title);
void store_end_process(struct store_writer *writer, uint32_t id, int64_t time, const char *ending, int64_t status);
/* Saves what its parent learnt after the process was ended. That replaces an unknown ending, and a signal also replaces
 * an exit, since a program that called exit() may still crash in its destructors. */
void store_correct_ending(struct store_writer *writer, uint32_t id, bool is_signal, int status);

/* ---- Threads ---- */

struct store_thread {
    int64_t tid;
    const char *name;
    int64_t started, ended, cpu_time, own_cpu;
};

/* Returns the new thread's id. An empty name counts as unknown, here and below. */
uint32_t store_add_thread(struct store_writer *writer, uint32_t process, int64_t tid, const char *name);
void store_update_thread(struct store_writer *writer, uint32_t id, const struct store_thread *thread);
void store_rename_thread(struct store_writer *writer, uint32_t id, const char *name);
void store_end_thread(struct store_writer *writer, uint32_t id, int64_t time);

/* Saves how long a thread spent in each state between two times, in place of any slice with the same start. */
void store_thread_states(struct store_writer *writer, uint32_t thread, int64_t started, int64_t ended,
                         const int64_t time[THREAD_STATE_COUNT]);

/* ---- Phases ---- */

struct store_phase_end {
    int64_t iterations, time;
    const char *failure;     /* NULL if the repetition passed */
    int64_t events, dropped; /* UNKNOWN unless it was traced */
    int64_t voluntary_switches, involuntary_switches, stalled;
};

/* Returns the id of a new repetition, which has an empty name until store_begin_phase(). */
uint32_t store_add_phase(struct store_writer *writer, uint32_t thread);
bool store_has_phases(const struct store_writer *writer);
void store_begin_phase(struct store_writer *writer, uint32_t id, const char *name, int64_t repetition,
                       int64_t iterations, int64_t time);
void store_end_phase(struct store_writer *writer, uint32_t id, const struct store_phase_end *end);
/* For a repetition that has no end. */
void store_fail_phase(struct store_writer *writer, uint32_t id, const char *failure);
