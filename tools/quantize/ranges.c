/* Each tensor's own range, from its calibration. */
#include "tools/quantize/quantize.h"

#include <math.h>

/* Past this ratio, the narrow part of a concatenation would be left with under eight levels. */
enum { MOST_UNLIKE = 32 };

/* Any scale holds a tensor of zeros. */
tc_grid tc_grid_for(tc_range range) {
    const double width = tc_width(range) > 0 ? tc_width(range) : 1;
    const float scale = fmaxf((float)(width / UINT8_MAX), 0x1p-32F);
    return (tc_grid){.scale = scale, .zero = (uint8_t)fmin(rint(-range.low / scale), UINT8_MAX)};
}

/* Within what float32 and an approximate sigmoid can be off by. */
static bool is_near_tie(double steps) {
    return fabs(steps - floor(steps) - 0.5) < 0x1p-13;
}

static bool silu_has_ties(tc_grid input, tc_grid output) {
    for (int level = 0; level <= UINT8_MAX; level++) {
        const double x = (level - input.zero) * (double)input.scale,
                     gate = UINT8_MAX / (1 + exp(-x));
        if (x != 0 && (is_near_tie(gate) || is_near_tie(x * rint(gate) / UINT8_MAX / output.scale)))
            return true;
    }
    return false;
}

tc_range tc_avoid_silu_ties(tc_range input, tc_range output) {
    enum { MOST_TRIES = 16 }; /* of which about one in eight fails */
    const double widening = 1 + 0x1p-12;
    for (int i = 0; i < MOST_TRIES && silu_has_ties(tc_grid_for(input), tc_grid_for(output)); i++)
        input = (tc_range){.low = input.low * widening, .high = input.high * widening};
    return input;
}

/* The activation that reads `x` gives 0 from here down, so no level need be spent there. Below the
 * first, a sigmoid is less than half of one of 255 steps. */
static double floor_of(const tc_value *x) {
    if (tc_find_silu(x)) return -6.25;
    return tc_node_is(tc_sole_consumer(x), TC_ONNX_HardSwish) ? -3 : -INFINITY;
}

static tc_range range_of_channels(const tc_quantized_tensor *t) {
    tc_range range = {0};
    for (const tc_channel *c = t->channels; c < t->channels + t->channel_count; c++)
        range = (tc_range){.low = fmin(range.low, c->least), .high = fmax(range.high, c->most)};
    return range;
}

void tc_find_ranges(const tc_quantization *q, tercel_calibration method, double percentile) {
    for (size_t i = 0; i < q->tensors.count; i++) {
        tc_quantized_tensor *t = q->tensors.items[i];
        t->range = t->is_equalized ? range_of_channels(t)
                                   : tc_histogram_range(&t->histogram, method, percentile);
        t->range.low = fmax(t->range.low, floor_of(t->value));
        if (t->has_no_range) t->range.high = INFINITY;
    }
}

/* The least width, above 0, of what was concatenated into each tensor. What picks from its input
 * may have left the narrow part behind. */
static void find_narrowest_parts(const tc_quantization *q, double *narrowest) {
    for (size_t i = 0; i < q->tensors.count; i++) {
        const tc_quantized_tensor *t = q->tensors.items[i];
        narrowest[t->value->id] = tc_width(t->range) > 0 ? tc_width(t->range) : INFINITY;
    }
    TC_FOR_NODES (node, q->edit.document.graph) {
        if (!node->output_count ||
            TC_NODE_IS_ANY(node, TC_ONNX_Slice, TC_ONNX_Split, TC_ONNX_Gather))
            continue;
        double *whole = &narrowest[node->outputs[0]->id];
        for (size_t i = 0; i < tc_moved_inputs(node); i++)
            if (tc_tensor_of(q, tc_node_input(node, i)))
                *whole = fmin(*whole, narrowest[node->inputs[i]->id]);
    }
}

/* A layer reads its whole input with one scale. */
tc_status tc_skip_unlike_inputs(tc_quantization *q) {
    double *narrowest;
    TC_NEW(narrowest, &q->edit.scratch, q->value_count);
    find_narrowest_parts(q, narrowest);
    TC_FOR_LAYERS (layer, q) {
        const tc_value *x = layer->node->inputs[0];
        if (tc_width(tc_tensor_of(q, x)->range) <= MOST_UNLIKE * narrowest[x->id]) continue;
        layer->report.skipped = "its input joins tensors of very unlike ranges";
    }
    return tc_require_layers(q);
}

/* Nothing of an equalized tensor is clipped, so its error is that of rounding alone. */
static double rounding_error(const tc_quantized_tensor *t, double step) {
    double squares = 0;
    for (int64_t c = 0; c < t->channel_count; c++) squares += t->channels[c].squares;
    return step * sqrt(t->positions * (double)t->channel_count / 12 / squares);
}

void tc_report_input(const tc_quantized_tensor *input, tc_grid grid, tercel_layer_report *report) {
    const tc_range held = {.low = -(double)grid.scale * grid.zero,
                           .high = (double)grid.scale * (UINT8_MAX - grid.zero)};
    const tc_range seen = input->is_equalized ? range_of_channels(input)
                                              : (tc_range){.low = input->histogram.minimum,
                                                           .high = input->histogram.maximum};
    report->minimum = seen.low;
    report->maximum = seen.high;
    report->limit = fmax(-held.low, held.high);
    report->input_error = input->is_equalized ? rounding_error(input, grid.scale)
                                              : tc_histogram_error(&input->histogram, held);
}
