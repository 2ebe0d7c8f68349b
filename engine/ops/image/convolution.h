/* What the plain, transposed, deformable and quantized convolutions share. */
#pragma once

#include "engine/ops/image/window.h"

/* The parameters of "Conv" and "ConvTranspose". */
typedef struct tc_convolution_spec {
    tc_window_spec window;
    int64_t groups;
} tc_convolution_spec;

/* Fitted to an image and weights. */
typedef struct tc_convolution {
    tc_window window;
    int64_t batch, groups;
    int64_t inputs, outputs; /* channels in each group */
    tc_shape result;
} tc_convolution;

/* A `parse` for tc_convolution_spec. */
tc_status tc_parse_convolution(tc_parse *p, void *params);

/* These check the shapes, but not the types. `bias` may be NULL. */
tc_status tc_fit_convolution(const tc_convolution_spec *spec, const tc_tensor *x,
                             const tc_tensor *w, const tc_tensor *bias, tc_convolution *conv);

/* The reference kernels. They take any numeric types, and sum in double precision. */
tc_status tc_convolve(tc_pool *scratch, const tc_convolution *conv, const tc_tensor *x,
                      const tc_tensor *w, const tc_tensor *bias, const tc_tensor *y);
tc_status tc_convolve_transposed(tc_pool *scratch, const tc_convolution *conv, const tc_tensor *x,
                                 const tc_tensor *w, const tc_tensor *bias, const tc_tensor *y);
