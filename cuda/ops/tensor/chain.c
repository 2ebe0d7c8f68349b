/* TC_PRIM_LayerChain, and a lone convolution as a chain of one: a patch in shared memory spares it
 * reading each pixel again for every tap. A variant is a size of the last patch. */
#include "cuda/kernels/tensor/chain.h"

#include "cuda/cost.h"
#include "cuda/ops/tensor/layers.h"

#include <math.h>

enum {
    CHUNK = 16,
    CHUNK_CHANNELS = 8,
    WARPS = TC_CHAIN_THREADS / 32,
    MOST_SHARED_BYTES = 256 << 10
};

static const int64_t PATCH_SIZES[][2] = {{4, 4}, {4, 8}, {8, 8}, {8, 16}, {16, 16}, {16, 32}};
enum { VARIANTS = TC_COUNT(PATCH_SIZES) };

typedef struct chain {
    tc_packed_layers packed;
    tc_chain_layout layout;
} chain;

static bool supports(const tc_device *device TC_UNUSED, const tc_node *node) {
    tc_fused_layers fused;
    if (!tc_layers_of(node, &fused) || fused.count > TC_CHAIN_LAYERS) return false;
    const tc_layer *last = &fused.layers[fused.count - 1];
    const bool has_window = last->form == TC_FILTERS && tc_layer_depth(last) > last->inputs;
    return tc_kept_channels(last) % TC_CHAIN_LANES == 0 && (fused.count > 1 || has_window);
}

/* ---- Laying out shared memory ---------------------------------------------------------------- */

/* Layers that look at one pixel each need no image: all pixels can lie in one line. */
static bool is_one_line(const tc_fused_layers *fused) {
    for (int i = 0; i < fused->count; i++)
        if (!tc_is_pointwise(&fused->layers[i].window)) return false;
    return true;
}

/* The least size that needs no more parts than `most` would. */
static int even_part(int64_t whole, int64_t most) {
    return (int)tc_divide_up(whole, tc_divide_up(whole, most));
}

static void size_line(const tc_shape *x, unsigned variant, int count, tc_chain_layout *layout) {
    const int64_t pixels = tc_shape_span(x, 0, x->rank - 1);
    const int width = even_part(pixels, PATCH_SIZES[variant][0] * PATCH_SIZES[variant][1]);
    layout->images = 1;
    layout->patches[count] =
        (tc_patch){.image = {1, (int)pixels}, .size = {1, width}, .scale = {1, 1}};
    for (int i = 0; i < count; i++) layout->patches[i] = layout->patches[count];
}

/* From the last patch back to the first. False if one grows past all use. */
static bool size_patches(const tc_fused_layers *fused, const tc_shape *x, unsigned variant,
                         int axis, tc_chain_layout *layout) {
    enum { LARGEST = 1 << 10 };
    const int64_t whole = fused->layers[fused->count - 1].window.output[axis];
    int64_t size = even_part(whole, PATCH_SIZES[variant][axis]), scale = 1, reach = 0;
    for (int i = fused->count;; i--) {
        if (size > LARGEST || reach > LARGEST || scale > LARGEST || scale * whole > INT32_MAX / 4)
            return false;
        tc_patch *p = &layout->patches[i];
        const tc_window2d *w = &fused->layers[TC_MAX(i - 1, 0)].window;
        p->image[axis] = (int)(i ? w->output[axis] : x->dims[1 + axis]);
        p->size[axis] = (int)size;
        p->scale[axis] = (int)scale;
        p->reach[axis] = (int)reach;
        if (i == 0) return true;
        size = (size - 1) * w->stride[axis] + (w->kernel[axis] - 1) * w->dilation[axis] + 1;
        reach = reach * w->stride[axis] + w->pad_begin[axis];
        scale *= w->stride[axis];
    }
}

static int64_t pixels_of(const tc_patch *p) {
    return (int64_t)p->size[0] * p->size[1];
}

/* In chunks, or for a depthwise layer in taps, and even. */
static int64_t depth_of(const tc_layer *layer) {
    return tc_round_up(tc_layer_depth(layer) / (layer->form == TC_DEPTHWISE ? 1 : CHUNK_CHANNELS),
                       2);
}

static int64_t weight_bytes(const tc_layer *layer) {
    const int64_t channels = tc_kept_channels(layer);
    if (layer->form == TC_DEPTHWISE)
        return tc_layer_depth(layer) * channels * (int64_t)sizeof(float);
    return tc_round_up(channels, 16) * (depth_of(layer) + 1) * CHUNK;
}

static int take(tc_chain_layout *layout, int64_t bytes) {
    const size_t at = layout->shared_bytes;
    layout->shared_bytes += (size_t)tc_round_up(bytes, CHUNK);
    return (int)TC_MIN(at, MOST_SHARED_BYTES);
}

/* Rows are an odd number of chunks apart, so that ldmatrix meets no bank conflict. */
static void place_layer(const tc_layer *layer, int index, tc_chain_layout *layout) {
    tc_patch *input = &layout->patches[index];
    tc_chain_weights *w = &layout->weights[index];
    const int64_t channels = tc_kept_channels(layer);
    const int64_t wide_items = tc_divide_up(pixels_of(input + 1), 16) * tc_divide_up(channels, 32);
    input->pitch = (int)(layer->inputs / CHUNK_CHANNELS | 1) * CHUNK;
    input->at = take(layout, pixels_of(input) * input->pitch);
    w->pitch = (int)(depth_of(layer) + 1) * CHUNK;
    w->at = take(layout, weight_bytes(layer));
    w->offsets_at = take(layout, depth_of(layer) * (int64_t)sizeof(int));
    w->bias_at = take(layout, channels * (int64_t)sizeof(float));
    w->columns_at_once = channels > 16 && 2 * wide_items > WARPS ? 32 : 16;
}

static bool lay_out(const tc_fused_layers *fused, const tc_shape *x, unsigned variant,
                    tc_chain_layout *layout) {
    *layout = (tc_chain_layout){.images = (int)x->dims[0], .shared_bytes = CHUNK};
    if (is_one_line(fused))
        size_line(x, variant, fused->count, layout);
    else if (!size_patches(fused, x, variant, 0, layout) ||
             !size_patches(fused, x, variant, 1, layout))
        return false;
    for (int i = 0; i < fused->count; i++) place_layer(&fused->layers[i], i, layout);
    return layout->shared_bytes <= MOST_SHARED_BYTES;
}

/* ---- The cost model -------------------------------------------------------------------------- */

/* An epilogue costs about as much as 24 plain products for each output. */
static void add_layer_work(const tc_layer *layer, const tc_chain_weights *w, const tc_patch *output,
                           tc_block_work *work) {
    const double step = 0.015, epilogue = 0.12; /* microseconds of one warp */
    const int64_t channels = tc_kept_channels(layer), pixels = pixels_of(output);
    const double depth = (double)depth_of(layer), outputs = (double)(pixels * channels);
    work->bytes += (double)weight_bytes(layer);
    work->plain_products += 24 * outputs;
    if (layer->form == TC_DEPTHWISE) {
        work->plain_products += 2 * depth * outputs;
        work->shared_traffic += 6 * depth * outputs;
        work->waiting +=
            ceil(outputs / (TC_CHAIN_LANES * TC_CHAIN_THREADS)) * (depth * step / 2 + epilogue / 2);
        return;
    }
    const double items =
        (double)(tc_divide_up(pixels, 16) * tc_divide_up(channels, w->columns_at_once));
    work->products += items * 16 * w->columns_at_once * depth * CHUNK_CHANNELS;
    work->shared_traffic += items * (16 + w->columns_at_once) * depth * CHUNK;
    work->waiting += ceil(items / WARPS) * (depth / 2 * step + epilogue);
}

static double estimate(const tc_device *device, const tc_node *node, unsigned variant) {
    tc_fused_layers fused;
    tc_chain_layout layout;
    if (!tc_layers_of(node, &fused) ||
        !lay_out(&fused, &node->inputs[TC_IN_X]->tensor.shape, variant, &layout))
        return INFINITY;
    const tc_patch *first = layout.patches, *last = &layout.patches[fused.count];
    const int64_t channels = fused.layers[0].inputs * pixels_of(first) +
                             tc_kept_channels(&fused.layers[fused.count - 1]) * pixels_of(last);
    tc_block_work work = {.blocks =
                              (double)(layout.images * tc_divide_up(last->image[0], last->size[0]) *
                                       tc_divide_up(last->image[1], last->size[1])),
                          .threads = TC_CHAIN_THREADS,
                          .shared_bytes = layout.shared_bytes,
                          .bytes = 2.0 * (double)channels,
                          .shared_traffic = (double)layout.shared_bytes,
                          .waiting = TC_READ_MICROSECONDS};
    for (int i = 0; i < fused.count; i++)
        add_layer_work(&fused.layers[i], &layout.weights[i], &layout.patches[i + 1], &work);
    return tc_cost_of_blocks(device, work);
}

/* ---- Running --------------------------------------------------------------------------------- */

static tc_status prepare(tc_setup *setup) {
    chain *c;
    TC_NEW(c, setup->pool, 1);
    setup->state = c;
    TC_TRY(tc_pack_layers(setup, &c->packed));
    if (!lay_out(&c->packed.fused, &setup->operands.inputs[TC_IN_X]->shape, setup->variant,
                 &c->layout))
        return TC_FAIL(TERCEL_ERROR_INTERNAL, "a chain was given a patch that does not fit");
    const int *size = c->layout.patches[c->packed.fused.count].size;
    TC_TRY_MEMORY(setup->name =
                      tc_pool_format(setup->pool, "%s_%dx%d", setup->name, size[0], size[1]));
    return TERCEL_OK;
}

static tc_status run(const tc_launch *launch) {
    const chain *c = launch->state;
    tc_chain_operands operands = {.fused = &c->packed.fused,
                                  .weights = c->packed.weights,
                                  .x = launch->operands.inputs[TC_IN_X],
                                  .y = launch->operands.outputs[0],
                                  .live = tc_needed_pixels(launch)};
    for (int i = 0; i < operands.fused->count; i++)
        operands.finish[i] = tc_epilogue_of_layer(launch, operands.fused, i);
    return tc_cuda_launched(tc_launch_chain(&c->layout, &operands, tc_cuda_stream(launch)));
}

#define CHAIN(op, label)                                                                           \
    TC_KERNEL(op, label, .flags = TC_PITCHED | TC_PACKS_WEIGHTS | TC_ON_TRIAL | TC_SKIPS_PADDING,  \
              .supports = supports, .prepare = prepare, .run = run, .variants = VARIANTS,          \
              .estimate = estimate)

TC_CUDA_KERNELS(chain, CHAIN(TC_PRIM_Conv, "mma_patch"), CHAIN(TC_PRIM_LayerChain, "mma_chain"));
