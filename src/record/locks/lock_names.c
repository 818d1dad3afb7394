#include "record/locks/lock_names.h"

#include <fnmatch.h>
#include <inttypes.h>
#include <sys/syscall.h>

#include "base/files.h"
#include "base/text.h"
#include "record/locks/lock_layout.h"
#include "record/wall/wall_kind.h"
#include "store/write_locks.h"

enum {
    NAMED_FRAMES = 4,
    MOST_ADDRESSES = 4096, /* Nameless locks beyond these share one row. */
    NOT_AT_FUTEX = -1,     /* The thread sleeps on a futex of its own, so the lock's address is not known. */
};

static const char *const kind_names[] = {"other", "mutex", "rwlock", "rust-mutex", "rust-rwlock"};

/* The innermost frame that matches decides, and for that frame the first row. */
static const struct {
    const char *pattern;
    int kind;
} telling_names[] = {
    {"*lll_lock_wait_private", LOCK_OTHER},
    {"*pthread_mutex_*lock*", LOCK_MUTEX},
    {"*pthread_cond_*wait*", LOCK_MUTEX},
    {"mtx_*lock", LOCK_MUTEX},
    {"*pthread_rwlock_*", LOCK_RWLOCK},
    {"*parking_lot*", NOT_AT_FUTEX},
    {"absl::*", NOT_AT_FUTEX},
    {"*std::sys::*RwLock*", LOCK_RUST_RWLOCK},
    {"*std::sys::*Mutex*", LOCK_RUST_MUTEX},
};

static int kind_by_names(struct image *image, const struct remote_stack *stack)
{
    for (size_t depth = 0; depth < MIN(stack->depth, NAMED_FRAMES); depth++) {
        struct symbols_location location = remote_frame_names(image, &stack->frames[depth]);
        for (size_t i = 0; i < location.count; i++) {
            const char *name = location.frames[i].function.name;
            for (size_t row = 0; name && row < COUNT_OF(telling_names); row++)
                if (fnmatch(telling_names[row].pattern, name, 0) == 0)
                    return telling_names[row].kind;
        }
    }
    return LOCK_OTHER;
}

struct lock_identity lock_identify(struct image *image, const struct look *look)
{
    int kind = look->call.number == SYS_futex ? kind_by_names(image, &look->stack) : NOT_AT_FUTEX;
    if (kind == NOT_AT_FUTEX)
        return (struct lock_identity){LOCK_OTHER};
    uint64_t address = look->call.arguments[0];
    uint32_t value = (uint32_t)look->call.arguments[2];
    if (kind == LOCK_RWLOCK)
        address = rwlock_start(address, value);
    if (kind == LOCK_RUST_RWLOCK && !rust_rwlock_has_waiters(value))
        address -= RUST_RWLOCK_WRITERS;
    return (struct lock_identity){(enum lock_kind)kind, address};
}

void lock_rows_deinit(struct lock_rows *rows)
{
    map_deinit(&rows->by_address);
    map_deinit(&rows->by_stack);
}

/* A lock inside a larger variable gets its offset, as in "shards+64". */
static char *global_name(struct image *image, struct remote_module *module, uint64_t address)
{
    uint64_t start, in_module = address - module->load.bias;
    CLEANUP(free)
    char *name = symbols_variable(record_module_symbols(remote_module_save(image, module)), in_module, &start);
    if (!name)
        return xformat("%s+0x%" PRIx64, path_basename(module->load.path), in_module);
    return start == in_module ? TAKE(name) : xformat("%s+%" PRIu64, name, in_module - start);
}

uint32_t lock_row(struct lock_rows *rows, struct image *image, struct lock_identity lock, struct lock_place place)
{
    struct store_key allocation = {0};
    if (!lock.address)
        place = (struct lock_place){0};
    if (place.cell)
        image_cell_key(image, place.cell, &allocation);
    if (!allocation.stack && !place.module && rows->by_address.count >= MOST_ADDRESSES &&
        !map_find(&rows->by_address, lock.address))
        lock = (struct lock_identity){LOCK_OTHER};
    uint64_t *id = allocation.stack ? map_slot(&rows->by_stack, map_pair(allocation.stack, lock.kind), NULL)
                                    : map_slot(&rows->by_address, lock.address, NULL);
    if (!*id) {
        CLEANUP(free) char *name = place.module ? global_name(image, place.module, lock.address) : NULL;
        *id = store_add_lock(
            recorder_store(image_recorder(image)),
            &(struct stored_lock){0, image_id(image), kind_names[lock.kind], name, allocation.stack, lock.address});
    }
    return (uint32_t)*id;
}
