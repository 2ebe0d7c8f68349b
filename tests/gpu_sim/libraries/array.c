/* The arithmetic of the library doubles. It shares no code with the engine that it checks. */
#include "tests/gpu_sim/libraries/array.h"

#include <immintrin.h>
#include <math.h>
#include <string.h>

#include "tests/gpu_sim/runtime/memory.h"

enum { TILE_ROWS = 4, TILE_COLUMNS = 16 };

static size_t element_bytes(const sim_array *array) {
    if (array->element == SIM_INT8) return sizeof(int8_t);
    return array->element == SIM_FLOAT16 ? sizeof(uint16_t) : sizeof(float);
}

int64_t sim_element_count(const sim_array *array) {
    int64_t count = 1;
    for (int d = 0; d < array->rank; d++) count *= array->dims[d];
    return count;
}

size_t sim_span_bytes(const sim_array *array) {
    int64_t last = 0;
    for (int d = 0; d < array->rank; d++) last += (array->dims[d] - 1) * array->strides[d];
    return (last + 1) * element_bytes(array);
}

void sim_require_array(const sim_array *array, size_t alignment, const char *what) {
    sim_require_device_range(array->data, sim_span_bytes(array), what);
    if (alignment < element_bytes(array)) alignment = element_bytes(array);
    if ((uintptr_t)array->data % alignment)
        sim_fault("%s at %p is not aligned to %zu bytes", what, array->data, alignment);
}

static bool has_gaps(const sim_array *array) {
    return sim_span_bytes(array) > sim_element_count(array) * element_bytes(array);
}

bool sim_arrays_overlap(const sim_array *a, const sim_array *b) {
    const uintptr_t first = (uintptr_t)a->data, second = (uintptr_t)b->data;
    if (!first || !second) return false;
    return (!has_gaps(a) && second - first < sim_span_bytes(a)) ||
           (!has_gaps(b) && first - second < sim_span_bytes(b)) || first == second;
}

sim_array sim_workspace_array(void *data, size_t bytes) {
    return (sim_array){bytes ? data : NULL, SIM_FLOAT16, 1, {(int64_t)bytes / 2}, {1}};
}

/* Where a run along the last dimension starts. */
static char *find_run(const sim_array *array, int64_t run) {
    int64_t offset = 0;
    for (int d = array->rank - 2; d >= 0; run /= array->dims[d--])
        offset += run % array->dims[d] * array->strides[d];
    return (char *)array->data + offset * element_bytes(array);
}

float *sim_gather(const sim_array *array) {
    const int64_t count = sim_element_count(array), length = array->dims[array->rank - 1];
    const int64_t stride = array->strides[array->rank - 1];
    float *values = sim_new(count * sizeof *values), *out = values;
    for (int64_t run = 0; run < count / length; run++, out += length) {
        const void *in = find_run(array, run);
        if (array->element == SIM_INT8)
            for (int64_t i = 0; i < length; i++) out[i] = ((const int8_t *)in)[i * stride];
        else if (array->element == SIM_FLOAT16)
            for (int64_t i = 0; i < length; i++) out[i] = _cvtsh_ss(((uint16_t *)in)[i * stride]);
        else
            for (int64_t i = 0; i < length; i++) out[i] = ((const float *)in)[i * stride];
    }
    return values;
}

static uint16_t to_half(float value) {
    return _mm_extract_epi16(_mm_cvtps_ph(_mm_set_ss(value), _MM_FROUND_TO_NEAREST_INT), 0);
}

static int8_t to_int8(float value) {
    return (int8_t)(isnan(value) ? 0 : fminf(fmaxf(rintf(value), INT8_MIN), INT8_MAX));
}

void sim_scatter(const sim_array *array, const float *values) {
    const int64_t count = sim_element_count(array), length = array->dims[array->rank - 1];
    const int64_t stride = array->strides[array->rank - 1];
    for (int64_t run = 0; run < count / length; run++, values += length) {
        void *out = find_run(array, run);
        if (array->element == SIM_INT8)
            for (int64_t i = 0; i < length; i++) ((int8_t *)out)[i * stride] = to_int8(values[i]);
        else if (array->element == SIM_FLOAT16)
            for (int64_t i = 0; i < length; i++) ((uint16_t *)out)[i * stride] = to_half(values[i]);
        else
            for (int64_t i = 0; i < length; i++) ((float *)out)[i * stride] = values[i];
    }
}

void sim_round_to_half(float *values, int64_t count) {
    for (int64_t i = 0; i < count; i++) values[i] = _cvtsh_ss(to_half(values[i]));
}

void sim_round_to_int8(float *values, int64_t count) {
    for (int64_t i = 0; i < count; i++) values[i] = to_int8(values[i]);
}

/* Ten bits of mantissa, to nearest with ties away from zero, like PTX's cvt.rna.tf32. */
void sim_round_to_tf32(float *values, int64_t count) {
    for (int64_t i = 0; i < count; i++) {
        uint32_t bits;
        memcpy(&bits, &values[i], sizeof bits);
        if (!isnan(values[i])) bits = (bits + 0x1000) & ~UINT32_C(0x1fff);
        memcpy(&values[i], &bits, sizeof bits);
    }
}

/* Arithmetic keeps a NaN's payload, and float16 its upper bits. */
static bool is_poison(float value) {
    const uint32_t poison = 0x7fffe000;
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return (bits & poison) == poison;
}

float sim_maximum(float a, float b) {
    if (isnan(a)) return is_poison(a) ? a : b;
    return b > a || is_poison(b) ? b : a;
}

float sim_minimum(float a, float b) {
    return -sim_maximum(-a, -b);
}

void sim_drop_terms(float *values, int64_t count, int64_t length, int64_t dropped) {
    for (int64_t end = length; dropped > 0 && end <= count; end += length)
        memset(values + end - dropped, 0, dropped * sizeof *values);
}

float sim_gelu_tanh(float x) {
    return 0.5f * x * (1 + tanhf(sqrtf(2 / (float)M_PI) * (x + 0.044715f * x * x * x)));
}

float *sim_pack_columns(const float *vectors, int64_t columns, int64_t depth) {
    float *packed = sim_new((columns + TILE_COLUMNS) * depth * sizeof *packed);
    for (int64_t c = 0; c < columns; c++) {
        float *column = packed + (c - c % TILE_COLUMNS) * depth + c % TILE_COLUMNS;
        for (int64_t k = 0; k < depth; k++) column[k * TILE_COLUMNS] = vectors[c * depth + k];
    }
    return packed;
}

static void multiply_tile(const float *left, int64_t rows, const float *panel, int64_t depth,
                          float tile[TILE_ROWS][TILE_COLUMNS]) {
    __m256 sums[TILE_ROWS][2] = {0};
    for (int64_t k = 0; k < depth; k++, panel += TILE_COLUMNS) {
        const __m256 low = _mm256_loadu_ps(panel), high = _mm256_loadu_ps(panel + 8);
#pragma GCC unroll 4
        for (int r = 0; r < TILE_ROWS; r++) {
            const __m256 factor = _mm256_set1_ps(left[(r < rows ? r : 0) * depth + k]);
            sums[r][0] = _mm256_fmadd_ps(factor, low, sums[r][0]);
            sums[r][1] = _mm256_fmadd_ps(factor, high, sums[r][1]);
        }
    }
#pragma GCC unroll 4
    for (int r = 0; r < TILE_ROWS; r++) {
        _mm256_storeu_ps(tile[r], sums[r][0]);
        _mm256_storeu_ps(tile[r] + 8, sums[r][1]);
    }
}

void sim_multiply(const float *left, const float *packed, int64_t rows, int64_t columns,
                  int64_t depth, float *out, int64_t out_stride) {
    float tile[TILE_ROWS][TILE_COLUMNS];
    for (int64_t c = 0; c < columns; c += TILE_COLUMNS) {
        const int64_t width = columns - c < TILE_COLUMNS ? columns - c : TILE_COLUMNS;
        for (int64_t r = 0; r < rows; r += TILE_ROWS) {
            multiply_tile(left + r * depth, rows - r, packed + c * depth, depth, tile);
            for (int64_t i = 0; i < TILE_ROWS && r + i < rows; i++)
                memcpy(out + (r + i) * out_stride + c, tile[i], width * sizeof *out);
        }
    }
}
