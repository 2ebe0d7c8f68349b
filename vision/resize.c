/* A separable triangle filter that computes only the pixels inside the frame. */
#include "vision/resize.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { PADDING_GREY = 114 };

/* For each frame position in [begin, end): `taps` weights, for photo pixels from `first` on. */
typedef struct filter {
    int begin, end, taps;
    int *first;
    float *weights;
} filter;

static filter make_filter(const tc_pixel_range *span) {
    const double radius = fmax(1, (double)span->photo / (double)span->resized);
    filter made = {.begin = (int)fmax(0, (double)span->offset),
                   .end = (int)fmin((double)span->frame, (double)(span->offset + span->resized)),
                   .taps = (int)fmin(2 * ceil(radius) + 1, (double)span->photo)};
    made.first = calloc((size_t)span->frame, sizeof *made.first);
    made.weights = calloc((size_t)span->frame * (size_t)made.taps, sizeof *made.weights);
    for (int i = made.begin; made.first && made.weights && i < made.end; i++) {
        const double centre = tc_frame_to_photo(span, i + 0.5) - 0.5;
        made.first[i] =
            (int)fmin(fmax(0, ceil(centre - radius)), (double)(span->photo - made.taps));
        float *weights = made.weights + (size_t)i * (size_t)made.taps, total = 0;
        for (int k = 0; k < made.taps; k++) {
            weights[k] = (float)fmax(0, 1 - fabs(made.first[i] + k - centre) / radius);
            total += weights[k];
        }
        for (int k = 0; k < made.taps; k++) weights[k] /= total;
    }
    return made;
}

static void blend_rows(const tc_picture *photo, const filter *down, int y, float *row) {
    const size_t samples = 3 * (size_t)photo->width;
    memset(row, 0, samples * sizeof *row);
    for (int k = 0; k < down->taps; k++) {
        const float weight = down->weights[(size_t)y * (size_t)down->taps + (size_t)k];
        const uint8_t *source = tc_pixel(photo, 0, down->first[y] + k);
        if (photo->deep)
            for (size_t i = 0; i < samples; i++)
                row[i] += weight * (float)((const uint16_t *)source)[i];
        else
            for (size_t i = 0; i < samples; i++) row[i] += weight * (float)source[i];
    }
}

static void blend_columns(const float *row, const filter *across, const tc_picture *frame, int y) {
    const size_t start = 3 * (size_t)y * (size_t)frame->width;
    const float brightest = frame->deep ? UINT16_MAX : UINT8_MAX;
    for (int x = across->begin; x < across->end; x++) {
        const float *weights = across->weights + (size_t)x * (size_t)across->taps;
        for (int c = 0; c < 3; c++) {
            float sum = 0;
            for (int k = 0; k < across->taps; k++)
                sum += weights[k] * row[3 * (across->first[x] + k) + c];
            tc_set_sample(frame, start + 3 * (size_t)x + (size_t)c,
                          (unsigned)lrintf(fminf(sum, brightest)));
        }
    }
}

tercel_status tc_picture_place(const tc_picture *photo, const tc_placement *placement,
                               size_t most_pixels, tc_picture *frame) {
    TC_VISION_TRY(tc_picture_new(placement->axes[TC_X].frame, placement->axes[TC_Y].frame,
                                 photo->deep, most_pixels, frame));
    /* In both bytes of a deep sample, it is the same grey. */
    memset(frame->rgb, PADDING_GREY,
           tc_pixel_bytes(frame) * (size_t)frame->width * (size_t)frame->height);
    const filter across = make_filter(&placement->axes[TC_X]);
    const filter down = make_filter(&placement->axes[TC_Y]);
    float *row = calloc(3 * (size_t)photo->width, sizeof *row);
    const bool has_memory = row && across.first && across.weights && down.first && down.weights;
    for (int y = down.begin; has_memory && y < down.end; y++) {
        blend_rows(photo, &down, y, row);
        blend_columns(row, &across, frame, y);
    }
    free(row);
    free(across.first);
    free(across.weights);
    free(down.first);
    free(down.weights);
    return has_memory ? TERCEL_OK
                      : TC_VISION_FAIL(TERCEL_ERROR_MEMORY, "out of memory for resizing");
}
