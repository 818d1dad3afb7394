#include "record/patch/plan_cache.h"

#include <inttypes.h>

#include "base/clock.h"
#include "base/hash.h"
#include "patch/allocators/allocator_plans.h"
#include "record/patch/module_file.h"
#include "symbols/debug_search.h"

/* Finding that a module has no allocator is usually quicker than reading that from the disk. */
#define WORTH_SAVING_NS (2 * NS_PER_MS)

enum {
    MOST_REMEMBERED_BYTES = 16 << 20
};

struct plan_cache {
    struct debug_search search;
    struct cache *disk;
    bool has_opened_disk;
    struct buffer remembered;
    struct map place_of_file; /* From a file's identity to the offset and the size of its plans in `remembered`. */
};

struct plan_cache *plan_cache_create(const struct symbols_options *options)
{
    struct plan_cache *cache = xcalloc(1, sizeof *cache);
    debug_search_init(&cache->search, options);
    return cache;
}

void plan_cache_destroy(struct plan_cache *cache)
{
    cache_destroy(cache->disk);
    debug_search_deinit(&cache->search);
    buffer_deinit(&cache->remembered);
    map_deinit(&cache->place_of_file);
    free(cache);
}

/* An entry on disk ends with one more byte, since it may not be empty. */
static void add_plans(struct plan_cache *cache, struct elf_file *file)
{
    struct debug_request request = {&file->build_id, file->path, NULL, file};
    CLEANUP(elf_file_close)
    struct elf_file *debug = elf_file_find(file, ".symtab") ? NULL : debug_search_find(&cache->search, &request);
    if (!cache->has_opened_disk)
        cache->disk = cache_create();
    cache->has_opened_disk = true;
    char name[CACHE_NAME_SIZE];
    snprintf(name, sizeof name, "%s-%016" PRIx64 ".plans", file->build_id.hex,
             hash_combine(elf_file_fingerprint(file), elf_file_fingerprint(debug)));
    struct bytes saved;
    struct mapping *entry = file->build_id.size ? cache_read(cache->disk, name, &saved) : NULL;
    if (entry) {
        buffer_append(&cache->remembered, saved.data, saved.size - 1);
        mapping_close(entry);
        return;
    }

    CLEANUP(buffer_deinit) struct buffer plans = {0};
    int64_t began = clock_read_ns(CLOCK_THREAD_CPUTIME_ID);
    bool is_final = allocator_plans_make(file, debug, &plans);
    if (!elf_file_is_intact(file) || !elf_file_is_intact(debug))
        return;
    buffer_append(&cache->remembered, buffer_text(&plans), plans.length);
    if (is_final && file->build_id.size &&
        (plans.length || clock_read_ns(CLOCK_THREAD_CPUTIME_ID) - began > WORTH_SAVING_NS))
        cache_write(cache->disk, name, (struct bytes){(const uint8_t *)buffer_text(&plans), plans.length + 1});
}

struct bytes plan_cache_get(struct plan_cache *cache, int fd)
{
    uint64_t identity, place;
    if (!module_file_identify(fd, &identity))
        return (struct bytes){0};
    if (!map_get(&cache->place_of_file, identity, &place)) {
        if (cache->remembered.length > MOST_REMEMBERED_BYTES) {
            buffer_clear(&cache->remembered);
            map_clear(&cache->place_of_file);
        }
        size_t start = cache->remembered.length;
        CLEANUP(elf_file_close) struct elf_file *file = module_file_open(fd);
        if (file)
            add_plans(cache, file);
        place = map_pair((uint32_t)start, (uint32_t)(cache->remembered.length - start));
        map_put(&cache->place_of_file, identity, place);
    }
    return (struct bytes){(const uint8_t *)buffer_text(&cache->remembered) + (place >> 32), (uint32_t)place};
}
