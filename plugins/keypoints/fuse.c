/* A load pass. torchvision's Keypoint R-CNN ends in a Loop that resizes one region's heatmaps a
 * trip to the size of its box, and takes the largest pixel of each. This makes it one operator. */
#include "engine/graph/catalog.h"
#include "engine/passes/passes.h"
#include "plugins/common/region_loop.h"
#include "plugins/keypoints/keypoints.h"

static const char *const RULES[] = {
    /* Along the axis for which a box has its ends in the columns `a` and `b`. */
    "corners(a) = Gather(boxes, a, axis=1)", "lengths(a, b) = Clip(Sub(corners(b), corners(a)), 1)",
    "pixels(a, b) = Gather(Ceil(lengths(a, b)), trip)",
    "step(a, b) = Div(Gather(lengths(a, b), trip), pixels(a, b))",
    "place(at, a, b) = Add(Mul(Add(0.5, float(at)), step(a, b)), Gather(corners(a), trip))",

    "count = dim(maps, 1)", "box_size = integer(Concat(list(pixels(1, 3)), list(pixels(0, 2))))",
    "resized = Gather(resize(Unsqueeze(Gather(maps, trip), [1]), box_size, cubic), 0, axis=1)",
    "peak = ArgMax(Reshape(resized, Concat(list(count), [-1])), axis=1, keepdims=0)",
    "column = Mod(peak, dim(resized, 2))", "row = Div(Sub(peak, column), dim(resized, 2))",
    "x = place(column, 0, 2)", "y = place(row, 1, 3)",
    "point = Concat(list(x), list(y), list(ones_like(y)))",

    /* Each map is read at every peak's row and column, and its own peak is on the diagonal. */
    "crossings = Gather(Gather(resized, row | integer(float(row)), axis=1), column, axis=2)",
    "diagonal = Mul(Range(0, count, 1), Add(Add(Mul(count, count), count), 1))",
    "score = Gather(Reshape(crossings, [-1]), diagonal)", NULL};

static const tc_carried_pattern CARRIED[TC_KEYPOINTS_OUTPUTS] = {
    [TC_KEYPOINTS_POINTS] = {.first = "zeros(Concat([0], [3], list(count)))",
                             .given = "points",
                             .next = "Concat(points, list(point))"},
    [TC_KEYPOINTS_SCORES] = {.first = "zeros(Concat([0], list(count)))",
                             .given = "scores",
                             .next = "Concat(scores, list(score))"}};

static bool finds_keypoints(tc_matcher *m, const tc_node *node) {
    return tc_matches_loop(m, node, "dim(boxes, 0)", CARRIED, TC_KEYPOINTS_OUTPUTS) &&
           tc_is_invariant(m, "maps", TERCEL_FLOAT32) &&
           tc_is_invariant(m, "boxes", TERCEL_FLOAT32);
}

TC_PASS(tc_find_keypoints, graph, traits) {
    TC_FOR_NODES (node, graph) {
        tc_matcher m = {RULES};
        if (!finds_keypoints(&m, node)) continue;
        tc_builder b = tc_builder_at(graph, node);
        tc_value *outputs[TC_KEYPOINTS_OUTPUTS];
        tc_value *inputs[] = {[TC_KEYPOINTS_MAPS] = tc_hoist(&b, tc_bound(&m, "maps")),
                              [TC_KEYPOINTS_BOXES] = tc_hoist(&b, tc_bound(&m, "boxes"))};
        tc_emit_outputs(&b, tc_get_op(graph->settings, TC_PRIM_FindKeypoints), NULL, inputs,
                        TC_KEYPOINTS_INPUTS, outputs, TC_KEYPOINTS_OUTPUTS);
        TC_TRY(tc_replace_loop(&b, node, outputs));
    }
    return TERCEL_OK;
}
