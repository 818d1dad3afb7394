#include "record/remote/remote_search.h"

#include "record/remote/remote_arch.h"

enum {
    SEARCH_SPAN = 256 * 1024,
    STUB_SIZE = 16,
    MAX_FUNCTION_SIZE = 16 * 1024,
};

void frame_search_init(struct frame_search *search, struct remote_process *process, const struct unwind_memory *memory,
                       struct unwind_function function, const struct unwind_regs *regs)
{
    uint64_t sp = regs->value[UNWIND_SP];
    *search = (struct frame_search){
        .process = process, .memory = memory, .function = function, .next = sp, .end = sp + SEARCH_SPAN};

    uint8_t code[MAX_FUNCTION_SIZE];
    size_t size = remote_read(process, function.start, code, MIN(function.size, sizeof code));
    uint64_t frame_size;
    if (arch_frame_size(code, size, &frame_size))
        search->predicted = sp + frame_size;
}

static enum call_kind call_before(struct remote_process *process, uint64_t return_address, uint64_t *target)
{
    uint8_t code[CALL_WINDOW];
    if (!remote_is_code(process, return_address - 1) ||
        remote_read(process, return_address - sizeof code, code, sizeof code) != sizeof code)
        return CALL_NONE;
    return arch_decode_call(code, return_address, target);
}

bool frame_search_is_direct_caller(const struct frame_search *search, uint64_t return_address)
{
    uint64_t target = 0;
    return call_before(search->process, return_address, &target) == CALL_DIRECT && target == search->function.start;
}

/* A call to `target` may end in the function through a PLT entry, a tail call or a jump to a cold part. */
static bool may_lead_here(const struct frame_search *search, uint64_t target)
{
    const struct remote_mapping *mapping = remote_find_mapping(search->process, target);
    if (!mapping)
        return false;
    struct unwind_function called;
    size_t size = STUB_SIZE;
    if (unwind_find_function(&mapping->cfi, target, &called) && called.start == target)
        size = MIN(called.size, MAX_FUNCTION_SIZE);
    uint8_t code[MAX_FUNCTION_SIZE];
    return arch_may_jump_to(code, remote_read(search->process, target, code, size), target, search->function);
}

/* Sets `*is_direct` for a call to the function by name. */
static bool is_plausible_record(const struct frame_search *search, uint64_t return_address, bool *is_direct)
{
    uint64_t target = 0;
    enum call_kind kind = call_before(search->process, unwind_strip_pointer(return_address), &target);
    *is_direct = kind == CALL_DIRECT && target == search->function.start;
    return *is_direct || kind == CALL_INDIRECT || (kind == CALL_DIRECT && may_lead_here(search, target));
}

bool frame_search_next(struct frame_search *search, uint64_t *fp, bool *is_confirmed)
{
    uintptr_t return_address;
    uint64_t target;
    *fp = search->predicted;
    search->predicted = 0;
    if (*fp && unwind_read(search->memory, *fp + sizeof return_address, &return_address) &&
        call_before(search->process, unwind_strip_pointer(return_address), &target) != CALL_NONE) {
        *is_confirmed = true;
        return true;
    }
    while (search->next < search->end &&
           unwind_read(search->memory, search->next + sizeof return_address, &return_address)) {
        *fp = search->next;
        search->next += sizeof return_address;
        if (is_plausible_record(search, return_address, is_confirmed))
            return true;
    }
    return false;
}
