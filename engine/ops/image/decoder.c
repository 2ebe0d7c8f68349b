/* ImageDecoder. The codecs are in libtercel_vision.so, so that the core links none of them. */
#include "engine/base/sibling.h"
#include "engine/graph/attributes.h"
#include "engine/ops/sequence/values.h"
#include "internal/picture_decoder.h"

#include <dlfcn.h>
#include <inttypes.h>

typedef enum pixel_format { RGB, BGR, GRAYSCALE } pixel_format;

static tc_status parse_decoder(tc_parse *p, void *format) {
    *(pixel_format *)format =
        (pixel_format)tc_attribute_choice(p, "pixel_format", TC_CHOICES("RGB", "BGR", "Grayscale"));
    return TERCEL_OK;
}

static tc_status allocate(void *user, int64_t width, int64_t height, size_t pixel_bytes,
                          uint8_t **pixels) {
    const tc_call *call = user;
    const tercel_limits *limits = call->settings->limits;
    const tc_tensor tensor = {TERCEL_UINT8, TC_SHAPE(height, width, (int64_t)pixel_bytes)};
    TC_TRY(tc_tensor_check(&tensor, limits->tensor_bytes));
    if ((size_t)(width * height) > limits->image_pixels)
        return TC_FAIL(TERCEL_ERROR_LIMIT,
                       "a picture of %" PRId64 "x%" PRId64 " is too large: the limit is %zu pixels",
                       width, height, limits->image_pixels);
    TC_NEW(*pixels, call->scratch, tc_bytes(&tensor));
    return TERCEL_OK;
}

/* For a damaged file, ONNX asks for an empty picture and not an error. */
static tc_status decode(const tc_call *call, const tc_tensor *file, tc_picture *picture) {
    void *library = tc_open_sibling("libtercel_vision.so");
    tc_decode_function *decoder =
        library ? (tc_decode_function *)dlsym(library, TC_DECODE_ENTRY) : NULL;
    if (!decoder) return TC_UNSUPPORTED("it needs libtercel_vision.so: %s", dlerror());
    const tc_decode_request request = {
        .file = file->data, .size = tc_bytes(file), .allocate = allocate, .user = (void *)call};
    const char *why;
    const tc_status status = decoder(&request, picture, &why);
    if (status == TERCEL_OK || status == TERCEL_ERROR_INVALID) return TERCEL_OK;
    /* The message is ours already, unless this core is the static one. */
    return *why && why != tercel_last_error() ? TC_FAIL(status, "%s", why) : status;
}

/* By ITU-R BT.601, in 16-bit fixed point. */
static uint8_t luma(const uint8_t *rgb) {
    return (uint8_t)((19595 * rgb[0] + 38470 * rgb[1] + 7471 * rgb[2] + 32768) >> 16);
}

static tc_status run_decoder(const tc_call *call) {
    const pixel_format format = *(const pixel_format *)call->params;
    const tc_tensor *file = call->inputs[0];
    TC_TRY(tc_expect_same_type(file, "encoded_stream", TERCEL_UINT8));
    TC_TRY(tc_expect_rank(file, "encoded_stream", 1, 1));
    tc_picture picture;
    TC_TRY(decode(call, file, &picture));
    const int64_t channels = format == GRAYSCALE ? 1 : 3;
    TC_TRY(
        tc_make_output(call, 0, TERCEL_UINT8, TC_SHAPE(picture.height, picture.width, channels)));
    uint8_t *target = call->outputs[0]->data;
    for (int64_t i = 0; i < (int64_t)picture.width * picture.height; i++) {
        const uint8_t *rgb = picture.rgb + 3 * i;
        for (int c = 0; c < channels; c++)
            *target++ = format == GRAYSCALE ? luma(rgb) : rgb[format == BGR ? 2 - c : c];
    }
    return TERCEL_OK;
}

TC_OPERATOR(ONNX, ImageDecoder, .since = 20, .inputs = {1, 1}, .outputs = {1, 1},
            .params_size = sizeof(pixel_format), .parse = parse_decoder, .run = run_decoder);
