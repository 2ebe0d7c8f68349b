/* A load pass. torchvision's MultiScaleRoIAlign finds the regions of each level of a pyramid, crops
 * them from that level's map, and scatters the crops to their places among zeros. This makes that
 * chain one operator, in which no shape depends on the levels. The chain may also be traced from
 * `result[members] = crops`, which gives ScatterND. */
#include "engine/passes/match.h"
#include "engine/passes/passes.h"
#include "plugins/common/pattern.h"
#include "plugins/crop/roi_levels.h"

static const char *const RULES[] = {
    "found = Transpose(NonZero(Equal(levels, number)), perm=[1, 0])",
    "members = Squeeze(Split(found, [1] | [], axis=1) | found, [1])",
    "chosen(columns) = Gather(Gather(rois, members), columns, axis=1)",
    "aligned = RoiAlign(map, chosen([1, 2, 3, 4]), integer(Squeeze(chosen([0]), [1])), *)",

    "shape_for(rows) = Concat(rows, size(crops, 1), size(crops, 2), size(crops, 3))",
    "column = Reshape(members, [-1, 1, 1, 1])",
    "by_elements = ScatterElements(earlier, expand(column, shape_for(size(column, 0))), crops)",
    "rows_shape = Concat(Shape(members), Slice(Shape(earlier), [1], [9223372036854775807], [0]))",
    "by_rows = ScatterND(earlier, Unsqueeze(members, [-1]), Reshape(crops, rows_shape))",

    "regions = size(levels, 0) | size(rois, 0)",
    "like_crops = zeros(shape_for(regions))",
    "as_stated = zeros(Concat(regions, channels, height, width))",
    NULL};

typedef struct chain {
    tc_value *inputs[TC_LEVELS_INPUTS];
    tc_crop_params crop;
    int level_count;
    bool float32; /* one of its crops is pinned */
} chain;

/* One link, which takes the regions of level `number` into what the `earlier` links gave. */
static bool match_link(tc_matcher *m, const chain *c, tc_value *result) {
    const bool is_last = c->level_count == 0;
    return (is_last || (tc_matches(m, c->inputs[TC_LEVELS_ROIS], "rois") &&
                        tc_matches(m, c->inputs[TC_LEVELS_LEVELS], "levels"))) &&
           tc_matches(m, result, "by_elements | by_rows") &&
           tc_matches(m, tc_bound(m, "crops"), "aligned");
}

/* Negative unless it is a constant that can number a map. */
static int level_number(const tc_value *number) {
    if (!number->constant || !tc_type_is(number->tensor.type, TC_INTEGERS) ||
        number->tensor.shape.rank > 1)
        return -1;
    int level = TC_PYRAMID_LEVELS - 1;
    while (level >= 0 && !TC_CONSTANT_IS(number, level)) level--;
    return level;
}

/* Compares all that RoiAlign's attributes decide, but for the scale. */
static bool sample_alike(const tc_crop_params *a, const tc_crop_params *b) {
    return a->reduction == b->reduction && a->cells[0] == b->cells[0] &&
           a->cells[1] == b->cells[1] && a->samples == b->samples && a->shift == b->shift;
}

static bool add_link(chain *c, const tc_matcher *m, int level) {
    const tc_node *align = tc_bound(m, "crops")->producer;
    const tc_crop_params *own = align->params;
    if (c->level_count == 0)
        *c = (chain){.inputs = {[TC_LEVELS_ROIS] = tc_bound(m, "rois"),
                                [TC_LEVELS_LEVELS] = tc_bound(m, "levels")},
                     .crop = *own,
                     .level_count = level + 1};
    c->inputs[TC_LEVELS_FIRST_MAP + level] = tc_bound(m, "map");
    c->crop.scales[level] = own->scales[0];
    c->float32 |= align->float32;
    return sample_alike(&c->crop, own);
}

/* Where the crops are reshaped to fit the zeros, a right height and width imply the channels. */
static bool starts_from_zeros(tc_matcher *m, const tc_crop_params *crop, tc_value *result) {
    if (tc_matches(m, tc_bound(m, "earlier"), "like_crops")) return true;
    return tc_matches(m, result, "by_rows") && tc_matches(m, tc_bound(m, "earlier"), "as_stated") &&
           TC_CONSTANT_IS(tc_bound(m, "height"), crop->cells[0]) &&
           TC_CONSTANT_IS(tc_bound(m, "width"), crop->cells[1]);
}

/* Goes back from the last link. The levels must count down to 0. */
static bool match_chain(chain *c, tc_value *result) {
    for (int link = 0; link < TC_PYRAMID_LEVELS; link++) {
        tc_matcher m = {RULES};
        if (!match_link(&m, c, result)) return false;
        const int level = level_number(tc_bound(&m, "number"));
        if (level < 0 || !add_link(c, &m, level) || level != c->level_count - 1 - link)
            return false;
        if (level == 0) return starts_from_zeros(&m, &c->crop, result);
        result = tc_bound(&m, "earlier");
    }
    return false;
}

static tc_status replace(tc_graph *graph, tc_node **last, chain *c) {
    tc_builder b = tc_builder_at(graph, *last);
    b.float32 |= c->float32;
    c->crop.led_by_image = true;
    tc_value *crops = tc_emit(&b, TC_PRIM_RoiAlignLevels, &c->crop, c->inputs,
                              TC_LEVELS_FIRST_MAP + c->level_count);
    TC_TRY(tc_replace_unshaped_node(&b, *last, crops));
    *last = crops->producer;
    return TERCEL_OK;
}

/* Backwards, so that a chain is met at its end, before the shorter ones within it. */
TC_PASS(tc_fuse_roi_levels, graph, traits) {
    for (tc_node *node = graph->last; node; node = node->previous) {
        chain c = {0};
        if (TC_NODE_IS_ANY(node, TC_ONNX_ScatterElements, TC_ONNX_ScatterND) &&
            match_chain(&c, node->outputs[0]))
            TC_TRY(replace(graph, &node, &c));
    }
    return TERCEL_OK;
}
