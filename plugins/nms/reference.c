/* The reference NMS: list the candidates, sort them all, and compare each with every kept box. */
#include "plugins/nms/host.h"
#include "plugins/nms/problem.h"
#include "plugins/nms/results.h"

#include <stdlib.h>

typedef struct kept_box {
    tc_box outline;
    tc_rotated_box rotated; /* in its place */
    int32_t rivalry;
} kept_box;

static int best_first(const void *a, const void *b) {
    const tc_key left = *(const tc_key *)a, right = *(const tc_key *)b;
    return (left < right) - (left > right);
}

static int32_t list_candidates(const tc_nms_problem *p, int32_t group, tc_key *keys) {
    const tc_score_band band = tc_nms_passing(p);
    int32_t count = 0;
    for (int32_t index = 0; index < p->candidates; index++) {
        const float raw = tc_nms_raw_score(p, tc_nms_group_scores(p, group), index);
        keys[count] = tc_nms_key(p, band, group, index, raw);
        count += keys[count] != TC_NO_KEY;
    }
    qsort(keys, (size_t)count, sizeof *keys, best_first);
    return TC_MIN(count, p->params.most_considered);
}

static kept_box measure(const tc_nms_problem *p, tc_candidate candidate) {
    kept_box box = {.outline = tc_nms_outline(p, candidate),
                    .rivalry = tc_nms_rivalry(p, candidate)};
    if (p->params.overlap) box.rotated = tc_nms_rotated_outline(p, candidate);
    return box;
}

static bool clash(const tc_nms_params *params, const kept_box *a, const kept_box *b,
                  float tolerated) {
    if (a->rivalry != b->rivalry) return false;
    return params->overlap ? tc_rotated_boxes_clash(params, a->rotated, b->rotated, tolerated)
                           : tc_boxes_clash(params, a->outline, b->outline, tolerated);
}

static int32_t suppress(const tc_nms_problem *p, int32_t group, tc_key *keys, kept_box *boxes) {
    const int32_t count = list_candidates(p, group, keys);
    const float tolerated = tc_nms_tolerated_iou(p);
    int32_t kept = 0;
    for (int32_t i = 0; i < count && kept < p->capacity; i++) {
        const tc_candidate candidate = tc_nms_candidate(p, group, tc_key_index(keys[i]));
        const kept_box box = measure(p, candidate);
        bool suppressed = false;
        for (int32_t k = 0; k < kept && !suppressed; k++)
            suppressed = clash(&p->params, &boxes[k], &box, tolerated);
        if (suppressed) continue;
        boxes[kept] = box;
        tc_nms_kept(p, group)[kept++] = keys[i];
    }
    return kept;
}

static tc_status solve(tc_nms_problem *p, tc_pool *scratch) {
    TC_TRY(tc_nms_check_iou_threshold(p));
    tc_key *keys;
    kept_box *boxes;
    TC_NEW(p->kept, scratch, (size_t)p->groups * (size_t)p->capacity);
    TC_NEW(p->counts, scratch, p->groups);
    TC_NEW(keys, scratch, p->candidates);
    TC_NEW(boxes, scratch, p->capacity);
    for (int32_t group = 0; group < p->groups; group++)
        p->counts[group] = suppress(p, group, keys, boxes);
    tc_nms_write_results(p);
    return TERCEL_OK;
}

/* Gives a tensor of another float type an uninitialised float32 stand-in. */
static tc_status stand_in(tc_pool *scratch, const tc_tensor *tensor, tc_tensor *single) {
    *single = *tensor;
    if (tensor->type == TERCEL_FLOAT32 || !tc_type_is(tensor->type, TC_FLOATS)) return TERCEL_OK;
    single->type = TERCEL_FLOAT32;
    TC_TRY_MEMORY(single->data = tc_pool_uninitialized(scratch, tc_count(tensor), sizeof(float)));
    return TERCEL_OK;
}

static void convert(const tc_tensor *from, const tc_tensor *to) {
    if (from->type != to->type)
        tc_convert(from->type, from->data, to->type, to->data, tc_count(from));
}

tc_status tc_nms_reference(const tc_call *call) {
    enum { MOST = 5 };
    tc_tensor given[MOST], made[MOST], *outputs[MOST] = {0};
    const tc_tensor *inputs[MOST] = {0};
    for (size_t i = 0; i < call->input_count; i++) {
        if (!call->inputs[i]) continue;
        TC_TRY(stand_in(call->scratch, call->inputs[i], &given[i]));
        convert(call->inputs[i], &given[i]);
        inputs[i] = &given[i];
    }
    for (size_t i = 0; i < call->output_count; i++) {
        TC_TRY(stand_in(call->scratch, call->outputs[i], &made[i]));
        outputs[i] = &made[i];
    }
    TC_REQUIRE(inputs[TC_NMS_SCORES], "it has no scores");
    const tc_operands operands = {.params = call->params,
                                  .inputs = inputs,
                                  .outputs = outputs,
                                  .input_count = call->input_count,
                                  .output_count = call->output_count};
    tc_nms_problem p = tc_nms_describe(&operands);
    TC_TRY(solve(&p, call->scratch));
    for (size_t i = 0; i < call->output_count; i++) convert(&made[i], call->outputs[i]);
    return TERCEL_OK;
}
