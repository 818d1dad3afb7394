#include "record/attach/subject.h"

#include "record/attach/process_lookup.h"

void found_subject_init(struct found_subject *found, pid_t pid)
{
    *found = (struct found_subject){0};
    process_arguments(pid, &found->words);
    for (size_t at = 0; at < found->words.length; at += strlen(found->words.data + at) + 1)
        VEC_PUSH(&found->command, found->words.data + at);
    VEC_PUSH(&found->command, NULL);
    found->subject = (struct record_subject){pid, buffer_text(&found->words), found->command.items};
}

void found_subject_deinit(struct found_subject *found)
{
    vec_deinit(&found->command);
    buffer_deinit(&found->words);
}
