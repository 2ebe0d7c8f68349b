/* Raises a file from opset 7 or later to opset 13 or 16. In between, most changes only allow more;
 * those that alter a node's form or its meaning are here. */
#include "engine/graph/catalog.h"
#include "engine/graph/onnx_shorthand.h"
#include "tools/edit/inference.h"

#include <inttypes.h>
#include <string.h>

enum { FIRST_OPSET = 7, MOST_INPUTS = 4 };

typedef struct raising {
    tc_builder b;
    tc_inference inference;
} raising;

/* Attributes that became inputs. */
static const struct move {
    tc_op_id op;
    const char *attribute;
    size_t input;
} moves[] = {
    {TC_ONNX_Clip, "min", 1},       {TC_ONNX_Clip, "max", 2},        {TC_ONNX_Dropout, "ratio", 1},
    {TC_ONNX_Pad, "pads", 1},       {TC_ONNX_Pad, "value", 2},       {TC_ONNX_ReduceSum, "axes", 1},
    {TC_ONNX_Slice, "starts", 1},   {TC_ONNX_Slice, "ends", 2},      {TC_ONNX_Slice, "axes", 3},
    {TC_ONNX_Split, "split", 1},    {TC_ONNX_Squeeze, "axes", 1},    {TC_ONNX_TopK, "k", 1},
    {TC_ONNX_Unsqueeze, "axes", 1}, {TC_ONNX_Upsample, "scales", 1},
};

static tc_status drop_attribute(tc_pool *pool, tc_node *node, const char *name) {
    tc_attribute *kept;
    size_t count = 0;
    TC_NEW(kept, pool, node->attribute_count);
    for (size_t i = 0; i < node->attribute_count; i++)
        if (strcmp(node->attributes[i].name, name) != 0) kept[count++] = node->attributes[i];
    node->attributes = kept;
    node->attribute_count = count;
    return TERCEL_OK;
}

static tc_status set_attributes(tc_pool *pool, tc_node *node, const tc_attribute *attributes) {
    return tc_node_set_attributes(pool, node, attributes);
}

static tc_value *as_constant(raising *r, const tc_node *node, const tc_attribute *a) {
    const tc_shape list = TC_SHAPE((int64_t)a->count);
    if (a->ints || !a->floats) return tc_emit_constant(&r->b, TERCEL_INT64, list, a->ints);
    if (a->kind == TC_ATTRIBUTE_FLOATS)
        return tc_emit_constant(&r->b, TERCEL_FLOAT32, list, a->floats);
    const tc_tensor *x = tc_inferred(&r->inference, node->inputs[0]);
    const tercel_type type = x ? x->type : TERCEL_FLOAT32;
    int64_t number;
    tc_store_real(type, &number, 0, a->floats[0]);
    return tc_emit_constant(&r->b, type, (tc_shape){0}, &number);
}

static tc_status move_attributes(raising *r, tc_node *node) {
    for (const struct move *m = moves; m < moves + TC_COUNT(moves); m++) {
        const tc_attribute *a = tc_node_attribute(node, m->attribute);
        if (!a || !tc_node_is(node, m->op) || !tc_node_input(node, 0)) continue;
        TC_REQUIRE(a->ints || a->floats || !a->count, "%s must be numbers", a->name);
        tc_value *inputs[MOST_INPUTS];
        for (size_t i = 0; i < MOST_INPUTS; i++) inputs[i] = tc_node_input(node, i);
        inputs[m->input] = as_constant(r, node, a);
        TC_TRY(r->b.status);
        const size_t count = TC_MIN(TC_MAX(node->input_count, m->input + 1), MOST_INPUTS);
        TC_TRY(tc_node_set_inputs(r->b.graph, node, inputs, count));
        TC_TRY(drop_attribute(r->b.graph->pool, node, m->attribute));
    }
    return TERCEL_OK;
}

/* The old nearest rule rounds down along an axis that grows, and up along one that shrinks. */
static tc_status choose_rounding(const raising *r, const tc_node *node, const char **rounding) {
    *rounding = "floor";
    if (tc_node_is(node, TC_ONNX_Upsample)) return TERCEL_OK;
    const tc_value *given = node->inputs[1];
    const tc_tensor *scales = given->constant ? &given->tensor : tc_inferred(&r->inference, given);
    bool grows = false, shrinks = false;
    for (int64_t i = 0; scales && scales->data && i < tc_count(scales); i++) {
        grows |= tc_real_at(scales, i) > 1;
        shrinks |= tc_real_at(scales, i) < 1;
    }
    if (!scales || !scales->data || (grows && shrinks))
        return TC_UNSUPPORTED("its rounding has no newer form unless its scales are known to all "
                              "enlarge or all shrink");
    if (shrinks) *rounding = "ceil";
    return TERCEL_OK;
}

static tc_status raise_early_resize(raising *r, tc_node *node) {
    TC_REQUIRE(tc_node_input(node, 1), "the scales are missing");
    const bool nearest =
        !tc_node_attribute(node, "mode") || tc_written_word_is(node, "mode", "nearest");
    const char *mode = nearest ? "nearest" : "linear", *rounding = "floor";
    if (nearest) TC_TRY(choose_rounding(r, node, &rounding));
    tc_node_become(r->b.graph, node, TC_ONNX_Resize);
    TC_TRY(tc_node_set_inputs(r->b.graph, node, TC_VALUES(node->inputs[0], NULL, node->inputs[1])));
    return set_attributes(r->b.graph->pool, node,
                          TC_ATTRIBUTES(TC_STRING("mode", mode),
                                        TC_STRING("nearest_mode", rounding),
                                        TC_STRING("coordinate_transformation_mode", "asymmetric")));
}

static tc_status raise_resize(raising *r, tc_node *node) {
    if (tc_node_is(node, TC_ONNX_Upsample) || node->opset < 11) return raise_early_resize(r, node);
    if (tc_written_word_is(node, "coordinate_transformation_mode", "tf_half_pixel_for_nn"))
        return TC_UNSUPPORTED("tf_half_pixel_for_nn no longer exists there");
    for (size_t i = 1; i < node->input_count; i++)
        if (node->inputs[i] && node->inputs[i]->constant && !tc_count(&node->inputs[i]->tensor))
            tc_node_set_input(node, i, NULL);
    return TERCEL_OK;
}

/* It used to run over the axis and all that follow. */
static tc_status raise_softmax(raising *r, tc_node *node) {
    TC_REQUIRE(tc_node_input(node, 0) && node->output_count == 1,
               "it needs an input and an output");
    tc_value *x = node->inputs[0];
    const tc_tensor *known = tc_inferred(&r->inference, x);
    const int64_t axis = (int64_t)tc_written_number(node, "axis", 1);
    if (axis != -1 && !(known && axis == known->shape.rank - 1)) {
        tc_value *rows =
            tc_emit_onnx(&r->b, TC_ONNX_Flatten, TC_ATTRIBUTES(TC_INT("axis", axis)), &x, 1);
        tc_value *y = TC_OP(&r->b, tc_op_of(node), rows), *shape = TC_OP(&r->b, TC_ONNX_Shape, x);
        TC_TRY(r->b.status);
        tc_node_become(r->b.graph, node, TC_ONNX_Reshape);
        TC_TRY(tc_node_set_inputs(r->b.graph, node, TC_VALUES(y, shape)));
    }
    return drop_attribute(r->b.graph->pool, node, "axis");
}

static tc_status raise_node(raising *r, tc_node *node) {
    TC_TRY(move_attributes(r, node));
    if (TC_NODE_IS_ANY(node, TC_ONNX_Upsample, TC_ONNX_Resize)) return raise_resize(r, node);
    if (TC_NODE_IS_ANY(node, TC_ONNX_Softmax, TC_ONNX_LogSoftmax, TC_ONNX_Hardmax))
        return raise_softmax(r, node);
    if (tc_node_is(node, TC_ONNX_Scatter))
        tc_node_become(r->b.graph, node, TC_ONNX_ScatterElements);
    if (tc_node_is(node, TC_ONNX_Scan) && node->opset < 9)
        return TC_UNSUPPORTED("its batch axis no longer exists there");
    if (tc_node_is(node, TC_ONNX_Dropout) && node->opset < 10 && node->output_count > 1 &&
        node->outputs[1]->use_count)
        return TC_UNSUPPORTED("its mask has another type there");
    if (!tc_node_is(node, TC_ONNX_BatchNormalization)) return TERCEL_OK;
    if (tc_written_number(node, "spatial", 1) == 0)
        return TC_UNSUPPORTED("spatial = 0 no longer exists there");
    return drop_attribute(r->b.graph->pool, node, "spatial");
}

/* Opset 16 gave RoiAlign another default. */
static tc_status raise_roi_align(tc_pool *pool, tc_node *node) {
    static const char name[] = "coordinate_transformation_mode";
    if (tc_node_attribute(node, name)) return TERCEL_OK;
    tc_attribute *attributes;
    TC_NEW(attributes, pool, node->attribute_count + 2);
    for (size_t i = 0; i < node->attribute_count; i++) attributes[i] = node->attributes[i];
    attributes[node->attribute_count] = TC_STRING(name, "output_half_pixel");
    return set_attributes(pool, node, attributes);
}

static tc_status raise_graph(tc_pool *scratch, tc_graph *graph, tc_stand_ins stand_ins,
                             int64_t opset) {
    raising r;
    TC_TRY(tc_infer_graph(&r.inference, scratch, graph, stand_ins));
    TC_FOR_NODES (node, graph) {
        for (size_t i = 0; i < node->attribute_count; i++)
            if (node->attributes[i].graph)
                TC_TRY(raise_graph(scratch, node->attributes[i].graph, TC_NO_INPUTS, opset));
        if (*node->domain) continue;
        r.b = (tc_builder){
            .graph = graph, .before = node, .name = tc_node_label(node), .opset = opset};
        if (node->opset < TC_RAISED_OPSET) TC_TRY(tc_node_blame(node, raise_node(&r, node)));
        if (opset > TC_RAISED_OPSET && node->opset < opset && tc_node_is(node, TC_ONNX_RoiAlign))
            TC_TRY(raise_roi_align(graph->pool, node));
        node->opset = opset;
    }
    return TERCEL_OK;
}

tc_status tc_raise_opset(tc_edit *edit, int64_t wanted, const char *needers) {
    tc_document *document = &edit->document;
    const int64_t opset = tc_opset_version(document, "");
    if (opset >= wanted) return TERCEL_OK;
    if (opset < FIRST_OPSET)
        return TC_UNSUPPORTED("%s need opset %" PRId64 ", and a file of opset %" PRId64
                              " cannot be raised to it: export the model again",
                              needers, wanted, opset);
    TC_TRY_IN(raise_graph(&edit->scratch, document->graph, TC_SMALL_STAND_INS, wanted),
              "cannot raise opset %" PRId64 " to %" PRId64 ", which %s need", opset, wanted,
              needers);
    const size_t count = document->opsets.capacity = document->opsets.count;
    tc_opset *opsets =
        tc_pool_copy(document->graph->pool, document->opsets.items, count, sizeof *opsets);
    TC_TRY_MEMORY(document->opsets.items = opsets);
    for (size_t i = 0; i < count; i++)
        if (!*opsets[i].domain) opsets[i].version = wanted;
    document->ir_version = TC_MAX(document->ir_version, wanted > TC_RAISED_OPSET ? 8 : 7);
    return TERCEL_OK;
}
