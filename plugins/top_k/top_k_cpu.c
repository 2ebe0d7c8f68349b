/* TopK of floats on the CPU. A heap holds the best so far, and vector compares against the worst of
 * those skip nearly all of the rest. */
#include "engine/cpu/cpu.h"
#include "engine/cpu/kernels/vector.h"
#include "plugins/common/heap.h"
#include "plugins/top_k/problem.h"

enum { FEW = 4, SHORT_LANE = 128 };

typedef struct job {
    tc_top_k_problem p;
    tc_key *heaps; /* k keys for each thread, complemented so that the worst is on top */
} job;

TC_INLINE void offer(const tc_top_k_problem *p, tc_key *heap, float value, int32_t index) {
    const tc_key key = ~tc_top_k_float_key(p->largest, value, index);
    if (key < heap[0]) tc_heap_replace(heap, p->k, 0, key);
}

static void select_best(const tc_top_k_problem *p, const float *x, tc_key *heap) {
    int32_t i = 0;
    for (; i < p->k; i++) heap[i] = ~tc_top_k_float_key(p->largest, x[i * p->stride], i);
    tc_heap_build(heap, p->k);
    const float sign = p->largest ? 1 : -1;
    float worst = sign * x[tc_key_index(~heap[0]) * p->stride];
    for (; p->stride == 1 && i + TC_LANES <= p->length; i += TC_LANES) {
        /* Written so that a NaN on either side gets the exact comparison. */
        unsigned hopeful = tc_lane_bits(~(sign * tc_load(x + i) <= worst));
        if (!hopeful) continue;
        for (; hopeful; hopeful &= hopeful - 1)
            offer(p, heap, x[i + __builtin_ctz(hopeful)], i + __builtin_ctz(hopeful));
        worst = sign * x[tc_key_index(~heap[0])];
    }
    for (; i < p->length; i++) offer(p, heap, x[i * p->stride], i);
}

/* In a short lane a heap's branches cannot be predicted, so each key sinks through all of the best.
 * The worst comes first, which makes a heap too. */
static void select_few(const tc_top_k_problem *p, const float *x, tc_key *heap) {
    tc_key best[FEW];
    TC_FOR (i, FEW) best[i] = ~(tc_key)0;
    for (int32_t i = 0; i < p->length; i++) {
        tc_key key = ~tc_top_k_float_key(p->largest, x[i * p->stride], i);
        TC_FOR (place, FEW) {
            const tc_key better = TC_MIN(key, best[place]);
            key = TC_MAX(key, best[place]);
            best[place] = better;
        }
    }
    for (int32_t i = 0; i < p->k; i++) heap[i] = best[p->k - 1 - i];
}

static void rank_lanes(const void *argument, size_t thread, int64_t begin, int64_t end) {
    const job *j = argument;
    const tc_top_k_problem p = j->p;
    tc_key *heap = j->heaps + thread * p.k;
    for (int64_t lane = begin; lane < end; lane++) {
        const float *x = (const float *)p.x + tc_top_k_start(&p, lane, p.length);
        (p.k <= FEW && p.length <= SHORT_LANE ? select_few : select_best)(&p, x, heap);
        int64_t at = tc_top_k_start(&p, lane, p.k) + p.k * p.stride;
        for (int32_t count = p.k; count > 0; count--) {
            const int32_t index = tc_key_index(~tc_heap_pop(heap, count));
            at -= p.stride;
            ((float *)p.values)[at] = x[index * p.stride];
            if (p.indices) p.indices[at] = index;
        }
    }
}

static bool supports(const tc_device *device TC_UNUSED, const tc_node *node) {
    return node->inputs[0]->tensor.type == TERCEL_FLOAT32 && tc_top_k_fits(node);
}

static tc_status prepare(tc_setup *setup) {
    const tc_top_k_problem p = tc_top_k_describe(&setup->operands);
    setup->workspace_bytes =
        (p.lanes > 1 ? tc_cpu_threads(setup->queue) : 1) * p.k * sizeof(tc_key);
    return TERCEL_OK;
}

static tc_status run(const tc_launch *launch) {
    const job j = {tc_top_k_describe(&launch->operands), launch->workspace};
    tc_parallel(launch->queue, j.p.lanes, j.p.length + 200.0 * j.p.k, rank_lanes, &j);
    return TERCEL_OK;
}

TC_CPU_KERNELS(top_k, TC_KERNEL(TC_ONNX_TopK, "top_k", .supports = supports, .prepare = prepare,
                                .run = run));
