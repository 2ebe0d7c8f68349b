/* Deformable convolution over a plane, as a GridSample and an ordinary convolution. */
#pragma once

#include "engine/graph/builder.h"

/* Index 0 is vertical and 1 horizontal. */
typedef struct tc_deformation {
    int64_t kernel[2], stride[2], dilation[2], pad_begin[2];
} tc_deformation;

/* From float32 X [N,C,H,W], the offsets and perhaps a mask, the value under each tap of each
 * window: [N,C,h,w*taps]. It is written in ONNX's operators of opset 16 or later, and needs no
 * shapes. */
tc_value *tc_emit_deformed_samples(tc_builder *b, const tc_deformation *d, tc_value *x,
                                   tc_value *offsets, tc_value *mask);

/* Applies the weights, [M,C/groups,...], to samples in which a window's taps lie side by side. */
tc_value *tc_emit_deformed_layer(tc_builder *b, tc_value *samples, tc_value *w, tc_value *bias,
                                 int64_t taps, int64_t groups);
