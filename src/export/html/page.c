/* The HTML report: one file with every recorded metric, that needs no network. */
#include "export/html/page.h"

static void page_deinit(struct page *page)
{
    filter_destroy(page->filter);
    summary_destroy(page->summary);
    json_deinit(&page->json);
    numbering_deinit(&page->stacks);
    numbering_deinit(&page->lines);
    numbering_deinit(&page->functions);
    numbering_deinit(&page->label_sets);
    vec_deinit(&page->unnumbered);
    vec_deinit(&page->times);
    vec_deinit(&page->sample_times);
    for (enum sample_kind kind = 0; kind < SAMPLE_KINDS; kind++)
        vec_deinit(&page->sample_steps[kind]);
    free(page->heat);
}
DEFINE_DEINIT(page_deinit, struct page)

static struct error *write_report(struct page *page, struct buffer *stacks)
{
    document_begin_report(&page->json);
    TRY(page_write_summary(page));
    TRY(page_write_timeline(page));
    TRY(page_write_leaks(page));
    TRY(page_write_ledgers(page));
    TRY(page_write_states(page));
    TRY(page_write_locks(page));
    TRY(page_write_phases(page));
    page_describe_samples(page);
    page_write_facts(page);
    TRY(page_write_stacks(page, stacks));
    if (!page->request->without_source)
        page_write_sources(page);
    document_end_report(&page->json);
    return NULL;
}

struct error *export_html(const struct export_request *request, FILE *out)
{
    const struct recording *recording = request->recording;
    CLEANUP(page_deinit)
    struct page page = {
        .request = request,
        .recording = recording,
        .selection = request->selection ? *request->selection : (struct selection){0},
        .json = {.out = out},
        .stacks = numbering_for(recording->stack_count),
        .lines = numbering_for(recording->source_line_count),
        .functions = numbering_for(recording->function_count),
        .label_sets = numbering_for(recording->label_set_count),
        .heat = xcalloc(recording->stack_count, sizeof(float)),
    };
    TRY(recording_require(recording, request->metric));
    TRY(filter_create(recording, &page.selection, &page.filter));
    if (!filter_applies_to(page.filter, request->metric))
        TRY(filter_require(page.filter, request->metric));
    TRY(summary_create(recording, &page.selection, &page.summary));

    CLEANUP(buffer_deinit) struct buffer stacks = {0};
    document_begin(out, recording_command(recording));
    TRY(page_write_series(&page));
    TRY(page_write_samples(&page));
    TRY(write_report(&page, &stacks));
    TRY(document_block(out, "stacks", &stacks));
    document_end(out);
    return NULL;
}
