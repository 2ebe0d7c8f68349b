/* Reading quantized levels, and the epilogue that makes them. */
#pragma once

#include "cuda/kernels/activation.cuh"
#include "cuda/kernels/integer.h"
#include "cuda/kernels/window.cuh"

/* Levels of either type, read as signed: an unsigned one comes out 128 smaller. */
struct tc_level_image : tc_image<uint8_t> {
    int flip;

    template <int N> __device__ void load(const uint8_t *source, int (&levels)[N]) const {
        const auto bytes = *reinterpret_cast<const tc_vector<uint8_t, N> *>(source);
        for (int lane = 0; lane < N; lane++)
            levels[lane] = (bytes.lanes[lane] ^ flip ^ 0x80) - 0x80;
    }
};

inline int tc_flip_of(tercel_type type) {
    return type == TERCEL_UINT8 ? 0x80 : 0;
}

inline tc_level_image tc_levels_of(const tc_tensor *x) {
    return {tc_image_for<uint8_t>(x), tc_flip_of(x->type)};
}

template <int N>
__device__ void tc_store_levels(uint8_t *target, const int (&levels)[N], int flip) {
    tc_vector<uint8_t, N> bytes;
    for (int lane = 0; lane < N; lane++) bytes.lanes[lane] = (uint8_t)(levels[lane] ^ flip);
    tc_store_vector(target, bytes);
}

/* The levels that real numbers are rounded to; none if the scale is 0. */
struct tc_rounding {
    float scale, below, above;

    __device__ float steps(float x) const {
        return rintf(tc_clamp(x / scale, below, above));
    }
};

inline tc_rounding tc_rounding_to(tc_levels levels) {
    if (!tc_is_level_type(levels.type)) return {};
    return {levels.scale, tc_steps_below(levels), tc_steps_above(levels)};
}

struct tc_level_finisher {
    void *y;
    int64_t pitch;
    tc_level_image residual;
    tc_rounding first, last;
    tc_activation activation;
    int residual_last, residual_zero, y_zero, y_nan;
    float residual_scale;
    const uint8_t *table;

    template <int N>
    __device__ void add_residual(float (&v)[N], int64_t row, int64_t channel) const {
        int levels[N];
        residual.load(residual.data + row * residual.pitch + channel, levels);
        for (int lane = 0; lane < N; lane++)
            v[lane] = fmaf((float)(levels[lane] - residual_zero), residual_scale, v[lane]);
    }

    template <int N> __device__ void store(float (&v)[N], int64_t row, int64_t channel) const {
        if (first.scale != 0) tc_map(v, [&](float x) { return first.steps(x) * first.scale; });
        if (residual.data && !residual_last) add_residual(v, row, channel);
        tc_activate_lanes(activation, v);
        if (residual.data && residual_last) add_residual(v, row, channel);
        const int64_t at = row * pitch + channel;
        if (last.scale == 0) return tc_store_floats(static_cast<float *>(y) + at, v);
        int levels[N];
        for (int lane = 0; lane < N; lane++)
            levels[lane] = isnan(v[lane]) ? y_nan : (int)last.steps(v[lane]) + y_zero;
        for (int lane = 0; table && lane < N; lane++) levels[lane] = table[levels[lane] & 0xFF];
        tc_store_levels(static_cast<uint8_t *>(y) + at, levels, 0);
    }
};

inline tc_level_finisher tc_level_finisher_for(const tc_integer_finish *finish) {
    const tc_integer_conv_params *p = finish->params;
    return {finish->y->data,
            tc_pitch(finish->y),
            finish->residual ? tc_levels_of(finish->residual) : tc_level_image{},
            tc_rounding_to(p->round),
            tc_rounding_to(p->y),
            p->conv.epilogue.activation,
            p->conv.epilogue.residual_last,
            p->residual.zero - tc_flip_of(p->residual.type),
            p->y.zero,
            p->y.nan,
            p->residual.scale,
            finish->table ? static_cast<const uint8_t *>(finish->table->data) : nullptr};
}
