/* Proving a library's algorithm on made-up data, and standing in for one that refuses. */
#include "cuda/libraries/proof.h"
#include "engine/backend/pooled.h"

#include <inttypes.h>

enum { X, W, BIAS, RESIDUAL, SCALE, Y, WORKSPACE, VERDICT, REGIONS };
enum { REGION_ALIGNMENT = 256, SAMPLES = 1024, SAMPLES_WHEN_TUNING = 8192 };
/* In int8, the levels of the output for each unit that the activation gives. */
enum { LEVELS_PER_UNIT = 32 };

/* cudaPeekAtLastError() cannot tell: each library has its own copy of the runtime, and of the last
 * error. This call reaches the device's context, does not wait, and is allowed during a capture. */
tc_status tc_check_device(const char *doing) {
    size_t available, total;
    return tc_cuda_status(cudaMemGetInfo(&available, &total), doing);
}

typedef struct region {
    tercel_type type;
    int64_t count;
    float bound; /* of the noise that an input is filled with */
    void *data;
} region;

typedef struct operands {
    region regions[REGIONS];
    float scalars[TC_INTEGER_SCALARS];
} operands;

static int64_t span_of(const tc_plain_product *p, const tc_images *t, int64_t group_channels) {
    return (p->images - 1) * t->image_step + (t->height * t->width - 1) * t->pixel_step +
           p->groups * group_channels;
}

static int64_t span_of_weights(const tc_plain_product *p) {
    const int64_t taps = p->window.kernel[0] * p->window.kernel[1];
    return (p->images - 1) * p->w_step.image + (p->groups - 1) * p->w_step.group +
           (p->group_outputs - 1) * p->w_step.output + (taps - 1) * p->w_step.tap +
           (p->group_inputs - 1) * p->w_step.input + 1;
}

/* Levels take their whole range, and the factors bring the activation's input to about 1. */
static void use_levels(const tc_plain_product *p, operands *o) {
    const bool adds_last = p->fusion.residual && p->fusion.epilogue.residual_last;
    const float unit = p->fusion.residual && !adds_last ? 2 * LEVELS_PER_UNIT : 1;
    region *r = o->regions;
    r[SCALE] = (region){.type = TERCEL_FLOAT32,
                        .count = r[BIAS].count,
                        .bound = 2 * unit * r[W].bound / (INT8_MAX * INT8_MAX)};
    r[BIAS].type = TERCEL_FLOAT32;
    r[BIAS].bound = unit;
    r[X].bound = r[W].bound = r[RESIDUAL].bound = INT8_MAX;
    o->scalars[TC_RESIDUAL_FACTOR] = adds_last ? 2 * LEVELS_PER_UNIT : 1 / unit;
    o->scalars[TC_OUTPUT_FACTOR] = adds_last ? 0.5F : LEVELS_PER_UNIT;
    o->scalars[TC_OUTPUT_OFFSET] = -10;
}

/* The sums come out at about 1, where activations bend, however many terms they have. */
static operands operands_for(const tc_proof *trial) {
    const tc_plain_product *p = trial->product;
    const int64_t terms = p->window.kernel[0] * p->window.kernel[1] * p->group_inputs;
    const int64_t residuals = p->fusion.residual ? span_of(p, &p->residual, p->group_outputs) : 0;
    operands o = {.regions = {
                      [X] = {p->type, span_of(p, &p->x, p->group_inputs), .bound = 1},
                      [W] = {p->type, span_of_weights(p), .bound = 3 / sqrtf((float)terms)},
                      [BIAS] = {p->type, p->fusion.bias * p->groups * p->group_outputs, .bound = 1},
                      [RESIDUAL] = {p->type, residuals, .bound = 1},
                      [SCALE] = {TERCEL_FLOAT32},
                      [Y] = {p->output_type, span_of(p, &p->y, p->group_outputs)},
                      [WORKSPACE] = {TERCEL_UINT8, (int64_t)trial->workspace_bytes},
                      [VERDICT] = {TERCEL_INT32, 1},
                  }};
    if (p->type == TERCEL_INT8) use_levels(p, &o);
    return o;
}

static size_t bytes_of(const region *r) {
    return (size_t)tc_round_up(r->count * (int64_t)tc_type_size(r->type), REGION_ALIGNMENT);
}

static tc_status allocate(tc_pool *pool, tc_cuda_device *device, region *regions) {
    size_t bytes = 0;
    for (int i = 0; i < REGIONS; i++) bytes += bytes_of(&regions[i]);
    void *memory;
    TC_TRY(tc_allocate_pooled(pool, &device->base, bytes, &memory));
    char *next = memory;
    for (int i = 0; i < REGIONS; next += bytes_of(&regions[i++])) regions[i].data = next;
    return TERCEL_OK;
}

#define PROVE(call) TC_TRY(tc_cuda_status((call), "proving a library's algorithm"))

/* The output starts as NaN, so that an element which is never written cannot pass. */
static tc_status fill(const region *r, cudaStream_t stream) {
    for (int i = 0; i < Y; i++)
        PROVE(tc_launch_noise(r[i].type, r[i].data, r[i].count, r[i].bound, (uint32_t)i, stream));
    PROVE(cudaMemsetAsync(r[Y].data, 0xFF, bytes_of(&r[Y]), stream));
    PROVE(cudaMemsetAsync(r[VERDICT].data, 0, sizeof(int), stream));
    return TERCEL_OK;
}

/* Several times what rounding can do, and far less than what one lost term does to most sums. */
static tc_spot_check check_for(const tc_cuda_device *device, const tc_proof *trial, int *wrong) {
    const tc_plain_product *p = trial->product;
    const float error = p->type == TERCEL_FLOAT32 && !trial->rounds ? 0x1p-11F : 0x1p-7F;
    tc_spot_check check = {.samples = device->base.settings->tune ? SAMPLES_WHEN_TUNING : SAMPLES,
                           .absolute = error,
                           .relative = error,
                           .wrong = wrong};
    if (p->type == TERCEL_INT8)
        check.absolute = p->output_type == TERCEL_INT8 ? 1 : error * LEVELS_PER_UNIT;
    return check;
}

static tc_status try_out(const tc_cuda_device *device, const tc_proof *trial, const operands *o) {
    const region *r = o->regions;
    const tc_buffers buffers = {.x = r[X].data,
                                .w = r[W].data,
                                .bias = r[BIAS].data,
                                .residual = r[RESIDUAL].data,
                                .y = r[Y].data,
                                .workspace = r[WORKSPACE].data,
                                .scale = r[SCALE].data,
                                .scalars = o->scalars};
    const tc_spot_check check = check_for(device, trial, r[VERDICT].data);
    cudaStream_t stream = device->upload_stream;
    int wrong = 0;
    TC_TRY(fill(r, stream));
    if (trial->call(trial->algorithm, &buffers, stream) != TERCEL_OK) {
        TC_TRY(tc_check_device("proving a library's algorithm"));
        return TERCEL_ERROR_UNSUPPORTED;
    }
    PROVE(tc_launch_spot_check(trial->product, &buffers, &check, stream));
    PROVE(cudaMemcpyAsync(&wrong, check.wrong, sizeof wrong, cudaMemcpyDeviceToHost, stream));
    PROVE(cudaStreamSynchronize(stream));
    return wrong ? TC_UNSUPPORTED("it gives wrong results on this card") : TERCEL_OK;
}

tc_status tc_prove(tc_cuda_device *device, const tc_proof *trial) {
    tc_pool pool = {.allocator = device->base.settings->allocator};
    operands o = operands_for(trial);
    tc_status status = allocate(&pool, device, o.regions);
    if (status == TERCEL_OK)
        status = try_out(device, trial, &o);
    else if (status == TERCEL_ERROR_MEMORY || status == TERCEL_ERROR_LIMIT)
        status = TERCEL_OK;
    tc_pool_free(&pool);
    return status;
}

void tc_warn_of_algorithm(const tc_cuda_device *device, const tc_plain_product *p) {
    const tc_tensor y = {
        p->output_type, TC_SHAPE(p->images, p->y.height, p->y.width, p->groups * p->group_outputs)};
    tc_log(device->base.settings, TERCEL_LOG_WARNING,
           "a library's algorithm for a layer from %" PRId64 " channels to %s is passed over: %s",
           p->groups * p->group_inputs, TC_TENSOR_TEXT(&y), tc_message_buffer());
}

/* If our kernel cannot be queued either, the device has failed or a capture is void. That says
 * nothing about the algorithm, which is kept. */
tc_status tc_stand_in(tc_cuda_device *device, const tc_plain_product *product,
                      const tc_buffers *buffers, cudaStream_t stream, atomic_bool *refused) {
    TC_TRY(tc_cuda_launched(tc_launch_plain_product(product, buffers, stream)));
    if (atomic_exchange(refused, true)) return TERCEL_OK;
    device->base.revision++;
    tc_warn_of_algorithm(device, product);
    return TERCEL_OK;
}
