#include "store/checksum_vfs.h"

#include <pthread.h>

#include "base/buffer.h"
#include "base/macros.h"

enum {
    MAX_HELD = 60 << 10 /* with one more page, still less than the 128 KiB that SQLite's VFS can write at once */
};

/* What this layer keeps for an open file. It lies behind the structure that SQLite's own VFS keeps. */
struct layer {
    sqlite3_io_methods methods; /* comes first, because the file's pointer to it leads to the rest */
    const sqlite3_io_methods *below;
    struct layer *main;          /* the database's layer, in both the database and its log */
    struct checksums *checksums; /* only in the database, and NULL until checksum_vfs_start() */
    bool is_frozen;
    uint8_t *page; /* room for a copy of one page */

    /* SQLite writes a frame's header and then its page. This is the latest header, and where its page goes. */
    uint8_t frame[FRAME_HEADER_SIZE];
    sqlite3_int64 frame_end;

    /* Successive frames are written with one system call, when the last of a transaction comes or they are many. */
    struct buffer held;
    sqlite3_int64 held_offset;
};

struct layered_vfs {
    sqlite3_vfs vfs;
    sqlite3_vfs *below;
};

static struct layered_vfs with_locks, without_locks;

static struct layer *layer_of(sqlite3_file *file)
{
    return (struct layer *)file->pMethods;
}

static uint8_t *spare_page(struct layer *layer)
{
    if (!layer->page)
        layer->page = xmalloc(layer->main->checksums->page_size);
    return layer->page;
}

static int read_database(sqlite3_file *file, void *bytes, int size, sqlite3_int64 offset)
{
    struct layer *layer = layer_of(file);
    const struct checksums *checksums = layer->checksums;
    /* SQLite looks at the header before it has a lock, and reads all of the first page afterwards. */
    if (!checksums || offset + size <= HEADER_SIZE)
        return layer->below->xRead(file, bytes, size, offset);

    /* Newer versions of SQLite read a long value straight from its part of a page. */
    int page_size = (int)checksums->page_size, within = (int)(offset % page_size);
    if (within + size > page_size)
        return SQLITE_IOERR_DATA;
    uint8_t *page = size == page_size ? bytes : spare_page(layer);
    int result = layer->below->xRead(file, page, page_size, offset - within);
    if (result != SQLITE_OK && result != SQLITE_IOERR_SHORT_READ)
        return result;
    if (!page_is_intact(checksums, page, (uint32_t)(offset / page_size) + 1) ||
        (layer->is_frozen && page_trailer(page, checksums->page_size).commit > checksums->commit))
        return SQLITE_IOERR_DATA;
    if (page != bytes)
        memcpy(bytes, page + within, (size_t)size);
    return SQLITE_OK;
}

/* Where an offset in the log lies within its frame, or -1 in the log's own header. */
static int offset_in_frame(const struct checksums *checksums, sqlite3_int64 offset)
{
    return offset < LOG_HEADER_SIZE ? -1
                                    : (int)((offset - LOG_HEADER_SIZE) % (FRAME_HEADER_SIZE + checksums->page_size));
}

static bool is_page_of_log(const struct checksums *checksums, int size, sqlite3_int64 offset)
{
    return checksums && size == (int)checksums->page_size && offset_in_frame(checksums, offset) == FRAME_HEADER_SIZE;
}

static int write_held(sqlite3_file *file)
{
    struct layer *layer = layer_of(file);
    int size = (int)layer->held.length;
    int result = size ? layer->below->xWrite(file, layer->held.data, size, layer->held_offset) : SQLITE_OK;
    buffer_clear(&layer->held);
    return result;
}

/* The log has checksums of SQLite's own, but nothing in it says which database it belongs to. */
static int read_log(sqlite3_file *file, void *bytes, int size, sqlite3_int64 offset)
{
    struct layer *layer = layer_of(file);
    const struct checksums *checksums = layer->main->checksums;
    int result = write_held(file);
    result = result == SQLITE_OK ? layer->below->xRead(file, bytes, size, offset) : result;
    bool is_foreign = result == SQLITE_OK && is_page_of_log(checksums, size, offset) &&
                      page_trailer(bytes, checksums->page_size).recording != checksums->recording;
    return is_foreign ? SQLITE_IOERR_DATA : result;
}

/* Adds a stamped copy of a frame's page to what is held, which must end at `offset`. */
static int hold_page(sqlite3_file *file, const void *bytes, int size)
{
    struct layer *layer = layer_of(file);
    uint32_t number = big_endian_at(layer->frame);
    if (number == 0)
        return SQLITE_IOERR_DATA;
    uint8_t *page = memcpy(buffer_extend(&layer->held, (size_t)size), bytes, (size_t)size);
    page_stamp(layer->main->checksums, page, number, big_endian_at(layer->frame + FRAME_PAGE_COUNT));
    return SQLITE_OK;
}

/* Nobody else reads a frame before its transaction is committed, and the last frame's page ends the holding. SQLite may
 * then write headers again, without their pages. Those follow nothing that is held, and are written at once. */
static int write_log(sqlite3_file *file, const void *bytes, int size, sqlite3_int64 offset)
{
    struct layer *layer = layer_of(file);
    struct checksums *checksums = layer->main->checksums;
    bool is_header = checksums && size == FRAME_HEADER_SIZE && offset_in_frame(checksums, offset) == 0;
    bool is_page = is_page_of_log(checksums, size, offset), follows_header = layer->frame_end == offset;
    if (!layer->held.length || offset != layer->held_offset + (sqlite3_int64)layer->held.length) {
        int result = write_held(file);
        if (result != SQLITE_OK)
            return result;
        layer->held_offset = offset;
    }
    if (is_header) {
        memcpy(layer->frame, bytes, FRAME_HEADER_SIZE);
        layer->frame_end = offset + size;
    }
    if (!is_page) {
        buffer_append(&layer->held, bytes, (size_t)size);
        return is_header && layer->held.length > FRAME_HEADER_SIZE ? SQLITE_OK : write_held(file);
    }

    /* A page that one transaction writes twice goes into its first frame again, with no new header. */
    int result =
        follows_header ? SQLITE_OK : read_log(file, layer->frame, FRAME_HEADER_SIZE, offset - FRAME_HEADER_SIZE);
    layer->frame_end = offset;
    result = result == SQLITE_OK ? hold_page(file, bytes, size) : result;
    bool may_hold = follows_header && !big_endian_at(layer->frame + FRAME_PAGE_COUNT) && layer->held.length < MAX_HELD;
    return result != SQLITE_OK || may_hold ? result : write_held(file);
}

static int close_file(sqlite3_file *file)
{
    struct layer *layer = layer_of(file);
    free(layer->page);
    buffer_deinit(&layer->held); /* frames of a transaction that was never committed */
    file->pMethods = layer->below;
    return file->pMethods->xClose(file);
}

static int open_file(sqlite3_vfs *vfs, const char *name, sqlite3_file *file, int flags, int *granted)
{
    sqlite3_vfs *below = ((struct layered_vfs *)vfs)->below;
    int result = below->xOpen(below, name, file, flags, granted);
    if (result != SQLITE_OK || !(flags & (SQLITE_OPEN_MAIN_DB | SQLITE_OPEN_WAL)))
        return result;
    struct layer *layer = (struct layer *)((char *)file + vfs->szOsFile) - 1;
    *layer = (struct layer){.methods = *file->pMethods, .below = file->pMethods, .main = layer};
    layer->methods.iVersion = MIN(layer->methods.iVersion, 2); /* version 3 maps pages, which would go unchecked */
    layer->methods.xClose = close_file;
    layer->methods.xRead = read_database;
    if (flags & SQLITE_OPEN_WAL) {
        layer->main = layer_of(sqlite3_database_file_object(name));
        layer->methods.xRead = read_log;
        layer->methods.xWrite = write_log;
    }
    file->pMethods = &layer->methods;
    return SQLITE_OK;
}

static void register_over(struct layered_vfs *layered, const char *below, const char *name)
{
    const int alignment = _Alignof(struct layer);
    layered->below = sqlite3_vfs_find(below);
    layered->vfs = *layered->below;
    layered->vfs.zName = name;
    layered->vfs.szOsFile = (layered->vfs.szOsFile + alignment - 1) / alignment * alignment + (int)sizeof(struct layer);
    layered->vfs.xOpen = open_file;
    sqlite3_vfs_register(&layered->vfs, false);
}

static void register_both(void)
{
    register_over(&with_locks, "unix", "sonde");
    register_over(&without_locks, "unix-none", "sonde-none");
}

static const char *name_of(const struct layered_vfs *layered)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, register_both);
    return layered->vfs.zName;
}

const char *checksum_vfs(void)
{
    return name_of(&with_locks);
}

const char *checksum_vfs_without_locks(void)
{
    return name_of(&without_locks);
}

sqlite3_file *database_file(sqlite3 *database)
{
    sqlite3_file *file = NULL;
    sqlite3_file_control(database, "main", SQLITE_FCNTL_FILE_POINTER, &file);
    return file;
}

void checksum_vfs_start(sqlite3 *database, struct checksums *checksums, bool is_frozen)
{
    struct layer *layer = layer_of(database_file(database));
    layer->checksums = checksums->page_size ? checksums : NULL;
    layer->is_frozen = is_frozen;
}
