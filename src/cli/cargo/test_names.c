#include "cli/cargo/test_names.h"

#include "analysis/profile.h"
#include "base/text.h"
#include "store/write_process.h"

enum {
    LONGEST_THREAD_NAME = 15
};

/* Returns, for each stack, the outermost function below the harness that is not of Rust's own libraries, or 0. */
static uint32_t *find_tests(const struct recording *recording)
{
    uint32_t *tests = xcalloc(recording->stack_count, sizeof *tests);
    CLEANUP(free) bool *is_in_harness = xcalloc(recording->stack_count, sizeof(bool));
    for (uint32_t id = 1; id < recording->stack_count; id++) {
        uint32_t parent = recording->stacks[id].parent, function = stack_frame(recording, id)->function;
        const char *name = recording->functions[function].short_name;
        is_in_harness[id] = is_in_harness[parent] || text_starts_with(name, "test::__rust_begin_short_backtrace");
        bool is_standard = text_starts_with(name, "core::") || *name == '<' || text_starts_with(name, "test::");
        tests[id] = tests[parent] ? tests[parent] : is_in_harness[parent] && !is_standard ? function : 0;
    }
    return tests;
}

/* A test's name is its function's, without the crate before it and the closures after it. */
static char *name_of_test(const char *function, const char *cut_name)
{
    const char *path = strstr(function, "::");
    if (!path || strlen(cut_name) != LONGEST_THREAD_NAME || !text_starts_with(path + 2, cut_name))
        return NULL;
    const char *closure = strstr(path + 2, "::{");
    return closure ? xstrndup(path + 2, (size_t)(closure - path - 2)) : xstrdup(path + 2);
}

/* `names` is indexed by thread. */
static struct error *find_names(const struct recording *recording, char **names)
{
    CLEANUP(filter_destroy) struct filter *filter = NULL;
    TRY(filter_create(recording, &(struct selection){.include_failed = true}, &filter));
    const bool wanted[METRIC_LIMIT] = {[METRIC_CPU] = true, [METRIC_ALLOCS] = true, [METRIC_WALL] = true};
    struct profile *profiles[METRIC_LIMIT];
    TRY(profile_read_many(filter, wanted, profiles));
    CLEANUP(free) uint32_t *tests = find_tests(recording);
    for (enum metric metric = 0; metric < metric_count(); metric++) {
        for (size_t i = 0; profiles[metric] && i < profiles[metric]->entry_count; i++) {
            const struct profile_entry *entry = &profiles[metric]->entries[i];
            if (!names[entry->thread] && tests[entry->stack])
                names[entry->thread] = name_of_test(recording->functions[tests[entry->stack]].short_name,
                                                    recording->threads[entry->thread].name);
        }
        profile_destroy(profiles[metric]);
    }
    return NULL;
}

static struct error *save_names(const char *path, char *const *names, uint32_t count)
{
    struct store_writer *store = NULL;
    TRY(store_writer_create(path, STORE_APPEND, STORE_FEW_ROWS, &store));
    for (uint32_t id = 1; id < count; id++)
        if (names[id])
            store_rename_thread(store, id, names[id]);
    struct error *error = store_save(store);
    store_writer_destroy(store);
    return error;
}

struct error *test_names_restore(const char *path)
{
    struct recording *recording = NULL;
    TRY(recording_open(path, &recording));
    uint32_t count = recording->thread_count;
    CLEANUP(free) char **names = xcalloc(count, sizeof *names);
    struct error *error = find_names(recording, names);
    recording_close(recording);
    if (!error)
        error = save_names(path, names, count);
    for (uint32_t id = 1; id < count; id++)
        free(names[id]);
    return error;
}
