/* The hooks on C++'s operators new and delete.
 *
 * The standard libraries' operators, and those of the allocators that the runtime knows, are malloc and free under
 * other names. So these hooks call the allocator's malloc themselves, and go to the real operator only when that fails:
 * it runs the new-handler and throws, with no state of the runtime's set. If the program replaces any operator, the
 * others may be built on it, so then all are forwarded. */
#include "runtime/heap/hooks.h"

#include <dlfcn.h>
#include <string.h>

#include "runtime/heap/heap.h"
#include "runtime/image.h"
#include "runtime/linkage.h"
#include "runtime/next.h"
#include "runtime/os/dynsym.h"

/* X(mangled name, parameters, the alignment or 0, arguments) */
#define NEW_OPERATORS(X, _Z)                                                                           \
    X(_Z##m, (size_t size), 0, (size))                                                                 \
    X(_Z##mRKSt9nothrow_t, (size_t size, const void *tag), 0, (size, tag))                             \
    X(_Z##mSt11align_val_t, (size_t size, size_t alignment), alignment, (size, alignment))             \
    X(_Z##mSt11align_val_tRKSt9nothrow_t, (size_t size, size_t alignment, const void *tag), alignment, \
      (size, alignment, tag))

/* X(mangled name, parameters, arguments) */
#define DELETE_OPERATORS(X, _Z)                                                                       \
    X(_Z##Pv, (void *block), (block))                                                                 \
    X(_Z##Pvm, (void *block, size_t size), (block, size))                                             \
    X(_Z##PvRKSt9nothrow_t, (void *block, const void *tag), (block, tag))                             \
    X(_Z##PvSt11align_val_t, (void *block, size_t alignment), (block, alignment))                     \
    X(_Z##PvmSt11align_val_t, (void *block, size_t size, size_t alignment), (block, size, alignment)) \
    X(_Z##PvSt11align_val_tRKSt9nothrow_t, (void *block, size_t alignment, const void *tag), (block, alignment, tag))

#define ALL_NEW(X) NEW_OPERATORS(X, _Znw) NEW_OPERATORS(X, _Zna)
#define ALL_DELETE(X) DELETE_OPERATORS(X, _Zdl) DELETE_OPERATORS(X, _Zda)

#define INDEX(name, ...) OPERATOR##name,
enum operator_index {
    ALL_NEW(INDEX) ALL_DELETE(INDEX) OPERATOR_COUNT
};

#define NAME(name, ...) #name,
static const char names[OPERATOR_COUNT][40] = {ALL_NEW(NAME) ALL_DELETE(NAME)};

static void *next_operators[OPERATOR_COUNT];

static enum {
    UNRESOLVED,
    AS_MALLOC,
    FORWARDED,         /* the next operators reach the malloc hook, or a pool of the program's */
    FORWARDED_COUNTED, /* they belong to an unknown allocator, and may bypass its malloc */
} route;

static bool is_standard_library(const struct link_map *module)
{
    return dynsym_in(module, "_ZSt15set_new_handlerPFvvE").address;
}

void operators_resolve(void)
{
    const struct link_map *own = dynsym_own_module();
    bool replaced = binding.is_bypassed, of_unknown_allocator = false;
    for (size_t i = 0; i < OPERATOR_COUNT; i++) {
        struct definition definition = dynsym_next(names[i]);
        next_operators[i] = definition.address;
        if (!definition.address)
            continue;
        bool of_allocator = range_holds(malloc_allocator.code, (uintptr_t)definition.address);
        of_unknown_allocator |= of_allocator && malloc_allocator.family == REGION_ALLOCATOR_OTHER;
        bool is_hidden = linkage_is_late() ? !definition.module->l_prev : dynsym_first(names[i]).module != own;
        replaced |= is_hidden || (!of_allocator && !is_standard_library(definition.module));
    }
    route = of_unknown_allocator ? FORWARDED_COUNTED : replaced ? FORWARDED : AS_MALLOC;
}

/* Operators that are only forwarded reach the malloc hook just as well without their own. */
const char *operators_name_to_bind(size_t index)
{
    return route != FORWARDED && index < OPERATOR_COUNT ? names[index] : NULL;
}

/* Without any operator to forward to, the program's malloc stands in, as it does in the standard libraries. */
static void *allocate_by_first_malloc(size_t size, size_t alignment)
{
    void *(*volatile first_malloc)(size_t) = malloc;
    void *(*volatile first_memalign)(size_t, size_t) = memalign;
    return alignment ? first_memalign(alignment, size) : first_malloc(size ? size : 1);
}

/* A C program may have loaded C++ code since it started: then its operator is needed only once memory has run out. */
static void *find_operator(enum operator_index index, size_t size, size_t alignment, void **block)
{
    static const char libraries[][20] = {"libstdc++.so.6", "libc++.so.1"};
    if (!next_operators[index] && route != AS_MALLOC && (*block = allocate_by_first_malloc(size, alignment)))
        return NULL;
    for (size_t i = 0; !next_operators[index] && i < sizeof libraries / sizeof *libraries; i++) {
        void *library = dlopen(libraries[i], RTLD_LAZY | RTLD_NOLOAD);
        if (library)
            next_operators[index] = dlsym(library, names[index]);
    }
    return next_operators[index];
}

INLINE void *pass_on(size_t size)
{
    RETURN_IF_PASSED_ON(malloc_allocator.entries.malloc(size), size);
    return NULL;
}

INLINE void *allocate(size_t size, size_t alignment, enum region_entry entry)
{
    if (!alignment)
        return counted_malloc(size, entry);
    void *block = NULL;
    counted_memalign(&block, alignment < sizeof block ? sizeof block : alignment, size, THIS_CALLER, entry);
    return block;
}

/* An allocator's own operator new may or may not go through the malloc hook. The thread cannot be marked while it runs,
 * since it may throw; so this notes where the thread's counters stand, and count_if_unseen() looks whether they moved.
 */
static uint64_t mark_counters(void)
{
    struct thread *self = image_is_live() ? current_thread : NULL;
    if (!self)
        return 0;
    self->heap.last_block = 0;
    return load_relaxed(&self->entry->allocs);
}

static void *count_if_unseen(void *block, size_t size, uint64_t mark, const void *forwarded_to, struct caller caller,
                             enum region_entry entry)
{
    if (binding.is_bypassed || !range_holds(malloc_allocator.code, (uintptr_t)forwarded_to))
        return block;
    struct thread *self = hooks_dormant() ? NULL : hook_enter(caller.sp);
    if (!self)
        return block;
    self->heap.entry = entry;
    if (self->heap.last_block != (uintptr_t)block && load_relaxed(&self->entry->allocs) == mark)
        heap_on_allocation(self, block, size, caller);
    thread_leave(self);
    return block;
}

/* Returns the thread, to be left after the real operator delete, if the free was counted here. */
static struct thread *count_delete(void *block, uintptr_t sp)
{
    if (route != FORWARDED_COUNTED || binding.is_bypassed || !block || hooks_dormant())
        return NULL;
    struct thread *self = hook_enter(sp);
    if (self) {
        heap_on_free(self, block);
        thread_set_state(self, THREAD_FORWARDING);
    }
    return self;
}

INLINE bool routed_as_malloc(void)
{
    if (unlikely(route == UNRESOLVED))
        image_ensure();
    return likely(route == AS_MALLOC);
}

/* A call that is not passed on goes to a second function by a jump, so that one sees the operator's caller as its own.
 */
#define DEFINE_NEW(name, parameters, alignment, arguments)                                                        \
    EXPORT void *name parameters;                                                                                 \
    static NOINLINE void *in_full##name parameters                                                                \
    {                                                                                                             \
        void *block = routed_as_malloc() ? allocate(size, alignment, REGION_ENTRY_##name) : NULL;                 \
        if (likely(block))                                                                                        \
            return block;                                                                                         \
        __typeof__(name) *real = (__typeof__(name) *)find_operator(OPERATOR##name, size, alignment, &block);      \
        if (!real)                                                                                                \
            return block;                                                                                         \
        uint64_t mark = mark_counters();                                                                          \
        return count_if_unseen(real arguments, size, mark, (const void *)real, THIS_CALLER, REGION_ENTRY_##name); \
    }                                                                                                             \
    void *name parameters                                                                                         \
    {                                                                                                             \
        void *block = !(alignment) && likely(route == AS_MALLOC) ? pass_on(size) : NULL;                          \
        return block ? block : in_full##name arguments;                                                           \
    }

#define DEFINE_DELETE(name, parameters, arguments)                                   \
    EXPORT void name parameters;                                                     \
    static NOINLINE void in_full##name parameters                                    \
    {                                                                                \
        __typeof__(name) *real = (__typeof__(name) *)next_operators[OPERATOR##name]; \
        if (routed_as_malloc() || !real) {                                           \
            free(block);                                                             \
            return;                                                                  \
        }                                                                            \
        struct thread *self = count_delete(block, CALLER_SP);                        \
        real arguments;                                                              \
        if (self)                                                                    \
            thread_leave(self);                                                      \
    }                                                                                \
    void name parameters                                                             \
    {                                                                                \
        if (likely(route == AS_MALLOC))                                              \
            free(block);                                                             \
        else                                                                         \
            in_full##name arguments;                                                 \
    }

ALL_NEW(DEFINE_NEW)
ALL_DELETE(DEFINE_DELETE)
