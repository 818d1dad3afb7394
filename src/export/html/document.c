#include "export/html/document.h"

#include "analysis/json_known.h"
#include "analysis/selection_text.h"
#include "base/embedded.h"
#include "base/escape.h"
#include "base/text.h"
#include "export/gzip.h"

/* The content security policy makes the browser itself refuse any use of the network. */
static const char head[] =
    "<!DOCTYPE html>\n<html lang=\"en\">\n<head>\n<meta charset=\"utf-8\">\n"
    "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n"
    "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; script-src data: 'unsafe-inline'; "
    "style-src 'unsafe-inline'; img-src data:; base-uri 'none'; form-action 'none'\">\n";

static void put_base64(FILE *out, const char *data, size_t size)
{
    static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    for (size_t at = 0; at < size; at += 3) {
        size_t taken = MIN(size - at, 3);
        uint32_t bits = 0;
        for (size_t i = 0; i < taken; i++)
            bits |= (uint32_t)(unsigned char)data[at + i] << (16 - 8 * i);
        for (size_t i = 0; i < 4; i++)
            putc_unlocked(i <= taken ? digits[bits >> (18 - 6 * i) & 63] : '=', out);
    }
}

static const char *web_file(const char *name)
{
    return embedded_find(embedded_web, name)->data;
}

/* The modules import each other as "#folder/name.js", so they need no bundler. */
static void put_import_map(FILE *out)
{
    const char *separator = "";
    fputs("<script type=\"importmap\">{\"imports\": {", out);
    for (const struct embedded_file *file = embedded_web; file->name; file++) {
        if (!text_ends_with(file->name, ".js") || text_equal(file->name, "svg.js"))
            continue;
        fprintf(out, "%s\n\"#%s\": \"data:text/javascript;base64,", separator, file->name);
        put_base64(out, file->data, file->size);
        fputc('"', out);
        separator = ",";
    }
    fputs("}}</script>\n", out);
}

void document_begin(FILE *out, const char *title)
{
    CLEANUP(buffer_deinit) struct buffer escaped = {0};
    escape_html(&escaped, title);
    fprintf(out, "%s<title>%s · Sonde</title>\n", head, buffer_text(&escaped));
    fputs("<link rel=\"icon\" href=\"data:image/svg+xml;base64,", out);
    put_base64(out, web_file("icon.svg"), strlen(web_file("icon.svg")));
    fprintf(out, "\">\n<style>\n%s%s%s</style>\n", web_file("palette.css"), web_file("page.css"),
            web_file("views.css"));
    fprintf(out, "</head>\n<body aria-busy=\"true\">\n%s", web_file("page.html"));
}

struct error *document_block(FILE *out, const char *name, const struct buffer *data)
{
    CLEANUP(buffer_deinit) struct buffer compressed = {0};
    TRY(gzip_append(&compressed, data));
    fprintf(out, "<script type=\"text/plain\" id=\"block-%s\">", name);
    put_base64(out, compressed.data, compressed.length);
    fputs("</script>\n", out);
    return NULL;
}

void document_begin_report(struct json *json)
{
    fputs("<script type=\"application/json\" id=\"report\">", json->out);
    json_begin_object(json, NULL);
}

void document_end_report(struct json *json)
{
    json_end_object(json);
    fputs("</script>\n", json->out);
}

/* The scripts come last. A file that was cut short then runs none of them, and is left with the notice that page.html
 * begins with. */
void document_end(FILE *out)
{
    put_import_map(out);
    fputs("<script type=\"module\">import \"#main.js\";</script>\n</body>\n</html>\n", out);
}

/* The last frame of these stacks is in an allocator or a system call, and so is much the same for all of them. */
static bool is_charged_to_site(enum source source)
{
    enum topic topic = source_info(source)->topic;
    return source != SOURCE_RETAINED && (topic == TOPIC_MEMORY || topic == TOPIC_WAITS);
}

void json_metric_members(struct json *json, enum metric metric, const char *title, bool is_estimated)
{
    const struct metric_info *info = metric_info(metric);
    json_string(json, "name", info->name);
    json_string(json, "title", title);
    json_string(json, "meaning", info->meaning);
    json_string(json, "unit", metric_unit_name(metric));
    json_bool(json, "level", info->is_level);
    json_bool(json, "signed", info->is_signed);
    json_bool(json, "bySite", is_charged_to_site(info->source));
    json_uint(json, "headline", info->headline);
    json_bool(json, "estimated", is_estimated);
}

void json_standing(struct json *json, const char *key, const struct standing *standing)
{
    json_begin_object(json, key);
    json_string(json, "kind", standing_name(standing->kind));
    json_bool(json, "sampled", standing->is_sampled && !metric_info(standing->metric)->is_sampled);
    json_bool(json, "mayBeHigh", standing->may_be_high);
    json_known(json, "shortfall", standing->shortfall);
    json_string(json, "reason", standing->reason);
    json_string(json, "remedy", standing->remedy);
    json_uint(json, "processes", standing->process_count);
    json_string(json, "scope", standing_scope(standing, false).text);
    json_end_object(json);
}

static void add_option(const char *option, void *json)
{
    json_string(json, NULL, option);
}

void json_selection_options(struct json *json, const struct selection *selection)
{
    selection_each_option(selection, add_option, json);
}

void json_function(struct json *json, const struct function *function, unsigned kind)
{
    json_begin_array(json, NULL);
    json_string(json, NULL, function->name ? function->name : "");
    json_uint(json, NULL, kind);
    json_uint(json, NULL, function->module);
    json_uint(json, NULL, function->file);
    json_uint(json, NULL, function->line);
    if (function->name && function->short_name && !text_equal(function->name, function->short_name))
        json_string(json, NULL, function->short_name);
    json_end_array(json);
}
