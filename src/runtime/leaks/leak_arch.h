/* What a leak scan needs of a CPU. Each leak_arch_CPU.h defines:
 *
 *   leak_arch_registers()   the parts of a signal context that hold registers
 *   leak_arch_tls()         a thread's descriptor and static TLS
 *   leak_arch_interrupted() whether a signal has just made a system call fail with EINTR
 *   leak_arch_restart()     makes the thread issue that call again, if it can be told what the call was
 *   leak_arch_find_shared_call() recognises a frame in which a wrapper of libc passed a call to shared code */
#pragma once

#include "runtime/runtime.h"

/* The system call in which a thread was waiting when it was signalled, as far as that is known. */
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
