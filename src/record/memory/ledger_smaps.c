#include "record/memory/ledger_smaps.h"

#include <ctype.h>

#include "base/files.h"
#include "base/text.h"
#include "unwind/maps.h"

/* glibc aligns the heaps of its secondary arenas to their greatest size. */
#define ARENA_ALIGNMENT (UINT64_C(64) << 20)
#define LOWEST_ARENA (UINT64_C(1) << 40)
#define PAGE_IS_PRESENT (UINT64_C(1) << 63)
/* The page map has a bit for guard pages from Linux 6.15 on. Before that, it shows them as swapped out. */
#define PAGE_IS_GUARD (UINT64_C(1) << 58 | UINT64_C(1) << 62)

/* Reading the page map of more than this at one reading would take too long; the rest is estimated. */
#define MOST_BYTES_PROBED (UINT64_C(64) << 30)

/* More than any machine has, and little enough to be summed safely. */
#define MOST_BYTES (INT64_C(1) << 50)

enum {
    LARGEST_GUARD = 64 * 1024,
    MOST_FIELDS = 256,
    PAGEMAP_BATCH = 4096
};

/* One entry of smaps. */
struct area {
    uint64_t start, end, inode;
    uint64_t reserved_until; /* the end of the inaccessible area that follows it, or 0 */
    const char *path;
    bool accessible, writable, shared;
    bool unreserved, undumped, without_huge_pages, has_guard;
    int64_t rss, anonymous;
};

struct sorter {
    struct address_hints *hints;
    struct residency result;
    struct area previous;
    size_t next_range; /* those before it end before the current area */
    uint64_t probed;
    bool has_runtime;
};

/* Returns the length of the line's name, or 0 if it has no value. */
static size_t parse_field(const char *line, int64_t *value)
{
    size_t length = strcspn(line, ": \t\n");
    const char *digits = line + length + strspn(line + length, ": \t");
    if (!isdigit((unsigned char)*digits))
        return 0;
    char *end;
    *value = strtoll(digits, &end, 10);
    if (text_starts_with(end, " kB"))
        *value = MIN(*value, MOST_BYTES / 1024) * 1024;
    else if (*end && *end != '\n')
        return 0;
    return length;
}

void ledger_source_parse(struct ledger_source *source, const char *prefix, const char *text)
{
    for (const char *line = text; *line && source->fields.count < MOST_FIELDS;) {
        int64_t value;
        size_t length = parse_field(line, &value);
        if (length) {
            char name[sizeof source->fields.items->name];
            snprintf(name, sizeof name, "%s%.*s", prefix, (int)length, line);
            ledger_source_add(source, name, value);
        }
        line = strchrnul(line, '\n');
        line += *line != '\0';
    }
}

static struct area area_of(const struct maps_entry *entry)
{
    return (struct area){
        .start = entry->start,
        .end = entry->end,
        .inode = entry->inode,
        .path = entry->path,
        .accessible = entry->readable || entry->writable || entry->executable,
        .writable = entry->writable,
        .shared = entry->shared,
    };
}

static void parse_detail(const char *line, struct area *area, struct residency *result)
{
    int64_t value;
    if (text_starts_with(line, "Rss:") && parse_field(line, &value)) {
        area->rss = MIN(value, MOST_BYTES - result->rss);
    } else if (text_starts_with(line, "Anonymous:") && parse_field(line, &value)) {
        area->anonymous = MIN(value, area->rss);
    } else if (text_starts_with(line, "Swap:") && parse_field(line, &value)) {
        result->swap += MIN(value, MOST_BYTES - result->swap);
    } else if (text_starts_with(line, "VmFlags:")) {
        area->unreserved = strstr(line, " nr");
        area->undumped = strstr(line, " dd");
        area->without_huge_pages = strstr(line, " nh");
        area->has_guard = strstr(line, " gu");
    }
}

static void add_to_rollup(const char *line, struct ledger_source *rollup)
{
    int64_t value;
    size_t length = parse_field(line, &value);
    if (!length || length >= sizeof rollup->fields.items->name || value > MOST_BYTES || !text_ends_with(line, " kB") ||
        strstr(line, "Size:"))
        return;
    VEC_FOREACH (field, &rollup->fields) {
        if (field->name[length] == '\0' && memcmp(field->name, line, length) == 0) {
            field->value = MIN(field->value + value, MOST_BYTES);
            return;
        }
    }
    if (rollup->fields.count < MOST_FIELDS) {
        struct ledger_field *field = VEC_ADD(&rollup->fields);
        memcpy(field->name, line, length);
        field->value = value;
    }
}

/* ---- Ranges ---- */

static bool count_present(struct sorter *sorter, uint64_t start, uint64_t end, int64_t *bytes)
{
    if (sorter->hints->pagemap < 0 || end - start > MOST_BYTES_PROBED - sorter->probed)
        return false;
    sorter->probed += end - start;
    uint64_t page_size = (uint64_t)getpagesize(), entries[PAGEMAP_BATCH], present = 0;
    for (uint64_t page = start / page_size, last = (end - 1) / page_size; page <= last;) {
        size_t count = MIN(last - page + 1, PAGEMAP_BATCH), size = count * sizeof *entries;
        if (pread(sorter->hints->pagemap, entries, size, (off_t)(page * sizeof *entries)) != (ssize_t)size)
            return false;
        for (size_t i = 0; i < count; i++)
            present += (entries[i] & PAGE_IS_PRESENT) != 0;
        page += count;
    }
    *bytes = (int64_t)MIN(present * page_size, end - start);
    return true;
}

/* The kernel merges neighbouring mappings, so one area can hold several ranges and other memory too. */
static int64_t resident_in(struct sorter *sorter, const struct area *area, const struct region_range *range)
{
    uint64_t start = MAX(area->start, range->start), end = MIN(area->end, range->end);
    uint64_t size = end - start, area_size = area->end - area->start;
    if (area->rss == 0 || (uint64_t)area->rss == area_size || size == area_size)
        return (int64_t)MIN((uint64_t)area->rss, size);
    int64_t bytes;
    if (count_present(sorter, start, end, &bytes))
        return bytes;
    double share = (double)area->rss / (double)area_size;
    if (range->resident <= range->end - range->start)
        share = (double)range->resident / (double)(range->end - range->start);
    return (int64_t)MIN(share * (double)size, (double)area->rss);
}

/* Returns what is left of the area's resident bytes, and takes the ranges' sizes from `*size`. */
static int64_t take_ranges(struct sorter *sorter, const struct area *area, uint64_t *size)
{
    const range_vec *ranges = &sorter->hints->ranges;
    while (sorter->next_range < ranges->count && ranges->items[sorter->next_range].end <= area->start)
        sorter->next_range++;
    int64_t left = area->rss;
    for (size_t i = sorter->next_range; i < ranges->count && ranges->items[i].start < area->end; i++) {
        const struct region_range *range = &ranges->items[i];
        if (range->end <= area->start)
            continue;
        int64_t bytes = resident_in(sorter, area, range);
        bytes = MIN(bytes, left);
        *(range->kind == REGION_RANGE_LARGE_BLOCK ? &sorter->result.large_blocks : &sorter->result.mappings) += bytes;
        left -= bytes;
        *size -= MIN(*size, MIN(area->end, range->end) - MAX(area->start, range->start));
    }
    return left;
}

/* ---- Areas ---- */

static bool is_file(const struct area *area)
{
    return area->path && area->path[0] == '/';
}

static bool is_runtime_library(const struct area *area)
{
    return is_file(area) && text_starts_with(path_basename(area->path), "libsonde.so");
}

static bool follows_data(const struct sorter *sorter, const struct area *area)
{
    const struct area *previous = &sorter->previous;
    return !area->path[0] && !area->unreserved && previous->end == area->start && is_file(previous) &&
           previous->writable && !previous->shared;
}

static bool follows_guard(const struct sorter *sorter, const struct area *area)
{
    const struct area *previous = &sorter->previous;
    return !area->unreserved && previous->end == area->start && previous->path && !previous->accessible &&
           !is_file(previous) && previous->end - previous->start <= LARGEST_GUARD;
}

/* Since Linux 6.13 a guard page can lie inside a writable mapping, and glibc 2.42 makes its thread stacks so. Many of
 * them then merge into one area. smaps tells of such guards from Linux 6.19 on. Before that, the only mark is the
 * lack of huge pages that MAP_STACK implies, and the page map must confirm that the area begins with a guard. The
 * reading at exit has no page map, but there the runtime has already told which mappings are the program's own. */
static bool holds_guard(const struct sorter *sorter, const struct area *area)
{
    if (area->unreserved || is_file(area) || !(area->has_guard || area->without_huge_pages))
        return false;
    if (area->has_guard || sorter->hints->pagemap < 0)
        return area->has_guard || sorter->has_runtime;
    uint64_t entry;
    off_t offset = (off_t)(area->start / (uint64_t)getpagesize() * sizeof entry);
    return pread(sorter->hints->pagemap, &entry, sizeof entry, offset) == sizeof entry && entry & PAGE_IS_GUARD;
}

/* glibc names its mappings when the tunable glibc.mem.decorate_maps is set, which splits them from their guards. */
static bool is_stack(const struct sorter *sorter, const struct area *area)
{
    return text_equal(area->path, "[stack]") || follows_guard(sorter, area) || holds_guard(sorter, area) ||
           (text_starts_with(area->path, "[anon: glibc: ") && strstr(area->path, " stack"));
}

/* The runtime marks its tables with MAP_NORESERVE and MADV_DONTDUMP. */
static bool is_sonde(const struct sorter *sorter, const struct area *area)
{
    if (text_starts_with(area->path, "/SYSV")) {
        VEC_FOREACH (segment, &sorter->hints->segments)
            if (area->inode == (uint64_t)*segment)
                return true;
    }
    return is_runtime_library(area) || text_starts_with(area->path, "/memfd:sonde ") ||
           (follows_data(sorter, area) && is_runtime_library(&sorter->previous)) ||
           (sorter->has_runtime && !area->path[0] && area->unreserved && area->undumped);
}

static bool is_shared_memory(const struct area *area)
{
    static const char *const prefixes[] = {"/dev/zero", "/dev/shm/", "/SYSV", "/memfd:", "[anon_shmem:"};
    for (size_t i = 0; i < COUNT_OF(prefixes); i++)
        if (area->shared && text_starts_with(area->path, prefixes[i]))
            return true;
    return false;
}

/* Each heap of a secondary arena is an aligned reservation, whose first part has been made writable. Full heaps merge
 * with the next. glibc 2.36 maps them with MAP_NORESERVE, and 2.41 does not. Go and Java make reservations of the same
 * shape, but at low addresses. */
static bool is_arena(const struct area *area)
{
    if (text_equal(area->path, "[heap]") || text_equal(area->path, "[anon: glibc: malloc arena]"))
        return true;
    if (area->path[0] || area->start % ARENA_ALIGNMENT != 0)
        return false;
    if (area->unreserved && area->end - area->start <= ARENA_ALIGNMENT)
        return true;
    uint64_t rest = -area->end % ARENA_ALIGNMENT;
    return area->start >= LOWEST_ARENA && (!rest || area->reserved_until >= area->end + rest);
}

static int64_t *row_of_anonymous(struct sorter *sorter, const struct area *area)
{
    struct residency *result = &sorter->result;
    if (is_arena(area))
        return &result->arenas;
    if (is_stack(sorter, area))
        return &result->stacks;
    if (is_file(area) || follows_data(sorter, area))
        return &result->static_data;
    return &result->other;
}

static void sort_area(struct sorter *sorter, const struct area *area)
{
    struct residency *result = &sorter->result;
    uint64_t size = area->end - area->start;
    int64_t left = take_ranges(sorter, area, &size), anonymous = MIN(left, area->anonymous);
    if (is_sonde(sorter, area)) {
        result->sonde += left;
    } else if (is_shared_memory(area)) {
        result->shared += left;
    } else {
        int64_t *row = row_of_anonymous(sorter, area);
        *row += anonymous;
        if (row == &result->other && area->writable)
            result->other_size += (int64_t)MIN(size, (uint64_t)(MOST_BYTES - result->other_size));
        result->files += left - anonymous;
    }
    result->rss += area->rss;
    sorter->previous = *area;
}

static int compare_ranges(const void *a, const void *b)
{
    return COMPARE(((const struct region_range *)a)->start, ((const struct region_range *)b)->start);
}

/* An entry's heading, and its other lines, each of which is ended by NUL. */
struct listed_area {
    struct maps_entry heading;
    const char *details;
    size_t detail_count;
};

typedef VEC(struct listed_area) listed_area_vec;

/* The kernel writes smaps a page at a time, and the program runs on in between. If an area grows past the address at
 * which the kernel goes on, it is listed again from its start. The later entry then replaces those that it covers. */
static listed_area_vec list_areas(char *smaps)
{
    listed_area_vec areas = {0};
    struct maps_entry heading;
    for (char *line; (line = strsep(&smaps, "\n"));) {
        if (maps_parse_line(line, &heading)) {
            while (areas.count && VEC_LAST(&areas).heading.start >= heading.start)
                areas.count--;
            VEC_PUSH(&areas, (struct listed_area){.heading = heading, .details = smaps});
        } else if (areas.count) {
            VEC_LAST(&areas).detail_count++;
        }
    }
    return areas;
}

/* If the next entry covers the end of this one, the pages there are taken to be counted in the next. */
static void cut_area_at(struct area *area, uint64_t end)
{
    area->end = MIN(area->end, end);
    area->rss = (int64_t)MIN((uint64_t)area->rss, area->end - area->start);
    area->anonymous = MIN(area->anonymous, area->rss);
}

struct residency residency_from_smaps(char *smaps, struct address_hints *hints, struct ledger_source *rollup)
{
    static const char zero[] = " 0 kB";
    VEC_SORT(&hints->ranges, compare_ranges);
    struct sorter sorter = {.hints = hints, .has_runtime = strstr(smaps, "/libsonde.so")};
    CLEANUP(vec_deinit) listed_area_vec areas = list_areas(smaps);
    VEC_FOREACH (listed, &areas) {
        struct area area = area_of(&listed->heading);
        const char *line = listed->details;
        for (size_t i = 0, length; i < listed->detail_count; i++, line += length + 1) {
            length = strlen(line);
            /* Most figures are zero. The first area's are read all the same, which names the rollup's fields. */
            if (listed != areas.items && length > sizeof zero && strcmp(line + length - strlen(zero), zero) == 0)
                continue;
            parse_detail(line, &area, &sorter.result);
            if (rollup)
                add_to_rollup(line, rollup);
        }
        if (listed != &VEC_LAST(&areas)) {
            struct area next = area_of(&listed[1].heading);
            cut_area_at(&area, next.start);
            area.reserved_until = next.start == area.end && !next.accessible && !is_file(&next) ? next.end : 0;
        }
        sort_area(&sorter, &area);
    }
    return sorter.result;
}
