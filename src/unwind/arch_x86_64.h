/* x86-64, as arch.h describes. */
#pragma once

#include <stdint.h>

#define UNWIND_REGISTER_COUNT 17 /* the last is the return address column */
#define UNWIND_FP 6
#define UNWIND_SP 7
#define UNWIND_PC 16
#define UNWIND_RED_ZONE 128
#define UNWIND_RECORD_ENDS_FRAME 1
#define UNWIND_ENTRY_CODE_SIZE 96

static inline uintptr_t unwind_strip_pointer(uintptr_t address)
{
    return address;
}
