/* Finds the nodes that need to compute only the first rows of their output.
 *
 * A TC_PRIM_Bound marks where padding begins that nothing needs. A node that makes each row from
 * the same row of such a tensor has such padding too, so the marks spread forwards. The counts
 * become further outputs of the graph, which keeps them from being fused or dropped. */
#include "engine/graph/primitives/bounded.h"
#include "engine/ops/math/params.h"
#include "engine/ops/tensor/indexing.h"
#include "engine/passes/match.h"
#include "engine/passes/passes.h"

/* Only the first count * unit elements of a value are needed. */
typedef struct prefix {
    tc_value *count;
    int64_t unit;
} prefix;

typedef struct walk {
    tc_graph *graph;
    bool only_heavy;
    prefix *prefixes;            /* by value */
    TC_LIST(tc_value *) outputs; /* the graph's own, and then the counts */
} walk;

/* ---- Which rows an operator keeps apart ------------------------------------------------------ */

static const tc_shape *shape_of(const tc_value *value) {
    return &value->tensor.shape;
}

static bool works_on_regions(const tc_node *node) {
    return TC_NODE_IS_ANY(node, TC_PRIM_Crop, TC_PRIM_PasteMasks, TC_PRIM_FindKeypoints);
}

static bool works_on_images(const tc_node *node) {
    return TC_NODE_IS_ANY(node, TC_PRIM_Conv, TC_PRIM_ConvTranspose, TC_PRIM_ConvChain,
                          TC_PRIM_IntegerConv, TC_PRIM_LayerChain, TC_PRIM_LayerGroup, TC_PRIM_Pool,
                          TC_PRIM_Resize);
}

static bool copies_rows(const tc_copy_params *copy, int axis, int row_axis) {
    return copy->source[row_axis] == axis && copy->step[row_axis] == 1 && copy->start[axis] == 0;
}

static bool gathers_rows(const tc_node *node, size_t input, int axis, int row_axis) {
    const int along =
        tc_axis_in(&node->inputs[0]->tensor, ((const tc_axis_params *)node->params)->axis);
    return input == 0 ? axis == row_axis && axis < along : axis + along == row_axis;
}

/* Whether position i along `row_axis` of output 0 needs only position i along `axis` of the input.
 * In both tensors, the axes before those have size 1. */
static bool keeps_rows_apart(const tc_node *node, size_t input, int axis, int row_axis) {
    const tc_value *x = node->inputs[input], *y = node->outputs[0];
    const int rank = shape_of(x)->rank;
    const bool in_place = input == 0 && axis == row_axis;
    if (tc_node_has_trait(node, TC_OP_POINTWISE))
        return rank - axis == shape_of(y)->rank - row_axis;
    if (works_on_images(node)) return in_place && axis == 0;
    if (works_on_regions(node))
        return axis == 0 && row_axis == 0 && (rank <= 2 || !tc_node_is(node, TC_PRIM_Crop));
    const tc_axis_params *along = node->params;
    switch (tc_op_of(node)) {
    case TC_PRIM_Copy: return copies_rows(node->params, axis, row_axis);
    case TC_PRIM_Pad: return in_place && ((const tc_pad_params *)node->params)->begin[axis] == 0;
    case TC_ONNX_Concat: return axis == row_axis && axis < tc_concat_axis(node);
    case TC_ONNX_Gather: return gathers_rows(node, input, axis, row_axis);
    case TC_ONNX_GatherElements: return input == 1;
    case TC_ONNX_GatherND:
        return input == 1 && axis == row_axis && axis < rank - 1 &&
               ((const tc_gather_nd_params *)node->params)->batch_dims == 0;
    case TC_PRIM_MatMul:
        return in_place && axis < rank - 1 && rank == shape_of(y)->rank &&
               tc_shape_span(shape_of(node->inputs[TC_IN_W]), 0,
                             shape_of(node->inputs[TC_IN_W])->rank - 2) == 1;
    case TC_PRIM_Softmax:
    case TC_PRIM_LogSoftmax: return in_place && axis < along->axis;
    case TC_PRIM_Reduce: return in_place && axis < ((const tc_reduce_params *)node->params)->first;
    case TC_PRIM_Normalize:
        return in_place && axis < rank - 1 &&
               (axis == 0 || ((const tc_normalize_params *)node->params)->groups == 0);
    case TC_ONNX_ArgMax:
    case TC_ONNX_ArgMin:
        return in_place &&
               axis < tc_axis_in(&x->tensor, ((const tc_arg_params *)node->params)->axis);
    default: return false;
    }
}

static bool follows_rows(const tc_node *node, size_t input) {
    if (!node->inputs[input]) return false;
    const tc_shape *x = shape_of(node->inputs[input]), *y = shape_of(node->outputs[0]);
    const int axis = tc_leading_axis(x), row_axis = tc_leading_axis(y);
    return axis < x->rank && row_axis < y->rank && x->dims[axis] == y->dims[row_axis] &&
           keeps_rows_apart(node, input, axis, row_axis);
}

/* ---- The walk -------------------------------------------------------------------------------- */

/* How many rows of the value each unit of the count stands for; 0 if that is no whole number. */
static int64_t rows_per_count(const tc_value *value, prefix live) {
    const tc_shape *shape = shape_of(value);
    const int64_t row = tc_shape_span(shape, tc_leading_axis(shape) + 1, shape->rank);
    return live.count && row > 0 && live.unit % row == 0 ? live.unit / row : 0;
}

static tc_status limit(walk *w, tc_node *node, tc_value *count, int64_t factor, unsigned inputs) {
    for (size_t i = 0; i < node->output_count; i++) {
        const tc_shape *y = shape_of(node->outputs[i]);
        w->prefixes[node->outputs[i]->id] =
            (prefix){count, factor * tc_shape_span(y, tc_leading_axis(y) + 1, y->rank)};
    }
    const bool is_heavy = works_on_regions(node) || tc_node_is(node, TC_PRIM_IntegerConv) ||
                          tc_node_has_trait(node, TC_OP_PRODUCT | TC_OP_FUSED_LAYERS);
    if (w->only_heavy && !is_heavy) return TERCEL_OK;
    size_t place = 0;
    while (place < w->outputs.count && w->outputs.items[place] != count) place++;
    if (place == w->outputs.count) TC_PUSH(w->graph->pool, &w->outputs, count);
    node->live = (tc_live_rows){.count = place,
                                .factor = factor,
                                .axis = tc_leading_axis(shape_of(node->outputs[0])),
                                .inputs = inputs};
    return TERCEL_OK;
}

/* As in MatMul(x, x). A kernel sees one tensor there, which cannot have two shapes. */
static bool is_also_read_whole(const tc_node *node, unsigned by_rows) {
    for (size_t i = 0; i < node->input_count; i++)
        for (size_t j = 0; by_rows & TC_BIT(i) && j < node->input_count; j++)
            if (node->inputs[i] == node->inputs[j] && !(by_rows & TC_BIT(j))) return true;
    return false;
}

static tc_status spread(walk *w, tc_node *node) {
    enum { MOST_INPUTS = 32 };
    prefix live = {0};
    int64_t factor = 0;
    unsigned inputs = 0;
    for (size_t i = 0; node->input_count <= MOST_INPUTS && i < node->input_count; i++) {
        if (!follows_rows(node, i)) continue;
        inputs |= TC_BIT(i);
        if (factor) continue;
        live = w->prefixes[node->inputs[i]->id];
        factor = rows_per_count(node->inputs[i], live);
    }
    if (!factor || is_also_read_whole(node, inputs)) return TERCEL_OK;
    return limit(w, node, live.count, factor, inputs);
}

static tc_status begin_padding(walk *w, tc_node *node) {
    const tc_bound_params *bound = node->params;
    tc_value *y = node->outputs[0], *count = tc_node_input(node, TC_BOUND_COUNT);
    if (!bound->is_spare) return TERCEL_OK;
    const int64_t row = tc_shape_span(shape_of(y), bound->axis + 1, shape_of(y)->rank);
    w->prefixes[y->id] = (prefix){count, bound->factor * row};
    return TERCEL_OK;
}

static bool skips(const walk *w, const tc_use *use, const tc_value *count) {
    const tc_live_rows *live = &use->node->live;
    return live->factor && live->inputs & TC_BIT(use->index) && live->count < w->outputs.count &&
           w->outputs.items[live->count] == count &&
           TC_NODE_IS_ANY(use->node, TC_ONNX_Gather, TC_ONNX_GatherND, TC_ONNX_GatherElements,
                          TC_ONNX_Div, TC_ONNX_Mod);
}

/* Whether all who read these indices or divisors leave out their padding. */
static bool is_skipped(const walk *w, const tc_value *value, const tc_value *count) {
    TC_FOR_USES (use, value)
        if (!(tc_is_reshape(use->node) ? is_skipped(w, use->node->outputs[0], count)
                                       : skips(w, use, count)))
            return false;
    return true;
}

/* A mark has done its work, and a harmless fill that nobody reads need not be written. */
static tc_status end_padding(walk *w, tc_node *node) {
    tc_value *y = node->outputs[0];
    const prefix live = w->prefixes[y->id];
    if (!live.count) return TERCEL_OK;
    if (tc_node_input(node, TC_BOUND_FILL)) {
        const int64_t factor = rows_per_count(y, live);
        const bool has_rows = tc_leading_axis(shape_of(y)) < shape_of(y)->rank;
        return factor && has_rows && is_skipped(w, y, live.count)
                   ? limit(w, node, live.count, factor, TC_BIT(TC_BOUND_X))
                   : TERCEL_OK;
    }
    tc_value_replace(y, node->inputs[TC_BOUND_X]);
    tc_node_remove(w->graph, node);
    return TERCEL_OK;
}

static bool is_bound(const tc_node *node) {
    return TC_NODE_IS_ANY(node, TC_PRIM_Bound, TC_PRIM_Position);
}

static tc_status find_all(walk *w) {
    tc_node *sink = w->graph->sink;
    const size_t own = sink->input_count;
    TC_NEW(w->prefixes, w->graph->pool, w->graph->value_count);
    for (size_t i = 0; i < own; i++) TC_PUSH(w->graph->pool, &w->outputs, NULL);
    TC_FOR_NODES (node, w->graph) {
        if (tc_is_reshape(node))
            w->prefixes[node->outputs[0]->id] = w->prefixes[node->inputs[0]->id];
        else
            TC_TRY(is_bound(node) ? begin_padding(w, node) : spread(w, node));
    }
    for (tc_node *node = w->graph->last, *before; node; node = before) {
        before = node->previous;
        if (is_bound(node)) TC_TRY(end_padding(w, node));
    }
    for (size_t i = 0; i < own; i++) w->outputs.items[i] = sink->inputs[i];
    return tc_node_set_inputs(w->graph, sink, w->outputs.items, w->outputs.count);
}

/* A GPU has threads to spare for light nodes. */
TC_PASS(tc_find_live_rows, graph, traits) {
    TC_FOR_NODES (node, graph)
        if (is_bound(node)) return find_all(&(walk){graph, .only_heavy = traits->discrete});
    return TERCEL_OK;
}
