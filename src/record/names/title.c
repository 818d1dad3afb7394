#include "record/names/title.h"

#include <limits.h>

#include "base/files.h"
#include "base/text.h"
#include "record/remote/remote_process.h"
#include "record/state.h"

/* Some programs pad a title with spaces. */
static char *copy_title(const char *text)
{
    size_t length = strnlen(text, REGION_MAX_TITLE);
    while (length && text[length - 1] == ' ')
        length--;
    return xstrndup(text, length);
}

void title_begin(struct image *image)
{
    image->title = copy_title(buffer_text(&image->arguments));
}

/* dirname() cuts a path in place, and programs often give it their first argument. */
static bool is_folder_of(const char *text, const char *path)
{
    return text_starts_with(path, text) && path[strlen(text)] == '/';
}

void title_note(struct image *image, const char *first_argument)
{
    CLEANUP(free) char *title = copy_title(first_argument);
    if (!*title || text_equal(title, image->title) || is_folder_of(title, image->title))
        return;
    store_set_title(image->store, image->id, title);
    free(image->title);
    image->title = TAKE(title);
}

/* The recorder may not have heard of an exec yet. The link cannot be read if the process has changed its user. */
static bool runs_another_program(const struct image *image)
{
    CLEANUP(free) char *link = xformat("/proc/%d/exe", (int)image->pid);
    char path[PATH_MAX];
    ssize_t length = readlink(link, path, sizeof path - 1);
    if (length <= 0)
        return false;
    path[length] = '\0';
    if (text_ends_with(path, " (deleted)"))
        *strrchr(path, ' ') = '\0';
    return !text_equal(path_basename(path), image_file_name(image));
}

void title_follow(struct image *image)
{
    char text[REGION_MAX_TITLE + 1];
    if (!image_is_running(image) || image->is_before_exec ||
        !remote_read_text(text, sizeof text, "/proc/%d/cmdline", (int)image->pid))
        return;
    /* The image is looked at again after the reading: if it still runs, the text was its own. */
    if (!text_equal(text, image->title) && !runs_another_program(image) && image_is_running(image))
        title_note(image, text);
}
