/* What a stack walk needs to know about the CPU. Register numbers are DWARF's. Each CPU's file gives:
 *
 *   UNWIND_REGISTER_COUNT      how many registers, from 0, are tracked
 *   UNWIND_SP, UNWIND_FP       the stack pointer and the frame pointer
 *   UNWIND_PC                  the number by which an expression names the program counter
 *   UNWIND_RED_ZONE            bytes below SP that a signal leaves alone
 *   UNWIND_RECORD_ENDS_FRAME   whether the caller's SP lies just above the frame record that FP points to
 *   UNWIND_ENTRY_CODE_SIZE     how far from its start the loader's entry point makes its last call
 *   unwind_strip_pointer()     a saved return address without its authentication code */
#pragma once

#if defined(__x86_64__)
#include "unwind/arch_x86_64.h"
#elif defined(__aarch64__)
#include "unwind/arch_aarch64.h"
#else
#error "Sonde supports x86-64 and aarch64"
#endif
