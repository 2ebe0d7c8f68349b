/* Decides whether outputs agree with the reference's. */
#include "tools/accuracy/channels.h"
#include "tools/accuracy/compare.h"

#include <string.h>

static const double DEFAULT_ATOL = 1e-6, FLOAT32_RTOL = 1e-4, NARROW_RTOL = 5e-3;
static const double GROWTH_OVER_MANY_NODES = 10, DEFAULT_IOU = 0.9, DEFAULT_MIN_SCORE = 0.25;

static double given_or(const double *given, double fallback) {
    return given ? *given : fallback;
}

/* Reports give only an operator's type, without its domain. */
static const tc_op *op_of_type(const char *type) {
    const tc_op *op = tc_find_builtin_op(tc_builtin_catalog(), "", type);
    return op ? op : tc_find_builtin_op(tc_builtin_catalog(), "com.microsoft", type);
}

static bool quantizes(const tc_op *op) {
    return op && (op->traits & TC_OP_QUANTIZES);
}

static tercel_arithmetic arithmetic_of_type(tercel_type type) {
    if (!tc_type_is(type, TC_REALS) || tc_type_size(type) >= sizeof(float))
        return TERCEL_ARITHMETIC_FLOAT32;
    return type == TERCEL_FLOAT16 ? TERCEL_ARITHMETIC_16_BIT : TERCEL_ARITHMETIC_8_BIT;
}

tercel_arithmetic tc_arithmetic_of(tercel_type type, const char *op) {
    return quantizes(op_of_type(op)) ? TERCEL_ARITHMETIC_8_BIT : arithmetic_of_type(type);
}

/* Where a real number is rounded to an integer, the least error can tip it to the next. */
static bool rounds_to_integers(const tc_op *op) {
    return quantizes(op) || (op && op->id == TC_ONNX_Resize);
}

static tercel_arithmetic arithmetic_for(const tc_comparing *c, tc_comparison_scope scope,
                                        tercel_type type) {
    const tercel_arithmetic device =
        c->rounds ? TERCEL_ARITHMETIC_16_BIT : TERCEL_ARITHMETIC_FLOAT32;
    const tercel_arithmetic own = TC_MAX(device, arithmetic_of_type(type));
    return scope == TC_ONE_NODE ? own : TC_MAX(own, c->coarsest);
}

static tc_allowance allowance_for(const tc_comparing *c, tc_comparison_scope scope,
                                  const tercel_port *port, tercel_type type) {
    const bool alone = scope == TC_ONE_NODE;
    const bool narrow = arithmetic_for(c, scope, type) != TERCEL_ARITHMETIC_FLOAT32;
    double rtol = given_or(c->spec.rtol, narrow ? NARROW_RTOL : FLOAT32_RTOL);
    if (!alone) rtol = given_or(c->spec.output_rtol, GROWTH_OVER_MANY_NODES * rtol);
    if (!tc_type_is(type, TC_INTEGERS | TC_BOOLS))
        return (tc_allowance){given_or(c->spec.atol, DEFAULT_ATOL), rtol};
    if (!rounds_to_integers(op_of_type(port->producer)))
        return (tc_allowance){given_or(c->spec.atol, 0)};
    return (tc_allowance){fmax(given_or(c->spec.atol, 0), 1), alone ? 0 : rtol};
}

typedef struct hearing {
    const tc_comparing *c;
    tc_pool *pool;
    tc_comparison_scope scope;
    tc_roles got, want;
    const tc_matching *matching; /* NULL unless the outputs are detections */
} hearing;

static tc_status match(hearing *h, const tc_results *got, const tc_tensor *want) {
    const tc_comparing *c = h->c;
    const bool whole = h->scope == TC_WHOLE_MODEL;
    /* Other nodes keep their rows in order, however much their outputs look like detections. */
    const tc_op *op = whole ? NULL : op_of_type(got->ports[0]->producer);
    if (!whole && !(tc_is_plugin(op) && (op->traits & TC_OP_RANKS))) return TERCEL_OK;
    h->got = tc_find_roles(got, &c->document);
    h->want = tc_find_roles(&(tc_results){got->ports, want, got->count}, &c->document);
    const double min_score =
        h->scope == TC_ONE_NODE ? -INFINITY : given_or(c->spec.min_score, DEFAULT_MIN_SCORE);
    if (!tc_can_match(&h->got, &h->want, min_score)) return TERCEL_OK;
    tc_matching *matching;
    TC_NEW(matching, h->pool, 1);
    *matching = (tc_matching){given_or(c->spec.iou, DEFAULT_IOU), min_score};
    h->matching = matching;
    return tc_match_detections(h->pool, &h->got, &h->want, matching);
}

/* The elements that each box has in the tensors, or 0 if they do not follow the boxes. */
static int64_t row_size(const hearing *h, const tc_tensor *got, const tc_tensor *want) {
    if (!h->matching || got == h->got.of[TERCEL_ROLE_COUNTS]) return 0;
    const tc_tensor *boxes = tc_boxes_of(&h->got);
    if (!tc_has_row_for_each_box(got, boxes) ||
        !tc_has_row_for_each_box(want, tc_boxes_of(&h->want)))
        return 0;
    const int64_t size = tc_shape_span(&got->shape, boxes->shape.rank - 1, got->shape.rank);
    return size == tc_shape_span(&want->shape, boxes->shape.rank - 1, want->shape.rank) ? size : 0;
}

/* Of `count` columns from `first` on, in the rows that were paired. */
static tc_tally tally_rows(const hearing *h, const tc_tensor *got, const tc_tensor *want,
                           int64_t first, int64_t count) {
    const int64_t size = row_size(h, got, want);
    tc_tally tally = {0};
    for (size_t i = 0; i < h->matching->pairs.count; i++) {
        const tc_row_pair *pair = &h->matching->pairs.items[i];
        tc_tally_numbers(&tally, got, pair->got * size + first, want, pair->want * size + first,
                         count);
    }
    return tally;
}

/* An NMS may choose a neighbouring box here and there, which the overlap allows for. If most boxes
 * are off, the cause is another. */
static bool most_boxes_are_off(const hearing *h, const tc_tensor *got, const tc_tensor *want,
                               tc_allowance allowed) {
    const int64_t size = row_size(h, got, want);
    const double peak = tally_rows(h, got, want, 0, TC_CORNERS).peak;
    size_t off = 0;
    for (size_t i = 0; i < h->matching->pairs.count; i++) {
        const tc_row_pair *pair = &h->matching->pairs.items[i];
        tc_tally box = {.peak = peak};
        tc_tally_numbers(&box, got, pair->got * size, want, pair->want * size, TC_CORNERS);
        off += !tc_tally_within(&box, allowed);
    }
    return 2 * off > h->matching->pairs.count;
}

static bool boxes_are_wrong(const hearing *h, const tc_tensor *got, const tc_tensor *want,
                            tc_allowance allowed) {
    const tc_tally beyond_corners =
        tally_rows(h, got, want, TC_CORNERS, row_size(h, got, want) > TC_CORNERS);
    return h->matching->summary.missing || h->matching->summary.extra ||
           !tc_tally_within(&beyond_corners, allowed) ||
           (!h->c->spec.iou && most_boxes_are_off(h, got, want, allowed));
}

/* Matching has judged the rows that counts stand for, which leaves those that stand for none. */
static bool counts_are_impossible(const hearing *h, const tc_tensor *got) {
    const tc_shape *boxes = &tc_boxes_of(&h->got)->shape;
    const double rows = (double)boxes->dims[boxes->rank - 2];
    for (int64_t i = 0; i < tc_count(got); i++)
        if (!(tc_real_at(got, i) >= 0 && tc_real_at(got, i) <= rows)) return true;
    return false;
}

/* Replaces a tensor that follows the boxes with the rows of it that were paired. */
static tc_status keep_paired_rows(const hearing *h, int64_t size, bool of_reference,
                                  tc_tensor *tensor) {
    const int row_axis = tc_boxes_of(&h->got)->shape.rank - 2;
    const size_t bytes = (size_t)size * tc_type_size(tensor->type),
                 count = h->matching->pairs.count;
    char *rows = tc_pool_uninitialized(h->pool, count, bytes);
    TC_TRY_MEMORY(rows);
    for (size_t i = 0; i < count; i++) {
        const tc_row_pair *pair = &h->matching->pairs.items[i];
        const size_t row = (size_t)(of_reference ? pair->want : pair->got);
        memcpy(rows + i * bytes, (const char *)tensor->data + row * bytes, bytes);
    }
    tensor->data = rows;
    tensor->shape.dims[0] = 1;
    tensor->shape.dims[row_axis] = (int64_t)count;
    return TERCEL_OK;
}

static tc_status find_wrong_channel(const hearing *h, const tc_tensor *got, const tc_tensor *want,
                                    tc_allowance allowed, tercel_wrong_channel *wrong) {
    if (tc_type_is(want->type, TC_CONTAINERS)) {
        const tc_tensor *const *got_members = got->data, *const *want_members = want->data;
        for (int64_t i = 0; i < tc_count(want) && !wrong->found; i++)
            TC_TRY(find_wrong_channel(h, got_members[i], want_members[i], allowed, wrong));
    }
    if (!tc_type_is(want->type, TC_SCALARS)) return TERCEL_OK;
    const tercel_channel_tolerance tolerance = {.arithmetic =
                                                    arithmetic_for(h->c, h->scope, got->type),
                                                .rtol = allowed.relative,
                                                .atol = allowed.absolute};
    tc_tensor got_rows = *got, want_rows = *want;
    const int64_t size = row_size(h, got, want);
    if (size) {
        TC_TRY(keep_paired_rows(h, size, false, &got_rows));
        TC_TRY(keep_paired_rows(h, size, true, &want_rows));
        got_rows.shape = want_rows.shape;
    }
    return tc_find_wrong_channel(h->pool, &got_rows, &want_rows, &tolerance, wrong);
}

static tc_status judge_output(const hearing *h, const tc_tensor *got, const tc_tensor *want,
                              tc_allowance allowed, tc_output_judgement *verdict) {
    const int64_t size = row_size(h, got, want);
    tc_tally tally = {0};
    if (size)
        tally = tally_rows(h, got, want, 0, size);
    else
        tc_tally_tensors(&tally, got, want);
    *verdict = (tc_output_judgement){.distance = tc_tally_distance(&tally),
                                     .wrong = !tc_tally_within(&tally, allowed)};
    if (h->matching && got == h->got.of[TERCEL_ROLE_COUNTS]) {
        verdict->wrong &= counts_are_impossible(h, got);
    } else if (h->matching && got == tc_boxes_of(&h->got)) {
        verdict->wrong =
            boxes_are_wrong(h, got, want, allowed) || (verdict->wrong && h->scope == TC_ONE_NODE);
    } else if (!verdict->wrong && tally.worst > 0 && isfinite(tally.worst)) {
        TC_TRY(find_wrong_channel(h, got, want, allowed, &verdict->channel));
        verdict->wrong = verdict->channel.found;
    }
    return TERCEL_OK;
}

tc_status tc_judge(const tc_comparing *c, tc_pool *pool, tc_comparison_scope scope,
                   const tc_results *got, const tc_tensor *want, tc_judgement *judgement) {
    hearing h = {.c = c, .pool = pool, .scope = scope};
    TC_TRY(match(&h, got, want));
    *judgement = (tc_judgement){.detections = h.matching ? &h.matching->summary : NULL};
    TC_NEW(judgement->verdicts, pool, got->count);
    for (size_t i = 0; i < got->count; i++) {
        const tc_tensor *tensor = &got->tensors[i];
        const tc_allowance allowed = allowance_for(c, scope, got->ports[i], tensor->type);
        tc_output_judgement *verdict = &judgement->verdicts[i];
        verdict->distance = TC_NO_DISTANCE;
        if (want[i].type) TC_TRY(judge_output(&h, tensor, &want[i], allowed, verdict));
        judgement->wrong |= verdict->wrong;
    }
    return TERCEL_OK;
}
