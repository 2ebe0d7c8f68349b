/* Offers two products around a softmax as one TC_PRIM_Attention, with the scales, the mask
 * and all movement on both sides.
 *
 * The match goes backwards from the second product, and holds each tensor as [batch, heads, tokens,
 * elements]. So it does not matter which of them a file keeps transposed, or where it reshapes. */
#include "engine/graph/weight.h"
#include "engine/passes/fusions/heads.h"
#include "engine/passes/match.h"
#include "engine/passes/needs.h"
#include "engine/passes/offer.h"
#include "engine/passes/passes.h"
#include "engine/passes/terms.h"

#include <math.h>
#include <string.h>

/* The scores are [batch, heads, queries, keys]. */
enum { QUERY = TC_AXIS_TOKEN, KEY = TC_AXIS_ELEMENT };

/* What the device's kernel reads: its type, in aligned runs of so many elements. */
typedef struct format {
    tercel_type type;
    int multiple;
} format;

typedef struct match {
    format format;
    tc_strided inputs[TC_ATTENTION_INPUTS], output;
    /* The input's strides are those that its value will have with the last two axes swapped. */
    bool needs_transpose[TC_ATTENTION_INPUTS];
    double scale;
    bool clears_nan;
} match;

/* ---- Products -------------------------------------------------------------------------------- */

static int other_side(int side) {
    return side == TC_IN_X ? TC_IN_W : TC_IN_X;
}

static bool is_product(const tc_node *node, format f) {
    if (!node || !tc_node_is(node, TC_PRIM_MatMul)) return false;
    const tc_epilogue *epilogue = node->params;
    return node->inputs[TC_IN_X]->tensor.type == f.type && !tc_node_input(node, TC_IN_SCALE) &&
           epilogue->activation.code == TC_COPY && !epilogue->channels;
}

static bool has_addend(const tc_node *product) {
    return tc_node_input(product, TC_IN_BIAS) || tc_node_input(product, TC_IN_RESIDUAL);
}

/* From a product's output to its operand on `side`, which must not vary along the axis `summed`.
 * That axis becomes the one that the product sums over. */
static bool enter_product(tc_strided *s, int side, int summed) {
    const tc_node *product = s->value->producer;
    tc_value *operand = product->inputs[side];
    const tc_shape *own = &operand->tensor.shape, *output = &s->value->tensor.shape;
    const bool sums_last =
        side == TC_IN_X || ((const tc_matmul_params *)product->params)->transpose_w;
    const int64_t width = tc_shape_last(own);
    int64_t strides[TC_MAX_RANK] = {0};
    tc_broadcast_strides(&operand->tensor, output, strides);
    strides[output->rank - 2] = strides[output->rank - 1] = 0;
    strides[output->rank - (side == TC_IN_X ? 2 : 1)] = sums_last ? width : 1;
    if (!tc_strided_move(s, operand, 0, strides) || s->strides[summed] != 0) return false;
    tc_strided_set_axis(s, summed, own->dims[own->rank - (sums_last ? 1 : 2)],
                        sums_last ? 1 : width);
    return true;
}

static void swap_last_axes(tc_strided *s) {
    const tc_strided old = *s;
    tc_strided_set_axis(s, QUERY, old.shape.dims[KEY], old.strides[KEY]);
    tc_strided_set_axis(s, KEY, old.shape.dims[QUERY], old.strides[QUERY]);
}

/* ---- Between the products -------------------------------------------------------------------- */

static bool clears_nan(const tc_node *node) {
    const tc_program *program = tc_node_is(node, TC_PRIM_Elementwise) ? node->params : NULL;
    return program && program->length == 1 && program->code[0].code == TC_REPLACE_NAN &&
           program->code[0].alpha == 0;
}

static bool step_back_or_cast(tc_strided *s) {
    const tc_node *node = s->value->producer;
    return tc_is_float_cast(node) ? tc_strided_enter(s, node->inputs[0]) : tc_strided_step_back(s);
}

static bool reach_softmax(match *m, tc_strided *s) {
    while (!tc_strided_enter_softmax(s, KEY)) {
        const tc_node *node = s->value->producer;
        m->clears_nan |= clears_nan(node);
        if (!(clears_nan(node) ? tc_strided_enter(s, node->inputs[0]) : step_back_or_cast(s)))
            return false;
    }
    return true;
}

static bool take_factor(double *scale, const tc_term *term) {
    float factor;
    if ((term->code != TC_MULTIPLY && term->code != TC_DIVIDE) ||
        !tc_match_scalar(term->value, &factor) || !isnormal(factor))
        return false;
    *scale = term->code == TC_MULTIPLY ? *scale * factor : *scale / factor;
    return true;
}

/* The kernel has one mask, which it adds last. `addend` may be NULL. */
static bool take_mask(match *m, const tc_strided *scores, tc_value *addend) {
    tc_strided *mask = &m->inputs[TC_IN_MASK];
    if (!addend) return true;
    if (mask->value || m->scale != 1) return false;
    *mask = *scores;
    mask->copies = 0;
    if (!tc_strided_enter(mask, addend)) return false;
    tc_strided_trace_back(mask);
    return true;
}

static bool enter_arithmetic(match *m, tc_strided *scores) {
    tc_terms terms;
    if (!tc_match_terms(scores->value, &terms)) return false;
    for (const tc_term *term = terms.items + terms.count - 1; term > terms.items; term--)
        if (!(term->code == TC_ADD ? take_mask(m, scores, term->value)
                                   : take_factor(&m->scale, term)))
            return false;
    return tc_strided_enter(scores, terms.items[0].value);
}

/* The product may have taken the scale or the mask into its epilogue. */
static bool take_epilogue(match *m, const tc_strided *scores) {
    const tc_node *product = scores->value->producer;
    const tc_epilogue *epilogue = product->params;
    tc_value *residual = tc_node_input(product, TC_IN_RESIDUAL);
    if (epilogue->residual_last && !take_mask(m, scores, residual)) return false;
    if (epilogue->rescales && epilogue->offset != 0) return false;
    if (epilogue->rescales) m->scale *= epilogue->gain;
    return (epilogue->residual_last || take_mask(m, scores, residual)) &&
           take_mask(m, scores, tc_node_input(product, TC_IN_BIAS));
}

/* Scores that anything else reads would have to be computed all the same. */
static bool reach_first_product(match *m, tc_strided *scores) {
    while (scores->value->use_count == 1) {
        if (is_product(scores->value->producer, m->format)) return take_epilogue(m, scores);
        if (!step_back_or_cast(scores) && !enter_arithmetic(m, scores)) break;
    }
    return false;
}

/* ---- Queries, keys and values ---------------------------------------------------------------- */

static bool enter_scaling(tc_strided *s, format f, double *scale) {
    tc_terms terms;
    if (!tc_match_terms(s->value, &terms) || terms.items[0].value->tensor.type != f.type)
        return false;
    for (int i = 1; i < terms.count; i++)
        if (!take_factor(scale, &terms.items[i])) return false;
    return tc_strided_enter(s, terms.items[0].value);
}

/* For an operand that has no tensor with its elements side by side, such as constant keys. */
static bool move_to_transpose(tc_strided *s, format f) {
    const tc_shape *shape = &s->value->tensor.shape;
    int64_t strides[TC_MAX_RANK] = {0};
    tc_shape_strides(shape, strides);
    strides[shape->rank - 1] = shape->dims[shape->rank - 2];
    strides[shape->rank - 2] = 1;
    return tc_strided_move(s, s->value, 0, strides) && tc_strided_has_vectors(s, f.multiple);
}

/* Goes back to the earliest tensor that the kernel can read. */
static bool trace_input(match *m, int index) {
    tc_strided *input = &m->inputs[index], s = *input;
    double scale = m->scale;
    while (tc_strided_step_back(&s) ||
           (index != TC_IN_VALUES && enter_scaling(&s, m->format, &scale))) {
        if (s.value->tensor.type != m->format.type ||
            !tc_strided_has_vectors(&s, m->format.multiple))
            continue;
        *input = s;
        m->scale = scale;
    }
    m->needs_transpose[index] = !tc_strided_has_vectors(input, m->format.multiple);
    return !m->needs_transpose[index] || move_to_transpose(input, m->format);
}

static bool find_queries_and_keys(match *m, const tc_strided *scores, int side_of_queries) {
    tc_strided *queries = &m->inputs[TC_IN_QUERIES], *keys = &m->inputs[TC_IN_KEYS];
    *queries = *keys = *scores;
    if (!enter_product(queries, side_of_queries, KEY) ||
        !enter_product(keys, other_side(side_of_queries), QUERY))
        return false;
    swap_last_axes(keys);
    return true;
}

static bool fits_kernel(const match *m) {
    for (int i = 0; i < TC_ATTENTION_INPUTS; i++)
        if (m->inputs[i].value && !tc_is_addressable(m->inputs[i].value)) return false;
    return isnormal((float)m->scale);
}

/* `use` is the second product's of the probabilities. */
static bool match_heads(const tc_use *use, format f, int64_t batch, int64_t heads, match *m) {
    tc_value *y = use->node->outputs[0];
    const int64_t *matrix = y->tensor.shape.dims + y->tensor.shape.rank - 2;
    const int side = (int)use->index;
    *m = (match){.format = f,
                 .output = tc_strided_whole(y, TC_SHAPE(batch, heads, matrix[0], matrix[1])),
                 .scale = 1};
    if (side == TC_IN_W) swap_last_axes(&m->output);
    tc_strided scores = m->output, *values = &m->inputs[TC_IN_VALUES];
    *values = m->output;
    if (!enter_product(values, other_side(side), QUERY) || !enter_product(&scores, side, KEY) ||
        !reach_softmax(m, &scores) || !reach_first_product(m, &scores) ||
        !(find_queries_and_keys(m, &scores, TC_IN_X) || find_queries_and_keys(m, &scores, TC_IN_W)))
        return false;
    tc_strided_trace_forward(&m->output);
    return trace_input(m, TC_IN_QUERIES) && trace_input(m, TC_IN_KEYS) &&
           trace_input(m, TC_IN_VALUES) && fits_kernel(m);
}

static int copies_saved(const match *m) {
    int count = m->output.copies;
    for (int i = 0; i < TC_ATTENTION_INPUTS; i++) count += m->inputs[i].copies;
    return count;
}

static const tc_use *use_in_second_product(const tc_node *softmax, format f) {
    const tc_value *value = softmax->outputs[0];
    const tc_node *node;
    while ((node = tc_sole_consumer(value)) &&
           (TC_NODE_IS_ANY(node, TC_PRIM_Reshape, TC_PRIM_Copy, TC_ONNX_Cast) || clears_nan(node)))
        value = node->outputs[0];
    const bool is_plain =
        is_product(node, f) && !has_addend(node) && !((const tc_epilogue *)node->params)->rescales;
    return is_plain && tc_is_addressable(node->outputs[0]) ? value->uses : NULL;
}

static bool match_attention(const tc_node *softmax, format f, match *best) {
    const tc_use *use = use_in_second_product(softmax, f);
    if (!use) return false;
    const tc_shape *shape = &use->node->outputs[0]->tensor.shape;
    const int64_t all = tc_shape_span(shape, 0, shape->rank - 2);
    bool found = false;
    for (int64_t heads = INT64_MAX; (heads = tc_fewer_heads(all, heads));) {
        match m;
        if (!match_heads(use, f, all / heads, heads, &m)) continue;
        if (!found || copies_saved(&m) > copies_saved(best)) *best = m;
        found = true;
    }
    return found;
}

/* ---- A copy of the values -------------------------------------------------------------------- */

static bool is_laid_out_as_second_output(tc_value *copy, const tc_strided *values) {
    const int64_t *dims = values->shape.dims;
    if (tc_count(&copy->tensor) != tc_shape_count(&values->shape)) return false;
    tc_strided s = tc_strided_whole(copy, values->shape);
    tc_strided_set_axis(&s, TC_AXIS_HEAD, dims[TC_AXIS_HEAD], dims[TC_AXIS_ELEMENT]);
    tc_strided_set_axis(&s, TC_AXIS_TOKEN, dims[TC_AXIS_TOKEN],
                        dims[TC_AXIS_HEAD] * dims[TC_AXIS_ELEMENT]);
    while (s.value != values->value && tc_strided_step_back(&s)) {
    }
    return s.value == values->value && s.offset == values->offset &&
           memcmp(s.strides, values->strides, sizeof s.strides) == 0;
}

static bool is_read_only_after(const tc_value *value, const tc_node *place) {
    size_t later = 0;
    for (const tc_node *node = place->next; node && later < value->use_count; node = node->next)
        for (size_t i = 0; i < node->input_count; i++) later += node->inputs[i] == value;
    return later == value->use_count;
}

static tc_value *after_reshapes(tc_value *value) {
    while (tc_node_is(tc_sole_consumer(value), TC_PRIM_Reshape))
        value = value->uses->node->outputs[0];
    return value;
}

/* Looks among the readers of `source`, under any shape. */
static tc_value *find_copy(const tc_value *source, const tc_strided *values, const tc_node *place) {
    TC_FOR_USES (use, source) {
        if (!TC_NODE_IS_ANY(use->node, TC_PRIM_Reshape, TC_PRIM_Copy)) continue;
        tc_value *next = use->node->outputs[0], *copy = after_reshapes(next);
        if (tc_node_is(use->node, TC_PRIM_Reshape))
            copy = find_copy(next, values, place);
        else if (!is_laid_out_as_second_output(copy, values) || !is_read_only_after(copy, place))
            continue;
        if (copy) return copy;
    }
    return NULL;
}

/* Where each head's values lie between its queries and keys, a layer that adds a position code to
 * the result needs them gathered. The kernel has them at hand. Heads side by side are a view. */
static tc_value *find_gathered_values(const match *m) {
    const tc_strided *values = &m->inputs[TC_IN_VALUES];
    const bool is_scattered = values->strides[TC_AXIS_HEAD] > tc_shape_last(&values->shape);
    return is_scattered && !m->needs_transpose[TC_IN_VALUES] && !values->value->constant
               ? find_copy(values->value, values, m->output.value->producer)
               : NULL;
}

/* ---- The offer ------------------------------------------------------------------------------- */

/* A product takes its constant W in float32. */
static tc_value *emit_input(tc_builder *b, const match *m, int index) {
    tc_value *value = m->inputs[index].value;
    const int rank = value->tensor.shape.rank;
    int order[TC_MAX_RANK] = {0};
    for (int k = 0; k < rank; k++)
        order[k] = m->needs_transpose[index] && k >= rank - 2 ? 2 * rank - 3 - k : k;
    return tc_emit_cast(b, tc_emit_transpose(b, value, order), m->format.type);
}

/* An export with a fixed input size has a constant mask that hides nothing. */
static tc_status drop_idle_mask(tc_graph *graph, tc_strided *mask) {
    if (!mask->value || !mask->value->constant) return TERCEL_OK;
    TC_TRY(tc_constant_load(mask->value, graph->pool));
    const tc_tensor *tensor = &mask->value->tensor;
    for (int64_t i = 0, count = tc_count(tensor); i < count; i++)
        if (tc_real_at(tensor, i) != 0) return TERCEL_OK;
    mask->value = NULL;
    return TERCEL_OK;
}

static tc_fused_attention_params params_of(const match *m) {
    const int64_t *keys = m->inputs[TC_IN_KEYS].shape.dims, *output = m->output.shape.dims;
    tc_fused_attention_params p = {.sizes = {.batch = (int32_t)output[TC_AXIS_BATCH],
                                             .heads = (int32_t)output[TC_AXIS_HEAD],
                                             .queries = (int32_t)output[TC_AXIS_TOKEN],
                                             .keys = (int32_t)keys[TC_AXIS_TOKEN],
                                             .key_size = (int32_t)keys[TC_AXIS_ELEMENT],
                                             .value_size = (int32_t)output[TC_AXIS_ELEMENT]},
                                   .scale = (float)m->scale,
                                   .clears_nan = m->clears_nan,
                                   .output = tc_head_layout_of(&m->output),
                                   .value_type = m->format.type,
                                   .output_type = m->output.value->tensor.type,
                                   .output_shape = m->output.value->tensor.shape};
    for (int i = 0; i < TC_ATTENTION_INPUTS; i++) p.inputs[i] = tc_head_layout_of(&m->inputs[i]);
    return p;
}

static tc_status offer_attention(tc_graph *graph, const tc_device_traits *traits,
                                 const tc_node *softmax, match *m) {
    TC_TRY(drop_idle_mask(graph, &m->inputs[TC_IN_MASK]));
    tc_value *old[] = {m->output.value, find_gathered_values(m)}, *fused[TC_ATTENTION_OUTPUTS];
    const size_t count = old[TC_OUT_VALUES] ? 2 : 1;
    tc_offer offer = tc_begin_offer(graph, m->output.value->producer, traits);
    offer.b.name = tc_node_label(softmax);
    tc_value *inputs[TC_ATTENTION_INPUTS] = {[TC_IN_MASK] = m->inputs[TC_IN_MASK].value};
    for (int i = TC_IN_QUERIES; i <= TC_IN_VALUES; i++) {
        tc_value *input = emit_input(&offer.b, m, i);
        if (input != inputs[TC_IN_QUERIES]) inputs[i] = input;
    }
    const tc_fused_attention_params params = params_of(m);
    tc_emit_outputs(&offer.b, tc_get_op(graph->settings, TC_PRIM_Attention), &params, inputs,
                    TC_ATTENTION_INPUTS, fused, count);
    if (old[TC_OUT_VALUES])
        fused[TC_OUT_VALUES] =
            tc_emit_reshape(&offer.b, fused[TC_OUT_VALUES], old[TC_OUT_VALUES]->tensor.shape);
    return tc_submit_offer(&offer, old, fused, count);
}

/* The CPU's kernel has a query in each lane of its vectors, and only float32. */
static bool suits_cpu(const tc_node *softmax, const match *m) {
    enum { FEWEST_QUERIES = 8 };
    const tc_value *mask = m->inputs[TC_IN_MASK].value;
    return m->output.shape.dims[QUERY] >= FEWEST_QUERIES &&
           !(softmax->needs & TC_NEED_SUBNORMALS) &&
           m->output.value->tensor.type == TERCEL_FLOAT32 &&
           (!mask || mask->tensor.type == TERCEL_FLOAT32);
}

TC_PASS(tc_fuse_attention, graph, traits) {
    if (!traits->referee && !traits->fuses_attention) return TERCEL_OK;
    const format f =
        traits->referee ? (format){TERCEL_FLOAT16, TC_HEAD_MULTIPLE} : (format){TERCEL_FLOAT32, 1};
    TC_FOR_NODES (node, graph) {
        match m;
        if (tc_node_is(node, TC_PRIM_Softmax) && match_attention(node, f, &m) &&
            (traits->referee || suits_cpu(node, &m)))
            TC_TRY(offer_attention(graph, traits, node, &m));
    }
    return TERCEL_OK;
}
