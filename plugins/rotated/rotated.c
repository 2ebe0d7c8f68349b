/* TC_PRIM_DropRotated: its kernel for the host, and its standard form. */
#include "engine/graph/attributes.h"
#include "plugins/rotated/formulas.h"
#include "plugins/rotated/problem.h"

static tc_status parse(tc_parse *p, void *params) {
    const double rest = 1 - (double)tc_attribute_float(p, "iou_threshold", 1);
    *(tc_rotated_params *)params =
        (tc_rotated_params){.least_distance = rest > 0 ? (float)-log1p(-rest * rest) : -INFINITY,
                            .class_agnostic = tc_attribute_flag(p, "class_agnostic", false)};
    return TERCEL_OK;
}

static tc_status infer(const tc_call *call) {
    const tc_tensor *boxes = call->inputs[TC_ROTATED_BOXES];
    TC_TRY(
        tc_expect_shape(boxes, "boxes", TC_SHAPE(boxes->shape.dims[0], boxes->shape.dims[1], 5)));
    tc_set_output(call, 0, TERCEL_FLOAT32, call->inputs[TC_ROTATED_SCORES]->shape);
    return TERCEL_OK;
}

static tc_status run(const tc_call *call) {
    const int64_t count = tc_count(call->outputs[0]);
    void *gaussians = tc_pool_uninitialized(call->scratch, count, sizeof(tc_gaussian));
    TC_TRY_MEMORY(gaussians);
    const tc_rotated_problem p =
        tc_rotated_describe(call->params, call->inputs, call->outputs[0], gaussians);
    for (int64_t i = 0; i < count; i++) tc_make_gaussian(&p, i);
    for (int64_t i = 0; i < count; i++) tc_judge_rotated(&p, i);
    return TERCEL_OK;
}

/* ---- The standard form: tables [B,K,K] of all pairs, with the better one along the last axis --
 */

static tc_value *as_row(tc_builder *b, tc_value *column) {
    return tc_emit_onnx_transpose(b, column, TC_SHAPE(0, 2, 1));
}

static tc_value *pairs(tc_builder *b, tc_op_id op, tc_value *column) {
    return TC_OP(b, op, column, as_row(b, column));
}

static tc_value *distances(tc_builder *b, tc_value *boxes) {
    const tc_rotated_boxes own = tc_emit_rotated_boxes(b, boxes);
    const tc_rotated_boxes others = {as_row(b, own.x),     as_row(b, own.y),
                                     as_row(b, own.width), as_row(b, own.height),
                                     as_row(b, own.cos),   as_row(b, own.sin)};
    return tc_emit_gaussian_distance(b, own, others);
}

static tc_status lower(tc_builder *b, tc_lowering *l) {
    const tc_rotated_params *params = l->params;
    tc_value *rows = l->inputs[TC_ROTATED_ROWS];
    tc_value *boxes = tc_emit_onnx_rows(b, l->inputs[TC_ROTATED_BOXES], rows);
    tc_value *ranks =
        tc_emit_onnx_reshape(b, tc_emit_onnx_positions(b, rows, 1), TC_SHAPE(1, -1, 1));
    tc_value *threats =
        TC_OP(b, TC_ONNX_And, pairs(b, TC_ONNX_Greater, ranks),
              TC_OP(b, TC_ONNX_Less, distances(b, boxes), TC_NUMBER(params->least_distance)));
    if (!params->class_agnostic) {
        tc_value *classes = tc_emit_onnx_unsqueeze(b, l->inputs[TC_ROTATED_CLASSES], TC_SHAPE(2));
        threats = TC_OP(b, TC_ONNX_And, threats, pairs(b, TC_ONNX_Equal, classes));
    }
    tc_value *count = tc_emit_onnx_sum(b, tc_emit_onnx_cast(b, threats, TERCEL_FLOAT32), 2, false);
    l->outputs[0] = TC_OP(b, TC_ONNX_Where, TC_OP(b, TC_ONNX_Greater, count, TC_NUMBER(0)),
                          TC_NUMBER(0), l->inputs[TC_ROTATED_SCORES]);
    return TERCEL_OK;
}

TC_OPERATOR(PRIM, DropRotated, .inputs = {4, 4}, .outputs = {1, 1},
            .params_size = sizeof(tc_rotated_params), .parse = parse, .infer = infer, .run = run,
            .lower = lower);
