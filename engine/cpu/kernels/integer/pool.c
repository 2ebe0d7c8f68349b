/* A maximum TC_PRIM_Pool of levels. */
#include "engine/cpu/kernels/integer/bytes.h"

/* The taps of one window along one axis that fall in the image. */
typedef struct taps {
    int64_t first, count;
} taps;

static taps taps_inside(const tc_window2d *w, int axis, int64_t at, int64_t size) {
    taps t = {at * w->stride[axis] - w->pad_begin[axis], w->kernel[axis]};
    const int64_t step = w->dilation[axis],
                  skipped = t.first < 0 ? tc_divide_up(-t.first, step) : 0;
    if (t.first + (t.count - 1) * step >= size) t.count = tc_divide_up(size - t.first, step);
    return (taps){t.first + skipped * step, t.count - skipped};
}

typedef struct window {
    const uint8_t *first;
    int64_t rows, row_step, columns, column_step;
    uint8_t flip;
} window;

/* Every instruction set has 16 bytes, and narrow layers seldom have more channels. */
typedef uint8_t chunk __attribute__((vector_size(16)));

TC_INLINE chunk larger(chunk a, chunk b) {
#if defined(__SSE2__)
    return (chunk)_mm_max_epu8((__m128i)a, (__m128i)b);
#elif defined(TC_NEON)
    return vmaxq_u8(a, b);
#else
    return (a & (chunk)(a > b)) | (b & (chunk)(a <= b));
#endif
}

/* `size` channels, which is one, or up to four chunks. */
TC_INLINE void pool_channels(const window *w, int64_t channel, size_t size, uint8_t *y) {
    const size_t piece = TC_MIN(size, sizeof(chunk)), pieces = size / piece;
    chunk best[4] = {0};
    for (int64_t r = 0; r < w->rows; r++)
        for (int64_t c = 0; c < w->columns; c++) {
            const uint8_t *pixel = w->first + r * w->row_step + c * w->column_step + channel;
            TC_UNROLL for (size_t i = 0; i < pieces; i++) {
                chunk levels = {0};
                memcpy(&levels, pixel + i * piece, piece);
                best[i] = larger(best[i], levels ^ w->flip);
            }
        }
    TC_UNROLL for (size_t i = 0; i < pieces; i++) {
        const chunk levels = best[i] ^ w->flip;
        memcpy(y + channel + i * piece, &levels, piece);
    }
}

static void pool_pixel(window w, int64_t channels, uint8_t *y) {
    enum { NARROW = sizeof(chunk), WIDE = 4 * NARROW };
    int64_t c = 0;
    for (; c + WIDE <= channels; c += WIDE) pool_channels(&w, c, WIDE, y);
    for (; channels >= NARROW && c < channels; c += NARROW)
        pool_channels(&w, TC_MIN(c, channels - NARROW), NARROW, y);
    for (; c < channels; c++) pool_channels(&w, c, 1, y);
}

static void pool_rows(const void *argument, size_t thread TC_UNUSED, int64_t begin, int64_t end) {
    const tc_operands *o = argument;
    const tc_window2d *w = &((const tc_pooling_params *)o->params)->window;
    const tc_tensor *x = o->inputs[0], *y = o->outputs[0];
    const int64_t *size = x->shape.dims, pitch = tc_pitch(x);
    for (int64_t row = begin; row < end; row++) {
        const taps down = taps_inside(w, 0, row % w->output[0], size[1]);
        const uint8_t *top = (const uint8_t *)x->data +
                             (row / w->output[0] * size[1] + down.first) * size[2] * pitch;
        for (int64_t i = 0; i < w->output[1]; i++) {
            const taps across = taps_inside(w, 1, i, size[2]);
            pool_pixel((window){.first = top + across.first * pitch,
                                .rows = down.count,
                                .row_step = w->dilation[0] * size[2] * pitch,
                                .columns = across.count,
                                .column_step = w->dilation[1] * pitch,
                                .flip = tc_sign_flip(x->type)},
                       size[3], (uint8_t *)y->data + (row * w->output[1] + i) * tc_pitch(y));
        }
    }
}

static bool supports(const tc_device *device TC_UNUSED, const tc_node *node) {
    return tc_is_level_type(node->inputs[0]->tensor.type);
}

static tc_status run(const tc_launch *launch) {
    const tc_window2d *w = &((const tc_pooling_params *)launch->operands.params)->window;
    const tc_shape *y = &launch->operands.outputs[0]->shape;
    const double cycles =
        (double)tc_shape_span(y, 2, 4) * (double)(w->kernel[0] * w->kernel[1]) / 16;
    tc_parallel(launch->queue, tc_shape_span(y, 0, 2), cycles, pool_rows, &launch->operands);
    return TERCEL_OK;
}

TC_CPU_KERNELS(integer_pool,
               TC_KERNEL(TC_PRIM_Pool, "int8_pool",
                         .flags = TC_PITCHED_INPUTS | TC_PITCHED_OUTPUT | TC_SKIPS_PADDING,
                         .supports = supports, .run = run));
