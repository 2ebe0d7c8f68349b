/* The shape rule and the reference kernel of TC_PRIM_PasteMasks. */
#include "plugins/common/regions.h"
#include "plugins/paste_masks/problem.h"

#include <inttypes.h>

static tc_status read_side(const tc_tensor *side, const char *what, int64_t *pixels) {
    TC_TRY(tc_expect_scalar(side, what));
    *pixels = tc_integer_at(side, 0);
    TC_REQUIRE(*pixels >= 0 && *pixels <= TC_PASTE_LONGEST,
               "the picture's %s is %" PRId64 ", but must be from 0 to %d", what, *pixels,
               TC_PASTE_LONGEST);
    return TERCEL_OK;
}

static tc_status infer(const tc_call *call) {
    const tc_tensor *masks = call->inputs[TC_PASTE_MASKS];
    TC_TRY(tc_expect_rank(masks, "masks", 4, 4));
    const int64_t regions = masks->shape.dims[0];
    TC_TRY(tc_expect_region_maps(masks, "masks", regions, TC_PASTE_LONGEST));
    TC_TRY(tc_expect_region_rows(call->inputs[TC_PASTE_BOXES], "boxes", regions, 4));
    TC_TRY(tc_expect_same_type(call->inputs[TC_PASTE_BOXES], "boxes", TERCEL_INT64));
    int64_t height, width;
    TC_TRY(read_side(call->inputs[TC_PASTE_HEIGHT], "height", &height));
    TC_TRY(read_side(call->inputs[TC_PASTE_WIDTH], "width", &width));
    tc_set_output(call, 0, TERCEL_FLOAT32, TC_SHAPE(regions, height, width));
    return TERCEL_OK;
}

static tc_status run(const tc_call *call) {
    const tc_paste_problem p = tc_paste_describe(call->inputs, call->outputs[0]);
    memset(p.output, 0, tc_bytes(call->outputs[0]));
    for (int64_t region = 0; region < p.regions; region++) {
        const tc_pasting box = tc_pasting_of(&p, region);
        for (int32_t y = box.y.first; y < box.y.end; y++)
            for (int32_t x = box.x.first; x < box.x.end; x++)
                p.output[(region * p.height + y) * p.width + x] =
                    tc_paste_pixel(&box, tc_paste_tap_at(&box.y, y), tc_paste_tap_at(&box.x, x));
    }
    return TERCEL_OK;
}

TC_OPERATOR(PRIM, PasteMasks, .inputs = {TC_PASTE_INPUTS, TC_PASTE_INPUTS}, .outputs = {1, 1},
            .shape_inputs = TC_BIT(TC_PASTE_HEIGHT) | TC_BIT(TC_PASTE_WIDTH), .infer = infer,
            .run = run);
