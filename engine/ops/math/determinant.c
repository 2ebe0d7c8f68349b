/* Det, by Gaussian elimination with partial pivoting. */
#include "engine/graph/op.h"

#include <math.h>

static tc_status infer_det(const tc_call *call) {
    const tc_tensor *x = call->inputs[0];
    TC_TRY(tc_expect_type(x, "X", TC_FLOATS));
    TC_TRY(tc_expect_rank(x, "X", 2, TC_MAX_RANK));
    tc_shape batch = x->shape;
    batch.rank -= 2;
    TC_REQUIRE(x->shape.dims[batch.rank] == tc_shape_last(&x->shape),
               "X must hold square matrices, but is %s", TC_TENSOR_TEXT(x));
    tc_set_output(call, 0, x->type, batch);
    return TERCEL_OK;
}

static void swap_rows(double *a, double *b, int64_t size) {
    for (int64_t j = 0; j < size; j++) {
        const double kept = a[j];
        a[j] = b[j];
        b[j] = kept;
    }
}

/* Overwrites the matrix. */
static double determinant(double *matrix, int64_t size) {
    const double *end = matrix + size * size;
    double result = 1;
    for (int64_t k = 0; k < size; k++) {
        double *pivot = matrix + k * size, *best = pivot;
        for (double *row = pivot + size; row < end; row += size)
            if (fabs(row[k]) > fabs(best[k]) || isnan(row[k])) best = row;
        if (best[k] == 0) return 0;
        result *= best == pivot ? best[k] : -best[k];
        swap_rows(pivot, best, size);
        for (double *row = pivot + size; row < end; row += size)
            for (int64_t j = k + 1; j < size; j++) row[j] -= row[k] / pivot[k] * pivot[j];
    }
    return result;
}

static tc_status run_det(const tc_call *call) {
    const tc_tensor *x = call->inputs[0], *y = call->outputs[0];
    const int64_t size = tc_shape_last(&x->shape), area = size * size;
    double *matrix;
    TC_NEW(matrix, call->scratch, area);
    for (int64_t i = 0; i < tc_count(y); i++) {
        for (int64_t j = 0; j < area; j++) matrix[j] = tc_real_at(x, i * area + j);
        tc_set_real(y, i, determinant(matrix, size));
    }
    return TERCEL_OK;
}

static double det_flops(const tc_call *call) {
    return 2.0 / 3 * tc_count(call->inputs[0]) * tc_shape_last(&call->inputs[0]->shape);
}

TC_OPERATOR(ONNX, Det, .since = 11, .inputs = {1, 1}, .outputs = {1, 1}, .infer = infer_det,
            .run = run_det, .flops = det_flops);
