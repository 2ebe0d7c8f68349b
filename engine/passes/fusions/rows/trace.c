/* Movement only changes the access. Arithmetic adds scalars, once for each element. */
#include "engine/passes/fusions/rows/trace.h"

#include "engine/passes/fusions/rows/traceable.h"
#include "engine/passes/match.h"

#include <string.h>

enum {
    ZERO = 0, /* every program's first scalar, and what a failed trace gives */
    MOST_DEPTH = 48,
};

/* ---- Scalars --------------------------------------------------------------------------------- */

static int too_large(tc_tracer *t) {
    if (!t->obstacle.kind) t->obstacle.kind = TC_OBSTACLE_SIZE;
    return ZERO;
}

static int add(tc_tracer *t, tc_scalar scalar, tc_value *source) {
    if (t->scalar_count == TC_MOST_SCALARS) return too_large(t);
    t->scalars[t->scalar_count] = scalar;
    t->sources[t->scalar_count] = source;
    return t->scalar_count++;
}

static int number(tc_tracer *t, float value) {
    return add(t, (tc_scalar){.kind = TC_SCALAR_NUMBER, .number = value}, NULL);
}

static int apply(tc_tracer *t, tc_activation operation, int a, int b) {
    if (operation.code == TC_COPY) return a;
    const tc_scalar scalar = {.kind = TC_SCALAR_APPLY,
                              .operation = operation,
                              .operand_count = tc_opcode_is_binary(operation.code) ? 2 : 1,
                              .operands = {a, b}};
    return add(t, scalar, NULL);
}

static int unary(tc_tracer *t, tc_opcode code, int a) {
    return apply(t, (tc_activation){.code = code}, a, ZERO);
}

static int binary(tc_tracer *t, tc_opcode code, int a, int b) {
    return apply(t, (tc_activation){.code = code}, a, b);
}

/* A sum or an extreme, as a tree with even groups. It overwrites the terms. */
static int fold(tc_tracer *t, tc_opcode code, int *terms, int count) {
    while (count > 1) {
        const int groups = (int)tc_divide_up(count, TC_ROW_OPERANDS);
        for (int g = 0; g < groups; g++) {
            const int first = g * count / groups, size = (g + 1) * count / groups - first;
            tc_scalar scalar = {
                .kind = TC_SCALAR_APPLY, .operation.code = code, .operand_count = size};
            memcpy(scalar.operands, terms + first, (size_t)size * sizeof *terms);
            terms[g] = add(t, scalar, NULL);
        }
        count = groups;
    }
    return terms[0];
}

/* What the scalar is once it has been stored in a tensor of the value's type. */
static int as_stored_in(tc_tracer *t, const tc_value *value, int scalar) {
    const tc_value *source = t->sources[scalar];
    if (value->tensor.type != TERCEL_FLOAT16 || t->scalars[scalar].kind == TC_SCALAR_ROUND ||
        (source && source->tensor.type != TERCEL_FLOAT32))
        return scalar;
    return add(t, (tc_scalar){.kind = TC_SCALAR_ROUND, .operand_count = 1, .operands = {scalar}},
               NULL);
}

static int load(tc_tracer *t, tc_value *value, const tc_access *at) {
    const tc_access fixed = {.offset = at->offset};
    if (value->constant && !value->weight && memcmp(at, &fixed, sizeof fixed) == 0)
        return number(t, (float)tc_real_at(&value->tensor, at->offset));
    return add(t, (tc_scalar){.kind = TC_SCALAR_LOAD, .access = *at}, value);
}

/* ---- Elements that have been met before ------------------------------------------------------ */

static int *bucket_of(tc_tracer *t, const tc_value *value, const tc_access *at) {
    const uint64_t mixed = ((uint64_t)value->id << 32 ^ (uint64_t)at->offset) * 0x9e3779b97f4a7c15;
    return &t->buckets[(mixed >> 40) % TC_MEMO_BUCKETS];
}

static const tc_memo *recall(tc_tracer *t, const tc_value *value, const tc_access *at) {
    for (int i = *bucket_of(t, value, at); i; i = t->memos[i - 1].next) {
        const tc_memo *memo = &t->memos[i - 1];
        if (memo->value == value && memcmp(&memo->access, at, sizeof *at) == 0) return memo;
    }
    return NULL;
}

static int remember(tc_tracer *t, const tc_value *value, tc_access at, int scalar) {
    if (t->memo_count == TC_MOST_SCALARS) return too_large(t);
    int *bucket = bucket_of(t, value, &at);
    t->memos[t->memo_count++] =
        (tc_memo){.value = value, .access = at, .scalar = scalar, .next = *bucket};
    *bucket = t->memo_count;
    return scalar;
}

/* ---- Movement -------------------------------------------------------------------------------- */

static tc_access moved(tc_access at, int64_t distance) {
    at.offset += distance;
    return at;
}

static const tc_shape *output_shape(const tc_node *node) {
    return &node->outputs[0]->tensor.shape;
}

static tc_shape around_axes(const tc_shape *shape, int first, int end) {
    return TC_SHAPE(tc_shape_span(shape, 0, first), tc_shape_span(shape, first, end),
                    tc_shape_span(shape, end, shape->rank));
}

/* An input that has these strides along the axes of `shape`. */
static int trace_strided(tc_tracer *t, tc_value *input, const tc_access *at, tc_shape shape,
                         int64_t offset, int64_t (*strides)[TC_MAX_RANK]) {
    tc_position p;
    tc_merge_axes(&shape, strides, 1);
    if (!tc_locate(&t->rows, at, &shape, &p, &t->obstacle)) return ZERO;
    return tc_trace(t, input, tc_access_at(&p, offset, *strides));
}

static int trace_copy(tc_tracer *t, const tc_node *node, const tc_access *at) {
    int64_t strides[TC_MAX_RANK] = {0};
    const int64_t offset = tc_copy_strides(node->params, &node->inputs[0]->tensor, strides);
    return trace_strided(t, node->inputs[0], at, *output_shape(node), offset, &strides);
}

static int trace_broadcast(tc_tracer *t, const tc_node *node, size_t input, const tc_access *at) {
    int64_t strides[TC_MAX_RANK] = {0};
    if (t->obstacle.kind) return ZERO;
    tc_broadcast_strides(&node->inputs[input]->tensor, output_shape(node), strides);
    return trace_strided(t, node->inputs[input], at, *output_shape(node), 0, &strides);
}

static int trace_concat(tc_tracer *t, const tc_node *node, const tc_access *at) {
    const int axis = tc_concat_axis(node);
    const tc_shape shape = around_axes(output_shape(node), axis, axis + 1);
    tc_position p;
    if (!tc_locate(&t->rows, at, &shape, &p, &t->obstacle)) return ZERO;
    tc_value *const *part = node->inputs;
    int64_t begin = 0;
    while (p.index[1] >= begin + (*part)->tensor.shape.dims[axis])
        begin += (*part++)->tensor.shape.dims[axis];
    const int64_t size = (*part)->tensor.shape.dims[axis], inner = shape.dims[2];
    if (!tc_confine(&p, 1, begin, begin + size, &t->obstacle)) return ZERO;
    return tc_trace(t, *part,
                    tc_access_at(&p, -begin * inner, (int64_t[]){size * inner, inner, 1}));
}

static int trace_pad(tc_tracer *t, const tc_node *node, const tc_access *at) {
    const tc_pad_params *pad = node->params;
    const tc_shape *shape = &node->inputs[0]->tensor.shape, *padded = output_shape(node);
    tc_value *fill = tc_node_input(node, 1);
    tc_position p;
    if (!tc_locate(&t->rows, at, padded, &p, &t->obstacle)) return ZERO;
    for (int k = 0; k < shape->rank; k++) {
        const int64_t edges[] = {0, pad->begin[k], pad->begin[k] + shape->dims[k], padded->dims[k]};
        const int part = (p.index[k] >= edges[1]) + (p.index[k] >= edges[2]);
        if (!tc_confine(&p, k, edges[part], edges[part + 1], &t->obstacle)) return ZERO;
        p.index[k] = tc_pad_source(pad->mode, p.index[k] - pad->begin[k], shape->dims[k]);
        if (p.index[k] < 0) return fill ? tc_trace(t, fill, (tc_access){0}) : ZERO;
        if (part != 1 && !tc_hold_still(&p, k, &t->obstacle)) return ZERO;
    }
    int64_t strides[TC_MAX_RANK] = {0};
    tc_shape_strides(shape, strides);
    return tc_trace(t, node->inputs[0], tc_access_at(&p, 0, strides));
}

/* ---- Arithmetic ------------------------------------------------------------------------------ */

static int trace_program(tc_tracer *t, const tc_node *node, const tc_access *at) {
    const tc_program *program = node->params;
    int registers[TC_PROGRAM_INPUTS + TC_PROGRAM_LENGTH] = {0}, result = ZERO;
    for (size_t i = 0; i < node->input_count; i++) registers[i] = trace_broadcast(t, node, i, at);
    for (int i = 0; i < program->length; i++) {
        const tc_instruction *step = &program->code[i];
        const tc_activation operation = {step->code, step->alpha, step->beta};
        result = apply(t, operation, registers[step->a], registers[step->b]);
        registers[TC_PROGRAM_INPUTS + i] = result;
    }
    return result;
}

/* The elements of input 0 that an output element depends on. */
typedef struct line {
    int length, terms[TC_LONGEST_LINE];
    int64_t index, stride; /* of the output element, along the same axis */
} line;

/* Both tensors are seen as [outer, length, inner]. Rows that shared a line would each compute it.
 */
static bool trace_line(tc_tracer *t, const tc_node *node, const tc_access *at, int first, int end,
                       line *l) {
    const tc_shape shape = around_axes(output_shape(node), first, end);
    tc_position p;
    if (!tc_locate(&t->rows, at, &shape, &p, &t->obstacle) || !tc_hold_still(&p, 1, &t->obstacle) ||
        !tc_hold_still(&p, -1, &t->obstacle))
        return false;
    *l = (line){.length = (int)tc_shape_span(&node->inputs[0]->tensor.shape, first, end),
                .index = p.index[1],
                .stride = shape.dims[2]};
    const tc_access start = tc_access_at(&p, 0, (int64_t[]){l->length * l->stride, 0, 1});
    for (int k = 0; k < l->length; k++)
        l->terms[k] = tc_trace(t, node->inputs[0], moved(start, k * l->stride));
    return !t->obstacle.kind;
}

static bool trace_last_axis(tc_tracer *t, const tc_node *node, const tc_access *at, line *l) {
    const int rank = output_shape(node)->rank;
    return trace_line(t, node, at, rank - 1, rank, l);
}

static int fold_line(tc_tracer *t, tc_opcode code, line copy) {
    return fold(t, code, copy.terms, copy.length);
}

static int mean_of(tc_tracer *t, line l) {
    const int sum = fold_line(t, TC_ADD, l);
    return binary(t, TC_DIVIDE, sum, number(t, (float)l.length));
}

static void apply_to_line(tc_tracer *t, line *l, tc_opcode code, int other) {
    for (int k = 0; k < l->length; k++) l->terms[k] = binary(t, code, l->terms[k], other);
}

/* The line holds the node's outputs, and the others are about to be asked for too. */
static int remember_line(tc_tracer *t, const tc_node *node, const tc_access *at, const line *l) {
    const tc_value *y = node->outputs[0];
    for (int k = 0; k < l->length; k++)
        if (k != l->index)
            remember(t, y, moved(*at, (k - l->index) * l->stride), as_stored_in(t, y, l->terms[k]));
    return l->terms[l->index];
}

static int trace_reduce(tc_tracer *t, const tc_node *node, const tc_access *at) {
    static const tc_opcode codes[] = {
        [TC_REDUCE_SUM] = TC_ADD, [TC_REDUCE_MAX] = TC_MAXIMUM, [TC_REDUCE_MIN] = TC_MINIMUM};
    const tc_reduce_params *reduce = node->params;
    line l;
    if (!trace_line(t, node, at, reduce->first, reduce->end, &l)) return ZERO;
    return reduce->kind == TC_REDUCE_MEAN ? mean_of(t, l) : fold_line(t, codes[reduce->kind], l);
}

static int trace_softmax(tc_tracer *t, const tc_node *node, const tc_access *at) {
    const int axis = (int)((const tc_axis_params *)node->params)->axis;
    line l;
    if (!trace_line(t, node, at, axis, axis + 1, &l)) return ZERO;
    apply_to_line(t, &l, TC_SUBTRACT, fold_line(t, TC_MAXIMUM, l));
    apply_to_line(t, &l, TC_EXP, ZERO);
    apply_to_line(t, &l, TC_MULTIPLY, unary(t, TC_RECIPROCAL, fold_line(t, TC_ADD, l)));
    return remember_line(t, node, at, &l);
}

/* Shrinks a line whose squares would overflow, and gives the factor: 1 for any ordinary line. */
static int bring_into_range(tc_tracer *t, line *l) {
    line magnitudes = *l;
    apply_to_line(t, &magnitudes, TC_ABS, ZERO);
    const int room = binary(t, TC_DIVIDE, number(t, 0x1p60f), fold_line(t, TC_MAXIMUM, magnitudes));
    const int gain = apply(t, (tc_activation){TC_CLAMP, 0x1p-70f, 1}, room, ZERO);
    apply_to_line(t, l, TC_MULTIPLY, gain);
    return gain;
}

/* What a centred line is divided by. `gain` is what it has been multiplied by, or ZERO. */
static int deviation_of(tc_tracer *t, const tc_normalize_params *params, line l, int gain) {
    int epsilon = number(t, params->epsilon);
    if (gain) epsilon = binary(t, TC_MULTIPLY, binary(t, TC_MULTIPLY, epsilon, gain), gain);
    for (int k = 0; k < l.length; k++) l.terms[k] = binary(t, TC_MULTIPLY, l.terms[k], l.terms[k]);
    if (!params->sums) apply_to_line(t, &l, TC_MULTIPLY, number(t, 1.0f / (float)l.length));
    int root = unary(t, TC_SQRT, binary(t, TC_ADD, fold_line(t, TC_ADD, l), epsilon));
    /* Beside a line that had to be shrunk, these two are too small to matter. */
    if (params->offset != 0) root = binary(t, TC_ADD, root, number(t, params->offset));
    return params->least > 0 ? binary(t, TC_MAXIMUM, root, number(t, params->least)) : root;
}

static int trace_channel(tc_tracer *t, tc_opcode code, int scalar, tc_value *vector,
                         int64_t channel) {
    return vector ? binary(t, code, scalar, tc_trace(t, vector, (tc_access){.offset = channel}))
                  : scalar;
}

static int trace_normalize(tc_tracer *t, const tc_node *node, const tc_access *at) {
    const tc_normalize_params *params = node->params;
    line l;
    if (!trace_last_axis(t, node, at, &l)) return ZERO;
    const bool shrinks =
        node->inputs[TC_NORM_X]->tensor.type == TERCEL_FLOAT32 && !params->squares_overflow;
    const int gain = shrinks ? bring_into_range(t, &l) : ZERO;
    if (!params->uncentered) apply_to_line(t, &l, TC_SUBTRACT, mean_of(t, l));
    apply_to_line(t, &l, TC_MULTIPLY, unary(t, TC_RECIPROCAL, deviation_of(t, params, l, gain)));
    for (int k = 0; k < l.length; k++) {
        int y = trace_channel(t, TC_MULTIPLY, l.terms[k], tc_node_input(node, TC_NORM_SCALE), k);
        y = trace_channel(t, TC_ADD, y, tc_node_input(node, TC_NORM_BIAS), k);
        l.terms[k] = apply(t, params->activation, y, ZERO);
    }
    return remember_line(t, node, at, &l);
}

static int trace_epilogue(tc_tracer *t, const tc_node *node, const tc_access *at, int64_t channel,
                          int sum) {
    const tc_epilogue *epilogue = node->params;
    tc_value *residual = tc_node_input(node, TC_IN_RESIDUAL);
    const int shortcut = residual ? tc_trace(t, residual, *at) : ZERO;
    sum = trace_channel(t, TC_MULTIPLY, sum, tc_node_input(node, TC_IN_SCALE), channel);
    sum = trace_channel(t, TC_ADD, sum, tc_node_input(node, TC_IN_BIAS), channel);
    if (residual && !epilogue->residual_last) sum = binary(t, TC_ADD, sum, shortcut);
    sum = apply(t, epilogue->activation, sum, ZERO);
    if (epilogue->rescales) {
        sum = binary(t, TC_MULTIPLY, sum, number(t, epilogue->gain));
        sum = binary(t, TC_ADD, sum, number(t, epilogue->offset));
    }
    return residual && epilogue->residual_last ? binary(t, TC_ADD, sum, shortcut) : sum;
}

static int trace_product(tc_tracer *t, const tc_node *node, const tc_access *at) {
    tc_value *w = node->inputs[TC_IN_W];
    const bool by_channel =
        tc_node_is(node, TC_PRIM_Conv) || ((const tc_matmul_params *)node->params)->transpose_w;
    line l;
    if (!trace_last_axis(t, node, at, &l)) return ZERO;
    for (int k = 0; k < l.length; k++) {
        const int64_t offset =
            by_channel ? l.index * l.length + k : k * tc_shape_last(&w->tensor.shape) + l.index;
        l.terms[k] =
            binary(t, TC_MULTIPLY, l.terms[k], tc_trace(t, w, (tc_access){.offset = offset}));
    }
    return trace_epilogue(t, node, at, l.index, fold_line(t, TC_ADD, l));
}

/* ---- Nodes ----------------------------------------------------------------------------------- */

static int compute(tc_tracer *t, const tc_node *node, const tc_access *at) {
    switch (tc_op_of(node)) {
    case TC_ONNX_Cast: return tc_trace(t, node->inputs[0], *at);
    case TC_PRIM_Elementwise: return trace_program(t, node, at);
    case TC_PRIM_Reduce: return trace_reduce(t, node, at);
    case TC_PRIM_Softmax: return trace_softmax(t, node, at);
    case TC_PRIM_Normalize: return trace_normalize(t, node, at);
    default: return trace_product(t, node, at);
    }
}

static int trace_node(tc_tracer *t, const tc_node *node, const tc_access *at) {
    const tc_value *y = node->outputs[0];
    switch (tc_op_of(node)) {
    case TC_PRIM_Reshape: return tc_trace(t, node->inputs[0], *at);
    case TC_PRIM_Copy: return trace_copy(t, node, at);
    case TC_ONNX_Concat: return trace_concat(t, node, at);
    case TC_PRIM_Pad: return trace_pad(t, node, at);
    default: return remember(t, y, *at, as_stored_in(t, y, compute(t, node, at)));
    }
}

int tc_trace(tc_tracer *t, tc_value *value, tc_access at) {
    if (t->obstacle.kind) return ZERO;
    t->work++;
    const tc_memo *known = recall(t, value, &at);
    if (known) return known->scalar;
    const tc_node *node = value->producer;
    if (!node || !t->absorbed[node->id]) return remember(t, value, at, load(t, value, &at));
    const int scalar = ++t->depth > MOST_DEPTH ? too_large(t) : trace_node(t, node, &at);
    t->depth--;
    if (t->obstacle.kind && !t->culprit) t->culprit = node;
    return scalar;
}

void tc_begin_trace(tc_tracer *t, const tc_shape *rows) {
    t->rows = *rows;
    t->obstacle = (tc_obstacle){0};
    t->culprit = NULL;
    t->scalar_count = t->memo_count = t->depth = 0;
    memset(t->buckets, 0, sizeof t->buckets);
    number(t, 0);
}
