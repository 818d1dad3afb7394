#include "runtime/labels/label_sets.h"

#include <errno.h>
#include <string.h>
#include <time.h>

#include "runtime/os/lock.h"
#include "runtime/os/private.h"
#include "runtime/os/sys.h"
#include "runtime/records.h"

enum {
    /* Besides its values, each key has a label for its absence and one for REGION_OTHER_VALUE. */
    MOST_LABELS = 1 + REGION_LABEL_KEYS * (REGION_LABEL_VALUES + 2),
    /* See add_set_within_limits(). */
    MOST_PARTLY_MERGED_SETS = REGION_LABEL_SETS + 2000,
    MOST_SETS = 1 + MOST_PARTLY_MERGED_SETS + (1 << REGION_LABEL_KEYS),
    INDEX_BITS = 15,
    INDEX_SIZE = 1 << INDEX_BITS,
    TEXT_BLOCK_SIZE = 16 * 1024 - PRIVATE_OVERHEAD,
    TYPICAL_RESIDENT_SIZE = 16 * REGION_PAGE_SIZE,
};
_Static_assert(MOST_LABELS < INDEX_SIZE / 2 && MOST_SETS < INDEX_SIZE / 2, "an index is never half full");

struct label {
    uint64_t hash;
    uint64_t weight;  /* random, or 0 for a key's absence */
    const char *text; /* the key and then the value */
    uint8_t key;
    uint8_t key_length, value_length;
};

/* A set is known by the sum of its labels' weights, so changing one label takes no pass over the others. */
struct set {
    uint64_t sum;
    uint16_t labels[REGION_LABEL_KEYS]; /* by key; 0 where it is absent */
};

struct key {
    _Atomic uint16_t value_count;
    uint16_t other; /* the label that has REGION_OTHER_VALUE */
};

/* An entry is filled first, and then published by a release store into its index. */
struct tables {
    _Atomic uint32_t label_count, set_count;
    uint32_t key_count;
    uint64_t secrets[3];
    char *spare_text;
    size_t spare_size;
    struct key keys[REGION_LABEL_KEYS];
    _Atomic uint16_t label_index[INDEX_SIZE], set_index[INDEX_SIZE];
    _Atomic region_ref records[MOST_SETS];
    struct label labels[MOST_LABELS];
    struct set sets[MOST_SETS];
};

static struct tables *_Atomic shared_tables;
static struct lock lock;

/* ---- Finding ---- */

INLINE uint64_t load_bytes(const char *text, size_t size)
{
    uint64_t word = 0;
    memcpy(&word, text, size);
    return word;
}

/* Multiplies two words, and folds the high half of the product onto the low one. */
INLINE uint64_t fold(uint64_t a, uint64_t b)
{
    unsigned __int128 product = (unsigned __int128)a * b;
    return (uint64_t)product ^ (uint64_t)(product >> 64);
}

/* Takes 16 bytes at a time. The two words of the last step may overlap, so that nothing beyond the text is read. */
INLINE uint64_t hash_text(uint64_t hash, uint64_t secret, const char *text, size_t length)
{
    uint64_t first = 0, last = 0;
    if (length >= 8) {
        const char *end = text + length;
        for (; end - text > 16; text += 16)
            hash = fold(load_bytes(text, 8) ^ secret, load_bytes(text + 8, 8) ^ hash);
        first = load_bytes(end - text >= 8 ? text : end - 8, 8);
        last = load_bytes(end - 8, 8);
    } else if (length >= 4) {
        first = load_bytes(text, 4);
        last = load_bytes(text + length - 4, 4);
    } else if (length) {
        first = load_bytes(text, 1) | load_bytes(text + length / 2, 1) << 8 | load_bytes(text + length - 1, 1) << 16;
    }
    return fold(first ^ secret, last ^ hash) + length * secret;
}

/* A label is known by this alone, since comparing its text would double the time of a switch. Two of a process's labels
 * share a hash with a chance below one in 10^11, and without the secrets nobody can choose values that do. */
INLINE uint64_t hash_label(const struct tables *tables, struct label_text text)
{
    uint64_t of_key = hash_text(tables->secrets[0], tables->secrets[1], text.key, text.key_length);
    return hash_text(of_key, tables->secrets[2], text.value, text.value_length);
}

/* Returns the label's number, or 0. `*place` is where it stands in the index, or belongs. */
INLINE uint32_t find_label(const struct tables *tables, struct label_text text, uint32_t *place)
{
    uint64_t hash = hash_label(tables, text);
    for (*place = (uint32_t)(hash * GOLDEN_RATIO >> (64 - INDEX_BITS));; *place = (*place + 1) % INDEX_SIZE) {
        uint32_t id = load_acquire(&tables->label_index[*place]);
        if (likely(tables->labels[id].hash == hash) || !id)
            return id;
    }
}

/* Returns the set's number, or -ENOENT. */
INLINE int find_set(const struct tables *tables, uint64_t sum, uint32_t *place)
{
    for (*place = (uint32_t)(sum >> (64 - INDEX_BITS)); sum; *place = (*place + 1) % INDEX_SIZE) {
        uint32_t id = load_acquire(&tables->set_index[*place]);
        if (unlikely(!id))
            return -ENOENT;
        if (likely(tables->sets[id].sum == sum))
            return (int)id;
    }
    return 0;
}

INLINE uint64_t sum_with(const struct tables *tables, const struct set *set, uint32_t label)
{
    const struct label *added = &tables->labels[label];
    return set->sum - tables->labels[set->labels[added->key]].weight + added->weight;
}

static uint32_t find_absence(const struct tables *tables, struct label_text text)
{
    text.value_length = 0;
    return find_label(tables, text, &(uint32_t){0});
}

/* For a value that has not been seen: returns the label that takes its place if its key has no more room, or 0. */
static COLD uint32_t find_stand_in(const struct tables *tables, const struct label_text *text)
{
    uint32_t absence = find_absence(tables, *text);
    const struct key *key = &tables->keys[tables->labels[absence].key];
    if (!absence || load_acquire(&key->value_count) < REGION_LABEL_VALUES)
        return 0;
    /* Another thread may have added this very value as the last one. */
    uint32_t label = find_label(tables, *text, &(uint32_t){0});
    return label ? label : key->other;
}

int label_sets_find(uint32_t set, const struct label_text *text)
{
    const struct tables *tables = load_acquire(&shared_tables);
    if (unlikely(!tables))
        return -ENOENT;
    uint32_t place, label = find_label(tables, *text, &place);
    if (unlikely(!label) && !(label = find_stand_in(tables, text)))
        return -ENOENT;
    return find_set(tables, sum_with(tables, &tables->sets[set], label), &place);
}

bool label_sets_has(uint32_t set)
{
    const struct tables *tables = load_acquire(&shared_tables);
    return !set || (tables && set <= load_acquire(&tables->set_count));
}

/* ---- Adding, under the lock ---- */

/* Returns the label's number, or 0 if there is no memory. */
static uint32_t add_label(struct tables *tables, struct label_text text, uint32_t key)
{
    uint32_t place, id = find_label(tables, text, &place);
    size_t size = text.key_length + text.value_length;
    if (id || tables->label_count + 1 == MOST_LABELS)
        return id;
    if (size > tables->spare_size) {
        tables->spare_size = 0;
        if (!(tables->spare_text = private_alloc(TEXT_BLOCK_SIZE)))
            return 0;
        tables->spare_size = TEXT_BLOCK_SIZE;
    }
    tables->spare_size -= size;
    char *copy = tables->spare_text + tables->spare_size;
    memcpy(copy, text.key, text.key_length);
    memcpy(copy + text.key_length, text.value, text.value_length);
    id = ++tables->label_count;
    tables->labels[id] = (struct label){.hash = hash_label(tables, text),
                                        .weight = text.value_length ? random_next(&(uint64_t){id}) : 0,
                                        .text = copy,
                                        .key = (uint8_t)key,
                                        .key_length = (uint8_t)text.key_length,
                                        .value_length = (uint8_t)text.value_length};
    store_release(&tables->label_index[place], (uint16_t)id);
    return id;
}

/* Returns the number of the label for the key's absence, or a negative errno. */
static int add_key(struct tables *tables, struct label_text text)
{
    if (tables->key_count == REGION_LABEL_KEYS)
        return -ENOSPC;
    uint32_t key = tables->key_count++;
    struct label_text other = {text.key, REGION_OTHER_VALUE, text.key_length, strlen(REGION_OTHER_VALUE)};
    tables->keys[key].other = (uint16_t)add_label(tables, other, key);
    text.value_length = 0;
    uint32_t absence = tables->keys[key].other ? add_label(tables, text, key) : 0;
    return absence ? (int)absence : -ENOMEM;
}

/* Returns the number of the label or of its stand-in, or a negative errno. */
static int add_value(struct tables *tables, struct label_text text)
{
    int absence = (int)find_absence(tables, text);
    if (!absence && (absence = add_key(tables, text)) < 0)
        return absence;
    uint32_t key = tables->labels[absence].key, label = find_label(tables, text, &(uint32_t){0});
    if (label || tables->keys[key].value_count == REGION_LABEL_VALUES)
        return (int)(label ? label : tables->keys[key].other);
    if (!(label = add_label(tables, text, key)))
        return -ENOMEM;
    tables->keys[key].value_count++;
    return (int)label;
}

static void put_label(const struct tables *tables, struct set *set, uint32_t label)
{
    set->sum = sum_with(tables, set, label);
    set->labels[tables->labels[label].key] = tables->labels[label].weight ? (uint16_t)label : 0;
}

/* Returns the set's number, or -ENOENT if it is new and there are `limit` sets already. */
static int add_set(struct tables *tables, const struct set *set, uint32_t limit)
{
    uint32_t place;
    int known = find_set(tables, set->sum, &place);
    uint32_t id = tables->set_count + 1;
    if (known >= 0 || id > limit)
        return known;
    tables->sets[id] = *set;
    tables->set_count = id;
    store_release(&tables->set_index[place], (uint16_t)id);
    return (int)id;
}

/* Past the limit on sets, the key that has just changed gives up its value. If even such sets grow too many, all the
 * keys do. There is room for every set of that last kind. */
static int add_set_within_limits(struct tables *tables, struct set set, uint32_t changed_key)
{
    int id = add_set(tables, &set, REGION_LABEL_SETS);
    if (id >= 0)
        return id;
    if (set.labels[changed_key])
        put_label(tables, &set, tables->keys[changed_key].other);
    if ((id = add_set(tables, &set, MOST_PARTLY_MERGED_SETS)) >= 0)
        return id;
    for (uint32_t key = 0; key < REGION_LABEL_KEYS; key++)
        if (set.labels[key])
            put_label(tables, &set, tables->keys[key].other);
    return add_set(tables, &set, MOST_SETS - 1);
}

static struct tables *create_tables(void)
{
    struct tables *tables = private_alloc_sparse(sizeof *tables, TYPICAL_RESIDENT_SIZE);
    uint64_t state = (uintptr_t)tables ^ sys_clock(CLOCK_REALTIME);
    for (size_t i = 0; tables && i < sizeof tables->secrets / sizeof *tables->secrets; i++)
        tables->secrets[i] = random_next(&state);
    shared_tables = tables;
    return tables;
}

static int add(uint32_t from, const struct label_text *text)
{
    struct tables *tables = shared_tables;
    if (!text->value_length && (!tables || !find_absence(tables, *text)))
        return (int)from;
    if (!tables && !(tables = create_tables()))
        return -ENOMEM;
    int label = add_value(tables, *text);
    if (label < 0)
        return label;
    struct set set = tables->sets[from];
    put_label(tables, &set, (uint32_t)label);
    return add_set_within_limits(tables, set, tables->labels[label].key);
}

int label_sets_add(uint32_t set, const struct label_text *text)
{
    if (!text->key_length || text->key_length > REGION_KEY_LENGTH || memchr(text->key, '=', text->key_length) ||
        memchr(text->key, '\0', text->key_length))
        return -EINVAL;
    if (!lock_acquire(&lock))
        return -EBUSY;
    int result = add(set, text);
    lock_release(&lock);
    return result;
}

/* ---- Records ---- */

/* Writes the set's keys and values to `out` unless that is NULL, and returns their size. */
static size_t write_text(const struct tables *tables, const struct set *set, char *out)
{
    size_t size = 0;
    for (uint32_t key = 0; key < REGION_LABEL_KEYS; key++) {
        const struct label *label = &tables->labels[set->labels[key]];
        if (!set->labels[key])
            continue;
        const char *value = label->text + label->key_length;
        size_t value_length = strnlen(value, label->value_length);
        if (out) {
            memcpy(out + size, label->text, label->key_length);
            memcpy(out + size + label->key_length + 1, value, value_length);
        }
        size += label->key_length + value_length + 2;
    }
    return size;
}

/* Two threads may each write a record for one set, which does no harm. */
static COLD region_ref write_record(struct tables *tables, uint32_t set)
{
    region_ref ref = 0;
    size_t size = write_text(tables, &tables->sets[set], NULL);
    struct region_text *record = record_reserve(REGION_PAGE_KEPT, sizeof *record + size, &ref);
    if (!record)
        return 0;
    record->length = (uint32_t)write_text(tables, &tables->sets[set], record->text);
    record_publish(&record->record, REGION_RECORD_LABELS);
    store_release(&tables->records[set], ref);
    return ref;
}

region_ref label_sets_record(uint32_t set)
{
    struct tables *tables = load_relaxed(&shared_tables);
    region_ref ref = load_acquire(&tables->records[set]);
    return likely(ref) ? ref : write_record(tables, set);
}

void label_sets_begin_image(void)
{
    lock_release(&lock);
    struct tables *tables = shared_tables;
    for (uint32_t set = 1; tables && set <= tables->set_count; set++)
        store_relaxed(&tables->records[set], 0);
}
