#include "runtime/signals/relay.h"

#include "runtime/image.h"
#include "runtime/os/loaded_object.h"
#include "runtime/os/signal_mask.h"
#include "runtime/signals/alternate_stack.h"

enum {
    LAST_SIGNAL = 64
};

static struct handler_setting settings[LAST_SIGNAL + 1];

/* Go asks the kernel directly whether a thread has an alternate stack, finds the runtime's, and from then on expects
 * every handler to run on it. So in a process with Go code no frame is moved. */
static _Atomic bool has_go;

/* ---- Recognising Go ---- */

/* Go's linker puts this mark into the data of everything that it builds, at a multiple of 16. */
static bool has_go_mark(uintptr_t start, size_t size)
{
    static const union {
        char text[8];
        uint64_t word;
    } mark = {{'\xff', ' ', 'G', 'o', ' ', 'b', 'u', 'i'}};
    for (uintptr_t at = round_up(start, 16); at + sizeof mark <= start + size; at += 16) {
        bool starts_page = at % REGION_PAGE_SIZE == 0 || at < start + 16;
        if (starts_page && !sys_readable(at))
            return false;
        if (*(const uint64_t *)at == mark.word)
            return true;
    }
    return false;
}

/* Go installs all of its handlers alike, so few others are worth the search. */
static bool is_go_handler(struct handler_setting setting)
{
    const unsigned long go_flags = SA_SIGINFO | SA_ONSTACK | SA_RESTART;
    struct loaded_object object;
    if ((setting.flags & go_flags) != go_flags || !(setting.mask & SIGNAL_BIT(LAST_SIGNAL)) ||
        !loaded_object_find((uintptr_t)setting.handler, &object))
        return false;
    size_t count;
    const ElfW(Phdr) *segments = loaded_object_segments(&object, &count);
    for (size_t i = 0; i < count; i++)
        if (segments[i].p_type == PT_LOAD && segments[i].p_flags & PF_W &&
            has_go_mark(object.map->l_addr + segments[i].p_vaddr, segments[i].p_filesz))
            return true;
    return false;
}

/* ---- Installing ---- */

static bool is_signal(long signal)
{
    return signal >= 1 && signal <= LAST_SIGNAL;
}

struct handler_setting relay_recall(int signal)
{
    return is_signal(signal) ? settings[signal] : (struct handler_setting){0};
}

/* The relay starts with every signal blocked, so that no other handler can come to run on the runtime's stack. */
struct handler_setting relay_substitute(int signal, struct handler_setting wanted)
{
    bool is_function = wanted.handler != (void *)SIG_DFL && wanted.handler != (void *)SIG_IGN &&
                       wanted.handler != (void *)arch_signal_relay;
    if (!is_function || !(wanted.flags & SA_ONSTACK) || !is_signal(signal) || image_is_borrowed())
        return wanted;
    if (has_go || is_go_handler(wanted)) {
        has_go = true;
        return wanted;
    }
    settings[signal] = wanted;
    settings[signal].mask &= ~(SIGNAL_BIT(SIGKILL) | SIGNAL_BIT(SIGSTOP));
    return (struct handler_setting){(void *)arch_signal_relay, wanted.flags | SA_SIGINFO, ~UINT64_C(0)};
}

/* After a signal with SA_RESETHAND, the kernel has reset the handler but kept the relay's flags and mask. */
struct handler_setting relay_conceal(struct handler_setting installed, struct handler_setting recalled)
{
    const unsigned long once = SA_RESETHAND | SA_ONSTACK;
    bool was_reset = installed.handler == (void *)SIG_DFL && (installed.flags & recalled.flags & once) == once;
    if (installed.handler != (void *)arch_signal_relay && !was_reset)
        return installed;
    return (struct handler_setting){was_reset ? installed.handler : recalled.handler,
                                    (installed.flags & ~SA_SIGINFO) | (recalled.flags & SA_SIGINFO), recalled.mask};
}

/* ---- Delivering ---- */

/* Goes downwards, so that a stack which is too small faults on its guard page, as it would have for the kernel. It
 * avoids memcpy(), which a sanitizer would check. */
static void copy_frame(uintptr_t start, uintptr_t end, intptr_t shift)
{
    for (uintptr_t at = round_up(end, sizeof(uint32_t)); (at -= sizeof(uint32_t)) >= start;)
        *(volatile uint32_t *)(at + (uintptr_t)shift) = *(const uint32_t *)at;
}

/* A frame that does not fit stays where it is: the kernel would have killed the program instead. */
static void move_frame(struct thread *self, struct relay_call *call)
{
    struct address_range room = alternate_stack_for_handler(self, arch_context_sp(call->context));
    uintptr_t end = arch_frame_end(call->context, (uintptr_t)self);
    uintptr_t shift = (room.start + room.size - end) & ~(uintptr_t)(ARCH_FRAME_ALIGNMENT - 1);
    if (!range_holds(room, call->sp + shift))
        return;
    call->shift = (intptr_t)shift;
    copy_frame(call->sp, end, call->shift);
    call->info = (siginfo_t *)((uintptr_t)call->info + shift);
    call->context = (ucontext_t *)((uintptr_t)call->context + shift);
    arch_frame_moved(call->context, call->shift);
    alternate_stack_enter(self, call->context);
}

void relay_prepare(struct relay_call *call)
{
    const struct handler_setting *setting = &settings[is_signal(call->signal) ? call->signal : 0];
    call->handler = setting->handler;
    call->shift = 0;
    call->is_delivery = (uintptr_t)call->context == call->sp + ARCH_FRAME_CONTEXT_OFFSET;
    if (!call->is_delivery)
        return;
    call->mask = call->context->uc_sigmask.__val[0] | setting->mask;
    if (!(setting->flags & SA_NODEFER))
        call->mask |= SIGNAL_BIT(call->signal);

    struct thread *self = pthread_self() && !has_go ? current_thread : NULL;
    if (!self || alternate_stack_is_own(self, arch_context_sp(call->context)))
        return;
    if (alternate_stack_is_own(self, call->sp))
        move_frame(self, call);
    else if (self->tid == sys(gettid))
        alternate_stack_attach(self); /* the frame is on a stack of the program's, where a sample must not join it */
}
