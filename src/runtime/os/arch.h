/* What the runtime needs of a CPU. Each arch_CPU.h defines:
 *
 *   arch_syscall()          a system call that returns a negative errno and leaves errno alone
 *   arch_relax()            a pause in a spin
 *   arch_context_pc()       where a signal interrupted
 *   arch_context_sp()       and with which stack pointer
 *   ARCH_RED_ZONE           how many bytes below that pointer the interrupted code may be using
 *   arch_frame_end()        where the kernel's signal frame ends, given the top of the stack that it was put on
 *   arch_frame_moved()      corrects the pointers inside a frame that was copied by a multiple of ARCH_FRAME_ALIGNMENT
 *   ARCH_FRAME_CONTEXT_OFFSET  how far the context lies above the stack pointer with which a handler starts
 *   arch_after_syscall()    whether a signal arrived on the way out of a system call
 *   arch_fiber_return()     the return address that makecontext() gave to a fiber's entry function
 *   ARCH_FRAME_POINTER_RULE the struct unwind_rule of a function that keeps a frame pointer
 *   ARCH_SIGNAL_RESTORER    the trampoline that a handler returns to, or NULL if the kernel has its own */
#pragma once

#include <signal.h>
#include <ucontext.h>

#include "runtime/runtime.h"

#if defined(__x86_64__)
#include "runtime/os/arch_x86_64.h"
#elif defined(__aarch64__)
#include "runtime/os/arch_aarch64.h"
#else
#error "Sonde's runtime supports x86-64 and aarch64"
#endif

/* Calls function(argument) with the stack pointer at `top`. */
void arch_call_on_stack(void *argument, void (*function)(void *), void *top);

/* A signal handler that calls relay_prepare(), and then jumps to the program's handler: see signals/relay.h. */
void arch_signal_relay(int signal, siginfo_t *info, void *context);

/* Makes a thread with clone(), which calls function(argument) on the stack that ends at `top` and then exits. It has
 * the caller's thread pointer. `tid` is passed for both the parent and the child. Returns its id or a negative errno.
 */
long arch_start_thread(unsigned long flags, void *top, _Atomic int *tid, void (*function)(void *), void *argument);
