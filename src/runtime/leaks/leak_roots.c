#include "runtime/leaks/leak_roots.h"

#include <gnu/libc-version.h>
#include <sys/auxv.h>

#include "runtime/heap/allocator.h"
#include "runtime/heap/pool_marks.h"
#include "runtime/leaks/leak_foreign.h"
#include "runtime/leaks/leak_graph.h"
#include "runtime/memory/mapping_ranges.h"
#include "runtime/memory/memory_stack.h"
#include "runtime/modules.h"
#include "runtime/os/dynsym.h"
#include "runtime/os/loaded_object.h"
#include "runtime/os/private.h"
#include "runtime/os/stack_bounds.h"
#include "runtime/threads.h"

enum {
    MOST_DESCRIPTOR_SIZE = 4096,
    GUESSED_TLS_SIZE = 65536,
};

/* pthread_self() points to the thread's descriptor, and the thread's variables lie beside that. */
static size_t descriptor_size, tls_size;
static bool is_tls_guessed;
static pthread_t first_thread;

/* A guess reads past both ends of the thread's data, into memory that may hold stale pointers. */
static const uint32_t *find_descriptor_size(void)
{
#if defined(__x86_64__)
    static const uint32_t size_in_2_31 = 2304;
    const char *version = gnu_get_libc_version();
    if (version[0] == '2' && version[2] == '3' && version[3] == '1' && !version[4])
        return &size_in_2_31;
#endif
    return dynsym_next("_thread_db_sizeof_pthread").address;
}

/* glibc exports the sizes for debuggers and sanitizers, and promises nothing. Before 2.34 it exports only the second.
 */
void leak_roots_init(void)
{
    const uint32_t *size = find_descriptor_size();
    void (*get_tls_info)(size_t *, size_t *) =
        (void (*)(size_t *, size_t *))dynsym_next("_dl_get_tls_static_info").address;
    size_t alignment;
    first_thread = pthread_self();
    if (get_tls_info)
        get_tls_info(&tls_size, &alignment);
    descriptor_size = size ? *size : MOST_DESCRIPTOR_SIZE;
    tls_size += size ? 0 : MOST_DESCRIPTOR_SIZE;

    struct address_range tls = leak_arch_tls((uintptr_t)first_thread, descriptor_size, tls_size);
    is_tls_guessed =
        !get_tls_info || !range_holds(tls, (uintptr_t)&errno) || !range_holds(tls, (uintptr_t)&current_thread);
    if (is_tls_guessed) {
        descriptor_size = MOST_DESCRIPTOR_SIZE;
        tls_size = GUESSED_TLS_SIZE;
    }
}

bool leak_roots_guess_tls(void)
{
    return is_tls_guessed;
}

static void mark_range(struct leak_marker *marker, uintptr_t start, uintptr_t end)
{
    leak_space_read(&marker->space, start, end, leak_mark_words, marker);
}

/* For memory in which the program may keep a pool. */
static void mark_outside_blocks(struct leak_marker *marker, uintptr_t start, uintptr_t end)
{
    leak_space_read(&marker->space, start, end, leak_mark_outside_blocks, marker);
}

/* ---- Variables ---- */

/* The runtime's variables, and those of an allocator, point to blocks that the program has lost. */
static bool is_foreign_module(uintptr_t address)
{
    return range_holds(fixed_modules.sonde, address) || allocators_own_data(address);
}

/* An allocator that is built in has its variables among the program's. */
static void mark_around_allocators(struct leak_marker *marker, uintptr_t start, uintptr_t end)
{
    while (start < end) {
        struct address_range part = allocators_next_data_part(start);
        if (!part.size || part.start > end)
            part = (struct address_range){end, 0};
        if (start < part.start)
            mark_outside_blocks(marker, start, part.start);
        start = round_up(part.start + part.size, sizeof start);
    }
}

static void mark_variables(struct leak_marker *marker, uintptr_t start, uintptr_t end)
{
    if (range_holds(malloc_allocator.shared_data, start))
        leak_space_read(&marker->space, start, end, leak_mark_glibc_words, marker);
    else if (!is_foreign_module(start))
        mark_around_allocators(marker, start, end);
}

/* The kernel may have merged a module's bss with the anonymous memory after it. */
static void mark_variables_in_area(struct leak_marker *marker, const struct leak_area *area)
{
    if (!area->writable || area->kind == AREA_SHARED)
        return;
    struct loaded_object module;
    uintptr_t module_end = loaded_object_find_variable(area->start, &module) ? module.end : 0;
    uintptr_t end = area->kind == AREA_ANONYMOUS && module_end < area->end ? module_end : area->end;
    if (area->kind != AREA_MAIN_STACK && area->start < end)
        mark_variables(marker, area->start, end);
}

static void mark_variables_of_module(struct leak_marker *marker, uintptr_t address)
{
    struct loaded_object object;
    size_t count = 0;
    const ElfW(Phdr) *segments = loaded_object_find(address, &object) ? loaded_object_segments(&object, &count) : NULL;
    for (size_t i = 0; i < count; i++) {
        uintptr_t start = object.map->l_addr + segments[i].p_vaddr;
        if (segments[i].p_type == PT_LOAD && segments[i].p_flags & PF_W)
            mark_variables(marker, start, start + segments[i].p_memsz);
    }
}

/* /proc also shows the files that the program has mapped itself, and the modules of other namespaces. Without it, the
 * loader's list has to do. A static program has no such list. */
static void mark_all_variables(struct leak_marker *marker)
{
    const struct leak_areas *areas = &marker->space.areas;
    leak_graph_root(marker->graph, REGION_HELD_BY_VARIABLES, 0, 0, 0);
    if (areas->are_from_proc) {
        for (size_t i = 0; i < areas->count; i++)
            mark_variables_in_area(marker, &areas->items[i]);
        return;
    }
    mark_variables_of_module(marker, getauxval(AT_ENTRY));
    for (const struct link_map *map = _r_debug.r_map; map && (map = map->l_next);)
        mark_variables_of_module(marker, (uintptr_t)map->l_ld);
}

/* ---- Threads ---- */

static void mark_to_area_end(struct leak_marker *marker, uintptr_t start)
{
    const struct leak_area *area = leak_areas_find(&marker->space.areas, start);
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
        /* The thread is on a fiber or a signal stack. If that is the program's, it is a root already, or a block to
         * which the stack pointer points. The runtime's signal stack is neither. */
        mark_range(marker, stack.start, stack.start + stack.size);
        if ((uintptr_t)thread - sp < SIGNAL_STACK_SIZE)
            mark_range(marker, sp - red_zone, (uintptr_t)thread);
    }
}

static void begin_frame(struct leak_marker *marker, const struct thread *thread, uintptr_t code)
{
    leak_graph_root(marker->graph, REGION_HELD_BY_FRAME, thread ? thread->serial : 0, code, UINTPTR_MAX);
}

static void mark_registers(struct leak_marker *marker, const struct unwind_regs *regs)
{
    for (unsigned i = 0; i < UNWIND_REGISTER_COUNT; i++)
        if (unwind_regs_has(regs, i))
            leak_mark_word(marker, regs->value[i]);
}

/* For the graph, this goes over a stack again, and says which function holds each pointer. A register that a callee has
 * saved is found in the callee's frame, and then once more in the caller's registers. */
static void mark_frames(struct leak_marker *marker, const struct thread *thread, struct unwind_regs regs)
{
    for (int depth = 0; marker->graph && thread && depth < REGION_MAX_DEPTH; depth++) {
        uintptr_t sp = regs.value[UNWIND_SP];
        begin_frame(marker, thread, unwind_frame_address(&regs));
        mark_registers(marker, &regs);
        if (memory_stack_step(thread->walker.stack, &marker->graph->scratch, &regs) != UNWIND_STEPPED ||
            !range_holds(thread->walker.stack, regs.value[UNWIND_SP]))
            return;
        mark_range(marker, sp, regs.value[UNWIND_SP]);
    }
}

/* For the graph. The ABI fixes where the executable's own thread-local variables lie, so those can be named. */
static void mark_program_tls(struct leak_marker *marker, pthread_t handle)
{
    struct loaded_object object;
    size_t count = 0;
    uintptr_t entry = getauxval(AT_ENTRY);
    const ElfW(Phdr) *segments = loaded_object_find(entry, &object) && loaded_object_is_executable(object.map)
                                     ? loaded_object_segments(&object, &count)
                                     : NULL;
    for (size_t i = 0; i < count; i++) {
        size_t alignment = segments[i].p_align ?: 1;
        if (segments[i].p_type != PT_TLS || segments[i].p_vaddr % alignment)
            continue;
        uintptr_t start = leak_arch_program_tls((uintptr_t)handle, descriptor_size, segments[i].p_memsz, alignment);
        leak_graph_root(marker->graph, REGION_HELD_BY_THREAD_LOCAL, 0, entry, start);
        mark_range(marker, start, start + segments[i].p_memsz);
    }
}

static void mark_thread_data(struct leak_marker *marker, const struct thread *thread, pthread_t handle)
{
    struct address_range tls = leak_arch_tls((uintptr_t)handle, descriptor_size, tls_size);
    if (marker->graph && !is_tls_guessed)
        mark_program_tls(marker, handle);
    leak_graph_root(marker->graph, REGION_HELD_BY_THREAD_DATA, thread ? thread->serial : 0, 0, UINTPTR_MAX);
    mark_range(marker, tls.start, tls.start + tls.size);
    if (thread)
        leak_mark_word(marker, (uintptr_t)thread->start.argument);
}

static void mark_parked(struct leak_marker *marker, const struct parked_thread *parked)
{
    struct address_range registers[LEAK_REGISTER_RANGES];
    begin_frame(marker, parked->thread, 0);
    leak_arch_registers(parked->context, registers);
    for (int i = 0; i < LEAK_REGISTER_RANGES; i++)
        leak_mark_words(marker, (const uintptr_t *)registers[i].start, registers[i].size / sizeof(uintptr_t), 0);
    struct unwind_regs regs;
    unwind_regs_from_context(parked->context, &regs);
    mark_stack(marker, parked->thread, regs.value[UNWIND_SP], UNWIND_RED_ZONE);
    mark_frames(marker, parked->thread, regs);
    mark_thread_data(marker, parked->thread, parked->handle);
}

static void mark_silent(struct leak_marker *marker, const struct parked_thread *silent)
{
    const struct thread *thread = threads_first();
    while (thread && !(thread_is_alive(thread) && thread->tid == silent->tid))
        thread = thread->next;
    begin_frame(marker, thread, 0);
    leak_mark_word(marker, silent->call.first_argument);
    leak_mark_word(marker, silent->call.sp);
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
    begin_frame(marker, NULL, 0);
    /* The first thread's TLS outlives it, and a thread that is yet to run has only its argument. */
    for (const struct thread *thread = threads_first(); thread; thread = thread->next)
        if (load_acquire(&thread->life) == THREAD_STARTING)
            leak_mark_word(marker, (uintptr_t)thread->start.argument);
    mark_thread_data(marker, NULL, first_thread);
}

/* ---- The rest ---- */

struct mapping_roots {
    struct leak_marker *marker;
    struct foreign_mappers foreign;
};

static void mark_mapping(void *context, struct region_range *range)
{
    struct mapping_roots *roots = context;
    roots->marker->ignores_pools = leak_foreign_owns(&roots->foreign, range);
    if (range->kind != REGION_RANGE_LARGE_BLOCK)
        mark_outside_blocks(roots->marker, range->start, range->end);
}

static void mark_mappings(struct leak_marker *marker)
{
    struct mapping_roots roots = {.marker = marker};
    leak_graph_root(marker->graph, REGION_HELD_BY_MAPPING, 0, 0, UINTPTR_MAX);
    leak_foreign_find(&roots.foreign, &marker->index);
    ranges_for_each(mark_mapping, &roots);
    marker->ignores_pools = false;
}

/* An unknown allocator's code may include functions of the program's. */
static bool is_known_allocators_code(uintptr_t address)
{
    const struct allocator *allocator = allocator_with_code(address);
    return allocator && allocator->family != REGION_ALLOCATOR_OTHER;
}

static bool is_system_block(region_ref cell)
{
    region_ref stack = cell_key(region_at(cell))->stack;
    uintptr_t caller = stack >= REGION_ROOTS ? ((const struct region_node *)region_at(stack))->address : 0;
    return range_holds(fixed_modules.loader, caller) || is_known_allocators_code(caller);
}

/* The loader and the allocator keep their pointers where no root is. The loader's blocks include the TLS of libraries
 * that were loaded late. */
static void mark_system_blocks(struct leak_marker *marker)
{
    leak_graph_root(marker->graph, REGION_HELD_BY_SYSTEM, 0, 0, UINTPTR_MAX);
    for (struct leak_block *block = marker->index.blocks; block < marker->index.blocks + marker->index.count; block++)
        if (block->mark == MARK_NONE && is_system_block(block->cell))
            leak_mark_block(marker, block);
}

/* The memory in which a pool lives is no block any more, but the pool may keep its own pointers there. */
static void mark_backing(void *marker, struct address_range backing)
{
    mark_outside_blocks(marker, backing.start, backing.start + backing.size);
}

/* A block that has been divided into smaller ones is treated like a backing, and only those are judged. */
static void mark_containers(struct leak_marker *marker)
{
    struct leak_index *index = &marker->index;
    for (struct leak_block *block = index->blocks + index->sorted_count; block < index->blocks + index->count;
         block++) {
        block->mark = MARK_REACHABLE;
        leak_mark_block(marker, block);
        mark_backing(marker, (struct address_range){block->address, block->size});
    }
}

void leak_mark_list(struct leak_marker *marker, char *const *list)
{
    leak_mark_word(marker, (uintptr_t)list);
    for (uintptr_t item; (item = leak_space_word(&marker->space, (uintptr_t)list, 0)); list++)
        leak_mark_word(marker, item);
}

void leak_mark_roots(struct leak_marker *marker, const struct parked_threads *threads, const struct thread *self,
                     const struct unwind_regs *regs)
{
    begin_frame(marker, self, 0);
    mark_registers(marker, regs);
    mark_stack(marker, self, regs->value[UNWIND_SP], 0);
    mark_frames(marker, self, *regs);
    mark_thread_data(marker, self, pthread_self());
    mark_threads(marker, threads);
    leak_graph_root(marker->graph, REGION_HELD_BY_SYSTEM, 0, 0, UINTPTR_MAX);
    mark_to_area_end(marker, (uintptr_t)__libc_stack_end); /* argv and the environment */
    mark_all_variables(marker);
    mark_mappings(marker);
    leak_graph_root(marker->graph, REGION_HELD_BY_POOL, 0, 0, UINTPTR_MAX);
    pool_backings_for_each(mark_backing, marker);
    mark_containers(marker);
    mark_system_blocks(marker);
}

/* ---- Memory that may hold unknown blocks ---- */

struct sweep {
    struct leak_marker *marker;
    uintptr_t sonde_end; /* of the latest of the runtime's own mappings that was met */
};

/* It is called with one page at a time. */
static void sweep_page(void *context, const uintptr_t *words, size_t count, uintptr_t page)
{
    struct sweep *sweep = context;
    if (page >= sweep->sonde_end)
        sweep->sonde_end = page + private_size_at(page, words);
    if (page >= sweep->sonde_end && !is_foreign_module(page) && !range_holds(fixed_modules.libc, page))
        leak_mark_outside_blocks(sweep->marker, words, count, page);
}

void leak_mark_unknown_memory(struct leak_marker *marker)
{
    struct sweep sweep = {marker, 0};
    leak_graph_root(marker->graph, REGION_HELD_BY_UNKNOWN, 0, 0, UINTPTR_MAX);
    const struct leak_areas *areas = &marker->space.areas;
    for (const struct leak_area *area = areas->items; area < areas->items + areas->count; area++) {
        bool is_main_stack = area->start <= (uintptr_t)__libc_stack_end && (uintptr_t)__libc_stack_end < area->end;
        if (area->writable && !is_main_stack && (area->kind == AREA_ANONYMOUS || area->kind == AREA_UNKNOWN))
            leak_space_read(&marker->space, area->start, area->end, sweep_page, &sweep);
    }
}
