/* Scope cleanup: `CLEANUP(store_close) struct store *store = NULL;` calls store_close() when the variable ends. */
#pragma once

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define CLEANUP(function) __attribute__((cleanup(function##_cleanup)))

/* Makes CLEANUP(function) work on a variable of pointer `type`. NULL is skipped. */
#define DEFINE_CLEANUP(function, type)                    \
    static inline void function##_cleanup(type *variable) \
    {                                                     \
        if (*variable)                                    \
            function(*variable);                          \
    }

/* Makes CLEANUP(function) work on a struct held by value, where `function` takes its address. */
#define DEFINE_DEINIT(function, type)                     \
    static inline void function##_cleanup(type *variable) \
    {                                                     \
        function(variable);                               \
    }

/* Hands a pointer on, leaving NULL so that its cleanup does nothing: `*out = TAKE(store);` */
#define TAKE(pointer)                   \
    ({                                  \
        __auto_type taken_ = (pointer); \
        (pointer) = NULL;               \
        taken_;                         \
    })

#define TAKE_FD(fd)           \
    ({                        \
        int taken_fd_ = (fd); \
        (fd) = -1;            \
        taken_fd_;            \
    })

/* CLEANUP(free), on a pointer of any type. */
static inline void free_cleanup(void *variable)
{
    void *pointer;
    memcpy(&pointer, variable, sizeof pointer);
    free(pointer);
}

/* CLEANUP(close), on a descriptor. A negative one is skipped. */
static inline void close_cleanup(const int *fd)
{
    if (*fd >= 0)
        close(*fd);
}

DEFINE_CLEANUP(fclose, FILE *)
