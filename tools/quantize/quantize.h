/* Quantizing a graph as written.
 *
 *   prepare      fold_scales.c, choose.c        which layers may be int8, and what to watch
 *   calibrate    calibrate.c, samples.h         ranges and moments; some samples are held out
 *   correct      equalize.c, weights.c          once for all candidates
 *   search       search.c, judge.h              tries candidates with different float layers
 *   write        ranges.c, place.c, rewrite.c   each candidate, and the result */
#pragma once

#include "tools/edit/edit.h"
#include "tools/quantize/histogram.h"
#include "tools/quantize/moments.h"

typedef struct tc_channel {
    float least, most; /* both start from 0 */
    double sum, squares;
    double gain; /* by equalizing */
} tc_channel;

/* A float32 tensor that is calibrated, as it may get an int8 form. */
typedef struct tc_quantized_tensor {
    tc_value *value;
    tc_histogram histogram;
    bool has_no_range; /* it has held a NaN or an infinity */
    bool is_equalized; /* so only its channels describe it, and not its histogram */
    /* Only for a layer's input: */
    tc_channel *channels;
    int64_t channel_count;
    bool channels_last; /* otherwise they are axis 1 of an image, or axis 0 of a matrix */
    double positions;   /* seen so far, each with a number in every channel */

    tc_range range; /* by the method that is being tried */
} tc_quantized_tensor;

typedef struct tc_quantized_layer {
    tc_node *node;
    int axis; /* of the weights, along the outputs */
    /* What a convolution gives, after any ReLU; NULL if that is not to be rounded. */
    tc_value *result;
    bool is_last; /* it leads to no other that may be quantized */
    tc_moments moments;
    tc_tensor levels, scales; /* of its weights */
    /* Corrected for their rounding, and NULL if there is no place for one. A MatMul's is an operand
     * of the Add after it. */
    const float *bias;
    bool is_int8; /* in the candidate at hand */
    tercel_layer_report report;
} tc_quantized_layer;

typedef struct tc_quantization {
    tc_edit edit; /* the float graph. Its scratch pool holds all of this */
    TC_LIST(tc_quantized_layer) layers;
    TC_LIST(tc_quantized_tensor *) tensors;
    tc_quantized_tensor **by_value;
    size_t value_count; /* later values are constants */
    tc_quantized_layer **by_node;
    /* In the candidate at hand, a result is not rounded before it is added to another. */
    bool adds_exactly;
} tc_quantization;

/* These two give NULL for what is not calibrated, and for a node that stays float anyway. */
static inline tc_quantized_tensor *tc_tensor_of(const tc_quantization *q, const tc_value *value) {
    return value && value->id < q->value_count ? q->by_value[value->id] : NULL;
}

static inline tc_quantized_layer *tc_layer_of(const tc_quantization *q, const tc_node *node) {
    tc_quantized_layer *layer = node ? q->by_node[node->id] : NULL;
    return layer && !layer->report.skipped ? layer : NULL;
}

#define TC_FOR_LAYERS(layer, q)                                                                    \
    for (tc_quantized_layer * (layer) = (q)->layers.items;                                         \
         (layer) < (q)->layers.items + (q)->layers.count; (layer)++)                               \
        if (!(layer)->report.skipped)

static inline bool tc_is_float_constant(const tc_value *value) {
    return value && value->constant && value->tensor.type == TERCEL_FLOAT32;
}

/* fold_scales.c: takes BatchNormalization, and constant scales and shifts, into the Conv before. */
tc_status tc_fold_scales(tc_graph *graph);

/* ---- choose.c ---- */

/* Lists the layers, and the tensors to calibrate. */
tc_status tc_choose_quantized(tc_quantization *q, tercel_patterns excluded_nodes);

/* Fails, with the first one's reason, if every layer stays float. */
tc_status tc_require_layers(const tc_quantization *q);

/* How many of its inputs, from the first, the node only moves or picks from. */
size_t tc_moved_inputs(const tc_node *node);

/* If nothing but a SiLU reads `x`, the Sigmoid in it. Its one reader is then the Mul. */
const tc_node *tc_find_silu(const tc_value *x);

/* Whether the node is the Add of a residual block that leads to a layer, and which of its inputs is
 * the shortcut. */
bool tc_find_shortcut(const tc_quantization *q, const tc_node *node, size_t *input,
                      const tc_value **sum);

/* ---- calibrate.c ---- */

/* Checks what a run has given for the tensor and, if it `counts`, takes note of it. */
tc_status tc_note_tensor(const tc_quantization *q, tc_pool *scratch, tc_quantized_tensor *notes,
                         const tc_tensor *tensor, bool counts);

/* Fails unless every layer's input has had a value. */
tc_status tc_require_calibrated(const tc_quantization *q);

/* ---- ranges.c ---- */

/* 256 unsigned levels that cover a range. */
typedef struct tc_grid {
    float scale;
    uint8_t zero;
} tc_grid;

tc_grid tc_grid_for(tc_range range);

/* Widens the range before a rounded SiLU a little, until none of its levels falls between two
 * others. Runtimes would round that one differently, and later layers spread the difference. */
tc_range tc_avoid_silu_ties(tc_range input, tc_range output);

void tc_find_ranges(const tc_quantization *q, tercel_calibration method, double percentile);

/* Leaves in float the layers that read a concatenation of very unlike ranges. */
tc_status tc_skip_unlike_inputs(tc_quantization *q);

/* Describes a layer's input, which is rounded to `grid`, in its report. */
void tc_report_input(const tc_quantized_tensor *input, tc_grid grid, tercel_layer_report *report);

/* equalize.c: evens out the channels between two layers, which changes no result of the graph. */
tc_status tc_equalize(tc_quantization *q);

/* ---- weights.c ---- */

/* Rounds every layer's weights and corrects its bias. The ranges are the narrowest to be tried. */
tc_status tc_round_weights(tc_quantization *q);

/* The node and the input of it that hold the layer's bias, or could; NULL if there is none. */
tc_node *tc_find_bias(const tc_quantized_layer *layer, size_t *input);

/* ---- place.c ---- */

/* How a value is rounded in one candidate. */
typedef struct tc_rounding_plan {
    size_t integer_uses;
    bool for_all_uses;
    /* Tensors that are only moved into each other may share a range: that of the end of this chain.
     * It holds them all, and `finest` is the least width that arithmetic on one of them asks for.
     */
    struct tc_rounding_plan *leader;
    tc_range range;
    double finest;
} tc_rounding_plan;

/* A use of a value that is to read its int8 form. */
typedef struct tc_integer_use {
    const tc_node *node;
    size_t input;
} tc_integer_use;

typedef struct tc_placement {
    tc_rounding_plan *by_value;
    TC_LIST(tc_integer_use) uses;
} tc_placement;

/* Decides for the layers that are int8 which uses read an int8 form, and with what range. */
tc_status tc_place_roundings(const tc_quantization *q, tc_pool *pool, tc_placement *placement);

static inline tc_rounding_plan *tc_leader_of(tc_rounding_plan *plan) {
    while (plan->leader) plan = plan->leader;
    return plan;
}

/* rewrite.c: a copy of the float graph in `pool` with those layers in int8. It completes their
 * reports. */
tc_status tc_write_candidate(const tc_quantization *q, tc_pool *pool, tc_document *candidate);
