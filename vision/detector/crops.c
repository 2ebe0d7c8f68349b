/* Crops are parts of a frame that go through the same kernel as whole frames do. */
#include "vision/detector/detector.h"
#include "vision/status.h"

#include <math.h>
#include <stdlib.h>

enum { LONGEST_CROP_SIDE = 1 << 14 };

static tercel_status read_rule(const tercel_crop_options *theirs, tc_picture_rule *rule) {
    tercel_crop_options o;
    TC_VISION_TRY(tc_read_struct("tercel_crop_options", theirs, &o, sizeof o));
    if (!o.type) o.type = TERCEL_UINT8;
    TC_VISION_REQUIRE(o.width && o.height && o.width <= LONGEST_CROP_SIDE &&
                          o.height <= LONGEST_CROP_SIDE,
                      "crops are to be %zux%zu, but a side must be from 1 to %d pixels", o.width,
                      o.height, LONGEST_CROP_SIDE);
    TC_VISION_REQUIRE(o.type == TERCEL_UINT8 || o.type == TERCEL_FLOAT32 ||
                          o.type == TERCEL_FLOAT16,
                      "crops must be uint8, float32 or float16");
    TC_VISION_REQUIRE((size_t)o.layout <= TERCEL_LAYOUT_NHWC, "the crops' layout is unknown");
    TC_VISION_REQUIRE(o.type != TERCEL_UINT8 || !(o.mean || o.std),
                      "a mean or a deviation needs crops of floats");
    *rule = (tc_picture_rule){.type = o.type,
                              .has_batch_axis = true,
                              .channels_last = o.layout != TERCEL_LAYOUT_NCHW,
                              .batch = -1,
                              .sides = {(int64_t)o.width, (int64_t)o.height},
                              .channels = 3,
                              .resize = o.letterbox ? TC_RESIZE_LETTERBOX : TC_RESIZE_STRETCH,
                              .bgr = o.bgr};
    for (int c = 0; c < 3; c++) {
        rule->mean[c] = o.mean ? o.mean[c] : 0;
        rule->std[c] = o.std ? o.std[c] : 1;
        TC_VISION_REQUIRE(isfinite(rule->mean[c]) && isnormal(rule->std[c]),
                          "the crops' mean and deviation must be finite, and the latter not 0");
    }
    return TERCEL_OK;
}

/* In all that read_rule() leaves to the caller, but for the way of resizing, which is data. */
static bool need_same_nodes(const tc_picture_rule *a, const tc_picture_rule *b) {
    bool same = a->type == b->type && a->channels_last == b->channels_last && a->bgr == b->bgr &&
                a->sides[TC_X] == b->sides[TC_X] && a->sides[TC_Y] == b->sides[TC_Y];
    for (int c = 0; c < 3; c++) same &= a->mean[c] == b->mean[c] && a->std[c] == b->std[c];
    return same;
}

/* On a GPU it follows the same work of the caller's as the detector does. */
static tercel_status open_cropper(tercel_detector *d, const tc_picture_rule *rule,
                                  tercel_memory memory) {
    const tc_loaded_detector *loaded = d->loaded;
    const tercel_device_info *device = tercel_model_device(loaded->model);
    const bool on_device = memory == TERCEL_DEVICE;
    const tercel_options options = {
        TERCEL_INIT(tercel_options), .device = on_device ? device->name : "cpu",
        .threads = device->threads, .limits = &loaded->limits,
        .allocator = loaded->allocator.allocate ? &loaded->allocator : NULL};
    const tercel_context_options context = {
        TERCEL_INIT(tercel_context_options),
        .stream = on_device && d->has_callers_stream ? tercel_context_stream(d->context) : NULL};
    tc_preparer **cropper = &d->croppers[memory];
    tc_preparer_free(*cropper);
    *cropper = NULL;
    return tc_preparer_open(NULL, &(tc_preset){.picture = *rule}, &options, &context, cropper);
}

static tc_frame_view view_of_box(const tc_picture_rule *rule, const tercel_frame *frame,
                                 const float box[4]) {
    const double sides[2] = {(double)frame->width, (double)frame->height};
    tc_frame_view view = {.frame = frame};
    for (int axis = 0; axis < 2; axis++) {
        const double first = fmin(fmax(floorf(box[axis]), 0), sides[axis] - 1);
        const double end = fmin(fmax(ceilf(box[axis + 2]), first + 1), sides[axis]);
        view.start[axis] = (int64_t)first;
        view.sides[axis] = (int64_t)(end - first);
    }
    view.fit = tc_fit_frame(rule, view.sides);
    return view;
}

static tercel_status run_cropper(const tc_preparer *cropper, tc_frame_view *views, size_t count,
                                 tercel_memory memory) {
    const char *output = tercel_model_output(cropper->model, 0)->name;
    TC_VISION_TRY(tercel_context_bind_output(cropper->context, output, memory, NULL, 0));
    const tc_frame_batch batch = {.views = views, .count = count};
    TC_VISION_TRY(tc_feeder_run(cropper->feeder, &batch, NULL));
    return tercel_context_wait(cropper->context);
}

static tercel_status crop(tercel_detector *d, const tc_picture_rule *rule,
                          const tercel_frame *frame, const float *boxes, size_t count) {
    tc_preparer *const *cropper = &d->croppers[frame->memory];
    if (!*cropper || !need_same_nodes(&(*cropper)->preset.picture, rule))
        TC_VISION_TRY(open_cropper(d, rule, frame->memory));
    tc_frame_view *views = calloc(count + 1, sizeof *views);
    if (!views) return TC_VISION_NO_MEMORY();
    /* With no boxes, the first view still gives the size. */
    views[0] = tc_whole_frame(rule, frame);
    for (size_t i = 0; i < count; i++) views[i] = view_of_box(rule, frame, boxes + 4 * i);
    const tercel_status status = run_cropper(*cropper, views, count, frame->memory);
    free(views);
    return status;
}

tercel_status tercel_detector_crop(tercel_detector *detector, const tercel_frame *frame,
                                   const float *boxes, size_t count,
                                   const tercel_crop_options *options,
                                   const tercel_tensor **crops) {
    TC_VISION_REQUIRE_POINTER(crops);
    *crops = NULL;
    TC_VISION_REQUIRE_POINTER(detector);
    TC_VISION_REQUIRE_POINTER(options);
    if (count) TC_VISION_REQUIRE_POINTER(boxes);
    tercel_frame checked;
    tc_picture_rule rule;
    TC_VISION_TRY(tc_read_frame(frame, &checked));
    TC_VISION_TRY(read_rule(options, &rule));
    TC_VISION_REQUIRE(checked.memory == TERCEL_HOST || tercel_context_stream(detector->context),
                      "the frame is in device memory, but the detector is not on a GPU");
    TC_VISION_TRY(crop(detector, &rule, &checked, boxes, count));
    *crops = tercel_context_output(detector->croppers[checked.memory]->context, 0);
    return TERCEL_OK;
}
