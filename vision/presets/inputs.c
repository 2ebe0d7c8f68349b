/* Fits a preset to a model's inputs: the picture, and those that go with it. */
#include "vision/presets/fitting.h"

typedef enum layout { NCHW, NHWC, CHW, HWC } layout;

/* Unless the preset names it, the picture goes to the one input that is left. */
static tercel_status find_picture_input(tc_fitting *f) {
    tc_preset *p = &f->preset;
    tc_port_choice picture = {0};
    TC_VISION_TRY(tc_choose_port(f, TC_INPUTS, TC_KEY_INPUT, &picture, NULL));
    for (size_t i = 0; i < f->model->input_count; i++) {
        const tercel_port *port = f->model->inputs[i];
        const int uses = tc_is_chosen_port(p->size_input, i) + tc_is_chosen_port(p->mask_input, i) +
                         tc_is_chosen_port(picture, i);
        if (uses > 1) return TC_TEXT_REFUSE("two keys name the input '%.80s'", port->name);
        if (uses || port->optional) continue;
        if (picture.given || (port->has_shape && port->rank < 3))
            return TC_TEXT_REFUSE("it has nothing for the input '%.80s'", port->name);
        picture = (tc_port_choice){.given = true, .index = i};
    }
    p->picture.input = picture.index;
    return picture.given ? TERCEL_OK : TC_TEXT_REFUSE("no input is left for the picture");
}

static bool may_be_channels(int64_t size) {
    return size == 1 || size == 3;
}

static tercel_status find_layout(const tc_fitting *f, const tercel_port *port,
                                 tc_picture_rule *rule) {
    const tc_setting *setting = &f->settings[TC_KEY_LAYOUT];
    const int64_t first = tc_port_size(port, -3), last = tc_port_size(port, -1);
    if (port->has_shape && port->rank != 3 && port->rank != 4)
        return TC_TEXT_REFUSE("the input '%.80s' is not a picture", port->name);
    if (!setting->given) {
        rule->has_batch_axis = port->rank == 4;
        rule->channels_last = !may_be_channels(first);
        if (may_be_channels(first) || may_be_channels(last)) return TERCEL_OK;
        return TC_TEXT_REFUSE("no axis of the input '%.80s' has 1 or 3 channels%s", port->name,
                              first < 0 || last < 0 ? "; a preset file's 'layout' says which" : "");
    }
    const layout given = (layout)tc_setting_whole(setting);
    rule->has_batch_axis = given == NCHW || given == NHWC;
    rule->channels_last = given == NHWC || given == HWC;
    const int64_t channels = rule->channels_last ? last : first;
    if ((!port->has_shape || rule->has_batch_axis == (port->rank == 4)) &&
        (channels < 0 || may_be_channels(channels)))
        return TERCEL_OK;
    return TC_REFUSE_KEY(f->settings, TC_KEY_LAYOUT, "the input '%.80s' has another", port->name);
}

static tercel_status read_port(const tc_fitting *f, tc_picture_rule *rule) {
    const tercel_port *port = f->model->inputs[rule->input];
    TC_VISION_TRY(find_layout(f, port, rule));
    const int x_axis = rule->channels_last ? -2 : -1;
    rule->type = port->type;
    rule->batch = rule->has_batch_axis ? tc_port_size(port, 0) : 1;
    rule->sides[TC_X] = tc_port_size(port, x_axis);
    rule->sides[TC_Y] = tc_port_size(port, x_axis - 1);
    rule->channels = tc_port_size(port, rule->channels_last ? -1 : -3) == 1 ? 1 : 3;
    if (!rule->batch || !rule->sides[TC_X] || !rule->sides[TC_Y])
        return TC_TEXT_REFUSE("the input '%.80s' is empty", port->name);
    if (tc_is_real(port->type) || port->type == TERCEL_UINT8) return TERCEL_OK;
    return TC_TEXT_REFUSE("the input '%.80s' takes neither floats nor uint8", port->name);
}

static tercel_status read_levels(const tc_fitting *f, tc_key key, float fallback, float levels[3]) {
    const tc_picture_rule *rule = &f->preset.picture;
    const tc_setting *setting = &f->settings[key];
    /* Bytes cannot be normalized, so a model that takes them does that itself. */
    const bool applies = rule->type != TERCEL_UINT8 || key == TC_KEY_PADDING;
    for (int c = 0; c < 3; c++) {
        const float level = setting->given ? (float)setting->numbers[c] : fallback;
        if (!applies && setting->line && level != fallback)
            return TC_REFUSE_KEY(f->settings, key, "an input of uint8 cannot be normalized");
        levels[c] = applies ? level : fallback;
        if (rule->channels == 1 && levels[c] != levels[0])
            return TC_REFUSE_KEY(f->settings, key, "a grey input needs a single level");
    }
    return TERCEL_OK;
}

static void read_resizing(const tc_setting *settings, tc_picture_rule *rule) {
    const tc_setting *size = &settings[TC_KEY_SIZE];
    rule->resize = (tc_resize_mode)tc_setting_whole(&settings[TC_KEY_RESIZE]);
    rule->stride = tc_setting_whole(&settings[TC_KEY_STRIDE]);
    rule->rounding = (tc_rounding)tc_setting_whole(&settings[TC_KEY_ROUNDING]);
    rule->filter = (tc_filter)tc_setting_whole(&settings[TC_KEY_FILTER]);
    for (int axis = 0; size->given && axis < 2; axis++)
        rule->size[axis] = (int64_t)size->numbers[axis];
}

static tercel_status check_further_inputs(const tc_fitting *f) {
    const tc_preset *p = &f->preset;
    const tercel_port *sizes = p->size_input.given ? f->model->inputs[p->size_input.index] : NULL;
    const tercel_port *mask = p->mask_input.given ? f->model->inputs[p->mask_input.index] : NULL;
    if (sizes && sizes->has_shape &&
        (sizes->rank != 2 || (sizes->shape[1] >= 0 && sizes->shape[1] != 2)))
        return TC_REFUSE_KEY(f->settings, TC_KEY_SIZE_INPUT, "'%.80s' is not [batch,2]",
                             sizes->name);
    if (mask && mask->has_shape && mask->rank != 3)
        return TC_REFUSE_KEY(f->settings, TC_KEY_MASK_INPUT, "'%.80s' is not [batch,height,width]",
                             mask->name);
    return TERCEL_OK;
}

tercel_status tc_fit_inputs(tc_fitting *f) {
    tc_preset *p = &f->preset;
    tc_picture_rule *rule = &p->picture;
    TC_VISION_TRY(tc_choose_port(f, TC_INPUTS, TC_KEY_SIZE_INPUT, &p->size_input, NULL));
    TC_VISION_TRY(tc_choose_port(f, TC_INPUTS, TC_KEY_MASK_INPUT, &p->mask_input, NULL));
    TC_VISION_TRY(find_picture_input(f));
    TC_VISION_TRY(check_further_inputs(f));
    TC_VISION_TRY(read_port(f, rule));
    read_resizing(f->settings, rule);
    rule->bgr = f->settings[TC_KEY_BGR].given;
    p->size_is_height_first = tc_setting_whole(&f->settings[TC_KEY_SIZE_ORDER]);
    p->most_frames = rule->batch < 0 ? tc_setting_whole(&f->settings[TC_KEY_MOST_FRAMES]) : 0;
    TC_VISION_TRY(read_levels(f, TC_KEY_PADDING, 0, rule->padding));
    TC_VISION_TRY(read_levels(f, TC_KEY_MEAN, 0, rule->mean));
    return read_levels(f, TC_KEY_STD, 1, rule->std);
}
