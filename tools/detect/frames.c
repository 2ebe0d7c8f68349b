/* Frames as the caller describes them, and as TC_PRIM_Pixels reads them. */
#include "tools/detect/frames.h"

#include "engine/api/handles.h"

static const struct format {
    const char *name;
    int32_t step, places[3]; /* of red, green and blue */
} formats[] = {
    [TERCEL_RGB] = {"RGB", 3, {0, 1, 2}},   [TERCEL_BGR] = {"BGR", 3, {2, 1, 0}},
    [TERCEL_NV12] = {"NV12", 1, {0, 0, 0}}, [TERCEL_RGBA] = {"RGBA", 4, {0, 1, 2}},
    [TERCEL_BGRA] = {"BGRA", 4, {2, 1, 0}}, [TERCEL_GREY] = {"grey", 1, {0, 0, 0}},
};

/* The first is rounded to three decimals, as in OpenCV, whose bytes it then gives. */
static const struct matrix {
    int32_t black;
    double from_y, from_u[3], from_v[3];
} matrices[] = {
    [TERCEL_BT601] = {16, 1.164, {0, -0.391, 2.018}, {1.596, -0.813, 0}},
    [TERCEL_BT709] = {16, 1.164384, {0, -0.213249, 2.112402}, {1.792741, -0.532909, 0}},
    [TERCEL_BT601_FULL] = {0, 1, {0, -0.344136, 1.772}, {1.402, -0.714136, 0}},
    [TERCEL_BT709_FULL] = {0, 1, {0, -0.187324, 1.8556}, {1.5748, -0.468124, 0}},
};

size_t tc_row_bytes(const tercel_frame *frame) {
    if (frame->format == TERCEL_NV12) return frame->width + frame->width % 2;
    return frame->width * (size_t)formats[frame->format].step;
}

tercel_status tc_read_frame(const tercel_frame *theirs, tercel_frame *frame) {
    TC_REQUIRE_ARGUMENT(theirs, "the frame is NULL");
    TC_TRY(tc_read_sized("tercel_frame", theirs, frame, sizeof *frame));
    TC_REQUIRE_ARGUMENT((size_t)frame->format < TC_COUNT(formats), "the frame's format is unknown");
    TC_REQUIRE_ARGUMENT((size_t)frame->yuv < TC_COUNT(matrices), "the frame's yuv is unknown");
    TC_REQUIRE_ARGUMENT((size_t)frame->memory <= TERCEL_DEVICE, "the frame's memory is unknown");
    TC_REQUIRE_ARGUMENT(frame->width && frame->height &&
                            TC_MAX(frame->width, frame->height) <= TC_LONGEST_FRAME_SIDE,
                        "the frame is %zux%zu, but a side must be from 1 to %d pixels",
                        frame->width, frame->height, TC_LONGEST_FRAME_SIDE);
    TC_REQUIRE_ARGUMENT(frame->data, "the frame's data is NULL");
    if (!frame->pitch) frame->pitch = tc_row_bytes(frame);
    TC_REQUIRE_ARGUMENT(frame->pitch >= tc_row_bytes(frame) && frame->pitch <= INT32_MAX,
                        "the frame's pitch is %zu, but a row of %zu %s pixels takes %zu bytes",
                        frame->pitch, frame->width, formats[frame->format].name,
                        tc_row_bytes(frame));
    if (frame->format != TERCEL_NV12)
        frame->chroma = NULL;
    else if (!frame->chroma)
        frame->chroma = (const char *)frame->data + frame->height * frame->pitch;
    return TERCEL_OK;
}

static int32_t fixed_point(double factor) {
    return (int32_t)(factor * (1 << TC_YUV_BITS));
}

void tc_describe_source(const tc_frame_view *view, const tercel_frame *frame, bool bgr,
                        tc_pixel_source *source) {
    const struct format *format = &formats[frame->format];
    const struct matrix *matrix = &matrices[frame->yuv];
    source->data = frame->data;
    source->chroma = frame->chroma;
    source->pitch = (int64_t)frame->pitch;
    source->step = format->step;
    source->black = matrix->black;
    source->from_y = fixed_point(matrix->from_y);
    for (int c = 0; c < 3; c++) {
        const int colour = bgr ? 2 - c : c;
        source->places[c] = format->places[colour];
        source->from_u[c] = fixed_point(matrix->from_u[colour]);
        source->from_v[c] = fixed_point(matrix->from_v[colour]);
    }
    for (int axis = 0; axis < 2; axis++)
        source->axes[axis] = (tc_pixel_axis){.start = (int32_t)view->start[axis],
                                             .length = (int32_t)view->sides[axis],
                                             .resized = (int32_t)view->fit.axes[axis].resized,
                                             .offset = (int32_t)view->fit.axes[axis].offset};
}
