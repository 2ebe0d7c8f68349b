/* Makes a preset's settings agree with each other. A key that a later layer has made pointless is
 * dropped, as a base's `padding` is by `resize: stretch`. Any other pointless key is a mistake. */
#include "vision/presets/fitting.h"

#define BIT(number) (1u << (number))

/* `key` makes sense only if `other` has one of these values. */
typedef struct dependence {
    tc_key key, other;
    unsigned values; /* a bit for each of its words; other keys are ABSENT or PRESENT */
    const char *needs;
} dependence;

enum { ABSENT = BIT(0), PRESENT = BIT(1) };

static const char keeps_proportions[] = "a 'resize' other than stretch";
static const char by_class[] = "a score for each class, and 'classes' says that there is one a row";

/* A key comes after those that it depends on. */
static const dependence dependences[] = {
    {TC_KEY_PADDING, TC_KEY_RESIZE, ~BIT(TC_RESIZE_STRETCH), keeps_proportions},
    {TC_KEY_STRIDE, TC_KEY_RESIZE, ~BIT(TC_RESIZE_STRETCH), keeps_proportions},
    {TC_KEY_ROUNDING, TC_KEY_RESIZE, ~BIT(TC_RESIZE_STRETCH), keeps_proportions},
    {TC_KEY_SIZE_ORDER, TC_KEY_SIZE_INPUT, PRESENT, "'size_input'"},
    {TC_KEY_BACKGROUND, TC_KEY_CLASSES, ABSENT, by_class},
    {TC_KEY_EVERY_CLASS, TC_KEY_CLASSES, ABSENT, by_class},
    {TC_KEY_NMS, TC_KEY_CLASSES, ABSENT, by_class},
    {TC_KEY_CLASS_AGNOSTIC, TC_KEY_NMS, PRESENT, "'nms: true'"},
    {TC_KEY_IOU_THRESHOLD, TC_KEY_NMS, PRESENT, "'nms: true'"},
    {TC_KEY_GRID_STRIDES, TC_KEY_BOX_FORMAT, BIT(TC_BOX_CXCYWH), "'box_format: cxcywh'"},
    {TC_KEY_GRID_STRIDES, TC_KEY_BOX_UNITS, BIT(0), "'box_units: pixels'"},
    {TC_KEY_ANGLE, TC_KEY_BOX_FORMAT, BIT(TC_BOX_CXCYWH), "'box_format: cxcywh'"},
    {TC_KEY_KEYPOINT_SHAPE, TC_KEY_KEYPOINTS, PRESENT, "'keypoints'"},
    {TC_KEY_MASK_TERMS, TC_KEY_MASKS, PRESENT, "'masks', the output with the prototypes"},
    {TC_KEY_MASK_AREA, TC_KEY_MASKS, PRESENT, "'masks'"},
    {TC_KEY_MASK_AREA, TC_KEY_MASK_TERMS, ABSENT, "whole masks, not 'mask_terms'"},
    {TC_KEY_MASK_LOGITS, TC_KEY_MASKS, PRESENT, "'masks'"},
};

static bool is_met(const dependence *d, const tc_setting *other) {
    const bool is_word =
        d->other == TC_KEY_RESIZE || d->other == TC_KEY_BOX_FORMAT || d->other == TC_KEY_BOX_UNITS;
    return d->values & BIT(is_word ? tc_setting_whole(other) : other->given);
}

static tercel_status check_dependence(tc_setting *settings, const dependence *d) {
    tc_setting *setting = &settings[d->key];
    const tc_setting *other = &settings[d->other];
    if (!setting->given || is_met(d, other)) return TERCEL_OK;
    if (setting->layer >= other->layer)
        return TC_REFUSE_KEY(settings, d->key, "%s needs %s",
                             setting->in_columns ? tc_key_name(d->key) : "it", d->needs);
    *setting = (tc_setting){.layer = other->layer};
    return TERCEL_OK;
}

/* Of `columns` and a field's own key, the later one counts. Later `boxes` replace all columns. */
static tercel_status share_out_columns(tc_setting *settings) {
    tc_setting *columns = &settings[TC_KEY_COLUMNS];
    if (settings[TC_KEY_BOXES].layer > columns->layer) columns->given = false;
    for (size_t i = 0; columns->given && i < columns->count; i++) {
        const tc_key key = (tc_key)columns->numbers[i];
        if (settings[key].layer == columns->layer)
            return TC_REFUSE_KEY(settings, key, "'columns' has this already");
        if (settings[key].layer < columns->layer)
            settings[key] =
                (tc_setting){.given = true, .layer = columns->layer, .in_columns = true};
    }
    return TERCEL_OK;
}

static tercel_status use_plugin_output(tc_fitting *f, tc_key key, size_t nth) {
    const tc_port_choice output = tc_plugin_output(f, nth);
    if (!output.given) return TERCEL_OK;
    tc_yaml *name = tc_arena_take(f->arena, 1, sizeof *name);
    if (!name) return TC_VISION_NO_MEMORY();
    name->text = f->model->outputs[output.index]->name;
    f->settings[key] = (tc_setting){.given = true, .layer = f->layers, .node = name};
    return TERCEL_OK;
}

/* The plugin has decoded and chosen. What is left to the preset is the preparation, the order of x
 * and y, and the units. Outputs beside the plugin's are read only if the user names them. */
static tercel_status defer_to_plugin(tc_fitting *f) {
    static const tc_key outputs[] = {TC_KEY_COUNT, TC_KEY_BOXES, TC_KEY_SCORES, TC_KEY_CLASSES};
    static const tc_key done[] = {TC_KEY_EXPECTS,    TC_KEY_COLUMNS,      TC_KEY_TRANSPOSED,
                                  TC_KEY_UNBATCHED,  TC_KEY_OBJECTNESS,   TC_KEY_ANGLE,
                                  TC_KEY_ACTIVATION, TC_KEY_GRID_STRIDES, TC_KEY_COUNT};
    static const tc_key beside[] = {TC_KEY_KEYPOINTS, TC_KEY_MASK_TERMS, TC_KEY_MASKS};
    tc_setting *settings = f->settings;
    if (settings[TC_KEY_IOU_THRESHOLD].given && settings[TC_KEY_IOU_THRESHOLD].line)
        return TC_REFUSE_KEY(settings, TC_KEY_IOU_THRESHOLD,
                             "the model has an NMS of its own, which only the option of this name "
                             "changes");
    const tc_setting none = {.layer = ++f->layers};
    for (size_t i = 0; i < sizeof done / sizeof *done; i++) settings[done[i]] = none;
    for (size_t i = 0; i < sizeof beside / sizeof *beside; i++)
        if (!settings[beside[i]].line) settings[beside[i]] = none;
    if (tc_setting_whole(&settings[TC_KEY_BOX_FORMAT]) == TC_BOX_CXCYWH)
        settings[TC_KEY_BOX_FORMAT] = none;
    for (size_t i = 0; i < sizeof outputs / sizeof *outputs; i++)
        TC_VISION_TRY(use_plugin_output(f, outputs[i], i));
    return TERCEL_OK;
}

tercel_status tc_reconcile_settings(tc_fitting *f) {
    tc_setting *settings = f->settings;
    if (tc_has_plugin_outputs(f)) TC_VISION_TRY(defer_to_plugin(f));
    TC_VISION_TRY(share_out_columns(settings));
    for (size_t i = 0; i < sizeof dependences / sizeof *dependences; i++)
        TC_VISION_TRY(check_dependence(settings, &dependences[i]));
    if (settings[TC_KEY_CLASSES].given &&
        tc_setting_whole(&settings[TC_KEY_ACTIVATION]) == TC_SCORE_SOFTMAX)
        return TC_REFUSE_KEY(settings, TC_KEY_ACTIVATION, "softmax needs %s", by_class);
    return TERCEL_OK;
}
