/* A flame graph as one SVG file. It is whole without its script, which adds zoom and search in a browser. */
#include <math.h>

#include "analysis/call_tree.h"
#include "analysis/names/abbreviate.h"
#include "analysis/selection_text.h"
#include "analysis/standing_text.h"
#include "base/embedded.h"
#include "base/escape.h"
#include "base/utf8.h"
#include "export/code_kind.h"
#include "export/comparison.h"
#include "export/export.h"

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
    REMARK_COLUMNS = 190,
};
static const double character_width = 6.7, least_box_width = 0.2;

/* A box is drawn for a node of the call tree. */
struct box {
    struct change total;
    double self[SIDE_COUNT];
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
    struct call_tree *tree;
    enum metric metric;
    const struct comparison *comparison; /* for one profile, it has nothing before */
    const struct code_kinds *kinds;      /* NULL where colours show change */
    const char *heading, *caption;

    VEC(struct box) boxes;
    VEC(struct placement) visible; /* parents first */
    uint32_t row_count;
};

static bool is_comparison(const struct picture *picture)
{
    return picture->comparison->sides[BEFORE].run_count;
}

static void add_run(struct picture *picture, enum side side, size_t run)
{
    const struct comparison_side *runs = &picture->comparison->sides[side];
    CLEANUP(free) struct estimate *weights = call_tree_add(picture->tree, runs->runs[run].profile);
    size_t count = picture->tree->node_count;
    VEC_RESIZE(&picture->boxes, count);
    for (size_t id = 0; id < count; id++)
        picture->boxes.items[id].self[side] +=
            (double)weights[id].value / runs->runs[run].divisor / (double)runs->run_count;
    for (size_t id = count - 1; id; id--)
        estimate_add(&weights[picture->tree->nodes[id].parent], weights[id]);
    for (size_t id = 0; id < count; id++)
        change_add(&picture->boxes.items[id].total, picture->comparison, side, run, weights[id]);
}

static void weigh(struct picture *picture)
{
    VEC_RESIZE(&picture->boxes, 1);
    for (enum side side = BEFORE; side < SIDE_COUNT; side++)
        for (size_t run = 0; run < picture->comparison->sides[side].run_count; run++)
            add_run(picture, side, run);
    for (size_t id = picture->tree->node_count - 1; id; id--) {
        struct box *box = &picture->boxes.items[id];
        box->width += fmax(fabs(box->self[BEFORE]), fabs(box->self[AFTER]));
        picture->boxes.items[picture->tree->nodes[id].parent].width += box->width;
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
    double least = picture->boxes.items[0].width * least_box_width / GRAPH_WIDTH;
    for (uint32_t id = 1; id < picture->tree->node_count; id++)
        if (picture->boxes.items[id].width > least)
            VEC_PUSH(&picture->visible, {id, picture->tree->nodes[id].parent, picture->boxes.items[id].width});
    VEC_SORT(&picture->visible, compare_placements);
    picture->row_count = 1;
    VEC_FOREACH (placement, &picture->visible) {
        struct box *box = &picture->boxes.items[placement->node], *parent = &picture->boxes.items[placement->parent];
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
    double before = box->total.before, after = box->total.after;
    if (!is_comparison(picture)) {
        double whole = picture->boxes.items[0].width;
        fprintf(picture->out, " (%.0f %s, %.2f%%)", after, unit, whole > 0 ? 100 * after / whole : 0);
        return;
    }
    int decimals = picture->comparison->per || picture->comparison->spread_factor ? 2 : 0;
    fprintf(picture->out, " (%.*f → %.*f %s, ", decimals, before, decimals, after, unit);
    if (before != 0)
        fprintf(picture->out, "%+.1f%%", change_percent(box->total));
    else
        fputs(after != 0 ? "new" : "no change", picture->out);
    fputs(change_is_noise(box->total) ? ", within noise)" : ")", picture->out);
}

static void put_paint(const struct picture *picture, const struct box *box, uint32_t id)
{
    const char *colour = "same";
    double strength = 1, ratio = box->width > 0 ? change_delta(box->total) / box->width : 0;
    if (picture->kinds && id) {
        colour = code_kind_name(picture->kinds->of_function[picture->tree->nodes[id].function]);
        strength = code_shade(call_node_name(picture->tree, id));
    } else if (!picture->kinds && fabs(ratio) >= 0.01 && !(is_comparison(picture) && change_is_noise(box->total))) {
        colour = ratio > 0 ? "more" : "less";
        strength = fmin(1, 0.25 + 0.75 * sqrt(fabs(ratio)));
    }
    fprintf(picture->out, " class=\"%s\" fill-opacity=\"%.2f\"", colour, strength);
}

static void put_box(const struct picture *picture, uint32_t id)
{
    const struct box *box = &picture->boxes.items[id];
    const char *text = call_node_name(picture->tree, id);
    double scale = id ? GRAPH_WIDTH / picture->boxes.items[0].width : 0;
    double x = MARGIN + box->start * scale, width = id ? box->width * scale : GRAPH_WIDTH;
    uint32_t y = HEADER_HEIGHT + box->depth * ROW_HEIGHT;

    fputs("<g><title>", picture->out);
    put_text(picture, text, SIZE_MAX);
    put_figures(picture, box);
    fprintf(picture->out, "</title><rect x=\"%.3f\" y=\"%u\" width=\"%.3f\" height=\"%d\" rx=\"2\"", x, y, width,
            ROW_HEIGHT - 1);
    put_paint(picture, box, id);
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
    size_t hidden = picture->tree->node_count - 1 - picture->visible.count;
    if (hidden)
        fprintf(
            picture->out,
            "<text class=\"note end\" x=\"%d\" y=\"%u\">Too narrow to draw, but counted in their callers: %s</text>\n",
            IMAGE_WIDTH - MARGIN, y, format_count((int64_t)hidden).text);
}

static void put_remarks(const struct picture *picture, uint32_t y)
{
    VEC_FOREACH (remark, &picture->comparison->remarks) {
        y += ROW_HEIGHT;
        fprintf(picture->out, "<text class=\"note\" x=\"%d\" y=\"%u\">", MARGIN, y);
        put_text(picture, *remark, REMARK_COLUMNS);
        fputs("</text>\n", picture->out);
    }
}

static void put_document(const struct picture *picture)
{
    FILE *out = picture->out;
    uint32_t graph_end = HEADER_HEIGHT + picture->row_count * ROW_HEIGHT + FOOTER_HEIGHT;
    uint32_t height = graph_end + (uint32_t)picture->comparison->remarks.count * ROW_HEIGHT;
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
    put_legend(picture, graph_end - MARGIN);
    put_remarks(picture, graph_end - MARGIN);
    fprintf(out, "<script><![CDATA[\n%s]]></script>\n</svg>\n", embedded_find(embedded_web, "svg.js")->data);
}

static void draw(struct picture *picture)
{
    picture->tree = call_tree_create_shared(is_comparison(picture) ? &picture->comparison->matching : NULL);
    weigh(picture);
    lay_out(picture);
    put_document(picture);
    vec_deinit(&picture->boxes);
    vec_deinit(&picture->visible);
    call_tree_destroy(picture->tree);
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
    struct compared_run run = {profile, 1};
    struct comparison alone = {.sides[AFTER] = {&run, 1}};
    struct picture picture = {
        .out = out,
        .metric = request->metric,
        .comparison = &alone,
        .kinds = metric_info(request->metric)->is_signed ? NULL : &kinds,
        .heading = recording_command(request->recording),
        .caption = caption,
    };
    draw(&picture);
    return NULL;
}

static void append_option(const char *option, void *caption)
{
    buffer_printf(caption, " %s", option);
}

struct error *comparison_write_svg(const struct comparison *comparison, FILE *out)
{
    CLEANUP(free) char *heading = xformat("%s → %s", comparison->sides[BEFORE].label, comparison->sides[AFTER].label);
    CLEANUP(buffer_deinit) struct buffer caption = {0};
    buffer_printf(&caption, "%s%s%s", metric_info(comparison->metric)->title, comparison->per ? " " : "",
                  comparison->per ? comparison->per : "");
    selection_each_option(comparison->selection, append_option, &caption);
    buffer_printf(&caption, "%s. A box is as wide as the larger of its two values. A change within noise is grey.",
                  comparison->is_estimated ? ", estimated from samples" : "");
    draw(&(struct picture){.out = out,
                           .metric = comparison->metric,
                           .comparison = comparison,
                           .heading = heading,
                           .caption = buffer_text(&caption)});
    return NULL;
}
