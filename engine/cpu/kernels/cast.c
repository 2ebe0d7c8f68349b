/* Cast between float16 and float32, which a float16 model needs at each input and output. Every
 * processor that has AVX2 or NEON converts them in hardware. */
#include "engine/cpu/cpu.h"
#include "engine/cpu/kernels/vector.h"

#if defined(__AVX2__) || defined(TC_NEON)

#if defined(TC_NEON)
#define CONVERTS
enum { GROUP = 4 };

TC_INLINE void widen(const uint16_t *x, float *y) {
    vst1q_f32(y, vcvt_f32_f16((float16x4_t)vld1_u16(x)));
}

TC_INLINE void narrow(const float *x, uint16_t *y) {
    vst1_u16(y, (uint16x4_t)vcvt_f16_f32(vld1q_f32(x)));
}
#else
#define CONVERTS __attribute__((target("f16c")))
enum { GROUP = 8 };

CONVERTS TC_INLINE void widen(const uint16_t *x, float *y) {
    _mm256_storeu_ps(y, _mm256_cvtph_ps(_mm_loadu_si128((const __m128i_u *)x)));
}

CONVERTS TC_INLINE void narrow(const float *x, uint16_t *y) {
    _mm_storeu_si128((__m128i_u *)y,
                     _mm256_cvtps_ph(_mm256_loadu_ps(x), _MM_FROUND_TO_NEAREST_INT));
}
#endif

CONVERTS static void convert_groups(const void *argument, size_t thread TC_UNUSED, int64_t begin,
                                    int64_t end) {
    const tc_operands *o = argument;
    const void *x = o->inputs[0]->data;
    void *y = o->outputs[0]->data;
    if (o->outputs[0]->type == TERCEL_FLOAT32)
        for (int64_t i = begin * GROUP; i < end * GROUP; i += GROUP)
            widen((const uint16_t *)x + i, (float *)y + i);
    else
        for (int64_t i = begin * GROUP; i < end * GROUP; i += GROUP)
            narrow((const float *)x + i, (uint16_t *)y + i);
}

static bool supports(const tc_device *device TC_UNUSED, const tc_node *node) {
    const tercel_type from = node->inputs[0]->tensor.type, to = node->outputs[0]->tensor.type;
    return (from == TERCEL_FLOAT16 && to == TERCEL_FLOAT32) ||
           (from == TERCEL_FLOAT32 && to == TERCEL_FLOAT16);
}

static tc_status run(const tc_launch *launch) {
    const tc_tensor *x = launch->operands.inputs[0], *y = launch->operands.outputs[0];
    const int64_t groups = tc_count(x) / GROUP;
    const size_t done = (size_t)groups * GROUP;
    tc_parallel(launch->queue, groups, 1, convert_groups, &launch->operands);
    tc_convert(x->type, (const char *)x->data + done * tc_type_size(x->type), y->type,
               (char *)y->data + done * tc_type_size(y->type), tc_count(x) % GROUP);
    return TERCEL_OK;
}

TC_CPU_KERNELS(cast, TC_KERNEL(TC_ONNX_Cast, "cast", .flags = TC_SKIPS_PADDING,
                               .supports = supports, .run = run));

#else

TC_CPU_KERNELS(cast, {0});

#endif
