/* Where a frame goes in the model's picture. standard_picture.c has the same rules as nodes. */
#include "tools/detect/fit.h"
#include "engine/base/tensor.h"
#include "internal/pipeline.h"

#include <math.h>

tc_resize_mode tc_resize_mode_of(const tc_picture_rule *rule) {
    const bool has_fixed_side = rule->sides[TC_X] >= 0 || rule->sides[TC_Y] >= 0;
    return rule->resize == TC_RESIZE_FIT && has_fixed_side ? TC_RESIZE_STRETCH : rule->resize;
}

int64_t tc_target_side(const tc_picture_rule *rule, int axis, bool is_longer) {
    if (rule->sides[axis] >= 0) return rule->sides[axis];
    if (tc_resize_mode_of(rule) != TC_RESIZE_FIT) return rule->size[axis];
    const bool first_is_longer = rule->size[TC_X] >= rule->size[TC_Y];
    return rule->size[is_longer == first_is_longer ? TC_X : TC_Y];
}

int64_t tc_stride_of(const tc_picture_rule *rule, int axis) {
    if (rule->sides[axis] >= 0) return 0;
    return tc_resize_mode_of(rule) == TC_RESIZE_FIT ? TC_MAX(rule->stride, 1) : rule->stride;
}

bool tc_returns_by_ratio(const tc_picture_rule *rule) {
    return (rule->rounding == TC_ROUND_YOLOX || rule->rounding == TC_ROUND_YOLOV5) &&
           tc_resize_mode_of(rule) != TC_RESIZE_STRETCH;
}

/* Each product is in the order of its maker's code, since rounding down shows the last bit. */
static double scale_side(tc_rounding rounding, const double source[2], const double target[2],
                         int axis) {
    const double ratio = fmin(target[TC_X] / source[TC_X], target[TC_Y] / source[TC_Y]);
    if (rounding == TC_ROUND_NEAREST || rounding == TC_ROUND_YOLOV5)
        return rint(source[axis] * ratio);
    if (rounding == TC_ROUND_YOLOX) return source[axis] * ratio;
    const double least = fmin(source[TC_X], source[TC_Y]);
    const double shorter =
        fmin(target[TC_X] * least / source[TC_X], target[TC_Y] * least / source[TC_Y]);
    return source[axis] == least ? rint(shorter) : shorter * source[axis] / least;
}

tc_fit tc_fit_frame(const tc_picture_rule *rule, const int64_t sides[2]) {
    const tc_resize_mode mode = tc_resize_mode_of(rule);
    const double source[2] = {(double)sides[TC_X], (double)sides[TC_Y]};
    double target[2];
    for (int axis = 0; axis < 2; axis++) {
        const int64_t side = tc_target_side(rule, axis, sides[axis] > sides[!axis]);
        target[axis] = side ? (double)side : source[axis];
    }
    tc_fit fit;
    for (int axis = 0; axis < 2; axis++) {
        tc_fitted_axis *a = &fit.axes[axis];
        const int64_t stride = tc_stride_of(rule, axis);
        const bool stretches = mode == TC_RESIZE_STRETCH;
        a->resized = (int64_t)fmax(
            stretches ? target[axis] : scale_side(rule->rounding, source, target, axis), 1);
        a->canvas = stride ? tc_round_up(a->resized, stride) : (int64_t)target[axis];
        if (stretches) a->resized = a->canvas;
        a->offset = mode == TC_RESIZE_LETTERBOX ? (a->canvas - a->resized) / 2 : 0;
        a->scale = tc_returns_by_ratio(rule)
                       ? fmin(target[TC_X] / source[TC_X], target[TC_Y] / source[TC_Y])
                       : (double)a->resized / source[axis];
        a->origin = rule->rounding == TC_ROUND_YOLOV5 && mode == TC_RESIZE_LETTERBOX
                        ? ((double)a->canvas - source[axis] * a->scale) / 2
                        : (double)a->offset;
    }
    return fit;
}
