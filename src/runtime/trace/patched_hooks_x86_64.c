/* What the thunks in patched_thunks_x86_64.S call. The program's vector registers are live, so this file is compiled
 * without them, and it reaches the rest of the runtime through saving_vectors(). */
#include "runtime/trace/patched_hooks.h"

#include <unwind.h>

#include "runtime/image.h"
#include "runtime/modules.h"
#include "runtime/os/signal_mask.h"
#include "runtime/patch/patch_arch.h"
#include "runtime/signals/alternate_stack.h"
#include "runtime/trace/return_stubs.h"
#include "runtime/trace/trace_events.h"

enum {
    STUB_BITS = 15,
    MOST_PROBES = 64,
    PROBE_NUMBER = 0,
    VECTOR_COMPONENTS = 0xe6, /* For XSAVE, these are the state of SSE, AVX and AVX-512. */
    LEGACY_STATE_SIZE = 576,
    JUMP_BUFFER_SP = 6,
    AMPLE_STACK = 32 * 1024,
};

_Static_assert(1 << STUB_BITS == REGION_RETURN_STUBS, "the hash picks a stub");
_Static_assert(REGION_MOST_TRACED < 1 << (64 - RETURN_ADDRESS_BITS), "a stub's word holds a function's number");

/* Where the entry thunk goes on. Without a stub, the function returns straight to its caller. */
struct way_in {
    uintptr_t stub;
    void *original;
};

#pragma GCC visibility push(hidden)
void patched_entry_thunk(void);
void patched_call_saving_vectors(void *argument, void (*work)(void *), size_t size, uint32_t components);
void patched_probe_caller(void);
extern char patched_probe[], patched_probe_return[], patched_probe_original[], sonde_traced_call[];
extern _Atomic uint64_t patched_return_words[REGION_RETURN_STUBS];

struct way_in patched_enter(uint64_t number, uintptr_t *return_slot, const uintptr_t *first_argument);
void patched_leave(uintptr_t *return_slot);
_Unwind_Reason_Code patched_unwind(int version, _Unwind_Action actions);
#pragma GCC visibility pop

static struct {
    uint32_t size, components;
} vector_state;

struct slow_work {
    void (*work)(void *);
    void *argument;
};

static void run_slow_work(void *argument)
{
    const struct slow_work *slow = argument;
    patched_call_saving_vectors(slow->argument, slow->work, vector_state.size, vector_state.components);
}

/* The slow paths need several kilobytes, which a fiber, a signal handler or a nearly full stack may lack. They then
 * run on the runtime's signal stack, where no handler of the program's may interrupt them. */
static void saving_vectors(void (*work)(void *), void *argument)
{
    struct slow_work slow = {work, argument};
    struct thread *self = current_thread;
    uintptr_t sp = (uintptr_t)&slow;
    if (!self || alternate_stack_is_own(self, sp) || load_relaxed(&self->state) == THREAD_BUSY ||
        (range_holds(self->walker.stack, sp) && sp - self->walker.stack.start >= AMPLE_STACK)) {
        run_slow_work(&slow);
        return;
    }
    uint64_t mask = signals_block_all();
    arch_call_on_stack(&slow, run_slow_work, self);
    signals_set_mask(mask);
}

/* ---- Stubs ---- */

INLINE uint64_t word_for(uint64_t number, uintptr_t return_address)
{
    return number << RETURN_ADDRESS_BITS | return_address;
}

/* Returns the stub that has this word, or 0. With `may_take`, a free stub is given it. */
INLINE uintptr_t find_stub(uint64_t word, bool may_take)
{
    size_t first = word * GOLDEN_RATIO >> (64 - STUB_BITS);
    for (size_t i = 0; i < MOST_PROBES; i++) {
        size_t index = (first + i) % REGION_RETURN_STUBS;
        uint64_t found = load_relaxed(&patched_return_words[index]);
        if (may_take && !found && atomic_compare_exchange_strong(&patched_return_words[index], &found, word))
            found = word;
        if (likely(found == word))
            return (uintptr_t)sonde_traced_call + index * RETURN_STUB_SIZE;
        if (!found)
            break;
    }
    return 0;
}

/* Code without unwind tables may be a JIT's, whose garbage collector reads return addresses and must know each one. */
static bool is_ordinary_caller(uintptr_t return_address)
{
    struct thread *self = thread_enter();
    enum thread_state outer = self ? THREAD_IDLE : THREAD_FORWARDING;
    if (!self && image_is_live() && current_thread && load_relaxed(&current_thread->state) == THREAD_FORWARDING)
        self = current_thread;
    if (!self)
        return false;
    thread_set_state(self, THREAD_BUSY);
    struct module module;
    struct unwind_function function;
    bool is_ordinary = module_find(return_address - 1, &module) && module.cfi.eh_frame_hdr &&
                       (unwind_find_function(&module.cfi, return_address - 1, &function) ||
                        walk_is_fiber_return(&module.cfi, return_address));
    thread_set_state(self, outer);
    return is_ordinary;
}

static uintptr_t take_stub(uint64_t number, uintptr_t return_address)
{
    uint64_t mask = signals_block_all();
    bool is_fit = return_address >> RETURN_ADDRESS_BITS == 0 && is_ordinary_caller(return_address);
    signals_set_mask(mask);
    return is_fit ? find_stub(word_for(number, return_address), true) : 0;
}

/* ---- Events ---- */

INLINE struct trace_call call_at(uintptr_t function, uintptr_t caller, const uintptr_t *return_slot, bool is_exit)
{
    return (struct trace_call){function, caller, function, (uintptr_t)(return_slot + 1) - REGION_POSITION_UNIT,
                               0,        is_exit};
}

/* The system's clock is read by the C library, which is free to use vector registers. */
INLINE bool write_quickly(const struct trace_call *call)
{
    struct tracer *tracer = ready_tracer();
    return likely(tracer && tracer->clock != REGION_CLOCK_MONOTONIC) && write_event(tracer, call, false);
}

/* During calibration the ring is not yet one that the slow path can use. */
static bool write_call(const struct trace_call *call)
{
    struct tracer *tracer = ready_tracer();
    if (call->function == (uintptr_t)patched_probe)
        return tracer && write_event(tracer, call, false);
    return trace_write_slowly(call);
}

static void write_escape(enum region_escape escape, uintptr_t position)
{
    const struct tracer *tracer = region_header() && current_thread ? current_thread->tracer : NULL;
    if (tracer && tracer->is_tracing)
        write_call(&(struct trace_call){
            .function = escape, .hook = escape, .sp = position, .is_exit = true, .escape = escape});
}

/* ---- Leaving ---- */

static void write_exit(void *call)
{
    write_call(call);
}

static NOINLINE void leave_slowly(uintptr_t function, const uintptr_t *return_slot)
{
    struct trace_call call = call_at(function, 0, return_slot, true);
    if (!is_idle())
        saving_vectors(write_exit, &call);
}

void patched_leave(uintptr_t *return_slot)
{
    uint64_t word = *return_slot;
    *return_slot = word & ((UINT64_C(1) << RETURN_ADDRESS_BITS) - 1);
    uintptr_t function = patched_functions[word >> RETURN_ADDRESS_BITS].address;
    struct trace_call call = call_at(function, 0, return_slot, true);
    if (unlikely(!write_quickly(&call)))
        leave_slowly(function, return_slot);
}

/* This is the stubs' personality routine, which an unwinder calls as an exception or a cancellation passes one. */
_Unwind_Reason_Code patched_unwind(int version, _Unwind_Action actions)
{
    (void)version;
    if (actions & _UA_CLEANUP_PHASE)
        write_escape(REGION_ESCAPE_UNWOUND, CALLER_SP);
    return _URC_CONTINUE_UNWIND;
}

/* ---- Entering ---- */

struct entry {
    uint64_t number;
    uintptr_t *return_slot;
    const uintptr_t *first_argument;
    uintptr_t stub;
};

/* glibc scrambles the pointers in a jmp_buf with a secret that each thread holds at this offset. */
static uintptr_t sp_after_jump(const uintptr_t *buffer)
{
    uintptr_t secret, scrambled = buffer[JUMP_BUFFER_SP];
    __asm__("mov %%fs:0x30, %0" : "=r"(secret));
    return (scrambled >> 17 | scrambled << 47) ^ secret;
}

/* A traced function has jumped here, so its call is ended early. A shadow stack would not allow that. */
static void restore_caller(uintptr_t *return_slot)
{
    if (!return_stubs_hold(*return_slot) || patch_arch_has_shadow_stack())
        return;
    uintptr_t function = patched_functions[return_stub_word(*return_slot) >> RETURN_ADDRESS_BITS].address;
    *return_slot = return_stub_target(*return_slot);
    struct trace_call call = call_at(function, 0, return_slot, true);
    write_call(&call);
}

/* A call that can have no stub is counted, and ends at once. */
static void write_entry(struct entry *entry, uintptr_t function)
{
    uintptr_t caller = *entry->return_slot;
    bool is_tail_call = return_stubs_hold(caller);
    uintptr_t stub = is_tail_call ? 0 : find_stub(word_for(entry->number, caller), false);
    if (!stub && !is_tail_call)
        stub = take_stub(entry->number, caller);
    struct trace_call call = call_at(function, is_tail_call ? TRACE_TAIL_CALLER : caller, entry->return_slot, false);
    call.is_untimed = !stub && !is_tail_call;
    if (!write_call(&call))
        return;
    entry->stub = stub;
    call.is_exit = true;
    if (call.is_untimed)
        write_call(&call);
}

static void enter_in_role(void *argument)
{
    struct entry *entry = argument;
    const struct patched_function *function = &patched_functions[entry->number];
    if (function->role == REGION_ROLE_LONG_JUMP)
        write_escape(REGION_ESCAPE_JUMPED, sp_after_jump(entry->first_argument));
    else if (function->role == REGION_ROLE_NEEDS_CALLER)
        restore_caller(entry->return_slot);
    else
        write_entry(entry, function->address);
}

static NOINLINE uintptr_t enter_slowly(uint64_t number, uintptr_t *return_slot, const uintptr_t *first_argument)
{
    struct entry entry = {number, return_slot, first_argument, 0};
    if (patched_functions[number].role == REGION_ROLE_NEEDS_CALLER || !is_idle())
        saving_vectors(enter_in_role, &entry);
    return entry.stub;
}

INLINE bool is_in_own_work(void)
{
    return current_thread && load_relaxed(&current_thread->state) == THREAD_BUSY;
}

/* After a tail call the return address is already a stub, which will end both calls. */
struct way_in patched_enter(uint64_t number, uintptr_t *return_slot, const uintptr_t *first_argument)
{
    const struct patched_function *function = &patched_functions[number];
    if (unlikely(function->role == REGION_ROLE_TRACED_IN_LIBC) && is_in_own_work())
        return (struct way_in){0, function->original};
    uintptr_t caller = *return_slot, stub = 0;
    if (unlikely(return_stubs_hold(caller)))
        caller = TRACE_TAIL_CALLER;
    else
        stub = find_stub(word_for(number, caller), false);
    struct trace_call call = call_at(function->address, caller, return_slot, false);
    if (unlikely(function->role > REGION_ROLE_TRACED_IN_LIBC || (!stub && caller != TRACE_TAIL_CALLER) ||
                 !write_quickly(&call)))
        stub = enter_slowly(number, return_slot, first_argument);
    return (struct way_in){stub, function->original};
}

/* ---- Setting up ---- */

static void measure_vector_state(void)
{
    unsigned size, offset, features = 0, unused, enabled = 0;
    __get_cpuid(1, &unused, &unused, &features, &unused);
    if (features & bit_OSXSAVE)
        __asm__("xgetbv" : "=a"(enabled), "=d"(unused) : "c"(0));
    vector_state.components = enabled & VECTOR_COMPONENTS;
    vector_state.size = LEGACY_STATE_SIZE;
    /* The last component lies furthest into the area. */
    int last = 31 - __builtin_clz(vector_state.components | 1);
    if (last > 1 && __get_cpuid_count(0xd, (unsigned)last, &size, &offset, &unused, &unused))
        vector_state.size = offset + size;
}

void (*patched_hooks_begin(void))(void)
{
    measure_vector_state();
    return_stubs.words = patched_return_words;
    return_stubs.code.start = (uintptr_t)sonde_traced_call;
    store_release((_Atomic uintptr_t *)&return_stubs.code.size, REGION_RETURN_STUBS * RETURN_STUB_SIZE);
    patched_functions[PROBE_NUMBER] = (struct patched_function){(uintptr_t)patched_probe, patched_probe_original};
    find_stub(word_for(PROBE_NUMBER, (uintptr_t)patched_probe_return), true);
    trace_patched_probe =
        (struct trace_probe){patched_probe_caller, (uintptr_t)patched_probe, (uintptr_t)patched_probe_return};
    return patched_entry_thunk;
}
