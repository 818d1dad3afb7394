#include "runtime/patch/live_jump.h"

#include <string.h>
#include <sys/mman.h>

#include "runtime/os/stack_bounds.h"
#include "runtime/os/sys.h"

enum {
    JUMP = 0xe9,
    JUMP_SIZE = 5,
    IGNORED_PREFIX = 0x48, /* Each one moves the distance to the next four bytes, which point elsewhere. */
    MOST_PREFIXES = 3,
    TRAP = 0xcc,
    LANDING_SIZE = 19,
    TRIES = 16,
    LOWEST_MAPPING = 65536,
};

/* The main stack may grow into this. */
#define STACK_RESERVE ((uintptr_t)128 << 20)

static bool have_page(struct landings *landings, uintptr_t page)
{
    for (size_t i = 0; i < landings->count; i++)
        if (landings->pages[i] == page)
            return true;
    if (landings->count == MOST_LANDING_PAGES || page < LOWEST_MAPPING ||
        page > (uintptr_t)__libc_stack_end - STACK_RESERVE)
        return false;
    long result = sys(mmap, page, REGION_PAGE_SIZE, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0);
    if ((uintptr_t)result != page) {
        if (!sys_failed(result))
            sys(munmap, result, REGION_PAGE_SIZE);
        return false;
    }
    memset((void *)page, TRAP, REGION_PAGE_SIZE);
    landings->pages[landings->count++] = page;
    return true;
}

/* Where a landing leads, and how many bytes the function has pushed by the time that it jumps. */
struct destination {
    uintptr_t stub;
    uint8_t pushed;
};

/* A landing is `lea PUSHED(%rsp), %rsp; jmp *0(%rip)` and the address. Neither its first nor its last byte is a trap,
 * so no two overlap. */
static bool place_landing(struct landings *landings, uintptr_t address, struct destination to)
{
    uint8_t *code = (uint8_t *)address;
    if (!have_page(landings, address & -REGION_PAGE_SIZE) ||
        !have_page(landings, (address + LANDING_SIZE - 1) & -REGION_PAGE_SIZE))
        return false;
    for (size_t i = 0; i < LANDING_SIZE; i++)
        if (code[i] != TRAP)
            return false;
    memcpy(code, (const uint8_t[]){0x48, 0x8d, 0x64, 0x24, to.pushed, 0xff, 0x25, 0, 0, 0, 0},
           LANDING_SIZE - sizeof to.stub);
    memcpy(code + LANDING_SIZE - sizeof to.stub, &to.stub, sizeof to.stub);
    return true;
}

/* Only the lowest `free_bytes` of the distance can be chosen. It tries neighbouring places, and then distant ones. */
static bool choose_distance(int32_t *distance, uintptr_t jump_end, size_t free_bytes, struct destination to,
                            struct landings *landings)
{
    if (free_bytes >= sizeof *distance && !to.pushed) {
        *distance = (int32_t)(to.stub - jump_end);
        return true;
    }
    uint64_t choices = UINT64_C(1) << 8 * (free_bytes < sizeof *distance ? free_bytes : sizeof *distance);
    uint64_t fixed = (uint32_t)*distance & -choices;
    for (uint64_t i = 0; i < 2 * (uint64_t)TRIES; i++) {
        uint64_t low = i < TRIES ? i * LANDING_SIZE : choices / TRIES * (i - TRIES);
        *distance = (int32_t)(fixed | low);
        if (low < choices && (low || !i) && place_landing(landings, jump_end + (uintptr_t)(intptr_t)*distance, to))
            return true;
    }
    return false;
}

/* Tries to turn the instruction of this size into the jump. */
static bool plan_at(struct live_jump *jump, uintptr_t site, size_t size, struct destination to,
                    struct landings *landings)
{
    size_t offset = site % sizeof jump->word,
           writable = size < sizeof jump->word - offset ? size : sizeof jump->word - offset;
    jump->word = site - offset;
    jump->original = jump->patched = *(const uintptr_t *)jump->word;
    for (size_t prefixes = 0; prefixes < writable && prefixes <= MOST_PREFIXES && sys_readable(site); prefixes++) {
        uint8_t code[MOST_PREFIXES + JUMP_SIZE];
        int32_t distance;
        memcpy(code, (const void *)site, sizeof code);
        memcpy(&distance, code + prefixes + 1, sizeof distance);
        if (!choose_distance(&distance, site + prefixes + JUMP_SIZE, writable - prefixes - 1, to, landings))
            continue;
        memset(code, IGNORED_PREFIX, prefixes);
        code[prefixes] = JUMP;
        memcpy(code + prefixes + 1, &distance, sizeof distance);
        memcpy((char *)&jump->patched + offset, code, writable);
        return true;
    }
    return false;
}

/* The offset in the function at which the moved instruction that begins at `start` ends. */
static size_t instruction_end(const struct region_patch *patch, size_t start)
{
    size_t end = (size_t)patch->kept + patch->moved;
    for (const struct region_place *place = patch->places; place < patch->places + patch->place_count; place++)
        if (place->in_function > start && place->in_function < end)
            end = place->in_function;
    return end;
}

static bool pushes_register(const uint8_t *code, size_t size)
{
    return (size == 1 || (size == 2 && code[0] == 0x41)) && (code[size - 1] & 0xf8) == 0x50;
}

/* Whether it is `xor` of %eax, %ecx, %edx or one of %r8d to %r11d with itself. */
static bool clears_scratch_register(const uint8_t *code, size_t size)
{
    bool is_high = size == 3 && code[0] == 0x45;
    if ((size != 2 && !is_high) || code[size - 2] != 0x31)
        return false;
    uint8_t operands = code[size - 1];
    return operands == 0xc0 || operands == 0xc9 || operands == 0xd2 || (is_high && operands == 0xdb);
}

/* A push is easily taken back, and a register that is cleared before any push may as well be cleared twice. So the
 * instruction after either serves as well as the first. */
bool live_jump_plan(struct live_jump *jump, const struct loaded_object *module, const struct region_patch *patch,
                    uintptr_t stub, struct landings *landings)
{
    struct destination to = {stub};
    for (size_t start = patch->kept; start < (size_t)patch->kept + JUMP_SIZE;) {
        size_t size = instruction_end(patch, start) - start;
        if (plan_at(jump, module->map->l_addr + patch->function + start, size, to, landings))
            return true;
        if (pushes_register(patch->original + start, size))
            to.pushed += sizeof stub;
        else if (to.pushed || !clears_scratch_register(patch->original + start, size))
            break;
        start += size;
    }
    return false;
}

bool landings_finish(struct landings *landings, bool keeps)
{
    for (size_t i = 0; keeps && i < landings->count; i++)
        keeps = sys(mprotect, landings->pages[i], REGION_PAGE_SIZE, PROT_READ | PROT_EXEC) == 0;
    while (!keeps && landings->count)
        sys(munmap, landings->pages[--landings->count], REGION_PAGE_SIZE);
    return keeps;
}
