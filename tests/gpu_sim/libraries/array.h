/* What the cuDNN and cuBLASLt doubles compute with: strided arrays in device memory, read into and
 * written from packed floats, and a matrix product. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { SIM_MAX_RANK = 8 };

typedef enum sim_element { SIM_FLOAT32, SIM_FLOAT16, SIM_INT8 } sim_element;

typedef struct sim_array {
    void *data;
    sim_element element;
    int rank;
    int64_t dims[SIM_MAX_RANK], strides[SIM_MAX_RANK]; /* in elements */
} sim_array;

int64_t sim_element_count(const sim_array *array);

/* From the first byte to the last. */
size_t sim_span_bytes(const sim_array *array);

/* Faults unless the array is in device memory and has the alignment. */
void sim_require_array(const sim_array *array, size_t alignment, const char *what);

/* Whether they surely share an element. Slices that may interleave do not count. */
bool sim_arrays_overlap(const sim_array *a, const sim_array *b);

/* A workspace as an array of its own. Poisoning it at each use shows up anything else kept there.
 */
sim_array sim_workspace_array(void *data, size_t bytes);

/* The elements with the last dimension running fastest. The caller frees them. */
float *sim_gather(const sim_array *array);
void sim_scatter(const sim_array *array, const float *values);

void sim_round_to_half(float *values, int64_t count);
/* To the nearest, with ties to even, and saturating: PTX's cvt.rni.sat. */
void sim_round_to_int8(float *values, int64_t count);
void sim_round_to_tf32(float *values, int64_t count);

/* A GPU's maximum and minimum, which give the other operand for a NaN. The NaN that stands for
 * memory which was never written does pass, so that it shows in the output. */
float sim_maximum(float a, float b);
float sim_minimum(float a, float b);

/* Zeroes the last `dropped` of every `length` values. */
void sim_drop_terms(float *values, int64_t count, int64_t length, int64_t dropped);

/* GELU in its tanh form. */
float sim_gelu_tanh(float x);

/* Rearranges `columns` vectors of `depth` floats for sim_multiply. The caller frees the result. */
float *sim_pack_columns(const float *vectors, int64_t columns, int64_t depth);

/* out[r * out_stride + c] = the dot product of row r of `left` with packed column c. */
void sim_multiply(const float *left, const float *packed, int64_t rows, int64_t columns,
                  int64_t depth, float *out, int64_t out_stride);
