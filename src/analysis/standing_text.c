#include "analysis/standing_text.h"

#include "analysis/json_known.h"
#include "base/alloc.h"

static PRINTF_LIKE(1) struct phrase phrase_of(const char *format, ...)
{
    struct phrase phrase;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(phrase.text, sizeof phrase.text, format, arguments);
    va_end(arguments);
    return phrase;
}

const char *standing_name(enum standing_kind kind)
{
    static const char *const names[] = {"exact", "estimated", "partial", "unknown"};
    return names[kind];
}

/* Time is always sampled, and comes with its count of samples instead of a mark. */
static bool is_unusually_sampled(const struct standing *standing)
{
    return standing->is_sampled && !metric_info(standing->metric)->is_sampled;
}

struct phrase standing_figure(const struct standing *standing, struct estimate figure)
{
    if (standing->kind == STANDING_UNKNOWN)
        return phrase_of("unknown");
    const char *limit = "";
    if (standing->kind == STANDING_PARTIAL) {
        bool may_be_low = standing_may_be_low(standing);
        if (may_be_low && !figure.value)
            return phrase_of("none seen");
        limit = !standing->may_be_high ? "at least " : may_be_low ? "roughly " : "at most ";
    }
    /* A total can be exact although its stacks are sampled. Having no sample is not the same as having nothing. */
    bool is_estimate = is_unusually_sampled(standing) && (figure.variance > 0 || !figure.value);
    return phrase_of("%s%s%s", limit, is_estimate ? "~" : "", format_metric(standing->metric, figure.value).text);
}

struct phrase standing_mark(const struct standing *standing)
{
    if (standing->kind == STANDING_PARTIAL)
        return phrase_of(" (partial)");
    if (standing->kind == STANDING_ESTIMATED && standing->shortfall > 0 && !standing->is_sampled)
        return phrase_of(" (or up to %s more)", format_metric(standing->metric, standing->shortfall).text);
    return (struct phrase){""};
}

struct phrase standing_scope(const struct standing *standing, bool is_at_end)
{
    if (standing->image_count < 2 || standing->metric == METRIC_PEAK)
        return (struct phrase){""};
    bool is_level = metric_info(standing->metric)->is_level;
    const char *moment = !is_level ? "" : is_at_end ? ", each at its own end" : ", each as it was then or at its end";
    if (standing->process_count > 1)
        return phrase_of("summed over %s processes%s", format_count(standing->process_count).text, moment);
    return is_level ? phrase_of("summed over the %u programs that the process ran%s", standing->image_count, moment)
                    : (struct phrase){""};
}

char *standing_explain(const struct standing *standing)
{
    if (!standing_is_flawed(standing))
        return NULL;
    return xformat("%s is %s: %s%s%s", metric_info(standing->metric)->name, standing_name(standing->kind),
                   standing->reason, *standing->remedy ? "; " : "", standing->remedy);
}

char *standing_comment(const struct standing *standing)
{
    const char *sampled = is_unusually_sampled(standing) ? "estimated from samples" : NULL;
    if (standing_is_flawed(standing))
        return xformat("%s%s%s: %s", sampled ? sampled : "", sampled ? ", and " : "", standing_name(standing->kind),
                       standing->reason);
    if (!sampled && standing->shortfall > 0)
        return xformat("too low by at most %s", format_metric(standing->metric, standing->shortfall).text);
    return sampled ? xstrdup(sampled) : NULL;
}

void standing_write_json(struct json *json, const char *key, const struct standing *standing,
                         const struct estimate *figure)
{
    json_begin_object(json, key);
    json_string(json, "kind", standing_name(standing->kind));
    if (figure) {
        struct interval interval = standing_interval(standing, *figure);
        json_known(json, "low", interval.low);
        json_known(json, "high", interval.high);
    }
    json_string(json, "cause", standing->cause);
    json_string(json, "reason", *standing->reason ? standing->reason : NULL);
    json_string(json, "remedy", *standing->remedy ? standing->remedy : NULL);
    json_uint(json, "processes", standing->process_count);
    json_end_object(json);
}
