/* What became of a function that --trace-function matched. */
#pragma once

#include <stdint.h>

/* These are stored. */
enum choice_outcome {
    CHOICE_TRACED,
    CHOICE_PARTIAL, /* It was also inlined, and those calls are not counted. */
    CHOICE_SHARED,  /* Its code is another function's too, whose calls are counted with its own. */
    CHOICE_REFUSED,
};

struct trace_choice {
    const char *module, *name;
    const char *symbol; /* NULL if it was inlined at every call */
    uint64_t address;
    enum choice_outcome outcome;
    const char *reason; /* A clause; NULL if there is nothing to say. */
};
