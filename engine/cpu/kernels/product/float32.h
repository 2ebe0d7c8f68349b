/* The float32 microkernel. */
#pragma once

#include "engine/cpu/kernels/product/microkernel.h"

#define tc_float32_multiply TC_ISA(tc_float32_multiply)
#define tc_multiply_first_layer TC_ISA(tc_multiply_first_layer)

void tc_float32_multiply(const tc_gemm_args *args);

/* The usual first layer: windows of three-channel pixels at stride 2, and few outputs. */
enum { TC_FIRST_LAYER_PITCH = 6, TC_FIRST_LAYER_ROWS = 12, TC_FIRST_LAYER_VECTORS = 2 };

static inline bool tc_suits_first_layer(const tc_gemm_args *g) {
    return g->a.pitch == TC_FIRST_LAYER_PITCH && g->rows >= TC_FIRST_LAYER_ROWS &&
           g->columns <= TC_FIRST_LAYER_VECTORS * TC_LANES && !g->accumulates && !g->residual.data;
}

void tc_multiply_first_layer(const tc_gemm_args *args);
