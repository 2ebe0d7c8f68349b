/* A layer's own error says little of what it does to the results, so each is tried alone in int8.
 * The layers are ranked by that harm for their arithmetic, and a bisection finds how many of the
 * worst must stay float. */
#include "tools/quantize/search.h"

#include "engine/api/handles.h"

#include <math.h>
#include <stdlib.h>

/* Multiplications for trying each layer alone: about two minutes on two cores. A large model is
 * ranked on fewer samples. */
static const double RANKING_WORK = 3e13;
enum { LEAST_RANKING_SAMPLES = 2 };
/* With up to so many float layers, each gets a second chance. */
enum { MOST_RETRIED = 8 };
/* With less of the arithmetic in int8, a file would gain nothing. */
static const double LEAST_SHARE = 0.1;

typedef struct ranked {
    tc_quantized_layer *layer;
    double work, rank;
    bool is_int8; /* in the best candidate */
} ranked;

typedef struct search {
    tc_quantization *q;
    const tc_judging *judge;
    TC_LIST(ranked) layers; /* the most harmful first */
    double work;
    /* The best candidate that has passed. Its share is 0 while there is none. */
    double share, square;
    tercel_calibration method;
} search;

/* ---- One candidate --------------------------------------------------------------------------- */

/* In a pool of its own, since the caller's test may make models that keep it. */
static tc_status open_candidate(const search *s, tc_pool *holder, tercel_graph *candidate) {
    const tc_settings *settings;
    TC_TRY(tc_settings_open(&s->judge->options, tc_builtin_catalog(), &candidate->pool, &settings));
    const tc_status kept = tc_root_keep(holder, candidate->pool);
    tc_root_release(candidate->pool);
    TC_TRY(kept);
    TC_TRY(tc_root_keep(candidate->pool, s->q->edit.document.graph->pool));
    return tc_write_candidate(s->q, candidate->pool, &candidate->document);
}

/* `passes` is NULL if only the change is wanted. */
static tc_status judge_candidate(const search *s, tc_pool *holder, size_t samples, double *square,
                                 bool *passes) {
    const tercel_quantize_options *how = s->judge->how;
    tercel_graph candidate;
    TC_TRY(open_candidate(s, holder, &candidate));
    TC_TRY(tc_measure_change(s->judge, &candidate.document, samples, square));
    if (!passes) return TERCEL_OK;
    *passes = 100 * sqrt(*square) <= how->max_change;
    const tc_status status = how->test ? how->test(how->user, &candidate, passes) : TERCEL_OK;
    return status == TERCEL_OK ? status : TC_FAIL(status, "the callback ended the work");
}

static tc_status try_candidate(const search *s, size_t samples, double *square, bool *passes) {
    tc_pool holder = {.allocator = s->judge->pool->allocator};
    const tc_status status = judge_candidate(s, &holder, samples, square, passes);
    tc_pool_free(&holder);
    return status;
}

static double share_in_int8(const search *s) {
    double work = 0;
    for (size_t i = 0; i < s->layers.count; i++)
        work += s->layers.items[i].layer->is_int8 * s->layers.items[i].work;
    return work / s->work;
}

/* Tries the layers as they are set, and keeps that candidate if it is the best so far. */
static tc_status try_in_earnest(search *s, tercel_calibration method, bool *passes) {
    double square;
    TC_TRY(try_candidate(s, s->judge->samples->count, &square, passes));
    const double share = share_in_int8(s);
    if (!*passes || share < s->share || (share == s->share && square >= s->square))
        return TERCEL_OK;
    for (size_t i = 0; i < s->layers.count; i++)
        s->layers.items[i].is_int8 = s->layers.items[i].layer->is_int8;
    s->share = share;
    s->square = square;
    s->method = method;
    return TERCEL_OK;
}

static void set_int8(const search *s, size_t first, size_t end) {
    for (size_t i = 0; i < s->layers.count; i++)
        s->layers.items[i].layer->is_int8 = i >= first && i < end;
}

static void restore_best(const search *s) {
    tc_find_ranges(s->q, s->method, s->judge->how->percentile);
    for (size_t i = 0; i < s->layers.count; i++)
        s->layers.items[i].layer->is_int8 = s->layers.items[i].is_int8;
}

/* ---- Ranking --------------------------------------------------------------------------------- */

/* Multiplications for one sample, about. */
static double work_of(const search *s, const tc_node *node) {
    const tc_samples *samples = s->judge->samples;
    const tc_attribute *strides = tc_node_attribute(node, "strides");
    double work =
        tc_tensor_of(s->q, node->inputs[0])->positions * (double)tc_count(&node->inputs[1]->tensor);
    for (size_t i = 0; strides && strides->ints && i < strides->count; i++)
        work /= (double)strides->ints[i];
    return work / (double)(samples->seen - samples->held_out);
}

static tc_status list_layers(search *s) {
    TC_FOR_LAYERS (layer, s->q) {
        const ranked entry = {.layer = layer, .work = work_of(s, layer->node)};
        TC_PUSH(s->judge->pool, &s->layers, entry);
        s->work += entry.work;
    }
    if (!s->layers.items) return TC_FAIL(TERCEL_ERROR_UNSUPPORTED, "no layer is left to quantize");
    return TERCEL_OK;
}

static int by_rank(const void *a, const void *b) {
    const ranked *first = a, *second = b;
    if (first->rank != second->rank) return first->rank < second->rank ? 1 : -1;
    return first->layer < second->layer ? -1 : 1;
}

/* A float layer costs conversions around it too, so each counts as an average one more. */
static tc_status rank_layers(search *s) {
    const size_t count = s->layers.count;
    const double affordable = fmax(RANKING_WORK / s->work / (double)count, LEAST_RANKING_SAMPLES);
    const size_t samples = (size_t)fmin(affordable, (double)s->judge->samples->count);
    for (size_t i = 0; i < count; i++) {
        ranked *r = &s->layers.items[i];
        double square;
        TC_TRY(tc_report_task(s->judge, "trying each layer alone", i, count));
        set_int8(s, i, i + 1);
        TC_TRY(try_candidate(s, samples, &square, NULL));
        r->layer->report.change = 100 * sqrt(square);
        r->rank = square / (r->work + s->work / (double)count);
    }
    qsort(s->layers.items, count, sizeof(ranked), by_rank);
    return TERCEL_OK;
}

/* ---- Choosing -------------------------------------------------------------------------------- */

/* With no float layer the candidate has failed, and with nothing else it would pass. */
static tc_status bisect(search *s, tercel_calibration method) {
    const size_t count = s->layers.count, steps = (size_t)ceil(log2((double)count));
    for (size_t failing = 0, passing = count, step = 0; passing - failing > 1; step++) {
        const size_t floats = (failing + passing) / 2;
        bool passes;
        TC_TRY(tc_report_task(s->judge, "choosing the layers that stay float", step, steps));
        set_int8(s, floats, count);
        TC_TRY(try_in_earnest(s, method, &passes));
        *(passes ? &passing : &failing) = floats;
    }
    return TERCEL_OK;
}

/* A harmless layer can rank before the one that matters, by being small. */
static tc_status retry_float_layers(search *s) {
    size_t floats = 0;
    while (floats < s->layers.count && !s->layers.items[floats].is_int8) floats++;
    for (size_t done = 1; floats <= MOST_RETRIED && done < floats; done++) {
        bool passes;
        TC_TRY(tc_report_task(s->judge, "trying those again", done - 1, floats - 1));
        restore_best(s);
        s->layers.items[floats - 1 - done].layer->is_int8 = true;
        TC_TRY(try_in_earnest(s, s->method, &passes));
    }
    return TERCEL_OK;
}

static tc_status try_all_layers(search *s, const tercel_calibration *methods, size_t count) {
    for (size_t i = 0; i < count; i++) {
        bool passes;
        TC_TRY(tc_report_task(s->judge, "trying every layer in int8", i, count));
        tc_find_ranges(s->q, methods[i], s->judge->how->percentile);
        TC_TRY(try_in_earnest(s, methods[i], &passes));
    }
    return TERCEL_OK;
}

/* Rounding before a residual sum gains Tercel nothing, so that goes first. */
static tc_status choose(search *s, const tercel_calibration *methods, size_t count) {
    TC_TRY(try_all_layers(s, methods, count));
    if (s->share > 0) return TERCEL_OK;
    s->q->adds_exactly = true;
    TC_TRY(try_all_layers(s, methods, count));
    if (s->share > 0) return TERCEL_OK;
    TC_TRY(rank_layers(s));
    for (size_t i = 0; i < count; i++) {
        tc_find_ranges(s->q, methods[i], s->judge->how->percentile);
        TC_TRY(bisect(s, methods[i]));
    }
    return s->share > 0 ? retry_float_layers(s) : TERCEL_OK;
}

/* ---- The outcome ----------------------------------------------------------------------------- */

static const char *what_is_judged(const search *s) {
    return s->judge->way == TC_BY_NUMBERS ? "outputs" : "detections";
}

static tc_status refuse(const search *s) {
    const tercel_layer_report *worst = &s->layers.items[0].layer->report;
    for (size_t i = 1; i < s->layers.count; i++)
        if (s->layers.items[i].layer->report.change > worst->change)
            worst = &s->layers.items[i].layer->report;
    tc_message_set("int8 cannot keep this model's %s: %.0f%% of its arithmetic could be int8",
                   what_is_judged(s), 100 * s->share);
    if (!s->judge->how->test)
        tc_message_append(" within a change of %g%%", s->judge->how->max_change);
    tc_message_append(". Layer '%s' alone changes them by %.2g%%", worst->name, worst->change);
    return TERCEL_ERROR_ACCURACY;
}

static tc_status give_reasons(const search *s) {
    for (size_t i = 0; i < s->layers.count; i++) {
        tercel_layer_report *r = &s->layers.items[i].layer->report;
        if (s->layers.items[i].is_int8) continue;
        *r = (tercel_layer_report){
            .name = r->name, .op = r->op, .input = r->input, .change = r->change};
        TC_TRY_MEMORY(r->skipped = tc_pool_format(s->judge->pool,
                                                  "in int8 it alone changes the %s by %.1f%%",
                                                  what_is_judged(s), r->change));
    }
    return TERCEL_OK;
}

tc_status tc_search(tc_quantization *q, const tc_judging *judge, tercel_quantize_report *report) {
    static const tercel_calibration automatic[] = {TERCEL_CALIBRATION_MINMAX,
                                                   TERCEL_CALIBRATION_MSE};
    const bool is_automatic = judge->how->method == TERCEL_CALIBRATION_AUTO;
    search s = {.q = q, .judge = judge};
    TC_TRY(list_layers(&s));
    TC_TRY(is_automatic ? choose(&s, automatic, TC_COUNT(automatic))
                        : choose(&s, &judge->how->method, 1));
    if (s.share < LEAST_SHARE) return refuse(&s);
    restore_best(&s);
    const tercel_change change = tc_describe_change(judge, s.square);
    TC_TRY_MEMORY(report->change = tc_pool_copy(judge->pool, &change, 1, sizeof change));
    report->method = s.method;
    return give_reasons(&s);
}
