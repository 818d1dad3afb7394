/* The text of the hot source files, read from where the recording says that they were. */
#include "analysis/names/source_text.h"
#include "base/text.h"
#include "base/utf8.h"
#include "export/html/page.h"

enum {
    MOST_FILES = 40,
    WHOLE_FILE_LINES = 300, /* of a longer file, only the lines near a cost are kept */
    CONTEXT_LINES = 10,
    LONGEST_LINE = 400,
};
static const float least_heat = 0.002F;

struct hot_file {
    uint32_t id;
    float heat;
};

/* Says for each line, counted from 1, whether the page keeps it. */
static bool *lines_to_keep(const struct page *page, uint32_t file, size_t line_count)
{
    bool *keep = xcalloc(line_count + 1, sizeof *keep);
    memset(keep, line_count <= WHOLE_FILE_LINES, line_count + 1);
    for (uint32_t number = 1; number < page->lines.count; number++) {
        const struct source_line *line = &page->recording->source_lines[page->lines.ids[number]];
        if (line->file != file || !line->line)
            continue;
        size_t last = MIN((size_t)line->line + CONTEXT_LINES, line_count);
        for (size_t near = line->line - MIN(line->line, CONTEXT_LINES); near <= last; near++)
            keep[near] = true;
    }
    return keep;
}

static void write_lines(struct page *page, uint32_t file, const struct source_text *text)
{
    CLEANUP(free) bool *keep = lines_to_keep(page, file, text->lines.count);
    json_begin_array(&page->json, "lines");
    for (size_t number = 1; number <= text->lines.count; number++) {
        if (!keep[number])
            continue;
        const char *whole = text->lines.items[number - 1];
        CLEANUP(free)
        char *line = xformat("%.*s%s", LONGEST_LINE, whole, strlen(whole) > LONGEST_LINE ? UTF8_ELLIPSIS : "");
        json_begin_array(&page->json, NULL);
        json_uint(&page->json, NULL, number);
        json_string(&page->json, NULL, line);
        json_end_array(&page->json);
    }
    json_end_array(&page->json);
}

static bool write_file(struct page *page, uint32_t file)
{
    CLEANUP(source_text_destroy) struct source_text *text = source_text_read(page->recording, file);
    if (!text)
        return false;
    json_begin_object(&page->json, NULL);
    json_uint(&page->json, "file", file);
    json_bool(&page->json, "changed", text->is_newer);
    json_uint(&page->json, "lineCount", text->lines.count);
    write_lines(page, file, text);
    json_end_object(&page->json);
    return true;
}

static int compare_heat(const void *left, const void *right)
{
    const struct hot_file *a = left, *b = right;
    return a->heat != b->heat ? COMPARE(b->heat, a->heat) : COMPARE(a->id, b->id);
}

void page_write_sources(struct page *page)
{
    const struct recording *recording = page->recording;
    CLEANUP(free) struct hot_file *files = xcalloc(recording->file_count, sizeof *files);
    for (uint32_t stack = 1; stack < recording->stack_count; stack++) {
        uint32_t file = stack_frame(recording, stack)->file;
        /* A stack counts at each place where it enters a file, so that a file which many light stacks reach is hot
         * too. */
        if (file && file != stack_frame(recording, recording->stacks[stack].parent)->file)
            files[file] = (struct hot_file){file, files[file].heat + page->heat[stack]};
    }
    qsort(files, recording->file_count, sizeof *files, compare_heat);
    json_begin_array(&page->json, "sources");
    for (size_t i = 0, written = 0; i < recording->file_count && files[i].heat >= least_heat && written < MOST_FILES;
         i++)
        written += write_file(page, files[i].id);
    json_end_array(&page->json);
}
