/* Convolutions planned by the real cuDNN and run by the rig, against their definition. */
#include <cudnn.h>
#include <math.h>

#include "tests/gpu_sim/tests/support.h"

typedef cudnnBackendDescriptor_t descriptor;

enum { BATCH = 2, IN = 16, OUT = 24, HEIGHT = 7, WIDTH = 6, ROWS = 3, COLUMNS = 2, CONFIGS = 64 };
enum { X, W, Y, BIAS, BOUND, FILTER_SIZE = OUT * IN * ROWS * COLUMNS };
enum { CAPACITY = FILTER_SIZE * 2 };

/* One geometry with something odd in each setting: the output is 3 x 7. */
static const int64_t STRIDES[] = {2, 1}, DILATIONS[] = {1, 2}, BEFORE[] = {0, 2}, AFTER[] = {1, 1};
enum { OUT_HEIGHT = 3, OUT_WIDTH = 7 };

/* Zeros give a plain float32 convolution with nothing wrong. */
typedef struct request {
    bool backward, half, int8, tensor_cores, grouped, fused, swish;
    int gap; /* unused channels after each pixel of y */
    float nudge;
    int misalignment, missing_workspace;
} request;

static descriptor owned[1024];
static int owned_count;
static cudnnHandle_t handle;
static float host[BOUND][CAPACITY];

static void set_up(void) {
    cr_redirect_stderr();
    OK(cudnnCreate(&handle));
}

TestSuite(cudnn, .init = set_up);

#define SET(d, name, type, count, values)                                                          \
    OK(cudnnBackendSetAttribute(d, CUDNN_ATTR_##name, CUDNN_TYPE_##type, count, values))
#define GET(d, name, type, capacity, count, values)                                                \
    OK(cudnnBackendGetAttribute(d, CUDNN_ATTR_##name, CUDNN_TYPE_##type, capacity, count, values))
#define LINK(d, name, other) SET(d, name, BACKEND_DESCRIPTOR, 1, &(descriptor){other})

static descriptor create(cudnnBackendDescriptorType_t type) {
    OK(cudnnBackendCreateDescriptor(type, &owned[owned_count]));
    return owned[owned_count++];
}

static descriptor finish(descriptor d) {
    OK(cudnnBackendFinalize(d));
    return d;
}

/* Channels last. Identifiers from BOUND on are virtual. */
static descriptor tensor(const request *r, int64_t id, int n, int c, int h, int w) {
    const int64_t pixel = c + (id == Y ? r->gap : 0);
    const int64_t dims[] = {n, c, h, w}, strides[] = {h * w * pixel, 1, w * pixel, pixel};
    cudnnDataType_t type = r->half && id < BOUND ? CUDNN_DATA_HALF : CUDNN_DATA_FLOAT;
    if (r->int8 && id <= Y) type = CUDNN_DATA_INT8;
    if (r->int8 && id == BOUND) type = CUDNN_DATA_INT32;
    descriptor t = create(CUDNN_BACKEND_TENSOR_DESCRIPTOR);
    SET(t, TENSOR_UNIQUE_ID, INT64, 1, &id);
    SET(t, TENSOR_DIMENSIONS, INT64, 4, dims);
    SET(t, TENSOR_STRIDES, INT64, 4, strides);
    SET(t, TENSOR_DATA_TYPE, DATA_TYPE, 1, &type);
    SET(t, TENSOR_IS_VIRTUAL, BOOLEAN, 1, &(bool){id >= BOUND});
    SET(t, TENSOR_BYTE_ALIGNMENT, INT64, 1, &(int64_t){16});
    return finish(t);
}

static descriptor output(const request *r, int64_t id) {
    return tensor(r, id, BATCH, OUT, OUT_HEIGHT, OUT_WIDTH);
}

static descriptor geometry(const request *r) {
    descriptor c = create(CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR);
    SET(c, CONVOLUTION_SPATIAL_DIMS, INT64, 1, &(int64_t){2});
    SET(c, CONVOLUTION_FILTER_STRIDES, INT64, 2, STRIDES);
    SET(c, CONVOLUTION_DILATIONS, INT64, 2, DILATIONS);
    SET(c, CONVOLUTION_PRE_PADDINGS, INT64, 2, BEFORE);
    SET(c, CONVOLUTION_POST_PADDINGS, INT64, 2, AFTER);
    SET(c, CONVOLUTION_COMP_TYPE, DATA_TYPE, 1,
        &(cudnnDataType_t){r->int8 ? CUDNN_DATA_INT32 : CUDNN_DATA_FLOAT});
    SET(c, CONVOLUTION_CONV_MODE, CONVOLUTION_MODE, 1,
        &(cudnnConvolutionMode_t){CUDNN_CROSS_CORRELATION});
    return finish(c);
}

static descriptor convolution(const request *r, descriptor y) {
    descriptor x = tensor(r, X, BATCH, IN, HEIGHT, WIDTH);
    descriptor w = tensor(r, W, OUT, r->grouped ? IN / 2 : IN, ROWS, COLUMNS), op;
    if (r->backward) {
        op = create(CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR);
        LINK(op, OPERATION_CONVOLUTION_BWD_DATA_CONV_DESC, geometry(r));
        LINK(op, OPERATION_CONVOLUTION_BWD_DATA_DX, x);
        LINK(op, OPERATION_CONVOLUTION_BWD_DATA_W, w);
        LINK(op, OPERATION_CONVOLUTION_BWD_DATA_DY, y);
    } else {
        op = create(CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR);
        LINK(op, OPERATION_CONVOLUTION_FORWARD_CONV_DESC, geometry(r));
        LINK(op, OPERATION_CONVOLUTION_FORWARD_X, x);
        LINK(op, OPERATION_CONVOLUTION_FORWARD_W, w);
        LINK(op, OPERATION_CONVOLUTION_FORWARD_Y, y);
    }
    return finish(op);
}

/* Not finalized. */
static descriptor pointwise(cudnnPointwiseMode_t mode, descriptor x, descriptor b, descriptor y) {
    descriptor settings = create(CUDNN_BACKEND_POINTWISE_DESCRIPTOR);
    SET(settings, POINTWISE_MATH_PREC, DATA_TYPE, 1, &(cudnnDataType_t){CUDNN_DATA_FLOAT});
    SET(settings, POINTWISE_MODE, POINTWISE_MODE, 1, &mode);
    descriptor op = create(CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR);
    LINK(op, OPERATION_POINTWISE_XDESC, x);
    LINK(op, OPERATION_POINTWISE_YDESC, y);
    if (b) LINK(op, OPERATION_POINTWISE_BDESC, b);
    LINK(op, OPERATION_POINTWISE_PW_DESCRIPTOR, finish(settings));
    return op;
}

static descriptor build_graph(const request *r) {
    descriptor y = output(r, Y), raw = output(r, BOUND), biased = output(r, BOUND + 1);
    const cudnnPointwiseMode_t activation =
        r->swish ? CUDNN_POINTWISE_SWISH_FWD : CUDNN_POINTWISE_RELU_FWD;
    descriptor operations[] = {
        convolution(r, r->fused ? raw : y),
        finish(pointwise(CUDNN_POINTWISE_ADD, raw, tensor(r, BIAS, 1, OUT, 1, 1), biased)),
        finish(pointwise(activation, biased, NULL, y))};
    descriptor graph = create(CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR);
    SET(graph, OPERATIONGRAPH_HANDLE, HANDLE, 1, &handle);
    SET(graph, OPERATIONGRAPH_OPS, BACKEND_DESCRIPTOR, r->fused ? 3 : 1, operations);
    return finish(graph);
}

/* The first plan that uses tensor cores, or does not, as asked. */
static descriptor find_plan(const request *r, cudnnBackendHeurMode_t mode) {
    descriptor heuristics = create(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR), configs[CONFIGS];
    int64_t count;
    LINK(heuristics, ENGINEHEUR_OPERATION_GRAPH, build_graph(r));
    SET(heuristics, ENGINEHEUR_MODE, HEUR_MODE, 1, &mode);
    for (int i = 0; i < CONFIGS; i++) configs[i] = create(CUDNN_BACKEND_ENGINECFG_DESCRIPTOR);
    GET(finish(heuristics), ENGINEHEUR_RESULTS, BACKEND_DESCRIPTOR, CONFIGS, &count, configs);
    for (int i = 0; i < count && i < CONFIGS; i++) {
        descriptor plan = create(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR);
        const int64_t before = counters().cudnn_tensor_core_plans;
        SET(plan, EXECUTION_PLAN_HANDLE, HANDLE, 1, &handle);
        LINK(plan, EXECUTION_PLAN_ENGINE_CONFIG, configs[i]);
        if (cudnnBackendFinalize(plan) == CUDNN_STATUS_SUCCESS &&
            counters().cudnn_tensor_core_plans - before == r->tensor_cores)
            return plan;
    }
    cr_assert(mode == CUDNN_HEUR_MODE_A, "cuDNN has no such plan");
    return find_plan(r, CUDNN_HEUR_MODE_FALLBACK);
}

/* Small whole numbers, and biases that make ties and saturate. */
static char *upload_integers(int id) {
    static int8_t bytes[CAPACITY];
    fill_with_eighths(host[id], CAPACITY, id);
    for (int i = 0; i < CAPACITY; i++) {
        bytes[i] = (int8_t)(host[id][i] * 8);
        host[id][i] = id == BIAS ? (float)i * 4.5f : (float)bytes[i];
    }
    return id == BIAS ? upload(host[id], sizeof host[id]) : upload(bytes, sizeof bytes);
}

static char *upload_operand(const request *r, int id) {
    if (r->int8) return upload_integers(id);
    static float nudged[CAPACITY];
    static uint16_t halves[CAPACITY];
    fill_with_eighths(host[id], CAPACITY, id);
    for (int i = 0; i < CAPACITY; i++) {
        nudged[i] = host[id][i] * (id == W ? 1 + r->nudge : 1);
        halves[i] = to_half(nudged[i]);
    }
    return r->half ? upload(halves, sizeof halves) : upload(nudged, sizeof nudged);
}

static void run(const request *r, void *result) {
    descriptor plan = find_plan(r, CUDNN_HEUR_MODE_A);
    int64_t bytes, ids[] = {X, W, Y, BIAS};
    GET(plan, EXECUTION_PLAN_WORKSPACE_SIZE, INT64, 1, &(int64_t){0}, &bytes);
    char *pointers[BOUND], *workspace = bytes ? upload(NULL, bytes - r->missing_workspace) : NULL;
    for (int id = 0; id < BOUND; id++) pointers[id] = upload_operand(r, id);
    pointers[W] += r->misalignment;
    descriptor pack = create(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR);
    SET(pack, VARIANT_PACK_WORKSPACE, VOID_PTR, 1, &workspace);
    SET(pack, VARIANT_PACK_UNIQUE_IDS, INT64, r->fused ? 4 : 3, ids);
    SET(pack, VARIANT_PACK_DATA_POINTERS, VOID_PTR, r->fused ? 4 : 3, pointers);
    OK(cudnnBackendExecute(handle, plan, finish(pack)));
    while (owned_count > 0) OK(cudnnBackendDestroyDescriptor(owned[--owned_count]));
    download(result, pointers[r->backward ? X : Y],
             (size_t)CAPACITY * (r->int8   ? 1
                                 : r->half ? 2
                                           : 4));
}

/* Visits the products that link one element of y with x. Going backward, they add to x instead. */
static void accumulate(const request *r, int pixel, int channel, float *expected) {
    const int group_in = r->grouped ? IN / 2 : IN, first = r->grouped ? channel / (OUT / 2) : 0;
    const int y = pixel * (OUT + r->gap) + channel, image = pixel / (OUT_HEIGHT * OUT_WIDTH);
    for (int tap = 0; tap < ROWS * COLUMNS * group_in; tap++) {
        const int64_t row = pixel / OUT_WIDTH % OUT_HEIGHT * STRIDES[0] - BEFORE[0] +
                            tap / group_in / COLUMNS * DILATIONS[0];
        const int64_t column =
            pixel % OUT_WIDTH * STRIDES[1] - BEFORE[1] + tap / group_in % COLUMNS * DILATIONS[1];
        if (row < 0 || row >= HEIGHT || column < 0 || column >= WIDTH) continue;
        const int64_t x =
            ((image * HEIGHT + row) * WIDTH + column) * IN + first * group_in + tap % group_in;
        const float weight = host[W][channel * ROWS * COLUMNS * group_in + tap];
        expected[r->backward ? x : y] += weight * (r->backward ? host[Y][y] : host[X][x]);
    }
    if (!r->fused) return;
    const float sum = expected[y] + host[BIAS][channel];
    expected[y] = r->swish ? sum / (1 + expf(-sum)) : fmaxf(sum, 0);
}

/* Over the whole buffer, so that what lies between and after the results must be untouched. */
static int count_differences(request r) {
    static union {
        float floats[CAPACITY];
        uint16_t halves[CAPACITY];
        int8_t bytes[CAPACITY];
    } result;
    float expected[CAPACITY];
    run(&r, &result);
    const int pixels = BATCH * OUT_HEIGHT * OUT_WIDTH, pitch = OUT + r.gap;
    for (int i = 0; i < CAPACITY; i++) {
        const bool written =
            r.backward ? i < BATCH * HEIGHT * WIDTH * IN : i / pitch < pixels && i % pitch < OUT;
        expected[i] = written ? 0 : host[r.backward ? X : Y][i];
    }
    for (int i = 0; i < pixels * OUT; i++) accumulate(&r, i / OUT, i % OUT, expected);
    int differences = 0;
    for (int i = 0; i < CAPACITY; i++)
        differences += r.int8   ? (float)result.bytes[i] != fminf(rintf(expected[i]), 127)
                       : r.half ? result.halves[i] != to_half(expected[i])
                                : result.floats[i] != expected[i];
    return differences;
}

Test(cudnn, convolutions_follow_the_definition) {
    const request requests[] = {
        {0},
        {.grouped = true},
        {.backward = true},
        {.backward = true, .grouped = true},
        {.half = true, .tensor_cores = true, .fused = true},
        {.half = true, .tensor_cores = true, .fused = true, .swish = true, .gap = 8},
        {.int8 = true, .tensor_cores = true, .fused = true},
    };
    for (size_t i = 0; i < sizeof requests / sizeof *requests; i++)
        cr_expect_eq(count_differences(requests[i]), 0, "request %zu", i);
    cr_expect_eq(counters().live_objects, 0);
}

Test(cudnn, float32_on_tensor_cores_is_tf32) {
    cr_expect_eq(count_differences((request){.tensor_cores = true, .nudge = 0x1p-13f}), 0);
    cr_expect_gt(count_differences((request){.nudge = 0x1p-13f}), 0);
}

Test(cudnn, a_bias_of_the_wrong_length_is_refused) {
    const request r = {0};
    descriptor bias = tensor(&r, BIAS, 1, OUT / 2, 1, 1);
    descriptor add = pointwise(CUDNN_POINTWISE_ADD, output(&r, BOUND), bias, output(&r, Y));
    GIVES(cudnnBackendFinalize(add), CUDNN_STATUS_BAD_PARAM);
}

Test(cudnn, a_handle_goes_only_where_cudnn_takes_one) {
    const cudnnBackendAttributeName_t name = CUDNN_ATTR_DEVICEPROP_HANDLE;
    descriptor graph = create(CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR);
    descriptor card = create(CUDNN_BACKEND_DEVICEPROP_DESCRIPTOR);
    GIVES(cudnnBackendSetAttribute(graph, name, CUDNN_TYPE_HANDLE, 1, &handle),
          CUDNN_STATUS_BAD_PARAM);
    GIVES(cudnnBackendSetAttribute(card, name, CUDNN_TYPE_HANDLE, 1, &(cudnnHandle_t){NULL}),
          CUDNN_STATUS_BAD_PARAM);
    SET(card, DEVICEPROP_HANDLE, HANDLE, 1, &handle);
    GIVES(cudnnBackendSetAttribute(finish(card), name, CUDNN_TYPE_HANDLE, 1, &handle),
          CUDNN_STATUS_BAD_PARAM);
    GIVES(cudnnBackendFinalize(create(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR)),
          CUDNN_STATUS_BAD_PARAM);
}

Test(cudnn, destroying_a_handle_waits_for_the_device_and_so_voids_a_capture) {
    cudaStream_t stream;
    cudaGraph_t graph;
    OK(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    OK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeRelaxed));
    GIVES(cudnnDestroy(handle), CUDNN_STATUS_INTERNAL_ERROR);
    GIVES(cudaStreamEndCapture(stream, &graph), cudaErrorStreamCaptureInvalidated);
}

static void shorten_workspace(void) {
    count_differences((request){.tensor_cores = true, .missing_workspace = 2});
}

static void misalign(void) {
    count_differences((request){.tensor_cores = true, .misalignment = 4});
}

Test(cudnn, a_short_workspace_and_a_misaligned_tensor_are_caught) {
    expect_fault(shorten_workspace, "the workspace needs");
    expect_fault(misalign, "not aligned to 16");
}
