/* V8's heap snapshot, which Chrome's memory panel reads. Each step of the retained tree is one object. */
#include "analysis/memory/retained.h"
#include "analysis/standing_text.h"
#include "export/export.h"

enum {
    NODE_FIELDS = 6,
    NODE_OBJECT = 3, /* These are places in the lists of types below. */
    NODE_SYNTHETIC = 9,
    EDGE_ELEMENT = 1,
    EDGE_PROPERTY = 2,
};

/* Readers keep a node's size in 32 bits, so a step with more gets further nodes below it. */
#define LARGEST_NODE (INT64_C(1) << 30)
#define LARGEST_HEAP (INT64_C(1) << 44)

#define META                                                                                                          \
    "{\"node_fields\":[\"type\",\"name\",\"id\",\"self_size\",\"edge_count\",\"trace_node_id\"],"                     \
    "\"node_types\":[[\"hidden\",\"array\",\"string\",\"object\",\"code\",\"closure\",\"regexp\",\"number\","         \
    "\"native\",\"synthetic\",\"concatenated string\",\"sliced string\",\"symbol\",\"bigint\"],"                      \
    "\"string\",\"number\",\"number\",\"number\",\"number\"],"                                                        \
    "\"edge_fields\":[\"type\",\"name_or_index\",\"to_node\"],"                                                       \
    "\"edge_types\":[[\"context\",\"element\",\"property\",\"internal\",\"hidden\",\"shortcut\",\"weak\"],"           \
    "\"string_or_number\",\"node\"],"                                                                                 \
    "\"trace_function_info_fields\":[],\"trace_node_fields\":[],\"sample_fields\":[\"timestamp_us\",\"last_assigned_" \
    "id\"],"                                                                                                          \
    "\"location_fields\":[\"object_index\",\"script_id\",\"line\",\"column\"]}"

static size_t extra_nodes(const struct retained_step *step)
{
    return step->own_bytes > 0 ? (size_t)((step->own_bytes - 1) / LARGEST_NODE) : 0;
}

/* The name of step N is string N. */
static void write_node(FILE *out, size_t node, size_t step, int64_t size, size_t edges)
{
    fprintf(out, "%s%d,%zu,%zu,%lld,%zu,0\n", node ? "," : "", step ? NODE_OBJECT : NODE_SYNTHETIC, step, 2 * node + 1,
            (long long)size, edges);
}

static void write_nodes(const struct retained *retained, FILE *out)
{
    const struct retained_step *steps = retained->steps.items;
    size_t node = 0;
    for (; node < retained->steps.count; node++) {
        size_t extra = extra_nodes(&steps[node]);
        write_node(out, node, node, MAX(steps[node].own_bytes, 0) - (int64_t)extra * LARGEST_NODE,
                   steps[node].child_count + extra);
    }
    for (size_t step = 0; step < retained->steps.count; step++)
        for (size_t i = extra_nodes(&steps[step]); i > 0; i--)
            write_node(out, node++, step, LARGEST_NODE, 0);
}

static void write_edges(const struct retained *retained, FILE *out)
{
    const struct retained_step *steps = retained->steps.items;
    size_t written = 0, next_extra = retained->steps.count;
    for (size_t step = 0; step < retained->steps.count; step++) {
        for (size_t child = step + 1; child < steps[step].end; child = steps[child].end)
            fprintf(out, "%s%d,%zu,%zu\n", written++ ? "," : "", EDGE_PROPERTY, child, child * NODE_FIELDS);
        for (size_t i = 0; i < extra_nodes(&steps[step]); i++)
            fprintf(out, "%s%d,%zu,%zu\n", written++ ? "," : "", EDGE_ELEMENT, i, next_extra++ * NODE_FIELDS);
    }
}

struct error *export_heapsnapshot(const struct export_request *request, FILE *out)
{
    CLEANUP(retained_destroy) struct retained *retained = NULL;
    TRY(retained_read(request->recording, request->selection, NULL, &retained));
    size_t nodes = retained->steps.count;
    VEC_FOREACH (step, &retained->steps)
        nodes += extra_nodes(step);
    if (nodes - retained->steps.count > LARGEST_HEAP / LARGEST_NODE)
        return error_hint(error_new(STATUS_FAILED, "a heap snapshot cannot hold more than 16 TiB"),
                          "Choose one process with --process.");

    fprintf(out, "{\"snapshot\":{\"meta\":%s,\"node_count\":%zu,\"edge_count\":%zu,\"trace_function_count\":0},\n",
            META, nodes, nodes - 1);
    fputs("\"nodes\":[", out);
    write_nodes(retained, out);
    fputs("],\n\"edges\":[", out);
    write_edges(retained, out);
    fputs("],\n\"trace_function_infos\":[],\n\"trace_tree\":[],\n\"samples\":[],\n\"locations\":[],\n\"strings\":",
          out);
    struct json json = {.out = out};
    json_begin_array(&json, NULL);
    CLEANUP(free) char *comment = standing_comment(&retained->profile->standing);
    for (uint32_t step = 0; step < retained->steps.count; step++)
        json_string(&json, NULL, step ? retained_name(retained, step) : comment ?: "");
    json_end_array(&json);
    fputs("}\n", out);
    return NULL;
}
