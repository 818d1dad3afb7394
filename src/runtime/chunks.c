#include "runtime/chunks.h"

#include <fcntl.h>
#include <sys/ipc.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/shm.h>

#include "runtime/channel.h"
#include "runtime/heap/passing.h"
#include "runtime/os/descriptors.h"
#include "runtime/os/lock.h"
#include "runtime/os/sys.h"
#include "runtime/os/text.h"

enum {
    DEAD_AFTER_SECONDS = 10
};

struct chunk {
    void *memory;
    size_t size;
    int fd, shmid; /* one of them, or neither for private memory */
    bool raw;
};

static struct chunk chunks[REGION_MAX_CHUNKS];
static uint32_t chunk_count;
static struct lock chunks_lock;
static bool sending;

static bool map_memfd(struct chunk *chunk, void *address)
{
    /* Passing the limit would raise SIGXFSZ. */
    struct rlimit limit = {0};
    if (sys(prlimit64, 0, RLIMIT_FSIZE, 0, &limit) < 0 || limit.rlim_cur < chunk->size)
        return false;
    char name[sizeof REGION_MEMFD_PREFIX + 2 * sizeof(uint64_t)];
    struct text text = text_in(name, sizeof name);
    text_add(&text, REGION_MEMFD_PREFIX);
    text_add_hex(&text, channel_invitation()->control_socket);
    int fd = (int)sys_descriptor(memfd_create, name, MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (fd < 0)
        return false;
    long result = sys(ftruncate, fd, chunk->size);
    if (result == 0)
        result = sys(fcntl, fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL);
    if (result == 0)
        result = sys(mmap, address, chunk->size, PROT_READ | PROT_WRITE, MAP_SHARED | (address ? MAP_FIXED : 0), fd, 0);
    if (sys_failed(result)) {
        sys(close, fd);
        return false;
    }
    chunk->memory = (void *)result;
    chunk->fd = fd;
    return true;
}

/* Linux lets the owner attach a removed segment for as long as anyone has it mapped. */
static bool map_segment(struct chunk *chunk, void *address)
{
    int shmid = (int)sys(shmget, IPC_PRIVATE, chunk->size, IPC_CREAT | SHM_NORESERVE | 0600);
    if (shmid < 0)
        return false;
    long result = sys(shmat, shmid, address, address ? SHM_REMAP : 0);
    sys(shmctl, shmid, IPC_RMID, 0);
    if (sys_failed(result))
        return false;
    chunk->memory = (void *)result;
    chunk->shmid = shmid;
    return true;
}

static bool map_private(struct chunk *chunk, void *address)
{
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | (address ? MAP_FIXED : 0);
    long result = sys(mmap, address, chunk->size, PROT_READ | PROT_WRITE, flags, -1, 0);
    chunk->memory = sys_failed(result) ? NULL : (void *)result;
    return chunk->memory;
}

static bool send_chunk(uint32_t index)
{
    struct chunk *chunk = &chunks[index];
    struct region_message message = {
        .chunk = index,
        .image_id = ((struct region_header *)chunks[0].memory)->image_id,
        .shmid = chunk->shmid,
        .pages = (uint32_t)(chunk->size / REGION_PAGE_SIZE),
    };
    bool sent = (chunk->fd >= 0 || chunk->shmid >= 0) && channel_send(&message, chunk->fd) == 0;
    if (chunk->fd >= 0)
        sys(close, chunk->fd);
    chunk->fd = -1;
    return sent;
}

static void list_chunk(uint32_t first_page)
{
    struct region_header *header = chunks[0].memory;
    const struct chunk *chunk = &chunks[chunk_count];
    header->chunks[chunk_count] =
        (struct region_chunk){first_page, (uint32_t)(chunk->size / REGION_PAGE_SIZE), chunk->shmid};
    store_release(&header->chunk_count, ++chunk_count);
}

/* The tracer writes its rings without marking the thread, and a hook that passes a call on does the same with the
 * thread's entry. A thread may be about to write, so those addresses must stay valid. */
static void drop_chunk(const struct chunk *chunk)
{
    if (!chunk->raw && !passing_may_write(chunk->memory, chunk->size)) {
        sys(munmap, chunk->memory, chunk->size);
        return;
    }
    size_t step = chunk->raw ? chunk->size : REGION_SEGMENT_SIZE;
    for (char *part = chunk->memory; part < (char *)chunk->memory + chunk->size; part += step) {
        if (chunk->raw || passing_may_write(part, step))
            map_private(&(struct chunk){.size = step}, part);
        else
            sys(munmap, part, step);
    }
}

struct region_header *chunks_begin(bool for_recorder, uint32_t gate)
{
    for (; chunk_count > 1; chunk_count--)
        drop_chunk(&chunks[chunk_count - 1]);
    chunk_count = 0;
    lock_release(&chunks_lock);
    sending = for_recorder;

    void *place = chunks[0].memory, *address = gate ? NULL : place;
    struct chunk first = {.size = REGION_SEGMENT_SIZE, .fd = -1, .shmid = -1};
    if (!(sending && map_memfd(&first, address)) && !map_segment(&first, address) && !map_private(&first, address))
        return NULL;
    ((struct region_header *)first.memory)->gate = gate;
    if (place && gate &&
        !sys_failed(sys(mremap, first.memory, first.size, first.size, MREMAP_MAYMOVE | MREMAP_FIXED, place)))
        first.memory = place;
    chunks[0] = first;
    list_chunk(0);
    return first.memory;
}

bool chunks_announce(void)
{
    return sending && send_chunk(0);
}

/* A recorder can be out of reach and still at work, as from a new network namespace. If its heartbeat has stopped
 * too, it is dead, and nothing will be saved or freed any more, so the image stops counting. */
static void check_recorder_lives(void)
{
    static uint64_t silent_since;
    static uint32_t last_heartbeat;
    struct region_header *header = chunks[0].memory;
    uint64_t now = sys_clock(CLOCK_MONOTONIC);
    if (!silent_since || last_heartbeat != load_relaxed(&header->heartbeat)) {
        silent_since = now;
        last_heartbeat = load_relaxed(&header->heartbeat);
    } else if (now - silent_since > DEAD_AFTER_SECONDS * NANOSECONDS) {
        header->wanted = (struct region_settings){0};
        header->wanted_serial++;
        header->reset_wanted = 1;
        header->gate |= REGION_GATE_ATTENTION;
    }
}

/* Gives memory to a chunk that has only its size, or leaves that NULL. A memfd that could not be sent is of no use, but
 * the recorder can find a segment in the header's list. */
static void make_and_send(void *next_chunk)
{
    struct chunk *chunk = next_chunk;
    if (map_memfd(chunk, NULL)) {
        if (send_chunk(chunk_count))
            return;
        sys(munmap, chunk->memory, chunk->size);
        chunk->memory = NULL;
    }
    if (map_segment(chunk, NULL) && !send_chunk(chunk_count))
        check_recorder_lives();
}

static bool make_chunk(size_t size)
{
    struct chunk *chunk = &chunks[chunk_count];
    *chunk = (struct chunk){.size = size, .fd = -1, .shmid = -1};
    if (sending)
        descriptors_run(make_and_send, chunk);
    else
        map_segment(chunk, NULL);
    return chunk->memory;
}

void *chunks_add(uint32_t first_page, size_t size, uint32_t *index)
{
    if (!lock_acquire(&chunks_lock))
        return NULL;
    void *memory = NULL;
    if (chunk_count < REGION_MAX_CHUNKS && make_chunk(round_up(size, REGION_SEGMENT_SIZE))) {
        *index = chunk_count;
        memory = chunks[chunk_count].memory;
        chunks[chunk_count].raw = first_page == REGION_RAW_CHUNK;
        list_chunk(first_page);
    }
    lock_release(&chunks_lock);
    return memory;
}
