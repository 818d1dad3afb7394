/* The checksums of a recording.
 *
 * SQLite can leave some bytes unused at the end of every page, and any version of it ignores what they hold. Sonde
 * keeps a trailer there. The trailer's CRC shows that one page is intact. The last page that a transaction writes also
 * holds the sum of the CRCs of all pages, which shows that the pages belong together: a file that holds only a part of
 * a transaction has intact pages, but none of them holds its sum.
 *
 * A file may have no checksums at all. Format 1 has none, and SQLite's VACUUM removes them. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/vec.h"

/* The numbers are little-endian, like every CPU that Sonde runs on. */
struct page_trailer {
    uint32_t recording;  /* chosen when the file is made, so that another file's log is recognised */
    uint32_t commit;     /* the number of the transaction that wrote the page, counted from 1 */
    uint32_t crc;        /* of the page's number and of all its bytes before this field */
    uint32_t total;      /* the sum of every page's CRC if the page ended a transaction, and otherwise 0 */
    uint32_t balance[2]; /* keeps SQLite's own checksum of the page unchanged: see checksum.c */
};

/* Offsets in SQLite's file header, and the layout of its log, from https://sqlite.org/fileformat2.html. */
enum {
    HEADER_PAGE_SIZE = 16,
    HEADER_JOURNAL = 19, /* HEADER_JOURNAL_IS_LOG while a recorder writes, and after one was killed */
    HEADER_RESERVED_BYTES = 20,
    HEADER_PAGE_COUNT = 28,
    HEADER_USER_VERSION = 60,
    HEADER_APPLICATION_ID = 68,
    HEADER_SIZE = 100,
    HEADER_JOURNAL_IS_LOG = 2,

    LOG_HEADER_SIZE = 32,
    FRAME_HEADER_SIZE = 24, /* a frame of the log is this header and then a page */
    FRAME_PAGE_COUNT = 4,   /* not 0 in the last frame of a transaction; the page's number comes before it */
};

/* What is known of one file's checksums. `page_size` is 0 if it has none. */
struct checksums {
    uint32_t page_size;
    uint32_t recording;
    uint32_t commit;    /* the latest transaction */
    uint32_t total;     /* the sum of `crcs` */
    VEC(uint32_t) crcs; /* of each page; only a writer keeps these */
};

uint32_t big_endian_at(const uint8_t *bytes);

/* 0 if the header gives no valid size. */
uint32_t header_page_size(const uint8_t *header);

/* Pages are numbered from 1. */
struct page_trailer page_trailer(const uint8_t *page, uint32_t page_size);
uint32_t page_crc(const uint8_t *page, uint32_t page_size, uint32_t number);
bool page_is_intact(const struct checksums *checksums, const uint8_t *page, uint32_t number);

/* Fills in the trailer of a page that is about to be written. `page_count` is the size of the database if this page
 * ends the transaction, and otherwise 0. */
void page_stamp(struct checksums *checksums, uint8_t *page, uint32_t number, uint32_t page_count);

/* Gives a whole database in memory new checksums, if its pages have room for them. */
void checksums_stamp_all(uint8_t *database, size_t size);
