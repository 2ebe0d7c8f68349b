/* ImageDecoder: tells the format by the file's first bytes, and arranges the channels. */
#include "engine/graph/attributes.h"
#include "engine/ops/codecs/codecs.h"
#include "engine/ops/sequence/values.h"

#include <inttypes.h>
#include <string.h>

typedef enum pixel_format { RGB, BGR, GRAYSCALE } pixel_format;

tc_status tc_picture_allocate(tc_picture *picture, int64_t width, int64_t height, int channels) {
    const tc_tensor pixels = {TERCEL_UINT8, TC_SHAPE(height, width, channels)};
    TC_TRY(tc_tensor_check(&pixels, picture->call->settings->limits->tensor_bytes));
    const size_t limit = picture->call->settings->limits->image_pixels;
    if ((size_t)(width * height) > limit)
        return TC_FAIL(TERCEL_ERROR_LIMIT,
                       "a picture of %" PRId64 "x%" PRId64 " is too large: the limit is %zu pixels",
                       width, height, limit);
    picture->width = width;
    picture->height = height;
    picture->channels = channels;
    TC_NEW(picture->pixels, picture->call->scratch, tc_bytes(&pixels));
    return TERCEL_OK;
}

static tc_decoder *find_decoder(const tc_picture *picture) {
#define FORMAT(start, decoder)                                                                     \
    { start, sizeof(start) - 1, decoder }
    static const struct {
        const char *start;
        size_t size;
        tc_decoder *decoder;
    } formats[] = {
        FORMAT("\xff\xd8\xff", tc_decode_jpeg),
        FORMAT("\x89PNG", tc_decode_png),
        FORMAT("RIFF", tc_decode_webp),
        FORMAT("II", tc_decode_tiff),
        FORMAT("MM", tc_decode_tiff),
        FORMAT("\0\0\0\x0cjP  ", tc_decode_jpeg2000),
        FORMAT("\xff\x4f\xff\x51", tc_decode_jpeg2000),
        FORMAT("BM", tc_decode_bmp),
        FORMAT("P", tc_decode_pnm),
    };
    for (size_t i = 0; i < TC_COUNT(formats); i++)
        if (picture->file_size >= formats[i].size &&
            memcmp(picture->file, formats[i].start, formats[i].size) == 0)
            return formats[i].decoder;
    return NULL;
}

static tc_status parse_decoder(tc_parse *p, void *format) {
    *(pixel_format *)format =
        (pixel_format)tc_attribute_choice(p, "pixel_format", TC_CHOICES("RGB", "BGR", "Grayscale"));
    return TERCEL_OK;
}

/* By ITU-R BT.601, in 16-bit fixed point. */
static uint8_t luma(const uint8_t *rgb) {
    return (uint8_t)((19595 * rgb[0] + 38470 * rgb[1] + 7471 * rgb[2] + 32768) >> 16);
}

static bool is_transposed(const tc_picture *picture) {
    return picture->orientation > 4;
}

/* The stored pixel that the upright picture shows in this row and column. */
static const uint8_t *upright_pixel(const tc_picture *picture, int64_t row, int64_t column) {
    const int o = picture->orientation;
    int64_t y = is_transposed(picture) ? column : row, x = is_transposed(picture) ? row : column;
    if (o == 2 || o == 3 || o == 7 || o == 8) x = picture->width - 1 - x;
    if (o == 3 || o == 4 || o == 6 || o == 7) y = picture->height - 1 - y;
    return picture->pixels + (y * picture->width + x) * picture->channels;
}

static tc_status run_decoder(const tc_call *call) {
    const pixel_format format = *(const pixel_format *)call->params;
    const tc_tensor *file = call->inputs[0];
    TC_TRY(tc_expect_same_type(file, "encoded_stream", TERCEL_UINT8));
    TC_TRY(tc_expect_rank(file, "encoded_stream", 1, 1));
    tc_picture picture = {call, file->data, tc_bytes(file)};
    tc_decoder *decode = find_decoder(&picture);
    if (decode) TC_TRY(decode(&picture));
    /* ONNX asks for an empty image, not an error. */
    if (!picture.decoded) picture.width = picture.height = 0;
    const int64_t channels = format == GRAYSCALE ? 1 : 3;
    const int64_t rows = is_transposed(&picture) ? picture.width : picture.height;
    const int64_t columns = is_transposed(&picture) ? picture.height : picture.width;
    TC_TRY(tc_make_output(call, 0, TERCEL_UINT8, TC_SHAPE(rows, columns, channels)));
    uint8_t *target = call->outputs[0]->data;
    for (int64_t row = 0; row < rows; row++)
        for (int64_t column = 0; column < columns; column++) {
            const uint8_t *rgb = upright_pixel(&picture, row, column);
            for (int c = 0; c < channels; c++)
                *target++ = format == GRAYSCALE ? luma(rgb) : rgb[format == BGR ? 2 - c : c];
        }
    return TERCEL_OK;
}

/* clang-format off */
TC_OPERATOR(ONNX, ImageDecoder, .since = 20, .inputs = {1, 1}, .outputs = {1, 1}, .params_size = sizeof(pixel_format), .parse = parse_decoder, .run = run_decoder);
/* clang-format on */
