#include "runtime/leaks/leak_restart.h"

#include "runtime/cpu/signals.h"
#include "runtime/modules.h"
#include "runtime/os/dynsym.h"
#include "runtime/os/sys.h"

/* At exit, a thread whose call cannot be made again is held this long. By then the process should be gone. */
#define EXIT_HOLD (NANOSECONDS / 4)

enum {
    WRAPPERS = 3,
    MOST_SHARED_FRAMES = 3,
};

/* Since glibc 2.41, the wrappers of all calls that can be cancelled pass the call's number to shared code. These
 * wrappers show, by calling it, which code that is. In an older glibc they call nothing of the kind. */
static uintptr_t wrappers[WRAPPERS];

void leak_restart_init(void)
{
    static const char names[WRAPPERS][sizeof "clock_nanosleep"] = {"poll", "epoll_wait", "clock_nanosleep"};
    const struct link_map *libc = dynsym_next("gnu_get_libc_version").module;
    for (size_t i = 0; libc && i < WRAPPERS; i++)
        wrappers[i] = (uintptr_t)dynsym_in(libc, names[i]).address;
}

static bool read_stack(void *unused, uintptr_t address, uintptr_t *word)
{
    (void)unused;
    if (address % sizeof *word || !sys_readable(address))
        return false;
    *word = *(const uintptr_t *)address;
    return true;
}

/* Unwinds from the system call to the wrapper that asked for it. */
static void find_call_on_stack(struct thread *scanner, const ucontext_t *context, struct blocked_call *call)
{
    const struct unwind_memory memory = {.read_outside = read_stack};
    struct unwind_regs regs;
    unwind_regs_from_context(context, &regs);
    for (int depth = 0; depth < MOST_SHARED_FRAMES; depth++) {
        struct module module;
        uintptr_t top_of_stack;
        if (!module_find(unwind_frame_address(&regs), &module) ||
            unwind_step(&module.cfi, &memory, &scanner->walker.scratch, &regs) != UNWIND_STEPPED ||
            !read_stack(NULL, regs.value[UNWIND_SP], &top_of_stack))
            return;
        for (size_t i = 0; i < WRAPPERS; i++)
            if (wrappers[i] && leak_arch_find_shared_call(context, regs.pc, top_of_stack, wrappers[i], call))
                return;
    }
}

bool leak_restart_prepare(struct thread *scanner, const ucontext_t *context, struct blocked_call *call)
{
    if (!leak_arch_interrupted(context))
        return true;
    find_call_on_stack(scanner, context, call);
    ucontext_t trial = {.uc_mcontext = context->uc_mcontext};
    return leak_arch_restart(&trial, call);
}

/* If a signal of the program's is waiting, EINTR is what the program would have seen anyway. */
static bool has_own_signal(const ucontext_t *context)
{
    uint64_t pending = 0;
    sys(rt_sigpending, &pending, sizeof pending);
    return pending & ~context->uc_sigmask.__val[0] & ~SIGNAL_BIT(SONDE_SIGNAL);
}

void leak_restart(ucontext_t *context, const struct blocked_call *call, bool is_exiting)
{
    bool was_interrupted = leak_arch_interrupted(context);
    if (was_interrupted && (has_own_signal(context) || leak_arch_restart(context, call)))
        return;
    if (is_exiting && (was_interrupted || (call->number >= 0 && arch_after_syscall(context))))
        sys_sleep(EXIT_HOLD);
}
