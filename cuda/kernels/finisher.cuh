/* The epilogue that ends a convolution or a product.
 *
 * Few warps run it, so each of its branches costs as much as the arithmetic of several elements. It
 * therefore takes R rows of N channels at once. A row whose number is negative is left out. */
#pragma once

#include "cuda/kernels/activation.cuh"

template <int R, int N, typename Function>
__device__ inline void tc_map(float (&values)[R][N], Function function) {
    TC_UNROLL
    for (int i = 0; i < R; i++) tc_map(values[i], function);
}

template <int N> __device__ inline void tc_add(float (&sums)[N], const float (&terms)[N]) {
    TC_UNROLL
    for (int lane = 0; lane < N; lane++) sums[lane] += terms[lane];
}

template <int R, int N>
__device__ inline void tc_add(float (&sums)[R][N], const float (&terms)[R][N]) {
    TC_UNROLL
    for (int i = 0; i < R; i++) tc_add(sums[i], terms[i]);
}

/* Rows of float32 or float16. The whole grid takes the same branch, and one kernel serves both. */
struct tc_float_rows {
    void *data;
    int64_t pitch;
    int is_half;

    template <typename T> __device__ T *at(int64_t row, int64_t channel) const {
        return static_cast<T *>(data) + row * pitch + channel;
    }

    template <int N> __device__ void load(int64_t row, int64_t channel, float (&values)[N]) const {
        if (is_half)
            tc_load_floats(at<__half>(row, channel), values);
        else
            tc_load_floats(at<float>(row, channel), values);
    }

    template <int N>
    __device__ void store(int64_t row, int64_t channel, const float (&values)[N],
                          int *overflow) const {
        if (!is_half) return tc_store_floats(at<float>(row, channel), values);
        tc_watch_range(values, overflow);
        tc_store_floats(at<__half>(row, channel), values);
    }

    /* Row 0 stands in for one that is left out, so that the loads have no branch between them. */
    template <typename T, typename Row, int R, int N>
    __device__ void load_as(const Row (&rows)[R], int64_t channel, float (&values)[R][N]) const {
        TC_UNROLL
        for (int i = 0; i < R; i++) tc_load_floats(at<T>(TC_MAX(rows[i], 0), channel), values[i]);
    }

    template <typename Row, int R, int N>
    __device__ void load(const Row (&rows)[R], int64_t channel, float (&values)[R][N]) const {
        if (is_half)
            load_as<__half>(rows, channel, values);
        else
            load_as<float>(rows, channel, values);
    }

    template <typename T, typename Row, int R, int N>
    __device__ void store_as(const Row (&rows)[R], int64_t channel,
                             const float (&values)[R][N]) const {
        TC_UNROLL
        for (int i = 0; i < R; i++)
            if (rows[i] >= 0) tc_store_floats(at<T>(rows[i], channel), values[i]);
    }

    template <typename Row, int R, int N>
    __device__ void store(const Row (&rows)[R], int64_t channel, const float (&values)[R][N],
                          int *overflow) const {
        if (!is_half) return store_as<float>(rows, channel, values);
        store_as<__half>(rows, channel, values);
        if (!overflow) return;
        TC_UNROLL
        for (int i = 0; i < R; i++) tc_watch_range(values[i], rows[i] >= 0 ? overflow : nullptr);
    }
};

inline tc_float_rows tc_float_rows_of(const tc_tensor *tensor) {
    if (!tensor) return {};
    return {tensor->data, tc_pitch(tensor), tensor->type == TERCEL_FLOAT16};
}

template <int N>
__device__ __attribute__((noinline)) tc_vector<float, N> tc_activated(tc_activation activation,
                                                                      tc_vector<float, N> row) {
    tc_activate_lanes(activation, row.lanes);
    return row;
}

/* By a call, so that one copy of the rarer activations serves every row. */
template <int N> __device__ inline void tc_activate_apart(tc_activation activation, float (&v)[N]) {
    tc_vector<float, N> row;
    memcpy(&row, v, sizeof row);
    row = tc_activated(activation, row);
    memcpy(v, &row, sizeof row);
}

/* Turns sums into outputs, and stores them. */
struct tc_finisher {
    tc_float_rows y, residual;
    const float *bias;
    int *overflow;
    tc_epilogue epilogue;
    /* A switch would become a table of jumps, which every block has to wait for. */
    bool is_silu, is_clamp;

    template <int N> __device__ void store(float (&sums)[N], int64_t row, int64_t channel) const {
        float one[1][N];
        memcpy(one, sums, sizeof sums);
        finish(one, {row}, channel);
        y.store(row, channel, one[0], overflow);
    }

    template <typename Row, int R, int N>
    __device__ void finish(float (&sums)[R][N], const Row (&residual_rows)[R],
                           int64_t channel) const {
        float shortcut[R][N] = {};
        if (residual.data) residual.load(residual_rows, channel, shortcut);
        if (bias) {
            float offsets[N];
            tc_load_floats(bias + channel, offsets);
            TC_UNROLL
            for (int i = 0; i < R; i++) tc_add(sums[i], offsets);
        }
        if (residual.data && !epilogue.residual_last) tc_add(sums, shortcut);
        activate(sums);
        if (epilogue.rescales)
            tc_map(sums, [&](float x) { return x * epilogue.gain + epilogue.offset; });
        if (residual.data && epilogue.residual_last) tc_add(sums, shortcut);
    }

    template <int R, int N> __device__ void activate(float (&sums)[R][N]) const {
        const tc_activation activation = epilogue.activation;
        if (is_silu) return tc_map(sums, [](float x) { return tc_silu(x); });
        if (is_clamp)
            return tc_map(sums,
                          [=](float x) { return tc_clamp(x, activation.alpha, activation.beta); });
        if (activation.code == TC_COPY) return;
        TC_UNROLL
        for (int i = 0; i < R; i++)
            R == 1 ? tc_activate_lanes(activation, sums[i])
                   : tc_activate_apart(activation, sums[i]);
    }
};

inline tc_finisher tc_finisher_for(const tc_epilogue_operands *finish, const tc_tensor *y) {
    const tc_opcode code = finish->epilogue.activation.code;
    return {tc_float_rows_of(y), tc_float_rows_of(finish->residual),
            finish->bias,        finish->overflow,
            finish->epilogue,    code == TC_SILU,
            code == TC_CLAMP};
}

inline bool tc_finish_has_vectors(const tc_epilogue_operands *finish, const tc_tensor *y,
                                  int lanes) {
    return tc_rows_have_vectors(y, lanes) &&
           (!finish->residual || tc_rows_have_vectors(finish->residual, lanes)) &&
           tc_is_aligned(finish->bias, 16);
}
