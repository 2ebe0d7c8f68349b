/* The detector through its C interface, on TERCEL_TEST_DEVICE or else the CPU. */
#include "tercel/vision.h"
#include "tests/support/harness.h"
#include "tests/support/ledger.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define OK(call) cr_assert_eq((call), TERCEL_OK, "%s", tercel_last_error())

enum { SIDE = 16 };

/* Rows of a centre, a size, an angle, two scores, a keypoint and a mask's one term. The second
 * overlaps the first, and the fourth has no numbers for a box. */
#define ROWS                                                                                       \
    4, 8, 6, 4, 0, 0.9, 0.1, 3, 7, 1, 4.25, 8, 6, 4, 0, 0.8, 0.1, 0, 0, 1, 12, 8, 40, 4, 0, 0.1,   \
        0.7, 90, 9, 1, NAN, NAN, INFINITY, -1, NAN, 0.1, 0.3, NAN, 0, -1

#define PRESET                                                                                     \
    "resize: letterbox\nboxes: 0[0:4]\nbox_format: cxcywh\nscores: 0[5:7]\nnms: true\n"            \
    "iou_threshold: 0.5\nkeypoints: 0[7:9]\nkeypoint_shape: [1, 2]\n"
static const char *const presets[] = {
    PRESET "mask_terms: 0[9:]\nmasks: 1\ndrop_empty_masks: true\nfilter: pillow\n",
    PRESET "angle: 0[4:5]\nmax_detections: 2\n"};

static char model_path[] = "/tmp/tercel-model-XXXXXX", preset_path[] = "/tmp/tercel-preset-XXXXXX";

static void write_file(const char *path, const void *bytes, size_t size) {
    FILE *file = fopen(path, "wb");
    cr_assert(file && fwrite(bytes, 1, size, file) == size && fclose(file) == 0);
}

/* Its outputs depend on the picture only in name. */
static void write_model(void) {
    close(mkstemp(model_path));
    close(mkstemp(preset_path));
    TEST_CASE(g) {
        test_value *x = test_input(g, TERCEL_FLOAT32, TC_SHAPE(1, 3, SIDE, SIDE), 0, 1);
        test_value *zero =
            TEST_OP(g, "Mul", TEST_OP_WITH(g, "ReduceMax", TC_ATTRIBUTES(TC_INT("keepdims", 0)), x),
                    TEST_CONSTANT(g, TERCEL_FLOAT32, TEST_SCALAR, 0));
        TEST_OP(g, "Add", zero, TEST_CONSTANT(g, TERCEL_FLOAT32, TC_SHAPE(1, 4, 10), ROWS));
        TEST_OP(g, "Add", zero, test_constant(g, TERCEL_FLOAT32, TC_SHAPE(1, 1, 4, 4), 1, 2));
        const tercel_string file = test_serialize(g);
        write_file(model_path, file.data, file.size);
    }
}

static void remove_files(void) {
    unlink(model_path);
    unlink(preset_path);
}

TestSuite(detector, .init = write_model, .fini = remove_files);

static tercel_status load(const char *preset, const tercel_allocator *allocator,
                          tercel_detector **detector) {
    const char *device = getenv("TERCEL_TEST_DEVICE");
    const tercel_options options = {TERCEL_INIT(tercel_options), .device = device ? device : "cpu",
                                    .threads = 2, .allocator = allocator};
    const tercel_detector_options how = {TERCEL_INIT(tercel_detector_options),
                                         .preset = preset_path};
    write_file(preset_path, preset, strlen(preset));
    return tercel_detector_load(model_path, &options, &how, detector);
}

/* With not a byte to spare, so that a sanitizer sees any read past it. */
static tercel_frame new_frame(tercel_pixel_format format, size_t width, size_t height) {
    static const size_t steps[] = {[TERCEL_RGB] = 3,  [TERCEL_BGR] = 3,  [TERCEL_NV12] = 1,
                                   [TERCEL_RGBA] = 4, [TERCEL_BGRA] = 4, [TERCEL_GREY] = 1};
    const bool nv12 = format == TERCEL_NV12;
    const size_t row = width * steps[format] + nv12 * (width % 2), pitch = row + 5;
    const size_t rows = height + nv12 * ((height + 1) / 2);
    return (tercel_frame){
        TERCEL_INIT(tercel_frame), .format = format, .width = width,
        .height = height,          .pitch = pitch,   .data = calloc((rows - 1) * pitch + row, 1)};
}

static void expect_floats(const float *actual, const double *expected, size_t count) {
    for (size_t i = 0; i < count; i++) cr_assert_float_eq(actual[i], expected[i], 1e-4, "%zu", i);
}

Test(detector, gives_boxes_keypoints_and_masks_in_the_frames_pixels) {
    const tercel_frame frame = new_frame(TERCEL_RGB, 32, 16);
    tercel_detector *detector;
    const tercel_detections *result;
    OK(load(presets[0], NULL, &detector));
    OK(tercel_detect(detector, &frame, &result));
    tercel_detector_free(detector);
    cr_assert(result->count == 2 && result->classes[0] == 0 && result->classes[1] == 1);
    expect_floats(result->boxes, TEST_REALS(2, 4, 14, 12, 0, 4, 32, 12));
    expect_floats(result->keypoints, TEST_REALS(6, 6, 1, 32, 10, 1));
    uint8_t mask[16][32];
    OK(tercel_detections_mask(result, 0, *mask));
    for (int y = 0; y < 16; y++)
        for (int x = 0; x < 32; x++) cr_assert_eq(mask[y][x], x >= 2 && x < 14 && y >= 4 && y < 12);
    cr_assert_eq(tercel_detections_mask(result, 2, *mask), TERCEL_ERROR_ARGUMENT);
    tercel_detections_free(result);
    free((void *)frame.data);
}

static void detect_and_crop(tercel_detector *detector, tercel_frame frame) {
    const tercel_crop_options how = {TERCEL_INIT(tercel_crop_options), .width = 5, .height = 3,
                                     .letterbox = frame.width % 2};
    const float odd_boxes[] = {NAN, NAN, NAN, NAN, -INFINITY, 1e30F, INFINITY, -5};
    const tercel_detections *result;
    const tercel_tensor *crops;
    OK(tercel_detect(detector, &frame, &result));
    cr_assert_eq(result->count, 2, "%zu", result->count);
    OK(tercel_detector_crop(detector, &frame, result->boxes, 2, &how, &crops));
    OK(tercel_detector_crop(detector, &frame, odd_boxes, 2, &how, &crops));
    cr_assert_arr_eq(crops->data, (uint8_t[2 * 3 * 5 * 3]){0}, tercel_tensor_count(crops));
    tercel_detections_free(result);
    free((void *)frame.data);
}

Test(detector, reads_only_the_frame_in_any_format_and_size) {
    static const size_t sides[][2] = {{1, 1}, {3, 5}, {16, 16}, {97, 31}, {65536, 2}, {1, 999}};
    for (size_t p = 0; p < TC_COUNT(presets); p++) {
        tercel_detector *detector;
        OK(load(presets[p], NULL, &detector));
        for (tercel_pixel_format format = TERCEL_RGB; format <= TERCEL_GREY; format++) {
            for (size_t i = 0; i < TC_COUNT(sides); i++) {
                tercel_frame frame = new_frame(format, sides[i][0], sides[i][1]);
                /* Black has no colour. */
                for (size_t y = 0; format == TERCEL_NV12 && y < (frame.height + 1) / 2; y++)
                    memset((char *)frame.data + (frame.height + y) * frame.pitch, 128,
                           frame.pitch - 5);
                detect_and_crop(detector, frame);
            }
        }
        tercel_detector_free(detector);
    }
}

Test(detector, names_a_bad_frame_and_stays_usable) {
    const tercel_frame good = new_frame(TERCEL_RGB, 8, 8);
    struct {
        tercel_frame frame;
        const char *words;
    } cases[] = {{good, "pitch is 23"}, {good, "is 0x8"},  {good, "is 8x65537"},
                 {good, "NULL"},        {good, "unknown"}, {good, "struct_size"}};
    cases[0].frame.pitch = 23;
    cases[1].frame.width = 0;
    cases[2].frame.height = 65537;
    cases[3].frame.data = NULL;
    cases[4].frame.format = 77;
    cases[5].frame.struct_size = 0;
    tercel_detector *first, *clone;
    const tercel_detections *results[2];
    OK(load(presets[0], NULL, &first));
    OK(tercel_detector_clone(first, NULL, &clone));
    tercel_detector_free(first);
    for (size_t i = 0; i < TC_COUNT(cases); i++) {
        const tercel_frame *frames[] = {&good, &cases[i].frame};
        cr_assert_eq(tercel_detect_batch(clone, frames, 2, results), TERCEL_ERROR_ARGUMENT);
        cr_assert(!results[0] && !results[1] && strstr(tercel_last_error(), "frame 1: "));
        cr_assert(strstr(tercel_last_error(), cases[i].words), "%s", tercel_last_error());
    }
    detect_and_crop(clone, good);
    tercel_detector_free(clone);
}

static tercel_status detect_once(const char *preset, const tercel_allocator *allocator) {
    static const uint8_t pixels[4 * 4 * 3];
    const tercel_frame frame = {TERCEL_INIT(tercel_frame), .width = 4, .height = 4, .data = pixels};
    const tercel_crop_options how = {TERCEL_INIT(tercel_crop_options), .width = 2, .height = 2};
    tercel_detector *detector = NULL;
    const tercel_detections *result = NULL;
    const tercel_tensor *crops;
    tercel_status status = load(preset, allocator, &detector);
    if (!status) status = tercel_detect(detector, &frame, &result);
    if (!status) cr_assert_eq(result->count, 2, "%zu", result->count);
    if (!status) status = tercel_detector_crop(detector, &frame, result->boxes, 2, &how, &crops);
    tercel_detections_free(result);
    tercel_detector_free(detector);
    return status;
}

Test(detector, survives_the_failure_of_each_allocation) {
    if (getenv("TERCEL_TEST_DEVICE")) cr_skip_test("opening a GPU so often takes too long");
    for (long call = 1;; call++) {
        test_ledger ledger = {.failing_call = call};
        const tercel_allocator allocator = test_ledger_allocator(&ledger);
        const tercel_status status = detect_once(presets[0], &allocator);
        cr_assert(status == TERCEL_OK || status == TERCEL_ERROR_MEMORY, "%s", tercel_last_error());
        cr_assert_eq(ledger.bytes, 0);
        if (ledger.calls >= call) continue;
        cr_assert(status == TERCEL_OK && call > 10);
        break;
    }
}
