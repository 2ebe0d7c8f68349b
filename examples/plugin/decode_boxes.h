/* The arithmetic of DecodeBoxes, which its CPU and CUDA kernels share. */
#ifndef DECODE_BOXES_H
#define DECODE_BOXES_H

#include <math.h>
#include <tercel/plugin.h>

#ifdef __CUDACC__
#define ANYWHERE __host__ __device__
#else
#define ANYWHERE
#endif

#ifdef __cplusplus
extern "C" {
#endif

typedef struct decode_params {
    float weights[4];
    float max_log_scale;
} decode_params;

typedef struct decode_job {
    decode_params params;
    const float *deltas, *anchors;
    float *boxes;
    int64_t box_count, anchor_count;
} decode_job;

static inline decode_job describe_job(const tercel_call *call) {
    const tercel_tensor *deltas = call->inputs[0];
    const decode_job job = {.params = *(const decode_params *)call->params,
                            .deltas = (const float *)deltas->data,
                            .anchors = (const float *)call->inputs[1]->data,
                            .boxes = (float *)call->outputs[0]->data,
                            .box_count = deltas->shape[0] * deltas->shape[1],
                            .anchor_count = deltas->shape[1]};
    return job;
}

ANYWHERE static inline void decode_box(const decode_job *job, int64_t box) {
    const float *delta = job->deltas + 4 * box, *weights = job->params.weights;
    const float *anchor = job->anchors + 4 * (box % job->anchor_count);
    for (int axis = 0; axis < 2; axis++) {
        const float size = anchor[axis + 2] - anchor[axis];
        const float centre = anchor[axis] + size * (0.5F + delta[axis] / weights[axis]);
        const float growth = fminf(delta[axis + 2] / weights[axis + 2], job->params.max_log_scale);
        const float reach = 0.5F * size * expf(growth);
        job->boxes[4 * box + axis] = centre - reach;
        job->boxes[4 * box + axis + 2] = centre + reach;
    }
}

tercel_status decode_boxes_cuda(const tercel_call *call);

#ifdef __cplusplus
}
#endif

#endif
