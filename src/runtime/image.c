#include "runtime/image.h"

#include <fcntl.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>

#include "runtime/api/api.h"
#include "runtime/api/variables.h"
#include "runtime/channel.h"
#include "runtime/chunks.h"
#include "runtime/control.h"
#include "runtime/control_thread.h"
#include "runtime/cpu/signals.h"
#include "runtime/environment.h"
#include "runtime/heap/blocks.h"
#include "runtime/heap/callbacks.h"
#include "runtime/heap/heap.h"
#include "runtime/heap/hooks.h"
#include "runtime/heap/patched_allocators.h"
#include "runtime/heap/pools.h"
#include "runtime/heap/totals.h"
#include "runtime/labels/label_sets.h"
#include "runtime/lease.h"
#include "runtime/linkage.h"
#include "runtime/memory/memory.h"
#include "runtime/next.h"
#include "runtime/os/descriptors.h"
#include "runtime/os/sys.h"
#include "runtime/patch/plans.h"
#include "runtime/records.h"
#include "runtime/signals/ignored_signals.h"
#include "runtime/threads.h"
#include "runtime/title.h"
#include "runtime/trace/trace.h"

enum {
    MOST_ARGUMENT_RECORDS = 16
};

struct image_page image_page;

/* The header of an image without a region. Its gate stays dormant. */
static struct region_header no_region;

/* Unlike image_page, these survive a fork. */
static struct region_header *latest;
static uint64_t entropy, fixed_seed;
static uint32_t tick_hz;

bool image_is_live(void)
{
    return region_header() && region_header() != &no_region;
}

bool image_is_own(void)
{
    return image_is_live() && region_header()->pid == sys(getpid);
}

bool image_is_borrowed(void)
{
    return image_is_live() && !image_is_own();
}

uint64_t image_seed(uint32_t thread_serial)
{
    uint64_t state = (fixed_seed ? fixed_seed : region_header()->image_id) ^ (uint64_t)thread_serial << 32;
    return random_next(&state);
}

static void publish_arguments(void)
{
    static char buffer[REGION_MAX_RECORD - sizeof(struct region_text)];
    long fd = sys_descriptor(openat, AT_FDCWD, "/proc/self/cmdline", O_RDONLY | O_CLOEXEC);
    if (fd < 0) {
        record_text(REGION_PAGE_KEPT, REGION_RECORD_ARGUMENTS, modules_executable(), strlen(modules_executable()) + 1);
        return;
    }
    long length = sizeof buffer;
    for (int i = 0; i < MOST_ARGUMENT_RECORDS && length == sizeof buffer; i++)
        if ((length = sys(read, fd, buffer, sizeof buffer)) > 0)
            record_text(REGION_PAGE_KEPT, REGION_RECORD_ARGUMENTS, buffer, (size_t)length);
    sys(close, fd);
}

static void fill_header(struct region_header *header, enum region_origin origin, uint64_t parent_image_id)
{
    header->version = REGION_VERSION;
    header->follows_allocator = binding.follows_allocator;
    header->origin = origin;
    header->parent_image_id = parent_image_id;
    header->pid = (int32_t)sys(getpid);
    header->parent_pid = (int32_t)sys(getppid);
    header->started = sys_clock(CLOCK_MONOTONIC);
    header->cpu_at_start = origin == REGION_ORIGIN_FORK ? 0 : sys_clock(CLOCK_PROCESS_CPUTIME_ID);
    header->allocator = binding.patched_malloc ? binding.patched_malloc->family
                        : binding.is_bypassed  ? REGION_ALLOCATOR_BUILT_IN
                                               : malloc_allocator.family;
    header->tick_hz = tick_hz;
    blocks_locate(&header->block_table);
    header->control_socket = channel_invitation() ? channel_invitation()->control_socket : 0;
    entropy += header->started ^ (uint64_t)header->pid << 40;
    header->image_id = random_next(&entropy) | 1;
}

static void use_header(struct region_header *header)
{
    latest = header;
    store_release(&image_page.header, header);
    control_update_observed();
}

struct region_plan {
    enum region_origin origin;
    struct region_settings settings;
};

/* No other thread is in a hook: there is none, or all are paused. */
static void build_region(void *argument)
{
    struct region_plan *plan = argument;
    enum region_origin origin = plan->origin;
    uint64_t parent_image_id = latest ? latest->image_id : 0;
    struct region_lease lease = lease_carry(latest, origin);
    if (origin == REGION_ORIGIN_FORK && lease.holder)
        plan->settings = latest->wanted;
    for (struct thread *thread = threads_first(); thread; thread = thread->next)
        thread_forget_image(thread);
    trace_begin_image();
    memory_begin_image();
    blocks_clear();
    pools_begin();
    peak_begin();
    totals_begin();
    thread_serials_begin();
    records_begin();
    label_sets_begin_image();

    /* No gate of the new region may equal one of the old, which a thread that passes calls on has kept. */
    uint32_t steps = latest ? load_relaxed(&latest->gate) / REGION_GATE_STEP : 0;
    bool invited = channel_invitation();
    struct region_header *header = chunks_begin(invited, control_observed_flag());
    use_header(header ? header : &no_region);
    if (!header)
        return;
    header->gate += steps * REGION_GATE_STEP;
    pages_begin(header);
    fill_header(header, origin, parent_image_id);
    header->lease = lease;
    modules_begin(origin == REGION_ORIGIN_EXEC);
    publish_arguments();
    title_begin_image();
    patched_allocators_publish(true);
    plans_publish();
    control_begin(&plan->settings, invited);
    /* A child that has inherited an injected runtime, but no lease, withdraws it at its first allocation. */
    if (lease.binding == REGION_BINDING_BOUND && !lease.holder)
        header->gate |= REGION_GATE_ATTENTION;
    __atomic_store_n(&header->magic, REGION_MAGIC, __ATOMIC_RELEASE);

    if (invited && !chunks_announce()) {
        channel_close();
        plan->settings = *control_own_settings();
        build_region(plan);
    }
}

static void begin_region(enum region_origin origin, struct region_settings settings)
{
    descriptors_run(build_region, &(struct region_plan){origin, settings});
}

static uint64_t parse_seed(const char *text)
{
    uint64_t seed = 0;
    for (; text && *text; text++)
        seed = (seed + (unsigned char)*text) * GOLDEN_RATIO;
    return seed;
}

/* Finds the launcher, or reads the variables, which may start a recorder. False if this program is to be left out. */
static bool join_recorder(char **environment)
{
    channel_init(environment);
    if (!channel_invitation()) {
        struct region_settings asked = variables_read(environment);
        control_set_own_settings(&asked);
    }
    const char *called_as = (const char *)getauxval(AT_EXECFN);
    return !channel_invitation() || channel_wants(modules_executable()) || (called_as && channel_wants(called_as));
}

static struct region_settings first_settings(void)
{
    return channel_invitation() ? channel_invitation()->settings : *control_own_settings();
}

static void start_after_exec(void)
{
    next_resolve();
    operators_resolve();
    modules_init();
    sys(madvise, &image_page, sizeof image_page, MADV_WIPEONFORK);
    char **environment = environment_of_process();
    if (!linkage_begin() || !join_recorder(environment)) {
        use_header(&no_region);
        return;
    }

    struct timespec tick = {0};
    sys(clock_getres, CLOCK_MONOTONIC_COARSE, &tick);
    tick_hz = from_timespec(tick) ? (uint32_t)((NANOSECONDS + from_timespec(tick) / 2) / from_timespec(tick)) : 100;
    no_region.tick_hz = tick_hz; /* The child of a fork inside a hook may go on to divide by it. */
    entropy = (uintptr_t)&entropy ^ sys_clock(CLOCK_REALTIME);
    fixed_seed = parse_seed(environment_get(environment, "SONDE_SEED"));
    walk_init();
    threads_init();
    signals_init();
    plans_begin();
    begin_region(REGION_ORIGIN_EXEC, first_settings());
}

static void start_after_fork(void)
{
    threads_after_fork();
    control_after_fork();
    callbacks_after_fork();
    patched_allocators_after_fork();
    api_after_fork();
    const struct region_invitation *invitation = channel_invitation();
    /* If a handler forked inside a hook, that hook will go on with the tables and the region as they are. */
    bool in_hook = current_thread && load_relaxed(&current_thread->state) != THREAD_IDLE;
    if (latest == &no_region || in_hook || (invitation && !invitation->follow))
        use_header(&no_region);
    else
        begin_region(REGION_ORIGIN_FORK, invitation ? *control_settings() : *control_own_settings());
}

/* Signals are blocked, since a handler that allocates would find the image half started. */
static COLD void start(void)
{
    int self = (int)sys(gettid), starter = 0;
    if (!atomic_compare_exchange_strong(&image_page.starter, &starter, self)) {
        for (unsigned rounds = 0; starter != self && !region_header() && wait_a_little(&rounds);)
            continue;
        return;
    }
    int saved_errno = errno;
    if (!latest)
        ignored_signals_read_all();
    uint64_t mask = signals_block_all();
    if (latest)
        start_after_fork();
    else
        start_after_exec();
    signals_set_mask(mask);
    errno = saved_errno;
}

bool image_ensure(void)
{
    if (unlikely(!load_acquire(&image_page.header)) && linkage_is_ready())
        start();
    return image_is_live();
}

void image_reset(struct region_settings settings)
{
    image_set_state(REGION_SUPERSEDED, 0);
    begin_region(REGION_ORIGIN_RESET, settings);
}

/* Entering starts the thread's timer, so that an image which never allocates is sampled too. */
static void enter_once(void)
{
    struct thread *self = thread_enter();
    if (self)
        thread_leave(self);
}

void image_after_fork(void)
{
    /* Where the page was not wiped, as under an emulator. */
    if (image_is_borrowed()) {
        store_relaxed(&image_page.starter, 0);
        store_relaxed(&image_page.header, NULL);
    }
    enter_once();
}

void image_set_state(enum region_state state, int exit_code)
{
    struct region_header *header = region_header();
    header->ended = sys_clock(CLOCK_MONOTONIC);
    header->cpu_at_end = sys_clock(CLOCK_PROCESS_CPUTIME_ID);
    header->exit_code = exit_code;
    store_release(&header->state, state);
}

void image_exit(int exit_code)
{
    if (!image_is_own() || load_relaxed(&region_header()->state) == REGION_EXITED)
        return;
    int saved_errno = errno;
    struct thread *self = thread_enter();
    if (self) {
        thread_note_name(self);
        title_at_exit();
        sampler_note_clocks();
        memory_at_exit(self);
        thread_leave(self);
    }
    image_set_state(REGION_EXITED, exit_code & 0xff);
    api_report_leaks();
    channel_say_goodbye();
    lease_await_borrower(region_header());
    errno = saved_errno;
}

/* Registered before the loader's handler, so it runs after that has called every destructor. */
static void on_program_exit(int exit_code, void *unused)
{
    (void)unused;
    image_exit(exit_code);
    /* A handler called exit() inside a hook, so the destructors' calls were taken for the allocator's own. */
    if (current_thread && load_relaxed(&current_thread->state) != THREAD_IDLE && image_is_own() &&
        control_settings()->heap_interval != REGION_HEAP_OFF)
        count_loss(REGION_LOST_HEAP_EVENTS);
}

/* Not part of start(): the first allocation may come from inside these very functions, under their locks. */
__attribute__((constructor(101))) static void on_load(void)
{
    linkage_on_load();
    if (!image_ensure())
        return;
    int saved_errno = errno;
    struct thread *self = thread_enter();
    if (self)
        thread_set_state(self, THREAD_FORWARDING);
    pthread_atfork(NULL, NULL, image_after_fork);
    on_exit(on_program_exit, NULL);
    if (self)
        thread_leave(self);
    control_thread_init();
    errno = saved_errno;
}
