/* What a leak scan needs of a CPU. Each leak_arch_CPU.h defines:
 *
 *   leak_arch_registers()   the parts of a signal context that hold registers
 *   leak_arch_tls()         a thread's descriptor and static TLS
 *   leak_arch_interrupted() whether a signal has just made a system call fail with EINTR
 *   leak_arch_restart()     makes the thread issue that call again, if it can be told what the call was */
#pragma once

#include "runtime/runtime.h"

/* What /proc said of a thread just before it was signalled. */
struct blocked_call {
    long number; /* negative unless it was blocked in a system call */
    uintptr_t first_argument;
    uintptr_t sp, pc;
};

enum {
    LEAK_REGISTER_RANGES = 2
};

#if defined(__x86_64__)
#include "runtime/leaks/leak_arch_x86_64.h"
#else
#include "runtime/leaks/leak_arch_aarch64.h"
#endif
