/* A plan pass for a GPU. Exporters unroll a loop over classes into a NonZero and a TopK for each.
 * Those that do not wait for each other become one launch, with a row for each list. */
#include "engine/graph/order.h"
#include "engine/graph/primitives/bounded.h"
#include "engine/ops/math/params.h"
#include "engine/passes/match.h"
#include "engine/passes/passes.h"
#include "plugins/non_zero/non_zero.h"

#include <string.h>

/* Joining the lists and parting the results may take a launch each. */
enum { LEAST_LISTS = 4, MOST_LISTS = 256, LONGEST_LIST = 1 << 20 };

typedef struct batching {
    tc_graph *graph;
    tc_pool scratch;
    size_t *depths; /* by node: the most selections on a path to it, itself included */
    TC_LIST(tc_node *) selections;
} batching;

static const tc_tensor *list_of(const tc_node *node) {
    return &node->inputs[0]->tensor;
}

static bool selects_from_one_list(const tc_node *node) {
    if (!TC_NODE_IS_ANY(node, TC_ONNX_TopK, TC_PRIM_PaddedNonZero)) return false;
    const tc_tensor *list = list_of(node);
    return list->shape.rank == 1 && list->shape.dims[0] <= LONGEST_LIST &&
           tc_count(&node->outputs[0]->tensor) > 0 && tc_type_is(list->type, TC_SCALARS);
}

/* Of two nodes at one depth, neither can lead to the other. */
static bool are_alike(const batching *w, const tc_node *a, const tc_node *b) {
    if (a->op != b->op || w->depths[a->id] != w->depths[b->id] ||
        a->output_count != b->output_count || list_of(a)->type != list_of(b)->type ||
        tc_count(list_of(a)) != tc_count(list_of(b)))
        return false;
    return !tc_node_is(a, TC_ONNX_TopK) ||
           (tc_count(&a->outputs[0]->tensor) == tc_count(&b->outputs[0]->tensor) &&
            ((const tc_topk_params *)a->params)->largest ==
                ((const tc_topk_params *)b->params)->largest);
}

static void emit_for_rows(tc_builder *b, const tc_node *like, tc_value *rows, tc_value **outputs) {
    if (tc_node_is(like, TC_PRIM_PaddedNonZero)) {
        tc_emit_outputs(b, like->op, &(tc_non_zero_params){.by_row = true}, &rows, 1, outputs, 2);
        return;
    }
    const tc_topk_params params = {.axis = 1,
                                   .largest = ((const tc_topk_params *)like->params)->largest};
    tc_emit_outputs(b, like->op, &params, TC_VALUES(rows, like->inputs[1]), outputs,
                    like->output_count);
}

static tc_status merge(batching *w, tc_node *const *nodes, size_t count) {
    tc_builder b = tc_builder_at(w->graph, nodes[0]);
    tc_value *lists[MOST_LISTS], *outputs[2];
    const int64_t length = tc_count(list_of(nodes[0]));
    for (size_t i = 0; i < count; i++) lists[i] = nodes[i]->inputs[0];
    tc_value *all = tc_emit(&b, TC_ONNX_Concat, &(tc_axis_params){0}, lists, count);
    emit_for_rows(&b, nodes[0], tc_emit_reshape(&b, all, TC_SHAPE((int64_t)count, length)),
                  outputs);
    TC_TRY(b.status);
    for (size_t i = 0; i < count; i++)
        for (size_t k = 0; k < nodes[i]->output_count; k++) {
            tc_value *old = nodes[i]->outputs[k];
            tc_value *row = tc_emit_slice(&b, outputs[k], 0, (int64_t)i, 1);
            row = tc_emit_reshape(&b, row, old->tensor.shape);
            TC_TRY(b.status);
            tc_value_replace(old, row);
        }
    return TERCEL_OK;
}

/* The matrix whose row `row` the value is, or NULL. A mark of padding changes no element. */
static tc_value *matrix_with_row(tc_value *value, int64_t row) {
    while (tc_is_reshape(value->producer) ||
           (tc_made_by(value, TC_PRIM_Bound) && !tc_node_input(value->producer, TC_BOUND_FILL)))
        value = value->producer->inputs[0];
    const tc_node *slice = tc_made_by(value, TC_PRIM_Copy);
    if (!slice || slice->inputs[0]->tensor.shape.rank != 2) return NULL;
    const tc_copy_params *copy = slice->params;
    const bool is_row =
        copy->shape.rank == 2 && copy->start[0] == row && copy->start[1] == 0 &&
        copy->source[1] == 1 && copy->step[1] == 1 &&
        tc_shape_equal(&copy->shape, &TC_SHAPE(1, slice->inputs[0]->tensor.shape.dims[1]));
    return is_row ? slice->inputs[0] : NULL;
}

/* The classes' results are mostly joined again, which gives back the matrix. */
static tc_value *rejoin_rows(tc_builder *b, const tc_node *node, const void *argument TC_UNUSED) {
    if (!tc_node_is(node, TC_ONNX_Concat) || tc_concat_axis(node) != 0) return NULL;
    tc_value *matrix = matrix_with_row(node->inputs[0], 0);
    if (!matrix || matrix->tensor.shape.dims[0] != (int64_t)node->input_count) return NULL;
    for (size_t i = 1; i < node->input_count; i++)
        if (matrix_with_row(node->inputs[i], (int64_t)i) != matrix) return NULL;
    return tc_emit_reshape(b, matrix, node->outputs[0]->tensor.shape);
}

static tc_status find_selections(batching *w) {
    TC_NEW(w->depths, &w->scratch, w->graph->node_count);
    TC_FOR_NODES (node, w->graph) {
        size_t *depth = &w->depths[node->id];
        for (size_t i = 0; i < node->input_count; i++)
            if (node->inputs[i] && node->inputs[i]->producer)
                *depth = TC_MAX(*depth, w->depths[node->inputs[i]->producer->id]);
        if (!selects_from_one_list(node)) continue;
        ++*depth;
        TC_PUSH(&w->scratch, &w->selections, node);
    }
    return TERCEL_OK;
}

static tc_status merge_all(batching *w) {
    TC_TRY(find_selections(w));
    tc_node **nodes = w->selections.items;
    const size_t nodes_before = w->graph->node_count;
    for (size_t first = 0, end; first < w->selections.count; first = end) {
        end = first + 1;
        for (size_t i = end; i < w->selections.count && end - first < MOST_LISTS; i++) {
            if (!are_alike(w, nodes[first], nodes[i])) continue;
            tc_node *alike = nodes[i];
            memmove(nodes + end + 1, nodes + end, (i - end) * sizeof *nodes);
            nodes[end++] = alike;
        }
        if (end - first >= LEAST_LISTS) TC_TRY(merge(w, nodes + first, end - first));
    }
    if (w->graph->node_count == nodes_before) return TERCEL_OK;
    TC_TRY(tc_graph_sort(w->graph, &w->scratch));
    return tc_rewrite_nodes(w->graph, rejoin_rows, NULL);
}

TC_PASS(tc_batch_selections, graph, traits) {
    if (!traits->discrete) return TERCEL_OK;
    batching w = {.graph = graph, .scratch = {.allocator = graph->pool->allocator}};
    const tc_status status = merge_all(&w);
    tc_pool_free(&w.scratch);
    return status;
}
