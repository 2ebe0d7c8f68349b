/* Matrix products: MatMul, Gemm, GroupedMatMul, and ONNX Runtime's fused forms of them. */
#include "engine/graph/attributes.h"
#include "engine/ops/math/activation.h"
#include "engine/ops/math/formula.h"
#include "engine/ops/math/walk.h"

#include <inttypes.h>

/* One matrix inside a tensor. */
typedef struct matrix {
    const tc_tensor *tensor;
    int64_t start, row_step, column_step;
} matrix;

typedef struct product {
    matrix left, right, addend; /* the addend's tensor may be NULL */
    int64_t rows, depth, columns;
    double alpha, beta;
} product;

static int64_t offset_in(const matrix *m, int64_t row, int64_t column) {
    return m->start + row * m->row_step + column * m->column_step;
}

/* A few columns at a time, so that the right matrix stays in cache whichever way it lies. */
enum { STRIP = 8 };

static void multiply_reals(const product *p, const tc_tensor *y, int64_t start, int64_t row,
                           int64_t first) {
    const int64_t width = TC_MIN(STRIP, p->columns - first), step = p->right.column_step;
    const tc_tensor *right = p->right.tensor;
    double sums[STRIP] = {0};
    for (int64_t k = 0; k < p->depth; k++) {
        const double left = tc_real_at(p->left.tensor, offset_in(&p->left, row, k));
        const int64_t at = offset_in(&p->right, k, first);
        for (int64_t j = 0; j < width; j++) sums[j] += left * tc_real_at(right, at + j * step);
    }
    for (int64_t j = 0; j < width; j++) {
        double value = p->alpha * sums[j];
        if (p->addend.tensor)
            value += p->beta * tc_real_at(p->addend.tensor, offset_in(&p->addend, row, first + j));
        tc_set_real(y, start + row * p->columns + first + j, value);
    }
}

static uint64_t integer_in(const matrix *m, int64_t row, int64_t column) {
    return (uint64_t)tc_integer_at(m->tensor, offset_in(m, row, column));
}

static void multiply_integers(const product *p, const tc_tensor *y, int64_t start, int64_t row,
                              int64_t first) {
    for (int64_t j = first; j < TC_MIN(first + STRIP, p->columns); j++) {
        uint64_t sum = p->addend.tensor ? integer_in(&p->addend, row, j) : 0;
        for (int64_t k = 0; k < p->depth; k++)
            sum += integer_in(&p->left, row, k) * integer_in(&p->right, k, j);
        tc_set_integer(y, start + row * p->columns + j, (int64_t)sum);
    }
}

/* Into the dense matrix that begins at element `start` of `y`. */
static void multiply(const product *p, const tc_tensor *y, int64_t start) {
    const bool exact = tc_type_is(y->type, TC_INTEGERS) && p->alpha == 1 && p->beta == 1;
    for (int64_t first = 0; first < p->columns; first += STRIP)
        for (int64_t row = 0; row < p->rows; row++)
            (exact ? multiply_integers : multiply_reals)(p, y, start, row, first);
}

static tc_status expect_factors(const tc_call *call) {
    TC_TRY(tc_expect_type(call->inputs[0], "A", TC_NUMBERS));
    TC_TRY(tc_expect_same_type(call->inputs[1], "B", call->inputs[0]->type));
    TC_TRY(tc_expect_rank(call->inputs[0], "A", 1, TC_MAX_RANK));
    return tc_expect_rank(call->inputs[1], "B", 1, TC_MAX_RANK);
}

/* ---- MatMul ---------------------------------------------------------------------------------- */

typedef struct matmul_shapes {
    tc_tensor left_batch, right_batch; /* only their shapes: the axes before the matrices */
    tc_shape batch, result;
    int64_t rows, depth, columns;
} matmul_shapes;

/* A vector is one row on the left and one column on the right, and loses that axis afterwards. */
static tc_status find_shapes(const tc_tensor *x, const tc_tensor *w, matmul_shapes *s) {
    const tc_shape *left = &x->shape, *right = &w->shape;
    *s = (matmul_shapes){{.shape = *left}, {.shape = *right}};
    s->left_batch.shape.rank = TC_MAX(left->rank - 2, 0);
    s->right_batch.shape.rank = TC_MAX(right->rank - 2, 0);
    s->rows = left->rank > 1 ? left->dims[left->rank - 2] : 1;
    s->depth = tc_shape_last(left);
    s->columns = right->rank > 1 ? tc_shape_last(right) : 1;
    TC_REQUIRE(s->depth == right->dims[s->right_batch.shape.rank], "%s and %s cannot be multiplied",
               TC_TENSOR_TEXT(x), TC_TENSOR_TEXT(w));
    TC_TRY(tc_shape_broadcast(&s->left_batch.shape, &s->right_batch.shape, &s->batch));
    s->result = s->batch;
    if (left->rank > 1) TC_TRY(tc_shape_append(&s->result, s->rows));
    return right->rank > 1 ? tc_shape_append(&s->result, s->columns) : TERCEL_OK;
}

static tc_status infer_matmul(const tc_call *call) {
    TC_TRY(expect_factors(call));
    matmul_shapes shapes;
    TC_TRY(find_shapes(call->inputs[0], call->inputs[1], &shapes));
    tc_set_output(call, 0, call->inputs[0]->type, shapes.result);
    return TERCEL_OK;
}

static tc_status run_matmul(const tc_call *call) {
    matmul_shapes s;
    TC_TRY(find_shapes(call->inputs[0], call->inputs[1], &s));
    product p = {.left = {.tensor = call->inputs[0], .row_step = s.depth, .column_step = 1},
                 .right = {.tensor = call->inputs[1], .row_step = s.columns, .column_step = 1},
                 .addend = {NULL},
                 .rows = s.rows,
                 .depth = s.depth,
                 .columns = s.columns,
                 .alpha = 1,
                 .beta = 1};
    for (tc_walk w = TC_WALK(&s.batch, &s.left_batch, &s.right_batch); !w.done; tc_walk_next(&w)) {
        p.left.start = w.at[0] * s.rows * s.depth;
        p.right.start = w.at[1] * s.depth * s.columns;
        multiply(&p, call->outputs[0], w.position * s.rows * s.columns);
    }
    return TERCEL_OK;
}

static tc_status expand_matmul(tc_builder *b, const tc_site *site) {
    tc_value *x = site->inputs[0], *w = site->inputs[1];
    if (!tc_is_tunable(x)) return TERCEL_OK;
    matmul_shapes s;
    TC_TRY(find_shapes(&x->tensor, &w->tensor, &s));
    if (x->tensor.shape.rank == 1) x = tc_emit_reshape(b, x, TC_SHAPE(1, s.depth));
    if (w->tensor.shape.rank == 1) w = tc_emit_reshape(b, w, TC_SHAPE(s.depth, 1));
    site->outputs[0] = tc_emit_reshape(b, TC_EMIT(b, TC_PRIM_MatMul, NULL, x, w), s.result);
    return TERCEL_OK;
}

/* ---- Gemm ------------------------------------------------------------------------------------ */

typedef struct gemm_params {
    float alpha, beta;
    bool transpose_a, transpose_b;
    bool takes_any_rank; /* of A, from opset 29 */
} gemm_params;

static tc_status parse_gemm(tc_parse *p, void *params) {
    TC_IGNORE_ATTRIBUTES(p, "broadcast"); /* until opset 7, it allowed what is always allowed */
    *(gemm_params *)params = (gemm_params){
        .alpha = tc_attribute_float(p, "alpha", 1),
        .beta = tc_attribute_float(p, "beta", 1),
        .transpose_a = tc_attribute_int(p, "transA", 0) != 0,
        .transpose_b = tc_attribute_int(p, "transB", 0) != 0,
        .takes_any_rank = p->opset >= 29,
    };
    return TERCEL_OK;
}

/* A may be a stack of matrices, or a vector, which is one row whatever transA says. */
static tc_shape left_shape(const gemm_params *gemm, tc_shape shape) {
    if (!gemm->transpose_a || shape.rank < 2) return shape;
    int64_t *sides = &shape.dims[shape.rank - 2];
    const int64_t depth = sides[0];
    sides[0] = sides[1];
    sides[1] = depth;
    return shape;
}

static tc_status infer_gemm(const tc_call *call) {
    const gemm_params *gemm = call->params;
    const tc_tensor *a = call->inputs[0], *b = call->inputs[1], *c = tc_input(call, 2);
    TC_TRY(expect_factors(call));
    if (!gemm->takes_any_rank) TC_TRY(tc_expect_rank(a, "A", 2, 2));
    TC_TRY(tc_expect_rank(b, "B", 2, 2));
    TC_TRY(tc_expect_same_type(c, "C", a->type));
    tc_shape shape = left_shape(gemm, a->shape);
    TC_REQUIRE(tc_shape_last(&shape) == b->shape.dims[gemm->transpose_b],
               "%s and %s cannot be multiplied with transA=%d and transB=%d", TC_TENSOR_TEXT(a),
               TC_TENSOR_TEXT(b), gemm->transpose_a, gemm->transpose_b);
    shape.dims[shape.rank - 1] = b->shape.dims[!gemm->transpose_b];
    TC_REQUIRE(!c || tc_shape_broadcasts_to(&c->shape, &shape),
               "C is %s, which does not broadcast to %s", TC_TENSOR_TEXT(c), TC_SHAPE_TEXT(&shape));
    tc_set_output(call, 0, a->type, shape);
    return TERCEL_OK;
}

static matrix first_matrix(const tc_tensor *tensor, bool transposed) {
    const int64_t width = tc_shape_last(&tensor->shape);
    return (matrix){.tensor = tensor,
                    .row_step = transposed ? 1 : width,
                    .column_step = transposed ? width : 1};
}

static tc_status run_gemm(const tc_call *call) {
    const gemm_params *gemm = call->params;
    const tc_tensor *a = call->inputs[0], *b = call->inputs[1], *y = call->outputs[0];
    const tc_tensor *c = gemm->beta != 0 ? tc_input(call, 2) : NULL;
    const int rank = y->shape.rank;
    int64_t strides[TC_MAX_RANK] = {0}, index[TC_MAX_RANK] = {0};
    if (c) tc_broadcast_strides(c, &y->shape, strides);
    product p = {
        .left = first_matrix(a, gemm->transpose_a && rank > 1),
        .right = first_matrix(b, gemm->transpose_b),
        .addend = {.tensor = c,
                   .row_step = rank > 1 ? strides[rank - 2] : 0,
                   .column_step = strides[rank - 1]},
        .rows = rank > 1 ? y->shape.dims[rank - 2] : 1,
        .depth = b->shape.dims[gemm->transpose_b],
        .columns = tc_shape_last(&y->shape),
        .alpha = gemm->alpha,
        .beta = gemm->beta,
    };
    tc_shape stack = y->shape;
    stack.rank = TC_MAX(rank - 2, 0);
    for (int64_t i = 0; i < tc_shape_count(&stack); i++, tc_index_next(&stack, index)) {
        p.left.start = i * p.rows * p.depth;
        p.addend.start = tc_index_offset(stack.rank, index, strides);
        multiply(&p, y, i * p.rows * p.columns);
    }
    return TERCEL_OK;
}

/* With `transpose_batch`, the matrices' rows lie along the first axis. */
static tc_value *emit_factor(tc_builder *b, tc_value *x, bool transpose, bool transpose_batch) {
    const int rank = x->tensor.shape.rank;
    if (rank < 2) return x;
    int order[TC_MAX_RANK] = {0};
    for (int k = 0; k < rank - 2; k++) order[k] = k + transpose_batch;
    order[rank - 2 + transpose] = transpose_batch ? 0 : rank - 2;
    order[rank - 1 - transpose] = rank - 1;
    return tc_emit_transpose(b, x, order);
}

static tc_status expand_gemm(tc_builder *b, const tc_site *site) {
    const gemm_params *gemm = site->params;
    tc_value *x = site->inputs[0], *w = site->inputs[1], *bias = NULL;
    if (!tc_is_tunable(x)) return TERCEL_OK;
    tc_shape shape = left_shape(gemm, x->tensor.shape);
    const int64_t depth = tc_shape_last(&shape), columns = w->tensor.shape.dims[!gemm->transpose_b];
    shape.dims[shape.rank - 1] = columns;
    x = emit_factor(b, x, gemm->transpose_a, false);
    if (shape.rank == 1) x = tc_emit_reshape(b, x, TC_SHAPE(1, depth));
    tc_value *c = gemm->beta != 0 ? tc_site_input(site, 2) : NULL;
    if (c) c = tc_emit_times(b, c, gemm->beta);
    if (c && gemm->alpha == 1 && tc_count(&c->tensor) == columns &&
        tc_shape_last(&c->tensor.shape) == columns)
        bias = tc_emit_reshape(b, c, TC_SHAPE(columns));
    const tc_matmul_params matmul = {.transpose_w = gemm->transpose_b};
    tc_value *y = tc_emit_times(b, TC_EMIT(b, TC_PRIM_MatMul, &matmul, x, w, bias), gemm->alpha);
    site->outputs[0] = tc_emit_reshape(b, c && !bias ? tc_emit_binary(b, TC_ADD, y, c) : y, shape);
    return TERCEL_OK;
}

static double gemm_flops(const tc_call *call) {
    return 2.0 * tc_count(call->inputs[0]) * tc_shape_last(&call->outputs[0]->shape);
}

/* ---- GroupedMatMul: each row times the matrices that it selects ------------------------------ */

enum { GROUPED_ROWS, GROUPED_WEIGHTS, GROUPED_INDICES, GROUPED_BIAS };

static tc_status parse_grouped(tc_parse *p, void *params) {
    ((gemm_params *)params)->transpose_b = tc_attribute_int(p, "transB", 0) != 0;
    return TERCEL_OK;
}

static tc_status infer_grouped(const tc_call *call) {
    const bool transposed = ((const gemm_params *)call->params)->transpose_b;
    const tc_tensor *x = call->inputs[GROUPED_ROWS], *w = call->inputs[GROUPED_WEIGHTS];
    const tc_tensor *indices = call->inputs[GROUPED_INDICES], *bias = tc_input(call, GROUPED_BIAS);
    TC_TRY(tc_expect_type(x, "input", TC_FLOATS));
    TC_TRY(tc_expect_rank(x, "input", 2, 2));
    TC_TRY(tc_expect_same_type(w, "weights", x->type));
    TC_TRY(tc_expect_rank(w, "weights", 3, 3));
    TC_REQUIRE(x->shape.dims[1] == w->shape.dims[1 + transposed],
               "%s and %s cannot be multiplied with transB=%d", TC_TENSOR_TEXT(x),
               TC_TENSOR_TEXT(w), transposed);
    const tc_shape shape =
        TC_SHAPE(x->shape.dims[0], tc_shape_last(&indices->shape), w->shape.dims[2 - transposed]);
    TC_TRY(tc_expect_type(indices, "group_indices", TC_INTEGERS));
    TC_TRY(tc_expect_shape(indices, "group_indices", TC_SHAPE(shape.dims[0], shape.dims[1])));
    TC_TRY(tc_expect_same_type(bias, "bias", x->type));
    TC_TRY(tc_expect_shape(bias, "bias", TC_SHAPE(w->shape.dims[0], shape.dims[2])));
    tc_set_output(call, 0, x->type, shape);
    return TERCEL_OK;
}

static tc_status run_grouped(const tc_call *call) {
    const tc_tensor *x = call->inputs[GROUPED_ROWS], *w = call->inputs[GROUPED_WEIGHTS];
    const tc_tensor *indices = call->inputs[GROUPED_INDICES], *y = call->outputs[0];
    product p = {
        .left = first_matrix(x, false),
        .right = first_matrix(w, ((const gemm_params *)call->params)->transpose_b),
        .addend = {.tensor = tc_input(call, GROUPED_BIAS), .column_step = 1},
        .rows = 1,
        .depth = x->shape.dims[1],
        .columns = y->shape.dims[2],
        .alpha = 1,
        .beta = 1,
    };
    for (int64_t i = 0; i < tc_count(indices); i++) {
        const int64_t group = tc_integer_at(indices, i);
        TC_REQUIRE(group >= 0 && group < w->shape.dims[0],
                   "index %" PRId64 " is not one of the %" PRId64 " groups", group,
                   w->shape.dims[0]);
        p.left.start = i / y->shape.dims[1] * p.depth;
        p.right.start = group * p.depth * p.columns;
        p.addend.start = group * p.columns;
        multiply(&p, y, i * p.columns);
    }
    return TERCEL_OK;
}

/* ---- Fused forms ----------------------------------------------------------------------------- */

typedef struct fused_gemm_params {
    gemm_params gemm;
    tc_named_activation activation;
} fused_gemm_params;

static tc_status parse_fused_gemm(tc_parse *p, void *params) {
    fused_gemm_params *fused = params;
    tc_named_activation *activation = &fused->activation;
    TC_TRY(tc_find_activation(p->graph->settings, tc_attribute_string(p, "activation", ""),
                              activation));
    const float alpha = tc_attribute_float(p, "activation_alpha", activation->alpha);
    const float gamma =
        tc_attribute_float(p, "activation_gamma", activation->beta); /* Selu's beta */
    const float beta = tc_attribute_float(p, "activation_beta", gamma);
    if (activation->has_alpha) activation->alpha = alpha;
    if (activation->has_beta) activation->beta = beta;
    return parse_gemm(p, &fused->gemm);
}

static tc_status expand_fused_gemm(tc_builder *b, const tc_site *site) {
    const fused_gemm_params *fused = site->params;
    tc_value *y = tc_emit(b, TC_ONNX_Gemm, &fused->gemm, site->inputs, site->input_count);
    site->outputs[0] = tc_emit_activation(b, &fused->activation, y);
    return TERCEL_OK;
}

typedef struct fused_matmul_params {
    float alpha;
    bool transpose[2], transpose_batch[2];
} fused_matmul_params;

static tc_status parse_fused_matmul(tc_parse *p, void *params) {
    *(fused_matmul_params *)params = (fused_matmul_params){
        tc_attribute_float(p, "alpha", 1),
        {tc_attribute_int(p, "transA", 0) != 0, tc_attribute_int(p, "transB", 0) != 0},
        {tc_attribute_int(p, "transBatchA", 0) != 0, tc_attribute_int(p, "transBatchB", 0) != 0}};
    return TERCEL_OK;
}

static tc_status expand_fused_matmul(tc_builder *b, const tc_site *site) {
    const fused_matmul_params *fused = site->params;
    tc_value *factors[2];
    for (int i = 0; i < 2; i++)
        factors[i] =
            emit_factor(b, site->inputs[i], fused->transpose[i], fused->transpose_batch[i]);
    tc_value *y = TC_OP(b, TC_ONNX_MatMul, factors[0], factors[1]);
    site->outputs[0] = fused->alpha == 1 ? y : tc_emit_with_number(b, TC_ONNX_Mul, y, fused->alpha);
    return TERCEL_OK;
}

#define FUSED(name, most, kind)                                                                    \
    TC_OPERATOR(MS, name, .since = 1, .inputs = {2, most}, .outputs = {1, 1},                      \
                .params_size = sizeof(kind##_params), .parse = parse_##kind,                       \
                .expand = expand_##kind)

TC_OPERATOR(ONNX, MatMul, .since = 1, .inputs = {2, 2}, .outputs = {1, 1}, .infer = infer_matmul,
            .run = run_matmul, .expand = expand_matmul, .flops = tc_matmul_flops);
TC_OPERATOR(ONNX, Gemm, .since = 1, .inputs = {2, 3}, .outputs = {1, 1},
            .params_size = sizeof(gemm_params), .parse = parse_gemm, .infer = infer_gemm,
            .run = run_gemm, .expand = expand_gemm, .flops = gemm_flops);
TC_OPERATOR(ONNX, GroupedMatMul, .since = 29, .inputs = {3, 4}, .outputs = {1, 1},
            .params_size = sizeof(gemm_params), .parse = parse_grouped, .infer = infer_grouped,
            .run = run_grouped, .flops = tc_matmul_flops);
FUSED(FusedGemm, 3, fused_gemm);
FUSED(FusedMatMul, 2, fused_matmul);
FUSED(TransposeMatMul, 2, fused_matmul);
