/* The rows of schema/locks.sql, as they are written and read. A 0 or a NULL means that something is not known. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct stored_lock {
    uint32_t id, process;
    const char *kind; /* mutex, rwlock, rust-mutex, rust-rwlock or other */
    const char *name;
    uint32_t stack;
    uint64_t address;
};

struct stored_lock_time {
    uint32_t lock;
    bool is_holder;
    uint32_t thread, stack;
    int64_t time;
};

struct stored_stuck_thread {
    uint32_t thread, lock;
    uint64_t address;
    uint32_t stack, holder, deadlock;
    int64_t started, seen;
};
