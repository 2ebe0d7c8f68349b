/* MMCV's deformable convolutions, which are ONNX's DeformConv with the inputs in another order. */
#include "engine/graph/attributes.h"
#include "engine/graph/lowering.h"
#include "engine/ops/image/deform.h"

#include <string.h>

enum { X, OFFSETS, GRID_SAMPLE_OPSET = 16 };

typedef struct deform_params {
    int64_t stride[2], dilation[2], pads[4], groups, offset_groups;
    size_t mask, w, bias; /* their places among the inputs; a mask at 0 is none */
} deform_params;

/* One number serves both axes. MMCVDeformConv2d has its padding as h, h, w, w. */
static tc_status parse_pair(tc_parse *p, const char *name, int64_t fallback, int64_t *pair) {
    const tc_attribute *given = tc_read_attribute(p, name);
    pair[0] = pair[1] = fallback;
    if (!given) return TERCEL_OK;
    TC_REQUIRE(given->ints && (given->count == 1 || given->count == 2 || given->count == 4),
               "%s must be one, two or four integers", name);
    pair[0] = given->ints[0];
    pair[1] = given->ints[given->count - 1];
    return TERCEL_OK;
}

static tc_status parse(tc_parse *p, void *params) {
    const bool modulated = tc_node_is(p->node, TC_MM_MMCVModulatedDeformConv2d);
    deform_params *d = params;
    *d = (deform_params){.groups = tc_attribute_int(p, "groups", 1),
                         .offset_groups = tc_attribute_int(p, "deform_groups", 1),
                         .mask = modulated ? 2 : 0,
                         .w = 2 + modulated,
                         .bias = 3 + modulated};
    TC_IGNORE_ATTRIBUTES(p, "bias", "im2col_step"); /* MMCV's own exporter wrote these */
    TC_TRY(parse_pair(p, "stride", 1, d->stride));
    TC_TRY(parse_pair(p, "dilation", 1, d->dilation));
    TC_TRY(parse_pair(p, "padding", 0, d->pads));
    memcpy(d->pads + 2, d->pads, sizeof(int64_t[2]));
    return TERCEL_OK;
}

static tc_status expand(tc_builder *b, const tc_site *site) {
    const deform_params *d = site->params;
    TC_TRY(tc_expect_rank(&site->inputs[X]->tensor, "input", 4, 4));
    site->outputs[0] = TC_OP_WITH(
        b, TC_ONNX_DeformConv,
        TC_ATTRIBUTES(TC_INTS("strides", d->stride, 2), TC_INTS("dilations", d->dilation, 2),
                      TC_INTS("pads", d->pads, 4), TC_INT("group", d->groups),
                      TC_INT("offset_group", d->offset_groups)),
        site->inputs[X], site->inputs[d->w], site->inputs[OFFSETS], tc_site_input(site, d->bias),
        d->mask ? site->inputs[d->mask] : NULL);
    return TERCEL_OK;
}

/* Not DeformConv, which needs opset 19, and which fewer runtimes have. */
static tc_status lower(tc_builder *b, tc_lowering *l) {
    const deform_params *d = l->params;
    TC_TRY(tc_expect_floats(l, d->w, "weight", 4));
    const int64_t *kernel = l->given[d->w].shape.dims + 2;
    const tc_deformation deformation = {.kernel = {kernel[0], kernel[1]},
                                        .stride = {d->stride[0], d->stride[1]},
                                        .dilation = {d->dilation[0], d->dilation[1]},
                                        .pad_begin = {d->pads[0], d->pads[1]}};
    tc_value *samples = tc_emit_deformed_samples(b, &deformation, l->inputs[X], l->inputs[OFFSETS],
                                                 d->mask ? l->inputs[d->mask] : NULL);
    l->outputs[0] =
        tc_emit_result(b, l,
                       tc_emit_deformed_layer(b, samples, l->inputs[d->w], l->inputs[d->bias],
                                              kernel[0] * kernel[1], d->groups));
    return TERCEL_OK;
}

#define DEFORM_CONV(type, least)                                                                   \
    TC_OPERATOR(MM, type, .inputs = {least, (least) + 1}, .outputs = {1, 1},                       \
                .params_size = sizeof(deform_params), .parse = parse, .expand = expand,            \
                .lower = lower, .lowered_opset = GRID_SAMPLE_OPSET)

DEFORM_CONV(MMCVDeformConv2d, 3);
DEFORM_CONV(MMCVModulatedDeformConv2d, 4);
