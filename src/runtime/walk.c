#include "runtime/walk.h"

#include <elf.h>
#include <string.h>
#include <sys/auxv.h>

#include "runtime/modules.h"
#include "runtime/os/sys.h"
#include "runtime/patch/patcher.h"
#include "runtime/trace/return_stubs.h"
#include "unwind/policy.h"

/* The module of frames that are left out of every stack. No record has this ref. */
#define HIDDEN_MODULE UINT32_MAX

enum outcome {
    GOING_ON,
    WHOLE,
    INCOMPLETE,
    TRUNCATED,
    NEEDS_REGISTERS, /* a rule depends on a register that this walk does not track */
};

struct walk {
    struct walker *walker;
    struct unwind_memory memory; /* known to be readable */
    uintptr_t address, sp, fp;   /* of the next frame */
    uint32_t fresh_count;
    uint32_t candidates; /* how many of the last walk's frames, from the root, may yet be reused */
    uint32_t reused;
    uint32_t realigned; /* how many of the fresh frames are so, and need a third check */
    bool sp_is_guess;
    bool keepable;   /* so far each step can be confirmed by a few words */
    bool is_outside; /* it has left the thread's own stack */
};

static uintptr_t fiber_return, loader_entry, program_entry;

void walk_init(void)
{
    static ucontext_t context;
    uintptr_t stack[32];
    context.uc_stack = (stack_t){.ss_sp = stack, .ss_size = sizeof stack};
    makecontext(&context, walk_init, 0);
    fiber_return = arch_fiber_return(&context);
    context.uc_stack.ss_sp = NULL;

    const Elf64_Ehdr *loader = (const Elf64_Ehdr *)fixed_modules.loader.start;
    if (loader && loader->e_type == ET_DYN)
        loader_entry = fixed_modules.loader.start + loader->e_entry;
    program_entry = getauxval(AT_ENTRY);
}

void walker_forget(struct walker *walker, bool rules)
{
    walker->last_count = 0;
    if (rules)
        table_clear(&walker->rules);
}

/* ---- Reading the stack ---- */

/* Off the thread's own stack, on a fiber's or a signal's, the kernel vouches for each page. */
static bool read_outside(void *context, uintptr_t address, uintptr_t *word)
{
    struct walk *walk = context;
    if (address % sizeof *word != 0 || !sys_readable(address))
        return false;
    uintptr_t page = address & ~(uintptr_t)(REGION_PAGE_SIZE - 1);
    if (page != walk->memory.high)
        walk->memory.low = page;
    walk->memory.high = page + REGION_PAGE_SIZE;
    walk->is_outside = true;
    *word = *(const uintptr_t *)address;
    return true;
}

static void enter_stack(struct walk *walk, uintptr_t sp)
{
    struct address_range own = walk->walker->stack;
    bool is_own = range_holds(own, sp);
    walk->memory.low = is_own ? sp : 0; /* an epilogue's slots in the red zone are read as if off the stack */
    walk->memory.high = is_own ? own.start + own.size : 0;
    walk->candidates = walk->walker->last_count;
    walk->is_outside = !is_own;
}

INLINE bool read_word(struct walk *walk, uintptr_t address, uintptr_t *word)
{
    if (unlikely(address < walk->memory.low || address >= walk->memory.high || address % sizeof *word != 0))
        return read_outside(walk, address, word);
    *word = *(const uintptr_t *)address;
    return true;
}

/* ---- Rules ---- */

static bool is_system_code(uintptr_t address)
{
    return modules_is_libc(address) || range_holds(fixed_modules.loader, address) ||
           range_holds(fixed_modules.sonde, address);
}

static region_ref shown_module(uintptr_t address, region_ref module)
{
    return range_holds(fixed_modules.sonde, address) ? HIDDEN_MODULE : module;
}

static struct unwind_code code_of(const struct unwind_module *cfi, uintptr_t address)
{
    uintptr_t entry = address - program_entry < UNWIND_ENTRY_CODE_SIZE ? program_entry : loader_entry;
    return (struct unwind_code){cfi->eh_frame_hdr ? cfi : NULL, entry, fiber_return};
}

/* The kernel is asked first, since code may be mapped for execution only. */
static bool read_code(void *unused, uintptr_t address, uintptr_t *word)
{
    (void)unused;
    if (!sys_readable(address))
        return false;
    *word = *(const uintptr_t *)address;
    return true;
}

static enum unwind_move find_end(const struct unwind_module *cfi, uintptr_t return_address)
{
    struct unwind_code code = code_of(cfi, return_address);
    return unwind_find_end(&code, &(struct unwind_memory){.read_outside = read_code}, return_address, false);
}

bool walk_is_fiber_return(const struct unwind_module *cfi, uintptr_t return_address)
{
    struct unwind_function caller;
    return return_address == fiber_return ||
           (cfi && cfi->eh_frame_hdr && !unwind_find_function(cfi, return_address - 1, &caller) &&
            find_end(cfi, return_address) == UNWIND_PAST_ROOT);
}

/* Code outside any module is not cached: a library may be loaded there later. */
static NOINLINE void learn_rule(struct walker *walker, struct walk_frame *frame)
{
    struct module module = {0};
    bool found = module_find(frame->address, &module);
    frame->module = shown_module(frame->address, module.ref);
    frame->rule = (struct unwind_rule){.kind = UNWIND_RULE_MISSING};
    if (!found)
        return;
    if (module.cfi.eh_frame_hdr)
        frame->rule = unwind_find_rule(&module.cfi, frame->address, &walker->scratch);
    enum unwind_move end =
        frame->rule.kind == UNWIND_RULE_MISSING ? find_end(&module.cfi, frame->address + 1) : UNWIND_LOST;
    if (end != UNWIND_LOST)
        frame->rule.kind = UNWIND_RULE_OUTERMOST;
    if (end == UNWIND_PAST_ROOT)
        frame->module = HIDDEN_MODULE;
    /* Every stack ends in libc and an entry point, which distributions build without frame pointers. */
    if (walker->frame_pointers && frame->rule.kind != UNWIND_RULE_OUTERMOST && !is_system_code(frame->address))
        frame->rule = ARCH_FRAME_POINTER_RULE;

    struct table_entry entry = {.key = frame->address, .tag = frame->module};
    memcpy(&entry.value, &frame->rule, sizeof frame->rule);
    table_put(&walker->rules, entry);
}

INLINE void find_rule(struct walker *walker, struct walk_frame *frame)
{
    const struct table_entry *entry = table_find(&walker->rules, frame->address, 0);
    if (unlikely(!entry)) {
        learn_rule(walker, frame);
        return;
    }
    memcpy(&frame->rule, &entry->value, sizeof frame->rule);
    frame->module = entry->tag;
}

/* ---- Steps ---- */

/* A return address that ends the stack becomes a hidden frame, so that a later walk confirms it like any other. */
static COLD enum outcome arrive_at_end(struct walk *walk, uintptr_t pc, uintptr_t sp)
{
    if (walk->fresh_count < REGION_MAX_DEPTH)
        walk->walker->fresh[walk->fresh_count++] = (struct walk_frame){.sp = sp, .module = HIDDEN_MODULE};
    else
        walk->keepable = false;
    return unwind_is_last_return(pc, fiber_return) ? WHOLE : INCOMPLETE;
}

/* Moves the walk to the frame that has these registers, unless its return address ends the stack. */
INLINE enum outcome arrive(struct walk *walk, uintptr_t pc, bool exact_pc, uintptr_t sp, uintptr_t fp)
{
    if (unlikely(return_stubs_hold(pc)))
        pc = return_stub_target(pc);
    if (unlikely(pc < REGION_PAGE_SIZE || pc == fiber_return))
        return arrive_at_end(walk, pc, sp);
    walk->address = pc - !exact_pc;
    walk->sp = sp;
    walk->fp = fp;
    return GOING_ON;
}

/* One step by the full interpreter, or failing that by the frame pointer. */
static enum outcome step_registers(struct walk *walk, struct unwind_regs *regs, bool use_cfi)
{
    struct module module = {0};
    if (use_cfi)
        module_find(unwind_frame_address(regs), &module);
    struct unwind_code code = code_of(&module.cfi, regs->pc);
    switch (unwind_leave_frame(&code, &walk->memory, &walk->walker->scratch, regs)) {
    case UNWIND_TO_CALLER:
        break;
    case UNWIND_TO_INTERRUPTED:
        if (walk->fresh_count)
            walk->walker->fresh[walk->fresh_count - 1].address++;
        break;
    case UNWIND_PAST_ROOT:
        walk->fresh_count -= walk->fresh_count > 0;
        return WHOLE;
    case UNWIND_AT_ROOT:
        return WHOLE;
    case UNWIND_MISSING_REGISTER:
        return NEEDS_REGISTERS;
    case UNWIND_LOST:
        return INCOMPLETE;
    }
    /* Only a lower bound for SP is known, so the next frame needs the interpreter too. */
    walk->sp_is_guess = !unwind_regs_has(regs, UNWIND_SP);
    if (regs->exact_pc)
        enter_stack(walk, regs->value[UNWIND_SP]);
    uintptr_t fp = unwind_regs_has(regs, UNWIND_FP) ? regs->value[UNWIND_FP] : 0;
    return arrive(walk, regs->pc, regs->exact_pc, regs->value[UNWIND_SP], fp);
}

static enum outcome add_frame_of(struct walk *walk, const struct unwind_regs *regs)
{
    walk->keepable = false;
    if (walk->fresh_count == REGION_MAX_DEPTH)
        return TRUNCATED;
    if (!unwind_frame_address(regs))
        return INCOMPLETE;
    struct walk_frame *frame = &walk->walker->fresh[walk->fresh_count++];
    struct module module = {0};
    frame->address = unwind_frame_address(regs);
    module_find(frame->address, &module);
    frame->module = shown_module(frame->address, module.ref);
    return GOING_ON;
}

/* An interrupted frame may keep its return address in a register, so it is stepped while all of them are known. */
static enum outcome step_interrupted(struct walk *walk, struct unwind_regs *regs)
{
    enum outcome outcome = GOING_ON;
    while (outcome == GOING_ON && (regs->exact_pc || walk->sp_is_guess)) {
        outcome = add_frame_of(walk, regs);
        if (outcome == GOING_ON)
            outcome = step_registers(walk, regs, true);
    }
    return outcome;
}

static enum outcome step_realigned(struct walk *walk, const struct walk_frame *frame)
{
    uintptr_t cfa, pc, fp;
    walk->realigned++;
    if (!read_word(walk, frame->fp + (uintptr_t)(intptr_t)frame->rule.cfa_offset, &cfa) || cfa <= frame->sp ||
        !read_word(walk, cfa + frame->rule.ra_offset, &pc) || !read_word(walk, frame->fp, &fp))
        return INCOMPLETE;
    return arrive(walk, unwind_strip_pointer(pc), false, cfa, fp);
}

static NOINLINE enum outcome step_slowly(struct walk *walk, struct walk_frame *frame)
{
    if (frame->rule.kind == UNWIND_RULE_REALIGNED)
        return step_realigned(walk, frame);
    struct unwind_regs regs = {.pc = frame->address + 1, .known = 1ULL << UNWIND_SP | 1ULL << UNWIND_FP};
    regs.value[UNWIND_SP] = frame->sp;
    regs.value[UNWIND_FP] = frame->fp;
    enum outcome outcome = step_registers(walk, &regs, frame->rule.kind == UNWIND_RULE_COMPLEX);
    /* Code without CFI has now been left by its frame pointer, and a later walk can confirm that like any rule. */
    if (frame->rule.kind == UNWIND_RULE_MISSING && outcome == GOING_ON) {
        frame->rule = ARCH_FRAME_POINTER_RULE;
        if (!frame->module)
            modules_note_generated_code();
    }
    walk->keepable &= frame->rule.kind == UNWIND_RULE_FP;
    return outcome == GOING_ON ? step_interrupted(walk, &regs) : outcome;
}

INLINE uintptr_t frame_cfa(const struct walk_frame *frame)
{
    return (frame->rule.kind == UNWIND_RULE_FP ? frame->fp : frame->sp) + (uintptr_t)(intptr_t)frame->rule.cfa_offset;
}

INLINE enum outcome step(struct walk *walk, struct walk_frame *frame)
{
    if (unlikely(frame->rule.kind > UNWIND_RULE_FP))
        return frame->rule.kind == UNWIND_RULE_OUTERMOST ? WHOLE : step_slowly(walk, frame);
    uintptr_t cfa = frame_cfa(frame), pc, fp = frame->fp;
    if (unlikely(cfa <= frame->sp || !read_word(walk, cfa + frame->rule.ra_offset, &pc)))
        return INCOMPLETE;
    if (frame->rule.fp_offset && unlikely(!read_word(walk, cfa + frame->rule.fp_offset, &fp)))
        return INCOMPLETE;
    return arrive(walk, unwind_strip_pointer(pc), false, cfa, fp);
}

/* ---- Reuse ---- */

/* Confirms the last walk's first `count` checks, from the leaf outwards, and returns how many remain at the first that
 * fails. A stack that is not the thread's own may be gone by now. */
INLINE uint32_t confirm(struct walk *walk, uint32_t count)
{
    const struct walk_check *checks = walk->walker->checks;
    uintptr_t word;
    if (likely(!walk->walker->last_is_outside))
        while (count && *checks[count - 1].slot == checks[count - 1].word)
            count--;
    else
        while (count && read_word(walk, (uintptr_t)checks[count - 1].slot, &word) && word == checks[count - 1].word)
            count--;
    return count;
}

/* Whether the last walk goes on from the next frame just as this one would. */
INLINE bool meets_last_walk(struct walk *walk)
{
    const struct walker *walker = walk->walker;
    while (walk->candidates && walker->last[walk->candidates - 1].sp < walk->sp)
        walk->candidates--;
    if (!walk->candidates)
        return false;
    const struct walk_frame *frame = &walker->last[walk->candidates - 1];
    if (frame->sp != walk->sp || frame->address != walk->address || (frame->needs_fp && frame->fp != walk->fp))
        return false;
    /* A truncated stack has another root at each depth. */
    uint32_t depth = walk->candidates + walk->fresh_count;
    if (walker->last_is_truncated ? depth != REGION_MAX_DEPTH : depth > REGION_MAX_DEPTH)
        return false;

    uint32_t unconfirmed = confirm(walk, frame->check_count);
    while (unconfirmed && walker->last[walk->candidates - 1].check_count >= unconfirmed)
        walk->candidates--;
    return !unconfirmed;
}

static enum outcome walk_outwards(struct walk *walk)
{
    for (;;) {
        if (meets_last_walk(walk)) {
            walk->reused = walk->candidates;
            walk->is_outside |= walk->walker->last_is_outside;
            return walk->walker->last_is_truncated ? TRUNCATED : WHOLE;
        }
        if (unlikely(walk->fresh_count == REGION_MAX_DEPTH))
            return TRUNCATED;
        struct walk_frame *frame = &walk->walker->fresh[walk->fresh_count++];
        frame->address = walk->address;
        frame->sp = walk->sp;
        frame->fp = walk->fp;
        find_rule(walk->walker, frame);
        enum outcome outcome = step(walk, frame);
        if (outcome != GOING_ON)
            return outcome;
    }
}

/* Appends a fresh frame to the last walk, with the words that lead from it to its caller. */
INLINE void keep_frame(struct walker *walker, const struct walk_frame *fresh, region_ref stack)
{
    struct walk_frame *kept = &walker->last[walker->last_count];
    uint32_t count = 0;
    bool needs_fp = false;
    if (walker->last_count++) {
        const struct walk_frame *caller = kept - 1;
        const uintptr_t *return_slot = (const uintptr_t *)(caller->sp + fresh->rule.ra_offset);
        count = caller->check_count;
        walker->checks[count++] = (struct walk_check){return_slot, *return_slot};
        bool is_realigned = fresh->rule.kind == UNWIND_RULE_REALIGNED;
        uintptr_t fp_slot = is_realigned ? fresh->fp : fresh->rule.fp_offset ? caller->sp + fresh->rule.fp_offset : 0;
        if (caller->needs_fp && fp_slot)
            walker->checks[count++] = (struct walk_check){(const uintptr_t *)fp_slot, caller->fp};
        if (unlikely(is_realigned))
            walker->checks[count++] = (struct walk_check){
                (const uintptr_t *)(fresh->fp + (uintptr_t)(intptr_t)fresh->rule.cfa_offset), caller->sp};
        needs_fp = fresh->rule.kind != UNWIND_RULE_SP || (caller->needs_fp && !fp_slot);
    }
    kept->address = fresh->address;
    kept->sp = fresh->sp;
    kept->fp = fresh->fp;
    kept->stack = stack;
    kept->hash = fresh->hash;
    kept->check_count = (uint16_t)count;
    kept->needs_fp = needs_fp;
}

/* Interns the fresh frames, root first. If the walk can be kept, all are but the `unkept` nearest the leaf. */
static region_ref finish(struct walk *walk, struct lane *lane, enum outcome outcome, uint32_t unkept)
{
    struct walker *walker = walk->walker;
    region_ref root = outcome == WHOLE       ? REGION_ROOT_WHOLE
                      : outcome == TRUNCATED ? REGION_ROOT_TRUNCATED
                                             : REGION_ROOT_INCOMPLETE;
    struct walk_frame joint =
        walk->reused ? walker->last[walk->reused - 1] : (struct walk_frame){.stack = root, .hash = root};
    bool keep = root != REGION_ROOT_INCOMPLETE && walk->keepable &&
                joint.check_count + 2 * walk->fresh_count + walk->realigned <= WALK_MOST_CHECKS;
    if (keep) {
        walker->last_count = walk->reused;
        walker->last_is_outside = walk->is_outside;
        walker->last_is_truncated = outcome == TRUNCATED;
    }

    region_ref stack = joint.stack;
    uint32_t hash = joint.hash;
    for (uint32_t i = walk->fresh_count; i-- > 0;) {
        struct walk_frame *frame = &walker->fresh[i];
        if (likely(frame->module != HIDDEN_MODULE))
            hash = path_hash(hash, frame->address);
        frame->hash = hash;
        table_prefetch(&lane->nodes, frame->address, hash);
    }
    for (uint32_t i = walk->fresh_count; i-- > 0;) {
        const struct walk_frame *frame = &walker->fresh[i];
        if (likely(frame->module != HIDDEN_MODULE))
            stack = lane_node(lane, (struct region_node){stack, frame->module, frame->address}, frame->hash);
        if (keep && i >= unkept)
            keep_frame(walker, frame, stack);
    }
    if (unlikely(stack == NO_STACK))
        walker->last_count = 0;
    walker->last_is_current = keep && !unkept && stack != NO_STACK;
    return stack;
}

/* ---- Whole walks ---- */

INLINE void begin(struct walk *walk, struct walker *walker, uintptr_t sp)
{
    *walk =
        (struct walk){.walker = walker, .memory = {.read_outside = read_outside, .context = walk}, .keepable = true};
    enter_stack(walk, sp);
}

/* Tracks every register all the way. Frames below `first_sp` are the runtime's own. */
static COLD enum outcome walk_with_all_registers(struct walk *walk, struct unwind_regs *regs, uintptr_t first_sp)
{
    begin(walk, walk->walker, regs->value[UNWIND_SP]);
    walk->keepable = false;
    enum outcome outcome = GOING_ON;
    while (outcome == GOING_ON && regs->value[UNWIND_SP] < first_sp)
        outcome = step_registers(walk, regs, true);
    while (outcome == GOING_ON) {
        outcome = add_frame_of(walk, regs);
        if (outcome == GOING_ON)
            outcome = step_registers(walk, regs, true);
    }
    return outcome;
}

static COLD enum outcome walk_from_here(struct walk *walk, uintptr_t first_sp)
{
    struct unwind_regs regs;
    unwind_regs_capture(&regs);
    return walk_with_all_registers(walk, &regs, first_sp);
}

region_ref walk_from_caller(struct walker *walker, struct lane *lane, const struct caller *caller)
{
    struct walk walk;
    begin(&walk, walker, caller->sp);
    if (unlikely(walk.is_outside)) { /* The call has just used this page of a fiber's stack, so it can be read. */
        walk.memory.low = (caller->sp - 1) & ~(uintptr_t)(REGION_PAGE_SIZE - 1);
        walk.memory.high = walk.memory.low + REGION_PAGE_SIZE;
    }
    enum outcome outcome = arrive(&walk, caller->pc, false, caller->sp, caller->fp);
    if (outcome == GOING_ON)
        outcome = walk_outwards(&walk);
    if (unlikely(outcome == NEEDS_REGISTERS))
        outcome = walk_from_here(&walk, caller->sp);
    return finish(&walk, lane, outcome, 0);
}

static void read_context(const void *ucontext, struct unwind_regs *regs)
{
    unwind_regs_from_context(ucontext, regs);
    regs->pc = patcher_original_address(regs->pc);
}

region_ref walk_from_signal(struct walker *walker, struct lane *lane, const void *ucontext)
{
    struct unwind_regs regs;
    read_context(ucontext, &regs);
    struct walk walk;
    begin(&walk, walker, regs.value[UNWIND_SP]);
    enum outcome outcome = step_interrupted(&walk, &regs);
    uint32_t interrupted = walk.fresh_count;
    if (outcome == GOING_ON) {
        walk.keepable = true;
        enter_stack(&walk, walk.sp);
        outcome = walk_outwards(&walk);
    }
    if (outcome == NEEDS_REGISTERS) {
        read_context(ucontext, &regs);
        outcome = walk_with_all_registers(&walk, &regs, 0);
    }
    return finish(&walk, lane, outcome, interrupted);
}
