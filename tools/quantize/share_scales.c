/* Tensors that share a scale stay int8 while they are moved into each other, which is fast. But
 * scores that share the scale of the pixels beside them all round to 0. So the int8 form spreads
 * backwards from each layer only as far as no tensor that is computed with loses much by it. */
#include "tools/quantize/quantize.h"

#include <math.h>

/* Sharing may cost a tensor two of its bits. */
enum { MOST_WIDENING = 4 };
/* Past this ratio, the narrow part of a concatenation would be left with under four levels. */
enum { MOST_UNLIKE = 32 };

/* A limit of 0 is that of zeros, which any scale holds. */
static double least_limit(double a, double b) {
    return a > 0 && b > 0 ? fmin(a, b) : fmax(a, b);
}

static bool is_fine_enough(double limit, double finest) {
    return isfinite(limit) && (finest == 0 || limit <= MOST_WIDENING * finest);
}

static tc_quantized_tensor *tensor_of(const tc_quantization *q, const tc_value *value) {
    return value ? q->by_value[value->id] : NULL;
}

static void find_limits(const tc_quantization *q, tercel_calibration method, double percentile) {
    for (size_t i = 0; i < q->tensors.count; i++) {
        tc_quantized_tensor *t = q->tensors.items[i];
        t->own_limit =
            t->has_no_range ? INFINITY : tc_histogram_limit(&t->histogram, method, percentile);
        t->limit = t->narrowest_part = t->own_limit;
    }
}

/* What picks from its input may have left the narrow part behind. */
static void find_narrowest_parts(const tc_quantization *q) {
    TC_FOR_NODES (node, q->edit.document.graph) {
        tc_quantized_tensor *whole = node->output_count ? tensor_of(q, node->outputs[0]) : NULL;
        if (!whole || TC_NODE_IS_ANY(node, TC_ONNX_Slice, TC_ONNX_Split, TC_ONNX_Gather)) continue;
        for (size_t i = 0; i < tc_moved_inputs(node); i++) {
            const tc_quantized_tensor *part = tensor_of(q, tc_node_input(node, i));
            if (part)
                whole->narrowest_part = least_limit(whole->narrowest_part, part->narrowest_part);
        }
    }
}

/* A layer reads its whole input with one scale. */
static void finish_layers(const tc_quantization *q) {
    for (tc_quantized_layer *l = q->layers.items; l < q->layers.items + q->layers.count; l++) {
        if (l->report.skipped) continue;
        tc_quantized_tensor *input = tensor_of(q, l->node->inputs[0]);
        if (input->own_limit <= MOST_UNLIKE * input->narrowest_part) {
            input->finest = input->own_limit;
            continue;
        }
        l->report.skipped = "its input joins tensors of very unlike ranges";
        q->is_layer[l->node->id] = false;
    }
}

static tc_status read_as_integers(tc_quantization *q, tc_node *node, size_t input) {
    const tc_integer_use use = {
        .node = node, .input = input, .tensor = q->by_value[node->inputs[input]->id]};
    TC_PUSH(&q->edit.scratch, &q->uses, use);
    use.tensor->integer_uses++;
    return TERCEL_OK;
}

static bool feeds_only_integers(const tc_quantization *q, const tc_node *node) {
    for (size_t i = 0; i < node->output_count; i++) {
        const tc_quantized_tensor *output = tensor_of(q, node->outputs[i]);
        if (!output || output->integer_uses != output->value->use_count) return false;
    }
    return node->output_count > 0;
}

/* The leader of the node's `index`th tensor, counting its outputs and then what it moves. NULL for
 * a constant. */
static tc_quantized_tensor *leader_at(const tc_quantization *q, const tc_node *node, size_t index) {
    tc_quantized_tensor *tensor =
        tensor_of(q, index < node->output_count ? node->outputs[index]
                                                : tc_node_input(node, index - node->output_count));
    return tensor ? tc_scale_leader(tensor) : NULL;
}

static tc_status spread_through_move(tc_quantization *q, tc_node *node) {
    const size_t moved = tc_moved_inputs(node), count = node->output_count + moved;
    if (moved == 0 || !feeds_only_integers(q, node)) return TERCEL_OK;
    double limit = 0, finest = 0;
    for (size_t i = 0; i < count; i++) {
        const tc_quantized_tensor *other = leader_at(q, node, i);
        if (other) limit = fmax(limit, other->limit), finest = least_limit(finest, other->finest);
    }
    if (!is_fine_enough(limit, finest)) return TERCEL_OK;
    tc_quantized_tensor *leader = leader_at(q, node, 0);
    leader->limit = limit;
    leader->finest = finest;
    for (size_t i = 1; i < count; i++) {
        tc_quantized_tensor *other = leader_at(q, node, i);
        if (other && other != leader) other->leader = leader;
        if (other && i >= node->output_count)
            TC_TRY(read_as_integers(q, node, i - node->output_count));
    }
    return TERCEL_OK;
}

/* Its rounding is judged against the sum, of which it may be a small part. */
static tc_status spread_to_shortcut(tc_quantization *q, tc_node *add, size_t input,
                                    const tc_quantized_tensor *sum) {
    tc_quantized_tensor *leader = tc_scale_leader(tensor_of(q, add->inputs[input]));
    if (!sum->integer_uses || !is_fine_enough(leader->limit, sum->own_limit)) return TERCEL_OK;
    leader->finest = least_limit(leader->finest, sum->own_limit);
    return read_as_integers(q, add, input);
}

tc_status tc_share_scales(tc_quantization *q, tercel_calibration method, double percentile) {
    find_limits(q, method, percentile);
    find_narrowest_parts(q);
    finish_layers(q);
    for (tc_node *node = q->edit.document.graph->last; node; node = node->previous) {
        size_t shortcut;
        const tc_value *sum;
        if (q->is_layer[node->id])
            TC_TRY(read_as_integers(q, node, 0));
        else if (tc_find_shortcut(q, node, &shortcut, &sum) && tensor_of(q, node->inputs[shortcut]))
            TC_TRY(spread_to_shortcut(q, node, shortcut, tensor_of(q, sum)));
        else
            TC_TRY(spread_through_move(q, node));
    }
    return TERCEL_OK;
}
