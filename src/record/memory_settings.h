/* The record options that concern leaks. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

enum {
    MEMORY_MAX_SUPPRESSION_FILES = 16
};

/* Zeroed, it holds the defaults. Strings are borrowed. */
struct memory_settings {
    const char *suppression_files[MEMORY_MAX_SUPPRESSION_FILES];
    size_t suppression_file_count;
    bool has_leak_exit_code;
    int leak_exit_code;
};
