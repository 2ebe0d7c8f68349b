/* Quantizing a graph as written: prepare it, choose the layers, calibrate, share out the scales,
 * and rewrite. */
#pragma once

#include "tools/edit/edit.h"
#include "tools/quantize/histogram.h"

/* The first in which DequantizeLinear takes a scale for each channel. */

/* A float32 tensor that is calibrated, as it may get an int8 form. */
typedef struct tc_quantized_tensor {
    tc_value *value;
    tc_histogram histogram;
    bool has_no_range; /* it has held a NaN or an infinity */
    bool is_layer_input;
    double own_limit;
    double narrowest_part; /* the least limit, above 0, of what was concatenated into it */
    size_t integer_uses;
    /* Tensors that are only moved into each other may share a scale: that of the end of this chain.
     * Its `limit` holds them all, and `finest` is the least that arithmetic on one of them asks
     * for. */
    struct tc_quantized_tensor *leader;
    double limit, finest;
    tc_value *rounded; /* what its DequantizeLinear gives, once that exists */
} tc_quantized_tensor;

typedef struct tc_quantized_layer {
    tc_node *node;
    int axis; /* of the weights, along the outputs */
    tercel_layer_report report;
} tc_quantized_layer;

/* A use of a tensor that is to read its int8 form. */
typedef struct tc_integer_use {
    tc_node *node;
    size_t input;
    tc_quantized_tensor *tensor;
} tc_integer_use;

typedef struct tc_quantization {
    tc_edit edit; /* its scratch pool holds all of this */
    TC_LIST(tc_quantized_layer) layers;
    TC_LIST(tc_quantized_tensor *) tensors;
    TC_LIST(tc_integer_use) uses;
    tc_quantized_tensor **by_value;
    bool *is_layer; /* by node: it is quantized */
} tc_quantization;

/* fold_scales.c: takes BatchNormalization, and constant scales and shifts, into the Conv before. */
tc_status tc_fold_scales(tc_graph *graph);

/* ---- choose.c ---- */

/* Lists the layers, and the tensors to calibrate. */
tc_status tc_choose_quantized(tc_quantization *q, tercel_patterns excluded_nodes);

/* How many of its inputs, from the first, the node only moves or picks from. */
size_t tc_moved_inputs(const tc_node *node);

/* Whether the node is the Add of a residual block that leads to a layer, and which of its inputs is
 * the shortcut. */
bool tc_find_shortcut(const tc_quantization *q, const tc_node *node, size_t *input,
                      const tc_value **sum);

/* share_scales.c: decides by the histograms which uses read an int8 form, and with what scale. */
tc_status tc_share_scales(tc_quantization *q, tercel_calibration method, double percentile);

/* rewrite.c: adds the nodes, and completes the layers' reports. */
tc_status tc_rewrite_quantized(tc_quantization *q);

static inline tc_quantized_tensor *tc_scale_leader(tc_quantized_tensor *tensor) {
    while (tensor->leader) tensor = tensor->leader;
    return tensor;
}

static inline bool tc_is_float_constant(const tc_value *value) {
    return value && value->constant && value->tensor.type == TERCEL_FLOAT32;
}
