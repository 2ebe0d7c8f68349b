/* A load pass. torchvision's Mask R-CNN ends in a Loop that resizes one mask a trip to its box,
 * cuts off what is outside the picture, and surrounds the rest with zeros. This makes it one
 * operator. */
#include "engine/passes/match.h"
#include "engine/passes/passes.h"
#include "plugins/common/region_loop.h"
#include "plugins/paste_masks/paste_masks.h"

static const char *const RULES[] = {
    "x1 = Gather(Gather(boxes, trip), 0)", "y1 = Gather(Gather(boxes, trip), 1)",
    "x2 = Gather(Gather(boxes, trip), 2)", "y2 = Gather(Gather(boxes, trip), 3)",

    /* Along an axis of `n` pixels, for a box from `a` to `b`. A constant `n` is already a list. */
    "side(n) = list(n) | n",
    "length(a, b) = ReduceMax(Concat(Add(Sub(b, a), [1]), [1]), keepdims=0)",
    "begin(a) = ReduceMax(Concat(list(a), [0]), keepdims=0)",
    "end(b, n) = ReduceMin(Concat(Add(list(b), [1]), side(n)), keepdims=0)",
    "cut(x, a, b, n, k) = Slice(x, list(Sub(begin(a), a)), list(Sub(end(b, n), a)), k, [1])",
    "margin(down, across) = zeros(Concat(list(down), list(across)))",

    "mask = Gather(Gather(masks, trip), 0)",
    "image = expand(mask, Concat([1], [1], size(mask, 0), size(mask, 1)))",
    "resized = resize(image, Concat(list(length(y1, y2)), list(length(x1, x2))), linear)",
    "rows = cut(Gather(Gather(resized, 0), 0), y1, y2, height, [0])",
    "visible = cut(rows, x1, x2, width, [1])", "above = margin(begin(y1), dim(visible, 1))",
    "below = margin(Sub(height, end(y2, height)), dim(visible, 1))",
    "strip = Slice(Concat(above, visible, below), [0], side(height), [0], [1])",
    "left = margin(dim(strip, 0), begin(x1))",
    "right = margin(dim(strip, 0), Sub(width, end(x2, width)))",
    "picture = Slice(Concat(left, strip, right, axis=1), [0], side(width), [1], [1])", NULL};

static const tc_carried_pattern PICTURES = {
    .first = "zeros(Concat([0], side(height), side(width))) | folded",
    .given = "pictures",
    .next = "Concat(pictures, list(picture))"};

/* With a picture of a fixed size, the empty list that the Loop starts from is a constant. */
static bool starts_empty(const tc_matcher *m) {
    const tc_value *folded = tc_bound(m, "folded");
    if (!folded) return true;
    const tc_shape *shape = &folded->tensor.shape;
    return folded->constant && shape->rank == 3 && shape->dims[0] == 0 &&
           TC_CONSTANT_IS(tc_bound(m, "height"), (double)shape->dims[1]) &&
           TC_CONSTANT_IS(tc_bound(m, "width"), (double)shape->dims[2]);
}

static bool pastes_masks(tc_matcher *m, const tc_node *node) {
    return tc_matches_loop(m, node, "dim(masks, 0)", &PICTURES, 1) && starts_empty(m) &&
           tc_is_invariant(m, "masks", TERCEL_FLOAT32) &&
           tc_is_invariant(m, "boxes", TERCEL_INT64) &&
           tc_is_invariant(m, "height", TERCEL_INT64) && tc_is_invariant(m, "width", TERCEL_INT64);
}

TC_PASS(tc_paste_masks, graph, traits) {
    static const char *const names[TC_PASTE_INPUTS] = {[TC_PASTE_MASKS] = "masks",
                                                       [TC_PASTE_BOXES] = "boxes",
                                                       [TC_PASTE_HEIGHT] = "height",
                                                       [TC_PASTE_WIDTH] = "width"};
    TC_FOR_NODES (node, graph) {
        tc_matcher m = {RULES};
        if (!pastes_masks(&m, node)) continue;
        tc_builder b = tc_builder_at(graph, node);
        tc_value *inputs[TC_PASTE_INPUTS];
        for (size_t i = 0; i < TC_PASTE_INPUTS; i++)
            inputs[i] = tc_hoist(&b, tc_bound(&m, names[i]));
        tc_value *pictures = tc_emit(&b, TC_PRIM_PasteMasks, NULL, inputs, TC_PASTE_INPUTS);
        TC_TRY(tc_replace_loop(&b, node, &pictures));
    }
    return TERCEL_OK;
}
