/* An image's life in the recording: its row in `process`, its readings, and the order in which its parts are saved. */
#include "record/state.h"

#include <limits.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/files.h"
#include "record/attach/process_lookup.h"
#include "record/baseline.h"
#include "record/encode.h"
#include "record/typed_name.h"
#include "symbols/perf_map.h"

struct recorder *image_recorder(const struct image *image)
{
    return image->recorder;
}

uint32_t image_id(const struct image *image)
{
    return image->id;
}

pid_t image_pid(const struct image *image)
{
    return image->pid;
}

const char *image_name(const struct image *image)
{
    return image->name ? image->name : "[unknown]";
}

const char *image_file_name(const struct image *image)
{
    return image->executable ? path_basename(image->executable) : "";
}

uint64_t image_started(const struct image *image)
{
    return image->started;
}

struct region_header *image_header(const struct image *image)
{
    return image->view.header;
}

enum region_state image_state(const struct image *image)
{
    uint32_t state = image->view.header ? atomic_load_explicit(&image->view.header->state, memory_order_acquire) : 0;
    return state <= REGION_SUPERSEDED ? state : REGION_RUNNING;
}

bool image_is_running(const struct image *image)
{
    return (image->ending == ENDING_NONE || image->ending == ENDING_DETACHED) && image_state(image) != REGION_EXECING;
}

void image_set_cpu_source(struct image *image, const char *source, uint32_t hz)
{
    image->outside_source = source;
    image->outside_hz = hz;
}

bool image_is_sampled_outside(const struct image *image)
{
    return image->outside_source != NULL;
}

void image_add_cpu(struct image *image, struct store_key key, uint64_t time)
{
    image_add_samples(image, key, time, 1);
}

void image_add_samples(struct image *image, struct store_key key, uint64_t time, uint64_t samples)
{
    store_add(image->store, key, &(struct store_counters){.cpu = (int64_t)time, .cpu_samples = (int64_t)samples});
    TELL_COLLECTORS(image, cpu, key, time)
}

int64_t image_time(const struct image *image, uint64_t monotonic)
{
    uint64_t now = recorder_now();
    return recorder_time(image->recorder, MIN(MAX(monotonic, image->started), now));
}

uint64_t image_ended(const struct image *image)
{
    uint64_t said = image_state(image) == REGION_RUNNING ? 0 : image->view.header->ended;
    return said ? said : recorder_now();
}

/* 0 once the process has been reaped. */
static uint64_t process_cpu(pid_t pid)
{
    clockid_t clock;
    return clock_getcpuclockid(pid, &clock) == 0 ? (uint64_t)clock_read_ns(clock) : 0;
}

void image_read_cpu(struct image *image)
{
    uint64_t clock = image->has_successor ? 0 : process_cpu(image->pid);
    /* The state is read second: if it is still this image's, then so was the clock. */
    enum region_state state = image_state(image);
    if (state == REGION_EXECING || state == REGION_SUPERSEDED || (state == REGION_EXITED && !clock))
        clock = image->view.header->cpu_at_end;
    if (clock > image->cpu_at_start)
        image->totals.cpu_time = MAX(image->totals.cpu_time, clock - image->cpu_at_start);
}

/* 0 if it is not known. */
static uint64_t resident_bytes(const struct image *image)
{
    CLEANUP(free) char *path = xformat("/proc/%d/statm", (int)image->pid);
    CLEANUP(buffer_deinit) struct buffer text = {0};
    error_free(file_read(path, PIPE_BUF, &text));
    const char *second = strchr(buffer_text(&text), ' ');
    return second ? strtoull(second, NULL, 10) * (uint64_t)sysconf(_SC_PAGESIZE) : 0;
}

static void identify_from_proc(struct image *image)
{
    CLEANUP(free) char *link = xformat("/proc/%d/exe", (int)image->pid);
    char path[PATH_MAX];
    ssize_t length = image->executable ? 0 : readlink(link, path, sizeof path);
    if (length > 0)
        image->executable = xstrndup(path, (size_t)length);
    if (!image->arguments.length)
        process_arguments(image->pid, &image->arguments);
}

static void identify(struct image *image)
{
    const struct record_subject *subject = &image->recorder->subject;
    if (image->view.header)
        records_identify(image);
    if (image->is_before_exec) {
        image->executable = xstrdup(subject->name);
        buffer_put_words(&image->arguments, subject->command);
    }
    if (!image->executable || !image->arguments.length)
        identify_from_proc(image);
    if (image->executable)
        image->name = typed_name(image->pid, image->executable, buffer_text(&image->arguments));
}

static void insert_row(struct image *image, const struct image_birth *birth)
{
    const struct region_header *header = image->view.header;
    CLEANUP(buffer_deinit) struct buffer argv = {0};
    if (image->arguments.length)
        buffer_put_json_words(&argv, &image->arguments);
    buffer_deinit(&image->arguments);
    STORE_EXEC(image->store,
               "INSERT INTO process (id, run, pid, parent_pid, parent, origin, name, executable, argv, started) "
               "VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
               SQL_INT(image->id), SQL_INT(image->recorder->run), SQL_INT(image->pid),
               SQL_INT_IF(header && !image->is_namespaced, header->parent_pid),
               SQL_INT_IF(birth->parent, birth->parent), SQL_TEXT(birth->origin), SQL_TEXT(image_name(image)),
               SQL_TEXT(image->executable), SQL_TEXT(argv.data),
               SQL_INT(recorder_time(image->recorder, image->started)));
}

struct image *image_create(struct recorder *recorder, const struct image_birth *birth)
{
    struct image *image = xmalloc(sizeof *image);
    *image = (struct image){.recorder = recorder,
                            .store = recorder->store,
                            .id = ++recorder->last_process,
                            .pid = birth->pid,
                            .view = birth->view,
                            .shmid = -1,
                            .pidfd = -1,
                            .started = recorder_now()};
    const struct region_header *header = image->view.header;
    uint64_t started = header ? header->started : 0;
    if (header && started >= recorder->started && started <= image->started) {
        image->started = started;
        image->cpu_at_start = header->cpu_at_start;
    } else {
        image->cpu_at_start = process_cpu(image->pid);
    }
    if (header) {
        image->region_id = header->image_id;
        image->is_namespaced = header->pid != image->pid;
    }
    image->is_before_exec = !header && recorder->settings.mode == RECORD_RUN && !recorder->total_images;
    image->collector_states = xcalloc(recorder->collectors.count, sizeof(void *));
    return image;
}

void image_begin(struct image *image, const struct image_birth *birth)
{
    if (image->view.header)
        pages_discover(image);
    identify(image);
    insert_row(image, birth);
    for (size_t i = 0; i < image->recorder->collectors.count; i++) {
        const struct active_collector *active = &image->recorder->collectors.items[i];
        image->collector_states[i] =
            active->collector->image_begin ? active->collector->image_begin(active->state, image) : active->state;
    }
    if (image->view.header)
        records_read(image);
}

void image_destroy(struct image *image)
{
    TELL_COLLECTORS(image, image_end)
    pages_deinit(image);
    baseline_destroy(image->baseline);
    struct map *maps[] = {&image->thread_of_serial, &image->thread_of_tid, &image->inner_of_tid,
                          &image->phase_of_serial,  &image->module_of_ref, &image->balances,
                          &image->remainder_of_key};
    for (size_t i = 0; i < COUNT_OF(maps); i++)
        map_deinit(maps[i]);
    vec_deinit(&image->modules);
    vec_deinit(&image->remainders);
    perf_map_destroy(image->perf_map);
    free(image->collector_states);
    free(image->executable);
    free(image->name);
    free(image);
}

static void read_region(struct image *image, enum cell_pass pass)
{
    threads_save(image, pass == CELLS_RETIRED);
    cells_save(image, pass);
    if (pages_may_recycle(image)) {
        cells_recycle(image);
        pages_sweep(image);
    }
}

size_t image_poll(struct image *image)
{
    if (!image->view.header)
        return 0;
    pages_discover(image);
    records_read(image);
    size_t retired = threads_count_retired(image);
    if (retired)
        read_region(image, CELLS_RETIRED);
    return retired;
}

static const char *allocator_name(uint32_t allocator)
{
    static const char *const names[] = {"glibc", "jemalloc", "tcmalloc", "mimalloc", "other", "built-in"};
    return allocator < COUNT_OF(names) ? names[allocator] : NULL;
}

static uint64_t own_memory(const struct image *image)
{
    return image->view.header->private_bytes + (uint64_t)region_view_pages(&image->view) * REGION_PAGE_SIZE;
}

/* Threads that race can leave the cells' shares short of the high that they were saved for. */
static uint64_t peak_error(const struct image *image)
{
    int64_t margin = image->view.header->peak_margin;
    uint64_t high = (uint64_t)MAX(image->high, 0), shares = image->totals.peak;
    uint64_t shortfall = high > shares && !baseline_has_heap(image->baseline) ? high - shares : 0;
    return margin > 0 ? (uint64_t)margin + shortfall : 0;
}

static void update_region_row(struct image *image)
{
    const struct region_header *header = image->view.header;
    const struct image_totals *totals = &image->totals;
    uint32_t hz = header->most_cpu_hz;
    uint64_t interval = header->most_heap_interval;
    bool is_rebased = baseline_has_heap(image->baseline);
    uint64_t peak_time = is_rebased ? baseline_peak_time(image->baseline) : header->high_time;
    STORE_EXEC(
        image->store,
        "UPDATE process SET cpu_time = ?, own_cpu = ?, own_memory = ?, cpu_hz = ?, cpu_source = ?, heap_interval = ?, "
        "heap_late = ?, allocator = ?, allocs = ?, allocated = ?, frees = ?, peak = ?, peak_time = ?, peak_error = ? "
        "WHERE id = ?",
        SQL_INT(totals->cpu_time), SQL_INT_IF(hz, totals->own_cpu), SQL_INT(own_memory(image)), SQL_INT_IF(hz, hz),
        SQL_TEXT(!hz                 ? NULL
                 : header->used_perf ? "perf"
                                     : "timer"),
        SQL_INT_IF(interval, interval), SQL_INT_IF(interval, header->heap_late || is_rebased),
        SQL_TEXT(allocator_name(header->allocator)), SQL_INT_IF(interval, totals->allocs),
        SQL_INT_IF(interval, totals->allocated), SQL_INT_IF(interval, totals->frees),
        SQL_INT_IF(interval, totals->peak), SQL_INT_IF(interval, image_time(image, peak_time)),
        SQL_INT_IF(interval, peak_error(image)), SQL_INT(image->id));
}

static void save_totals(struct image *image)
{
    const struct image_totals *totals = &image->totals;
    if (image->view.header)
        update_region_row(image);
    else
        STORE_EXEC(image->store, "UPDATE process SET cpu_time = ?, cpu_hz = ?, cpu_source = ? WHERE id = ?",
                   SQL_INT(totals->cpu_time), SQL_INT_IF(image->outside_hz, image->outside_hz),
                   SQL_TEXT(image->outside_source), SQL_INT(image->id));
    bool has_heap = image->view.header && image->view.header->most_heap_interval;
    STORE_EXEC(image->store, "INSERT OR REPLACE INTO reading VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
               SQL_INT(store_checkpoint_id(image->store)), SQL_INT(image->id), SQL_INT(totals->cpu_time),
               SQL_INT_IF(has_heap, totals->allocs), SQL_INT_IF(has_heap, totals->allocated),
               SQL_INT_IF(has_heap, totals->live), SQL_INT_IF(has_heap, totals->live_blocks),
               SQL_INT_IF(totals->rss, totals->rss));
    image->saved = *totals;
    image->is_saved = true;
}

static void save(struct image *image, bool last)
{
    image_read_cpu(image);
    image->totals.rss = image_is_running(image) ? resident_bytes(image) : 0;
    if (image->view.header) {
        pages_discover(image);
        records_read(image);
        read_region(image, last || image->recorder->settings.passive ? CELLS_ALL : CELLS_CHANGED);
        losses_report(image);
    } else {
        threads_save(image, false);
    }
    TELL_COLLECTORS(image, image_checkpoint, last)
    if (image->jit)
        names_resolve_jit(image->recorder->names, image->jit, image->perf_map, last);
    if (last || !image->is_saved || memcmp(&image->totals, &image->saved, sizeof image->totals) != 0)
        save_totals(image);
}

void image_checkpoint(struct image *image)
{
    save(image, false);
}

static const char *ending_name(const struct image *image)
{
    enum region_state state = image_state(image);
    if (image->ending == ENDING_DETACHED && state != REGION_EXECING)
        return "detached";
    if (image->ending == ENDING_EXEC || state == REGION_EXECING)
        return "exec";
    if (image->ending == ENDING_RESET || state == REGION_SUPERSEDED)
        return "reset";
    if (image->has_status)
        return WIFSIGNALED(image->wait_status) ? "signal" : "exit";
    return state == REGION_EXITED ? "exit" : "unknown";
}

void image_end(struct image *image)
{
    save(image, true);
    if (image->view.header)
        losses_report_end(image);
    const char *ending = ending_name(image);
    bool has_status = strcmp(ending, "exit") == 0 || strcmp(ending, "signal") == 0;
    int status = 0;
    if (has_status)
        status = image->has_status ? wait_status_number(image->wait_status) : image->view.header->exit_code & UINT8_MAX;
    STORE_EXEC(image->store, "UPDATE process SET ended = ?, ending = ?, status = ? WHERE id = ?",
               SQL_INT(image_time(image, image_ended(image))), SQL_TEXT(ending), SQL_INT_IF(has_status, status),
               SQL_INT(image->id));
}
