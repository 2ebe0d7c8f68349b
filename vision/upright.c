/* Each orientation is a corner to start from, and a step for each of the picture's axes. */
#include "vision/upright.h"

#include <string.h>

static bool swaps_axes(int orientation) {
    return orientation >= 5 && orientation <= 8;
}

tc_picture tc_upright_shape(const tc_stored_pixels *stored) {
    const bool swaps = swaps_axes(stored->orientation);
    return (tc_picture){.width = swaps ? stored->height : stored->width,
                        .height = swaps ? stored->width : stored->height,
                        .deep = stored->pixel_bytes == 6};
}

/* The sizes are constants so that the copies are inlined. */
static void gather_row(const uint8_t *first, ptrdiff_t step, const tc_picture *picture, int y) {
    uint8_t *row = tc_pixel(picture, 0, y);
    if (step == (ptrdiff_t)tc_pixel_bytes(picture))
        memcpy(row, first, (size_t)(picture->width * step));
    else if (picture->deep)
        for (ptrdiff_t x = 0; x < picture->width; x++) memcpy(row + 6 * x, first + x * step, 6);
    else
        for (ptrdiff_t x = 0; x < picture->width; x++) memcpy(row + 3 * x, first + x * step, 3);
}

void tc_copy_upright(const tc_stored_pixels *stored, const tc_picture *picture) {
    const int o = stored->orientation;
    const uint8_t *corner = stored->data;
    ptrdiff_t across = (ptrdiff_t)stored->pixel_bytes, down = (ptrdiff_t)stored->pitch;
    if (o == 2 || o == 3 || o == 7 || o == 8) {
        corner += (stored->width - 1) * across;
        across = -across;
    }
    if (o == 3 || o == 4 || o == 6 || o == 7) {
        corner += (stored->height - 1) * down;
        down = -down;
    }
    const bool swaps = swaps_axes(o);
    for (int y = 0; y < picture->height; y++)
        gather_row(corner + y * (swaps ? across : down), swaps ? down : across, picture, y);
}
