/* Saves an image: who it is when it begins, its counts and totals at each checkpoint, and how it ended. */
#include "record/state.h"

#include <limits.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/files.h"
#include "record/attach/process_lookup.h"
#include "record/encode.h"
#include "record/names/title.h"
#include "record/pages/baseline.h"
#include "record/provenance/typed_name.h"
#include "symbols/perf_map.h"

/* Returns 0 once the process has been reaped. */
static uint64_t process_cpu(pid_t pid)
{
    clockid_t clock;
    return clock_getcpuclockid(pid, &clock) == 0 ? (uint64_t)clock_read_ns(clock) : 0;
}

void image_read_cpu(struct image *image)
{
    uint64_t clock = image->has_successor ? 0 : process_cpu(image->pid);
    if (clock)
        image->cpu_read_at = recorder_now();
    /* The state is read second: if it is still this image's, then so was the clock. */
    enum region_state state = image_state(image);
    if (state == REGION_EXECING || state == REGION_SUPERSEDED || (state == REGION_EXITED && !clock))
        clock = image->view.header->cpu_at_end;
    if (clock > image->cpu_at_start)
        image->totals.cpu_time = MAX(image->totals.cpu_time, clock - image->cpu_at_start);
}

/* Returns 0 if it is not known. */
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
    if (image->recorder->settings.mode != RECORD_RUN)
        trim_arguments(&image->arguments); /* The process may have written a title over them before Sonde came. */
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
    struct store_process process = {.pid = image->pid,
                                    .parent_pid = KNOWN_IF(header && !image->is_namespaced, header->parent_pid),
                                    .parent = birth->parent,
                                    .origin = birth->origin,
                                    .name = image_name(image),
                                    .executable = image->executable,
                                    .arguments = argv.data,
                                    .started = recorder_time(image->recorder, image->started)};
    store_add_process(image->store, image->id, &process);
}

struct image *image_create(struct recorder *recorder, const struct image_birth *birth)
{
    struct image *image = xmalloc(sizeof *image);
    *image = (struct image){.recorder = recorder,
                            .store = recorder->store,
                            .id = store_reserve_process(recorder->store),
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
    title_begin(image);
    insert_row(image, birth);
    threads_discover(image);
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
    struct map *maps[] = {&image->group_of_serials, &image->thread_of_tid, &image->inner_of_tid,
                          &image->phase_of_serial,  &image->module_of_ref, &image->balances,
                          &image->remainder_of_key, &image->labels_of_ref};
    for (size_t i = 0; i < COUNT_OF(maps); i++)
        map_deinit(maps[i]);
    vec_deinit(&image->thread_ids);
    vec_deinit(&image->modules);
    vec_deinit(&image->remainders);
    perf_map_destroy(image->perf_map);
    free(image->collector_states);
    free(image->executable);
    free(image->name);
    free(image->title);
    free(image);
}

void image_skip_earlier_counts(struct image *image)
{
    for (size_t kind = 0; kind < REGION_LOSS_KINDS; kind++)
        image->losses[kind] = image_header(image)->losses[kind];
    records_skip(image);
    threads_skip(image);
    samples_skip(image);
    image->baseline = baseline_create(image, cells_skip(image));
}

static void save_cells(struct image *image, enum cell_pass pass)
{
    cells_save(image, pass);
    samples_save(image);
    if (pages_may_recycle(image))
        recycle_pages(image);
}

size_t image_poll(struct image *image)
{
    if (!image->view.header)
        return 0;
    pages_discover(image);
    records_read(image);
    size_t ended = threads_save(image, true);
    if (ended)
        save_cells(image, CELLS_RETIRED);
    else
        samples_save(image);
    return ended;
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

static void add_region_totals(const struct image *image, struct store_process_totals *out)
{
    const struct region_header *header = image->view.header;
    bool is_rebased = baseline_has_heap(image->baseline);
    out->cpu_hz = header->most_cpu_hz;
    out->cpu_source = !out->cpu_hz ? NULL : header->used_perf ? "perf" : "timer";
    out->own_cpu = KNOWN_IF(out->cpu_hz, image->totals.own_cpu);
    out->own_memory = (int64_t)own_memory(image);
    out->allocator = allocator_name(region_main_allocator(header));
    out->heap_interval = header->most_heap_interval;
    out->heap_late = header->heap_late || is_rebased;
    out->peak_time = image_time(image, is_rebased ? baseline_peak_time(image->baseline) : header->high_time);
    out->peak_error = (int64_t)peak_error(image);
}

static void save_totals(struct image *image)
{
    const struct image_totals *totals = &image->totals;
    struct store_process_totals row = {
        .cpu_time = (int64_t)totals->cpu_time,
        .own_cpu = UNKNOWN,
        .own_memory = UNKNOWN,
        .rss = KNOWN_IF(totals->rss, totals->rss),
        .cpu_hz = image->outside_hz,
        .cpu_source = image->outside_source,
        .allocs = (int64_t)totals->allocs,
        .allocated = (int64_t)totals->allocated,
        .frees = (int64_t)totals->frees,
        .live = (int64_t)totals->live,
        .live_blocks = (int64_t)totals->live_blocks,
        .peak = (int64_t)totals->peak,
    };
    if (image->view.header)
        add_region_totals(image, &row);
    store_update_process(image->store, image->id, &row);
    image->saved = *totals;
    image->is_saved = true;
}

static enum cell_pass pass_for(const struct image *image, bool last)
{
    if (last)
        return image->ending == ENDING_GONE ? CELLS_ENDED : CELLS_ALL;
    return image->recorder->settings.passive ? CELLS_ALL : CELLS_CHANGED;
}

static void save(struct image *image, bool last)
{
    image_read_cpu(image);
    image->totals.rss = image_is_running(image) ? resident_bytes(image) : 0;
    if (image->view.header) {
        pages_discover(image);
        records_read(image);
        threads_save(image, false);
        save_cells(image, pass_for(image, last));
        losses_report(image);
    } else {
        threads_save(image, false);
    }
    title_follow(image);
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
    store_end_process(image->store, image->id, image_time(image, image_ended(image)), ending,
                      KNOWN_IF(has_status, status));
}
