/* aarch64, as arch.h describes. */
#pragma once

#include <stdint.h>

#define UNWIND_REGISTER_COUNT 32
#define UNWIND_FP 29
#define UNWIND_LR 30
#define UNWIND_SP 31
#define UNWIND_PC 32
#define UNWIND_RED_ZONE 0
#define UNWIND_RECORD_ENDS_FRAME 0
#define UNWIND_ENTRY_CODE_SIZE 256

static inline uintptr_t unwind_strip_pointer(uintptr_t address)
{
    /* XPACLRI, spelled as the hint that CPUs without pointer authentication ignore. It works on x30 alone. */
    register uintptr_t link __asm__("x30") = address;
    __asm__("hint #7" : "+r"(link));
    return link;
}
