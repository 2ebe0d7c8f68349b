/* tc_walk in 32-bit arithmetic, which takes about half the instructions. A tensor that is too large
 * for that is walked in several launches. */
#pragma once

#include "cuda/kernels/tensor/divisor.cuh"

template <int OPERANDS> struct tc_int_walk {
    int count, rank;
    tc_int_divisor dims[TC_MAX_RANK];
    int strides[OPERANDS][TC_MAX_RANK];

    __device__ void locate(int index, int (&offsets)[OPERANDS]) const {
        for (int i = 0; i < OPERANDS; i++) offsets[i] = 0;
        TC_KEEP_LOOP
        for (int axis = rank - 1; axis > 0; axis--) {
            const int at = dims[axis].split(index);
            for (int i = 0; i < OPERANDS; i++) offsets[i] += at * strides[i][axis];
        }
        for (int i = 0; i < OPERANDS; i++) offsets[i] += index * strides[i][0];
    }

    __device__ int offset(int index, int operand) const {
        int sum = 0;
        TC_KEEP_LOOP
        for (int axis = rank - 1; axis > 0; axis--)
            sum += dims[axis].split(index) * strides[operand][axis];
        return sum + index * strides[operand][0];
    }
};

/* A box cut from a layout, and the offset of its first element in each operand. */
template <int OPERANDS> struct tc_walk_part {
    tc_layout<OPERANDS> layout;
    int64_t origins[OPERANDS];

    /* How far the axis leads in the operand where that is furthest. */
    int64_t reach(int axis) const {
        int64_t longest = 1;
        for (const auto &operand : layout.strides) longest = TC_MAX(longest, llabs(operand[axis]));
        return longest * (layout.shape.dims[axis] - 1);
    }

    bool fits_int() const {
        constexpr int64_t MOST = 1 << 30;
        int64_t sum = 0;
        for (int axis = 0; axis < layout.shape.rank; axis++) sum += reach(axis);
        return sum <= MOST && tc_shape_count(&layout.shape) <= MOST;
    }

    tc_int_walk<OPERANDS> walk() const {
        tc_int_walk<OPERANDS> made = {(int)tc_shape_count(&layout.shape), layout.shape.rank};
        for (int axis = 0; axis < made.rank; axis++) {
            made.dims[axis] = tc_int_divisor_for(layout.shape.dims[axis]);
            for (int i = 0; i < OPERANDS; i++) made.strides[i][axis] = (int)layout.strides[i][axis];
        }
        return made;
    }

    /* Calls launch(part) for parts that fit, halving the axis that leads furthest until they do. */
    template <typename Launch> cudaError_t for_each(const Launch &launch) const {
        if (fits_int()) return launch(*this);
        int axis = 0;
        for (int k = 1; k < layout.shape.rank; k++)
            if (reach(k) > reach(axis)) axis = k;
        const int64_t middle = layout.shape.dims[axis] / 2;
        tc_walk_part first = *this, second = *this;
        first.layout.shape.dims[axis] = middle;
        second.layout.shape.dims[axis] -= middle;
        for (int i = 0; i < OPERANDS; i++) second.origins[i] += middle * layout.strides[i][axis];
        const cudaError_t error = first.for_each(launch);
        return error ? error : second.for_each(launch);
    }
};

template <int OPERANDS, typename Launch>
cudaError_t tc_walk_in_parts(const tc_layout<OPERANDS> &layout, const Launch &launch) {
    return tc_walk_part<OPERANDS>{layout}.for_each(launch);
}

/* tc_thread_index() in a grid of at most 2^30 threads. */
__device__ inline int tc_int_thread_index() {
    return (int)(blockIdx.x * blockDim.x + threadIdx.x);
}
