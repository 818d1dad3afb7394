#include "analysis/memory/leaks.h"

#include "analysis/memory/memory_scope.h"
#include "analysis/profile.h"
#include "analysis/shape.h"
#include "analysis/unrecorded.h"
#include "base/text.h"

/* A group is the blocks of one process that share a thread, a stack and a kind. */
struct group {
    uint32_t id, thread, stack, labels, owner;
    enum leak_kind kind;
    struct leak_amount amount;
    const char *entry;
    bool has_unknown_module;
};

struct gathering {
    struct memory_scope scope;
    const struct suppressions *suppressions;
    struct leaks *leaks;
    struct map item_of_key;     /* kind and stack -> index in `items` */
    struct map hits_of_pattern; /* its id among the strings -> index in `suppressions` */
    struct suppression_matcher matcher;

    /* These belong to the process being read, and are indexed by the numbers of its groups. */
    VEC(struct group) groups;
    VEC(const char *) patterns;
    VEC(struct suppression_edge) edges;
};

static void amount_add(struct leak_amount *sum, struct leak_amount term)
{
    sum->blocks = wrapping_add(sum->blocks, term.blocks);
    sum->bytes = wrapping_add(sum->bytes, term.bytes);
}

struct leak_amount leaks_lost(const struct leaks *leaks)
{
    struct leak_amount lost = leaks->totals[LEAK_DIRECT];
    amount_add(&lost, leaks->totals[LEAK_INDIRECT]);
    return lost;
}

/* Returns the index of the item. */
static size_t add_to_item(struct gathering *gathering, enum leak_kind kind, uint32_t stack, struct leak_amount amount)
{
    struct leaks *leaks = gathering->leaks;
    bool added;
    uint64_t *index = map_slot(&gathering->item_of_key, map_pair(kind, stack), &added);
    if (added) {
        *index = leaks->items.count;
        VEC_PUSH(&leaks->items,
                 (struct leak){.kind = kind, .stack = stack, .site = gathering->scope.filter->charged[stack]});
    }
    amount_add(&leaks->items.items[*index].amount, amount);
    amount_add(&leaks->totals[kind], amount);
    return *index;
}

/* ---- Suppressions ---- */

static struct leak_hits *hits_of(struct gathering *gathering, const char *pattern)
{
    struct leaks *leaks = gathering->leaks;
    uint32_t id = intern(&leaks->strings, pattern);
    bool added;
    uint64_t *index = map_slot(&gathering->hits_of_pattern, id, &added);
    if (added) {
        *index = leaks->suppressions.count;
        VEC_PUSH(&leaks->suppressions, (struct leak_hits){.pattern = interner_text(&leaks->strings, id)});
    }
    return &leaks->suppressions.items[*index];
}

static struct error *add_recorded_pattern(const char *pattern, void *context)
{
    hits_of(context, pattern);
    return NULL;
}

static const char *match_group(struct gathering *gathering, const struct group *group)
{
    const struct recording *recording = gathering->scope.recording;
    for (uint32_t stack = group->stack; stack; stack = recording->stacks[stack].parent) {
        const struct frame *frame = stack_frame(recording, stack);
        const struct function *function = stack_function(recording, stack);
        VEC_PUSH(&gathering->matcher.frames,
                 (struct suppression_frame){function->kind == FUNCTION_NAMED ? function->short_name : NULL,
                                            function->linkage, recording->files[frame->file],
                                            recording->modules[frame->module].path, frame->line});
    }
    bool is_direct = group->kind == LEAK_DIRECT;
    return suppression_matcher_match(
        &gathering->matcher,
        &(struct suppression_leak){group->entry, group->has_unknown_module, is_direct, !is_direct && !group->owner});
}

static struct error *add_edge(uint64_t holder, uint64_t held, void *context)
{
    struct gathering *gathering = context;
    if (holder < gathering->groups.count && held < gathering->groups.count)
        VEC_PUSH(&gathering->edges, (struct suppression_edge){(uint32_t)holder, (uint32_t)held});
    return NULL;
}

static struct error *apply_suppressions(struct gathering *gathering, uint32_t process)
{
    if (!gathering->suppressions || !gathering->suppressions->items.count)
        return NULL;
    for (size_t id = 1; id < gathering->groups.count; id++)
        if (!gathering->patterns.items[id] && gathering->groups.items[id].kind != LEAK_REACHABLE)
            gathering->patterns.items[id] = match_group(gathering, &gathering->groups.items[id]);
    gathering->edges.count = 0;
    TRY(read_leak_edges(gathering->scope.recording->reader, process, add_edge, gathering));
    suppressions_spread(gathering->patterns.items, gathering->patterns.count, gathering->edges.items,
                        gathering->edges.count);
    return NULL;
}

/* ---- Scanned processes ---- */

static bool was_replaced(const struct process *process)
{
    return process->ending && (text_equal(process->ending, "exec") || text_equal(process->ending, "reset"));
}

static struct error *add_group(const struct stored_leak_group *stored, void *context)
{
    struct gathering *gathering = context;
    const struct recording *recording = gathering->scope.recording;
    if (stored->thread >= recording->thread_count || stored->labels >= recording->label_set_count)
        return reader_damaged(recording->reader, "a leak is not valid");
    VEC_PUSH(&gathering->groups,
             (struct group){
                 .id = (uint32_t)gathering->groups.count,
                 .thread = (uint32_t)stored->thread,
                 .stack = recording_stack(recording, stored->stack),
                 .labels = (uint32_t)stored->labels,
                 .kind = stored->kind,
                 .owner = stored->owner,
                 .amount = {stored->blocks, stored->bytes},
                 .entry = stored->entry ? intern_text(&gathering->leaks->strings, stored->entry) : NULL,
                 .has_unknown_module = stored->has_unknown_module,
             });
    VEC_PUSH(&gathering->patterns,
             stored->suppression ? intern_text(&gathering->leaks->strings, stored->suppression) : NULL);
    return NULL;
}

static void count_group(struct gathering *gathering, uint32_t process, const struct group *group)
{
    struct leaks *leaks = gathering->leaks;
    const struct filter *filter = gathering->scope.filter;
    const char *pattern = gathering->patterns.items[group->id];
    if (!filter->threads[group->thread] || !filter->label_sets[group->labels] || !filter_stack(filter, group->stack))
        return;
    if (pattern) {
        amount_add(&hits_of(gathering, pattern)->amount, group->amount);
        amount_add(&leaks->suppressed, group->amount);
        return;
    }
    map_put(&leaks->item_of_group, map_pair(process, group->id),
            add_to_item(gathering, group->kind, stack_shaped(filter->recording, group->stack), group->amount));
    /* Direct groups come before indirect ones. */
    uint64_t owner;
    if (group->owner && map_get(&leaks->item_of_group, map_pair(process, group->owner), &owner))
        amount_add(&leaks->items.items[owner].holds, group->amount);
}

static struct error *read_groups(struct gathering *gathering, uint32_t process)
{
    VEC_RESIZE(&gathering->groups, 1);
    VEC_RESIZE(&gathering->patterns, 1);
    TRY(read_leak_groups(gathering->scope.recording->reader, process, add_group, gathering));
    TRY(apply_suppressions(gathering, process));
    for (size_t id = 1; id < gathering->groups.count; id++)
        count_group(gathering, process, &gathering->groups.items[id]);
    return NULL;
}

/* A process that was replaced by exec, or reset, did not really end. What it held then matters only if a scan was asked
 * for. */
static bool is_passing_image(const struct recording *recording, const struct process *process)
{
    return was_replaced(process) && !source_was_asked_for(recording, SOURCE_LEAKS);
}

static void add_gap(struct leaks *leaks, uint32_t process, bool was_scanned, const char *reason)
{
    VEC_PUSH(&leaks->gaps, (struct leak_gap){process, was_scanned, intern_text(&leaks->strings, reason)});
    leaks->unscanned_count += !was_scanned;
}

static bool was_scanned(const struct process *process)
{
    return process->scan == SCAN_COMPLETE || process->scan == SCAN_INCOMPLETE;
}

static bool has_groups(const struct process *process)
{
    return was_scanned(process) || process->scan == SCAN_LISTED;
}

static struct error *add_process(struct gathering *gathering, uint32_t id)
{
    const struct recording *recording = gathering->scope.recording;
    const struct process *process = &recording->processes[id];
    struct absence absence;
    gathering->leaks->scanned_count += was_scanned(process);
    if (process->scan == SCAN_INCOMPLETE)
        add_gap(gathering->leaks, id, true, process->scan_reason ? process->scan_reason : "no reason is recorded");
    else if (!was_scanned(process) && !is_passing_image(recording, process) &&
             absence_of(recording, process, SOURCE_LEAKS, &absence))
        add_gap(gathering->leaks, id, false, absence.reason);
    return has_groups(process) ? read_groups(gathering, id) : NULL;
}

/* ---- Processes without a scan ---- */

static struct error *add_live(struct gathering *gathering, enum metric metric)
{
    const struct recording *recording = gathering->scope.recording;
    struct leaks *leaks = gathering->leaks;
    CLEANUP(profile_destroy) struct profile *profile = NULL;
    TRY(profile_read(recording, &gathering->scope.selection, metric, &profile));
    for (const struct profile_entry *entry = profile->entries; entry < profile->entries + profile->entry_count;
         entry++) {
        const struct process *process = &recording->processes[recording->threads[entry->thread].process];
        if (has_groups(process) || was_replaced(process))
            continue;
        if (metric == METRIC_LIVE_BLOCKS) {
            add_to_item(gathering, LEAK_LIVE, entry->stack, (struct leak_amount){.blocks = entry->weight.value});
            continue;
        }
        size_t item =
            add_to_item(gathering, LEAK_LIVE, entry->stack, (struct leak_amount){.bytes = entry->weight.value});
        leaks->items.items[item].variance += entry->weight.variance;
        leaks->live_variance += entry->weight.variance;
    }
    return NULL;
}

/* ---- The whole ---- */

static int compare_leaks(const void *left, const void *right)
{
    const struct leak *a = left, *b = right;
    int64_t a_bytes = wrapping_add(a->amount.bytes, a->holds.bytes),
            b_bytes = wrapping_add(b->amount.bytes, b->holds.bytes);
    if (a->kind != b->kind)
        return COMPARE(a->kind, b->kind);
    return a_bytes != b_bytes ? COMPARE(b_bytes, a_bytes) : COMPARE(a->stack, b->stack);
}

static void sort_items(struct gathering *gathering)
{
    struct leaks *leaks = gathering->leaks;
    VEC_SORT(&leaks->items, compare_leaks);
    CLEANUP(free) size_t *moved_to = xcalloc(leaks->items.count, sizeof *moved_to);
    for (size_t i = 0; i < leaks->items.count; i++) {
        const struct leak *leak = &leaks->items.items[i];
        moved_to[*map_find(&gathering->item_of_key, map_pair(leak->kind, leak->stack))] = i;
    }
    struct map_entry entry;
    for (size_t at = 0; map_next(&leaks->item_of_group, &at, &entry);)
        *map_find(&leaks->item_of_group, entry.key) = moved_to[entry.value];
}

static struct error *gather(struct gathering *gathering)
{
    const struct recording *recording = gathering->scope.recording;
    TRY(read_leak_suppressions(recording->reader, add_recorded_pattern, gathering));
    for (size_t i = 0; gathering->suppressions && i < gathering->suppressions->items.count; i++)
        hits_of(gathering, gathering->suppressions->items.items[i].name);
    for (uint32_t id = 1; id < recording->process_count; id++)
        if (gathering->scope.filter->processes[id])
            TRY(add_process(gathering, id));
    if (gathering->leaks->unscanned_count &&
        standing_of(gathering->scope.filter, METRIC_LIVE).kind != STANDING_UNKNOWN) {
        gathering->leaks->has_live = true;
        TRY(add_live(gathering, METRIC_LIVE));
        TRY(add_live(gathering, METRIC_LIVE_BLOCKS));
    }
    sort_items(gathering);
    return NULL;
}

static void gathering_deinit(struct gathering *gathering)
{
    memory_scope_deinit(&gathering->scope);
    leaks_destroy(gathering->leaks);
    map_deinit(&gathering->item_of_key);
    map_deinit(&gathering->hits_of_pattern);
    suppression_matcher_deinit(&gathering->matcher);
    vec_deinit(&gathering->groups);
    vec_deinit(&gathering->patterns);
    vec_deinit(&gathering->edges);
}
DEFINE_DEINIT(gathering_deinit, struct gathering)

struct error *leaks_read(const struct recording *recording, const struct selection *selection,
                         const struct suppressions *suppressions, struct leaks **out)
{
    CLEANUP(gathering_deinit)
    struct gathering gathering = {
        .suppressions = suppressions,
        .matcher.suppressions = suppressions,
        .leaks = xcalloc(1, sizeof(struct leaks)),
    };
    TRY(memory_scope_init(&gathering.scope, recording, selection));
    gathering.scope.selection.since = 0;
    gathering.scope.selection.has_until = false;
    gathering.scope.selection.phase = NULL;
    TRY(standing_read(recording, &gathering.scope.selection, METRIC_LEAKED, &gathering.leaks->standing));
    TRY(reader_begin(recording->reader));
    struct error *error = gather(&gathering);
    reader_end(recording->reader);
    if (!error)
        *out = TAKE(gathering.leaks);
    return error;
}

void leaks_destroy(struct leaks *leaks)
{
    if (!leaks)
        return;
    vec_deinit(&leaks->items);
    vec_deinit(&leaks->suppressions);
    vec_deinit(&leaks->gaps);
    map_deinit(&leaks->item_of_group);
    interner_deinit(&leaks->strings);
    free(leaks);
}

/* ---- Blocks ---- */

struct block_listing {
    const struct leaks *leaks;
    leak_block_vec *blocks;
};

static struct error *add_block(const struct stored_leak_block *block, void *context)
{
    struct block_listing *listing = context;
    uint64_t item;
    if (map_get(&listing->leaks->item_of_group, map_pair(block->process, block->group), &item))
        VEC_PUSH(listing->blocks, (struct leak_block){block->address, block->size, block->process, (uint32_t)item});
    return NULL;
}

static int compare_blocks(const void *left, const void *right)
{
    const struct leak_block *a = left, *b = right;
    if (a->leak != b->leak)
        return COMPARE(a->leak, b->leak);
    if (a->size != b->size)
        return COMPARE(b->size, a->size);
    return a->process != b->process ? COMPARE(a->process, b->process) : COMPARE(a->address, b->address);
}

struct error *leaks_read_blocks(const struct recording *recording, const struct leaks *leaks, leak_block_vec *out)
{
    TRY(read_leak_blocks(recording->reader, add_block, &(struct block_listing){leaks, out}));
    VEC_SORT(out, compare_blocks);
    return NULL;
}
