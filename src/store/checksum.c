#include "store/checksum.h"

#include <endian.h>
#include <libdeflate.h>

#include "base/clock.h"
#include "base/macros.h"

uint32_t big_endian_at(const uint8_t *bytes)
{
    uint32_t value;
    memcpy(&value, bytes, sizeof value);
    return be32toh(value);
}

uint32_t header_page_size(const uint8_t *header)
{
    uint32_t size = big_endian_at(header + HEADER_PAGE_SIZE) >> 16;
    if (size == 1)
        return 65536;
    return size >= 512 && (size & (size - 1)) == 0 ? size : 0;
}

struct page_trailer page_trailer(const uint8_t *page, uint32_t page_size)
{
    struct page_trailer trailer;
    memcpy(&trailer, page + page_size - sizeof trailer, sizeof trailer);
    return trailer;
}

uint32_t page_crc(const uint8_t *page, uint32_t page_size, uint32_t number)
{
    /* SQLite changes these fields of the header when it starts or stops using a log, or makes a backup. None of them
     * says anything about the contents. The count of reserved bytes is left out so that damage to it can be told from
     * a file without checksums. */
    static const struct {
        uint8_t offset, size;
    } left_out[] = {{18, 2}, {HEADER_RESERVED_BYTES, 1}, {24, 4}, {40, 4}, {92, 8}};

    size_t end = page_size - sizeof(struct page_trailer) + offsetof(struct page_trailer, crc);
    if (number != 1)
        return libdeflate_crc32(number, page, end);
    uint8_t header[HEADER_SIZE];
    memcpy(header, page, HEADER_SIZE);
    for (size_t i = 0; i < COUNT_OF(left_out); i++)
        memset(header + left_out[i].offset, 0, left_out[i].size);
    return libdeflate_crc32(libdeflate_crc32(number, header, HEADER_SIZE), page + HEADER_SIZE, end - HEADER_SIZE);
}

bool page_is_intact(const struct checksums *checksums, const uint8_t *page, uint32_t number)
{
    struct page_trailer trailer = page_trailer(page, checksums->page_size);
    return trailer.recording == checksums->recording && trailer.crc == page_crc(page, checksums->page_size, number) &&
           (number != 1 || page[HEADER_RESERVED_BYTES] == sizeof trailer);
}

/* A page is stamped on its way into the log, so that it is right whichever program later copies it into the file. By
 * then SQLite has computed the log's own checksum over the old trailer, and that checksum must stay true.
 *
 * It takes the words in pairs (x, y) and computes `a += x + b; b += y + a`. That is linear, so running it over the
 * changes to the words gives the change to `a` and `b`, and the last pair can be chosen to bring both back to zero. */
static void balance(const struct page_trailer *old, struct page_trailer *new)
{
    uint32_t a = new->recording - old->recording;
    uint32_t b = new->commit - old->commit + a;
    a += new->crc - old->crc + b;
    b += new->total - old->total + a;
    new->balance[0] = old->balance[0] - a - b;
    new->balance[1] = old->balance[1] - b;
}

void page_stamp(struct checksums *checksums, uint8_t *page, uint32_t number, uint32_t page_count)
{
    const struct page_trailer old = page_trailer(page, checksums->page_size);
    struct page_trailer new = {.recording = checksums->recording, .commit = checksums->commit + 1};
    uint8_t *place = page + checksums->page_size - sizeof new;
    memcpy(place, &new, sizeof new);
    new.crc = page_crc(page, checksums->page_size, number);

    if (number > checksums->crcs.count)
        VEC_RESIZE(&checksums->crcs, number);
    checksums->total += new.crc - checksums->crcs.items[number - 1];
    checksums->crcs.items[number - 1] = new.crc;
    if (page_count) {
        while (checksums->crcs.count > page_count)
            checksums->total -= VEC_POP(&checksums->crcs);
        new.total = checksums->total;
        checksums->commit++;
    }
    balance(&old, &new);
    memcpy(place, &new, sizeof new);
}

void checksums_stamp_all(uint8_t *database, size_t size)
{
    uint32_t page_size = size < HEADER_SIZE ? 0 : header_page_size(database);
    if (!page_size || database[HEADER_RESERVED_BYTES] != sizeof(struct page_trailer))
        return;
    const int64_t moment[] = {clock_realtime_ns(), getpid()};
    struct checksums checksums = {.page_size = page_size, .recording = libdeflate_crc32(0, moment, sizeof moment)};
    uint32_t count = (uint32_t)(size / page_size);
    for (uint32_t number = 1; number <= count; number++)
        page_stamp(&checksums, database + (size_t)(number - 1) * page_size, number, number == count ? count : 0);
    vec_deinit(&checksums.crcs);
}
