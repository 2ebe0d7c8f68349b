/* Det and Inverse, by Gaussian elimination with partial pivoting. */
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

/* Of the rows from `first` on, the one with the largest number in a column. */
static double *find_pivot(double *first, const double *end, int64_t width, int64_t column) {
    double *best = first;
    for (double *row = first + width; row < end; row += width)
        if (fabs(row[column]) > fabs(best[column]) || isnan(row[column])) best = row;
    return best;
}

/* Overwrites the matrix. */
static double determinant(double *matrix, int64_t size) {
    const double *end = matrix + size * size;
    double result = 1;
    for (int64_t k = 0; k < size; k++) {
        double *pivot = matrix + k * size, *best = find_pivot(pivot, end, size, k);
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

static tc_status infer_inverse(const tc_call *call) {
    TC_TRY(infer_det(call));
    return tc_infer_like_input(call);
}

/* Each row holds one of the matrix, and then one of the identity, which becomes the inverse. */
static void invert(double *rows, int64_t size) {
    const int64_t width = 2 * size;
    const double *end = rows + size * width;
    for (int64_t k = 0; k < size; k++) {
        double *pivot = rows + k * width;
        swap_rows(pivot, find_pivot(pivot, end, width, k), width);
        const double divisor = pivot[k];
        for (int64_t j = 0; j < width; j++) pivot[j] /= divisor;
        for (double *row = rows; row < end; row += width) {
            const double factor = row[k];
            for (int64_t j = 0; row != pivot && j < width; j++) row[j] -= factor * pivot[j];
        }
    }
}

static tc_status run_inverse(const tc_call *call) {
    const tc_tensor *x = call->inputs[0], *y = call->outputs[0];
    const int64_t size = tc_shape_last(&x->shape), area = size * size;
    double *rows;
    TC_NEW(rows, call->scratch, 2 * area);
    for (int64_t first = 0; first < tc_count(x); first += area) {
        for (int64_t i = 0; i < area; i++) {
            rows[i + i / size * size] = tc_real_at(x, first + i);
            rows[i + i / size * size + size] = i / size == i % size;
        }
        invert(rows, size);
        for (int64_t i = 0; i < area; i++)
            tc_set_real(y, first + i, rows[i + i / size * size + size]);
    }
    return TERCEL_OK;
}

static double inverse_flops(const tc_call *call) {
    return 6 * det_flops(call);
}

TC_OPERATOR(MS, Inverse, .since = 1, .inputs = {1, 1}, .outputs = {1, 1}, .infer = infer_inverse,
            .run = run_inverse, .flops = inverse_flops);
TC_OPERATOR(ONNX, Det, .since = 11, .inputs = {1, 1}, .outputs = {1, 1}, .infer = infer_det,
            .run = run_det, .flops = det_flops);
