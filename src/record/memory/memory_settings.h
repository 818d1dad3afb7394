/* The record options that concern leaks. */
#pragma once

#include "base/leak_suppressions.h"

struct memory_settings {
    struct suppressions suppressions; /* borrowed, like the strings of the other settings */
    int leak_exit_code;               /* 0 keeps the program's own */
};
