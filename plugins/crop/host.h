/* What the region operators share: their checks, reference kernel and expansion. */
#pragma once

#include "engine/graph/op.h"
#include "plugins/crop/crop.h"

/* Reads what every RoiAlign has, but for its scale. */
void tc_crop_parse_bins(tc_parse *p, tc_crop_params *crop, bool mean, bool half_pixel);

/* Makes the output a grid of this size, with one point to each cell. */
void tc_crop_set_grid(tc_crop_params *crop, int32_t height, int32_t width);

/* Checks a channels-first map that regions will be cut from. */
tc_status tc_crop_check_map(const tc_tensor *map, const char *what, int64_t regions);

/* Checks X [B,C,H,W], ROIS [R,4] and IMAGES [R], and sets the output to [R,C,h,w]. */
tc_status tc_crop_infer_indexed(const tc_call *call, const tc_crop_params *crop);

/* Checks X [B,C,H,W] and ROIS [B,R,4] or [B,R,4,1], and sets the output to [B,R,C,h,w]. */
tc_status tc_crop_infer_by_image(const tc_call *call);

tc_status tc_crop_check_image(int64_t region, int64_t image, int64_t batch);

/* In these two, `inputs` are in the order of TC_PRIM_Crop, but channels-first. The output may have
 * any shape that ends in [C,h,w]. */
tc_status tc_crop_reference(const tc_call *call, const tc_crop_params *crop,
                            const tc_tensor *const inputs[TC_CROP_INPUTS]);
/* NULL unless the maps are float32. */
tc_value *tc_emit_crop(tc_builder *b, const tc_crop_params *crop,
                       tc_value *const inputs[TC_CROP_INPUTS]);
/* Reshapes that result, if there is one, to [B,R,C,h,w] for ROIS [B,R,...]. */
tc_value *tc_crop_by_image(tc_builder *b, tc_value *crops, const tc_value *rois);

/* `run` and `expand` for an operator whose parameters and inputs are those of TC_PRIM_Crop. */
tc_status tc_crop_run(const tc_call *call);
tc_status tc_crop_expand(tc_builder *b, const tc_site *site);

/* For tc_op.lower. */
tc_status tc_lower_crop(tc_builder *b, struct tc_lowering *l);
tc_status tc_lower_roi_align(tc_builder *b, struct tc_lowering *l);

enum { TC_HALF_PIXEL_OPSET = 16 }; /* of RoiAlign */

/* The standard form of any RoiAlign of one map, by `crop->scales[0]`. `images` is NULL if the ROIs
 * are led by them. */
tc_status tc_emit_standard_bins(tc_builder *b, const tc_crop_params *crop, tc_value *maps,
                                tc_value *rois, tc_value *images, tc_value **crops);
/* A part of that: the samples of rotated ROIS [R,5], [R,C,h*samples,w*samples]. */
tc_value *tc_emit_rotated_samples(tc_builder *b, const tc_crop_params *crop, tc_value *maps,
                                  tc_value *rois, tc_value *images);
