/* Rounds a layer's weights, with a scale for each output. Each rounding makes up for those before
 * it, as moments.h describes. What is left shifts each output on average, by its errors times the
 * means of the input's channels, and the bias takes that back. */
#include "tools/quantize/quantize.h"

#include <math.h>

/* Without VNNI, x86 adds two products of a level and a weight in 16 bits. 2 * 255 * 64 fits, so
 * such weights never saturate in any runtime. No runtime runs a depthwise layer that way. */
enum { LARGEST_WEIGHT = 64, LARGEST_DEPTHWISE_WEIGHT = INT8_MAX };

enum { X, W, BIAS };

/* Weights seen as [outputs, depth]. */
typedef struct weights {
    const tc_moments *moments;
    const tc_channel
        *channels; /* of the input; NULL if another layer reads that along another axis */
    const float *values;
    int64_t outputs, depth, taps, output_stride, depth_stride;
    float largest_level;
    int8_t *levels;
    float *scales;
    double noise, signal;
} weights;

static bool is_vector_of(const tc_value *value, int64_t count) {
    return tc_is_float_constant(value) && tc_count(&value->tensor) == count &&
           tc_shape_last(&value->tensor.shape) == count;
}

tc_node *tc_find_bias(const tc_quantized_layer *layer, size_t *input) {
    tc_node *node = layer->node;
    *input = BIAS;
    if (tc_node_is(node, TC_ONNX_MatMul)) {
        node = tc_sole_consumer(node->outputs[0]);
        if (!tc_node_is(node, TC_ONNX_Add)) return NULL;
        *input = node->inputs[0] == layer->node->outputs[0];
    }
    const tc_value *bias = tc_node_input(node, *input);
    const bool is_scaled =
        tc_written_number(node, "alpha", 1) != 1 || tc_written_number(node, "beta", 1) != 1;
    const int64_t outputs = layer->node->inputs[W]->tensor.shape.dims[layer->axis];
    return !is_scaled && (!bias || is_vector_of(bias, outputs)) ? node : NULL;
}

static int64_t index_of(const weights *w, int64_t output, int64_t k) {
    return output * w->output_stride + k * w->depth_stride;
}

static const tc_channel *channel_of(const weights *w, int64_t group, int64_t k) {
    return &w->channels[(group * w->depth + k) / w->taps];
}

/* False if a weight is not finite. */
static bool find_scale(weights *w, int64_t output, float least_scale) {
    float largest = 0;
    for (int64_t k = 0; k < w->depth; k++) {
        const float value = w->values[index_of(w, output, k)];
        if (!isfinite(value)) return false;
        largest = fmaxf(largest, fabsf(value));
    }
    w->scales[output] = fmaxf(largest / w->largest_level, least_scale);
    return true;
}

static void round_block(weights *w, int64_t output, int64_t first, float (*shares)[TC_MOST_BLOCK]) {
    enum { AT_ONCE = 8 }; /* which the compiler makes vectors of */
    float owed[TC_MOST_BLOCK] = {0};
    for (int64_t j = tc_block_length(w->moments, first) - 1; j >= 0; j--) {
        const int64_t at = index_of(w, output, first + j);
        const float steps = w->values[at] / w->scales[output];
        const float level =
            fminf(fmaxf(rintf(steps + owed[j]), -w->largest_level), w->largest_level);
        w->levels[at] = (int8_t)level;
        for (int64_t some = 0; some < j; some += AT_ONCE)
            for (int i = 0; i < AT_ONCE; i++)
                owed[some + i] += shares[j][some + i] * (steps - level);
    }
}

static void round_group(weights *w, int64_t group, float (*shares)[TC_MOST_BLOCK]) {
    const int64_t outputs = w->outputs / w->moments->groups;
    double gains[TC_MOST_BLOCK];
    for (int64_t first = 0; first < w->depth; first += w->moments->block) {
        for (int64_t j = 0; j < tc_block_length(w->moments, first); j++)
            gains[j] = w->channels ? channel_of(w, group, first + j)->gain : 1;
        tc_find_compensation(w->moments, group, first, gains, shares);
        for (int64_t output = group * outputs; output < (group + 1) * outputs; output++)
            round_block(w, output, first, shares);
    }
}

/* Adds the output's errors to the totals, and gives what they have shifted it by over all
 * positions. */
static double total_errors(weights *w, int64_t output) {
    const int64_t group = output / (w->outputs / w->moments->groups);
    double shift = 0;
    for (int64_t k = 0; k < w->depth; k++) {
        const int64_t at = index_of(w, output, k);
        const double value = w->values[at],
                     error = (double)w->levels[at] * w->scales[output] - value;
        w->noise += error * error;
        w->signal += value * value;
        if (w->channels) shift += error * channel_of(w, group, k)->sum;
    }
    return shift;
}

static tc_status start_weights(tc_pool *pool, const tc_quantized_layer *layer,
                               const tc_quantized_tensor *input, weights *w) {
    const tc_tensor *floats = &layer->node->inputs[W]->tensor;
    const tc_moments *m = &layer->moments;
    const int64_t outputs = floats->shape.dims[layer->axis], taps = m->kernel[0] * m->kernel[1];
    const bool is_depthwise = m->groups > 1 && m->groups == outputs && m->depth == taps;
    const bool has_same_channels = input->channels_last == m->channels_last &&
                                   input->channel_count * taps == m->groups * m->depth;
    *w = (weights){.moments = m,
                   .channels = has_same_channels ? input->channels : NULL,
                   .values = floats->data,
                   .outputs = outputs,
                   .depth = m->depth,
                   .taps = taps,
                   .output_stride = layer->axis ? 1 : m->depth,
                   .depth_stride = layer->axis ? outputs : 1,
                   .largest_level = is_depthwise ? LARGEST_DEPTHWISE_WEIGHT : LARGEST_WEIGHT};
    TC_NEW(w->levels, pool, (size_t)tc_count(floats));
    TC_NEW(w->scales, pool, (size_t)outputs);
    return TERCEL_OK;
}

static tc_status round_layer(tc_quantization *q, tc_quantized_layer *layer,
                             float (*shares)[TC_MOST_BLOCK]) {
    const tc_quantized_tensor *input = tc_tensor_of(q, layer->node->inputs[X]);
    const double input_scale = tc_grid_for(input->range).scale;
    size_t place;
    const tc_node *holder = tc_find_bias(layer, &place);
    const tc_value *old = holder ? tc_node_input(holder, place) : NULL;
    weights w;
    float *bias;
    TC_TRY(start_weights(q->edit.document.graph->pool, layer, input, &w));
    TC_NEW(bias, &q->edit.scratch, (size_t)w.outputs);
    for (int64_t c = 0; c < w.outputs; c++) {
        bias[c] = old ? (float)tc_real_at(&old->tensor, c) : 0;
        /* The bias becomes int32 steps of the two scales' product, which must not overflow. */
        const float least_scale = fmaxf((float)(fabsf(bias[c]) * 0x1p-30 / input_scale), 0x1p-32F);
        TC_REQUIRE(isfinite(bias[c]) && find_scale(&w, c, least_scale), "a weight is not finite");
    }
    for (int64_t group = 0; group < layer->moments.groups; group++) round_group(&w, group, shares);
    for (int64_t c = 0; c < w.outputs; c++)
        bias[c] -= (float)(total_errors(&w, c) / input->positions);
    layer->levels = (tc_tensor){
        .type = TERCEL_INT8, .shape = layer->node->inputs[W]->tensor.shape, .data = w.levels};
    layer->scales =
        (tc_tensor){.type = TERCEL_FLOAT32, .shape = TC_SHAPE(w.outputs), .data = w.scales};
    layer->bias = holder ? bias : NULL;
    layer->report.weight_error = w.signal > 0 ? sqrt(w.noise / w.signal) : 0;
    return TERCEL_OK;
}

tc_status tc_round_weights(tc_quantization *q) {
    float(*shares)[TC_MOST_BLOCK];
    TC_NEW(shares, &q->edit.scratch, TC_MOST_BLOCK);
    TC_FOR_LAYERS (layer, q) TC_TRY(tc_node_blame(layer->node, round_layer(q, layer, shares)));
    return TERCEL_OK;
}
