/* From a thread's number to its place in strided tensors, without the GPU's slow division. */
#pragma once

#include "cuda/kernels/elements.cuh"
#include "cuda/kernels/kernels.h"

/* A positive number that divides 31-bit indices by a multiplication and a shift. */
struct tc_divisor {
    int64_t value;
    uint32_t multiplier, shift;

    /* Leaves the quotient in `index` and returns the remainder. */
    __device__ int64_t split(int64_t &index) const {
        const int64_t whole = index;
        const uint32_t low = (uint32_t)whole;
        index = whole <= INT32_MAX ? (__umulhi(low, multiplier) + low) >> shift : whole / value;
        return whole - index * value;
    }
};

inline tc_divisor tc_divisor_for(int64_t value) {
    if (value > INT32_MAX) return {value, 0, 31};
    uint32_t shift = 0;
    while ((int64_t{1} << shift) < value) shift++;
    const uint64_t excess = (uint64_t{1} << shift) - value;
    return {value, (uint32_t)((excess << 32) / (value > 0 ? value : 1) + 1), shift};
}

/* A shape, and the strides along it of each of several operands, as a kernel's argument. */
template <int OPERANDS> struct tc_walk {
    int64_t count, rank;
    tc_divisor dims[TC_MAX_RANK];
    int64_t strides[OPERANDS][TC_MAX_RANK];

    __device__ void locate(int64_t index, int64_t (&offsets)[OPERANDS]) const {
        for (int i = 0; i < OPERANDS; i++) offsets[i] = 0;
        TC_KEEP_LOOP
        for (int axis = (int)rank - 1; axis > 0; axis--) {
            const int64_t at = dims[axis].split(index);
            for (int i = 0; i < OPERANDS; i++) offsets[i] += at * strides[i][axis];
        }
        for (int i = 0; i < OPERANDS; i++) offsets[i] += index * strides[i][0];
    }

    __device__ int64_t offset(int64_t index, int operand) const {
        int64_t sum = 0;
        TC_KEEP_LOOP
        for (int axis = (int)rank - 1; axis > 0; axis--)
            sum += dims[axis].split(index) * strides[operand][axis];
        return sum + index * strides[operand][0];
    }
};

/* The same on the host, while it is being arranged. */
template <int OPERANDS> struct tc_layout {
    tc_shape shape;
    int64_t strides[OPERANDS][TC_MAX_RANK];

    void merge() {
        tc_merge_axes(&shape, strides, OPERANDS);
    }

    int64_t last_stride(int operand) const {
        return strides[operand][shape.rank - 1];
    }

    /* Whether the operand can move as aligned vectors of `lanes` elements along the last axis. */
    bool has_vectors(int operand, const void *data, size_t element_bytes, int lanes) const {
        for (int axis = 0; axis < shape.rank - 1; axis++)
            if (strides[operand][axis] % lanes != 0) return false;
        return last_stride(operand) == 1 && tc_shape_last(&shape) % lanes == 0 &&
               tc_is_aligned(data, TC_MIN(element_bytes * lanes, 16));
    }

    /* Makes each position along `axis` stand for `lanes` of them. */
    void group(int axis, int lanes) {
        shape.dims[axis] = tc_divide_up(shape.dims[axis], lanes);
        for (auto &operand : strides) operand[axis] *= lanes;
    }

    tc_walk<OPERANDS> walk() const {
        tc_walk<OPERANDS> made = {tc_shape_count(&shape), shape.rank};
        for (int axis = 0; axis < shape.rank; axis++) {
            made.dims[axis] = tc_divisor_for(shape.dims[axis]);
            for (int i = 0; i < OPERANDS; i++) made.strides[i][axis] = strides[i][axis];
        }
        return made;
    }
};

/* Calls `launch` with a value of the tensor's float type, for a generic lambda to take the type. */
template <typename Launch> cudaError_t tc_with_float(tercel_type type, Launch launch) {
    return type == TERCEL_FLOAT16 ? launch(__half()) : launch(float());
}

/* The same with an unsigned type of 1 to 16 bytes, for kernels that only move data. */
template <typename Launch> cudaError_t tc_with_unit(size_t bytes, Launch launch) {
    switch (bytes) {
    case 1: return launch(uint8_t()); // NOLINT(bugprone-branch-clone): the types differ
    case 2: return launch(uint16_t());
    case 4: return launch(uint32_t());
    case 8: return launch(uint64_t());
    case 16: return launch(uint4());
    default: return cudaErrorInvalidValue;
    }
}

/* The widest such unit that divides every number that was ORed into `sizes`. */
inline size_t tc_widest_unit(uint64_t sizes) {
    sizes |= 16;
    return sizes & (~sizes + 1);
}

/* Whether each run of the last axis is made of aligned vectors. */
inline bool tc_rows_have_vectors(const tc_tensor *tensor, int lanes) {
    return tc_shape_last(&tensor->shape) % lanes == 0 && tc_pitch(tensor) % lanes == 0 &&
           tc_is_aligned(tensor->data, TC_MIN(tc_type_size(tensor->type) * lanes, 16));
}
