#include "analysis/names/run_names.h"

#include "analysis/recording_index.h"
#include "base/files.h"
#include "base/text.h"

/* A process may rewrite its arguments or its name, so the first word of its command counts only if both agree. The
 * kernel cuts the name short. A title such as "redis-server *:6379" is one argument, and so is in quotes. */
static const char *name_as_run(struct recording *recording, const struct process *process)
{
    const char *start = process->command + (*process->command == '\'');
    CLEANUP(free) char *word = xstrndup(start, strcspn(start, " '"));
    const char *name = path_basename(word);
    return *process->name && text_starts_with(name, process->name)
               ? intern_text(&recording->index->outline.strings, name)
               : "";
}

void run_names_find(struct recording *recording)
{
    CLEANUP(map_deinit) struct map first_of_path = {0}; /* the recording interns its strings */
    CLEANUP(free) const char **names = xcalloc(recording->process_count, sizeof *names);
    for (uint32_t id = 1; id < recording->process_count; id++) {
        const struct process *process = &recording->processes[id];
        const char *name = name_as_run(recording, process);
        if (!process->executable || !*name)
            continue;
        uint64_t *first = map_slot(&first_of_path, (uintptr_t)process->executable, NULL);
        if (!*first)
            names[ *first = id] = name;
        else if (names[*first] != name)
            names[*first] = NULL; /* It ran under several names, as busybox does. */
    }
    VEC_RESIZE(&recording->index->run_names, recording->module_count);
    for (uint32_t id = 1; id < recording->module_count; id++) {
        const struct module *module = &recording->modules[id];
        uint64_t first = 0;
        map_get(&first_of_path, (uintptr_t)module->path, &first);
        /* python3.11 says more than python3. */
        bool differs = names[first] && !text_starts_with(module->name, names[first]);
        recording->index->run_names.items[id] = differs ? names[first] : NULL;
    }
}

static const char *other_name(const struct recording *recording, uint32_t module)
{
    return module < recording->index->run_names.count ? recording->index->run_names.items[module] : NULL;
}

const char *module_run_name(const struct recording *recording, uint32_t module)
{
    return other_name(recording, module) ?: recording->modules[module].name;
}

char *function_run_name(const struct recording *recording, const struct function *function)
{
    const char *name = function->kind == FUNCTION_UNNAMED ? other_name(recording, function->module) : NULL;
    return name ? xformat("%s%s", name, strrchr(function->short_name, '+')) : NULL;
}

void recording_use_run_names(struct recording *recording)
{
    recording->index->uses_run_names = true;
    recording->index->functions.named_count = 0;
    functions_assign_names(recording);
}
