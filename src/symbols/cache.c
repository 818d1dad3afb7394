#include "symbols/cache.h"

#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <libdeflate.h>
#include <strings.h>
#include <sys/resource.h>
#include <time.h>

#include "base/files.h"
#include "base/hash.h"
#include "base/text.h"
#include "base/vec.h"

#define ENTRY_PREFIX "sonde-symbols-" /* the user may name a folder that holds other things too */

enum {
    FOLDER_LIMIT = 256 << 20,
    ENTRY_LIMIT = FOLDER_LIMIT / 2,
    SMALLEST_CHARGE = FOLDER_LIMIT / 1024, /* bounds the number of entries, and so the time to prune */
    SECONDS_BETWEEN_TOUCHES = 3600,
};

struct cache {
    char *directory;
    uint64_t build; /* tells this executable from others */
    uint64_t entry_limit;
    bool has_grown;
};

struct entry_header {
    uint64_t size;
    uint64_t checksum;
};

static char *choose_directory(void)
{
    const char *chosen = getenv("SONDE_CACHE");
    const char *caches = getenv("XDG_CACHE_HOME");
    const char *home = getenv("HOME");
    if (chosen && *chosen)
        return strcasecmp(chosen, "off") == 0 || text_equal(chosen, "0") ? NULL : xstrdup(chosen);
    if (caches && *caches == '/')
        return xformat("%s/sonde", caches);
    struct stat status; /* under sudo, HOME may be another user's, who could not use a ~/.cache that we made */
    bool is_ours = home && *home == '/' && stat(home, &status) == 0 && status.st_uid == geteuid();
    return is_ours ? xformat("%s/.cache/sonde", home) : NULL;
}

static bool prepare_directory(const char *directory)
{
    struct stat status;
    if (stat(directory, &status) != 0) {
        error_free(directory_create(directory, 0700));
        if (stat(directory, &status) != 0)
            return false;
    }
    return S_ISDIR(status.st_mode) && status.st_uid == geteuid() && !(status.st_mode & S_IWOTH);
}

struct cache *cache_create(void)
{
    CLEANUP(free) char *directory = choose_directory();
    struct stat self;
    struct rlimit file_size;
    if (!directory || !prepare_directory(directory) || stat("/proc/self/exe", &self) != 0 ||
        getrlimit(RLIMIT_FSIZE, &file_size) != 0)
        return NULL;
    struct cache *cache = xcalloc(1, sizeof *cache);
    cache->directory = TAKE(directory);
    cache->build = hash_combine(hash_combine(self.st_size, self.st_mtim.tv_sec), self.st_mtim.tv_nsec);
    cache->entry_limit = MIN(file_size.rlim_cur, ENTRY_LIMIT); /* writing past the first raises SIGXFSZ */
    return cache;
}

static char *entry_path(const struct cache *cache, const char *name)
{
    return xformat("%s/" ENTRY_PREFIX "%016" PRIx64 "-%s", cache->directory, cache->build, name);
}

static struct entry_header header_for(struct bytes content)
{
    return (struct entry_header){content.size, libdeflate_crc32(0, content.data, content.size)};
}

struct mapping *cache_read(struct cache *cache, const char *name, struct bytes *content)
{
    if (!cache)
        return NULL;
    CLEANUP(free) char *path = entry_path(cache, name);
    struct stat status;
    struct mapping *mapping = mapping_open(path, &status);
    if (!mapping)
        return NULL;
    struct bytes whole = mapping_bytes(mapping);
    struct bytes found = bytes_from(whole, sizeof(struct entry_header));
    struct entry_header expected = header_for(found);
    if (status.st_uid != geteuid() || !found.size || memcmp(whole.data, &expected, sizeof expected) != 0) {
        mapping_close(mapping);
        return NULL;
    }
    if (time(NULL) - status.st_mtime > SECONDS_BETWEEN_TOUCHES)
        utimensat(AT_FDCWD, path, NULL, 0);
    *content = found;
    return mapping;
}

void cache_write(struct cache *cache, const char *name, struct bytes content)
{
    if (!cache || sizeof(struct entry_header) + content.size > cache->entry_limit)
        return;
    CLEANUP(free) char *path = entry_path(cache, name);
    CLEANUP(free) char *temporary = xformat("%s.XXXXXX", path);
    int fd = mkostemp(temporary, O_CLOEXEC);
    if (fd < 0)
        return;
    /* Most runs only add a few addresses to small entries, which changes nothing in what the folder is charged. */
    cache->has_grown |= content.size > SMALLEST_CHARGE / 2 || access(path, F_OK) != 0;
    struct entry_header header = header_for(content);
    bool written = file_write_all(fd, &header, sizeof header) && file_write_all(fd, content.data, content.size);
    if (close(fd) != 0 || !written || rename(temporary, path) != 0)
        unlink(temporary);
}

struct entry {
    char *name;
    time_t used;
    uint64_t size;
};

static int compare_newest_first(const void *a, const void *b)
{
    return COMPARE(((const struct entry *)b)->used, ((const struct entry *)a)->used);
}

static void prune(const struct cache *cache)
{
    DIR *directory = opendir(cache->directory);
    if (!directory)
        return;
    CLEANUP(vec_deinit) VEC(struct entry) entries = {0};
    struct stat status;
    for (struct dirent *found; (found = readdir(directory));)
        if (text_starts_with(found->d_name, ENTRY_PREFIX) &&
            fstatat(dirfd(directory), found->d_name, &status, AT_SYMLINK_NOFOLLOW) == 0)
            VEC_PUSH(&entries, (struct entry){xstrdup(found->d_name), status.st_mtime, status.st_size});
    VEC_SORT(&entries, compare_newest_first);
    uint64_t total = 0;
    VEC_FOREACH (entry, &entries) {
        total += MAX(entry->size, (uint64_t)SMALLEST_CHARGE);
        if (total > FOLDER_LIMIT)
            unlinkat(dirfd(directory), entry->name, 0);
        free(entry->name);
    }
    closedir(directory);
}

void cache_destroy(struct cache *cache)
{
    if (!cache)
        return;
    if (cache->has_grown)
        prune(cache);
    free(cache->directory);
    free(cache);
}
