/* Depthwise convolution, a row of output at a time. */
#pragma once

#include "engine/cpu/kernels/opcodes.h"
#include "engine/cpu/kernels/weights.h"

#define tc_prepare_depthwise TC_ISA(tc_prepare_depthwise)
#define tc_depthwise_row TC_ISA(tc_depthwise_row)

enum { TC_DEPTHWISE_MOST_ROWS = 32 };

typedef struct tc_depthwise {
    tc_window2d window;
    int64_t height, width, channels; /* of the input */
    int64_t group;                   /* the channels of one group */
    tc_finish finish;
    tc_packed weights;
} tc_depthwise;

typedef struct tc_depthwise_args {
    /* The input row under each row of the window; NULL outside the image. */
    const float *rows[TC_DEPTHWISE_MOST_ROWS];
    int64_t pitch;
    const float *packed, *bias;
    tc_rows y;
} tc_depthwise_args;

/* `first_input` is where the layer's inputs start among the node's. */
tc_status tc_prepare_depthwise(tc_setup *setup, const tc_conv_params *params, const tc_shape *x,
                               size_t first_input, tc_depthwise *depthwise);

/* Leaves what tc_finish_rows() does undone. */
void tc_depthwise_row(const tc_depthwise *depthwise, const tc_depthwise_args *args);
