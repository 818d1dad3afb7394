#include "store/write_labels.h"

#include "store/writer_private.h"

uint32_t store_label_set(struct store_writer *writer, const char *const *texts, size_t count)
{
    if (!count)
        return 0;
    uint64_t hash = 0;
    for (size_t i = 0; i < 2 * count; i++)
        hash = hash_combine(hash, hash_bytes(texts[i], strlen(texts[i])));
    uint64_t *id = map_slot(&writer->label_sets, hash, NULL);
    if (*id)
        return (uint32_t)*id;
    *id = ++writer->last.label_set;
    for (size_t i = 0; i < count; i++)
        STORE_EXEC(writer, "INSERT OR IGNORE INTO label VALUES (?, ?, ?)", SQL_INT(*id), SQL_TEXT(texts[2 * i]),
                   SQL_TEXT(texts[2 * i + 1]));
    return (uint32_t)*id;
}
