/* Saves an image's threads, and gives them and their phases their ids in the recording.
 *
 * A page of threads holds threads that ran one after another: each had ended before the next began. So only the last
 * entry of a page can still change, and the recorder remembers the figures of just one thread for each page. */
#include "record/state.h"

#include "base/files.h"
#include "base/sort.h"

enum {
    NAME_SIZE = 16,
    MAX_PROC_FILE = 1 << 16,
};

/* In `thread_of_tid`, this marks a thread that has an entry in the region. A second entry with its tid is a new thread.
 */
#define HAS_ENTRY (UINT64_C(1) << 32)

/* What was last saved of one thread. */
struct saved_thread {
    uint64_t cpu_time, own_cpu, allocs, allocated, frees;
    uint64_t earlier_cpu_time, earlier_own_cpu; /* the part of those times from before the recording */
    char noted_name[NAME_SIZE];                 /* the name that the runtime last noted */
    char name[NAME_SIZE];
    bool is_saved;
};

struct saved_threads {
    uint32_t known;    /* this many entries have an id */
    uint32_t finished; /* this many have ended and are saved for good */
    uint32_t ids[REGION_THREADS_PER_PAGE];
    struct saved_thread next; /* of the first entry that is not finished */
};

static struct saved_threads *saved_threads(struct known_page *page)
{
    return page_saved(page, sizeof(struct saved_threads));
}

static const struct region_thread *entry_at(const struct known_page *page, uint32_t index)
{
    return &((const struct region_thread_page *)page->shared)->threads[index];
}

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

/* ---- Ids ---- */

/* The place of the id of the thread with this serial number. A block can be freed long after its thread has ended, so
 * these are never forgotten. Serial numbers have no gaps, and keeping them in groups takes five bytes for each. */
static uint32_t *id_of_serial(struct image *image, uint32_t serial)
{
    const uint32_t group_size = 32;
    uint64_t *group_end = map_slot(&image->group_of_serials, serial / group_size, NULL);
    if (!*group_end) {
        *group_end = image->thread_ids.count + group_size;
        VEC_RESIZE(&image->thread_ids, *group_end);
    }
    return &image->thread_ids.items[*group_end - group_size + serial % group_size];
}

/* A collector may have met the thread by its tid before the thread joined the image. */
static uint32_t adopt(struct image *image, uint32_t serial, pid_t tid)
{
    uint64_t *by_tid = map_slot(&image->thread_of_tid, (uint32_t)tid, NULL);
    uint32_t *id = id_of_serial(image, serial);
    if (!*id)
        *id = *by_tid && !(*by_tid & HAS_ENTRY) ? (uint32_t)*by_tid
                                                : store_add_thread(image->store, image->id, tid, NULL);
    *by_tid = *id | HAS_ENTRY;
    return *id;
}

struct new_thread {
    uint64_t serial;
    pid_t tid;
    uint32_t *id;
};

void threads_discover(struct image *image)
{
    if (!image->view.header)
        return;
    pages_discover(image);
    CLEANUP(vec_deinit) VEC(struct new_thread) found = {0};
    VEC_FOREACH (page, &image->thread_pages) {
        struct saved_threads *saved = saved_threads(*page);
        uint32_t count = atomic_load_explicit(&(*page)->shared->count, memory_order_acquire);
        for (; saved->known < MIN(count, REGION_THREADS_PER_PAGE); saved->known++) {
            const struct region_thread *entry = entry_at(*page, saved->known);
            VEC_PUSH(&found, (struct new_thread){entry->serial, entry->tid, &saved->ids[saved->known]});
        }
    }
    /* They are taken in the order in which they began, so that a tid that was used again means its latest thread. */
    VEC_SORT_BY_KEY(&found);
    VEC_FOREACH (thread, &found)
        *thread->id = adopt(image, (uint32_t)thread->serial, thread->tid);
}

uint32_t image_thread(struct image *image, uint32_t serial)
{
    uint32_t *id = id_of_serial(image, serial);
    if (*id)
        return *id;
    threads_discover(image);
    id = id_of_serial(image, serial);
    if (!*id)
        *id = store_add_thread(image->store, image->id, 0, NULL);
    return *id;
}

char *image_thread_name(struct image *image, uint32_t serial)
{
    threads_discover(image);
    VEC_FOREACH (page, &image->thread_pages) {
        for (uint32_t i = 0; i < saved_threads(*page)->known; i++) {
            const struct region_thread *entry = entry_at(*page, i);
            if (entry->serial != serial)
                continue;
            char name[NAME_SIZE];
            snprintf(name, sizeof name, "%.*s", NAME_SIZE - 1, entry->name);
            if (!image->is_namespaced)
                read_name(image, entry->tid, name);
            return xstrdup(name);
        }
    }
    return NULL;
}

/* The thread's tid in its own PID namespace, which is the last on the NSpid line of its status. */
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
    if (!map_find(&image->thread_of_tid, (uint32_t)inner))
        threads_discover(image);
    uint64_t *id = map_slot(&image->thread_of_tid, (uint32_t)inner, NULL);
    if (!*id) {
        char name[NAME_SIZE] = "";
        read_name(image, tid, name);
        *id = store_add_thread(image->store, image->id, inner, name);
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

/* ---- Saving ---- */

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

/* The runtime notes a name only now and then, so /proc may know a newer one. Returns whether the name has changed. */
static bool update_name(const struct image *image, const struct region_thread *entry, struct saved_thread *saved,
                        bool asks_proc)
{
    char noted[NAME_SIZE] = "", before[NAME_SIZE];
    memcpy(noted, entry->name, NAME_SIZE - 1);
    memcpy(before, saved->name, NAME_SIZE);
    if (strcmp(noted, saved->noted_name) != 0) {
        memcpy(saved->noted_name, noted, NAME_SIZE);
        memcpy(saved->name, noted, NAME_SIZE);
    }
    if (asks_proc && !image->is_namespaced)
        read_name(image, entry->tid, saved->name);
    return strcmp(before, saved->name) != 0;
}

static void save_thread(struct image *image, uint32_t id, const struct region_thread *entry, struct saved_thread *saved,
                        bool is_retired)
{
    uint64_t cpu_gained = 0;
    take_gain(&entry->frees, &saved->frees, &image->totals.frees);
    take_gain(&entry->allocs, &saved->allocs, &image->totals.allocs);
    take_gain(&entry->allocated, &saved->allocated, &image->totals.allocated);
    bool changed = take_gain(&entry->cpu_time, &saved->cpu_time, &cpu_gained) || !saved->is_saved;
    changed |= take_gain(&entry->own_cpu, &saved->own_cpu, &image->totals.own_cpu);
    bool is_sampled = image->view.header->most_cpu_hz != 0;
    bool may_have_run = changed || !is_sampled;
    changed |= update_name(image, entry, saved, may_have_run && !is_retired);

    bool has_ended = is_retired || (image->ending != ENDING_NONE && image->ending != ENDING_DETACHED);
    if (!changed && !has_ended)
        return;
    saved->is_saved = true;
    uint64_t ended = is_retired && entry->ended ? entry->ended : image_ended(image);
    struct store_thread thread = {.tid = entry->tid,
                                  .name = saved->name,
                                  .started = image_time(image, entry->started),
                                  .ended = KNOWN_IF(has_ended, image_time(image, ended)),
                                  .cpu_time = KNOWN_IF(is_sampled, saved->cpu_time - saved->earlier_cpu_time),
                                  .own_cpu = KNOWN_IF(is_sampled, saved->own_cpu - saved->earlier_own_cpu)};
    store_update_thread(image->store, id, &thread);
    if (has_ended)
        TELL_COLLECTORS(image, thread_end, id, thread.ended)
}

/* Only --wall and --event ask for a thread by its tid after it has ended: they hand over what they saw a moment later.
 */
static void forget_tid(struct image *image, pid_t tid, uint32_t id)
{
    const uint64_t *known = map_find(&image->thread_of_tid, (uint32_t)tid);
    const struct record_settings *settings = &image->recorder->settings;
    if (known && (uint32_t)*known == id && !settings->wall_hz && !settings->events.count)
        map_remove(&image->thread_of_tid, (uint32_t)tid);
}

/* Returns how many of the page's threads had ended since the last call. */
static size_t save_page(struct image *image, struct known_page *page, bool ended_only)
{
    struct saved_threads *saved = saved_threads(page);
    uint32_t finished_before = saved->finished;
    for (; saved->finished < saved->known; saved->finished++) {
        const struct region_thread *entry = entry_at(page, saved->finished);
        bool is_retired = atomic_load_explicit(&entry->retired, memory_order_acquire);
        if (is_retired || !ended_only)
            save_thread(image, saved->ids[saved->finished], entry, &saved->next, is_retired);
        if (!is_retired)
            break;
        forget_tid(image, entry->tid, saved->ids[saved->finished]);
        saved->next = (struct saved_thread){0};
    }
    if (saved->finished == REGION_THREADS_PER_PAGE && pages_may_recycle(image))
        pages_release(image, page);
    return saved->finished - finished_before;
}

/* A process without a region has only /proc to tell its threads' names. */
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

size_t threads_save(struct image *image, bool ended_only)
{
    if (!image->view.header) {
        rename_outside_threads(image);
        return 0;
    }
    threads_discover(image);
    size_t ended = 0;
    for (size_t i = 0; i < image->thread_pages.count; i++)
        ended += save_page(image, image->thread_pages.items[i], ended_only);
    pages_prune(&image->thread_pages);
    return ended;
}

void threads_skip(struct image *image)
{
    threads_discover(image);
    VEC_FOREACH (page, &image->thread_pages) {
        struct saved_threads *saved = saved_threads(*page);
        for (; saved->finished < saved->known; saved->finished++) {
            const struct region_thread *entry = entry_at(*page, saved->finished);
            bool is_retired = atomic_load_explicit(&entry->retired, memory_order_acquire);
            struct saved_thread *thread = &saved->next;
            thread->cpu_time = thread->earlier_cpu_time = entry->cpu_time;
            thread->own_cpu = thread->earlier_own_cpu = entry->own_cpu;
            thread->allocs = entry->allocs;
            thread->allocated = entry->allocated;
            thread->frees = entry->frees;
            if (!is_retired)
                break;
            save_thread(image, saved->ids[saved->finished], entry, thread, true);
            *thread = (struct saved_thread){0};
        }
    }
}
