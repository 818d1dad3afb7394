#include "runtime/leaks/leak_roots.h"

#include "runtime/heap/pool_marks.h"
#include "runtime/memory/mapping_ranges.h"
#include "runtime/modules.h"
#include "runtime/next.h"
#include "runtime/os/dynsym.h"
#include "runtime/os/private.h"
#include "runtime/os/stack_bounds.h"
#include "runtime/threads.h"

/* glibc tells these to debuggers and sanitizers. The first values are generous guesses, in case it stops. */
static size_t descriptor_size = 4096, tls_size = 65536;
static pthread_t first_thread;

void leak_roots_init(void)
{
    const uint32_t *size = dynsym_next("_thread_db_sizeof_pthread").address;
    void (*get_tls_info)(size_t *, size_t *) =
        (void (*)(size_t *, size_t *))dynsym_next("_dl_get_tls_static_info").address;
    size_t alignment;
    first_thread = pthread_self();
    if (size && get_tls_info) {
        descriptor_size = *size;
        get_tls_info(&tls_size, &alignment);
    }
}

static void mark_range(struct leak_marker *marker, uintptr_t start, uintptr_t end)
{
    leak_space_read(&marker->space, start, end, leak_mark_words, marker);
}

/* ---- Variables ---- */

/* Unlike glibc, or an allocator that Sonde does not know, these are libraries that hold nothing else. */
static bool is_in_allocator(uintptr_t address)
{
    return allocators_own_data(address);
}

/* An allocator's own variables point to blocks that the program has lost. */
static bool is_foreign_module(uintptr_t address)
{
    return range_holds(fixed_modules.sonde, address) || is_in_allocator(address);
}

/* The kernel may have merged a module's bss with the anonymous memory after it. */
static void mark_variables(struct leak_marker *marker, const struct leak_area *area)
{
    struct address_range module =
        area->is_file ? (struct address_range){area->start, area->end - area->start} : module_range(area->start);
    if (!area->writable || area->shared || !module.size || is_foreign_module(area->start))
        return;
    uintptr_t end = module.start + module.size < area->end ? module.start + module.size : area->end;
    bool has_arena = range_holds(malloc_allocator.shared_data, area->start);
    leak_space_read(&marker->space, area->start, end, has_arena ? leak_mark_glibc_words : leak_mark_words, marker);
}

/* ---- Threads ---- */

static void mark_to_area_end(struct leak_marker *marker, uintptr_t start)
{
    const struct leak_area *area = leak_space_area(&marker->space, start);
    if (area)
        mark_range(marker, start, area->end);
}

/* `thread` may be NULL, and `sp` 0 if it is not known. */
static void mark_stack(struct leak_marker *marker, const struct thread *thread, uintptr_t sp, size_t red_zone)
{
    struct address_range stack = thread ? thread->walker.stack : (struct address_range){0};
    if (!stack.size) {
        mark_to_area_end(marker, sp - red_zone);
    } else if (range_holds(stack, sp)) {
        mark_range(marker, sp - red_zone, stack.start + stack.size);
    } else {
        /* It is on a fiber or a signal stack. One of the program's is a root already, or a block that SP points to. */
        mark_range(marker, stack.start, stack.start + stack.size);
        if ((uintptr_t)thread - sp < SIGNAL_STACK_SIZE)
            mark_range(marker, sp - red_zone, (uintptr_t)thread);
    }
}

static void mark_thread_data(struct leak_marker *marker, const struct thread *thread, pthread_t handle)
{
    struct address_range tls = leak_arch_tls((uintptr_t)handle, descriptor_size, tls_size);
    mark_range(marker, tls.start, tls.start + tls.size);
    if (thread)
        leak_mark_words(marker, &(uintptr_t){(uintptr_t)thread->start.argument}, 1);
}

static void mark_parked(struct leak_marker *marker, const struct parked_thread *parked)
{
    struct address_range registers[LEAK_REGISTER_RANGES];
    leak_arch_registers(parked->context, registers);
    for (int i = 0; i < LEAK_REGISTER_RANGES; i++)
        leak_mark_words(marker, (const uintptr_t *)registers[i].start, registers[i].size / sizeof(uintptr_t));
    struct unwind_regs regs;
    unwind_regs_from_context(parked->context, &regs);
    mark_stack(marker, parked->thread, regs.value[UNWIND_SP], UNWIND_RED_ZONE);
    mark_thread_data(marker, parked->thread, parked->handle);
}

static void mark_silent(struct leak_marker *marker, const struct parked_thread *silent)
{
    const struct thread *thread = threads_first();
    while (thread && !(thread_is_alive(thread) && thread->tid == silent->tid))
        thread = thread->next;
    leak_mark_words(marker, (const uintptr_t[]){silent->call.first_argument, silent->call.sp}, 2);
    mark_stack(marker, thread, silent->call.sp, UNWIND_RED_ZONE);
    if (thread)
        mark_thread_data(marker, thread, thread->handle);
}

static void mark_threads(struct leak_marker *marker, const struct parked_threads *threads)
{
    for (size_t i = 0; i < threads->count; i++) {
        if (threads->items[i].parking == PARKING_DONE)
            mark_parked(marker, &threads->items[i]);
        else if (threads->items[i].parking == PARKING_SILENT)
            mark_silent(marker, &threads->items[i]);
    }
    /* The first thread's TLS outlives it, and a thread that is yet to run has only its argument. */
    for (const struct thread *thread = threads_first(); thread; thread = thread->next)
        if (load_acquire(&thread->life) == THREAD_STARTING)
            leak_mark_words(marker, &(uintptr_t){(uintptr_t)thread->start.argument}, 1);
    mark_thread_data(marker, NULL, first_thread);
}

/* ---- The rest ---- */

static void mark_mapping(void *marker, struct region_range *range)
{
    if (range->kind != REGION_RANGE_LARGE_BLOCK)
        mark_range(marker, range->start, range->end);
}

static bool is_system_block(region_ref cell)
{
    region_ref stack = cell_key(region_at(cell))->stack;
    uintptr_t caller = stack >= REGION_ROOTS ? ((const struct region_node *)region_at(stack))->address : 0;
    return range_holds(fixed_modules.loader, caller) || is_in_allocator(caller);
}

/* The loader and the allocator keep their pointers where no root is. The loader's blocks include the TLS of libraries
 * that were loaded late. */
static void mark_system_blocks(struct leak_marker *marker)
{
    for (struct leak_block *block = marker->index.blocks; block < marker->index.blocks + marker->index.count; block++)
        if (block->mark == MARK_NONE && is_system_block(block->cell))
            leak_push(marker, block, MARK_REACHABLE);
}

static void mark_between_blocks(struct leak_marker *marker, uintptr_t start, uintptr_t end)
{
    const struct leak_block *block = leak_index_from(&marker->index, start);
    for (; start < end; block++) {
        bool is_last = block == marker->index.blocks + marker->index.count || block->address >= end;
        uintptr_t gap_end = is_last ? end : block->address;
        if (start < gap_end)
            leak_mark_words(marker, (const uintptr_t *)start, (gap_end - start) / sizeof(uintptr_t));
        start = is_last ? end : round_up(block->address + block->size, sizeof(uintptr_t));
    }
}

static void mark_pool_words(void *marker, const uintptr_t *words, size_t count)
{
    mark_between_blocks(marker, (uintptr_t)words, (uintptr_t)(words + count));
}

/* The memory beneath a pool is no block any more, but the pool's own books may lie in it. */
static void mark_backing(void *context, struct address_range backing)
{
    struct leak_marker *marker = context;
    leak_space_read(&marker->space, backing.start, backing.start + backing.size, mark_pool_words, marker);
}

void leak_mark_roots(struct leak_marker *marker, const struct parked_threads *threads, const struct thread *self,
                     const struct unwind_regs *regs)
{
    for (unsigned i = 0; i < UNWIND_REGISTER_COUNT; i++)
        if (unwind_regs_has(regs, i))
            leak_mark_words(marker, &regs->value[i], 1);
    mark_stack(marker, self, regs->value[UNWIND_SP], 0);
    mark_thread_data(marker, self, pthread_self());
    mark_threads(marker, threads);
    mark_to_area_end(marker, (uintptr_t)__libc_stack_end); /* argv and the environment */
    for (size_t i = 0; i < marker->space.count; i++)
        mark_variables(marker, &marker->space.areas[i]);
    ranges_for_each(mark_mapping, marker);
    pool_backings_for_each(mark_backing, marker);
    mark_system_blocks(marker);
}

/* ---- After a fork ---- */

struct sweep {
    struct leak_marker *marker;
    uintptr_t sonde_end; /* of the latest of the runtime's own mappings that was met */
};

/* The words are whole pages. */
static void sweep_words(void *context, const uintptr_t *words, size_t count)
{
    struct sweep *sweep = context;
    for (uintptr_t page = (uintptr_t)words; page < (uintptr_t)(words + count); page += REGION_PAGE_SIZE) {
        if (page >= sweep->sonde_end)
            sweep->sonde_end = page + private_size_at((const void *)page);
        if (page >= sweep->sonde_end && !is_foreign_module(page) && !range_holds(fixed_modules.libc, page))
            mark_between_blocks(sweep->marker, page, page + REGION_PAGE_SIZE);
    }
}

void leak_mark_unknown_memory(struct leak_marker *marker)
{
    struct sweep sweep = {marker, 0};
    for (const struct leak_area *area = marker->space.areas; area < marker->space.areas + marker->space.count; area++)
        if (area->writable && !area->shared && !area->is_file && !area->is_main_stack)
            leak_space_read(&marker->space, area->start, area->end, sweep_words, &sweep);
}
