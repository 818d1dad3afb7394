/* A flame graph as one SVG file. It is whole without its script, which adds zoom and search in a browser. */
#include <math.h>

#include "analysis/names/abbreviate.h"
#include "analysis/standing_text.h"
#include "base/embedded.h"
#include "base/escape.h"
#include "base/utf8.h"
#include "export/code_kind.h"
#include "export/comparison.h"
#include "export/export.h"
#include "export/flame.h"

/* In pixels. web/svg.js lays labels out the same way when it zooms. */
enum {
    IMAGE_WIDTH = 1200,
    MARGIN = 12,
    GRAPH_WIDTH = IMAGE_WIDTH - 2 * MARGIN,
    HEADER_HEIGHT = 62,
    FOOTER_HEIGHT = 36,
    ROW_HEIGHT = 18,
    LABEL_PADDING = 4,
    HEADING_COLUMNS = 110,
};
static const double character_width = 6.7, least_box_width = 0.2;

/* A node of the flame, with totals. */
struct box {
    double value[SIDE_COUNT];
    double width, start; /* in the metric's unit */
    double used;         /* of its width, by the children placed so far */
    uint32_t depth;
};

struct placement {
    uint32_t node, parent;
    double width;
};

struct picture {
    FILE *out;
    struct flame flame;
    enum metric metric;
    const struct comparison *comparison; /* or NULL */
    const struct code_kinds *kinds;      /* NULL where colours show change */
    const char *heading, *caption;

    struct box *boxes;
    VEC(struct placement) visible; /* parents first */
    uint32_t row_count;
};

static void weigh(struct picture *picture)
{
    const struct comparison *comparison = picture->comparison;
    double scales[SIDE_COUNT] = {comparison ? comparison->before.scale : 1, comparison ? comparison->after.scale : 1};
    for (size_t id = picture->flame.nodes.count - 1; id; id--) {
        const struct flame_node *node = &picture->flame.nodes.items[id];
        struct box *box = &picture->boxes[id], *parent = &picture->boxes[node->parent];
        double self[SIDE_COUNT];
        for (int side = 0; side < SIDE_COUNT; side++) {
            self[side] = scales[side] * (double)node->self[side];
            box->value[side] += self[side];
            parent->value[side] += box->value[side];
        }
        box->width += fmax(fabs(self[BEFORE]), fabs(self[AFTER]));
        parent->width += box->width;
    }
}

static int compare_placements(const void *left, const void *right)
{
    const struct placement *a = left, *b = right;
    if (a->parent != b->parent)
        return COMPARE(a->parent, b->parent);
    return a->width != b->width ? COMPARE(b->width, a->width) : COMPARE(a->node, b->node);
}

static void lay_out(struct picture *picture)
{
    double least = picture->boxes[0].width * least_box_width / GRAPH_WIDTH;
    for (uint32_t id = 1; id < picture->flame.nodes.count; id++)
        if (picture->boxes[id].width > least)
            VEC_PUSH(&picture->visible, {id, picture->flame.nodes.items[id].parent, picture->boxes[id].width});
    VEC_SORT(&picture->visible, compare_placements);
    picture->row_count = 1;
    VEC_FOREACH (placement, &picture->visible) {
        struct box *box = &picture->boxes[placement->node], *parent = &picture->boxes[placement->parent];
        box->start = parent->start + parent->used;
        box->depth = parent->depth + 1;
        parent->used += box->width;
        picture->row_count = MAX(picture->row_count, box->depth + 1);
    }
}

static void put_text(const struct picture *picture, const char *text, size_t columns)
{
    CLEANUP(buffer_deinit) struct buffer visible = {0}, shortened = {0}, escaped = {0};
    escape_terminal(&visible, text);
    utf8_shorten(&shortened, buffer_text(&visible), columns, SHORTEN_END);
    escape_html(&escaped, buffer_text(&shortened));
    fputs(buffer_text(&escaped), picture->out);
}

static void put_figures(const struct picture *picture, const struct box *box)
{
    const char *unit = metric_unit_name(picture->metric);
    double before = box->value[BEFORE], after = box->value[AFTER];
    if (!picture->comparison) {
        double whole = picture->boxes[0].width;
        fprintf(picture->out, " (%.0f %s, %.2f%%)", after, unit, whole > 0 ? 100 * after / whole : 0);
        return;
    }
    int decimals = picture->comparison->per ? 2 : 0;
    fprintf(picture->out, " (%.*f → %.*f %s, ", decimals, before, decimals, after, unit);
    if (before != 0)
        fprintf(picture->out, "%+.1f%%)", 100 * (after - before) / fabs(before));
    else
        fputs(after != 0 ? "new)" : "no change)", picture->out);
}

static void put_paint(const struct picture *picture, const struct box *box, uint32_t name)
{
    const char *colour = "same";
    double strength = 1, ratio = box->width > 0 ? (box->value[AFTER] - box->value[BEFORE]) / box->width : 0;
    if (picture->kinds && name) {
        colour = code_kind_name(picture->kinds->of_function[picture->flame.functions.items[name].id]);
        strength = code_shade(interner_text(&picture->flame.names, name));
    } else if (!picture->kinds && fabs(ratio) >= 0.01) {
        colour = ratio > 0 ? "more" : "less";
        strength = fmin(1, 0.25 + 0.75 * sqrt(fabs(ratio)));
    }
    fprintf(picture->out, " class=\"%s\" fill-opacity=\"%.2f\"", colour, strength);
}

static void put_box(const struct picture *picture, uint32_t id)
{
    const struct box *box = &picture->boxes[id];
    uint32_t name = picture->flame.nodes.items[id].name;
    const char *text = interner_text(&picture->flame.names, name);
    double scale = id ? GRAPH_WIDTH / picture->boxes[0].width : 0;
    double x = MARGIN + box->start * scale, width = id ? box->width * scale : GRAPH_WIDTH;
    uint32_t y = HEADER_HEIGHT + box->depth * ROW_HEIGHT;

    fputs("<g><title>", picture->out);
    put_text(picture, text, SIZE_MAX);
    put_figures(picture, box);
    fprintf(picture->out, "</title><rect x=\"%.3f\" y=\"%u\" width=\"%.3f\" height=\"%d\" rx=\"2\"", x, y, width,
            ROW_HEIGHT - 1);
    put_paint(picture, box, name);
    fprintf(picture->out, "/><text x=\"%.1f\" y=\"%u\">", x + LABEL_PADDING, y + ROW_HEIGHT - 6);
    double columns = (width - 2 * LABEL_PADDING) / character_width;
    if (columns >= 3) {
        CLEANUP(free) char *label = abbreviate_name(text, (size_t)columns);
        put_text(picture, label, (size_t)columns);
    }
    fputs("</text></g>\n", picture->out);
}

/* Writes the palette's variables as plain fills, since most SVG viewers other than browsers know no var(). */
static void put_palette(FILE *out)
{
    const char *palette = embedded_find(embedded_web, "palette.css")->data;
    char name[16], colour[8];
    for (const char *at = strstr(palette, "--"); at; at = strstr(at + 2, "--"))
        if (sscanf(at, "--%15[a-z-]: %7[#0-9a-f]", name, colour) == 2)
            fprintf(out, "rect.%s { fill: %s; }\n", name, colour);
}

static void put_legend(const struct picture *picture, uint32_t y)
{
    static const char *const kinds[][2] = {{"own", "Own code"}, {"library", "Libraries"}, {"system", "System"}, {0}};
    static const char *const changes[][2] = {{"more", "More"}, {"less", "Less"}, {"same", "The same"}, {0}};
    unsigned x = MARGIN;
    for (const char *const(*entry)[2] = picture->kinds ? kinds : changes; (*entry)[0]; entry++, x += 90) {
        fprintf(picture->out, "<rect class=\"%s\" x=\"%u\" y=\"%u\" width=\"10\" height=\"10\" rx=\"2\"/>", (*entry)[0],
                x, y - 9);
        fprintf(picture->out, "<text class=\"note\" x=\"%u\" y=\"%u\">%s</text>\n", x + 15, y, (*entry)[1]);
    }
    size_t hidden = picture->flame.nodes.count - 1 - picture->visible.count;
    if (hidden)
        fprintf(
            picture->out,
            "<text class=\"note end\" x=\"%d\" y=\"%u\">Too narrow to draw, but counted in their callers: %s</text>\n",
            IMAGE_WIDTH - MARGIN, y, format_count((int64_t)hidden).text);
}

static void put_document(const struct picture *picture)
{
    FILE *out = picture->out;
    uint32_t height = HEADER_HEIGHT + picture->row_count * ROW_HEIGHT + FOOTER_HEIGHT;
    fputs("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n", out);
    fprintf(out, "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"%d\" height=\"%u\" viewBox=\"0 0 %d %u\">\n",
            IMAGE_WIDTH, height, IMAGE_WIDTH, height);
    fprintf(out, "<style><![CDATA[\n%s", embedded_find(embedded_web, "svg.css")->data);
    put_palette(out);
    fputs("]]></style>\n<rect width=\"100%\" height=\"100%\" fill=\"#fff\"/>\n", out);
    fprintf(out, "<text class=\"heading\" x=\"%d\" y=\"26\">", MARGIN);
    put_text(picture, picture->heading, HEADING_COLUMNS);
    fprintf(out, "</text>\n<text class=\"note\" x=\"%d\" y=\"46\">", MARGIN);
    put_text(picture, picture->caption, SIZE_MAX);
    fprintf(out, "</text>\n<text id=\"search\" class=\"note end\" x=\"%d\" y=\"26\"></text>\n", IMAGE_WIDTH - MARGIN);
    fputs("<g id=\"frames\">\n", out);
    put_box(picture, 0);
    VEC_FOREACH (placement, &picture->visible)
        put_box(picture, placement->node);
    fputs("</g>\n", out);
    put_legend(picture, height - MARGIN);
    fprintf(out, "<script><![CDATA[\n%s]]></script>\n</svg>\n", embedded_find(embedded_web, "svg.js")->data);
}

/* Consumes the picture's flame. */
static void draw(struct picture *picture)
{
    CLEANUP(free) struct box *boxes = xcalloc(picture->flame.nodes.count, sizeof *boxes);
    picture->boxes = boxes;
    weigh(picture);
    lay_out(picture);
    put_document(picture);
    vec_deinit(&picture->visible);
    flame_deinit(&picture->flame);
}

static char *caption_of(const struct profile *profile)
{
    struct buffer caption = {0};
    buffer_printf(&caption, "%s: %s%s", metric_info(profile->metric)->title,
                  standing_figure(&profile->standing, profile->total).text, standing_mark(&profile->standing).text);
    if (standing_is_flawed(&profile->standing)) {
        buffer_printf(&caption, ": %s", profile->standing.reason);
    } else if (profile->is_estimated) {
        struct interval interval = estimate_interval(profile->total, profile->metric);
        buffer_printf(&caption, ", estimated from samples (95%% interval: %s to %s)",
                      format_metric(profile->metric, interval.low).text,
                      format_metric(profile->metric, interval.high).text);
    }
    return buffer_take(&caption);
}

struct error *export_svg(const struct export_request *request, FILE *out)
{
    CLEANUP(profile_destroy) struct profile *profile = NULL;
    CLEANUP(code_kinds_deinit) struct code_kinds kinds = {0};
    TRY(export_read_profile(request, &profile));
    TRY(code_kinds_init(&kinds, request->recording, request->selection));
    CLEANUP(free) char *caption = caption_of(profile);
    struct picture picture = {
        .out = out,
        .metric = request->metric,
        .kinds = metric_info(request->metric)->is_signed ? NULL : &kinds,
        .heading = recording_command(request->recording),
        .caption = caption,
    };
    flame_init(&picture.flame);
    flame_add(&picture.flame, profile, AFTER);
    draw(&picture);
    return NULL;
}

struct error *comparison_write_svg(const struct comparison *comparison, FILE *out)
{
    enum metric metric = comparison->after.profile->metric;
    bool is_estimated = comparison->before.profile->is_estimated || comparison->after.profile->is_estimated;
    CLEANUP(free) char *heading = xformat("%s → %s", comparison->before.label, comparison->after.label);
    CLEANUP(free)
    char *caption = xformat("%s%s%s%s. A box is as wide as the larger of its two values.", metric_info(metric)->title,
                            comparison->per ? " " : "", comparison->per ? comparison->per : "",
                            is_estimated ? ", estimated from samples" : "");
    struct picture picture = {
        .out = out, .metric = metric, .comparison = comparison, .heading = heading, .caption = caption};
    flame_init(&picture.flame);
    flame_match(&picture.flame, comparison->before.profile->recording, comparison->after.profile->recording);
    flame_add(&picture.flame, comparison->before.profile, BEFORE);
    flame_add(&picture.flame, comparison->after.profile, AFTER);
    draw(&picture);
    return NULL;
}
