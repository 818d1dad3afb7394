#include "base/text_file.h"

#include <iconv.h>

#include "base/files.h"
#include "base/text.h"

enum {
    MOST_BYTES = 16 << 20
};

static bool decode_utf16(struct buffer *content)
{
    iconv_t converter = iconv_open("UTF-8", "UTF-16");
    if ((intptr_t)converter == -1)
        return false;
    struct buffer decoded = {0};
    size_t unread = content->length, room = 2 * unread;
    char *from = content->data, *to = buffer_extend(&decoded, room);
    bool is_valid = iconv(converter, &from, &unread, &to, &room) != (size_t)-1;
    iconv_close(converter);
    buffer_truncate(&decoded, decoded.length - room);
    buffer_deinit(content);
    *content = decoded;
    return is_valid;
}

struct error *text_file_read(const char *path, struct buffer *out)
{
    CLEANUP(buffer_deinit) struct buffer content = {0};
    TRY(file_read(path, MOST_BYTES, &content));
    const char *text = buffer_text(&content);
    bool is_utf16 = text_starts_with(text, "\xff\xfe") || text_starts_with(text, "\xfe\xff");
    if ((is_utf16 && !decode_utf16(&content)) || strlen(buffer_text(&content)) != content.length)
        return error_hint(error_new(STATUS_USAGE, "%s is not a text file", path), "Save it as UTF-8.");

    text = buffer_text(&content);
    buffer_clear(out);
    for (text += text_starts_with(text, "\ufeff") ? strlen("\ufeff") : 0; *text; text++)
        if (*text != '\r' || text[1] != '\n')
            buffer_putc(out, (char)(*text == '\r' ? '\n' : *text));
    return NULL;
}
