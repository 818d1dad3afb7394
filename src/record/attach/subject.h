/* A running process as the subject of a recording: its name and command line, from /proc. */
#pragma once

#include "base/buffer.h"
#include "base/vec.h"
#include "record/recorder.h"

struct found_subject {
    struct record_subject subject; /* borrows from the rest */
    struct buffer words;
    VEC(char *) command;
};

void found_subject_init(struct found_subject *found, pid_t pid);
void found_subject_deinit(struct found_subject *found);
