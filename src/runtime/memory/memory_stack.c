#include "runtime/memory/memory_stack.h"

#include "runtime/heap/allocator.h"
#include "runtime/modules.h"
#include "runtime/os/dynsym.h"

enum {
    EXIT_CODE_SIZE = 64, /* exit() does nothing but call the function that runs the handlers */
    MOST_FRAMES_IN_EXIT = 4,
    ALLOCATOR_STACK_NEED = 32 * 1024,
};

static struct address_range exit_code;

void memory_stack_init(void)
{
    exit_code = (struct address_range){(uintptr_t)dynsym_in(dynsym_next("gnu_get_libc_version").module, "exit").address,
                                       EXIT_CODE_SIZE};
}

enum unwind_result memory_stack_step(struct address_range stack, struct unwind_scratch *scratch,
                                     struct unwind_regs *regs)
{
    struct module module;
    if (!range_holds(stack, regs->value[UNWIND_SP]) || !module_find(unwind_frame_address(regs), &module))
        return UNWIND_FAILED;
    struct unwind_memory memory = {.low = regs->value[UNWIND_SP], .high = stack.start + stack.size};
    return unwind_step(&module.cfi, &memory, scratch, regs);
}

static enum unwind_result step(struct thread *self, struct unwind_regs *regs)
{
    return memory_stack_step(self->walker.stack, &self->walker.scratch, regs);
}

void memory_stack_leave_exit(struct thread *self, struct unwind_regs *regs)
{
    struct unwind_regs outer = *regs;
    while (range_holds(fixed_modules.sonde, outer.pc)) {
        if (step(self, &outer) != UNWIND_STEPPED)
            return;
        *regs = outer;
    }
    for (int i = 0; i < MOST_FRAMES_IN_EXIT && range_holds(fixed_modules.libc, outer.pc); i++) {
        bool is_exit = range_holds(exit_code, unwind_frame_address(&outer));
        if (step(self, &outer) != UNWIND_STEPPED)
            return;
        if (is_exit) {
            *regs = outer;
            return;
        }
    }
}

bool memory_stack_allows_allocator(struct thread *self, bool when_unsure)
{
    struct unwind_regs regs;
    unwind_regs_capture(&regs);
    uintptr_t sp = regs.value[UNWIND_SP];
    if (!range_holds(self->walker.stack, sp) || sp - self->walker.stack.start < ALLOCATOR_STACK_NEED)
        return false;
    for (int depth = 0; depth < REGION_MAX_DEPTH; depth++) {
        enum unwind_result result = step(self, &regs);
        if (result != UNWIND_STEPPED)
            return result == UNWIND_WHOLE || when_unsure;
        if (regs.exact_pc || allocator_with_code(regs.pc))
            return false;
    }
    return when_unsure;
}
