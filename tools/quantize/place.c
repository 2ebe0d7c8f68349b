/* Decides where a candidate rounds. Tensors that share a range stay int8 while they are moved into
 * each other, which is fast. But scores that share the range of the pixels beside them all round to
 * 0. So the int8 form spreads backwards from each layer only as far as no tensor that is computed
 * with loses much by it. */
#include "tools/quantize/quantize.h"

#include <math.h>

/* Sharing may cost a tensor two of its bits. */
enum { MOST_WIDENING = 4 };

typedef struct placer {
    const tc_quantization *q;
    tc_pool *pool;
    tc_placement *placement;
} placer;

/* A width of 0 is that of zeros, which any range holds. */
static double least_width(double a, double b) {
    return a > 0 && b > 0 ? fmin(a, b) : fmax(a, b);
}

static bool is_fine_enough(tc_range range, double finest) {
    return isfinite(tc_width(range)) && (finest == 0 || tc_width(range) <= MOST_WIDENING * finest);
}

/* NULL for a value that is not calibrated. */
static tc_rounding_plan *plan_of(const placer *p, const tc_value *value) {
    return tc_tensor_of(p->q, value) ? &p->placement->by_value[value->id] : NULL;
}

static tc_status read_as_integers(const placer *p, const tc_node *node, size_t input) {
    TC_PUSH(p->pool, &p->placement->uses, ((tc_integer_use){.node = node, .input = input}));
    plan_of(p, node->inputs[input])->integer_uses++;
    return TERCEL_OK;
}

static bool feeds_only_integers(const placer *p, const tc_node *node) {
    for (size_t i = 0; i < node->output_count; i++) {
        const tc_rounding_plan *output = plan_of(p, node->outputs[i]);
        if (!output || output->integer_uses != node->outputs[i]->use_count) return false;
    }
    return node->output_count > 0;
}

/* The leader of the node's `index`th tensor, counting its outputs and then what it moves. NULL for
 * a constant. */
static tc_rounding_plan *leader_at(const placer *p, const tc_node *node, size_t index) {
    tc_rounding_plan *plan =
        plan_of(p, index < node->output_count ? node->outputs[index]
                                              : tc_node_input(node, index - node->output_count));
    return plan ? tc_leader_of(plan) : NULL;
}

static tc_status spread_through_move(const placer *p, const tc_node *node) {
    const size_t moved = tc_moved_inputs(node), count = node->output_count + moved;
    if (moved == 0 || !feeds_only_integers(p, node)) return TERCEL_OK;
    tc_range all = {0};
    double finest = 0;
    for (size_t i = 0; i < count; i++) {
        const tc_rounding_plan *other = leader_at(p, node, i);
        if (!other) continue;
        all = (tc_range){.low = fmin(all.low, other->range.low),
                         .high = fmax(all.high, other->range.high)};
        finest = least_width(finest, other->finest);
    }
    if (!is_fine_enough(all, finest)) return TERCEL_OK;
    tc_rounding_plan *leader = leader_at(p, node, 0);
    leader->range = all;
    leader->finest = finest;
    for (size_t i = 1; i < count; i++) {
        tc_rounding_plan *other = leader_at(p, node, i);
        if (other && other != leader) other->leader = leader;
        if (other && i >= node->output_count)
            TC_TRY(read_as_integers(p, node, i - node->output_count));
    }
    return TERCEL_OK;
}

/* Its rounding is judged against the sum, of which it may be a small part. */
static tc_status spread_to_shortcut(const placer *p, const tc_node *add, size_t input,
                                    const tc_value *sum) {
    tc_rounding_plan *leader = tc_leader_of(plan_of(p, add->inputs[input]));
    const double width = tc_width(tc_tensor_of(p->q, sum)->range);
    if (!plan_of(p, sum)->integer_uses || !is_fine_enough(leader->range, width)) return TERCEL_OK;
    leader->finest = least_width(leader->finest, width);
    return read_as_integers(p, add, input);
}

static tc_status spread(const placer *p, const tc_node *node) {
    const tc_quantized_layer *layer = tc_layer_of(p->q, node);
    size_t shortcut;
    const tc_value *sum;
    if (layer && layer->is_int8) return read_as_integers(p, node, 0);
    if (tc_find_shortcut(p->q, node, &shortcut, &sum) && plan_of(p, node->inputs[shortcut]))
        return spread_to_shortcut(p, node, shortcut, sum);
    return spread_through_move(p, node);
}

static void round_silu(const placer *p, const tc_node *sigmoid, tc_rounding_plan *input) {
    const tc_node *product = tc_sole_consumer(sigmoid->outputs[0]);
    if (!feeds_only_integers(p, product)) return;
    p->placement->by_value[sigmoid->outputs[0]->id] =
        (tc_rounding_plan){.for_all_uses = true, .range = {.high = 1}};
    const tc_range output = tc_leader_of(plan_of(p, product->outputs[0]))->range;
    input->range = tc_avoid_silu_ties(input->range, output);
}

/* ONNX Runtime runs a node in integers only if it is rounded on both sides. It drops a ReLU only if
 * the rounding after it has no negative levels, and otherwise needs the same rounding before it. */
static void round_result(const placer *p, const tc_quantized_layer *layer) {
    tc_rounding_plan *result = plan_of(p, layer->result), *all = p->placement->by_value;
    if (!result || !isfinite(tc_width(result->range))) return;
    if (p->q->adds_exactly && tc_node_is(tc_sole_consumer(layer->result), TC_ONNX_Add)) return;
    result->for_all_uses = true;
    const tc_value *sums = layer->node->outputs[0];
    if (sums != layer->result && tc_grid_for(tc_leader_of(result)->range).zero != 0)
        all[sums->id] = (tc_rounding_plan){.for_all_uses = true, .leader = result};
    const tc_node *sigmoid = tc_find_silu(layer->result);
    if (sigmoid) round_silu(p, sigmoid, result);
}

tc_status tc_place_roundings(const tc_quantization *q, tc_pool *pool, tc_placement *placement) {
    const placer p = {.q = q, .pool = pool, .placement = placement};
    *placement = (tc_placement){0};
    TC_NEW(placement->by_value, pool, q->value_count);
    for (size_t i = 0; i < q->tensors.count; i++)
        plan_of(&p, q->tensors.items[i]->value)->range = q->tensors.items[i]->range;
    TC_FOR_LAYERS (layer, q) {
        tc_rounding_plan *input = plan_of(&p, layer->node->inputs[0]);
        if (layer->is_int8) input->finest = tc_width(input->range);
    }
    for (const tc_node *node = q->edit.document.graph->last; node; node = node->previous)
        TC_TRY(spread(&p, node));
    TC_FOR_LAYERS (layer, q)
        if (layer->is_int8) round_result(&p, layer);
    return TERCEL_OK;
}
