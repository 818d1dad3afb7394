/* An image's rows in `thread` and `phase`. */
#include "record/state.h"

#include "base/files.h"

enum {
    NAME_SIZE = 16,
    MAX_PROC_FILE = 1 << 16
};

/* What was last saved of a thread page. */
struct thread_books {
    uint32_t id;
    pid_t tid;
    uint64_t cpu_time, own_cpu, allocs, allocated, frees;
    uint64_t earlier_cpu_time, earlier_own_cpu; /* the part of those from before the recording */
    char noted_name[NAME_SIZE];                 /* by the runtime */
    char name[NAME_SIZE];
    bool is_saved;
};

static bool read_task_file(const struct image *image, pid_t tid, const char *name, struct buffer *out)
{
    CLEANUP(free) char *path = xformat("/proc/%d/task/%d/%s", (int)image->pid, (int)tid, name);
    CLEANUP(error_free) struct error *error = file_read(path, MAX_PROC_FILE, out);
    return !error && out->length;
}

/* Leaves `name` alone if the thread has gone. */
static void read_name(const struct image *image, pid_t tid, char name[NAME_SIZE])
{
    CLEANUP(buffer_deinit) struct buffer text = {0};
    if (image_is_running(image) && read_task_file(image, tid, "comm", &text))
        snprintf(name, NAME_SIZE, "%.*s", (int)text.length - 1, text.data);
}

static uint32_t add_thread(struct image *image, pid_t tid, const char *name)
{
    return store_add_thread(image->store, image->id, tid, name);
}

/* In thread_of_tid, marks a thread that has a page: a second page with its tid is a new thread. */
#define HAS_PAGE (UINT64_C(1) << 32)

void threads_adopt(struct image *image, struct page *page)
{
    struct thread_books *books = page->books = xcalloc(1, sizeof *books);
    books->tid = page->shared->tid;
    uint64_t *by_tid = map_slot(&image->thread_of_tid, (uint32_t)books->tid, NULL);
    uint64_t *by_serial = map_slot(&image->thread_of_serial, page->thread, NULL);
    if (!*by_serial)
        *by_serial = *by_tid && !(*by_tid & HAS_PAGE) ? *by_tid : add_thread(image, books->tid, NULL);
    books->id = (uint32_t)*by_serial;
    *by_tid = books->id | HAS_PAGE;
}

uint32_t image_thread(struct image *image, uint32_t serial)
{
    if (!map_find(&image->thread_of_serial, serial) && image->view.header)
        pages_discover(image);
    uint64_t *id = map_slot(&image->thread_of_serial, serial, NULL);
    if (!*id)
        *id = add_thread(image, 0, NULL);
    return (uint32_t)*id;
}

/* The thread's tid in its own PID namespace: the last on the NSpid line. */
static pid_t inner_tid(struct image *image, pid_t tid)
{
    if (!image->is_namespaced)
        return tid;
    uint64_t *inner = map_slot(&image->inner_of_tid, (uint32_t)tid, NULL);
    CLEANUP(buffer_deinit) struct buffer status = {0};
    char *line = !*inner && read_task_file(image, tid, "status", &status) ? strstr(status.data, "\nNSpid:") : NULL;
    if (line) {
        *strchrnul(line + 1, '\n') = '\0';
        const char *last = strrchr(line, '\t');
        *inner = last ? strtoul(last, NULL, 10) : 0;
    }
    return *inner ? (pid_t)*inner : tid;
}

uint32_t image_thread_by_tid(struct image *image, pid_t tid)
{
    pid_t inner = inner_tid(image, tid);
    if (!map_find(&image->thread_of_tid, (uint32_t)inner) && image->view.header)
        pages_discover(image);
    uint64_t *id = map_slot(&image->thread_of_tid, (uint32_t)inner, NULL);
    if (!*id) {
        char name[NAME_SIZE] = "";
        read_name(image, tid, name);
        *id = add_thread(image, inner, name);
    }
    return (uint32_t)*id;
}

void image_thread_ended(struct image *image, pid_t tid, uint64_t time)
{
    uint64_t id;
    if (!map_get(&image->thread_of_tid, (uint32_t)tid, &id))
        return;
    store_end_thread(image->store, (uint32_t)id, image_time(image, time));
    TELL_COLLECTORS(image, thread_end, (uint32_t)id, image_time(image, time))
    map_remove(&image->thread_of_tid, (uint32_t)tid);
}

uint32_t image_phase(struct image *image, uint32_t serial, uint32_t thread)
{
    if (serial == 0)
        return 0;
    uint64_t *id = map_slot(&image->phase_of_serial, serial, NULL);
    if (!*id)
        *id = store_add_phase(image->store, thread);
    return (uint32_t)*id;
}

size_t threads_count_retired(const struct image *image)
{
    size_t count = 0;
    VEC_FOREACH (page, &image->thread_pages)
        count += !(*page)->is_retired && atomic_load_explicit(&(*page)->shared->retired, memory_order_relaxed);
    return count;
}

/* Adds to `total` what a shared counter has gained on `saved`, and says whether it gained. */
static bool take_gain(const _Atomic uint64_t *shared, uint64_t *saved, uint64_t *total)
{
    uint64_t value = atomic_load_explicit(shared, memory_order_relaxed);
    if (value <= *saved)
        return false;
    *total += value - *saved;
    *saved = value;
    return true;
}

/* The runtime notes a name only now and then, so /proc is asked too whenever the thread has run. */
static bool update_name(const struct image *image, const struct page *page, bool has_run)
{
    struct thread_books *books = page->books;
    char noted[NAME_SIZE] = "", before[NAME_SIZE];
    memcpy(noted, ((const struct region_thread_page *)page->shared)->name, NAME_SIZE - 1);
    memcpy(before, books->name, NAME_SIZE);
    if (strcmp(noted, books->noted_name) != 0) {
        memcpy(books->noted_name, noted, NAME_SIZE);
        memcpy(books->name, noted, NAME_SIZE);
    }
    if (has_run && !page->is_retired && !image->is_namespaced)
        read_name(image, books->tid, books->name);
    return strcmp(before, books->name) != 0;
}

static void save_thread(struct image *image, const struct page *page)
{
    const struct region_thread_page *shared = (const struct region_thread_page *)page->shared;
    struct thread_books *books = page->books;
    uint64_t cpu_gained = 0;
    take_gain(&shared->frees, &books->frees, &image->totals.frees);
    take_gain(&shared->allocs, &books->allocs, &image->totals.allocs);
    take_gain(&shared->allocated, &books->allocated, &image->totals.allocated);
    bool changed = take_gain(&shared->cpu_time, &books->cpu_time, &cpu_gained) || !books->is_saved;
    changed |= take_gain(&shared->own_cpu, &books->own_cpu, &image->totals.own_cpu);
    bool is_sampled = image->view.header->most_cpu_hz != 0;
    changed |= update_name(image, page, changed || !is_sampled);

    bool has_ended = page->is_retired || (image->ending != ENDING_NONE && image->ending != ENDING_DETACHED);
    if (!changed && !has_ended)
        return;
    books->is_saved = true;
    uint64_t ended = page->is_retired && shared->ended ? shared->ended : image_ended(image);
    struct store_thread thread = {.tid = books->tid,
                                  .name = books->name,
                                  .started = image_time(image, shared->started),
                                  .ended = KNOWN_IF(has_ended, image_time(image, ended)),
                                  .cpu_time = KNOWN_IF(is_sampled, books->cpu_time - books->earlier_cpu_time),
                                  .own_cpu = KNOWN_IF(is_sampled, books->own_cpu - books->earlier_own_cpu)};
    store_update_thread(image->store, books->id, &thread);
    if (has_ended)
        TELL_COLLECTORS(image, thread_end, books->id, thread.ended)
}

static void rename_outside_threads(struct image *image)
{
    struct map_entry entry;
    for (size_t at = 0; map_next(&image->thread_of_tid, &at, &entry);) {
        char name[NAME_SIZE] = "";
        read_name(image, (pid_t)entry.key, name);
        if (*name)
            store_rename_thread(image->store, (uint32_t)entry.value, name);
    }
}

void threads_save(struct image *image, bool retired_only)
{
    if (!image->view.header)
        rename_outside_threads(image);
    VEC_FOREACH (entry, &image->thread_pages) {
        struct page *page = *entry;
        if (page->is_retired)
            continue;
        page->is_retired = atomic_load_explicit(&page->shared->retired, memory_order_acquire);
        if (page->is_retired || !retired_only)
            save_thread(image, page);
        if (page->is_retired && pages_may_recycle(image))
            pages_release(image, page);
    }
    pages_prune(&image->thread_pages);
}

void threads_skip(struct image *image)
{
    VEC_FOREACH (page, &image->thread_pages) {
        const struct region_thread_page *shared = (const struct region_thread_page *)(*page)->shared;
        struct thread_books *books = (*page)->books;
        books->cpu_time = books->earlier_cpu_time = shared->cpu_time;
        books->own_cpu = books->earlier_own_cpu = shared->own_cpu;
        books->allocs = shared->allocs;
        books->allocated = shared->allocated;
        books->frees = shared->frees;
    }
}
