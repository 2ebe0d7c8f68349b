/* The kernel that prepares frames, around the edges of its tiles. tests/detect holds it to OpenCV
 * and Pillow, and covers what it takes over from the model. */
#include "internal/pipeline.h"
#include "tests/cuda/gpu.h"

#include <string.h>

#define OK(call) cr_assert_eq((call), TERCEL_OK, "%s", tercel_last_error())

TestSuite(kernels_pixels, .init = gpu_require);

static size_t feeder_bytes; /* on the host, in the last call of prepare() */

static tercel_status give_preset(void *user, tercel_graph *graph TC_UNUSED,
                                 const tc_preset **preset) {
    *preset = user;
    return TERCEL_OK;
}

/* Of the frame, and of nothing in the batch's second place. With `pinned_bytes`, that much of the
 * frame goes to pinned memory first. */
static tc_tensor prepare(test_graph *g, const char *device, tc_preset *preset,
                         const tercel_frame *frame, size_t pinned_bytes) {
    const tc_pipeline_request request = {
        .choose = give_preset, .user = preset, .only_inputs = true};
    const tercel_options options = {TERCEL_INIT(tercel_options), .device = device,
                                    .strict_device = true};
    tercel_model *model;
    tercel_context *context;
    tc_feeder *feeder;
    OK(tc_pipeline_load(&request, &options, &model));
    OK(tercel_context_create(model, NULL, &context));
    OK(tc_feeder_create(context, &preset->picture, &feeder));
    tercel_frame placed = *frame;
    tercel_buffer *pinned = NULL;
    if (pinned_bytes) {
        OK(tercel_buffer_create_pinned(model, pinned_bytes, &pinned));
        placed.data = memcpy(tercel_buffer_data(pinned), frame->data, pinned_bytes);
    }
    tc_frame_view views[2] = {
        {.frame = &placed, .sides = {(int64_t)frame->width, (int64_t)frame->height}}};
    views[0].fit = views[1].fit = tc_fit_frame(&preset->picture, views[0].sides);
    OK(tc_feeder_run(feeder, &(tc_frame_batch){.views = views, .count = 2}, NULL));
    const size_t with_feeder = tercel_model_memory(model, TERCEL_HOST);
    const tercel_tensor *output = tercel_context_output(context, 0);
    const int64_t *dims = output->shape;
    tc_tensor picture = {output->type, TC_SHAPE(dims[0], dims[1], dims[2], dims[3])};
    picture.data =
        memcpy(test_allocate(g, tc_bytes(&picture), 1), output->data, tc_bytes(&picture));
    tc_feeder_free(feeder);
    feeder_bytes = with_feeder - tercel_model_memory(model, TERCEL_HOST);
    tercel_buffer_free(pinned);
    tercel_context_free(context);
    tercel_model_free(model);
    return picture;
}

/* Up to 12 times the canvas, which is more taps than the kernel keeps. */
static tercel_frame random_frame(test_graph *g, const int64_t canvas[2]) {
    const int long_axis = (int)test_pick(g, TC_X, TC_Y);
    int64_t sides[2];
    for (int axis = 0; axis < 2; axis++)
        sides[axis] = axis == long_axis ? canvas[axis] * TEST_ONE_OF(g, 1, 3, 12) + 1
                                        : test_pick(g, 1, 2 * canvas[axis]);
    const tc_shape bytes = TC_SHAPE(4 * (sides[TC_X] + 1) * (sides[TC_Y] + 1));
    const tercel_frame given = {
        TERCEL_INIT(tercel_frame), .format = (tercel_pixel_format)test_pick(g, 0, TERCEL_GREY),
        .width = (size_t)sides[TC_X], .height = (size_t)sides[TC_Y],
        .data = test_constant(g, TERCEL_UINT8, bytes, 0, UINT8_MAX)->tensor.data};
    tercel_frame frame;
    OK(tc_read_frame(&given, &frame));
    return frame;
}

Test(kernels_pixels, match_the_reference) {
    TEST_CASES(g, 36) {
        tc_preset preset = {
            .picture = {
                .type = test_pick(g, 0, 1) ? TERCEL_FLOAT16 : TERCEL_FLOAT32,
                .has_batch_axis = true,
                .channels_last = true,
                .batch = -1,
                .sides = {TEST_ONE_OF(g, 1, 63, 64, 65, 130), TEST_ONE_OF(g, 1, 5, 8, 9, 17)},
                .channels = (int)TEST_ONE_OF(g, 1, 3, 3),
                .resize = (tc_resize_mode)test_pick(g, TC_RESIZE_STRETCH, TC_RESIZE_PAD),
                .filter = (tc_filter)(test_case % 3),
                .padding = {114, 115, 116},
                .mean = {1, 2, 3},
                .std = {50, 60, 70}}};
        const tercel_frame frame = random_frame(g, preset.picture.sides);
        const tc_tensor expected = prepare(g, "ref", &preset, &frame, 0);
        const tc_tensor actual = prepare(g, "cuda", &preset, &frame, 0);
        const char *wrong = test_difference(g, &actual, &expected, TEST_EXACT);
        cr_assert(!wrong, "case %d: %s", test_case, wrong);
    }
}

Test(kernels_pixels, a_gpu_that_shares_memory_is_sent_no_frame, .init = gpu_require_simulated) {
    enum { SIDE = 200, PITCH = 3 * SIDE + 8, BYTES = SIDE * PITCH };
    rig.set_architecture(87);
    TEST_CASES(g, 2) {
        tc_preset preset = {.picture = {.type = TERCEL_FLOAT32,
                                        .has_batch_axis = true,
                                        .channels_last = true,
                                        .batch = -1,
                                        .sides = {16, 16},
                                        .channels = 3,
                                        .std = {1, 1, 1}}};
        const tercel_frame given = {
            TERCEL_INIT(tercel_frame), .width = SIDE, .height = SIDE, .pitch = PITCH,
            .data = test_constant(g, TERCEL_UINT8, TC_SHAPE(BYTES), 0, UINT8_MAX)->tensor.data};
        tercel_frame frame;
        OK(tc_read_frame(&given, &frame));
        const sim_counters before = gpu_counters();
        const tc_tensor expected = prepare(g, "ref", &preset, &frame, 0);
        const tc_tensor actual = prepare(g, "cuda", &preset, &frame, test_case ? BYTES : 0);
        cr_assert_null(test_difference(g, &actual, &expected, TEST_EXACT));
        cr_assert_lt(gpu_counters().uploaded_bytes - before.uploaded_bytes, BYTES / 16,
                     "its table alone");
        cr_assert_eq(gpu_counters().downloaded_bytes, before.downloaded_bytes);
        cr_assert_eq(feeder_bytes >= 3 * SIDE * SIDE, test_case == 0,
                     "a pinned one is read in place");
    }
}
