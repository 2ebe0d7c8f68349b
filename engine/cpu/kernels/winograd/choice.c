/* When Winograd convolution pays, and with which size of tile. */
#include "engine/cpu/kernels/winograd/winograd.h"

#include "engine/passes/needs.h"

/* Of whole vectors, on one core. Zen 4 does a 512-bit one as two halves. */
static int multiply_adds_a_cycle(void) {
#if defined(__AVX512F__)
    if (__builtin_cpu_is("amdfam19h")) return 1;
#endif
    return 2;
}

typedef struct layer {
    const tc_device *device;
    const tc_node *node;
    const int64_t *y;
    int64_t channels;
} layer;

static double weight_bytes(const layer *l, int64_t depth) {
    const tc_microkernel *m = tc_choose_microkernel(l->device, l->node, depth, l->y[3], 0);
    return (double)(m->weight_bytes * depth * tc_round_up(l->y[3], TC_LANES));
}

static double time_for_bytes(double bytes) {
    const double cycles_per_byte = 0.225;
    return bytes * cycles_per_byte * multiply_adds_a_cycle();
}

/* Time, in vector multiply-adds, for `rows` rows to pass a matrix of weights. Weights come from
 * memory, which the arithmetic mostly hides if it takes longer. */
static double product_cost(const layer *l, double rows, int64_t depth) {
    const tc_microkernel *m = tc_choose_microkernel(l->device, l->node, depth, l->y[3], 0);
    const double arithmetic = rows * tc_row_time(m, depth, l->y[3]);
    const double memory = time_for_bytes(weight_bytes(l, depth));
    return TC_MAX(arithmetic, memory) + TC_MIN(arithmetic, memory) / 4;
}

/* Megabytes of weights must be clearly quicker to be worth their memory and their packing. */
static double price_of_size(double bytes) {
    return 1.5 * time_for_bytes(TC_MAX(bytes - (2 << 20), 0));
}

static double winograd_cost(const layer *l, int tile) {
    const double per_vector_transformed = 8.5, per_tile = 150;
    const int64_t *y = l->y;
    const double tiles = (double)(y[0] * tc_divide_up(y[1], tile) * tc_divide_up(y[2], tile));
    const double positions = (tile + 2) * (tile + 2);
    const double vectors =
        (double)(tc_divide_up(l->channels, TC_LANES) + tc_divide_up(y[3], TC_LANES));
    return positions * product_cost(l, tiles, l->channels) +
           tiles * (positions * vectors * per_vector_transformed + per_tile) +
           price_of_size(positions * weight_bytes(l, l->channels));
}

static bool is_eligible(const tc_node *node) {
    const tc_conv_params *params = node->params;
    const tc_window2d *w = &params->window;
    for (int axis = 0; axis < 2; axis++)
        if (w->kernel[axis] != 3 || w->stride[axis] != 1 || w->dilation[axis] != 1) return false;
    /* The transforms round even where every product and sum is exact, as those of a mask are. */
    return params->groups == 1 && node->inputs[TC_IN_W]->constant && !(node->needs & TC_NEED_EXACT);
}

/* Each tile has weights of its own, and packing them costs more than a run. So where pictures have
 * any size, every map counts as no smaller than the last of a picture of 640x640. A small picture
 * then runs a little slower, but the weights are packed once. */
static tc_shape judged_output(const tc_device *device, const tc_node *node) {
    enum { LEAST_SIDE = 20 };
    tc_shape y = node->outputs[0]->tensor.shape;
    for (int axis = 1; device->traits.free_sides && axis <= 2; axis++)
        y.dims[axis] = tc_round_up(TC_MAX(y.dims[axis], LEAST_SIDE), 4);
    return y;
}

/* The cheapest size of tile; 0 if direct convolution is cheaper still. */
static int cheapest_tile(const tc_device *device, const tc_node *node) {
    const tc_shape output = judged_output(device, node);
    const int64_t *y = output.dims, channels = tc_shape_last(&node->inputs[TC_IN_X]->tensor.shape);
    /* Maps that fit inside one tile are too little of a network's time, at any batch size, to be
     * worth weights of up to four times the size. */
    if (y[1] < 4 && y[2] < 4) return 0;
    const double pixels = (double)(y[0] * y[1] * y[2]),
                 gathering = pixels * 18 * (double)channels / TC_LANES;
    const layer l = {.device = device, .node = node, .y = y, .channels = channels};
    const double direct = product_cost(&l, pixels, 9 * channels) + gathering +
                          price_of_size(weight_bytes(&l, 9 * channels));
    const double small = winograd_cost(&l, 2), large = winograd_cost(&l, 4);
    return TC_MIN(small, large) >= direct ? 0 : small < large ? 2 : 4;
}

/* Layers that share their weights, as the levels of a pyramid do, follow the largest of them: the
 * weights are then packed once, and the small layers find them in the cache. */
static int best_tile(const tc_device *device, const tc_node *node) {
    enum { MOST_SHARERS = 16 };
    int tile = cheapest_tile(device, node), seen = 0;
    TC_FOR_USES (use, node->inputs[TC_IN_W]) {
        if (++seen > MOST_SHARERS) break;
        if (use->index == TC_IN_W && use->node->op == node->op && is_eligible(use->node))
            tile = TC_MAX(tile, cheapest_tile(device, use->node));
    }
    return tile;
}

int tc_winograd_tile_for(const tc_device *device, const tc_node *node) {
    return is_eligible(node) ? best_tile(device, node) : 0;
}
