/* Puts a comparison's results in sentences. */
#include "tools/accuracy/compare.h"

#include <string.h>

typedef struct notes {
    const tc_comparing *c;
    const tercel_comparison *result;
    TC_LIST(const char *) lines;
} notes;

static tc_status add(notes *n, const char *line) {
    TC_TRY_MEMORY(line);
    TC_PUSH(n->c->pool, &n->lines, line);
    return TERCEL_OK;
}

#define SAY(n, ...) add((n), tc_pool_format((n)->c->pool, __VA_ARGS__))

static const char *plural(size_t count) {
    return count == 1 ? "" : "s";
}

size_t tc_count_compared(const tercel_difference *const *list, size_t count) {
    size_t compared = 0;
    for (size_t i = 0; i < count; i++) compared += *list[i]->reference_form != '\0';
    return compared;
}

static size_t count_wrong(const tercel_difference *const *list, size_t count) {
    size_t wrong = 0;
    for (size_t i = 0; i < count; i++) wrong += list[i]->wrong;
    return wrong;
}

static bool same_shape(const tercel_difference *d) {
    const char *got = strchr(d->form, '['), *want = strchr(d->reference_form, '[');
    return got && want && strcmp(got, want) == 0;
}

static tc_status say_of_channel(notes *n, const tercel_difference *d) {
    const tercel_wrong_channel *c = &d->channel;
    return SAY(n, "Channel %zu on axis %zu of '%s' is off by %.3g, and its values reach only %.3g.",
               c->index, c->axis, d->tensor, c->error, c->scale);
}

static tc_status say_how_it_is_wrong(notes *n, const tercel_difference *d) {
    const tercel_detection_match *found = &n->c->culprit_detections;
    if (found->missing || found->extra)
        return SAY(n, "Fed the reference's inputs, its detections have %zu missing and %zu extra.",
                   found->missing, found->extra);
    if (d->channel.found) return say_of_channel(n, d);
    if (isfinite(d->own.absolute))
        return SAY(n,
                   "Fed the reference's inputs, it misses '%s' by %.3g, a relative error of %.2g.",
                   d->tensor, d->own.absolute, d->own.relative);
    if (same_shape(d))
        return SAY(n,
                   "Fed the reference's inputs, its '%s' differs in what is not a finite number.",
                   d->tensor);
    return SAY(n, "Its '%s' is %s, but the reference's is %s.", d->tensor, d->form,
               d->reference_form);
}

static tc_status say_of_culprit(notes *n, const tercel_difference *d) {
    if (d->span > 1)
        TC_TRY(SAY(n,
                   "The first wrong node is '%s' (%s), or one of %zu before it whose tensors the "
                   "reference lacks.",
                   d->node, d->op, d->span - 1));
    else
        TC_TRY(SAY(n, "The first wrong node is '%s' (%s).", d->node, d->op));
    TC_TRY(say_how_it_is_wrong(n, d));
    const size_t others = count_wrong(n->result->tensors, n->result->tensor_count) - 1;
    if (others) TC_TRY(SAY(n, "Likewise wrong: %zu later tensor%s.", others, plural(others)));
    return n->c->spec.case_folder ? SAY(n, "It is saved as a case.") : TERCEL_OK;
}

static tc_status say_of_nodes(notes *n) {
    const tercel_comparison *r = n->result;
    const size_t compared = tc_count_compared(r->tensors, r->tensor_count);
    TC_TRY(r->culprit ? say_of_culprit(n, r->culprit)
                      : SAY(n, "No node is wrong when fed the reference's inputs."));
    if (compared < r->tensor_count)
        TC_TRY(SAY(n, "The reference has %zu of the %zu tensors.", compared, r->tensor_count));
    if (n->c->untried)
        TC_TRY(SAY(n, "%zu node%s could not be run on the reference's inputs; the first: %s.",
                   n->c->untried, plural(n->c->untried), n->c->obstacle));
    return TERCEL_OK;
}

static tc_status say_of_non_finite(notes *n) {
    const tercel_difference *overflow = n->result->first_overflow, *nan = n->result->first_nan;
    if (overflow)
        TC_TRY(SAY(n, "The first float16 overflow is in '%s', from node '%s' (%s).",
                   overflow->tensor, overflow->node, overflow->op));
    if (nan)
        TC_TRY(SAY(n, "The first NaN is in '%s', from node '%s' (%s).", nan->tensor, nan->node,
                   nan->op));
    return TERCEL_OK;
}

static tc_status say_of_detections(notes *n, const tercel_detection_match *d) {
    if (!d->matched)
        return SAY(n, "Detections: none matched, %zu missing, %zu extra.", d->missing, d->extra);
    return SAY(n, "Detections: %zu matched with an IoU of at least %.3f, %zu missing, %zu extra.",
               d->matched, d->least_iou, d->missing, d->extra);
}

static tc_status say_why_outputs_differ(notes *n) {
    if (n->result->optimization)
        return SAY(n, "They begin to differ when the optimization '%s' is turned on.",
                   n->result->optimization);
    if (n->c->spec.bisect) return SAY(n, "They differ with every optimization off, too.");
    if (n->result->culprit) return TERCEL_OK;
    return SAY(n, "Small errors add up, or an optimization across nodes is at fault: bisect them.");
}

static tc_status say_of_outputs(notes *n) {
    const tercel_comparison *r = n->result;
    const size_t compared = tc_count_compared(r->outputs, r->output_count);
    const size_t wrong = count_wrong(r->outputs, r->output_count);
    if (r->detections) TC_TRY(say_of_detections(n, r->detections));
    if (compared < r->output_count)
        TC_TRY(SAY(n, "The reference has %zu of the %zu outputs.", compared, r->output_count));
    if (!wrong) return compared ? SAY(n, "The outputs agree.") : TERCEL_OK;
    TC_TRY(SAY(n, "The outputs differ."));
    for (size_t i = 0; i < r->output_count; i++)
        if (r->outputs[i]->channel.found) TC_TRY(say_of_channel(n, r->outputs[i]));
    return say_why_outputs_differ(n);
}

tc_status tc_write_findings(const tc_comparing *c) {
    notes n = {c, c->result};
    TC_TRY(say_of_nodes(&n));
    TC_TRY(say_of_non_finite(&n));
    TC_TRY(say_of_outputs(&n));
    c->result->findings = n.lines.items;
    c->result->finding_count = n.lines.count;
    return TERCEL_OK;
}
