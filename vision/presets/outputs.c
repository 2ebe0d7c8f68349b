/* Fits a preset to a model's outputs. */
#include "vision/presets/fitting.h"

#include <inttypes.h>

#include "internal/core.h"

static const double default_score = 0.25, default_iou = 0.45, default_detections = 300;

static void read_plain_keys(const tc_setting *s, tc_output_rule *rule) {
    *rule = (tc_output_rule){
        .transposed = s[TC_KEY_TRANSPOSED].given,
        .box_format = (tc_box_format)tc_setting_whole(&s[TC_KEY_BOX_FORMAT]),
        .fractions = tc_setting_whole(&s[TC_KEY_BOX_UNITS]),
        .grid_count = s[TC_KEY_GRID_STRIDES].count,
        .unclipped = s[TC_KEY_CLIP].denied,
        .score_form = (tc_score_form)tc_setting_whole(&s[TC_KEY_ACTIVATION]),
        .background = (tc_background)tc_setting_whole(&s[TC_KEY_BACKGROUND]),
        .every_class = s[TC_KEY_EVERY_CLASS].given,
        .nms = s[TC_KEY_NMS].given,
        .class_agnostic = s[TC_KEY_CLASS_AGNOSTIC].given,
        .score_threshold = (float)tc_setting_or(&s[TC_KEY_SCORE_THRESHOLD], default_score),
        .iou_threshold = (float)tc_setting_or(&s[TC_KEY_IOU_THRESHOLD], default_iou),
        .max_detections = (int64_t)tc_setting_or(&s[TC_KEY_MAX_DETECTIONS], default_detections),
        .keypoint_count = (int64_t)s[TC_KEY_KEYPOINT_SHAPE].numbers[0],
        .keypoint_size = (int64_t)s[TC_KEY_KEYPOINT_SHAPE].numbers[1],
        .mask_form = (tc_mask_form)tc_setting_whole(&s[TC_KEY_MASK_AREA]),
        .mask_logits = s[TC_KEY_MASK_LOGITS].given || s[TC_KEY_MASK_TERMS].given,
        .drop_empty_masks = s[TC_KEY_DROP_EMPTY_MASKS].given,
    };
    for (size_t i = 0; i < rule->grid_count; i++)
        rule->grid_strides[i] = (int64_t)s[TC_KEY_GRID_STRIDES].numbers[i];
}

static tercel_status check_batch(tc_fitting *f) {
    tc_preset *p = &f->preset;
    if (!p->outputs.unbatched) return TERCEL_OK;
    if (p->picture.batch < 0) p->most_frames = 1;
    if (p->picture.batch <= 1) return TERCEL_OK;
    return TC_TEXT_REFUSE("the input takes %" PRId64 " frames, and the outputs have no batch axis",
                          p->picture.batch);
}

static tercel_status check_grids(const tc_fitting *f, int64_t rows) {
    const tc_output_rule *rule = &f->preset.outputs;
    const int64_t width = f->preset.picture.sides[TC_X], height = f->preset.picture.sides[TC_Y];
    if (!rule->grid_count || rows < 0 || width < 0 || height < 0) return TERCEL_OK;
    double cells = 0;
    for (size_t i = 0; i < rule->grid_count; i++) {
        const int64_t across = width / rule->grid_strides[i], down = height / rule->grid_strides[i];
        cells += (double)across * (double)down;
    }
    if (cells == (double)rows) return TERCEL_OK;
    return TC_REFUSE_KEY(f->settings, TC_KEY_GRID_STRIDES,
                         "their grids have %.0f cells, and there are %" PRId64 " boxes", cells,
                         rows);
}

static tercel_status check_count(const tc_fitting *f) {
    const tc_port_choice count = f->preset.outputs.count;
    const tercel_port *port = count.given ? f->model->outputs[count.index] : NULL;
    if (!port || !port->has_shape || port->rank < 2 || (port->rank == 2 && port->shape[1] <= 1))
        return TERCEL_OK;
    return TC_REFUSE_KEY(f->settings, TC_KEY_COUNT, "'%.80s' is not one number for each frame",
                         port->name);
}

static tercel_status check_keypoints(const tc_fitting *f) {
    const tc_output_rule *rule = &f->preset.outputs;
    if (!rule->keypoints.given || rule->keypoint_size == 2 || rule->keypoint_size == 3)
        return TERCEL_OK;
    return TC_REFUSE_KEY(f->settings, TC_KEY_KEYPOINTS,
                         "they need a 'keypoint_shape' such as [17, 3], with 2 or 3 numbers each");
}

static tercel_status check_masks(const tc_fitting *f, int64_t rows) {
    const tc_output_rule *rule = &f->preset.outputs;
    if (rule->mask_terms.given && !rule->masks.given)
        return TC_REFUSE_KEY(f->settings, TC_KEY_MASK_TERMS, "the model has no prototypes");
    const tercel_port *port = rule->masks.given ? f->model->outputs[rule->masks.index] : NULL;
    if (!port || !port->has_shape) return TERCEL_OK;
    const int row_axis = rule->unbatched ? 0 : 1;
    const int64_t own_rows = tc_port_size(port, row_axis);
    const bool has_planes = port->rank == (size_t)row_axis + 3;
    const bool has_single_planes =
        port->rank == (size_t)row_axis + 4 && tc_port_size(port, -3) <= 1;
    if (rule->mask_terms.given
            ? has_planes
            : (has_planes || has_single_planes) && (rows < 0 || own_rows < 0 || own_rows == rows))
        return TERCEL_OK;
    return TC_REFUSE_KEY(f->settings, TC_KEY_MASKS, "'%.80s' is not [%s%s,height,width]",
                         port->name, rule->unbatched ? "" : "batch,",
                         rule->mask_terms.given ? "terms" : "rows");
}

static tercel_status count_classes(tc_fitting *f, int64_t score_columns) {
    const tc_output_rule *rule = &f->preset.outputs;
    f->class_count = (size_t)tc_setting_whole(&f->settings[TC_KEY_CLASS_COUNT]);
    if (!rule->classes.given && score_columns > 0) {
        const size_t shown = (size_t)score_columns - (rule->background == TC_BACKGROUND_LAST);
        if (rule->background != TC_BACKGROUND_NONE && score_columns == 1)
            return TC_REFUSE_KEY(f->settings, TC_KEY_BACKGROUND, "it is the only class");
        if (f->class_count && f->class_count != shown)
            return TC_REFUSE_KEY(f->settings, TC_KEY_CLASS_COUNT, "the scores are of %zu classes",
                                 shown);
        f->class_count = shown;
    }
    if (!f->class_count) f->class_count = tc_graph_class_count(f->graph, rule->scores.output);
    if (!f->class_count) f->class_count = f->named_classes;
    return TERCEL_OK;
}

tercel_status tc_fit_outputs(tc_fitting *f) {
    tc_output_rule *rule = &f->preset.outputs;
    const tc_setting *shape = &f->settings[TC_KEY_KEYPOINT_SHAPE];
    if (!f->model->output_count) return TC_TEXT_REFUSE("there is no output");
    if (shape->given && shape->count != 2)
        return TC_REFUSE_KEY(f->settings, TC_KEY_KEYPOINT_SHAPE, "expected two numbers: [17, 3]");
    read_plain_keys(f->settings, rule);
    TC_VISION_TRY(tc_choose_port(f, TC_OUTPUTS, TC_KEY_COUNT, &rule->count, NULL));
    TC_VISION_TRY(tc_choose_port(f, TC_OUTPUTS, TC_KEY_MASKS, &rule->masks, NULL));
    int64_t rows = -1, score_columns = -1;
    TC_VISION_TRY(tc_fit_fields(f, &rows, &score_columns));
    if (!rule->keypoints.given) rule->keypoint_count = rule->keypoint_size = 0;
    TC_VISION_TRY(check_batch(f));
    TC_VISION_TRY(check_grids(f, rows));
    TC_VISION_TRY(check_count(f));
    TC_VISION_TRY(check_keypoints(f));
    TC_VISION_TRY(check_masks(f, rows));
    return count_classes(f, score_columns);
}
