/* From a photo to a model's input. */
#include "cli/picture/prepare.h"
#include "cli/base/limits.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

enum { MAX_SIDE = 1 << 16, USUAL_STRIDE = 32 };

static tc_exit parse_size(const char *text, void *field) {
    tc_size_flag size = {.given = true};
    const char *rest = text;
    bool valid = tc_scan_whole(&rest, &size.sides[TC_X]);
    size.single = *rest != 'x';
    size.sides[TC_Y] = size.sides[TC_X];
    if (!size.single) {
        rest++;
        valid &= tc_scan_whole(&rest, &size.sides[TC_Y]);
    }
    for (int axis = 0; axis < 2; axis++)
        valid &= size.sides[axis] > 0 && size.sides[axis] <= MAX_SIDE;
    *(tc_size_flag *)field = size;
    if (valid && !*rest) return TC_EXIT_OK;
    return TC_REFUSE("expected a size such as 256 or 640x480, up to %d, got '%s'", MAX_SIDE, text);
}

static tc_exit parse_crop(const char *text, void *field) {
    *(tc_size_flag *)field = (tc_size_flag){.given = true};
    return *text ? parse_size(text, field) : TC_EXIT_OK;
}

static tc_exit parse_channels(const char *text, void *field) {
    tc_channel_flag *flag = field;
    const char *rest = text;
    size_t count = 0;
    bool valid = tc_scan_number(&rest, &flag->values[count++]);
    while (valid && *rest == ',' && count < 3) {
        rest++;
        valid = tc_scan_number(&rest, &flag->values[count++]);
    }
    if (!valid || *rest || count == 2)
        return TC_REFUSE("expected one number, or three with commas between, got '%s'", text);
    if (count == 1) flag->values[1] = flag->values[2] = flag->values[0];
    flag->given = true;
    return TC_EXIT_OK;
}

static tc_exit parse_std(const char *text, void *field) {
    TC_NEED(parse_channels(text, field));
    const double *values = ((tc_channel_flag *)field)->values;
    if (values[0] == 0 || values[1] == 0 || values[2] == 0) return TC_REFUSE("it cannot be 0");
    if (fabs(values[0]) < 1)
        tc_note("warning: --mean and --std apply to values of 0..255; %s looks meant for 0..1",
                text);
    return TC_EXIT_OK;
}

#define FIELD(name) offsetof(tc_picture_settings, name)

const tc_flag tc_picture_flags[] = {
    {"letterbox", NULL, tc_flag_switch, FIELD(letterbox),
     "keep the proportions and pad with grey (default: stretch)"},
    {"crop", "[SIZE]", parse_crop, FIELD(crop), "keep the proportions and take the centre"},
    {"resize", "SIZE", parse_size, FIELD(resize),
     "WIDTHxHEIGHT, or the length of the shorter side"},
    {"bgr", NULL, tc_flag_switch, FIELD(bgr), "order the channels blue, green, red"},
    {"mean", "X[,X,X]", parse_channels, FIELD(mean), "subtract this from values of 0..255,"},
    {"std", "X[,X,X]", parse_std, FIELD(std), "then divide by this,"},
    {"scale", "X", parse_channels, FIELD(scale), "then multiply by this, such as 1/255"},
    {0},
};

bool tc_picture_form_of(const tercel_port *port, tc_picture_form *form) {
    static const int64_t unknown[4] = {-1, -1, -1, -1};
    const size_t rank = port->has_shape ? port->rank : 4;
    if ((rank != 3 && rank != 4) || !(tc_holds_floats(port->type) || tc_holds_integers(port->type)))
        return false;
    const int64_t *shape = port->has_shape ? port->shape : unknown;
    const int64_t *item = shape + rank - 3, first = item[0], last = item[2];
    bool channels_last = false;
    if (first == 3 || last == 3) {
        channels_last = first != 3;
    } else if (first == 1 || last == 1) {
        channels_last = first != 1;
    } else if (first < 0 || last < 0) {
        channels_last = last < 0 && (first >= 0 || port->type == TERCEL_UINT8);
    } else {
        return false;
    }
    const int64_t channels = channels_last ? last : first;
    *form = (tc_picture_form){.type = port->type,
                              .has_batch_axis = rank == 4,
                              .channels_last = channels_last,
                              .batch = rank == 4 ? shape[0] : 1,
                              .channels = channels < 0 ? 3 : channels,
                              .sides = {item[channels_last ? 1 : 2], item[channels_last ? 0 : 1]}};
    return form->batch != 0;
}

static void scale_sides(const int64_t from[2], double factor, int64_t to[2]) {
    for (int axis = 0; axis < 2; axis++)
        to[axis] = (int64_t)fmin(fmax(1, round((double)from[axis] * factor)), INT32_MAX);
}

/* The size that the model gets: its own where fixed, else `wanted`, in proportion. */
static void choose_frame(const tc_picture_form *form, const int64_t wanted[2], int64_t frame[2]) {
    const int fixed = form->sides[TC_X] >= 0 ? TC_X : TC_Y;
    scale_sides(wanted,
                form->sides[fixed] >= 0 ? (double)form->sides[fixed] / (double)wanted[fixed] : 1,
                frame);
    for (int axis = 0; axis < 2; axis++)
        if (form->sides[axis] >= 0) frame[axis] = form->sides[axis];
}

/* A size that the user chose is kept, unless the model says that it needs a multiple. */
static void pad_to_stride(const tc_picture_form *form, bool chosen, int64_t frame[2]) {
    const int64_t stride = form->stride ? form->stride : chosen ? 1 : USUAL_STRIDE;
    for (int axis = 0; axis < 2; axis++)
        if (form->sides[axis] < 0) frame[axis] = (frame[axis] + stride - 1) / stride * stride;
}

tc_exit tc_plan_placement(const tc_picture_settings *settings, const tc_picture_form *form,
                          const tc_picture *photo, tc_placement *placement) {
    const tc_size_flag *resize = &settings->resize, *crop = &settings->crop;
    if (settings->letterbox && crop->given)
        return TC_REFUSE("--letterbox and --crop cannot be used together");
    const int64_t original[2] = {photo->width, photo->height};
    int64_t resized[2] = {photo->width, photo->height}, frame[2];
    if (resize->given) scale_sides(resize->sides, 1, resized);
    /* A letterbox is the frame itself, so there one number means a square. */
    if (resize->single && !settings->letterbox)
        scale_sides(original, (double)resized[TC_X] / fmin(photo->width, photo->height), resized);

    const bool sized_crop = crop->sides[TC_X] > 0;
    const int64_t *wanted = sized_crop ? crop->sides : resized;
    choose_frame(form, wanted, frame);
    if ((sized_crop || (resize->given && !crop->given)) &&
        (frame[TC_X] != wanted[TC_X] || frame[TC_Y] != wanted[TC_Y]))
        return TC_REFUSE("%s gives %" PRId64 "x%" PRId64 " pixels, but the model takes %" PRId64
                         "x%" PRId64 "%s",
                         sized_crop ? "--crop" : "--resize", wanted[TC_X], wanted[TC_Y],
                         frame[TC_X], frame[TC_Y],
                         sized_crop ? "" : "; add --crop, or leave --resize out");

    const double across = (double)frame[TC_X] / photo->width;
    const double down = (double)frame[TC_Y] / photo->height;
    if (settings->letterbox) {
        scale_sides(original, fmin(across, down), resized);
        pad_to_stride(form, resize->given, frame);
    } else if (!crop->given) {
        scale_sides(frame, 1, resized);
    } else if (!sized_crop && !resize->given) {
        scale_sides(original, fmax(across, down), resized);
    }
    for (int axis = 0; axis < 2; axis++)
        placement->axes[axis] = (tc_pixel_range){.photo = original[axis],
                                                 .resized = resized[axis],
                                                 .offset = (frame[axis] - resized[axis]) / 2,
                                                 .frame = frame[axis]};
    return TC_EXIT_OK;
}

static bool takes_deep_levels(tercel_type type) {
    return tc_holds_integers(type) && tercel_type_size(type) > 1;
}

static double nearest_in(tercel_type type, double value) {
    switch (type) {
    case TERCEL_UINT8: return round(fmin(fmax(value, 0), UINT8_MAX));
    case TERCEL_INT8: return round(fmin(fmax(value, INT8_MIN), INT8_MAX));
    case TERCEL_UINT16: return round(fmin(fmax(value, 0), UINT16_MAX));
    default: return tc_holds_floats(type) ? value : round(value);
    }
}

/* What each level becomes in one channel. 16-bit levels go to wide integers as they are, and to
 * other types as 0..255 with fractions, so that the same flags suit a picture of either depth. */
static void fill_levels(const tc_picture_settings *settings, tercel_type type, size_t channel,
                        bool deep, float *levels) {
    const double mean = settings->mean.given ? settings->mean.values[channel] : 0;
    const double std = settings->std.given ? settings->std.values[channel] : 1;
    const double scale = settings->scale.given ? settings->scale.values[channel] : 1;
    const double unit = deep && !takes_deep_levels(type) ? TC_DEEP_FACTOR : 1;
    for (int level = 0; level <= (deep ? UINT16_MAX : UINT8_MAX); level++)
        levels[level] = (float)nearest_in(type, (level / unit - mean) / std * scale);
}

/* ITU-R 601 luma, which Pillow and OpenCV use. */
static unsigned grey_of(const tc_picture *frame, size_t pixel) {
    return (299 * tc_sample(frame, 3 * pixel) + 587 * tc_sample(frame, 3 * pixel + 1) +
            114 * tc_sample(frame, 3 * pixel + 2) + 500) /
           1000;
}

static void fill_values(const tc_picture_settings *settings, const tc_picture_form *form,
                        const tc_picture *frame, float *values) {
    const size_t pixels = (size_t)frame->width * (size_t)frame->height;
    const size_t channels = (size_t)form->channels;
    float *levels = tc_zeroed(1 + (frame->deep ? UINT16_MAX : UINT8_MAX), sizeof *levels);
    for (size_t channel = 0; channel < channels; channel++) {
        fill_levels(settings, form->type, channel, frame->deep, levels);
        const size_t source = settings->bgr ? 2 - channel : channel;
        for (size_t i = 0; i < pixels; i++)
            values[form->channels_last ? i * channels + channel : channel * pixels + i] =
                levels[channels == 1 ? grey_of(frame, i) : tc_sample(frame, 3 * i + source)];
    }
    free(levels);
}

/* Half of a 16-bit picture's levels are past int16. */
static tc_exit check_range(tercel_type type, const tc_array *item) {
    const float *values = item->data;
    const size_t count = type == TERCEL_INT16 ? tercel_tensor_count(&item->view) : 0;
    for (size_t i = 0; i < count; i++)
        if (values[i] < INT16_MIN || values[i] > INT16_MAX)
            return TC_REFUSE(
                "the input is int16, which cannot hold the value %.0f; --mean or --scale "
                "can bring it into range",
                values[i]);
    return TC_EXIT_OK;
}

tc_exit tc_fill_batch(const tc_picture_settings *settings, const tc_picture_form *form,
                      const tc_picture *photo, const tc_placement *placement, size_t index,
                      tc_array **batch) {
    const int64_t width = placement->axes[TC_X].frame, height = placement->axes[TC_Y].frame;
    const int64_t planar[] = {form->batch, form->channels, height, width};
    const int64_t interleaved[] = {form->batch, height, width, form->channels};
    const int64_t *shape = form->channels_last ? interleaved : planar;
    const size_t rank = form->has_batch_axis ? 4 : 3;
    if (!*batch) TC_NEED(tc_array_new(form->type, rank, shape + 4 - rank, 0, batch));

    tc_picture frame = {0};
    tc_array *item = NULL;
    tc_exit status =
        tc_from_library(tc_picture_place(photo, placement, tc_command_limits.image_pixels, &frame));
    if (status == TC_EXIT_OK) status = tc_array_new(TERCEL_FLOAT32, 3, shape + 1, 0, &item);
    if (status == TC_EXIT_OK) {
        fill_values(settings, form, &frame, item->data);
        status = check_range(form->type, item);
    }
    if (status == TC_EXIT_OK) {
        const size_t item_bytes = tercel_tensor_count(&item->view) * tercel_type_size(form->type);
        status = tc_from_library(tercel_tensor_convert(
            &item->view, form->type, (char *)(*batch)->data + index * item_bytes));
    }
    tc_array_free(item);
    free(frame.rgb);
    return status;
}
