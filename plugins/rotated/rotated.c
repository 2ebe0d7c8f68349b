/* TC_PRIM_DropRotated: its kernel for the host, and its standard form. */
#include "engine/graph/attributes.h"
#include "engine/graph/lowering.h"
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

#define ADD(x, y) TC_OP(b, TC_ONNX_Add, (x), (y))
#define SUB(x, y) TC_OP(b, TC_ONNX_Sub, (x), (y))
#define MUL(x, y) TC_OP(b, TC_ONNX_Mul, (x), (y))
#define DIV(x, y) TC_OP(b, TC_ONNX_Div, (x), (y))
#define NUMBER(value) tc_emit_float(b, (value))

/* Columns [B,K,1]. */
typedef struct gaussians {
    tc_value *x, *y, *xx, *yy, *xy;
} gaussians;

static gaussians make_gaussians(tc_builder *b, tc_value *boxes) {
    tc_value *column[5];
    for (int i = 0; i < 5; i++) column[i] = tc_emit_onnx_slice(b, boxes, 2, i, i + 1);
    tc_value *along = DIV(MUL(column[2], column[2]), NUMBER(12));
    tc_value *across = DIV(MUL(column[3], column[3]), NUMBER(12));
    tc_value *c = TC_OP(b, TC_ONNX_Cos, column[4]), *s = TC_OP(b, TC_ONNX_Sin, column[4]);
    tc_value *cc = MUL(c, c), *ss = MUL(s, s);
    return (gaussians){.x = column[0],
                       .y = column[1],
                       .xx = ADD(MUL(along, cc), MUL(across, ss)),
                       .yy = ADD(MUL(along, ss), MUL(across, cc)),
                       .xy = MUL(SUB(along, across), MUL(c, s))};
}

static tc_value *pairs(tc_builder *b, tc_op_id op, tc_value *column) {
    return TC_OP(b, op, column, tc_emit_onnx_transpose(b, column, TC_SHAPE(0, 2, 1)));
}

static tc_value *distances(tc_builder *b, gaussians g) {
    tc_value *dx = pairs(b, TC_ONNX_Sub, g.x), *dy = pairs(b, TC_ONNX_Sub, g.y);
    tc_value *xx = pairs(b, TC_ONNX_Add, g.xx), *yy = pairs(b, TC_ONNX_Add, g.yy);
    tc_value *xy = pairs(b, TC_ONNX_Add, g.xy), *joint = SUB(MUL(xx, yy), MUL(xy, xy));
    tc_value *epsilon = NUMBER(TC_GAUSSIAN_EPSILON);
    tc_value *apart =
        SUB(ADD(MUL(xx, MUL(dy, dy)), MUL(yy, MUL(dx, dx))), MUL(ADD(xy, xy), MUL(dx, dy)));
    tc_value *spread = TC_OP(b, TC_ONNX_Relu, SUB(MUL(g.xx, g.yy), MUL(g.xy, g.xy)));
    tc_value *own = MUL(TC_OP(b, TC_ONNX_Sqrt, pairs(b, TC_ONNX_Mul, spread)), NUMBER(4));
    tc_value *unlike = TC_OP(b, TC_ONNX_Log, ADD(DIV(joint, ADD(own, epsilon)), epsilon));
    return ADD(DIV(DIV(apart, ADD(joint, epsilon)), NUMBER(4)), DIV(unlike, NUMBER(2)));
}

static tc_status lower(tc_builder *b, tc_lowering *l) {
    const tc_rotated_params *params = l->params;
    tc_value *rows = l->inputs[TC_ROTATED_ROWS];
    tc_value *boxes = tc_emit_onnx_rows(b, l->inputs[TC_ROTATED_BOXES], rows);
    tc_value *ranks =
        tc_emit_onnx_reshape(b, tc_emit_onnx_positions(b, rows, 1), TC_SHAPE(1, -1, 1));
    tc_value *threats = TC_OP(b, TC_ONNX_And, pairs(b, TC_ONNX_Greater, ranks),
                              TC_OP(b, TC_ONNX_Less, distances(b, make_gaussians(b, boxes)),
                                    NUMBER(params->least_distance)));
    if (!params->class_agnostic) {
        tc_value *classes = tc_emit_onnx_unsqueeze(b, l->inputs[TC_ROTATED_CLASSES], TC_SHAPE(2));
        threats = TC_OP(b, TC_ONNX_And, threats, pairs(b, TC_ONNX_Equal, classes));
    }
    tc_value *count = tc_emit_onnx_sum(b, tc_emit_onnx_cast(b, threats, TERCEL_FLOAT32), 2, false);
    l->outputs[0] = TC_OP(b, TC_ONNX_Where, TC_OP(b, TC_ONNX_Greater, count, NUMBER(0)), NUMBER(0),
                          l->inputs[TC_ROTATED_SCORES]);
    return TERCEL_OK;
}

TC_OPERATOR(PRIM, DropRotated, .inputs = {4, 4}, .outputs = {1, 1},
            .params_size = sizeof(tc_rotated_params), .parse = parse, .infer = infer, .run = run,
            .lower = lower);
