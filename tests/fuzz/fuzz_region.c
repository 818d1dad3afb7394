/* The region reader. The input is a script of writes to a small, sound region, and of readings in between: whatever a
 * program does to its region, the recorder must not crash, hang or fail to write. */
#include <sys/mman.h>

#include "base/cursor.h"
#include "base/error.h"
#include "record/state.h"
#include "region/graph.h"
#include "region/memory_records.h"

enum {
    PAGES = 8,
    MAX_READINGS = 8
};

enum action {
    WRITE_8,
    WRITE_32,
    WRITE_64,
    WRITE_REF,
    POLL,
    CHECKPOINT,
    ACTIONS
};

/* Stands for the program. The fuzzer itself will not do: /proc takes long to describe a sanitized process. */
static pid_t subject_pid;

static void *page_at(char *region, uint32_t index, enum region_page_kind kind, uint32_t count)
{
    struct region_page *page = (struct region_page *)(region + (size_t)index * REGION_PAGE_SIZE);
    *page = (struct region_page){.kind = kind, .count = count, .serial = index, .lane = 1, .thread = 1};
    return page;
}

/* A scan for retainers, in which a mapping holds a block, and that holds another. */
static void add_graph(char *records, region_ref cell)
{
    enum {
        SIZE = 128,
        BLOCK = 16 << REGION_GRAPH_ITEM_BITS | REGION_GRAPH_BLOCK,
        TO_NEXT = 2 << REGION_GRAPH_ITEM_BITS | REGION_GRAPH_POINTER,
        TO_PREVIOUS = 3 << REGION_GRAPH_ITEM_BITS | REGION_GRAPH_POINTER,
        ROOT = REGION_HELD_BY_MAPPING << REGION_GRAPH_ITEM_BITS | REGION_GRAPH_ROOT,
    };
    const unsigned char items[] = {BLOCK,
                                   (unsigned char)(cell << 1 | 0x80),
                                   (unsigned char)(cell >> 6),
                                   TO_NEXT,
                                   0,
                                   BLOCK,
                                   0,
                                   ROOT,
                                   0,
                                   0,
                                   TO_PREVIOUS,
                                   0};
    struct region_graph_part *part = (void *)records;
    *part = (struct region_graph_part){{REGION_RECORD_GRAPH_PART, SIZE}, 1, 0, sizeof items};
    memcpy(part->bytes, items, sizeof items);
    *(struct region_scan *)(records + SIZE) = (struct region_scan){
        {REGION_RECORD_GRAPH_END, SIZE}, .started = 1, .is_graph = true, .group_count = 1, .block_count = 2};
}

static void fill(char *region)
{
    enum {
        THREAD = 1,
        NODES,
        CELLS,
        DETAILS,
        KEPT,
        EVENTS,
        FIRST = sizeof(struct region_page),
        RECORD_SIZE = 128
    };
    *(struct region_header *)region = (struct region_header){.magic = REGION_MAGIC,
                                                             .version = REGION_VERSION,
                                                             .pid = subject_pid,
                                                             .pages_used = PAGES,
                                                             .chunk_count = 1,
                                                             .most_cpu_hz = 250,
                                                             .most_heap_interval = 1,
                                                             .high = 64};
    struct region_thread_page *threads = page_at(region, THREAD, REGION_PAGE_THREAD, 2);
    threads->threads[0] = (struct region_thread){.serial = 1, .tid = 1, .retired = 1};
    threads->threads[1] = (struct region_thread){.serial = 2, .tid = 2};
    page_at(region, DETAILS, REGION_PAGE_DETAILS, 1);
    struct region_module *module = (void *)((char *)page_at(region, KEPT, REGION_PAGE_KEPT, 0) + FIRST);
    module->record = (struct region_record){REGION_RECORD_MODULE, RECORD_SIZE};
    struct region_record *event = (void *)((char *)page_at(region, EVENTS, REGION_PAGE_EVENTS, 0) + FIRST);
    *event = (struct region_record){REGION_RECORD_CHILD_END, RECORD_SIZE};
    add_graph((char *)event + RECORD_SIZE, ref_make(CELLS, offsetof(struct region_cell_page, cells)));
    struct region_node_page *nodes = page_at(region, NODES, REGION_PAGE_NODES, 2);
    nodes->nodes[0] = (struct region_node){REGION_ROOT_WHOLE, ref_make(KEPT, FIRST), 1};
    nodes->nodes[1] = (struct region_node){ref_make(NODES, FIRST), 0, 2};
    struct region_cell_page *cells = page_at(region, CELLS, REGION_PAGE_CELLS, REGION_CELL_MAPPING + 1);
    for (int kind = 0; kind <= REGION_CELL_MAPPING; kind++) {
        cells->cells[kind] = (struct region_cell){.allocs = 1, .allocated = 64};
        cells->keys[kind] =
            (struct region_cell_key){ref_make(NODES, FIRST) + 1, 1, 0, ref_make(DETAILS, FIRST), (uint8_t)kind};
    }
}

static void scribble(char *region, struct cursor *input, enum action action)
{
    size_t size = action == WRITE_8 ? 1 : action == WRITE_64 ? sizeof(uint64_t) : sizeof(uint32_t);
    size_t page = cursor_u8(input) % PAGES, offset = cursor_u16(input) % REGION_PAGE_SIZE;
    char *target = region + page * REGION_PAGE_SIZE + offset / size * size;
    if (action == WRITE_REF)
        *(region_ref *)target = cursor_u16(input) % (PAGES * REGION_REFS_PER_PAGE);
    else
        cursor_read(input, size, target);
}

static void check(struct error *error)
{
    if (error) {
        fprintf(stderr, "%s\n", error->message);
        abort();
    }
}

static struct recorder *create_recorder(void)
{
    static char *command[] = {"fuzz", NULL};
    struct record_settings settings = {.output = "/tmp/sonde-fuzz-%p.sonde",
                                       .disposition = STORE_REPLACE,
                                       .runtime = {.heap_interval = REGION_HEAP_EXACT, .leaks = true}};
    struct recorder *recorder;
    check(recorder_create(&settings, &(struct record_subject){getpid(), command[0], command}, &recorder));
    return recorder;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    subject_pid = getppid();
    struct recorder *recorder = create_recorder();
    char *region = mmap(NULL, REGION_SEGMENT_SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    fill(region);
    struct image *image = process_table_add_region(recorder, subject_pid,
                                                   (struct mapped_chunk){.base = region, .size = REGION_SEGMENT_SIZE});
    struct cursor input = cursor_over(data, size);
    for (int readings = 0; input.left && readings < MAX_READINGS;) {
        enum action action = cursor_u8(&input) % ACTIONS;
        readings += action >= POLL;
        if (action == POLL)
            image_poll(image);
        else if (action == CHECKPOINT)
            image_checkpoint(image);
        else
            scribble(region, &input, action);
    }
    recorder_process_ended(recorder, subject_pid, 0);
    recorder_checkpoint(recorder);
    check(recorder->failure);
    recorder_destroy(recorder); /* which removes the file of a recording that never began */
    return 0;
}
