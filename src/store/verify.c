#include "store/verify.h"

#include "base/macros.h"

enum {
    READ_SIZE = 1 << 16,    /* the largest page */
    LOG_MAGIC = 0x377f0682, /* of a log whose checksums are little-endian */
    LOG_PAGE_SIZE = 8,
    LOG_SALT = 16,
    LOG_CHECKSUM = 24,
    FRAME_SALT = 8,
    FRAME_CHECKSUM = 16,
    SALT_SIZE = 8,
    LOCK_OFFSET = 1 << 30, /* SQLite never writes the page at this offset, whose bytes it uses for locks */
};

struct page {
    uint32_t number; /* 0 if the page is damaged or missing */
    uint32_t commit, crc, total;
};

typedef VEC(struct page) page_vec;

static bool is_blank(struct page_trailer trailer)
{
    return memcmp(&trailer, &(struct page_trailer){0}, sizeof trailer) == 0;
}

void verify_identify(sqlite3_file *file, struct checksums *out)
{
    vec_deinit(&out->crcs);
    *out = (struct checksums){0};
    uint8_t header[HEADER_SIZE] = {0};
    file->pMethods->xRead(file, header, HEADER_SIZE, 0);
    uint32_t page_size = header_page_size(header);
    if (!page_size)
        return;
    CLEANUP(free) uint8_t *pages = xcalloc(2, page_size);
    file->pMethods->xRead(file, pages, 2 * (int)page_size, 0);
    struct page_trailer first = page_trailer(pages, page_size), second = page_trailer(pages + page_size, page_size);
    /* No damage in one place may make a file look as if it never had checksums. */
    if (header[HEADER_RESERVED_BYTES] == sizeof first ? !is_blank(first) || !is_blank(second)
                                                      : first.crc == page_crc(pages, page_size, 1))
        *out = (struct checksums){.page_size = page_size, .recording = first.recording};
}

static struct page examine(const struct checksums *checksums, const uint8_t *bytes, uint32_t number)
{
    struct page_trailer trailer = page_trailer(bytes, checksums->page_size);
    if (!page_is_intact(checksums, bytes, number))
        return (struct page){0};
    return (struct page){number, trailer.commit, trailer.crc, trailer.total};
}

static void read_pages(sqlite3_file *file, const struct checksums *checksums, page_vec *pages)
{
    sqlite3_int64 size = 0;
    file->pMethods->xFileSize(file, &size);
    CLEANUP(free) uint8_t *bytes = xmalloc(READ_SIZE);
    for (sqlite3_int64 offset = 0; offset + checksums->page_size <= size; offset += checksums->page_size) {
        int within = (int)(offset % READ_SIZE);
        if (!within && file->pMethods->xRead(file, bytes, (int)MIN(size - offset, READ_SIZE), offset) != SQLITE_OK)
            return;
        VEC_PUSH(pages, examine(checksums, bytes + within, (uint32_t)pages->count + 1));
    }
}

/* If the first `count` pages are exactly what some transaction left, describes them in `checksums` and returns true. */
static bool accept_if_whole(const page_vec *pages, size_t count, struct checksums *checksums)
{
    if (count > pages->count)
        return false;
    uint32_t total = 0, commit = 0;
    for (size_t i = 0; i < count; i++) {
        if (!pages->items[i].number && i != LOCK_OFFSET / checksums->page_size)
            return false;
        total += pages->items[i].crc;
        commit = MAX(commit, pages->items[i].commit);
    }
    bool has_total = false;
    for (size_t i = 0; i < count; i++)
        has_total |= pages->items[i].commit == commit && pages->items[i].total == total;
    if (!has_total || commit < checksums->commit)
        return false;

    checksums->commit = commit;
    checksums->total = total;
    VEC_RESIZE(&checksums->crcs, count);
    for (size_t i = 0; i < count; i++)
        checksums->crcs.items[i] = pages->items[i].crc;
    return true;
}

/* SQLite's checksum of the log, which runs on from its header through every frame. */
static void add_to_sum(uint32_t sum[2], const uint8_t *bytes, size_t size)
{
    for (size_t at = 0; at < size; at += 2 * sizeof(uint32_t)) {
        uint32_t words[2];
        memcpy(words, bytes + at, sizeof words);
        sum[0] += words[0] + sum[1];
        sum[1] += words[1] + sum[0];
    }
}

static bool is_same_sum(const uint32_t sum[2], const uint8_t *stored)
{
    return sum[0] == big_endian_at(stored) && sum[1] == big_endian_at(stored + sizeof(uint32_t));
}

struct frame {
    uint32_t number;
    struct page page;
};

/* Lays the log's transactions over `pages`, stopping where SQLite would: at the first frame that is not valid. Returns
 * the count of pages after the last one, 0 if there is none, or SIZE_MAX for a log of some other kind of file. */
static size_t apply_log(FILE *log, const struct checksums *checksums, page_vec *pages)
{
    uint8_t header[LOG_HEADER_SIZE];
    uint32_t sum[2] = {0};
    if (fread(header, sizeof header, 1, log) != 1)
        return 0;
    if (big_endian_at(header) != LOG_MAGIC || big_endian_at(header + LOG_PAGE_SIZE) != checksums->page_size)
        return SIZE_MAX;
    add_to_sum(sum, header, LOG_CHECKSUM);
    if (!is_same_sum(sum, header + LOG_CHECKSUM))
        return 0;

    CLEANUP(vec_deinit) VEC(struct frame) frames = {0};
    CLEANUP(free) uint8_t *frame = xmalloc(FRAME_HEADER_SIZE + checksums->page_size);
    size_t committed = 0, page_count = 0;
    while (fread(frame, FRAME_HEADER_SIZE + checksums->page_size, 1, log) == 1) {
        uint32_t number = big_endian_at(frame);
        add_to_sum(sum, frame, FRAME_SALT);
        add_to_sum(sum, frame + FRAME_HEADER_SIZE, checksums->page_size);
        if (!number || memcmp(frame + FRAME_SALT, header + LOG_SALT, SALT_SIZE) != 0 ||
            !is_same_sum(sum, frame + FRAME_CHECKSUM))
            break;
        VEC_PUSH(&frames, (struct frame){number, examine(checksums, frame + FRAME_HEADER_SIZE, number)});
        if (big_endian_at(frame + FRAME_PAGE_COUNT)) {
            page_count = big_endian_at(frame + FRAME_PAGE_COUNT);
            committed = frames.count;
        }
    }
    /* Each frame adds at most one page, and the page of the locks needs none. */
    VEC_RESIZE(pages, MIN(page_count, pages->count + committed + 1));
    for (size_t i = 0; i < committed; i++)
        if (frames.items[i].number <= pages->count)
            pages->items[frames.items[i].number - 1] = frames.items[i].page;
    return page_count;
}

enum verdict verify_file(sqlite3_file *file, const char *log_path, struct checksums *checksums)
{
    uint8_t header[HEADER_SIZE] = {0};
    file->pMethods->xRead(file, header, HEADER_SIZE, 0);
    CLEANUP(vec_deinit) page_vec pages = {0};
    bool is_whole = true;
    if (checksums->page_size) {
        read_pages(file, checksums, &pages);
        is_whole = accept_if_whole(&pages, big_endian_at(header + HEADER_PAGE_COUNT), checksums);
    }

    CLEANUP(fclose) FILE *log = fopen(log_path, "re");
    if (!log)
        return is_whole ? FILE_WHOLE : FILE_DAMAGED;
    /* A file that was closed properly has no log, although SQLite would use one that it found. */
    if (header[HEADER_JOURNAL] != HEADER_JOURNAL_IS_LOG)
        return is_whole ? FILE_WHOLE_WRONG_LOG : FILE_DAMAGED;
    if (!checksums->page_size)
        return FILE_WHOLE_WITH_LOG;
    size_t page_count = apply_log(log, checksums, &pages);
    if (page_count && accept_if_whole(&pages, page_count, checksums))
        return FILE_WHOLE_WITH_LOG;
    return !is_whole ? FILE_DAMAGED : page_count ? FILE_WHOLE_WRONG_LOG : FILE_WHOLE;
}
